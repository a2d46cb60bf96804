// Chooses the device, starts the program with the checker preloaded, and follows its findings until it ends.
#include "cli/run/launch.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <iterator>
#include <map>
#include <set>

#include "cli/binary.h"
#include "cli/compile.h"
#include "cli/installation.h"
#include "cli/outputs.h"
#include "cli/run/backtraces.h"
#include "cli/run/collector.h"
#include "cli/run/debugger.h"
#include "cli/run/preload.h"
#include "report/demangle.h"
#include "report/exit_status.h"
#include "report/kernel_list.h"
#include "report/writer.h"

namespace cuvet::cli {
namespace {

using namespace std::chrono_literals;
using report::Omission;
using Clock = std::chrono::steady_clock;

// A process that is told to halt flushes its output first; then the rest of the run is ended.
constexpr auto kHaltGrace = 200ms;
// How long the children that outlive the command are waited for. Daemons never end.
constexpr auto kOrphanGrace = 3s;

// Why the loader would ignore LD_PRELOAD for this program, if it would.
std::optional<Failure> obstacle_to_preloading(const Path& program, const Binary& binary) {
  if (!binary.is_dynamic)
    return Failure{fmt::format("`{}` is linked statically, so cuvet cannot be loaded into it", program.string()),
                   "link without -static: drop it from nvcc's -Xcompiler, or from CMake's target_link_options"};
  struct stat status{};
  stat(program.c_str(), &status);
  if (((status.st_mode & S_ISUID) && status.st_uid != getuid()) ||
      ((status.st_mode & S_ISGID) && status.st_gid != getgid()))
    return Failure{fmt::format("`{}` changes its user or group, so cuvet cannot be loaded into it", program.string()),
                   "run a copy of it"};
  return std::nullopt;
}

class Launch {
 public:
  Launch(const Options& options, Outputs& outputs, RunReport& run)
      : options_(options), outputs_(outputs), run_(run), settings_(options.settings) {}

  void run() {
    Suppressions suppressions = load_suppressions(options_);
    outputs_.save_unfinished(run_);
    prepare_program();
    choose_settings();
    Collector collector(settings_.channel_folder(), suppressions, settings_.on_error, run_,
                        {[&](const Entry& entry, pid_t process) { show(entry, process); },
                         [&](const Failure& failure) { outputs_.print(failure); },
                         [&](const Entry& entry) { return plain_text_.render(entry); },
                         [&](const report::Finding& finding) { return options_.policy.fails(finding); }});
    start_program();
    if (!options_.children && !is_debugging()) collector.follow_only(child_);
    follow(collector);
    wait_for_orphans(collector);
    collector.poll();
    collector.tally(child_);
    collector.tally_coverage();
    note_kernels_checks();
    note_gaps(collector);
    note_unapplied_tool();
    suppressions.accept(run_.unchecked);
    suppressions.accept(run_.exemptions);
    if (run_.failures.empty() && !run_.timeout && !collector.has_halted())
      run_.unused_suppressions = suppressions.unused();
  }

 private:
  bool is_debugging() const { return settings_.on_error == report::OnError::kDebug; }

  void prepare_program() {
    command_ = options_.operands;
    device_ = options_.device;
    if (starts_with_source(command_)) {
      CompiledProgram compiled = compile(command_, build_folder_.emplace(temporary_root_for_programs()).path(),
                                         supervisor_, [&](const std::string& text) { outputs_.say(text); });
      command_ = std::move(compiled.command);
      if (compiled.wants_emulation && !device_) device_ = report::Device::kCpu;
    }
    if (options_.generated_suppressions == "" && has_extension(command_[0], ".supp .txt"))
      throw Failure{fmt::format("`{}` was taken for the program", command_[0]),
                    "join the file's name to the option: --gen-suppressions=" + shell_quoted(command_[0])};
    program_ = locate_program(command_[0]);
    const std::optional<Binary> binary = inspect_binary(program_);
    obstacle_ = binary ? obstacle_to_preloading(program_, *binary) : std::nullopt;
    if (obstacle_ && binary->has_device_code) throw Failure(*obstacle_);
  }

  report::Device choose_device() {
    if (device_ == report::Device::kCpu) return *device_;
    if (!options_.coverage.empty() && device_)
      throw Failure{"--coverage needs the CPU device", "leave out --device gpu, or make a second run for the coverage"};
    if (!options_.coverage.empty()) return report::Device::kCpu;
    // Under another cuvet's CPU device, the driver that would answer is that one's shim.
    const bool is_emulated = !report::settings().channel.empty() && report::settings().device == report::Device::kCpu;
    const GpuProbe gpu = is_emulated ? GpuProbe{false, "an outer cuvet runs on the CPU device"} : probe_gpu();
    if (device_ && !gpu.works)
      throw Failure{"--device gpu needs a GPU, but " + gpu.description,
                    "use --device cpu, which needs none, or see what nvidia-smi says"};
    if (!device_ && report::mpi_rank().value_or(0) == 0)
      outputs_.say(gpu.works ? fmt::format("running on the GPU ({})", gpu.description)
                             : fmt::format("running on the CPU device, since {}", gpu.description));
    return gpu.works ? report::Device::kGpu : report::Device::kCpu;
  }

  void choose_settings() {
    settings_.channel = folder_.path();
    // Only root's children can become another user without a set-user-ID program, which cuvet cannot enter anyway.
    if (geteuid() == 0) settings_.open_channel = make_secret_folder(open_folder_.emplace());
    settings_.device = choose_device();
    run_.device = name(settings_.device);
    // An outer cuvet gets what it has asked for too.
    const report::Settings& outer = report::settings();
    settings_.coverage = !options_.coverage.empty() || outer.coverage;
    settings_.kernel_list = std::max(outer.kernel_list, options_.list_kernels   ? report::KernelList::kTimes
                                                        : options_.json.empty() ? report::KernelList::kNone
                                                                                : report::KernelList::kCounts);
    std::ranges::copy(outer.library_paths, std::back_inserter(settings_.library_paths));
    try {
      settings_.cache = claim_cache();
    } catch (const Failure& failure) {
      outputs_.say(fmt::format("compiled kernels are not kept: {}; CUVET_CACHE names another folder", failure.message));
    }
  }

  void start_program() {
    const Environment environment = checked_environment(program_, settings_);
    if (is_debugging()) {
      command_[0] = program_;
      const Words debugger = debugger_command(command_, environment, folder_.path());
      child_ = supervisor_.start(debugger[0], debugger);
    } else {
      child_ = supervisor_.start(program_, command_, environment);
    }
  }

  void show(const Entry& entry, pid_t process) {
    outputs_.print(entry, process != child_ && !is_debugging());
    if (is_debugging() && entry.finding.severity == report::Severity::kError)
      aim_debugger(entry.finding, folder_.path());
  }

  void follow(Collector& collector) {
    const Clock::time_point start = Clock::now();
    std::optional<Clock::time_point> halt_deadline;
    for (auto pause = 10ms; !(run_.program_status = supervisor_.wait(child_, pause));) {
      const Clock::time_point now = Clock::now();
      collector.poll();
      save_progress(collector);
      // With thousands of processes to follow, looking less often keeps the launcher's share of a core small.
      pause = std::min(10ms + std::chrono::duration_cast<std::chrono::milliseconds>(20 * (Clock::now() - now)), 500ms);
      if (collector.has_halted() && !halt_deadline) halt_deadline = now + kHaltGrace;
      if (halt_deadline && now > *halt_deadline) supervisor_.kill_descendants();
      const double seconds = std::chrono::duration<double>(now - start).count();
      if (options_.timeout_seconds > 0 && seconds > options_.timeout_seconds && !run_.timeout) time_out(collector);
    }
    if (collector.has_halted()) supervisor_.kill_descendants();
  }

  void wait_for_orphans(Collector& collector) {
    if (!options_.children || run_.timeout) return;
    const Clock::time_point deadline = Clock::now() + kOrphanGrace;
    while (!collector.has_halted() && !supervisor_.descendants().empty() && Clock::now() < deadline &&
           supervisor_.wait_for_orphans(50ms))
      collector.poll();
    if (collector.has_halted()) supervisor_.kill_descendants();
    // Noted before the last poll, so that a process which is not listed has been read to its end.
    for (const pid_t process : collector.has_halted() ? std::vector<pid_t>() : supervisor_.descendants())
      orphans_.emplace_back(trim(read_start(fmt::format("/proc/{}/comm", process), 64)));
  }

  // Keeps the report files close behind the findings, since mpirun and CI servers kill cuvet along with the program.
  void save_progress(Collector& collector) {
    if (run_.entries.size() == entries_saved_ || Clock::now() < next_save_) return;
    const Clock::time_point start = Clock::now();
    collector.tally(child_);
    try {
      outputs_.save_unfinished(run_);
    } catch (const Failure&) {  // NOLINT(bugprone-empty-catch): if the last attempt fails too, that one is reported
    }
    entries_saved_ = run_.entries.size();
    next_save_ = Clock::now() + 20 * (Clock::now() - start);
  }

  void time_out(const Collector& collector) {
    run_.timeout = Timeout{options_.timeout_seconds};
    std::vector<pid_t> processes = supervisor_.descendants();
    std::erase_if(processes, [&](pid_t process) { return !collector.has_heard_from(process); });
    if (processes.empty()) processes = {child_};
    for (const pid_t process : processes)
      std::ranges::move(whereabouts(process, collector.kernels_of(process)), std::back_inserter(run_.timeout->places));
    supervisor_.kill_descendants();
    outputs_.print(*run_.timeout);
  }

  void note_kernels_checks() {
    const bool has_all = settings_.checks == report::Checks::kAll;
    constexpr std::string_view kLead = "kernel `";
    std::map<std::string, std::set<std::string>> gaps_by_name;
    for (const Caveat& item : run_.unchecked)
      if (const size_t at = item.what.find(kLead); at != item.what.npos && item.what.ends_with('`'))
        gaps_by_name[item.what.substr(at + kLead.size(), item.what.size() - at - kLead.size() - 1)].insert(item.id);
    for (auto& [symbol, use] : run_.kernels) {
      if (!use.ran) continue;
      const std::string kernel = report::kernel_name(symbol);
      for (const std::string& spelling : {kernel, report::short_name(kernel)})
        if (const auto gaps = gaps_by_name.find(spelling); gaps != gaps_by_name.end())
          use.gaps.insert(gaps->second.begin(), gaps->second.end());
      if (use.launches == 0) continue;
      use.checks = {"memory"};
      if (has_all) use.checks.insert({"races", "barriers", "initialization"});
    }
  }

  void note_gaps(const Collector& collector) {
    if (run_.rows.empty()) run_.rows.push_back({program_, report::mpi_rank(), run_.program_status});
    const auto list = [&](Omission omission, std::string what, std::string why, uint64_t count = 1) {
      run_.unchecked.add(make_caveat(omission, std::move(what), std::move(why), count));
    };
    if (obstacle_) list(Omission::kEscapedProcess, "the program", obstacle_->message);
    if (settings_.checks == report::Checks::kNone)
      list(Omission::kProgram, "the program", "--checks none only runs it");
    else if (run_.calls + run_.launches == 0 && run_.entries.empty() && run_.failures.empty() &&
             std::ranges::none_of(run_.unchecked, &Caveat::is_open_gap))
      list(Omission::kProgram, "the program",
           options_.children ? "it made no CUDA call"
                             : "it made no CUDA call itself; --target-processes all checks its children");
    if (run_.timeout || collector.has_halted()) return;
    if (const uint64_t pending = collector.pending_launches())
      list(Omission::kUnfinishedLaunch, counted(pending, "kernel launch", "kernel launches"),
           run_.program_status > report::kSignalStatusBase
               ? "a signal ended the program first"
               : "the program ended first; call cudaDeviceSynchronize before it does",
           pending);
    for (const std::string& name : orphans_)
      list(Omission::kOutlivingProcess, fmt::format("the rest of the run of `{}`", name),
           "it outlived the program; make the program wait for it");
  }

  // Why no launch got the checks that --tool names. Empty if one did, or if there was no launch to check.
  std::string why_tool_was_not_applied() const {
    const auto is_kernel = [](const Caveat& item) {
      return item.is(Omission::kKernel) || item.is(Omission::kFilteredKernel) || item.is(Omission::kGraphKernels);
    };
    if (settings_.checks == report::Checks::kNone) return "--checks none turns them off";
    if (run_.launches == 0 && std::ranges::any_of(run_.unchecked, is_kernel)) return "every kernel ran unchecked";
    if (run_.calls + run_.launches == 0 && run_.entries.empty() && options_.sanitizer.requires_cuda)
      return "cuvet saw no CUDA call; --require-cuda-init no allows that";
    if (options_.sanitizer.tool == "memcheck" || run_.launches == 0) return {};
    return settings_.checks != report::Checks::kAll ? "--checks memory turns them off" : "";
  }

  void note_unapplied_tool() {
    if (options_.sanitizer.tool.empty() || !run_.failures.empty() || run_.timeout) return;
    if (const std::string why = why_tool_was_not_applied(); !why.empty())
      run_.unchecked.add(make_caveat(Omission::kToolChecks, "the checks of --tool " + options_.sanitizer.tool, why));
  }

  const Options& options_;
  Outputs& outputs_;
  RunReport& run_;
  report::Settings settings_;
  TextRenderer plain_text_{{.verbose = options_.verbose, .library_paths = options_.settings.library_paths}};
  Supervisor supervisor_;
  PrivateFolder folder_;
  std::optional<PrivateFolder> build_folder_, open_folder_;
  std::optional<report::Device> device_;
  Words command_;
  Path program_;
  std::optional<Failure> obstacle_;  // to preloading into the program
  Words orphans_;
  pid_t child_ = 0;
  size_t entries_saved_ = 0;
  Clock::time_point next_save_;
};

void pass_kernels_on(const RunReport& run) {
  for (const auto& [symbol, use] : run.kernels) {
    if (!use.ran) {
      report::declare_kernel(symbol);
    } else if (report::KernelCounts* counts = report::list_kernel(symbol)) {
      counts->launches += use.launches;
      counts->unchecked_launches += use.unchecked_launches;
      counts->timed_launches += use.timed_launches;
      counts->nanoseconds += static_cast<uint64_t>(use.seconds * 1e9);
    }
  }
  if (report::settings().coverage) report::share_line_counts(run.coverage);
}

// `cuvet ctest` may run tests that start a cuvet of their own. What that one finds belongs in the outer report too.
void pass_to_outer_cuvet(const RunReport& run) {
  if (report::settings().channel.empty()) return;
  pass_kernels_on(run);
  if (run.calls + run.launches == 0 && run.entries.empty()) return;
  for (uint64_t call = 0; call < run.calls; ++call) report::count_call();
  for (uint64_t launch = 0; launch < run.launches; ++launch) report::count_launch();
  report::count_unchecked_launch(run.unchecked_launches);
  for (const Caveat& item : run.unchecked) {
    const auto* row = std::ranges::find(report::kOmissions, item.id, &report::OmissionInfo::id);
    if (row != std::end(report::kOmissions) && !item.accepted)
      report::unchecked(static_cast<Omission>(row - report::kOmissions), item.what, item.why, item.location,
                        item.count);
  }
  uint64_t place = 0;
  for (const Caveat& item : run.exemptions)
    if (const auto exemption = report::exemption_named(item.id); exemption && !item.accepted)
      report::count_at(*exemption, ++place, item.location, item.count);
  for (const Entry& entry : run.entries) report::add(entry.finding, entry.count);
}

}  // namespace

int check_program(const Options& options) {
  if (options.operands.empty())
    throw Failure{"no program to run", "cuvet ./app checks a program, and cuvet --help says more"};
  Outputs outputs(options, STDERR_FILENO);
  RunReport run;
  run.command = options.operands;
  run.device = name(options.device.value_or(report::Device::kCpu));
  run.checks = name(options.settings.checks);
  run.strict = options.settings.strict;
  try {
    Launch(options, outputs, run).run();
  } catch (const Failure& failure) {
    if (run.add(failure)) outputs.print(failure);
  }
  const int status = outputs.finish(run, run.rows.size() > 1);
  pass_to_outer_cuvet(run);
  return status;
}

}  // namespace cuvet::cli
