// cuFFT fills a buffer that cuBLAS then reads, or a function without a description runs.
#include <cublas_v2.h>
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <cufft.h>

#include <cstdio>
#include <string>

void transform() {
  cufftComplex impulse[8] = {{1, 0}}, *d_signal, *d_spectrum;
  cudaMalloc(reinterpret_cast<void**>(&d_signal), sizeof impulse);
  cudaMalloc(reinterpret_cast<void**>(&d_spectrum), sizeof impulse);
  cudaMemcpy(d_signal, impulse, sizeof impulse, cudaMemcpyHostToDevice);
  cufftHandle plan;
  cufftPlan1d(&plan, 8, CUFFT_C2C, 1);
  cufftExecC2C(plan, d_signal, d_spectrum, CUFFT_FORWARD);
  cublasHandle_t blas;
  cublasCreate(&blas);
  float sum = 0;
  cublasScasum(blas, 8, d_spectrum, 1, &sum);
  std::printf("%g\n", sum);
  cublasDestroy(blas);
  cufftDestroy(plan);
  cudaFree(d_signal);
  cudaFree(d_spectrum);
}

void driver_function() {
  void *found = nullptr, *block = nullptr;
  cudaGetDriverEntryPointByVersion("cuMemsetD8", &found, 12000, cudaEnableDefault, nullptr);
  cudaMalloc(&block, 16);
  reinterpret_cast<decltype(&cuMemsetD8)>(found)(reinterpret_cast<CUdeviceptr>(block), 0, 24);  // DRIVER
  cudaFree(block);
}

int main(int, char** argv) {
  const std::string scenario = argv[1];
  if (scenario == "transform") transform();
  if (scenario == "driver_function") driver_function();
  if (scenario == "missing") cudaGraphicsUnregisterResource(nullptr);  // MISSING
  if (scenario == "failing") cudaSetDevice(99);                        // FAILING
}
