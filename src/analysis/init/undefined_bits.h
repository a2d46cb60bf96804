// Which bits of a function's registers are undefined, if some bits of one loaded value are.
//
// These are Memcheck's rules (Seward and Nethercote, "Using Valgrind to detect undefined value errors with
// bit-precision", USENIX 2005), applied to the code and not to a run. A device then need only carry one bit for each
// value, and can ask here when that bit is set. Masks, shifts and packing by constants are exact, so a field that is
// loaded along with its struct's padding is defined. The analysis joins all the definitions of a register.
#pragma once

#include <cstdint>
#include <unordered_map>

#include "analysis/def_use.h"
#include "analysis/init/handling.h"

namespace cuvet::analysis {

struct UndefinedBits {
  uint64_t certain = 0;
  // Undefined unless a value that is known only at run time hides them, as the other operand of an `and` may.
  uint64_t doubtful = 0;
  Handling handling = Handling::kCopied;
  bool is_field_update = false;  // some of the undefined bits have been set or cleared, as in a store to a bit field
  // Where both hold, a device's one bit may be set though the value is defined: in `low + (valid ? high : 0)`, say.
  bool is_optional = false;       // a select or a branch may have left the undefined bits out
  bool has_defined_part = false;  // defined bits of the loaded value went into it

  uint64_t any() const { return certain | doubtful; }
  void join(const UndefinedBits& other);
  bool operator==(const UndefinedBits&) const = default;
};

constexpr uint64_t low_bits(unsigned count) { return count >= 64 ? UINT64_MAX : (uint64_t{1} << count) - 1; }

// Its results come from its operands alone, so that undefined bits pass through it and do no harm there.
bool only_computes(const ptx::Instruction& instruction);

class UndefinedFlow {
 public:
  // `bits` of the register `reg` are undefined.
  UndefinedFlow(const DefUse& def_use, uint32_t reg, uint64_t bits);

  // One step of that: what is undefined in part `part` of the instruction's result, if `bits` of `reg` are.
  static UndefinedBits through(const DefUse& def_use, const ptx::Instruction& instruction, size_t part, uint32_t reg,
                               const UndefinedBits& bits);

  // Of the registers in the operand, joined.
  UndefinedBits of(const ptx::Operand& operand) const;
  // False if the bits are dropped before they reach anything but arithmetic.
  bool has_effect() const { return has_effect_; }

 private:
  UndefinedFlow() = default;

  std::unordered_map<uint32_t, UndefinedBits> registers_;
  bool has_effect_ = false;
};

}  // namespace cuvet::analysis
