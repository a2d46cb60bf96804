// The handles and descriptors that a routine of cuSOLVER is given.
#pragma once

#include "solver/arguments.h"

namespace cuvet::intercept {

enum class Admission : uint8_t {
  kAdmitted,
  kRefused,      // one has been destroyed or was never made, and that has been reported
  kUndescribed,  // the call's precision is in one that was made out of sight
};

// Also gives the call the precision that its descriptor holds.
Admission admit_solver_objects(solver::Arguments& call);

}  // namespace cuvet::intercept
