// The race plan: what a detector of data races and uninitialized reads must do at each instruction of a kernel.
//
// A detector keeps a record of each access in shadow memory, which costs far more than the access. Most accesses need
// none, and the plan finds them before the kernel runs:
// - Barriers of the whole thread block cut a kernel into barrier intervals. A shared array that is only loaded in an
//   interval, as in the inner loop of a tiled product, or only updated by atomics, has no race there.
// - An allocation has none if the kernel only loads it or only has atomics on it (RootUse).
// - Where each thread may keep to its own elements, each launch tries to prove that it does (affine.h).
// - Some races are intended, and are excused under the id of an exemption (idioms.h).
// It also says what each instruction means to the memory model: its scope, and whether it acquires or releases.
//
// The plan follows from the kernel alone and knows nothing of the device that runs it. Barrier intervals are found only
// in a kernel whose calls have all been inlined, and that has no asynchronous or bulk copies and no clusters.
#pragma once

#include <array>
#include <bitset>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "analysis/kernel.h"
#include "analysis/race/affine.h"
#include "report/exemptions.h"

namespace cuvet::analysis {

class Operations;

// What an access means for races. Those before kUnrecorded fit three bits.
enum class AccessKind : uint8_t {
  kRead,
  kWrite,
  kAgreedWrite,  // it raced with a write of the same value
  kVolatileWrite,
  kUpdate,        // an atomic, or a store with memory order
  kNarrowUpdate,  // the same with the scope of a thread block or a cluster
  kVolatileRead,
  kIdleWrite,    // a store of a minimum or maximum that left the element as it was
  kUnrecorded,   // cannot race: only its initialization matters
  kOrderedRead,  // ld.relaxed and ld.acquire
};

// Volatile or atomic.
inline bool is_strong(AccessKind kind) {
  return kind >= AccessKind::kVolatileWrite && kind <= AccessKind::kVolatileRead;
}

enum class Scope : uint8_t { kBlock, kCluster, kDevice };

// What a matrix, asynchronous or mbarrier instruction does to the order of accesses.
enum class Signal : uint8_t {
  kNone,
  kWarpWide,
  kArrive,
  kWait,
  kCopy,
  kBulkCopy,  // or a store that signals an mbarrier
  kCommitCopies,
  kAwaitCopies,
  kArriveCopies,
  kCommitBulk,
  kAwaitBulkReads,
  kAwaitBulk
};

using Exemptions = std::bitset<report::kExemptionCount>;

// The part that an access may play in a flag, a lock or a ticket (hand_overs.h).
struct HandOver {
  bool waits = false;                     // a load that is repeated until it sees some value
  bool reads_flag = false;                // that, or another volatile load or atomic whose result is tested
  bool sets_flag = false;                 // a write that one of those may see
  bool reads_payload = false;             // a volatile load whose result is used as data
  bool draws_ticket = false;              // an atomic that counts
  std::optional<int32_t> free_value;      // of the lock that it tries to take
  std::optional<int32_t> stored_literal;  // which gives a lock back if it is that lock's free value
};

// The plan for one instruction.
struct Watch {
  bool watched = false;  // an access that may reach shared or global memory
  AccessKind kind = AccessKind::kUnrecorded;
  Scope scope = Scope::kDevice;
  bool publishes = false, observes = false;  // it can set, or see, a flag in memory that orders other accesses
  bool releases = false, acquires = false;
  bool may_be_private = false;    // a shared access that needs no record if a launch proves all of its groups
  bool needs_value = false;       // an atomic that computes with what memory holds
  bool whole_block = false;       // a barrier at which all threads must be at this very instruction
  bool ends_interval = false;     // one that all threads wait at, though maybe at different instructions
  bool only_decides = false;      // a load whose result does nothing but decide branches
  bool stores_one_value = false;  // the same in all threads, in a branch that does nothing else
  bool fences_shared_proxy = false, fences_global_proxy = false;  // for bulk copies
  Signal signal = Signal::kNone;
  uint32_t update = 0;  // shared by a load and the store that writes its element back; 0 for others
  // Accesses with the same number can stop being checked together, once all is known of their array. 0 never can.
  uint32_t flag = 0;
  HandOver hand_over;
  // Those of the idioms that it is part of:
  // - kUnchangedExtreme: a store of a minimum or maximum, which is no write where it changes nothing;
  // - kTestBeforeAtomic: a load that only decides whether to try an atomic on its element;
  // - kLoadBeforeSwap: a load that a compare-and-swap starts from, or is tried after;
  // - kIdempotentClaim: a load that tests an element, or the store of a value that all threads agree on.
  Exemptions exemptions;

  bool has(report::Exemption exemption) const { return exemptions[static_cast<size_t>(exemption)]; }
  void add(report::Exemption exemption) { exemptions.set(static_cast<size_t>(exemption)); }
};

// Whether a race between the two is one between a claim and a test for one.
inline bool are_claim_and_test(const Watch& one, const Watch& other) {
  return one.has(report::Exemption::kIdempotentClaim) && other.has(report::Exemption::kIdempotentClaim) &&
         (one.kind == AccessKind::kWrite) != (other.kind == AccessKind::kWrite);
}

// What a kernel does through one parameter or variable.
struct RootUse {
  Root root;
  bool written = false;
  bool only_atomics = true;  // with the scope of the device, which cannot race with each other
  bool peeks = false;        // beside those: loads that cannot race either
};

// Instructions are numbered as in Operations.
struct RacePlan {
  explicit RacePlan(const Kernel& kernel);

  // A default one for an unknown site.
  const Watch& watch_at(uint32_t site) const;

  std::vector<Watch> watches;     // by instruction
  std::vector<uint32_t> flagged;  // by Watch::flag: an instruction that has it
  std::vector<RootUse> roots;
  AffineAddresses addresses;
  std::vector<std::vector<uint32_t>> shared_groups;  // the accesses to one array in one barrier interval
  bool has_flags = false;                            // any fence, release or mbarrier
  bool orders_warps = false;                         // by those, or by named barriers
  bool has_arrivals = false;                         // bar.arrive
  bool copies_asynchronously = false;
  bool copies_in_bulk = false;
  bool has_cluster_scope = false;
  bool has_barrier_intervals = false;  // and has left out records of shared memory because of them
  bool stores_to_surfaces = false;
  bool may_publish_payload = false;  // through volatile accesses, behind a flag
  // Whether it reads x, y and z of its index in the block, and of the block's in the grid.
  std::array<bool, 3> reads_thread_index{}, reads_block_index{};

 private:
  explicit RacePlan(const Operations& operations);

  std::vector<uint32_t> numbers_;  // by site
};

}  // namespace cuvet::analysis
