// Names the causes of mistakes with cuSOLVER in its own terms.
#pragma once

#include "check/operands/call.h"
#include "solver/arguments.h"

namespace cuvet::intercept {

check::InvalidArgument word_solver_flaw(const solver::Arguments& call);
// For a workspace that is said to be smaller than its query gives.
check::InvalidArgument word_small_workspace(const solver::Arguments& call, solver::Slot slot, solver::Word needed);
void explain_solver_fault(const solver::Arguments& call, const check::Fault& fault, report::Finding& finding);

}  // namespace cuvet::intercept
