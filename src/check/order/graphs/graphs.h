// The capture and launch of graphs.
//
// To other streams, a launch of a graph is a sequence of work in the stream that it is launched in: its kernels, which
// the device announces one by one, and the calls that were captured, or else its copies and fills. It waits for the
// events of its wait nodes before all of that, and records those of its record nodes after it. graph_nodes.h checks the
// order within it.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <memory>
#include <vector>

#include "check/order/graphs/graph_nodes.h"
#include "check/order/graphs/graph_outline.h"
#include "check/order/timeline.h"

namespace cuvet::check {

class GraphOrder {
 public:
  explicit GraphOrder(Timeline& timeline) : nodes(timeline), timeline_(timeline) {}

  void begin_capture(Api api, Stream stream);
  void end_capture(Api api, Stream stream, void* graph);
  // Also for an update of the executable from the graph.
  void instantiate(void* graph, void* executable, GraphOutline outline);
  void destroy(void* graph_or_executable);

  // A copy or fill has been added to some graph that is not executable, or edited in it, so what was captured is out
  // of date.
  void note_edit();
  // A node of the executable has been changed in a way that is not followed.
  void note_unknown_edit(void* executable);
  // A copy or fill of the executable now does what `call` describes.
  void set_operands(void* executable, void* node, const Call& call);
  void set_enabled(void* executable, void* node, bool is_enabled);
  // A node of the executable now records this event, or waits for it.
  void set_event(void* executable, void* node, Event event, bool records);

  // Around the launch of a graph, within which the device announces its kernels.
  void begin_launch(Api api, Stream stream, void* executable);
  void end_launch(Api api, Stream stream, void* executable, bool has_succeeded);

  // For a launch on a GPU.
  struct Kernels {
    absl::flat_hash_set<void*> sure_to_run;  // by their nodes
    bool are_all = false;
    GraphOutline uncompared;  // empty once the nodes have been compared with each other
  };
  // Null if order is not checked, or the graph is not known. Only the thread that launches it may use the result.
  std::shared_ptr<Kernels> kernels_of(void* executable);

  NodeOrder nodes;

 private:
  struct EventNode {
    void* node;
    Event event;
    bool records;
  };
  struct Graph {
    std::shared_ptr<Capture> capture;
    bool is_executable = false;
    bool is_edited = false;   // so its outline counts, and not its capture
    bool is_unknown = false;  // neither does
    GraphOutline outline;
    absl::flat_hash_set<void*> disabled_nodes;
    bool runs_host_code = false, orders_unseen = false;
    std::vector<EventNode> events;
    std::shared_ptr<Kernels> kernels;
    VectorClock last_launch;  // an executable graph's launches never overlap
  };

  static GraphOutline::Node* edit_node(Graph& graph, void* node);
  void add_calls(const Graph& graph, StreamClocks::StreamState& stream);

  Timeline& timeline_;
  absl::flat_hash_map<void*, Graph> graphs_;
  bool any_capture_signals_host_ = false;
};

}  // namespace cuvet::check
