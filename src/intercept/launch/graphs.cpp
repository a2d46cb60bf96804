// Finds the program's kernel behind a graph's node, and follows the calls that change an executable graph's kernels.
#include "intercept/launch/graphs.h"

#include <cuda_runtime_api.h>

#include "check/order/order.h"
#include "gpu/launch/graphs.h"
#include "host/stack.h"
#include "intercept/cuda/entry_point.h"
#include "intercept/cuda/graph_memory.h"
#include "intercept/cuda/graph_outline.h"
#include "intercept/launch/on_gpu.h"
#include "report/settings.h"
#include "report/unchecked.h"

namespace cuvet::intercept {
namespace {

// A node holds the driver's function, which the program has mostly never seen. Those of cuBLAS are not found.
std::shared_ptr<DeviceKernel> kernel_of_node(const CUDA_KERNEL_NODE_PARAMS& node) {
  if (auto kernel = find_kernel(node.func ? static_cast<void*>(node.func) : node.kern)) return kernel;
  if (auto kernel = adopt_kernel(node.func ? static_cast<void*>(node.func) : node.kern)) return kernel;
  const char* name = nullptr;
  if (!node.func || CUVET_DRIVER(cuFuncGetName)(&name, node.func) != CUDA_SUCCESS) return nullptr;
  const std::vector<std::shared_ptr<DeviceKernel>> named = find_kernels_named(name);
  const auto found =
      std::ranges::find_if(named, [&](const auto& kernel) { return original_function(*kernel) == node.func; });
  return found == named.end() ? nullptr : *found;
}

auto instrumented_finder(gpu::Context& context) {
  return [&context](const CUDA_KERNEL_NODE_PARAMS& node) -> std::shared_ptr<gpu::LoadedKernel> {
    const std::shared_ptr<DeviceKernel> kernel = kernel_of_node(node);
    if (!kernel) return nullptr;
    if (!kernel->code->symbols.empty()) adopt_symbols(context.checker, *kernel->code);
    std::shared_ptr<gpu::LoadedKernel> instrumented =
        instrumented_of(context, *kernel, {.for_graph = true, .dynamic_shared_bytes = node.sharedMemBytes});
    if (!instrumented || !node.func || node.func == instrumented->original || node.func == kernel->handle ||
        node.func == reinterpret_cast<CUfunction>(node.kern))
      return instrumented;
    check::list_unchecked_kernel(kernel->name,
                                 "its graph's node belongs to another device than the one that instantiates it");
    return nullptr;
  };
}

int with_instrumented_kernels(check::Checker& checker, check::Api api, CUgraphExec* executable, CUgraph graph,
                              bool is_update, absl::FunctionRef<int()> forward) {
  gpu::Context* context = kernels_run_on_gpu() && executable && graph ? current_gpu_context(checker, api) : nullptr;
  return context ? gpu::with_instrumented_kernels_in_graph(*context, graph, executable, is_update,
                                                           instrumented_finder(*context), forward)
                 : forward();
}

int instantiate_with_parameters(const CallSite& at, CUgraphExec* made, CUgraph graph,
                                absl::FunctionRef<int()> forward) {
  const int status = instantiate_with_instrumented_kernels(at.checker, at.api, made, graph, forward);
  if (status == 0) remember_graph_order(at, *made, graph);
  if (status == 0) remember_graph_memory(at, *made, graph);
  at.conclude(status);
  return status;
}

int update_graph(const CallSite& at, CUgraphExec executable, CUgraph graph, absl::FunctionRef<int()> forward) {
  const int status = with_instrumented_kernels(at.checker, at.api, &executable, graph, true, forward);
  if (status == 0) remember_graph_order(at, executable, graph);
  if (status == 0) remember_graph_memory(at, executable, graph);
  at.conclude(status);
  return status;
}

CUDA_KERNEL_NODE_PARAMS in_drivers_terms(const CUDA_KERNEL_NODE_PARAMS& node) { return node; }

CUDA_KERNEL_NODE_PARAMS in_drivers_terms(const cudaKernelNodeParams& node) {
  const std::shared_ptr<DeviceKernel> kernel = find_kernel(node.func);
  return {kernel ? original_function(*kernel) : nullptr,
          node.gridDim.x,
          node.gridDim.y,
          node.gridDim.z,
          node.blockDim.x,
          node.blockDim.y,
          node.blockDim.z,
          node.sharedMemBytes,
          node.kernelParams,
          node.extra};
}

template <class Parameters>
int set_kernel_of_executable(const CallSite& at, CUgraphExec executable, CUgraphNode node, const Parameters* parameters,
                             absl::FunctionRef<int()> forward) {
  const int status = forward();
  if (gpu::Context* context = status == 0 && kernels_run_on_gpu() ? current_gpu_context(at.checker, at.api) : nullptr)
    gpu::set_graph_kernel(executable, node, in_drivers_terms(*parameters), instrumented_finder(*context));
  at.conclude(status);
  return status;
}

int set_child_of_executable(const CallSite& at, CUgraphExec executable, CUgraphNode node,
                            absl::FunctionRef<int()> forward) {
  forget_graph_memory(executable, node);
  const int status = forward();
  if (status == 0 && kernels_run_on_gpu())
    report::unchecked(report::Omission::kGraphKernels, "the kernels of a child graph",
                      "it was replaced in an executable graph; cudaGraphExecUpdate keeps them checked",
                      [] { return host::Stack::capture().location(); });
  at.conclude(status);
  return status;
}

}  // namespace

int instantiate_with_instrumented_kernels(check::Checker& checker, check::Api api, CUgraphExec* made, CUgraph graph,
                                          absl::FunctionRef<int()> forward) {
  return with_instrumented_kernels(checker, api, made, graph, false, forward);
}

int launch_graph_with_instrumented_kernels(check::Checker& checker, check::Api api, CUgraphExec executable,
                                           CUstream stream, absl::FunctionRef<int()> forward) {
  checker.state.holders.name_new_allocations();
  if (!kernels_run_on_gpu()) return forward();
  if (report::settings().checks == report::Checks::kAll)
    checker.order->launches.add_graph_kernels(api, stream, executable, gpu::foresee_graph(executable));
  return gpu::launch_graph(checker.state, executable, stream, forward);
}

void forget_instrumented_kernels_of_graph(void* executable) { gpu::forget_graph(static_cast<CUgraphExec>(executable)); }

}  // namespace cuvet::intercept

CUVET_PLAIN(cudaGraphInstantiateWithParams,
            (cudaGraphExec_t * made, cudaGraph_t graph, cudaGraphInstantiateParams* parameters),
            (made, graph, parameters), instantiate_with_parameters(at, made, graph, forward))
CUVET_PLAIN(cuGraphInstantiateWithParams,
            (CUgraphExec * made, CUgraph graph, CUDA_GRAPH_INSTANTIATE_PARAMS* parameters), (made, graph, parameters),
            instantiate_with_parameters(at, made, graph, forward))
CUVET_PLAIN(cudaGraphExecUpdate, (cudaGraphExec_t executable, cudaGraph_t graph, cudaGraphExecUpdateResultInfo* result),
            (executable, graph, result), update_graph(at, executable, graph, forward))
CUVET_PLAIN(cuGraphExecUpdate, (CUgraphExec executable, CUgraph graph, CUgraphExecUpdateResultInfo* result),
            (executable, graph, result), update_graph(at, executable, graph, forward))
CUVET_PLAIN(cudaGraphExecKernelNodeSetParams,
            (cudaGraphExec_t executable, cudaGraphNode_t node, const cudaKernelNodeParams* parameters),
            (executable, node, parameters), set_kernel_of_executable(at, executable, node, parameters, forward))
CUVET_PLAIN(cuGraphExecKernelNodeSetParams,
            (CUgraphExec executable, CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS* parameters),
            (executable, node, parameters), set_kernel_of_executable(at, executable, node, parameters, forward))
CUVET_PLAIN(cudaGraphExecChildGraphNodeSetParams, (cudaGraphExec_t executable, cudaGraphNode_t node, cudaGraph_t child),
            (executable, node, child), set_child_of_executable(at, executable, node, forward))
CUVET_PLAIN(cuGraphExecChildGraphNodeSetParams, (CUgraphExec executable, CUgraphNode node, CUgraph child),
            (executable, node, child), set_child_of_executable(at, executable, node, forward))
