// A predicate is 0 or 1. Whatever is not integer arithmetic on the launch's shape and parameters gives an unknown
// value.
#include "analysis/forecast/address_program.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "analysis/effects.h"
#include "analysis/linear.h"

namespace cuvet::analysis {
namespace {

bool is_word_type(ptx::Type type) { return type != ptx::Type::kNone && ptx::bits_of(type) <= 64; }

bool has_integer_types(const ptx::Instruction& instruction) {
  return !instruction.types.empty() && std::ranges::all_of(instruction.types, is_word_type) &&
         std::ranges::none_of(instruction.types, ptx::is_float);
}

// How many operands it must have to be followed; 0 if it never is.
size_t followed_operands(const ptx::Instruction& instruction) {
  using enum ptx::Op;
  using ptx::Mod;
  if (instruction.is(kMov) || is_parameter_load(instruction)) return is_word_type(instruction.type()) ? 2 : 0;
  if (instruction.is(kSelp)) return 4;
  if (instruction.is(kSetp) &&
      (has_integer_types(instruction) || (!instruction.has(Mod::kFtz) && (instruction.type() == ptx::Type::kF32 ||
                                                                          instruction.type() == ptx::Type::kF64))))
    return instruction.has_any(Mod::kAnd, Mod::kOr, Mod::kXor) ? 4 : 3;
  if (!has_integer_types(instruction) || instruction.has_any(Mod::kSat, Mod::kRelu, Mod::kPack)) return 0;
  if (instruction.is(kCvta)) return instruction.has_any(Mod::kGlobal, Mod::kConst) ? 2 : 0;
  if (instruction.is(kCvt)) return instruction.types.size() == 2 ? 2 : 0;
  if (instruction.is(kNeg, kNot, kAbs)) return 2;
  if (instruction.is(kMul24, kMad24) && !instruction.has(Mod::kLo)) return 0;
  if (instruction.is(kAdd, kSub, kMul, kMul24, kDiv, kRem, kMin, kMax, kAnd, kOr, kXor, kShl, kShr)) return 3;
  if (instruction.is(kMad, kMad24)) return 4;
  return instruction.is(kBfe) ? 4 : instruction.is(kBfi) ? 5 : 0;
}

bool is_followed_instruction(const ptx::Instruction& instruction) {
  return !instruction.operands.empty() && followed_operands(instruction) == instruction.operands.size();
}

class AddressProgramWriter {
 public:
  AddressProgramWriter(const Kernel& kernel, const Dependence& dependence, std::span<const uint32_t> sites)
      : kernel_(kernel), function_(kernel.entry_function()), dependence_(dependence) {
    program_.sites.assign(sites.begin(), sites.end());
  }

  AddressProgram write() {
    std::vector<Dependence::Seed> seeds;
    for (uint32_t number = 0; number < program_.sites.size(); ++number) {
      const uint32_t position = kernel_.sites[program_.sites[number]].instruction;
      const std::vector<Operand>& operands = function_.body[position].operands;
      const MemoryEffect effect = effect_of(number);
      seeds.push_back({position, {operands[effect.operand]}});
      if (effect.size_operand != ptx::kNone) seeds.back().operands.push_back(operands[effect.size_operand]);
      accesses_.emplace(position, number);
    }
    const Dependence::Slice slice = dependence_.slice(seeds, is_followed_instruction);
    const std::span<const BasicBlock> blocks = dependence_.flow().blocks();
    std::vector<uint32_t> starts;
    for (uint32_t block = 0; block < blocks.size(); ++block) {
      starts.push_back(program_.steps.size());
      for (uint32_t position = blocks[block].first; position < blocks[block].end; ++position)
        if (slice.instructions[position]) write_instruction(position);
      write_end_of(block, slice.branches[block]);
    }
    link(starts);
    return std::move(program_);
  }

 private:
  using Step = AddressProgram::Step;
  using Kind = Step::Kind;
  using Instruction = ptx::Instruction;
  using Operand = ptx::Operand;
  using Mod = ptx::Mod;
  using Op = ptx::Op;
  static constexpr uint32_t kUnknown = AddressProgram::kUnknown;

  MemoryEffect effect_of(uint32_t number) const {
    const uint32_t site = program_.sites[number];
    const Instruction& instruction = function_.body[kernel_.sites[site].instruction];
    return memory_effects(instruction).at(site - instruction.site);
  }

  uint32_t register_of(uint32_t reg) {
    const auto [known, is_new] = registers_.try_emplace(reg, program_.register_count);
    if (is_new) ++program_.register_count;
    return known->second;
  }

  uint32_t constant(Exact value) {
    const auto [known, is_new] = constants_.try_emplace(value, program_.constants.size());
    if (is_new) program_.constants.push_back(BoxValue::of(value));
    return known->second | AddressProgram::kConstantBit;
  }

  // Its result lasts until the next instruction.
  uint32_t emit(Step step) {
    if (used_temporaries_ == temporaries_.size()) temporaries_.push_back(program_.register_count++);
    step.result = temporaries_[used_temporaries_++];
    program_.steps.push_back(step);
    return step.result;
  }
  uint32_t apply(Kind kind, uint32_t a, uint32_t b) { return emit({.kind = kind, .a = a, .b = b}); }
  uint32_t extend(uint32_t a, unsigned bits, bool is_signed) {
    return emit({.kind = Kind::kExtend, .bits = static_cast<uint8_t>(bits), .is_signed = is_signed, .a = a});
  }
  uint32_t extend(uint32_t a, ptx::Type type) { return extend(a, ptx::bits_of(type), ptx::is_signed(type)); }
  uint32_t choose(uint32_t condition, uint32_t a, uint32_t b) {
    return emit({.kind = Kind::kSelect, .a = a, .b = b, .c = condition});
  }
  uint32_t opposite(uint32_t predicate) { return apply(Kind::kSubtract, constant(1), predicate); }

  uint32_t special_value(const Operand& operand) {
    using enum ptx::Special;
    if (operand.is(kWarpSize)) return constant(32);
    if (operand.is(kLaneid)) {
      uint32_t number = AddressProgram::kThreadIndex + 2;
      for (const uint32_t axis : {1U, 0U})
        number = apply(Kind::kAdd, apply(Kind::kMultiply, number, AddressProgram::kBlockExtent + axis),
                       AddressProgram::kThreadIndex + axis);
      return extend(number, 5, false);
    }
    if (operand.axis == ptx::kNoAxis) return kUnknown;
    if (operand.is(kTid)) return AddressProgram::kThreadIndex + operand.axis;
    if (operand.is(kCtaid)) return AddressProgram::kBlockIndex + operand.axis;
    if (operand.is(kNtid)) return AddressProgram::kBlockExtent + operand.axis;
    return operand.is(kNctaid) ? AddressProgram::kGridExtent + operand.axis : kUnknown;
  }

  uint32_t value_of(const Operand& operand) {
    switch (operand.kind) {
      case Operand::Kind::kReg:
        return operand.negated ? opposite(register_of(operand.index)) : register_of(operand.index);
      case Operand::Kind::kInteger:
        return constant(operand.value);
      case Operand::Kind::kSpecial:
        return special_value(operand);
      case Operand::Kind::kModuleVariable:
        return apply(Kind::kAdd, emit({.kind = Kind::kVariable, .number = operand.index}), constant(operand.value));
      default:
        return kUnknown;
    }
  }

  uint32_t value_of(const Operand& operand, ptx::Type type) {
    if (type == ptx::Type::kPred && operand.kind == Operand::Kind::kInteger) return constant(operand.value != 0);
    if (!ptx::is_float(type) || operand.kind == Operand::Kind::kReg) return value_of(operand);
    const bool is_literal_of_type = (type == ptx::Type::kF32 && operand.kind == Operand::Kind::kFloat32) ||
                                    (type == ptx::Type::kF64 && operand.kind == Operand::Kind::kFloat64);
    return is_literal_of_type ? constant(operand.value) : kUnknown;
  }

  void assign(const Operand& result, uint32_t value) {
    if (result.kind == Operand::Kind::kReg)
      program_.steps.push_back({.kind = Kind::kCopy, .result = register_of(result.index), .a = value});
  }

  // A predicate that is known can settle the result by itself.
  uint32_t combine_predicates(Op opcode, uint32_t a, uint32_t b) {
    if (opcode == Op::kAnd) return apply(Kind::kAnd, a, b);
    return opposite(opcode == Op::kOr ? apply(Kind::kAnd, opposite(a), opposite(b)) : apply(Kind::kIsEqual, a, b));
  }

  uint32_t combine_bits(Op opcode, uint32_t a, uint32_t b, unsigned bits) {
    if (bits == 1) return combine_predicates(opcode, a, b);
    const uint32_t common = apply(Kind::kAnd, extend(a, bits, false), extend(b, bits, false));
    if (opcode == Op::kAnd) return common;
    const uint32_t either = apply(Kind::kSubtract, apply(Kind::kAdd, a, b), common);
    return opcode == Op::kOr ? either : apply(Kind::kSubtract, either, common);
  }

  uint32_t compare(const Instruction& setp) {
    const ptx::Type type = setp.type();
    const bool is_float = ptx::is_float(type);
    const bool is_signed = ptx::is_signed(type) && !setp.has_any(Mod::kLo, Mod::kLs, Mod::kHi, Mod::kHs);
    const uint32_t a = extend(value_of(setp.operands[1], type), ptx::bits_of(type), is_signed);
    const uint32_t b = extend(value_of(setp.operands[2], type), ptx::bits_of(type), is_signed);
    const auto test = [&](Kind kind, uint32_t left, uint32_t right) {
      return emit({.kind = kind, .bits = static_cast<uint8_t>(ptx::bits_of(type)), .a = left, .b = right});
    };
    const Kind less = is_float ? Kind::kIsFloatLess : Kind::kIsLess;
    const Kind equal = is_float ? Kind::kIsFloatEqual : Kind::kIsEqual;
    if (setp.has(Mod::kEq)) return test(equal, a, b);
    if (setp.has_any(Mod::kLt, Mod::kLo)) return test(less, a, b);
    if (setp.has_any(Mod::kGt, Mod::kHi)) return test(less, b, a);
    if (is_float ? setp.has(Mod::kNeu) : setp.has(Mod::kNe)) return opposite(test(equal, a, b));
    if (is_float ? setp.has(Mod::kGeu) : setp.has_any(Mod::kGe, Mod::kHs)) return opposite(test(less, a, b));
    if (is_float ? setp.has(Mod::kLeu) : setp.has_any(Mod::kLe, Mod::kLs)) return opposite(test(less, b, a));
    return kUnknown;
  }

  void write_comparison(const Instruction& setp) {
    const uint32_t holds = compare(setp);
    const auto combined = [&](uint32_t predicate) {
      if (setp.operands.size() == 3) return predicate;
      const Op opcode = setp.has(Mod::kAnd) ? Op::kAnd : setp.has(Mod::kOr) ? Op::kOr : Op::kXor;
      return combine_predicates(opcode, predicate, value_of(setp.operands[3], ptx::Type::kPred));
    };
    const Operand& results = setp.operands[0];
    if (results.kind != Operand::Kind::kPair) return assign(results, combined(holds));
    const uint32_t first = combined(holds), second = combined(opposite(holds));
    assign(results.parts[0], first);
    assign(results.parts[1], second);
  }

  uint32_t multiply(const Instruction& instruction, uint32_t a, uint32_t b) {
    const ptx::Type type = instruction.type();
    if (instruction.is(Op::kMul24, Op::kMad24))
      return apply(Kind::kMultiply, extend(a, 24, ptx::is_signed(type)), extend(b, 24, ptx::is_signed(type)));
    if (!instruction.has_any(Mod::kWide, Mod::kHi)) return apply(Kind::kMultiply, a, b);
    const uint32_t whole = apply(Kind::kMultiplyExactly, extend(a, type), extend(b, type));
    return instruction.has(Mod::kWide) ? whole : apply(Kind::kShiftRight, whole, constant(ptx::bits_of(type)));
  }

  // bfe and bfi, for a field that is given by literals and lies inside the word.
  uint32_t move_field(const Instruction& instruction, uint32_t a) {
    const Operand &position = instruction.operands[instruction.operands.size() - 2],
                  &length = instruction.operands.back();
    const unsigned bits = ptx::bits_of(instruction.type());
    if (position.kind != Operand::Kind::kInteger || length.kind != Operand::Kind::kInteger || position.value < 0 ||
        position.value >= bits || length.value <= 0 || length.value > bits - position.value)
      return kUnknown;
    const auto field_of = [&](uint32_t word) {
      return extend(apply(Kind::kShiftRight, extend(word, bits, false), constant(position.value)), length.value,
                    ptx::is_signed(instruction.type()));
    };
    if (instruction.is(Op::kBfe)) return field_of(a);
    const uint32_t word = value_of(instruction.operands[2]);
    const uint32_t change = apply(Kind::kSubtract, extend(a, length.value, false), field_of(word));
    return apply(Kind::kAdd, word, apply(Kind::kShiftLeft, change, constant(position.value)));
  }

  uint32_t compute(const Instruction& instruction) {
    const ptx::Type type = instruction.type();
    const std::vector<Operand>& operands = instruction.operands;
    const uint32_t a = value_of(operands[1], type), b = operands.size() > 2 ? value_of(operands[2], type) : kUnknown;
    switch (instruction.opcode) {
      case Op::kMov:
      case Op::kCvta:
        return a;
      case Op::kCvt:
        return fill_register(operands[0], extend(a, instruction.types[1]), type);
      case Op::kSelp:
        return choose(value_of(operands[3], ptx::Type::kPred), a, b);
      case Op::kAdd:
        return apply(Kind::kAdd, a, b);
      case Op::kSub:
        return apply(Kind::kSubtract, a, b);
      case Op::kNeg:
        return apply(Kind::kSubtract, constant(0), a);
      case Op::kNot:
        return apply(Kind::kSubtract, constant(type == ptx::Type::kPred ? 1 : -1), a);
      case Op::kAbs:
        return choose(apply(Kind::kIsLess, extend(a, type), constant(0)), apply(Kind::kSubtract, constant(0), a), a);
      case Op::kMul:
      case Op::kMul24:
        return multiply(instruction, a, b);
      case Op::kMad:
      case Op::kMad24:
        return apply(Kind::kAdd, multiply(instruction, a, b), value_of(operands[3]));
      case Op::kDiv:
        return apply(Kind::kDivide, extend(a, type), extend(b, type));
      case Op::kRem:
        return apply(Kind::kSubtract, a,
                     apply(Kind::kMultiply, apply(Kind::kDivide, extend(a, type), extend(b, type)), b));
      case Op::kMin:
        return choose(apply(Kind::kIsLess, extend(a, type), extend(b, type)), a, b);
      case Op::kMax:
        return choose(apply(Kind::kIsLess, extend(a, type), extend(b, type)), b, a);
      case Op::kShl:
        return apply(Kind::kShiftLeft, a, extend(b, ptx::Type::kU32));
      case Op::kShr:
        return apply(Kind::kShiftRight, extend(a, type), extend(b, ptx::Type::kU32));
      case Op::kBfe:
      case Op::kBfi:
        return move_field(instruction, a);
      default:
        return combine_bits(instruction.opcode, a, b, ptx::bits_of(type));
    }
  }

  // A load or conversion extends its result to the width of the register.
  uint32_t fill_register(const Operand& result, uint32_t value, ptx::Type type) {
    const bool is_wider =
        result.kind == Operand::Kind::kReg && ptx::bits_of(function_.registers[result.index].type) > ptx::bits_of(type);
    return is_wider ? extend(value, type) : value;
  }

  void write_parameter_load(const Instruction& load) {
    for_each_written(load, [&](uint32_t reg) {
      const Operand result{.kind = Operand::Kind::kReg, .index = reg};
      const std::optional<uint32_t> offset = parameter_offset(kernel_, function_, load, reg);
      const auto bits = static_cast<uint8_t>(ptx::bits_of(load.type()));
      const uint32_t value = offset ? emit({.kind = Kind::kParameter, .bits = bits, .number = *offset}) : kUnknown;
      assign(result, fill_register(result, value, load.type()));
    });
  }

  // A `mov` between a word and its parts, the lowest first.
  void write_repacking(const Instruction& move) {
    const Operand &to = move.operands[0], &from = move.operands[1];
    const unsigned bits = ptx::bits_of(move.type());
    const unsigned part_bits = bits / std::max(to.parts.size(), from.parts.size());
    uint32_t word = from.parts.empty() ? extend(value_of(from), bits, false) : constant(0);
    for (size_t i = 0; i < from.parts.size(); ++i)
      word = apply(Kind::kAdd, word,
                   apply(Kind::kShiftLeft, extend(value_of(from.parts[i]), part_bits, false),
                         constant(static_cast<Exact>(i) * part_bits)));
    assign(to, word);
    for (size_t i = 0; i < to.parts.size(); ++i)
      assign(to.parts[i], apply(Kind::kShiftRight, word, constant(static_cast<Exact>(i) * part_bits)));
  }

  void write_results(const Instruction& instruction) {
    const auto is_vector = [](const Operand& operand) {
      return operand.kind == Operand::Kind::kVector && !operand.parts.empty();
    };
    if (!is_followed_instruction(instruction)) {
      for_each_written(instruction,
                       [&](uint32_t reg) { assign({.kind = Operand::Kind::kReg, .index = reg}, kUnknown); });
    } else if (is_parameter_load(instruction)) {
      write_parameter_load(instruction);
    } else if (instruction.is(Op::kSetp)) {
      write_comparison(instruction);
    } else if (instruction.is(Op::kMov) && std::ranges::any_of(instruction.operands, is_vector)) {
      write_repacking(instruction);
    } else {
      assign(instruction.operands[0], compute(instruction));
    }
  }

  void write_access(const Instruction& instruction, uint32_t number) {
    const MemoryEffect effect = effect_of(number);
    const Operand& address = instruction.operands[effect.operand];
    uint32_t size = effect.size_bytes == 0 ? kUnknown : constant(effect.size_bytes);
    if (effect.size_operand != ptx::kNone) {
      const Operand& given = instruction.operands[effect.size_operand];
      // cp.async may be given a predicate instead, which says that it reads nothing.
      size = given.kind == Operand::Kind::kReg && function_.registers[given.index].type == ptx::Type::kPred
                 ? choose(value_of(given), constant(0), constant(effect.alignment_bytes))
                 : extend(value_of(given), ptx::Type::kU32);
    }
    const uint32_t first = extend(apply(Kind::kAdd, value_of(address.parts[0]), constant(address.value)), 64, false);
    program_.steps.push_back({.kind = Kind::kAccess, .a = first, .b = size, .number = number});
  }

  void write_instruction(uint32_t position) {
    const Instruction& instruction = function_.body[position];
    used_temporaries_ = 0;
    std::optional<size_t> skip;
    if (instruction.guard) {
      const uint32_t is_skipped = opposite(value_of(*instruction.guard));
      skip = program_.steps.size();
      program_.steps.push_back({.kind = Kind::kBranch, .a = is_skipped});
    }
    for (auto [access, end] = accesses_.equal_range(position); access != end; ++access)
      write_access(instruction, access->second);
    write_results(instruction);
    if (skip) program_.steps[*skip].target = program_.steps[*skip].join = program_.steps.size();
  }

  // Its targets are basic blocks until link().
  void write_jump(Step step) {
    jumps_.push_back(program_.steps.size());
    program_.steps.push_back(step);
  }

  // The entry that a branch table takes counts as not known.
  void write_end_of(uint32_t number, bool matters) {
    const BasicBlock& block = dependence_.flow().blocks()[number];
    const uint32_t join = dependence_.join_of(number);
    used_temporaries_ = 0;
    if (matters)
      for (const uint32_t target : std::span(block.targets).first(block.targets.size() - 1))
        write_jump({.kind = Kind::kBranch,
                    .a = block.branch->is(Op::kBrx) ? kUnknown : value_of(*block.condition()),
                    .target = target,
                    .join = join});
    write_jump(
        {.kind = Kind::kJump, .target = matters || !block.condition() ? block.targets.back() : join, .join = join});
  }

  void link(std::span<const uint32_t> starts) {
    const auto start_of = [&](uint32_t block) {
      return is_block(block) ? starts[block] : static_cast<uint32_t>(program_.steps.size());
    };
    for (const size_t jump : jumps_) {
      Step& step = program_.steps[jump];
      step.target = start_of(step.target);
      step.join = start_of(step.join);
    }
  }

  const Kernel& kernel_;
  const ptx::Function& function_;
  const Dependence& dependence_;
  AddressProgram program_;
  std::multimap<uint32_t, uint32_t> accesses_;  // by position: indices in the program's sites
  std::map<uint32_t, uint32_t> registers_;      // by the function's
  std::map<Exact, uint32_t> constants_;
  std::vector<uint32_t> temporaries_;
  size_t used_temporaries_ = 0;
  std::vector<size_t> jumps_;
};

}  // namespace

AddressProgram make_address_program(const Kernel& kernel, const Dependence& dependence,
                                    std::span<const uint32_t> sites) {
  return AddressProgramWriter(kernel, dependence, sites).write();
}

}  // namespace cuvet::analysis
