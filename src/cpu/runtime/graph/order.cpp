#include "cpu/runtime/graph/order.h"

#include <algorithm>

#include "report/exemptions.h"

namespace cuvet::cpu::runtime {
namespace {

// Later launches of a graph seldom touch other bytes.
constexpr unsigned kComparedLaunches = 2;
constexpr size_t kMostComparedRows = 1 << 16;

void add_rows(std::vector<device::Touch>& touches, const cudaPitchedPtr& memory, const cudaPos& at,
              const cudaExtent& extent, analysis::Access access) {
  const size_t height = std::max<size_t>(extent.height, 1), rows = height * std::max<size_t>(extent.depth, 1);
  if (rows > kMostComparedRows) report::count(report::Exemption::kGraphCopyRows);
  for (size_t row = 0; row < std::min(rows, kMostComparedRows); ++row) {
    const uint64_t begin =
        address_of(memory.ptr) + at.x + memory.pitch * (at.y + row % height + memory.ysize * (at.z + row / height));
    touches.push_back({begin, begin + extent.width, ptx::kNone, access});
  }
}

std::vector<device::Touch> touches_of_node(const cudaGraphNodeParams& node) {
  using analysis::Access;
  std::vector<device::Touch> touches;
  if (node.type == cudaGraphNodeTypeMemset) {
    const auto& fill = node.memset;
    add_rows(touches, {fill.dst, fill.pitch}, {}, {fill.width * fill.elementSize, fill.height, 1}, Access::kStore);
  } else if (node.type == cudaGraphNodeTypeMemcpy) {
    const cudaMemcpy3DParms& copy = node.memcpy.copyParams;
    if (copy.srcArray || copy.dstArray) {
      report::count(report::Exemption::kGraphCopyRows);
    } else {
      add_rows(touches, copy.srcPtr, copy.srcPos, copy.extent, Access::kLoad);
      add_rows(touches, copy.dstPtr, copy.dstPos, copy.extent, Access::kStore);
    }
  } else if (node.type == cudaGraphNodeTypeGraph || node.type == cudaGraphNodeTypeConditional) {
    report::count(report::Exemption::kGraphNodeLimit);
  }
  return touches;
}

}  // namespace

GraphOrder::GraphOrder(const Graph& graph, bool branches) {
  device::Monitor* monitor = settings().monitor;
  if (!branches || !monitor || !monitor->capabilities().hazards) return;
  if (graph.nodes.size() > device::NodeMonitor::kMostNodes || graph.compared_launches == kComparedLaunches) {
    report::count(report::Exemption::kGraphNodeLimit);
    return;
  }
  ++graph.compared_launches;
  monitor_ = monitor->begin_graph();
}

void GraphOrder::announce(const Node& node) {
  if (!monitor_) return;
  std::vector<uint32_t> dependencies;
  dependencies.reserve(node.dependencies.size());
  for (const Node::Edge& edge : node.dependencies) dependencies.push_back(positions_.at(edge.from));
  positions_.emplace(&node, positions_.size());
  const cudaGraphNodeType type = node.enabled ? node.operation.type() : cudaGraphNodeTypeEmpty;
  monitor_->next_node(dependencies, type == cudaGraphNodeTypeKernel,
                      type == cudaGraphNodeTypeMemset ? "a fill" : "a copy",
                      node.enabled ? touches_of_node(node.operation.description) : std::vector<device::Touch>());
}

}  // namespace cuvet::cpu::runtime
