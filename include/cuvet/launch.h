// Covers a shape with a grid: a thread for each element, with neighbouring threads on neighbouring elements.
//
// The grid's x takes the fastest dimension (and, with three, the middle one too), and its y and z share the slowest, so
// that no shape meets CUDA's limit of 65,535 blocks in those.
// With more than one dimension each extent must be under 2^31, so that a position takes 32-bit arithmetic.
#pragma once

#include <algorithm>
#include <utility>

#include "view.h"

namespace cuvet {

template <int Rank, Layout kLayout>
struct Cover {
  Shape<Rank> extents;
  cudaStream_t stream;
  Where where;
  CUVET_BOTH const Shape<Rank>& shape() const { return extents; }
};

template <int Rank>
Cover<Rank, Layout::row_major> over(const Shape<Rank>& extents, cudaStream_t stream = nullptr,
                                    Where where = Where::here()) {
  return {extents, stream, where};
}

template <class T, int Rank, Space kSpace, Layout kLayout>
Cover<Rank, kLayout> over(const View<T, Rank, kSpace, kLayout>& view, cudaStream_t stream = nullptr,
                          Where where = Where::here()) {
  return {view.shape(), stream, where};
}

namespace detail {

inline constexpr unsigned kMostRows = 65535;

struct Geometry {
  dim3 grid, block;
};

inline Index blocks_for(Index extent, Index threads) { return (extent + threads - 1) / threads; }

template <int Rank, Layout kLayout>
Geometry geometry_of(const Cover<Rank, kLayout>& cover) {
  constexpr Index kThreads = 256;
  const auto extent = [&](int n) { return n < Rank ? cover.extents[nth_fastest(kLayout, Rank, n)] : 1; };
  const Index slowest = Rank == 1 ? 1 : extent(Rank - 1);
  Index width = Rank == 1 || slowest < 8 ? kThreads : 32;
  while (Rank > 1 && width / 2 >= extent(0)) width /= 2;
  const Index height = kThreads / width, across = blocks_for(extent(0), width) * (Rank == 3 ? extent(1) : 1);
  const Index down = blocks_for(slowest, height), layers = blocks_for(down, kMostRows);
  if (across > INT32_MAX || (Rank > 1 && std::max(extent(0), slowest) > INT32_MAX))
    throw ShapeError("no grid covers the shape " + to_string(cover.extents), cover.where);
  return {dim3(across, std::min<Index>(down, kMostRows), layers), dim3(width, height)};
}

template <class Parameter, class = void>
inline constexpr bool kIsHostView = false;
template <class Parameter>
inline constexpr bool kIsHostView<Parameter, std::enable_if_t<Parameter::space == Space::host>> = true;

#ifdef __CUDACC__
template <Layout kLayout, int Rank>
__device__ __forceinline__ Shape<Rank> position_in(const Shape<Rank>& extents) {
  constexpr int fastest = nth_fastest(kLayout, Rank, 0);
  Shape<Rank> position;
  unsigned block = blockIdx.x;
  if constexpr (Rank == 3) {
    position[1] = block % static_cast<unsigned>(extents[1]);
    block /= static_cast<unsigned>(extents[1]);
  }
  if constexpr (Rank == 1) {
    position[0] = Index{block} * blockDim.x + threadIdx.x;
  } else {
    position[fastest] = block * blockDim.x + threadIdx.x;
    position[Rank - 1 - fastest] = (blockIdx.z * kMostRows + blockIdx.y) * blockDim.y + threadIdx.y;
  }
  return position;
}

template <Layout kLayout, int Rank, class Function>
__global__ void visit_positions(Shape<Rank> extents, Function function) {
  const Shape<Rank> at = position_in<kLayout>(extents);
  for (int d = 0; d < Rank; ++d)
    if (at[d] >= extents[d]) return;
  if constexpr (Rank == 1) function(at[0]);
  if constexpr (Rank == 2) function(at[0], at[1]);
  if constexpr (Rank == 3) function(at[0], at[1], at[2]);
}
#endif

}  // namespace detail

#ifdef __CUDACC__
// This thread's position in what was given to `over`. The grid's edge may lie outside it: test with `contains`.
template <class T, int Rank, Space kSpace, Layout kLayout>
__device__ __forceinline__ Shape<Rank> position(const View<T, Rank, kSpace, kLayout>& view) {
  return detail::position_in<kLayout>(view.shape());
}

template <int Rank>
__device__ __forceinline__ Shape<Rank> position(const Shape<Rank>& extents) {
  return detail::position_in<Layout::row_major>(extents);
}

// `launch(over(a), kernel, a, 2.0f)`. An empty shape launches nothing.
template <int Rank, Layout kLayout, class... Parameters, class... Arguments>
void launch(const Cover<Rank, kLayout>& cover, void (*kernel)(Parameters...), Arguments&&... arguments) {
  static_assert(!(detail::kIsHostView<Parameters> || ...),
                "cuvet: a kernel cannot reach host memory; copy it to a DeviceArray");
  detail::check_extents(cover.extents, kLayout, 1, 1, cover.where);
  if (cover.extents.size() == 0) return;
  const detail::Geometry geometry = detail::geometry_of(cover);
  kernel<<<geometry.grid, geometry.block, 0, cover.stream>>>(std::forward<Arguments>(arguments)...);
  check(cudaGetLastError(), "a launch", cover.where);
}

// Calls `function(i, j)` on the device for each position. A lambda needs nvcc's --extended-lambda.
template <int Rank, Layout kLayout, class Function>
void for_each_index(const Cover<Rank, kLayout>& cover, Function function) {
  launch(cover, detail::visit_positions<kLayout, Rank, Function>, cover.extents, function);
}
#endif

}  // namespace cuvet
