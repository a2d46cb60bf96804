// Range analysis: the values that an integer can have, so that `tile[threadIdx.x]`, `bins[x & 255]` or the stage of a
// pipeline needs no test at all.
//
// Each definition gets an interval, which grows to a fixed point. A `selp` narrows what its `setp` has compared, which
// bounds a counter that wraps around. Branches narrow nothing, so the counter of an ordinary loop is unknown.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "analysis/def_use.h"
#include "analysis/dim3.h"
#include "analysis/kernel.h"

namespace cuvet::analysis {

// A matrix descriptor holds an address in shared memory in its lowest bits, in these units.
inline constexpr int kDescriptorUnitBits = 4, kDescriptorFieldBits = 14;

// The value is what `base` says plus a number from `lowest` to `highest`, read as signed.
struct ValueRange {
  enum class Base : uint8_t {
    kZero,
    kAddress,     // of `array`, in the shared space
    kOwnAddress,  // the same without the bits that name the block
    kUnits,       // these two: those in a descriptor's units
    kOwnUnits,
  };
  int64_t lowest = 0, highest = 0;
  unsigned zero_bits = 0;  // how many low bits of the number are always zero
  Base base = Base::kZero;
  Root array;

  bool operator==(const ValueRange&) const = default;
};

class Ranges {
 public:
  // `block` is the shape of the thread block in every launch, if that is known. `def_use` must outlive it.
  Ranges(const Kernel& kernel, const DefUse& def_use, std::optional<Dim3> block);

  // Of a register, a literal or a shared array, or of an address made of one, as read at `position`.
  std::optional<ValueRange> of(const ptx::Operand& operand, uint32_t position) const;

 private:
  class Evaluator;
  struct Fact {
    std::optional<ValueRange> range;
    uint8_t changes = 0;  // 0 until a definition has been evaluated

    bool widen(const std::optional<ValueRange>& other);
  };
  // The positions that jump to one label.
  struct Sources {
    uint32_t first = UINT32_MAX, last = 0;
  };

  uint32_t latest_definition(uint32_t reg, uint32_t position) const;

  const Kernel& kernel_;
  const DefUse& def_use_;
  std::optional<Dim3> block_;
  std::map<uint32_t, Sources> targets_;  // by position
  std::vector<Fact> by_position_, by_register_;
};

}  // namespace cuvet::analysis
