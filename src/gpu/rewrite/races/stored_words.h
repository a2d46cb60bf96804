// The bytes that a store stores, as words.
#pragma once

#include <vector>

#include "gpu/rewrite/code_writer.h"

namespace cuvet::gpu::races {

// Registers of 32 bits, in the order of their addresses. The last is filled up with zeros.
std::vector<ptx::Operand> stored_words(CodeWriter& writer, const ptx::Instruction& store);

}  // namespace cuvet::gpu::races
