// What the checker knows of each cuFFT plan.
#pragma once

#include <optional>

#include "fft/plan.h"
#include "intercept/libs/objects.h"

namespace cuvet::intercept {

struct PlanFacts {
  std::optional<fft::Plan> plan;  // nothing until it is made
  bool has_failed = false;        // to be made, which has been reported
  check::Stream stream = nullptr;
  bool allocates = true;
  // The program's own work area.
  void* work_area = nullptr;
  host::Stack work_area_set_at;
  // Why its transforms touch other memory than its layouts say; null if they do not.
  const char* undescribed = nullptr;
};

Objects<PlanFacts>& known_plans();

}  // namespace cuvet::intercept
