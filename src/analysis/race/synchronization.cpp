#include "analysis/race/synchronization.h"

#include <algorithm>
#include <span>

#include "analysis/def_use.h"
#include "analysis/effects.h"
#include "analysis/race/paths.h"

namespace cuvet::analysis {
namespace {

bool is_warp_barrier(const ptx::Instruction& instruction) {
  return instruction.category() == ptx::Category::kBarrier && instruction.has(ptx::Mod::kWarp);
}

bool joins_several_warps(const ptx::Instruction& instruction) {
  return instruction.category() == ptx::Category::kBarrier && !instruction.has(ptx::Mod::kWarp);
}

// Some threads may pass a `__syncthreads` by way of such a barrier.
bool may_be_barrier_zero(const ptx::Instruction& barrier) {
  const size_t first = writes_first_operand(barrier) ? 1 : 0;
  return joins_several_warps(barrier) && !barrier.has(ptx::Mod::kCluster) && first < barrier.operands.size() &&
         (barrier.operands[first].kind != ptx::Operand::Kind::kInteger || barrier.operands[first].value == 0);
}

// By register: whether threads of a block may hold different values in it. A value that differs only because of the
// path that was taken is missed.
std::vector<bool> find_own_values(const ptx::Function& function, const DefUse& def_use) {
  std::vector<bool> is_own(function.registers.size());
  def_use.propagate([&](const ptx::Instruction& instruction, uint32_t written) {
    if (is_own[written] || joins_several_warps(instruction)) return false;
    const bool loads_what_all_load = instruction.is(ptx::Op::kLd) && instruction.space != ptx::Space::kLocal &&
                                     instruction.space != ptx::Space::kGeneric && !is_polling_load(instruction);
    bool differs = !is_pure(instruction) && !loads_what_all_load;
    ptx::walk_operands(instruction, [&](const ptx::Operand& operand) {
      differs |= operand.is(ptx::Special::kTid, ptx::Special::kWarpid) || ptx::is_lane_register(operand.special);
    });
    for_each_read(instruction, [&](uint32_t read) { differs |= is_own[read]; });
    is_own[written] = differs;
    return differs;
  });
  return is_own;
}

class SynchronizationFinder {
 public:
  SynchronizationFinder(const Kernel& kernel, const RacePlan& plan, Synchronization& out)
      : kernel_(kernel),
        plan_(plan),
        function_(kernel.entry_function()),
        def_use_(function_),
        paths_(function_),
        out_(out) {
    size_t first = 0;
    for (const auto& [index, function] : kernel.functions) {
      if (index == kernel.entry) watches_ = std::span(plan.watches).subspan(first, function.body.size());
      first += function.body.size();
    }
  }

  void find_intervals() {
    bool mixes_forms = false;
    for (uint32_t at = 0; at < size(); ++at)
      mixes_forms |= may_be_barrier_zero(body(at)) && !watches_[at].ends_interval;
    for (uint32_t at = 0; at < size(); ++at) {
      out_.points[at].counts_interval = watches_[at].ends_interval && !mixes_forms;
      out_.has_partial_warp_barriers |= is_warp_barrier(body(at)) && !names_all_lanes(member_mask_of(body(at)));
      out_.has_barriers |= out_.points[at].counts_interval;
      out_.has_warp_primitives |= member_mask_of(body(at)) || watches_[at].signal == Signal::kWarpWide;
    }
  }

  void find_hand_overs() {
    const bool has_atomics = std::ranges::any_of(plan_.watches, [](const Watch& watch) {
      return watch.kind == AccessKind::kUpdate || watch.kind == AccessKind::kNarrowUpdate;
    });
    std::vector<uint32_t> waits, releases;
    std::vector<bool> ends_interval(size());
    for (uint32_t at = 0; at < size(); ++at) {
      const Watch& watch = watches_[at];
      const bool does_both = is_opaque(body(at)) || (joins_several_warps(body(at)) && !out_.points[at].counts_interval);
      if (does_both || watch.signal == Signal::kWait || (watch.acquires && watch.watched) ||
          (watch.observes && (plan_.has_flags || has_atomics || watch.hand_over.reads_flag)))
        waits.push_back(at);
      if (does_both || watch.releases || watch.signal == Signal::kArrive || watch.signal == Signal::kArriveCopies ||
          watch.signal == Signal::kBulkCopy)
        releases.push_back(at);
      ends_interval[at] = out_.points[at].counts_interval && !body(at).guard;
    }
    if (waits.empty()) return;
    const std::vector<uint32_t> relays = find_relays();
    waits.insert(waits.end(), relays.begin(), relays.end());
    if (!releases.empty()) releases.insert(releases.end(), relays.begin(), relays.end());
    const std::vector<bool> in_interval = paths_.after(waits, ends_interval), in_kernel = paths_.after(waits),
                            released = paths_.before(releases);
    for (uint32_t at = 0; at < size(); ++at) {
      Synchronization::Point& point = out_.points[at];
      point.follows_wait_in_interval = in_interval[at];
      point.follows_wait = in_kernel[at];
      point.precedes_release = released[at];
    }
  }

  void find_meetings() {
    std::vector<uint32_t> meetings;
    std::vector<bool> stops(size());
    for (uint32_t at = 0; at < size(); ++at) {
      const ptx::Operand* mask = out_.has_warp_primitives_elsewhere ? nullptr : member_mask_of(body(at));
      const bool is_computed = mask && def_use_.origin_of(*mask).kind != ptx::Operand::Kind::kInteger;
      if (!is_computed && !names_all_lanes(mask) && !is_aligned_barrier(at)) continue;
      meetings.push_back(at);
      stops[at] = !body(at).guard && !is_computed;
    }
    if (meetings.size() < 2) return;
    const std::vector<bool> is_own = find_own_values(function_, def_use_);
    std::vector<Fork> forks;
    for (uint32_t at = 0; at < size(); ++at) {
      const ptx::Instruction& instruction = body(at);
      const bool chooses = ends_block(instruction) ? paths_.successors(at).size() > 1
                                                   : instruction.guard && std::ranges::binary_search(meetings, at);
      bool by_own_value = false;
      if (chooses) for_each_read(instruction, [&](uint32_t read) { by_own_value |= is_own[read]; });
      if (by_own_value) forks.push_back({at});
    }
    for (const uint32_t meeting : forks.empty() ? std::span<uint32_t>() : std::span(meetings)) {
      const std::vector<bool> leads_there = paths_.before({&meeting, 1}, stops);
      const auto comes_first_from = [&](uint32_t at) { return at == meeting || (leads_there[at] && !stops[at]); };
      for (Fork& fork : forks) {
        const std::span<const uint32_t> next = paths_.successors(fork.position);
        if (next.empty()) continue;
        const bool is_branch = ends_block(body(fork.position));
        if (is_branch ? std::ranges::any_of(next.first(next.size() - 1), comes_first_from) : fork.position == meeting)
          fork.taken.push_back(meeting);
        if (comes_first_from(next.back())) fork.not_taken.push_back(meeting);
      }
    }
    for (const Fork& fork : forks)
      if (fork.taken != fork.not_taken || parts_in_one_round(fork, stops)) mark_meetings(fork);
  }

 private:
  // Where threads wait next on either side of a branch.
  struct Fork {
    uint32_t position = 0;
    std::vector<uint32_t> taken, not_taken;
  };

  uint32_t size() const { return function_.body.size(); }
  const ptx::Instruction& body(uint32_t at) const { return function_.body[at]; }
  bool is_aligned_barrier(uint32_t at) const { return out_.points[at].counts_interval && watches_[at].whole_block; }

  bool names_all_lanes(const ptx::Operand* mask) const {
    const ptx::Operand* origin = mask ? &def_use_.origin_of(*mask) : nullptr;
    return origin && origin->kind == ptx::Operand::Kind::kInteger && static_cast<uint32_t>(origin->value) == UINT32_MAX;
  }

  // It may hold any synchronization.
  bool is_opaque(const ptx::Instruction& instruction) const {
    if (!instruction.is(ptx::Op::kCall)) return instruction.is(ptx::Op::kUnknown);
    const uint32_t callee = direct_callee(instruction);
    if (callee != ptx::kNone && !kernel_.functions.contains(callee))
      return kernel_.module->functions[callee].name.starts_with("cuda");
    return plan_.orders_warps || std::ranges::any_of(plan_.watches, &Watch::observes);
  }

  // Barriers that may pair with one in another branch, and so pass on what only that branch has waited for.
  std::vector<uint32_t> find_relays() const {
    std::vector<uint32_t> candidates, relays;
    for (uint32_t at = 0; at < size(); ++at)
      if (is_warp_barrier(body(at)) || (out_.points[at].counts_interval && !watches_[at].whole_block))
        candidates.push_back(at);
    for (const uint32_t one : candidates) {
      const std::vector<bool> later = paths_.after({&one, 1}), earlier = paths_.before({&one, 1});
      const auto is_beside = [&](uint32_t other) {
        return other != one && !later[other] && !earlier[other] &&
               is_warp_barrier(body(one)) == is_warp_barrier(body(other));
      };
      if (std::ranges::any_of(candidates, is_beside)) relays.push_back(one);
    }
    return relays;
  }

  // In a loop, one side may come to the other's barrier only by taking the branch again.
  bool parts_in_one_round(const Fork& fork, std::vector<bool>& stops) const {
    const std::span<const uint32_t> next = paths_.successors(fork.position);
    if (fork.taken.size() < 2 || next.size() < 2) return false;
    const auto meetings_from = [&](uint32_t start) {
      const std::vector<bool> reached = stops[start] ? std::vector<bool>(size()) : paths_.after({&start, 1}, stops);
      std::vector<uint32_t> meetings = fork.taken;
      std::erase_if(meetings, [&](uint32_t at) { return at != start && !reached[at]; });
      return meetings;
    };
    stops[fork.position] = true;
    const std::vector<uint32_t> taken = meetings_from(next.front()), not_taken = meetings_from(next.back());
    stops[fork.position] = false;
    return !taken.empty() && !not_taken.empty() && taken != not_taken;
  }

  void mark_meetings(const Fork& fork) {
    for (const uint32_t one : fork.taken)
      for (const uint32_t other : fork.not_taken) {
        const int barriers = is_aligned_barrier(one) + is_aligned_barrier(other);
        if (one == other || barriers == 0) continue;
        for (const uint32_t at : {one, other})
          (barriers == 2 ? out_.points[at].may_meet_other_barrier : out_.points[at].may_split_warp) = true;
      }
  }

  const Kernel& kernel_;
  const RacePlan& plan_;
  const ptx::Function& function_;
  const DefUse def_use_;
  const Paths paths_;
  std::span<const Watch> watches_;  // by position
  Synchronization& out_;
};

}  // namespace

const ptx::Operand* member_mask_of(const ptx::Instruction& instruction) {
  const bool has_mask = is_warp_barrier(instruction) ||
                        (instruction.category() == ptx::Category::kWarp && instruction.has(ptx::Mod::kSync));
  return has_mask && !instruction.operands.empty() ? &instruction.operands.back() : nullptr;
}

Synchronization::Synchronization(const Kernel& kernel, const RacePlan& plan)
    : points(kernel.entry_function().body.size()) {
  for (const auto& [index, function] : kernel.functions) {
    if (index == kernel.entry) continue;
    has_barriers_elsewhere |= std::ranges::any_of(function.body, joins_several_warps);
    has_warp_primitives_elsewhere |= std::ranges::any_of(function.body, is_collective);
  }
  if (has_barriers_elsewhere) return;
  SynchronizationFinder finder(kernel, plan, *this);
  finder.find_intervals();
  finder.find_hand_overs();
  if (has_barriers) finder.find_meetings();
  has_warp_primitives |= has_warp_primitives_elsewhere;
}

}  // namespace cuvet::analysis
