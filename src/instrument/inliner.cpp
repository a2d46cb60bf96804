// Inlines direct calls, so that a pointer keeps its root in a callee and a finding there knows its callers.
//
// A callee's parameters become the `.param` variables that the call passed, which a later pass turns into registers.
// All copies of a callee share its local frame, since no two of them run at once.
//
// Inlining a tree of calls takes space that is exponential in its depth. So the whole kernel has one budget, which
// grows with each function that is met for the first time, and the result is linear in the size of the PTX. A function
// whose tree explodes adds nothing to the budget, and is copied at most once.
#include <map>
#include <span>

#include "analysis/editing.h"
#include "analysis/effects.h"
#include "instrument/passes.h"

namespace cuvet::instrument {
namespace {

using ptx::Function;
using ptx::Instruction;
using ptx::Operand;

constexpr size_t kFirstBudgetInstructions = 4000, kCopiesOfEachInstruction = 16, kLargestInlinedFunction = 60000;
constexpr size_t kMaxInlineDepth = 64;

bool takes_parameter_address(const Function& function) {
  const auto is_parameter = [&](const Operand& operand) {
    return operand.kind == Operand::Kind::kVariable && function.variables[operand.index].space == ptx::Space::kParam;
  };
  return std::ranges::any_of(function.body, [&](const Instruction& instruction) {
    return std::ranges::any_of(instruction.operands, is_parameter);
  });
}

// The CPU device meets such a module where it stands in for a GPU. To inline the checks would only cost time.
bool is_instrumented_already(const ptx::Module& module) {
  return ptx::find_variable(module, "cuvet_constants") != ptx::kNone;
}

class Inliner {
 public:
  Inliner(analysis::Kernel& kernel, Inlining& inlining) : kernel_(kernel), module_(*kernel.module), shared_(inlining) {}

  Function run(uint32_t index) {
    const Function& source = kernel_.functions.at(index);
    out_ = source;
    out_.body.clear();
    planned_ = source.body.size();
    add_to_budget(index, source);
    Renaming same;
    for (uint32_t i = 0; i < source.variables.size(); i++) same.variables.push_back(i);
    copy_body(source, same);
    return std::move(out_);
  }

 private:
  struct Renaming {
    uint32_t first_register = 0, first_label = 0;
    std::vector<uint32_t> variables;
    uint32_t inlined_call = ptx::kNone;
    std::optional<Operand> end;  // the label that `ret` goes to
    bool has_locals = false;     // their lifetime is told from `inlined_call`, so each instruction must keep it
  };

  void add_to_budget(uint32_t index, const Function& function) {
    if (!shared_.calls.explodes(index)) shared_.budget_instructions += kCopiesOfEachInstruction * function.body.size();
  }

  const Function& folded(uint32_t index) {
    const auto [found, added] = shared_.callees.try_emplace(index);
    if (added) {
      ptx::validate(module_, module_.functions[index]);
      fold_parameter_addresses(found->second = module_.functions[index]);
      add_to_budget(index, found->second);
    }
    return found->second;
  }

  // Arguments and parameters must pair up, variable with variable and value with register.
  bool pair_up(std::span<const Operand> actual, const std::vector<Operand>& formal) const {
    return std::ranges::equal(actual, formal, [&](const Operand& argument, const Operand& parameter) {
      if (argument.kind != Operand::Kind::kVariable) return parameter.kind == Operand::Kind::kReg;
      return parameter.kind == Operand::Kind::kVariable && out_.variables[argument.index].space == ptx::Space::kParam;
    });
  }

  bool can_inline(const analysis::CallParts& call) {
    const uint32_t index = call.function();
    if (index == ptx::kNone || !module_.functions[index].has_body || module_.functions[index].is_kernel) return false;
    if (shared_.calls.is_recursive(index)) return false;
    const bool has_had_its_copy = shared_.calls.explodes(index) && shared_.callees.contains(index);
    if (depth_ > kMaxInlineDepth || has_had_its_copy || !fits_budget(folded(index))) {
      kernel_.has_reached_inlining_limit = true;
      return false;
    }
    const Function& callee = folded(index);
    return !takes_parameter_address(callee) && pair_up(call.arguments, callee.parameters) &&
           pair_up(call.results, callee.results);
  }

  bool fits_budget(const Function& callee) const {
    return callee.body.size() < shared_.budget_instructions && planned_ + callee.body.size() <= kLargestInlinedFunction;
  }

  void copy_body(const Function& source, const Renaming& renaming) {
    std::vector<uint32_t> positions;
    for (const Instruction& original : source.body) {
      positions.push_back(out_.body.size());
      Instruction instruction = renamed(original, renaming);
      if (instruction.opcode == ptx::Op::kCall && can_inline(analysis::parts_of_call(instruction))) {
        inline_call(instruction);
      } else if (instruction.opcode != ptx::Op::kRet || !renaming.end) {
        out_.body.push_back(std::move(instruction));
      } else if (instruction.guard || &original != &source.body.back()) {
        out_.body.push_back(analysis::make_like(instruction, "bra", {*renaming.end}));
      }
    }
    positions.push_back(out_.body.size());
    for (size_t i = 0; i < source.labels.size(); i++)
      out_.labels[renaming.first_label + i].position = positions[source.labels[i].position];
  }

  Instruction renamed(Instruction instruction, const Renaming& renaming) const {
    ptx::walk_operands(instruction, [&](Operand& operand) {
      if (operand.kind == Operand::Kind::kReg) operand.index += renaming.first_register;
      if (operand.kind == Operand::Kind::kLabel) operand.index += renaming.first_label;
      if (operand.kind == Operand::Kind::kVariable) operand.index = renaming.variables[operand.index];
    });
    instruction.inlined_call = renaming.inlined_call;
    if (instruction.location == ptx::kNone && renaming.inlined_call != ptx::kNone && !renaming.has_locals) {
      const analysis::InlinedCall& call = kernel_.inlined_calls[renaming.inlined_call];
      instruction.location = call.location;  // a callee without lines stands at its call
      instruction.inlined_call = call.outer;
    }
    return instruction;
  }

  std::vector<uint32_t> map_variables(const analysis::CallParts& call, const Function& callee) {
    std::vector<uint32_t> variables(callee.variables.size(), ptx::kNone);
    const auto bind = [&](const std::vector<Operand>& formal, std::span<const Operand> actual) {
      for (size_t i = 0; i < formal.size(); i++)
        if (formal[i].kind == Operand::Kind::kVariable) variables[formal[i].index] = actual[i].index;
    };
    bind(callee.parameters, call.arguments);
    bind(callee.results, call.results);
    for (uint32_t i = 0; i < variables.size(); i++) {
      if (variables[i] != ptx::kNone) continue;
      const auto [frame, added] = frames_.try_emplace({call.function(), i});
      if (added || callee.variables[i].space == ptx::Space::kParam)
        frame->second = analysis::add_variable(out_, callee.variables[i]).index;
      variables[i] = frame->second;
    }
    return variables;
  }

  void move_registers(const Instruction& call, const std::vector<Operand>& formal, std::span<const Operand> actual,
                      uint32_t first_register, bool inward) {
    for (size_t i = 0; i < formal.size(); i++) {
      if (formal[i].kind != Operand::Kind::kReg) continue;
      const Operand inner = analysis::register_operand(first_register + formal[i].index), &outer = actual[i];
      const std::string name = "mov." + std::string(ptx::name_of(out_.registers[inner.index].type));
      out_.body.push_back(analysis::make_like(call, name, {inward ? inner : outer, inward ? outer : inner}));
    }
  }

  void inline_call(Instruction call) {
    const analysis::CallParts parts = analysis::parts_of_call(call);
    const Function& callee = folded(parts.function());
    const Operand end = analysis::add_label(out_), skip = analysis::add_label(out_);
    if (call.guard) {
      call.guard = analysis::negated(*call.guard);
      out_.body.push_back(analysis::make_like(call, "bra", {skip}));
      call.guard.reset();
    }
    const Renaming renaming{static_cast<uint32_t>(out_.registers.size()),
                            static_cast<uint32_t>(out_.labels.size()),
                            map_variables(parts, callee),
                            static_cast<uint32_t>(kernel_.inlined_calls.size()),
                            end,
                            std::ranges::count(callee.variables, ptx::Space::kLocal, &ptx::Variable::space) != 0};
    kernel_.inlined_calls.push_back({parts.function(), call.location, call.inlined_call});
    out_.registers.insert(out_.registers.end(), callee.registers.begin(), callee.registers.end());
    out_.labels.insert(out_.labels.end(), callee.labels.begin(), callee.labels.end());
    planned_ += callee.body.size() + 1;
    shared_.budget_instructions -= callee.body.size() + 1;
    move_registers(call, callee.parameters, parts.arguments, renaming.first_register, true);
    const std::optional<Operand> height =
        analysis::allocates_stack(callee) ? std::optional(analysis::add_register(out_, ptx::Type::kB64)) : std::nullopt;
    if (height) out_.body.push_back(analysis::make_like(call, "stacksave.u64", {*height}));
    depth_++;
    copy_body(callee, renaming);
    depth_--;
    out_.labels[end.index].position = out_.body.size();
    if (height) out_.body.push_back(analysis::make_like(call, "stackrestore.u64", {*height}));
    move_registers(call, callee.results, parts.results, renaming.first_register, false);
    out_.labels[skip.index].position = out_.body.size();
  }

  analysis::Kernel& kernel_;
  const ptx::Module& module_;
  Inlining& shared_;
  Function out_;
  size_t planned_ = 0;  // the instructions of all bodies begun so far
  size_t depth_ = 0;
  std::map<std::pair<uint32_t, uint32_t>, uint32_t> frames_;  // by callee and its variable
};

}  // namespace

Inlining::Inlining(const ptx::Module& module) : calls(module), budget_instructions(kFirstBudgetInstructions) {}

void inline_calls(analysis::Kernel& kernel, uint32_t function, Inlining& inlining) {
  if (is_instrumented_already(*kernel.module)) return;
  kernel.functions.at(function) = Inliner(kernel, inlining).run(function);
}

}  // namespace cuvet::instrument
