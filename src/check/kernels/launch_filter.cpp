#include "check/kernels/launch_filter.h"

#include <cstdint>
#include <map>
#include <mutex>
#include <string>

#include "report/unchecked.h"

namespace cuvet::check {
namespace {

using report::Checks;

struct LaunchCounts {
  std::mutex mutex;
  uint64_t selected = 0;
  std::map<std::string, uint64_t> checked;
};

Checks checks_of_next_launch(std::string_view name) {
  const report::Settings& settings = report::settings();
  if (settings.launch_skip == 0 && settings.launch_count == 0 && settings.launches_per_kernel == 0)
    return settings.checks;
  if (!settings.checks_kernel(name)) return settings.checks;
  static auto& counts = *new LaunchCounts;
  const std::scoped_lock lock(counts.mutex);
  const uint64_t number = counts.selected++;
  if (number < settings.launch_skip ||
      (settings.launch_count != 0 && number - settings.launch_skip >= settings.launch_count))
    return Checks::kNone;
  const bool is_past_limit =
      settings.launches_per_kernel != 0 && counts.checked[std::string(name)]++ >= settings.launches_per_kernel;
  return is_past_limit && settings.checks == Checks::kAll ? Checks::kMemory : settings.checks;
}

}  // namespace

Checks count_toward_limits(std::string_view mangled_name) {
  const Checks checks = checks_of_next_launch(mangled_name);
  if (checks == report::settings().checks) return checks;
  if (checks == Checks::kNone)
    report::unchecked(report::Omission::kSkippedLaunch, "some launches",
                      "--launch-skip or --launch-count leaves them out");
  else
    report::unchecked(report::Omission::kRepeatedLaunch, "races, barriers and uninitialized reads in some launches",
                      "--launches-per-kernel leaves them out");
  return checks;
}

void count_unlimited_launch(std::string_view mangled_name) { checks_of_next_launch(mangled_name); }

}  // namespace cuvet::check
