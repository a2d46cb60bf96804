// Times the calls whose checking must stay cheap. Prints one line for each figure: a name, a tab and microseconds.
#include <cublas_v2.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <string>
#include <vector>

void require(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "failed: %s\n", what);
  std::exit(1);
}

// The best of several rounds, after one that warms up.
template <class Work>
void time_work(const std::string& name, Work work, double units = 1) {
  double best = 1e300;
  for (int round = 0; round < 5; round++) {
    const auto start = std::chrono::steady_clock::now();
    work();
    require(cudaDeviceSynchronize() == cudaSuccess && cudaGetLastError() == cudaSuccess, name.c_str());
    const std::chrono::duration<double, std::micro> taken = std::chrono::steady_clock::now() - start;
    if (round > 0) best = std::min(best, taken.count());
  }
  std::printf("%s\t%.3f\n", name.c_str(), best / units);
}

void time_product() {
  const int n = 4096;
  const std::vector<float> ones(n * n, 1);
  float *a, *c, corner = 0;
  const float one = 1, zero = 0;
  cudaMalloc(&a, n * n * sizeof(float));
  cudaMalloc(&c, n * n * sizeof(float));
  cudaMemcpy(a, ones.data(), n * n * sizeof(float), cudaMemcpyHostToDevice);
  cublasHandle_t blas;
  cublasCreate(&blas);
  time_work("cublasSgemm, 4096 x 4096",
            [&] { cublasSgemm(blas, CUBLAS_OP_N, CUBLAS_OP_N, n, n, n, &one, a, n, a, n, &zero, c, n); });
  cudaMemcpy(&corner, c + n * n - 1, sizeof corner, cudaMemcpyDeviceToHost);
  require(corner == n, "the product is right");
  cublasDestroy(blas);
  cudaFree(a);
  cudaFree(c);
}

__attribute__((noipa)) void time_copies() {
  float on_stack[64] = {}, *device;
  float* on_heap = new float[64]();
  cudaMalloc(&device, sizeof on_stack);
  const auto copy = [&](float* host, cudaMemcpyKind kind) {
    const bool up = kind == cudaMemcpyHostToDevice;
    for (int i = 0; i < 20000; i++) cudaMemcpy(up ? device : host, up ? host : device, sizeof on_stack, kind);
  };
  time_work("20,000 uploads of 256 bytes, stack", [&] { copy(on_stack, cudaMemcpyHostToDevice); });
  time_work("20,000 uploads of 256 bytes, heap", [&] { copy(on_heap, cudaMemcpyHostToDevice); });
  time_work("20,000 downloads of 256 bytes, stack", [&] { copy(on_stack, cudaMemcpyDeviceToHost); });
  time_work("20,000 downloads of 256 bytes, heap", [&] { copy(on_heap, cudaMemcpyDeviceToHost); });
  cudaFree(device);
  delete[] on_heap;
}

void time_allocations() {
  void *kept, *block;
  cudaMalloc(&kept, 256);
  time_work("cudaMalloc and cudaFree of 256 bytes", [&] { for (int i = 0; i < 2000; i++) cudaMalloc(&block, 256), cudaFree(block); }, 2000);
  cudaFree(kept);
}

void time_lookups() {
  std::vector<void*> blocks;
  std::mt19937 random(1);
  for (const size_t count : {1000, 30000, 1000000}) {
    while (blocks.size() < count) require(cudaMallocAsync(&blocks.emplace_back(), 64, nullptr) == cudaSuccess, "allocating");
    time_work("cudaMemset among " + std::to_string(count) + " blocks",
              [&] { for (int i = 0; i < 20000; i++) cudaMemset(blocks[random() % count], 0, 64); }, 20000);
  }
  // To free them one by one would take longer than all that is measured.
  std::fflush(stdout);
  std::_Exit(0);
}

int main(int argc, char** argv) {
  if (argc > 1 && std::string(argv[1]) == "gpu") time_product();
  time_copies();
  time_allocations();
  time_lookups();
}
