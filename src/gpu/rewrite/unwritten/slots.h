// Gives the registers that may hold poison their slots, so that those which are never alive at once share one.
#pragma once

#include <cstdint>
#include <vector>

#include "analysis/def_use.h"

namespace cuvet::gpu::unwritten {

class Slots {
 public:
  static constexpr uint32_t kMost = 48;

  // `wanted` is by register.
  Slots(const analysis::DefUse& def_use, const std::vector<bool>& wanted);

  // Step::kNone if it has none.
  uint8_t of(uint32_t reg) const;
  uint32_t count() const { return static_cast<uint32_t>(lives_.size()); }
  bool has_too_few() const { return has_too_few_; }
  // A bit for each slot that is alive just before the instruction.
  uint64_t live_at(uint32_t position) const;

 private:
  struct Life {
    uint32_t first = 0, last = 0;
  };

  std::vector<uint8_t> slots_;            // by register
  std::vector<std::vector<Life>> lives_;  // by slot, rising
  bool has_too_few_ = false;
};

}  // namespace cuvet::gpu::unwritten
