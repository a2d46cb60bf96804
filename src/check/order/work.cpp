// Compares the bytes of two uses, each a call's footprint or a kernel's list of ranges.
#include "check/order/work.h"

#include <algorithm>
#include <map>

#include "check/order/foreseen.h"
#include "report/exemptions.h"

namespace cuvet::check {
namespace {

using device::Touch;

auto first_touch_after(const std::vector<Touch>& touches, Address address) {
  return std::ranges::upper_bound(touches, address, {}, &Touch::end);
}

const analysis::Pattern* pattern_at(const Use& foreseen, Address byte) {
  const std::vector<analysis::Pattern>& patterns = foreseen.forecast().patterns;
  const auto found = std::ranges::find_if(
      patterns, [&](const analysis::Pattern& pattern) { return pattern.first_in(byte, byte + 1).has_value(); });
  return found == patterns.end() ? nullptr : &*found;
}

bool covers_allocation(const Use& use) {
  const Allocation& allocation = *use.allocation;
  const auto covers = [&](Address begin, Address end) { return begin <= allocation.base && allocation.end() <= end; };
  if (!use.launch) return use.is_calls() && use.footprint.contiguous() && covers(use.begin, use.end);
  return std::ranges::any_of(use.forecast().patterns, [&](const analysis::Pattern& pattern) {
    return covers(pattern.address, pattern.address + pattern.width_bytes);
  });
}

std::optional<Address> first_foreseen_in(const Use& use, Address from, Address to) {
  std::optional<Address> lowest;
  for (const analysis::Pattern& pattern : use.forecast().patterns)
    if (const auto byte = pattern.first_in(from, lowest.value_or(to))) lowest = byte;
  const bool is_whole = from <= use.allocation->base && use.allocation->end() <= to;
  return !lowest && is_whole && use.unplaced_site() != ptx::kNone ? from : lowest;
}

std::optional<Address> find_foreseen_overlap(const Use& foreseen, const Use& other,
                                             absl::FunctionRef<bool(uint32_t)> counts) {
  for (const analysis::Pattern& pattern : foreseen.forecast().patterns)
    if (const auto byte = find_shared_byte(pattern, other); byte && counts(pattern.site)) return byte;
  if (const uint32_t site = foreseen.unplaced_site(); site != ptx::kNone && covers_allocation(other) && counts(site))
    return foreseen.allocation->base;
  return {};
}

void append_touch(Use& use, Touch touch) {
  if (use.touches.empty()) use.begin = use.end = touch.begin;
  touch.begin = std::max<Address>(touch.begin, use.end);
  if (touch.begin >= touch.end) return;
  use.end = touch.end;
  if (!use.touches.empty() && use.touches.back().end == touch.begin && use.touches.back().site == touch.site)
    use.touches.back().end = touch.end;
  else
    use.touches.push_back(touch);
}

}  // namespace

Use Use::of(AllocationRef allocation, Kind kind, Address address, const Footprint& footprint) {
  const Span hull = footprint.hull();
  return {std::move(allocation), kind, address + hull.begin, address + hull.end, address, footprint};
}

Use::Kind Use::kind_of(analysis::Access access) {
  if (access == analysis::Access::kAtomic) return Kind::kAtomic;
  return access == analysis::Access::kStore ? Kind::kWrite : Kind::kRead;
}

const analysis::Forecast& Use::forecast() const {
  const analysis::Forecast& found = launch->forecast(subject);
  if (found.is_complete) {
    begin = std::clamp<Address>(found.begin, allocation->base, allocation->end());
    end = std::clamp<Address>(found.end, begin, allocation->end());
  }
  return found;
}

bool Use::is_partly_known() const { return launch && !forecast().is_complete; }

// Any other pointer may have been shifted into the allocation from one beside it.
uint32_t Use::unplaced_site() const {
  return launch && (address == allocation->base || allocation->parent) ? forecast().unplaced_site : ptx::kNone;
}

bool Use::is_unplaced_at(Address byte) const { return launch && !pattern_at(*this, byte); }

std::optional<Address> Use::first_in(Address from, Address to) const {
  from = std::max(from, begin);
  to = std::min(to, end);
  if (from >= to) return {};
  if (launch) return first_foreseen_in(*this, from, to);
  if (touches.empty()) return overlap(from, bytes(to - from), address, footprint) ? std::optional(from) : std::nullopt;
  const auto touch = first_touch_after(touches, from);
  return touch != touches.end() && touch->begin < to ? std::optional(std::max<Address>(from, touch->begin))
                                                     : std::nullopt;
}

uint32_t Use::site_at(Address byte) const {
  if (launch) {
    const analysis::Pattern* pattern = pattern_at(*this, byte);
    return pattern ? pattern->site : unplaced_site();
  }
  const auto touch = first_touch_after(touches, byte);
  return touch == touches.end() ? ptx::kNone : touch->site;
}

// Only stores keep a site for each byte: the device may note one site for all the loads and atomics of a cache line.
bool Use::may_have_role(uint32_t site, analysis::Roles wanted) const {
  return kind == Kind::kWrite ? !lacks_role(site, wanted) : (roles & wanted) != 0;
}

bool Use::lacks_role(uint32_t site, analysis::Roles unwanted) const {
  if ((roles & unwanted) == 0) return true;
  const std::vector<analysis::Roles>& of_site = kernel->summary.ordering.of_site;
  return has_exact_sites && site < of_site.size() && (of_site[site] & unwanted) == 0;
}

std::optional<Address> find_overlap(const Use& listed, const Use& other, absl::FunctionRef<bool(uint32_t)> counts) {
  if (listed.launch) return find_foreseen_overlap(listed, other, counts);
  for (auto touch = first_touch_after(listed.touches, other.begin);
       touch != listed.touches.end() && touch->begin < other.end; ++touch)
    if (const auto byte = other.first_in(touch->begin, touch->end); byte && counts(touch->site)) return byte;
  return {};
}

std::optional<Address> find_conflict(const Use& a, const Use& b) {
  const bool commute = a.kind == b.kind && (a.kind == Use::Kind::kRead || a.kind == Use::Kind::kAtomic);
  if (commute || a.end <= b.begin || b.end <= a.begin) return {};
  if (a.is_calls() && b.is_calls())
    return overlap(a.address, a.footprint, b.address, b.footprint) ? std::optional(std::max(a.begin, b.begin))
                                                                   : std::nullopt;
  const auto byte = find_overlap(a.is_calls() ? b : a, a.is_calls() ? a : b, [](uint32_t) { return true; });
  if (!byte && (a.is_partly_known() || b.is_partly_known())) report::count(report::Exemption::kGpuKernelOrder);
  return byte;
}

bool supersedes(const Use& newer, const Use& older) {
  if (newer.launch) return older.launch && newer.subject == older.subject && newer.launch->repeats(*older.launch);
  const bool as_strong = (newer.kind == older.kind || newer.kind == Use::Kind::kWrite) &&
                         (older.roles & ~newer.roles & analysis::role::kFlags) == 0;
  const bool solid = newer.touches.empty() ? newer.footprint.contiguous() : newer.touches.size() == 1;
  const auto same_bytes = [](const Touch& a, const Touch& b) { return a.begin == b.begin && a.end == b.end; };
  return as_strong && newer.begin <= older.begin && older.end <= newer.end &&
         (solid || (!newer.touches.empty() && std::ranges::equal(newer.touches, older.touches, same_bytes)));
}

std::vector<Use> uses_of_touches(std::vector<Touch> touches, const std::shared_ptr<const analysis::Kernel>& kernel,
                                 absl::FunctionRef<AllocationRef(Address)> find) {
  std::ranges::sort(touches, {}, [](const Touch& touch) { return std::pair(touch.begin, touch.site); });
  std::map<std::pair<Address, Use::Kind>, Use> by_allocation;
  AllocationRef allocation;
  for (Touch touch : touches) {
    if (!allocation || !allocation->holds(touch.begin)) allocation = find(touch.begin);
    if (!allocation || !allocation->holds(touch.begin)) continue;
    touch.end = std::min<Address>(touch.end, allocation->end());
    const Use::Kind kind = Use::kind_of(touch.access);
    Use& use = by_allocation[{allocation->base, kind}];
    if (!use.allocation)
      use = {.allocation = allocation,
             .kind = kind,
             .kernel = kernel,
             .has_exact_sites = touches.size() <= Touch::kMostWithOwnSites};
    append_touch(use, touch);
  }
  std::vector<Use> uses;
  uses.reserve(by_allocation.size());
  for (auto& [key, use] : by_allocation)
    if (!use.touches.empty()) uses.push_back(std::move(use));
  return uses;
}

}  // namespace cuvet::check
