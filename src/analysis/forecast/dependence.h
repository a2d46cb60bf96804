// The program slice of some accesses: the instructions and branches that decide whether they run, and where they point.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "analysis/control_flow.h"
#include "analysis/def_use.h"

namespace cuvet::analysis {

class Dependence {
 public:
  // The function must outlive it.
  explicit Dependence(const ptx::Function& function);

  const ControlFlow& flow() const { return flow_; }
  // Where the paths from a basic block first meet again, its immediate post-dominator; or kExit.
  uint32_t join_of(uint32_t block) const { return joins_[block] == joins_.size() - 1 ? kExit : joins_[block]; }

  struct Slice {
    std::vector<bool> instructions;  // by position
    std::vector<bool> branches;      // by basic block
  };
  // An instruction that the slice starts from, and the operands of it that matter.
  struct Seed {
    uint32_t position;
    std::vector<ptx::Operand> operands;
  };
  // It ends at an instruction that `is_followed` rejects, whose result counts as not known.
  Slice slice(std::span<const Seed> seeds, bool (*is_followed)(const ptx::Instruction&)) const;

 private:
  void find_joins();

  const ptx::Function& function_;
  ControlFlow flow_;
  DefUse def_use_;
  std::vector<uint32_t> joins_;                  // by basic block, and then for the exit
  std::vector<std::vector<uint32_t>> deciders_;  // by basic block: those whose branches it is control dependent on
};

}  // namespace cuvet::analysis
