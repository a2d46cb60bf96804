// How a checked process reports to the launcher.
//
// Everything here is thread-safe, keeps errno, and works in static constructors and destructors, after fork and with
// every descriptor closed. What has been reported survives a crash, _exit and SIGKILL. Each library that links this
// writes a file of its own. Without a launcher, reports go to stderr in plain form.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

#include "base/hash.h"
#include "report/finding.h"

namespace cuvet::report {

// Names one mistake cheaply, so that a repeat costs a hash lookup and no wording or symbolizing. A site must
// include the stack: repeats are only counted, so a suppression for the first would otherwise hide the other callers.
enum class Site : uint64_t {};

// site(kind, return_address, operand_index, ...): the parts are integers, enumerations or pointers.
template <class... Parts>
Site site(Kind kind, Parts... parts) {
  uint64_t hash = base::mix(1, static_cast<uint64_t>(kind) << 32);
  for (const uint64_t part : std::initializer_list<uint64_t>{(uint64_t)parts...}) hash = base::mix(hash, part);
  return Site{hash};
}

// If `site` has been reported, counts `times` more of it and returns true:
//   if (!report::repeat(site)) report::add(site, word_the_finding());
bool repeat(Site site, uint64_t times = 1);

// Reports a finding that happened `times` times. report/folding.h says when it is a repeat of another.
// An error ends the process under --halt-on-error, and stops it in the debugger under --gdb.
void add(const Finding& finding, uint64_t times = 1);
void add(Site site, const Finding& finding, uint64_t times = 1);
// The same for a mistake that may show at several sites. Of the findings with one `cause` that no suppression matches,
// the first is reported and the others count as its repeats.
void add(Site site, const Finding& finding, std::optional<Site> cause);

// `edit` gets the last word on every finding of this library's, before it is folded and sent.
void set_editor(void (*edit)(Finding& finding));

// How often this process has reported a finding, repeats included, and how many calls and launches it has counted.
uint64_t occurrences_so_far();
uint64_t work_so_far();

// What the launcher prints for the findings that have occurred since the last such call, but for those that are
// suppressed. It waits for the launcher.
struct RecentFindings {
  bool fail_the_run = false;
  std::string text;
};
RecentFindings ask_for_recent_findings();

// Lists an entry without an id. Use report/unchecked.h instead.
void unchecked(std::string_view what, std::string_view why);

// Says why the program cannot go on and what would mend that, flushes stdio, and ends the process and the run with 125.
[[noreturn]] void unsupported(std::string_view message, std::string_view help = {},
                              const SourceLocation& location = {});

// The summary's figures. A launch is not also a call. The kernel's name, mangled or not, is kept for --timeout.
void count_call();
void count_launch(std::string_view kernel = {});
// A launch that ran with no checks. Say why with report::unchecked too.
void count_unchecked_launch(uint64_t times = 1);
void count_unchecked_launch(std::string_view kernel);

// The compute capability that the CPU device presents, as 86 for 8.6.
void set_architecture(uint32_t architecture);

// Whether this process has reported an error, so that the failed calls that follow from it can stay silent.
bool has_reported_error();
// The same, but not counting errors that are suppressed. It waits for the launcher, so it is for a crash's report.
bool has_reported_unsuppressed_error();

}  // namespace cuvet::report
