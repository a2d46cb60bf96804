// Kernels that call the patches of --machine-code by hand, as a patched kernel would; see sanitizer.c. The tests put
// patches.cu in front of this file. The first argument names a scenario; with a second, `bad`, it has a mistake.
#include <cuda.h>
#include <dlfcn.h>

#include <string>

constexpr int kCount = 64, kRead = 1, kWrite = 2;

__global__ void store(const PatchData* data, int* values, long long shift) {
  int* place = values + threadIdx.x + shift;
  cuvet_global_access(data, 0x100, reinterpret_cast<uint64_t>(place), sizeof(int), kWrite, nullptr);
  *place = 1;
}

__global__ void look(const PatchData* data, int* values, long long shift_bytes) {
  cuvet_global_access(data, 0x200, reinterpret_cast<uint64_t>(values) + shift_bytes, sizeof(int), kRead, nullptr);
}

__global__ void stage(const PatchData* data, int*, long long shift) {
  cuvet_shared_access(data, 0x300, kReservedSharedBytes + (threadIdx.x + shift) * sizeof(int), sizeof(int), kWrite, nullptr);
}

struct Launch {
  CUfunction function = nullptr;
  const PatchData* data = nullptr;
  int* values;
  long long shift;
  void* arguments[3] = {&data, &values, &shift};

  template <class Kernel>
  Launch(Kernel kernel, int* values, long long shift) : values(values), shift(shift) {
    cudaGetFuncBySymbol(&function, reinterpret_cast<const void*>(kernel));
  }
};

int main(int argc, char** argv) {
  const std::string scenario = argv[1];
  const bool bad = argc > 2;
  int *d_values = nullptr, *d_gone = nullptr;
  cudaMalloc(&d_values, kCount * sizeof(int));
  cudaMalloc(&d_gone, kCount * sizeof(int));
  if (bad) cudaFree(d_gone);
  Launch launch = scenario == "past_end"     ? Launch(store, d_values, 2 * bad)
                  : scenario == "wild"       ? Launch(store, d_values, bad ? 1LL << 40 : 0)
                  : scenario == "freed"      ? Launch(store, d_gone, 0)
                  : scenario == "before"     ? Launch(look, d_values, -4 * bad)
                  : scenario == "misaligned" ? Launch(look, d_values, bad ? 6 : 8)
                                             : Launch(stage, d_values, bad);
  auto* const start = reinterpret_cast<decltype(&cuLaunchKernel)>(dlsym(dlopen("libcuda.so.1", RTLD_LAZY), "cuLaunchKernel"));
  start(launch.function, 1, 1, 1, kCount, 1, 1, kCount * sizeof(int), nullptr, launch.arguments, nullptr);  // LAUNCH
  if (cudaDeviceSynchronize() != cudaSuccess) return 1;
  cudaFree(d_values);
  if (!bad) cudaFree(d_gone);
}
