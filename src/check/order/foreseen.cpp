#include "check/order/foreseen.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "base/own_stack.h"
#include "report/exemptions.h"

namespace cuvet::check {
namespace {

// A step takes some tens of nanoseconds. Launches pay for them, so that a run's cost stays linear in its launches.
constexpr int64_t kMostStepsOfForecast = 200'000, kMostSavedSteps = 20'000'000, kStepsEarnedByForecast = 400;
constinit std::atomic<int64_t> saved_forecast_steps = kMostSavedSteps;

analysis::Pattern pattern_of_rectangle(Address address, const Footprint& footprint) {
  const auto repeat = [](size_t count, size_t pitch_bytes) {
    return count > 1 && pitch_bytes != 0 ? analysis::Repeat{count, pitch_bytes} : analysis::Repeat();
  };
  return {address + footprint.origin_bytes, footprint.rows * footprint.element_bytes,
          repeat(footprint.columns, footprint.pitch_bytes), repeat(footprint.layers, footprint.layer_pitch_bytes)};
}

std::optional<Address> find_byte_of_both(const analysis::Pattern& a, const analysis::Pattern& b) {
  const analysis::SharedByte shared = analysis::find_shared_byte(a, b);
  if (!shared.is_decided) report::count(report::Exemption::kGpuKernelOrder);
  return shared.byte;
}

}  // namespace

ForeseenLaunch::ForeseenLaunch(std::shared_ptr<analysis::Forecaster> forecaster, const device::LaunchShape& shape,
                               std::vector<std::byte> parameters)
    : forecaster_(std::move(forecaster)),
      inputs_{shape.grid, shape.block, std::move(parameters)},
      dynamic_shared_bytes_(shape.dynamic_shared_bytes) {}

const analysis::Forecast& ForeseenLaunch::forecast(uint32_t subject) {
  forecasts_.resize(forecaster_->subjects().size());
  if (forecasts_[subject]) return *forecasts_[subject];
  const int64_t saved = std::min(saved_forecast_steps + kStepsEarnedByForecast, kMostSavedSteps);
  const int64_t granted = std::min(saved, kMostStepsOfForecast);
  int64_t left = granted;
  base::run_on_own_stack([&] { forecasts_[subject] = forecaster_->forecast(subject, inputs_, left); });
  saved_forecast_steps = saved - (granted - left);
  return *forecasts_[subject];
}

ForeseenUses uses_of_launch(const std::shared_ptr<ForeseenLaunch>& launch, const Allocations& allocations) {
  const analysis::Forecaster& forecaster = launch->forecaster();
  ForeseenUses found{.are_all = forecaster.has_all_accesses()};
  found.uses.reserve(forecaster.subjects().size());
  for (uint32_t number = 0; number < forecaster.subjects().size(); ++number) {
    const analysis::Forecaster::Subject& subject = forecaster.subjects()[number];
    const Address root = forecaster.root_of(subject, launch->parameters());
    if (root == 0) continue;
    AllocationRef allocation = allocations.find(root);
    if (!allocation || !allocation->live() || allocation->awaits_launch) {
      found.are_all = false;
      continue;
    }
    Use& use = found.uses.emplace_back();
    use.kind = Use::kind_of(subject.access);
    use.begin = allocation->base;
    use.end = allocation->end();
    use.address = root;
    use.allocation = std::move(allocation);
    use.kernel = launch->kernel();
    use.launch = launch;
    use.subject = number;
  }
  return found;
}

std::optional<Address> find_shared_byte(const analysis::Pattern& pattern, const Use& use) {
  if (pattern.end() <= use.begin || use.end <= pattern.address) return {};
  if (pattern.end() - pattern.address == pattern.width_bytes && use.launch)
    return use.first_in(pattern.address, pattern.end());
  std::optional<Address> byte;
  if (use.launch) {
    for (const analysis::Pattern& other : use.forecast().patterns)
      if (!byte) byte = find_byte_of_both(pattern, other);
  } else if (!use.touches.empty()) {
    for (const device::Touch& touch : use.touches)
      if (!byte) byte = pattern.first_in(touch.begin, touch.end);
  } else if (use.footprint.rectangular() && !use.footprint.contiguous()) {
    byte = find_byte_of_both(pattern, pattern_of_rectangle(use.address, use.footprint));
  } else {
    use.footprint.for_each_run([&](Span run) {
      byte = pattern.first_in(use.address + run.begin, use.address + run.end);
      return !byte;
    });
  }
  return byte && use.allocation->holds(*byte) ? byte : std::nullopt;
}

}  // namespace cuvet::check
