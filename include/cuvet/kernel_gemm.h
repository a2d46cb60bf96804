// The matrix product inside a kernel.
//
// Each thread sums a patch of C in registers. A block passes A and B to its threads through shared memory, and a warp
// through shuffles; any other group reads them where they lie. Loads are made in batches, so
// that their latencies overlap.
#pragma once

#include "group.h"

namespace cuvet::detail {

// C is contiguous down its columns, as far as it is contiguous at all.
template <class T, class A, class B, class C>
struct Product {
  using Number = NumberOf<T>;
  Factor<T> alpha;
  const A& a;
  const B& b;
  Factor<T> beta;
  const C& c;

  __device__ Index depth() const { return view_of(a).extent(1); }
};

template <class T, class A, class B, class C>
Product(Factor<T>, const A&, const B&, Factor<T>, const C&) -> Product<T, A, B, C>;

template <class ViewType>
__device__ auto transposed_operand(const ViewType& view) {
  return transposed(view);
}
template <class ViewType>
__device__ auto transposed_operand(const Conjugated<ViewType>& operand) {
  return adjoint(operand.view);
}

// A part of a matrix, cut off at its edge, with small indices. It is never empty.
template <class Operand>
struct Window {
  using T = typename ViewOf<Operand>::element_type;
  const Operand& operand;
  T* first;
  int rows, columns;

  __device__ __forceinline__ Window(const Operand& operand, Index row, Index column, int most_rows, int most_columns)
      : operand(operand),
        first(view_of(operand).address(shape(row, column))),
        rows(min(Index{most_rows}, view_of(operand).extent(0) - row)),
        columns(min(Index{most_columns}, view_of(operand).extent(1) - column)) {}

  __device__ __forceinline__ bool contains(int i, int j) const { return i < rows && j < columns; }
  __device__ __forceinline__ T* address(Index i, Index j) const {
    return first + i * view_of(operand).stride(0) + j * view_of(operand).stride(1);
  }
  // The element at (i + down, j + across), or zero past the edge. Loads that differ only in the steps share the rest.
  __device__ __forceinline__ auto operator()(int i, int j, int down, int across) const {
    const T* element = address(i, j) + down * view_of(operand).stride(0) + across * view_of(operand).stride(1);
    return down < rows - i && across < columns - j ? load_at(operand, element) : NumberOf<std::remove_const_t<T>>{};
  }
};

template <class Number, int kRows, int kColumns>
struct Patch {
  Number sums[kRows][kColumns] = {};

  __device__ __forceinline__ void add_product(const Number (&column)[kRows], const Number (&row)[kColumns]) {
#pragma unroll
    for (int n = 0; n < kRows * kColumns; ++n)
      sums[n / kColumns][n % kColumns] = sums[n / kColumns][n % kColumns] + column[n / kColumns] * row[n % kColumns];
  }

  // The patch's elements lie `row_step` and `column_step` apart in the window.
  template <class P, class C>
  __device__ __forceinline__ void finish(const P& product, const Window<C>& c, int row, int row_step, int column,
                                         int column_step) const {
#pragma unroll
    for (int n = 0; n < kRows * kColumns; ++n) {
      const int i = row + n % kRows * row_step, j = column + n / kRows * column_step;
      if (c.contains(i, j)) update(c.address(i, j), product.alpha, sums[n % kRows][n / kRows], product.beta);
    }
  }
};

template <class Group, class P>
__device__ void multiply_by_elements(const Group& group, const P& product) {
#pragma unroll 1
  for (Index n = group.thread_rank(); n < product.c.size(); n += group.size()) {
    const Shape<2> at = nth_position(product.c.shape(), Layout::column_major, n);
    typename P::Number sum{};
#pragma unroll 4
    for (Index k = 0; k < product.depth(); ++k) sum = sum + load(product.a, at[0], k) * load(product.b, k, at[1]);
    update(product.c.address(at), product.alpha, sum, product.beta);
  }
}

// The lanes form 8 rows of 4. For each eight steps of k, a lane loads two steps of its own rows of A and one step of
// its own columns of B, and gets the others from its row and its column.
template <class Warp, class P>
__device__ __forceinline__ void multiply_by_shuffles(const Warp& warp, const P& product) {
  using Number = typename P::Number;
  constexpr int kRows = 4, kColumns = sizeof(Number) == 4 ? 8 : 4;
  const int down = warp.thread_rank() % 8, across = warp.thread_rank() / 8;
  for (Index column = 0; column < product.c.extent(1); column += 4 * kColumns) {
    for (Index row = 0; row < product.c.extent(0); row += 8 * kRows) {
      Patch<Number, kRows, kColumns> patch;
      for (Index first = 0; first < product.depth(); first += 8) {
        const Window a(product.a, row, first, 8 * kRows, 8);
        const Window b(product.b, first, column, 8, 4 * kColumns);
        Number own_a[2][kRows], own_b[kColumns], left[kRows], right[kColumns];
#pragma unroll
        for (int n = 0; n < 2 * kRows; ++n) own_a[n / kRows][n % kRows] = a(down, across, n % kRows * 8, n / kRows * 4);
#pragma unroll
        for (int n = 0; n < kColumns; ++n) own_b[n] = b(down, across, 0, n * 4);
#pragma unroll
        for (int k = 0; k < 8; ++k) {
#pragma unroll
          for (int n = 0; n < kRows; ++n) left[n] = warp.shfl(own_a[k / 4][n], down + k % 4 * 8);
#pragma unroll
          for (int n = 0; n < kColumns; ++n) right[n] = warp.shfl(own_b[n], k + across * 8);
          patch.add_product(left, right);
        }
      }
      patch.finish(product, Window(product.c, row, column, 8 * kRows, 4 * kColumns), down, 8, across, 4);
    }
  }
}

// Some steps of k for 32 rows of A or columns of B.
template <class Number>
struct alignas(16) Tile {
  static constexpr int kLines = 32, kDepth = 128 / sizeof(Number), kSize = kLines * kDepth;
  Number at[kDepth][kLines + 4];  // the padding spreads a transposing store over the banks
};

inline constexpr int kBatch = 4;  // of each operand; more would cost registers, and so blocks in flight

// One thread's share of a batch of loads into a tile. The window has lines as its rows and k as its columns, and
// neighbouring threads read along its contiguous dimension.
template <class Number, class Operand>
class TileLoad {
 public:
  __device__ __forceinline__ TileLoad(const Window<Operand>& window, unsigned own, unsigned first, unsigned loaders)
      : inner_(own % kRun), outer_(first / kRun), step_(loaders / kRun) {
#pragma unroll
    for (int n = 0; n < kBatch; ++n)
      numbers_[n] = kAlongLines ? window(inner_, outer_, 0, n * step_) : window(outer_, inner_, n * step_, 0);
  }

  __device__ __forceinline__ void store(Tile<Number>& tile) const {
#pragma unroll
    for (int n = 0; n < kBatch; ++n)
      (kAlongLines ? tile.at[outer_ + n * step_][inner_] : tile.at[inner_][outer_ + n * step_]) = numbers_[n];
  }

 private:
  static constexpr bool kAlongLines = ViewOf<Operand>::layout == Layout::column_major;
  static constexpr unsigned kRun = kAlongLines ? Tile<Number>::kLines : Tile<Number>::kDepth;
  int inner_, outer_, step_;
  Number numbers_[kBatch];
};

// `loaders` is a power of two, so that the batches fill the tile exactly.
template <class A, class B, class Number>
__device__ __forceinline__ void stage(const Window<A>& a, const Window<B>& b, Tile<Number>& left, Tile<Number>& right,
                                      unsigned own, unsigned loaders) {
#pragma unroll 1
  for (unsigned first = own; first < Tile<Number>::kSize; first += kBatch * loaders) {
    const TileLoad<Number, A> from_a(a, own, first, loaders);
    const TileLoad<Number, B> from_b(b, own, first, loaders);
    from_a.store(left);
    from_b.store(right);
  }
}

inline constexpr unsigned kMultipliers = 64;  // of a block's threads: 8 by 8, each with a patch of 4 by 4

template <class P>
__device__ __forceinline__ void multiply_in_tiles(const cooperative_groups::thread_block& block, const P& product) {
  using Number = typename P::Number;
  using Quad = const Number(*)[4];
  constexpr int kLines = Tile<Number>::kLines, kDepth = Tile<Number>::kDepth;
  __shared__ Tile<Number> left, right;
  const unsigned own = block.thread_rank(),
                 loaders = min(1U << (31 - __clz(block.size())), Tile<Number>::kSize / kBatch);
  const auto b_columns = transposed_operand(product.b);
  for (Index column = 0; column < product.c.extent(1); column += kLines) {
    for (Index row = 0; row < product.c.extent(0); row += kLines) {
      Patch<Number, 4, 4> patch;
      for (Index first = 0; first < product.depth(); first += kDepth) {
        if (own < loaders)
          stage(Window(product.a, row, first, kLines, kDepth), Window(b_columns, column, first, kLines, kDepth), left,
                right, own, loaders);
        block.sync();
        if (own < kMultipliers) {
#pragma unroll 8
          for (int k = 0; k < kDepth; ++k) patch.add_product(Quad(left.at[k])[own % 8], Quad(right.at[k])[own / 8]);
        }
        block.sync();
      }
      if (own < kMultipliers)
        patch.finish(product, Window(product.c, row, column, kLines, kLines), own % 8 * 4, 1, own / 8 * 4, 1);
    }
  }
}

template <class P>
__device__ __forceinline__ void multiply(const cooperative_groups::thread_block& block, const P& product) {
  block.size() >= kMultipliers ? multiply_in_tiles(block, product) : multiply_by_elements(block, product);
}

template <class Parent, class P>
__device__ __forceinline__ void multiply(const cooperative_groups::thread_block_tile<32, Parent>& warp,
                                         const P& product) {
  multiply_by_shuffles(warp, product);
}

template <class Group, class P>
__device__ __forceinline__ void multiply(const Group& group, const P& product) {
  multiply_by_elements(group, product);
}

}  // namespace cuvet::detail
