#include "gpu/launch/hazards.h"

#include <algorithm>
#include <vector>

#include "check/kernels/hazards.h"
#include "check/kernels/library_hazards.h"
#include "gpu/launch/instrumented.h"
#include "gpu/launch/races/notices.h"
#include "gpu/launch/unwritten/notices.h"

namespace cuvet::gpu {
namespace {

using device::Hazard;

device::Dim3 position_in(const device::Dim3& extent, uint64_t number) {
  return {static_cast<uint32_t>(number % extent.x), static_cast<uint32_t>(number / extent.x % extent.y),
          static_cast<uint32_t>(number / extent.x / extent.y)};
}

Hazard::Party party_at(const LaunchRecord& launch, uint32_t site, uint64_t thread) {
  const std::vector<analysis::Site>& sites = launch.instrumented->kernel->sites;
  if (site >= sites.size()) return {.who = thread_numbered(launch.shape, thread)};
  return {site, thread_numbered(launch.shape, thread), sites[site].access};
}

const ptx::Variable* variable_at(const analysis::Kernel& kernel, uint32_t site) {
  if (site >= kernel.sites.size()) return nullptr;
  const analysis::Site& access = kernel.sites[site];
  if (access.root.kind == analysis::Root::Kind::kVariable)
    return &kernel.functions.at(access.function).variables[access.root.index];
  return access.root.kind == analysis::Root::Kind::kModuleVariable ? &kernel.module->variables[access.root.index]
                                                                   : nullptr;
}

void find_object(const check::State& state, const LaunchRecord& launch, const HazardNotice& posted, Hazard& hazard) {
  const analysis::Kernel& kernel = *launch.instrumented->kernel;
  const ptx::Variable* variable = variable_at(kernel, posted.site);
  if (variable) hazard.object_name = variable->name;
  if (posted.is_shared) {
    hazard.address &= kSharedOffsetMask;
    hazard.object_base = variable ? posted.root & kSharedOffsetMask : 0;
    if (variable)
      hazard.object_bytes =
          variable->linkage == ptx::Linkage::kExternal ? launch.shape.dynamic_shared_bytes : variable->size_bytes;
  } else if (const check::AllocationRef allocation = state.allocations.find(posted.address, launch.sequence)) {
    hazard.object_base = allocation->base;
    hazard.object_bytes = allocation->size_bytes;
  } else if (variable) {
    hazard.object_base = posted.root;
    hazard.object_bytes = variable->size_bytes;
  }
}

// The thread that posts it is the second party.
Hazard hazard_of(const check::State& state, const LaunchRecord& launch, const Notice& notice) {
  const HazardNotice& posted = notice.hazard;
  Hazard hazard{.kind = posted.kind,
                .first = party_at(launch, posted.other_site, posted.other_thread),
                .second = party_at(launch, posted.site, notice.thread),
                .space = posted.is_shared ? ptx::Space::kShared : ptx::Space::kGlobal,
                .address = posted.address,
                .size_bytes = posted.size_bytes,
                .mask = posted.detail};
  if (!hazard.is_divergence()) find_object(state, launch, posted, hazard);
  return hazard;
}

}  // namespace

device::ThreadId thread_numbered(const device::LaunchShape& shape, uint64_t number) {
  return {position_in(shape.grid, number / shape.block.count()),
          position_in(shape.block, number % shape.block.count())};
}

bool has_unreported_hazard(const LaunchRecord& launch, std::span<const Notice> notices) {
  return std::ranges::any_of(notices, [&](const Notice& notice) {
    return !launch.instrumented->reported_hazards.contains({notice.hazard.site, launch.stack.id()});
  });
}

void report_posted_hazards(Context& context, const LaunchRecord& launch, std::span<const Notice> notices,
                           bool has_refused_accesses) {
  static auto& groups = *new check::RaceGroups;
  check::State& state = context.checker.state;
  const check::KernelLaunch checked{launch.instrumented->kernel, launch.shape, launch.stack, launch.sequence, -1,
                                    launch.reads_refused_copy};
  std::vector<Hazard> hazards;
  for (const Notice& notice : notices) {
    launch.instrumented->reported_hazards.emplace(notice.hazard.site, launch.stack.id());
    if (notice.hazard.kind == Hazard::Kind::kUninitialized) continue;
    Hazard hazard = hazard_of(state, launch, notice);
    if (races::complete_hazard(launch, notice.hazard, hazard) && !check::is_excused_in_library(checked, hazard))
      hazards.push_back(hazard);
  }
  unwritten::PostedReads reads(state, launch, checked);
  reads.take(notices, hazards);
  reads.keep_stores(
      check::report_hazards(state, groups, checked, 0, hazards, reads.stored_loads(), has_refused_accesses));
}

}  // namespace cuvet::gpu
