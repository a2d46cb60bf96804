// Times repeated sparse products with the five-point stencil of a square grid, and prints each name with its best
// seconds for one call. Built with WITH_EIGEN, it also times Eigen's own product of the same arrays.
#include <cuda_runtime_api.h>
#include <cusparse.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <vector>

#ifdef WITH_EIGEN
#include <Eigen/SparseCore>
#endif

namespace {

constexpr int kColumns = 8;
std::vector<void*> blocks;

template <class T>
void* upload(const std::vector<T>& values) {
  void* copy = nullptr;
  cudaMalloc(&copy, values.size() * sizeof(T));
  cudaMemcpy(copy, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice);
  return blocks.emplace_back(copy);
}

template <class Work>
void measure(const char* name, int calls, Work work) {
  double best = 1e9;
  for (int turn = 0; turn < 5; ++turn) {
    const auto start = std::chrono::steady_clock::now();
    for (int call = 0; call < calls; ++call) work();
    cudaDeviceSynchronize();
    best = std::min(best, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / calls);
  }
  printf("%s %g\n", name, best);
}

}  // namespace

int main(int, char** arguments) {
  const int side = atoi(arguments[1]), calls = atoi(arguments[2]), n = side * side;
  std::vector<int> offsets{0}, indices;
  std::vector<double> values, dense(size_t{kColumns} * n, 1), result(dense.size());
  for (int i = 0; i < n; ++i) {
    for (const int j : {i - side, i - 1, i, i + 1, i + side}) {
      if (j < 0 || j >= n) continue;
      indices.push_back(j);
      values.push_back(i == j ? 5 : -1);
    }
    offsets.push_back(static_cast<int>(indices.size()));
  }
  cusparseHandle_t handle;
  cusparseSpMatDescr_t a;
  cusparseDnVecDescr_t x, y;
  cusparseDnMatDescr_t b, c;
  void *in = upload(dense), *out = upload(result);
  constexpr auto kPlain = CUSPARSE_OPERATION_NON_TRANSPOSE;
  cusparseCreate(&handle);
  cusparseCreateCsr(&a, n, n, offsets.back(), upload(offsets), upload(indices), upload(values), CUSPARSE_INDEX_32I,
                    CUSPARSE_INDEX_32I, CUSPARSE_INDEX_BASE_ZERO, CUDA_R_64F);
  cusparseCreateDnVec(&x, n, in, CUDA_R_64F);
  cusparseCreateDnVec(&y, n, out, CUDA_R_64F);
  cusparseCreateDnMat(&b, n, kColumns, n, in, CUDA_R_64F, CUSPARSE_ORDER_COL);
  cusparseCreateDnMat(&c, n, kColumns, n, out, CUDA_R_64F, CUSPARSE_ORDER_COL);
  const double one = 1, zero = 0;
  size_t for_vector = 0, for_matrix = 0;
  cusparseSpMV_bufferSize(handle, kPlain, &one, a, x, &zero, y, CUDA_R_64F, {}, &for_vector);
  cusparseSpMM_bufferSize(handle, kPlain, kPlain, &one, a, b, &zero, c, CUDA_R_64F, {}, &for_matrix);
  void* buffer = upload(std::vector<char>(std::max(for_vector, for_matrix) + 1));
  measure("spmv", calls, [&] { cusparseSpMV(handle, kPlain, &one, a, x, &zero, y, CUDA_R_64F, {}, buffer); });
  measure("spmm", calls, [&] { cusparseSpMM(handle, kPlain, kPlain, &one, a, b, &zero, c, CUDA_R_64F, {}, buffer); });
#ifdef WITH_EIGEN
  const Eigen::Map<Eigen::SparseMatrix<double, Eigen::RowMajor>> matrix(n, n, offsets.back(), offsets.data(),
                                                                        indices.data(), values.data());
  const auto multiply = [&](int columns) {
    Eigen::Map<Eigen::MatrixXd>(result.data(), n, columns).noalias() =
        matrix * Eigen::Map<Eigen::MatrixXd>(dense.data(), n, columns);
  };
  measure("eigen-spmv", calls, [&] { multiply(1); });
  measure("eigen-spmm", calls, [&] { multiply(kColumns); });
#endif
  cudaMemcpy(result.data(), out, result.size() * sizeof(double), cudaMemcpyDeviceToHost);
  for (void* block : blocks) cudaFree(block);
  cusparseDestroy(handle);
  return result[0] == 3 && result[n / 2] == 1 && result.back() == 3 ? 0 : 1;
}
