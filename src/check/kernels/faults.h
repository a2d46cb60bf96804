// The findings about kernels that run without checks on a GPU: the faults that the GPU reports, and writes that are
// found in red zones afterwards.
#pragma once

#include <absl/container/inlined_vector.h>

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "check/calls/checker.h"
#include "device/monitor.h"

namespace cuvet::check {

// Of one kernel, or of a graph that holds some. The names are mangled, and are never freed.
struct UncheckedLaunch {
  struct Pointer {
    Address address = 0;
    uint32_t position = 0;  // of the argument, from 1; 0 if that is not known
  };

  std::string_view kernel;
  std::shared_ptr<const std::vector<std::string_view>> graph_kernels;  // null for a kernel
  device::LaunchShape shape;
  absl::InlinedVector<Pointer, 6> pointers;  // the arguments that may be pointers
  bool has_more_pointers = false;            // too many to keep, or in a form that is not documented
  bool is_part_of_checked_call = false;      // as cuBLAS's kernels are
  bool is_patched = false;                   // --machine-code checks its accesses after all
  host::Stack stack;
  Sequence sequence = kNow;
};

// Whether a status of the runtime or the driver says that a kernel has made its context unusable.
bool is_kernel_fault(int status);

// One of `suspects`, which are oldest first, has ended with this status. `assertion` is the line that the driver
// printed for a failed one, if that is known.
void report_kernel_fault(Checker& checker, int status, std::span<const UncheckedLaunch> suspects,
                         std::string_view assertion);

struct RedZoneWrite {
  Address begin = 0, end = 0;                       // from the first byte that has changed to the last
  std::span<const UncheckedLaunch> launches;        // that were given an allocation beside it
  std::span<const UncheckedLaunch> other_launches;  // the latest of the rest, which may have loaded a pointer to it
  bool has_more_launches = false;
};

void report_red_zone_write(Checker& checker, const RedZoneWrite& write);

}  // namespace cuvet::check
