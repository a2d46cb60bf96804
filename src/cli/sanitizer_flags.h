// compute-sanitizer's flags that cuvet does not take. Its everyday ones are in the table of options.
#pragma once

#include <optional>
#include <string_view>

#include "cli/failure.h"

namespace cuvet::cli {

// The refusal for `flag`, such as "--padding", if it is one of compute-sanitizer's.
std::optional<Failure> refuse_sanitizer_flag(std::string_view flag);

}  // namespace cuvet::cli
