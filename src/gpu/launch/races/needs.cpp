#include "gpu/launch/races/needs.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <set>

#include "analysis/race/verdicts.h"
#include "gpu/launch/instrumented.h"

namespace cuvet::gpu::races {
namespace {

using analysis::Root;

class NeedFinder {
 public:
  NeedFinder(const Survey& survey, const device::LaunchShape& shape, std::span<const std::byte> parameters)
      : survey_(survey), shape_(shape), parameters_(parameters) {
    needs.in_shared.resize(survey.candidates.size());
    needs.in_global.resize(survey.candidates.size());
  }

  void find_in_shared(bool has_shared_memory) {
    std::set<uint32_t> unproved;
    for (const std::vector<uint32_t>& group : survey_.plan.shared_groups)
      if (!addresses().are_private(group)) unproved.insert(group.begin(), group.end());
    for (size_t i = 0; i < survey_.candidates.size(); i++) {
      const Candidate& candidate = survey_.candidates[i];
      const bool is_private =
          survey_.plan.watches[candidate.operation].may_be_private && !unproved.contains(candidate.operation);
      needs.in_shared[i] = !candidate.is_access() || (has_shared_memory && candidate.in_shared && !is_private);
    }
  }

  void find_in_global(Context& context, const std::map<Root, Range>& variables) {
    const analysis::Kernel& kernel = *survey_.kernel;
    needs.writes_anywhere = kernel.writes_anywhere;
    bool has_stray_pointer = false;
    for (const analysis::RootUse& use : survey_.plan.roots) {
      if (use.root.kind != Root::Kind::kParameter) {
        const auto variable = variables.find(use.root);
        if (variable != variables.end()) places_[use.root] = {variable->second, variable->second.base};
        continue;
      }
      uint64_t pointer = 0;
      std::memcpy(&pointer, parameters_.data() + use.root.index, sizeof pointer);
      const RootBounds& bounds = places_[use.root] = bounds_of_root(context, pointer, {});
      // A pointer outside its allocation has been shifted, and may lead into any other.
      if (pointer == 0 || pointer - bounds.range.base < bounds.range.size_bytes) continue;
      if (bounds.meaning == RootBounds::Meaning::kExact && bounds.range.size_bytes == 0)
        if (const check::AllocationRef freed = context.checker.state.allocations.find(pointer))
          needs.is_given_released_memory |= freed->released && !freed->parent && !freed->stream_ordered;
      has_stray_pointer = true;
      needs.writes_anywhere |= use.written;
      places_.erase(use.root);
    }
    for (const auto& [root, place] : places_) {
      const Range& range = place.range;
      const auto is_listed = [&](const Range& other) {
        return other.base == range.base && other.size_bytes == range.size_bytes;
      };
      if (range.size_bytes != 0 && std::ranges::none_of(needs.ranges, is_listed) &&
          may_race(range, kernel.reads_anywhere || has_stray_pointer))
        needs.ranges.push_back(range);
    }
    std::ranges::sort(needs.ranges, {}, &Range::base);
    for (size_t i = 0; i < survey_.candidates.size(); i++)
      needs.in_global[i] = survey_.candidates[i].in_global && reaches_race(survey_.candidates[i]);
  }

  Needs needs;

 private:
  const analysis::AffineLaunch& addresses() {
    if (!addresses_) addresses_.emplace(survey_.plan.addresses, shape_.grid, shape_.block, parameters_);
    return *addresses_;
  }

  bool points_into(const Root& root, const Range& range) const {
    const auto place = places_.find(root);
    return place != places_.end() && place->second.root - range.base < range.size_bytes;
  }

  bool may_race(const Range& range, bool is_read_unseen) {
    if (needs.writes_anywhere) return true;
    const analysis::ObjectUse use =
        analysis::use_of_object(survey_.plan, [&](const Root& root) { return points_into(root, range); });
    if (!use.written || is_read_unseen) return use.written;
    return !use.only_atomics && (use.has_variable || !addresses().are_private(range.base, range.size_bytes));
  }

  bool reaches_race(const Candidate& candidate) const {
    if (needs.writes_anywhere || needs.ranges.empty()) return needs.writes_anywhere;
    return candidate.roots.empty() || std::ranges::any_of(candidate.roots, [&](const Root& root) {
             return (root.kind == Root::Kind::kParameter && !places_.contains(root)) ||
                    std::ranges::any_of(needs.ranges, [&](const Range& range) { return points_into(root, range); });
           });
  }

  const Survey& survey_;
  const device::LaunchShape& shape_;
  const std::span<const std::byte> parameters_;
  std::optional<analysis::AffineLaunch> addresses_;
  std::map<Root, RootBounds> places_;
};

}  // namespace

Needs find_needs(Context& context, const Survey& survey, const std::map<Root, Range>& variables,
                 const device::LaunchShape& shape, std::span<const std::byte> parameters, bool has_shared_memory) {
  NeedFinder finder(survey, shape, parameters);
  // A thread can race with its own copies.
  if (shape.block.count() > 1 || survey.plan.copies_asynchronously || survey.plan.copies_in_bulk)
    finder.find_in_shared(has_shared_memory);
  if (shape.block.count() * shape.grid.count() > 1) finder.find_in_global(context, variables);
  return std::move(finder.needs);
}

}  // namespace cuvet::gpu::races
