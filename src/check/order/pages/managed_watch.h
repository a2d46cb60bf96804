// Watches the host's accesses to managed memory on a GPU.
//
// The driver reads a managed page's protection, so work on the GPU would fail on a page that is protected. But the
// model asks only what the program has waited for, not what has really finished. So at the end of a call cuvet itself
// waits for the device, and protects the pages while that is idle; the next call opens them before it does anything.
// That wait costs the program its overlap, so it is made only for the first work from each place in the program.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <atomic>
#include <vector>

#include "check/order/timeline.h"

namespace cuvet::check {

class ManagedWatch {
 public:
  explicit ManagedWatch(Timeline& timeline) : timeline_(timeline) {}

  // For a thread's first call, before `open`. Another thread could submit work at any time, so then nothing is watched.
  static void note_new_thread() { ++started_threads; }
  // Before anything may put work on the device.
  void open() {
    if (is_closed_) open_pages();
  }
  // At the end of a call of the program's.
  void close() {
    if (timeline_.pages.has_managed_work() || has_watched_.load(std::memory_order_relaxed)) close_pages();
  }

 private:
  struct Watched {
    WorkRef work;
    unsigned calls_left;
  };

  void open_pages();
  void close_pages();
  bool update_watched();
  void stop_watching();

  Timeline& timeline_;
  static inline std::atomic<unsigned> started_threads = 0;
  std::atomic<bool> is_closed_ = false, has_watched_ = false;
  // These need the lock.
  bool has_failed_to_wait_ = false;
  std::vector<Watched> watched_;
  absl::flat_hash_map<uintptr_t, unsigned> watched_by_stack_;
};

}  // namespace cuvet::check
