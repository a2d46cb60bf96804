// The sizes that the CPU device gives for cuSPARSE's buffers, which it does not use.
#pragma once

#include <cstddef>

#include "sparse/request.h"

namespace cuvet::cpu {

// `number` is that of one of SpGEMM's buffers.
size_t sparse_buffer_bytes(const sparse::Request& request, int number = 1);

}  // namespace cuvet::cpu
