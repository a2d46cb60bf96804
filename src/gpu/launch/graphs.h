// Runs a graph with its kernels instrumented.
//
// The program's graph keeps its own kernels, so whatever it asks of that graph gets the usual answer. The instrumented
// kernels are put in only while an executable graph is made or updated from it. They read their bounds from device
// memory, which is renewed before a launch if anything has been allocated or freed since the last.
#pragma once

#include <absl/functional/function_ref.h>

#include "check/order/launches.h"
#include "gpu/launch/instrumented.h"

namespace cuvet::gpu {

// The instrumented kernel for a kernel node's function, or null.
using InstrumentedFinder = absl::FunctionRef<std::shared_ptr<LoadedKernel>(const CUDA_KERNEL_NODE_PARAMS&)>;

// `forward` instantiates `graph` as `*executable`, or updates that from it, and returns the status.
int with_instrumented_kernels_in_graph(Context& context, CUgraph graph, const CUgraphExec* executable, bool is_update,
                                       InstrumentedFinder find, absl::FunctionRef<int()> forward);

// Follows a call that has given one node of the executable graph these parameters.
void set_graph_kernel(CUgraphExec executable, CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS& parameters,
                      InstrumentedFinder find);

// The driver shows the graphs of a conditional node only when that is made.
void remember_conditional_bodies(CUgraphNode node, std::span<const CUgraph> bodies);

check::GraphKernels foresee_graph(CUgraphExec executable);
int launch_graph(check::State& state, CUgraphExec executable, CUstream stream, absl::FunctionRef<int()> forward);
void forget_graph(CUgraphExec executable);

}  // namespace cuvet::gpu
