// Decides what a kernel may access through a root: the pointer that its addresses are computed from.
//
// An overrun often lands in another allocation, so a valid address is not enough. But a root proves which allocation
// was meant only if no correct program could have made it from another. This is the one place that decides that. The
// devices get the answer as data, and apply it with device/claim.h.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "check/state/parts/launch_memory.h"
#include "check/state/state.h"
#include "device/claim.h"
#include "device/monitor.h"

namespace cuvet::check {

// An allocation, or a gap between its parts.
struct Bounds {
  AllocationRef allocation;  // null if there is none at the address
  Address begin = 0, end = 0;
  device::Claim claim = device::Claim::kNone;
  // The allocation that ends exactly at `begin`, which a root there may be the end pointer of.
  AllocationRef before;

  bool holds_root(Address root) const { return device::is_held(claim, begin, root); }
  bool is_open(Sequence as_of = kNow) const { return allocation->live(as_of) && !allocation->has_closed_gaps; }
  size_t red_zone_bytes() const { return end == allocation->end() ? allocation->red_zone_bytes : 0; }
  // The live addresses that `root` most likely reaches, and all that it may reach if it is held.
  Span reach(Address root) const;
};

// For a launch that the calling thread makes now. Only a graph's node needs its kernel's name and its parameters.
LaunchMemory memory_of_launch(const State& state, int device, std::string_view kernel = {},
                              std::span<const std::byte> parameters = {});

// Of the innermost allocation whose bytes or red zone hold `root`.
Bounds bounds_for(const State& state, Address root, Sequence as_of = kNow, const LaunchMemory& memory = {});
// Of all memory that has not been released, by address: the table that a GPU searches.
std::vector<Bounds> all_bounds(const State& state);
// The answer to the CPU device's question about an address.
device::Extent extent_at(const State& state, Address address, Sequence as_of, const LaunchMemory& memory = {});

// Adds the allocations that a kernel may write through `root`. Returns false if that may be any allocation.
bool add_written_through(const State& state, Address root, std::vector<AllocationRef>& written);

}  // namespace cuvet::check
