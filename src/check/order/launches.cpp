#include "check/order/launches.h"

#include <algorithm>
#include <cstring>
#include <iterator>
#include <utility>

#include "analysis/kernel.h"
#include "check/order/foreseen.h"
#include "check/state/state.h"
#include "host/mapping.h"
#include "report/exemptions.h"

namespace cuvet::check {
namespace {

constexpr size_t kMostBlockers = 1024;

// Of the call that this thread is in.
[[gnu::tls_model("initial-exec")]] constinit thread_local const LaunchAttributes* current_attributes = nullptr;

bool has_site_in_role(const analysis::Kernel& kernel, analysis::Roles roles) {
  return (kernel.summary.ordering.of_any_site & roles) != 0 || kernel.summary.ordering.has_unseen_flags;
}

using ParameterBlock = absl::InlinedVector<std::byte, 256>;

// The pointers among the arguments, in their places in the parameter block. Empty if they are not given one by one.
ParameterBlock pointer_arguments(const analysis::Kernel& kernel) {
  if (!current_attributes || !current_attributes->arguments) return {};
  const std::vector<uint32_t>& offsets = kernel.parameter_offsets;
  ParameterBlock block(kernel.parameter_bytes);
  for (const analysis::PointerParameter& pointer : kernel.pointer_parameters) {
    const size_t index = std::ranges::upper_bound(offsets, pointer.offset) - offsets.begin() - 1;
    const auto* argument = static_cast<const std::byte*>(current_attributes->arguments[index]);
    if (!argument) return {};
    std::memcpy(&block[pointer.offset], argument + (pointer.offset - offsets[index]), sizeof(Address));
  }
  return block;
}

bool has_host_arguments(const analysis::Kernel& kernel, std::span<const std::byte> block,
                        const Allocations& allocations) {
  return !block.empty() &&
         std::ranges::any_of(kernel.pointer_parameters, [&](const analysis::PointerParameter& pointer) {
           Address address = 0;
           std::memcpy(&address, &block[pointer.offset], sizeof address);
           const AllocationRef allocation = allocations.find(address);
           return allocation && allocation->host_accessible();
         });
}

// Whether some site with all of `roles` may access memory that the host can.
bool reaches_host(const Timeline& timeline, const analysis::Kernel* kernel, std::span<const RootRoles> roots,
                  analysis::Roles roles) {
  return std::ranges::any_of(roots, [&](const RootRoles& root) {
    if ((root.roles & roles) != roles) return false;
    if (root.allocation) return root.allocation->host_accessible() || root.allocation->memory == Memory::kMapped;
    if (!kernel || std::ranges::any_of(kernel->module->variables, &ptx::Variable::managed)) return true;
    return !root.is_variable &&
           (timeline.state.allocations.has_had_host_memory() || timeline.back_end.reaches_pageable_memory());
  });
}

bool waits_for_host(const Timeline& timeline, const analysis::Kernel* kernel, std::span<const RootRoles> roots) {
  return reaches_host(timeline, kernel, roots, analysis::role::kWaits | analysis::role::kSharedWithHost);
}

void add_allocations_pointed_at(const Timeline& timeline, std::span<const std::byte> words,
                                std::vector<AllocationRef>& found) {
  for (size_t offset = 0; offset + sizeof(Address) <= words.size(); offset += sizeof(Address)) {
    Address address = 0;
    std::memcpy(&address, &words[offset], sizeof address);
    const AllocationRef allocation = timeline.state.allocations.find(address);
    if (allocation && timeline.pages.can_protect(*allocation) && std::ranges::find(found, allocation) == found.end())
      found.push_back(allocation);
  }
}

// What the parameters point at, and what the first words of those allocations do, as in a managed struct of arrays.
std::vector<AllocationRef> protectable_allocations_in_reach(const Timeline& timeline,
                                                            std::span<const std::byte> parameters) {
  std::vector<AllocationRef> found;
  add_allocations_pointed_at(timeline, parameters, found);
  for (size_t index = 0, direct = found.size(); index < direct; ++index) {
    if (timeline.state.initialization.is_new_to_host(*found[index])) continue;
    std::byte head[256];
    const size_t size_bytes = std::min(sizeof head, found[index]->size_bytes);
    if (host::peek(found[index]->base, head, size_bytes))
      add_allocations_pointed_at(timeline, {head, size_bytes}, found);
  }
  return found;
}

}  // namespace

LaunchOrder::Scope::Scope(LaunchOrder& owner, Api api, Stream stream, const LaunchAttributes& attributes)
    : owner_(owner), api_(api), stream_(stream), attributes_(attributes) {
  current_attributes = &attributes_;
  if (!attributes.overlaps_previous && !attributes.programmatic_event && !attributes.launch_completion_event) return;
  Timeline& timeline = owner.timeline_;
  const StreamKey key = timeline.key(api, stream);
  const auto lock = timeline.lock_if_enabled();
  if (!lock) return;
  StreamClocks::StreamState& state = timeline.clocks.find(key);
  if (state.is_capturing()) report::count(report::Exemption::kDependentLaunchInGraph);
  // Either event can occur while the kernel runs, so it stands for the work before the kernel.
  for (const Event event : {attributes.programmatic_event, attributes.launch_completion_event})
    if (event) timeline.clocks.record_event(event, state);
}

LaunchOrder::Scope::~Scope() {
  current_attributes = nullptr;
  owner_.protect_registered_pages(api_, stream_);
}

void LaunchOrder::add_unseen_kernel(Api api, Stream stream, const KernelRef& kernel) {
  if (!timeline_.is_enabled()) return;
  add_unseen(timeline_.key(api, stream), kernel, kernel ? pointer_arguments(*kernel) : ParameterBlock());
}

void LaunchOrder::add_unseen(const StreamKey& key, const KernelRef& kernel, std::span<const std::byte> arguments) {
  const bool given_host_memory = kernel && has_host_arguments(*kernel, arguments, timeline_.state.allocations);
  const bool is_on_gpu = !timeline_.back_end.capabilities().records_kernel_accesses;
  std::vector<RootRoles> roots;
  if (!kernel)
    roots.push_back({.roles = analysis::role::kFlags});
  else if (has_site_in_role(*kernel, analysis::role::kPublishes | analysis::role::kPolls))
    roots = find_root_roles(*kernel, arguments, timeline_.state.allocations);
  const bool uses_host_flag = reaches_host(timeline_, kernel.get(), roots, analysis::role::kSignalsHost) ||
                              waits_for_host(timeline_, kernel.get(), roots);
  const auto lock = timeline_.lock_if_enabled();
  if (!lock) return;
  StreamClocks::StreamState& state = timeline_.clocks.find(key);
  if (state.is_capturing()) {
    state.capture->signals_host |= uses_host_flag && is_on_gpu;
    return;
  }
  auto work = std::make_shared<Work>();
  work->kernel = kernel;
  work->is_on_gpu = is_on_gpu;
  work->has_host_arguments = given_host_memory;
  submit_kernel(state, work, roots);
  has_unseen_blocker_ |= !kernel || has_site_in_role(*kernel, analysis::role::kWaits);
  if (uses_host_flag && report::exempt(report::Exemption::kUnseenFlags)) {
    timeline_.clocks.host_waits_for(work->clock);
    timeline_.unprotect_finished_work();
  }
}

void LaunchOrder::add_foreseen_kernel(Api api, Stream stream, const std::shared_ptr<ForeseenLaunch>& launch) {
  if (timeline_.is_enabled()) add_foreseen(timeline_.key(api, stream), launch, host::Stack::capture());
}

void LaunchOrder::add_foreseen(const StreamKey& key, const std::shared_ptr<ForeseenLaunch>& launch, host::Stack stack) {
  const KernelRef& kernel = launch->kernel();
  const Allocations& allocations = timeline_.state.allocations;
  ForeseenUses found = uses_of_launch(launch, allocations);
  const std::vector<RootRoles> roots = find_root_roles(*kernel, launch->parameters(), allocations);
  const bool signals_host = reaches_host(timeline_, kernel.get(), roots, analysis::role::kSignalsHost);
  // A flag that is in none of its uses could order any of them.
  const bool may_hide_flag = !found.are_all && std::ranges::any_of(roots, [](const RootRoles& root) {
    return !root.allocation && (root.roles & (analysis::role::kPublishes | analysis::role::kPolls)) != 0;
  });
  if (may_hide_flag || waits_for_host(timeline_, kernel.get(), roots))
    return add_unseen(key, kernel, launch->parameters());
  give_roles(found.uses, roots);
  const auto work = std::make_shared<Work>(Work{.kernel = kernel,
                                                .stack = stack,
                                                .shape = launch->shape(),
                                                .uses_known = false,
                                                .signals_host = signals_host,
                                                .is_foreseen = true,
                                                .is_on_gpu = !found.are_all});
  for (const Use& use : found.uses) {
    if (!use.allocation->host_accessible()) continue;
    work->has_host_arguments = true;
    if (!timeline_.pages.can_protect(*use.allocation)) report::count(report::Exemption::kGpuManagedMemory);
  }
  const auto lock = timeline_.lock_if_enabled();
  if (!lock) return;
  submit_kernel(timeline_.clocks.find(key), work, roots);
  has_unseen_blocker_ |= has_site_in_role(*kernel, analysis::role::kWaits);
  work->uses.assign(std::make_move_iterator(found.uses.begin()), std::make_move_iterator(found.uses.end()));
  work->uses_known = true;
  if (work->has_host_arguments && !timeline_.clocks.host().covers(work->epoch)) {
    timeline_.pages.protect_uses(work);
    assume_unwatched_signal(*work, work->uses);
  }
  timeline_.conflicts.check_ready_work(timeline_.clocks.host());
}

void LaunchOrder::add_graph_kernels(Api api, Stream stream, void* executable, const GraphKernels& kernels) {
  if (!timeline_.is_enabled() || timeline_.back_end.is_capturing(stream)) return;
  const StreamKey key = timeline_.key(api, stream);
  const std::shared_ptr<GraphOrder::Kernels> known = graphs_.kernels_of(executable);
  const host::Stack stack = host::Stack::capture();
  size_t added = 0;
  for (const auto& [node, launch] : kernels.by_node) {
    if (!known || !known->sure_to_run.contains(node)) continue;
    add_foreseen(key, launch, stack);
    ++added;
  }
  if (!known || !known->are_all || added != known->sure_to_run.size()) {
    const auto lock = timeline_.lock_if_enabled();
    if (lock) timeline_.add(timeline_.clocks.find(key), std::make_shared<Work>(Work{.is_on_gpu = true}));
  }
  if (!known) return report::count(report::Exemption::kGraphNodeLimit);
  graphs_.nodes.compare(std::exchange(known->uncompared, {}), [&](void* node) -> WorkRef {
    const auto entry = std::ranges::find_if(kernels.by_node, [&](const auto& one) { return one.first == node; });
    if (entry == kernels.by_node.end()) return nullptr;
    const ForeseenLaunch& launch = *entry->second;
    ForeseenUses found = uses_of_launch(entry->second, timeline_.state.allocations);
    give_roles(found.uses, find_root_roles(*launch.kernel(), launch.parameters(), timeline_.state.allocations));
    return std::make_shared<Work>(Work{.kernel = launch.kernel(),
                                       .shape = launch.shape(),
                                       .uses = {found.uses.begin(), found.uses.end()},
                                       .is_on_gpu = !found.are_all});
  });
}

WorkRef LaunchOrder::add_kernel(Stream stream, const KernelRef& kernel, const device::LaunchShape& shape,
                                std::span<const std::byte> parameters, host::Stack stack) {
  if (!timeline_.is_enabled()) return nullptr;
  const StreamKey key = timeline_.key(Api::kRuntime, stream);
  std::vector<AllocationRef> allocations = protectable_allocations_in_reach(timeline_, parameters);
  auto work = std::make_shared<Work>(Work{.kernel = kernel, .stack = stack, .shape = shape, .uses_known = false});
  if (kernel->summary.ordering.of_any_site != 0) work->parameters.assign(parameters.begin(), parameters.end());
  std::vector<RootRoles> roots;
  if (has_site_in_role(*kernel, analysis::role::kPublishes | analysis::role::kPolls))
    roots = find_root_roles(*kernel, parameters, timeline_.state.allocations);
  work->signals_host = reaches_host(timeline_, kernel.get(), roots, analysis::role::kSignalsHost);
  const bool waits = has_site_in_role(*kernel, analysis::role::kWaits);

  const auto lock = timeline_.lock_if_enabled();
  if (!lock) return nullptr;
  graphs_.nodes.attach_kernel(work);
  submit_kernel(timeline_.clocks.find(key), work, roots);
  if (waits) note_blocker(work);
  // A host thread that faults cannot wait to learn the accesses of a kernel that is waiting for it.
  if ((waits_for_host(timeline_, kernel.get(), roots) || (work->signals_host && waits)) &&
      report::exempt(report::Exemption::kKernelSignalsHost)) {
    timeline_.clocks.host_waits_for(work->clock);
    timeline_.unprotect_finished_work();
    return work;
  }
  if (!timeline_.pages.is_enabled() || timeline_.clocks.host().covers(work->epoch)) return work;
  if (std::ranges::any_of(kernel->module->variables, &ptx::Variable::managed)) add_managed_variables(allocations);
  for (const AllocationRef& allocation : allocations) timeline_.pages.protect_whole(work, allocation);
  work->watched = std::move(allocations);
  return work;
}

bool LaunchOrder::is_dependent_launch(const analysis::Kernel& kernel) {
  return kernel.summary.ordering.triggers_dependents || (current_attributes && current_attributes->overlaps_previous);
}

void LaunchOrder::submit_kernel(StreamClocks::StreamState& stream, const WorkRef& work,
                                std::span<const RootRoles> roots) {
  StreamClocks& clocks = timeline_.clocks;
  const LaunchAttributes attributes = current_attributes ? *current_attributes : LaunchAttributes();
  const analysis::Ordering* ordering = work->kernel ? &work->kernel->summary.ordering : nullptr;
  std::vector<WorkRef> producers = std::exchange(stream.producers, {});
  if (ordering && !ordering->waits_for_dependency) producers.clear();
  // CUB sets the attribute for every target, but it means nothing to code for a chip without griddepcontrol.
  constexpr unsigned kFirstWithDependentLaunches = 90;
  const bool overlaps = attributes.overlaps_previous &&
                        (!work->kernel || work->kernel->module->architecture() >= kFirstWithDependentLaunches);
  if (const WorkRef previous = overlaps ? stream.last_kernel.lock() : nullptr;
      previous && previous->epoch.slot == stream.last.slot && previous->epoch.count == stream.last.count)
    producers.push_back(previous);
  for (const WorkRef& producer : producers) {
    if (!work->uses_known && !clocks.host().covers(producer->epoch)) timeline_.conflicts.add_producer(*work, producer);
    clocks.wait(stream, producer->clock);
  }

  timeline_.add(stream, work);
  stream.last_kernel = work;
  if (!roots.empty()) flag_users_.add(*work, roots, clocks.host(), timeline_.conflicts.assumed_waits);
  if (!attributes.programmatic_event) return;
  // Without a trigger, the event occurs when the kernel ends.
  if (attributes.triggers_at_block_start || (ordering && ordering->triggers_dependents))
    clocks.set_producer(attributes.programmatic_event, work);
  else
    clocks.record_event(attributes.programmatic_event, stream);
}

// Listing all allocations is slow, so the variables are looked for again only after many have been made or freed.
void LaunchOrder::add_managed_variables(std::vector<AllocationRef>& allocations) {
  constexpr Sequence kChangesBetweenSearches = 4096;
  const Allocations& all = timeline_.state.allocations;
  if (managed_variables_.empty() || all.now() - managed_variables_as_of_ > kChangesBetweenSearches) {
    managed_variables_as_of_ = all.now();
    managed_variables_ = all.live_allocations();
  }
  std::erase_if(managed_variables_, [&](const AllocationRef& allocation) {
    return !allocation->symbol_name || !timeline_.pages.can_protect(*allocation);
  });
  for (const AllocationRef& variable : managed_variables_)
    if (std::ranges::find(allocations, variable) == allocations.end()) allocations.push_back(variable);
}

void LaunchOrder::finish_kernel(const WorkRef& work, KernelAccesses accesses) {
  const Allocations& allocations = timeline_.state.allocations;
  const auto find = [&](Address address) {
    // An allocation that is younger than the launch has only inherited the address.
    const AllocationRef allocation = allocations.find(address);
    return allocation && allocation->allocated <= work->sequence && allocation->live(work->sequence) ? allocation
                                                                                                     : nullptr;
  };
  std::vector<Use> uses = uses_of_touches(std::move(accesses.touches), work->kernel, find);
  give_roles(uses, find_root_roles(*work->kernel, std::exchange(work->parameters, {}), allocations));
  if (!accesses.descendants.empty() && timeline_.is_enabled())
    uses = check_descendants(*work, std::move(uses), std::move(accesses.descendants), allocations, find);
  const auto lock = timeline_.lock_if_enabled();
  if (!lock) return;
  std::erase(blockers_, work);
  work->is_sampled = accesses.are_sampled;
  if (const auto watched = std::exchange(work->watched, {}); watched && std::ranges::any_of(uses, [&](const Use& use) {
                                                               return use.allocation->host_accessible() &&
                                                                      std::ranges::count(*watched, use.allocation) == 0;
                                                             }))
    report::count(report::Exemption::kIndirectHostMemory);
  assume_unwatched_signal(*work, uses);
  timeline_.complete(*work, std::move(uses));
}

// The host may have read the flag already, and submitted more work since.
void LaunchOrder::assume_unwatched_signal(const Work& work, std::span<const Use> uses) {
  const bool has_unwatched_signal = std::ranges::any_of(uses, [&](const Use& use) {
    return use.writes() && (use.roles & analysis::role::kSignalsHost) != 0 && use.allocation->host_accessible() &&
           !timeline_.clocks.host().covers(work.epoch) && !timeline_.pages.watches_whole(work, *use.allocation);
  });
  if (!has_unwatched_signal || !report::exempt(report::Exemption::kKernelSignalsHost)) return;
  timeline_.conflicts.assumed_waits.add({}, work.clock);
  timeline_.clocks.host_waits_for(work.clock);
  timeline_.unprotect_finished_work();
}

void LaunchOrder::protect_registered_pages(Api api, Stream stream) {
  if (!timeline_.pages.take_new_registered_ranges()) return;
  if (timeline_.back_end.capabilities().uses_registered_pages) {
    if (const auto lock = timeline_.lock(); !blockers_.empty() || has_unseen_blocker_)
      return report::count(report::Exemption::kRegisteredBehindWait);
    timeline_.back_end.wait_for(api, stream);
  }
  if (const auto lock = timeline_.lock_if_enabled()) timeline_.pages.reprotect_registered();
}

WorkRef LaunchOrder::add_callback(Api api, Stream stream) {
  const StreamKey key = timeline_.key(api, stream);
  const auto lock = timeline_.lock_if_enabled();
  if (!lock) return nullptr;
  StreamClocks::StreamState& state = timeline_.clocks.find(key);
  if (state.is_capturing()) return nullptr;
  auto work = std::make_shared<Work>();
  timeline_.add(state, work);
  note_blocker(work);
  return work;
}

void LaunchOrder::begin_callback(const WorkRef& work) {
  if (const auto lock = timeline_.lock_if_enabled()) {
    running_callbacks_.push_back(work);
    timeline_.clocks.host_waits_for(work->clock);
    timeline_.unprotect_finished_work();
  }
}

void LaunchOrder::end_callback(const WorkRef& work) {
  if (const auto lock = timeline_.lock_if_enabled()) {
    std::erase(running_callbacks_, work);
    std::erase(blockers_, work);
    for (const Span& pages : std::exchange(unprotected_for_callbacks_, {}))
      timeline_.pages.reprotect(pages.begin, pages.end);
  }
}

// A full list takes no more: those in it already keep the host from waiting for the work behind them.
void LaunchOrder::note_blocker(const WorkRef& work) {
  if (blockers_.size() < kMostBlockers) blockers_.push_back(work);
}

bool LaunchOrder::is_behind_running_callback(const Work& work) const {
  return std::ranges::any_of(running_callbacks_,
                             [&](const WorkRef& callback) { return work.clock.covers(callback->epoch); });
}

// A callback holds up only the work behind it. A kernel that spins may keep any other off the device.
LaunchOrder::Blocked LaunchOrder::is_blocked(const Work& work) const {
  Blocked blocked = Blocked::kNo;
  for (const WorkRef& blocker : blockers_) {
    if (blocker->kernel ? known_blockers_.contains(blocker->kernel.get()) : work.clock.covers(blocker->epoch))
      return Blocked::kYes;
    if (blocker->kernel) blocked = Blocked::kMaybe;
  }
  return blocked;
}

void LaunchOrder::note_blocked() {
  for (const WorkRef& blocker : blockers_) known_blockers_.insert(blocker->kernel.get());
}

void LaunchOrder::reprotect_after_callbacks(Span pages) {
  if (!running_callbacks_.empty()) unprotected_for_callbacks_.push_back(pages);
}

}  // namespace cuvet::check
