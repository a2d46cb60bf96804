// Lets cuvet check each index of a view against its own dimension, in a program that was not rebuilt for it.
//
// In a kernel the comparison is written to a register that nothing reads, so ptxas removes it; cuvet knows the
// register by its name. On the host it calls a weak function that only cuvet defines.
#pragma once

#include <cassert>

#include "shape.h"

extern "C" __attribute__((weak)) void cuvet_report_bad_index(int dimension, std::int64_t index, std::int64_t extent);

namespace cuvet::detail {

#define CUVET_MARK_INDEX(dimension)                                                                       \
  asm volatile("{ .reg .pred cuvet_index" #dimension "; setp.ge.u64 cuvet_index" #dimension ", %0, %1; }" \
               :                                                                                          \
               : "l"(index), "l"(extent))

CUVET_BOTH __forceinline__ void mark_index(int dimension, Index index, Index extent) {
#ifdef __CUDA_ARCH__
  if (dimension == 0) CUVET_MARK_INDEX(0);
  if (dimension == 1) CUVET_MARK_INDEX(1);
  if (dimension == 2) CUVET_MARK_INDEX(2);
#else
  if (cuvet_report_bad_index != nullptr && static_cast<std::uint64_t>(index) >= static_cast<std::uint64_t>(extent))
    cuvet_report_bad_index(dimension, index, extent);
#endif
}

#undef CUVET_MARK_INDEX

// A condition that is checked under NDEBUG too: it throws on the host, and fails as an assertion in a kernel.
CUVET_BOTH __forceinline__ void require(bool holds, const char* failure, Where where) {
  if (holds) return;
#ifdef __CUDA_ARCH__
  __assert_fail(failure, where.file, where.line, "cuvet");
#else
  throw ShapeError(failure, where);
#endif
}

}  // namespace cuvet::detail
