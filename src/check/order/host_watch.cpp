#include "check/order/host_watch.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>

#include "check/state/state.h"
#include "host/mapping.h"
#include "report/exemptions.h"
#include "report/unchecked.h"

namespace cuvet::check {
namespace {

// The shorter is for a kernel that may be waiting for this very thread.
constexpr std::chrono::seconds kLongestWaitForKernel{10}, kLongestWaitForBlockedKernel{2};
constexpr size_t kPagesUnprotectedAtOnce = 64;

}  // namespace

Resume HostWatch::on_fault(const HostTouch& touch, bool by_program, bool can_step) {
  PageProtection& pages = timeline_.pages;
  const Address page = PageProtection::page_of(touch.address), page_end = page + getpagesize();
  // Another thread has just unprotected the page, or else the program protected it itself.
  const auto retry_if_accessible = [&] {
    const host::Permission permission = touch.writes ? host::Permission::kWrite : host::Permission::kRead;
    return host::is_accessible_now(touch.address, permission) ? Resume::kRetry : Resume::kNotOurs;
  };
  const std::optional<ProtectedPages::Entry> entry = pages.published().find(touch.address);
  if (!entry) {
    for (const Address near : {touch.address, page, page_end - 1})
      if (const AllocationRef allocation = timeline_.state.allocations.find(near);
          allocation && pages.can_protect(*allocation))
        return retry_if_accessible();
    return Resume::kNotOurs;
  }
  if (entry->is_registered && (!by_program || touch.on_device_thread)) {
    PageProtection::unprotect(entry->pages.begin, entry->pages.end);
    return Resume::kRetry;
  }
  Timeline::Lock lock = timeline_.lock();
  if (by_program && pages.is_protected(page)) judge(lock, touch, {page, page_end});
  if (!pages.is_protected(page)) return retry_if_accessible();
  const Address limit = std::min(page + kPagesUnprotectedAtOnce * getpagesize(), entry->pages.end);
  const bool allow_writes = touch.writes || end_of_unused_pages(page, page_end, true) == page_end;
  const Address unused_end = by_program ? end_of_unused_pages(page, limit, allow_writes) : page;
  const bool shares_page = by_program && unused_end == page;
  const bool steps = shares_page && can_step && pages.take_step();
  if (shares_page && !steps) report::count(report::Exemption::kSingleStepLimit);
  const Span unprotected{page, std::max(unused_end, page_end)};
  PageProtection::unprotect(unprotected.begin, unprotected.end, allow_writes);
  if (steps) return Resume::kStep;
  if (unused_end == page) pages.note_missed_accesses();
  launches_.reprotect_after_callbacks(unprotected);
  return Resume::kRetry;
}

void HostWatch::end_step(Address address) {
  const Address page = PageProtection::page_of(address);
  if (const auto lock = timeline_.lock_if_enabled()) timeline_.pages.reprotect(page, page + getpagesize());
}

bool HostWatch::unprotect_for_handler(Address address) {
  if (!timeline_.pages.published().find(address)) return false;
  const Address page = PageProtection::page_of(address);
  PageProtection::unprotect(page, page + getpagesize());
  timeline_.pages.note_missed_accesses();
  report::count(report::Exemption::kSignalHandlerAccess);
  return true;
}

void HostWatch::unprotect_all_for_handler() {
  timeline_.pages.published().for_each([&](const ProtectedPages::Entry& entry) {
    PageProtection::unprotect(entry.pages.begin, entry.pages.end);
    timeline_.pages.note_missed_accesses();
    report::count(report::Exemption::kSignalHandlerAccess);
  });
}

void HostWatch::check(const HostTouch& touch) {
  if (auto lock = timeline_.lock_if_enabled(); lock && touch.size_bytes != 0)
    judge(lock, touch, {PageProtection::page_of(touch.address), saturating_sum(touch.address, touch.size_bytes)});
}

void HostWatch::hand_over(const HostTouch& touch) {
  check(touch);
  lend(touch);
}

void HostWatch::lend(const HostTouch& touch) {
  if (const auto lock = timeline_.lock_if_enabled(); lock && touch.size_bytes != 0)
    timeline_.pages.lend({touch.address, saturating_sum(touch.address, touch.size_bytes)});
}

void HostWatch::take_back(const HostTouch& touch) {
  if (const auto lock = timeline_.lock_if_enabled(); lock && touch.size_bytes != 0)
    timeline_.pages.take_back({touch.address, saturating_sum(touch.address, touch.size_bytes)});
}

void HostWatch::keep_unprotected(const Allocation& allocation) {
  if (const auto lock = timeline_.lock_if_enabled(); lock && timeline_.pages.lend_until_released(allocation)) {
    report::count(report::Exemption::kSystemBuffer);
    timeline_.pages.note_missed_accesses();
  }
}

void HostWatch::keep_all_unprotected() {
  if (const auto lock = timeline_.lock_if_enabled(); lock && timeline_.pages.is_enabled())
    stop("the program uses asynchronous I/O, which fails on pages that are protected to watch them");
}

// Work behind a running callback has not begun, so the callback, and any thread that it wakes, may use its memory.
std::vector<WorkRef> HostWatch::work_protecting(Address begin, Address end) const {
  std::vector<WorkRef> found;
  const auto add = [&](const WorkRef& work) {
    if (!launches_.is_behind_running_callback(*work)) found.push_back(work);
  };
  for (const PageProtection::Range& range : timeline_.pages.ranges()) {
    if (end <= range.begin || range.end <= begin) continue;
    for (const WorkRef& work : range.earlier) add(work);
    add(range.work);
  }
  return found;
}

void HostWatch::judge(Timeline::Lock& lock, const HostTouch& touch, Span pages) {
  timeline_.assume_missed_signals();
  wait_for_kernels(lock, pages.begin, pages.end);
  if (!timeline_.conflicts.assumed_waits.empty()) {
    VectorClock finished = timeline_.clocks.host();
    timeline_.conflicts.assumed_waits.extend(finished);
    timeline_.clocks.host_waits_for(finished);
    timeline_.unprotect_finished_work();
  }
  // The access may meet work in several streams.
  while (follow_flags(touch) || report_conflict(touch)) {
  }
}

void HostWatch::wait_for_kernels(Timeline::Lock& lock, Address begin, Address end) {
  using enum LaunchOrder::Blocked;
  for (const WorkRef& work : work_protecting(begin, end)) {
    if (work->uses_known || timeline_.clocks.host().covers(work->epoch)) continue;
    const LaunchOrder::Blocked blocked = launches_.is_blocked(*work);
    if (blocked != kYes && timeline_.wait_until_complete(
                               lock, *work, blocked == kNo ? kLongestWaitForKernel : kLongestWaitForBlockedKernel))
      continue;
    if (blocked == kNo) return stop("a kernel that could use the same pages ran for too long to wait for");
    if (blocked == kMaybe) launches_.note_blocked();
    report::count(report::Exemption::kBlockedKernel);
    if (work->signals_host && report::exempt(report::Exemption::kKernelSignalsHost)) assume_signal_from(*work);
  }
}

void HostWatch::assume_signal_from(const Work& kernel) {
  timeline_.clocks.host_waits_for(kernel.clock);
  timeline_.unprotect_finished_work();
}

// Returns whether the access is to a flag that a kernel has set, which from then on counts as waited for.
bool HostWatch::follow_flags(const HostTouch& touch) {
  const Address end = saturating_sum(touch.address, touch.size_bytes);
  for (const WorkRef& work : work_protecting(touch.address, end))
    for (const Use& use : work->uses) {
      if (!use.writes() || touch.function || (use.roles & analysis::role::kSignalsHost) == 0) continue;
      const std::optional<Address> byte = use.first_in(touch.address, end);
      const bool is_flag = byte ? use.may_have_role(use.site_at(*byte), analysis::role::kSignalsHost)
                                : use.is_partly_known() && use.allocation->holds(touch.address);
      if (!is_flag || !report::exempt(byte ? report::Exemption::kKernelSignalsHost : report::Exemption::kUnseenFlags))
        continue;
      assume_signal_from(*work);
      return true;
    }
  return false;
}

// Returns whether the access conflicts with unfinished work, which from then on counts as waited for.
bool HostWatch::report_conflict(const HostTouch& touch) {
  const Address end = saturating_sum(touch.address, touch.size_bytes);
  for (const WorkRef& work : work_protecting(touch.address, end)) {
    for (const Use& use : work->uses) {
      const auto byte = touch.writes || use.writes() ? use.first_in(touch.address, end) : std::nullopt;
      if (!byte) continue;
      if (!touch.function && use.may_have_role(use.site_at(*byte), analysis::role::kSharedWithHost) &&
          report::exempt(report::Exemption::kKernelSignalsHost))
        continue;
      report_premature(touch, *work, use, *byte);
      // The missing wait would have come after all the work that the stream holds now.
      for (const PageProtection::Range& range : timeline_.pages.ranges())
        if (range.work->clock.covers(work->epoch)) timeline_.clocks.host_waits_for(range.work->clock);
      timeline_.unprotect_finished_work();
      return true;
    }
  }
  return false;
}

// The first page in [page, limit) where a read, or a write if `writes`, could be a finding; or else `limit`.
Address HostWatch::end_of_unused_pages(Address page, Address limit, bool writes) const {
  for (const WorkRef& work : work_protecting(page, limit))
    for (const Use& use : work->uses) {
      if (!writes && !use.writes()) continue;
      if (use.begin < limit && page < use.end && use.is_partly_known()) {
        report::count(report::Exemption::kGpuKernelOrder);
        if ((use.roles & analysis::role::kSignalsHost) != 0) limit = PageProtection::page_of(std::max(page, use.begin));
      }
      if (const auto byte = use.first_in(page, limit)) limit = PageProtection::page_of(*byte);
    }
  return limit;
}

void HostWatch::stop(const char* why) {
  report::unchecked(report::Omission::kHostAccesses, "the host's accesses to pinned and managed memory", why);
  timeline_.pages.note_missed_accesses();
  timeline_.assume_missed_signals();
  timeline_.pages.disable();
}

}  // namespace cuvet::check
