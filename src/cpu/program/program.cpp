#include "cpu/program/program.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <tuple>

#include "analysis/effects.h"
#include "analysis/frames.h"
#include "analysis/race/operations.h"
#include "analysis/race/recording_module.h"
#include "report/demangle.h"
#include "report/settings.h"

namespace cuvet::cpu {
namespace {

using analysis::Root;
using ptx::Operand;
using ptx::Space;

// Between two arrays, so that a pointer to the end of one is not taken for the start of the next.
constexpr uint32_t kGapBytes = 16;
constexpr uint32_t kStackAlignment = 8;

void collect_module_variables(const Operand& operand, std::set<uint32_t>& found) {
  if (operand.kind == Operand::Kind::kModuleVariable) found.insert(operand.index);
  for (const Operand& part : operand.parts) collect_module_variables(part, found);
}

void lay_out_shared(Program& program) {
  uint32_t end = kSharedStart;
  const bool is_packed = analysis::records_races(program.module());
  uint32_t dynamic_alignment_bytes = is_packed ? 1 : 1024;
  std::vector<uint32_t*> dynamic_offsets;
  const auto place = [&](const ptx::Variable& variable, uint32_t& offset) {
    if (variable.space != Space::kShared) return;
    if (variable.linkage == ptx::Linkage::kExternal) {
      program.dynamic_shared = &variable;
      dynamic_offsets.push_back(&offset);
      if (is_packed) dynamic_alignment_bytes = std::max(dynamic_alignment_bytes, variable.alignment_bytes);
      return;
    }
    offset = align_up(end, std::max(variable.alignment_bytes, is_packed ? 1U : 64U));
    end = offset + variable.size_bytes + (is_packed ? 0 : kGapBytes);
    program.shared_arrays.push_back({&variable, offset});
    program.static_shared_bytes = align_up(program.static_shared_bytes, variable.alignment_bytes) + variable.size_bytes;
  };
  std::set<uint32_t> used;
  for (const auto& [index, function] : program.kernel->functions) {
    for (size_t i = 0; i < function.variables.size(); ++i)
      place(function.variables[i], program.frames[index].offsets[i]);
    for (const ptx::Instruction& instruction : function.body)
      for (const Operand& operand : instruction.operands) collect_module_variables(operand, used);
  }
  for (const uint32_t index : used)
    if (const ptx::Variable& variable = program.module().variables[index]; variable.space == Space::kShared)
      place(variable, program.module_shared_offsets[index]);
  program.dynamic_shared_offset = align_up(end, dynamic_alignment_bytes);
  for (uint32_t* offset : dynamic_offsets) *offset = program.dynamic_shared_offset;
}

Frame lay_out_frame(const Program& program, const ptx::Function& function) {
  Frame frame{.offsets = std::vector<uint32_t>(function.variables.size(), ptx::kNone),
              .owners = analysis::owners_of_locals(*program.kernel, function)};
  uint32_t end = 0;
  const auto place = [&](uint32_t index, uint32_t alignment) {
    frame.offsets[index] = align_up(end, alignment);
    end = frame.offsets[index] + function.variables[index].size_bytes;
  };
  if (function.is_kernel) {
    end = kFrameAlignment;  // a null pointer is no local address
    for (size_t i = 0; i < function.parameters.size(); ++i)
      frame.offsets[function.parameters[i].index] = program.kernel->parameter_offsets[i];
  } else {
    frame.stack_bytes = analysis::saved_register_bytes(function);
    for (const auto* list : {&function.results, &function.parameters})
      for (const Operand& operand : *list) place(operand.index, kArgumentAlignment);
  }
  for (uint32_t i = 0; i < function.variables.size(); ++i) {
    const ptx::Variable& variable = function.variables[i];
    if (frame.offsets[i] != ptx::kNone || variable.space == Space::kShared) continue;
    place(i, std::max(variable.alignment_bytes, 8U));
    if (variable.space != Space::kLocal) continue;
    frame.stack_bytes += variable.size_bytes;
    end += kGapBytes;
  }
  if (!function.is_kernel) frame.stack_bytes = align_up(frame.stack_bytes, kStackAlignment);
  frame.size_bytes = align_up(end, kFrameAlignment);
  return frame;
}

bool finds_recursion(const Program& program, uint32_t function, std::map<uint32_t, bool>& on_path) {
  if (const auto [known, added] = on_path.emplace(function, true); !added) return known->second;
  const uint32_t first = program.frames.at(function).first_operation;
  for (const Operation& operation :
       std::span(program.operations).subspan(first, program.function(function).body.size())) {
    if (operation.role != Role::kCall) continue;
    const Operand& callee = *analysis::parts_of_call(*operation.instruction).callee;
    if (callee.kind != Operand::Kind::kFunction || finds_recursion(program, callee.index, on_path)) return true;
  }
  on_path[function] = false;
  return false;
}

// Accesses of one size from one fixed root share their bounds; any other has its own.
void assign_bounds(Program& program) {
  std::map<std::tuple<Root::Kind, uint32_t, uint32_t, Space, uint32_t>, uint32_t> known;
  for (uint32_t number = 0; Operation & operation : program.operations) {
    ++number;
    if (!operation.is_access()) continue;
    operation.target = operation.space;
    if (operation.instruction->site != ptx::kNone) {
      const analysis::Site& site = program.kernel->sites[operation.instruction->site];
      if (program.checks != Checks::kNone || site.root.kind != Root::Kind::kReg) operation.root = site.root;
      if (operation.space == Space::kGeneric && site.space != Space::kParam)
        operation.target = site.space == Space::kConstant ? Space::kGlobal : site.space;
    }
    const Root& root = operation.root;
    const bool fixed = root.kind != Root::Kind::kUnknown && root.kind != Root::Kind::kReg;
    const std::tuple key{root.kind, fixed ? root.index : number, operation.function, operation.space,
                         operation.size_bytes()};
    operation.bounds = known.emplace(key, known.size()).first->second;
  }
  program.bounds_count = known.size();
}

void find_stale_accesses(Program& program) {
  for (Operation& operation : program.operations) {
    if (!operation.is_access() || operation.target != Space::kLocal || operation.instruction->site == ptx::kNone)
      continue;
    const std::vector<uint32_t>& owners = program.frames.at(operation.function).owners;
    const auto has_returned = [&](uint32_t owner) {
      return owner != ptx::kNone && !analysis::runs_within(*program.kernel, *operation.instruction, owner);
    };
    operation.may_be_stale = operation.root.kind == Root::Kind::kVariable ? has_returned(owners[operation.root.index])
                                                                          : std::ranges::any_of(owners, has_returned);
  }
}

bool asks_for_scratch(const Operation& operation) {
  return std::ranges::any_of(operation.instruction->operands, [](const Operand& operand) {
    return operand.is(ptx::Special::kReservedSharedBegin, ptx::Special::kReservedSharedEnd);
  });
}

bool reads_a_polled_value(const Program& program) {
  std::set<std::pair<uint32_t, uint32_t>> read;
  for (const Operation& operation : program.operations)
    analysis::for_each_read(*operation.instruction, [&](uint32_t reg) { read.emplace(operation.function, reg); });
  bool found = false;
  for (const Operation& operation : program.operations)
    if (operation.polls)
      analysis::for_each_written(*operation.instruction,
                                 [&](uint32_t reg) { found |= read.contains({operation.function, reg}); });
  return found;
}

// The innermost of the instruction's lines that is in `file`.
int line_in_file(const analysis::Kernel& kernel, const ptx::Instruction& instruction, uint32_t file) {
  const std::vector<ptx::Location>& locations = kernel.module->locations;
  for (uint32_t at = instruction.location, call = instruction.inlined_call;;) {
    for (; at != ptx::kNone; at = locations[at].inlined_at)
      if (locations[at].file == file && locations[at].line != 0) return static_cast<int>(locations[at].line);
    if (call == ptx::kNone) return 0;
    at = kernel.inlined_calls[call].location;
    call = kernel.inlined_calls[call].outer;
  }
}

void find_lines(Program& program) {
  const std::vector<ptx::Instruction>& body = program.module().functions[program.kernel->entry].body;
  const bool known = !body.empty() && body[0].location != ptx::kNone;
  const uint32_t file = known ? program.module().locations[body[0].location].file : ptx::kNone;
  for (const Operation& operation : program.operations)
    program.lines.push_back(line_in_file(*program.kernel, *operation.instruction, file));
}

}  // namespace

Program::Program(std::shared_ptr<const analysis::Kernel> source, Checks level, const Library& library)
    : kernel(std::move(source)), checks(level) {
  for (const auto& [index, function] : kernel->functions) {
    Frame& frame = frames[index] = lay_out_frame(*this, function);
    frame.first_operation = operations.size();
    for (const ptx::Instruction& instruction : function.body)
      operations.emplace_back(decode(*this, library, function, instruction)).function = index;
  }
  polls = std::ranges::any_of(operations, &Operation::polls);
  awaits_flags = polls && reads_a_polled_value(*this);
  uses_clusters = std::ranges::any_of(
      operations, [](const Operation& operation) { return analysis::involves_the_cluster(*operation.instruction); });
  uses_scratch = std::ranges::any_of(operations, asks_for_scratch);
  counts_visits = report::settings().coverage;
  find_lines(*this);
  lay_out_shared(*this);
  assign_bounds(*this);
  std::map<uint32_t, bool> on_path;
  may_recurse = finds_recursion(*this, kernel->entry, on_path);
  if (checks != Checks::kNone) find_stale_accesses(*this);
  if (checks != Checks::kAll) return;
  reads_textures = std::ranges::any_of(operations, [](const Operation& operation) {
    return operation.instruction->is(ptx::Op::kTex, ptx::Op::kTld4, ptx::Op::kSuld);
  });
  shadow_plan = std::make_shared<analysis::RacePlan>(*kernel);
  init_facts = std::make_shared<analysis::InitializationFacts>(*kernel);
}

SharedArray Program::variable_of(uint32_t function_index, const Root& root) const {
  if (root.kind == Root::Kind::kVariable)
    return {&function(function_index).variables[root.index], frames.at(function_index).offsets[root.index]};
  if (root.kind != Root::Kind::kModuleVariable) return {};
  const auto shared = module_shared_offsets.find(root.index);
  return {&module().variables[root.index], shared == module_shared_offsets.end() ? 0 : shared->second};
}

void Program::refuse(const ptx::Instruction& instruction, const std::string& what) const {
  const std::string& text = ptx::print_mnemonic(instruction);
  throw Unsupported(fmt::format("{} in kernel `{}`", what.empty() ? "the PTX instruction `" + text + "`" : what,
                                report::demangle(kernel->entry_function().name)),
                    instruction.location);
}

}  // namespace cuvet::cpu
