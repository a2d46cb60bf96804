// Compares an access with the record in its cell, and records it. pass.cpp describes the method.
//
// A verdict rests on one pair of records alone, and each record stands for an access that was really made. So whatever
// else happens here, such as a record that is dropped or a table that is overwritten, can only hide a race.
#include "gpu/rewrite/device_side.cuh"
#include "gpu/rewrite/races/abi.h"

using namespace cuvet::gpu;
using namespace cuvet::gpu::races;
using cuvet::device::HazardKind;

struct RaceConstants {
  Layout layout;
  Recorder recorders[1];
};

// The rewriter defines it in each module.
extern __constant__ RaceConstants cuvet_race_constants;
extern __shared__ __align__(16) char cuvet_dynamic_shared[];

// Records that have no room in their cell, by a hash of the address. Each is beside its key, mixed with itself.
constexpr uint32_t kAsideRecords = 1 << 13;
__device__ uint64_t cuvet_race_aside[kAsideRecords][2];

namespace {

constexpr uint32_t kMostProbes = 64, kMostBulkCells = 256;
constexpr uint32_t kOnChipIntervalBits = 31;

enum class Reach : uint32_t { kThread, kWarp, kBlock, kGrid };
enum class Order : uint32_t { kBefore, kMaybe, kNone };
enum Way : uint32_t { kHiddenWrite, kCompany };

__device__ const Layout& layout() { return cuvet_race_constants.layout; }

__device__ Recorder recorder_at(uint32_t number) { return (&cuvet_race_constants.recorders[0])[number]; }

__device__ const LaunchData& data_of(const LaunchHeader* launch) {
  return *reinterpret_cast<const LaunchData*>(reinterpret_cast<const char*>(launch) + layout().launch_offset);
}

__device__ uint32_t own_thread() { return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x; }
__device__ uint32_t own_block() { return (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x; }
__device__ uint32_t block_threads() { return blockDim.x * blockDim.y * blockDim.z; }

// In shared memory. The rewriter makes the size that of the program's part.
__device__ uint32_t end_of_shared() {
  uint32_t bytes;
  asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(bytes));
  const auto start = static_cast<uint32_t>(__cvta_generic_to_shared(cuvet_dynamic_shared));
  return (start + bytes + kCellAlignmentBytes - 1) & ~(kCellAlignmentBytes - 1);
}

__device__ uint64_t* cells_on_chip() { return static_cast<uint64_t*>(__cvta_shared_to_generic(end_of_shared())); }

__device__ uint32_t time_of(uint64_t record) { return record >> 32; }
__device__ uint32_t fields_of(uint64_t record) { return static_cast<uint32_t>(record); }
__device__ uint32_t state_of(uint64_t record) { return fields_of(record) & Cell::kStateMask; }
__device__ uint32_t thread_of(uint64_t record) { return fields_of(record) & Cell::kThreadMask; }
__device__ uint32_t clock_shift() { return Cell::kRecorderShift + layout().recorder_bits; }
__device__ uint32_t last_tick() { return (1U << layout().clock_bits) - 1; }

__device__ Recorder recorder_of(uint64_t record) {
  return recorder_at(fields_of(record) >> Cell::kRecorderShift & ((1U << layout().recorder_bits) - 1));
}

__device__ bool only_reads(Role role) { return role <= Role::kOrderedRead; }
__device__ bool is_plain_write(Role role) { return role >= Role::kWrite && role <= Role::kBulkCopy; }
__device__ bool is_strong_write(Role role) { return role >= Role::kVolatileWrite; }
__device__ bool is_copy(Role role) { return role == Role::kAsyncCopy || role == Role::kBulkCopy; }

// The times of a launch in one kind of cells.
struct Times {
  uint32_t first, of_block, interval_bits;

  __device__ uint32_t last_interval() const { return (1U << interval_bits) - 1; }
  __device__ uint32_t at(uint32_t interval) const { return of_block + min(interval, last_interval()); }
  __device__ bool is_of_block(uint32_t time) const { return time - of_block <= last_interval(); }
  __device__ bool is_of_launch(uint32_t time) const {
    return time >= first && (time - first) >> interval_bits < gridDim.x * gridDim.y * gridDim.z;
  }
};

__device__ Times times_in(const Arena& arena, const LaunchData& data) {
  return {arena.first_time, arena.first_time + (own_block() << data.interval_bits), data.interval_bits};
}

__device__ Times times_of_shared(const LaunchData& data) {
  return layout().on_chip_bytes != 0 ? Times{0, 0, kOnChipIntervalBits} : times_in(data.shared, data);
}

// Blocks that run at the same time have numbers close to each other, and so seldom have one slot.
__device__ uint64_t* cells_of_block(const LaunchData& data) {
  if (layout().on_chip_bytes != 0) return cells_on_chip();
  if (!data.shared.address) return nullptr;
  const uint64_t cells = (data.shared_bytes >> layout().shared_shift) + kMeetingCells;
  return reinterpret_cast<uint64_t*>(data.shared.address) + own_block() % data.shared.slots * cells;
}

// An access, and the granule of it that is being recorded. It lives in local memory, since a kernel must have registers
// to spare for these functions.
struct Access {
  const LaunchHeader* launch;
  uint64_t* cell;
  uint64_t address, root;
  uint64_t low, high;
  uint64_t record, old;
  Times times;
  uint32_t number, granules;
  uint32_t interval, store_clock, load_clock;
  Recorder recorder;
  bool is_shared, is_idle;
  HazardNotice notice;
};

__device__ Access& in_local_memory(Access& access) {
  __builtin_assume(__isLocal(&access));
  return access;
}

__device__ uint32_t shift_of(const Access& access) {
  return access.is_shared ? layout().shared_shift : access.recorder.global_shift;
}

__device__ uint64_t* progress_of(uint32_t thread) {
  return cells_on_chip() + (layout().on_chip_bytes >> layout().shared_shift) + kMeetingCells + kProgressCells * thread;
}

__device__ Reach reach_of(const Access& access, uint64_t old) {
  if (!access.times.is_of_block(time_of(old))) return Reach::kGrid;
  const uint32_t difference = thread_of(old) ^ thread_of(access.record);
  return difference == 0 ? Reach::kThread : difference < 32 ? Reach::kWarp : Reach::kBlock;
}

__device__ bool is_in_interval(const Access& access, uint64_t old) {
  return time_of(old) == access.times.at(access.interval);
}

CUVET_SMALL void post_race(Access& given, uint64_t old, HazardKind kind, Remark remark, uint32_t detail) {
  Access& access = in_local_memory(given);
  const bool is_own_block = access.times.is_of_block(time_of(old));
  const uint32_t block = is_own_block ? own_block() : (time_of(old) - access.times.first) >> access.times.interval_bits;
  access.notice.other_thread = uint64_t{block} * block_threads() + thread_of(old);
  access.notice.other_site = recorder_of(old).site;
  limit_live_registers();
  access.notice.address = access.address;
  access.notice.root = access.root;
  access.notice.site = access.recorder.site;
  access.notice.size_bytes = 1U << access.recorder.size_shift;
  access.notice.detail = detail;
  access.notice.kind = kind;
  access.notice.is_shared = access.is_shared;
  access.notice.remark = static_cast<uint8_t>(remark);
  cuvet_post_hazard(&access.notice, access.launch);
}

// A copy counts as a store that its thread makes when it has waited for it.
CUVET_SMALL Order order_of_copy(Access& given, uint64_t old) {
  const Access& access = in_local_memory(given);
  const bool follows_wait = access.recorder.traits & Recorder::kFollowsWait;
  if (recorder_of(old).role == Role::kBulkCopy) return follows_wait ? Order::kMaybe : Order::kNone;
  const uint32_t group = time_of(old);
  if (group >= kMostGroups || access.interval >= kMostCopyIntervals) return Order::kMaybe;
  const uint64_t progress = load_volatile(*progress_of(thread_of(old)));
  const uint32_t done = progress & kMostGroups, done_before = progress >> kGroupBits & kMostGroups;
  if (group < (progress >> 2 * kGroupBits == access.interval ? done_before : done)) return Order::kBefore;
  // An mbarrier can stand in for the wait.
  if (follows_wait && (recorder_of(old).traits & Recorder::kPrecedesRelease)) return Order::kMaybe;
  if (group >= done) return Order::kNone;
  const Reach reach = reach_of(access, old);
  return reach == Reach::kThread || (reach == Reach::kWarp && access.store_clock != 0) ||
                 (access.recorder.traits & Recorder::kFollowsWaitInInterval)
             ? Order::kMaybe
             : Order::kNone;
}

// A lane's clock is twice a tick that rises whenever it meets others, plus one if it has met some without such a rise.
CUVET_SMALL Order order_of(Access& given, uint64_t old) {
  const Access& access = in_local_memory(given);
  if (state_of(old) == Cell::kInFlight) return order_of_copy(given, old);
  const Reach reach = reach_of(access, old);
  if (reach == Reach::kThread) return Order::kBefore;
  if (reach != Reach::kGrid && !is_in_interval(access, old)) return Order::kBefore;
  if (reach != Reach::kGrid && access.interval >= access.times.last_interval()) return Order::kMaybe;
  const Recorder theirs = recorder_of(old);
  if (reach == Reach::kWarp && layout().clock_bits != 0) {
    const uint32_t clock = only_reads(theirs.role) ? access.load_clock : access.store_clock;
    const uint32_t tick = fields_of(old) >> clock_shift() & last_tick();
    if (tick == last_tick()) return Order::kMaybe;
    if (tick < clock / 2) return Order::kBefore;
    if (clock % 2 != 0) return Order::kMaybe;
  }
  // A thread that has seen what a strong write has stored is ordered after that write, with no fence.
  const uint32_t wait = reach == Reach::kGrid ? Recorder::kFollowsWait : Recorder::kFollowsWaitInInterval;
  return (access.recorder.traits & wait) && ((theirs.traits & Recorder::kPrecedesRelease) || is_strong_write(theirs.role))
             ? Order::kMaybe
             : Order::kNone;
}

__device__ bool stores_same_value(const Access& access, uint64_t old) {
  const Recorder theirs = recorder_of(old);
  const auto stores = [](Role role) { return role >= Role::kWrite && role <= Role::kVolatileWrite; };
  return stores(theirs.role) && stores(access.recorder.role) &&
         (((theirs.traits | access.recorder.traits) & Recorder::kHidesValue) ||
          (fields_of(old) ^ fields_of(access.record)) >> layout().hash_shift == 0);
}

// The threads of a pipeline all commit and wait alike, so the reader's own last wait tells what it lacks.
CUVET_SMALL void report_copy(Access& given, uint64_t old) {
  const Access& access = in_local_memory(given);
  const bool is_explained = recorder_of(old).role == Role::kAsyncCopy && only_reads(access.recorder.role);
  const uint64_t wait = is_explained ? load_volatile(progress_of(own_thread())[1]) : 0;
  const uint32_t committed = wait >> 32, group = time_of(old);
  post_race(given, old, HazardKind::kCopyInFlight,
            !is_explained       ? Remark::kNone
            : committed > group ? Remark::kCopyAwaited
                                : Remark::kCopyNotAwaited,
            copy_detail(fields_of(wait), (committed - 1 - group) & 0xFFFF));
}

// For two accesses that are each volatile or atomic.
CUVET_SMALL void report_strong_pair(Access& given, uint64_t old) {
  const Access& access = in_local_memory(given);
  const Recorder theirs = recorder_of(old), mine = access.recorder;
  const Reach reach = reach_of(access, old);
  const auto passes_value = [&](Recorder load, Recorder store) {
    return load.role == Role::kVolatileRead && store.role == Role::kVolatileWrite && access.is_shared &&
           reach == Reach::kWarp &&
           (load.traits & (Recorder::kReadsPayload | Recorder::kWritesBack)) == Recorder::kReadsPayload;
  };
  HazardKind kind = HazardKind::kRace;
  if (passes_value(mine, theirs)) kind = HazardKind::kLockstep;
  if (is_strong_write(theirs.role) && is_strong_write(mine.role)) {
    const bool both_update = theirs.role != Role::kVolatileWrite && mine.role != Role::kVolatileWrite;
    if ((mine.traits | (both_update ? 0 : theirs.traits)) & Recorder::kWritesBack)
      kind = HazardKind::kLostUpdate;
    else if (both_update && reach == Reach::kGrid && (theirs.role == Role::kNarrowUpdate || mine.role == Role::kNarrowUpdate))
      kind = HazardKind::kBlockScope;
  }
  if (kind != HazardKind::kRace) post_race(given, old, kind, Remark::kNone, 0);
}

// Reports the pair if it races.
CUVET_SMALL Order compare(Access& given, uint64_t old) {
  const Access& access = in_local_memory(given);
  const Order order = order_of(given, old);
  const Role theirs = recorder_of(old).role, mine = access.recorder.role;
  if (only_reads(theirs) && only_reads(mine)) return order;
  const bool is_plain = theirs == Role::kRead || mine == Role::kRead || is_plain_write(theirs) || is_plain_write(mine);
  if (order != Order::kNone) {
    if (order == Order::kBefore && theirs == Role::kRead && access.store_clock == 0 && is_in_interval(access, old) &&
        reach_of(access, old) == Reach::kWarp)
      post_race(given, old, HazardKind::kRace, Remark::kLoadBeforeShuffle, 0);
  } else if (!is_plain) {
    report_strong_pair(given, old);
  } else if (state_of(old) == Cell::kInFlight) {
    if (!is_copy(mine)) report_copy(given, old);
  } else {
    // The record names one of the threads that stored the value. A reader with that store before it may be another.
    const bool is_same = only_reads(mine) ? state_of(old) == Cell::kAgreed && recorder_of(old).site < access.recorder.site
                                          : stores_same_value(access, old);
    if (!is_same || !((recorder_of(old).traits | access.recorder.traits) & Recorder::kHidesValue))
      post_race(given, old, HazardKind::kRace,
                access.is_idle ? Remark::kIdleWrite
                : is_same      ? Remark::kSameValue
                               : Remark::kNone,
                0);
  }
  return order;
}

struct Aside {
  uint64_t* place;
  uint64_t key;
};

__device__ Aside aside_of(const Access& access, Way way) {
  const uint32_t shift = shift_of(access);
  const uint32_t owner = ((access.is_shared ? own_block() + 1 : 0) * 8 + shift) * Cell::kHashFactor;
  const uint32_t slot = 2 * (static_cast<uint32_t>(access.address >> shift) + (owner >> 16)) + way;
  return {cuvet_race_aside[slot % kAsideRecords],
          (access.address + (uint64_t{owner + access.launch->ticket + access.times.first} << 32)) * 0x9E3779B97F4A7C15};
}

// A graph's launches have one ticket, so the last one's record must be gone before the cell points here.
CUVET_SMALL void put_aside(Access& given, Way way, uint64_t record) {
  const Aside aside = aside_of(in_local_memory(given), way);
  store_volatile(aside.place[0], record);
  store_volatile(aside.place[1], record ^ aside.key);
  __threadfence_block();
}

// 0 if it has been lost.
CUVET_SMALL uint64_t find_aside(Access& given, Way way) {
  const Aside aside = aside_of(in_local_memory(given), way);
  const uint64_t record = load_volatile(aside.place[0]);
  return (load_volatile(aside.place[1]) ^ record) == aside.key ? record : 0;
}

__device__ uint64_t as_agreed(const Access& access) {
  return uint64_t{access.times.at(access.interval)} << 32 | (fields_of(access.record) & ~Cell::kStateMask) | Cell::kAgreed;
}

// These two return what the cell should hold. A plain write replaces everything.
CUVET_SMALL uint64_t after_plain_write(Access& given) {
  const Access& access = in_local_memory(given);
  const uint64_t& old = access.old;
  const bool hides_write = old & Cell::kHidesWrite;
  const uint64_t write = hides_write ? find_aside(given, kHiddenWrite) : old;
  // Those who have read the value that all agree on were among its writers.
  if (write == 0) return as_agreed(access);
  const Order order = compare(given, write);
  if (stores_same_value(access, write) &&
      (order == Order::kNone || (order == Order::kMaybe && state_of(write) != Cell::kInFlight) ||
       (state_of(write) == Cell::kAgreed && (!access.is_shared || is_in_interval(access, write)))))
    return as_agreed(access);
  if (hides_write) compare(given, old);
  if (const uint64_t other = old & Cell::kCompanyMask ? find_aside(given, kCompany) : 0) compare(given, other);
  return access.record;
}

CUVET_SMALL uint64_t after_other_access(Access& given) {
  const Access& access = in_local_memory(given);
  const uint64_t& old = access.old;
  const Role theirs = recorder_of(old).role, mine = access.recorder.role;
  const Order order = compare(given, old);
  const Reach reach = reach_of(access, old);
  const uint32_t company = fields_of(old) & Cell::kCompanyMask;
  const uint32_t distance = order == Order::kBefore ? 0 : static_cast<uint32_t>(reach) << Cell::kCompanyShift;
  if (const uint64_t write = (old & Cell::kHidesWrite) && distance > company ? find_aside(given, kHiddenWrite) : 0)
    compare(given, write);
  if (const uint64_t other = company != 0 && !only_reads(mine) && only_reads(theirs) ? find_aside(given, kCompany) : 0)
    compare(given, other);
  if (mine == Role::kOrderedRead) return old;
  if (state_of(old) == Cell::kInFlight) return order == Order::kBefore ? access.record : old;
  if (is_plain_write(theirs) || (is_strong_write(theirs) && only_reads(mine))) {
    const bool adds_nothing = reach == Reach::kThread && is_in_interval(access, old) &&
                              (fields_of(old) >> clock_shift() & last_tick()) >= access.store_clock / 2;
    if (order == Order::kNone || adds_nothing || state_of(old) == Cell::kAgreed) return old;
    put_aside(given, kHiddenWrite, old);
    return access.record | Cell::kHidesWrite;
  }
  // What orders this access after the old one also orders it after the old one's nearer company.
  const uint32_t outrun = is_in_interval(access, old) ? (reach == Reach::kThread ? 0 : 1) : 2;
  const uint32_t kept = (fields_of(old) & Cell::kHidesWrite) | (company >> Cell::kCompanyShift > outrun ? company : 0);
  if (order == Order::kBefore) return access.record | kept;
  if (only_reads(theirs) && !only_reads(mine)) {
    put_aside(given, kCompany, old);
    return access.record | (fields_of(old) & Cell::kHidesWrite) | max(company, distance);
  }
  if (distance <= company) return old;
  put_aside(given, kCompany, access.record);
  return (old & ~uint64_t{Cell::kCompanyMask}) | distance;
}

__device__ bool is_stale(uint64_t old, const Times& times, uint32_t now, bool is_shared) {
  if (!is_shared) return !times.is_of_launch(time_of(old));
  return layout().on_chip_bytes != 0 && state_of(old) == Cell::kInFlight ? false : time_of(old) != now;
}

CUVET_SMALL void settle(Access& given) {
  Access& access = in_local_memory(given);
  access.old = load_volatile(*access.cell);
  while (true) {
    const uint64_t fresh = is_stale(access.old, access.times, access.times.at(access.interval), access.is_shared) ? access.record
                           : is_plain_write(access.recorder.role) ? after_plain_write(given) : after_other_access(given);
    const uint64_t old = access.old;
    if (fresh == old || access.is_idle || access.recorder.role == Role::kOrderedRead) return;
    // Any one of the threads that agree will do.
    if (state_of(fresh) == Cell::kAgreed && state_of(old) == Cell::kAgreed && time_of(fresh) == time_of(old)) return;
    access.old = atomicCAS(wide(*access.cell), old, fresh);
    if (access.old == old) return;
  }
}

CUVET_SMALL void post_limit(Access& given, Remark remark) {
  Access& access = in_local_memory(given);
  access.notice = {.other_thread = thread_number(),
                   .site = HazardNotice::kNoSite,
                   .other_site = HazardNotice::kNoSite,
                   .kind = HazardKind::kOutOfShadow,
                   .remark = static_cast<uint8_t>(remark)};
  cuvet_post_hazard(&access.notice, access.launch);
}

// A launch claims a page for the cells of an address when it first needs them. It never takes one from a later launch,
// which may run beside it, so no page serves it for two addresses.
__device__ uint64_t* cells_of_page(const Arena& arena, uint64_t granule, uint32_t shift) {
  auto* const tags = reinterpret_cast<uint64_t*>(arena.address);
  __builtin_assume(__isGlobal(tags));
  const uint32_t page = static_cast<uint32_t>(granule >> kPageShift) * 5 + shift;
  const uint64_t wanted = uint64_t{arena.first_time} << 32 | page;
  uint32_t hash = page;
#pragma unroll 1
  for (uint32_t probe = 0; probe < kMostProbes; probe++) {
    hash = ((hash ^ hash >> 15) + probe) * Cell::kHashFactor;
    const uint32_t slot = __umulhi(hash, arena.slots);
    uint64_t tag = tags[slot];  // a cached one is good, unless it is of an earlier launch
    if (time_of(tag) < arena.first_time) tag = load_volatile(tags[slot]);
    if (time_of(tag) < arena.first_time) {
      const uint64_t found = atomicCAS(wide(tags[slot]), tag, wanted);
      tag = found == tag ? wanted : found;
    }
    if (tag == wanted) return tags + ((arena.slots + 31) & ~31U) + (uint64_t{slot} << kPageShift);
  }
  return nullptr;
}

__device__ bool may_race_at(const LaunchData& data, uint64_t address) {
#pragma unroll 1
  for (uint32_t i = 0; i < data.range_count; i++)
    if (address - data.ranges[i].base < data.ranges[i].size_bytes) return true;
  return false;
}

CUVET_SMALL bool holds_value(const volatile uint8_t* bytes, uint32_t size_bytes, uint64_t value) {
#pragma unroll 1
  for (uint32_t i = 0; i < size_bytes; i++, value >>= 8)
    if (bytes[i] != static_cast<uint8_t>(value)) return false;
  return true;
}

CUVET_SMALL uint64_t* find_shared_cell(Access& given) {
  const Access& access = in_local_memory(given);
  const LaunchData& data = data_of(access.launch);
  const uint32_t offset = static_cast<uint32_t>(access.address) - (end_of_shared() - data.shared_bytes);
  if (offset >= data.shared_bytes || access.granules << layout().shared_shift > data.shared_bytes - offset) return nullptr;
  uint64_t* const cells = cells_of_block(data);
  return cells ? cells + (offset >> layout().shared_shift) : nullptr;
}

CUVET_SMALL uint64_t* find_global_cell(Access& given) {
  const Access& access = in_local_memory(given);
  if ((access.recorder.traits & Recorder::kOnlyShared) || !__isGlobal(reinterpret_cast<const void*>(access.address)) ||
      !may_race_at(data_of(access.launch), access.address))
    return nullptr;
  uint64_t* const cells =
      cells_of_page(data_of(access.launch).global, access.address >> shift_of(access), shift_of(access));
  if (cells) return cells + (access.address >> shift_of(access) & ((1 << kPageShift) - 1));
  post_limit(given, Remark::kNone);
  return nullptr;
}

// Returns false if the access has none.
CUVET_SMALL bool find_cells(Access& given) {
  Access& access = in_local_memory(given);
  access.recorder = recorder_at(access.number);
  const bool is_offset = access.recorder.traits & Recorder::kInShared;
  const void* pointer = is_offset ? __cvta_shared_to_generic(access.address) : reinterpret_cast<const void*>(access.address);
  access.is_shared = is_offset || __isShared(pointer);
  if (access.is_shared && !is_offset) access.address = static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
  access.granules = access.recorder.role == Role::kBulkCopy
                        ? min(static_cast<uint32_t>(access.low) >> shift_of(access), kMostBulkCells)
                        : 1U << access.recorder.size_shift >> shift_of(access);
  access.is_idle = (access.recorder.traits & Recorder::kMayBeIdle) &&
                   holds_value(static_cast<const volatile uint8_t*>(pointer), 1U << access.recorder.size_shift, access.low);
  access.cell = access.is_shared ? find_shared_cell(given) : find_global_cell(given);
  return access.cell && access.granules != 0;
}

CUVET_SMALL void find_times(Access& given) {
  Access& access = in_local_memory(given);
  const LaunchData& data = data_of(access.launch);
  access.times = access.is_shared ? times_of_shared(data) : times_in(data.global, data);
  if (access.interval == access.times.last_interval()) post_limit(given, Remark::kManyIntervals);
}

CUVET_SMALL void make_record(Access& given) {
  Access& access = in_local_memory(given);
  const uint32_t shift = shift_of(access);
  uint32_t hash = static_cast<uint32_t>(access.low);
  if (shift < 2) hash &= (1U << (8 << shift)) - 1;
  if (shift > 2) hash = hash * Cell::kHashFactor + static_cast<uint32_t>(access.low >> 32);
  if (shift > 3)
    hash = (hash * Cell::kHashFactor + static_cast<uint32_t>(access.high)) * Cell::kHashFactor +
           static_cast<uint32_t>(access.high >> 32);
  const bool reads = only_reads(access.recorder.role), copies = is_copy(access.recorder.role);
  const uint32_t fields = own_thread() | access.number << Cell::kRecorderShift |
                          (copies  ? Cell::kInFlight
                           : reads ? Cell::kRead
                                   : Cell::kWritten) |
                          min((reads ? access.load_clock : access.store_clock) / 2, last_tick()) << clock_shift() |
                          hash * Cell::kHashFactor >> layout().hash_shift << layout().hash_shift;
  access.record = uint64_t{copies ? static_cast<uint32_t>(access.low) : access.times.at(access.interval)} << 32 | fields;
}

CUVET_SMALL bool take_next_granule(Access& given) {
  Access& access = in_local_memory(given);
  const uint32_t bits = 8 << shift_of(access);
  if (--access.granules == 0) return false;
  access.cell++;
  access.address += bits / 8;
  if (is_copy(access.recorder.role)) return true;
  access.low = bits < 64 ? access.low >> bits | access.high << (64 - bits) : access.high;
  access.high = bits < 64 ? access.high >> bits : 0;
  return true;
}

// Lanes at a barrier or a warp primitive. Their record has the fields of the thread, the recorder and the warp's clock.
struct Meeting {
  static constexpr uint32_t kNumberShift = 10, kTickShift = kNumberShift + Cell::kMostRecorderBits;
  static constexpr uint32_t kLastTick = UINT32_MAX >> kTickShift;
  static constexpr uint32_t kPatienceMicroseconds = 20000;
  const LaunchHeader* launch;
  uint64_t* cells;
  uint64_t record;
  uint32_t number, interval, tick, lanes;
  HazardNotice notice;
};

__device__ Meeting& in_local_memory(Meeting& meeting) {
  __builtin_assume(__isLocal(&meeting));
  return meeting;
}

CUVET_SMALL bool find_meeting_cells(Meeting& given) {
  Meeting& meeting = in_local_memory(given);
  const LaunchData& data = data_of(meeting.launch);
  const Times times = times_of_shared(data);
  if (meeting.interval >= times.last_interval()) return false;
  meeting.record = uint64_t{times.at(meeting.interval)} << 32 | meeting.tick << Meeting::kTickShift |
                   meeting.number << Meeting::kNumberShift | own_thread();
  uint64_t* const cells = cells_of_block(data);
  meeting.cells = cells + (data.shared_bytes >> layout().shared_shift) + kStrayCells;
  return cells != nullptr;
}

// For the record of others who wait at the same time. Returns whether they may wait for each other so.
CUVET_SMALL bool can_meet(Meeting& given, uint64_t other) {
  Meeting& meeting = in_local_memory(given);
  const uint32_t number = fields_of(other) >> Meeting::kNumberShift & ((1 << Cell::kMostRecorderBits) - 1);
  const Recorder theirs = recorder_at(number), mine = recorder_at(meeting.number);
  const int barriers = (theirs.role == Role::kBarrier) + (mine.role == Role::kBarrier);
  if (number == meeting.number || barriers == 0) return true;
  meeting.notice = {.other_thread = uint64_t{own_block()} * block_threads() + thread_of(other),
                    .site = mine.site,
                    .other_site = theirs.site,
                    .detail = UINT32_MAX,
                    .kind = barriers == 2 ? HazardKind::kDifferentBarriers : HazardKind::kMemberNeverComes};
  cuvet_post_hazard(&meeting.notice, meeting.launch);
  return false;
}

CUVET_SMALL void meet_block(Meeting& given) {
  const Meeting& meeting = in_local_memory(given);
  const uint64_t other = atomicExch(wide(*meeting.cells), meeting.record);
  if (time_of(other) == time_of(meeting.record)) can_meet(given, other);
}

__device__ uint64_t& cell_of_warp(const Meeting& meeting, WarpCell which) {
  return meeting.cells[1 + own_thread() / 32 * kWarpCells + which];
}

// Lanes may also have left in ways that leave no trace. A warp that has once waited in vain does not wait again.
CUVET_SMALL void wait_for_lanes(Meeting& given) {
  const Meeting& meeting = in_local_memory(given);
  const uint32_t round = meeting.interval << (32 - Meeting::kTickShift) | meeting.tick;
  uint64_t& arrived = cell_of_warp(meeting, kArrivedLanes);
  for (uint64_t old = load_volatile(arrived);;) {
    const uint64_t found =
        atomicCAS(wide(arrived), old, (time_of(old) == round ? old : uint64_t{round} << 32) | meeting.lanes);
    if (found == old) break;
    old = found;
  }
  const uint32_t absent = __funnelshift_lc(0, UINT32_MAX, block_threads() - own_thread() / 32 * 32);
  uint64_t& exited = cell_of_warp(meeting, kExitedLanes);
#pragma unroll 1
  for (uint32_t left = Meeting::kPatienceMicroseconds; left > 0; left--) {
    if ((fields_of(load_volatile(arrived)) | fields_of(load_volatile(exited)) | absent) == UINT32_MAX) return;
    __nanosleep(1000);
  }
  store_volatile(exited, uint64_t{UINT32_MAX});
}

// Returns false if the lanes must exit.
CUVET_SMALL bool meet_warp(Meeting& given) {
  const Meeting& meeting = in_local_memory(given);
  if (meeting.tick >= Meeting::kLastTick) return true;
  uint64_t& first = cell_of_warp(meeting, kFirstArrival);
  uint64_t other = load_volatile(first);
  const auto is_of_this_round = [&] { return (other ^ meeting.record) >> Meeting::kTickShift == 0; };
  if (!is_of_this_round()) other = atomicCAS(wide(first), other, meeting.record);
  if (is_of_this_round() && !can_meet(given, other)) {
    atomicOr(reinterpret_cast<uint32_t*>(&cell_of_warp(meeting, kExitedLanes)), meeting.lanes);
    return false;
  }
  wait_for_lanes(given);
  return true;
}

}  // namespace

// Clears the cells on the chip, and returns the offset of the first byte of shared memory that has one.
extern "C" __device__ uint32_t cuvet_race_begin() {
  uint64_t* const cells = cells_on_chip();
  __builtin_assume(__isShared(cells));
#pragma unroll 1
  for (uint32_t i = 2 * own_thread(); i < layout().cells_of_block; i += 2 * block_threads())
    *reinterpret_cast<ulonglong2*>(cells + i) = {};
  return end_of_shared() - layout().on_chip_bytes;
}

// The usual cases of one granule of global memory, whose record has these fields. Returns whether nothing is left to do.
extern "C" __device__ __noinline__ uint32_t cuvet_race_try_global(uint64_t address, uint32_t shift, uint32_t fields,
                                                                  uint32_t interval, const LaunchHeader* launch) {
  const LaunchData& data = data_of(launch);
  if (!may_race_at(data, address)) return true;
  uint64_t* cell = cells_of_page(data.global, address >> shift, shift);
  if (!cell) return false;
  cell += address >> shift & ((1 << kPageShift) - 1);
  __builtin_assume(__isGlobal(cell));
  const uint64_t old = load_volatile(*cell);
  const Times times = times_in(data.global, data);
  const uint32_t now = times.at(interval);
  const bool reads = fields & Cell::kRead;
  const bool is_own = time_of(old) == now && (fields_of(old) & Cell::kOwnerMask) == (fields & Cell::kThreadMask);
  if (interval == times.last_interval()) return false;
  if (time_of(old) < times.first || (is_own && !reads))
    return atomicCAS(wide(*cell), old, uint64_t{now} << 32 | fields) == old;
  constexpr uint32_t kReadByGrid = Cell::kRead | Cell::kCompanyMask;
  return reads && (is_own ? layout().clock_bits == 0 : (fields_of(old) & (Cell::kStateMask | kReadByGrid)) == kReadByGrid);
}

// Comes before the access. `low` and `high` are what a store stores. For an asynchronous copy `low` is its group, and
// for a bulk copy its size.
extern "C" __device__ __noinline__ void cuvet_race_access(uint64_t address, uint64_t root, uint32_t number,
                                                          uint32_t interval, uint32_t store_clock, uint32_t load_clock,
                                                          uint64_t low, uint64_t high, const LaunchHeader* launch) {
  Access access;
  access.launch = launch;
  access.address = address;
  access.root = root;
  access.number = number;
  access.interval = interval;
  access.store_clock = store_clock;
  access.load_clock = load_clock;
  access.low = low;
  access.high = high;
  if (!find_cells(access)) return;
  find_times(access);
  do {
    make_record(access);
    settle(access);
  } while (take_next_granule(access));
}

// Comes before a `__syncwarp`. Returns a clock that is later than those of all the lanes in the mask (Lamport).
extern "C" __device__ __noinline__ uint32_t cuvet_race_join(uint32_t mask, uint32_t clock) {
  uint32_t latest = 0;
  for (uint32_t later; (later = __ballot_sync(mask, clock > latest)) != 0;) latest = __shfl_sync(mask, clock, __ffs(later) - 1);
  return latest + 2;
}

// Comes after a wait for all but the newest `groups_left` of the thread's groups of asynchronous copies.
extern "C" __device__ void cuvet_race_await(uint32_t committed, uint32_t groups_left, uint32_t interval) {
  uint64_t* const progress = progress_of(own_thread());
  __builtin_assume(__isShared(progress));
  const uint64_t old = load_volatile(*progress);
  const uint32_t done = old & kMostGroups;
  const uint32_t done_before = old >> 2 * kGroupBits == interval ? old >> kGroupBits & kMostGroups : done;
  store_volatile(progress[0], uint64_t{interval} << 2 * kGroupBits | uint64_t{done_before} << kGroupBits |
                                  min(max(done, committed - min(committed, groups_left)), kMostGroups));
  store_volatile(progress[1], uint64_t{committed} << 32 | groups_left);
}

// Comes before a barrier or a warp primitive that other threads may miss. The lanes that call it together go as one.
//
// A GPU hangs if lanes of one warp wait for each other in two places. So they wait here until all have come, and those
// that come to the wrong place exit.
extern "C" __device__ __noinline__ void cuvet_race_meet(uint32_t number, uint32_t interval, uint32_t round,
                                                        const LaunchHeader* launch) {
  Meeting meeting;
  meeting.launch = launch;
  meeting.number = number;
  meeting.interval = interval;
  meeting.tick = round;
  meeting.lanes = __activemask();
  bool goes_on = true;
  if (own_thread() % 32 == __ffs(meeting.lanes) - 1U && find_meeting_cells(meeting)) {
    if (meeting.lanes != UINT32_MAX && layout().on_chip_bytes != 0) goes_on = meet_warp(meeting);
    if (goes_on && (recorder_at(meeting.number).traits & Recorder::kMayMeetOtherBarrier)) meet_block(meeting);
  }
  if (!__all_sync(meeting.lanes, goes_on)) asm volatile("exit;");
}
