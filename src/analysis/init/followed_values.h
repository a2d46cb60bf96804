// Which registers a device can follow with one flag each, such that a flag that is set proves bits undefined.
//
// The CPU device sets its flags freely, and asks UndefinedFlow what they mean once one reaches a use. A GPU cannot ask
// while it runs, so here the same rules are applied beforehand, to all loads at once. A value is let go wherever they
// leave a doubt, and then counts as defined.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "analysis/init/undefined_bits.h"

namespace cuvet::analysis {

// The registers or sinks that an instruction writes, each of which is a part of its first operand.
std::span<const ptx::Operand> result_parts(const ptx::Instruction& instruction);

class FollowedValues {
 public:
  // What an instruction does to the flags of its results.
  enum class Role : uint8_t {
    kComputes,        // as only_computes() says
    kLoads,           // it sets the flag of each element that is unwritten as a whole
    kShuffles,        // it takes another lane's flag
    kShufflesAbsent,  // the same, and sets it if that lane is absent
    kClears,
    kIgnores,  // it cannot even clear them, so its results are followed nowhere
  };

  // The registers whose flags go into that of one result.
  struct Inputs {
    std::vector<uint32_t> registers;
    bool needs_all = false;  // they fill different bits, so one alone proves nothing
    UndefinedBits result;
  };

  // There is a role for each instruction of the function. `def_use` must outlive this.
  FollowedValues(const DefUse& def_use, std::vector<Role> roles);

  // What is certain if the operand's flag is set. No bit is, if it is not followed.
  UndefinedBits of(const ptx::Operand& operand) const;
  Inputs inputs_of(uint32_t position, size_t part) const;

  // Whether the register's value is wrong, wherever it goes, if any one of its `bytes` bytes is undefined.
  bool needs_every_byte(uint32_t reg, unsigned bytes) const;

 private:
  bool narrow(uint32_t reg, const UndefinedBits& bits);
  bool keeps_every_byte(uint32_t reg, unsigned bytes, unsigned steps) const;

  const DefUse& def_use_;
  const std::vector<Role> roles_;
  std::vector<UndefinedBits> bits_;  // by register
  std::vector<bool> is_let_go_;
};

}  // namespace cuvet::analysis
