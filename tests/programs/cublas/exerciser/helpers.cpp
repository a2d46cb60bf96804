// The statuses of the functions that compute nothing, and of a few corner cases of those that do.
#include <algorithm>
#include <cmath>
#include <cstdio>

#include "exerciser.h"

#define SHOW(...) show(#__VA_ARGS__, (__VA_ARGS__))

namespace cuvet::exerciser {
namespace {

void show(std::string expression, long value) {
  std::erase(expression, ' ');
  std::printf("cublas/%s is:%ld\n", expression.c_str(), value);
}

void show_modes() {
  cublasHandle_t handle = nullptr;
  cublasPointerMode_t pointer_mode{};
  cublasAtomicsMode_t atomics_mode{};
  cublasMath_t math_mode{};
  cudaStream_t stream = nullptr;
  int number = 0;
  const DeviceCopy workspace(Bytes(1 << 16));
  SHOW(cublasCreate_v2(&handle));
  SHOW(cublasGetPointerMode_v2(handle, &pointer_mode) + 100 * pointer_mode);
  SHOW(cublasGetPointerMode_v2(nullptr, &pointer_mode));
  SHOW(cublasSetPointerMode_v2(handle, cublasPointerMode_t(2)));
  SHOW(cublasSetPointerMode_v2(nullptr, CUBLAS_POINTER_MODE_HOST));
  SHOW(cublasGetAtomicsMode(handle, &atomics_mode) + 100 * atomics_mode);
  SHOW(cublasGetAtomicsMode(handle, nullptr));
  SHOW(cublasSetAtomicsMode(handle, CUBLAS_ATOMICS_ALLOWED));
  SHOW(cublasSetAtomicsMode(handle, cublasAtomicsMode_t(2)));
  SHOW(cublasGetMathMode(handle, &math_mode) + 100 * math_mode);
  SHOW(cublasGetMathMode(handle, nullptr));
  for (const int mode : {1, 2, 3, 4, 5, 7, 8, 12, 16, 18, 19, 32, 0})
    show("cublasSetMathMode(" + std::to_string(mode) + ")", cublasSetMathMode(handle, cublasMath_t(mode)));
  SHOW(cublasSetSmCountTarget(handle, -1));
  SHOW(cublasSetSmCountTarget(handle, 2));
  SHOW(cublasGetSmCountTarget(handle, &number) + 100 * number);
  SHOW(cublasSetStream_v2(nullptr, nullptr));
  SHOW(cublasSetStream_v2(handle, cudaStreamPerThread));
  SHOW(cublasGetStream_v2(handle, &stream) + 100 * (stream == cudaStreamPerThread));
  SHOW(cublasGetStream_v2(handle, nullptr));
  SHOW(cublasSetWorkspace_v2(handle, workspace.data(), 1 << 16));
  SHOW(cublasSetWorkspace_v2(handle, workspace.data() + 4, 1 << 15));
  SHOW(cublasSetWorkspace_v2(handle, nullptr, 0));
  SHOW(cublasSetWorkspace_v2(nullptr, nullptr, 0));
  SHOW(cublasGetVersion_v2(nullptr, &number));
  SHOW(cublasGetVersion_v2(handle, nullptr));
  SHOW(cublasGetProperty(MAJOR_VERSION, &number) + 100 * number);
  SHOW(cublasGetProperty(libraryPropertyType(3), &number));
  SHOW(cublasDestroy_v2(handle));
  SHOW(cublasDestroy_v2(nullptr));
}

void show_status_words() {
  for (const int status : {0, 1, 2, 3, 7, 8, 11, 13, 14, 15, 16}) {
    std::string words = cublasGetStatusName(cublasStatus_t(status)) + std::string(":") + cublasGetStatusString(cublasStatus_t(status));
    std::ranges::replace(words, ' ', '_');
    std::printf("cublasGetStatusString/%d %s\n", status, words.c_str());
  }
}

void show_legacy_state() {
  const DeviceCopy numbers(make_numbers(CUDA_R_32F, 16, 1));
  auto* x = reinterpret_cast<float*>(numbers.data());
  const auto fail = [x] { cublasSgemv('N', 2, 1, 1, x, 1, x + 4, 1, 0, x + 8, 1); };
  const auto succeed = [x] { cublasSscal(1, 1, x, 1); };
  void* block = nullptr;
  show("before-cublasInit", (succeed(), cublasGetError()));
  SHOW(cublasShutdown());
  SHOW(cublasInit());
  SHOW(cublasInit() + 0);
  SHOW((fail(), cublasGetError()));
  SHOW((fail(), cublasGetError(), cublasGetError()));
  SHOW((fail(), succeed(), cublasGetError()));
  SHOW((fail(), cublasSetKernelStream(nullptr), cublasGetError()));
  SHOW((cublasSetVector(-1, 4, &block, 1, x, 1), cublasGetError()));
  SHOW(cublasAlloc(0, 4, &block));
  SHOW(cublasAlloc(-1, 4, &block));
  SHOW(cublasAlloc(4, 0, &block));
  SHOW((cublasAlloc(4, -1, &block), cublasGetError()));
  SHOW(cublasAlloc(1 << 30, 1 << 20, &block));
  SHOW((cudaGetLastError(), cublasAlloc(4, 4, &block)));
  SHOW(cublasFree(block));
  SHOW(cublasFree(nullptr));
  SHOW(cublasFree(x + 1));
  SHOW((cudaGetLastError(), cublasShutdown()));
  show("after-cublasShutdown", (succeed(), cublasGetError()));
  SHOW(cublasAlloc(8, 4, &block) + cublasFree(block));
}

void show_corner_cases() {
  cublasHandle_t handle = nullptr;
  cublasCreate_v2(&handle);
  const DeviceCopy numbers(make_numbers(CUDA_R_32F, 4096, 1));
  auto *a = reinterpret_cast<float*>(numbers.data()), *b = a + 1024, *c = a + 2048;
  const float one = 1, zero = 0;
  float value = NAN;
  const cublasOperation_t n = CUBLAS_OP_N, t = CUBLAS_OP_T;
  SHOW(cublasSgeam(handle, n, n, 2, 2, &one, c, 2, &one, b, 2, c, 2));
  SHOW(cublasSgeam(handle, t, n, 2, 2, &one, c, 2, &one, b, 2, c, 2));
  SHOW(cublasSgeam(handle, n, n, 2, 2, &one, a, 2, &one, c, 3, c, 2));
  SHOW(cublasSgeam(handle, t, t, 2, 2, &one, a, 2, &zero, c, 2, c, 2));
  SHOW(cublasSgeam(handle, t, n, 2, 2, &one, a, 2, &zero, nullptr, 2, c, 2));
  SHOW(cublasSgeam(handle, t, n, 2, 2, &one, a, 2, &zero, nullptr, 1, c, 2));
  SHOW(cublasSdgmm(handle, CUBLAS_SIDE_LEFT, 2, 2, c, 3, b, 1, c, 2));
  SHOW(cublasSgemm_v2(handle, n, n, 2, 2, 2, &zero, nullptr, 2, nullptr, 2, &one, c, 2));
  SHOW(cublasSgemm_v2(handle, n, n, 0, 2, 2, nullptr, nullptr, 2, nullptr, 2, nullptr, nullptr, 2));
  SHOW(cublasSgemmStridedBatched(handle, n, n, 2, 2, 2, &one, a + 8, 2, -8, b, 2, 0, &one, c, 2, 4, 2));
  SHOW(cublasSgemmStridedBatched(handle, n, n, 2, 2, 2, &one, a, 2, 4, b, 2, 4, &one, c, 2, 0, 2));
  SHOW(cublasSetVector(1, 4, nullptr, 1, a, 1));
  SHOW(cublasSetVector(1, 4, &value, 1, nullptr, 1));
  SHOW(cublasSetVector(0, 4, nullptr, 0, nullptr, 0));
  SHOW(cublasSetVector(1, 4, b, 1, a, 1));
  SHOW(cublasGetMatrix(1, 1, 4, b, 1, a, 1));
  SHOW((cudaGetLastError(), cublasSetVector(1, 4, &value, 1, a, 1)));
  SHOW(cublasSscal_v2(handle, 1, &zero, a, 1));
  SHOW((cublasGetVector(1, 4, a, 1, &value, 1), std::isnan(value)));
  for (const int algorithm : {-2, 0, 23, 24, 99, 115, 116})
    show("algorithm=" + std::to_string(algorithm),
         cublasGemmEx(handle, n, n, 4, 4, 4, &one, b, CUDA_R_32F, 4, b, CUDA_R_32F, 4, &one, c, CUDA_R_32F, 4,
                      CUBLAS_COMPUTE_32F, cublasGemmAlgo_t(algorithm)));
  const int unit = 1;
  for (const int ld : {4, 5, 6})
    show("int8,ld=" + std::to_string(ld),
         cublasGemmEx(handle, n, n, 3, 3, 3, &unit, b, CUDA_R_8I, ld, b, CUDA_R_8I, 4, &unit, c, CUDA_R_32I, 3,
                      CUBLAS_COMPUTE_32I, CUBLAS_GEMM_DEFAULT));
  SHOW(cublasSnrm2_v2(handle, 2, b, 1, nullptr));
  SHOW(cublasSgemm_v2(handle, n, n, 2, 2, 2, nullptr, a, 2, b, 2, &one, c, 2));
  SHOW(cublasSgemm_v2(handle, n, n, 2, 2, 2, &one, a, 2, b, 2, nullptr, c, 2));
  cublasDestroy_v2(handle);
}

}  // namespace

void print_helper_outcomes() {
  show_legacy_state();
  show_modes();
  show_status_words();
  show_corner_cases();
}

}  // namespace cuvet::exerciser
