// The public names of kinds and severities.
#include "report/finding.h"

#include <algorithm>
#include <iterator>

namespace cuvet::report {
namespace {

constexpr std::string_view kKindNames[] = {"host-access-to-device-memory",
                                           "stack-overflow",
                                           "host-crash",
                                           "invalid-free",
                                           "double-free",
                                           "use-after-free",
                                           "leak",
                                           "host-buffer-overrun",
                                           "device-buffer-overrun",
                                           "wrong-memory-space",
                                           "element-type-mismatch",
                                           "pointer-array-as-matrix",
                                           "overlapping-buffers",
                                           "invalid-argument",
                                           "api-error",
                                           "kernel-out-of-bounds",
                                           "kernel-host-pointer",
                                           "kernel-misaligned-access",
                                           "device-assert",
                                           "data-race",
                                           "barrier-divergence",
                                           "missing-synchronization",
                                           "uninitialized-read"};
static_assert(std::size(kKindNames) == kKindCount);

}  // namespace

std::string_view name(Kind kind) { return kKindNames[static_cast<int>(kind)]; }

std::string_view name(Severity severity) { return severity == Severity::kError ? "error" : "warning"; }

std::optional<Kind> kind_named(std::string_view name) {
  const auto* found = std::ranges::find(kKindNames, name);
  if (found == std::end(kKindNames)) return std::nullopt;
  return static_cast<Kind>(found - kKindNames);
}

}  // namespace cuvet::report
