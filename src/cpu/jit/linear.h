// The integer instructions that addresses are made of, all in one shape: term * factor + addend.
#pragma once

#include <optional>

#include "cpu/jit/flow.h"

namespace cuvet::cpu {

struct Linear {
  const ptx::Operand* result = nullptr;
  const ptx::Operand* term = nullptr;
  const ptx::Operand* factor = nullptr;  // if it is not `constant_factor`
  const ptx::Operand* addend = nullptr;
  int64_t constant_factor = 1, constant_addend = 0;
  bool subtracts = false;
  unsigned bits = 32, term_bits = 32;  // a narrower term is extended first, and a wider one truncated
  bool is_signed = false;
};

std::optional<Linear> as_linear(const Flow& flow, const ptx::Instruction& instruction);

}  // namespace cuvet::cpu
