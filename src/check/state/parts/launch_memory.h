// What a launch sees of memory, beside the table of allocations.
#pragma once

#include "check/state/parts/graph_parts.h"
#include "check/state/parts/permissions.h"

namespace cuvet::check {

struct LaunchMemory {
  PartList graph_parts;  // of a graph's node: what its arguments pointed at when it was captured
  RestrictionsRef restrictions;
};

}  // namespace cuvet::check
