// Tests a large index array on the GPU, so that it need not be copied to the host.
#pragma once

#include <optional>

#include "check/operands/indices.h"
#include "gpu/launch/context.h"

namespace cuvet::gpu {

// Waits for the stream. Nothing if the array has a flaw or the test has failed; check::read_indices then says which.
std::optional<check::LineMarks> mark_sound_indices(Context& context, const check::IndexArray& array, CUstream stream);

}  // namespace cuvet::gpu
