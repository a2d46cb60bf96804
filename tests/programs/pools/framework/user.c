/* user LIBRARY [bad]: fills two blocks of the stand-in's pool, the first too far if it is bad. With the library
 * `annotated`, the pool is its own. */
#include <cuda_runtime_api.h>
#include <cuvet/annotate.h>
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

static void* allocate_annotated(size_t size) {
  static char* arena;
  static size_t used;
  if (!arena) cudaMalloc((void**)&arena, 4096);
  cuvet_pool_allocate(&arena, arena + used, size);
  used += 1024;
  return arena + used - 1024;
}

int main(int count, char** words) {
  void* (*allocate)(size_t) = allocate_annotated;
  char *first, *second;
  if (strcmp(words[1], "annotated") != 0) *(void**)&allocate = dlsym(dlopen(words[1], RTLD_NOW), "tensor_allocate");
  first = allocate(1000);
  second = allocate(1000);
  cudaMemset(first, 0, 1000 + (count > 2));
  cudaMemset(second, 0, 1000);
  if (allocate == allocate_annotated) cudaFree(first);
  puts("ok");
  return 0;
}
