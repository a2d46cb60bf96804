// Reports the allocations that are still live when the program ends, one finding for each place that made them.
//
// A library without debug information is left alone: caching allocators keep their memory by design, and the user
// could not mend them.
#include <absl/container/flat_hash_map.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "check/calls/lifetimes.h"
#include "check/explain/describe.h"
#include "check/state/arrays.h"
#include "report/exemptions.h"
#include "report/writer.h"

namespace cuvet::check {
namespace {

struct Leak {
  Sequence first;
  Origin origin;
  const char* allocator;
  const char* deallocator;
  const char* memory;
  const char* label = nullptr;
  size_t count = 0;
  size_t size_bytes = 0;
};

// A Python wheel may keep its line information, and so may the interpreter that calls a library without any. Neither
// comes with its sources.
bool is_users_code(const report::SourceLocation& location, const report::Stack& frames) {
  const bool is_in_wheel = location.module.find("/site-packages/") != std::string::npos ||
                           location.module.find("/dist-packages/") != std::string::npos;
  if (location.has_line())
    return (!is_in_wheel && location.module == frames.front().module) || access(location.file.c_str(), F_OK) == 0;
  const std::unique_ptr<char, void (*)(void*)> program(realpath("/proc/self/exe", nullptr), std::free);
  return program && location.module == program.get();
}

void report_leak(const Leak& leak) {
  report::SourceLocation location = leak.origin.stack.location();
  // What a line of Python gets is an object, which need not be collected before exit.
  const bool is_pythons = report::is_python_frame(location);
  if ((is_pythons || !is_users_code(location, leak.origin.stack.frames())) &&
      report::exempt(report::Exemption::kLibraryLeak, leak.origin.stack.id(), [&] { return location; }, leak.count))
    return;
  const host::Place& place = leak.origin.place;
  const std::string name = leak.label                  ? fmt::format("`{}`", leak.label)
                           : place.is_in_users_words() ? fmt::format("`{}`", place.name())
                                                       : "";
  report::Finding finding{.kind = report::Kind::kLeak, .severity = report::Severity::kWarning};
  if (leak.count > 1) {
    finding.message = fmt::format("{} allocations{}{}, with {} of {} in all, are never freed", leak.count,
                                  name.empty() ? "" : " of ", name, size_words(leak.size_bytes), leak.memory);
  } else {
    finding.message = fmt::format("{}, with {} of {}, is never freed", name.empty() ? "an allocation" : name,
                                  size_words(leak.size_bytes), leak.memory);
  }
  finding.label = fmt::format("allocated here by {}", leak.allocator);
  finding.help = fmt::format(
      "call {} on every path, early returns included, and before the pointer is given another value", leak.deallocator);
  if (leak.origin.stack.call_site() != location)
    finding.help = "a library made it for the object that this line creates: destroy or release that on every path";
  leak.origin.stack.locate(finding);
  report::add(finding);
}

}  // namespace

void report_leaks(const State& state, bool gave_up) {
  absl::flat_hash_map<uintptr_t, Leak> by_stack;
  const auto count = [&](const Leak& one, size_t size_bytes) {
    Leak& leak = by_stack.try_emplace(one.origin.stack.id(), one).first->second;
    if (one.first < leak.first) {
      leak.first = one.first;
      leak.origin = one.origin;
    }
    ++leak.count;
    leak.size_bytes += size_bytes;
  };
  for (const AllocationRef& allocation : state.allocations.live_allocations()) {
    const bool allocated = allocation->memory == Memory::kDevice || allocation->memory == Memory::kManaged ||
                           allocation->memory == Memory::kPinned;
    if (!allocated || allocation->symbol_name || allocation->awaits_launch ||
        state.blame.explains(*allocation, report::Kind::kLeak))
      continue;
    // A pool keeps its segments until exit, and a framework whatever the interpreter has not collected by then.
    if (allocation->has_parts || allocation->framework) continue;
    Origin origin = allocation->origin;
    if (allocation->has_found_holder.load(std::memory_order_acquire)) origin.place = allocation->found_holder;
    count({allocation->allocated, origin, allocation->allocator, deallocator_for(*allocation),
           memory_words(*allocation), allocation->label},
          allocation->size_bytes);
  }
  for (const Array& array : state.arrays.live())
    count({array.allocated, array.origin, array.allocator,
           array.api == Api::kRuntime ? "cudaFreeArray" : "cuArrayDestroy", "CUDA array"},
          array.size_bytes());

  if (gave_up && !by_stack.empty() && report::exempt(report::Exemption::kLeakAfterFailure, by_stack.size())) return;
  std::vector<Leak> leaks;
  leaks.reserve(by_stack.size());
  for (const auto& [stack, leak] : by_stack) leaks.push_back(leak);
  std::ranges::sort(leaks, [](const Leak& a, const Leak& b) {
    return std::pair(a.first, a.size_bytes) < std::pair(b.first, b.size_bytes);
  });
  for (const Leak& leak : leaks) report_leak(leak);
}

}  // namespace cuvet::check
