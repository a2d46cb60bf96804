#include "check/explain/denials.h"

#include <fmt/core.h>

#include <string_view>

namespace cuvet::check {

const char* denial_words(const Denial& denial) {
  const bool reads = (denial.denied & device::kReadAccess) == 0, writes = (denial.denied & device::kWriteAccess) == 0;
  if (reads) return writes ? "is closed to atomics" : "is read-only";
  if (writes) return "is write-only";
  return (denial.denied & device::kAtomicAccess) == 0 ? "is for atomics only" : "may not be accessed";
}

void explain_denial(report::Finding& finding, const Denial& denial) {
  const bool is_untouched_mapping = std::string_view(denial.call) == "cuMemMap";
  if (!is_untouched_mapping)
    finding.notes.push_back({fmt::format("{} set its permissions here", denial.call), denial.stack.location()});
  finding.help = is_untouched_mapping
                     ? "a new mapping has no access rights: call cuMemSetAccess for it after cuMemMap"
                     : fmt::format("check that this is the buffer that was meant, or grant the access first, with {}",
                                   denial.is_enforced ? "cuMemSetAccess" : "nvtxMemPermissionsAssign");
}

}  // namespace cuvet::check
