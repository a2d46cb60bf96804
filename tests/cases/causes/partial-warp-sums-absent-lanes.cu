// expect: uninitialized-read
// mention: 180 32
// The block is no multiple of 32, so its last warp adds values shuffled from lanes that do not exist.
#include <cstdio>
#include <cstdlib>
#include <vector>
#include <cuda_runtime.h>

#define CHECK(call)                                                                    \
  do {                                                                                 \
    cudaError_t status_ = (call);                                                      \
    if (status_ != cudaSuccess) {                                                      \
      fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, cudaGetErrorString(status_)); \
      exit(1);                                                                         \
    }                                                                                  \
  } while (0)

__device__ float warp_sum(float v) {
  for (int step = 16; step > 0; step /= 2) v += __shfl_xor_sync(0xffffffffu, v, step); // FAULT
  return v;
}

__global__ void row_sum(const float *row, int n, float *out) {
  __shared__ float partial[32];
  float v = warp_sum(threadIdx.x < n ? row[threadIdx.x] : 0.f);
  if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = v;
  __syncthreads();
  if (threadIdx.x < 32) {
    v = warp_sum(threadIdx.x < (blockDim.x + 31) / 32 ? partial[threadIdx.x] : 0.f);
    if (threadIdx.x == 0) *out = v;
  }
}

int main() {
  const int n = 180;
#ifdef FIXED
  const int threads = (n + 31) / 32 * 32;
#else
  const int threads = n;
#endif
  std::vector<float> host(n, 1.f);
  float *row, *out, sum = 0;
  CHECK(cudaMalloc(&row, n * sizeof(float)));
  CHECK(cudaMalloc(&out, sizeof(float)));
  CHECK(cudaMemcpy(row, host.data(), n * sizeof(float), cudaMemcpyHostToDevice));
  row_sum<<<1, threads>>>(row, n, out);
  CHECK(cudaMemcpy(&sum, out, sizeof sum, cudaMemcpyDeviceToHost));
  CHECK(cudaFree(row));
  CHECK(cudaFree(out));
  bool good = sum == n;
  puts(good ? "ok" : "wrong");
  return good ? 0 : 1;
}
