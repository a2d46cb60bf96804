// The functions that NVIDIA's Sanitizer API calls before each access of a kernel that has only machine code.
//
// They report, and let the access go ahead: the API can only end a whole warp, which other warps may wait for forever.
// The kernel's code counts on the lanes that came in together to return together, so if one of them fails the quick
// test, all take the slow path.
#include "gpu/launch/patch/abi.h"

using namespace cuvet::gpu;

namespace {

// Of Sanitizer_DeviceMemoryFlags.
constexpr uint32_t kReadFlag = 1, kWriteFlag = 2, kPrefetchFlag = 8;
constexpr uint32_t kBulkUnitBytes = 16;

#define CUVET_INLINE __device__ __forceinline__
#define CUVET_RARE __device__ __noinline__

template <class T>
CUVET_INLINE volatile T& shared_with_others(T& place) {
  return const_cast<volatile T&>(place);
}

CUVET_INLINE bool is_given(const PatchData* data) { return is_patch_data(reinterpret_cast<uint64_t>(data)); }

CUVET_INLINE uint64_t thread_number() {
  const uint64_t block = (uint64_t{blockIdx.z} * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  return block * (blockDim.x * blockDim.y * blockDim.z) + (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x +
         threadIdx.x;
}

CUVET_INLINE uint32_t site_of(uint64_t pc, uint32_t flags) {
  const uint32_t kind = flags & (kReadFlag | kWriteFlag);
  return patched_site(pc, kind == kReadFlag    ? PatchedAccess::kRead
                          : kind == kWriteFlag ? PatchedAccess::kWrite
                                               : PatchedAccess::kUpdate);
}

CUVET_INLINE uint32_t dynamic_shared_bytes() {
  uint32_t bytes;
  asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(bytes));
  return bytes;
}

// Without a static and a dynamic part both, no padding lies between them, and the size is exact. In a graph the
// data may be another kernel's.
CUVET_INLINE uint32_t shared_bytes(const PatchData& data) {
  uint32_t rounded_bytes;
  asm("mov.u32 %0, %%total_smem_size;" : "=r"(rounded_bytes));
  if (data.count > 1) return rounded_bytes;
  const uint32_t exact_bytes = data.static_shared_bytes + dynamic_shared_bytes();
  return data.static_shared_bytes == 0 || dynamic_shared_bytes() == 0 ? exact_bytes : max(exact_bytes, rounded_bytes);
}

// A site is reported once in each launch. In its first launch its threads are counted, and it is reported again for
// each new lowest one.
CUVET_INLINE bool should_post(const PatchData& data, uint32_t site, bool is_unknown) {
  SiteRecord& record = data.records[site];
  if (!is_unknown && shared_with_others(record.first_ticket) == 0) atomicCAS(&record.first_ticket, 0, data.ticket);
  if (is_unknown || shared_with_others(record.first_ticket) != data.ticket)
    return shared_with_others(record.claimed_ticket[is_unknown]) != data.ticket &&
           atomicExch(&record.claimed_ticket[is_unknown], data.ticket) != data.ticket;
  const uint32_t salt = static_cast<uint32_t>(reinterpret_cast<uint64_t>(&record) >> 3) * 0x9E3779B9;
  const uint32_t bit = (static_cast<uint32_t>(thread_number()) + (salt >> 9)) % DeviceState::kSeenBits;
  if (!(atomicOr(&data.state->seen[bit / 32], 1U << bit % 32) >> bit % 32 & 1)) atomicAdd(&record.threads, 1);
  const uint64_t thread = ~thread_number();
  return shared_with_others(record.inverted_lowest_thread) < thread &&
         atomicMax(reinterpret_cast<unsigned long long*>(&record.inverted_lowest_thread), thread) < thread;
}

// Repeats can come faster than the host takes them, so they may fill only half of the mailbox.
CUVET_INLINE void post(const PatchData& data, uint32_t site, uint64_t address, uint32_t size_bytes, ViolationKind kind,
                       Notice::Object object) {
  DeviceState& state = *data.state;
  const bool is_first = kind != ViolationKind::kUnknownMemory && data.records[site].first_ticket == data.ticket;
  if (shared_with_others(state.posted) - shared_with_others(state.mailbox->taken) >=
      (is_first ? Mailbox::kNotices * 3 / 4 : Mailbox::kNotices / 2))
    return;
  const uint32_t place = atomicAdd(&state.posted, 1);
  volatile Notice& notice = state.mailbox->notices[place % Mailbox::kNotices];
  notice.count = is_first ? max(shared_with_others(data.records[site].threads), 1U) : 0;
  notice.site = site;
  notice.size_bytes = size_bytes;
  notice.kind = kind;
  notice.object = object;
  notice.address = address;
  notice.ticket = data.ticket;
  notice.thread = thread_number();
  const bool is_shared = object == Notice::Object::kAllShared;
  notice.object_range.base = is_shared ? data.shared_start : data.stack_end - data.frame_bytes;
  notice.object_range.size_bytes = is_shared ? shared_bytes(data) : data.frame_bytes;
  notice.root = object == Notice::Object::kNone ? nearest_argument(data, address) : 0;
  __threadfence_system();
  notice.stamp = place + 1;
  __threadfence_system();
}

// All of `lanes` call it. The access may end the kernel, so the notice must be out first, whichever thread posts it.
CUVET_RARE void report(const PatchData* any_data, uint32_t lanes, bool is_wrong, uint64_t pc, uint32_t flags,
                       uint64_t address, uint32_t size_bytes, ViolationKind kind, Notice::Object object) {
  constexpr uint32_t kMostWaitMicroseconds = 2000;
  const PatchData& data = find_own_data(*any_data, pc, hash_shape(gridDim, blockDim));
  const uint32_t site = site_of(pc, flags);
  const bool is_unknown = kind == ViolationKind::kUnknownMemory;
  const bool posts = is_wrong && should_post(data, site, is_unknown);
  if (posts) post(data, site, address, size_bytes, kind, object);
  if (__any_sync(lanes, posts && !is_unknown)) __nanosleep(200000);  // so that a lower thread can still be heard
  volatile uint32_t& posted = data.records[site].posted_ticket[is_unknown];
  if (posts) posted = data.ticket;
  __syncwarp(lanes);
  CUVET_NO_UNROLL
  for (uint32_t left = kMostWaitMicroseconds; left > 0 && __any_sync(lanes, is_wrong && posted != data.ticket); left--)
    __nanosleep(1000);
}

CUVET_INLINE PatchVerdict judge_by_table(const PatchData& data, uint64_t address, uint32_t size_bytes) {
  if (!data.table) return PatchVerdict::kGood;
  const TableHeader& table = *data.table;
  const auto* const hints = reinterpret_cast<const Range*>(&table + 1);
  const auto* entry = reinterpret_cast<const TableEntry*>(hints + table.hint_mask + 1);
  CUVET_NO_UNROLL
  for (uint32_t count = table.count; count > 1; count -= count / 2)
    if (entry[count / 2].base <= address) entry += count / 2;
  const PatchVerdict verdict = judge_by_entry(data, *entry, address, size_bytes);
  const bool is_hosts = verdict == PatchVerdict::kUnknown && !table.reaches_host &&
                        (range_holds(table.host[0], address, 1) || range_holds(table.host[1], address, 1));
  return is_hosts ? PatchVerdict::kBad : verdict;
}

// A lane whose size is 0 accesses nothing.
CUVET_RARE void judge_global(const PatchData* data, uint64_t pc, uint64_t address, uint32_t size_bytes, uint32_t flags,
                             uint32_t alignment_bytes) {
  const uint32_t lanes = __activemask();
  const bool accesses = size_bytes != 0 && !(flags & kPrefetchFlag);
  const PatchVerdict verdict = !accesses || is_in_argument(*data, address, size_bytes)
                                   ? PatchVerdict::kGood
                                   : judge_by_table(*data, address, size_bytes);
  const bool is_aligned = !accesses || (address & (alignment_bytes - 1)) == 0;
  const bool is_wrong = verdict != PatchVerdict::kGood || !is_aligned;
  if (!__any_sync(lanes, is_wrong)) return;
  report(data, lanes, is_wrong, pc, flags, address, size_bytes,
         verdict == PatchVerdict::kBad ? ViolationKind::kBadAddress
         : is_aligned                  ? ViolationKind::kUnknownMemory
                                       : ViolationKind::kMisaligned,
         Notice::Object::kNone);
}

// A warp mostly keeps to one argument. Otherwise the slow path looks again, lane by lane.
CUVET_INLINE void check_global(const PatchData* data, uint32_t lanes, uint64_t pc, uint32_t flags, uint64_t address,
                               uint32_t size_bytes, uint32_t alignment_bytes) {
  __builtin_assume(__isGlobal(data));
  if (__all_sync(lanes, (static_cast<uint32_t>(address) & (alignment_bytes - 1)) == 0)) {
    CUVET_NO_UNROLL
    for (uint32_t left = data->argument_count; left-- > 0;)
      if (__all_sync(lanes, range_holds(data->arguments[left], address, size_bytes))) return;
  }
  judge_global(data, pc, address, size_bytes, flags, alignment_bytes);
}

CUVET_RARE void judge_shared(const PatchData* data, uint64_t pc, uint32_t offset, uint32_t size_bytes, uint32_t flags,
                             bool is_aligned) {
  const uint32_t lanes = __activemask();
  const bool is_inside = offset + size_bytes <= kReservedSharedBytes + shared_bytes(*data);
  if (__all_sync(lanes, is_inside && is_aligned)) return;
  // An index below 0 wraps around the window.
  const int64_t signed_offset = static_cast<int32_t>(offset << 8) >> 8;
  report(data, lanes, !is_inside || !is_aligned, pc, flags, signed_offset, size_bytes,
         is_inside ? ViolationKind::kMisaligned : ViolationKind::kBadAddress, Notice::Object::kAllShared);
}

// Where the driver's part of shared memory lies is not documented, so there is room for it on both sides.
CUVET_INLINE void check_shared(const PatchData* data, uint32_t lanes, uint64_t pc, uint32_t flags, uint32_t address,
                               uint32_t size_bytes, uint32_t alignment_bytes) {
  __builtin_assume(__isGlobal(data));
  const uint32_t offset = address & kSharedOffsetMask;
  const bool is_aligned = (offset & (alignment_bytes - 1)) == 0;
  const uint32_t least_end = kReservedSharedBytes + data->static_shared_bytes + dynamic_shared_bytes();
  if (!__all_sync(lanes, offset + size_bytes <= least_end && is_aligned))
    judge_shared(data, pc, offset, size_bytes, flags, is_aligned);
}

// Patches mostly run on a stack of their own, above the kernel's. If they run below the address, the two are one.
CUVET_RARE void judge_local(const PatchData* data, uint64_t pc, uint32_t offset, uint32_t size_bytes, uint32_t flags) {
  const uint32_t lanes = __activemask();
  char own = 0;
  const bool is_outside = offset > data->stack_end - size_bytes && offset < __cvta_generic_to_local(&own);
  if (__any_sync(lanes, is_outside))
    report(data, lanes, is_outside, pc, flags, offset, size_bytes, ViolationKind::kBadAddress, Notice::Object::kStack);
}

}  // namespace

// 0 is SANITIZER_PATCH_SUCCESS.
#define CUVET_PATCH extern "C" __device__ __noinline__ int

CUVET_PATCH cuvet_global_access(const PatchData* data, uint64_t pc, uint64_t address, uint32_t size_bytes,
                                uint32_t flags, const void* /*value*/) {
  if (is_given(data)) check_global(data, __activemask(), pc, flags, address, size_bytes, size_bytes);
  return 0;
}

CUVET_PATCH cuvet_shared_access(const PatchData* data, uint64_t pc, uint64_t address, uint32_t size_bytes,
                                uint32_t flags, const void* /*value*/) {
  if (is_given(data)) check_shared(data, __activemask(), pc, flags, static_cast<uint32_t>(address), size_bytes, size_bytes);
  return 0;
}

// The stack grows downwards, so an array that is overrun far enough leaves it at the top.
CUVET_PATCH cuvet_local_access(const PatchData* data, uint64_t pc, uint64_t address, uint32_t size_bytes,
                               uint32_t flags, const void* /*value*/) {
  if (!is_given(data) || data->stack_end == 0) return 0;
  const auto offset = static_cast<uint32_t>(address);
  if (__any_sync(__activemask(), offset > data->stack_end - size_bytes)) judge_local(data, pc, offset, size_bytes, flags);
  return 0;
}

// Only the first 8 * `count` lanes give the address of a row.
CUVET_PATCH cuvet_matrix_access(const PatchData* data, uint64_t pc, uint32_t address, uint32_t size_bytes,
                                uint32_t flags, uint32_t count, const void* /*value*/) {
  uint32_t lane;
  asm("mov.u32 %0, %%laneid;" : "=r"(lane));
  if (is_given(data)) check_shared(data, __activemask(), pc, flags, lane < 8 * count ? address : 0, size_bytes, size_bytes);
  return 0;
}

// The copy may read fewer bytes than it writes, or none.
CUVET_PATCH cuvet_asynchronous_copy(const PatchData* data, uint64_t pc, uint64_t from, uint32_t to,
                                    uint32_t size_bytes) {
  if (!is_given(data)) return 0;
  const uint32_t lanes = __activemask();
  check_global(data, lanes, pc, kReadFlag, from, from != 0 ? 1 : 0, 1);
  check_shared(data, lanes, pc, kWriteFlag, to, size_bytes, 1);
  return 0;
}

CUVET_PATCH cuvet_bulk_load(const PatchData* data, uint64_t pc, uint64_t from, uint32_t to, uint32_t /*barrier*/,
                            uint32_t units_and_mask, uint32_t /*is_multicast*/) {
  if (!is_given(data)) return 0;
  const uint32_t lanes = __activemask(), size_bytes = (units_and_mask & 0xFFFF) * kBulkUnitBytes;
  check_global(data, lanes, pc, kReadFlag, from, size_bytes, kBulkUnitBytes);
  check_shared(data, lanes, pc, kWriteFlag, to, size_bytes, kBulkUnitBytes);
  return 0;
}

CUVET_PATCH cuvet_bulk_store(const PatchData* data, uint64_t pc, uint64_t to, uint32_t from, uint32_t units) {
  if (!is_given(data)) return 0;
  const uint32_t lanes = __activemask();
  check_shared(data, lanes, pc, kReadFlag, from, units * kBulkUnitBytes, kBulkUnitBytes);
  check_global(data, lanes, pc, kWriteFlag, to, units * kBulkUnitBytes, kBulkUnitBytes);
  return 0;
}

CUVET_PATCH cuvet_bulk_shared_copy(const PatchData* data, uint64_t pc, uint32_t from, uint32_t to, uint32_t /*barrier*/,
                                   uint32_t units) {
  if (!is_given(data)) return 0;
  const uint32_t lanes = __activemask();
  check_shared(data, lanes, pc, kReadFlag, from, units * kBulkUnitBytes, kBulkUnitBytes);
  check_shared(data, lanes, pc, kWriteFlag, to, units * kBulkUnitBytes, kBulkUnitBytes);
  return 0;
}

CUVET_PATCH cuvet_asynchronous_store(const PatchData* data, uint64_t pc, uint32_t address, uint32_t /*barrier*/,
                                     const void* /*value*/, uint32_t size_bytes) {
  if (is_given(data)) check_shared(data, __activemask(), pc, kWriteFlag, address, size_bytes, size_bytes);
  return 0;
}

CUVET_PATCH cuvet_asynchronous_reduction(const PatchData* data, uint64_t pc, uint32_t address, uint32_t /*barrier*/,
                                         uint32_t size_bytes) {
  if (is_given(data)) check_shared(data, __activemask(), pc, kReadFlag | kWriteFlag, address, size_bytes, size_bytes);
  return 0;
}

// The first matrix has no size if it is in registers.
CUVET_PATCH cuvet_warpgroup_product(const PatchData* data, uint64_t pc, uint32_t first, uint32_t first_bytes,
                                    uint32_t second, uint32_t second_bytes, uint32_t /*flags*/, uint32_t performing) {
  if (!is_given(data) || performing != UINT32_MAX) return 0;
  const uint32_t lanes = __activemask();
  check_shared(data, lanes, pc, kReadFlag, first_bytes != 0 ? first : 0, first_bytes, 1);
  check_shared(data, lanes, pc, kReadFlag, second, second_bytes, 1);
  return 0;
}
