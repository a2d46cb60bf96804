#include "check/order/graphs/graphs.h"

#include <algorithm>
#include <utility>

#include "report/exemptions.h"

namespace cuvet::check {

void GraphOrder::begin_capture(Api api, Stream stream) {
  const StreamKey key = timeline_.key(api, stream);
  if (const auto lock = timeline_.lock_if_enabled()) timeline_.clocks.find(key).capture = std::make_shared<Capture>();
}

void GraphOrder::end_capture(Api api, Stream stream, void* graph) {
  const StreamKey key = timeline_.key(api, stream);
  const auto lock = timeline_.lock_if_enabled();
  if (!lock) return;
  const std::shared_ptr<Capture> capture = std::exchange(timeline_.clocks.find(key).capture, nullptr);
  if (!capture) return;
  capture->ended = true;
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
  if (timeline_.back_end.capabilities().records_kernel_accesses || instance.has_edited_nodes) return;
  instance.kernels = std::make_shared<Kernels>(Kernels{.are_all = !has(kConditional)});
  for (const GraphOutline::Node& node : outline.nodes)
    if (node.kind == kKernel) instance.kernels->sure_to_run.insert(node.handle);
  instance.kernels->uncompared = std::move(outline);
}

void GraphOrder::destroy(void* graph_or_executable) {
  if (const auto lock = timeline_.lock_if_enabled()) graphs_.erase(graph_or_executable);
}

// A node's handle does not tell which graph it is in. An executable is a copy, so it is not affected.
void GraphOrder::note_edit(void* executable) {
  const auto lock = timeline_.lock_if_enabled();
  if (!lock) return;
  for (auto& [handle, graph] : graphs_) graph.is_edited |= executable ? handle == executable : !graph.is_executable;
  if (!executable) return;
  graphs_[executable].has_edited_nodes = true;
  graphs_[executable].kernels = nullptr;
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

void GraphOrder::add_captured_calls(const Graph& graph, StreamClocks::StreamState& stream) {
  if (!graph.capture || graph.capture->calls.empty()) return;
  if (graph.is_edited) return report::count(report::Exemption::kEditedGraph);
  for (const WorkRef& call : graph.capture->calls) {
    const auto work = std::make_shared<Work>(*call);
    timeline_.add(stream, work);
    if (!stream.is_awaited) timeline_.pages.protect_uses(work);
  }
}

void GraphOrder::end_launch(Api api, Stream stream, void* executable, bool has_succeeded) {
  const StreamKey key = timeline_.key(api, stream);
  const auto lock = timeline_.lock_if_enabled();
  if (!lock) return;
  StreamClocks::StreamState& state = timeline_.clocks.find(key);
  Graph& graph = graphs_[executable];
  if (has_succeeded && !state.is_capturing()) add_captured_calls(graph, state);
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
