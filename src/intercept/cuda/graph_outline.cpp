#include "intercept/cuda/graph_outline.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "check/order/order.h"
#include "intercept/cuda/stream_calls.h"
#include "report/settings.h"

namespace cuvet::intercept {
namespace {

class OutlineReader {
 public:
  explicit OutlineReader(const check::Allocations& allocations) : allocations_(allocations) {}

  // Its nodes come after `before`. Returns their positions.
  std::vector<uint32_t> read(CUgraph graph, const std::vector<uint32_t>& before) {
    size_t count = 0;
    if (CUVET_BACKEND(cuGraphGetNodes)(graph, nullptr, &count) != CUDA_SUCCESS || count == 0) return before;
    std::vector<CUgraphNode> nodes(count);
    CUVET_BACKEND(cuGraphGetNodes)(graph, nodes.data(), &count);
    absl::flat_hash_map<CUgraphNode, Links> links;
    for (const auto& [from, to] : edges_of(graph)) {
      links[from].dependents.push_back(to);
      ++links[to].unplaced;
    }
    // A node joins the list when all that it depends on have been placed.
    std::erase_if(nodes, [&](CUgraphNode node) { return links[node].unplaced != 0; });
    std::vector<uint32_t> positions;
    for (size_t next = 0; next < nodes.size(); ++next) {
      const Links& own = links.at(nodes[next]);
      positions.push_back(add_node(nodes[next], own.dependencies.empty() ? before : own.dependencies));
      for (CUgraphNode dependent : own.dependents) {
        links.at(dependent).dependencies.push_back(positions.back());
        if (--links.at(dependent).unplaced == 0) nodes.push_back(dependent);
      }
    }
    return positions;
  }

  check::GraphOutline outline;

 private:
  using Kind = check::GraphOutline::Kind;
  using Node = check::GraphOutline::Node;

  struct Links {
    std::vector<CUgraphNode> dependents;
    std::vector<uint32_t> dependencies;
    size_t unplaced = 0;
  };

  // The older call refuses a graph with programmatic dependencies, and only older drivers lack the newer.
  std::vector<std::pair<CUgraphNode, CUgraphNode>> edges_of(CUgraph graph) {
    using GetEdges = CUresult(CUgraph, CUgraphNode*, CUgraphNode*, CUgraphEdgeData*, size_t*);
    using GetPlainEdges = CUresult(CUgraph, CUgraphNode*, CUgraphNode*, size_t*);
    static auto* const get_edges = reinterpret_cast<GetEdges*>(find_backend("cuGraphGetEdges_v2"));
    const auto get = [&](CUgraphNode* from, CUgraphNode* to, CUgraphEdgeData* data, size_t* count) {
      return get_edges ? get_edges(graph, from, to, data, count)
                       : backend<GetPlainEdges, "cuGraphGetEdges">()(graph, from, to, count);
    };
    size_t count = 0;
    bool is_told = get(nullptr, nullptr, nullptr, &count) == CUDA_SUCCESS;
    std::vector<CUgraphNode> from(count), to(count);
    std::vector<CUgraphEdgeData> data(count);
    is_told = is_told && (count == 0 || get(from.data(), to.data(), data.data(), &count) == CUDA_SUCCESS);
    outline.has_dependencies &= is_told;
    std::vector<std::pair<CUgraphNode, CUgraphNode>> edges;
    for (size_t i = 0; is_told && i < count; ++i) edges.emplace_back(from[i], to[i]);
    return edges;
  }

  void describe_copy(const CUDA_MEMCPY3D& p, Node& node) const {
    const auto add = [&](CUmemorytype type, const void* host, CUdeviceptr device, size_t offset, size_t pitch,
                         size_t height, bool is_written) {
      if (type == CU_MEMORYTYPE_ARRAY) return;
      node.accessed.push_back({(type == CU_MEMORYTYPE_HOST ? check::address_of(host) : device) + offset,
                               check::pitched(p.WidthInBytes, std::max<size_t>(p.Height, 1), pitch,
                                              std::max<size_t>(p.Depth, 1), pitch * height),
                               is_written});
    };
    add(p.srcMemoryType, p.srcHost, p.srcDevice, p.srcXInBytes + (p.srcY + p.srcZ * p.srcHeight) * p.srcPitch,
        p.srcPitch, p.srcHeight, false);
    add(p.dstMemoryType, p.dstHost, p.dstDevice, p.dstXInBytes + (p.dstY + p.dstZ * p.dstHeight) * p.dstPitch,
        p.dstPitch, p.dstHeight, true);
    size_t pageable = 0, shared = 0;
    for (const check::GraphOutline::Bytes& side : node.accessed) {
      const check::AllocationRef allocation = allocations_.find(side.address);
      pageable += !allocation;
      shared += allocation && allocation->host_accessible();
    }
    node.kind = shared != 0 && pageable + shared == 2 ? Kind::kHostCode : Kind::kCopy;
  }

  void describe(CUgraphNode handle, Node& node) {
    CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;
    CUVET_BACKEND(cuGraphNodeGetType)(handle, &type);
    CUevent event = nullptr;
    switch (type) {
      case CU_GRAPH_NODE_TYPE_KERNEL:
        node.kind = Kind::kKernel;
        break;
      case CU_GRAPH_NODE_TYPE_MEMCPY:
        if (CUDA_MEMCPY3D copy{}; CUVET_BACKEND(cuGraphMemcpyNodeGetParams)(handle, &copy) == CUDA_SUCCESS)
          describe_copy(copy, node);
        break;
      case CU_GRAPH_NODE_TYPE_MEMSET:
        node.kind = Kind::kFill;
        if (CUDA_MEMSET_NODE_PARAMS fill{}; CUVET_BACKEND(cuGraphMemsetNodeGetParams)(handle, &fill) == CUDA_SUCCESS)
          node.accessed.push_back(
              {fill.dst, check::pitched(fill.width * fill.elementSize, fill.height, fill.pitch), true});
        break;
      case CU_GRAPH_NODE_TYPE_HOST:
        node.kind = Kind::kHostCode;
        break;
      case CU_GRAPH_NODE_TYPE_GRAPH:
        if (CUgraph child = nullptr; CUVET_BACKEND(cuGraphChildGraphNodeGetGraph)(handle, &child) == CUDA_SUCCESS)
          node.dependencies = read(child, node.dependencies);
        break;
      case CU_GRAPH_NODE_TYPE_WAIT_EVENT:
        node.kind = Kind::kEventWait;
        CUVET_BACKEND(cuGraphEventWaitNodeGetEvent)(handle, &event);
        break;
      case CU_GRAPH_NODE_TYPE_EVENT_RECORD:
        node.kind = Kind::kEventRecord;
        CUVET_BACKEND(cuGraphEventRecordNodeGetEvent)(handle, &event);
        break;
      case CU_GRAPH_NODE_TYPE_CONDITIONAL:
        node.kind = Kind::kConditional;
        break;
      case CU_GRAPH_NODE_TYPE_EMPTY:
      case CU_GRAPH_NODE_TYPE_MEM_ALLOC:
      case CU_GRAPH_NODE_TYPE_MEM_FREE:
        break;
      default:
        node.kind = Kind::kUnfollowed;
    }
    node.event = event;
  }

  uint32_t add_node(CUgraphNode handle, const std::vector<uint32_t>& dependencies) {
    Node node{.handle = handle, .dependencies = dependencies};
    describe(handle, node);
    outline.nodes.push_back(std::move(node));
    return outline.nodes.size() - 1;
  }

  const check::Allocations& allocations_;
};

template <class Forward>
int set_event_of_node(const CallSite& at, void* executable, void* node, CUevent event, bool records, Forward& forward) {
  return with_handles(at, {.event = event}, forward,
                      [&] { at.checker.order->graphs.set_event(executable, node, event, records); });
}

}  // namespace

void remember_graph_order(const CallSite& at, void* executable, void* graph) {
  if (report::settings().checks != report::Checks::kAll) return;
  OutlineReader reader(at.checker.state.allocations);
  reader.read(static_cast<CUgraph>(graph), {});
  at.checker.order->graphs.instantiate(graph, executable, std::move(reader.outline));
}

}  // namespace cuvet::intercept

CUVET_PLAIN(cudaGraphExecEventRecordNodeSetEvent, (cudaGraphExec_t executable, cudaGraphNode_t node, cudaEvent_t event),
            (executable, node, event), set_event_of_node(at, executable, node, event, true, forward))
CUVET_PLAIN(cuGraphExecEventRecordNodeSetEvent, (CUgraphExec executable, CUgraphNode node, CUevent event),
            (executable, node, event), set_event_of_node(at, executable, node, event, true, forward))
CUVET_PLAIN(cudaGraphExecEventWaitNodeSetEvent, (cudaGraphExec_t executable, cudaGraphNode_t node, cudaEvent_t event),
            (executable, node, event), set_event_of_node(at, executable, node, event, false, forward))
CUVET_PLAIN(cuGraphExecEventWaitNodeSetEvent, (CUgraphExec executable, CUgraphNode node, CUevent event),
            (executable, node, event), set_event_of_node(at, executable, node, event, false, forward))
