// A copy in a file of its own, which sees nothing but a pointer.
#include <cuda_runtime.h>

void upload(float* device, size_t pitch, const void* matrix, int rows, int columns) {
  const size_t row_bytes = columns * sizeof(float);
  cudaMemcpy2D(device, pitch, matrix, row_bytes, row_bytes, rows, cudaMemcpyHostToDevice);  // CALLEE
  asm volatile("");
}
