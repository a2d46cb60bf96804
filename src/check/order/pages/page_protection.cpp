// Ranges may overlap, and the strictest decides the protection of a page.
#include "check/order/pages/page_protection.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <filesystem>
#include <iterator>
#include <map>
#include <ranges>
#include <system_error>
#include <tuple>
#include <utility>

#include "host/heap.h"
#include "host/mapping.h"
#include "host/pages/own_pages.h"
#include "report/exemptions.h"
#include "report/unchecked.h"

namespace cuvet::check {
namespace {

// Each may cost the process two of its 65,530 mappings, and every wait of the host's looks at them all.
constexpr size_t kMostProtectedRanges = 512;
// More than the CPU device queues in one stream, since the uses of a kernel that has yet to run supersede nothing.
constexpr size_t kMostMergedWork = 1 << 15;

void protect_pages(Address begin, Address end, int protection) {
  if (begin < end) mprotect(reinterpret_cast<void*>(begin), end - begin, protection);
}

Span pages_of(Span buffer) {
  return {PageProtection::page_of(buffer.begin), PageProtection::page_of(buffer.end + getpagesize() - 1)};
}

// glibc gives a large allocation a mapping of its own, which starts with two words: 0, and its size with a flag.
std::optional<Span> mapping_of_heap_allocation(const Allocation& registered) {
  constexpr size_t kIsMapped = 2, kFlagBits = 7;
  size_t header[2] = {};
  const std::optional<host::HeapAllocation> heap = host::find_heap_allocation(registered.base);
  const Address begin = PageProtection::page_of(registered.base);
  if (!heap || heap->begin != registered.base || heap->end() != registered.end() ||
      heap->begin != begin + sizeof header || !host::peek(begin, header, sizeof header))
    return {};
  const Span pages = pages_of({registered.base, registered.end()});
  const bool is_mapped =
      header[0] == 0 && (header[1] & kIsMapped) != 0 && begin + (header[1] & ~kFlagBits) >= pages.end;
  return is_mapped ? std::optional(pages) : std::nullopt;
}

Span pages_of_registered(const Allocation& allocation) {
  // Memory that the host cannot write must stay so.
  if (host::accessible_bytes(allocation.base, allocation.size_bytes, host::Permission::kWrite) < allocation.size_bytes)
    return {};
  if (host::has_own_pages(allocation.base, allocation.size_bytes)) return pages_of({allocation.base, allocation.end()});
  return mapping_of_heap_allocation(allocation)
      .value_or(Span{PageProtection::page_of(allocation.base + getpagesize() - 1),
                     PageProtection::page_of(allocation.end())});
}

// liburing makes its system calls by itself, so no hook of libc's functions sees their buffers.
bool has_io_uring() {
  std::error_code error, ignored;
  for (std::filesystem::directory_iterator file("/proc/self/fd", error), end; !error && file != end;
       file.increment(error))
    if (std::filesystem::read_symlink(file->path(), ignored) == "anon_inode:[io_uring]") return true;
  return false;
}

// A loop makes the same few uses again and again, and a kernel often does not use all that was protected for it.
void drop_superseded_work(PageProtection::Range& range) {
  constexpr size_t kUsesCompared = 16;
  std::vector<const Use*> newer;
  const auto is_needed = [&](const Work& work) {
    bool needed = !work.uses_known;
    for (const Use& use : work.uses) {
      if (use.allocation != range.allocation ||
          std::ranges::any_of(newer, [&](const Use* later) { return supersedes(*later, use); }))
        continue;
      needed = true;
      if (newer.size() < kUsesCompared) newer.push_back(&use);
    }
    return needed;
  };
  is_needed(*range.work);
  for (WorkRef& work : range.earlier | std::views::reverse)
    if (!is_needed(*work)) work = nullptr;
  std::erase(range.earlier, nullptr);
  if (range.earlier.size() <= kMostMergedWork) return;
  report::count(report::Exemption::kProtectedRangeLimit, kMostMergedWork / 2);
  range.earlier.erase(range.earlier.begin(), range.earlier.begin() + kMostMergedWork / 2);
}

}  // namespace

bool PageProtection::can_protect(const Allocation& allocation) const {
  if (allocation.stream_ordered || !allocation.live()) return false;
  // A GPU packs its __managed__ variables together.
  return allocation.host_accessible() && (!allocation.symbol_name || protects_managed_);
}

Address PageProtection::page_of(Address address) { return address & -static_cast<Address>(getpagesize()); }

Span PageProtection::own_pages(const Allocation& allocation) {
  if (allocation.memory == Memory::kRegistered) {
    if (ranges_.empty() && registered_pages_.size() > kMostProtectedRanges) registered_pages_.clear();
    const auto [known, is_new] = registered_pages_.try_emplace(allocation.allocated);
    if (is_new) known->second = pages_of_registered(allocation);
    return known->second;
  }
  // The CPU device gives each __managed__ variable whole pages, though the allocation has no red zone.
  return {page_of(allocation.base + getpagesize() - 1),
          page_of(allocation.end() + (allocation.symbol_name ? getpagesize() - 1 : allocation.red_zone_bytes))};
}

void PageProtection::disable() {
  enabled_ = false;
  release_all();
}

void PageProtection::protect_use(const WorkRef& work, const Use& use) {
  // To work out a foreseen use narrows it. One that may set a flag is watched in the whole allocation.
  if (use.launch && ((use.roles & analysis::role::kSignalsHost) != 0 || use.is_partly_known()))
    add(work, use.allocation, use.allocation->base, use.allocation->end(), use.writes());
  else if (use.begin < use.end)
    add(work, use.allocation, use.begin, use.end, use.writes());
  steps_left_ = std::min(steps_left_ + kStepsForEachRange, kMostSteps);
}

void PageProtection::protect_uses(const WorkRef& work) {
  for (const Use& use : work->uses) {
    if (!enabled_ || !can_protect(*use.allocation)) continue;
    if (protects_managed_ || use.allocation->memory != Memory::kManaged) {
      protect_use(work, use);
    } else if (managed_work_.empty() || managed_work_.back() != work) {
      managed_work_.push_back(work);
      has_managed_work_ = true;
    }
  }
}

std::vector<WorkRef> PageProtection::take_managed_work() {
  has_managed_work_ = false;
  return std::exchange(managed_work_, {});
}

void PageProtection::protect_managed_uses(const WorkRef& work) {
  for (const Use& use : work->uses)
    if (enabled_ && use.allocation->memory == Memory::kManaged && can_protect(*use.allocation)) protect_use(work, use);
}

void PageProtection::release_managed() {
  release_if([](const Range& range) { return range.allocation->memory == Memory::kManaged; });
}

void PageProtection::protect_whole(const WorkRef& work, const AllocationRef& allocation) {
  if (enabled_) add(work, allocation, allocation->base, allocation->end(), true);
}

bool PageProtection::is_protected(Address page) const {
  return std::ranges::any_of(ranges_, [&](const Range& range) { return range.begin <= page && page < range.end; });
}

bool PageProtection::watches_whole(const Work& work, const Allocation& allocation) const {
  return work.signals_host && allocation.memory != Memory::kRegistered &&
         !lent_allocations_.contains(allocation.allocated) && std::ranges::any_of(ranges_, [&](const Range& range) {
           return range.work.get() == &work && range.begin <= allocation.base && allocation.end() <= range.end;
         });
}

void PageProtection::reprotect_registered() const {
  Span done;  // a loop leaves many equal ranges
  for (const Range& range : ranges_) {
    if (range.allocation->memory != Memory::kRegistered || (done.begin <= range.begin && range.end <= done.end))
      continue;
    done = {range.begin, range.end};
    reprotect(range.begin, range.end);
  }
}

bool PageProtection::take_step() {
  if (steps_left_ == 0) return false;
  --steps_left_;
  return true;
}

void PageProtection::add(const WorkRef& work, const AllocationRef& allocation, Address begin, Address end,
                         bool denies_reads) {
  const bool is_registered = allocation->memory == Memory::kRegistered;
  const Span own = own_pages(*allocation), used = pages_of({begin, end});
  if (is_registered && (used.begin < own.begin || used.end > own.end))
    report::count(report::Exemption::kRegisteredSharedPage);
  begin = std::max(used.begin, own.begin);
  end = std::min(used.end, own.end);
  if (begin >= end) return;
  // Looking is slow, so it is done ever more seldom.
  if (std::has_single_bit(++added_) && has_io_uring()) {
    report::unchecked(report::Omission::kHostAccesses, "the host's accesses to pinned and managed memory",
                      "the program uses io_uring, which fails on pages that are protected to watch them");
    return disable();
  }
  if (ranges_.size() >= kMostProtectedRanges) make_room();
  const std::optional<uint32_t> slot = published_.add({{begin, end}, is_registered});
  if (!slot) return report::count(report::Exemption::kProtectedRangeLimit);
  if (is_registered) has_new_registered_ = true;
  ranges_.push_back({work, allocation, begin, end, denies_reads, *slot, {}});
  if (denies_reads) return protect_unless_lent(begin, end, PROT_NONE);
  reprotect(begin, end);
}

void PageProtection::make_room() {
  merge_ranges();
  if (ranges_.size() <= kMostProtectedRanges * 7 / 8) return;
  const size_t dropped = ranges_.size() / 2;
  report::count(report::Exemption::kProtectedRangeLimit, dropped);
  release_if([&](const Range& range) { return &range < &ranges_[dropped] && !range.work->signals_host; });
  note_missed_accesses();
}

// A stream's ranges in one allocation become their hull, which lasts as long as the newest of them.
void PageProtection::merge_ranges() {
  using Key = std::tuple<const Allocation*, uint32_t, bool>;
  std::map<Key, std::vector<Range*>> groups;
  for (Range& range : ranges_)
    if (!range.work->signals_host)
      groups[{range.allocation.get(), range.work->epoch.slot, range.denies_reads}].push_back(&range);
  for (const auto& [key, group] : groups) {
    if (group.size() == 1) continue;
    Range& newest = *group.back();
    std::vector<WorkRef> earlier;
    Span hull{newest.begin, newest.end};
    for (const Range* range : group) hull = {std::min(hull.begin, range->begin), std::max(hull.end, range->end)};
    const std::optional<uint32_t> slot = published_.add({hull, newest.allocation->memory == Memory::kRegistered});
    if (!slot) continue;
    for (Range* range : group) {
      std::ranges::move(range->earlier, std::back_inserter(earlier));
      published_.remove(range->slot);
      if (range != &newest) earlier.push_back(std::move(range->work));
    }
    newest.begin = hull.begin;
    newest.end = hull.end;
    newest.slot = *slot;
    newest.earlier = std::move(earlier);
    drop_superseded_work(newest);
  }
  std::erase_if(ranges_, [](const Range& range) { return !range.work; });
}

void PageProtection::reprotect(Address begin, Address end) const {
  for (const bool denies_reads : {false, true}) {
    Address done_begin = 0, done_end = 0;  // a loop leaves many equal ranges
    for (const Range& range : ranges_) {
      const Address from = std::max(begin, range.begin), to = std::min(end, range.end);
      if (range.denies_reads != denies_reads || from >= to || (done_begin <= from && to <= done_end)) continue;
      done_begin = from;
      done_end = to;
      protect_unless_lent(from, to, denies_reads ? PROT_NONE : PROT_READ);
    }
  }
}

void PageProtection::protect_unless_lent(Address begin, Address end, int protection) const {
  for (const Span& lent : lent_) {
    protect_pages(begin, std::min(end, lent.begin), protection);
    begin = std::max(begin, lent.end);
  }
  protect_pages(begin, end, protection);
}

void PageProtection::lend(Span buffer) {
  const Span pages = pages_of(buffer);
  lent_.insert(std::ranges::upper_bound(lent_, pages.begin, {}, &Span::begin), pages);
  for (const Range& range : ranges_) unprotect(std::max(pages.begin, range.begin), std::min(pages.end, range.end));
}

bool PageProtection::lend_until_released(const Allocation& allocation) {
  if (!lent_allocations_.insert(allocation.allocated).second) return false;
  lend({allocation.base, allocation.end()});
  return true;
}

void PageProtection::take_back(Span buffer) {
  const Span pages = pages_of(buffer);
  const auto lent =
      std::ranges::find_if(lent_, [&](Span some) { return some.begin == pages.begin && some.end == pages.end; });
  if (lent != lent_.end()) lent_.erase(lent);
  reprotect(pages.begin, pages.end);
}

void PageProtection::unprotect(Address begin, Address end, bool allow_writes) {
  protect_pages(begin, end, allow_writes ? PROT_READ | PROT_WRITE : PROT_READ);
}

void PageProtection::release_if(absl::FunctionRef<bool(const Range&)> is_over) {
  std::vector<Span> released;
  absl::InlinedVector<uint32_t, 8> slots;
  size_t kept = 0;
  for (Range& range : ranges_) {
    if (is_over(range)) {
      released.push_back({range.begin, range.end});
      slots.push_back(range.slot);
    } else {
      std::swap(ranges_[kept++], range);
    }
  }
  ranges_.resize(kept);
  std::ranges::sort(released, {}, &Span::begin);
  for (auto next = released.begin(); next != released.end();) {
    Span run = *next;
    for (; next != released.end() && next->begin <= run.end; ++next) run.end = std::max(run.end, next->end);
    unprotect(run.begin, run.end);
    reprotect(run.begin, run.end);
  }
  for (const uint32_t slot : slots) published_.remove(slot);
}

void PageProtection::release(const VectorClock& finished) {
  if (ranges_.empty()) return;
  const auto is_finished = [&](const WorkRef& work) { return finished.covers(work->epoch); };
  release_if([&](const Range& range) { return is_finished(range.work); });
  for (Range& range : ranges_)
    range.earlier.erase(range.earlier.begin(), std::ranges::find_if_not(range.earlier, is_finished));
}

void PageProtection::release(const Allocation& allocation) {
  lent_allocations_.erase(allocation.allocated);
  registered_pages_.erase(allocation.allocated);
  std::erase_if(lent_, [&](Span lent) { return allocation.base <= lent.begin && lent.begin < allocation.end(); });
  release_if([&](const Range& range) { return outermost(range.allocation).get() == &allocation; });
}

void PageProtection::release_all() {
  release_if([](const Range&) { return true; });
}

}  // namespace cuvet::check
