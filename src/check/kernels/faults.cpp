#include "check/kernels/faults.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <set>
#include <string>

#include "check/explain/describe.h"
#include "check/explain/kernel_wording.h"
#include "check/explain/python/tensor_wording.h"
#include "host/mapping.h"
#include "report/demangle.h"
#include "report/writer.h"

namespace cuvet::check {
namespace {

constexpr size_t kMostNamedKernels = 8, kMostDescribedArguments = 8;

struct KernelFault {
  int status;
  report::Kind kind;
  const char* action;
};

constexpr KernelFault kKernelFaults[] = {
    {700, report::Kind::kKernelOutOfBounds, "accesses an illegal address"},
    {710, report::Kind::kDeviceAssert, "fails an assertion"},
    {714, report::Kind::kStackOverflow, "overflows or corrupts its stack"},
    {715, report::Kind::kDeviceAssert, "executes a trap or an illegal instruction"},
    {716, report::Kind::kKernelMisalignedAccess, "makes a misaligned access"},
    {717, report::Kind::kKernelOutOfBounds, "uses an address in the wrong memory space"},
    {718, report::Kind::kKernelOutOfBounds, "jumps to an address where there is no code"},
    {719, report::Kind::kDeviceAssert, "executes a trap, or fails in another way"},
};

std::string machine_code_option(std::span<const std::string_view> kernels) {
  if (kernels.size() != 1 || kernels[0].empty()) return "--machine-code";
  const std::string name = function_name(kernels[0]), stem = name.substr(0, name.find('<'));
  const bool is_one_word = stem.find_first_of(" ()[]{}*?#$&'=") == stem.npos;
  return fmt::format("--machine-code={}", is_one_word ? stem : kernels[0]);
}

std::string how_to_see_access(const UncheckedLaunch& launch, bool is_certain) {
  constexpr const char* kRebuild = "if the kernel is yours, build it with -lineinfo to see the line";
  const bool is_packages = launch.stack.is_from_python_package();
  const char* const remedy = is_packages ? "check the indices, shapes and strides that it is given" : kRebuild;
  if (launch.is_patched) return remedy;
  const std::span<const std::string_view> kernels =
      launch.graph_kernels ? std::span(*launch.graph_kernels) : std::span(&launch.kernel, 1);
  return fmt::format("run again with `cuvet {}` to see the access and its thread; {}",
                     machine_code_option(is_certain ? kernels : kernels.first(0)), remedy);
}

std::string quoted_kernel(std::string_view mangled) {
  return mangled.empty() ? "a kernel" : fmt::format("`{}`", report::short_name(function_name(mangled)));
}

std::string subject_of_launch(const UncheckedLaunch& launch) {
  if (!launch.graph_kernels) return (launch.kernel.empty() ? "" : "kernel ") + quoted_kernel(launch.kernel);
  if (launch.graph_kernels->size() != 1) return "a kernel of a graph";
  return fmt::format("kernel {} of a graph", quoted_kernel(launch.graph_kernels->front()));
}

report::Note launch_note(const UncheckedLaunch& launch) {
  if (!launch.graph_kernels)
    return {fmt::format("{} was launched here, with {}", quoted_kernel(launch.kernel), shape_words(launch.shape)),
            launch.stack.location()};
  const std::vector<std::string_view>& kernels = *launch.graph_kernels;
  std::string names;
  for (size_t index = 0; index < std::min(kernels.size(), kMostNamedKernels); ++index)
    names += (index == 0 ? ", with these kernels that have no checks: " : ", ") + quoted_kernel(kernels[index]);
  if (kernels.size() > kMostNamedKernels) names += fmt::format(" and {} more", kernels.size() - kMostNamedKernels);
  return {"the graph was launched here" + names, launch.stack.location()};
}

std::string argument_words(const UncheckedLaunch& launch, const UncheckedLaunch::Pointer& pointer) {
  return pointer.position == 0 || launch.graph_kernels ? "an argument" : fmt::format("argument {}", pointer.position);
}

// Freed memory and the host's come first, since they are the likeliest causes.
std::vector<report::Note> argument_notes(const State& state, const UncheckedLaunch& launch) {
  std::vector<report::Note> suspicious, others;
  std::set<const Allocation*> described;
  for (const UncheckedLaunch::Pointer& pointer : launch.pointers) {
    const std::string argument = argument_words(launch, pointer);
    const AllocationRef allocation = state.allocations.find(pointer.address, launch.sequence);
    if (!allocation || allocation->allocated > launch.sequence) {
      const host::Object object = host::find_object(pointer.address);
      if (!allocation && object.has_bound())
        suspicious.push_back({fmt::format("{} points to ordinary host memory{}", argument,
                                          object.name().empty() ? "" : fmt::format(", `{}`", object.name())),
                              object.origin()});
      continue;
    }
    if (!described.insert(allocation.get()).second) continue;
    const AddressDescription description = describe(allocation, pointer.address, launch.sequence);
    const std::string words = fmt::format(
        "{} {} {}, {}", argument,
        description.offset == 0 ? "is" : fmt::format("points {} bytes into", description.offset), description.subject,
        description.tensor && !description.name.empty() ? tensor_words(*description.tensor)
                                                        : "of " + size_words(allocation->size_bytes));
    if (description.freed)
      suspicious.push_back({words + ", which was freed here", allocation->freed_at.location()});
    else if (others.size() < kMostDescribedArguments)
      others.push_back({words + ", which was allocated here", allocation->origin.stack.location()});
  }
  suspicious.insert(suspicious.end(), others.begin(), others.end());
  return suspicious;
}

// The driver prints "FILE:LINE: FUNCTION: block: [0,0,0], thread: [3,0,0] Assertion `TEXT` failed."
void add_assertion(report::Finding& finding, std::string_view line) {
  constexpr std::string_view kOpening = " Assertion `", kBlock = ": block: [";
  const size_t opening = line.find(kOpening), closing = line.rfind("` failed"), block = line.find(kBlock);
  if (closing == line.npos || opening >= closing || block >= opening) return;
  finding.message += fmt::format(", `{}`", line.substr(opening + kOpening.size(), closing - opening - kOpening.size()));
  report::SourceLocation location;
  const std::string_view place = line.substr(0, line.find(": "));
  if (const size_t colon = place.rfind(':'); colon != place.npos) {
    location.file = place.substr(0, colon);
    std::from_chars(place.data() + colon + 1, place.data() + place.size(), location.line);
  }
  finding.notes.push_back(
      {fmt::format("it failed here, in {}", line.substr(block + 2, opening - block - 2)), location});
}

bool is_given(const UncheckedLaunch& launch, const Allocation& allocation) {
  return std::ranges::any_of(launch.pointers, [&](const UncheckedLaunch::Pointer& pointer) {
    return pointer.address - allocation.base <= allocation.size_bytes;
  });
}

}  // namespace

bool is_kernel_fault(int status) {
  return std::ranges::find(kKernelFaults, status, &KernelFault::status) != std::end(kKernelFaults);
}

void report_kernel_fault(Checker& checker, int status, std::span<const UncheckedLaunch> suspects,
                         std::string_view assertion) {
  const KernelFault* const fault = std::ranges::find(kKernelFaults, status, &KernelFault::status);
  if (fault == std::end(kKernelFaults) || suspects.empty()) return;
  const UncheckedLaunch& first = suspects.front();
  const auto has_reported_argument = [&](const UncheckedLaunch::Pointer& pointer) {
    const AllocationRef allocation = checker.state.allocations.find(pointer.address, first.sequence);
    return allocation && checker.state.blame.has_any(*allocation);
  };
  if (first.is_part_of_checked_call && std::ranges::any_of(first.pointers, has_reported_argument)) return;

  report::Finding finding{.kind = fault->kind, .help = how_to_see_access(first, suspects.size() == 1)};
  finding.message = fmt::format("{}{} {}", subject_of_launch(first),
                                suspects.size() > 1 ? ", or a kernel that may have run beside it," : "", fault->action);
  if (status == api::status::kAssert) add_assertion(finding, assertion);
  if (!finding.notes.empty())
    finding.help = "look at the data that this thread was given; after a failed assertion every later CUDA call fails";
  finding.notes.push_back(launch_note(first));
  std::ranges::move(argument_notes(checker.state, first), std::back_inserter(finding.notes));
  for (const UncheckedLaunch& other : suspects.subspan(1, std::min(suspects.size() - 1, kMostNamedKernels))) {
    finding.notes.push_back(launch_note(other));
    finding.notes.back().message += ", and had not finished either";
  }
  first.stack.locate(finding);
  if (suspects.size() == 1 && !first.graph_kernels) finding.kernel = function_name(first.kernel);
  report::add(finding);
}

void report_red_zone_write(Checker& checker, const RedZoneWrite& write) {
  // The write is put down to the nearer allocation, unless no launch was given that one.
  AddressDescription description = describe(checker.state, write.begin);
  if (!description.allocation) return;
  std::vector<const UncheckedLaunch*> launches;
  for (const UncheckedLaunch& launch : write.launches)
    if (is_given(launch, *description.allocation)) launches.push_back(&launch);
  const bool has_others = !launches.empty() && !write.other_launches.empty();
  if (launches.empty())
    for (const auto& list : {write.launches, write.other_launches})
      for (const UncheckedLaunch& launch : list) launches.push_back(&launch);
  if (launches.empty() || checker.state.blame.explains(*description.allocation, report::Kind::kKernelOutOfBounds))
    return;
  checker.state.blame.record(*description.allocation, report::Kind::kKernelOutOfBounds);

  const bool is_certain = launches.size() == 1 && !write.has_more_launches && !has_others;
  const UncheckedLaunch& last = *launches.back();
  report::Finding finding{.kind = report::Kind::kKernelOutOfBounds, .help = how_to_see_access(last, is_certain)};
  finding.message =
      fmt::format("{} writes outside {}", is_certain ? subject_of_launch(last) : "a kernel", description.subject);
  finding.label = "the write starts " + description.position;
  finding.notes.push_back({fmt::format("{} of the red zone changed, starting {}", size_words(write.end - write.begin),
                                       description.position)});
  for (const UncheckedLaunch* launch : launches) finding.notes.push_back(launch_note(*launch));
  if (write.has_more_launches) finding.notes.push_back({"later launches from other places were given it too"});
  if (has_others) finding.notes.push_back({"other unchecked kernels ran too, and may have loaded a pointer to it"});
  std::ranges::move(description.notes, std::back_inserter(finding.notes));
  last.stack.locate(finding);
  if (is_certain && !last.graph_kernels) finding.kernel = function_name(last.kernel);
  report::add(report::site(finding.kind, last.stack.id(), description.allocation->origin.stack.id()), finding);
}

}  // namespace cuvet::check
