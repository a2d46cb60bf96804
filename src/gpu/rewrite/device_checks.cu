// The slow path of the checks on a GPU: it decides about an access that failed its inline test, and tells the host.
//
// A kernel must have registers to spare for these functions, whether it calls them or not. So they are small, are not
// inlined into each other, and keep their state in local memory.
#include "device/null_page.h"
#include "gpu/rewrite/device_side.cuh"

using namespace cuvet::gpu;

// The rewriter defines these in each module.
extern __device__ SiteRecord cuvet_records[];
extern __device__ Deadline cuvet_deadline;
extern __device__ uint64_t cuvet_probes[];

namespace {

using cuvet::device::kNullPageBytes;

// How long a thread waits for another to post a notice.
constexpr uint32_t kFatalNoticeWaitMicroseconds = 20000, kUnknownMemoryWaitMicroseconds = 100;

__device__ bool holds(Range range, uint64_t address, uint32_t bytes) {
  return bytes <= range.size_bytes && address - range.base <= range.size_bytes - bytes;
}

// The state of one check: of an access, or of another event that must be reported, such as a bad `free`.
struct Check {
  const LaunchHeader* launch;
  uint64_t address, root;
  Range object_range;
  uint32_t size_bytes, site;
  ViolationKind kind;
  Notice::Object object;
  RootBounds::Meaning meaning;
  bool root_is_seen;
  bool is_first_launch;  // the first in which its site has failed
  bool posts;
  // Of the probe that it belongs to.
  const Probe* probe;
  Range* cache;
  uint64_t base;
  uint32_t given_bytes, next, allowed;
};

__device__ Check& in_local_memory(Check& check) {
  __builtin_assume(__isLocal(&check));
  return check;
}

__device__ const TableHeader* table_of(const LaunchHeader* launch) {
  const auto* table = reinterpret_cast<const TableHeader*>(launch->table);
  __builtin_assume(__isGlobal(table));
  return table;
}

// Repeats can come faster than the host takes them, so they may fill only half of the mailbox.
CUVET_SMALL void post(Check& given) {
  const Check& check = in_local_memory(given);
  DeviceState& state = *cuvet_constants.state;
  if (load_volatile(state.posted) - load_volatile(state.mailbox->taken) >=
      (check.is_first_launch ? Mailbox::kNotices * 3 / 4 : Mailbox::kNotices / 2))
    return;
  const uint32_t place = atomicAdd(&state.posted, 1);
  Notice& notice = state.mailbox->notices[place % Mailbox::kNotices];
  notice.thread = thread_number();
  limit_live_registers();
  notice.address = check.address;
  notice.root = check.root;
  limit_live_registers();
  notice.object_range = check.object_range;
  limit_live_registers();
  notice.size_bytes = check.size_bytes;
  notice.kind = check.kind;
  notice.object = check.object;
  limit_live_registers();
  notice.ticket = check.launch->ticket;
  notice.site = check.site;
  notice.count = check.is_first_launch ? max(load_volatile(cuvet_records[check.site].threads), 1U) : 0;
  __threadfence_system();
  store_volatile(notice.stamp, place + 1);
  __threadfence_system();
}

CUVET_SMALL void count_thread(uint32_t site) {
  const uint32_t salt = static_cast<uint32_t>(reinterpret_cast<uint64_t>(&cuvet_records[site]) >> 3) * 0x9E3779B9;
  const uint32_t bit = (static_cast<uint32_t>(thread_number()) + (salt >> 9)) % DeviceState::kSeenBits;
  if (!(atomicOr(&cuvet_constants.state->seen[bit / 32], 1U << bit % 32) >> bit % 32 & 1))
    atomicAdd(&cuvet_records[site].threads, 1);
}

CUVET_SMALL bool is_lowest_thread_so_far(uint32_t site) {
  uint64_t& lowest = cuvet_records[site].inverted_lowest_thread;
  const uint64_t thread = ~thread_number();
  return load_volatile(lowest) < thread && atomicMax(wide(lowest), thread) < thread;
}

// A site is reported once in each launch. In its first launch it is reported again for each new lowest thread.
CUVET_SMALL void decide_whether_to_post(Check& given) {
  Check& check = in_local_memory(given);
  SiteRecord& record = cuvet_records[check.site];
  const uint32_t ticket = check.launch->ticket;
  const bool unknown = check.kind == ViolationKind::kUnknownMemory;
  if (!unknown && load_volatile(record.first_ticket) == 0) atomicCAS(&record.first_ticket, 0, ticket);
  check.is_first_launch = !unknown && load_volatile(record.first_ticket) == ticket;
  check.posts = !check.is_first_launch && load_volatile(record.claimed_ticket[unknown]) != ticket &&
                atomicExch(&record.claimed_ticket[unknown], ticket) != ticket;
}

// A refused load gives zero, which can make a loop endless.
CUVET_SMALL void end_thread_if_overdue(uint32_t ticket) {
  if (load_volatile(cuvet_deadline.ticket) != ticket) {
    store_volatile(cuvet_deadline.time, nanoseconds() + Deadline::kNanoseconds);
    __threadfence();
    store_volatile(cuvet_deadline.ticket, uint64_t{ticket});
  } else if (nanoseconds() > load_volatile(cuvet_deadline.time)) {
    asm volatile("exit;");
  }
}

// What this thread does next may end the kernel, so the notice must be out first, whichever thread posts it.
CUVET_SMALL void wait_for_notice(Check& given) {
  const Check& check = in_local_memory(given);
  const bool unknown = check.kind == ViolationKind::kUnknownMemory;
  uint32_t& posted = cuvet_records[check.site].posted_ticket[unknown];
  const uint32_t ticket = check.launch->ticket;
  if (check.posts) store_volatile(posted, ticket);
#pragma unroll 1
  for (uint32_t left = unknown ? kUnknownMemoryWaitMicroseconds : kFatalNoticeWaitMicroseconds;
       left > 0 && load_volatile(posted) != ticket; left--)
    __nanosleep(1000);
  if (!unknown) __nanosleep(200000);
}

__device__ void report(Check& check) {
  decide_whether_to_post(check);
  if (check.is_first_launch) {
    count_thread(check.site);
    check.posts = is_lowest_thread_so_far(check.site);
  }
  const bool is_fatal = check.kind == ViolationKind::kFailedAssertion || check.kind == ViolationKind::kTrap;
  if (is_fatal) __nanosleep(1000000);  // so that the others are counted before the context dies
  if (check.posts) post(check);
  if (check.kind == ViolationKind::kUnknownMemory || is_fatal)
    wait_for_notice(check);
  else if (check.kind != ViolationKind::kHeapExhausted)
    end_thread_if_overdue(check.launch->ticket);
}

__device__ const ulonglong2* hints_of(const TableHeader* table) {
  return reinterpret_cast<const ulonglong2*>(table + 1);
}

// The last entry that starts at or below the address, or else the first. There is always one.
__device__ const TableEntry* search(const TableHeader* table, uint64_t address) {
  const auto* entry = reinterpret_cast<const TableEntry*>(hints_of(table) + table->hint_mask + 1);
#pragma unroll 1
  for (uint32_t count = table->count; count > 1; count -= count / 2)
    if (entry[count / 2].base <= address) entry += count / 2;
  return entry;
}

// The entry whose allocation or red zone holds the address.
CUVET_SMALL const TableEntry* find_entry(const LaunchHeader* launch, uint64_t address) {
  if (!launch->table) return nullptr;
  const TableEntry* entry = search(table_of(launch), address);
  return address - entry->base < entry->size_bytes + entry->red_zone_bytes ? entry : nullptr;
}

__device__ Range* bucket_of(uint64_t base) {
  return cuvet_constants.state->heap
      ->allocations[(static_cast<uint32_t>(base >> 4) * 0x9E3779B9 >> 12) % HeapTable::kBuckets];
}

CUVET_SMALL Range* find_heap_allocation(uint64_t base) {
  if (!cuvet_constants.state->heap || !base) return nullptr;
  Range* way = bucket_of(base);
#pragma unroll 1
  for (uint32_t i = 0; i < HeapTable::kWays; i++, way++)
    if (load_volatile(way->base) == base) return way;
  return nullptr;
}

__device__ uint32_t dynamic_shared_bytes() {
  uint32_t bytes;
  asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(bytes));
  return bytes;
}

__device__ uint32_t all_shared_bytes() {
  uint32_t bytes;
  asm("mov.u32 %0, %%total_smem_size;" : "=r"(bytes));
  return bytes + kReservedSharedBytes;
}

// Each of the next functions finds the range that the access may touch, or returns false to pass it on to the next.

CUVET_SMALL bool find_bounds_by_probe(Check& given) {
  Check& check = in_local_memory(given);
  const Probe::Against against = check.probe->against;
  check.object = Notice::Object::kNone;
  check.object_range = {};
  check.meaning = RootBounds::Meaning::kGuess;
  if (against == Probe::Against::kTable) return false;
  if (against == Probe::Against::kParameter) {
    const RootBounds& bounds = reinterpret_cast<const RootBounds*>(check.launch + 1)[check.probe->object];
    check.root = bounds.root;
    check.meaning = bounds.meaning;
    limit_live_registers();
    check.object_range = bounds.range;
    limit_live_registers();
    return check.meaning == RootBounds::Meaning::kExact || holds(check.object_range, check.address, check.size_bytes);
  }
  check.object = Notice::Object::kGiven;
  check.object_range = {check.root, check.probe->object};
  if (against == Probe::Against::kDynamicShared) {
    check.object_range.size_bytes = dynamic_shared_bytes();
  } else if (against == Probe::Against::kAllShared) {
    check.object = Notice::Object::kAllShared;
    check.object_range = {check.address < 1 << 28 ? check.address & ~uint64_t{kSharedOffsetMask} : 0,
                          all_shared_bytes()};
  }
  return true;
}

// Shared, local and constant memory, reached through a pointer that came from memory: the array is not known.
CUVET_SMALL bool find_bounds_of_window(Check& given) {
  Check& check = in_local_memory(given);
  const auto* pointer = reinterpret_cast<const void*>(check.address);
  check.object_range = {};
  if (__isShared(pointer)) {
    check.object_range = {check.address - (__cvta_generic_to_shared(pointer) & kSharedOffsetMask), all_shared_bytes()};
    check.object = Notice::Object::kAllShared;
  } else if (!__isGlobal(pointer)) {
    check.object_range = {check.address - kNullPageBytes, 2 * kNullPageBytes};
  }
  return check.object_range.size_bytes != 0;
}

CUVET_SMALL void take_entry(Check& given, const TableEntry* entry) {
  if (!entry->is_freed) in_local_memory(given).object_range = {entry->base, entry->size_bytes};
}

// `entry` is that of the root. Returns whether it proves which allocation was meant.
CUVET_SMALL bool is_settled_by(Check& given, const TableEntry* entry) {
  Check& check = in_local_memory(given);
  check.root_is_seen = entry && (entry->claim != cuvet::device::Claim::kNone || entry->is_freed) &&
                       check.root - entry->base <= entry->size_bytes;
  limit_live_registers();
  return check.root_is_seen && cuvet::device::is_held(entry->claim, entry->base, check.root);
}

CUVET_SMALL uint64_t deciding_address(Check& given, const TableEntry* entry) {
  const Check& check = in_local_memory(given);
  return entry ? cuvet::device::deciding_address(entry->claim, entry->base, check.root, check.address) : check.address;
}

CUVET_SMALL bool take_heap_allocation(Check& given, const Range* allocation) {
  if (!allocation) return false;
  Check& check = in_local_memory(given);
  const uint64_t size_bytes = load_volatile(allocation->size_bytes);
  check.object = size_bytes & HeapTable::kFreedBit ? Notice::Object::kFreedHeap : Notice::Object::kHeap;
  check.object_range = {check.root, size_bytes & ~HeapTable::kFreedBit};
  return true;
}

// Of an address that is in no allocation.
CUVET_SMALL bool is_surely_bad(Check& given) {
  const Check& check = in_local_memory(given);
  if (check.root_is_seen || cuvet::device::is_never_mapped(check.address)) return true;
  const TableHeader* table = table_of(check.launch);
  if (!check.launch->table || table->reaches_host) return false;
  if (check.meaning == RootBounds::Meaning::kHost || holds(table->host[0], check.address, 1)) return true;
  limit_live_registers();
  return holds(table->host[1], check.address, 1) || (check.root == 0 && check.address >> 32 == 0);
}

// Returns false if the memory is in no known allocation.
__device__ bool find_bounds(Check& check) {
  if (find_bounds_by_probe(check) || find_bounds_of_window(check)) return true;
  if (!is_settled_by(check, find_entry(check.launch, check.root)) &&
      take_heap_allocation(check, find_heap_allocation(check.root)))
    return true;
  const TableEntry* entry = find_entry(check.launch, deciding_address(check, find_entry(check.launch, check.root)));
  if (!entry) return is_surely_bad(check);
  take_entry(check, entry);
  return true;
}

__device__ const ProbedAccess& access_of(const Check& check) {
  return reinterpret_cast<const ProbedAccess*>(check.probe + 1)[check.next];
}

CUVET_SMALL void take_access(Check& given) {
  Check& check = in_local_memory(given);
  const ProbedAccess& access = access_of(check);
  check.address = check.base + access.offset_bytes;
  if (access.is_narrow) check.address = static_cast<int32_t>(check.address);
  limit_live_registers();
  check.size_bytes = access.size_bytes ? access.size_bytes : check.given_bytes;
  check.site = access.site;
}

// The first that ends above the address, or null.
CUVET_SMALL const cuvet::device::DeniedRange* find_denied(const TableHeader* table, uint64_t address) {
  const auto* range = reinterpret_cast<const cuvet::device::DeniedRange*>(
      reinterpret_cast<const TableEntry*>(hints_of(table) + table->hint_mask + 1) + table->count);
#pragma unroll 1
  for (uint32_t count = table->denied_count; count > 1; count -= count / 2)
    if (range[count / 2 - 1].end <= address) range += count / 2;
  return address < range->end ? range : nullptr;
}

// Takes away the bounds of an access that the program has ruled out. Bounds that hold some such memory are not kept.
CUVET_SMALL void apply_denials(Check& given) {
  Check& check = in_local_memory(given);
  if (check.object != Notice::Object::kNone || !__isGlobal(reinterpret_cast<const void*>(check.address))) return;
  const cuvet::device::DeniedRange* range = find_denied(table_of(check.launch), check.object_range.base);
  if (!range || !range->meets(check.object_range.base, check.object_range.size_bytes)) return;
  if (check.cache) *check.cache = {};
  check.cache = nullptr;
  range = find_denied(table_of(check.launch), check.address);
  if (range && range->meets(check.address, check.size_bytes) && (range->denied & access_of(check).accesses) != 0)
    check.object_range = {};
}

// Returns whether it must be reported.
CUVET_SMALL bool give_verdict(Check& given, bool known) {
  constexpr uint64_t kPageBytes = 4096;  // of unknown memory: at least this much is there, or nothing
  Check& check = in_local_memory(given);
  if (!known) check.object_range = {check.address & ~(kPageBytes - 1), kPageBytes};
  const bool inside = !known || (holds(check.object_range, check.address, check.size_bytes) &&
                                 check.object != Notice::Object::kFreedHeap);
  limit_live_registers();
  const bool allowed = check.size_bytes == 0 || (inside && (check.address & access_of(check).alignment_mask) == 0);
  check.kind = allowed  ? ViolationKind::kUnknownMemory
               : inside ? ViolationKind::kMisaligned
                        : ViolationKind::kBadAddress;
  limit_live_registers();
  if (allowed) check.allowed |= 1U << access_of(check).bit;
  return check.size_bytes != 0 && (!allowed || !known);
}

__device__ void release(uint64_t base) {
  if (Range* allocation = find_heap_allocation(base)) store_volatile(allocation->base, uint64_t{0});
  __threadfence();
  free(reinterpret_cast<void*>(base));
}

__device__ const Probe* probe_at(uint32_t word) { return reinterpret_cast<const Probe*>(cuvet_probes + word); }

}  // namespace

// Judges the accesses of a probe, and sets the bits of those that may go ahead. `root` is a variable's address, or the
// value that a pointer was loaded with. `bytes` is the size of an access whose instruction does not say. If `cache` is
// not null, it is given bounds that hold for this root.
extern "C" CUVET_SMALL uint32_t cuvet_judge(uint32_t probe, uint64_t base, uint64_t root, uint32_t bytes,
                                           const LaunchHeader* launch, Range* cache) {
  Check check;
  check.launch = launch;
  check.root = root;
  check.probe = probe_at(probe);
  check.base = base;
  check.given_bytes = bytes;
  check.allowed = 0;
  check.cache = cache;
#pragma unroll 1
  for (check.next = 0; check.next < check.probe->count; check.next++) {
    take_access(check);
    const bool known = find_bounds(check);
    if (known && check.launch->table && table_of(check.launch)->denied_count != 0) apply_denials(check);
    if (give_verdict(check, known)) report(check);
  }
  if (check.cache)
    *check.cache = check.allowed == check.probe->mask && check.size_bytes != 0 ? check.object_range : Range{};
  return check.allowed;
}

// The live allocation that holds a pointer that was loaded from memory, or nothing.
extern "C" __device__ Range cuvet_look_up(uint64_t root, const TableHeader* table) {
  if (!table) return {};
  __builtin_assume(__isGlobal(table));
  const ulonglong2 hint = hints_of(table)[hint_hash(root) & table->hint_mask];
  if (hint.x == root) return {hint.x, hint.y};
  const TableEntry* entry = search(table, root);
  return {entry->base, entry->is_freed || entry->is_restricted ? 0 : entry->size_bytes};
}

// The quick test and the slow path in one, for a kernel that is too long to have its tests inline.
extern "C" __device__ uint32_t cuvet_test(uint32_t number, uint64_t base, uint64_t root, uint32_t bytes,
                                          const LaunchHeader* launch) {
  if (number == kNoProbe) return 0;
  const Probe& probe = *probe_at(number);
  Range range{root, probe.object};
  if (probe.against == Probe::Against::kParameter) {
    range = reinterpret_cast<const RootBounds*>(launch + 1)[probe.object].range;
  } else if (probe.against == Probe::Against::kDynamicShared) {
    range.size_bytes = dynamic_shared_bytes();
  } else if (probe.against == Probe::Against::kAllShared) {
    range = {0, all_shared_bytes()};
  } else if (probe.against == Probe::Against::kTable) {
    range = cuvet_look_up(root ? root : base, reinterpret_cast<const TableHeader*>(launch->table));
    if (root && root - range.base > range.size_bytes) range = {};
  }
  const auto* access = reinterpret_cast<const ProbedAccess*>(&probe + 1);
#pragma unroll 1
  for (uint32_t left = probe.count; left > 0; left--, access++) {
    const uint64_t address = base + access->offset_bytes;
    if (!holds(range, address, access->size_bytes ? access->size_bytes : bytes) || address & access->alignment_mask)
      return cuvet_judge(number, base, root, bytes, launch, nullptr);
  }
  return probe.mask;
}

extern "C" __device__ void cuvet_note(uint32_t kind, uint32_t site, uint64_t address, uint64_t root,
                                      const LaunchHeader* launch) {
  Check check{
      .launch = launch, .address = address, .root = root, .site = site, .kind = static_cast<ViolationKind>(kind)};
  report(check);
}

// One byte more keeps the end of an allocation from being the base of the next.
extern "C" __device__ void* cuvet_malloc(size_t size_bytes, uint32_t site, const LaunchHeader* launch) {
  HeapTable* heap = cuvet_constants.state->heap;
  void* allocation = size_bytes + 1 ? malloc(size_bytes + 1) : nullptr;
  if (!allocation) {
    for (uint64_t& held : heap->held)
      if (const uint64_t base = atomicExch(wide(held), 0)) release(base);
    allocation = malloc(size_bytes);
  }
  if (!allocation) {
    if (size_bytes != 0) cuvet_note(static_cast<uint32_t>(ViolationKind::kHeapExhausted), site, size_bytes, 0, launch);
    return nullptr;
  }
  const auto base = reinterpret_cast<uint64_t>(allocation);
  Range* way = find_heap_allocation(base);
  for (uint32_t i = 0; !way && i < HeapTable::kWays; i++)
    if (Range* vacant = bucket_of(base) + i; atomicCAS(wide(vacant->base), 0, base) == 0) way = vacant;
  if (way) store_volatile(way->size_bytes, uint64_t{size_bytes});
  __threadfence();
  return allocation;
}

extern "C" __device__ void cuvet_free(uint64_t base, uint32_t site, const LaunchHeader* launch) {
  HeapTable* heap = cuvet_constants.state->heap;
  Range* allocation = find_heap_allocation(base);
  if (!allocation) {
    // Allocations of the heap are aligned, and none lies in memory that the host allocated.
    const TableEntry* entry = find_entry(launch, base);
    if (base && (base % 8 || !__isGlobal(reinterpret_cast<void*>(base)) ||
                 (entry && (entry->claim != cuvet::device::Claim::kNone || entry->is_freed))))
      return cuvet_note(static_cast<uint32_t>(ViolationKind::kInvalidFree), site, base, 0, launch);
    return free(reinterpret_cast<void*>(base));
  }
  const uint64_t size_bytes = atomicOr(wide(allocation->size_bytes), HeapTable::kFreedBit);
  if (size_bytes & HeapTable::kFreedBit)
    return cuvet_note(static_cast<uint32_t>(ViolationKind::kDoubleFree), site, base, 0, launch);
  if (size_bytes <= HeapTable::kMostHeldBytes)
    base = atomicExch(wide(heap->held[atomicAdd(&heap->next_held, 1) % HeapTable::kHeld]), base);
  if (base) release(base);
}
