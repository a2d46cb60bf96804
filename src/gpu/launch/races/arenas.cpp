#include "gpu/launch/races/arenas.h"

#include <algorithm>

namespace cuvet::gpu::races {
namespace {

constexpr uint64_t kPageBytes = sizeof(uint64_t) << kPageShift, kTagPaddingBytes = 256, kFewestPages = 16;
constexpr uint64_t kUsesBetweenRetries = 256;
constexpr size_t kMostArenas = 32;

}  // namespace

void Arenas::expect(ShadowMemory::Use& shadows, uint64_t times) {
  const unsigned long long stream = shadows.stream_id();
  const std::scoped_lock lock(mutex_);
  for (auto& [key, held] : held_)
    if (key.first == stream && held.next_time + times > UINT32_MAX) held.next_time = UINT32_MAX;
}

Arena Arenas::take(ShadowMemory::Use& shadows, bool of_pages, uint64_t& size_bytes, uint64_t least_bytes,
                   uint64_t times) {
  const std::pair key(shadows.stream_id(), of_pages);
  const std::scoped_lock lock(mutex_);
  if (held_.size() == kMostArenas && !held_.contains(key))
    held_.erase(std::ranges::min_element(held_, {}, [](const auto& entry) { return entry.second.last_use; }));
  Held& held = held_[key];
  held.last_use = ++uses_;
  if (uses_ % kUsesBetweenRetries == 0) held.refused_bytes = UINT64_MAX;
  CUdeviceptr address = held.shadow ? shadows.address_of(*held.shadow) : 0;
  if (address == 0 || (held.size_bytes < size_bytes && size_bytes < held.refused_bytes)) {
    // A small one grows in steps, so that a program whose arrays grow does not clear a new one each time.
    constexpr uint64_t kSmallBytes = 64 << 20;
    uint64_t wanted = std::max(size_bytes, std::min(2 * held.size_bytes, kSmallBytes));
    held.shadow.reset();
    for (; wanted >= least_bytes && !held.shadow; wanted /= 2) {
      held.shadow = shadows.make(wanted, 0);
      held.size_bytes = wanted;
      if (!held.shadow) held.refused_bytes = wanted / 2 + 1;
    }
    held.next_time = 1;
    address = held.shadow ? shadows.address_of(*held.shadow) : 0;
  }
  if (address == 0) return {};
  if (held.next_time + times > UINT32_MAX) {
    if (!shadows.fill(*held.shadow, 0, held.size_bytes, 0)) return {};
    held.next_time = 1;
  }
  size_bytes = held.size_bytes;
  held.next_time += times;
  return {address, 0, static_cast<uint32_t>(held.next_time - times)};
}

Arena Arenas::take_pages(ShadowMemory::Use& shadows, uint64_t pages, uint64_t times) {
  const auto bytes_for = [](uint64_t count) { return count * (kPageBytes + sizeof(uint64_t)) + kTagPaddingBytes; };
  uint64_t size_bytes = bytes_for(pages + pages / 8 + kFewestPages);  // a table that is full takes long to search
  Arena arena = take(shadows, true, size_bytes, bytes_for(kFewestPages), times);
  arena.slots = (size_bytes - kTagPaddingBytes) / (kPageBytes + sizeof(uint64_t));
  return arena;
}

Arena Arenas::take_blocks(ShadowMemory::Use& shadows, uint64_t blocks, uint64_t bytes_of_block, uint64_t times) {
  uint64_t size_bytes = blocks * bytes_of_block;
  Arena arena = take(shadows, false, size_bytes, size_bytes, times);
  arena.slots = blocks;
  return size_bytes < blocks * bytes_of_block ? Arena{} : arena;
}

}  // namespace cuvet::gpu::races
