// Hands the races, divergent barriers and uninitialized reads that a launch has posted to the checker.
#pragma once

#include <span>

#include "gpu/launch/context.h"

namespace cuvet::gpu {

// `number` counts through the whole grid.
device::ThreadId thread_numbered(const device::LaunchShape& shape, uint64_t number);

bool has_unreported_hazard(const LaunchRecord& launch, std::span<const Notice> notices);

// `has_refused_accesses`: the launch has also made a bad access, which may have been a store that others then missed.
void report_posted_hazards(Context& context, const LaunchRecord& launch, std::span<const Notice> notices,
                           bool has_refused_accesses);

}  // namespace cuvet::gpu
