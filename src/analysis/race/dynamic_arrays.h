// Finds two `extern __shared__` arrays that a kernel takes for separate ones, though they begin at the same address.
#pragma once

#include <cstdint>
#include <optional>

#include "analysis/kernel.h"

namespace cuvet::analysis {

// Sites. All that `first_store` stores is replaced by `second_store`, through another name, before anything can have
// read it. Later loads go through both names. To clear the memory through one name and fill it through another is fine.
struct ArrayClash {
  uint32_t first_store = 0, second_store = 0;
};

// It follows the first thread of the first block through the entry function, once round each loop and into each branch
// that it cannot decide. So a result is likely, but not proved.
std::optional<ArrayClash> find_dynamic_array_clash(const Kernel& kernel);

}  // namespace cuvet::analysis
