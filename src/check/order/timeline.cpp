#include "check/order/timeline.h"

#include <fmt/core.h>

#include <iterator>
#include <utility>

#include "check/state/state.h"
#include "report/exemptions.h"
#include "report/settings.h"
#include "report/unchecked.h"

namespace cuvet::check {

Timeline::Timeline(State& state, BackEnd& back_end)
    : state(state),
      back_end(back_end),
      pages(back_end.capabilities()),
      enabled_(report::settings().checks == report::Checks::kAll) {}

Timeline::Lock Timeline::lock_if_enabled() {
  if (!is_enabled()) return {};
  Lock lock(mutex_);
  return is_enabled() ? std::move(lock) : Lock();
}

StreamKey Timeline::key(Api api, Stream stream) const {
  return StreamKey::of(stream, [&] { return is_enabled() ? back_end.current_device(api) : 0; });
}

void Timeline::after_fork(bool in_child) {
  // Unfinished work goes on in the parent alone.
  if (in_child && !clocks.is_idle()) {
    enabled_ = false;
    pages.release_all();
  }
  mutex_.unlock();
}

void Timeline::add(StreamClocks::StreamState& stream, const WorkRef& work) {
  assume_missed_signals();
  note_thread();
  clocks.submit(stream, *work);
  const bool overlaps = work->is_on_gpu ? !clocks.is_before(work->clock) : !work->clock.covers(gpu_kernels_);
  if (overlaps || (work->is_on_gpu && work->has_host_arguments)) report::count(report::Exemption::kGpuKernelOrder);
  if (work->is_on_gpu) gpu_kernels_.join(work->epoch);
  work->sequence = state.allocations.now();
  if (work->uses_known && work->uses.empty()) return;
  conflicts.enqueue(work);
  conflicts.check_ready_work(clocks.host());
}

void Timeline::complete(Work& kernel, std::vector<Use> uses) {
  kernel.uses.assign(std::make_move_iterator(uses.begin()), std::make_move_iterator(uses.end()));
  kernel.uses_known = true;
  conflicts.check_ready_work(clocks.host());
  kernel_completed_.notify_all();
}

bool Timeline::wait_until_complete(Lock& lock, const Work& kernel, std::chrono::seconds timeout) {
  return kernel_completed_.wait_for(lock, timeout, [&] { return kernel.uses_known || !is_enabled(); });
}

void Timeline::unprotect_finished_work() {
  pages.release(clocks.host());
  if (conflicts.has_pending_work()) conflicts.check_ready_work(clocks.host());
}

void Timeline::assume_missed_signals() {
  if (!pages.take_missed_accesses()) return;
  for (const PageProtection::Range& range : pages.ranges())
    if (range.work->signals_host && !clocks.host().covers(range.work->epoch) &&
        report::exempt(report::Exemption::kKernelSignalsHost))
      clocks.host_waits_for(range.work->clock);
  unprotect_finished_work();
}

void Timeline::note_thread() {
  const std::thread::id last = std::exchange(last_thread_, std::this_thread::get_id());
  if (last != std::thread::id() && last != last_thread_) report::count(report::Exemption::kHostThreads);
}

void Timeline::give_up(std::string_view what) {
  report::unchecked(report::Omission::kStreamOrder, "the order of streams and the host",
                    fmt::format("cuvet does not see how work is ordered by {}", what));
  enabled_ = false;
  pages.release_all();
  conflicts.clear();
  kernel_completed_.notify_all();
}

}  // namespace cuvet::check
