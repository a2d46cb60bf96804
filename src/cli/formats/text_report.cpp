// The one place where findings become text. Whatever came from the program passes through printable().
#include "cli/formats/text_report.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "cli/files.h"
#include "cli/formats/caveat_text.h"
#include "report/demangle.h"

namespace cuvet::cli {
namespace {

using report::Severity;

constexpr std::string_view kBold = "1", kRed = "1;31", kGreen = "1;32", kYellow = "1;33", kBlue = "1;34",
                           kCyan = "1;36";
constexpr size_t kScreenColumns = 160, kScreenLines = 40;
constexpr size_t kMaxListedInSummary = 10;

size_t number_width(const report::SourceLocation& place, const std::vector<report::Note>& notes) {
  int highest = std::max(place.line, 10);
  for (const report::Note& note : notes) highest = std::max(highest, note.location.line);
  return std::to_string(highest).size();
}

size_t count_lines(std::string_view text) { return std::ranges::count(text, '\n'); }

// "0-3, 7".
std::string rank_ranges(const std::set<int>& ranks) {
  Words ranges;
  for (auto at = ranks.begin(); at != ranks.end();) {
    const int first = *at;
    int last = first;
    for (++at; at != ranks.end() && *at - 1 == last; ++at) last = *at;
    ranges.push_back(first == last ? std::to_string(first) : fmt::format("{}-{}", first, last));
  }
  return join(ranges, ", ");
}

std::string rank_tag(const std::set<int>& ranks) {
  return ranks.empty() ? "" : fmt::format("[rank{} {}] ", ranks.size() > 1 ? "s" : "", rank_ranges(ranks));
}

// The first few of a list, a line each.
std::string list_lines(const Words& items) {
  std::string text;
  for (size_t at = 0; at < std::min(items.size(), kMaxListedInSummary); ++at)
    text += "  " + printable(items[at]) + '\n';
  if (items.size() > kMaxListedInSummary)
    text += fmt::format("  and {} more, which --json lists\n", items.size() - kMaxListedInSummary);
  return text;
}

Words repeat_lines(const std::vector<Entry>& entries) {
  Words lines;
  for (const Entry& entry : entries)
    if (entry.count > 1)
      lines.push_back(fmt::format("{} at {}: {}", name(entry.finding.kind), describe_place(entry.finding.location),
                                  counted(entry.count, "time")));
  return lines;
}

std::string unused_rules_words(Words origins) {
  const size_t count = origins.size();
  origins.resize(std::min(count, kMaxListedInSummary));
  return fmt::format("{} matched nothing: {}{}", counted(count, "suppression rule"), join(origins, ", "),
                     count > origins.size() ? " and more, which --json lists" : "");
}

std::string how_checked_words(const RunReport& run) {
  const std::string with_ptx =
      run.launches == 0 ? "" : fmt::format("{} at each access, ", counted(run.launches, "launch", "launches"));
  return fmt::format(
      "calls by their arguments, {}and {} of machine code only for faults; --machine-code checks their accesses",
      with_ptx, counted(run.unchecked_launches, "launch", "launches"));
}

std::string device_phrase(const RunReport& run) {
  if (run.device == "gpu") return "on the GPU";
  std::string phrase = run.device == "cpu" ? "on the CPU device" : "on the GPU and the CPU device";
  const Words chips(run.compute_capabilities.begin(), run.compute_capabilities.end());
  return chips.empty() ? phrase : fmt::format("{} (compute capability {})", phrase, join(chips, ", "));
}

}  // namespace

std::string describe_place(const report::SourceLocation& place, bool in_full) {
  const std::string function = in_full ? place.function : report::short_name(place.function);
  if (place.has_line())
    return fmt::format("{}:{}{}{}", short_path(place.file), place.line, function.empty() ? "" : " in ", function);
  if (place.module.empty()) return function.empty() ? "an unknown place" : function;
  std::string address = Path(place.module).filename();
  if (place.offset != 0) address += fmt::format("+{:#x}", place.offset);
  return function.empty() ? address : fmt::format("{} ({})", function, address);
}

std::string TextRenderer::paint(std::string_view style, std::string_view text) const {
  return style_.color ? fmt::format("\x1b[{}m{}\x1b[0m", style, printable(text)) : printable(text);
}

std::string TextRenderer::remark(std::string_view heading, std::string_view text) const {
  return fmt::format("{}: {}\n",
                     paint(heading == "note"   ? kGreen
                           : heading == "help" ? kCyan
                                               : kBold,
                           heading),
                     printable(text));
}

std::string TextRenderer::fitted(std::string_view text, size_t first_column, size_t indent,
                                 std::string_view style) const {
  Words lines = style_.verbose ? Words{printable(text)}
                               : wrap(printable(text), kScreenColumns - std::min(first_column, kScreenColumns / 2),
                                      kScreenColumns - indent);
  if (!style.empty())
    for (std::string& line : lines) line = paint(style, line);
  return join(lines, '\n' + std::string(indent, ' ')) + '\n';
}

std::string TextRenderer::fitted_remark(std::string_view heading, std::string_view text) const {
  const size_t indent = heading.size() + 2;
  return paint(heading == "note" ? kGreen : kCyan, heading) + ": " + fitted(text, indent, indent);
}

std::string TextRenderer::aside(std::string_view text, const Margin& margin) const {
  return paint(kBlue, std::string(margin.width, ' ') + " =") + ' ' + fitted(text, margin.width + 3, margin.width + 3);
}

std::string TextRenderer::excerpt(const report::SourceLocation& place, const Margin& margin,
                                  const Underline* underline) {
  if (!place.known()) return "";
  const std::string blank(margin.width, ' '), bar = paint(kBlue, blank + " |");
  std::string text =
      fmt::format("{} {}\n", paint(kBlue, blank + "-->"), printable(describe_place(place, style_.verbose)));
  const QuotedLine line = place.has_line() ? sources_.quote(place, margin.program) : QuotedLine{};
  if (!line.text.empty())
    text += fmt::format("{}\n{} {}\n", bar, paint(kBlue, fmt::format("{:{}} |", place.line, margin.width)), line.text);
  std::string_view label = underline ? underline->label : "";
  if (underline && line.code_width > 0) {
    std::string marks(line.code_width, '^');
    if (margin.width + 4 + line.code_column + line.code_width + display_width(label) <= kScreenColumns)
      marks.append(" ").append(std::exchange(label, {}));
    text += fmt::format("{} {}{}\n", bar, std::string(line.code_column, ' '), paint(underline->style, trim(marks)));
  }
  if (!label.empty()) text += aside(label, margin);
  return line.caveat.empty() ? text : text + aside(line.caveat, margin);
}

std::string TextRenderer::with_code(const report::SourceLocation& place, const Margin& margin) {
  const std::string words = describe_place(place, style_.verbose), code = sources_.code_at(place);
  constexpr size_t kLongestLead = 24;
  return code.empty() || words.size() + code.size() + kLongestLead + margin.width > kScreenColumns
             ? words
             : words + ": " + code;
}

std::string TextRenderer::notes(const std::vector<report::Note>& list, const Margin& margin) {
  std::string text;
  for (const report::Note& note : list) text += remark("note", note.message) + excerpt(note.location, margin);
  return text;
}

std::string TextRenderer::whole_stack(const report::Stack& stack, const Margin& margin) const {
  std::string text;
  for (size_t at = 0; at < stack.size(); ++at)
    text += aside(fmt::format("#{} {}", at, describe_place(stack[at], true)), margin);
  return text;
}

std::string TextRenderer::note_of_finding(const report::Note& note, const report::Stack& callers, const Margin& margin,
                                          bool is_brief) {
  std::string text = fitted_remark("note", note.message);
  if (!is_brief)
    text += excerpt(note.location, margin);
  else if (note.location.known())
    text += fmt::format("{} {}\n", paint(kBlue, std::string(margin.width, ' ') + "-->"),
                        printable(with_code(note.location, margin)));
  if (style_.verbose) return text + whole_stack(note.stack, margin);
  for (const report::SourceLocation& caller : callers)
    text += aside("called from " + (note.stack.empty() ? describe_place(caller) : with_code(caller, margin)), margin);
  return text;
}

// Where the notes do not fit, each gives up its excerpt, and then the last are left out.
std::string TextRenderer::notes_within(size_t most_lines, const report::Finding& finding, const Callers& callers,
                                       const Margin& margin) {
  std::string text;
  for (const bool is_brief : {false, true}) {
    text.clear();
    size_t at = 0;
    for (; at < finding.notes.size(); ++at) {
      const std::string longer = text + note_of_finding(finding.notes[at], callers.of_notes[at], margin, is_brief);
      if (!style_.verbose && count_lines(longer) >= most_lines) break;
      text = longer;
    }
    if (at == finding.notes.size()) break;
    text += remark("note", counted(finding.notes.size() - at, "more note") + " left out; --verbose prints all");
  }
  return text;
}

std::string TextRenderer::render(const Entry& entry, bool name_programs) {
  const report::Finding& finding = entry.finding;
  const Underline underline{finding.severity == Severity::kError ? kRed : kYellow, finding.label};
  const Margin margin{number_width(finding.location, finding.notes),
                      entry.programs.empty() ? "" : *entry.programs.begin()};
  const Callers callers = choose_callers(finding, style_.library_paths);
  const std::string tag = rank_tag(entry.ranks),
                    heading = fmt::format("{}[{}]", name(finding.severity), name(finding.kind));
  std::string head = tag + paint(underline.style, heading) +
                     fitted(": " + finding.message, tag.size() + heading.size(), margin.width + 4, kBold) +
                     excerpt(finding.location, margin, &underline);
  if (style_.verbose)
    head += whole_stack(finding.stack, margin);
  else
    for (const report::SourceLocation& caller : callers.of_finding)
      head += aside("called from " + describe_place(caller), margin);

  std::string tail, help = finding.help;
  if (name_programs && !entry.programs.empty()) {
    Words programs;
    for (const std::string& program : entry.programs) programs.push_back('`' + short_path(program) + '`');
    tail += fitted_remark("note", "found in " + join(programs, ", "));
  }
  if (!finding.typed_alternative.empty() && !std::exchange(has_offered_types_, true))
    help += (help.empty() ? "" : "; ") + finding.typed_alternative;
  if (!help.empty()) tail += fitted_remark("help", help);
  const size_t lines_left = kScreenLines - std::min(count_lines(head + tail), kScreenLines / 2);
  return head + notes_within(lines_left, finding, callers, margin) + tail;
}

std::string TextRenderer::render(const Failure& failure) {
  const std::string text = paint(kRed, "cuvet") + paint(kBold, ": " + failure.message) + '\n' +
                           excerpt(failure.location, {number_width(failure.location, {})});
  return failure.help.empty() ? text : text + remark("help", failure.help);
}

std::string TextRenderer::render(const Timeout& timeout) {
  return render(Failure{fmt::format("timed out: the program was still running after {:g} s", timeout.seconds)}) +
         notes(timeout.places, {number_width({}, timeout.places)});
}

std::string TextRenderer::table(const std::vector<Row>& rows) const {
  const auto cell = [](const std::optional<int>& number) { return number ? std::to_string(*number) : "-"; };
  const auto line = [](const auto&... cells) {
    return fmt::format("{:>4}  {:>6}  {:>8}  {:>9}  {:>9}  {:>6}  {}", cells...);
  };
  std::string text = paint(kBold, line("rank", "errors", "warnings", "calls", "launches", "status", "program")) + '\n';
  for (const Row& row : rows)
    text += printable(line(cell(row.rank), row.errors, row.warnings, row.calls, row.launches, cell(row.status),
                           short_path(row.program))) +
            '\n';
  return text;
}

std::string TextRenderer::verdict(const RunReport& run) const {
  const uint64_t errors = run.count(Severity::kError), warnings = run.count(Severity::kWarning);
  if (run.entries.empty() && run.suppressed == 0 && (run.checks == "none" || run.calls + run.launches == 0))
    return paint(kYellow, "nothing was checked") + ' ' + device_phrase(run);
  const auto gaps = static_cast<uint64_t>(std::ranges::count_if(run.caveats(), &Caveat::is_open_gap));
  Words parts{errors ? paint(kRed, counted(errors, "error")) : paint(gaps == 0 ? kGreen : kBold, "no errors")};
  if (warnings) parts.push_back(paint(kYellow, counted(warnings, "warning")));
  if (run.suppressed) parts.push_back(counted(run.suppressed, "suppressed", "suppressed"));
  if (gaps) parts.push_back(paint(kYellow, counted(gaps, "thing") + " unchecked"));
  return fmt::format("{} in {} and {} {}{}", join(parts, ", "), counted(run.calls, "call"),
                     counted(run.launches, "launch", "launches"), device_phrase(run),
                     run.checks == "memory" ? ", with memory checks only" : "");
}

std::string TextRenderer::summary(const RunReport& run) const {
  std::string text;
  if (const Words repeats = repeat_lines(run.entries); !repeats.empty())
    text += paint(kBold, "repeated") + ":\n" + list_lines(repeats);
  const std::vector<Caveat> caveats = run.caveats();
  const bool folds_packages = !style_.verbose && has_machine_code_of_packages(caveats);
  if (const Words gaps = open_gap_lines(caveats, folds_packages); !gaps.empty()) {
    text += paint(kYellow, "unchecked") + ":\n";
    for (const std::string& line : gaps) text += "  " + printable(line) + '\n';
  }
  if (!run.unused_suppressions.empty()) text += remark("note", unused_rules_words(run.unused_suppressions));
  if (run.unlisted_errors + run.unlisted_warnings > 0)
    text +=
        remark("note", fmt::format("{} and {} came after the limit on distinct findings, and are not listed",
                                   counted(run.unlisted_errors, "error"), counted(run.unlisted_warnings, "warning")));
  if (folds_packages) text += remark("checked", how_checked_words(run));
  if (const std::string minor = minor_caveats_line(caveats, folds_packages); !minor.empty())
    text += remark("note", minor);
  std::set<int> ranks;
  for (const Row& row : run.rows)
    if (row.rank) ranks.insert(*row.rank);
  text += fmt::format("{}{}: {}", rank_tag(ranks), paint(kBold, "cuvet"), verdict(run));
  if (!run.failures.empty() || run.timeout)
    text += "; the run is incomplete";
  else if (run.program_status.value_or(0) != 0)
    text += fmt::format("; the program ended with status {}", *run.program_status);
  return text + '\n';
}

}  // namespace cuvet::cli
