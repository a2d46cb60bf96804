// Adds the checks for uninitialized reads to a kernel.
#pragma once

#include "gpu/rewrite/code_writer.h"

namespace cuvet::gpu::unwritten {

// Before the passes run.
void reserve_data(InstrumentedModule& module);

// It must come before the accesses are guarded, and leaves them as they are.
void follow_unwritten_bytes(CodeWriter& writer);

}  // namespace cuvet::gpu::unwritten
