// expect: data-race
// mention: __syncthreads
// flags: -arch=sm_80
// The wait covers the stage, but only for the thread that copied it. The help must name the barrier.
#include <cuda_pipeline_primitives.h>
#include <cstdio>
__global__ void reverse_tiles(const int* in, int* out, int tiles) {
  __shared__ int stage[2][64];
  const int t = threadIdx.x;
  for (int k = 0; k <= tiles; ++k) {
    if (k < tiles) __pipeline_memcpy_async(&stage[k % 2][t], in + k * 64 + t, 4);
    __pipeline_commit();
    __pipeline_wait_prior(1);
#ifdef FIXED
    __syncthreads();
#endif
    if (k > 0) out[(k - 1) * 64 + t] = stage[(k - 1) % 2][63 - t];  // FAULT
    __syncthreads();
  }
}
int main() {
  int *in, *out;
  cudaMalloc(&in, 4 * 64 * 4); cudaMalloc(&out, 4 * 64 * 4);
  cudaMemset(in, 0, 4 * 64 * 4);
  reverse_tiles<<<1, 64>>>(in, out, 4);
  if (cudaDeviceSynchronize() == cudaSuccess) puts("ok");
  cudaFree(in); cudaFree(out);
}
