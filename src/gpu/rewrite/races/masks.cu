// Judges the member mask of a warp primitive.
#include "gpu/rewrite/device_side.cuh"

using namespace cuvet::gpu;
using cuvet::device::HazardKind;

// `lanes` are those that have come to the primitive together, and `alike` those of them that pass this mask.
extern "C" __device__ __noinline__ void cuvet_bad_mask(uint32_t site, uint32_t mask, uint32_t lanes, uint32_t alike,
                                                       const LaunchHeader* launch) {
  const uint32_t lane = ((threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x) % 32;
  const bool names_itself = mask >> lane & 1;
  const uint32_t other = names_itself ? __ffs(mask & lanes & ~alike) - 1 : lane;
  const HazardNotice notice{.other_thread = thread_number() - lane + other,
                            .site = site,
                            .other_site = site,
                            .detail = mask,
                            .kind = names_itself ? HazardKind::kDifferentMasks : HazardKind::kCallerNotInMask};
  cuvet_post_hazard(&notice, launch);
}
