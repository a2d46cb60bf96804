// Files are opened only while they are read, since a test suite may start thousands of processes.
#include "cli/run/collector.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <memory>
#include <utility>

#include "cli/binary.h"

namespace cuvet::cli {
namespace {

using report::Counters;
using report::RecordType;

// A child that has given up root's rights can write to the folder, so no link there may lead the launcher elsewhere.
Descriptor open_channel_file(const Path& path, int access) {
  Descriptor file(open(path.c_str(), access | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
  struct stat status{};
  if (fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode) || status.st_nlink != 1) return Descriptor();
  return file;
}

Failure channel_failure(int error, const std::string& message) {
  return system_failure(
      error, message,
      error == ENOSPC || error == EDQUOT
          ? "free some space in the temporary folder, or set TMPDIR to another"
          : "set TMPDIR to a folder that all the program's users can enter, and that it leaves alone");
}

// Such a tool cannot be rebuilt by the user, and CUDA does not run in it: Python runs ldconfig to find libraries.
bool is_system_tool(const std::string& program) {
  const Path folder = Path(program).parent_path();
  const Words system_folders{"/bin", "/sbin", "/usr/bin", "/usr/sbin"};
  return std::ranges::count(system_folders, folder.string()) > 0 &&
         !inspect_binary(program).value_or(Binary{}).has_device_code;
}

const char* escape_words(report::Escape cause) {
  switch (cause) {
    case report::Escape::kStatic:
      return "a statically linked program cannot load cuvet; link it without -static";
    case report::Escape::kPrivileged:
      return "a program that is set-user-ID or gains other privileges does not load cuvet; put cuvet after it in the "
             "command";
    case report::Escape::kOtherMachine:
      return "a program for another kind of processor cannot load cuvet";
    case report::Escape::kNoLibrary:
      return "cuvet's libraries cannot be read under that user or root folder; install cuvet where they can";
    case report::Escape::kNoChannel:
      return "cuvet's temporary folder cannot be reached under that user or root folder; set TMPDIR to one that can";
    default:
      return "its own environment is too large for cuvet's variables to be put back; pass them and LD_PRELOAD on";
  }
}

std::string read_range(const Path& path, uint64_t offset, size_t length) {
  const Descriptor file = open_channel_file(path, O_RDONLY);
  std::string bytes(length, '\0');
  bytes.resize(std::max<ssize_t>(pread(file.get(), bytes.data(), length, offset), 0));
  return bytes;
}

std::unique_ptr<Counters> read_counters(const Path& path) {
  auto counters = std::make_unique<Counters>();
  read_range(path, 0, sizeof(Counters)).copy(reinterpret_cast<char*>(counters.get()), sizeof(Counters));
  return counters;
}

// The count goes last: the process reads the rest once it sees that.
void send_verdict(const Path& path, report::Verdict verdict, bool is_suppressed, uint32_t findings_judged) {
  const Descriptor file = open_channel_file(path, O_WRONLY);
  const auto set = [&](size_t offset, auto value) { return pwrite(file.get(), &value, sizeof value, offset) >= 0; };
  if (!set(offsetof(Counters, verdict), verdict) ||
      (!is_suppressed && !set(offsetof(Counters, has_unsuppressed_error), true)) ||
      !set(offsetof(Counters, findings_judged), findings_judged))
    unlink(path.c_str());  // which also ends its wait
}

}  // namespace

Collector::Collector(Path folder, Suppressions& suppressions, report::OnError on_error, RunReport& run,
                     Listener listener)
    : folder_(std::move(folder)),
      suppressions_(suppressions),
      on_error_(on_error),
      run_(run),
      listener_(std::move(listener)) {
  const Path path = folder_ / report::kLossesFile;
  losses_ = Descriptor(open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!losses_ || fchmod(losses_.get(), 0666) != 0 ||
      !write_fully(losses_.get(), std::string(sizeof(report::Losses), '\0')))
    throw channel_failure(errno, "cannot make the run's files");
}

void Collector::poll() {
  std::vector<std::pair<Source*, report::Record>> arrivals;
  std::error_code error;
  for (const auto& file : std::filesystem::directory_iterator(folder_, error)) {
    if (file.path().extension() != report::kChannelSuffix) continue;
    Source& source =
        sources_.try_emplace(file.path(), Source{file.path(), std::atoi(file.path().filename().c_str())}).first->second;
    const std::uintmax_t size = file.file_size(error);
    if (error || file.is_symlink(error) || size <= source.bytes_read) continue;
    const std::string bytes = read_range(source.path, source.bytes_read, size - source.bytes_read);
    std::string_view rest = bytes;
    while (std::optional<report::Record> record = report::decode(rest))
      arrivals.emplace_back(&source, std::move(*record));
    source.bytes_read += bytes.size() - rest.size();
  }
  std::ranges::stable_sort(arrivals, {}, [](const auto& arrival) { return arrival.second.time_ns; });
  for (const auto& [source, record] : arrivals) take(*source, record);

  const int write_error = read_losses()->write_error;
  if (write_error == 0) return;
  const Failure loss =
      channel_failure(write_error, "a process could not write its findings, so this report lacks some");
  if (run_.add(loss)) listener_.failed(loss);
}

std::unique_ptr<report::Losses> Collector::read_losses() const {
  auto losses = std::make_unique<report::Losses>();
  if (pread(losses_.get(), losses.get(), sizeof *losses, 0) < 0) losses->write_error = errno;
  return losses;
}

void Collector::tally_escapes() {
  using report::Omission;
  const std::unique_ptr<report::Losses> losses = read_losses();
  for (const report::Losses::Escaped& slot : losses->escaped) {
    if (slot.count == 0) continue;
    const std::string program(slot.program, strnlen(slot.program, sizeof slot.program));
    const bool is_tool = slot.cause == report::Escape::kStatic && is_system_tool(program);
    Caveat caveat = make_caveat(is_tool ? Omission::kStaticSystemTool : Omission::kEscapedProcess,
                                program.empty() ? "a child process" : fmt::format("the child process `{}`", program),
                                escape_words(slot.cause), slot.count);
    caveat.location.module = program;
    run_.unchecked.add(caveat);
  }
  if (const uint64_t count = losses->escaped_past_limit)
    run_.unchecked.add(make_caveat(Omission::kEscapedProcess, "yet more", "this list is full", count));
}

void Collector::take(Source& source, const report::Record& record) {
  const report::Finding& content = record.content;
  if (record.type == RecordType::kProcess) {
    source.program = content.message;
    if (!content.help.empty()) source.rank = std::atoi(content.help.c_str());
  } else if (record.type == RecordType::kFinding) {
    take_finding(source, content, record.cause);
  } else if (record.type == RecordType::kUnchecked) {
    const std::optional<CaveatInfo> row = caveat_named(content.label);
    source.unchecked.push_back(
        {content.label, row ? row->effect : report::Effect::kGap, content.message, content.help, content.location});
  } else if (record.type == RecordType::kExempted) {
    if (const auto exemption = report::exemption_named(content.message))
      source.exempted_at.push_back(make_caveat(*exemption, 0, content.location));
  } else if (record.type == RecordType::kDeclaredKernel) {
    source.has_declared_kernels = true;
    if (is_followed(source)) declared_kernels_.insert(content.message);
  } else if (record.type == RecordType::kLaunchedKernel) {
    source.launched_kernels.push_back(content.message);
  } else if (record.type == RecordType::kQuestion) {
    answer(source);
  } else if (const Failure failure{content.message, content.help, content.location}; run_.add(failure)) {
    listener_.failed(failure);
  }
}

void Collector::take_finding(Source& source, const report::Finding& finding, uint64_t cause) {
  const bool is_suppressed = is_followed(source) && suppressions_.hide(finding);
  std::optional<size_t>& index = source.entries.emplace_back();
  source.findings.push_back(finding);
  const size_t known = run_.entries.size();
  if (is_suppressed && (cause == 0 || source.suppressed_causes.insert(cause).second) && !suppressed_.find(finding))
    suppressed_.remember(finding, run_.suppressed++);
  if (is_followed(source) && !is_suppressed && !has_halted_) {
    const auto same_cause = source.causes.find(cause);
    index = same_cause != source.causes.end() ? same_cause->second : run_.fold(finding);
    if (cause != 0) source.causes.emplace(cause, *index);
    Entry& entry = run_.entries[*index];
    entry.programs.insert(source.program);
    if (source.rank) entry.ranks.insert(*source.rank);
    if (*index == known)
      listener_.found(entry, source.process);
    else
      entry.other_forms.try_emplace(report::path_key(finding), finding);
  }
  if (finding.severity != report::Severity::kError) return;
  has_halted_ |= index && on_error_ == report::OnError::kHalt;
  send_verdict(source.path, index == known || has_halted_ ? report::Verdict::kStop : report::Verdict::kGoOn,
               is_suppressed, source.entries.size());
}

void Collector::answer(Source& source) const {
  const std::unique_ptr<Counters> counters = read_counters(source.path);
  std::string text;
  bool fails = false;
  std::set<size_t> told;
  source.occurrences_told.resize(std::min<size_t>(source.entries.size(), report::kMaxFindings));
  for (size_t at = 0; at < source.occurrences_told.size(); ++at) {
    const uint64_t now = counters->occurrences[at], before = std::exchange(source.occurrences_told[at], now);
    const std::optional<size_t> entry = source.entries[at];
    if (before == now || !entry || !told.insert(*entry).second) continue;
    Entry shown{.finding = source.findings[at], .programs = {source.program}};
    if (before != 0)
      shown.finding.notes.push_back({"this has happened before, and the figures are those of the first time"});
    text += listener_.text_of(shown) + '\n';
    fails |= listener_.fails(source.findings[at]);
  }
  if (const uint64_t now = counters->errors_past_limit; std::exchange(source.unlisted_errors_told, now) != now) {
    text += "an error came after the limit on distinct findings, and is not listed\n";
    fails = true;
  }
  // It appears whole or not at all. Without it the process would wait for good, unless its own file goes.
  const std::string path = source.path.string() + std::string(report::kAnswerSuffix), draft = path + ".new";
  const Descriptor file(open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!file || fchmod(file.get(), 0644) != 0 ||
      !write_fully(file.get(), (fails ? report::kAnswerFails : report::kAnswerPasses) + text) ||
      rename(draft.c_str(), path.c_str()) != 0)
    unlink(source.path.c_str());
}

void Collector::tally(pid_t main_process) {
  struct Totals {
    Row row;
    std::set<size_t> entries;
  };
  std::map<std::pair<std::string, std::optional<int>>, Totals> programs;
  pending_launches_ = run_.calls = run_.launches = run_.unlisted_errors = run_.unlisted_warnings = 0;
  run_.unchecked_launches = 0;
  run_.unchecked = run_.exemptions = {};
  run_.kernels.clear();
  for (const std::string& symbol : declared_kernels_) run_.kernels.try_emplace(symbol);
  for (Entry& entry : run_.entries) entry.count = 0;
  // Summed first, so that their order does not depend on that of the sources.
  std::vector<uint64_t> exempted(report::kExemptionCount);
  for (const auto& [path, source] : sources_) {
    if (!is_followed(source) || source.program.empty()) continue;
    const std::unique_ptr<Counters> counters = read_counters(path);
    tally_caveats(source, *counters);
    for (size_t row = 0; row < exempted.size(); ++row) exempted[row] += counters->exempted[row];
    tally_kernels(source, *counters);
    if (const uint32_t architecture = counters->architecture)
      run_.compute_capabilities.insert(std::to_string(architecture / 10) + '.' + std::to_string(architecture % 10));
    // A program declares its kernels as it starts, even if it then only prints its help.
    if (source.has_declared_kernels && counters->calls + counters->launches + counters->unchecked_launches == 0 &&
        source.entries.empty())
      continue;
    Totals& totals =
        programs.try_emplace({source.program, source.rank}, Totals{{source.program, source.rank}}).first->second;
    totals.row.calls += counters->calls;
    totals.row.launches += counters->launches;
    if (source.process == main_process) totals.row.status = run_.program_status;
    run_.unchecked_launches += counters->unchecked_launches;
    pending_launches_ += counters->pending_launches;
    run_.unlisted_errors += counters->errors_past_limit;
    run_.unlisted_warnings += counters->warnings_past_limit;
    for (size_t at = 0; at < std::min<size_t>(source.entries.size(), report::kMaxFindings); ++at) {
      if (!source.entries[at]) continue;
      Entry& entry = run_.entries[*source.entries[at]];
      entry.count += std::max<uint64_t>(counters->occurrences[at], 1);
      if (totals.entries.insert(*source.entries[at]).second)
        ++(entry.finding.severity == report::Severity::kError ? totals.row.errors : totals.row.warnings);
    }
  }
  for (size_t row = 0; row < exempted.size(); ++row)
    if (exempted[row] != 0) run_.exemptions.add(make_caveat(static_cast<report::Exemption>(row), exempted[row]));
  if (!only_process_) tally_escapes();
  run_.rows.clear();
  for (const auto& [key, totals] : programs) {
    run_.rows.push_back(totals.row);
    run_.calls += totals.row.calls;
    run_.launches += totals.row.launches;
  }
}

void Collector::tally_caveats(const Source& source, const Counters& counters) {
  const auto add = [](CaveatList& list, Caveat caveat, uint64_t count) {
    caveat.count = count;
    if (count != 0) list.add(caveat);
  };
  for (size_t at = 0; at < std::min<size_t>(source.unchecked.size(), report::kMaxUnchecked); ++at)
    add(run_.unchecked, source.unchecked[at], std::max<uint64_t>(counters.unchecked[at], 1));
  for (size_t row = 0; row < report::kOmissionCount; ++row)
    if (const uint64_t count = counters.unchecked_past_limit[row])
      run_.unchecked.add(make_caveat(static_cast<report::Omission>(row), "yet more", "this list is full", count));
  for (size_t at = 0; at < std::min<size_t>(source.exempted_at.size(), report::kMaxExemptedPlaces); ++at)
    add(run_.exemptions, source.exempted_at[at], counters.exempted_at[at]);
}

void Collector::tally_kernels(const Source& source, const Counters& counters) {
  for (size_t at = 0; at < source.launched_kernels.size(); ++at) {
    KernelUse& use = run_.kernels[source.launched_kernels[at]];
    use.ran = true;
    if (at >= report::kMaxKernels) continue;
    const report::KernelCounts& counts = counters.kernels[at];
    use.add({true, counts.launches, counts.unchecked_launches, counts.timed_launches,
             static_cast<double>(counts.nanoseconds) / 1e9});
  }
}

void Collector::tally_coverage() {
  std::error_code error;
  for (const auto& file : std::filesystem::directory_iterator(folder_, error)) {
    const bool is_left_out = only_process_ && std::atoi(file.path().filename().c_str()) != only_process_;
    if (file.path().extension() != report::kCoverageSuffix || is_left_out) continue;
    if (const std::uintmax_t size = file.file_size(error); !error)
      report::add_line_counts(read_range(file.path(), 0, size), run_.coverage);
  }
}

bool Collector::has_heard_from(pid_t process) const {
  return std::ranges::any_of(sources_, [&](const auto& item) { return item.second.process == process; });
}

Collector::Kernels Collector::kernels_of(pid_t process) const {
  const auto text = [](const auto& field) { return std::string(field, strnlen(field, sizeof field)); };
  Kernels kernels;
  for (const auto& [path, source] : sources_) {
    if (source.process != process) continue;
    const std::unique_ptr<Counters> counters = read_counters(path);
    if (counters->last_launched.name[0]) kernels.last_launched = text(counters->last_launched.name);
    for (const report::KernelSlot& slot : counters->running) {
      if (!slot.in_use) continue;
      Running& kernel = kernels.running.emplace_back();
      kernel.start = {.file = text(slot.file), .line = slot.line, .function = text(slot.name)};
      for (const auto& core : slot.cores)
        if (core.line > 0) kernel.loop_lines.insert(core.line);
    }
  }
  return kernels;
}

}  // namespace cuvet::cli
