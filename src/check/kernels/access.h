// What a refused access of a kernel was aimed at, and what probably went wrong.
#pragma once

#include <string>

#include "check/kernels/launch.h"
#include "report/finding.h"

namespace cuvet::check {

struct BadAccess {
  enum class Object : uint8_t {
    kAllocation,  // `allocation`
    kVariable,
    kSharedArray,
    kDynamicShared,
    kAllShared,  // the array is not known
    kLocalFrame,
    kArgument,        // that is passed by value; with no name, all of them together
    kHeapAllocation,  // from malloc or new in a kernel
    kHostMemory,
    kNull,
    kNothing,
  };

  const device::Violation* violation = nullptr;
  report::Kind kind = report::Kind::kKernelOutOfBounds;
  Object object = Object::kNothing;
  AllocationRef allocation;
  std::string_view name;  // of a variable or array, as in the PTX
  // Of an object that has an extent.
  uint64_t base = 0, size_bytes = 0;
  int64_t offset_bytes = 0;
  const Denial* denial = nullptr;  // if the access is inside its allocation, but ruled out there
  bool is_in_closed_gap = false;

  bool has_extent() const { return object < Object::kHostMemory; }
};

BadAccess identify(const State& state, const KernelLaunch& launch, const device::Violation& violation);
// The finding's help, for an access that `threads` threads made.
std::string suggest_cause(const Allocations& allocations, const KernelLaunch& launch, const BadAccess& access,
                          uint64_t threads);

}  // namespace cuvet::check
