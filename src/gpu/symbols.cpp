#include "gpu/symbols.h"

#include <fmt/core.h>

#include "check/kernel_words.h"
#include "ptx/module.h"

namespace cuvet::gpu {
namespace {

using ptx::Instruction;
using ptx::Operand;
using ptx::Space;

// Whether a copy is as good as the variable: the compiler's strings and tables never change.
bool can_be_copied(const ptx::Variable& variable) {
  const std::string& name = variable.name;
  return variable.relocations.empty() && variable.linkage != ptx::Linkage::external &&
         (name.starts_with("$") || name.starts_with("__unnamed") || name.starts_with("__cudart") ||
          name.starts_with("__const") || name.starts_with("_$_") || name.starts_with("__PRETTY") ||
          name.starts_with("__func__") || name.starts_with("__FUNCTION"));
}

void read_constants_as_global(Instruction& instruction) {
  if (instruction.space != Space::constant || instruction.opcode == "isspacep") return;
  const auto space = std::ranges::find(instruction.modifiers, "const");
  *space = "global";
  instruction.space = Space::global;
  if (instruction.opcode == "ld") instruction.modifiers.insert(space + 1, "nc");
}

}  // namespace

uint32_t SharedSymbols::add_constant(uint64_t value) {
  module_.twin.constants.push_back(value);
  return module_.twin.constants.size() - 1;
}

Operand SharedSymbols::load_constant(CodeWriter& writer, uint32_t number) {
  const int64_t offset = sizeof(ModuleHeader) + number * sizeof(uint64_t);
  return writer.compute(ptx::Type::b64, "ld.const.b64", {instrument::address_operand(module_.constants(), offset)});
}

// Private names of different units may be equal, and then tell nothing.
uint64_t SharedSymbols::find_variable(uint32_t variable) {
  const std::vector<ptx::Variable>& variables = module_.kernel.module->variables;
  return std::ranges::count(variables, variables[variable].name, &ptx::Variable::name) == 1
             ? original_.address_of(variables[variable])
             : 0;
}

uint32_t SharedSymbols::constant_for_variable(uint32_t index) {
  const auto [known, added] = variables_.try_emplace(index, ptx::kNone);
  const ptx::Variable& variable = module_.kernel.module->variables[index];
  if (!added || variable.space == Space::shared || can_be_copied(variable)) return known->second;
  if (!variable.attributes.empty()) throw ptx::Error("it uses a texture reference, which belongs to its module");
  if (const uint64_t address = find_variable(index)) return known->second = add_constant(address);
  if (variable.space == Space::constant && variable.relocations.empty())
    return ptx::kNone;  // the host cannot name it either
  throw ptx::Error(
      fmt::format("the driver does not give the address of `{}`, which it uses", check::variable_name(variable.name)));
}

// Only a table of virtual functions is sure to hold what it was initialised with.
Operand SharedSymbols::function_address(CodeWriter& writer, uint32_t function) {
  if (const auto known = functions_.find(function); known != functions_.end())
    return load_constant(writer, known->second);
  const ptx::Module& module = *module_.kernel.module;
  for (uint32_t index = 0; index < module.variables.size(); index++) {
    if (!module.variables[index].name.starts_with("_ZTV")) continue;
    for (const ptx::Relocation& slot : module.variables[index].relocations) {
      if (slot.target.kind != Operand::Kind::function || slot.target.index != function) continue;
      if (const uint64_t table = find_variable(index))
        return load_constant(writer,
                             functions_[function] = add_constant(original_.read_word(table + slot.offset_bytes)));
    }
  }
  throw ptx::Error(
      fmt::format("it may use a pointer to `{}`, which only the original module can call; --device cpu checks it",
                  check::function_name(module.functions[function].name)));
}

void SharedSymbols::share(CodeWriter& writer) {
  const uint32_t variable_count = module_.kernel.module->variables.size();
  instrument::rewrite_body(writer.function, [&](Instruction&& instruction, std::vector<Instruction>& body) {
    writer.write_to(body, instruction);
    bool is_own = false;
    ptx::walk_operands(instruction, [&](Operand& operand) {
      if (operand.kind == Operand::Kind::function && instruction.opcode != "call")
        operand = function_address(writer, operand.index);
      if (operand.kind != Operand::Kind::module_variable) return;
      is_own |= operand.index >= variable_count;
      const uint32_t number = is_own ? ptx::kNone : constant_for_variable(operand.index);
      if (number != ptx::kNone)
        operand = writer.compute(ptx::Type::b64, "add.s64",
                                 {load_constant(writer, number), instrument::immediate(operand.value)});
    });
    if (!is_own) read_constants_as_global(instruction);
    body.push_back(std::move(instruction));
  });
}

}  // namespace cuvet::gpu
