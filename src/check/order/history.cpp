// A stream's uses are in order, so a search goes back from the newest and stops at the first that happens before.
#include "check/order/history.h"

#include <algorithm>
#include <span>

namespace cuvet::check {
namespace {

constexpr size_t kMostUsesInSlot = 512, kUsesComparedForRepeats = 8, kLeastAddedBeforePruning = 256;
// A kernel with a scattered pattern has a range for each element.
constexpr size_t kManyRanges = 256, kMostRangesInSlot = 1 << 20;

// A pool hands out the same addresses again, so its parts have one history.
const Allocation* segment_of(const Use& use) {
  const Allocation* allocation = use.allocation.get();
  while (allocation->parent) allocation = allocation->parent.get();
  return allocation;
}

}  // namespace

void AccessHistory::visit_unordered(const Use& use, const VectorClock& ordered_before,
                                    absl::FunctionRef<void(const WorkRef&, const Use&)> visit) const {
  const auto allocation = allocations_.find(segment_of(use));
  if (allocation == allocations_.end()) return;
  for (const SlotHistory& slot : allocation->second)
    for (auto entry = slot.entries.rbegin(); entry != slot.entries.rend() && !ordered_before.covers(entry->work->epoch);
         ++entry)
      visit(entry->work, *entry->use);
}

bool AccessHistory::may_have_dropped_conflict(const Use& use, const VectorClock& ordered_before) const {
  const auto may_conflict = [&](const Dropped& dropped) {
    return !ordered_before.covers(dropped.last) && dropped.begin < use.end && use.begin < dropped.end;
  };
  const auto allocation = allocations_.find(segment_of(use));
  return allocation != allocations_.end() && std::ranges::any_of(allocation->second, [&](const SlotHistory& slot) {
           return may_conflict(slot.writes) || (use.writes() && may_conflict(slot.reads));
         });
}

// A few wide uses stay, such as the fill of a whole allocation, since with them the hull would cover everything.
void AccessHistory::SlotHistory::drop_oldest(size_t count) {
  constexpr size_t kMostWideUses = 16, kWideFraction = 16;
  size_t kept = 0;
  for (Entry& entry : std::span(entries).first(count)) {
    const Use& use = *entry.use;
    if (kept < kMostWideUses && use.touches.size() <= kManyRanges &&
        use.end - use.begin > segment_of(use)->size_bytes / kWideFraction) {
      std::swap(entries[kept++], entry);
      continue;
    }
    Dropped& dropped = use.writes() ? writes : reads;
    dropped.last = {number, std::max(dropped.last.count, entry.work->epoch.count)};
    dropped.begin = std::min(dropped.begin, use.begin);
    dropped.end = std::max(dropped.end, use.end);
  }
  entries.erase(entries.begin() + static_cast<ptrdiff_t>(kept), entries.begin() + static_cast<ptrdiff_t>(count));
}

void AccessHistory::add(const WorkRef& work) {
  for (const Use& use : work->uses) {
    // Whatever comes after a free is a use after free, in any order.
    if (use.kind == Use::Kind::kFree) {
      forget(*use.allocation);
      continue;
    }
    auto& slots = allocations_[segment_of(use)];
    const auto known = std::ranges::find(slots, work->epoch.slot, &SlotHistory::number);
    SlotHistory& slot = known == slots.end() ? slots.emplace_back(SlotHistory{work->epoch.slot}) : *known;
    std::vector<Entry>& entries = slot.entries;
    const auto recent = entries.end() - std::min(entries.size(), kUsesComparedForRepeats);
    entries.erase(
        std::remove_if(recent, entries.end(), [&](const Entry& entry) { return supersedes(use, *entry.use); }),
        entries.end());
    if (entries.size() == kMostUsesInSlot) slot.drop_oldest(kMostUsesInSlot / 4);
    if (size_t ranges = use.touches.size(); ranges > kManyRanges) {
      const auto too_old = [&](const Entry& entry) {
        return (ranges += entry.use->touches.size()) > kMostRangesInSlot;
      };
      slot.drop_oldest(entries.rend() - std::find_if(entries.rbegin(), entries.rend(), too_old));
    }
    entries.push_back({work, &use});
    ++added_;
  }
}

void AccessHistory::prune(const VectorClock& finished) {
  if (added_ < std::max(kept_, kLeastAddedBeforePruning)) return;
  added_ = kept_ = 0;
  for (auto allocation = allocations_.begin(); allocation != allocations_.end();) {
    const size_t kept_before = kept_;
    for (SlotHistory& slot : allocation->second) {
      std::erase_if(slot.entries, [&](const Entry& entry) { return finished.covers(entry.work->epoch); });
      kept_ += slot.entries.size();
    }
    if (kept_ == kept_before)
      allocations_.erase(allocation++);
    else
      ++allocation;
  }
}

}  // namespace cuvet::check
