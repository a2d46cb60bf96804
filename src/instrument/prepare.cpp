// The passes that turn a module's kernel into an instrument::Kernel, in their order.
#include <fmt/core.h>

#include <set>
#include <utility>

#include "instrument/effects.h"
#include "instrument/kernel.h"

namespace cuvet::instrument {
namespace {

using ptx::Function;
using ptx::Instruction;
using ptx::Operand;

constexpr uint64_t kMaxParameterBytes = 1 << 20;

// Every function whose address the module takes: what a call through a pointer may reach.
std::set<uint32_t> functions_with_address_taken(const ptx::Module& module) {
  std::set<uint32_t> taken;
  const auto note = [&](const Operand& operand) {
    if (operand.kind == Operand::Kind::function && !module.functions[operand.index].is_kernel)
      taken.insert(operand.index);
  };
  for (const ptx::Variable& variable : module.variables)
    for (const ptx::Relocation& relocation : variable.relocations) note(relocation.target);
  for (const Function& function : module.functions)
    for (const Instruction& instruction : function.body)
      if (instruction.opcode != "call") ptx::walk_operands(instruction, note);
  return taken;
}

void copy_reachable_functions(Kernel& kernel) {
  const ptx::Module& module = *kernel.module;
  bool calls_through_pointers = false;
  for (std::vector<uint32_t> pending{kernel.entry}; !pending.empty();) {
    const uint32_t index = pending.back();
    pending.pop_back();
    if (!module.functions[index].has_body || kernel.functions.contains(index)) continue;
    ptx::validate(module, module.functions[index]);
    const Function& function = kernel.functions[index] = module.functions[index];
    for (const Instruction& instruction : function.body) {
      if (instruction.opcode != "call") continue;
      if (const uint32_t callee = parts_of_call(instruction).function(); callee != ptx::kNone) {
        pending.push_back(callee);
      } else if (!std::exchange(calls_through_pointers, true)) {
        const std::set<uint32_t> taken = functions_with_address_taken(module);
        pending.insert(pending.end(), taken.begin(), taken.end());
      }
    }
  }
}

void lay_out_parameters(Kernel& kernel) {
  const Function& entry = kernel.entry_function();
  uint64_t end = 0;
  for (const Operand& parameter : entry.parameters) {
    if (parameter.kind != Operand::Kind::variable) throw ptx::Error("a kernel's parameter is a register");
    const ptx::Variable& variable = entry.variables[parameter.index];
    end = (end + variable.alignment_bytes - 1) / variable.alignment_bytes * variable.alignment_bytes;
    kernel.parameter_offsets.push_back(end);
    end += variable.size_bytes;
    if (end > kMaxParameterBytes) throw ptx::Error(fmt::format("the parameters of `{}` fit no device", entry.name));
  }
  kernel.parameter_bytes = end;
}

void number_sites(Kernel& kernel) {
  for (auto& [index, function] : kernel.functions) {
    for (uint32_t position = 0; position < function.body.size(); position++) {
      Instruction& instruction = function.body[position];
      const uint32_t first = kernel.sites.size();
      for (const MemoryEffect& effect : memory_effects(instruction))
        kernel.sites.push_back({index, position, effect.access, effect.space, effect.size_bytes});
      const bool notable = is_collective(instruction) || instruction.opcode == "trap" || instruction.opcode == "call";
      if (notable && kernel.sites.size() == first) kernel.sites.push_back({index, position});
      instruction.site = kernel.sites.size() > first ? first : ptx::kNone;
    }
  }
}

}  // namespace

std::shared_ptr<const Kernel> prepare(std::shared_ptr<const ptx::Module> module, uint32_t entry) {
  if (entry >= module->functions.size() || !module->functions[entry].has_body)
    throw ptx::Error("the kernel has no body");
  auto kernel = std::make_shared<Kernel>(Kernel{.module = std::move(module), .entry = entry});
  copy_reachable_functions(*kernel);
  lay_out_parameters(*kernel);
  number_sites(*kernel);
  return kernel;
}

}  // namespace cuvet::instrument
