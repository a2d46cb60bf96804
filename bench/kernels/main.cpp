// Times the kernels named on the command line, or all of them, and verifies each result.
//
// Prints one line a kernel: its name, the best launch and the first launch in milliseconds, and "ok" or "WRONG".
// The first launch includes compilation. The best is taken from the launches that fill --seconds after it (at least
// three); with --seconds 0 there is only the first.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <map>
#include <stdexcept>

#include "workloads.h"

namespace bench {
namespace {

struct Options {
  Size size = Size::kCpu;
  double seconds = 0.3;
  std::vector<NamedWorkload> chosen;
};

Options parse(const std::vector<std::string>& words) {
  const std::map<std::string, Size> sizes = {{"small", Size::kSmall}, {"cpu", Size::kCpu}, {"gpu", Size::kGpu}};
  Options options;
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string& word = words[i];
    const bool has_value = i + 1 < words.size();
    const auto named = std::find_if(workloads().begin(), workloads().end(),
                                    [&](const NamedWorkload& workload) { return workload.name == word; });
    if (named != workloads().end()) {
      options.chosen.push_back(*named);
    } else if (word == "--size" && has_value && sizes.count(words[i + 1]) != 0) {
      options.size = sizes.at(words[++i]);
    } else if (word == "--seconds" && has_value) {
      options.seconds = std::stod(words[++i]);
    } else {
      std::string usage = "cannot use `" + word + "`; arguments: [--size small|cpu|gpu] [--seconds S]";
      for (const NamedWorkload& workload : workloads()) usage += std::string(" [") + workload.name + "]";
      throw std::invalid_argument(usage);
    }
  }
  if (options.chosen.empty()) options.chosen = workloads();
  return options;
}

double time_launch(const Launch& launch) {
  const auto start = std::chrono::steady_clock::now();
  run_and_wait(launch);
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

bool measure(const NamedWorkload& named, const Options& options) {
  const Workload workload = named.make(options.size);
  const double first = time_launch(workload.launch);
  double best = first, spent = 0;
  int launches = 1;
  for (; options.seconds > 0 && (spent < options.seconds || launches < 4); ++launches) {
    const double seconds = time_launch(workload.launch);
    best = std::min(best, seconds);
    spent += std::min(seconds, options.seconds / 4);  // a recompilation must not use up the time
  }
  const bool right = workload.is_right(launches);
  for (const auto& argument : workload.launch.arguments)
    if (const auto* buffer = std::get_if<Buffer>(&argument)) release(*buffer);
  std::printf("%-11s %12.4f %12.4f %s\n", named.name, best * 1e3, first * 1e3, right ? "ok" : "WRONG");
  std::fflush(stdout);
  return right;
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) try {
  const bench::Options options = bench::parse({argv + 1, argv + argc});
  bool right = true;
  for (const bench::NamedWorkload& named : options.chosen) right &= bench::measure(named, options);
  return right ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s: %s\n", argv[0], error.what());
  return 2;
}
