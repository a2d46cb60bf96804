#include "gpu/launch/races/notices.h"

#include <optional>
#include <utility>

#include "analysis/race/verdicts.h"
#include "analysis/sites.h"
#include "check/kernels/races.h"
#include "gpu/launch/instrumented.h"
#include "gpu/launch/races/finder.h"
#include "report/exemptions.h"

namespace cuvet::gpu::races {
namespace {

using device::Hazard;

std::optional<report::Exemption> exemption_for(Remark remark) {
  switch (remark) {
    case Remark::kSameValue:
      return report::Exemption::kSameValueStores;
    case Remark::kIdleWrite:
      return report::Exemption::kUnchangedExtreme;
    case Remark::kLoadBeforeShuffle:
      return report::Exemption::kLoadBeforeShuffle;
    default:
      return std::nullopt;
  }
}

void explain_pipeline(const HazardNotice& posted, Hazard& race) {
  using enum Hazard::PipelineGap;
  const auto remark = static_cast<Remark>(posted.remark);
  if (race.first.access == analysis::Access::kLoad && race.second.copy == Hazard::Party::Copy::kAsync)
    race.pipeline_gap = kBarrierBeforeCopy;
  if (remark == Remark::kCopyNotAwaited) race.pipeline_gap = kWait;
  if (remark != Remark::kCopyAwaited) return;
  race.groups_left = posted.detail >> 16;
  race.newer_groups = posted.detail & UINT16_MAX;
  race.pipeline_gap = race.newer_groups < race.groups_left              ? kLongerWait
                      : race.first.who.thread == race.second.who.thread ? kWait
                                                                        : kBarrierAfterWait;
}

Hazard::Reach reach_between(const Hazard& race, const device::LaunchShape& shape) {
  constexpr unsigned kWarpLanes = 32;
  if (race.first.who.block != race.second.who.block) return Hazard::Reach::kGrid;
  return check::thread_number(race.first, shape) / kWarpLanes == check::thread_number(race.second, shape) / kWarpLanes
             ? Hazard::Reach::kWarp
             : Hazard::Reach::kBlock;
}

}  // namespace

bool complete_hazard(const LaunchRecord& launch, const HazardNotice& posted, Hazard& hazard) {
  const analysis::Kernel& kernel = *launch.instrumented->kernel;
  const auto remark = static_cast<Remark>(posted.remark);
  if (hazard.kind == Hazard::Kind::kOutOfShadow) {
    remark == Remark::kManyIntervals ? list_race_gap(kernel, "its blocks pass too many barriers", ptx::kNone)
                                     : list_lack_of_memory(kernel);
    return false;
  }
  // The finding stands at the primitive, not at the barrier.
  if (hazard.kind == Hazard::Kind::kMemberNeverComes && analysis::is_block_barrier(kernel, hazard.second.site))
    std::swap(hazard.first, hazard.second);
  if (!hazard.is_race() || !launch.instrumented->race_survey) return true;

  const analysis::RacePlan& plan = launch.instrumented->race_survey->plan;
  const analysis::Watch &earlier = plan.watch_at(hazard.first.site), &later = plan.watch_at(hazard.second.site);
  std::optional<report::Exemption> refused;
  for (const std::optional<report::Exemption> exemption :
       {exemption_for(remark), analysis::idiom_between(earlier, later)}) {
    if (exemption && report::exempt(*exemption)) return false;
    if (!refused) refused = exemption;
  }
  if (refused) hazard.refused_exemption = report::info(*refused).id;
  if (hazard.kind == Hazard::Kind::kRace && !refused && analysis::is_race_on_one_value(earlier, later))
    hazard.kind = Hazard::Kind::kOneValue;
  for (Hazard::Party* party : {&hazard.first, &hazard.second}) {
    const analysis::Watch& watch = plan.watch_at(party->site);
    if (watch.signal == analysis::Signal::kCopy) party->copy = Hazard::Party::Copy::kAsync;
    if (watch.signal == analysis::Signal::kBulkCopy) party->copy = Hazard::Party::Copy::kBulk;
  }
  explain_pipeline(posted, hazard);
  hazard.mask = 0;
  hazard.reach = reach_between(hazard, launch.shape);
  hazard.updates_one_element = earlier.update != 0 && earlier.update == later.update;
  hazard.unread_index = analysis::unread_index_between({hazard.first.who.block, hazard.first.who.thread},
                                                       {hazard.second.who.block, hazard.second.who.thread}, plan);
  return true;
}

}  // namespace cuvet::gpu::races
