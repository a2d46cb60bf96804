// Everything that the checker knows about the program's memory and handles.
//
// The trackers here record and never judge. Rules get the state as const. Any thread may use any member at any time.
#pragma once

#include <array>
#include <atomic>

#include "check/state/allocations.h"
#include "check/state/arrays.h"
#include "check/state/blame.h"
#include "check/state/captures.h"
#include "check/state/failed_allocations.h"
#include "check/state/handles.h"
#include "check/state/holder_search.h"
#include "check/state/init/origins.h"
#include "check/state/initialization.h"
#include "check/state/parts/address_ranges.h"
#include "check/state/parts/empty_parts.h"
#include "check/state/parts/graph_parts.h"
#include "check/state/parts/permissions.h"
#include "check/state/parts/reservations.h"
#include "check/state/per_kernel.h"
#include "check/state/pools.h"
#include "check/state/quarantine.h"
#include "check/state/red_zones.h"
#include "check/state/textures.h"
#include "device/capabilities.h"

namespace cuvet::check {

struct KernelDeclarations;

struct State {
  explicit State(const device::Capabilities& capabilities) : capabilities(capabilities) {}

  const device::Capabilities capabilities;
  Allocations allocations;
  Initialization initialization{allocations, capabilities};
  TaintOrigins taint_origins;
  Quarantine quarantine{allocations};
  HolderSearch holders{allocations};
  RedZoneBudget red_zones{capabilities.allocation_page_bytes};
  FailedAllocations failed_allocations;
  Arrays arrays;
  Textures textures;
  Pools pools;
  GraphParts graph_parts{allocations};
  EmptyParts empty_parts;
  AddressRanges filled_gaps;  // what has been written of a segment before a pool hands it out
  Reservations reservations;
  Permissions permissions;
  Captured<CapturedObject> captured_objects;
  Captured<CapturedFree> captured_frees;
  // The host's local variables that kernels were given, since their frames may be gone when a kernel reports.
  Captured<host::Place> stack_arguments;
  Handles handles;
  Blame blame;
  PerKernel<KernelDeclarations> declarations;

  // Code that cuvet does not see can reach the driver, and may write or synchronize anything at any time.
  std::atomic<const char*> unseen_code = nullptr;
  // Bit p of peers[d]: device d has been given access to the memory of device p.
  std::array<std::atomic<uint64_t>, 64> peers{};
  // A bit for each device that has had an allocation.
  std::atomic<uint64_t> devices_with_memory = 0;
  // Some content has a doubt, or some write has ignored a pitch. Until then a launch need not look.
  std::atomic<bool> has_doubtful_content = false;
  // The last call that failed because CUDA had shut down.
  std::atomic<const char*> late_call = nullptr;
  std::atomic<host::Stack> late_call_stack;
  std::atomic<bool> has_refused_a_call = false;
  std::atomic<bool> has_warned_of_failure = false;  // by an api-error

  // Whether code running on `device` may touch the allocation.
  bool reaches(int device, const Allocation& allocation) const {
    // A memory pool has access rights of its own, which are not followed.
    if (allocation.memory != Memory::kDevice || allocation.stream_ordered || allocation.device == device) return true;
    if (allocation.parent && outermost(allocation.parent)->memory == Memory::kMapped) return true;
    const auto count = static_cast<int>(peers.size());
    if (device < 0 || allocation.device < 0 || device >= count || allocation.device >= count) return true;
    return (peers[device] >> allocation.device & 1) != 0 || unseen_code != nullptr;
  }
};

}  // namespace cuvet::check
