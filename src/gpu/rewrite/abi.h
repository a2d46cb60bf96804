// What the host, the instrumented kernels and the checks in device_checks.cu agree on.
#pragma once

#include <cstdint>

#include "device/claim.h"
#include "device/hazard_kind.h"
#include "device/permission.h"
#include "device/violation_kind.h"

namespace cuvet::gpu {

using device::ViolationKind;

struct Range {
  uint64_t base, size_bytes;
};

// The parameter that an instrumented kernel gains: this, a RootBounds for each pointer parameter, the data that its
// other checks have reserved, a TensorBounds for each tensor map, then its Intervals.
struct LaunchHeader {
  uint64_t table;   // a TableHeader, or 0
  uint32_t ticket;  // names the launch; never 0
  uint32_t unused;
};

struct RootBounds {
  enum class Meaning : uint32_t {
    kExact,  // the range is all that the pointer may touch
    kGuess,  // the table of allocations overrules it
    kHost,   // the same, and the pointer is to the host's memory
  };
  Range range;
  uint64_t root;
  Meaning meaning;
  uint32_t unused;
};

inline constexpr uint32_t kTensorMapBytes = 128;

// What a tensor map in the parameters was encoded from. A Probe can name its root as it names a RootBounds.
struct TensorBounds {
  static constexpr uint32_t kMaxRank = 5, kSmallestBoxBytes = 16;
  RootBounds root;
  uint64_t strides_bytes[kMaxRank];  // the first is the size of an element
  uint32_t last_index[kMaxRank], last_in_box[kMaxRank];
  uint32_t box_bytes;
  uint32_t needs_test;  // 0 if the tensor lies inside its allocation, or is not known
  uint64_t unused;
};
static_assert(sizeof(TensorBounds) % sizeof(RootBounds) == 0);

// Describes, for the slow path, accesses at constant offsets from one address. Its ProbedAccesses follow it.
struct Probe {
  enum class Against : uint8_t { kObject, kDynamicShared, kAllShared, kParameter, kTable };
  uint64_t object;  // kObject: its size. kParameter: the number of its RootBounds
  uint32_t mask;    // of all its accesses
  uint8_t count;
  Against against;
  uint16_t unused;
};

inline constexpr uint32_t kNoProbe = UINT32_MAX;  // in the place of a Probe's number

struct ProbedAccess {
  int32_t offset_bytes;
  uint32_t site;
  uint32_t size_bytes;
  uint8_t alignment_mask, bit, is_narrow;  // narrow: the address has 32 bits
  device::Accesses accesses;
};

// The values, both included, that an address or an index may have.
struct Interval {
  int64_t lowest, highest;
};

struct TableEntry {
  uint64_t base, size_bytes;
  uint32_t red_zone_bytes;
  device::Claim claim;
  bool is_freed;
  bool is_gap;         // between the parts of a pool
  bool is_restricted;  // a DeniedRange meets it
};

// The allocations as of a launch. First follow the hints, each a live allocation in the slot that its base hashes to,
// and then the entries, by address; there is at least one. Last come the DeniedRanges, by address.
struct alignas(16) TableHeader {
  uint32_t count;
  uint32_t hint_mask;
  uint32_t reaches_host;  // HMM or ATS
  uint32_t denied_count;
  Range host[2];  // memory that is surely the host's: the program with its heap, and the stack
};

constexpr uint32_t hint_hash(uint64_t base) { return static_cast<uint32_t>(base >> 8) * 0x9E3779B9 >> 17; }

// A race, a divergent barrier or an uninitialized read, as the thread that meets it sees it.
struct HazardNotice {
  static constexpr uint32_t kNoSite = UINT32_MAX;
  uint64_t address;       // in shared memory, an offset
  uint64_t root;          // in the same way, of the site's variable; 0 if that is not known
  uint64_t other_thread;  // counted through the whole grid
  uint32_t site, other_site;
  uint32_t size_bytes;
  uint32_t detail;  // of a warp primitive, the mask
  device::HazardKind kind;
  bool is_shared;
  uint8_t remark;  // of a race: a races::Remark
};

struct Notice {
  static constexpr uint32_t kOfHazard = UINT32_MAX;
  enum class Object : uint32_t { kNone, kGiven, kAllShared, kHeap, kFreedHeap, kStack };
  uint64_t thread;  // counted through the whole grid
  uint64_t address, root;
  Range object_range;
  uint32_t ticket, site, size_bytes;
  uint32_t count;  // of the threads so far; 0 if this launch's are not counted
  ViolationKind kind;
  Object object;
  HazardNotice hazard;  // in the place of all but `thread` and `ticket`, if the site is kOfHazard
  uint32_t stamp;       // its place in the mailbox plus one, written last
};

// In the host's memory, so that it outlives a kernel that takes its context down.
struct Mailbox {
  static constexpr uint32_t kNotices = 4096;
  uint32_t taken;        // by the host
  uint32_t lost_ticket;  // of the first launch with a hazard that found no room, until the host clears it
  Notice notices[kNotices];
};

// One for each site of an instrumented kernel.
struct SiteRecord {
  uint64_t inverted_lowest_thread;
  uint32_t first_ticket;  // threads are counted in this launch only
  uint32_t threads;
  uint32_t claimed_ticket[2], posted_ticket[2];  // the second of each is for kUnknownMemory
};

// After a refused access a launch has this long before threads that still loop are ended.
struct Deadline {
  static constexpr uint64_t kNanoseconds = 2'000'000'000;
  uint64_t ticket, time;
};

// The allocations that kernels have taken from the device heap, hashed by base.
struct HeapTable {
  static constexpr uint32_t kBuckets = 1 << 15, kWays = 8, kHeld = 128, kMostHeldBytes = 4096;
  static constexpr uint64_t kFreedBit = uint64_t{1} << 63;  // of a size
  Range allocations[kBuckets][kWays];
  uint64_t held[kHeld];  // freed, but kept from the heap so that their addresses are not used again at once
  uint32_t next_held;
};

// One for each context, in device memory.
struct DeviceState {
  static constexpr uint32_t kSeenBits = 1 << 23, kHazards = 1 << 12;
  Mailbox* mailbox;
  HeapTable* heap;  // null until a kernel that allocates has been loaded
  uint32_t posted;
  uint32_t seen[kSeenBits / 32];  // by a hash of site and thread: whether it has been counted
  uint64_t hazards[kHazards];     // those that have been posted, each as its ticket and a hash, by that hash
};

// The constants of an instrumented module: this, then the addresses of the original's variables and functions.
struct ModuleHeader {
  DeviceState* state;
};

inline constexpr uint32_t kReservedSharedBytes = 1024;   // the driver's part of a block's shared memory
inline constexpr uint32_t kSharedOffsetMask = 0xFFFFFF;  // above it, an address names a block of the cluster

}  // namespace cuvet::gpu
