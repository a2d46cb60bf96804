// Turns a call of MPI into operands, for those of its buffers that are CUDA's memory.
#pragma once

#include <optional>
#include <vector>

#include "check/calls/checker.h"
#include "intercept/libs/mpi/routines.h"

namespace cuvet::intercept::mpi {

// Nothing if no buffer is to be judged. Device memory in the hands of an MPI that cannot take it is reported here.
std::optional<check::Call> describe_buffers(check::Checker& checker, const char* name, const Routine& routine,
                                            const Words& words);

// Replaces the CPU device's pointers by those through which the host reaches the same bytes.
void lead_to_data(const Routine& routine, Words& words);

}  // namespace cuvet::intercept::mpi
