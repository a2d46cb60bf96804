// Finds the object that each lane of an access lies in, and splits the access into pieces.
#pragma once

#include <algorithm>
#include <bit>
#include <vector>

#include "cpu/memory/addresses.h"
#include "cpu/sanitize/warp_access.h"

namespace cuvet::cpu {

class AccessSplitter {
 public:
  void prepare(LaunchShadow& launch);

  // The object that this access lay in the last time.
  const ShadowObject& last_object(const WarpAccess& access) const { return objects_[access.operation.bounds]; }
  // Null for an address that the bounds check will refuse.
  const ShadowObject* find_object(const WarpAccess& access, unsigned lane, uint64_t address);
  ShadowObject object_at(const ResolvedAddress& resolved) const;
  void forget_object(const WarpAccess& access) { objects_[access.operation.bounds] = {}; }
  void forget_objects() { std::ranges::fill(objects_, ShadowObject{}); }

  // Calls `visit(piece)`. Lanes with one address make one piece, with a step of 0. Returns the lanes that are in no
  // piece, because their memory has no shadow.
  template <class Visit>
  uint32_t for_each_piece(const WarpAccess& access, uint32_t mask, Visit visit);
  // The fast path, for words of shared memory in neighbouring lanes. Calls `visit(piece, mark)` for each line of each
  // row until it returns false, and returns the lanes that are left.
  template <class Visit>
  uint32_t for_each_shared_row(const WarpAccess& access, uint32_t mask, AccessKind kind, Visit visit);

 private:
  LaunchShadow* launch_ = nullptr;
  std::vector<ShadowObject> objects_;  // as BlockContext::bounds
  ShadowObject restricted_;            // the last one in which each lane must be judged by itself
};

template <class Visit>
[[gnu::always_inline]] inline uint32_t AccessSplitter::for_each_piece(const WarpAccess& access, uint32_t mask,
                                                                      Visit visit) {
  constexpr uint32_t kLongestStep = 64, kLoneLanesBeforeGivingUp = 3;
  const uint32_t size = access.operation.size_bytes();
  const bool has_root = access.has_roots();
  const auto holds = [size](const ShadowObject& object, uint64_t address) {
    return address - object.low < object.size_bytes && address - object.low + size <= object.size_bytes;
  };
  uint32_t left = 0;
  for (unsigned lone = 0; mask != 0;) {
    const unsigned first = std::countr_zero(mask);
    uint64_t address = access.address_of(first);
    const ShadowObject* object = &objects_[access.operation.bounds];
    if (!holds(*object, address) || (address & (size - 1)) != 0 ||
        (has_root && access.slots[kRootSlot][first] != object->root))
      object = find_object(access, first, address);
    uint32_t lanes = 1U << first, step = 0;
    if (object && object != &restricted_ && mask != lanes && lone < kLoneLanesBeforeGivingUp) {
      const unsigned second = std::countr_zero(mask & ~lanes);
      const uint64_t distance = access.address_of(second) - address;
      const uint64_t guess = distance >> std::countr_zero(second - first);
      if (guess == 0 || (guess >= size && guess <= kLongestStep && (guess & (guess - 1)) == 0)) {
        uint32_t row = access.lanes_in_step(first, guess) & mask;
        if (has_root) row &= lanes_on_ramp_through<uint64_t>(access.slots + kRootSlot, first, 0);
        const unsigned last = std::bit_width(row) - 1;
        const uint64_t end = address + (last - first) * guess;
        if (last != first && holds(*object, end) && access.address_of(last) == end) lanes = row, step = guess;
      }
      lone += lanes == 1U << first;
    }
    mask &= ~lanes;
    if (!object || object->kind == ShadowObject::Kind::kIgnored) {
      left |= lanes;
      continue;
    }
    for (unsigned lane = first;;) {
      const unsigned offset = address % kLineBytes, shift = std::countr_zero(step) % 32;
      const unsigned fitting = step == 0 ? kLanes : (kLineBytes - offset + step - 1) >> shift;
      const uint32_t some = fitting >= kLanes ? lanes >> lane : lanes >> lane & ((1U << fitting) - 1);
      const Bytes bytes = step == 0 ? Bytes{(uint64_t{1} << size) - 1} : spread_lanes(some, step, size);
      visit(Piece{object, address, some << lane, step, size, bytes << offset});
      lanes &= ~(some << lane);
      if (lanes == 0) break;
      address += uint64_t{std::countr_zero(lanes) - lane} * step;
      lane = std::countr_zero(lanes);
    }
  }
  return left;
}

template <class Visit>
[[gnu::always_inline]] inline uint32_t AccessSplitter::for_each_shared_row(const WarpAccess& access, uint32_t mask,
                                                                           AccessKind kind, Visit visit) {
  const ShadowObject& object = objects_[access.operation.bounds];
  if (object.kind != ShadowObject::Kind::kShared || access.operation.element_bytes != kWordSize ||
      access.operation.elements != 1 || access.operation.space != ptx::Space::kShared ||
      access.form != address_form(IndexKind::kSigned32, 1))
    return mask;
  const auto* const indices = reinterpret_cast<const uint32_t*>(access.slots + kIndexSlot);
  const uint32_t site = std::min(access.site(), Mark::kUnknownSite);
  while (mask != 0) {
    const unsigned first = std::countr_zero(mask);
    const uint32_t row = lanes_on_ramp_through(indices, first, kWordSize) & mask;
    const uint32_t at = access.base + indices[first], position = at - object.low;
    if ((row != mask && (row & (row - 1)) == 0) || at % kWordSize != 0 || position >= object.size_bytes ||
        position + uint64_t{std::bit_width(row) - first} * kWordSize > object.size_bytes)
      break;
    const unsigned word = at % kLineBytes / kWordSize, turn = (first - word) % kLanes;
    const Mark mark{site, static_cast<uint32_t>(kind) % 8, access.warp.index, turn, std::countr_zero(kWordSize)};
    uint32_t line_at = at - word * kWordSize;
    for (uint64_t words = uint64_t{row >> first} << word; words != 0; words >>= kLanes, line_at += kLineBytes) {
      const auto some = static_cast<uint32_t>(words);
      const Piece piece{&object,
                        line_at + std::countr_zero(some) * kWordSize,
                        std::rotl(some, static_cast<int>(turn)),
                        kWordSize,
                        kWordSize,
                        bytes_of_words(some)};
      if (!visit(piece, mark)) return mask;
      mask &= ~piece.lanes;
    }
  }
  return mask;
}

}  // namespace cuvet::cpu
