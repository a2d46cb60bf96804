// What the entry points for graphs do for the kernels in them. `forward` makes the program's call.
#pragma once

#include <absl/functional/function_ref.h>
#include <cuda.h>

#include "check/calls/checker.h"

namespace cuvet::intercept {

int instantiate_with_instrumented_kernels(check::Checker& checker, check::Api api, CUgraphExec* made, CUgraph graph,
                                          absl::FunctionRef<int()> forward);
int launch_graph_with_instrumented_kernels(check::Checker& checker, check::Api api, CUgraphExec executable,
                                           CUstream stream, absl::FunctionRef<int()> forward);
void forget_instrumented_kernels_of_graph(void* executable);

}  // namespace cuvet::intercept
