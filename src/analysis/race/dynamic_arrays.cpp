#include "analysis/race/dynamic_arrays.h"

#include <algorithm>
#include <set>
#include <utility>
#include <vector>

#include "analysis/control_flow.h"
#include "analysis/effects.h"
#include "analysis/linear.h"
#include "analysis/race/value_numbers.h"

namespace cuvet::analysis {
namespace {

bool is_dynamic_array(const ptx::Variable& variable) {
  return variable.space == ptx::Space::kShared && variable.linkage == ptx::Linkage::kExternal;
}

// The variable's index in the module, or kNone.
uint32_t dynamic_array_at(const Kernel& kernel, const Site& site) {
  const bool is_dynamic =
      site.root.kind == Root::Kind::kModuleVariable && is_dynamic_array(kernel.module->variables[site.root.index]);
  return is_dynamic ? site.root.index : ptx::kNone;
}

// The integers that one of the first threads is known to hold. Dynamic shared memory begins at 0.
class EarlyThread {
 public:
  using Number = std::optional<int64_t>;

  EarlyThread(const Kernel& kernel, int64_t number)
      : kernel_(kernel), number_(number), registers_(kernel.entry_function().registers.size()) {}

  Number of(const ptx::Operand& operand) const {
    using enum ptx::Operand::Kind;
    switch (operand.kind) {
      case kInteger:
        return operand.value;
      case kReg:
        return operand.negated && registers_[operand.index] ? Number(registers_[operand.index] == 0)
                                                            : registers_[operand.index];
      case kSpecial:
        if (operand.is(ptx::Special::kLaneid) || (operand.is(ptx::Special::kTid) && operand.axis == 0)) return number_;
        return operand.is(ptx::Special::kTid, ptx::Special::kCtaid) ? Number(0) : std::nullopt;
      case kModuleVariable:
        return is_dynamic_array(kernel_.module->variables[operand.index]) ? Number(operand.value) : std::nullopt;
      case kAddress: {
        const Number base = operand.parts.empty() ? std::nullopt : of(operand.parts[0]);
        return base ? small(*base + operand.value) : std::nullopt;
      }
      default:
        return std::nullopt;
    }
  }

  void follow(const ptx::Instruction& instruction) {
    const Number result = instruction.guard ? std::nullopt : result_of(instruction);
    for_each_written(instruction, [&](uint32_t reg) { registers_[reg] = result; });
  }

 private:
  // Within these limits neither a register's width nor its sign matters.
  static Number small(Number value) { return value && *value >= 0 && *value < 1 << 24 ? value : std::nullopt; }

  Number linear_result(const Linear& linear) const {
    const Number term = small(of(*linear.term)), addend = linear.addend ? of(*linear.addend) : 0;
    const Number factor = !linear.factor ? linear.constant_factor : linear.shifts ? std::nullopt : of(*linear.factor);
    if (!linear.is_on_words() || !addend || !small(*addend < 0 ? ~*addend : *addend)) return std::nullopt;
    const int64_t rest = linear.constant_addend + (linear.subtracts ? -*addend : *addend);
    if (term == 0 || factor == 0) return small(rest);
    return term && factor && small(factor) ? small(*term * *factor + rest) : std::nullopt;
  }

  Number result_of(const ptx::Instruction& instruction) const {
    using ptx::Mod;
    if (const std::optional<Linear> linear = match_linear(instruction)) return linear_result(*linear);
    if (instruction.operands.size() != 3 || instruction.operands[0].kind != ptx::Operand::Kind::kReg ||
        ptx::is_float(instruction.type()))
      return std::nullopt;
    const Number left = small(of(instruction.operands[1])), right = small(of(instruction.operands[2]));
    if (instruction.is(ptx::Op::kShr, ptx::Op::kAnd, ptx::Op::kDiv, ptx::Op::kRem) && left == 0) return 0;
    if (!instruction.is(ptx::Op::kSetp) || !left || !right) return std::nullopt;
    if (*left == *right) return instruction.has_any(Mod::kEq, Mod::kLe, Mod::kGe, Mod::kLs, Mod::kHs);
    return *left < *right ? instruction.has_any(Mod::kNe, Mod::kLt, Mod::kLe, Mod::kLo, Mod::kLs)
                          : instruction.has_any(Mod::kNe, Mod::kGt, Mod::kGe, Mod::kHi, Mod::kHs);
  }

  const Kernel& kernel_;
  int64_t number_;
  std::vector<Number> registers_;
};

struct DynamicAccess {
  uint32_t site = 0, array = 0;
  bool stores = false;
  std::optional<int64_t> offset_bytes;
  std::set<std::pair<Value, bool>> conditions;  // of the undecided branches around it, and whether each is negated
};

std::vector<DynamicAccess> accesses_of_thread(const Kernel& kernel, const DefUse& def_use, int64_t number) {
  const ptx::Function& entry = kernel.entry_function();
  ValueNumbers values(def_use);
  EarlyThread thread(kernel, number);
  std::vector<DynamicAccess> accesses;
  std::vector<std::pair<uint32_t, std::pair<Value, bool>>> arms;  // the end of each, and its condition
  for (uint32_t at = 0; at < entry.body.size(); ++at) {
    const ptx::Instruction& instruction = entry.body[at];
    const EarlyThread::Number runs = instruction.guard ? thread.of(*instruction.guard) : 1;
    if (runs == 0) continue;
    if (runs && instruction.is(ptx::Op::kRet, ptx::Op::kExit)) break;
    std::erase_if(arms, [&](const auto& arm) { return arm.first <= at; });
    if (instruction.is(ptx::Op::kBra) && target_of(entry, instruction) > at) {
      if (runs)
        at = target_of(entry, instruction) - 1;
      else if (instruction.guard)
        arms.push_back({target_of(entry, instruction), {values.of(*instruction.guard), instruction.guard->negated}});
      continue;
    }
    const uint32_t array =
        instruction.site == ptx::kNone ? ptx::kNone : dynamic_array_at(kernel, kernel.sites[instruction.site]);
    if (array != ptx::kNone) {
      const bool stores = instruction.is(ptx::Op::kSt);
      DynamicAccess access{
          instruction.site, array, stores, stores && runs ? thread.of(instruction.operands[0]) : std::nullopt, {}};
      for (const auto& arm : arms) access.conditions.insert(arm.second);
      accesses.push_back(std::move(access));
    }
    thread.follow(instruction);
    if (writes_first_operand(instruction))
      values.follow(instruction, !instruction.guard && (is_pure(instruction) || is_parameter_load(instruction)));
  }
  return accesses;
}

bool stores_literal(const Kernel& kernel, const DefUse& def_use, uint32_t site) {
  using enum ptx::Operand::Kind;
  bool is_literal = true;
  ptx::walk(kernel.entry_function().body[kernel.sites[site].instruction].operands[1], [&](const ptx::Operand& part) {
    const ptx::Instruction* definition = def_use.sole_definition(part);
    const ptx::Operand::Kind kind =
        definition && definition->is(ptx::Op::kMov) ? definition->operands[1].kind : part.kind;
    is_literal &= kind == kVector || kind == kInteger || kind == kFloat32 || kind == kFloat64;
  });
  return is_literal;
}

// A narrower store may do that with the help of the next threads. Otherwise it changes a part of the value on purpose.
bool replaces_all(const Kernel& kernel, const DefUse& def_use, const DynamicAccess& first,
                  const DynamicAccess& second) {
  if (second.offset_bytes > first.offset_bytes) return false;
  const int64_t first_end = first.offset_bytes.value_or(0) + kernel.sites[first.site].size_bytes;
  const int64_t step_bytes = std::max(kernel.sites[second.site].size_bytes, 1U);
  int64_t end = second.offset_bytes.value_or(0) + step_bytes;
  for (int64_t thread = 1; end < first_end; thread++, end += step_bytes) {
    const std::vector<DynamicAccess> accesses = accesses_of_thread(kernel, def_use, thread);
    const auto same = std::ranges::find(accesses, second.site, &DynamicAccess::site);
    if (same == accesses.end() || same->offset_bytes != end) return false;
  }
  return true;
}

bool may_read_dynamic_array(const Kernel& kernel, const ptx::Instruction& instruction) {
  if (instruction.is(ptx::Op::kCall, ptx::Op::kCp, ptx::Op::kWgmma, ptx::Op::kTcgen05)) return true;
  if (instruction.site == ptx::kNone) return false;
  const Site& site = kernel.sites[instruction.site];
  const bool is_traced = site.root.kind != Root::Kind::kUnknown && site.root.kind != Root::Kind::kReg;
  return (site.access == Access::kLoad || site.access == Access::kAtomic) &&
         (is_traced ? dynamic_array_at(kernel, site) != ptx::kNone
                    : site.space == ptx::Space::kShared || site.space == ptx::Space::kGeneric);
}

// By any thread, on any path.
bool may_be_read_between(const Kernel& kernel, const ArrayClash& clash) {
  const ptx::Function& entry = kernel.entry_function();
  const uint32_t first = kernel.sites[clash.first_store].instruction,
                 second = kernel.sites[clash.second_store].instruction;
  const auto is_either = [&](Edge edge) { return edge.position == first || edge.position == second; };
  const std::vector<bool> reached = reachable_from(entry, first + 1, is_either);
  for (uint32_t at = 0; at < entry.body.size(); ++at)
    if (reached[at] && may_read_dynamic_array(kernel, entry.body[at]) && reachable_from(entry, at, is_either)[second])
      return true;
  return false;
}

}  // namespace

std::optional<ArrayClash> find_dynamic_array_clash(const Kernel& kernel) {
  std::set<uint32_t> arrays;
  for (const Site& site : kernel.sites) arrays.insert(dynamic_array_at(kernel, site));
  arrays.erase(ptx::kNone);
  if (arrays.size() < 2) return std::nullopt;
  const DefUse def_use(kernel.entry_function());
  const std::vector<DynamicAccess> accesses = accesses_of_thread(kernel, def_use, 0);
  const auto overlaps = [&](const DynamicAccess& one, const DynamicAccess& other) {
    return one.offset_bytes && other.offset_bytes &&
           *one.offset_bytes < *other.offset_bytes + kernel.sites[other.site].size_bytes &&
           *other.offset_bytes < *one.offset_bytes + kernel.sites[one.site].size_bytes;
  };
  for (auto first = accesses.begin(); first != accesses.end(); ++first) {
    if (!first->offset_bytes) continue;
    const auto next_read = [&](auto from, uint32_t array) {
      return std::find_if(from, accesses.end(), [&](const auto& each) { return each.array == array && !each.stores; });
    };
    const auto read = next_read(first, first->array);
    if (read == accesses.end()) continue;
    const auto second = std::find_if(first, read, [&](const DynamicAccess& each) {
      return each.array != first->array && overlaps(*first, each) &&
             std::ranges::includes(first->conditions, each.conditions);
    });
    if (second == read) continue;
    const auto other_read = next_read(first, second->array);
    if (other_read < second || other_read == accesses.end()) continue;
    const bool only_clears =
        stores_literal(kernel, def_use, first->site) && !stores_literal(kernel, def_use, second->site);
    const ArrayClash clash{first->site, second->site};
    if (!only_clears && replaces_all(kernel, def_use, *first, *second) && !may_be_read_between(kernel, clash))
      return clash;
  }
  return std::nullopt;
}

}  // namespace cuvet::analysis
