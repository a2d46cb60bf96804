// expect: uninitialized-read
// A spectral solver damps its modes in each step, but hands the modes themselves to the inverse transform.
// mention: modes cufftExecC2R destroys
// only: cpu
// flags: -lcufft
#include <cuda_runtime.h>
#include <cufft.h>

#include <cmath>
#include <cstdio>
#include <vector>

constexpr int kSide = 16, kBins = kSide * (kSide / 2 + 1);

__global__ void start(cufftComplex* modes) { modes[threadIdx.x] = {threadIdx.x == 0 ? 8.f : 0.f, 0}; }

__global__ void damp(cufftComplex* modes) {
  const cufftComplex mode = modes[threadIdx.x];  // FAULT
  if (mode.x != 0) modes[threadIdx.x] = {mode.x / 2, mode.y / 2};
}

__global__ void copy(cufftComplex* to, const cufftComplex* from) { to[threadIdx.x] = from[threadIdx.x]; }

int main() {
  cufftComplex *modes, *scratch;
  float* field;
  cudaMalloc(&modes, kBins * sizeof(cufftComplex));
  cudaMalloc(&scratch, kBins * sizeof(cufftComplex));
  cudaMalloc(&field, kSide * kSide * sizeof(float));
  cufftHandle plan;
  cufftPlan2d(&plan, kSide, kSide, CUFFT_C2R);
  start<<<1, kBins>>>(modes);
  for (int step = 0; step < 3; ++step) {
    damp<<<1, kBins>>>(modes);
#ifdef FIXED
    // A kernel and a call take turns to fill it again.
    if (step % 2 == 0) copy<<<1, kBins>>>(scratch, modes);
    else cudaMemcpy(scratch, modes, kBins * sizeof(cufftComplex), cudaMemcpyDeviceToDevice);
    copy<<<1, kBins>>>(modes, scratch);
    cufftExecC2R(plan, scratch, field);
#else
    cufftExecC2R(plan, modes, field);
#endif
  }
  std::vector<float> result(kSide * kSide);
  cudaMemcpy(result.data(), field, result.size() * sizeof(float), cudaMemcpyDeviceToHost);
  cufftDestroy(plan);
  for (void* block : std::initializer_list<void*>{modes, scratch, field}) cudaFree(block);
  std::puts(std::fabs(result[5] - 1) < 1e-5f ? "ok" : "wrong");
}
