#include "check/order/flags.h"

#include <algorithm>
#include <cstring>

#include "analysis/kernel.h"
#include "report/exemptions.h"

namespace cuvet::check {
namespace {

namespace role = analysis::role;

// A larger copy or fill moves data.
constexpr size_t kLargestFlagBytes = 64;
// Beyond this many, the waits of one slot are merged, which orders a little more than they would apart.
constexpr size_t kMostSeparateWaits = 64;

RootRoles resolve_root(const analysis::Root& root, std::span<const std::byte> parameters,
                       const Allocations& allocations) {
  using Kind = analysis::Root::Kind;
  if (root.kind != Kind::kParameter || root.index + sizeof(Address) > parameters.size())
    return {.is_variable = root.kind == Kind::kModuleVariable};
  Address address = 0;
  std::memcpy(&address, &parameters[root.index], sizeof address);
  // A pointer outside every allocation has been shifted, and may lead anywhere.
  const AllocationRef allocation = outermost(allocations.find(address));
  return {allocation && allocation->holds(address) ? allocation : nullptr};
}

bool is_null_parameter(const analysis::Root& root, std::span<const std::byte> parameters) {
  return root.kind == analysis::Root::Kind::kParameter && root.index + sizeof(Address) <= parameters.size() &&
         std::ranges::count(parameters.subspan(root.index, sizeof(Address)), std::byte{0}) == sizeof(Address);
}

bool may_be_flag(const Use& call) {
  return call.is_calls() && call.end - call.begin <= kLargestFlagBytes &&
         (call.kind == Use::Kind::kRead || call.kind == Use::Kind::kWrite);
}

// A flag may be among the bytes that are not known.
bool overlaps_in_role(const Use& listed, analysis::Roles roles, const Use& other) {
  return (listed.roles & roles) != 0 &&
         (listed.is_partly_known() || other.is_partly_known() ||
          find_overlap(listed, other, [&](uint32_t site) { return listed.may_have_role(site, roles); }));
}

bool may_meet(const RootRoles& a, const RootRoles& b) {
  if (a.allocation) return b.may_reach(*a.allocation);
  return !b.allocation || a.may_reach(*b.allocation);
}

}  // namespace

bool RootRoles::may_reach(const Allocation& other) const {
  if (allocation) return allocation->holds(other.base);
  return !is_variable || other.symbol_name;
}

std::vector<RootRoles> find_root_roles(const analysis::Kernel& kernel, std::span<const std::byte> parameters,
                                       const Allocations& allocations) {
  const analysis::Ordering& ordering = kernel.summary.ordering;
  std::vector<RootRoles> roots;
  for (const uint32_t index : ordering.distinct_sites) {
    const analysis::Site& site = kernel.sites[index];
    for (const analysis::Root& root : site.candidates.empty() ? std::span(&site.root, 1) : std::span(site.candidates)) {
      if (is_null_parameter(root, parameters)) continue;
      RootRoles& added = roots.emplace_back(resolve_root(root, parameters, allocations));
      added.access = site.access;
      added.roles = ordering.of_site[index];
    }
  }
  if (ordering.has_unseen_flags) roots.push_back({.roles = role::kFlags});
  return roots;
}

void give_roles(std::span<Use> uses, std::span<const RootRoles> roots) {
  for (Use& use : uses)
    for (const RootRoles& root : roots) {
      // The device may list an atomic's bytes as read, or a scoped load's and store's as updated.
      const bool is_same_kind = use.kind == Use::Kind::kAtomic || root.access == analysis::Access::kAtomic ||
                                use.writes() == (root.access == analysis::Access::kStore);
      if (is_same_kind && root.may_reach(*use.allocation)) use.roles |= root.roles;
    }
}

bool sets_polled_flag(const Use& writer, const Use& reader, bool writer_came_later) {
  if (writer.allocation != reader.allocation || !writer.writes()) return false;
  if (reader.is_calls())
    return !writer_came_later && !reader.writes() && may_be_flag(reader) &&
           overlaps_in_role(writer, role::kSignalsHost, reader);
  if ((reader.roles & role::kPolls) == 0) return false;
  if (!writer.is_calls()) return overlaps_in_role(writer, role::kPublishes, reader);
  // A fill that comes first is more likely to clear a flag than to set it, unless the kernel waits for it.
  return may_be_flag(writer) && (writer_came_later || ((reader.roles & role::kWaits) != 0 && !reader.writes())) &&
         (reader.is_partly_known() || find_overlap(reader, writer, [](uint32_t) { return true; }));
}

bool share_flag(std::span<const Use> one, std::span<const Use> other) {
  return std::ranges::any_of(one, [&](const Use& a) {
    return (a.roles & role::kFlags) != 0 && std::ranges::any_of(other, [&](const Use& b) {
             return sets_polled_flag(a, b, false) || sets_polled_flag(b, a, true);
           });
  });
}

std::optional<Address> find_race(const Use& a, const Use& b) {
  const std::optional<Address> byte = find_conflict(a, b);
  if (!byte) return {};
  const auto is_meant = [&](const Use& strong, const Use& other) {
    return strong.may_have_role(strong.site_at(*byte), role::kStrong) &&
           other.may_have_role(other.site_at(*byte), role::kStrong | role::kPublishes);
  };
  if ((is_meant(a, b) || is_meant(b, a)) && report::exempt(report::Exemption::kKernelsSynchronize)) return {};
  return byte;
}

void AssumedWaits::add(Epoch waiter, const VectorClock& clock) {
  for (auto wait = waits_.rbegin(); wait != waits_.rend(); ++wait) {
    if (wait->waiter.slot != waiter.slot || (wait->waiter.count != waiter.count && waits_.size() < kMostSeparateWaits))
      continue;
    wait->waiter.count = std::min(wait->waiter.count, waiter.count);
    return wait->clock.join(clock);
  }
  waits_.push_back({waiter, clock});
}

void AssumedWaits::extend(VectorClock& clock) const {
  for (bool grew = true; grew;) {
    grew = false;
    for (const Wait& wait : waits_) {
      if (!clock.covers(wait.waiter) || clock.covers(wait.clock)) continue;
      clock.join(wait.clock);
      grew = true;
    }
  }
}

void AssumedWaits::prune(const VectorClock& finished) {
  std::erase_if(waits_, [&](const Wait& wait) { return finished.covers(wait.clock); });
}

void FlagUsers::add(const Work& kernel, std::span<const RootRoles> roots, const VectorClock& finished,
                    AssumedWaits& waits) {
  constexpr size_t kMostUsers = 256;
  const bool is_seen = !kernel.uses_known;
  for (const RootRoles& root : roots) {
    if ((root.roles & (role::kPublishes | role::kPolls)) == 0) continue;
    std::erase_if(users_, [&](const User& user) { return finished.covers(user.last); });
    User* same = nullptr;
    for (User& user : users_) {
      const bool is_same_use = user.root.allocation == root.allocation && user.root.roles == root.roles &&
                               user.root.is_variable == root.is_variable && user.is_seen == is_seen;
      if (user.last.slot == kernel.epoch.slot && (is_same_use || (!same && users_.size() >= kMostUsers))) same = &user;
      if ((is_seen && user.is_seen) || kernel.clock.covers(user.last) || !may_meet(root, user.root)) continue;
      const bool polls = (root.roles & role::kPolls) != 0 && (user.root.roles & role::kPublishes) != 0;
      const bool is_polled = (root.roles & role::kPublishes) != 0 && (user.root.roles & role::kPolls) != 0;
      if (!(polls || is_polled) || !report::exempt(report::Exemption::kUnseenFlags)) continue;
      if (polls) waits.add(kernel.epoch, user.clock);
      if (is_polled) waits.add(user.first, kernel.clock);
    }
    if (!same) same = &users_.emplace_back(User{root, is_seen, kernel.epoch});
    // Once there are too many, one entry stands for several flags.
    if (same->root.allocation != root.allocation || same->root.is_variable != root.is_variable)
      same->root = {.roles = same->root.roles};
    same->root.roles |= root.roles;
    same->is_seen = same->is_seen && is_seen;
    same->last = kernel.epoch;
    same->clock = kernel.clock;
  }
}

}  // namespace cuvet::check
