// The memory of an executable graph: what its nodes use must still be there at each launch, and what they allocate and
// free lives from one such node to the other.
//
// A graph keeps its addresses from launch to launch, and each launch makes new records for them. They are live from
// before its first node, and are freed after its last.
#pragma once

#include <optional>
#include <vector>

#include "check/calls/checker.h"

namespace cuvet::check {

class GraphLifetimes {
 public:
  // `node` is the one in the outermost graph, and `action` is "fills", "copies to" or "copies from".
  void add_use(const State& state, const void* node, const char* action, Address address);
  void add_allocation(State& state, Address base, size_t size_bytes);
  void add_free(Address base) { frees_.push_back(base); }
  void add_kernel() { has_kernels_ = true; }

  // This replaces `before` in its executable graph. The program goes on naming nodes by those of the first graph, which
  // are not paired with the new ones, so a change to any node then counts for all.
  void update(const GraphLifetimes& before);
  void forget_uses(const void* node);
  void set_enabled(const void* node, bool is_enabled);

  // Returns false if a node would use memory that is gone, which has been reported.
  bool admit_launch(const State& state, const char* call) const;
  void begin_launch(Checker& checker) const;
  void end_launch(Checker& checker, const char* call, Stream stream) const;
  // Once the graph is destroyed, CUDA may give the addresses that it has freed to anyone.
  void release(State& state) const;

 private:
  struct Use {
    const void* node;
    const char* action;
    Address address;
    AllocationRef allocation;
    std::optional<CapturedObject> object;
  };
  struct AllocationNode {
    Address base;
    size_t size_bytes;
    AllocationRef model;  // of the records for its launches; several nodes share a merged one
  };

  AllocationRef freed_allocation_of(const State& state, const Use& use) const;
  bool outlives_launch(const AllocationNode& node) const;

  std::vector<Use> uses_;
  std::vector<AllocationNode> allocations_;
  std::vector<Address> frees_;
  std::vector<const void*> disabled_nodes_;
  bool has_kernels_ = false, is_updated_ = false;
};

}  // namespace cuvet::check
