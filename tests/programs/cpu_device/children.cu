// Kernels that launch kernels. With an argument, a child writes past the end of its buffer.
#include <cstdio>

constexpr int kCount = 64;

// Fills its range by halves, so that every element is written by a grid of its own.
__global__ void fill(int* values, int first, int count) {
  if (count == 1) {
    values[first] = first;  // CHILD-WRITE
    return;
  }
  cudaStream_t stream;
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  fill<<<1, 1, 0, stream>>>(values, first, count / 2);
  fill<<<1, 1, 0, cudaStreamFireAndForget>>>(values, first + count / 2, count - count / 2);
  cudaStreamDestroy(stream);
}

__global__ void sum(const int* values, int* total) { atomicAdd(total, values[blockIdx.z * 32 + threadIdx.y]); }

__global__ void parent(int* values, int count, int* results) {
  cudaMemsetAsync(results, 0, sizeof(int));
  sum<<<dim3(1, 1, 2), dim3(1, 32), 0, cudaStreamTailLaunch>>>(values, results);
  fill<<<1, 1>>>(values, 0, count);
  results[1] = cudaGetLastError();
  fill<<<1, 2048>>>(values, 0, count);
  results[2] = cudaPeekAtLastError();
  printf("%s\n", cudaGetErrorName(cudaGetLastError()));
}

int main(int argc, char**) {
  int *values, *results, host[3];
  cudaMalloc(&values, kCount * sizeof(int));
  cudaMalloc(&results, sizeof host);
  parent<<<1, 1>>>(values, argc > 1 ? kCount + 1 : kCount, results);
  cudaMemcpy(host, results, sizeof host, cudaMemcpyDeviceToHost);
  std::printf("%d %d %d\n", host[0], host[1], host[2]);
  cudaFree(values);
  cudaFree(results);
}
