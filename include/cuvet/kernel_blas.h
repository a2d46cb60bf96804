// BLAS inside a kernel, on the same views as on the host.
//
// The first argument is the cooperative group that shares the work: this_thread(), a tile of up to a warp,
// coalesced_threads() or this_thread_block(). All its threads make the call, with the same arguments. The group
// synchronizes before and after, so a routine sees what any of them wrote earlier, and all of them see its result.
// Shapes that do not fit fail as an assertion does.
#pragma once

#include "group.h"

namespace cuvet::detail {

inline constexpr int kPatch = 4;  // each thread sums a square of C this wide in registers

template <class Number>
struct Patch {
  Number sums[kPatch][kPatch] = {};

  __device__ __forceinline__ void add_product(const Number (&column)[kPatch], const Number (&row)[kPatch]) {
#pragma unroll
    for (int i = 0; i < kPatch * kPatch; ++i)
      sums[i / kPatch][i % kPatch] = sums[i / kPatch][i % kPatch] + column[i / kPatch] * row[i % kPatch];
  }
};

// A product whose C is contiguous down its columns, as far as it is contiguous at all.
template <class T, class A, class B, class C>
struct Product {
  using Number = NumberOf<T>;
  Factor<T> alpha;
  A a;
  B b;
  Factor<T> beta;
  C c;

  __device__ Index depth() const { return view_of(a).extent(1); }

  __device__ __forceinline__ void finish(const Patch<Number>& patch, Index row, Index row_step, Index column,
                                         Index column_step) const {
#pragma unroll
    for (int n = 0; n < kPatch * kPatch; ++n) {
      const Index i = row + n % kPatch * row_step, j = column + n / kPatch * column_step;
      if (i < c.extent(0) && j < c.extent(1)) update(c, alpha, patch.sums[n % kPatch][n / kPatch], beta, i, j);
    }
  }

  // Straight from memory. A patch's rows lie apart, so that neighbouring threads touch neighbouring rows; beyond the
  // edge it repeats the last row or column.
  template <class Group>
  __device__ void run_directly(const Group& group) const {
    const Index down = (c.extent(0) + kPatch - 1) / kPatch, across = (c.extent(1) + kPatch - 1) / kPatch;
    for (Index n = group.thread_rank(); n < down * across; n += group.size()) {
      const Index row = n % down, column = n / down;
      const T *rows[kPatch], *columns[kPatch];
#pragma unroll
      for (int p = 0; p < kPatch; ++p) {
        rows[p] = view_of(a).address(shape(min(row + p * down, c.extent(0) - 1), 0));
        columns[p] = view_of(b).address(shape(0, min(column + p * across, c.extent(1) - 1)));
      }
      Patch<Number> patch;
#pragma unroll 4
      for (Index k = 0; k < depth(); ++k) {
        Number left[kPatch], right[kPatch];
#pragma unroll
        for (int p = 0; p < kPatch; ++p) {
          left[p] = load_at(a, rows[p] + k * view_of(a).stride(1));
          right[p] = load_at(b, columns[p] + k * view_of(b).stride(0));
        }
        patch.add_product(left, right);
      }
      finish(patch, row, down, column, across);
    }
  }

  static constexpr int kTile = 32, kTileDepth = 128 / sizeof(T), kTileThreads = kTile * kTile / (kPatch * kPatch);

  // [k][line] of A's rows or of B's columns. The padding spreads a transposing store over the banks.
  struct alignas(16) Tile {
    Number at[kTileDepth][kTile + kPatch];
  };

  // Zeros stand in for what lies beyond the edge. Neighbouring threads read along the contiguous dimension.
  template <int kLineDimension, class Operand>
  __device__ __forceinline__ static void stage(const cooperative_groups::thread_block& block, const Operand& operand,
                                               Index first_line, Index first_k, Tile& tile) {
    constexpr bool along_lines = nth_fastest(ViewOf<Operand>::layout, 2, 0) == kLineDimension;
    const auto& view = view_of(operand);
    const Index line_stride = view.stride(kLineDimension), k_stride = view.stride(1 - kLineDimension);
    const unsigned lines = min(Index{kTile}, view.extent(kLineDimension) - first_line);
    const unsigned ks = min(Index{kTileDepth}, view.extent(1 - kLineDimension) - first_k);
    constexpr unsigned run = along_lines ? kTile : kTileDepth, runs = kTile * kTileDepth / run;
    const unsigned inner = block.thread_rank() % run, step = block.size() / run;
    if (block.thread_rank() >= step * run) return;
    const T* first =
        view.data() + first_line * line_stride + first_k * k_stride + inner * (along_lines ? line_stride : k_stride);
#pragma unroll 8
    for (unsigned outer = block.thread_rank() / run; outer < runs; outer += step) {
      const unsigned line = along_lines ? inner : outer, k = along_lines ? outer : inner;
      tile.at[k][line] =
          line < lines && k < ks ? load_at(operand, first + outer * (along_lines ? k_stride : line_stride)) : Number{};
    }
  }

  // Through tiles in shared memory, which the whole block loads and its first 64 threads multiply.
  __device__ void run_in_tiles(const cooperative_groups::thread_block& block) const {
    __shared__ Tile left, right;
    const unsigned own_row = block.thread_rank() % (kTile / kPatch),
                   own_column = block.thread_rank() / (kTile / kPatch);
    const bool multiplies = block.thread_rank() < kTileThreads;
    using Quad = const Number(*)[kPatch];
    for (Index column = 0; column < c.extent(1); column += kTile) {
      for (Index row = 0; row < c.extent(0); row += kTile) {
        Patch<Number> patch;
        for (Index first_k = 0; first_k < depth(); first_k += kTileDepth) {
          stage<0>(block, a, row, first_k, left);
          stage<1>(block, b, column, first_k, right);
          block.sync();
          if (multiplies) {
#pragma unroll
            for (int k = 0; k < kTileDepth; ++k)
              patch.add_product(Quad(left.at[k])[own_row], Quad(right.at[k])[own_column]);
          }
          block.sync();
        }
        if (multiplies) finish(patch, row + own_row * kPatch, 1, column + own_column * kPatch, 1);
      }
    }
  }

  template <class Group>
  __device__ void run(const Group& group) const {
    if constexpr (kIsBlock<Group>) {
      if (group.size() >= kTileThreads) return run_in_tiles(group);
    }
    run_directly(group);
  }
};

template <class T, class Group, class A, class B, class C>
__device__ __forceinline__ void multiply(const Group& group, Factor<T> alpha, const A& a, const B& b, Factor<T> beta,
                                         const C& c) {
  Product<T, A, B, C>{alpha, a, b, beta, c}.run(group);
}

template <class ViewType>
__device__ auto transposed_operand(const ViewType& view) {
  return transposed(view);
}
template <class ViewType>
__device__ auto transposed_operand(const Conjugated<ViewType>& operand) {
  return adjoint(operand.view);
}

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
    detail::update(y, alpha, sum, beta, i);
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
    detail::multiply(group, alpha, detail::transposed_operand(b), detail::transposed_operand(a), beta, transposed(c));
  } else {
    detail::multiply(group, alpha, a, b, beta, c);
  }
  group.sync();
}

}  // namespace cuvet::blas
