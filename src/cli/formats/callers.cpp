#include "cli/formats/callers.h"

#include <unistd.h>

#include <algorithm>
#include <iterator>
#include <span>

#include "cli/files.h"

namespace cuvet::cli {
namespace {

using report::SourceLocation;
using Frames = std::span<const SourceLocation>;

constexpr size_t kMaxCallersOfFinding = 6, kMaxCallersOfNote = 3;

bool same_line(const SourceLocation& a, const SourceLocation& b) {
  return a.has_line() ? a.file == b.file && a.line == b.line : a == b;
}

// The frames above `place`, up to main.
Frames frames_above(const SourceLocation& place, Frames frames) {
  auto first = std::ranges::find_if(frames, [&](const SourceLocation& frame) { return same_line(frame, place); });
  auto last = std::ranges::find_if(first, frames.end(), [](const SourceLocation& frame) {
    return (frame.function == "main" && !report::is_python_frame(frame)) || frame.function == "MAIN__";
  });
  return first == frames.end() ? Frames() : Frames(first + 1, last == frames.end() ? last : last + 1);
}

bool is_worth_showing(const SourceLocation& frame, const SourceLocation& callee, report::LibraryPaths library_paths) {
  const bool is_made_up = frame.function == "main" && is_fortran_name(frame.file);  // gfortran's, around the program
  const bool says_something = frame.has_line() ? access(source_on_disk(frame.file).c_str(), F_OK) == 0
                                               : !callee.has_line() && !frame.function.empty();
  return says_something && !is_made_up && !same_line(frame, callee) &&
         report::owner_of(frame, library_paths) == report::Owner::kUser;
}

// Those that tell this use of a wrapper from others: the ones that the note's stack does not share with the finding's.
// The outermost is where the program asked for it, so that one stays however many there are.
report::Stack callers_of_note(const report::Note& note, const report::Stack& used, report::LibraryPaths library_paths) {
  const auto shared = std::mismatch(note.stack.rbegin(), note.stack.rend(), used.rbegin(), used.rend()).first;
  report::Stack callers;
  for (const SourceLocation& frame : frames_above(note.location, {note.stack.begin(), shared.base()})) {
    if (!is_worth_showing(frame, callers.empty() ? note.location : callers.back(), library_paths)) continue;
    if (callers.size() == kMaxCallersOfNote) callers.pop_back();
    callers.push_back(frame);
  }
  return callers;
}

}  // namespace

Callers choose_callers(const report::Finding& finding, report::LibraryPaths library_paths) {
  Callers callers;
  for (const report::Note& note : finding.notes)
    callers.of_notes.push_back(callers_of_note(note, finding.stack, library_paths));
  report::Stack* list = &callers.of_finding;
  size_t shown = 0;
  for (const SourceLocation& frame : frames_above(finding.location, finding.stack)) {
    if (same_line(frame, finding.location)) continue;
    const auto note = std::ranges::find_if(finding.notes, [&](const report::Note& candidate) {
      return candidate.stack.empty() && same_line(candidate.location, frame);
    });
    if (note != finding.notes.end()) {
      list = &callers.of_notes[note - finding.notes.begin()];
    } else if (shown < kMaxCallersOfFinding &&
               is_worth_showing(frame, list->empty() ? finding.location : list->back(), library_paths)) {
      list->push_back(frame);
      ++shown;
    }
  }
  return callers;
}

const SourceLocation* calling_frame(const report::Finding& finding, report::LibraryPaths library_paths) {
  for (const SourceLocation& frame : frames_above(finding.location, finding.stack))
    if (!frame.function.empty() && frame.function != finding.location.function && frame.function != finding.kernel &&
        frame.has_line() == finding.location.has_line() &&
        report::owner_of(frame, library_paths) == report::Owner::kUser)
      return &frame;
  return nullptr;
}

}  // namespace cuvet::cli
