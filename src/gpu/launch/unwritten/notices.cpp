#include "gpu/launch/unwritten/notices.h"

#include <fmt/core.h>

#include <algorithm>

#include "analysis/init/facts.h"
#include "analysis/linear.h"
#include "check/explain/describe.h"
#include "check/explain/kernel_wording.h"
#include "gpu/launch/hazards.h"
#include "gpu/launch/instrumented.h"
#include "gpu/launch/unwritten/tracker.h"
#include "gpu/rewrite/unwritten/abi.h"
#include "report/exemptions.h"

namespace cuvet::gpu::unwritten {
namespace {

using device::Hazard;
using report::Exemption;

Event event_of(const Notice& notice) { return static_cast<Event>(notice.hazard.detail & kEventMask); }

// A store that takes the value where cuvet cannot see it being read.
bool hides_value(const check::Allocation* allocation) {
  return !allocation || allocation->memory != check::Memory::kDevice;
}

}  // namespace

// Nothing if it is no mistake of this launch. What was loaded from shared memory stands for what was stored there.
std::optional<PostedReads::Source> PostedReads::source_of(HazardNotice posted, uint64_t thread) const {
  constexpr unsigned kMostHops = 8;
  const analysis::Kernel& kernel = *launch_.kernel;
  const auto& through_shared = record_.instrumented->stores_to_shared;
  const device::ThreadId user = thread_numbered(record_.shape, thread);
  bool is_computed = (posted.detail & kWasComputed) != 0;
  for (unsigned hops = 0; hops < kMostHops && kernel.sites[posted.site].space == ptx::Space::kShared; hops++) {
    const auto earlier = through_shared.find(kernel.sites[posted.site].root);
    if (earlier == through_shared.end() || earlier->second.ticket != record_.ticket) break;
    posted = earlier->second.hazard;
    thread = earlier->second.thread;
    is_computed |= (posted.detail & kWasComputed) != 0;
  }
  const analysis::Site& site = kernel.sites[posted.site];
  const ptx::Instruction& instruction = kernel.entry_function().body[site.instruction];
  Hazard load{.kind = Hazard::Kind::kUninitialized,
              .first = {posted.site, thread_numbered(record_.shape, thread), site.access},
              .second = {posted.site, user},
              .address = posted.address,
              .size_bytes = ptx::bits_of(instruction.type()) / 8};
  if (site.access == analysis::Access::kNone) {
    load.space = ptx::Space::kLocal;
    load.mask = 1U << std::exchange(load.address, 0);
  } else if (site.space == ptx::Space::kShared) {
    const ptx::Variable& array = *analysis::variable_of(kernel, kernel.entry_function(), site.root);
    load.space = ptx::Space::kShared;
    load.address = posted.address & kSharedOffsetMask;
    load.object_base = posted.address >> Poison::kArrayShift;
    load.object_bytes =
        array.linkage == ptx::Linkage::kExternal ? record_.shape.dynamic_shared_bytes : array.size_bytes;
    load.object_name = array.name;
  } else {
    const Binding::Argument* argument = Tracker::argument_at(record_, posted.address);
    if (!argument || Tracker::of(state_).may_have_been_written(record_, *argument)) return std::nullopt;
    load.object_base = argument->followed->allocation->base;
    load.object_bytes = argument->followed->allocation->size_bytes;
    if ((posted.detail & kWasTainted) != 0) {
      const std::optional<Followed::Stored> stored = Tracker::of(state_).stored_at(*argument->followed, posted.address);
      const auto own = std::ranges::find_if(
          stores_, [&](const Store& store) { return argument->followed->allocation->holds(store.notice.hazard.root); });
      load.origin = stored ? stored->origin : own != stores_.end() ? own->origin : 0;
      if (load.origin == 0) return std::nullopt;
      is_computed |= stored && stored->is_computed;
    }
  }
  if (site.access == analysis::Access::kAtomic &&
      analysis::InitializationFacts(kernel).writes_bit_by_bit(site.function, site.instruction) &&
      report::exempt(Exemption::kAtomicBitFields))
    return std::nullopt;
  return Source{load, is_computed};
}

void PostedReads::take_event(const Notice& notice) {
  const Event event = event_of(notice);
  if (event == Event::kStrayed) Tracker::of(state_).distrust();
  if (event == Event::kStoredPattern) report::count(Exemption::kGpuSharedPattern);
  if (event == Event::kTooMany) report::count(Exemption::kGpuFollowedThreads);
  if (event != Event::kStoredInShared) return;
  const std::vector<analysis::Site>& sites = launch_.kernel->sites;
  const analysis::Root& array = sites[record_.instrumented->code.unwritten.uses[notice.hazard.other_site].site].root;
  Notice& known = record_.instrumented->stores_to_shared[array];
  if (sites[notice.hazard.site].root != array && known.ticket != notice.ticket) known = notice;
}

void PostedReads::take_use(const Notice& notice, std::vector<Hazard>& hazards) const {
  if (std::optional<Source> source = source_of(notice.hazard, notice.thread)) {
    source->load.use_location = record_.instrumented->code.unwritten.uses[notice.hazard.other_site].location;
    hazards.push_back(source->load);
  }
}

// As on the CPU device, a result is followed in device memory, and elsewhere storing it counts as its use.
void PostedReads::take_store(const Notice& notice, std::vector<Hazard>& hazards) {
  std::optional<Source> source = source_of(notice.hazard, notice.thread);
  if (!source) {
    stores_.push_back({notice});
    return;
  }
  const bool has_shadow = event_of(notice) == Event::kStoredInShadow;
  if (!has_shadow && !source->is_computed && report::exempt(Exemption::kUnfollowedValue)) return;
  const check::AllocationRef target = state_.allocations.find(notice.hazard.root, record_.sequence);
  if ((!has_shadow && hides_value(target.get())) ||
      (source->is_computed && !report::exempt(Exemption::kStoredUnwrittenResult))) {
    source->load.use_location = record_.instrumented->code.unwritten.uses[notice.hazard.other_site].location;
    source->load.second.access = analysis::Access::kStore;
    hazards.push_back(source->load);
    stores_.push_back({notice});
    return;
  }
  device::OriginId origin = source->load.origin;
  if (origin == 0) {
    origin = check::keep_for_later(state_, launch_, source->load);
    if (origin != 0 && std::ranges::count(loads_, origin, &check::StoredLoad::id) == 0)
      loads_.push_back({origin, source->load});
  }
  stores_.push_back({notice, origin, source->is_computed});
}

void PostedReads::take(std::span<const Notice> notices, std::vector<Hazard>& hazards) {
  std::vector<Notice> own;
  std::ranges::copy_if(notices, std::back_inserter(own), [&](const Notice& notice) {
    const HazardNotice& posted = notice.hazard;
    return posted.kind == Hazard::Kind::kUninitialized &&
           (event_of(notice) >= Event::kStrayed ||
            (posted.site < launch_.kernel->sites.size() &&
             posted.other_site < record_.instrumented->code.unwritten.uses.size()));
  });
  // So that the finding does not depend on which thread was first.
  std::ranges::stable_sort(own, {}, [](const Notice& notice) {
    return std::tuple((notice.hazard.detail & kWasTainted) != 0, notice.hazard.other_site, notice.hazard.site);
  });
  for (const Notice& notice : own) take_event(notice);
  for (const Notice& notice : own)
    if (event_of(notice) == Event::kStoredInShadow || event_of(notice) == Event::kStoredElsewhere)
      take_store(notice, hazards);
  for (const Notice& notice : own)
    if (event_of(notice) == Event::kUsed) take_use(notice, hazards);
}

void PostedReads::keep_stores(std::span<const device::OriginId> excused) {
  for (const Store& store : stores_) {
    const device::OriginId origin = std::ranges::count(excused, store.origin) == 0 ? store.origin : 0;
    const uint64_t address = store.notice.hazard.root;
    if (event_of(store.notice) == Event::kStoredInShadow) {
      if (const Binding::Argument* argument = Tracker::argument_at(record_, address))
        Tracker::of(state_).add_stored(*argument->followed,
                                       {address - argument->followed->allocation->base, origin, store.is_computed});
      continue;
    }
    // Nothing will tell whether the result is ever read.
    const check::AllocationRef target = state_.allocations.find(address, record_.sequence);
    const std::shared_ptr<const check::TaintOrigin> load = origin != 0 ? state_.taint_origins.find(origin) : nullptr;
    if (!load || !target || (load->is_row_padding && report::exempt(Exemption::kRowPadding))) continue;
    const uint32_t location = record_.instrumented->code.unwritten.uses[store.notice.hazard.other_site].location;
    load->report(report::Severity::kWarning,
                 {fmt::format("the result is stored here, at offset {} of {}; --device cpu tells whether it is used",
                              address - target->base, check::describe(target, address, record_.sequence).subject),
                  check::device_location(*launch_.kernel, ptx::kNone, location)});
  }
}

}  // namespace cuvet::gpu::unwritten
