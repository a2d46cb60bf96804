// A finding stands at the later of the two accesses, and a note at the earlier.
#include "check/order/wording.h"

#include <fmt/core.h>

#include "check/explain/describe.h"
#include "check/explain/kernel_wording.h"
#include "report/writer.h"

namespace cuvet::check {
namespace {

std::string actor_words(const Work& work, const Use& use) {
  return use.kernel ? "kernel " + kernel_words(*use.kernel) : work.name;
}

std::string stream_words(const StreamName& stream) {
  if (stream.kind == StreamName::Kind::kLegacy) return "the default stream";
  if (stream.kind == StreamName::Kind::kPerThread) return "a thread's default stream";
  const char* kind = stream.kind == StreamName::Kind::kNonBlocking ? "non-blocking stream" : "stream";
  return stream.place ? fmt::format("{} `{}`", kind, stream.place.name()) : fmt::format("a {}", kind);
}

std::string place_words(const StreamName& stream) {
  return stream.kind == StreamName::Kind::kNone ? "" : " in " + stream_words(stream);
}

struct Verb {
  const char *does, *doing;
};

Verb verb_for(const Use& use) {
  constexpr Verb kVerbs[] = {{"reads", "reading"},
                             {"writes", "writing"},
                             {"updates", "updating"},
                             {"allocates", "allocating"},
                             {"frees", "freeing"}};
  return kVerbs[static_cast<int>(use.kind)];
}

std::string allocation_words(const AddressDescription& description) {
  const Allocation& allocation = *description.allocation;
  if (description.name.empty())
    return fmt::format("an allocation of {} of {}", size_words(allocation.size_bytes), memory_words(allocation));
  return fmt::format("`{}` ({} of {})", description.name, size_words(allocation.size_bytes), memory_words(allocation));
}

report::SourceLocation place_of_use(const Work& work, const Use& use, Address byte) {
  const report::SourceLocation in_kernel =
      use.kernel ? device_location(*use.kernel, use.site_at(byte)) : report::SourceLocation{};
  return in_kernel.has_line() ? in_kernel : work.stack.location();
}

void add_notes_on(const Work& work, const Use& use, Address byte, report::Finding& finding) {
  const report::SourceLocation place = place_of_use(work, use, byte), call = work.stack.location();
  finding.notes.push_back({fmt::format("{} {} it here", actor_words(work, use), verb_for(use).does), place});
  if (place != call && work.kernel)
    finding.notes.push_back({fmt::format("{} was launched here", kernel_words(*work.kernel)), call});
  if (work.looks_synchronous)
    finding.notes.push_back(
        {fmt::format("{} may return before the device has finished: a fill, a copy within the device and a copy from "
                     "pageable memory all do",
                     work.name)});
}

std::string help_between_streams(const Conflict& conflict, const Work& later) {
  const Work& earlier = *conflict.earlier;
  if (earlier.stream.kind == StreamName::Kind::kNone)
    return fmt::format("complete the request of {} first, with MPI_Wait or MPI_Waitall", earlier.name);
  if (later.stream.kind == StreamName::Kind::kNone && conflict.later_use->kind == Use::Kind::kFree)
    return fmt::format(
        "{} waits for nothing when it is given memory from a pool: wait for {} first, or free it in that "
        "stream with cudaFreeAsync",
        later.name, stream_words(earlier.stream));
  if (later.stream.kind == StreamName::Kind::kNone)
    return fmt::format(
        "MPI knows nothing of streams: call {} before {}",
        earlier.stream.kind == StreamName::Kind::kLegacy ? "cudaDeviceSynchronize" : "cudaStreamSynchronize",
        later.name);
  const std::string wait =
      fmt::format("record an event in {} after {}, and make {} wait for it with cudaStreamWaitEvent",
                  stream_words(earlier.stream), actor_words(earlier, *conflict.earlier_use),
                  later.stream.place ? stream_words(later.stream) : "the other stream");
  if (conflict.later_use->kind == Use::Kind::kFree)
    return fmt::format("free it in the stream that uses it last, or {}", wait);
  using enum StreamName::Kind;
  const bool relies_on_legacy =
      std::minmax({earlier.stream.kind, later.stream.kind}) == std::pair(kLegacy, kNonBlocking);
  return relies_on_legacy ? fmt::format(
                                "a non-blocking stream and the default stream do not wait for each other: use one "
                                "stream for both, or {}",
                                wait)
                          : fmt::format("use one stream for both, or {}", wait);
}

report::Finding word_conflict(const Conflict& conflict, const Work& later, std::string_view later_place,
                              std::string_view earlier_place) {
  const Work& earlier = *conflict.earlier;
  const AddressDescription description = describe(conflict.later_use->allocation, conflict.byte, earlier.sequence);
  report::Finding finding{.kind = report::Kind::kMissingSynchronization};
  finding.message =
      fmt::format("{} {} {}{}, while {} may still be {} it{}", actor_words(later, *conflict.later_use),
                  verb_for(*conflict.later_use).does, allocation_words(description), later_place,
                  actor_words(earlier, *conflict.earlier_use), verb_for(*conflict.earlier_use).doing, earlier_place);
  const bool is_unplaced =
      conflict.earlier_use->is_unplaced_at(conflict.byte) || conflict.later_use->is_unplaced_at(conflict.byte);
  finding.label =
      is_unplaced ? "one of the two uses all of it" : fmt::format("both use the byte {}", description.position);
  if (conflict.later_use->kernel)
    locate_in_kernel(finding, {.kernel = conflict.later_use->kernel, .shape = later.shape, .stack = later.stack},
                     conflict.later_use->site_at(conflict.byte));
  else
    later.stack.locate(finding);
  add_notes_on(earlier, *conflict.earlier_use, conflict.byte, finding);
  finding.notes.insert(finding.notes.end(), description.notes.begin(), description.notes.end());
  return finding;
}

// A pool has handed out the addresses again while the work on their last part may still be running.
void explain_reuse(const Conflict& conflict, report::Finding& finding) {
  const AllocationRef& old = conflict.earlier_use->allocation;
  if (!old->parent || old->live()) return;
  const AddressDescription description = describe(old, conflict.byte);
  finding.notes.push_back(
      {fmt::format("that work was given {}, whose memory the pool has handed out again", description.subject)});
  finding.notes.insert(finding.notes.end(), description.notes.begin(), description.notes.end());
  finding.help =
      old->framework && std::string_view(old->framework) == "PyTorch"
          ? "a tensor's memory goes back to the stream that allocated it: call `tensor.record_stream(stream)` "
            "for the other stream that uses it, or keep the tensor until that stream has been waited for"
          : "keep the earlier allocation until the stream that uses it has been waited for";
}

}  // namespace

void report_unordered(const Conflict& conflict, const Work& later) {
  const Work& earlier = *conflict.earlier;
  const report::Site site = report::site(report::Kind::kMissingSynchronization, earlier.stack.id(), later.stack.id());
  if (report::repeat(site)) return;
  report::Finding finding = word_conflict(conflict, later, place_words(later.stream), place_words(earlier.stream));
  finding.help = help_between_streams(conflict, later);
  if (const Work& moved = later.stream_changed_at.empty() ? earlier : later; !moved.stream_changed_at.empty()) {
    finding.notes.insert(finding.notes.begin(),
                         {fmt::format("another thread changed the stream of {}'s handle here", moved.name),
                          moved.stream_changed_at.location()});
    finding.help = "threads share this handle, so the last cublasSetStream counts for all: give each thread its own";
    // The misplaced call conflicts with the work both before and after it.
    return report::add(site, finding, report::site(finding.kind, moved.stream_changed_at.id()));
  }
  if (conflict.earlier_use->allocation != conflict.later_use->allocation) explain_reuse(conflict, finding);
  report::add(site, finding);
}

void report_unordered_nodes(const Conflict& conflict, const Work& later) {
  const Work& earlier = *conflict.earlier;
  const report::Site site =
      report::site(report::Kind::kMissingSynchronization, later.stack.id(), earlier.kernel.get(), later.kernel.get());
  if (report::repeat(site)) return;
  report::Finding finding = word_conflict(conflict, later, " in a graph", " in a node that it does not depend on");
  finding.help =
      "give the later node a dependency on the earlier; while capturing, record an event after the earlier, and make "
      "the other stream wait for it with cudaStreamWaitEvent";
  report::add(site, finding);
}

void report_early_dependent(const Conflict& conflict, const Work& later) {
  const report::Site site =
      report::site(report::Kind::kMissingSynchronization, conflict.earlier->stack.id(), later.stack.id());
  if (report::repeat(site)) return;
  report::Finding finding = word_conflict(conflict, later, " in a programmatic dependent launch", "");
  finding.help =
      "call cudaGridDependencySynchronize() before this access, or launch the kernel without the attribute that lets "
      "it overlap the one before";
  report::add(site, finding);
}

void report_unordered_child(const Conflict& conflict, const Work& later, bool is_parent) {
  const report::Site site = report::site(report::Kind::kMissingSynchronization, later.stack.id(),
                                         conflict.earlier_use->kernel.get(), conflict.later_use->kernel.get());
  if (report::repeat(site)) return;
  report::Finding finding = is_parent ? word_conflict(conflict, later, "", " as its child")
                                      : word_conflict(conflict, later, " in a device stream", " in another");
  finding.help = is_parent ? "a kernel cannot wait for its children: move this access into a kernel that is launched "
                             "in cudaStreamTailLaunch"
                           : "launch both in one stream, or the later in cudaStreamTailLaunch; each fire-and-forget "
                             "launch has a stream of its own, and each thread block its own default stream";
  report::add(site, finding);
}

void report_premature(const HostTouch& touch, const Work& work, const Use& use, Address byte) {
  const host::Stack stack = host::Stack::capture();
  const report::Site site = report::site(report::Kind::kMissingSynchronization, work.stack.id(), stack.id());
  if (report::repeat(site)) return;
  const AddressDescription description = describe(use.allocation, byte);
  const char* verb = touch.writes ? "writes" : "reads";
  report::Finding finding{.kind = report::Kind::kMissingSynchronization};
  finding.message = fmt::format(
      "{} {} {}, while {} may still be {} it in {}", touch.function ? fmt::format("`{}`", touch.function) : "host code",
      verb, allocation_words(description), actor_words(work, use), verb_for(use).doing, stream_words(work.stream));
  finding.label = fmt::format("{} {}", verb, description.position);
  finding.help =
      fmt::format("wait for that work first, with {}, or with cudaEventSynchronize on an event recorded after it",
                  work.stream.kind == StreamName::Kind::kLegacy ? "cudaDeviceSynchronize" : "cudaStreamSynchronize");
  stack.locate(finding);
  add_notes_on(work, use, byte, finding);
  finding.notes.insert(finding.notes.end(), description.notes.begin(), description.notes.end());
  report::add(site, finding);
}

}  // namespace cuvet::check
