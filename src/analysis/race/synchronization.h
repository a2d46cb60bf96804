// What a detector that follows only barriers and warp primitives must know of the rest of a kernel's synchronization.
//
// Flags, locks, mbarriers and named barriers order an access before another only if a release can follow the first, and
// a wait can precede the second. Where the code rules either out, the two race whatever the flags do. So the loads that
// a block makes before it first looks at a flag are checked as if the kernel had none.
//
// It also finds the barriers at which threads could go wrong: those that a branch on something of the thread's own
// chooses between. Most kernels have none, and their barriers need no check.
#pragma once

#include <cstdint>
#include <vector>

#include "analysis/race/plan.h"

namespace cuvet::analysis {

// The member mask of a shuffle, a vote, a `__syncwarp` or their kin; null for any other instruction.
const ptx::Operand* member_mask_of(const ptx::Instruction& instruction);

// Of the kernel's entry function.
struct Synchronization {
  struct Point {
    bool counts_interval = false;           // a barrier that ends the interval for the whole block
    bool follows_wait_in_interval = false;  // since the last such barrier
    bool follows_wait = false;
    bool precedes_release = false;
    bool may_meet_other_barrier = false;  // while threads of the block wait here
    // While lanes wait here, others of the warp may wait at a barrier if this is a warp primitive, or the reverse.
    bool may_split_warp = false;
  };

  Synchronization(const Kernel& kernel, const RacePlan& plan);

  std::vector<Point> points;  // by position
  bool has_barriers = false, has_warp_primitives = false;
  bool has_partial_warp_barriers = false;  // a `__syncwarp` whose mask may leave lanes out
  // In functions that were not inlined.
  bool has_barriers_elsewhere = false, has_warp_primitives_elsewhere = false;
};

}  // namespace cuvet::analysis
