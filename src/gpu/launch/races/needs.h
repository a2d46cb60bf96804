// Which accesses of one launch may race, by the race plan and the launch's parameters.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "gpu/launch/context.h"
#include "gpu/rewrite/races/survey.h"

namespace cuvet::gpu::races {

struct Needs {
  std::vector<bool> in_shared, in_global;  // by candidate; barriers count as in shared memory
  std::vector<Range> ranges;               // of global memory, by address
  bool writes_anywhere = false;            // beside those
  bool is_given_released_memory = false;
};

// `variables` has the place of each variable of global memory that is a root.
Needs find_needs(Context& context, const Survey& survey, const std::map<analysis::Root, Range>& variables,
                 const device::LaunchShape& shape, std::span<const std::byte> parameters, bool has_shared_memory);

}  // namespace cuvet::gpu::races
