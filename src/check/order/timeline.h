// What the parts of the ordering model share, under one lock: the clocks, the search for conflicts and the protected
// pages. It keeps those three in step.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <string_view>
#include <thread>
#include <vector>

#include "check/order/conflicts.h"
#include "check/order/pages/page_protection.h"
#include "check/order/stream_clocks.h"
#include "check/state/allocations.h"
#include "check/state/back_end.h"

namespace cuvet::check {

struct State;

class Timeline {
 public:
  using Lock = std::unique_lock<std::mutex>;

  Timeline(State& state, BackEnd& back_end);

  bool is_enabled() const { return enabled_.load(std::memory_order_relaxed); }
  // Holds nothing, and tests as false, if order is not checked.
  Lock lock_if_enabled();
  Lock lock() { return Lock(mutex_); }
  // Asks the back end, so it must be called before the lock is taken.
  StreamKey key(Api api, Stream stream) const;

  void before_fork() { mutex_.lock(); }
  void after_fork(bool in_child);

  State& state;
  BackEnd& back_end;

  // All that follows needs the lock.

  // Puts the work at the end of the stream, and checks it in its turn.
  void add(StreamClocks::StreamState& stream, const WorkRef& work);
  // Gives a kernel that has finished its uses.
  void complete(Work& kernel, std::vector<Use> uses);
  // Waits for that, and returns false if it does not come in time.
  bool wait_until_complete(Lock& lock, const Work& kernel, std::chrono::seconds timeout);
  // Must follow every change of the host's clock.
  void unprotect_finished_work();
  // Takes the host to have read the flag of every kernel whose pages are protected, if some have been opened unwatched.
  void assume_missed_signals();
  // Must come with every submission and every wait that the program makes.
  void note_thread();
  // Ends all checking of order, and lists it as unchecked because of `what`.
  void give_up(std::string_view what);

  StreamClocks clocks;
  ConflictFinder conflicts;
  PageProtection pages;
  size_t open_captures = 0;

 private:
  std::atomic<bool> enabled_;
  std::thread::id last_thread_;
  VectorClock gpu_kernels_;
  std::mutex mutex_;
  std::condition_variable kernel_completed_;
};

}  // namespace cuvet::check
