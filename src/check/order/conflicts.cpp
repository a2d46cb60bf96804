#include "check/order/conflicts.h"

#include <algorithm>
#include <ranges>

#include "analysis/kernel.h"
#include "check/order/wording.h"
#include "report/exemptions.h"

namespace cuvet::check {
namespace {

// A kernel that never ends must not hold up the checking of all later work. This is more than a few full queues hold,
// so a host that merely runs ahead of the device does not reach it.
constexpr size_t kMostPendingWork = 1 << 16;
constexpr size_t kMostWorkBehindForeseenWaiter = 1 << 10;

bool has_role(const Work& work, analysis::Roles roles) {
  return std::ranges::any_of(work.uses, [&](const Use& use) { return (use.roles & roles) != 0; });
}

bool uses_device_memory(const Work& work) {
  return work.is_sampled ||
         std::ranges::any_of(work.uses, [](const Use& use) { return !use.allocation->host_accessible(); });
}

// A byte that the dependent kernel accesses too early. The producer's reads are over by then, unless it has triggered.
std::optional<Address> find_early_access(const Use& produced, const Use& early) {
  if (produced.allocation != early.allocation || early.is_childs) return {};
  const std::optional<Address> byte = find_overlap(
      early, produced, [&](uint32_t site) { return early.lacks_role(site, analysis::role::kAfterDependency); });
  if (!byte && (produced.writes() || early.writes()) && (produced.is_partly_known() || early.is_partly_known()))
    report::count(report::Exemption::kGpuKernelOrder);
  if (!byte || (!produced.writes() && produced.lacks_role(produced.site_at(*byte), analysis::role::kAfterTrigger)))
    return {};
  return find_race(produced, early) ? byte : std::nullopt;
}

}  // namespace

void ConflictFinder::check_ready_work(const VectorClock& finished) {
  for (; !pending_.empty(); pending_.pop_front()) {
    const WorkRef& work = pending_.front();
    if (work->is_foreseen && holds_up_queue(*work, finished)) return;
    if (!work->uses_known || awaits_later_flag(*work)) {
      if (pending_.size() <= kMostPendingWork) return;
      report::count(report::Exemption::kPendingWorkLimit);
    }
    if (!concurrent_nodes_.empty()) check_against_nodes(*work);
    if (!producers_.empty()) check_against_producers(*work);
    if (!work->only_in_graph) check_against_streams(work);
  }
  history_.prune(finished);
  if (!assumed_waits.empty()) assumed_waits.prune(finished);
}

// A kernel that waits may have been released by one that was submitted after it, whose flags are not known yet.
bool ConflictFinder::awaits_later_flag(const Work& work) const {
  return has_role(work, analysis::role::kWaits) && std::ranges::any_of(pending_, [&](const WorkRef& later) {
           return !later->uses_known && !later->clock.covers(work.epoch) &&
                  (later->kernel->summary.ordering.of_any_site & analysis::role::kPublishes) != 0;
         });
}

// It is not known when a kernel on a GPU ends, so until the host has waited for it, any later work may release it.
bool ConflictFinder::holds_up_queue(Work& work, const VectorClock& finished) const {
  if (!has_role(work, analysis::role::kWaits) || finished.covers(work.epoch)) return false;
  if (pending_.size() <= kMostWorkBehindForeseenWaiter) return true;
  if (std::ranges::all_of(pending_, [&](const WorkRef& later) { return later->clock.covers(work.epoch); }))
    return false;
  // Its other uses cannot be judged yet, but its flags must still order other work.
  report::count(report::Exemption::kGpuKernelOrder);
  work.uses.erase(std::remove_if(work.uses.begin(), work.uses.end(),
                                 [](const Use& use) { return (use.roles & analysis::role::kFlags) == 0; }),
                  work.uses.end());
  return false;
}

void ConflictFinder::follow_flags(const Work& work) {
  const auto assume = [&](const Work& waiter, const Work& signaller) {
    if (report::exempt(report::Exemption::kKernelsSynchronize)) assumed_waits.add(waiter.epoch, signaller.clock);
  };
  for (const Use& use : work.uses)
    history_.visit_unordered(use, work.clock, [&](const WorkRef& earlier, const Use& earlier_use) {
      if (sets_polled_flag(earlier_use, use, false)) assume(work, *earlier);
      if (sets_polled_flag(use, earlier_use, true)) assume(*earlier, work);
    });
  if (!has_role(work, analysis::role::kWaits)) return;
  for (const WorkRef& later : pending_) {
    if (later->only_in_graph || later->clock.covers(work.epoch)) continue;
    for (const Use& later_use : later->uses)
      if (std::ranges::any_of(work.uses, [&](const Use& use) { return sets_polled_flag(later_use, use, true); }))
        assume(work, *later);
  }
}

// A node's later uses of an allocation, and those of the nodes behind it, lack the same dependency as its first.
void ConflictFinder::check_against_nodes(Work& work) {
  const auto concurrent = concurrent_nodes_.extract(&work);
  if (!concurrent) return;
  std::vector<const Allocation*> reported;
  for (const WorkRef& other : concurrent.mapped() | std::views::reverse) {
    if (share_flag(other->uses, work.uses) && report::exempt(report::Exemption::kKernelsSynchronize)) continue;
    for (Use& earlier : other->uses)
      for (Use& later : work.uses) {
        if (earlier.reported || earlier.allocation != later.allocation) continue;
        const std::optional<Address> byte = find_race(earlier, later);
        if (!byte) continue;
        earlier.reported = true;
        if (std::ranges::count(reported, later.allocation.get()) != 0) continue;
        reported.push_back(later.allocation.get());
        report_unordered_nodes({other, &earlier, &later, *byte}, work);
      }
  }
}

void ConflictFinder::check_against_producers(const Work& work) {
  const auto producers = producers_.extract(&work);
  if (!producers) return;
  for (const WorkRef& producer : producers.mapped()) {
    if (producer->is_sampled || work.is_sampled) report::count(report::Exemption::kSampledAccesses);
    if (share_flag(producer->uses, work.uses) && report::exempt(report::Exemption::kKernelsSynchronize)) continue;
    std::optional<Conflict> conflict;
    for (const Use& produced : producer->uses)
      for (const Use& early : work.uses)
        if (const std::optional<Address> byte = conflict ? std::nullopt : find_early_access(produced, early))
          conflict = Conflict{producer, &produced, &early, *byte};
    if (conflict) report_early_dependent(*conflict, work);
  }
}

// The newest conflict comes first, since the wait that it lacks may order the older ones too.
void ConflictFinder::check_against_streams(const WorkRef& work) {
  has_seen_flags_ = has_seen_flags_ || has_role(*work, analysis::role::kFlags);
  if (has_seen_flags_) follow_flags(*work);
  VectorClock before = work->clock;
  assumed_waits.extend(before);
  count_sampling(*work, before);
  for (;;) {
    std::optional<Conflict> newest;
    for (const Use& use : work->uses)
      history_.visit_unordered(use, before, [&](const WorkRef& earlier, const Use& earlier_use) {
        if (newest && earlier->number <= newest->earlier->number) return;
        // cudaFree asks only that the accesses be over.
        if (earlier_use.kind == Use::Kind::kAllocate && use.kind == Use::Kind::kFree &&
            work->stream.kind == StreamName::Kind::kNone)
          return;
        // A CUDA-aware MPI may have made such a call wait, with CU_POINTER_ATTRIBUTE_SYNC_MEMOPS.
        if (earlier->looks_synchronous && work->stream.kind == StreamName::Kind::kNone && use.kind != Use::Kind::kFree)
          return;
        const std::optional<Address> byte = find_race(earlier_use, use);
        if (!byte) return;
        // Through a flag, earlier work can wait for later work.
        VectorClock before_earlier = earlier->clock;
        assumed_waits.extend(before_earlier);
        if (!before_earlier.covers(work->epoch)) newest = Conflict{earlier, &earlier_use, &use, *byte};
      });
    if (!newest) break;
    report_unordered(*newest, *work);
    assumed_waits.add(work->epoch, newest->earlier->clock);
    assumed_waits.extend(before);
  }
  if (std::ranges::any_of(work->uses, [&](const Use& use) { return history_.may_have_dropped_conflict(use, before); }))
    report::count(report::Exemption::kAccessHistoryLimit);
  history_.add(work);
}

void ConflictFinder::count_sampling(const Work& work, const VectorClock& before) {
  if (!before.covers(sampled_) && uses_device_memory(work)) {
    report::count(report::Exemption::kSampledAccesses);
    sampled_ = {};
  }
  if (work.is_sampled) sampled_.join(work.epoch);
}

void ConflictFinder::forget(const Allocation& allocation) {
  // Work in the queue must still be compared with the allocation's history.
  if (pending_.empty()) history_.forget(allocation);
}

void ConflictFinder::clear() {
  history_.clear();
  pending_.clear();
  concurrent_nodes_.clear();
  producers_.clear();
}

}  // namespace cuvet::check
