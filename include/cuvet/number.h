// The element types of BLAS: float, double, and the complex numbers of CUDA's C API, libcu++, Thrust and the standard
// library. Arithmetic is written on the parts, since those types share a layout and little else.
#pragma once

#include <cuComplex.h>

#include "view.h"

namespace cuvet::detail {

template <class T, class = void>
struct NumberTraits {
  using Real = T;
};
template <>
struct NumberTraits<cuComplex> {
  using Real = float;
};
template <>
struct NumberTraits<cuDoubleComplex> {
  using Real = double;
};
template <class T>
struct NumberTraits<T, std::void_t<decltype(std::declval<T>().imag())>> {
  using Real = typename T::value_type;
};

template <class T>
using RealOf = typename NumberTraits<T>::Real;
template <class T>
inline constexpr bool kIsComplex = !std::is_same_v<RealOf<T>, T>;
template <class T>
inline constexpr bool kIsNumber = std::is_same_v<RealOf<T>, float> || std::is_same_v<RealOf<T>, double>;

template <class Operand>
CUVET_BOTH const auto& view_of(const Operand& operand) {
  return operand.view();
}
template <class ViewType>
CUVET_BOTH const ViewType& view_of(const Conjugated<ViewType>& operand) {
  return operand.view;
}

template <class Operand>
using ViewOf = std::decay_t<decltype(view_of(std::declval<Operand>()))>;
template <class Operand>
using ValueOf = typename ViewOf<Operand>::value_type;

template <class Operand>
inline constexpr bool kIsConjugated = false;
template <class ViewType>
inline constexpr bool kIsConjugated<Conjugated<ViewType>> = kIsComplex<typename ViewType::value_type>;

// What every routine asks of an operand, given the type of its result.
template <class T, int Rank, class Operand>
CUVET_BOTH constexpr void expect_operand() {
  static_assert(kIsNumber<T>, "cuvet: BLAS works on float, double and their complex types");
  static_assert(std::is_same_v<ValueOf<Operand>, T>, "cuvet: the operands of BLAS must have the same element type");
  static_assert(ViewOf<Operand>::rank == Rank, "cuvet: this operand of BLAS has the wrong number of dimensions");
  static_assert(ViewOf<Operand>::space != Space::host,
                "cuvet: BLAS cannot reach host memory; copy it to a DeviceArray");
}

template <class T, int Rank, class Operand>
CUVET_BOTH constexpr void expect_result() {
  expect_operand<T, Rank, Operand>();
  static_assert(!std::is_const_v<typename ViewOf<Operand>::element_type> && !kIsConjugated<Operand>,
                "cuvet: the result of BLAS cannot be const or conjugated");
}

}  // namespace cuvet::detail
