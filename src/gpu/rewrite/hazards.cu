// Posts the notices of races, divergent barriers and uninitialized reads.
#include "gpu/rewrite/device_side.cuh"

using namespace cuvet::gpu;

namespace {

// Marks it as posted and returns the mark's place, or null if it had been.
CUVET_SMALL uint64_t* claim_hazard(const HazardNotice* hazard, uint32_t ticket) {
  __builtin_assume(__isLocal(hazard));
  const uint32_t threads = blockDim.x * blockDim.y * blockDim.z;
  const uint32_t own = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  const uint64_t other = hazard->other_thread - (thread_number() - own);
  const uint32_t reach = other >= threads ? 2 : other / 32 != own / 32;
  uint32_t hash = (hazard->site * 0x9E3779B9 + hazard->other_site) * 0x85EBCA6B;
  hash = (hash + (hazard->remark << 10 | static_cast<uint32_t>(hazard->kind) << 2 | reach)) * 0x9E3779B9;
  uint64_t& known = cuvet_constants.state->hazards[(hash >> 16) % DeviceState::kHazards];
  const uint64_t key = uint64_t{ticket} << 32 | hash;
  return load_volatile(known) != key && atomicExch(wide(known), key) != key ? &known : nullptr;
}

}  // namespace

extern "C" __device__ __noinline__ void cuvet_post_hazard(const HazardNotice* hazard, const LaunchHeader* launch) {
  DeviceState& state = *cuvet_constants.state;
  // The mark comes first, so that only one thread at a time reads the host's memory.
  uint64_t* const mark = claim_hazard(hazard, launch->ticket);
  if (!mark) return;
  if (load_volatile(state.posted) - load_volatile(state.mailbox->taken) >= Mailbox::kNotices / 2) {
    if (load_volatile(state.mailbox->lost_ticket) == 0) store_volatile(state.mailbox->lost_ticket, launch->ticket);
    __threadfence_system();
    store_volatile(*mark, uint64_t{0});
    return;
  }
  const uint32_t place = atomicAdd(&state.posted, 1);
  Notice& notice = state.mailbox->notices[place % Mailbox::kNotices];
  notice.thread = thread_number();
  notice.ticket = launch->ticket;
  notice.site = Notice::kOfHazard;
#pragma unroll 1
  for (uint32_t word = 0; word < sizeof(HazardNotice) / sizeof(uint32_t); word++)
    memcpy(reinterpret_cast<uint32_t*>(&notice.hazard) + word, reinterpret_cast<const uint32_t*>(hazard) + word,
           sizeof(uint32_t));
  __threadfence_system();
  store_volatile(notice.stamp, place + 1);
  __threadfence_system();
}
