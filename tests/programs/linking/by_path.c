// Loads NVIDIA's runtime by its path, as a language binding does, and frees a block twice.
#include <dlfcn.h>
#include <stddef.h>

int main(int argc, char** argv) {
  void* runtime = dlopen(argv[argc - 1], RTLD_NOW);
  int (*allocate)(void**, size_t) = dlsym(runtime, "cudaMalloc");
  int (*release)(void*) = dlsym(runtime, "cudaFree");
  void* block;
  allocate(&block, 16);
  release(block);
  release(block);  // AGAIN
  return 0;
}
