// Puts the tests into a function.
//
// Straight-line code is ordered into stages. One test covers a stage's accesses, which then run exactly as they were
// written, so that ptxas can still merge and overlap them. If the test fails, the thread runs a copy of the stage
// instead, out of the way at the function's end, where each access is judged by itself and runs under a predicate.
//
// The time that ptxas takes grows with the square of the number of branches. So a very long function gets none: it
// calls each test, and runs each access in place under a predicate.
#include <fmt/core.h>

#include <set>
#include <utility>

#include "gpu/rewrite/bounds.h"
#include "gpu/rewrite/stages.h"
#include "ptx/module.h"

namespace cuvet::gpu {
namespace {

using analysis::immediate;
using analysis::negated;
using ptx::Instruction;
using ptx::Operand;
using ptx::Type;

constexpr int kHotFrequency = 10000;

class GuardWriter {
 public:
  explicit GuardWriter(CodeWriter& writer) : writer_(writer), function_(writer.function), tester_(writer) {}

  void run() {
    const std::vector<Instruction>& body = function_.body;
    for (uint32_t position = 0; position < body.size(); position++) accesses_.push_back(tester_.accesses_of(position));
    count_reads();
    is_out_of_line_ = estimate_inline_length() > writer_.module.options.most_instructions;
    const std::multimap<uint32_t, uint32_t> targets = branch_targets();
    writer_.write_to(hot_, {});
    if (!is_out_of_line_) tester_.clear_caches();
    for (uint32_t position = 0; position <= body.size();) {
      for (auto [label, end] = targets.equal_range(position); label != end; ++label)
        place_in(hot_, analysis::label_operand(label->second));
      if (position == body.size()) break;
      if (targets.contains(position)) redirected_.clear();
      uint32_t end = position;
      while (end < body.size() && can_move(end) && (end == position || !targets.contains(end))) end++;
      end > position ? write_run(position, end) : write_fixed(end++);
      position = end;
    }
    join_sections();
  }

 private:
  void count_reads() {
    reads_.resize(function_.registers.size());
    for (uint32_t position = 0; position < function_.body.size(); position++) {
      analysis::for_each_read(function_.body[position], [&](uint32_t read) { reads_[read]++; });
      if (function_.body[position].guard)
        analysis::for_each_written(function_.body[position], [&](uint32_t kept) { reads_[kept]++; });
      for (const GuardedAccess& access : accesses_[position])
        for (const uint32_t tested : access.tested()) reads_[tested]++;
    }
    for (const Operand& result : function_.results)
      if (result.kind == Operand::Kind::kReg) reads_[result.index]++;
  }

  // Accesses through one register share a test, as far as the code between them can be moved.
  size_t estimate_inline_length() const {
    constexpr size_t kInstructionsOfTest = 20, kInstructionsOfAccess = 5;
    size_t length = 0;
    std::set<uint32_t> tested;
    for (uint32_t position = 0; position < function_.body.size(); position++) {
      if (!can_move(position)) tested.clear();
      length += tested.empty() ? 1 : 2;
      for (const GuardedAccess& access : accesses_[position])
        length += kInstructionsOfAccess + (tested.insert(access.form.holder).second ? kInstructionsOfTest : 0);
    }
    return length;
  }

  std::multimap<uint32_t, uint32_t> branch_targets() const {
    std::vector<bool> used(function_.labels.size());
    for (const Instruction& instruction : function_.body)
      ptx::walk_operands(instruction, [&](const Operand& operand) {
        if (operand.kind == Operand::Kind::kLabel) used[operand.index] = true;
      });
    std::multimap<uint32_t, uint32_t> targets;
    for (uint32_t label = 0; label < used.size(); label++)
      if (used[label]) targets.emplace(function_.labels[label].position, label);
    return targets;
  }

  static bool is_simple_access(const Instruction& instruction) {
    if (instruction.has(ptx::Mod::kBulk)) return false;
    if (instruction.opcode == ptx::Op::kCp) return analysis::memory_effects(instruction).size() == 2;
    return instruction.category() == ptx::Category::kAccess && instruction.space != ptx::Space::kParam;
  }

  bool can_move(uint32_t position) const {
    const Instruction& instruction = function_.body[position];
    if (!analysis::is_parameter_load(instruction))
      return analysis::is_pure(instruction) || is_simple_access(instruction);
    // A call's result must be read right after the call.
    return std::ranges::find(function_.parameters, instruction.operands[1].parts[0].index, &Operand::index) !=
           function_.parameters.end();
  }

  void write_run(uint32_t first, uint32_t end) {
    std::vector<RunItem> run;
    for (uint32_t position = first; position < end; position++) {
      const Instruction& instruction = function_.body[position];
      RunItem& item = run.emplace_back(RunItem{&instruction, is_simple_access(instruction), instruction.space});
      if (item.is_access && instruction.site != ptx::kNone)
        item.space = writer_.module.kernel.sites[instruction.site].space;
      for (const GuardedAccess& access : accesses_[position])
        std::ranges::copy(access.tested(), std::back_inserter(item.tested));
    }
    for (Stage& stage : order_into_stages(run)) {
      for (const uint32_t item : stage.before_test) hot_.push_back(function_.body[first + item]);
      for (uint32_t& item : stage.after_test) item += first;
      write_stage(stage.after_test);
    }
  }

  // Leaves the writer there.
  void place_in(std::vector<Instruction>& code, const Operand& label) {
    writer_.write_to(code, {});
    writer_.place(label);
  }

  std::vector<const GuardedAccess*> accesses_at(std::span<const uint32_t> positions) const {
    std::vector<const GuardedAccess*> accesses;
    for (const uint32_t position : positions)
      for (const GuardedAccess& access : accesses_[position]) accesses.push_back(&access);
    return accesses;
  }

  void write_out_of_line(std::span<const uint32_t> positions) {
    writer_.write_to(hot_, {});
    const std::vector<Operand> masks = tester_.test_out_of_line(accesses_at(positions), std::nullopt);
    size_t first_bit = 0;
    for (const uint32_t position : positions) {
      Instruction instruction = function_.body[position];
      if (const size_t count = accesses_[position].size(); count != 0) {
        const Operand allowed = are_allowed(masks, std::exchange(first_bit, first_bit + count), count);
        clear_results(instruction, reads_result(instruction) ? is_refused(instruction, allowed) : instruction.guard);
        if (signals_barrier(instruction)) signal_refused_copy(instruction, allowed);
        instruction.guard = allowed;
      }
      hot_.push_back(std::move(instruction));
    }
  }

  void write_stage(std::span<const uint32_t> positions) {
    if (is_out_of_line_) return write_out_of_line(positions);
    const std::vector<const GuardedAccess*> accesses = accesses_at(positions);
    if (!accesses.empty()) branch_if_doubtful(accesses);
    for (const uint32_t position : positions) hot_.push_back(function_.body[position]);
    if (accesses.empty()) return;
    write_copy(positions, tester_.judge(accesses));
    rejoin();
  }

  // The copy writes registers of its own and hands over only what is read later. If both wrote the same ones, ptxas
  // would keep them all alive through the whole function.
  void write_copy(std::span<const uint32_t> positions, std::span<const Operand> masks) {
    std::map<uint32_t, uint32_t> renamed, reads_of_own;
    size_t first_bit = 0;
    for (const uint32_t position : positions) {
      Instruction instruction = function_.body[position];
      const bool keeps_old_value = instruction.guard.has_value();
      const auto rename = [&](Operand& operand) {
        const auto found = operand.kind == Operand::Kind::kReg ? renamed.find(operand.index) : renamed.end();
        if (found == renamed.end()) return;
        reads_of_own[operand.index]++;
        operand.index = found->second;
      };
      const bool writes = analysis::writes_first_operand(instruction);
      if (instruction.guard) rename(*instruction.guard);
      for (Operand& operand : std::span(instruction.operands).subspan(writes)) ptx::walk(operand, rename);
      const size_t count = accesses_[position].size();
      if (writes)
        ptx::walk(instruction.operands[0], [&](Operand& result) {
          if (result.kind != Operand::Kind::kReg) return;
          const Operand old =
              analysis::register_operand(renamed.contains(result.index) ? renamed[result.index] : result.index);
          const Operand fresh = analysis::add_register(function_, function_.registers[result.index].type);
          result.index = renamed[result.index] = fresh.index;
          if (keeps_old_value) writer_.move(fresh, old);
          if (count != 0) writer_.move(fresh, immediate(0), instruction.guard);
        });
      if (count != 0) instruction.guard = are_allowed(masks, std::exchange(first_bit, first_bit + count), count);
      cold_.push_back(std::move(instruction));
    }
    for (const auto& [original, copy] : renamed)
      if (reads_of_own[original] < reads_[original])
        writer_.move(analysis::register_operand(original), analysis::register_operand(copy));
  }

  // Leaves the writer at the branch's target. A pointer that was loaded mostly just needs its allocation looked up.
  void branch_if_doubtful(std::span<const GuardedAccess* const> accesses, const std::optional<Operand>& exempt = {}) {
    const Operand doubtful = analysis::add_label(function_), fine = analysis::add_label(function_);
    const auto test = [&] {
      const Operand passed = tester_.test_quickly(accesses);
      return exempt ? writer_.compute(Type::kPred, "or.pred", {passed, *exempt}) : passed;
    };
    writer_.write_to(hot_, {});
    writer_.emit("bra", {doubtful}, negated(test()));
    writer_.place(fine);
    place_in(cold_, doubtful);
    if (tester_.refill_caches(accesses)) writer_.emit("bra", {fine}, test());
  }

  void rejoin() {
    const Operand label = analysis::add_label(function_);
    writer_.emit("bra", {label});
    place_in(hot_, label);
  }

  Operand are_allowed(std::span<const Operand> masks, size_t first, size_t count) {
    Operand all;
    for (size_t bit = first; bit < first + count; bit++) {
      const Operand word = writer_.compute(Type::kB32, "and.b32", {masks[bit / 32], immediate(int64_t{1} << bit % 32)});
      const Operand set = writer_.compute(Type::kPred, "setp.ne.b32", {word, immediate(0)});
      all = bit == first ? set : writer_.compute(Type::kPred, "and.pred", {all, set});
    }
    return all;
  }

  // An instruction that must stay where it is and must not be copied, since the whole warp may have to run it together.
  void write_fixed(uint32_t position) {
    Instruction instruction = function_.body[position];
    const bool loads_shared_fragment = instruction.opcode == ptx::Op::kWmma && instruction.has(ptx::Mod::kLoad) &&
                                       instruction.space == ptx::Space::kShared;
    if (instruction.is(ptx::Op::kLdmatrix, ptx::Op::kStmatrix) || loads_shared_fragment)
      redirect_if_refused(instruction, position);
    else if (!accesses_[position].empty() && is_out_of_line_)
      return write_out_of_line({&position, 1});
    else if (!accesses_[position].empty())
      skip_if_refused(instruction, position);
    hot_.push_back(std::move(instruction));
    if (hot_.back().opcode != ptx::Op::kCall || !writer_.module.instrumented.uses_heap) return;
    writer_.write_to(hot_, {});
    tester_.clear_caches();  // an allocation that was cached may have been freed
  }

  // Clearing the results at once spares them a life before the instruction, but one may also be an input.
  static bool reads_result(const Instruction& instruction) {
    bool reads = false;
    analysis::for_each_written(instruction, [&](uint32_t written) {
      analysis::for_each_read(instruction, [&](uint32_t read) { reads |= read == written; });
    });
    return reads;
  }

  static bool signals_barrier(const Instruction& instruction) {
    return instruction.opcode == ptx::Op::kCp && instruction.has(ptx::Mod::kMbarrierCompleteTxBytes) &&
           instruction.operands.size() > 3;
  }

  void skip_if_refused(Instruction& instruction, uint32_t position) {
    const std::vector<const GuardedAccess*> accesses = accesses_at({&position, 1});
    writer_.write_to(hot_, {});
    const Operand allowed = writer_.compute(Type::kPred, "mov.pred", {instruction.guard.value_or(immediate(1))});
    if (!reads_result(instruction)) clear_results(instruction, instruction.guard);
    branch_if_doubtful(accesses);
    writer_.emit("mov.pred", {allowed, are_allowed(tester_.judge(accesses), 0, accesses.size())});
    if (reads_result(instruction)) clear_results(instruction, is_refused(instruction, allowed));
    if (signals_barrier(instruction)) signal_refused_copy(instruction, allowed);
    rejoin();
    instruction.guard = allowed;
  }

  // Threads wait at the copy's barrier until its bytes have been counted. A copy to several blocks signals only one.
  void signal_refused_copy(const Instruction& copy, const Operand& allowed) {
    writer_.emit("mbarrier.complete_tx.relaxed.cluster.shared::cluster.b64", {copy.operands[3], copy.operands[2]},
                 is_refused(copy, allowed));
  }

  Operand is_refused(const Instruction& instruction, const Operand& allowed) {
    return writer_.compute(Type::kPred, "and.pred", {negated(allowed), instruction.guard.value_or(negated(allowed))});
  }

  void clear_results(const Instruction& instruction, const std::optional<Operand>& guard) {
    analysis::for_each_written(
        instruction, [&](uint32_t written) { writer_.move(analysis::register_operand(written), immediate(0), guard); });
  }

  // Equal for accesses that surely touch the same bytes; empty if that cannot be told.
  std::string footprint_key(const Instruction& instruction, const GuardedAccess& access) const {
    if (instruction.guard || instruction.opcode == ptx::Op::kStmatrix) return {};
    std::string key = ptx::print_mnemonic(instruction);
    bool is_steady = true;
    for (const Operand& operand : std::span(instruction.operands).subspan(access.effect.operand))
      ptx::walk(operand, [&](const Operand& part) {
        is_steady &= part.kind != Operand::Kind::kReg || tester_.def_use().definitions(part.index).size() == 1;
        key += fmt::format(" {}+{}", part.index, part.value);
      });
    return is_steady ? key : "";
  }

  // A refused lane reads the start of its array instead. Unrolled loops load one tile many times, which is tested once.
  void redirect_if_refused(Instruction& instruction, uint32_t position) {
    if (accesses_[position].empty()) return;
    const GuardedAccess& access = accesses_[position][0];
    Operand& address = instruction.operands[access.effect.operand];
    if (address.parts[0].kind != Operand::Kind::kReg) return;
    const std::string key = footprint_key(instruction, access);
    if (key.empty() || !redirected_.contains(key)) redirected_[key] = tested_address(instruction, access);
    address = analysis::address_operand(redirected_[key]);
  }

  // For `ldmatrix`, only the first 8, 16 or 32 lanes give an address.
  Operand tested_address(const Instruction& instruction, const GuardedAccess& access) {
    const Operand& address = instruction.operands[access.effect.operand];
    const Type type = ptx::bits_of(function_.registers[address.parts[0].index].type) == 32 ? Type::kB32 : Type::kB64;
    const int lanes = instruction.has(ptx::Mod::kX1) ? 8 : instruction.has(ptx::Mod::kX2) ? 16 : 32;
    writer_.write_to(hot_, instruction);
    Operand used =
        writer_.compute(type, fmt::format("add.s{}", ptx::bits_of(type)), {address.parts[0], immediate(address.value)});
    std::optional<Operand> exempt;
    if (lanes < 32) {
      const Operand lane = writer_.compute(Type::kB32, "mov.u32", {ptx::special_register("laneid")});
      exempt = writer_.compute(Type::kPred, "setp.ge.u32", {lane, immediate(lanes)});
    }
    const std::vector<const GuardedAccess*> accesses{&access};
    if (!is_out_of_line_) branch_if_doubtful(accesses, exempt);
    const Operand refused = negated(
        are_allowed(is_out_of_line_ ? tester_.test_out_of_line(accesses, exempt) : tester_.judge(accesses), 0, 1));
    writer_.emit(fmt::format("and.b{}", ptx::bits_of(type)), {used, tester_.safe_address(access, type), immediate(-16)},
                 refused);
    if (!is_out_of_line_) rejoin();
    return used;
  }

  // Without this ptxas takes the slow path for as likely as the other, and spills registers where it hurts.
  void hint_frequency(std::vector<Instruction>& code, int hint) const {
    bool starts_block = true, is_rare = false;
    for (Instruction& instruction : code) {
      if (instruction.opcode != ptx::Op::kLabel && starts_block)
        instruction.pragma +=
            fmt::format("{}\"frequency {}\"", instruction.pragma.empty() ? "" : ", ", is_rare ? 1 : hint);
      if (instruction.is(ptx::Op::kBra, ptx::Op::kLabel) &&
          writer_.ends_of_rare_code.contains(instruction.operands[0].index))
        is_rare = instruction.is(ptx::Op::kBra);
      starts_block = instruction.opcode == ptx::Op::kLabel || analysis::ends_block(instruction);
    }
  }

  void join_sections() {
    writer_.write_to(hot_, {});
    writer_.emit("ret", {});
    // With a hint anywhere in the module, ptxas 13.0 can lose the stack pointer in a branch of a called function.
    if (writer_.module.options.hints_frequencies && writer_.module.kernel.functions.size() == 1 && !is_out_of_line_) {
      hint_frequency(hot_, kHotFrequency);
      hint_frequency(cold_, 1);
    }
    function_.body = std::move(hot_);
    std::ranges::move(cold_, std::back_inserter(function_.body));
    for (ptx::Label& label : function_.labels) label.position = 0;
    writer_.settle_labels();
  }

  CodeWriter& writer_;
  ptx::Function& function_;
  BoundsTester tester_;
  std::vector<std::vector<GuardedAccess>> accesses_;  // by position
  std::vector<uint32_t> reads_;                       // by register: how many operands read it
  std::map<std::string, Operand> redirected_;         // since the last label: the tested address, by the access's text
  std::vector<Instruction> hot_, cold_;
  bool is_out_of_line_ = false;
};

}  // namespace

void guard_accesses(CodeWriter& writer) { GuardWriter(writer).run(); }

}  // namespace cuvet::gpu
