#include "check/order/graphs/graphs.h"

#include <algorithm>
#include <utility>

#include "check/state/state.h"
#include "report/exemptions.h"

namespace cuvet::check {

void GraphOrder::begin_capture(Api api, Stream stream) {
  const StreamKey key = timeline_.key(api, stream);
  const auto lock = timeline_.lock_if_enabled();
  if (!lock) return;
  timeline_.clocks.find(key).capture = std::make_shared<Capture>();
  ++timeline_.open_captures;
}

void GraphOrder::end_capture(Api api, Stream stream, void* graph) {
  const StreamKey key = timeline_.key(api, stream);
  const auto lock = timeline_.lock_if_enabled();
  if (!lock) return;
  const std::shared_ptr<Capture> capture = std::exchange(timeline_.clocks.find(key).capture, nullptr);
  if (!capture) return;
  if (!std::exchange(capture->ended, true)) --timeline_.open_captures;
  any_capture_signals_host_ |= capture->signals_host;
  if (graph) graphs_[graph] = {capture};
}

void GraphOrder::instantiate(void* graph, void* executable, GraphOutline outline) {
  using enum GraphOutline::Kind;
  const auto lock = timeline_.lock_if_enabled();
  if (!lock) return;
  const auto found = graphs_.find(graph);
  const Graph source = found == graphs_.end() ? Graph() : found->second;
  const auto has = [&](GraphOutline::Kind kind) {
    return std::ranges::count(outline.nodes, kind, &GraphOutline::Node::kind) != 0;
  };
  Graph& instance = graphs_[executable];
  instance.capture = source.capture;
  instance.is_executable = true;
  instance.is_edited = source.is_edited;
  instance.runs_host_code = has(kHostCode);
  instance.orders_unseen = has(kUnfollowed);
  instance.events.clear();
  for (const GraphOutline::Node& node : outline.nodes)
    if (node.event) instance.events.push_back({node.handle, node.event, node.kind == kEventRecord});
  // An update leaves nodes disabled, and they are not paired with the new ones.
  instance.is_unknown = !instance.disabled_nodes.empty();
  instance.outline = outline;
  instance.kernels = nullptr;
  if (timeline_.back_end.capabilities().records_kernel_accesses || instance.is_unknown) return;
  instance.kernels = std::make_shared<Kernels>(Kernels{.are_all = !has(kConditional)});
  for (const GraphOutline::Node& node : outline.nodes)
    if (node.kind == kKernel) instance.kernels->sure_to_run.insert(node.handle);
  instance.kernels->uncompared = std::move(outline);
}

void GraphOrder::destroy(void* graph_or_executable) {
  if (const auto lock = timeline_.lock_if_enabled()) graphs_.erase(graph_or_executable);
}

// A node's handle does not tell which graph it is in. An executable is a copy, so it is not affected.
void GraphOrder::note_edit() {
  if (const auto lock = timeline_.lock_if_enabled())
    for (auto& [handle, graph] : graphs_) graph.is_edited |= !graph.is_executable;
}

// Null if the node is not known, as when the program names one of the graph from before an update.
GraphOutline::Node* GraphOrder::edit_node(Graph& graph, void* node) {
  graph.is_edited = true;
  if (graph.kernels && std::exchange(graph.kernels->uncompared, {}).has_branches())
    report::count(report::Exemption::kGraphNodeLimit);
  const auto found = std::ranges::find(graph.outline.nodes, node, &GraphOutline::Node::handle);
  if (found != graph.outline.nodes.end()) return &*found;
  graph.is_unknown = true;
  graph.kernels = nullptr;
  return nullptr;
}

void GraphOrder::note_unknown_edit(void* executable) {
  if (const auto lock = timeline_.lock_if_enabled()) edit_node(graphs_[executable], nullptr);
}

void GraphOrder::set_operands(void* executable, void* node, const Call& call) {
  const auto lock = timeline_.lock_if_enabled();
  GraphOutline::Node* edited = lock ? edit_node(graphs_[executable], call.operands.empty() ? nullptr : node) : nullptr;
  if (!edited) return;
  edited->accessed.clear();
  for (const Operand& operand : call.operands)
    if (operand.reads() || operand.writes())
      edited->accessed.push_back({operand.address, operand.footprint, operand.writes()});
}

void GraphOrder::set_enabled(void* executable, void* node, bool is_enabled) {
  const auto lock = timeline_.lock_if_enabled();
  if (!lock) return;
  Graph& graph = graphs_[executable];
  if (is_enabled)
    graph.disabled_nodes.erase(node);
  else
    graph.disabled_nodes.insert(node);
  const GraphOutline::Node* edited = edit_node(graph, node);
  if (!edited || !graph.kernels || edited->kind != GraphOutline::Kind::kKernel) return;
  if (is_enabled)
    graph.kernels->sure_to_run.insert(node);
  else
    graph.kernels->sure_to_run.erase(node);
}

// After an update the program may name the node of the first graph, which is not known. Both events count then.
void GraphOrder::set_event(void* executable, void* node, Event event, bool records) {
  const auto lock = timeline_.lock_if_enabled();
  if (!lock) return;
  std::vector<EventNode>& events = graphs_[executable].events;
  std::erase_if(events, [&](const EventNode& known) { return known.node == node; });
  events.push_back({node, event, records});
}

std::shared_ptr<GraphOrder::Kernels> GraphOrder::kernels_of(void* executable) {
  const auto lock = timeline_.lock_if_enabled();
  const auto found = lock ? graphs_.find(executable) : graphs_.end();
  return found == graphs_.end() ? nullptr : found->second.kernels;
}

void GraphOrder::begin_launch(Api api, Stream stream, void* executable) {
  const StreamKey key = timeline_.key(api, stream);
  const auto lock = timeline_.lock_if_enabled();
  if (!lock) return;
  const Graph& graph = graphs_[executable];
  if (graph.orders_unseen) return timeline_.give_up("a graph's nodes for semaphores or memory operations");
  StreamClocks& clocks = timeline_.clocks;
  StreamClocks::StreamState& state = clocks.find(key);
  if (state.is_capturing()) return;
  clocks.wait(state, graph.last_launch);
  if (!graph.events.empty()) report::count(report::Exemption::kGraphEventNodes);
  for (const EventNode& node : graph.events)
    if (!node.records) clocks.wait_for_event(state, node.event);
  // Its host code may use what came before it, and tell other threads, at a moment that is not seen.
  if (!graph.runs_host_code) return;
  report::count(report::Exemption::kGraphHostNodes);
  state.is_awaited = true;
  clocks.host_waits_for(state);
  timeline_.unprotect_finished_work();
}

// A capture knows more than an outline: where each call was made, and what the calls of libraries access.
void GraphOrder::add_calls(const Graph& graph, StreamClocks::StreamState& stream) {
  const auto add = [&](const WorkRef& work) {
    timeline_.add(stream, work);
    if (!stream.is_awaited) timeline_.pages.protect_uses(work);
  };
  if (graph.is_unknown) return report::count(report::Exemption::kEditedGraph);
  if (graph.capture && !graph.is_edited) {
    for (const WorkRef& call : graph.capture->calls) add(std::make_shared<Work>(*call));
    return;
  }
  if (graph.capture && graph.capture->has_library_calls) report::count(report::Exemption::kEditedGraph);
  for (const GraphOutline::Node& node : graph.outline.nodes)
    if (!node.accessed.empty() && !graph.disabled_nodes.contains(node.handle))
      add(work_of_node(node, timeline_.state.allocations));
}

void GraphOrder::end_launch(Api api, Stream stream, void* executable, bool has_succeeded) {
  const StreamKey key = timeline_.key(api, stream);
  const auto lock = timeline_.lock_if_enabled();
  if (!lock) return;
  StreamClocks::StreamState& state = timeline_.clocks.find(key);
  Graph& graph = graphs_[executable];
  if (has_succeeded && !state.is_capturing()) add_calls(graph, state);
  state.is_awaited = false;
  if (!has_succeeded || state.is_capturing()) return;
  graph.last_launch = state.clock;
  for (const EventNode& node : graph.events)
    if (node.records) timeline_.clocks.record_event(node.event, state);
  // A graph that was cloned or nested may hold the kernels of any capture.
  if ((graph.capture ? graph.capture->signals_host : any_capture_signals_host_) &&
      report::exempt(report::Exemption::kUnseenFlags)) {
    timeline_.clocks.host_waits_for(state);
    timeline_.unprotect_finished_work();
  }
}

}  // namespace cuvet::check
