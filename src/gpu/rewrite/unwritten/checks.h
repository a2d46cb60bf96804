// What the host must know of a kernel's checks for uninitialized reads.
#pragma once

#include <cstdint>
#include <vector>

#include "ptx/ir.h"

namespace cuvet::gpu::unwritten {

struct Checks {
  // An instruction at which poison is used or stored.
  struct Use {
    uint32_t location = ptx::kNone, site = ptx::kNone;
  };

  uint32_t data_offset = ptx::kNone;  // of the LaunchData; kNone if its accesses to global memory are not followed
  std::vector<bool> writes_unseen;    // by pointer parameter: some store through it would not set the shadow
  std::vector<Use> uses;
  bool misses_memory = false;   // it uses memory in which unwritten bytes cannot be told
  bool lets_values_go = false;  // more were alive at once than it has slots for
};

}  // namespace cuvet::gpu::unwritten
