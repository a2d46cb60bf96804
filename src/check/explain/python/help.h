// Makes a finding speak to the author of a Python program.
#pragma once

#include <cstdint>

#include "report/finding.h"

namespace cuvet::check {

enum class Framework : uint8_t { kUnknown, kPyTorch, kCuPy, kNumba };

// The one through which the finding's call was made, or else its memory allocated.
Framework framework_of(const report::Finding& finding);

// Adds the Python line if the finding shows only native ones, and gives its help the framework's names in place of
// CUDA's. A finding that has no Python frames stays as it is.
void speak_python(report::Finding& finding);

}  // namespace cuvet::check
