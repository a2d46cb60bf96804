// expect: data-race
// Both accesses are in helpers that are called from several places, so each needs its callers.
#include <cstdio>
__device__ void put(float* tile, int i, float value) { tile[i] = value; }
__device__ float get(const float* tile, int i) { return tile[i]; }  // FAULT
__device__ void refill(float* tile, float value) { put(tile, threadIdx.x, value); }
__global__ void rotate_twice(float* out) {
  __shared__ float tile[64];
  refill(tile, threadIdx.x);
  __syncthreads();
  const float next = get(tile, (threadIdx.x + 32) % 64);
  __syncthreads();
  refill(tile, next + 1);
#ifdef FIXED
  __syncthreads();
#endif
  out[threadIdx.x] = get(tile, (threadIdx.x + 32) % 64);
}
void launch(float* out) { rotate_twice<<<1, 64>>>(out); }
int main() {
  float* out;
  cudaMalloc(&out, 64 * sizeof(float));
  launch(out);
  if (cudaDeviceSynchronize() == cudaSuccess) puts("ok");
  cudaFree(out);
}
