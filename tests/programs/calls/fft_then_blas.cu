// A correct program in which cuFFT fills a buffer, changes its type, and cuBLAS then reads it.
#include <cublas_v2.h>
#include <cufft.h>

#include <cmath>
#include <cstdio>
#include <vector>

int main() {
  const int n = 64;
  const std::vector<cuComplex> signal(n, {1, 0});
  const std::vector<double> old_contents(n);
  cuComplex *d_signal, *d_fresh, *d_reused;
  for (cuComplex** buffer : {&d_signal, &d_fresh, &d_reused}) cudaMalloc(buffer, n * sizeof(cuComplex));
  cudaMemcpy(d_signal, signal.data(), n * sizeof(cuComplex), cudaMemcpyHostToDevice);
  cudaMemcpy(d_reused, old_contents.data(), n * sizeof(double), cudaMemcpyHostToDevice);

  cufftHandle plan;
  cublasHandle_t blas;
  cufftPlan1d(&plan, n, CUFFT_C2C, 1);
  cublasCreate(&blas);
  bool good = true;
  for (cuComplex* d_spectrum : {d_fresh, d_reused}) {
    float sum = 0;
    cufftExecC2C(plan, d_signal, d_spectrum, CUFFT_FORWARD);
    cublasScasum(blas, n, d_spectrum, 1, &sum);
    good &= std::fabs(sum - n) < 1e-3f;
  }
  cublasDestroy(blas);
  cufftDestroy(plan);
  for (cuComplex* buffer : {d_signal, d_fresh, d_reused}) cudaFree(buffer);
  std::puts(good ? "ok" : "wrong");
}
