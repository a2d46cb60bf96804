#include "cpu/libs/cusparse/eigen.h"

#include <Eigen/SparseCore>

namespace cuvet::cpu::sparse_math {
namespace {

template <class T, int kOrder = Eigen::RowMajor>
using SparseMap = Eigen::Map<const Eigen::SparseMatrix<T, kOrder>>;

template <class T>
SparseMap<T> map_of(const Csr<T>& matrix) {
  return {matrix.rows,           matrix.columns,        matrix.offsets.back(),
          matrix.offsets.data(), matrix.indices.data(), matrix.values.data()};
}

template <class T>
Csr<T> copy_of(const Eigen::SparseMatrix<T, Eigen::RowMajor>& matrix) {
  const Eigen::Index nnz = matrix.nonZeros();
  return {{static_cast<int>(matrix.rows()),
           static_cast<int>(matrix.cols()),
           {matrix.outerIndexPtr(), matrix.outerIndexPtr() + matrix.rows() + 1},
           {matrix.innerIndexPtr(), matrix.innerIndexPtr() + nnz}},
          {matrix.valuePtr(), matrix.valuePtr() + nnz}};
}

template <class T, int kSparseOrder, int kDenseOrder>
void add_ordered_product(T alpha, const CompressedView<T>& a, DenseView<const T> b, DenseView<T> c, int n) {
  using Dense = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, kDenseOrder>;
  using Stride = Eigen::OuterStride<>;
  const SparseMap<T, kSparseOrder> left(a.rows, a.columns, a.offsets[a.is_by_rows ? a.rows : a.columns], a.offsets,
                                        a.indices, a.values);
  const Eigen::Map<const Dense, Eigen::Unaligned, Stride> right(b.data, a.columns, n, Stride(b.ld));
  Eigen::Map<Dense, Eigen::Unaligned, Stride> result(c.data, a.rows, n, Stride(c.ld));
  // The operator would scale each entry of the matrix, and not each sum.
  Eigen::internal::sparse_time_dense_product(left, right, result, alpha);
}

}  // namespace

template <class T>
void add_product(T alpha, const CompressedView<T>& a, DenseView<const T> b, DenseView<T> c, int n, bool is_row_major) {
  constexpr int kRows = Eigen::RowMajor, kColumns = Eigen::ColMajor;
  const auto by_rows = is_row_major ? add_ordered_product<T, kRows, kRows> : add_ordered_product<T, kRows, kColumns>;
  const auto by_columns =
      is_row_major ? add_ordered_product<T, kColumns, kRows> : add_ordered_product<T, kColumns, kColumns>;
  (a.is_by_rows ? by_rows : by_columns)(alpha, a, b, c, n);
}

template <class T>
Csr<T> multiply(const Csr<T>& a, const Csr<T>& b) {
  return copy_of<T>(map_of(a) * map_of(b));
}

template <class T>
Csr<T> add(const Csr<T>& a, const Csr<T>& b) {
  return copy_of<T>(map_of(a) + map_of(b));
}

template <class T>
void solve(const Csr<T>& triangle, bool is_lower, T* vector) {
  const SparseMap<T> matrix = map_of(triangle);
  Eigen::Map<Eigen::Matrix<T, Eigen::Dynamic, 1>> right(vector, triangle.rows);
  if (is_lower)
    matrix.template triangularView<Eigen::Lower>().solveInPlace(right);
  else
    matrix.template triangularView<Eigen::Upper>().solveInPlace(right);
}

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type
#define CUVET_PRODUCT_FOR(T) \
  template void add_product(T, const CompressedView<T>&, DenseView<const T>, DenseView<T>, int, bool);
#define CUVET_ALL_FOR(T)                                  \
  CUVET_PRODUCT_FOR(T)                                    \
  template Csr<T> multiply(const Csr<T>&, const Csr<T>&); \
  template Csr<T> add(const Csr<T>&, const Csr<T>&);      \
  template void solve(const Csr<T>&, bool, T*);
// NOLINTEND(bugprone-macro-parentheses)

CUVET_PRODUCT_FOR(float)
CUVET_PRODUCT_FOR(std::complex<float>)
CUVET_ALL_FOR(double)
CUVET_ALL_FOR(Complex)

}  // namespace cuvet::cpu::sparse_math
