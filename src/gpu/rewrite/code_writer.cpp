#include "gpu/rewrite/code_writer.h"

#include <fmt/core.h>

#include <algorithm>

#include "ptx/module.h"

namespace cuvet::gpu {

using analysis::address_operand;
using ptx::Operand;
using ptx::Type;

namespace {

constexpr size_t kMaxIntervals = 64, kMaxTensorMaps = 32;

template <class Record>
void append_record(std::vector<uint8_t>& bytes, const Record& record) {
  static_assert(sizeof record % sizeof(uint64_t) == 0);
  const auto* first = reinterpret_cast<const uint8_t*>(&record);
  bytes.insert(bytes.end(), first, first + sizeof record);
}

template <class Entry>
uint32_t find_or_add(std::vector<Entry>& entries, const Entry& entry, size_t most, size_t entry_bytes,
                     size_t& spare_bytes) {
  const size_t number = std::ranges::find(entries, entry) - entries.begin();
  if (number < entries.size()) return number;
  if (number == most || spare_bytes < entry_bytes) return ptx::kNone;
  spare_bytes -= entry_bytes;
  entries.push_back(entry);
  return number;
}

std::string instruction_family(const ptx::Instruction& instruction) {
  const std::string& text = ptx::print_mnemonic(instruction);
  if (instruction.opcode == ptx::Op::kCp && instruction.has(ptx::Mod::kTensor))
    return instruction.has(ptx::Mod::kReduce) ? "cp.reduce.async.bulk.tensor" : "cp.async.bulk.tensor";
  return text.substr(0, text.find('.')) + (instruction.has(ptx::Mod::kBulk) ? ".bulk" : "");
}

ptx::Variable scalar_parameter(Type type) {
  const uint32_t bytes = ptx::bits_of(type) / 8;
  return {.name = "cuvet", .space = ptx::Space::kParam, .type = type, .alignment_bytes = bytes, .size_bytes = bytes};
}

ptx::Variable words_parameter(uint64_t size_bytes) {
  return {
      .name = "cuvet", .space = ptx::Space::kParam, .alignment_bytes = 8, .size_bytes = size_bytes, .is_array = true};
}

}  // namespace

Operand InstrumentedModule::helper(std::string_view name) {
  const size_t number = std::ranges::find(helpers, name) - helpers.begin();
  if (number == helpers.size()) helpers.emplace_back(name);
  return {.kind = Operand::Kind::kFunction, .index = static_cast<uint32_t>(kernel.module->functions.size() + number)};
}

Operand InstrumentedModule::added_variable(uint32_t number) const {
  return {.kind = Operand::Kind::kModuleVariable,
          .index = static_cast<uint32_t>(kernel.module->variables.size()) + number};
}

Operand InstrumentedModule::add_probe(const Probe& probe, std::span<const ProbedAccess> accesses) {
  const size_t word = probes.size() / sizeof(uint64_t);
  append_record(probes, probe);
  for (const ProbedAccess& access : accesses) append_record(probes, access);
  return analysis::immediate(static_cast<int64_t>(word));
}

uint32_t InstrumentedModule::reserve_launch_data(size_t size_bytes) {
  // A Probe finds a TensorBounds as it finds a RootBounds.
  size_bytes = (size_bytes + sizeof(RootBounds) - 1) / sizeof(RootBounds) * sizeof(RootBounds);
  if (spare_parameter_bytes < size_bytes) return ptx::kNone;
  const size_t offset = tensor_bounds_offset(0);
  spare_parameter_bytes -= size_bytes;
  reserved_bytes += size_bytes;
  return offset;
}

uint32_t InstrumentedModule::add_tensor_map(const TensorMapArgument& map) {
  return find_or_add(instrumented.tensor_maps, map, kMaxTensorMaps, sizeof(TensorBounds), spare_parameter_bytes);
}

uint32_t InstrumentedModule::add_interval(const IntervalPlan& plan) {
  return find_or_add(instrumented.intervals, plan, kMaxIntervals, sizeof(Interval), spare_parameter_bytes);
}

size_t InstrumentedModule::tensor_bounds_offset(uint32_t number) const {
  return sizeof(LaunchHeader) + kernel.pointer_parameters.size() * sizeof(RootBounds) + reserved_bytes +
         number * sizeof(TensorBounds);
}

size_t InstrumentedModule::interval_offset(uint32_t number) const {
  return tensor_bounds_offset(instrumented.tensor_maps.size()) + number * sizeof(Interval);
}

void InstrumentedModule::leave_unchecked(const ptx::Instruction& instruction, UncheckedAccess::Cause cause) {
  instrumented.unchecked.try_emplace({instruction_family(instruction), cause}, instruction.location);
}

CodeWriter::CodeWriter(InstrumentedModule& module, ptx::Function& function) : module(module), function(function) {
  // The kernel's is given its size when the intervals are known.
  bounds_ = analysis::add_variable(function, holds_bounds() ? words_parameter(0) : scalar_parameter(Type::kB64));
  function.parameters.push_back(bounds_);
}

void CodeWriter::write_to(std::vector<ptx::Instruction>& code, const ptx::Instruction& model) {
  code_ = &code;
  location_ = model.location;
}

void CodeWriter::emit(std::string_view name, std::vector<Operand> operands, const std::optional<Operand>& guard) {
  ptx::Instruction& instruction = code_->emplace_back(analysis::make(name, std::move(operands)));
  instruction.guard = guard;
  instruction.location = location_;
}

void CodeWriter::place(const Operand& label) { emit("label", {label}); }

void CodeWriter::settle_labels() {
  std::vector<std::pair<uint32_t, uint32_t>> placed;
  analysis::rewrite_body(function, [&](ptx::Instruction&& instruction, std::vector<ptx::Instruction>& body) {
    if (instruction.opcode == ptx::Op::kLabel)
      placed.emplace_back(instruction.operands[0].index, body.size());
    else
      body.push_back(std::move(instruction));
  });
  for (const auto& [label, position] : placed) function.labels[label].position = position;
}

Operand CodeWriter::compute(Type type, std::string_view name, std::vector<Operand> sources) {
  Operand result = analysis::add_register(function, type);
  sources.insert(sources.begin(), result);
  emit(name, std::move(sources));
  return result;
}

void CodeWriter::move(const Operand& to, const Operand& from, const std::optional<Operand>& guard) {
  const unsigned bits = ptx::bits_of(function.registers[to.index].type);
  if (bits == 128 && from.kind == Operand::Kind::kInteger) {
    const Operand half = compute(Type::kB64, "mov.b64", {from});
    return emit("mov.b128", {to, {.kind = Operand::Kind::kVector, .parts = {half, half}}}, guard);
  }
  emit(bits == 1 ? "mov.pred" : bits == 8 ? "cvt.u8.u8" : fmt::format("mov.b{}", bits), {to, from}, guard);
}

Operand CodeWriter::pass(const Argument& argument) {
  Operand variable = analysis::add_variable(function, scalar_parameter(argument.type));
  emit(fmt::format("st.param.b{}", ptx::bits_of(argument.type)), {address_operand(variable), argument.value});
  return variable;
}

Operand CodeWriter::call(std::string_view helper, std::initializer_list<Argument> arguments, unsigned result_bytes) {
  Operand passed{.kind = Operand::Kind::kList};
  for (const Argument& argument : arguments) passed.parts.push_back(pass(argument));
  if (result_bytes == 0) {
    emit("call", {module.helper(helper), passed});
    return {};
  }
  Operand result = analysis::add_variable(
      function, result_bytes == 4 ? scalar_parameter(Type::kB32) : words_parameter(result_bytes));
  emit("call", {{.kind = Operand::Kind::kList, .parts = {result}}, module.helper(helper), passed});
  return result;
}

Operand CodeWriter::bounds_field(Type type, size_t offset_bytes) {
  const unsigned bits = ptx::bits_of(type);
  if (holds_bounds()) return compute(type, fmt::format("ld.param.b{}", bits), {address_operand(bounds_, offset_bytes)});
  return compute(type, fmt::format("ld{}.b{}", function.is_kernel ? ".global.nc" : "", bits),
                 {address_operand(launch().value, offset_bytes)});
}

CodeWriter::Argument CodeWriter::launch() {
  if (!holds_bounds()) return {compute(Type::kB64, "ld.param.b64", {address_operand(bounds_)}), Type::kB64};
  return {compute(Type::kB64, "cvta.param.u64", {compute(Type::kB64, "mov.b64", {bounds_})}), Type::kB64};
}

}  // namespace cuvet::gpu
