// Looks at a scalar that a library is given on the host, before its pointer has been judged.
#pragma once

#include <library_types.h>

#include <optional>

namespace cuvet::intercept {

// Nothing if it cannot be read.
std::optional<bool> is_host_scalar_zero(const void* scalar, cudaDataType type);

}  // namespace cuvet::intercept
