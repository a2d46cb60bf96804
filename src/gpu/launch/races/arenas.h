// The global memory in which launches keep the cells of the race check. Each stream has its own. Thread-safe.
#pragma once

#include <cstdint>
#include <map>
#include <mutex>

#include "gpu/launch/shadow_memory.h"
#include "gpu/rewrite/races/abi.h"

namespace cuvet::gpu::races {

class Arenas {
 public:
  static constexpr uint64_t kMostTimes = UINT32_MAX - 1;  // between two clearings

  // For kernels that are submitted together, with so many times in all: if an arena must be cleared, that happens
  // before the first of them takes it.
  void expect(ShadowMemory::Use& shadows, uint64_t times);
  // Each gives the launch `times` times of its own. It gets fewer slots than it asks for, or none, if memory is short.
  Arena take_pages(ShadowMemory::Use& shadows, uint64_t pages, uint64_t times);
  Arena take_blocks(ShadowMemory::Use& shadows, uint64_t blocks, uint64_t bytes_of_block, uint64_t times);

 private:
  struct Held {
    ShadowMemory::ShadowRef shadow;
    uint64_t size_bytes = 0, next_time = 1;
    uint64_t refused_bytes = UINT64_MAX;  // it is not asked for again at once
    uint64_t last_use = 0;
  };

  // The slots are left to the caller.
  Arena take(ShadowMemory::Use& shadows, bool of_pages, uint64_t& size_bytes, uint64_t least_bytes, uint64_t times);

  std::mutex mutex_;
  std::map<std::pair<unsigned long long, bool>, Held> held_;  // by stream, and whether it has pages
  uint64_t uses_ = 0;
};

}  // namespace cuvet::gpu::races
