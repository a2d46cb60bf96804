// Settings to and from the environment, and the kernel filters.
#include "report/settings.h"

#include <fnmatch.h>
#include <regex.h>

#include <absl/strings/str_join.h>
#include <algorithm>
#include <cstdlib>
#include <ranges>
#include "report/demangle.h"
#include "report/launch_label.h"

namespace cuvet::report {
namespace {

constexpr std::string_view kDeviceNames[] = {"cpu", "gpu"};
constexpr std::string_view kChecksNames[] = {"none", "memory", "all"};
constexpr std::string_view kOnErrorNames[] = {"continue", "halt", "debug"};
constexpr std::string_view kKernelListNames[] = {"none", "counts", "times"};

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

template <class Enum, size_t N>
void read_choice(const char* name, const std::string_view (&choices)[N], Enum& value) {
  const auto* found = std::ranges::find(choices, variable(name));
  if (found != std::end(choices)) value = static_cast<Enum>(found - choices);
}

template <class Number>
void read_number(const char* name, Number& value) {
  const std::string text = variable(name);
  if (!text.empty()) value = static_cast<Number>(std::strtoull(text.c_str(), nullptr, 10));
}

// Not absl::StrSplit, which would load several more shared libraries into every checked process.
std::vector<std::string> read_lines(const char* name) {
  const std::string text = variable(name);
  std::vector<std::string> lines;
  for (const auto line : std::views::split(text, '\n')) lines.emplace_back(line.begin(), line.end());
  return lines;
}

// A pattern is a glob, or after "regex=" an extended regular expression that may match any part of the name.
bool pattern_matches(const std::string& pattern, const std::string& name) {
  constexpr std::string_view kRegex = "regex=";
  if (!pattern.starts_with(kRegex)) return fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
  regex_t compiled;
  if (regcomp(&compiled, pattern.c_str() + kRegex.size(), REG_EXTENDED | REG_NOSUB) != 0) return false;
  const bool matches = regexec(&compiled, name.c_str(), 0, nullptr, 0) == 0;
  regfree(&compiled);
  return matches;
}

bool any_pattern_matches(const std::vector<std::string>& patterns, std::string_view mangled_name) {
  if (patterns.empty()) return false;
  std::vector<std::string> names = kernel_spellings(mangled_name);
  if (launch_label) names.emplace_back(launch_label);
  return std::ranges::any_of(patterns, [&](const std::string& pattern) {
    return std::ranges::any_of(names, [&](const std::string& name) { return pattern_matches(pattern, name); });
  });
}

}  // namespace

bool Settings::checks_kernel(std::string_view mangled_name) const {
  return (kernels.empty() || any_pattern_matches(kernels, mangled_name)) &&
         !any_pattern_matches(excluded_kernels, mangled_name);
}

bool Settings::checks_machine_code_of(std::string_view mangled_name) const {
  return device == Device::kGpu && any_pattern_matches(machine_code, mangled_name) && checks_kernel(mangled_name);
}

const Settings& settings() {
  static const Settings* const instance = new Settings(read_environment());
  return *instance;
}

Settings read_environment() {
  Settings result;
  result.channel = variable("CUVET_CHANNEL");
  result.open_channel = variable("CUVET_OPEN_CHANNEL");
  read_choice("CUVET_DEVICE", kDeviceNames, result.device);
  read_choice("CUVET_CHECKS", kChecksNames, result.checks);
  read_choice("CUVET_ON_ERROR", kOnErrorNames, result.on_error);
  read_number("CUVET_LEAK_CHECK", result.leak_check);
  read_number("CUVET_STRICT", result.strict);
  read_number("CUVET_CUDA_AWARE_MPI", result.cuda_aware_mpi);
  read_number("CUVET_THREADS", result.threads);
  read_number("CUVET_DEVICE_COUNT", result.device_count);
  read_number("CUVET_ARCHITECTURE", result.architecture);
  read_number("CUVET_DEVICE_MEMORY", result.device_memory_bytes);
  result.cache = variable("CUVET_CACHE");
  result.kernels = read_lines("CUVET_KERNELS");
  result.excluded_kernels = read_lines("CUVET_EXCLUDED_KERNELS");
  result.machine_code = read_lines("CUVET_MACHINE_CODE");
  read_number("CUVET_LAUNCH_SKIP", result.launch_skip);
  read_number("CUVET_LAUNCH_COUNT", result.launch_count);
  read_number("CUVET_LAUNCHES_PER_KERNEL", result.launches_per_kernel);
  result.library_paths = read_lines("CUVET_LIBRARY_PATHS");
  read_choice("CUVET_KERNEL_LIST", kKernelListNames, result.kernel_list);
  read_number("CUVET_COVERAGE", result.coverage);
  return result;
}

std::vector<std::pair<std::string, std::string>> to_environment(const Settings& settings) {
  return {{"CUVET_CHANNEL", settings.channel},
          {"CUVET_OPEN_CHANNEL", settings.open_channel},
          {"CUVET_DEVICE", std::string(name(settings.device))},
          {"CUVET_CHECKS", std::string(name(settings.checks))},
          {"CUVET_ON_ERROR", std::string(kOnErrorNames[static_cast<int>(settings.on_error)])},
          {"CUVET_LEAK_CHECK", settings.leak_check ? "1" : "0"},
          {"CUVET_STRICT", settings.strict ? "1" : "0"},
          {"CUVET_CUDA_AWARE_MPI", settings.cuda_aware_mpi ? "1" : "0"},
          {"CUVET_THREADS", std::to_string(settings.threads)},
          {"CUVET_DEVICE_COUNT", std::to_string(settings.device_count)},
          {"CUVET_ARCHITECTURE", std::to_string(settings.architecture)},
          {"CUVET_DEVICE_MEMORY", std::to_string(settings.device_memory_bytes)},
          {"CUVET_CACHE", settings.cache},
          {"CUVET_MACHINE_CODE", absl::StrJoin(settings.machine_code, "\n")},
          {"CUVET_LAUNCH_SKIP", std::to_string(settings.launch_skip)},
          {"CUVET_LAUNCH_COUNT", std::to_string(settings.launch_count)},
          {"CUVET_LAUNCHES_PER_KERNEL", std::to_string(settings.launches_per_kernel)},
          {"CUVET_LIBRARY_PATHS", absl::StrJoin(settings.library_paths, "\n")},
          {"CUVET_KERNEL_LIST", std::string(kKernelListNames[static_cast<int>(settings.kernel_list)])},
          {"CUVET_COVERAGE", settings.coverage ? "1" : "0"},
          {"CUVET_KERNELS", absl::StrJoin(settings.kernels, "\n")},
          {"CUVET_EXCLUDED_KERNELS", absl::StrJoin(settings.excluded_kernels, "\n")}};
}

std::string_view name(Device device) { return kDeviceNames[static_cast<int>(device)]; }

std::string_view name(Checks checks) { return kChecksNames[static_cast<int>(checks)]; }

}  // namespace cuvet::report
