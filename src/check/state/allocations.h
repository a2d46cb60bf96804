// Every allocation that is live or was lately freed, by address. It records and never judges.
//
// Allocations nest: a pool takes a segment from CUDA and hands out parts of it, which may have parts in turn. A lookup
// gives the innermost. A part has no red zone and may touch its neighbours, and it ends with its parent at the latest.
//
// Any thread may ask at any time. A kernel keeps the sequence number of its launch and asks as of that, so that what
// the host frees meanwhile does not change its answers. Lookups take logarithmic time.
#pragma once

#include <memory>
#include <vector>

#include "check/state/allocation.h"

namespace cuvet::check {

// A range in which one allocation is the innermost: all of it, or a gap between its parts. The red zone follows the
// last gap, which may be empty.
struct Piece {
  AllocationRef allocation;
  Address begin = 0, end = 0;
};

class Allocations {
 public:
  Allocations();
  ~Allocations();

  // Rises with every allocation and free, so it also tells whether a copy of the table is stale.
  Sequence now() const { return sequence_.load(std::memory_order_acquire); }
  // The same without the changes of parts.
  Sequence outermost_changes() const { return outermost_changes_.load(std::memory_order_acquire); }

  // The innermost allocation whose bytes or red zone hold `address`, or null. It may have been freed: ask live(as_of)
  // and holds(). A pool reuses addresses at once, so a part that was there at `as_of` hides those that came after it.
  AllocationRef find(Address address, Sequence as_of = kNow) const;
  // The same, with the range around `address` in which it is the innermost.
  Piece find_piece(Address address, Sequence as_of = kNow) const;
  // The first outermost allocation that starts above `address`, or null.
  AllocationRef next_above(Address address) const;
  // Both go by address, with a parent before its parts, to any depth.
  std::vector<AllocationRef> live_allocations() const;
  std::vector<AllocationRef> live_parts(const Allocation& parent) const;
  std::vector<AllocationRef> live_outermost() const;
  // Of all that have not been released, by address. They do not overlap.
  std::vector<Piece> pieces() const;

  // Stamps the allocation and adds it, in the place of any with the same parent that it overlaps. A part must lie
  // inside its parent, and is not added if that has been freed: the result is then null.
  AllocationRef add(std::shared_ptr<Allocation> allocation);
  void set_holder(const Allocation& allocation, const host::Place& holder);
  // Frees its parts too. Returns false if the allocation was freed already.
  bool mark_freed(const AllocationRef& allocation, const char* deallocator, host::Stack stack, Stream stream = nullptr);
  // It is remembered, without its parts, until its address is used again or many more have been released.
  void mark_released(const AllocationRef& allocation);
  // Forgets it at once.
  void remove(const AllocationRef& allocation);

  // A quick test that takes no lock: false means that no allocation is at `address`, except perhaps a registered one.
  bool may_hold(Address address) const;
  // Whether there has ever been one that the host can access.
  bool has_had_host_memory() const { return has_had_host_memory_; }
  bool has_had_parts() const { return has_had_parts_; }

 private:
  struct Table;
  std::unique_ptr<Table> table_;
  std::atomic<Sequence> sequence_ = 0, outermost_changes_ = 0;
  std::atomic<bool> has_had_host_memory_ = false, has_had_parts_ = false;
};

}  // namespace cuvet::check
