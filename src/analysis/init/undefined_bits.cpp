#include "analysis/init/undefined_bits.h"

#include <algorithm>
#include <optional>
#include <span>
#include <vector>

#include "analysis/effects.h"

namespace cuvet::analysis {
namespace {

using ptx::Mod;
using ptx::Op;
using ptx::Operand;

constexpr uint64_t shifted_left(uint64_t bits, uint64_t count) { return count >= 64 ? 0 : bits << count; }
constexpr uint64_t shifted_right(uint64_t bits, uint64_t count) { return count >= 64 ? 0 : bits >> count; }
// Of a number of `width` bits that is widened.
constexpr uint64_t extended(uint64_t bits, unsigned width, bool is_signed) {
  return is_signed && width != 0 && (shifted_right(bits, width - 1) & 1) != 0 ? bits | ~low_bits(width)
                                                                              : bits & low_bits(width);
}

// Applies `move` to both sets of bits.
UndefinedBits moved(UndefinedBits bits, Handling handling, auto move) {
  bits.certain = move(bits.certain);
  bits.doubtful = move(bits.doubtful);
  bits.handling = std::max(bits.handling, handling);
  return bits.any() != 0 ? bits : UndefinedBits{};
}

// Taking a value apart and putting it together again is how a compiler copies a struct.
UndefinedBits as_part_of_copy(UndefinedBits bits) {
  if (bits.handling == Handling::kRearranged) bits.handling = Handling::kCopied;
  return bits;
}

UndefinedBits in_doubt(UndefinedBits bits) {
  bits.doubtful |= bits.certain;
  bits.certain = 0;
  return bits;
}

UndefinedBits joined(UndefinedBits one, const UndefinedBits& other) {
  one.join(other);
  return one;
}

// The rule of one instruction, given what is known of its inputs.
class BitRule {
 public:
  BitRule(const DefUse& def_use, const UndefinedFlow& flow, const ptx::Instruction& instruction)
      : def_use_(def_use), flow_(flow), instruction_(instruction), width_(ptx::bits_of(instruction.type())) {}

  // Of the register that is part `part` of the first operand.
  UndefinedBits result(size_t part) const {
    const bool is_integer = !ptx::is_float(instruction_.type());
    switch (instruction_.opcode) {
      case Op::kMov:
        return of_move(part);
      case Op::kCvta:
        return input(1);
      case Op::kCvt:
        return of_conversion();
      case Op::kSelp:
        return joined(joined(input(1), input(2)), spread(input(3)));
      case Op::kAnd:
      case Op::kOr:
        return instruction_.type() == ptx::Type::kPred ? spread(inputs()) : joined(of_mask(1, 2), of_mask(2, 1));
      case Op::kXor:
      case Op::kNot:
        return moved(inputs(), Handling::kComputed, [](uint64_t bits) { return bits; });
      case Op::kShl:
      case Op::kShr:
        return of_shift();
      case Op::kBfe:
        return of_extraction();
      case Op::kBfi:
        return of_insertion();
      case Op::kPrmt:
        return of_permutation();
      case Op::kLop3:
      case Op::kShf:
      case Op::kSlct:
        return in_doubt(spread(inputs()));
      case Op::kSet:
      case Op::kSetp:
        if (instruction_.operands.size() > 3) return in_doubt(spread(inputs()));
        break;
      case Op::kAdd:
      case Op::kSub:
      case Op::kNeg:
      case Op::kMul:
      case Op::kMad:
        if (is_integer && !instruction_.has_any(Mod::kHi, Mod::kWide, Mod::kSat) && width_ != 0)
          return moved(inputs(), Handling::kComputed, [](uint64_t bits) { return bits | (0 - bits); });
        break;
      default:
        break;
    }
    return of_arithmetic();
  }

  UndefinedBits inputs() const {
    UndefinedBits all;
    for (size_t i = 1; i < instruction_.operands.size(); ++i) all.join(input(i));
    return all;
  }

 private:
  UndefinedBits input(size_t index) const {
    return index < instruction_.operands.size() ? flow_.of(instruction_.operands[index]) : UndefinedBits{};
  }

  std::optional<uint64_t> constant(size_t index) const {
    if (index >= instruction_.operands.size()) return std::nullopt;
    const Operand& origin = def_use_.origin_of(instruction_.operands[index]);
    return origin.kind == Operand::Kind::kInteger ? std::optional<uint64_t>(origin.value) : std::nullopt;
  }

  // Any undefined bit makes all of the result undefined.
  static UndefinedBits spread(const UndefinedBits& bits) {
    return moved(bits, Handling::kComputed, [](uint64_t some) { return some != 0 ? UINT64_MAX : 0; });
  }

  // For an instruction that may pick only the defined bits of a value that has both.
  UndefinedBits spread_if_whole(const UndefinedBits& bits) const {
    return (~bits.certain & low_bits(width_)) == 0 ? spread(bits) : in_doubt(spread(bits));
  }

  UndefinedBits of_arithmetic() const {
    if (instruction_.has_any(Mod::kF16x2, Mod::kBf16x2, Mod::kU16x2, Mod::kS16x2))
      return moved(inputs(), Handling::kComputed, [](uint64_t bits) -> uint64_t {
        return ((bits & 0xffff) != 0 ? 0xffff : 0) | ((bits & 0xffff0000) != 0 ? 0xffff0000 : 0);
      });
    const bool has_packed_inputs = instruction_.is(Op::kDp2a, Op::kDp4a, Op::kSzext) ||
                                   (instruction_.opcode >= Op::kVabsdiff && instruction_.opcode <= Op::kVsub4);
    return has_packed_inputs ? spread_if_whole(inputs()) : spread(inputs());
  }

  UndefinedBits of_move(size_t part) const {
    const Operand &to = instruction_.operands[0], &from = instruction_.operands[1];
    if (to.kind != Operand::Kind::kVector && from.kind != Operand::Kind::kVector) return input(1);
    if (width_ > 64) return spread_if_whole(to.kind == Operand::Kind::kVector ? input(1) : in_doubt(input(1)));
    if (to.kind == Operand::Kind::kVector) {
      const unsigned each = width_ / to.parts.size();
      return moved(input(1), Handling::kCopied, [&](uint64_t bits) { return bits >> part * each & low_bits(each); });
    }
    const unsigned each = width_ / from.parts.size();
    UndefinedBits packed;
    for (size_t i = 0; i < from.parts.size(); ++i)
      packed.join(moved(flow_.of(from.parts[i]), Handling::kCopied,
                        [&](uint64_t bits) { return (bits & low_bits(each)) << i * each; }));
    return as_part_of_copy(packed);
  }

  UndefinedBits of_conversion() const {
    const std::vector<ptx::Type>& types = instruction_.types;
    if (instruction_.operands.size() > 2) {
      if (!instruction_.has_any(Mod::kF16x2, Mod::kBf16x2)) return in_doubt(spread(inputs()));
      const auto half = [&](size_t index, uint64_t place) {
        return moved(spread(input(index)), Handling::kComputed, [&](uint64_t bits) { return bits & place; });
      };
      return joined(half(1, 0xffff0000), half(2, 0xffff));
    }
    if (types.size() != 2) return spread_if_whole(input(1));
    const unsigned from_width = ptx::bits_of(types[1]);
    const UndefinedBits source = moved(input(1), Handling::kCopied, [&](uint64_t bits) {
      return extended(bits, from_width, ptx::is_signed(types[1]));
    });
    if (ptx::is_float(types[0]) || ptx::is_float(types[1]) || instruction_.has(Mod::kSat)) return spread(source);
    const UndefinedBits converted = moved(
        source, Handling::kCopied, [&](uint64_t bits) { return extended(bits, width_, ptx::is_signed(types[0])); });
    return width_ < from_width ? as_part_of_copy(converted) : converted;
  }

  bool is_also_masked(const Operand& value) const {
    return std::ranges::any_of(def_use_.uses(value.index),
                               [&](uint32_t position) { return def_use_.function().body[position].is(Op::kAnd); });
  }

  UndefinedBits of_mask(size_t index, size_t other) const {
    const UndefinedBits value = input(index);
    if (value.any() == 0) return {};
    const bool is_and = instruction_.is(Op::kAnd);
    if (const std::optional<uint64_t> mask = constant(other)) {
      const uint64_t kept = is_and ? *mask : ~*mask;
      UndefinedBits rest = moved(value, Handling::kRearranged, [&](uint64_t bits) { return bits & kept; });
      rest.is_field_update |= rest.any() != 0 && rest.any() != value.any();
      return rest;
    }
    // Code that writes a word bit by bit clears bits too. Code that only sets them relies on a cleared word.
    if (!is_and && (~value.certain & low_bits(width_)) == 0 && !is_also_masked(instruction_.operands[index]))
      return spread(value);
    return as_part_of_copy(in_doubt(value));
  }

  UndefinedBits of_shift() const {
    const std::optional<uint64_t> count = constant(2);
    if (!count) return joined(input(1).any() != 0 ? spread_if_whole(input(1)) : UndefinedBits{}, spread(input(2)));
    return moved(input(1), Handling::kRearranged, [&](uint64_t bits) {
      if (instruction_.is(Op::kShl)) return shifted_left(bits, *count);
      const auto steps = static_cast<unsigned>(std::min<uint64_t>(*count, width_ - 1));
      const bool is_signed = ptx::is_signed(instruction_.type());
      return extended(shifted_right(bits & low_bits(width_), is_signed ? steps : *count), width_ - steps, is_signed);
    });
  }

  UndefinedBits of_extraction() const {
    const std::optional<uint64_t> start = constant(2), length = constant(3);
    if (!start || !length) return spread_if_whole(inputs());
    return moved(input(1), Handling::kRearranged, [&](uint64_t bits) {
      return extended(shifted_right(bits, *start & 0xff), *length & 0xff, ptx::is_signed(instruction_.type()));
    });
  }

  UndefinedBits of_insertion() const {
    const std::optional<uint64_t> start = constant(3), length = constant(4);
    if (!start || !length) return in_doubt(spread(inputs()));
    const uint64_t field = shifted_left(low_bits(*length & 0xff), *start & 0xff);
    UndefinedBits rest = moved(input(2), Handling::kCopied, [&](uint64_t bits) { return bits & ~field; });
    rest.is_field_update |= rest.any() != 0 && rest.any() != input(2).any();
    return joined(rest, as_part_of_copy(moved(input(1), Handling::kCopied, [&](uint64_t bits) {
                    return shifted_left(bits, *start & 0xff) & field;
                  })));
  }

  UndefinedBits of_permutation() const {
    const std::optional<uint64_t> selector = constant(3);
    if (!selector || instruction_.modifiers.size() > 1) return in_doubt(spread(inputs()));
    const auto picked_from = [&](unsigned source) {
      return moved(input(1 + source), Handling::kCopied, [&](uint64_t bits) {
        uint64_t picked = 0;
        for (unsigned byte = 0; byte < 4; ++byte) {
          const unsigned choice = *selector >> 4 * byte & 0xf;
          if ((choice >> 2 & 1) != source) continue;
          const uint64_t chosen = bits >> 8 * (choice & 3) & 0xff;
          const bool copies_sign = (choice & 8) != 0;
          picked |= (copies_sign ? (chosen >> 7) * 0xff : chosen) << 8 * byte;
        }
        return picked;
      });
    };
    return as_part_of_copy(joined(picked_from(0), picked_from(1)));
  }

  const DefUse& def_use_;
  const UndefinedFlow& flow_;
  const ptx::Instruction& instruction_;
  const unsigned width_;
};

}  // namespace

bool only_computes(const ptx::Instruction& instruction) {
  return instruction.operands.size() > 1 && writes_first_operand(instruction) &&
         (is_pure(instruction) || instruction.has(Mod::kCc) || instruction.is(Op::kAddc, Op::kSubc, Op::kMadc)) &&
         !instruction.is(Op::kLd, Op::kLdu);
}

void UndefinedBits::join(const UndefinedBits& other) {
  is_optional |= other.is_optional;
  has_defined_part |= other.has_defined_part;
  if (other.any() == 0) return;
  certain |= other.certain;
  doubtful |= other.doubtful;
  handling = std::max(handling, other.handling);
  is_field_update |= other.is_field_update;
}

UndefinedFlow::UndefinedFlow(const DefUse& def_use, uint32_t reg, uint64_t bits) {
  const ptx::Function& function = def_use.function();
  std::vector<uint32_t> pending;
  const auto add = [&](uint32_t written, const UndefinedBits& found, const UndefinedBits& inputs) {
    const uint64_t held = low_bits(ptx::bits_of(function.registers[written].type));
    UndefinedBits fitting = moved(found, Handling::kCopied, [&](uint64_t some) { return some & held; });
    fitting.is_optional = fitting.any() != 0 && (inputs.is_optional || def_use.definitions(written).size() > 1);
    fitting.has_defined_part = inputs.has_defined_part || fitting.any() == 0;
    UndefinedBits& known = registers_[written];
    const UndefinedBits before = known;
    known.join(fitting);
    if (known != before) pending.push_back(written);
  };
  add(reg, {.certain = bits}, {});
  while (!pending.empty()) {
    const uint32_t changed = pending.back();
    pending.pop_back();
    for (const uint32_t position : def_use.uses(changed)) {
      const ptx::Instruction& instruction = function.body[position];
      if (!only_computes(instruction)) {
        has_effect_ |= registers_[changed].any() != 0;
        continue;
      }
      const BitRule rule(def_use, *this, instruction);
      UndefinedBits inputs = rule.inputs();
      inputs.is_optional |= instruction.guard || instruction.is(Op::kSelp) || instruction.type() == ptx::Type::kPred;
      const Operand& first = instruction.operands[0];
      const std::span<const Operand> results = first.parts.empty() ? std::span(&first, 1) : std::span(first.parts);
      for (size_t part = 0; part < results.size(); ++part)
        if (results[part].kind == Operand::Kind::kReg) add(results[part].index, rule.result(part), inputs);
    }
  }
}

UndefinedBits UndefinedFlow::through(const DefUse& def_use, const ptx::Instruction& instruction, size_t part,
                                     uint32_t reg, const UndefinedBits& bits) {
  UndefinedFlow flow;
  flow.registers_[reg] = bits;
  return BitRule(def_use, flow, instruction).result(part);
}

UndefinedBits UndefinedFlow::of(const Operand& operand) const {
  UndefinedBits bits;
  if (operand.kind == Operand::Kind::kReg)
    if (const auto found = registers_.find(operand.index); found != registers_.end()) bits = found->second;
  for (const Operand& part : operand.parts) bits.join(of(part));
  return bits;
}

}  // namespace cuvet::analysis
