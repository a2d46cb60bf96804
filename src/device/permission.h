// The kinds of access that a program can rule out for some memory. This is compiled for the GPU too.
#pragma once

#include <cstdint>

namespace cuvet::device {

using Accesses = uint8_t;  // a set of these:
inline constexpr Accesses kReadAccess = 1, kWriteAccess = 2, kAtomicAccess = 4;
inline constexpr Accesses kAnyAccess = kReadAccess | kWriteAccess | kAtomicAccess;

struct DeniedRange {
  uint64_t begin, end;
  Accesses denied;

  constexpr bool meets(uint64_t address, uint64_t size_bytes) const {
    return address < end && begin < address + size_bytes;
  }
};

}  // namespace cuvet::device
