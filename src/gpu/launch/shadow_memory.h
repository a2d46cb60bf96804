// The device memory that holds the shadows of allocations: which bytes are written, and who has accessed them.
//
// It is the program's first. A shadow is refused when memory is short, and all are given up when the program's own
// allocation fails. A shadow serves again only once the work that used it is over, and nothing here makes one of the
// program's streams wait for another. Thread-safe.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/inlined_vector.h>

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <vector>

#include "base/free_ranges.h"
#include "check/state/allocation.h"
#include "gpu/launch/driver.h"

namespace cuvet::gpu {

// The driver may give cuvet an address that the program has freed. That does not make the program's pointer good again.
bool is_shadow_memory(uint64_t address);

class ShadowMemory {
 public:
  class Use;
  struct Shadow;
  // Dropping the last reference gives the memory back.
  using ShadowRef = std::shared_ptr<Shadow>;

  // For a context that is new, or has been reset.
  void open();
  // Waits for the device and frees everything. The context must be current. Returns whether it held anything.
  bool yield();
  void yield_if_short();
  // For a device that has finished its work: frees what is unused, if that is much.
  void trim();
  size_t held_bytes() const { return held_bytes_; }
  // For the host to read it. 0 if it has been given up, which may happen at any time.
  CUdeviceptr address_if_held(const Shadow& shadow) const;

 private:
  using StreamId = unsigned long long;
  // What has been put in one stream.
  struct Progress {
    CUevent filled = nullptr, used = nullptr;
  };
  struct Place {
    CUdeviceptr address = 0;
    size_t size_bytes = 0;
    absl::InlinedVector<StreamId, 2> users;  // their work may be unfinished
  };

  // All of these need `mutex_`.
  bool is_finished(StreamId stream, CUevent Progress::* event);
  void forget_finished_users(Place& place, StreamId but);
  Place find_place(size_t size_bytes, StreamId stream);
  bool grow(size_t size_bytes);
  void forget_all();
  bool record(StreamId id, CUstream stream, CUevent Progress::* event);

  std::shared_mutex in_use_;  // shared by each Use
  std::atomic<size_t> held_bytes_ = 0;
  std::atomic<uint64_t> generation_ = 0;  // a shadow of an earlier one is gone
  std::recursive_mutex mutex_;            // guards what follows
  CUstream own_stream_ = nullptr;
  std::map<CUdeviceptr, size_t> chunks_;
  base::FreeRanges free_;
  std::vector<Place> retired_;
  std::map<StreamId, Progress> streams_;
  absl::flat_hash_map<check::Sequence, std::pair<check::AllocationRef, ShadowRef>> of_allocations_;
};

// The shadows of one launch, or of other work in one stream. It must live until that work has been submitted, and costs
// nothing until it is asked for a shadow. The stream must not be in a capture.
class ShadowMemory::Use {
 public:
  Use(ShadowMemory& memory, CUstream stream) : memory_(memory), stream_(stream) {}
  ~Use();
  Use(const Use&) = delete;
  Use& operator=(const Use&) = delete;

  CUstream stream() const { return stream_; }
  // It is never that of another stream, even a destroyed one.
  unsigned long long stream_id();

  // A new one, aligned to 256 bytes, of which every byte is `value`. Null if memory is short.
  ShadowRef make(size_t size_bytes, uint8_t value);
  // Where the work may use it. 0 if it has been given up, or is still being filled behind another stream's work.
  CUdeviceptr address_of(Shadow& shadow);
  // Whether all work in other streams that has used it is over.
  bool is_alone_with(Shadow& shadow);
  // Sets some of its bytes before the work. Returns false in the same cases.
  bool fill(Shadow& shadow, size_t offset, size_t size_bytes, uint8_t value);

  // The address of one that starts as zeros, and is kept for as long as the allocation lives and no larger one is asked
  // for. 0 if there is none for this work.
  CUdeviceptr of_allocation(const check::AllocationRef& allocation, size_t size_bytes);

 private:
  bool begin();

  ShadowMemory& memory_;
  CUstream stream_;
  StreamId id_ = 0;
  bool has_id_ = false, has_used_ = false;
  std::shared_lock<std::shared_mutex> lock_;
  absl::InlinedVector<ShadowRef, 4> held_;
};

}  // namespace cuvet::gpu
