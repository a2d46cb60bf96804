// Cuts a kernel into runs of straight-line code, and works out the steps by which poison is followed through each.
#pragma once

#include <cstdint>
#include <set>
#include <vector>

#include "analysis/kernel.h"
#include "gpu/rewrite/unwritten/abi.h"
#include "gpu/rewrite/unwritten/checks.h"

namespace cuvet::gpu::unwritten {

// A value that the steps need. They are taken after the run, so it must live until then.
struct Capture {
  enum class Kind : uint8_t { kValue, kGenericShared, kArray };
  Kind kind = Kind::kValue;
  ptx::Operand operand;
  uint32_t position = 0;  // it is the value before this instruction
  bool is_overwritten = false;
};

// An access through a pointer parameter.
struct GlobalAccess {
  uint8_t address = 0, condition = Step::kNone, parameter = 0;
  int64_t offset_bytes = 0;
  uint32_t size_bytes = 0;
  bool tests = false, marks = false, writes = false;
};

struct Run {
  uint32_t first = 0, end = 0;
  bool is_shuffle = false;
  std::vector<Step> steps;
  std::vector<Capture> captures, conditions;
  std::vector<GlobalAccess> accesses;
  // The accesses to shared memory whose values are compared with the pattern.
  std::vector<uint32_t> compared;
  uint64_t live_slots = 0;
};

struct Plan {
  std::vector<Run> runs;            // by position. Only a run that is empty ends where the next begins
  std::set<analysis::Root> arrays;  // in shared memory: those that must start with the pattern
  uint32_t slots = 0;
  bool needs_two_words = false;
};

// Whether the shadow can be set for the store or atomic at this site.
bool can_mark(const analysis::Kernel& kernel, const analysis::Site& site, const ptx::Instruction& instruction);

// `entry` is the kernel's, as the earlier passes have left it. Adds the uses to `checks`.
Plan plan_runs(const analysis::Kernel& kernel, const ptx::Function& entry, Checks& checks);

}  // namespace cuvet::gpu::unwritten
