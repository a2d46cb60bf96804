#include "check/host/crashes.h"

#include <fmt/core.h>

#include <csignal>
#include <cstring>

#include "check/explain/describe.h"
#include "device/null_page.h"
#include "host/mapping.h"
#include "host/overflow.h"
#include "host/process.h"
#include "host/stack.h"
#include "report/writer.h"

namespace cuvet::check {
namespace {

constexpr size_t kRecursionRepeats = 20;

report::SourceLocation location_of(uintptr_t pc) { return host::Stack::of({&pc, 1}).location(); }

void word_large_frame(const host::StackUse& use, size_t stack_bytes, report::Finding& finding) {
  const report::SourceLocation function = location_of(use.pc);
  const std::string stack = size_words(stack_bytes);
  const bool fortran = use.variable && use.variable->type->language == host::Language::kFortran;
  finding.help = fortran ? "make the array allocatable, or give it the save attribute"
                         : "put it on the heap (std::vector, new or malloc), or declare it static";
  if (!fortran && use.variable && use.variable->type->extents.size() > 1 && !function.file.ends_with(".c"))
    finding.typed_alternative = "cuvet::HostArray of <cuvet/arrays.h> is a matrix on the heap";
  if (!use.variable) {
    finding.message = fmt::format("the local variables of `{}` take {}, but the whole stack has {}", function.function,
                                  size_words(use.frame_bytes), stack);
    finding.help = "put the large arrays on the heap (std::vector, new, malloc or allocate), or make them static";
    finding.location = function;
    return;
  }
  const size_t size_bytes = use.variable_bytes ? use.variable_bytes : use.frame_bytes;
  finding.message =
      fmt::format("`{}` does not fit on the stack: it takes {}{}, and the whole stack has {}", use.variable->name,
                  use.variable_bytes ? "" : "at least ", size_words(size_bytes), stack);
  finding.label = fmt::format("`{}` is a local variable of `{}`", use.variable->declaration(), function.function);
  if (use.frame_bytes - size_bytes > size_bytes / 16)
    finding.notes.push_back(
        {fmt::format("the local variables of `{}` take {} together", function.function, size_words(use.frame_bytes))});
  if (!use.variable->is_users) return;
  if (finding.location.has_line() && finding.location.line != use.variable->declared.line)
    finding.notes.push_back({"the overflow shows here, but this line is not at fault", finding.location});
  finding.location = function;
  finding.location.file = use.variable->declared.file;
  finding.location.line = use.variable->declared.line;
  finding.location.column = use.variable->declared.column;
}

void word_recursion(const host::StackUse& use, size_t stack_bytes, report::Finding& finding) {
  if (const report::SourceLocation call = location_of(use.repeated_pc); host::is_user_file(call.file))
    finding.location = call;
  finding.message = fmt::format("the recursion of `{}` has used up the stack of {}", finding.location.function,
                                size_words(stack_bytes));
  finding.label = fmt::format("this call is on the stack at least {} times", use.repeats);
  finding.help = "check the condition that ends the recursion, or raise the limit with `ulimit -s`";
}

void word_bad_address(const Crash& crash, report::Finding& finding) {
  const char* verb = crash.fetches ? "jumps to" : crash.writes ? "writes to" : "reads from";
  if (crash.code == SI_KERNEL) {
    finding.message = "host code uses a pointer that is no address at all, or a misaligned one";
    finding.help = "look for a pointer that was never set, or has been overwritten";
  } else if (crash.address < device::kNullPageBytes) {
    finding.message = fmt::format("host code {} a null pointer", crash.writes    ? "writes through"
                                                                 : crash.fetches ? "calls"
                                                                                 : "reads through");
    if (crash.address) finding.label = fmt::format("at offset {}", crash.address);
    finding.help = "check that the pointer has been set, and that its allocation succeeded";
  } else {
    const bool readable = host::accessible_bytes(crash.address, 1, host::Permission::kRead) == 1;
    const char* what = crash.signal == SIGBUS ? "beyond the end of a mapped file"
                       : !readable            ? "where the host has no memory"
                       : crash.fetches        ? "which is not code"
                                              : "which is read-only";
    finding.message = fmt::format("host code {} address {:#x}, {}", verb, crash.address, what);
    finding.help = "look for an index that is out of range, or a pointer that is stale or was never set";
  }
}

}  // namespace

bool report_stack_overflow() {
  const host::StackUse use = host::measure_stack_use();
  if (!use.reaches_thread_stack) return false;
  const report::Site site = report::site(report::Kind::kStackOverflow, use.pc);
  if (report::repeat(site)) return true;
  const size_t stack_bytes = host::thread_stack().limit_bytes;
  report::Finding finding{.kind = report::Kind::kStackOverflow};
  host::Stack::capture().locate(finding);
  if (use.repeats >= kRecursionRepeats && use.frame_bytes < stack_bytes / 8)
    word_recursion(use, stack_bytes, finding);
  else
    word_large_frame(use, stack_bytes, finding);
  report::add(site, finding);
  return true;
}

void report_crash(const Crash& crash) {
  if (report::has_reported_unsuppressed_error()) return;
  report::Finding finding{.kind = report::Kind::kHostCrash};
  if (crash.signal == SIGSEGV || crash.signal == SIGBUS) {
    word_bad_address(crash, finding);
  } else if (crash.signal == SIGFPE) {
    finding.message = crash.code == FPE_INTDIV ? "host code divides an integer by zero"
                                               : "host code raises a floating-point exception that is set to trap";
    finding.help = "check the operands before the operation";
  } else {
    finding.message = "host code runs an illegal instruction";
    finding.help = "look for a function that ends without returning its value, or a -march that this processor lacks";
  }
  finding.message += crash.signal == SIGSEGV  ? " (SIGSEGV)"
                     : crash.signal == SIGBUS ? " (SIGBUS)"
                     : crash.signal == SIGFPE ? " (SIGFPE)"
                                              : " (SIGILL)";
  host::Stack::capture().locate(finding);
  report::add(finding);
}

}  // namespace cuvet::check
