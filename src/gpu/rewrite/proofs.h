// Proves that accesses to arrays stay inside them, so that they need no test.
//
// A proof may rest on how the kernel is being launched: on the block's shape, on the size of its dynamic shared memory,
// or on its tensor maps. That is recorded in the InstrumentedKernel, which then serves only such launches.
#pragma once

#include <functional>
#include <optional>

#include "analysis/ranges.h"
#include "gpu/rewrite/code_writer.h"

namespace cuvet::gpu {

inline bool is_dynamic_shared(const ptx::Variable& variable) {
  return variable.space == ptx::Space::kShared && variable.linkage == ptx::Linkage::kExternal;
}

// The shared array that the kernel uses, if there is just one and this function can name it.
analysis::Root sole_shared_array(const analysis::Kernel& kernel, const ptx::Function& function);

class Proofs {
 public:
  // `def_use` is that of the writer's function.
  Proofs(CodeWriter& writer, const analysis::DefUse& def_use) : writer_(writer), def_use_(def_use) {}

  // Whether `suffices` is true of the operand's range at `position`.
  bool prove(const ptx::Operand& operand, uint32_t position,
             const std::function<bool(const analysis::ValueRange&)>& suffices);

  // Whether the array holds the bytes from `first_byte` to before `end_byte`.
  bool holds(const analysis::Root& array, int64_t first_byte, int64_t end_byte);

  // In the launch for which the kernel is rewritten.
  int64_t size_of(const analysis::Root& array) const;

 private:
  CodeWriter& writer_;
  const analysis::DefUse& def_use_;
  std::optional<analysis::Ranges> of_any_block_, of_this_block_;
};

}  // namespace cuvet::gpu
