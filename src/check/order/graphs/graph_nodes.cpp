#include "check/order/graphs/graph_nodes.h"

#include <iterator>
#include <utility>

#include "analysis/kernel.h"
#include "check/state/state.h"
#include "report/exemptions.h"

namespace cuvet::check {

WorkRef work_of_node(const GraphOutline::Node& node, const Allocations& allocations) {
  auto work = std::make_shared<Work>(Work{.name = node.kind == GraphOutline::Kind::kFill ? "a fill" : "a copy"});
  for (const GraphOutline::Bytes& bytes : node.accessed)
    if (AllocationRef allocation = allocations.find(bytes.address); allocation && allocation->live())
      work->uses.push_back(Use::of(std::move(allocation), bytes.are_written ? Use::Kind::kWrite : Use::Kind::kRead,
                                   bytes.address, bytes.footprint));
  if (!work->uses.empty()) work->stack = host::Stack::capture();
  return work;
}

class NodeOrder::Launch final : public device::NodeMonitor {
 public:
  explicit Launch(NodeOrder& owner) : owner_(owner), timeline_(owner.timeline_), stack_(host::Stack::capture()) {}
  Launch(const Launch&) = delete;
  ~Launch() override { expect_kernel(false); }

  void next_node(std::span<const uint32_t> dependencies, bool is_kernel, const char* name,
                 std::span<const device::Touch> touches) override {
    Node node{std::vector<bool>(nodes_.size()), nullptr};
    for (const uint32_t dependency : dependencies) {
      node.depends_on[dependency] = true;
      for (uint32_t i = 0; i < dependency; ++i)
        if (nodes_[dependency].depends_on[i]) node.depends_on[i] = true;
    }
    nodes_.push_back(std::move(node));
    expect_kernel(is_kernel);
    if (!touches.empty()) add_call(name, touches);
  }

  // To the newest node. Needs the lock.
  void attach(const WorkRef& work) {
    Node& node = nodes_.back();
    node.work = work;
    for (size_t i = 0; i < node.depends_on.size(); ++i)
      if (!node.depends_on[i] && nodes_[i].work) timeline_.conflicts.add_concurrent_node(*work, nodes_[i].work);
  }

  // For the newest node, whose work is in no stream.
  void check_alone(const WorkRef& work) {
    if (const auto lock = timeline_.lock_if_enabled()) {
      attach(work);
      timeline_.conflicts.enqueue(work);
      timeline_.conflicts.check_ready_work(timeline_.clocks.host());
    }
  }

 private:
  struct Node {
    std::vector<bool> depends_on;  // for each earlier node
    WorkRef work;
  };

  void expect_kernel(bool expected) {
    const auto lock = timeline_.lock();
    if (expected)
      owner_.expecting_kernel_[std::this_thread::get_id()] = this;
    else
      owner_.expecting_kernel_.erase(std::this_thread::get_id());
  }

  // A copy or fill joins no stream here, since the streams know it from the graph's capture.
  void add_call(const char* name, std::span<const device::Touch> touches) {
    std::vector<Use> uses = uses_of_touches({touches.begin(), touches.end()}, nullptr, [&](Address address) {
      const AllocationRef allocation = timeline_.state.allocations.find(address);
      return allocation && allocation->live() ? allocation : nullptr;
    });
    auto work = std::make_shared<Work>(Work{.name = name, .stack = stack_, .only_in_graph = true});
    work->uses.assign(std::make_move_iterator(uses.begin()), std::make_move_iterator(uses.end()));
    check_alone(work);
  }

  NodeOrder& owner_;
  Timeline& timeline_;
  const host::Stack stack_;
  std::vector<Node> nodes_;
};

std::unique_ptr<device::NodeMonitor> NodeOrder::begin_launch() {
  return timeline_.is_enabled() ? std::make_unique<Launch>(*this) : nullptr;
}

void NodeOrder::compare(const GraphOutline& outline, absl::FunctionRef<WorkRef(void* node)> kernel_of) {
  using enum GraphOutline::Kind;
  if (!outline.has_branches()) return;
  if (!outline.has_dependencies || outline.nodes.size() > device::NodeMonitor::kMostNodes)
    return report::count(report::Exemption::kGraphNodeLimit);
  const host::Stack stack = host::Stack::capture();
  std::vector<WorkRef> works;
  for (const GraphOutline::Node& node : outline.nodes) {
    const WorkRef work =
        node.kind == kKernel ? kernel_of(node.handle) : work_of_node(node, timeline_.state.allocations);
    // A kernel that waits may order the nodes behind it after those of another branch, and so may an event.
    if (!work || node.kind == kConditional || node.kind == kEventWait ||
        (work->kernel && (work->kernel->summary.ordering.of_any_site & analysis::role::kWaits) != 0))
      return report::count(report::Exemption::kGraphNodeLimit);
    if (work->is_on_gpu) report::count(report::Exemption::kGpuKernelOrder);
    work->stack = stack;
    work->only_in_graph = true;
    works.push_back(work);
  }
  Launch launch(*this);
  for (size_t position = 0; position < works.size(); ++position) {
    launch.next_node(outline.nodes[position].dependencies, false, "", {});
    if (!works[position]->uses.empty()) launch.check_alone(works[position]);
  }
}

void NodeOrder::attach_kernel(const WorkRef& kernel) {
  if (expecting_kernel_.empty()) return;
  if (const auto entry = expecting_kernel_.extract(std::this_thread::get_id())) entry.mapped()->attach(kernel);
}

}  // namespace cuvet::check
