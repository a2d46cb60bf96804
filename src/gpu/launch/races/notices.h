// Completes a race that a kernel has posted, by the rules that the CPU device applies.
#pragma once

#include "device/hazard.h"
#include "gpu/launch/context.h"

namespace cuvet::gpu::races {

// Of a hazard that has its parties and its object. Returns false if it is no finding; why has then been counted.
bool complete_hazard(const LaunchRecord& launch, const HazardNotice& posted, device::Hazard& hazard);

}  // namespace cuvet::gpu::races
