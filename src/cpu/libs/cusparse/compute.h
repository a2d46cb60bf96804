// The work of cuSPARSE's routines, which runs in the order of their stream.
#pragma once

#include <optional>
#include <tuple>

#include "cpu/libs/cusparse/storage.h"

namespace cuvet::cpu::sparse_math {

// What a descriptor keeps between the steps of a routine. NVIDIA's library has it in the program's buffers.
struct Plan {
  template <class T>
  Csr<T>& matrix() {
    return std::get<Csr<T>>(matrices);
  }

  std::tuple<Csr<double>, Csr<Complex>> matrices;  // a solver's triangle, or SpGEMM's result
  PlacedPattern triangle;
  cusparseOperation_t op = CUSPARSE_OPERATION_NON_TRANSPOSE;
  int64_t products = 0;
  int zero_pivot = -1;
  std::optional<double> boost_tolerance;
  Complex boost;
};

struct Work {
  template <class T>
  T scalar(sparse::Array array) const {
    array.type = scalar_type;
    return Elements(array).get<T>(0);
  }

  sparse::Request request;
  cudaDataType scalar_type{};
  bool is_complex = false;
  bool is_in_graph = false;  // so the checker has not read its indices
  Plan* plan = nullptr;
  int64_t nnz = 0;  // the answer of a request that counts entries
};

void compute_vectors(const Work& work);
void compute_product(const Work& work);
void compute_sddmm(const Work& work);
void compute_spgemm(Work& work);
void compute_geam(const Work& work);

void compute_solve(const Work& work);
void compute_factorization(const Work& work);
void compute_gtsv(const Work& work);

void compute_conversion(Work& work);

}  // namespace cuvet::cpu::sparse_math
