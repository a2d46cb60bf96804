// NCCL's arithmetic. `type` is an ncclDataType_t and `reduction` one of the built-in ncclRedOp_t.
#pragma once

#include <cstddef>
#include <span>

namespace cuvet::cpu::nccl {

// Combines the equal parts of `contributions`, one for each rank, in the order of the ranks.
void reduce_parts(int type, int reduction, std::span<const std::byte> contributions, std::span<std::byte> result);

void scale(int type, const void* factor, std::span<std::byte> values);

}  // namespace cuvet::cpu::nccl
