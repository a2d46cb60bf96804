// A wrapper over the legacy API, of the kind that a program gets by compiling NVIDIA's fortran.c itself.
#include <stddef.h>

int cublasSetVector(int n, int size, const void* from, int from_step, void* to, int to_step);

int cublas_own_set_vector_(const int* n, const int* size, const void* from, const int* from_step, const size_t* to,
                           const int* to_step) {
  return cublasSetVector(*n, *size, from, *from_step, (void*)*to, *to_step);
}
