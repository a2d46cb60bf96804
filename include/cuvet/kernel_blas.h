// BLAS inside a kernel, on the same views as on the host.
//
// The first argument is the cooperative group that shares the work: this_thread(), a tile of up to a warp,
// coalesced_threads() or this_thread_block(). All its threads make the call, with the same arguments. The group
// synchronizes before and after, so a routine sees what any of them wrote earlier, and all of them see its result.
// Shapes that do not fit fail as an assertion does.
#pragma once

#include "kernel_gemm.h"

namespace cuvet::detail {

template <class Group, class Work>
__device__ __forceinline__ void share_out(const Group& group, Index count, Work work) {
  group.sync();
  for (Index i = group.thread_rank(); i < count; i += group.size()) work(i);
  group.sync();
}

}  // namespace cuvet::detail

namespace cuvet::blas {

// y = x
template <class Group, class X, class Y, class T = detail::ValueOf<Y>>
__device__ void copy(const Group& group, const X& x, const Y& y, Where where = Where::here()) {
  detail::expect_operand<T, 1, X>();
  detail::expect_result<T, 1, Y>();
  detail::require(detail::view_of(x).size() == y.size(), "copy: x and y must have one size", where);
  detail::share_out(group, y.size(), [&](Index i) { detail::store(y, detail::load(x, i), i); });
}

// x = alpha x
template <class Group, class X, class T = detail::ValueOf<X>>
__device__ void scal(const Group& group, detail::Factor<detail::ValueOf<X>> alpha, const X& x) {
  detail::expect_result<T, 1, X>();
  detail::share_out(group, x.size(), [&](Index i) { detail::store(x, alpha.value * detail::load(x, i), i); });
}

// y = alpha x + y
template <class Group, class X, class Y, class T = detail::ValueOf<Y>>
__device__ void axpy(const Group& group, detail::Factor<detail::ValueOf<Y>> alpha, const X& x, const Y& y,
                     Where where = Where::here()) {
  detail::expect_operand<T, 1, X>();
  detail::expect_result<T, 1, Y>();
  detail::require(detail::view_of(x).size() == y.size(), "axpy: x and y must have one size", where);
  detail::share_out(group, y.size(),
                    [&](Index i) { detail::store(y, alpha.value * detail::load(x, i) + detail::load(y, i), i); });
}

// The sum of x(i) y(i), for every thread; `dot(group, adjoint(x), y)` conjugates x.
template <class Group, class X, class Y, class T = detail::ValueOf<Y>>
__device__ T dot(const Group& group, const X& x, const Y& y, Where where = Where::here()) {
  detail::expect_operand<T, 1, X>();
  detail::expect_operand<T, 1, Y>();
  const Index size = detail::view_of(x).size();
  detail::require(size == detail::view_of(y).size(), "dot: x and y must have one size", where);
  detail::NumberOf<T> sum{};
  detail::share_out(group, size, [&](Index i) { sum = sum + detail::load(x, i) * detail::load(y, i); });
  return detail::with_same_bits<T>(detail::sum_over(group, sum));
}

// The Euclidean length of x, for every thread. It is scaled by the largest part, so no square overflows or underflows.
template <class Group, class X, class T = detail::ValueOf<X>, class Real = detail::RealOf<T>>
__device__ Real nrm2(const Group& group, const X& x) {
  detail::expect_operand<T, 1, X>();
  constexpr int parts = detail::kIsComplex<T> ? 2 : 1;
  const auto& view = detail::view_of(x);
  const auto part = [&](Index i) { return reinterpret_cast<const Real*>(view.address(shape(i / parts)))[i % parts]; };
  Real largest = 0, sum = 0;
  detail::share_out(group, view.size() * parts, [&](Index i) { largest = fmax(largest, fabs(part(i))); });
  largest = detail::reduce(group, largest, [](Real a, Real b) { return fmax(a, b); });
  const Real scale = largest > 0 && isfinite(largest) ? largest : 1;
  detail::share_out(group, view.size() * parts, [&](Index i) { sum += (part(i) / scale) * (part(i) / scale); });
  return scale * sqrt(detail::sum_over(group, sum));
}

// y = alpha A x + beta y
template <class Group, class A, class X, class Y, class T = detail::ValueOf<Y>>
__device__ void gemv(const Group& group, detail::Factor<detail::ValueOf<Y>> alpha, const A& a, const X& x,
                     detail::Factor<detail::ValueOf<Y>> beta, const Y& y, Where where = Where::here()) {
  detail::expect_operand<T, 2, A>();
  detail::expect_operand<T, 1, X>();
  detail::expect_result<T, 1, Y>();
  const Index columns = detail::view_of(x).size();
  detail::require(detail::view_of(a).shape() == shape(y.size(), columns),
                  "gemv: A must have a row for each element of y and a column for each of x", where);
  detail::share_out(group, y.size(), [&](Index i) {
    detail::NumberOf<T> sum{};
    for (Index j = 0; j < columns; ++j) sum = sum + detail::load(a, i, j) * detail::load(x, j);
    detail::update(y.address(shape(i)), alpha, sum, beta);
  });
}

// C = alpha A B + beta C. With a block as its group it takes 9 KiB of static shared memory.
template <class Group, class A, class B, class C, class T = detail::ValueOf<C>>
__device__ void gemm(const Group& group, detail::Factor<detail::ValueOf<C>> alpha, const A& a, const B& b,
                     detail::Factor<detail::ValueOf<C>> beta, const C& c, Where where = Where::here()) {
  detail::expect_operand<T, 2, A>();
  detail::expect_operand<T, 2, B>();
  detail::expect_result<T, 2, C>();
  const Index depth = detail::view_of(a).extent(1);
  detail::require(
      detail::view_of(a).extent(0) == c.extent(0) && detail::view_of(b).shape() == shape(depth, c.extent(1)),
      "gemm: A must be m x k, B k x n and C m x n", where);
  group.sync();
  if constexpr (C::layout == Layout::row_major) {
    detail::multiply(group, detail::Product{alpha, detail::transposed_operand(b), detail::transposed_operand(a), beta,
                                            transposed(c)});
  } else {
    detail::multiply(group, detail::Product{alpha, a, b, beta, c});
  }
  group.sync();
}

}  // namespace cuvet::blas
