// Copies between two views of one shape, with as few runtime calls as their strides allow.
//
// Dimensions that are contiguous on both sides merge into one run; what is left becomes a linear, 2D or 3D copy. A
// change of layout is done by the host if one side is there, and otherwise by a kernel.
#pragma once

#include <algorithm>
#include <cstring>

#include "array.h"

namespace cuvet::detail {

// `count` steps of so many bytes on each side.
struct Axis {
  Index count = 1, from_bytes = 0, to_bytes = 0;
};

struct Transfer {
  const char* from;
  char* to;
  Index run_bytes;
  Axis axes[3];
  int axis_count;
};

template <class From, class To>
Transfer plan_transfer(const From& from, const To& to) {
  constexpr Index size = sizeof(typename To::value_type);
  Transfer plan{reinterpret_cast<const char*>(from.data()), reinterpret_cast<char*>(to.data()), size, {}, 0};
  Axis sorted[To::rank];
  for (int d = 0; d < To::rank; ++d) sorted[d] = {to.extent(d), from.stride(d) * size, to.stride(d) * size};
  std::stable_sort(sorted, sorted + To::rank, [](const Axis& a, const Axis& b) { return a.to_bytes < b.to_bytes; });
  for (const Axis& axis : sorted) {
    if (axis.count == 1) continue;
    Axis* last = plan.axis_count > 0 ? &plan.axes[plan.axis_count - 1] : nullptr;
    if (!last && axis.from_bytes == plan.run_bytes && axis.to_bytes == plan.run_bytes) {
      plan.run_bytes *= axis.count;
    } else if (last && axis.from_bytes == last->count * last->from_bytes &&
               axis.to_bytes == last->count * last->to_bytes) {
      last->count *= axis.count;
    } else {
      plan.axes[plan.axis_count++] = axis;
    }
  }
  return plan;
}

// Calls `run` for each step of the outermost axis.
template <class Run>
void for_each_outer_step(Transfer plan, Run run) {
  const Axis outer = plan.axes[--plan.axis_count];
  for (Index i = 0; i < outer.count; ++i, plan.from += outer.from_bytes, plan.to += outer.to_bytes) run(plan);
}

inline void transfer_on_host(const Transfer& plan) {
  if (plan.axis_count > 0) return for_each_outer_step(plan, transfer_on_host);
  std::memmove(plan.to, plan.from, plan.run_bytes);
}

inline void transfer_on_stream(const Transfer& plan, cudaStream_t stream, Where where) {
  const Axis &lines = plan.axes[0], &slices = plan.axes[1];
  const auto is_pitch = [&](Index bytes) { return bytes >= plan.run_bytes && bytes <= INT32_MAX; };
  const auto holds_lines = [&](Index bytes, Index pitch) { return bytes % pitch == 0 && bytes / pitch >= lines.count; };
  const bool pitched = is_pitch(lines.from_bytes) && is_pitch(lines.to_bytes);
  if (plan.axis_count == 0) {
    check(cudaMemcpyAsync(plan.to, plan.from, plan.run_bytes, cudaMemcpyDefault, stream), "a copy", where);
  } else if (plan.axis_count == 1 && pitched) {
    check(cudaMemcpy2DAsync(plan.to, lines.to_bytes, plan.from, lines.from_bytes, plan.run_bytes, lines.count,
                            cudaMemcpyDefault, stream),
          "a copy", where);
  } else if (plan.axis_count == 2 && pitched && holds_lines(slices.from_bytes, lines.from_bytes) &&
             holds_lines(slices.to_bytes, lines.to_bytes)) {
    cudaMemcpy3DParms box{};
    box.srcPtr = make_cudaPitchedPtr(const_cast<char*>(plan.from), lines.from_bytes, plan.run_bytes,
                                     slices.from_bytes / lines.from_bytes);
    box.dstPtr = make_cudaPitchedPtr(plan.to, lines.to_bytes, plan.run_bytes, slices.to_bytes / lines.to_bytes);
    box.extent = make_cudaExtent(plan.run_bytes, lines.count, slices.count);
    box.kind = cudaMemcpyDefault;
    check(cudaMemcpy3DAsync(&box, stream), "a copy", where);
  } else {
    for_each_outer_step(plan, [&](const Transfer& step) { transfer_on_stream(step, stream, where); });
  }
}

#ifdef __CUDACC__
template <class From, class To>
__global__ void rearrange(From from, To to) {
  for (Index n = Index{blockIdx.x} * blockDim.x + threadIdx.x; n < to.size(); n += Index{gridDim.x} * blockDim.x) {
    const auto position = nth_position(to.shape(), To::layout, n);
    *to.address(position) = *from.address(position);
  }
}
#endif

template <class From, class To>
void rearrange_on_device(const From& from, const To& to, cudaStream_t stream, Where where) {
#ifdef __CUDACC__
  rearrange<<<static_cast<unsigned>(std::min<Index>((to.size() + 255) / 256, 1 << 20)), 256, 0, stream>>>(from, to);
  check(cudaGetLastError(), "a copy", where);
#else
  transfer_on_stream(plan_transfer(from, to), stream, where);
#endif
}

// A stream, or none: then a copy is ordered as cudaMemcpy is, and the host may use its memory once it returns.
struct Ordering {
  cudaStream_t stream = nullptr;
  bool has_stream = false;
  Where where;

  void wait() const { check(cudaStreamSynchronize(stream), "waiting for a copy", where); }
  // Before the host itself reads or writes an operand, which earlier work in the stream may still be using.
  void catch_up() const {
    if (has_stream) wait();
  }
};

template <class From, class To>
void copy_view(const From& from, const To& to, const Ordering& order) {
  using T = typename To::value_type;
  constexpr bool from_host = From::space == Space::host, to_host = To::space == Space::host;
  constexpr bool changes_layout = To::rank > 1 && From::layout != To::layout;
  if (to.size() == 0) return;
  if constexpr (from_host && to_host) {
    order.catch_up();
    transfer_on_host(plan_transfer(from, to));
  } else if constexpr (changes_layout && from_host && To::layout != Layout::strided) {
    const HostArray<T, To::rank, To::layout> staged(to.shape(), order.where);
    copy_view(from, staged.view(), order);
    copy_view(staged.view(), to, order);
    order.catch_up();
  } else if constexpr (changes_layout && to_host && From::layout != Layout::strided) {
    const HostArray<T, To::rank, From::layout> staged(to.shape(), order.where);
    copy_view(from, staged.view(), order);
    copy_view(staged.view(), to, order);
  } else {
    if constexpr (changes_layout && !from_host && !to_host) {
      rearrange_on_device(from, to, order.stream, order.where);
    } else {
      transfer_on_stream(plan_transfer(from, to), order.stream, order.where);
    }
    if (!order.has_stream && (From::space != Space::device || To::space != Space::device)) order.wait();
  }
}

}  // namespace cuvet::detail
