// The functions that instrumented kernels call, from the .cu files of this folder.
#pragma once

#include <string_view>

#include "ptx/ir.h"

namespace cuvet::gpu {

// The unit that defines the function, or null. Each is parsed when it is first wanted.
const ptx::Module* device_code_with(std::string_view function);

}  // namespace cuvet::gpu
