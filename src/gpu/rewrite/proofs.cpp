#include "gpu/rewrite/proofs.h"

#include <algorithm>
#include <set>
#include <utility>

#include "analysis/linear.h"

namespace cuvet::gpu {

analysis::Root sole_shared_array(const analysis::Kernel& kernel, const ptx::Function& function) {
  std::set<std::pair<analysis::Root, uint32_t>> arrays;  // with the function that declares it, if one does
  for (const auto& [index, other] : kernel.functions)
    for (const ptx::Instruction& instruction : other.body)
      ptx::walk_operands(instruction, [&, index = index, &other = other](const ptx::Operand& operand) {
        const analysis::Root root = analysis::root_of_variable(operand);
        if (const ptx::Variable* array = analysis::variable_of(kernel, other, root);
            array && array->space == ptx::Space::kShared)
          arrays.emplace(root, root.kind == analysis::Root::Kind::kVariable ? index : ptx::kNone);
      });
  if (arrays.size() != 1) return {};
  const auto& [array, owner] = *arrays.begin();
  return owner == ptx::kNone || kernel.functions.at(owner).name == function.name ? array : analysis::Root();
}

bool Proofs::prove(const ptx::Operand& operand, uint32_t position,
                   const std::function<bool(const analysis::ValueRange&)>& suffices) {
  InstrumentedModule& module = writer_.module;
  const auto follows_from = [&](std::optional<analysis::Ranges>& ranges, std::optional<device::Dim3> block) {
    if (!ranges) ranges.emplace(module.kernel, def_use_, block);
    const std::optional<analysis::ValueRange> range = ranges->of(operand, position);
    return range && suffices(*range);
  };
  if (follows_from(of_any_block_, std::nullopt)) return true;
  const bool follows_from_block = module.options.block && follows_from(of_this_block_, module.options.block);
  module.instrumented.relies_on_block |= follows_from_block;
  return follows_from_block;
}

int64_t Proofs::size_of(const analysis::Root& array) const {
  const ptx::Variable& variable = *analysis::variable_of(writer_.module.kernel, writer_.function, array);
  return is_dynamic_shared(variable) ? writer_.module.options.dynamic_shared_bytes
                                     : static_cast<int64_t>(variable.size_bytes);
}

bool Proofs::holds(const analysis::Root& array, int64_t first_byte, int64_t end_byte) {
  if (first_byte < 0 || end_byte < first_byte || end_byte > size_of(array)) return false;
  uint32_t& least_bytes = writer_.module.instrumented.least_dynamic_shared_bytes;
  if (is_dynamic_shared(*analysis::variable_of(writer_.module.kernel, writer_.function, array)))
    least_bytes = std::max(least_bytes, static_cast<uint32_t>(end_byte));
  return true;
}

}  // namespace cuvet::gpu
