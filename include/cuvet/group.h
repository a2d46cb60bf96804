// What in-kernel BLAS is made of: arithmetic on any of its element types, and reductions over a cooperative group.
#pragma once

#include <cooperative_groups.h>

#include "number.h"

namespace cuvet::detail {

template <class Real>
struct alignas(2 * sizeof(Real)) ComplexParts {
  Real re, im;

  __device__ ComplexParts operator+(ComplexParts other) const { return {re + other.re, im + other.im}; }
  __device__ ComplexParts operator*(ComplexParts other) const {
    return {re * other.re - im * other.im, re * other.im + im * other.re};
  }
};

template <class T>
using NumberOf = std::conditional_t<kIsComplex<T>, ComplexParts<RealOf<T>>, T>;

template <class To, class From>
__device__ __forceinline__ To with_same_bits(const From& from) {
  if constexpr (std::is_same_v<To, From>) {
    return from;
  } else {
    To to;
    memcpy(static_cast<void*>(&to), &from, sizeof to);
    return to;
  }
}

// alpha or beta; a real number serves for complex operands too.
template <class T>
struct Factor {
  NumberOf<T> value;

  __device__ Factor(T number) : value(with_same_bits<NumberOf<T>>(number)) {}
  template <class Number, std::enable_if_t<std::is_arithmetic_v<Number> && kIsComplex<T>, int> = 0>
  __device__ Factor(Number real) : value{static_cast<RealOf<T>>(real), 0} {}

  __device__ bool is_zero() const {
    if constexpr (kIsComplex<T>) {
      return value.re == 0 && value.im == 0;
    } else {
      return value == 0;
    }
  }
};

// The routines have checked the shapes, so these need no check of each index.
template <class Operand, class T>
__device__ __forceinline__ NumberOf<ValueOf<Operand>> load_at(const Operand&, const T* address) {
  auto number = with_same_bits<NumberOf<ValueOf<Operand>>>(*address);
  if constexpr (kIsConjugated<Operand>) number.im = -number.im;
  return number;
}

template <class Operand, class... Indices>
__device__ __forceinline__ auto load(const Operand& operand, Indices... indices) {
  return load_at(operand, view_of(operand).address(shape(indices...)));
}

template <class Result, class... Indices>
__device__ __forceinline__ void store(const Result& result, NumberOf<ValueOf<Result>> number, Indices... indices) {
  *view_of(result).address(shape(indices...)) = with_same_bits<ValueOf<Result>>(number);
}

// result = alpha sum + beta result. As in BLAS, a beta of zero means that the result is not read.
template <class T>
__device__ __forceinline__ void update(T* result, Factor<T> alpha, NumberOf<T> sum, Factor<T> beta) {
  sum = alpha.value * sum;
  *result = with_same_bits<T>(beta.is_zero() ? sum : sum + beta.value * with_same_bits<NumberOf<T>>(*result));
}

// Every thread gets the same result. A block's size need not be a multiple of a warp's.
template <class Real, class Combine>
__device__ Real reduce(const cooperative_groups::thread_block& block, Real value, Combine combine) {
  __shared__ Real of_warps[32];
  const unsigned lane = block.thread_rank() % 32, warp = block.thread_rank() / 32;
  const unsigned lanes = min(32U, block.size() - warp * 32);
  for (unsigned distance = 16; distance > 0; distance /= 2) {
    const Real other = __shfl_down_sync(~0U >> (32 - lanes), value, distance);
    if (lane + distance < lanes) value = combine(value, other);
  }
  if (lane == 0) of_warps[warp] = value;
  block.sync();
  value = of_warps[0];
  for (unsigned i = 1; i * 32 < block.size(); ++i) value = combine(value, of_warps[i]);
  block.sync();
  return value;
}

template <class Real, class Combine>
__device__ Real reduce(const decltype(cooperative_groups::this_thread())&, Real value, Combine) {
  return value;
}

template <class Group, class Real, class Combine>
__device__ Real reduce(const Group& group, Real value, Combine combine) {
  for (unsigned distance = 16; distance > 0; distance /= 2) {
    if (distance >= group.size()) continue;
    const Real other = group.shfl_down(value, distance);
    if (group.thread_rank() + distance < group.size()) value = combine(value, other);
  }
  return group.shfl(value, 0);
}

template <class Group, class Number>
__device__ Number sum_over(const Group& group, Number number) {
  if constexpr (std::is_floating_point_v<Number>) {
    return reduce(group, number, [](Number a, Number b) { return a + b; });
  } else {
    return {sum_over(group, number.re), sum_over(group, number.im)};
  }
}

}  // namespace cuvet::detail
