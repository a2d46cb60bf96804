// A launch on a GPU, whose accesses are not recorded but worked out from its PTX and its arguments
// (analysis/forecast/forecast.h).
//
// At the launch only the allocations that it is given are looked up. The bytes are worked out when they matter: when
// work that is not ordered with it uses one of those allocations too, or when the host can.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "analysis/forecast/forecast.h"
#include "check/order/work.h"
#include "check/state/allocations.h"

namespace cuvet::check {

class ForeseenLaunch {
 public:
  ForeseenLaunch(std::shared_ptr<analysis::Forecaster> forecaster, const device::LaunchShape& shape,
                 std::vector<std::byte> parameters);

  const std::shared_ptr<const analysis::Kernel>& kernel() const { return forecaster_->kernel(); }
  device::LaunchShape shape() const { return {inputs_.grid, inputs_.block, dynamic_shared_bytes_}; }
  std::span<const std::byte> parameters() const { return inputs_.parameters; }
  const analysis::Forecaster& forecaster() const { return *forecaster_; }

  // Whether the two surely access the same bytes.
  bool repeats(const ForeseenLaunch& other) const {
    return forecaster_ == other.forecaster_ && inputs_ == other.inputs_;
  }
  // Needs the lock of the Timeline.
  const analysis::Forecast& forecast(uint32_t subject);

 private:
  std::shared_ptr<analysis::Forecaster> forecaster_;
  analysis::LaunchInputs inputs_;
  uint32_t dynamic_shared_bytes_;
  std::vector<std::shared_ptr<const analysis::Forecast>> forecasts_;  // by subject; empty until one is needed
};

struct ForeseenUses {
  std::vector<Use> uses;
  bool are_all = true;  // the kernel accesses no other memory
};

ForeseenUses uses_of_launch(const std::shared_ptr<ForeseenLaunch>& launch, const Allocations& allocations);

// A byte that the pattern shares with the use.
std::optional<Address> find_shared_byte(const analysis::Pattern& pattern, const Use& use);

}  // namespace cuvet::check
