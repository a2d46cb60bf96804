// A refused load gives zero and a refused store is lost, and either can keep a loop from ever ending. So each loop
// whose end depends on memory counts its iterations, and now and then tests whether its launch is past its deadline.
//
// Every cycle has a branch back to an earlier instruction, and the count is made before such branches.
//
// A thread that is late exits. But ptxas stops overlapping `wgmma` instructions if a thread can exit between them, so
// in such a function a thread that waits at an mbarrier only gives up the wait.
#include <algorithm>
#include <span>
#include <utility>

#include "analysis/control_flow.h"
#include "analysis/def_use.h"
#include "analysis/effects.h"
#include "analysis/linear.h"
#include "gpu/rewrite/code_writer.h"
#include "ptx/module.h"

namespace cuvet::gpu {
namespace {

using analysis::immediate;
using analysis::Loop;
using ptx::Instruction;
using ptx::Operand;
using ptx::Type;

constexpr int64_t kRoundsBetweenTests = 4096, kSleepingRoundsBetweenTests = 32;

bool sleeps(const Instruction& instruction) {
  return instruction.opcode == ptx::Op::kNanosleep || instruction.has(ptx::Mod::kTryWait);
}

class LoopAnalysis {
 public:
  explicit LoopAnalysis(const ptx::Function& function)
      : function_(function), graph_(function), def_use_(function), from_memory_(function.registers.size()) {
    def_use_.propagate([&](const Instruction& instruction, uint32_t written) {
      bool depends = !analysis::is_pure(instruction) && !instruction.is(ptx::Op::kMov);
      depends |= !function.is_kernel && analysis::is_parameter_load(instruction);
      analysis::for_each_read(instruction, [&](uint32_t read) { depends |= from_memory_[read]; });
      if (!depends || from_memory_[written]) return false;
      from_memory_[written] = true;
      return true;
    });
  }

  bool may_be_endless(uint32_t position) const {
    const Instruction& branch = function_.body[position];
    if (!branch.is(ptx::Op::kBra)) return false;
    const uint32_t target = analysis::target_of(function_, branch);
    const std::optional<Loop> loop = target <= position ? graph_.loop_around(target, position) : std::nullopt;
    if (!loop) return false;
    if (branch.guard) return !surely_changes(*branch.guard, *loop);
    // Unoptimised code leaves a loop by a jump that has no guard of its own, often on a flag that another branch has
    // set. Then any branch in the loop may decide.
    bool has_open_exit = false;
    for (uint32_t at = target; at < position; at++)
      has_open_exit |= !holds(*loop, at) || (function_.body[at].is(ptx::Op::kTrap) && !function_.body[at].guard);
    return std::ranges::any_of(graph_.blocks(*loop), [&](const analysis::BasicBlock& block) {
      for (uint32_t at = block.first; at < block.end; at++)
        if (const Instruction& trap = function_.body[at]; trap.is(ptx::Op::kTrap) && trap.guard)
          if (!surely_changes(*trap.guard, *loop)) return true;
      const bool leaves = !std::ranges::all_of(block.targets, [&](uint32_t next) { return loop->holds(next); });
      const Operand* condition = block.condition();
      return condition && (leaves || has_open_exit) && !surely_changes(*condition, *loop);
    });
  }

 private:
  bool holds(const Loop& loop, uint32_t position) const { return loop.holds(graph_.block_of(position)); }

  // The one instruction of the loop that writes the operand.
  const Instruction* written_in(const Loop& loop, const Operand& operand) const {
    if (operand.kind != Operand::Kind::kReg) return nullptr;
    const auto positions = def_use_.definitions(operand.index);
    const auto inside = [&](uint32_t position) { return holds(loop, position); };
    return std::ranges::count_if(positions, inside) == 1 ? &function_.body[*std::ranges::find_if(positions, inside)]
                                                         : nullptr;
  }

  bool is_steady(const Operand& operand) const {
    return operand.kind != Operand::Kind::kReg || !from_memory_[operand.index];
  }

  bool is_invariant(const Loop& loop, const Operand& operand) const {
    return operand.kind != Operand::Kind::kReg ||
           std::ranges::none_of(def_use_.definitions(operand.index), [&](uint32_t at) { return holds(loop, at); });
  }

  bool is_counter(const Loop& loop, const Operand& operand) const {
    const Instruction* definition = written_in(loop, operand);
    const std::optional<analysis::Linear> step = definition ? analysis::match_linear(*definition) : std::nullopt;
    return step && step->is_addition() && step->term->index == operand.index && is_steady(*step->addend);
  }

  // Memory has no say in the predicate, or it compares a counter with a limit.
  bool surely_changes(const Operand& predicate, const Loop& loop) const {
    if (is_steady(predicate)) return true;
    const Instruction* test = written_in(loop, predicate);
    if (!test || test->opcode != ptx::Op::kSetp || test->operands.size() != 3) return false;
    const Operand &left = test->operands[1], &right = test->operands[2];
    return (is_counter(loop, left) && is_invariant(loop, right)) ||
           (is_counter(loop, right) && is_invariant(loop, left));
  }

  const ptx::Function& function_;
  const analysis::ControlFlow graph_;
  const analysis::DefUse def_use_;
  std::vector<bool> from_memory_;  // by register
};

// Whether the loop that ends with the branch at `position` only polls an mbarrier, and then goes on after that branch.
bool only_waits_at_mbarrier(const ptx::Function& function, uint32_t position) {
  const uint32_t first = analysis::target_of(function, function.body[position]);
  bool waits = false, goes_on = function.body[position].guard.has_value();
  for (const Instruction& instruction : std::span(function.body).subspan(first, position - first)) {
    if (instruction.has_any(ptx::Mod::kTryWait, ptx::Mod::kTestWait))
      waits = true;
    else if (instruction.is(ptx::Op::kBra))
      goes_on |= analysis::target_of(function, instruction) == position + 1;
    else if (!analysis::is_pure(instruction) && !instruction.is(ptx::Op::kMov, ptx::Op::kNanosleep))
      return false;
  }
  return waits && goes_on;
}

// Returns a predicate that is true if the launch is past its deadline.
Operand test_deadline(CodeWriter& writer) {
  const auto field = [&](size_t offset) {
    return writer.compute(Type::kB64, "ld.volatile.global.b64",
                          {analysis::address_operand(writer.module.deadline(), offset)});
  };
  const Operand ticket =
      writer.compute(Type::kB64, "cvt.u64.u32", {writer.bounds_field(Type::kB32, offsetof(LaunchHeader, ticket))});
  const Operand is_this_launch =
      writer.compute(Type::kPred, "setp.eq.b64", {field(offsetof(Deadline, ticket)), ticket});
  const Operand now = writer.compute(Type::kB64, "mov.u64", {ptx::special_register("globaltimer")});
  return writer.compute(Type::kPred, "setp.gt.and.u64", {now, field(offsetof(Deadline, time)), is_this_launch});
}

}  // namespace

void watch_loops(CodeWriter& writer) {
  ptx::Function& function = writer.function;
  std::vector<bool> watched(function.body.size()), gives_up(function.body.size());
  const bool has_wgmma = std::ranges::count(function.body, ptx::Op::kWgmma, &Instruction::opcode) != 0;
  const LoopAnalysis loops(function);
  for (uint32_t position = 0; position < function.body.size(); position++) {
    watched[position] = loops.may_be_endless(position);
    gives_up[position] = watched[position] && has_wgmma && only_waits_at_mbarrier(function, position);
  }
  if (std::ranges::find(watched, true) == watched.end()) return;

  const Operand iterations = analysis::add_register(function, Type::kB32);
  const int64_t period = std::ranges::any_of(function.body, sleeps) ? kSleepingRoundsBetweenTests : kRoundsBetweenTests;
  size_t position = 0;
  analysis::rewrite_body(function, [&](Instruction&& instruction, std::vector<Instruction>& body) {
    writer.write_to(body, instruction);
    const size_t at = position++;
    const Operand after = gives_up[at] ? analysis::add_label(function) : Operand();
    if (watched[at]) {
      const Operand resume = analysis::add_label(function);
      if (instruction.guard && has_wgmma) writer.emit("bra", {resume}, analysis::negated(*instruction.guard));
      writer.emit("add.s32", {iterations, iterations, immediate(1)});
      const Operand phase = writer.compute(Type::kB32, "and.b32", {iterations, immediate(period - 1)});
      writer.emit("bra", {resume}, writer.compute(Type::kPred, "setp.ne.b32", {phase, immediate(0)}));
      const Operand is_late = test_deadline(writer);
      if (gives_up[at]) {
        writer.emit("mov.b32", {iterations, immediate(-1)}, is_late);  // so that the next wait is given up at once
        writer.emit("bra", {after}, is_late);
      } else {
        writer.emit("exit", {}, is_late);
      }
      writer.place(resume);
    }
    body.push_back(std::move(instruction));
    if (gives_up[at]) writer.place(after);
  });
  writer.settle_labels();
  function.body.insert(function.body.begin(), analysis::make("mov.b32", {iterations, immediate(0)}));
  for (ptx::Label& label : function.labels) label.position++;
}

}  // namespace cuvet::gpu
