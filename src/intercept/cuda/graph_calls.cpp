// The nodes of graphs that copy, fill, allocate and free. They are judged when they are added or changed.
#include <bit>
#include <utility>

#include "check/calls/lifetimes.h"
#include "check/order/order.h"
#include "gpu/launch/graphs.h"
#include "host/stack.h"
#include "intercept/cuda/graph_memory.h"
#include "intercept/cuda/transfers.h"
#include "intercept/root.h"
#include "report/unchecked.h"

namespace cuvet::intercept {
namespace {

template <class Parameters>
check::Call describe_fill_node(const CallSite& at, const Parameters* p) {
  if (p == nullptr) return at.call();
  return describe_fill(at, rows_at("dst", reinterpret_cast<const void*>(p->dst), "pitch", p->pitch),
                       check::Box{check::saturating_product(p->width, p->elementSize), p->height});
}

template <class Parameters>
void record_allocation_node(const CallSite& at, const Parameters& p) {
  check::adopt(at.checker, at.name, at.api, check::Memory::kDevice, std::bit_cast<check::Address>(p.dptr), p.bytesize,
               nullptr, true);
}

check::Call describe_node(const CallSite& at, const cudaGraphNodeParams* p) {
  if (p && p->type == cudaGraphNodeTypeMemcpy) return describe_copy(at.in_graph(), &p->memcpy.copyParams);
  return p && p->type == cudaGraphNodeTypeMemset ? describe_fill_node(at.in_graph(), &p->memset) : at.call();
}

check::Call describe_node(const CallSite& at, const CUgraphNodeParams* p) {
  if (p && p->type == CU_GRAPH_NODE_TYPE_MEMCPY) return describe_copy(at.in_graph(), &p->memcpy.copyParams);
  return p && p->type == CU_GRAPH_NODE_TYPE_MEMSET ? describe_fill_node(at.in_graph(), &p->memset) : at.call();
}

template <class Forward>
int change_node(const CallSite& at, void* executable, void* node, check::Call call, Forward& forward) {
  const int status = check::intercept(at.checker, call, forward);
  if (status == 0) change_graph_memory(at, executable, node, call);
  return status;
}

template <class Parameters, class Forward>
int change_any_node(const CallSite& at, void* executable, void* node, const Parameters* p, check::Call call,
                    Forward& forward) {
  const int status = change_node(at, executable, node, std::move(call), forward);
  if (status != 0) return status;
  const auto type = static_cast<int>(p->type);
  check::GraphOrder& graphs = at.checker.order->graphs;
  if (type == cudaGraphNodeTypeEventRecord) graphs.set_event(executable, node, p->eventRecord.event, true);
  if (type == cudaGraphNodeTypeWaitEvent) graphs.set_event(executable, node, p->eventWait.event, false);
  return status;
}

template <class Forward>
int enable_node(const CallSite& at, void* executable, void* node, unsigned enabled, Forward& forward) {
  return on_success(at, at.call(), forward, [&] { enable_graph_memory(executable, node, enabled != 0); });
}

template <class Forward>
int add_free_node(const CallSite& at, CUgraphNode* node, check::Address address, Forward& forward) {
  const check::Operand freed =
      check::operand(check::Access::kNone, "dptr", pointer_to(address), check::Space::kDevice, check::bytes(1));
  return on_success(at, at.in_graph().call(check::output("pGraphNode", node), freed), forward, [&] {
    at.checker.state.captured_frees.add(address, {.call = at.name, .stack = host::Stack::capture()});
  });
}

template <class Parameters>
check::Call describe_change(const CallSite& at, const Parameters* p) {
  if (p && static_cast<int>(p->type) == cudaGraphNodeTypeKernel && !runs_on_cpu())
    report::unchecked(report::Omission::kGraphKernels, "a kernel node of an executable graph",
                      "it was changed in a generic way; cudaGraphExecKernelNodeSetParams keeps it checked",
                      [] { return host::Stack::capture().location(); });
  return describe_node(at, p);
}

template <class Parameters, class Forward>
int add_node(const CallSite& at, const CUgraphNode* node, const Parameters* p, Forward& forward) {
  return on_success(at, describe_node(at, p), forward, [&] {
    if (static_cast<int>(p->type) == cudaGraphNodeTypeMemAlloc) record_allocation_node(at, p->alloc);
    if (static_cast<int>(p->type) == cudaGraphNodeTypeConditional && !runs_on_cpu())
      gpu::remember_conditional_bodies(*node, {p->conditional.phGraph_out, p->conditional.size});
  });
}

}  // namespace
}  // namespace cuvet::intercept

#define CUVET_NEW_NODE \
  cudaGraphNode_t *node, cudaGraph_t graph, const cudaGraphNode_t *dependencies, size_t dependency_count

// A node's parameters come in three calls: to add it, to change it, and to change it in an instantiated graph.
#define CUVET_NODE_CALLS(add, set, set_in_executable, parameters, arguments, ...)                                      \
  CUVET_PLAIN(add, (CUVET_NEW_NODE, CUVET_UNPARENTHESIZED parameters),                                                 \
              (node, graph, dependencies, dependency_count, CUVET_UNPARENTHESIZED arguments), __VA_ARGS__)             \
  CUVET_PLAIN(set, (cudaGraphNode_t node, CUVET_UNPARENTHESIZED parameters), (node, CUVET_UNPARENTHESIZED arguments),  \
              __VA_ARGS__)                                                                                             \
  CUVET_PLAIN(set_in_executable, (cudaGraphExec_t executable, cudaGraphNode_t node, CUVET_UNPARENTHESIZED parameters), \
              (executable, node, CUVET_UNPARENTHESIZED arguments),                                                     \
              change_node(at, executable, node, __VA_ARGS__, forward))

CUVET_NODE_CALLS(cudaGraphAddMemcpyNode, cudaGraphMemcpyNodeSetParams, cudaGraphExecMemcpyNodeSetParams,
                 (const cudaMemcpy3DParms* p), (p), describe_copy(at.in_graph(), p))
CUVET_NODE_CALLS(cudaGraphAddMemcpyNode1D, cudaGraphMemcpyNodeSetParams1D, cudaGraphExecMemcpyNodeSetParams1D,
                 (void* dst, const void* src, size_t count, cudaMemcpyKind kind), (dst, src, count, kind),
                 describe_copy(at.in_graph(), linear("dst", dst), linear("src", src), count, kind))
CUVET_NODE_CALLS(cudaGraphAddMemcpyNodeToSymbol, cudaGraphMemcpyNodeSetParamsToSymbol,
                 cudaGraphExecMemcpyNodeSetParamsToSymbol,
                 (const void* symbol, const void* src, size_t count, size_t offset, cudaMemcpyKind kind),
                 (symbol, src, count, offset, kind),
                 describe_copy_to_symbol(at.in_graph(), symbol, src, count, offset, kind))
CUVET_NODE_CALLS(cudaGraphAddMemcpyNodeFromSymbol, cudaGraphMemcpyNodeSetParamsFromSymbol,
                 cudaGraphExecMemcpyNodeSetParamsFromSymbol,
                 (void* dst, const void* symbol, size_t count, size_t offset, cudaMemcpyKind kind),
                 (dst, symbol, count, offset, kind),
                 describe_copy_from_symbol(at.in_graph(), dst, symbol, count, offset, kind))
CUVET_NODE_CALLS(cudaGraphAddMemsetNode, cudaGraphMemsetNodeSetParams, cudaGraphExecMemsetNodeSetParams,
                 (const cudaMemsetParams* p), (p), describe_fill_node(at.in_graph(), p))

CUVET_PLAIN(cudaGraphAddMemAllocNode, (CUVET_NEW_NODE, cudaMemAllocNodeParams* p),
            (node, graph, dependencies, dependency_count, p),
            on_success(at, at.call(output("pGraphNode", node)), forward, [&] { record_allocation_node(at, *p); }))
CUVET_PLAIN(cudaGraphAddMemFreeNode, (CUVET_NEW_NODE, void* dptr), (node, graph, dependencies, dependency_count, dptr),
            add_free_node(at, node, address_of(dptr), forward))
CUVET_PLAIN(cuGraphAddMemFreeNode, (CUVET_NEW_NODE, CUdeviceptr dptr),
            (node, graph, dependencies, dependency_count, dptr), add_free_node(at, node, dptr, forward))

CUVET_PLAIN(cuGraphAddMemcpyNode, (CUVET_NEW_NODE, const CUDA_MEMCPY3D* p, CUcontext context),
            (node, graph, dependencies, dependency_count, p, context), describe_copy(at.in_graph(), p))
CUVET_PLAIN(cuGraphMemcpyNodeSetParams, (CUgraphNode node, const CUDA_MEMCPY3D* p), (node, p),
            describe_copy(at.in_graph(), p))
CUVET_PLAIN(cuGraphExecMemcpyNodeSetParams,
            (CUgraphExec executable, CUgraphNode node, const CUDA_MEMCPY3D* p, CUcontext context),
            (executable, node, p, context), change_node(at, executable, node, describe_copy(at.in_graph(), p), forward))
CUVET_PLAIN(cuGraphAddMemsetNode, (CUVET_NEW_NODE, const CUDA_MEMSET_NODE_PARAMS* p, CUcontext context),
            (node, graph, dependencies, dependency_count, p, context), describe_fill_node(at.in_graph(), p))
CUVET_PLAIN(cuGraphMemsetNodeSetParams, (CUgraphNode node, const CUDA_MEMSET_NODE_PARAMS* p), (node, p),
            describe_fill_node(at.in_graph(), p))
CUVET_PLAIN(cuGraphExecMemsetNodeSetParams,
            (CUgraphExec executable, CUgraphNode node, const CUDA_MEMSET_NODE_PARAMS* p, CUcontext context),
            (executable, node, p, context),
            change_node(at, executable, node, describe_fill_node(at.in_graph(), p), forward))
CUVET_PLAIN(cuGraphAddMemAllocNode, (CUVET_NEW_NODE, CUDA_MEM_ALLOC_NODE_PARAMS* p),
            (node, graph, dependencies, dependency_count, p),
            on_success(at, at.call(output("phGraphNode", node)), forward, [&] { record_allocation_node(at, *p); }))

// CUDA 12 has no `edges`, so there the parameters arrive in the place of `count`.
CUVET_PLAIN(cudaGraphAddNode,
            (cudaGraphNode_t * node, cudaGraph_t graph, const cudaGraphNode_t* dependencies,
             const cudaGraphEdgeData* edges, size_t count, cudaGraphNodeParams* p),
            (node, graph, dependencies, edges, count, p),
            add_node(at, node, runtime_major_version() < 13 ? static_cast<cudaGraphNodeParams*>(pointer_to(count)) : p,
                     forward))
CUVET_PLAIN(cuGraphAddNode,
            (CUgraphNode * node, CUgraph graph, const CUgraphNode* dependencies, const CUgraphEdgeData* edges,
             size_t count, CUgraphNodeParams* p),
            (node, graph, dependencies, edges, count, p), add_node(at, node, p, forward))
CUVET_PLAIN(cudaGraphNodeSetParams, (cudaGraphNode_t node, cudaGraphNodeParams* p), (node, p), describe_node(at, p))
CUVET_PLAIN(cuGraphNodeSetParams, (CUgraphNode node, CUgraphNodeParams* p), (node, p), describe_node(at, p))
CUVET_PLAIN(cudaGraphNodeSetEnabled, (cudaGraphExec_t executable, cudaGraphNode_t node, unsigned enabled),
            (executable, node, enabled), enable_node(at, executable, node, enabled, forward))
CUVET_PLAIN(cuGraphNodeSetEnabled, (CUgraphExec executable, CUgraphNode node, unsigned enabled),
            (executable, node, enabled), enable_node(at, executable, node, enabled, forward))
CUVET_PLAIN(cudaGraphExecNodeSetParams, (cudaGraphExec_t executable, cudaGraphNode_t node, cudaGraphNodeParams* p),
            (executable, node, p), change_any_node(at, executable, node, p, describe_change(at, p), forward))
CUVET_PLAIN(cuGraphExecNodeSetParams, (CUgraphExec executable, CUgraphNode node, CUgraphNodeParams* p),
            (executable, node, p), change_any_node(at, executable, node, p, describe_change(at, p), forward))
