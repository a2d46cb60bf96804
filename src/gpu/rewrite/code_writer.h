// What the passes that add checks to one function share: the instrumented kernel so far, and a place to write
// instructions.
#pragma once

#include <array>
#include <initializer_list>
#include <set>
#include <span>
#include <string_view>
#include <vector>

#include "analysis/editing.h"
#include "gpu/rewrite/rewrite.h"

namespace cuvet::gpu {

// The functions of device_checks.cu.
struct Helper {
  static constexpr std::string_view kJudge = "cuvet_judge", kLookUp = "cuvet_look_up", kNote = "cuvet_note",
                                    kMalloc = "cuvet_malloc", kFree = "cuvet_free", kTest = "cuvet_test";
};

// The instrumented kernel's module. Its variables and functions keep the indices of the original's until the last pass.
struct InstrumentedModule {
  const analysis::Kernel& kernel;
  const RewriteOptions& options;
  InstrumentedKernel instrumented;
  size_t spare_parameter_bytes = 0;  // for tensor bounds and intervals
  std::vector<uint8_t> probes;
  std::vector<std::string> helpers;  // the functions of device code that it calls
  size_t reserved_bytes = 0;

  // Makes room in the added parameter for what the host tells a check at each launch, which is zeros unless it does.
  // Returns the offset, or kNone if the parameter is full. It must be called before the passes run.
  uint32_t reserve_launch_data(size_t size_bytes);
  // Returns the number by which the slow path finds it.
  ptx::Operand add_probe(const Probe& probe, std::span<const ProbedAccess> accesses);
  // These two return the number of the entry in the added parameter, or kNone if that is full. All tensor maps must
  // come before the first interval.
  uint32_t add_tensor_map(const TensorMapArgument& map);
  uint32_t add_interval(const IntervalPlan& plan);
  size_t tensor_bounds_offset(uint32_t number) const;
  size_t interval_offset(uint32_t number) const;

  void leave_unchecked(const ptx::Instruction& instruction, UncheckedAccess::Cause cause);

  // What the instrumented kernel adds comes after the original's own.
  ptx::Operand helper(std::string_view name);
  ptx::Operand constants() const { return added_variable(0); }
  ptx::Operand deadline() const { return added_variable(2); }
  ptx::Operand added_variable(uint32_t number) const;
};

class CodeWriter {
 public:
  // Gives the function its new parameter.
  CodeWriter(InstrumentedModule& module, ptx::Function& function);

  // What follows is appended to `code`, at the source position of `model`.
  void write_to(std::vector<ptx::Instruction>& code, const ptx::Instruction& model);

  void emit(std::string_view name, std::vector<ptx::Operand> operands, const std::optional<ptx::Operand>& guard = {});
  // Leaves a mark in the code, which settle_labels() turns into the label's position.
  void place(const ptx::Operand& label);
  void settle_labels();
  // Between registers of any one type, or from the literal 0.
  void move(const ptx::Operand& to, const ptx::Operand& from, const std::optional<ptx::Operand>& guard = {});
  // Emits an instruction whose first operand is a new register, and returns that.
  ptx::Operand compute(ptx::Type type, std::string_view name, std::vector<ptx::Operand> sources);

  struct Argument {
    ptx::Operand value;
    ptx::Type type;  // b32 or b64
  };
  // The `.param` variable of a call, holding the argument.
  ptx::Operand pass(const Argument& argument);
  // Returns the `.param` variable that holds the result.
  ptx::Operand call(std::string_view helper, std::initializer_list<Argument> arguments, unsigned result_bytes = 0);

  // A field of the launch's bounds.
  ptx::Operand bounds_field(ptx::Type type, size_t offset_bytes);
  Argument launch();  // their generic address

  InstrumentedModule& module;
  ptx::Function& function;
  // Labels. The code between a branch to one and the label itself seldom runs.
  std::set<uint32_t> ends_of_rare_code;

 private:
  bool holds_bounds() const { return function.is_kernel && !module.options.bounds_in_memory; }

  ptx::Operand bounds_;  // the new parameter: the bounds themselves, or their address
  std::vector<ptx::Instruction>* code_ = nullptr;
  uint32_t location_ = ptx::kNone;
};

// guards.cpp: tests the function's accesses.
void guard_accesses(CodeWriter& writer);
// clusters.cpp: tests the accesses to other blocks' shared memory, the mbarriers of asynchronous operations, and tensor
// copies.
void guard_cluster_accesses(CodeWriter& writer);
// Whether that pass tests the instruction's memory effect of this number.
bool reaches_cluster(const analysis::Kernel& kernel, const ptx::Instruction& instruction, uint32_t effect);
// loops.cpp: lets a loop that a refused access could make endless end.
void watch_loops(CodeWriter& writer);
// lifetimes.cpp: reports accesses to the locals of a function that has returned.
void watch_lifetimes(CodeWriter& writer);

}  // namespace cuvet::gpu
