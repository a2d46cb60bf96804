// Sparse arithmetic, by Eigen. Only eigen.cpp includes that, and instantiates it for few types, since it is slow to
// compile.
#pragma once

#include <complex>
#include <cstdint>
#include <vector>

namespace cuvet::cpu::sparse_math {

using Complex = std::complex<double>;

// Where the entries of a CSR matrix are. It counts from zero, and its rows are sorted.
struct Pattern {
  int rows = 0, columns = 0;
  std::vector<int> offsets, indices;
};

template <class T>
struct Csr : Pattern {
  std::vector<T> values;
};

// A CSR or CSC matrix in somebody else's arrays.
template <class T>
struct CompressedView {
  int rows, columns;
  bool is_by_rows;
  const int *offsets, *indices;
  const T* values;
};

template <class T>
struct DenseView {
  T* data;
  int64_t ld;
};

// C += alpha A B, where B and C have `n` columns and the same order. For float, double and their complex forms.
template <class T>
void add_product(T alpha, const CompressedView<T>& a, DenseView<const T> b, DenseView<T> c, int n, bool is_row_major);

// The rest is for double and Complex. A result has an entry wherever its terms have one, even if they cancel.
template <class T>
Csr<T> multiply(const Csr<T>& a, const Csr<T>& b);
template <class T>
Csr<T> add(const Csr<T>& a, const Csr<T>& b);
// In place. The triangle has every entry of its diagonal.
template <class T>
void solve(const Csr<T>& triangle, bool is_lower, T* vector);

}  // namespace cuvet::cpu::sparse_math
