// What graphs hold of pools.
//
// A part that a pool hands out during a capture is used again by every launch of the graph, though the pool has long
// taken it back and given its addresses to later nodes. So such a part is never freed: it leaves the table of
// allocations, and each captured launch keeps the parts that its arguments pointed at. Thread-safe.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <mutex>
#include <span>
#include <string_view>
#include <vector>

#include "base/range_map.h"
#include "check/state/allocations.h"

namespace cuvet::check {

using PartList = std::shared_ptr<const std::vector<AllocationRef>>;

class GraphParts {
 public:
  explicit GraphParts(Allocations& allocations) : allocations_(allocations) {}

  void begin_capture() { ++open_captures_; }
  // With the last capture, the parts that share addresses with a graph's earlier ones leave the table.
  void end_capture();
  // Whether any stream is being captured.
  bool is_capturing() const { return open_captures_.load(std::memory_order_relaxed) > 0; }

  // For a part that has just been added. It cannot stay where a graph's launches put other parts, so the result is
  // false if it has been removed again.
  bool admit(const AllocationRef& part);
  // Takes the part out of the table. If it `keeps_addresses`, no later part there is followed beyond its capture.
  void retire(const AllocationRef& part, bool keeps_addresses);

  // A launch is known by its kernel's mangled name and its parameter block.
  void add_launch(std::string_view kernel, std::span<const std::byte> parameters);
  // Null if it was not captured, or none of its parts is left.
  PartList parts_of_launch(std::string_view kernel, std::span<const std::byte> parameters) const;

 private:
  struct Launch {
    std::vector<AllocationRef> parts;
    bool is_ambiguous = false;  // it was captured twice, with different parts
  };

  void retire_locked(const AllocationRef& part);

  Allocations& allocations_;
  std::atomic<int> open_captures_ = 0;
  std::atomic<bool> has_retired_ = false, has_launches_ = false;
  mutable std::mutex mutex_;                // guards what follows
  base::RangeMap<Span, Sequence> retired_;  // the `allocated` of the segment in which a graph has these addresses
  std::vector<AllocationRef> leaving_;      // at the end of the capture
  absl::flat_hash_map<uint64_t, Launch> launches_;
  size_t next_sweep_ = 0;
};

}  // namespace cuvet::check
