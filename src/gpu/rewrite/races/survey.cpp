#include "gpu/rewrite/races/survey.h"

#include <algorithm>
#include <bit>
#include <optional>
#include <ranges>

#include "analysis/effects.h"
#include "analysis/linear.h"
#include "analysis/race/operations.h"
#include "analysis/race/paths.h"
#include "report/demangle.h"
#include "report/exemptions.h"

namespace cuvet::gpu::races {
namespace {

using analysis::AccessKind;
using analysis::Signal;
using analysis::Watch;

constexpr uint32_t kWidestAccessBytes = 16, kWordShift = 2, kWidestShift = 4;

std::optional<Role> role_of_access(const Watch& watch) {
  switch (watch.kind) {
    case AccessKind::kRead:
      return Role::kRead;
    case AccessKind::kWrite:
      return Role::kWrite;
    case AccessKind::kVolatileRead:
      return Role::kVolatileRead;
    case AccessKind::kOrderedRead:
      return Role::kOrderedRead;
    case AccessKind::kVolatileWrite:
      return Role::kVolatileWrite;
    case AccessKind::kUpdate:
      return Role::kUpdate;
    case AccessKind::kNarrowUpdate:
      return watch.scope == analysis::Scope::kBlock ? Role::kNarrowUpdate : Role::kUpdate;
    default:
      return std::nullopt;
  }
}

uint16_t traits_of(const Watch& watch, const analysis::Synchronization::Point& point) {
  const auto with = [](bool has, Recorder::Trait trait) { return has ? static_cast<int>(trait) : 0; };
  return with(point.follows_wait_in_interval, Recorder::kFollowsWaitInInterval) |
         with(point.follows_wait, Recorder::kFollowsWait) | with(point.precedes_release, Recorder::kPrecedesRelease) |
         with(point.may_meet_other_barrier, Recorder::kMayMeetOtherBarrier) |
         with(watch.update != 0, Recorder::kWritesBack) | with(watch.hand_over.reads_payload, Recorder::kReadsPayload) |
         with(watch.signal != Signal::kNone, Recorder::kHidesValue);
}

class Surveyor {
 public:
  explicit Surveyor(Survey& survey) : survey_(survey), kernel_(*survey.kernel), entry_(kernel_.entry_function()) {
    for (const auto& [index, function] : kernel_.functions) {
      if (index < kernel_.entry) first_operation_ += function.body.size();
      for (const ptx::Instruction& instruction : function.body) {
        const uint32_t callee = analysis::direct_callee(instruction);
        uses_heap_ |= callee != ptx::kNone && kernel_.module->functions[callee].name == "free";
        uses_cluster_ |= analysis::involves_the_cluster(instruction);
      }
    }
  }

  void run() {
    if (survey_.synchronization.has_barriers_elsewhere)
      return leave_out("it has barriers in functions that could not be inlined", ptx::kNone);
    for (uint32_t site = 0; site < kernel_.sites.size(); site++)
      if (kernel_.sites[site].function != kernel_.entry && survey_.plan.watch_at(site).watched)
        leave_out("functions that could not be inlined make some of its accesses", site);
    for (uint32_t position = 0; position < entry_.body.size(); position++)
      if (entry_.body[position].site != ptx::kNone) consider(position);
    drop_harmless_shared_accesses();
  }

 private:
  void leave_out(std::string_view why, uint32_t site) {
    if (std::ranges::count(survey_.gaps | std::views::keys, why) == 0) survey_.gaps.emplace_back(why, site);
  }

  uint32_t position_of(const Candidate& candidate) const { return candidate.operation - first_operation_; }

  void consider(uint32_t position) {
    const ptx::Instruction& instruction = entry_.body[position];
    const Watch& watch = survey_.plan.watches[first_operation_ + position];
    const analysis::Synchronization::Point& point = survey_.synchronization.points[position];
    const analysis::Site& site = kernel_.sites[instruction.site];
    Candidate candidate{{instruction.site, traits_of(watch, point)}, first_operation_ + position};
    if (point.may_meet_other_barrier || point.may_split_warp) {
      if (is_library_kernel_) return leave_out("its barriers are the library's own", instruction.site);
      candidate.recorder.role = point.counts_interval ? Role::kBarrier : Role::kWarpPrimitive;
      return survey_.candidates.push_back(candidate);
    }
    const std::optional<Role> role = watch.watched ? role_of_access(watch) : role_of_special(instruction, watch, point);
    if (!role) return;
    const bool is_remote = site.mapped.kind != analysis::Root::Kind::kUnknown ||
                           (uses_cluster_ && instruction.has(ptx::Mod::kSharedCluster));
    if (is_remote) return leave_out("it accesses the shared memory of other blocks", instruction.site);
    const uint32_t size_bytes = role == Role::kBulkCopy ? kWidestAccessBytes : site.size_bytes;
    if (!std::has_single_bit(size_bytes) || size_bytes > kWidestAccessBytes)
      return leave_out("it has accesses of more than 16 bytes", instruction.site);
    candidate.recorder.role = *role;
    candidate.recorder.size_shift = std::countr_zero(size_bytes);
    if (instruction.space == ptx::Space::kShared) candidate.recorder.traits |= Recorder::kInShared;
    if (watch.has(report::Exemption::kUnchangedExtreme) && size_bytes <= sizeof(uint64_t) &&
        report::in_force(report::Exemption::kUnchangedExtreme))
      candidate.recorder.traits |= Recorder::kMayBeIdle;
    const ptx::Space space = instruction.space == ptx::Space::kGeneric ? site.space : instruction.space;
    candidate.in_shared = space == ptx::Space::kShared || space == ptx::Space::kGeneric;
    candidate.in_global = space == ptx::Space::kGlobal || space == ptx::Space::kGeneric;
    if (candidate.in_shared && is_library_scratch(site))
      return leave_out("its shared memory is the library's own", instruction.site);
    if (candidate.in_global) find_roots(site, candidate);
    if (candidate.in_shared || candidate.in_global) survey_.candidates.push_back(std::move(candidate));
  }

  std::optional<Role> role_of_special(const ptx::Instruction& instruction, const Watch& watch,
                                      const analysis::Synchronization::Point& point) {
    if (instruction.is(ptx::Op::kLdmatrix)) return Role::kRead;
    if (instruction.is(ptx::Op::kStmatrix)) return Role::kWrite;
    const bool has_one_function = kernel_.functions.size() == 1;
    if (watch.signal == Signal::kCopy && has_one_function) return Role::kAsyncCopy;
    if (watch.signal == Signal::kCopy || watch.signal == Signal::kBulkCopy || watch.signal == Signal::kWarpWide)
      leave_out("it has bulk copies or matrix fragments, whose bytes are not followed", instruction.site);
    // All that shows of a bulk load is an access that no wait at all comes before.
    const bool is_first_load = watch.signal == Signal::kBulkCopy && instruction.is(ptx::Op::kCp) &&
                               !instruction.has_any(ptx::Mod::kTensor, ptx::Mod::kReduce) &&
                               instruction.space == ptx::Space::kShared && !point.follows_wait;
    return is_first_load && has_one_function ? std::optional(Role::kBulkCopy) : std::nullopt;
  }

  // What a kernel of CUB or Thrust does with the shared memory that it declares itself is no matter of its user's.
  bool is_library_scratch(const analysis::Site& site) const {
    const ptx::Variable* array = analysis::variable_of(kernel_, entry_, site.root);
    return is_library_kernel_ && array && report::is_cub_or_thrust(array->name);
  }

  void find_roots(const analysis::Site& site, Candidate& candidate) {
    using Kind = analysis::Root::Kind;
    if (site.root.kind == Kind::kParameter || site.root.kind == Kind::kModuleVariable)
      candidate.roots = {site.root};
    else if (site.root.kind == Kind::kReg)
      candidate.roots = site.candidates;
    if (!candidate.roots.empty() || !uses_heap_) return;
    // One thread may get what another has freed.
    candidate.in_global = false;
    leave_out("it frees memory, which may be what its loaded pointers lead to", candidate.recorder.site);
  }

  // The plan has no barrier intervals for a kernel with copies, and counts every matrix load as a store.
  void drop_harmless_shared_accesses() {
    std::vector<Candidate>& candidates = survey_.candidates;
    const auto is_load = [](const Candidate& candidate) { return candidate.recorder.role <= Role::kOrderedRead; };
    const auto is_early_load = [&](const Candidate& candidate) {
      return candidate.in_shared && is_load(candidate) && !(candidate.recorder.traits & Recorder::kFollowsWait);
    };
    // A copy that an mbarrier may complete counts as complete after any wait.
    if (std::ranges::none_of(candidates, is_early_load))
      std::erase_if(candidates, [&](const Candidate& each) {
        const bool is_dropped = each.is_copy() && (each.recorder.traits & Recorder::kPrecedesRelease);
        if (is_dropped) leave_out("its mbarriers or named barriers may order them", each.recorder.site);
        return is_dropped || each.recorder.role == Role::kBulkCopy;
      });
    const analysis::Paths paths(entry_);
    std::vector<bool> stops(entry_.body.size());
    std::vector<uint32_t> writes, copies, starts;
    for (uint32_t at = 0; at < stops.size(); at++)
      stops[at] = survey_.synchronization.points[at].counts_interval && !entry_.body[at].guard;
    for (const Candidate& candidate : candidates) {
      if (candidate.in_shared && !is_load(candidate)) writes.push_back(position_of(candidate));
      if (candidate.is_copy()) copies.push_back(position_of(candidate));
    }
    const std::vector<bool> leads_to_write = paths.before(writes, stops);
    for (uint32_t at = 0; at < stops.size(); at++)
      if (leads_to_write[at] && (stops[at] || at == 0)) starts.push_back(at);
    const std::vector<bool> is_near_write = paths.after(starts, stops), follows_copy = paths.after(copies);
    for (Candidate& candidate : candidates)
      if (is_load(candidate))
        candidate.in_shared &= is_near_write[position_of(candidate)] || follows_copy[position_of(candidate)];
    std::erase_if(candidates,
                  [](const Candidate& each) { return each.is_access() && !each.in_shared && !each.in_global; });
  }

  Survey& survey_;
  const analysis::Kernel& kernel_;
  const ptx::Function& entry_;
  const bool is_library_kernel_ = report::is_cub_or_thrust(entry_.name);
  uint32_t first_operation_ = 0;
  bool uses_heap_ = false, uses_cluster_ = false;
};

}  // namespace

Survey::Survey(std::shared_ptr<const analysis::Kernel> surveyed)
    : kernel(std::move(surveyed)), plan(*kernel), synchronization(*kernel, plan) {
  Surveyor(*this).run();
}

unsigned shared_shift_of(const Survey& survey, const Request& request) {
  unsigned shift = kWidestShift;
  for (size_t i = 0; i < survey.candidates.size(); i++)
    if (request.recorded[i] && survey.candidates[i].in_shared)
      shift = std::min<unsigned>(shift, survey.candidates[i].recorder.size_shift);
  return shift;
}

// Only accesses with the same granule are compared. Parts of words are costly, so only their own root has such cells.
unsigned global_shift_of(const Survey& survey, const Request& request, const Candidate& candidate) {
  unsigned shift = kWidestShift;
  for (size_t i = 0; i < survey.candidates.size(); i++) {
    const Candidate& other = survey.candidates[i];
    if (!request.recorded[i] || !other.in_global) continue;
    const unsigned theirs = other.recorder.size_shift;
    shift = std::min(shift, other.roots == candidate.roots ? theirs : std::max(theirs, kWordShift));
  }
  return shift;
}

uint32_t cells_on_chip(const Survey& survey, const Request& request) {
  const uint32_t cells = (request.on_chip_bytes >> shared_shift_of(survey, request)) + kMeetingCells +
                         kProgressCells * request.copying_threads;
  return cells + cells % 2;
}

uint32_t added_shared_bytes(const Survey& survey, const Request& request) {
  constexpr uint32_t kGrainBytes = 256;  // a GPU rounds a block's shared memory up to no more than this
  const uint32_t bytes = kCellAlignmentBytes + cells_on_chip(survey, request) * sizeof(uint64_t);
  return request.on_chip_bytes == 0 ? 0 : (bytes + kGrainBytes - 1) / kGrainBytes * kGrainBytes;
}

}  // namespace cuvet::gpu::races
