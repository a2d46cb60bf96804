// How to tell a module that the GPU back end has given its race check. The CPU device meets one as the stand-in for a
// GPU, and must then treat it as a GPU does: its checks stay calls, and its shared memory has no gaps.
#pragma once

#include "ptx/module.h"

namespace cuvet::analysis {

inline constexpr const char* kRaceConstantsName = "cuvet_race_constants";

inline bool records_races(const ptx::Module& module) {
  return ptx::find_variable(module, kRaceConstantsName) != ptx::kNone;
}

}  // namespace cuvet::analysis
