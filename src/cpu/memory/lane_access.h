// Walks the lanes of one access, and finds each one's data: from the access's bounds if they hold it, else by
// resolving its address.
#pragma once

#include <bit>
#include <cstring>

#include "cpu/memory/addresses.h"

namespace cuvet::cpu {

class LaneAccess {
 public:
  LaneAccess(WarpContext* context, uint32_t number, Lanes* slots, uint64_t base, uint64_t form);

  // Calls `touch(lane, data, space)` with the bytes of each lane; for a bad address, with zeros that are then dropped.
  template <size_t kBytes, class Touch>
  void for_each(uint32_t mask, Touch touch) {
    while (mask != 0) {
      const Bounds known = bounds_;
      const uint32_t hits = lanes_inside(known, kBytes) & mask;
      const ptx::Space space = space_of(known);
      if (hits == kAllLanes) {
#pragma GCC unroll 8
        for (unsigned lane = 0; lane < kLanes; ++lane) touch(lane, data_at(lane, known), space);
        return;
      }
      for (uint32_t rest = hits; rest != 0; rest &= rest - 1)
        touch(std::countr_zero(rest), data_at(std::countr_zero(rest), known), space);
      mask &= ~hits;
      if (mask != 0) mask = resolve_first<kBytes>(mask, touch);
    }
  }

  template <class T>
  T* data(unsigned part) const {
    return reinterpret_cast<T*>(slots_ + kDataSlot) + size_t{part} * kLanes;
  }
  const Operation& operation() const { return operation_; }

 private:
  std::byte* data_at(unsigned lane, const Bounds& known) const {
    return std::bit_cast<std::byte*>(addresses_[lane] + known.offset);
  }
  ptx::Space space_of(const Bounds& known) const;
  uint32_t lanes_inside(const Bounds& known, size_t bytes) const;
  std::optional<ResolvedAddress> resolve_lane(unsigned lane);

  // Deals with the first lane, and returns those that are left.
  template <size_t kBytes, class Touch>
  uint32_t resolve_first(uint32_t mask, Touch touch) {
    const unsigned first = std::countr_zero(mask);
    const std::optional<ResolvedAddress> resolved = resolve_lane(first);
    if (resolved && resolved->is_restricted) {
      touch(first, data_at(first, resolved->bounds), resolved->space);
      return mask & (mask - 1);
    }
    if (resolved && resolved->space != ptx::Space::kLocal) {
      bounds_ = resolved->bounds.for_size(kBytes);
      return mask;
    }
    const uint32_t lanes = resolved ? lanes_inside(resolved->bounds, kBytes) & mask : 1U << first;
    for (uint32_t rest = lanes; rest != 0; rest &= rest - 1) {
      const unsigned lane = std::countr_zero(rest);
      alignas(16) std::byte copy[kBytes] = {};
      std::byte* local =
          resolved ? warp_.local + local_position(lane, addresses_[lane] + resolved->bounds.offset) : nullptr;
      constexpr size_t kWord = std::min<size_t>(kBytes, 4);
      for (size_t i = 0; local && i < kBytes; i += kWord) std::memcpy(copy + i, local + i * kLanes, kWord);
      touch(lane, copy, ptx::Space::kLocal);
      for (size_t i = 0; local && i < kBytes; i += kWord) std::memcpy(local + i * kLanes, copy + i, kWord);
    }
    return mask & ~lanes;
  }

  alignas(64) Lanes addresses_;
  WarpState& warp_;
  const Operation& operation_;
  uint32_t number_;
  Lanes* slots_;
  Bounds& bounds_;
};

}  // namespace cuvet::cpu
