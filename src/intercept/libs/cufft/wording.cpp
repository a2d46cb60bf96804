#include "intercept/libs/cufft/wording.h"

#include <fmt/core.h>

#include <string>
#include <string_view>

namespace cuvet::intercept {
namespace {

using fft::End;

// "a batch of 3 transforms of 24 x 32"
std::string plan_words(const fft::Plan& plan) {
  std::string sizes;
  for (int axis = fft::kMostAxes - plan.rank; axis < fft::kMostAxes; ++axis)
    sizes += fmt::format("{}{}", sizes.empty() ? "" : " x ", plan.n[axis]);
  return plan.batch == 1 ? fmt::format("a transform of {}", sizes)
                         : fmt::format("a batch of {} transforms of {}", plan.batch, sizes);
}

size_t bytes_of(const fft::Plan& plan, End end, bool in_place) {
  const fft::Coverage coverage = fft::coverage_of(fft::layout_of(plan, end, in_place), blas::size_of(plan[end].type));
  return std::max(coverage.span_bytes, coverage.footprint.hull().end);
}

std::string layout_help(const fft::Plan& plan, End end, const check::Fault& fault, size_t needed) {
  const fft::Side& side = plan[end];
  const char letter = end == End::kInput ? 'i' : 'o';
  return fmt::format(
      "the plan's `{0}stride` of {1}, `{0}dist` of {2} and `{0}nembed` count {3} elements of {4} bytes: check them, or "
      "give {5} {6} bytes",
      letter, side.stride, side.distance, plan.is_real(end) ? "real" : "complex", blas::size_of(side.type),
      fault.subject, needed);
}

std::string fft_overrun_help(const fft::Plan& plan, End end, bool in_place, const check::Fault& fault) {
  const size_t needed = in_place ? std::max(bytes_of(plan, End::kInput, true), bytes_of(plan, End::kOutput, true))
                                 : bytes_of(plan, end, false);
  const size_t element_bytes = blas::size_of(plan[end].type), room = fault.room_bytes;
  const int64_t length = plan.n.back(), bins = plan.bins();
  if (plan[end].embed) return layout_help(plan, end, fault, needed);
  if (room * element_bytes == needed) return {};  // a count was taken for bytes
  if (in_place && !plan.is_complex())
    return fmt::format(
        "in place, each row of {} real numbers is padded to hold its n/2 + 1 = {} complex bins: start the rows {} "
        "numbers apart, and give {} {} bytes",
        length, bins, 2 * bins, fault.subject, needed);
  if (plan.batch > 1 && room * plan.batch == needed)
    return fmt::format("there is room for one transform, but the plan is for {}: give {} {} bytes", plan_words(plan),
                       fault.subject, needed);
  if (!plan.is_real(end) && !plan.is_complex()) {
    const bool halves_first = plan.rank > 1 && room == needed / bins / plan.n[fft::kMostAxes - plan.rank] * length *
                                                           (plan.n[fft::kMostAxes - plan.rank] / 2 + 1);
    return fmt::format("the spectrum of {} real numbers has n/2 + 1 = {} complex bins{}: give {} {} bytes", length,
                       bins, halves_first ? ", and it is the last size of the plan that is halved, not the first" : "",
                       fault.subject, needed);
  }
  if (2 * room == needed)
    return fmt::format("each element is {} number of {} bytes, twice what there is room for: give {} {} bytes",
                       plan.is_real(end) ? "a real" : "a complex", element_bytes, fault.subject, needed);
  return fmt::format("the plan is for {}: give {} {} bytes", plan_words(plan), fault.subject, needed);
}

}  // namespace

void explain_fft_fault(const fft::Plan& plan, bool in_place, const check::Fault& fault, report::Finding& finding) {
  using enum report::Kind;
  const std::string_view name = fault.operand.name;
  const End end = name == kFftInput ? End::kInput : End::kOutput;
  const bool overruns = fault.kind == kDeviceBufferOverrun || fault.kind == kHostBufferOverrun;
  std::string help;
  if (name == kFftWorkArea) {
    if (overruns)
      help =
          fmt::format("cufftGetSize gives {} bytes for this plan; an area that plans share needs the largest of theirs",
                      fault.operand.footprint.hull().end);
    if (fault.kind == kUseAfterFree)
      help = "a plan keeps the pointer to its work area: free that after its last transform";
  } else if (overruns) {
    help = fft_overrun_help(plan, end, in_place, fault);
  } else if (fault.kind == kInvalidArgument && fault.operand.address % fft::alignment_bytes(plan) != 0) {
    help =
        fmt::format("cuFFT needs even real data aligned as its complex type is, to {} bytes: start at an even element",
                    fft::alignment_bytes(plan));
  } else if (fault.kind == kOverlappingBuffers) {
    help = "pass the same pointer twice for a transform in place, or else buffers that are apart";
  } else if (fault.kind == kElementTypeMismatch) {
    help =
        "C2C, R2C and C2R are for floats, and Z2Z, D2Z and Z2D for doubles: plan and execute the form that fits the "
        "data";
  }
  if (!help.empty()) finding.help = std::move(help);
}

}  // namespace cuvet::intercept
