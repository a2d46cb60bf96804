// Views in the terms of cuBLAS, which knows only column-major matrices: a row-major one is the transpose of such a one.
#pragma once

#include <cublas_v2.h>

#include <memory>
#include <tuple>

#include "number.h"
#include "transfer.h"

namespace cuvet {

class BlasError : public Error {
 public:
  BlasError(const std::string& doing, cublasStatus_t status, Where where)
      : Error(doing + " failed: " + cublasGetStatusString(status), where), status(status) {}
  cublasStatus_t status;
};

inline void check(cublasStatus_t status, const char* doing = "a cuBLAS call", Where where = Where::here()) {
  if (status != CUBLAS_STATUS_SUCCESS) throw BlasError(doing, status, where);
}

// alpha or beta: a number, or a view of one element in device memory, which is read when the routine runs.
template <class T>
struct Scalar {
  alignas(sizeof(T)) T value{};  // cuBLAS reads it as its own, aligned, complex type
  const T* on_device = nullptr;

  Scalar(T number) : value(number) {}
  template <class Number, std::enable_if_t<std::is_arithmetic_v<Number> && detail::kIsComplex<T>, int> = 0>
  Scalar(Number real) : value{static_cast<detail::RealOf<T>>(real), 0} {}
  template <class U, Space kSpace, Layout kLayout>
  Scalar(const View<U, 1, kSpace, kLayout>& view, Where where = Where::here()) : on_device(view.data()) {
    detail::expect_operand<T, 1, View<U, 1, kSpace, kLayout>>();
    if (view.size() != 1) throw ShapeError("a scalar has one element, not " + to_string(view.shape()), where);
  }
};

namespace detail {

template <class T>
using NativeOf = std::conditional_t<!kIsComplex<T>, T, std::conditional_t<sizeof(T) == 8, cuComplex, cuDoubleComplex>>;

template <class T, class Single, class Double, class Complex, class DoubleComplex>
constexpr auto routine_for(Single s, Double d, Complex c, DoubleComplex z) {
  return std::get<2 * kIsComplex<T> + (sizeof(RealOf<T>) == 8)>(std::tuple(s, d, c, z));
}

// A matrix, a batch of them, or a vector as one row whose leading dimension is its increment.
template <class T>
struct BlasOperand {
  NativeOf<T>* data;
  Index rows, columns, ld;
  bool by_rows, conjugated;
  Index batch = 1, batch_stride = 0;
  std::shared_ptr<DeviceArray<T>> copy;  // what `data` points into, if not the caller's memory

  cublasOperation_t operation() const { return !by_rows ? CUBLAS_OP_N : conjugated ? CUBLAS_OP_C : CUBLAS_OP_T; }
  void transpose() {
    std::swap(rows, columns);
    by_rows = !by_rows;
  }
};

template <class T, int Rank, class Operand>
BlasOperand<T> blas_operand(const Operand& operand) {
  expect_operand<T, Rank, Operand>();
  const auto& view = view_of(operand);
  auto* data = reinterpret_cast<NativeOf<T>*>(const_cast<T*>(view.data()));
  if constexpr (Rank == 1) {
    return {data, 1, view.size(), std::max<Index>(view.stride(0), 1), false, kIsConjugated<Operand>, 1, 0, {}};
  } else {
    constexpr Layout layout = ViewOf<Operand>::layout;
    static_assert(layout != Layout::strided, "cuvet: cuBLAS needs a row-major or column-major matrix");
    constexpr bool by_rows = layout == Layout::row_major;
    constexpr int first = Rank == 3 && by_rows ? 1 : 0, slowest = nth_fastest(layout, Rank, Rank - 1);
    const Index ld = std::max<Index>(view.stride(nth_fastest(layout, Rank, 1)), 1);
    return {data,
            view.extent(first),
            view.extent(first + 1),
            ld,
            by_rows,
            kIsConjugated<Operand>,
            Rank == 3 ? view.extent(slowest) : 1,
            view.stride(slowest),
            {}};
  }
}

template <class T, int Rank, class Operand>
BlasOperand<T> blas_result(const Operand& operand) {
  expect_result<T, Rank, Operand>();
  return blas_operand<T, Rank>(operand);
}

template <class... Operands>
void expect_fit(bool fits, const char* routine, const char* names, Where where, const Operands&... operands) {
  if (fits) return;
  std::string message = std::string(routine) + ": the shapes do not fit:";
  ((message +=
    std::string(message.back() == ':' ? " " : ", ") + *names++ + " is " + to_string(view_of(operands).shape())),
   ...);
  throw ShapeError(message, where);
}

}  // namespace detail
}  // namespace cuvet
