#include "analysis/ranges.h"

#include <algorithm>
#include <bit>
#include <initializer_list>

#include "analysis/linear.h"

namespace cuvet::analysis {
namespace {

using ptx::Instruction;
using ptx::Operand;
using MaybeRange = std::optional<ValueRange>;
using RangeBase = ValueRange::Base;

// A range that has grown this often is taken to grow forever.
constexpr uint8_t kMostRangeChanges = 20;
constexpr int kMostLabelsPassed = 16;
constexpr unsigned kAllZeroBits = 63;
constexpr int64_t kFieldMask = (int64_t{1} << kDescriptorFieldBits) - 1;
constexpr int64_t kOwnAddressMask = (int64_t{1} << (kDescriptorFieldBits + kDescriptorUnitBits)) - 1;

ValueRange exactly(int64_t value) {
  return {value, value, std::min<unsigned>(std::countr_zero(static_cast<uint64_t>(value)), kAllZeroBits)};
}

bool is_number(const MaybeRange& range) { return range && range->base == RangeBase::kZero; }
bool is_natural(const MaybeRange& range) { return is_number(range) && range->lowest >= 0; }
bool is_constant(const MaybeRange& range) { return is_number(range) && range->lowest == range->highest; }

MaybeRange joined(const MaybeRange& one, const MaybeRange& other) {
  if (!one || !other || one->base != other->base || one->array != other->array) return std::nullopt;
  return ValueRange{std::min(one->lowest, other->lowest), std::max(one->highest, other->highest),
                    std::min(one->zero_bits, other->zero_bits), one->base, one->array};
}

// Nothing is ever taken from a descriptor, so it cannot borrow from its other fields.
MaybeRange sum_of(MaybeRange one, MaybeRange other) {
  if (is_number(one)) std::swap(one, other);
  if (!one || !is_number(other) || (one->base == RangeBase::kOwnUnits && other->lowest < 0) ||
      __builtin_add_overflow(one->lowest, other->lowest, &one->lowest) ||
      __builtin_add_overflow(one->highest, other->highest, &one->highest))
    return std::nullopt;
  one->zero_bits = std::min(one->zero_bits, other->zero_bits);
  return one;
}

MaybeRange product_of(const MaybeRange& one, const MaybeRange& other) {
  if (other == exactly(1)) return one;
  if (!is_number(one) || !is_number(other)) return std::nullopt;
  ValueRange product{INT64_MAX, INT64_MIN, std::min(one->zero_bits + other->zero_bits, kAllZeroBits)};
  for (const int64_t left : {one->lowest, one->highest}) {
    for (const int64_t right : {other->lowest, other->highest}) {
      int64_t corner = 0;
      if (__builtin_mul_overflow(left, right, &corner)) return std::nullopt;
      product.lowest = std::min(product.lowest, corner);
      product.highest = std::max(product.highest, corner);
    }
  }
  return product;
}

MaybeRange masked(MaybeRange value, MaybeRange mask) {
  if (!is_natural(mask)) std::swap(value, mask);
  if (!is_natural(mask)) return std::nullopt;
  if (value && is_constant(mask) && value->lowest >= 0 && value->highest <= mask->highest) {
    const bool is_address = value->base == RangeBase::kAddress && mask->highest == kOwnAddressMask;
    if (is_address || (value->base == RangeBase::kUnits && mask->highest == kFieldMask)) {
      value->base = is_address ? RangeBase::kOwnAddress : RangeBase::kOwnUnits;
      return value;
    }
  }
  return ValueRange{0, is_natural(value) ? std::min(value->highest, mask->highest) : mask->highest,
                    std::max(is_number(value) ? value->zero_bits : 0, mask->zero_bits)};
}

// Of `or` and `xor`, which give no more than the sum, and set no higher bit than either has.
MaybeRange merged(MaybeRange one, MaybeRange other) {
  if (is_number(one)) std::swap(one, other);
  if (one && one->base == RangeBase::kOwnUnits && is_number(other) && one->lowest >= 0 && one->highest <= kFieldMask &&
      other->zero_bits > kDescriptorFieldBits && is_constant(other))
    return ValueRange{one->lowest + other->lowest, one->highest + other->lowest, 0, one->base, one->array};
  if (!is_natural(one) || !is_natural(other)) return std::nullopt;
  const uint64_t sum = static_cast<uint64_t>(one->highest) + other->highest;
  const uint64_t filled = std::bit_ceil(static_cast<uint64_t>(std::max(one->highest, other->highest)) + 1) - 1;
  const unsigned zero_bits = std::min(one->zero_bits, other->zero_bits);
  return ValueRange{0, static_cast<int64_t>(std::min(sum, filled) >> zero_bits << zero_bits), zero_bits};
}

// The part of `range` for which its comparison with `limit` comes out as `outcome`. It may be empty.
ValueRange narrowed(ValueRange range, const Instruction& comparison, int64_t limit, bool outcome) {
  using enum ptx::Mod;
  if (comparison.has_any(kEq, kNe)) {
    if (comparison.has(kEq) == outcome) return exactly(limit);
    range.lowest += range.lowest == limit;
    range.highest -= range.highest == limit;
    return range;
  }
  if (!ptx::is_signed(comparison.type()) && (range.lowest < 0 || limit < 0)) return range;
  const bool is_below = comparison.has_any(kLt, kLe, kLo, kLs) == outcome;
  const bool is_strict = comparison.has_any(kLt, kGt, kLo, kHi) == outcome;
  if (is_below)
    range.highest = std::min(range.highest, limit - is_strict);
  else
    range.lowest = std::max(range.lowest, limit + is_strict);
  return range;
}

}  // namespace

// The ranges of operands as the instruction at one position reads them.
class Ranges::Evaluator {
 public:
  Evaluator(const Ranges& ranges, uint32_t position)
      : ranges_(ranges), function_(ranges.def_use_.function()), position_(position) {}

  // Whether a register was read whose definitions have not been evaluated yet.
  bool is_early() const { return is_early_; }

  unsigned bits_of(const Operand& operand) const {
    return operand.kind == Operand::Kind::kReg ? ptx::bits_of(function_.registers[operand.index].type) : 64;
  }

  MaybeRange read(const Operand& operand, unsigned bits) {
    if (operand.kind == Operand::Kind::kInteger)
      return exactly(bits == 32 ? static_cast<int32_t>(operand.value) : operand.value);
    if (operand.kind == Operand::Kind::kSpecial) return of_special(operand);
    if (const ptx::Variable* array = array_of(root_of_variable(operand)); array && array->space == ptx::Space::kShared)
      return sum_of(ValueRange{0, 0, kAllZeroBits, RangeBase::kAddress, root_of_variable(operand)},
                    exactly(operand.value));
    if (operand.kind != Operand::Kind::kReg || operand.negated || !operand.name.empty() || operand.value != 0 ||
        bits_of(operand) != bits)
      return std::nullopt;
    const uint32_t latest = ranges_.latest_definition(operand.index, position_);
    const Fact& fact = latest == ptx::kNone ? ranges_.by_register_[operand.index] : ranges_.by_position_[latest];
    is_early_ |= fact.changes == 0;
    return fact.range;
  }

  MaybeRange result() {
    const Instruction& instruction = function_.body[position_];
    const Operand& written = instruction.operands[0];
    const unsigned bits = bits_of(written);
    if (written.kind != Operand::Kind::kReg || (bits != 32 && bits != 64)) return std::nullopt;
    const std::optional<Linear> linear = match_linear(instruction);
    if ((linear ? linear->bits : ptx::bits_of(instruction.type())) != bits) return std::nullopt;
    const MaybeRange range = linear ? of_linear(*linear) : of_other(instruction, bits);
    const int64_t most = is_number(range) ? INT32_MAX : INT32_MAX / 2;
    return range && (bits == 64 || (range->lowest >= -most && range->highest <= most)) ? range : std::nullopt;
  }

 private:
  const ptx::Variable* array_of(const Root& root) const { return variable_of(ranges_.kernel_, function_, root); }

  MaybeRange of_special(const Operand& operand) const {
    const std::optional<Dim3>& block = ranges_.block_;
    if (operand.is(ptx::Special::kLaneid)) return ValueRange{0, 31};
    if (!block || operand.axis == ptx::kNoAxis || !operand.is(ptx::Special::kTid, ptx::Special::kNtid))
      return std::nullopt;
    const int64_t extent = operand.axis == 0 ? block->x : operand.axis == 1 ? block->y : block->z;
    return operand.is(ptx::Special::kNtid) ? exactly(extent) : ValueRange{0, extent - 1};
  }

  MaybeRange of_linear(const Linear& linear) {
    if (!linear.is_on_words() || linear.kind == Linear::Kind::kSpaceConversion) return std::nullopt;
    const auto extended = [&](const Operand& operand) {
      const MaybeRange range = read(operand, linear.term_bits);
      return linear.is_signed || linear.term_bits >= linear.bits || (range && range->lowest >= 0) ? range
                                                                                                  : std::nullopt;
    };
    MaybeRange factor = linear.factor ? MaybeRange() : exactly(linear.constant_factor);
    if (linear.shifts) {
      if (const MaybeRange count = read(*linear.factor, 32); is_natural(count) && count->highest < 31)
        factor = ValueRange{int64_t{1} << count->lowest, int64_t{1} << count->highest};
    } else if (linear.factor) {
      factor = extended(*linear.factor);
    }
    const MaybeRange term = product_of(extended(*linear.term), factor);
    if (!linear.addend) return linear.constant_addend == 0 ? term : sum_of(term, exactly(linear.constant_addend));
    return sum_of(term, product_of(read(*linear.addend, linear.bits), exactly(linear.subtracts ? -1 : 1)));
  }

  MaybeRange of_other(const Instruction& instruction, unsigned bits) {
    using enum ptx::Op;
    const std::vector<Operand>& operands = instruction.operands;
    if (operands.size() < 3 || ptx::is_float(instruction.type()) ||
        !instruction.is(kAnd, kOr, kXor, kSelp, kShr, kBfe, kRem, kShfl))
      return std::nullopt;
    const MaybeRange first = read(operands[1], bits);
    const MaybeRange second = read(operands[2], instruction.is(kShr, kBfe) ? 32 : bits);
    const bool is_signed = ptx::is_signed(instruction.type());
    switch (instruction.opcode) {
      case kAnd:
        return masked(first, second);
      case kShr:
        return shifted_right(first, second, bits, is_signed);
      case kBfe: {
        const MaybeRange length = operands.size() == 4 ? read(operands[3], 32) : std::nullopt;
        if (is_signed || !is_constant(length) || length->lowest < 0 || length->lowest > 30) return std::nullopt;
        return masked(shifted_right(first, second, bits, false), exactly((int64_t{1} << length->lowest) - 1));
      }
      case kRem:
        if (!is_natural(second) || second->lowest == 0 || (is_signed && !is_natural(first))) return std::nullopt;
        return ValueRange{0, second->highest - 1};
      case kShfl:  // the first lane is always there
        return instruction.has(ptx::Mod::kIdx) && second == exactly(0) ? first : std::nullopt;
      case kSelp:
        return operands.size() == 4 ? selected(instruction, first, second, bits) : std::nullopt;
      default:
        return merged(first, second);
    }
  }

  MaybeRange shifted_right(MaybeRange value, const MaybeRange& count, unsigned bits, bool is_signed) const {
    if (!is_natural(count)) return std::nullopt;
    if (!is_constant(count) || count->lowest >= bits)
      return is_natural(value) ? MaybeRange(ValueRange{0, value->highest}) : std::nullopt;
    const auto by = static_cast<unsigned>(count->lowest);
    const bool makes_units = value && (value->base == RangeBase::kAddress || value->base == RangeBase::kOwnAddress) &&
                             by == kDescriptorUnitBits && array_of(value->array)->alignment_bytes >= 1U << by;
    if ((!is_number(value) && !makes_units) || (value->lowest < 0 && (!is_signed || makes_units))) {
      if (is_signed || by == 0) return std::nullopt;
      return ValueRange{0, static_cast<int64_t>(UINT64_MAX >> (64 - bits + by))};
    }
    if (makes_units) value->base = value->base == RangeBase::kAddress ? RangeBase::kUnits : RangeBase::kOwnUnits;
    return ValueRange{value->lowest >> by, value->highest >> by, value->zero_bits - std::min(value->zero_bits, by),
                      value->base, value->array};
  }

  MaybeRange selected(const Instruction& choice, MaybeRange if_true, MaybeRange if_false, unsigned bits) const {
    const Operand& predicate = choice.operands[3];
    const uint32_t at = predicate.kind == Operand::Kind::kReg && !predicate.negated
                            ? ranges_.latest_definition(predicate.index, position_)
                            : ptx::kNone;
    if (at == ptx::kNone) return joined(if_true, if_false);
    const Instruction& comparison = function_.body[at];
    const std::vector<Operand>& compared = comparison.operands;
    if (!comparison.is(ptx::Op::kSetp) || compared.size() != 3 || compared[0].kind != Operand::Kind::kReg ||
        ptx::is_float(comparison.type()) || ptx::bits_of(comparison.type()) != bits ||
        compared[1].kind != Operand::Kind::kReg || compared[2].kind != Operand::Kind::kInteger ||
        compared[2].value <= INT32_MIN || compared[2].value >= INT32_MAX ||
        ranges_.latest_definition(compared[1].index, position_) >= at)
      return joined(if_true, if_false);
    const auto is_possible = [&](MaybeRange& range, const Operand& chosen, bool outcome) {
      if (!is_number(range) || chosen.kind != Operand::Kind::kReg || chosen.index != compared[1].index) return true;
      range = narrowed(*range, comparison, compared[2].value, outcome);
      return range->lowest <= range->highest;
    };
    if (!is_possible(if_true, choice.operands[1], true)) return if_false;
    return is_possible(if_false, choice.operands[2], false) ? joined(if_true, if_false) : if_true;
  }

  const Ranges& ranges_;
  const ptx::Function& function_;
  uint32_t position_;
  bool is_early_ = false;
};

bool Ranges::Fact::widen(const std::optional<ValueRange>& other) {
  const MaybeRange wider = changes == 0 ? other : joined(range, other);
  if (changes != 0 && wider == range) return false;
  range = ++changes < kMostRangeChanges ? wider : std::nullopt;
  return true;
}

Ranges::Ranges(const Kernel& kernel, const DefUse& def_use, std::optional<Dim3> block)
    : kernel_(kernel),
      def_use_(def_use),
      block_(block),
      by_position_(def_use.function().body.size()),
      by_register_(def_use.function().registers.size()) {
  const ptx::Function& function = def_use.function();
  for (uint32_t position = 0; position < function.body.size(); position++)
    ptx::walk_operands(function.body[position], [&](const Operand& operand) {
      if (operand.kind != Operand::Kind::kLabel) return;
      Sources& sources = targets_[function.labels[operand.index].position];
      sources = {std::min(sources.first, position), position};
    });
  for (uint32_t reg = 0; reg < function.registers.size(); reg++)
    if (def_use.definitions(reg).empty()) by_register_[reg].widen(std::nullopt);
  for (const Operand& parameter : function.parameters)
    if (parameter.kind == Operand::Kind::kReg) by_register_[parameter.index].widen(std::nullopt);
  // First what can be worked out; then whatever waits for a register that only a cycle defines is unknown.
  for (const bool waits : {true, false})
    def_use.propagate([&](const Instruction& instruction, uint32_t written) {
      const uint32_t position = &instruction - function.body.data();
      Evaluator evaluator(*this, position);
      const MaybeRange range = evaluator.result();
      if (waits && evaluator.is_early()) return false;
      const bool has_grown = by_position_[position].widen(range);
      return by_register_[written].widen(by_position_[position].range) || has_grown;
    });
}

// The position of the instruction that has surely written the register last, or kNone. Nothing may jump in between the
// two from before that, and what jumps back there must not have written the register.
uint32_t Ranges::latest_definition(uint32_t reg, uint32_t position) const {
  const std::span<const uint32_t> definitions = def_use_.definitions(reg);
  const auto next = std::ranges::lower_bound(definitions, position);
  if (next == definitions.begin() || def_use_.function().body[next[-1]].guard) return ptx::kNone;
  const uint32_t latest = next[-1];
  uint32_t end = position;
  int labels = 0;
  for (auto target = targets_.upper_bound(latest); target != targets_.end() && target->first <= end; ++target) {
    end = std::max(end, target->second.last);
    const bool loops_over_another = next != definitions.end() && *next <= target->second.last;
    if (target->second.first < latest || loops_over_another || ++labels > kMostLabelsPassed) return ptx::kNone;
  }
  return latest;
}

std::optional<ValueRange> Ranges::of(const ptx::Operand& operand, uint32_t position) const {
  if (operand.kind == Operand::Kind::kAddress) return sum_of(of(operand.parts[0], position), exactly(operand.value));
  Evaluator evaluator(*this, position);
  return evaluator.read(operand, evaluator.bits_of(operand));
}

}  // namespace cuvet::analysis
