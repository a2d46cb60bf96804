// The program seems to crash in cudaMemcpy. In truth a 1 GiB matrix never fitted on the stack.
#include <cstdio>

const int kRows = 4096, kColumns = 65536;

__global__ void number(float* cells) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  cells[index] = index / kColumns + index % kColumns;
}

int main() {
  float matrix[kRows][kColumns];
  float* dev_matrix;
  cudaMalloc(&dev_matrix, sizeof matrix);
  number<<<kRows * kColumns / 32, 32>>>(dev_matrix);
  cudaMemcpy(matrix, dev_matrix, sizeof matrix, cudaMemcpyDeviceToHost);
  std::printf("%g\n", matrix[1][2]);
  cudaFree(dev_matrix);
}
