// The slice of some sites, as a program of a few kinds of integer steps. run_address_program() runs it.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "analysis/forecast/dependence.h"
#include "analysis/forecast/thread_box.h"
#include "analysis/kernel.h"

namespace cuvet::analysis {

struct AddressProgram {
  // The first registers are threadIdx, blockIdx, blockDim and gridDim, and then one that is never known.
  static constexpr uint32_t kThreadIndex = 0, kBlockIndex = 3, kBlockExtent = 6, kGridExtent = 9, kUnknown = 12;
  // An operand with this bit is an index in `constants`.
  static constexpr uint32_t kConstantBit = 1U << 31;

  struct Step {
    enum class Kind : uint8_t {
      kCopy,
      kParameter,  // `bits` of the parameter block at `number`
      kVariable,   // the address of the module's variable `number`
      kAdd,
      kSubtract,
      kMultiply,
      kExtend,  // the integer that the low `bits` stand for; the kinds below take only such operands
      kMultiplyExactly,
      kShiftLeft,
      kShiftRight,
      kDivide,
      kAnd,
      kIsLess,
      kIsEqual,
      kIsFloatLess,  // these two: false if either is not a number
      kIsFloatEqual,
      kSelect,  // c ? a : b
      kAccess,  // b bytes at a, by the `number`th of `sites`
      kJump,    // to `target`
      kBranch,  // the same if a; either way it comes to `join`
    };
    Kind kind = Kind::kCopy;
    uint8_t bits = 0;
    bool is_signed = false;
    uint32_t result = ptx::kNone, a = kUnknown, b = kUnknown, c = kUnknown;
    uint32_t number = 0, target = 0, join = 0;  // a thread ends when it comes past the last step
  };

  std::vector<Step> steps;
  std::vector<BoxValue> constants;
  std::vector<uint32_t> sites;
  uint32_t register_count = kUnknown + 1;
};

// The sites must be in the kernel's entry function, of which `dependence` is.
AddressProgram make_address_program(const Kernel& kernel, const Dependence& dependence,
                                    std::span<const uint32_t> sites);

}  // namespace cuvet::analysis
