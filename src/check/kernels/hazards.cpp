#include "check/kernels/hazards.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <iterator>
#include <optional>
#include <set>

#include "analysis/frames.h"
#include "analysis/sites.h"
#include "check/calls/rule_initialization.h"
#include "check/explain/describe.h"
#include "check/explain/kernel_wording.h"
#include "check/kernels/declarations.h"
#include "check/kernels/races.h"
#include "report/demangle.h"
#include "report/exemptions.h"
#include "report/unchecked.h"
#include "report/writer.h"

namespace cuvet::check {
namespace {

using device::Hazard;

// The root of each library's headers is known by a file in it, or else by not being the user's.
bool is_header_of_cub_or_thrust(const std::string& path) {
  constexpr std::pair<std::string_view, std::string_view> kRoots[] = {{"/cub/", "version.cuh"},
                                                                      {"/thrust/", "version.h"}};
  return std::ranges::any_of(kRoots, [&](const auto& root) {
    const size_t at = path.rfind(root.first);
    if (at == std::string::npos) return false;
    if (access(path.c_str(), F_OK) != 0) return !host::is_user_file(path);
    return access(path.substr(0, at + root.first.size()).append(root.second).c_str(), F_OK) == 0;
  });
}

// Under -G a function's local memory is its own, so code of the user's may load the library's through a reference.
bool loads_own_locals(const analysis::Kernel& kernel, uint32_t site) {
  return !kernel.module->debug || analysis::accesses_own_frame(kernel, site);
}

// Whether the load is of memory that CUB or Thrust keeps for a tile. What a functor of the user's reads from arrays of
// its own is not, even in a kernel of theirs.
bool loads_tile_of_cub_or_thrust(const analysis::Kernel& kernel, const Hazard& load) {
  if (load.in_heap) return false;
  if (report::is_cub_or_thrust(load.object_name)) return true;
  const ptx::Function& entry = kernel.entry_function();
  const report::Stack frames = device_frames(kernel, load.first.site);
  // Without lines, all that shows of an inlined function is its shared variables.
  if (!frames.front().has_line() && kernel.module->locations.empty())
    return report::is_cub_or_thrust(entry.name) ||
           std::ranges::any_of(frames, report::is_cub_or_thrust, &report::SourceLocation::function) ||
           std::ranges::any_of(entry.variables, report::is_cub_or_thrust, &ptx::Variable::name);
  bool is_users = false;
  for (const report::SourceLocation& frame : frames) {
    // Under -G the lines of a force-inlined function bear the name of its caller.
    const bool has_users_file = frame.has_line() && host::is_user_file(frame.file);
    if (is_header_of_cub_or_thrust(frame.file) && kernel.module->debug) break;
    if (report::is_cub_or_thrust(frame.function) && (!has_users_file || is_header_of_cub_or_thrust(frame.file))) break;
    is_users = is_users || has_users_file;
    if (&frame == &frames.back() && !report::is_cub_or_thrust(entry.name)) return false;
  }
  return !is_users || (load.space == ptx::Space::kLocal && !loads_own_locals(kernel, load.first.site));
}

bool is_kernels_own_memory(const Hazard& load) { return load.space != ptx::Space::kGlobal || load.in_heap; }

// Of the hazards on the device heap, a launch keeps one for each site, whichever allocation that is in.
uint64_t object_of(const Hazard& hazard) { return hazard.in_heap ? UINT64_MAX : hazard.object_base; }

// What was known of a load's allocation when the load ran. The allocation is null for the kernel's own memory.
struct LoadedMemory {
  AllocationRef allocation;
  std::optional<ShortLaunch> writer;
};

LoadedMemory memory_of_load(const State& state, const KernelLaunch& launch, const Hazard& load) {
  AllocationRef allocation =
      is_kernels_own_memory(load) ? nullptr : state.allocations.find(load.object_base, launch.sequence);
  return {allocation, allocation ? state.initialization.short_launch_of(*allocation) : std::nullopt};
}

// A kernel that treats padded rows as one flat array computes padding from padding.
bool only_fills_row_padding(const Hazard& hazard, const Allocation& allocation,
                            const std::optional<ShortLaunch>& writer) {
  const size_t offset = hazard.address - hazard.object_base;
  if (hazard.first.access != analysis::Access::kLoad || hazard.second.access != analysis::Access::kStore) return false;
  return is_row_padding(allocation, offset, writer) && report::exempt(report::Exemption::kRowPadding);
}

class HazardReporter {
 public:
  HazardReporter(State& state, const KernelLaunch& launch, Initialization::Ticket ticket)
      : state_(state), launch_(launch), kernel_(*launch.kernel), ticket_(ticket) {}

  // In an in-place algorithm of CUB, a thread block overwrites what earlier blocks have loaded, once it has seen their
  // flags. It needs no fence for that, because each flag's value is computed from those loads.
  bool is_ordered_by_look_back(const Hazard& race) const {
    return race.reach == Hazard::Reach::kGrid &&
           (race.first.access == analysis::Access::kLoad || race.second.access == analysis::Access::kLoad) &&
           is_in_library_algorithm(kernel_, race.first.site) && is_in_library_algorithm(kernel_, race.second.site) &&
           kernel_.summary.polls_with_loads && report::exempt(report::Exemption::kCubLookBack);
  }

  void report_divergence(const Hazard& hazard) const {
    const report::Site key = key_of(report::Kind::kBarrierDivergence, hazard);
    const report::Site site = launch_site(launch_, key);
    if (report::repeat(site)) return;
    report::Finding finding = word_divergence(hazard);
    finding.kind = report::Kind::kBarrierDivergence;
    finding.message = fmt::format("kernel {} {}", kernel_words(kernel_), finding.message);
    locate_in_kernel(finding, launch_, hazard.second.site);
    report::add(site, finding, key);
  }

  // Whether the load is no mistake, or none of its own.
  bool is_excused(const Hazard& load) const {
    const AllocationRef allocation = memory_of_load(state_, launch_, load).allocation;
    return (!is_kernels_own_memory(load) && !allocation) || is_excused(load, allocation.get());
  }

  // Returns whether it was reported.
  bool report_uninitialized(const Hazard& hazard) const {
    if (hazard.origin == 0 && report::repeat(site_of_load(hazard, report::Severity::kError))) return true;
    if (is_excused(hazard)) return false;
    const report::SourceLocation used_at = device_location(kernel_, ptx::kNone, hazard.use_location);
    if (hazard.origin != 0) {
      std::vector<report::Note> unused;
      state_.taint_origins.find(hazard.origin)
          ->report(report::Severity::kError, {fmt::format("the result, in {}, is used here, by {} of kernel {}",
                                                          object_words(state_, launch_, hazard, unused),
                                                          who(hazard.second), kernel_words(kernel_)),
                                              used_at.has_line() ? used_at : launch_.stack.location()});
      return true;
    }
    std::optional<report::Note> use;
    if (used_at.has_line() && used_at.line != device_location(kernel_, hazard.first.site).line)
      use = {fmt::format("{} uses the value here", who(hazard.second)), used_at};
    report_load(hazard, memory_of_load(state_, launch_, hazard), report::Severity::kError, use);
    return true;
  }

  // For a load whose value was stored, and is used only now.
  void report_stored_load(const Hazard& load, const LoadedMemory& memory, report::Severity severity,
                          const report::Note& use) const {
    if (!report::repeat(site_of_load(load, severity)) &&
        !(memory.allocation && state_.blame.explains(*memory.allocation, report::Kind::kUninitializedRead)))
      report_load(load, memory, severity, use);
  }

 private:
  // The code that launches a kernel must fill its global memory, so each call site may have a mistake of its own. Any
  // other mistake is in the kernel, wherever that is launched. A warning must not stand for a later error.
  report::Site cause_of_load(const Hazard& load, report::Severity severity) const {
    return report::site(report::Kind::kUninitializedRead, access_key(kernel_, load.first.site, load), severity,
                        is_kernels_own_memory(load) ? 0 : launch_.stack.id());
  }

  report::Site site_of_load(const Hazard& load, report::Severity severity) const {
    return launch_site(launch_, cause_of_load(load, severity));
  }

  void report_load(const Hazard& hazard, const LoadedMemory& memory, report::Severity severity,
                   const std::optional<report::Note>& use) const {
    if (analysis::warp_primitive_at(kernel_, hazard.first.site) == analysis::WarpPrimitive::kShuffle)
      return report_absent_lane(hazard, severity, use);
    const uint64_t offset = hazard.address - hazard.object_base;
    std::vector<report::Note> allocation_notes;
    report::Finding finding{
        .kind = report::Kind::kUninitializedRead,
        .severity = severity,
        .message =
            fmt::format("kernel {} {} bytes of {} that nothing has written", kernel_words(kernel_),
                        access_verb(hazard.first.access), object_words(state_, launch_, hazard, allocation_notes)),
        .notes = {{fmt::format("{} reads {} {}", who(hazard.first), size_words(hazard.size_bytes),
                               position_words(hazard)),
                   {}}},
        .label = hazard.space == ptx::Space::kLocal
                     ? "uninitialized"
                     : fmt::format("uninitialized at offset {} of {}", offset, hazard.object_bytes)};
    if (use) finding.notes.push_back(*use);
    locate_in_kernel(finding, launch_, hazard.first.site);
    finding.notes.insert(finding.notes.end(), allocation_notes.begin(), allocation_notes.end());
    if (memory.allocation) {
      explain_unwritten(finding, state_, *memory.allocation, offset, memory.writer);
      if (severity == report::Severity::kError) state_.blame.record(*memory.allocation, finding.kind);
    } else if (hazard.space == ptx::Space::kShared) {
      finding.help =
          "shared memory starts with arbitrary bytes in every block: give each element that is read a value first, "
          "such as 0 from the threads that have no data";
    } else {
      finding.help = hazard.in_heap
                         ? "`malloc` and `new` return arbitrary bytes: give each element a value first"
                         : "a local array or struct starts with arbitrary bytes: initialize it, as with `= {}`";
    }
    report::add(site_of_load(hazard, severity), finding, cause_of_load(hazard, severity));
  }

  // The hazard's mask names that lane.
  void report_absent_lane(const Hazard& hazard, report::Severity severity,
                          const std::optional<report::Note>& use) const {
    const unsigned lane = std::countr_zero(hazard.mask);
    const uint64_t threads = launch_.shape.block.count();
    const bool exists = thread_number(hazard.first, launch_.shape) / 32 * 32 + lane < threads;
    report::Finding finding{
        .kind = report::Kind::kUninitializedRead,
        .severity = severity,
        .message =
            fmt::format("kernel {} uses a value that it has shuffled from an absent lane", kernel_words(kernel_)),
        .help =
            fmt::format("such a value is undefined: {}, or use the result only where the source lane {}",
                        exists ? "let all 32 lanes take part, the spare ones with a neutral value"
                               : "round the block up to a multiple of 32, and give the spare threads a neutral value",
                        exists ? "does" : "exists"),
        .notes = {{fmt::format("{} reads lane {}, which {}", who(hazard.first), lane,
                               exists ? "has exited or is not in the mask"
                                      : fmt::format("does not exist: the block's {} threads do not fill its last warp",
                                                    threads)),
                   {}}},
        .label = fmt::format("lane {} takes no part", lane)};
    if (use) finding.notes.push_back(*use);
    locate_in_kernel(finding, launch_, hazard.first.site);
    report::add(site_of_load(hazard, severity), finding, cause_of_load(hazard, severity));
  }

  report::Site key_of(report::Kind kind, const Hazard& hazard) const {
    return report::site(kind, hazard.kind, place_key(kernel_, hazard.first.site),
                        place_key(kernel_, hazard.second.site));
  }

  std::string who(const Hazard::Party& party) const { return thread_words(party.who, launch_.shape); }

  // Whether the read is no mistake, or follows from one that has been reported. `allocation` is null for the kernel's
  // own memory: shared, local or from the device's heap.
  bool is_excused(const Hazard& hazard, const Allocation* allocation) const {
    if (hazard.space == ptx::Space::kShared && warn_if_in_misfit_cub_block(launch_, hazard.first.site)) return true;
    // CUB and Thrust drop what they compute from a last tile's unused slots in ways that cannot be followed.
    if (!allocation)
      return loads_tile_of_cub_or_thrust(kernel_, hazard) && report::exempt(report::Exemption::kCubUnusedSlots);
    return state_.blame.explains(*allocation, report::Kind::kUninitializedRead) ||
           state_.initialization.has_concurrent_writer(ticket_, *allocation, kernel_.summary.polls_with_loads) ||
           may_be_written_unseen(state_, "kernels") ||
           only_fills_row_padding(hazard, *allocation, state_.initialization.short_launch_of(*allocation));
  }

  std::string primitive_at(uint32_t site) const {
    switch (analysis::warp_primitive_at(kernel_, site)) {
      case analysis::WarpPrimitive::kSyncWarp:
        return "`__syncwarp`";
      case analysis::WarpPrimitive::kShuffle:
        return "a shuffle";
      case analysis::WarpPrimitive::kVote:
        return "a vote";
      default:
        return "a warp primitive";
    }
  }

  report::Finding word_divergence(const Hazard& hazard) const {
    const std::string primitive = primitive_at(hazard.second.site), one = who(hazard.second), other = who(hazard.first);
    const report::SourceLocation there = device_location(kernel_, hazard.first.site);
    const char* name_the_callers =
        "every lane that the mask names must make this call with the same mask: move the call out of the branch, or "
        "take the mask from __ballot_sync before it";
    switch (hazard.kind) {
      case Hazard::Kind::kExitBeforeBarrier:
        return {.message = "has threads that exit without reaching a `__syncthreads` at which others wait",
                .help =
                    "let all threads of the block reach it: put the condition around the work, not around the "
                    "barrier or a `return`",
                .notes = {{fmt::format("{} has exited", other), {}}, note_on_strict("exit-before-barrier")},
                .label = fmt::format("{} waits here", one)};
      case Hazard::Kind::kDifferentBarriers:
        return {.message = "has threads of one block waiting at different `__syncthreads`",
                .help = "all threads of a block must reach the same __syncthreads: move it out of the branch",
                .notes = {{fmt::format("{} waits at this one", other), there}},
                .label = fmt::format("{} waits here", one)};
      case Hazard::Kind::kCallerNotInMask:
        return {.message = fmt::format("calls {} with a mask that leaves out a calling lane", primitive),
                .help = "each lane must name itself: give every group of lanes its own mask, or 0xffffffff to all",
                .notes = {{fmt::format("{} is lane {}, and passes the mask {:#010x}", one,
                                       thread_number(hazard.second, launch_.shape) % 32, hazard.mask),
                           {}}},
                .label = fmt::format("the mask is {:#010x}", hazard.mask)};
      case Hazard::Kind::kDifferentMasks:
        return {.message = fmt::format("calls {} with masks that disagree", primitive),
                .help = name_the_callers,
                .notes = {{fmt::format("{} passes {:#010x}, which names {}, but that passes another", one, hazard.mask,
                                       other),
                           {}}},
                .label = fmt::format("one mask is {:#010x}", hazard.mask)};
      case Hazard::Kind::kMemberNeverComes:
        return {.message = fmt::format("calls {} with a mask that names a lane which never calls it", primitive),
                .help = name_the_callers,
                .notes = {{fmt::format("{} passes {:#010x}, but {} waits elsewhere", one, hazard.mask, other), {}}},
                .label = fmt::format("the mask is {:#010x}", hazard.mask)};
      default:
        return {.message = fmt::format("calls {} with a mask that names a lane which never calls it", primitive),
                .help = name_the_callers,
                .notes = {{fmt::format("{} waits at {} here instead", other, primitive_at(hazard.first.site)), there}},
                .label = fmt::format("{} passes the mask {:#010x}", one, hazard.mask)};
    }
  }

  State& state_;
  const KernelLaunch& launch_;
  const analysis::Kernel& kernel_;
  const Initialization::Ticket ticket_;
};

}  // namespace

device::OriginId keep_for_later(State& state, const KernelLaunch& launch, const Hazard& load) {
  const LoadedMemory memory = memory_of_load(state, launch, load);
  // All loads from one shared array have one cause.
  const TaintOrigins::Key key{
      launch.kernel.get(), launch.stack.id(),
      load.space == ptx::Space::kShared ? ptx::kNone : uint64_t{load.member_bytes} << 32 | load.first.site,
      memory.allocation ? memory.allocation->origin.stack.id() : load.object_base};
  const auto& [block, thread] = load.first.who;
  const TaintOrigin::Rank rank{launch.sequence, block.z,  block.y,  block.x,
                               thread.z,        thread.y, thread.x, load.first.site};
  return state.taint_origins.add(key, memory.allocation ? memory.allocation->allocated : 0, rank, [&] {
    return TaintOrigin{
        memory.allocation ? memory.allocation->allocated : 0, rank,
        memory.allocation && is_row_padding(*memory.allocation, load.address - load.object_base, memory.writer),
        [&state, launch, load, memory](report::Severity severity, const report::Note& use) {
          HazardReporter(state, launch, 0).report_stored_load(load, memory, severity, use);
        }};
  });
}

std::vector<device::OriginId> report_hazards(State& state, RaceGroups& groups, const KernelLaunch& launch,
                                             Initialization::Ticket ticket, std::span<const Hazard> hazards,
                                             std::span<const StoredLoad> stored, bool writes_were_missed) {
  std::vector<device::OriginId> excused;
  const HazardReporter reporter(state, launch, ticket);
  if (std::ranges::count(hazards, Hazard::Kind::kOutOfShadow, &Hazard::kind) != 0)
    report::unchecked(report::Omission::kRaceShadow, fmt::format("races in kernel {}", kernel_words(*launch.kernel)),
                      "their shadow does not fit in memory; run a smaller problem, or raise CUVET_SHADOW_MIB");
  // Once a block's threads disagree at a barrier, its later barriers and its races follow from that. Threads that have
  // only exited leave the others in order.
  const auto is_exit = [](const Hazard& hazard) { return hazard.kind == Hazard::Kind::kExitBeforeBarrier; };
  const auto divergence =
      std::ranges::find_if(hazards, [&](const Hazard& hazard) { return hazard.is_divergence() && !is_exit(hazard); });
  const bool has_diverged = divergence != hazards.end();
  if (has_diverged)
    reporter.report_divergence(*divergence);
  else if (const auto exit = std::ranges::find_if(hazards, is_exit); exit != hazards.end())
    reporter.report_divergence(*exit);
  const auto follows_from_divergence = [&](const Hazard& race) {
    return has_diverged && (race.reach != Hazard::Reach::kGrid || race.space == ptx::Space::kShared ||
                            launch.kernel->summary.may_hand_over());
  };

  const auto follows_from_overlap = [&](const Hazard& hazard) {
    if (hazard.space != ptx::Space::kGlobal) return false;
    const AllocationRef allocation = state.allocations.find(hazard.object_base, launch.sequence);
    return allocation && state.blame.explains(*allocation, report::Kind::kOverlappingBuffers) &&
           is_in_library_algorithm(*launch.kernel, hazard.first.site);
  };

  std::vector<Hazard> races;
  std::ranges::copy_if(hazards, std::back_inserter(races), [&](const Hazard& hazard) {
    return hazard.is_race() && !follows_from_divergence(hazard) && !follows_from_overlap(hazard) &&
           !reporter.is_ordered_by_look_back(hazard);
  });
  // A read that comes too early finds its bytes unwritten, and so does one whose store was refused.
  std::set<uint64_t> explained;
  for (const Hazard& race : races)
    if (!race.is_only_a_warning()) explained.insert(object_of(race));
  report_races(state, groups, launch, std::move(races));
  if (has_diverged) {
    std::ranges::transform(stored, std::back_inserter(excused), &StoredLoad::id);
    return excused;
  }
  const auto is_consequence = [&](const Hazard& load) {
    return writes_were_missed || explained.contains(object_of(load)) || follows_from_overlap(load);
  };
  for (const auto& [id, load] : stored)
    if (is_consequence(load) || reporter.is_excused(load)) excused.push_back(id);
  for (const Hazard& hazard : hazards)
    if (hazard.kind == Hazard::Kind::kUninitialized && !is_consequence(hazard) &&
        std::ranges::count(excused, hazard.origin) == 0 && reporter.report_uninitialized(hazard))
      explained.insert(object_of(hazard));
  for (const auto& [id, load] : stored)
    if (load.space != ptx::Space::kLocal && is_consequence(load)) excused.push_back(id);
  return excused;
}

}  // namespace cuvet::check
