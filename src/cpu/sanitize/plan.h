// The names of the race plan that the CPU device's checks use throughout.
#pragma once

#include "analysis/race/plan.h"

namespace cuvet::cpu {

using analysis::AccessKind;
using analysis::RacePlan;
using analysis::RootUse;
using analysis::Scope;
using analysis::Signal;
using analysis::Watch;

inline bool is_read(AccessKind kind) { return kind == AccessKind::kRead || kind == AccessKind::kVolatileRead; }
inline bool is_update(AccessKind kind) { return kind == AccessKind::kUpdate || kind == AccessKind::kNarrowUpdate; }
// Volatile or atomic. By the PTX memory model, two such accesses do not race.

}  // namespace cuvet::cpu
