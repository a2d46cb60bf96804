// Host code stores through a pointer that came from cudaMalloc, and crashes before cuBLAS is even called.
#include <cublas_v2.h>

#include <cstdio>

void set_first(float* A) {
  A[0] = 3;
}

int main() {
  float values[3] = {1, 2, 3}, factor = 2;
  float* dev_a;
  cudaMalloc(&dev_a, sizeof values);
  cudaMemcpy(dev_a, values, sizeof values, cudaMemcpyHostToDevice);
  set_first(dev_a);

  cublasHandle_t blas;
  cublasCreate(&blas);
  cublasSscal(blas, 3, &factor, dev_a, 1);
  cudaMemcpy(values, dev_a, sizeof values, cudaMemcpyDeviceToHost);
  std::printf("%g %g %g\n", values[0], values[1], values[2]);
  cublasDestroy(blas);
  cudaFree(dev_a);
}
