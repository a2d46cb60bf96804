// Reads each quoted file once, and makes its lines safe and even on a terminal.
#include "cli/formats/source_files.h"

#include <fmt/core.h>

#include "cli/binary.h"
#include "cli/failure.h"
#include "cli/files.h"
#include "cli/text.h"
#include "report/owners.h"

namespace cuvet::cli {
namespace {

constexpr size_t kMaxSourceMebibytes = 64;
constexpr size_t kMaxQuotedBytes = 150;
constexpr size_t kTabColumns = 4;

std::string with_tabs_expanded(std::string_view line) {
  std::string text;
  for (size_t tab = 0; (tab = line.find('\t')) != line.npos; line.remove_prefix(tab + 1)) {
    text += printable(line.substr(0, tab));
    text.append(kTabColumns - display_width(text) % kTabColumns, ' ');
  }
  return text + printable(line);
}

bool is_python_source(const report::SourceLocation& place) {
  return report::is_python_frame(place) || place.file.ends_with(".py");
}

// A Python file may have a kernel's C++ in a string, where `//` starts a comment, and not a division.
std::string_view before_comment(std::string_view line, const report::SourceLocation& place) {
  const bool is_fortran = is_fortran_name(place.file);
  const auto starts_comment = [&](size_t at) {
    if (!is_python_source(place)) return line.substr(at).starts_with(is_fortran ? "!" : "//");
    const std::string_view before = trim(line.substr(0, at));
    return line[at] == '#' || (line.substr(at).starts_with("//") && (before.ends_with(';') || before.ends_with('{')));
  };
  char quote = 0;
  for (size_t at = 0; at < line.size(); ++at) {
    const char c = line[at];
    if (quote && c == '\\' && !is_fortran)
      ++at;
    else if (quote)
      quote = c == quote ? 0 : quote;
    else if (c == '"' || c == '\'')
      quote = c;
    else if (starts_comment(at))
      return line.substr(0, at);
  }
  return line;
}

bool is_newer(const Path& source, const Path& binary) {
  std::error_code source_error, binary_error;
  const auto edited = std::filesystem::last_write_time(source, source_error);
  const auto built = std::filesystem::last_write_time(binary, binary_error);
  return !source_error && !binary_error && edited > built;
}

// A place in a kernel names no module. If the program has no device code, the kernel came from a library or was
// compiled as the program ran, so the program's age says nothing.
bool is_newer_than_its_code(const Path& source, const report::SourceLocation& place, const Path& program) {
  if (is_python_source(place)) return false;
  if (!place.module.empty()) return is_newer(source, place.module);
  return is_newer(source, program) && inspect_binary(program).value_or(Binary{}).has_device_code;
}

}  // namespace

const SourceFiles::File& SourceFiles::load(const std::string& path) {
  const auto [found, is_new] = files_.try_emplace(path);
  File& file = found->second;
  if (!is_new) return file;
  try {
    if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored))
      throw Failure{"the source file is missing"};
    file.contents = read_file(path, "the source file", kMaxSourceMebibytes);
    file.lines = split_lines(file.contents);
  } catch (const Failure& failure) {
    file.problem = failure.message;
  }
  return file;
}

std::string SourceFiles::code_at(const report::SourceLocation& place) {
  if (!place.has_line()) return {};
  const File& file = load(source_on_disk(place.file));
  if (static_cast<size_t>(place.line) > file.lines.size()) return {};
  return printable(join(split(before_comment(file.lines[place.line - 1], place), " \t"), " "));
}

QuotedLine SourceFiles::quote(const report::SourceLocation& place, const std::string& program) {
  const Path path = source_on_disk(place.file);
  const File& file = load(path);
  if (place.file.starts_with('<')) return {};  // Python code that has no file
  if (!file.problem.empty()) return {.caveat = file.problem};
  QuotedLine quoted;
  if (is_newer_than_its_code(path, place, program))
    quoted.caveat = "the source file is newer than the binary, so this may not be the line that ran";
  if (static_cast<size_t>(place.line) > file.lines.size()) {
    if (quoted.caveat.empty())
      quoted.caveat = fmt::format("the source file has only {}", counted(file.lines.size(), "line"));
    return quoted;
  }
  const std::string_view line = file.lines[place.line - 1];
  size_t length = std::min(line.size(), kMaxQuotedBytes);
  while (length > 0 && length < line.size() && (line[length] & 0xc0) == 0x80) --length;  // not inside a character
  quoted.text = with_tabs_expanded(line.substr(0, length)) + (trim(line.substr(length)).empty() ? "" : "...");
  quoted.text.erase(quoted.text.find_last_not_of(' ') + 1);
  const std::string_view code = before_comment(quoted.text, place);
  quoted.code_column = std::min(code.find_first_not_of(' '), code.size());
  quoted.code_width = display_width(trim(code));
  return quoted;
}

}  // namespace cuvet::cli
