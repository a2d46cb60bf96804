#include "check/order/pages/managed_watch.h"

#include <bit>
#include <utility>

#include "check/state/state.h"
#include "report/exemptions.h"

namespace cuvet::check {
namespace {

constexpr unsigned kWatchedFromOnePlace = 4, kWatchedCalls = 32;

}  // namespace

void ManagedWatch::open_pages() {
  const auto lock = timeline_.lock();
  timeline_.pages.release_managed();
  is_closed_ = false;
}

// Returns whether any work is to be watched.
bool ManagedWatch::update_watched() {
  for (WorkRef& work : timeline_.pages.take_managed_work()) {
    if (unsigned& count = watched_by_stack_[work->stack.id()]; count < kWatchedFromOnePlace) {
      ++count;
      watched_.push_back({std::move(work), kWatchedCalls});
    } else {
      report::count(report::Exemption::kGpuManagedMemory);
    }
  }
  std::erase_if(watched_, [&](Watched& watched) {
    if (timeline_.clocks.host().covers(watched.work->epoch)) return true;
    if (watched.calls_left-- != 0) return false;
    report::count(report::Exemption::kGpuManagedMemory);
    return true;
  });
  has_watched_ = !watched_.empty();
  return has_watched_;
}

void ManagedWatch::stop_watching() {
  report::count(report::Exemption::kGpuManagedMemory, std::exchange(watched_, {}).size());
  has_watched_ = false;
}

void ManagedWatch::close_pages() {
  Timeline::Lock lock = timeline_.lock_if_enabled();
  if (!lock || !update_watched()) return;
  // A wait would end a capture.
  if (started_threads > 1 || has_failed_to_wait_ || timeline_.open_captures != 0 ||
      std::popcount(static_cast<uint64_t>(timeline_.state.devices_with_memory)) > 1)
    return stop_watching();
  lock.unlock();
  const bool is_idle = timeline_.back_end.settle_managed_memory();
  lock.lock();
  has_failed_to_wait_ = !is_idle;
  // A thread that comes now either is counted below, or sees this and waits for the lock.
  is_closed_ = true;
  if (!is_idle || started_threads > 1 || !timeline_.is_enabled()) return stop_watching();
  for (const Watched& watched : watched_)
    if (!timeline_.clocks.host().covers(watched.work->epoch)) timeline_.pages.protect_managed_uses(watched.work);
}

}  // namespace cuvet::check
