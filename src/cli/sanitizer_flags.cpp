// A flag that was silently dropped would make a script check something else than its author believes, so each is
// refused by name, with what to do instead.
#include "cli/sanitizer_flags.h"

#include <fmt/core.h>

#include <algorithm>

#include "cli/text.h"

namespace cuvet::cli {
namespace {

struct ForeignFlags {
  std::string_view flags, advice;
};

constexpr ForeignFlags kForeignFlags[] = {
    {"--xml --save --save-session-details --print-session-details", "use --json, --sarif or --junit"},
    {"--read", "cuvet merge reads the reports that --json writes"},
    {"--filter --kernel-regex --kernel-regex-exclude", "choose kernels with --kernel-name and --kernel-name-exclude"},
    {"--launch-timeout --kill", "--timeout ends a run that hangs"},
    {"--destroy-on-device-error", "--halt-on-error ends the run at the first error"},
    {"--generate-coredump --coredump-name --coredump-behavior", "--gdb stops in the debugger at the first error"},
    {"--print-level", "see --quiet, --fail-on and --suppressions"},
    {"--target-processes-filter", "use --target-processes, or suppress by library"},
    {"--padding", "leave it out: every allocation has red zones"},
    {"--track-stream-ordered-races", "leave it out: --checks all follows the order of streams"},
    {"--show-backtrace --backtrace-short --strip-paths --num-callers-host --num-callers-device --demangle",
     "leave it out: --json holds each finding's full stack"},
    {"--binary-patching --check-api-memory-access --check-bulk-copy --check-cache-control --check-device-heap "
     "--check-exit-code --check-optix --check-optix-leaks --check-tensor-ops --check-warpgroup-mma "
     "--detect-missing-module-unload --force-blocking-launches --force-synchronization-limit "
     "--ignore-getprocaddress-notfound "
     "--initcheck-address-space --injection-path --injection-path32 --language --max-connections "
     "--missing-barrier-init-is-fatal --mode --num-cuda-barriers --nvtx --port --prefix --preload-library "
     "--racecheck-continue-on-deadlock --racecheck-deadlock-timeout --racecheck-detect-level "
     "--racecheck-indirect-barrier-dependency --racecheck-memcpy-async --racecheck-num-hazards --racecheck-num-workers "
     "--racecheck-report --racecheck-trace-sync --support-32bit --track-unused-memory "
     "--unused-memory-threshold",
     "leave it out; cuvet --help-all lists cuvet's options"},
};

}  // namespace

std::optional<Failure> refuse_sanitizer_flag(std::string_view flag) {
  for (const ForeignFlags& group : kForeignFlags)
    if (std::ranges::count(split(group.flags, " "), flag) > 0)
      return Failure{fmt::format("cuvet does not take compute-sanitizer's {}", flag), std::string(group.advice)};
  return std::nullopt;
}

}  // namespace cuvet::cli
