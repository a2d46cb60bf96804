// The matrices in shared memory that `wgmma` reads through descriptors.
#pragma once

#include <cstdint>
#include <vector>

#include "gpu/rewrite/code_writer.h"

namespace cuvet::gpu {

struct DescribedMatrix {
  uint32_t operand = 0;
  uint32_t rows = 0;         // M or N
  uint32_t depth_units = 0;  // K, in units of 16 bytes
  bool is_transposed = false;
};

std::vector<DescribedMatrix> described_matrices(const ptx::Instruction& instruction);

// The offset in shared memory just after its last byte.
int64_t end_of_matrix(const DescribedMatrix& matrix, uint64_t descriptor);

// The pass that tests them.
void guard_descriptors(CodeWriter& writer);

}  // namespace cuvet::gpu
