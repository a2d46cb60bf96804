// Loads the library that the first argument names, twice over, and calls it with the second.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char** argv) {
  for (int round = 0; round < 2 && argc > 2; ++round) {
    void* library = dlopen(argv[1], RTLD_NOW);
    if (!library) return puts(dlerror());
    printf("%d\n", ((int (*)(int))dlsym(library, "last_value"))(atoi(argv[2])));
    dlclose(library);
  }
  return 0;
}
