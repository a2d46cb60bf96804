// Reads a graph's nodes back from the driver, for the ordering model.
#pragma once

#include "intercept/cuda/entry_point.h"

namespace cuvet::intercept {

// After `executable` has been made from `graph`, or updated to it.
void remember_graph_order(const CallSite& at, void* executable, void* graph);

}  // namespace cuvet::intercept
