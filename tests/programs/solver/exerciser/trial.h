// Calls any cuSOLVER routine by the roles of its parameters.
#pragma once

#include <array>
#include <random>

#include "cublas/exerciser/numbers.h"
#include "solver/arguments.h"

namespace cuvet::solver {

using exerciser::Bytes;
using Memory = std::array<Bytes, kSlots>;

// A valid call, and the contents of blocks that are exactly as large as its description says.
struct Trial {
  Arguments call;
  Memory memory;
};

Trial pick_trial(const Routine& routine, std::mt19937& random);
// Of all members of the batch.
check::Footprint whole(const Arguments& call, Slot slot, const check::Footprint& one);
// Gives the call's workspaces the sizes that its query asks for, and returns the query's status.
int ask_sizes(Arguments& call);
// Each array starts `margin` bytes into its block. One without a block is null.
int run_on(Arguments call, Memory& memory, size_t margin = 0);
// A sum over the results that does not depend on the signs or phases of vectors, or on the order of eigenvalues.
double digest(const Arguments& call, const Memory& memory, size_t margin = 0);

}  // namespace cuvet::solver
