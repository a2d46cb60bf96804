// The order among the nodes of one launch of a graph.
//
// Each node is given the list of earlier nodes that it does not depend on, directly or through others, and is compared
// with those when its turn to be checked comes.
#pragma once

#include <map>
#include <memory>
#include <thread>

#include "check/order/graphs/graph_outline.h"
#include "check/order/timeline.h"
#include "device/monitor.h"

namespace cuvet::check {

// Of a copy or fill in the launch that this thread is making.
WorkRef work_of_node(const GraphOutline::Node& node, const Allocations& allocations);

class NodeOrder {
 public:
  explicit NodeOrder(Timeline& timeline) : timeline_(timeline) {}

  // For the CPU device, which announces the nodes. Null if order is not checked.
  std::unique_ptr<device::NodeMonitor> begin_launch();
  // Makes the kernel the work of the node that this thread has just announced, if there is one. Needs the lock.
  void attach_kernel(const WorkRef& kernel);
  // For a GPU. `kernel_of` gives the work of a kernel's node, in no stream, or null if it is not known.
  void compare(const GraphOutline& outline, absl::FunctionRef<WorkRef(void* node)> kernel_of);

 private:
  class Launch;

  Timeline& timeline_;
  // For each thread that is queueing a graph: the launch whose newest node is a kernel that has yet to begin.
  std::map<std::thread::id, Launch*> expecting_kernel_;
};

}  // namespace cuvet::check
