// Applies --launch-skip, --launch-count and --launches-per-kernel, on either device.
#pragma once

#include <string_view>

#include "report/settings.h"

namespace cuvet::check {

// Counts a launch of the kernel, and returns the checks that it gets. What it goes without is listed. A kernel that the
// filters of names leave out is not counted, and is their business.
report::Checks count_toward_limits(std::string_view mangled_name);

// The same for a launch that is checked in full whatever the limits say.
void count_unlimited_launch(std::string_view mangled_name);

}  // namespace cuvet::check
