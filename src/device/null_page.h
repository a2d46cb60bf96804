// Addresses that are never memory, on the host or on either device. This is compiled for the GPU too.
#pragma once

#include <cstdint>

namespace cuvet::device {

// An address below this is taken for a null pointer plus an offset.
inline constexpr uint64_t kNullPageBytes = 1 << 16;

constexpr bool is_never_mapped(uint64_t address) { return address < kNullPageBytes || address >= uint64_t{1} << 57; }

}  // namespace cuvet::device
