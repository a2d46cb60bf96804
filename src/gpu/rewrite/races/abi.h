// What the host, an instrumented kernel and checks.cu agree on about races.
#pragma once

#include <cstdint>

#include "gpu/rewrite/abi.h"

namespace cuvet::gpu::races {

// What an instruction is to the check. Those up to kOrderedRead only read, and those up to kNarrowUpdate access memory.
enum class Role : uint8_t {
  kRead,
  kVolatileRead,
  kOrderedRead,
  kWrite,
  kAsyncCopy,
  kBulkCopy,
  kVolatileWrite,
  kUpdate,
  kNarrowUpdate,
  kBarrier,
  kWarpPrimitive
};

// An instruction that leaves records.
struct Recorder {
  enum Trait : uint16_t {
    kInShared = 1 << 0,  // its address is an offset there
    kFollowsWaitInInterval = 1 << 1,
    kFollowsWait = 1 << 2,
    kPrecedesRelease = 1 << 3,
    kHidesValue = 1 << 4,  // a store whose value the thread does not hold
    kMayBeIdle = 1 << 5,   // a store of a minimum or maximum
    kWritesBack = 1 << 6,  // part of a load and a store of one element
    kReadsPayload = 1 << 7,
    kMayMeetOtherBarrier = 1 << 8,
    kOnlyShared = 1 << 9,
  };
  uint32_t site;
  uint16_t traits;
  Role role;
  uint8_t size_shift : 4, global_shift : 4;  // of its bytes, and of those that a cell of global memory stands for
};

// A cell is 64 bits. The upper half is a time, and the lower holds these fields, from the lowest bit: the thread in its
// block, the company, the state, whether it hides a write, the recorder, the warp's clock, and a hash of the value.
struct Cell {
  static constexpr uint32_t kThreadMask = 0x3FF;
  // The farthest thread with which the record shares its bytes: none, of the warp, of the block, or of the grid.
  static constexpr uint32_t kCompanyShift = 10, kCompanyMask = 3 << kCompanyShift, kFarCompany = 2 << kCompanyShift;
  static constexpr uint32_t kStateMask = 3 << 12, kWritten = 0, kRead = 1 << 12;
  static constexpr uint32_t kAgreed = 2 << 12;    // several threads have stored this value
  static constexpr uint32_t kInFlight = 3 << 12;  // a copy; the time is the number of its group
  static constexpr uint32_t kHidesWrite = 1 << 14;
  static constexpr uint32_t kRecorderShift = 15, kMostRecorderBits = 9;
  // These bits are a thread's number if the record is its own plain load or store, with nothing beside it.
  static constexpr uint32_t kOwnerMask = ((1 << kRecorderShift) - 1) & ~kRead;
  static constexpr uint32_t kHashFactor = 0x9E3779B1;
};

// The constants of a kernel. Its Recorders follow.
struct Layout {
  uint32_t launch_offset;  // of its LaunchData
  uint32_t on_chip_bytes;  // of shared memory whose cells are in shared memory too; 0 if they are in global memory
  uint32_t cells_of_block;
  uint8_t shared_shift, recorder_bits, clock_bits, hash_shift;
};

// After a block's cells for shared memory come some that take stray addresses, one for its barriers, three for each
// warp's, and two for each thread's asynchronous copies.
enum WarpCell : uint32_t { kExitedLanes, kFirstArrival, kArrivedLanes, kWarpCells };
inline constexpr uint32_t kStrayCells = 8, kMeetingCells = kStrayCells + 1 + 32 * kWarpCells, kProgressCells = 2;
// Of a thread's progress: the groups that it has waited for, those before its last interval, and that interval.
inline constexpr uint32_t kGroupBits = 20, kMostGroups = (1 << kGroupBits) - 1, kMostCopyIntervals = (1 << 24) - 1;
// The cells start at a multiple of this, and so up to this far behind the program's shared memory.
inline constexpr uint32_t kCellAlignmentBytes = 128;
inline constexpr uint32_t kPageShift = 14;  // a page has the cells of this many granules, as a power of two

// Cells in global memory. They are not cleared between launches, since each launch has times of its own.
struct Arena {
  uint64_t address;  // 0 if there is none
  uint32_t slots;    // pages, each with a tag in a table that comes first; or blocks
  uint32_t first_time;
};

struct LaunchData {
  static constexpr uint32_t kMostRanges = 6;
  Arena global, shared;
  uint32_t interval_bits;  // a block has this many times, as a power of two
  uint32_t shared_bytes;   // that have cells
  uint32_t range_count, unused;
  Range ranges[kMostRanges];  // of global memory that may have a race
};

// What the host must know of a race beside its accesses.
enum class Remark : uint8_t {
  kNone,
  kSameValue,
  kIdleWrite,
  kLoadBeforeShuffle,
  kCopyNotAwaited,  // by the reader; in these two, HazardNotice::detail is as copy_detail() makes it
  kCopyAwaited,
  kManyIntervals,  // with HazardKind::kOutOfShadow
};

constexpr uint32_t copy_detail(uint32_t groups_left, uint32_t newer_groups) { return groups_left << 16 | newer_groups; }

}  // namespace cuvet::gpu::races
