// Compares each piece of work with the earlier work that it is not ordered after, and reports the conflicts.
//
// Work is checked in the order of its submission, whenever its kernels happen to run, so findings never vary.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <deque>
#include <vector>

#include "check/order/flags.h"
#include "check/order/history.h"

namespace cuvet::check {

class ConflictFinder {
 public:
  void enqueue(const WorkRef& work) { pending_.push_back(work); }
  // `earlier` is a node of the same graph launch that `node` does not depend on.
  void add_concurrent_node(const Work& node, const WorkRef& earlier) { concurrent_nodes_[&node].push_back(earlier); }
  // The kernel `dependent` comes after `producer` only from its cudaGridDependencySynchronize on.
  void add_producer(const Work& dependent, const WorkRef& producer) { producers_[&dependent].push_back(producer); }
  // Checks the queue up to the first kernel that has not finished. `finished` is the host's clock.
  void check_ready_work(const VectorClock& finished);

  bool has_pending_work() const { return !pending_.empty(); }

  void forget(const Allocation& allocation);
  void clear();

  AssumedWaits assumed_waits;

 private:
  bool awaits_later_flag(const Work& work) const;
  bool holds_up_queue(Work& work, const VectorClock& finished) const;
  void follow_flags(const Work& work);
  void check_against_nodes(Work& work);
  void check_against_producers(const Work& work);
  void check_against_streams(const WorkRef& work);
  void count_sampling(const Work& work, const VectorClock& before);

  std::deque<WorkRef> pending_;
  AccessHistory history_;
  absl::flat_hash_map<const Work*, std::vector<WorkRef>> concurrent_nodes_, producers_;
  bool has_seen_flags_ = false;
  // Of the launches whose accesses were only sampled, and that nothing has overlapped yet.
  VectorClock sampled_;
};

}  // namespace cuvet::check
