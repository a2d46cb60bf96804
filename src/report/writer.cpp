// The process's end of the channel.
//
// The file is made at the first report or count, so a shell or a compiler that runs under cuvet costs nothing. No
// descriptor is kept: the counters stay mapped, and each new record opens the file again. A forked child forgets its
// parent's writer, lock and all, and makes its own.
#include "report/writer.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <fstream>
#include <iterator>
#include <map>
#include <mutex>
#include <numeric>
#include <unordered_map>

#include "report/channel.h"
#include "report/exemptions.h"
#include "report/exit_status.h"
#include "report/folding.h"
#include "report/losses.h"
#include "report/running_kernel.h"
#include "report/settings.h"
#include "report/unchecked.h"

namespace cuvet::report {
namespace {

constexpr size_t kMaxSites = 1 << 18;

class KeepErrno {
 public:
  ~KeepErrno() { errno = saved_; }

 private:
  int saved_ = errno;
};

// The system call itself, because the C library's write is among the functions that cuvet checks.
bool write_all(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const long written = syscall(SYS_write, descriptor, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) bytes.remove_prefix(written);
  }
  return true;
}

uint64_t monotonic_ns() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1'000'000'000ULL + now.tv_nsec;
}

std::string program_path() {
  char path[PATH_MAX];
  const ssize_t length = readlink("/proc/self/exe", path, sizeof path);
  return {path, length > 0 ? static_cast<size_t>(length) : 0};
}

std::string rank_text() {
  const std::optional<int> rank = mpi_rank();
  return rank ? std::to_string(*rank) : "";
}

void print_plainly(RecordType type, const Finding& content) {
  std::string text = "cuvet: ";
  const SourceLocation& place = content.location;
  if (place.has_line()) text += place.file + ':' + std::to_string(place.line) + ": ";
  if (type == RecordType::kFinding) text.append(name(content.severity)).append("[").append(name(content.kind)) += "]: ";
  if (type == RecordType::kUnchecked) text += "unchecked: ";
  text += content.message;
  if (!content.help.empty()) text += "; " + content.help;
  write_all(STDERR_FILENO, text + '\n');
}

[[noreturn]] void end_process(int status) {
  for (FILE* stream : {stdout, stderr}) {
    if (ftrylockfile(stream) == 0) fflush_unlocked(stream);
  }
  _exit(status);
}

std::string unchecked_key(Omission omission, std::string_view what, std::string_view why) {
  return std::string(1, static_cast<char>(omission)).append(what).append("\n").append(why);
}

void note_loss(int error) {
  int none = 0;
  if (Losses* lost = losses()) lost->write_error.compare_exchange_strong(none, error != 0 ? error : EIO);
}

class Writer {
 public:
  Counters& counters() {
    if (Counters* open = counters_.load(std::memory_order_acquire)) return *open;
    const KeepErrno keep_errno;
    const std::lock_guard lock(mutex_);
    if (!counters_) {
      Counters* mapped = create_file();
      if (mapped)
        append(RecordType::kProcess, {.message = program_path(), .help = rank_text()});
      else
        note_loss(errno);
      counters_ = mapped ? mapped : new Counters{};
    }
    return *counters_;
  }

  bool repeat(Site site, uint64_t times) {
    const std::lock_guard lock(mutex_);
    const auto found = sites_.find(site);
    if (found == sites_.end()) return false;
    found->second->fetch_add(times, std::memory_order_relaxed);
    return true;
  }

  void add(std::optional<Site> site, const Finding& finding, uint64_t times, Site cause = {}) {
    const KeepErrno keep_errno;
    const std::lock_guard lock(mutex_);
    const bool is_error = finding.severity == Severity::kError;
    if (is_error) has_reported_error_ = true;
    std::string key = path_key(finding);
    const auto known = findings_.find(key);
    std::optional<uint32_t> number = known == findings_.end() ? std::nullopt : std::optional(known->second);
    const bool is_new = !number && finding_count_ < kMaxFindings;
    if (is_new) findings_.emplace(std::move(key), number.emplace(finding_count_++));
    auto& past_limit = is_error ? counters().errors_past_limit : counters().warnings_past_limit;
    auto& count = number ? counters().occurrences[*number] : past_limit;
    count += times;
    if (site && sites_.size() < kMaxSites) sites_.emplace(*site, &count);
    if (!is_new || !append(RecordType::kFinding, finding, cause) || !is_error) return;
    findings_to_judge_ = finding_count_;
    obey_verdict();
  }

  UncheckedCount* unchecked_again(Omission omission, std::string_view what, std::string_view why, uint64_t times) {
    const std::string key = unchecked_key(omission, what, why);
    const std::lock_guard lock(mutex_);
    UncheckedCount* count = nullptr;
    if (const auto found = unchecked_.find(key); found != unchecked_.end())
      count = &counters().unchecked[found->second];
    else if (unchecked_.size() == kMaxUnchecked)
      count = &counters().unchecked_past_limit[static_cast<size_t>(omission)];
    if (count) count->fetch_add(times, std::memory_order_relaxed);
    return count;
  }

  UncheckedCount& unchecked(Omission omission, std::string_view what, std::string_view why,
                            const SourceLocation& location, uint64_t times) {
    const KeepErrno keep_errno;
    const std::lock_guard lock(mutex_);
    if (UncheckedCount* count = unchecked_again(omission, what, why, times)) return *count;
    const size_t number = unchecked_.size();
    unchecked_.emplace(unchecked_key(omission, what, why), number);
    UncheckedCount& count = counters().unchecked[number];
    count += times;
    append(RecordType::kUnchecked, {.message = std::string(what),
                                    .help = std::string(why),
                                    .location = location,
                                    .label = std::string(info(omission).id)});
    return count;
  }

  bool count_again(Exemption exemption, uint64_t key, uint64_t times) {
    const std::lock_guard lock(mutex_);
    const auto found = exempted_at_.find({exemption, key});
    if (found != exempted_at_.end())
      counters().exempted_at[found->second] += times;
    else if (exempted_at_.size() == kMaxExemptedPlaces)
      counters().exempted[static_cast<size_t>(exemption)] += times;
    else
      return false;
    return true;
  }

  void count_at(Exemption exemption, uint64_t key, const SourceLocation& location, uint64_t times) {
    const KeepErrno keep_errno;
    const std::lock_guard lock(mutex_);
    if (count_again(exemption, key, times)) return;
    const size_t number = exempted_at_.size();
    exempted_at_[{exemption, key}] = number;
    counters().exempted_at[number] += times;
    append(RecordType::kExempted, {.message = std::string(info(exemption).id), .location = location});
  }

  KernelCounts* list_kernel(std::string_view symbol) {
    const KeepErrno keep_errno;
    const std::lock_guard lock(mutex_);
    auto found = kernels_.find(symbol);
    if (found == kernels_.end()) {
      found = kernels_.emplace(symbol, kernels_.size()).first;
      send(RecordType::kLaunchedKernel, {.message = found->first});
    }
    return found->second < kMaxKernels ? &counters().kernels[found->second] : nullptr;
  }

  void send(RecordType type, const Finding& content) {
    const std::lock_guard lock(mutex_);
    counters();
    append(type, content);
  }

  uint64_t occurrences() {
    const Counters* const open = counters_;
    if (!open) return 0;
    const std::lock_guard lock(mutex_);
    return std::accumulate(open->occurrences, open->occurrences + finding_count_,
                           open->errors_past_limit + open->warnings_past_limit);
  }

  uint64_t work() const {
    const Counters* const open = counters_;
    return open ? open->calls + open->launches + open->unchecked_launches : 0;
  }

  // The file goes when the launcher does, which ends the wait.
  std::string ask_launcher() {
    std::string path;
    {
      const std::lock_guard lock(mutex_);
      send(RecordType::kQuestion, {});
      path = path_;
    }
    const std::string answer_path = path + std::string(kAnswerSuffix);
    for (; access(path.c_str(), F_OK) == 0; usleep(1000)) {
      std::ifstream file(answer_path);
      if (!file) continue;
      unlink(answer_path.c_str());
      return {std::istreambuf_iterator<char>(file), {}};
    }
    return {};
  }

  bool has_reported_error() const { return has_reported_error_; }

  bool has_reported_unsuppressed_error() {
    if (!has_reported_error_) return false;
    const KeepErrno keep_errno;
    return !await_verdict() || counters().has_unsuppressed_error || counters().errors_past_limit > 0;
  }

 private:
  Counters* create_file() {
    if (settings().channel.empty()) return nullptr;
    std::string path =
        settings().channel_folder() + '/' + std::to_string(getpid()) + "-XXXXXX" + std::string(kChannelSuffix);
    const int file = mkostemps(path.data(), kChannelSuffix.size(), O_CLOEXEC);
    if (file < 0) return nullptr;
    fchmod(file, 0666);  // the folder keeps others out, and the process may yet change its user
    // Written, not truncated to size: on a full disk a store into a hole would be a SIGBUS in the program.
    void* mapped = write_all(file, std::string(sizeof(Counters), '\0'))
                       ? mmap(nullptr, sizeof(Counters), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)
                       : MAP_FAILED;
    close(file);
    if (mapped == MAP_FAILED) return nullptr;
    path_ = std::move(path);
    return static_cast<Counters*>(mapped);
  }

  bool append(RecordType type, const Finding& content, Site cause = {}) {
    const int file = path_.empty() ? -1 : open(path_.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC);
    const bool written =
        file >= 0 && write_all(file, encode({type, monotonic_ns(), content, static_cast<uint64_t>(cause)}));
    if (file >= 0) close(file);
    if (written) return true;
    note_loss(errno);
    path_.clear();  // nothing may follow a torn record
    if (type == RecordType::kFinding || type == RecordType::kUnchecked || type == RecordType::kUnsupported)
      print_plainly(type, content);
    return false;
  }

  // False if there is no launcher to give one. The file goes when the launcher does, which ends the wait.
  bool await_verdict() {
    while (access(path_.c_str(), F_OK) == 0) {
      if (counters().findings_judged >= findings_to_judge_) return true;
      usleep(1000);
    }
    return false;
  }

  void obey_verdict() {
    if (settings().on_error == OnError::kContinue) return;
    await_verdict();
    if (counters().verdict != Verdict::kStop) return;
    if (settings().on_error == OnError::kHalt) end_process(kErrorsFoundStatus);
    std::raise(SIGTRAP);
  }

  std::recursive_mutex mutex_;
  std::atomic<Counters*> counters_ = nullptr;
  std::atomic<bool> has_reported_error_ = false;
  std::string path_;
  std::unordered_map<std::string, uint32_t> findings_;  // by path_key: indices into Counters::occurrences
  uint32_t finding_count_ = 0;
  std::atomic<uint32_t> findings_to_judge_ = 0;  // up to the last error
  std::unordered_map<Site, std::atomic<uint64_t>*> sites_;
  std::unordered_map<std::string, size_t> unchecked_;             // indices into Counters::unchecked
  std::map<std::pair<Exemption, uint64_t>, size_t> exempted_at_;  // indices into Counters::exempted_at
  std::map<std::string, size_t, std::less<>> kernels_;            // indices into Counters::kernels
};

Writer& writer() {
  static std::atomic<Writer*> instance = nullptr;
  if (Writer* existing = instance.load(std::memory_order_acquire)) return *existing;
  static std::atomic_flag watches_forks;
  if (!watches_forks.test_and_set()) pthread_atfork(nullptr, nullptr, [] { instance = nullptr; });
  Writer* existing = nullptr;
  if (auto* fresh = new Writer; !instance.compare_exchange_strong(existing, fresh)) delete fresh;
  return *instance;
}

constinit std::atomic<void (*)(Finding&)> editor = nullptr;

Finding edited(Finding finding) {
  const KeepErrno keep_errno;
  if (const auto edit = editor.load()) edit(finding);
  return finding;
}

// Slots are advisory, so no launch waits for one.
bool claim(KernelSlot& slot) { return !slot.in_use.exchange(true, std::memory_order_acquire); }

void store_text(std::string_view text, auto& field) { field[text.copy(field, sizeof field - 1)] = '\0'; }

// A program may clear its environment, or change its user, before its first CUDA call.
[[gnu::constructor]] void prepare_early() {
  settings();
  losses();
}

}  // namespace

bool repeat(Site site, uint64_t times) { return writer().repeat(site, times); }

void add(const Finding& finding, uint64_t times) { writer().add(std::nullopt, edited(finding), times); }

void add(Site site, const Finding& finding, uint64_t times) { writer().add(site, edited(finding), times); }

void add(Site site, const Finding& finding, std::optional<Site> cause) {
  writer().add(site, edited(finding), 1, cause.value_or(Site{}));
}

void set_editor(void (*edit)(Finding& finding)) { editor = edit; }

uint64_t occurrences_so_far() { return writer().occurrences(); }

uint64_t work_so_far() { return writer().work(); }

RecentFindings ask_for_recent_findings() {
  const KeepErrno keep_errno;
  const std::string answer = writer().ask_launcher();
  return answer.empty() ? RecentFindings() : RecentFindings{answer[0] == kAnswerFails, answer.substr(1)};
}

void unchecked(std::string_view what, std::string_view why) { unchecked(Omission::kUnclassified, what, why); }

UncheckedCount& unchecked(Omission omission, std::string_view what, std::string_view why,
                          const SourceLocation& location, uint64_t times) {
  return writer().unchecked(omission, what, why, location, times);
}

UncheckedCount* unchecked_again(Omission omission, std::string_view what, std::string_view why) {
  const KeepErrno keep_errno;
  return writer().unchecked_again(omission, what, why, 1);
}

void unsupported(std::string_view message, std::string_view help, const SourceLocation& location) {
  writer().send(RecordType::kUnsupported,
                {.message = std::string(message), .help = std::string(help), .location = location});
  end_process(kCannotRunStatus);
}

void count(Exemption exemption, uint64_t times) {
  if (times == 0) return;
  writer().counters().exempted[static_cast<size_t>(exemption)].fetch_add(times, std::memory_order_relaxed);
}

bool count_again(Exemption exemption, uint64_t key, uint64_t times) {
  return writer().count_again(exemption, key, times);
}

void count_at(Exemption exemption, uint64_t key, const SourceLocation& location, uint64_t times) {
  writer().count_at(exemption, key, location, times);
}

void count_call() { writer().counters().calls.fetch_add(1, std::memory_order_relaxed); }

void declare_kernel(std::string_view symbol) {
  if (settings().kernel_list == KernelList::kNone) return;
  const KeepErrno keep_errno;
  writer().send(RecordType::kDeclaredKernel, {.message = std::string(symbol)});
}

KernelCounts* list_kernel(std::string_view symbol) {
  return settings().kernel_list == KernelList::kNone || symbol.empty() ? nullptr : writer().list_kernel(symbol);
}

void count_launch(std::string_view kernel) {
  if (KernelCounts* counts = list_kernel(kernel)) counts->launches.fetch_add(1, std::memory_order_relaxed);
  writer().counters().launches.fetch_add(1, std::memory_order_relaxed);
  KernelSlot& slot = writer().counters().last_launched;
  if (!claim(slot)) return;
  store_text(kernel, slot.name);
  slot.in_use.store(false, std::memory_order_release);
}

void count_unchecked_launch(uint64_t times) {
  writer().counters().unchecked_launches.fetch_add(times, std::memory_order_relaxed);
}

void set_architecture(uint32_t architecture) { writer().counters().architecture = architecture; }

void count_unchecked_launch(std::string_view kernel) {
  count_unchecked_launch();
  if (KernelCounts* counts = list_kernel(kernel)) counts->unchecked_launches.fetch_add(1, std::memory_order_relaxed);
}

PendingLaunch::PendingLaunch() : pending_(writer().counters().pending_launches) { ++pending_; }

void add_pending_launch() { writer().counters().pending_launches.fetch_add(1, std::memory_order_relaxed); }
void clear_pending_launches() { writer().counters().pending_launches = 0; }

RunningKernel::RunningKernel(std::string_view name, std::string_view file, int line) {
  auto& slots = writer().counters().running;
  KernelSlot* slot = std::ranges::find_if(slots, claim);
  if (slot == std::end(slots)) return;
  store_text(name, slot->name);
  store_text(file, slot->file);
  slot->line = line;
  slot_ = slot;
}

std::atomic<int>* RunningKernel::line_of_core(unsigned core) const {
  return slot_ && core < std::size(slot_->cores) ? &slot_->cores[core].line : nullptr;
}

RunningKernel::~RunningKernel() {
  if (slot_) slot_->in_use.store(false, std::memory_order_release);
}

bool has_reported_error() { return writer().has_reported_error(); }

bool has_reported_unsuppressed_error() { return writer().has_reported_unsuppressed_error(); }

}  // namespace cuvet::report
