// expect: data-race
// mention: threadIdx.y
// The block is 32 x 8 but the kernel never reads threadIdx.y. A barrier would fix nothing.
#include <cstdio>
__global__ void row_sums(float* sums, const float* a, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  sums[i] = 0;  // FAULT
  for (int j = 0; j < n; ++j) sums[i] += a[i * n + j];  // FAULT
}
int main() {
  const int n = 64;
  float *sums, *a, host[n * n];
  for (float& x : host) x = 1;
  cudaMalloc(&sums, n * 4); cudaMalloc(&a, sizeof host);
  cudaMemcpy(a, host, sizeof host, cudaMemcpyHostToDevice);
#ifdef FIXED
  row_sums<<<2, dim3(32, 1)>>>(sums, a, n);
#else
  row_sums<<<2, dim3(32, 8)>>>(sums, a, n);
#endif
  if (cudaDeviceSynchronize() == cudaSuccess) puts("ok");
  cudaFree(sums); cudaFree(a);
}
