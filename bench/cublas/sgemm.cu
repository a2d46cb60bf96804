// Times cublasSgemm and OpenBLAS's own sgemm in turns, in one process, and prints the best time of each.
#include <cublas_v2.h>
#include <cuda_runtime.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <thread>
#include <vector>

extern "C" void sgemm_(const char*, const char*, const int*, const int*, const int*, const float*, const float*,
                       const int*, const float*, const int*, const float*, float*, const int*);

// The threads of each OpenBLAS spin for a while after a call, so the other's turn starts with a pause.
template <class Work>
static double best_seconds(Work work) {
  std::this_thread::sleep_for(std::chrono::milliseconds(150));
  double best = 1e9;
  for (int repeat = 0; repeat < 10; ++repeat) {
    const auto start = std::chrono::steady_clock::now();
    work();
    best = std::min(best, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  return best;
}

int main() {
  const int n = 1024;
  const float one = 1, zero = 0;
  std::vector<float> a(n * n), expected(n * n), found(n * n);
  for (int i = 0; i < n * n; ++i) a[i] = i % 7 - 3;
  const size_t bytes = a.size() * sizeof(float);
  float *d_a, *d_c;
  cublasHandle_t handle;
  cublasCreate(&handle);
  cudaMalloc(&d_a, bytes);
  cudaMalloc(&d_c, bytes);
  cudaMemcpy(d_a, a.data(), bytes, cudaMemcpyHostToDevice);
  double device = 1e9, host = 1e9;
  for (int turn = 0; turn < 5; ++turn) {
    device = std::min(device, best_seconds([&] {
                        cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, n, n, n, &one, d_a, n, d_a, n, &zero, d_c, n);
                        cudaDeviceSynchronize();
                      }));
    host = std::min(host, best_seconds([&] {
                      sgemm_("N", "N", &n, &n, &n, &one, a.data(), &n, a.data(), &n, &zero, expected.data(), &n);
                    }));
  }
  cudaMemcpy(found.data(), d_c, bytes, cudaMemcpyDeviceToHost);
  cudaFree(d_a);
  cudaFree(d_c);
  cublasDestroy(handle);
  printf("%g %g\n", device, host);
  return found != expected;
}
