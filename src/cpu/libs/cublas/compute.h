// The arithmetic of one member of a batch.
//
// By now every pointer is one that the host can use, and all numbers are floats or all are doubles, real or complex.
#pragma once

#include <complex>

#include "blas/arguments.h"
#include "cpu/libs/cublas/precisions.h"

namespace cuvet::cpu {

void compute_level1(const blas::Arguments& call);
void compute_level2(const blas::Arguments& call);
void compute_level3(const blas::Arguments& call);
// geam, dgmm, tpttr, trttp and cublasLtMatrixTransform
void compute_extension(const blas::Arguments& call);
// getrf and its kin
void compute_factorization(const blas::Arguments& call);
void compute_matmul(const blas::Arguments& call);

template <class T>
T conjugate_if(bool condition, T value) {
  if constexpr (std::is_same_v<T, RealOf<T>>) {
    return value;
  } else {
    return condition ? std::conj(value) : value;
  }
}

// The value of a real or complex scalar as a T; zero for one that is not used.
template <class T>
T scalar_of(const blas::Array& array, blas::Word index = 0) {
  if (!array.used()) return {};
  if (blas::is_complex(array.type)) return static_cast<const T*>(array.pointer)[index];
  return static_cast<const RealOf<T>*>(array.pointer)[index];
}

// As in BLAS, a negative increment starts from the far end.
template <class T>
class VectorView {
 public:
  VectorView(const blas::Array& array, blas::Word n)
      : first_(static_cast<T*>(array.pointer) + (array.ld < 0 ? (1 - n) * array.ld : 0)), increment_(array.ld) {}
  T& operator[](blas::Word i) const { return first_[i * increment_]; }

 private:
  T* first_;
  blas::Word increment_;
};

template <class T>
class MatrixView {
 public:
  explicit MatrixView(const blas::Array& array, int operation = CUBLAS_OP_N)
      : first_(static_cast<T*>(array.pointer)), column_step_(array.ld) {
    if (array.row_major != (operation != CUBLAS_OP_N)) std::swap(row_step_, column_step_);
  }
  T& operator()(blas::Word row, blas::Word column) const { return first_[row * row_step_ + column * column_step_]; }

 private:
  T* first_;
  blas::Word row_step_ = 1, column_step_;
};

// Visits the (row, column) pairs of the triangle that the call's uplo names, in the order of packed storage.
template <class Visit>
void for_each_in_triangle(const blas::Arguments& call, Visit visit) {
  const bool upper = call.uplo == CUBLAS_FILL_MODE_UPPER;
  for (blas::Word column = 0; column < call.n; ++column)
    for (blas::Word row = upper ? 0 : column; row < (upper ? column + 1 : call.n); ++row) visit(row, column);
}

// Copies a column-major matrix of the call's m rows and n columns, unless it is copied onto itself.
void copy_matrix(const blas::Arguments& call, const blas::Array& from, const blas::Array& to);

}  // namespace cuvet::cpu
