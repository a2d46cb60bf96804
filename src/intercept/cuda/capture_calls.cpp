// The capture, instantiation and launch of graphs, as far as order goes.
#include "check/order/order.h"
#include "intercept/cuda/graph_memory.h"
#include "intercept/cuda/graph_outline.h"
#include "intercept/cuda/stream_calls.h"
#include "intercept/launch/graphs.h"

namespace cuvet::intercept {
namespace {

template <class Forward>
int begin_capture(const CallSite& at, Forward& forward) {
  return with_handles(at, {at.stream}, forward, [&] {
    at.checker.state.graph_parts.begin_capture();
    at.checker.order->graphs.begin_capture(at.api, at.stream);
  });
}

// A capture that has been invalidated ends too.
template <class Forward>
int end_capture(const CallSite& at, cudaGraph_t* graph, Forward& forward) {
  const int status = with_handles(at, {at.stream}, forward, [] {});
  if (status == 0 || status == api::status::kStreamCaptureInvalidated || status == cudaErrorStreamCaptureUnjoined)
    at.checker.state.graph_parts.end_capture();
  at.checker.order->graphs.end_capture(at.api, at.stream, status == 0 && graph ? *graph : nullptr);
  return status;
}

template <class Forward>
int instantiate_graph(const CallSite& at, cudaGraphExec_t* executable, cudaGraph_t graph, Forward& forward) {
  const auto with_instrumented_kernels = [&] {
    return instantiate_with_instrumented_kernels(at.checker, at.api, executable, graph, forward);
  };
  return with_handles(at, {}, with_instrumented_kernels, [&] {
    remember_graph_order(at, *executable, graph);
    remember_graph_memory(at, *executable, graph);
  });
}

template <class Forward>
int destroy_graph(const CallSite& at, void* graph, Forward& forward) {
  at.checker.order->graphs.destroy(graph);
  forget_instrumented_kernels_of_graph(graph);
  forget_graph_memory(graph);
  return with_handles(at, {}, forward, [] {});
}

template <class Forward>
int launch_graph_in_order(const CallSite& at, cudaGraphExec_t executable, Forward& forward) {
  const auto launch_in_order = [&] {
    at.checker.order->graphs.begin_launch(at.api, at.stream, executable);
    const int status = launch_graph_with_instrumented_kernels(at.checker, at.api, executable,
                                                              static_cast<CUstream>(at.stream), forward);
    at.checker.order->graphs.end_launch(at.api, at.stream, executable, status == 0);
    return status;
  };
  return with_handles(at, {at.stream}, launch_in_order,
                      [&] { at.checker.order->launches.protect_registered_pages(at.api, at.stream); });
}

template <class Forward>
int launch_graph(const CallSite& at, cudaGraphExec_t executable, Forward& forward) {
  return launch_with_graph_memory(at, executable, [&] { return launch_graph_in_order(at, executable, forward); });
}

}  // namespace
}  // namespace cuvet::intercept

CUVET_QUEUED(cudaStreamBeginCapture, (cudaStream_t stream, cudaStreamCaptureMode mode), (stream, mode),
             begin_capture(at, forward))
CUVET_QUEUED(cuStreamBeginCapture, (CUstream stream, CUstreamCaptureMode mode), (stream, mode),
             begin_capture(at, forward))
CUVET_QUEUED(cudaStreamBeginCaptureToGraph,
             (cudaStream_t stream, cudaGraph_t graph, const cudaGraphNode_t* nodes, const cudaGraphEdgeData* edges,
              size_t count, cudaStreamCaptureMode mode),
             (stream, graph, nodes, edges, count, mode), begin_capture(at, forward))
CUVET_QUEUED(cuStreamBeginCaptureToGraph,
             (CUstream stream, CUgraph graph, const CUgraphNode* nodes, const CUgraphEdgeData* edges, size_t count,
              CUstreamCaptureMode mode),
             (stream, graph, nodes, edges, count, mode), begin_capture(at, forward))
CUVET_QUEUED(cudaStreamEndCapture, (cudaStream_t stream, cudaGraph_t* graph), (stream, graph),
             end_capture(at, graph, forward))
CUVET_QUEUED(cuStreamEndCapture, (CUstream stream, CUgraph* graph), (stream, graph), end_capture(at, graph, forward))

CUVET_PLAIN(cudaGraphInstantiate, (cudaGraphExec_t * made, cudaGraph_t graph, unsigned long long flags),
            (made, graph, flags), instantiate_graph(at, made, graph, forward))
CUVET_PLAIN(cudaGraphInstantiateWithFlags, (cudaGraphExec_t * made, cudaGraph_t graph, unsigned long long flags),
            (made, graph, flags), instantiate_graph(at, made, graph, forward))
CUVET_PLAIN(cuGraphInstantiateWithFlags, (CUgraphExec * made, CUgraph graph, unsigned long long flags),
            (made, graph, flags), instantiate_graph(at, made, graph, forward))
CUVET_PLAIN(cudaGraphDestroy, (cudaGraph_t graph), (graph), destroy_graph(at, graph, forward))
CUVET_PLAIN(cuGraphDestroy, (CUgraph graph), (graph), destroy_graph(at, graph, forward))
CUVET_PLAIN(cudaGraphExecDestroy, (cudaGraphExec_t graph), (graph), destroy_graph(at, graph, forward))
CUVET_PLAIN(cuGraphExecDestroy, (CUgraphExec graph), (graph), destroy_graph(at, graph, forward))

CUVET_QUEUED(cudaGraphLaunch, (cudaGraphExec_t graph, cudaStream_t stream), (graph, stream),
             launch_graph(at, graph, forward))
CUVET_QUEUED(cuGraphLaunch, (CUgraphExec graph, CUstream stream), (graph, stream), launch_graph(at, graph, forward))
