// Follows the values that a block loads from unwritten memory, and reports them where they are used.
//
// Such a load is no mistake yet, since correct kernels copy padding and compute with lanes that they then drop. So it
// yields Poison, which compiled code carries beside the register (jit/lower/shadow.cpp) with a bit for each lane. The
// upper bits of a Poison name the loads that it may have come from, its origins, so that the report can show the load.
// Poison only says that a value may be undefined: when it reaches a use or a store, the static analysis of
// analysis/init/undefined_bits.h says which bits are. A store leaves those bytes unwritten, with their origin beside
// them, which in global memory outlasts the launch (device/taint.h).
#pragma once

#include <array>
#include <span>
#include <vector>

#include "analysis/init/facts.h"
#include "cpu/sanitize/exemption_tally.h"
#include "cpu/sanitize/hazard_log.h"
#include "cpu/sanitize/init/written.h"
#include "cpu/state/block.h"

namespace cuvet::cpu {

// The bits of a Poison that are not lanes.
inline constexpr Poison kOriginBits = ~Poison{kAllLanes};

// Where the undefined bytes of a value lie in a struct, if others come first there, as padding does.
struct Member {
  uint32_t offset_bytes = 0;  // from the first unwritten element that the load's line has met
  uint32_t size_bytes = 0;
};

// What some lanes of a store leave unwritten in one element.
struct UndefinedBytes {
  uint32_t lanes = 0;
  uint32_t bytes = 0;  // a bit for each
  Poison origins = 0;
  analysis::Handling handling = analysis::Handling::kCopied;
  Member member;
};

class PoisonTracker {
 public:
  PoisonTracker(const BlockState& block, WrittenShadow& written, HazardLog& hazards, ExemptionTally& exemptions)
      : block_(block), written_(written), hazards_(hazards), exemptions_(exemptions) {}

  void prepare(LaunchShadow& launch) { launch_ = &launch; }
  void start_block() {
    origins_.clear();
    sources_.clear();
  }

  // What a piece with `unwritten` bytes loads into one element of its vector.
  Poison load(const WarpAccess& access, const Piece& piece, Bytes unwritten, unsigned element);
  // The same for one lane and local memory. `origins` are those that were stored there, if any.
  Poison load_local(const WarpAccess& access, unsigned lane, unsigned element, uint64_t offset, uint32_t unwritten,
                    Poison origins);
  // Part of a struct has been copied to that offset in local memory.
  void note_local_copy(const UndefinedBytes& part, uint64_t offset);
  // For an atomic that needs the value of `unwritten` bytes.
  void update(const WarpAccess& access, const Piece& piece, Bytes unwritten);
  // For a library operation that reads them.
  void read_by_library(const WarpState& warp, uint32_t site, const Piece& piece, Bytes unwritten);
  // `from` has the lane that each lane gets its value from, or kLanes.
  Poison shuffle(const WarpState& warp, uint32_t operation, Poison poison, const Lanes& from);
  // What `lanes` get from a shuffle whose source lanes take no part in it. The first of them reads `absent_lane`.
  Poison read_absent_lanes(const WarpState& warp, uint32_t operation, uint32_t lanes, unsigned absent_lane);

  // Of one element of a store of BlockContext::poison. The result is valid until the next call.
  std::span<const UndefinedBytes> undefined_bytes(const WarpAccess& access, unsigned element, uint32_t mask,
                                                  const Region* target);
  // For a piece of such a store. Returns the bytes that it leaves unwritten.
  Bytes store(const WarpAccess& access, const Piece& piece);

  // Reports the load behind the poison, if the operation depends on undefined bits in any lane of `mask`.
  void use(const WarpState& warp, uint32_t operation, uint32_t mask, Poison poison);
  // The same for poison that is known to be undefined.
  void report(const WarpState& warp, uint32_t operation, Poison poison, Member member = {});

  [[nodiscard]] bool excuses(Exemption exemption);

 private:
  static constexpr uint32_t kMostStructBytes = 32;  // in which members are told apart

  // A load that has yielded poison in this block.
  struct Origin {
    device::Hazard hazard;
    uint32_t location;
    uint64_t object;                  // 0 for local memory
    std::vector<uint64_t> addresses;  // by thread; 0 where there was none, and empty if they are not kept
    // By the offset of a Member: once it has been stored to global memory.
    std::array<device::OriginId, kMostStructBytes> ids{};
    std::vector<uint64_t> local_copies;  // where its first unwritten element lies in each

    uint64_t address_of(unsigned thread) const { return addresses.empty() ? 0 : addresses[thread]; }
  };

  // A register that has received undefined bits from memory or from another lane.
  struct Source {
    uint32_t function, reg;
    uint64_t bits;
    const analysis::UndefinedFlow* flow;
    Poison origins = 0;
    Member element;                        // that was loaded first, if it came straight from its origin
    std::array<uint32_t, kLanes> lanes{};  // by warp: those for which this is the latest
  };

  // Calls `visit(poison, bits)` for each source that makes bits of the operands undefined.
  void for_each_source(const WarpState& warp, uint32_t function, Poison poison,
                       std::span<const ptx::Operand* const> operands, auto visit) const;
  Member member_behind(const WarpState& warp, uint32_t function, Poison poison,
                       std::span<const ptx::Operand* const> operands, bool is_copied) const;
  void place_element(Source& source, const WarpAccess& access, Poison origins, unsigned lane, uint64_t address) const;
  // That of a poison with just one; else the number of origins.
  size_t sole_origin_of(Poison origins) const;
  Source& source_for(uint32_t function, uint32_t reg, uint64_t bits);
  void add_lanes(Source& source, const WarpState& warp, Poison poison);
  // Null if no use or store can come of those bytes.
  Source* source_of_load(const WarpAccess& access, unsigned element, uint32_t unwritten);
  // False, and counted, if the block can follow no further origin of that kind.
  bool has_room_for_origin(bool is_local, bool is_partial);
  // Its bit in a Poison, or 0.
  Poison origin_at(const WarpAccess& access, const Piece& piece, unsigned lane, unsigned offset, uint32_t unwritten);
  // Null if the poison has none. The hazard is that origin's, as one of the poison's lanes met it.
  Origin* likeliest_origin(const WarpState& warp, Poison poison, Member member, device::Hazard& hazard);
  bool is_from(Poison origins, const Region* region) const;
  Bytes store_global(const WarpAccess& access, const Piece& piece, const UndefinedBytes& part, Bytes bytes);

  const BlockState& block_;
  WrittenShadow& written_;
  HazardLog& hazards_;
  ExemptionTally& exemptions_;
  LaunchShadow* launch_ = nullptr;
  std::vector<Origin> origins_;
  std::vector<Source> sources_;
  std::vector<UndefinedBytes> stored_;
};

}  // namespace cuvet::cpu
