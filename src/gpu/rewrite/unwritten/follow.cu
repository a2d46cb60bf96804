// Follows poison through straight-line code that has just run, for a thread that has met unwritten bytes.
//
// As in device_checks.cu, the functions are small and keep their state in local memory.
#include "gpu/rewrite/device_side.cuh"
#include "gpu/rewrite/unwritten/abi.h"

using namespace cuvet::gpu;
using namespace cuvet::gpu::unwritten;

extern __device__ uint64_t cuvet_probes[];

namespace {

// Following is slow, so each run of a launch takes on only so many threads.
constexpr uint32_t kMostBeginnings = 1 << 16, kCountedRuns = 256;
__device__ uint64_t beginnings[kCountedRuns];  // a ticket and a count
// The kernel has stored the pattern as a value of its own, so that proves nothing any more.
__device__ uint32_t has_stored_pattern;

struct Follower {
  const RunHeader* run;
  const Step* step;
  uint64_t* frame;
  const LaunchHeader* launch;
  uint32_t flags;
};

__device__ Follower& in_local_memory(Follower& follower) {
  __builtin_assume(__isLocal(&follower));
  return follower;
}

__device__ uint64_t& word_of(const Follower& follower, uint32_t number) { return follower.frame[number]; }

__device__ uint64_t poison_in(const Follower& follower, uint8_t slot) {
  return slot == Step::kNone ? 0 : word_of(follower, slot);
}

__device__ uint64_t captured(const Follower& follower, uint8_t number) {
  return word_of(follower, follower.run->slots + number);
}

__device__ void set_result(const Follower& follower, uint64_t poison) {
  if (follower.step->result != Step::kNone) word_of(follower, follower.step->result) = poison;
}

__device__ uint64_t address_of(const Follower& follower) {
  return captured(follower, follower.step->address) + follower.step->offset_bytes;
}

__device__ uint64_t poison_at(const Step& step, uint64_t place) {
  return uint64_t{Poison::kMostSites - step.site} << Poison::kSiteShift | (~place & Poison::kPlaceMask);
}

CUVET_SMALL void post(Follower& given, Event event, uint64_t poison) {
  const Follower& follower = in_local_memory(given);
  HazardNotice notice{};
  notice.kind = cuvet::device::HazardKind::kUninitialized;
  notice.address = ~poison & Poison::kPlaceMask;
  notice.site = ~static_cast<uint32_t>(poison >> Poison::kSiteShift) & Poison::kMostSites;
  notice.detail = static_cast<uint32_t>(event) | (poison & Poison::kTainted ? kWasTainted : 0) |
                  (poison & Poison::kComputed ? kWasComputed : 0);
  limit_live_registers();
  notice.other_site = poison ? follower.step->use : static_cast<uint32_t>(event);
  if (event == Event::kStoredInShadow || event == Event::kStoredElsewhere) notice.root = address_of(follower);
  limit_live_registers();
  notice.other_thread = thread_number();
  cuvet_post_hazard(&notice, follower.launch);
}

CUVET_SMALL bool may_begin(Follower& given) {
  const Follower& follower = in_local_memory(given);
  uint64_t& count = beginnings[(reinterpret_cast<uint64_t>(follower.run) / sizeof(uint64_t)) % kCountedRuns];
  const uint64_t first = uint64_t{follower.launch->ticket} << 32, known = load_volatile(count);
  if ((known ^ first) >> 32 != 0) {
    store_volatile(count, first);
    return true;
  }
  if (known - first >= kMostBeginnings) return false;
  if (atomicAdd(wide(count), 1) - first == kMostBeginnings - 1) post(given, Event::kTooMany, 0);
  return true;
}

CUVET_SMALL void clear_slots(Follower& given) {
  const Follower& follower = in_local_memory(given);
#pragma unroll 1
  for (uint32_t slot = 0; slot < follower.run->slots; slot++) word_of(follower, slot) = 0;
}

CUVET_SMALL bool has_live_poison(Follower& given) {
  const Follower& follower = in_local_memory(given);
#pragma unroll 1
  for (uint64_t slots = follower.run->live_slots; slots != 0; slots &= slots - 1)
    if (word_of(follower, __ffsll(slots) - 1) != 0) return true;
  return false;
}

CUVET_SMALL void merge(Follower& given) {
  const Follower& follower = in_local_memory(given);
  const Step& step = *follower.step;
  uint64_t poison = 0;
  bool has_all = true;
#pragma unroll 1
  for (uint32_t i = 0; i < 3; i++) {
    const bool is_chosen = step.kind != Step::Kind::kSelect || i == 2 || (follower.flags >> step.condition & 1) != i;
    if (step.inputs[i] == Step::kNone || !is_chosen) continue;
    const uint64_t input = word_of(follower, step.inputs[i]);
    has_all &= input != 0;
    poison = max(poison, input);
  }
  set_result(follower, has_all || step.kind != Step::Kind::kAll ? poison : 0);
}

// The aligned four bytes of shadow that hold the element's; null if it has none.
CUVET_SMALL uint32_t* shadow_of(Follower& given) {
  const Follower& follower = in_local_memory(given);
  const auto* const data = reinterpret_cast<const char*>(follower.launch) + follower.run->data_offset;
  const Root& root = reinterpret_cast<const Root*>(data + sizeof(LaunchData))[follower.step->root];
  const uint64_t address = address_of(follower);
  return address - root.base < root.shadowed_bytes ? reinterpret_cast<uint32_t*>(root.shadow + address / 16 * 4)
                                                   : nullptr;
}

// The bits there of those of the element's bytes.
CUVET_SMALL uint32_t shadow_bits(Follower& given, uint32_t bytes) {
  const uint32_t bits = bytes << address_of(in_local_memory(given)) % 16;
  return (bits & 0xF) | (bits & 0xF0) << 4 | (bits & 0xF00) << 8 | (bits & 0xF000) << 12;
}

__device__ uint32_t all_bytes(const Step& step) { return (1U << step.size_bytes) - 1; }

// A 1 in each byte that has any of those bits.
__device__ uint32_t words_with(uint32_t bits) { return (bits + kUnwrittenWord * kEveryByte) >> 4 & kEveryByte; }

CUVET_SMALL uint64_t load_global(Follower& given) {
  const Follower& follower = in_local_memory(given);
  const uint32_t* const place = shadow_of(given);
  if (!place) return 0;
  const uint32_t shadow = load_volatile(*place), own = shadow_bits(given, all_bytes(*follower.step));
  if ((shadow & own) == 0 || ((shadow & own) != own && !(follower.step->traits & Step::kNeedsEveryByte))) return 0;
  const uint32_t words = words_with(shadow & own);
  return poison_at(*follower.step, address_of(follower)) | (shadow & words * kTaintedWord ? Poison::kTainted : 0) |
         (shadow & words * kComputedWord ? Poison::kComputed : 0);
}

CUVET_SMALL void set_shadow(Follower& given, uint32_t* place, uint64_t poison) {
  const Step& step = *in_local_memory(given).step;
  const uint32_t unwritten = poison ? shadow_bits(given, step.undefined_bytes) : 0;
  atomicAnd(place, ~(shadow_bits(given, all_bytes(step)) | words_with(unwritten) * kComputedWord));
  if (unwritten == 0) return;
  atomicOr(place, unwritten | words_with(unwritten) * (kTaintedWord | (poison & Poison::kComputed ? kComputedWord : 0)));
}

__device__ uint64_t stored_poison(const Follower& follower) {
  const uint64_t poison = poison_in(follower, follower.step->inputs[0]);
  return poison && follower.step->traits & Step::kComputes ? poison | Poison::kComputed : poison;
}

CUVET_SMALL void store_global(Follower& given) {
  const Follower& follower = in_local_memory(given);
  uint32_t* const place = follower.step->kind == Step::Kind::kStoreGlobal ? shadow_of(given) : nullptr;
  if (place) set_shadow(given, place, stored_poison(follower));
  if (stored_poison(follower) && __isGlobal(reinterpret_cast<void*>(address_of(follower))))
    post(given, place ? Event::kStoredInShadow : Event::kStoredElsewhere, stored_poison(follower));
}

// One mistake is enough for a word.
CUVET_SMALL void update_global(Follower& given) {
  const uint64_t poison = load_global(given);
  if (poison) post(given, Event::kUsed, poison);
  if (uint32_t* const place = shadow_of(given)) set_shadow(given, place, 0);
}

__device__ bool is_in_array(const Follower& follower, uint32_t word) {
  const uint64_t array = captured(follower, follower.step->root);
  const uint32_t offset = word - static_cast<uint32_t>(array);
  return offset < array >> 32 && offset + sizeof(uint32_t) <= array >> 32;
}

CUVET_SMALL bool holds_pattern(Follower& given, uint32_t word) {
  if (!is_in_array(in_local_memory(given), word)) return false;
  uint32_t value;
  asm volatile("ld.volatile.shared.u32 %0, [%1];" : "=r"(value) : "r"(word));
  return value == kPattern;
}

__device__ uint32_t shared_word_of(const Follower& follower) { return static_cast<uint32_t>(address_of(follower)) & ~3U; }

CUVET_SMALL bool was_unwritten(Follower& given) {
  const Follower& follower = in_local_memory(given);
  const Step& step = *follower.step;
  const bool is_wide = step.size_bytes > sizeof(uint32_t);
  if (step.value != Step::kNone) {
    if (captured(follower, step.value) != (is_wide ? uint64_t{kPattern} << 32 | kPattern : kPattern)) return false;
  } else if (!holds_pattern(given, shared_word_of(follower)) ||
             (is_wide && !holds_pattern(given, shared_word_of(follower) + 4))) {
    return false;
  }
  return is_wide || !follower.run->needs_two_words || holds_pattern(given, shared_word_of(follower) - 4) ||
         holds_pattern(given, shared_word_of(follower) + 4);
}

CUVET_SMALL uint64_t load_shared(Follower& given) {
  const Follower& follower = in_local_memory(given);
  if (!was_unwritten(given) || load_volatile(has_stored_pattern)) return 0;
  return poison_at(*follower.step, (address_of(follower) & kSharedOffsetMask) |
                                       (captured(follower, follower.step->root) & kSharedOffsetMask)
                                           << Poison::kArrayShift);
}

// The value is undefined, so the program cannot tell that the pattern takes its place.
CUVET_SMALL void store_shared(Follower& given) {
  const Follower& follower = in_local_memory(given);
  if (!stored_poison(follower)) return;
#pragma unroll 1
  for (uint32_t at = 0; at < follower.step->size_bytes; at += sizeof(uint32_t))
    if (const uint32_t word = shared_word_of(follower) + at; is_in_array(follower, word))
      asm volatile("st.volatile.shared.u32 [%0], %1;" : : "r"(word), "r"(kPattern) : "memory");
  post(given, Event::kStoredInShared, stored_poison(follower));
}

CUVET_SMALL void take_step(Follower& given) {
  Follower& follower = in_local_memory(given);
  const Step::Kind kind = follower.step->kind;
  if (kind != Step::Kind::kSelect && follower.step->condition != Step::kNone &&
      (follower.flags >> follower.step->condition & 1) == 0)
    return;
  if (kind <= Step::Kind::kSelect) return merge(given);
  if (kind == Step::Kind::kLoadGlobal || kind == Step::Kind::kLoadShared) {
    const uint64_t poison = kind == Step::Kind::kLoadGlobal ? load_global(given) : load_shared(given);
    if (poison) follower.flags |= RunHeader::kPoisoned;
    return set_result(follower, poison);
  }
  if (kind == Step::Kind::kUpdateGlobal) return update_global(given);
  if (kind == Step::Kind::kStoreShared) return store_shared(given);
  if (kind == Step::Kind::kStoreGlobal || kind == Step::Kind::kStoreElsewhere) return store_global(given);
  const uint64_t poison = kind == Step::Kind::kUse ? poison_in(follower, follower.step->inputs[0]) : load_shared(given);
  if (poison) post(given, Event::kUsed, poison);
}

// A thread that has loaded the pattern is only moving it.
CUVET_SMALL void note_stored_pattern(Follower& given) {
  const Follower& follower = in_local_memory(given);
  if ((follower.flags & (RunHeader::kStoredPattern | RunHeader::kPoisoned)) != RunHeader::kStoredPattern ||
      load_volatile(has_stored_pattern))
    return;
  store_volatile(has_stored_pattern, 1U);
  __threadfence();
  post(given, Event::kStoredPattern, 0);
}

__device__ uint32_t own_lane() {
  uint32_t lane;
  asm("mov.u32 %0, %%laneid;" : "=r"(lane));
  return lane;
}

// As the PTX manual has it. The first two captures are the operands `b` and `c`.
CUVET_SMALL uint32_t source_lane(Follower& given) {
  const Follower& follower = in_local_memory(given);
  const Step::Kind kind = follower.step->kind;
  const int lane = own_lane(), b = captured(follower, 0) & 31, segment = captured(follower, 1) >> 8 & 31;
  const int limit = (lane & segment) | (captured(follower, 1) & 31 & ~segment);
  if (kind == Step::Kind::kShuffleUp) return lane - b >= limit ? lane - b : lane;
  const int source = kind == Step::Kind::kShuffleDown        ? lane + b
                     : kind == Step::Kind::kShuffleButterfly ? lane ^ b
                                                             : (lane & segment) | (b & ~segment);
  return source <= limit ? source : lane;
}

// The third capture is the mask.
CUVET_SMALL bool is_absent(Follower& given, uint32_t lane) {
  const uint32_t thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  const uint64_t mask = captured(in_local_memory(given), 2);
  return (mask >> own_lane() & 1) != 0 &&
         ((mask >> lane & 1) == 0 || thread / 32 * 32 + lane >= blockDim.x * blockDim.y * blockDim.z);
}

__device__ void begin(Follower& follower, uint32_t run, uint64_t* frame, uint32_t flags, const LaunchHeader* launch) {
  follower.run = reinterpret_cast<const RunHeader*>(cuvet_probes + run);
  follower.step = reinterpret_cast<const Step*>(follower.run + 1);
  follower.frame = frame;
  follower.launch = launch;
  follower.flags = flags;
}

}  // namespace

extern "C" __device__ __noinline__ uint32_t cuvet_follow_run(uint32_t run, uint64_t* frame, uint32_t flags,
                                                             const LaunchHeader* launch) {
  Follower follower;
  begin(follower, run, frame, flags, launch);
  if (follower.flags & RunHeader::kStrayed) post(follower, Event::kStrayed, 0);
  if (!(follower.flags & RunHeader::kPoisoned)) {
    if (!may_begin(follower)) {
      note_stored_pattern(follower);
      return 0;
    }
    clear_slots(follower);
  }
#pragma unroll 1
  for (; follower.step != reinterpret_cast<const Step*>(follower.run + 1) + follower.run->steps; follower.step++)
    take_step(follower);
  note_stored_pattern(follower);
  return RunHeader::kWasFollowed | (has_live_poison(follower) ? RunHeader::kIsPoisoned : 0);
}

// The run has one step. All lanes that have not exited come here, or else those that its fourth capture names.
extern "C" __device__ __noinline__ uint32_t cuvet_follow_shuffle(uint32_t run, uint64_t* frame, uint32_t flags,
                                                                 const LaunchHeader* launch) {
  Follower follower;
  begin(follower, run, frame, flags, launch);
  const bool was_poisoned = follower.flags & RunHeader::kPoisoned;
  const bool has_all = follower.step->traits & Step::kNamesAllLanes;
  const uint32_t lane = source_lane(follower), present = has_all ? __ballot_sync(~0U, true) : captured(follower, 3);
  uint64_t poison = __shfl_sync(present, was_poisoned ? poison_in(follower, follower.step->inputs[0]) : 0, lane);
  if ((present >> lane & 1) == 0) poison = 0;
  if (has_all ? (present >> lane & 1) == 0 : is_absent(follower, lane)) poison = was_poisoned || may_begin(follower) ? poison_at(*follower.step, lane) : 0;
  if (!was_poisoned) {
    if (!poison) return 0;
    clear_slots(follower);
  }
  set_result(follower, poison);
  return has_live_poison(follower) ? RunHeader::kIsPoisoned : 0;
}
