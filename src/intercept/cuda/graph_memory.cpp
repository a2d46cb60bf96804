// Reads the nodes back from the driver, so that captured graphs, built ones and clones are treated alike.
#include "intercept/cuda/graph_memory.h"

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "check/calls/graph_lifetimes.h"
#include "check/order/order.h"

namespace cuvet::intercept {
namespace {

using check::GraphLifetimes;

// CUDA does not let two threads use one executable graph at once, so only the table needs the lock.
struct GraphMemory {
  std::mutex mutex;
  std::map<void*, std::shared_ptr<GraphLifetimes>> by_executable;
};

GraphMemory& graph_memory() {
  static auto& memory = *new GraphMemory;
  return memory;
}

std::shared_ptr<GraphLifetimes> lifetimes_of(void* executable) {
  const std::lock_guard lock(graph_memory().mutex);
  const auto found = graph_memory().by_executable.find(executable);
  return found == graph_memory().by_executable.end() ? nullptr : found->second;
}

void collect_copy(const check::State& state, const CUDA_MEMCPY3D& p, const void* owner, GraphLifetimes& lifetimes) {
  const auto add = [&](const char* action, CUmemorytype type, const void* host, CUdeviceptr device, size_t offset) {
    if (type == CU_MEMORYTYPE_ARRAY) return;
    lifetimes.add_use(state, owner, action, (type == CU_MEMORYTYPE_HOST ? check::address_of(host) : device) + offset);
  };
  add("copies to", p.dstMemoryType, p.dstHost, p.dstDevice,
      p.dstXInBytes + (p.dstY + p.dstZ * p.dstHeight) * p.dstPitch);
  add("copies from", p.srcMemoryType, p.srcHost, p.srcDevice,
      p.srcXInBytes + (p.srcY + p.srcZ * p.srcHeight) * p.srcPitch);
}

void collect_nodes(check::State& state, CUgraph graph, const void* outer_node, GraphLifetimes& lifetimes) {
  size_t count = 0;
  if (CUVET_BACKEND(cuGraphGetNodes)(graph, nullptr, &count) != CUDA_SUCCESS || count == 0) return;
  std::vector<CUgraphNode> nodes(count);
  CUVET_BACKEND(cuGraphGetNodes)(graph, nodes.data(), &count);
  for (CUgraphNode node : nodes) {
    const void* const owner = outer_node ? outer_node : node;
    CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;
    CUVET_BACKEND(cuGraphNodeGetType)(node, &type);
    if (type == CU_GRAPH_NODE_TYPE_KERNEL) lifetimes.add_kernel();
    if (CUDA_MEMCPY3D copy{};
        type == CU_GRAPH_NODE_TYPE_MEMCPY && CUVET_BACKEND(cuGraphMemcpyNodeGetParams)(node, &copy) == CUDA_SUCCESS)
      collect_copy(state, copy, owner, lifetimes);
    if (CUDA_MEMSET_NODE_PARAMS fill{};
        type == CU_GRAPH_NODE_TYPE_MEMSET && CUVET_BACKEND(cuGraphMemsetNodeGetParams)(node, &fill) == CUDA_SUCCESS)
      lifetimes.add_use(state, owner, "fills", fill.dst);
    if (CUDA_MEM_ALLOC_NODE_PARAMS made{}; type == CU_GRAPH_NODE_TYPE_MEM_ALLOC &&
                                           CUVET_BACKEND(cuGraphMemAllocNodeGetParams)(node, &made) == CUDA_SUCCESS)
      lifetimes.add_allocation(state, made.dptr, made.bytesize);
    if (CUdeviceptr freed = 0;
        type == CU_GRAPH_NODE_TYPE_MEM_FREE && CUVET_BACKEND(cuGraphMemFreeNodeGetParams)(node, &freed) == CUDA_SUCCESS)
      lifetimes.add_free(freed);
    if (CUgraph child = nullptr;
        type == CU_GRAPH_NODE_TYPE_GRAPH && CUVET_BACKEND(cuGraphChildGraphNodeGetGraph)(node, &child) == CUDA_SUCCESS)
      collect_nodes(state, child, owner, lifetimes);
  }
}

}  // namespace

void remember_graph_memory(const CallSite& at, void* executable, void* graph) {
  auto lifetimes = std::make_shared<GraphLifetimes>();
  if (const std::shared_ptr<GraphLifetimes> before = lifetimes_of(executable)) lifetimes->update(*before);
  collect_nodes(at.checker.state, static_cast<CUgraph>(graph), nullptr, *lifetimes);
  const std::lock_guard lock(graph_memory().mutex);
  graph_memory().by_executable[executable] = std::move(lifetimes);
}

void forget_graph_memory(void* executable, void* node) {
  if (node) checker().order->graphs.note_unknown_edit(executable);
  const std::shared_ptr<GraphLifetimes> lifetimes = lifetimes_of(executable);
  if (!lifetimes) return;
  if (node) return lifetimes->forget_uses(node);
  lifetimes->release(checker().state);
  const std::lock_guard lock(graph_memory().mutex);
  graph_memory().by_executable.erase(executable);
}

void change_graph_memory(const CallSite& at, void* executable, void* node, const check::Call& call) {
  at.checker.order->graphs.set_operands(executable, node, call);
  const std::shared_ptr<GraphLifetimes> lifetimes = lifetimes_of(executable);
  if (!lifetimes) return;
  lifetimes->forget_uses(node);
  for (const check::Operand& operand : call.operands)
    lifetimes->add_use(at.checker.state, node,
                       !call.is_copy      ? "fills"
                       : operand.writes() ? "copies to"
                                          : "copies from",
                       operand.address);
}

void enable_graph_memory(void* executable, void* node, bool is_enabled) {
  checker().order->graphs.set_enabled(executable, node, is_enabled);
  if (const std::shared_ptr<GraphLifetimes> lifetimes = lifetimes_of(executable))
    lifetimes->set_enabled(node, is_enabled);
}

int launch_with_graph_memory(const CallSite& at, void* executable, absl::FunctionRef<int()> launch) {
  at.checker.state.quarantine.note_work();
  const std::shared_ptr<GraphLifetimes> lifetimes = lifetimes_of(executable);
  if (!lifetimes) return launch();
  if (!lifetimes->admit_launch(at.checker.state, at.name)) {
    at.checker.state.initialization.assume_all_written();
    check::Call refused = at.call();
    refused.refused = true;
    return at.checker.inspect(refused).status;
  }
  lifetimes->begin_launch(at.checker);
  const int status = launch();
  lifetimes->end_launch(at.checker, at.name, at.stream);
  return status;
}

}  // namespace cuvet::intercept
