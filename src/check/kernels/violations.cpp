// Turns the violations of one launch into findings.
//
// One mistake trips many checks: a missing guard overruns every array of the kernel, a short array fails on each line
// that uses it, and the zero that a refused load gives is then used as a pointer. The first is reported, with the
// others as its notes or not at all.
#include <fmt/core.h>

#include "analysis/effects.h"
#include "analysis/index_sources.h"
#include "analysis/sites.h"
#include "check/calls/lifetimes.h"
#include "check/calls/rules.h"
#include "check/explain/denials.h"
#include "check/explain/describe.h"
#include "check/explain/kernel_wording.h"
#include "check/explain/view_index.h"
#include "check/kernels/access.h"
#include "check/kernels/cub_blocks.h"
#include "check/kernels/python_access.h"
#include "check/kernels/textures.h"
#include "host/mapping.h"
#include "report/writer.h"

namespace cuvet::check {
namespace {

using device::Violation;
using Object = BadAccess::Object;

constexpr size_t kMaxRelatedNotes = 4;

const analysis::Site* site_of(const KernelLaunch& launch, const Violation& violation) {
  return violation.site < launch.kernel->sites.size() ? &launch.kernel->sites[violation.site] : nullptr;
}

// The line in the kernel's own body, which all copies of an unrolled or inlined statement share.
std::pair<uint32_t, uint32_t> line_of(const KernelLaunch& launch, const Violation& violation) {
  const ptx::Module& module = *launch.kernel->module;
  uint32_t location = violation.location;
  if (site_of(launch, violation)) {
    const analysis::SourcePosition position = analysis::position_of(*launch.kernel, violation.site);
    location = position.location;
    for (uint32_t call = position.inlined_call; call != ptx::kNone; call = launch.kernel->inlined_calls[call].outer)
      location = launch.kernel->inlined_calls[call].location;
  }
  if (location == ptx::kNone) return {ptx::kNone, violation.site};
  while (module.locations[location].inlined_at != ptx::kNone) location = module.locations[location].inlined_at;
  return {module.locations[location].file, module.locations[location].line};
}

bool same_object(const BadAccess& a, const BadAccess& b) {
  if (a.object == Object::kHostMemory && b.object == Object::kHostMemory) return a.violation->root == b.violation->root;
  return a.object == b.object && a.name == b.name && (a.base == b.base || a.object == Object::kHeapAllocation);
}

bool share_cause(const KernelLaunch& launch, const BadAccess& a, const BadAccess& b) {
  if (a.kind != b.kind) return false;
  const Violation &first = *a.violation, &second = *b.violation;
  const bool same_side = (a.offset_bytes < 0) == (b.offset_bytes < 0);
  const bool same_thread = first.who.block == second.who.block && first.who.thread == second.who.thread;
  const auto index = [](const BadAccess& access) {
    return access.offset_bytes / std::max<int64_t>(access.violation->size_bytes, 1);
  };
  return line_of(launch, first) == line_of(launch, second) || (same_object(a, b) && same_side) ||
         (a.kind == report::Kind::kKernelOutOfBounds && same_thread && index(a) == index(b));
}

// PTX names parameters by their place, so the number is all that can be given.
std::string argument_words(const analysis::Kernel& kernel, std::string_view name) {
  const ptx::Function& entry = kernel.entry_function();
  for (size_t i = 0; i < entry.parameters.size(); i++)
    if (entry.variables[entry.parameters[i].index].name == name) return fmt::format("argument {}", i + 1);
  return "arguments";
}

std::string accessed_object_words(const KernelLaunch& launch, const BadAccess& access,
                                  const std::string& allocation_name) {
  const std::string name = fmt::format("`{}`", access.allocation ? allocation_name : variable_name(access.name));
  const uint64_t size = access.size_bytes;
  switch (access.object) {
    case Object::kAllocation:
      return fmt::format("the {}-byte {}{}", size, access.allocation->symbol_name ? "variable" : "allocation",
                         allocation_name.empty() ? "" : " " + name);
    case Object::kVariable:
      return fmt::format("the {}-byte variable {}", size, name);
    case Object::kSharedArray:
      return fmt::format("the {}-byte shared array {}", size, name);
    case Object::kDynamicShared:
      return fmt::format("the {}-byte dynamic shared array {}", size, name);
    case Object::kAllShared:
      return fmt::format("the block's {} of shared memory", size_words(size));
    case Object::kArgument:
      return fmt::format("the {} of {}", size_words(size), argument_words(*launch.kernel, access.name));
    case Object::kHeapAllocation:
      return fmt::format("a {}-byte allocation of the device heap", size);
    default:
      break;
  }
  const report::Stack frames = device_frames(*launch.kernel, access.violation->site, access.violation->location);
  return fmt::format("the {} of local arrays{}", size_words(size),
                     frames.size() == 1 ? fmt::format(" in `{}`", frames[0].function) : "");
}

// "8 bytes past the end of", to be followed by the object.
std::string offset_words(const BadAccess& access) {
  const auto offset = static_cast<uint64_t>(access.offset_bytes);
  if (access.offset_bytes < 0) return fmt::format("{} before the start of", size_words(0 - offset));
  if (offset > access.size_bytes) return fmt::format("{} past the end of", size_words(offset - access.size_bytes));
  if (offset == access.size_bytes) return "just past the end of";
  if (access.kind == report::Kind::kKernelOutOfBounds && !access.denial && !access.is_in_closed_gap)
    return fmt::format("at offset {}, across the end of", offset);
  return fmt::format("at offset {} of", offset);
}

std::string pointer_words(const KernelLaunch& launch, const Violation& violation) {
  const analysis::Site* site = site_of(launch, violation);
  if (!site || site->root.kind != analysis::Root::Kind::kParameter) return "a pointer";
  const std::vector<uint32_t>& offsets = launch.kernel->parameter_offsets;
  const size_t number = argument_number(*launch.kernel, site->root.index);
  const ptx::Function& entry = launch.kernel->entry_function();
  const bool is_struct = entry.variables[entry.parameters[number - 1].index].is_array;
  return is_struct
             ? fmt::format("the pointer at byte {} of argument {}", site->root.index - offsets[number - 1], number)
             : fmt::format("argument {}", number);
}

const char* verb_for(const KernelLaunch& launch, const Violation& violation) {
  const analysis::Site* site = site_of(launch, violation);
  if (!site || site->access == analysis::Access::kNone) return "accesses";
  return site->access == analysis::Access::kLoad    ? "reads"
         : site->access == analysis::Access::kStore ? "writes"
                                                    : "updates";
}

bool uses_returned_frame(const BadAccess& access) {
  return access.object == Object::kLocalFrame && access.kind == report::Kind::kUseAfterFree;
}

// "writes just past the end of the 1000-byte allocation `ramp`"
std::string access_words(const KernelLaunch& launch, const BadAccess& access, const std::string& allocation_name) {
  const Violation& violation = *access.violation;
  const char* verb = verb_for(launch, violation);
  const bool misaligned = access.kind == report::Kind::kKernelMisalignedAccess;
  if (misaligned && !access.has_extent())
    return fmt::format("{} {} at a misaligned address", verb, size_words(violation.size_bytes));
  if (access.kind == report::Kind::kWrongMemorySpace)
    return fmt::format("runs on device {}, but {} {}, which is on device {}", launch.device, verb,
                       accessed_object_words(launch, access, allocation_name), access.allocation->device);
  if (access.object == Object::kHostMemory)
    return fmt::format("{} host memory through {}", verb, pointer_words(launch, violation));
  if (access.object == Object::kNull)
    return fmt::format("{} through {}, which is null", verb, pointer_words(launch, violation));
  if (!access.has_extent())
    return fmt::format("{} address {:#x}, which is in no allocation, through {}", verb, violation.address,
                       pointer_words(launch, violation));
  if (uses_returned_frame(access))
    return fmt::format("{} a local variable of {} that has returned", verb,
                       access.name.empty() ? "a function" : fmt::format("a call of `{}`", function_name(access.name)));
  const std::string place =
      fmt::format("{} {}", offset_words(access), accessed_object_words(launch, access, allocation_name));
  if (access.denial) return fmt::format("{} {}, which {}", verb, place, denial_words(*access.denial));
  if (access.is_in_closed_gap) return fmt::format("{} {}, where its pool has handed out nothing", verb, place);
  if (misaligned) return fmt::format("{} {} {}, which is misaligned", verb, size_words(violation.size_bytes), place);
  return fmt::format("{} {}{}", verb, place,
                     access.kind == report::Kind::kUseAfterFree ? ", which has been freed" : "");
}

report::Note threads_note(const KernelLaunch& launch, const Violation& violation, uint64_t threads) {
  const std::string who = thread_words(violation.who, launch.shape);
  return {
      threads > 1 ? fmt::format("{} threads did this, among them {}", threads, who) : fmt::format("{} did this", who),
      {}};
}

bool may_follow_refusal(const Violation& violation) {
  return violation.kind == Violation::Kind::kEndless ||
         (violation.kind == Violation::Kind::kBadCall && violation.address == 0);
}

report::Finding word_bad_call(const Violation& violation) {
  if (host::accessible_bytes(violation.address, 1, host::Permission::kRead) != 0)
    return {.kind = report::Kind::kKernelHostPointer,
            .message = "calls a host function through a pointer",
            .help =
                "take a device function's address in device code: initialise a __device__ variable with it, and "
                "fetch that with cudaMemcpyFromSymbol"};
  return {.kind = report::Kind::kKernelOutOfBounds,
          .message = violation.address == 0
                         ? "calls through a null pointer"
                         : fmt::format("calls address {:#x}, where there is no device function", violation.address),
          .help = "set the pointer before the launch; an object with virtual functions must be made in device code"};
}

constexpr const char* kHeapHelp =
    "raise the limit before the first launch, with cudaDeviceSetLimit(cudaLimitMallocHeapSize, bytes), or free what is "
    "no longer needed; and test the result for null";

// A GPU does not say how large its heap is.
std::string exhausted_heap_words(const Violation& violation) {
  return fmt::format("gets null from `malloc` or `new`: the device heap{} has no room left for {}",
                     violation.object_bytes == 0 ? "" : " of " + size_words(violation.object_bytes),
                     size_words(violation.size_bytes));
}

class LaunchReporter {
 public:
  LaunchReporter(Checker& checker, const KernelLaunch& launch, bool was_refused)
      : state_(checker.state), launch_(launch), was_refused_(was_refused) {}

  void report(std::span<const Violation> violations) {
    const auto exhausted = std::ranges::find(violations, Violation::Kind::kHeapExhausted, &Violation::kind);
    if (exhausted != violations.end()) note_heap_failure(*exhausted);
    std::vector<std::vector<BadAccess>> groups;
    for (const Violation& violation : violations)
      if (is_access(violation) && !follows_bad_index(violations, violation))
        add_to_group(groups, identify(state_, launch_, violation));
    std::ranges::for_each(groups, [&](std::vector<BadAccess>& group) { put_cause_first(group); });
    const bool any_refused = (was_refused_ && !groups.empty()) ||
                             std::ranges::count(violations, Violation::Kind::kAbsentBlock, &Violation::kind) != 0;
    const bool loads_gave_zero = std::ranges::any_of(groups, [&](const std::vector<BadAccess>& group) {
      return group[0].object != Object::kNull || is_rooted_in_parameter(*group[0].violation);
    });
    for (const std::vector<BadAccess>& group : groups) {
      const bool follows =
          loads_gave_zero && group[0].object == Object::kNull && !is_rooted_in_parameter(*group[0].violation);
      if (!follows && !follows_earlier_finding(group[0])) report_group(group);
    }
    const auto is_told = [&](const Violation& violation) {
      return violation.kind == Violation::Kind::kHeapExhausted && has_blamed_heap_;
    };
    for (const Violation& violation : violations)
      if (!is_access(violation) && violation.kind != Violation::Kind::kWaiting && !is_told(violation) &&
          (!any_refused || !may_follow_refusal(violation)))
        report_event(violation, violations);
  }

 private:
  static bool is_access(const Violation& violation) {
    return violation.kind == Violation::Kind::kBadAddress || violation.kind == Violation::Kind::kMisaligned;
  }

  bool follows_bad_index(std::span<const Violation> violations, const Violation& access) const {
    return std::ranges::any_of(violations, [&](const Violation& other) {
      return other.kind == Violation::Kind::kBadIndex && line_of(launch_, other) == line_of(launch_, access);
    });
  }

  bool is_rooted_in_parameter(const Violation& violation) const {
    const analysis::Site* site = site_of(launch_, violation);
    return site && site->root.kind == analysis::Root::Kind::kParameter;
  }

  void note_heap_failure(const Violation& violation) const {
    state_.failed_allocations.set_heap_failure(
        {{fmt::format("kernel {} {}", kernel_words(*launch_.kernel), exhausted_heap_words(violation)),
          device_location(*launch_.kernel, violation.site, violation.location)},
         violation.size_bytes});
  }

  // The failure whose null pointer the access may have gone through.
  std::optional<FailedAllocations::HeapFailure> heap_failure_behind(const BadAccess& access) const {
    if (access.has_extent() || is_rooted_in_parameter(*access.violation)) return std::nullopt;
    auto failure = state_.failed_allocations.heap_failure();
    const bool is_behind =
        failure && (access.object == Object::kNull || access.violation->address < failure->size_bytes);
    return is_behind ? std::move(failure) : std::nullopt;
  }

  void add_to_group(std::vector<std::vector<BadAccess>>& groups, BadAccess access) const {
    const auto related = [&](const BadAccess& member) { return share_cause(launch_, member, access); };
    const auto group =
        std::ranges::find_if(groups, [&](const auto& members) { return std::ranges::any_of(members, related); });
    (group == groups.end() ? groups.emplace_back() : *group).push_back(std::move(access));
  }

  // A local array is filled before it is read, even where a loop has the read come first in the code.
  void put_cause_first(std::vector<BadAccess>& group) const {
    if (group[0].object != Object::kLocalFrame) return;
    const auto store = std::ranges::find_if(group, [&](const BadAccess& access) {
      const analysis::Site* site = site_of(launch_, *access.violation);
      return same_object(access, group[0]) && access.offset_bytes == group[0].offset_bytes && site &&
             site->access == analysis::Access::kStore;
    });
    if (store != group.end()) std::rotate(group.begin(), store, store + 1);
  }

  // Whether its pointer or its index comes from memory.
  bool depends_on_loads(const Violation& violation) const {
    const analysis::Site* site = site_of(launch_, violation);
    return site && ((site->root.kind == analysis::Root::Kind::kReg && site->candidates.empty()) ||
                    analysis::find_index_sources(*launch_.kernel, violation.site).loaded);
  }

  bool follows_earlier_finding(const BadAccess& access) const {
    const Violation& violation = *access.violation;
    if (launch_.reads_refused_copy && access.kind != report::Kind::kUseAfterFree && depends_on_loads(violation))
      return true;
    if (access.allocation && state_.blame.explains(*access.allocation, report::Kind::kOverlappingBuffers) &&
        is_in_library_algorithm(*launch_.kernel, violation.site))
      return true;
    if (access.allocation)
      return access.kind == report::Kind::kKernelOutOfBounds && access.offset_bytes >= 0 &&
             state_.blame.explains_overrun(*access.allocation, access.offset_bytes);
    if (access.has_extent() || access.object == Object::kHostMemory) return false;
    if (const auto failure = heap_failure_behind(access); failure && failure->is_blamed) return true;
    return state_.failed_allocations.explains(is_rooted_in_parameter(violation) ? violation.root : violation.address,
                                              true);
  }

  report::Site site_key(report::Kind kind, const Violation& violation) const {
    const auto [file, line] = line_of(launch_, violation);
    return report::site(kind, launch_.kernel->module.get(), launch_.kernel->entry, file, line, launch_.stack.id());
  }

  // Calls may have met the same pointer. One call of an algorithm launches several kernels, which all go wrong alike.
  std::optional<report::Site> cause_of(const BadAccess& access, report::Site own) const {
    if (access.kind == report::Kind::kUseAfterFree && access.allocation)
      return folding_cause(early_free_of(*access.allocation));
    if (access.object == Object::kNull && is_rooted_in_parameter(*access.violation))
      return folding_cause(state_.blame.cause_of_null_argument(own));
    if (access.object == Object::kHostMemory && is_rooted_in_parameter(*access.violation))
      return folding_cause(host_buffer_at(access.violation->root), !was_refused_);
    if (!access.allocation || !is_in_library_algorithm(*launch_.kernel, access.violation->site)) return std::nullopt;
    const report::SourceLocation call = launch_.stack.location();
    return report::site(access.kind, access.allocation->origin.stack.id(), std::hash<std::string>()(call.file),
                        call.line);
  }

  std::string describe_access(const BadAccess& access, std::vector<report::Note>* notes = nullptr) const {
    if (!access.allocation) return access_words(launch_, access, {});
    const AddressDescription description = describe(access.allocation, access.violation->address, launch_.sequence);
    if (notes) *notes = description.notes;
    if (std::string words = tensor_access_words(access, description); !words.empty())
      return fmt::format("{} {}", verb_for(launch_, *access.violation), words);
    return access_words(launch_, access, description.name);
  }

  void note_victim(const BadAccess& access, report::Finding& finding) const {
    const AllocationRef victim =
        access.allocation ? state_.allocations.find(access.violation->address, launch_.sequence) : nullptr;
    if (!victim || victim == access.allocation || victim->has_parts || !victim->holds(access.violation->address) ||
        !victim->live(launch_.sequence))
      return;
    const AddressDescription description = describe(victim, access.violation->address, launch_.sequence);
    finding.notes.push_back(
        {fmt::format("the address lands in {}, allocated here", description.subject), victim->origin.stack.location()});
  }

  void note_related(const std::vector<BadAccess>& group, report::Finding& finding) const {
    std::vector<const BadAccess*> told{group.data()};
    for (const BadAccess& access : group) {
      const auto tells_it = [&](const BadAccess* other) {
        return same_object(*other, access) &&
               line_of(launch_, *other->violation) == line_of(launch_, *access.violation);
      };
      if (access.object == Object::kNull && !is_rooted_in_parameter(*access.violation)) continue;
      if (told.size() > kMaxRelatedNotes || std::ranges::any_of(told, tells_it)) continue;
      told.push_back(&access);
      finding.notes.push_back({fmt::format("it also {}", describe_access(access)),
                               device_location(*launch_.kernel, access.violation->site, access.violation->location)});
    }
  }

  void report_group(const std::vector<BadAccess>& group) {
    // Of the unrolled copies of the first statement, the one nearest to its object went wrong first.
    const BadAccess* first = group.data();
    uint64_t threads = 0;
    for (const BadAccess& access : group) {
      if (!same_object(access, group[0]) ||
          line_of(launch_, *access.violation) != line_of(launch_, *group[0].violation))
        continue;
      threads = std::max(threads, access.violation->count);
      if (access.offset_bytes >= 0 && access.offset_bytes < first->offset_bytes) first = &access;
    }
    const Violation& violation = *first->violation;
    const report::Site key = site_key(first->kind, violation);
    std::optional<FailedAllocations::HeapFailure> heap_failure = heap_failure_behind(*first);
    if (heap_failure) {
      has_blamed_heap_ = heap_failure->is_blamed = true;
      state_.failed_allocations.set_heap_failure(*heap_failure);
    }
    if (report::repeat(key)) return;
    std::vector<report::Note> allocation_notes;
    report::Finding finding{
        .kind = first->kind,
        .severity = was_refused_ ? report::Severity::kError : report::Severity::kWarning,
        .message =
            fmt::format("kernel {} {}", kernel_words(*launch_.kernel), describe_access(*first, &allocation_notes)),
        .help = suggest_cause(state_.allocations, launch_, *first, threads),
        .notes = {threads_note(launch_, violation, threads)},
        .label = fmt::format("{} {}", verb_for(launch_, violation), size_words(violation.size_bytes))};
    if (uses_returned_frame(*first))
      finding.help = "a function's variables end when it returns: let the caller own the array, and pass it in";
    else if (first->has_extent())
      finding.label += fmt::format(" at offset {} of {}", first->offset_bytes, first->size_bytes);
    if (first->denial) explain_denial(finding, *first->denial);
    if (first->is_in_closed_gap)
      finding.help =
          "a heap may be used only through its regions: take the memory from the pool, or register the region first";
    if (heap_failure) {
      finding.notes.push_back(heap_failure->note);
      finding.help = kHeapHelp;
    }
    if (first->object >= Object::kSharedArray && first->object <= Object::kAllShared)
      explain_by_cub_block(finding, launch_, violation.site);
    if (!was_refused_) finding.notes.push_back({"this GPU can reach the host's memory, slowly; most cannot", {}});
    locate_in_kernel(finding, launch_, violation.site, violation.location);
    finding.notes.insert(finding.notes.end(), allocation_notes.begin(), allocation_notes.end());
    if (const host::Place place = state_.stack_arguments.find(violation.root).value_or(host::Place());
        place && first->object == Object::kHostMemory)
      finding.notes.push_back(
          {fmt::format("that memory is the host's local variable `{}`, declared here", place.name()),
           place.variable->declared});
    explain_in_python(finding, launch_, *first, verb_for(launch_, violation));
    note_victim(*first, finding);
    note_related(group, finding);
    report::add(key, finding, cause_of(*first, key));
  }

  report::Finding word_event(const Violation& violation) const {
    using enum Violation::Kind;
    switch (violation.kind) {
      case kFailedAssertion:
        return {
            .kind = report::Kind::kDeviceAssert,
            .message =
                violation.text.empty() ? "fails an assertion" : fmt::format("fails the assertion `{}`", violation.text),
            .help =
                "look at the data that this thread was given; after a failed assertion every later CUDA call fails"};
      case kBadIndex: {
        const int64_t dimension = analysis::view_dimension_at(*launch_.kernel, violation.site);
        return word_bad_index(report::Kind::kKernelOutOfBounds, dimension, violation.address, violation.root);
      }
      case kBadCall:
        return word_bad_call(violation);
      case kTrap:
        return {.kind = report::Kind::kDeviceAssert,
                .message = violation.text.empty() ? "executes a trap" : fmt::format("is stopped by {}", violation.text),
                .help = "after a trap every later CUDA call fails"};
      case kStackOverflow:
        return {.kind = report::Kind::kStackOverflow,
                .message = fmt::format("overflows its stack of {} for each thread", size_words(violation.object_bytes)),
                .help = "recurse less deeply, or raise the limit with cudaDeviceSetLimit(cudaLimitStackSize, bytes)"};
      case kEndless:
        return {.kind = report::Kind::kBarrierDivergence,
                .message = "can never finish: it waits for something that no thread will do",
                .help = "make sure that what it waits for is written, by a block that can run at the same time"};
      case kAbsentBlock:
        return {.kind = report::Kind::kKernelOutOfBounds,
                .message = fmt::format("{} the shared memory of the block of rank {}, but its cluster has {} block{}",
                                       verb_for(launch_, violation), violation.address, violation.object_bytes,
                                       violation.object_bytes == 1 ? "" : "s"),
                .help =
                    "keep the rank below cluster.num_blocks(), and give the cluster its size with __cluster_dims__ "
                    "or cudaLaunchAttributeClusterDimension"};
      case kExitedBlock:
        return {.kind = report::Kind::kUseAfterFree,
                .message = fmt::format("{} the shared memory of the block of rank {}, which may have exited",
                                       verb_for(launch_, violation), violation.address),
                .help = "call cluster.sync() in every block after the last access to another block's shared memory"};
      case kFreedTexture:
      case kFreedSurface:
        return word_freed_texture(state_, {violation.address, violation.kind == kFreedSurface});
      case kInvalidFree:
        return {.kind = report::Kind::kInvalidFree,
                .message = "frees a pointer that is not the start of an allocation from malloc or new in device code",
                .help = "free in device code only what device code allocated, by the pointer that it got"};
      case kDoubleFree:
        return {.kind = report::Kind::kDoubleFree,
                .message = "frees an allocation of the device heap a second time",
                .help = "let one thread free each allocation, once"};
      default:
        return {.kind = report::Kind::kApiError,
                .severity = report::Severity::kWarning,
                .message = exhausted_heap_words(violation),
                .help = kHeapHelp};
    }
  }

  void note_other_waits(const Violation& cause, std::span<const Violation> violations, report::Finding& finding) const {
    std::vector told{line_of(launch_, cause)};
    for (const Violation& wait : violations) {
      if (wait.kind != Violation::Kind::kWaiting || std::ranges::count(told, line_of(launch_, wait)) != 0) continue;
      told.push_back(line_of(launch_, wait));
      finding.notes.push_back({fmt::format("{} waits here", thread_words(wait.who, launch_.shape)),
                               device_location(*launch_.kernel, wait.site, wait.location)});
    }
  }

  void report_event(const Violation& violation, std::span<const Violation> violations) const {
    report::Finding finding = word_event(violation);
    const report::Site key = site_key(finding.kind, violation);
    if (report::repeat(key)) return;
    finding.message = fmt::format("kernel {} {}", kernel_words(*launch_.kernel), finding.message);
    finding.notes.push_back(threads_note(launch_, violation, violation.count));
    if (violation.kind == Violation::Kind::kEndless) note_other_waits(violation, violations, finding);
    locate_in_kernel(finding, launch_, violation.site, violation.location);
    report::add(key, finding);
  }

  State& state_;
  const KernelLaunch& launch_;
  const bool was_refused_;
  bool has_blamed_heap_ = false;
};

}  // namespace

void report_violations(Checker& checker, const KernelLaunch& launch, std::span<const Violation> violations,
                       bool was_refused) {
  LaunchReporter(checker, launch, was_refused).report(violations);
}

}  // namespace cuvet::check
