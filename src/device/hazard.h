// The record of a race, a divergent barrier or an uninitialized read. Unlike a violation, it involves two accesses.
#pragma once

#include <cstdint>
#include <string_view>

#include "analysis/kernel.h"
#include "device/hazard_kind.h"
#include "device/launch_shape.h"
#include "device/taint.h"

namespace cuvet::device {

struct Hazard {
  using Kind = HazardKind;
  // The smallest group that holds both threads of a race.
  enum class Reach : uint8_t { kWarp, kBlock, kGrid };
  // What the code of a thread lacks, that reads the destination of a cp.async.
  enum class PipelineGap : uint8_t { kUnknown, kWait, kLongerWait, kBarrierAfterWait, kBarrierBeforeCopy };
  struct Party {
    enum class Copy : uint8_t { kNone, kAsync, kBulk, kLinearBulkLoad };
    uint32_t site = ptx::kNone;
    ThreadId who;
    analysis::Access access = analysis::Access::kNone;
    Copy copy = Copy::kNone;
    bool lacks_acquire = false;  // it has read a flag or taken a lock, with no fence since
  };
  Kind kind = Kind::kRace;
  Party first, second;  // in the order in which they ran
  ptx::Space space = ptx::Space::kGlobal;
  uint64_t address = 0, size_bytes = 0, object_base = 0, object_bytes = 0;
  std::string_view object_name;  // of a variable, as in the PTX
  uint32_t mask = 0;             // that `second` passed to a warp primitive
  uint32_t use_location = ptx::kNone;
  OriginId origin = 0;               // of unwritten bytes that a kernel has stored: the load that it got them from
  bool in_heap = false;              // the object is from malloc or new in a kernel
  bool updates_one_element = false;  // each thread reads it and writes it back
  Reach reach = Reach::kWarp;
  PipelineGap pipeline_gap = PipelineGap::kUnknown;
  uint32_t groups_left = 0, newer_groups = 0;  // at the reader's last wait: in flight, and after that of the copy
  std::string_view unread_index;       // such as "threadIdx.y": all that tells the threads apart, and never read
  std::string_view refused_exemption;  // the id of one that would apply without --strict
  // Of a struct's member: how far `address` lies past the first unwritten element that its line has loaded.
  uint32_t member_bytes = 0;

  bool is_race() const { return kind <= Kind::kLockstep; }
  bool is_only_a_warning() const { return kind >= Kind::kUnfencedPayload && kind <= Kind::kLockstep; }
  bool is_divergence() const { return kind >= Kind::kExitBeforeBarrier && kind <= Kind::kDifferentPrimitives; }
};

}  // namespace cuvet::device
