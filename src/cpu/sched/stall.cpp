#include "cpu/sched/stall.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "base/old_libc.h"
#include "cpu/sched/grid.h"
#include "report/demangle.h"

namespace cuvet::cpu {
namespace {

constexpr uint64_t kYieldingNs = 1'000'000, kLongestSleepNs = 10'000'000, kBetweenProofsNs = 200'000'000;
constexpr uint64_t kSecondsBeforeNote = 3;
// The first may have begun before the first look, and an exchange in one loop may end another in the next.
constexpr unsigned kRoundsInAProof = 4;

// Whether a signal from a timer or from another process would run the program's code.
bool has_signal_handler() {
  std::vector signals{SIGALRM, SIGVTALRM, SIGPROF, SIGUSR1, SIGUSR2, SIGIO, SIGCHLD, SIGINT, SIGTERM, SIGHUP};
  for (int signal = SIGRTMIN; signal <= SIGRTMAX; ++signal) signals.push_back(signal);
  return std::ranges::any_of(signals, [](int signal) {
    struct sigaction action{};
    return sigaction(signal, nullptr, &action) == 0 && action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN;
  });
}

// Each thread's counts of context switches, as text.
using ThreadCounts = std::map<pid_t, std::string>;

// Empty if the thread is not asleep.
std::optional<std::string> switches_of_sleeping(const std::filesystem::path& thread) {
  std::ifstream status(thread / "status");
  std::string counts;
  bool sleeps = false;
  for (std::string line; std::getline(status, line);) {
    sleeps |= line.starts_with("State:\tS");
    if (line.find("ctxt_switches") != std::string::npos) counts += line;
  }
  return sleeps ? std::optional(counts) : std::nullopt;
}

}  // namespace

// The cores, of all launches, that have waited for a while.
class StallList {
 public:
  static StallList& instance() {
    static StallList& list = *new StallList;
    return list;
  }

  void remove(Stall& stall) {
    const std::scoped_lock lock(mutex_);
    std::erase(stalls_, &stall);
    first_look_.reset();
  }

  // Returns whether the proof is complete.
  bool count_round(Stall& stall, uint64_t now_ns) {
    const std::scoped_lock lock(mutex_);
    if (!std::exchange(stall.is_listed_, true)) {
      stall.thread_ = base::thread_id();
      stalls_.push_back(&stall);
      first_look_.reset();
      next_proof_ns_ = now_ns + kBetweenProofsNs;
    }
    ++stall.rounds_;
    if (first_look_) {
      if (std::ranges::any_of(stalls_, [](const Stall* each) { return each->rounds_ < kRoundsInAProof; })) return false;
      if (std::exchange(first_look_, std::nullopt) == look()) return true;
    } else if (now_ns >= next_proof_ns_) {
      next_proof_ns_ = now_ns + kBetweenProofsNs;
      first_look_ = look();
      for (Stall* each : stalls_) each->rounds_ = 0;
    }
    if (now_ns - stall.since_ns_ > kSecondsBeforeNote * 1'000'000'000 && is_whole(stall.grid_)) note_once(stall.grid_);
    return false;
  }

 private:
  bool is_whole(const Grid& grid) const {
    return std::ranges::count(stalls_, &grid, [](const Stall* stall) { return &stall->grid_; }) == grid.cores();
  }

  // Empty if something may still store to memory.
  std::optional<ThreadCounts> look() const {
    std::set<const Grid*> grids;
    for (const Stall* stall : stalls_) grids.insert(&stall->grid_);
    for (const Grid* grid : grids) {
      // A larger GPU would run the blocks that have not started. Only a polling load is sure to see what they store.
      if (!is_whole(*grid) || (grid->program.polls && grid->blocks_left() != 0)) return std::nullopt;
      if (grid->launch.device->others_may_write(grids.size())) return std::nullopt;
    }
    if (has_signal_handler()) return std::nullopt;
    ThreadCounts threads;
    std::error_code error;
    for (const auto& entry : std::filesystem::directory_iterator("/proc/self/task", error)) {
      const auto thread = static_cast<pid_t>(std::strtol(entry.path().filename().c_str(), nullptr, 10));
      if (std::ranges::count(stalls_, thread, &Stall::thread_) != 0) continue;
      const std::optional<std::string> switches = switches_of_sleeping(entry.path());
      if (!switches) return std::nullopt;
      threads[thread] = *switches;
    }
    return error ? std::nullopt : std::optional(threads);
  }

  void note_once(const Grid& grid) {
    const std::string& name = grid.program.kernel->entry_function().name;
    if (!noted_.insert(name).second) return;
    const std::string text = fmt::format(
        "cuvet: note: kernel `{}` has done nothing but wait for {} seconds. It goes on, since {}; --timeout ends such "
        "a "
        "run and shows where it waits\n",
        report::function_name(name), kSecondsBeforeNote,
        grid.blocks_left() != 0 ? "a GPU that holds more of its blocks at once might end the wait"
                                : "another thread or process may still end the wait");
    // Not through stdio, whose lock the program may hold.
    [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, text.data(), text.size());
  }

  std::mutex mutex_;
  std::vector<Stall*> stalls_;
  std::optional<ThreadCounts> first_look_;
  uint64_t next_proof_ns_ = 0;
  std::set<std::string> noted_;
};

void Stall::leave_list() {
  StallList::instance().remove(*this);
  is_listed_ = false;
}

bool Stall::is_endless() {
  const uint64_t now_ns = nanoseconds_now();
  if (since_ns_ == 0) since_ns_ = now_ns;
  const uint64_t waited_ns = now_ns - since_ns_;
  if (waited_ns < kYieldingNs) {
    std::this_thread::yield();
    return false;
  }
  if (StallList::instance().count_round(*this, now_ns)) return true;
  std::this_thread::sleep_for(std::chrono::nanoseconds(std::min(waited_ns / 8, kLongestSleepNs)));
  return false;
}

}  // namespace cuvet::cpu
