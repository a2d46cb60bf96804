// The conclusions that both devices draw from a race plan: for an allocation in a launch, and for a pair of accesses.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>

#include "analysis/race/plan.h"

namespace cuvet::analysis {

// What a launch does to one allocation or variable through its roots.
struct ObjectUse {
  bool written = false, only_atomics = true, peeks = false;
  bool has_variable = false;  // among those roots
};

ObjectUse use_of_object(const RacePlan& plan, const std::function<bool(const Root&)>& points_into_it);

// The exemption that covers a race between the two.
std::optional<report::Exemption> idiom_between(const Watch& one, const Watch& other);

// Whether all that a race between the two can do is to let a branch miss a store of one value.
bool is_race_on_one_value(const Watch& one, const Watch& other);

struct ThreadIndices {
  Dim3 block, thread;
};

// The index in which alone the threads differ, if the kernel never reads it.
std::string_view unread_index_between(const ThreadIndices& one, const ThreadIndices& other, const RacePlan& plan);

}  // namespace cuvet::analysis
