#include "analysis/init/followed_values.h"

#include <algorithm>
#include <utility>

#include "analysis/effects.h"

namespace cuvet::analysis {
namespace {

using ptx::Op;
using ptx::Operand;

// What holds whichever of the two it is.
UndefinedBits in_either(const UndefinedBits& one, const UndefinedBits& other) {
  return {.certain = one.certain & other.certain,
          .handling = std::min(one.handling, other.handling),
          .is_field_update = one.is_field_update || other.is_field_update};
}

UndefinedBits bits_of_load(const ptx::Instruction& load) {
  return {.certain = ptx::is_signed(load.type()) ? UINT64_MAX : low_bits(ptx::bits_of(load.type()))};
}

}  // namespace

std::span<const Operand> result_parts(const ptx::Instruction& instruction) {
  if (!writes_first_operand(instruction)) return {};
  const Operand& first = instruction.operands[0];
  return first.parts.empty() ? std::span(&first, 1) : std::span(first.parts);
}

FollowedValues::FollowedValues(const DefUse& def_use, std::vector<Role> roles)
    : def_use_(def_use),
      roles_(std::move(roles)),
      bits_(def_use.function().registers.size()),
      is_let_go_(bits_.size()) {
  const ptx::Function& function = def_use.function();
  for (uint32_t position = 0; position < function.body.size(); position++)
    for_each_written(function.body[position], [&](uint32_t reg) {
      if (roles_[position] == Role::kIgnores || ptx::bits_of(function.registers[reg].type) > 64) is_let_go_[reg] = true;
    });
  def_use.propagate([&](const ptx::Instruction& instruction, uint32_t written) {
    const std::span<const Operand> parts = result_parts(instruction);
    const auto part = std::ranges::find_if(
        parts, [&](const Operand& one) { return one.kind == Operand::Kind::kReg && one.index == written; });
    return part != parts.end() && !is_let_go_[written] &&
           narrow(written, inputs_of(&instruction - function.body.data(), part - parts.begin()).result);
  });
}

bool FollowedValues::narrow(uint32_t reg, const UndefinedBits& bits) {
  if (bits.certain == 0) return false;
  const UndefinedBits before = bits_[reg];
  bits_[reg] = in_either(before.certain == 0 ? bits : before, bits);
  is_let_go_[reg] = bits_[reg].certain == 0;
  return bits_[reg] != before;
}

UndefinedBits FollowedValues::of(const Operand& operand) const {
  return operand.kind == Operand::Kind::kReg && operand.index < bits_.size() ? bits_[operand.index] : UndefinedBits{};
}

FollowedValues::Inputs FollowedValues::inputs_of(uint32_t position, size_t part) const {
  const ptx::Instruction& instruction = def_use_.function().body[position];
  const Operand& result = result_parts(instruction)[part];
  if (result.kind != Operand::Kind::kReg) return {};
  const uint64_t held = low_bits(ptx::bits_of(def_use_.function().registers[result.index].type));
  const Role role = roles_[position];
  Inputs inputs;
  if (role == Role::kLoads) {
    inputs.result = {.certain = bits_of_load(instruction).certain & held};
  } else if ((role == Role::kShuffles || role == Role::kShufflesAbsent) && part == 0) {
    inputs.result = of(instruction.operands[1]);
    if (inputs.result.certain != 0)
      inputs.registers.push_back(instruction.operands[1].index);
    else if (role == Role::kShufflesAbsent)
      inputs.result = {.certain = held};
  }
  if (role != Role::kComputes) return inputs;
  uint64_t all_together = 0;
  for (const Operand& operand : std::span(instruction.operands).subspan(1))
    ptx::walk(operand, [&](const Operand& input) {
      if (of(input).certain == 0 || std::ranges::count(inputs.registers, input.index) != 0) return;
      UndefinedBits bits = UndefinedFlow::through(def_use_, instruction, part, input.index, of(input));
      bits.certain &= held;
      if (bits.certain == 0) return;
      inputs.result = in_either(inputs.registers.empty() ? bits : inputs.result, bits);
      inputs.registers.push_back(input.index);
      all_together |= bits.certain;
    });
  if (inputs.result.certain != 0 || inputs.registers.empty()) return inputs;
  if (instruction.is(Op::kSelp)) return {};
  inputs.needs_all = true;
  inputs.result.certain = all_together;
  return inputs;
}

bool FollowedValues::needs_every_byte(uint32_t reg, unsigned bytes) const {
  return bytes > 1 && keeps_every_byte(reg, bytes, 0);
}

// Each use spoils its whole result, or does arithmetic that loses no byte and whose result is stored at full width.
bool FollowedValues::keeps_every_byte(uint32_t reg, unsigned bytes, unsigned steps) const {
  constexpr unsigned kMostSteps = 4;
  const uint64_t top_byte = uint64_t{0xff} << 8 * (bytes - 1);
  return std::ranges::all_of(def_use_.uses(reg), [&](uint32_t position) {
    const ptx::Instruction& use = def_use_.function().body[position];
    if (use.is(Op::kSt)) return steps != 0 && ptx::bits_of(use.type()) == 8 * bytes;
    const std::span<const Operand> results = result_parts(use);
    if (roles_[position] != Role::kComputes || results.size() != 1 || results[0].kind != Operand::Kind::kReg)
      return false;
    const auto from = [&](uint64_t bits) { return UndefinedFlow::through(def_use_, use, 0, reg, {.certain = bits}); };
    const uint64_t held = low_bits(ptx::bits_of(def_use_.function().registers[results[0].index].type));
    if ((from(0xff).certain & from(top_byte).certain & held) == held) return true;
    return steps < kMostSteps && use.is(Op::kAdd, Op::kSub, Op::kNeg, Op::kMul, Op::kMad, Op::kShl) &&
           (from(top_byte).certain & top_byte) != 0 && keeps_every_byte(results[0].index, bytes, steps + 1);
  });
}

}  // namespace cuvet::analysis
