// dense LENGTH BATCH ORDER: times large calls of cuFFT and cuSOLVER, and prints the best time of each in seconds. Built
// with WITH_HOST, it also times the host libraries that the CPU device uses, on the same problems.
#include <cuda_runtime_api.h>
#include <cufft.h>
#include <cusolverDn.h>

#include <algorithm>
#include <chrono>
#include <complex>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <thread>
#include <vector>

#ifdef WITH_HOST
#include <unsupported/Eigen/FFT>

extern "C" void dgetrf_(const int*, const int*, double*, const int*, int*, int*);
#endif

static void print_best(const char* name, const std::function<void()>& prepare, const std::function<void()>& work) {
  // The threads of an OpenBLAS spin for a while after a call.
  std::this_thread::sleep_for(std::chrono::milliseconds(150));
  double best = 1e9;
  for (int repeat = 0; repeat < 8; ++repeat) {
    prepare();
    cudaDeviceSynchronize();
    const auto start = std::chrono::steady_clock::now();
    work();
    cudaDeviceSynchronize();
    best = std::min(best, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  std::printf("%s %g\n", name, best);
}

template <class T>
static T* allocate(size_t count) {
  void* block = nullptr;
  cudaMalloc(&block, count * sizeof(T));
  cudaMemset(block, 0, count * sizeof(T));
  return static_cast<T*>(block);
}

static void time_transforms(int length, int batch) {
  const size_t count = static_cast<size_t>(length) * batch;
  auto *signals = allocate<cufftDoubleComplex>(count), *spectra = allocate<cufftDoubleComplex>(count);
  cufftHandle plan = 0;
  cufftPlan1d(&plan, length, CUFFT_Z2Z, batch);
  print_best("fft", [] {}, [&] { cufftExecZ2Z(plan, signals, spectra, CUFFT_FORWARD); });
  cufftDestroy(plan);
  cudaFree(signals);
  cudaFree(spectra);
#ifdef WITH_HOST
  std::vector<std::complex<double>> from(count, 1), to(count);
  Eigen::FFT<double> fft;
  print_best(
      "host-fft", [] {},
      [&] {
        for (size_t at = 0; at < count; at += length) fft.fwd(&to[at], &from[at], length);
      });
#endif
}

static void time_factorization(int n) {
  std::vector<double> matrix(static_cast<size_t>(n) * n);
  for (double& entry : matrix) entry = std::rand() % 1000 / 1000.0;
  cusolverDnHandle_t solver = nullptr;
  cusolverDnCreate(&solver);
  auto* a = allocate<double>(matrix.size());
  int lwork = 0, *pivots = allocate<int>(n + 1);
  cusolverDnDgetrf_bufferSize(solver, n, n, a, n, &lwork);
  auto* work = allocate<double>(lwork);
  print_best(
      "getrf", [&] { cudaMemcpy(a, matrix.data(), matrix.size() * sizeof(double), cudaMemcpyHostToDevice); },
      [&] { cusolverDnDgetrf(solver, n, n, a, n, work, pivots, pivots + n); });
  cusolverDnDestroy(solver);
  for (void* block : std::initializer_list<void*>{a, pivots, work}) cudaFree(block);
#ifdef WITH_HOST
  std::vector<double> factors;
  std::vector<int> rows(n + 1);
  print_best(
      "host-getrf", [&] { factors = matrix; }, [&] { dgetrf_(&n, &n, factors.data(), &n, rows.data(), &rows[n]); });
#endif
}

int main(int /*argc*/, char** argv) {
  time_transforms(std::atoi(argv[1]), std::atoi(argv[2]));
  time_factorization(std::atoi(argv[3]));
}
