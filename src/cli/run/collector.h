// The launcher's end of the channel: follows the processes' files and builds the run's report from them.
#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <memory>
#include <set>

#include "cli/files.h"
#include "cli/run_report.h"
#include "cli/suppressions.h"
#include "report/channel.h"
#include "report/losses.h"

namespace cuvet::cli {

class Collector {
 public:
  struct Listener {
    std::function<void(const Entry& entry, pid_t process)> found;  // a finding that is new and not suppressed
    std::function<void(const Failure& failure)> failed;
    // A process asks for the text of a finding that it has made, and whether that fails the run.
    std::function<std::string(const Entry& entry)> text_of;
    std::function<bool(const report::Finding& finding)> fails;
  };

  Collector(Path folder, Suppressions& suppressions, report::OnError on_error, RunReport& run, Listener listener);

  // Leaves out every other process.
  void follow_only(pid_t process) { only_process_ = process; }

  // Takes in what has been written since the last call.
  void poll();

  // Brings the report's counts, rows, unchecked entries and exemptions up to date. The row of `main_process` gets the
  // program's status.
  void tally(pid_t main_process);

  // Reads the counts of --coverage into the report.
  void tally_coverage();

  // Whether --halt-on-error has met its error. Nothing after it is taken in.
  bool has_halted() const { return has_halted_; }

  // As of the last tally.
  uint64_t pending_launches() const { return pending_launches_; }

  bool has_heard_from(pid_t process) const;

  struct Running {
    report::SourceLocation start;  // its function is the kernel's mangled name
    std::set<int> loop_lines;      // in the same file: the loops that its warps last entered
  };
  // `running` is empty on a GPU, which does not tell.
  struct Kernels {
    std::vector<Running> running;
    std::string last_launched;
  };
  Kernels kernels_of(pid_t process) const;

 private:
  // One file: a process writes one for each of our libraries that has something to say.
  struct Source {
    Path path;
    pid_t process = 0;
    std::string program;
    std::optional<int> rank;
    uint64_t bytes_read = sizeof(report::Counters);
    std::vector<std::optional<size_t>> entries;  // for each of its findings; none if it is left out
    std::vector<report::Finding> findings;       // as it has worded them, for its questions
    std::vector<uint64_t> occurrences_told;      // as of its last question
    uint64_t unlisted_errors_told = 0;
    std::map<uint64_t, size_t> causes;  // the entry that each has come to
    std::set<uint64_t> suppressed_causes;
    std::vector<Caveat> unchecked, exempted_at;  // without their counts
    std::vector<std::string> launched_kernels;
    bool has_declared_kernels = false;
  };

  void take(Source& source, const report::Record& record);
  void take_finding(Source& source, const report::Finding& finding, uint64_t cause);
  void answer(Source& source) const;
  std::unique_ptr<report::Losses> read_losses() const;
  void tally_escapes();
  void tally_caveats(const Source& source, const report::Counters& counters);
  void tally_kernels(const Source& source, const report::Counters& counters);
  bool is_followed(const Source& source) const { return !only_process_ || source.process == only_process_; }

  Path folder_;
  Descriptor losses_;
  Suppressions& suppressions_;
  report::OnError on_error_;
  RunReport& run_;
  Listener listener_;
  pid_t only_process_ = 0;
  bool has_halted_ = false;
  uint64_t pending_launches_ = 0;
  std::map<Path, Source> sources_;
  std::set<std::string> declared_kernels_;
  report::FoldingIndex suppressed_;
};

}  // namespace cuvet::cli
