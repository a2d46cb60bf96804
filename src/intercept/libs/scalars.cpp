#include "intercept/libs/scalars.h"

#include <cstring>

#include "blas/types.h"
#include "check/operands/call.h"
#include "host/mapping.h"
#include "host/process.h"
#include "host/stack.h"

namespace cuvet::intercept {

// Most are a caller's variable, which is safe to read without a system call.
std::optional<bool> is_host_scalar_zero(const void* scalar, cudaDataType type) {
  const check::Address address = check::address_of(scalar), here = check::address_of(__builtin_frame_address(0));
  const size_t size_bytes = blas::size_of(type);
  const host::StackExtent& stack = host::thread_stack();
  double value[2] = {};
  if (stack.holds(here) && address >= here && stack.holds(address + size_bytes))
    std::memcpy(&value, scalar, size_bytes);
  else if (!host::peek(address, &value, size_bytes))
    return std::nullopt;
  return blas::is_zero(&value, type);
}

}  // namespace cuvet::intercept
