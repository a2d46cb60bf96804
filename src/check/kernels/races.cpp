#include "check/kernels/races.h"

#include <fmt/core.h>

#include <algorithm>
#include <climits>

#include "base/hash.h"
#include "check/explain/describe.h"
#include "check/explain/kernel_wording.h"
#include "check/kernels/cub_blocks.h"
#include "check/kernels/declarations.h"
#include "check/kernels/library_hazards.h"
#include "host/stack.h"
#include "report/demangle.h"
#include "report/exemptions.h"
#include "report/writer.h"

namespace cuvet::check {
namespace {

using device::Hazard;
using Reach = Hazard::Reach;
using Gap = Hazard::PipelineGap;
using CopyKind = Hazard::Party::Copy;

bool has_access(const Hazard& race, analysis::Access access) {
  return race.first.access == access || race.second.access == access;
}

bool names_two_dynamic_arrays(const analysis::Kernel& kernel, const Hazard& race) {
  if (race.space != ptx::Space::kShared || std::max(race.first.site, race.second.site) >= kernel.sites.size())
    return false;
  const analysis::Root &one = kernel.sites[race.first.site].root, &other = kernel.sites[race.second.site].root;
  return one != other && one.kind == analysis::Root::Kind::kModuleVariable && one.kind == other.kind;
}

std::string help_between_blocks(const Hazard& race, const analysis::Kernel& kernel) {
  using enum analysis::Access;
  if (race.space == ptx::Space::kShared)
    return "__syncthreads does not order the blocks of a cluster: put cluster.sync() between the two accesses";
  if (has_access(race, kAtomic))
    return has_access(race, kStore)
               ? "__syncthreads does not order blocks: set the starting value before the launch, as with cudaMemset"
               : "__syncthreads does not order blocks: use the value that the atomic returns, or read the total in a "
                 "later kernel";
  if (kernel.summary.may_hand_over())
    return "__syncthreads does not order blocks. To hand data over with a flag, counter or lock, call __threadfence() "
           "after writing it, then __syncthreads() if several threads wrote, then set the flag; and call "
           "__threadfence() after seeing the flag";
  if (race.updates_one_element) return {};
  return "__syncthreads does not order blocks: write the results to a second array, or split the kernel in two";
}

std::string help_within_block(const Hazard& race, const device::LaunchShape& shape) {
  if (race.reach == Reach::kBlock) return "put __syncthreads() between the two accesses";
  return shape.block.count() > 32
             ? "put __syncthreads() between the two accesses, or __syncwarp() if only lanes of one warp share the data"
             : "put __syncwarp() between the two accesses: the lanes of a warp do not run in lockstep";
}

// A library has made the threads and blocks, so its user has no __syncthreads to call. Empty for any other race.
std::string_view help_in_library(const Hazard& race, const analysis::Kernel& kernel) {
  const bool in_kokkos = is_kokkos_launch_of(kernel), in_teams = is_kokkos_launch_of(kernel, "10TeamPolicy");
  if (!in_kokkos && !report::is_cub_or_thrust(kernel.entry_function().name)) return {};
  if (!in_teams && race.space != ptx::Space::kGlobal) return {};
  if (race.updates_one_element && in_kokkos)
    return "several threads read this element and write it back, so updates get lost: use an atomic such as "
           "Kokkos::atomic_add, or a reduction";
  if (race.updates_one_element)
    return "several threads read this element and write it back, so updates get lost: use an atomic such as atomicAdd, "
           "or a reduction";
  if (race.first.site == race.second.site)
    return "several threads store different values here, and any of them may be the last: give each an element of its "
           "own";
  if (!in_teams)
    return "the library works on all elements at once, in no order: write the results to a second array, or split the "
           "work into two calls";
  return race.reach == Reach::kGrid
             ? "team_barrier() does not order teams: write the results to a second array, or split the work into two "
               "calls"
             : "put the team's team_barrier() between the two accesses";
}

bool has_copy(const Hazard& race, CopyKind copy) { return race.first.copy == copy || race.second.copy == copy; }

bool lacks_acquire(const Hazard& race) { return race.first.lacks_acquire || race.second.lacks_acquire; }

// Empty for a plain race.
std::string_view help_for_kind(const Hazard& race) {
  switch (race.kind) {
    case Hazard::Kind::kBlockScope:
      return "an atomic with the scope of a block is not atomic for other blocks: use the form without `_block`";
    case Hazard::Kind::kClusterScope:
      return "an atomic with the scope of a cluster is not atomic for other clusters: use `.gpu` in place of "
             "`.cluster`";
    case Hazard::Kind::kCopyInFlight:
      if (race.first.copy == CopyKind::kAsync) return {};
      return "wait for the copy first: at its mbarrier, or with cp.async.bulk.commit_group and then "
             "cp.async.bulk.wait_group in the thread that started it. __syncthreads does not wait for a copy";
    case Hazard::Kind::kNoProxyFence:
      return "a bulk copy accesses memory through the async proxy, which barriers do not order with ordinary stores: "
             "put fence.proxy.async (cuda::ptx::fence_proxy_async) after the stores, before the barrier";
    case Hazard::Kind::kUnfencedPayload:
      return "`volatile` does not order stores, so the flag may arrive before the data: put __threadfence() between "
             "storing the data and setting the flag";
    case Hazard::Kind::kLostUpdate:
      return "`volatile` does not make a load and a store one step, so updates get lost: use an atomic such as "
             "atomicAdd";
    case Hazard::Kind::kOneValue:
      return "all threads store the same value here, and the load only decides a branch, but it may not see the "
             "store. If a late value is harmless, make both accesses `volatile` or use cuda::atomic_ref; if the load "
             "must see it, put a barrier between them";
    case Hazard::Kind::kLockstep:
      return "`volatile` does not keep a warp's lanes in step: put __syncwarp() between the write and the read, or "
             "use __shfl_down_sync";
    default:
      return {};
  }
}

std::string help_for_pipeline(const Hazard& race) {
  switch (race.pipeline_gap) {
    case Gap::kLongerWait:
      return fmt::format(
          "the wait before this read leaves the newest {0} in flight, and so this copy: lower it to "
          "__pipeline_wait_prior({1}), or cp.async.wait_group {1}",
          race.groups_left == 1 ? "group" : fmt::format("{} groups", race.groups_left), race.newer_groups);
    case Gap::kBarrierAfterWait:
      return "a thread waits only for its own copies: put __syncthreads() between the wait and the read";
    case Gap::kBarrierBeforeCopy:
      return "no barrier comes between the read and the start of this copy: put __syncthreads() after each wait, and "
             "between the last read of a stage and the next copy into it";
    default:
      return race.first.who.thread == race.second.who.thread
                 ? "wait for the copy first, with __pipeline_wait_prior or the pipeline's or barrier's wait"
                 : "wait for the copy first, with __pipeline_wait_prior, and put __syncthreads() after the wait";
  }
}

std::string race_help(const Hazard& race, const KernelLaunch& launch) {
  if (race.pipeline_gap != Gap::kUnknown) return help_for_pipeline(race);
  if (const std::string_view help = help_for_kind(race); !help.empty()) return std::string(help);
  if (lacks_acquire(race))
    return fmt::format(
        "{} sees the flag or takes the lock but does not acquire it: put __threadfence() after the load or atomic that "
        "does so",
        thread_words((race.first.lacks_acquire ? race.first : race.second).who, launch.shape));
  if (!race.unread_index.empty())
    return fmt::format(
        "the two threads differ only in {0}, which the kernel never reads, so they do the same work: use {0} in the "
        "index, or launch with a size of 1 in that dimension",
        race.unread_index);
  if (has_copy(race, CopyKind::kAsync) && race.space == ptx::Space::kShared &&
      has_access(race, analysis::Access::kLoad))
    return "an asynchronous copy may write at any time until its thread has waited for it. Read its data only after "
           "that wait and then a barrier (__pipeline_wait_prior(n) leaves the newest n groups in flight), and put a "
           "barrier between the last read and the next copy";
  if (names_two_dynamic_arrays(*launch.kernel, race)) return kOneDynamicArrayHelp;
  if (const std::string_view help = help_in_library(race, *launch.kernel); !help.empty()) return std::string(help);
  std::string by_order =
      race.reach == Reach::kGrid ? help_between_blocks(race, *launch.kernel) : help_within_block(race, launch.shape);
  if (race.updates_one_element)
    return "several threads read this element and write it back, so updates get lost: use an atomic such as atomicAdd, "
           "or give each thread an element of its own" +
           (by_order.empty() ? "" : ". If they are meant to take turns: " + by_order);
  if (race.first.site != race.second.site) return by_order;
  const bool lacks_block = race.reach == Reach::kGrid && race.first.who.thread == race.second.who.thread;
  return fmt::format("several threads store different values here, and any of them may be the last: give each {}",
                     lacks_block ? "an element of its own; the index may lack blockIdx" : "an element of its own");
}

std::string race_message(const Hazard& race, const std::string& object) {
  switch (race.kind) {
    case Hazard::Kind::kLockstep:
      return fmt::format("passes values between lanes through volatile {} with no `__syncwarp`", object);
    case Hazard::Kind::kLostUpdate:
      return fmt::format("can lose updates of volatile {}", object);
    case Hazard::Kind::kUnfencedPayload:
      return fmt::format("hands over volatile {} by a flag, with no fence", object);
    default:
      return fmt::format("has a data race on {}", object);
  }
}

std::string words_on_first(const Hazard& race) {
  const bool reads = race.first.access == analysis::Access::kLoad;
  if (race.pipeline_gap >= Gap::kBarrierAfterWait)
    return "starts an asynchronous copy to the same bytes here, and no barrier orders the two";
  if (race.kind == Hazard::Kind::kCopyInFlight || race.pipeline_gap != Gap::kUnknown)
    return fmt::format("starts an asynchronous copy {} the same bytes here, and no wait for it comes between the two",
                       reads ? "from" : "to");
  return fmt::format(
      "{} the same bytes here, and {}", access_verb(race.first.access),
      race.kind == Hazard::Kind::kNoProxyFence ? "no proxy fence comes between the two" : "nothing orders the two");
}

report::Finding word_race(const State& state, const KernelLaunch& launch, const Hazard& race) {
  const analysis::Kernel& kernel = *launch.kernel;
  const std::string first = thread_words(race.first.who, launch.shape),
                    second = thread_words(race.second.who, launch.shape);
  std::vector<report::Note> allocation_notes;
  const std::string object = object_words(state, launch, race, allocation_notes);
  report::Finding finding{
      .kind = report::Kind::kDataRace,
      .severity = race.is_only_a_warning() ? report::Severity::kWarning : report::Severity::kError,
      .message = fmt::format("kernel {} {}", kernel_words(kernel), race_message(race, object)),
      .help = race_help(race, launch),
      .notes = {{fmt::format("{} {} it {}", second, access_verb(race.second.access), position_words(race)), {}},
                {fmt::format("{} {}", first, words_on_first(race)), device_location(kernel, race.first.site),
                 device_frames(kernel, race.first.site)}},
      .label = fmt::format("{} {} here", second, access_verb(race.second.access))};
  if (!race.refused_exemption.empty()) finding.notes.push_back(note_on_strict(race.refused_exemption));
  if (race.space == ptx::Space::kShared) explain_by_cub_block(finding, launch, race.second.site);
  locate_in_kernel(finding, launch, race.second.site);
  finding.notes.insert(finding.notes.end(), allocation_notes.begin(), allocation_notes.end());
  return finding;
}

// A finding stands at the read that races with a copy, and otherwise at the later access in the code.
bool belongs_swapped(const Hazard& race) {
  if (race.pipeline_gap != Gap::kUnknown) return race.second.copy == CopyKind::kAsync;
  return race.kind != Hazard::Kind::kCopyInFlight && race.kind != Hazard::Kind::kNoProxyFence &&
         race.second.site < race.first.site;
}

int rank_of_gap(Gap gap) { return gap == Gap::kUnknown ? INT_MAX : static_cast<int>(gap); }

// Sorts the race to show first. That is the one with the widest scope, since its fix also covers the others, and among
// those the earliest in the grid, since every run finds it.
auto rank_of_race(const Hazard& race) {
  const auto rank = [](const Hazard::Party& party) {
    return std::tuple(party.who.block.z, party.who.block.y, party.who.block.x);
  };
  return std::tuple(race.is_only_a_warning() ? race.kind : Hazard::Kind::kRace, !lacks_acquire(race),
                    race.unread_index.empty(), rank_of_gap(race.pipeline_gap), -static_cast<int>(race.reach),
                    std::max(rank(race.first), rank(race.second)), race.second.site, race.first.site);
}

// libcu++'s memcpy_async has no proxy fence before its bulk load. Without lines, any such load may be that one.
bool is_excused_library_copy(const analysis::Kernel& kernel, const Hazard& race) {
  if (race.kind != Hazard::Kind::kNoProxyFence || race.second.copy != CopyKind::kLinearBulkLoad) return false;
  const report::Stack frames = device_frames(kernel, race.second.site);
  const auto is_library_copy = [](const report::SourceLocation& frame) {
    return !frame.has_line() ||
           (!host::is_user_file(frame.file) && (frame.function + frame.file).find("memcpy_async") != std::string::npos);
  };
  return std::ranges::any_of(frames, is_library_copy) && report::exempt(report::Exemption::kMemcpyAsyncProxy);
}

}  // namespace

report::Note note_on_strict(std::string_view exemption) {
  return {fmt::format("this is reported because of --strict; otherwise the exemption `{}` applies", exemption), {}};
}

report::Site RaceGroups::finding_of(const analysis::Kernel& kernel, const Hazard& race) {
  const auto line_of = [&](const Hazard::Party& party) {
    const bool by_object = race.kind == Hazard::Kind::kLockstep || !device_location(kernel, party.site).has_line();
    return by_object ? report::site(report::Kind::kDataRace, race.is_only_a_warning(), place_key(kernel, ptx::kNone),
                                    std::hash<std::string_view>{}(race.object_name))
                     : report::site(report::Kind::kDataRace, access_key(kernel, party.site, race), race.space,
                                    race.is_only_a_warning());
  };
  const report::Site one = line_of(race.second), other = line_of(race.first);
  const std::scoped_lock lock(mutex_);
  const report::Site finding = by_line_.contains(one)     ? by_line_[one]
                               : by_line_.contains(other) ? by_line_[other]
                                                          : one;
  by_line_.insert({{one, finding}, {other, finding}});
  return finding;
}

void report_races(const State& state, RaceGroups& groups, const KernelLaunch& launch, std::vector<Hazard> races) {
  struct Cause {
    report::Site key;
    std::vector<const Hazard*> races;  // one for each object
  };
  std::erase_if(races, [&](const Hazard& race) { return is_excused_library_copy(*launch.kernel, race); });
  for (Hazard& race : races)
    if (belongs_swapped(race)) std::swap(race.first, race.second);
  std::ranges::stable_sort(races, {}, rank_of_race);
  std::vector<Cause> causes;
  for (const Hazard& race : races) {
    const report::Site key = groups.finding_of(*launch.kernel, race);
    auto cause = std::ranges::find(causes, key, &Cause::key);
    if (cause == causes.end()) cause = causes.insert(cause, {key, {}});
    if (std::ranges::count(cause->races, race.object_base, &Hazard::object_base) == 0) cause->races.push_back(&race);
  }
  std::ranges::stable_sort(causes, {}, [](const Cause& cause) { return cause.races[0]->second.site; });
  for (const Cause& cause : causes) {
    // A warning adds nothing to an error of the same accesses.
    const Hazard& shown = *cause.races[0];
    const auto is_error_there = [&](const Hazard& race) {
      return !race.is_only_a_warning() && race.object_base == shown.object_base && race.space == shown.space &&
             (shown.kind == Hazard::Kind::kLockstep || race.first.site == shown.first.site ||
              race.first.site == shown.second.site || race.second.site == shown.first.site ||
              race.second.site == shown.second.site);
    };
    if (shown.is_only_a_warning() && std::ranges::any_of(races, is_error_there)) continue;
    const report::Site site = launch_site(launch, cause.key);
    if (report::repeat(site)) continue;
    report::Finding finding = word_race(state, launch, *cause.races[0]);
    for (const Hazard* other : std::span(cause.races).subspan(1)) {
      std::vector<report::Note> unused;
      if (!other->in_heap)
        finding.notes.push_back(
            {fmt::format("{} has such a race too", object_words(state, launch, *other, unused)), {}});
    }
    report::add(site, finding, cause.key);
  }
}

uint64_t place_key(const analysis::Kernel& kernel, uint32_t site) {
  const std::hash<std::string> hash;
  const std::string& mangled = kernel.entry_function().name;
  const report::SourceLocation place = device_location(kernel, site);
  if (!place.has_line()) return hash(mangled);
  // The kernels of one library algorithm all run the same functor of the user's.
  const std::string name = report::is_cub_or_thrust(mangled) ? "" : function_name(mangled);
  return base::mix(hash(place.file) + place.line, hash(name.substr(0, name.find('<'))));
}

uint64_t access_key(const analysis::Kernel& kernel, uint32_t site, const Hazard& hazard) {
  uint64_t key = place_key(kernel, site);
  const report::Stack frames = device_frames(kernel, site);
  const auto own = std::ranges::find(frames, device_location(kernel, site));
  if (frames.end() - own <= 1) return key;
  // A helper serves many objects. A variable is known by its name, and an allocation by the call that passes it.
  if (!hazard.object_name.empty()) return base::mix(key, std::hash<std::string_view>{}(hazard.object_name));
  // A library that calls a functor from several lines does not pass it local arrays of the user's.
  for (auto caller = own + 1; caller != frames.end(); ++caller)
    if (hazard.space != ptx::Space::kLocal || host::is_user_file(caller->file)) key = base::mix(key, caller->line);
  return key;
}

report::Site launch_site(const KernelLaunch& launch, report::Site cause) {
  return report::site(report::Kind::kDataRace, cause, launch.kernel->module.get(), launch.kernel->entry,
                      launch.stack.id());
}

unsigned thread_number(const Hazard::Party& party, const device::LaunchShape& shape) {
  const device::Dim3& thread = party.who.thread;
  return thread.x + shape.block.x * (thread.y + shape.block.y * thread.z);
}

const char* access_verb(analysis::Access access) {
  return access == analysis::Access::kLoad    ? "reads"
         : access == analysis::Access::kStore ? "writes"
                                              : "atomically updates";
}

std::string object_words(const State& state, const KernelLaunch& launch, const Hazard& hazard,
                         std::vector<report::Note>& notes) {
  if (hazard.space == ptx::Space::kShared && hazard.object_name.empty()) return "shared memory";
  if (hazard.space == ptx::Space::kShared) return fmt::format("shared `{}`", variable_name(hazard.object_name));
  if (hazard.space == ptx::Space::kLocal) return "a local array or struct";
  if (hazard.in_heap) return "an allocation from `malloc` or `new`";
  if (!hazard.object_name.empty()) return fmt::format("`{}`", variable_name(hazard.object_name));
  const AllocationRef allocation = state.allocations.find(hazard.object_base, launch.sequence);
  if (!allocation) return "global memory";
  AddressDescription description = describe(allocation, hazard.address, launch.sequence);
  notes = std::move(description.notes);
  return description.subject;
}

std::string position_words(const Hazard& hazard) {
  if (hazard.space == ptx::Space::kLocal) return "of it";
  if (hazard.object_bytes == 0) return fmt::format("at address {:#x}", hazard.address);
  return fmt::format("at offset {} of the {}-byte {}", hazard.address - hazard.object_base, hazard.object_bytes,
                     hazard.object_name.empty() ? "allocation" : "variable");
}

}  // namespace cuvet::check
