#include "analysis/race/verdicts.h"

#include <array>

namespace cuvet::analysis {

ObjectUse use_of_object(const RacePlan& plan, const std::function<bool(const Root&)>& points_into_it) {
  ObjectUse object;
  for (const RootUse& use : plan.roots) {
    if (!points_into_it(use.root)) continue;
    object.written |= use.written;
    object.only_atomics &= use.only_atomics;
    object.peeks |= use.peeks;
    object.has_variable |= use.root.kind != Root::Kind::kParameter;
  }
  return object;
}

std::optional<report::Exemption> idiom_between(const Watch& one, const Watch& other) {
  using enum report::Exemption;
  if (are_claim_and_test(one, other)) return kIdempotentClaim;
  for (const report::Exemption idiom : {kLoadBeforeSwap, kTestBeforeAtomic})
    if ((one.has(idiom) && is_strong(other.kind)) || (other.has(idiom) && is_strong(one.kind))) return idiom;
  return std::nullopt;
}

bool is_race_on_one_value(const Watch& one, const Watch& other) {
  return (one.only_decides && other.stores_one_value) || (other.only_decides && one.stores_one_value);
}

std::string_view unread_index_between(const ThreadIndices& one, const ThreadIndices& other, const RacePlan& plan) {
  constexpr std::array<std::string_view, 3> kOfThread{"threadIdx.x", "threadIdx.y", "threadIdx.z"},
      kOfBlock{"blockIdx.x", "blockIdx.y", "blockIdx.z"};
  constexpr std::array kAxes{&Dim3::x, &Dim3::y, &Dim3::z};
  std::string_view unread;
  for (size_t i = 0; i < kAxes.size(); ++i) {
    const bool in_block = one.thread.*kAxes[i] != other.thread.*kAxes[i];
    const bool in_grid = one.block.*kAxes[i] != other.block.*kAxes[i];
    if ((in_block && plan.reads_thread_index[i]) || (in_grid && plan.reads_block_index[i])) return {};
    // A kernel that reads no index along x either is meant to do the same in every thread.
    if (i != 0 && in_block && plan.reads_thread_index[0]) unread = kOfThread[i];
    if (i != 0 && in_grid && plan.reads_block_index[0]) unread = kOfBlock[i];
  }
  return unread;
}

}  // namespace cuvet::analysis
