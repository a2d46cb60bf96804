#include "host/python/source_text.h"

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <optional>
#include <set>
#include <tuple>
#include <utility>

#include "host/process.h"
#include "host/python/frames.h"
#include "host/python/interpreter.h"
#include "host/stack.h"
#include "report/owners.h"

namespace cuvet::host::python {
namespace {

using Lines = std::vector<std::string>;

constexpr size_t kNowhere = std::string_view::npos;
constexpr std::uintmax_t kLargestSourceBytes = 16 << 20;
// Shorter text than this, such as a brace, must have a neighbouring line that matches too.
constexpr size_t kShortestTellingText = 8;
constexpr int kFarthestNeighbour = 200;

Lines read_lines(const std::string& path) {
  Lines lines;
  if (std::error_code error; std::filesystem::file_size(path, error) > kLargestSourceBytes) return lines;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) lines.push_back(std::move(line));
  return lines;
}

std::string_view stripped(std::string_view text, std::string_view blanks = " \t\r") {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(blanks)));
  return text.substr(0, text.find_last_not_of(blanks) + 1);
}

// From 1; empty outside the file.
std::string_view line_number(const Lines& lines, int number) {
  return number >= 1 && std::cmp_less_equal(number, lines.size()) ? std::string_view(lines[number - 1]) : "";
}

// Splits at each separator that no bracket or string encloses. A comment ends the text.
std::vector<std::string_view> split_outside_brackets(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  size_t start = 0, at = 0;
  int depth = 0;
  for (char quote = 0; at < text.size() && (quote != 0 || text[at] != '#'); ++at) {
    const char letter = text[at];
    if (quote != 0) {
      at += letter == '\\';
      if (letter == quote) quote = 0;
    } else if (letter == '"' || letter == '\'') {
      quote = letter;
    } else if (letter == separator && depth == 0) {
      parts.push_back(stripped(text.substr(start, at - start)));
      start = at + 1;
    } else {
      depth += (letter == '(' || letter == '[' || letter == '{') - (letter == ')' || letter == ']' || letter == '}');
    }
  }
  parts.push_back(stripped(text.substr(start, at - start)));
  return parts;
}

bool is_dotted_name(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](unsigned char letter) {
    return std::isalnum(letter) || letter == '_' || letter == '.' || letter >= 0x80;
  });
}

// `torch.ones(8)`, or the same with calls of methods after it. The last call may go on in the next line.
bool is_chain_of_calls(std::string_view text) {
  const size_t open = text.find('(');
  return open != kNowhere && is_dotted_name(text.substr(0, open)) && split_outside_brackets(text, ' ').size() == 1;
}

// A statement that passes the value of one expression on, to a variable or to the caller.
struct Destination {
  std::string_view variable;
  bool is_returned = false;
};

Destination destination_of(const Instruction& instruction, const Lines& lines) {
  constexpr std::string_view kReturn = "return ";
  const std::string_view line = line_number(lines, instruction.location.line);
  const bool has_columns = instruction.location.column > 0 && instruction.end_column > 0;
  const std::string_view before = has_columns ? line.substr(0, instruction.location.column - 1) : line;
  std::string_view after = has_columns ? line_number(lines, instruction.end_line) : "";
  after = stripped(after.substr(std::min<size_t>(after.size(), std::max(instruction.end_column - 1, 0))));
  const bool is_last = after.empty() || after[0] == '#' || after[0] == ';';
  const std::string_view statement = split_outside_brackets(before, ';').back();
  if (has_columns ? statement == stripped(kReturn)
                  : statement.starts_with(kReturn) && is_chain_of_calls(statement.substr(kReturn.size())))
    return {.is_returned = is_last};
  const std::vector<std::string_view> sides = split_outside_brackets(statement, '=');
  if (sides.size() != 2) return {};
  const std::vector<std::string_view> variables = split_outside_brackets(split_outside_brackets(sides[0], ':')[0], ','),
                                      values = split_outside_brackets(sides[1], ',');
  // Python 3.10 does not say which expression of the line is meant.
  const bool is_whole_value = has_columns ? values.back().empty() && (is_last || after[0] == ',')
                                          : values.size() == 1 && is_chain_of_calls(values[0]);
  const bool is_matched = is_last ? values.size() == variables.size() : values.size() < variables.size();
  if (!is_whole_value || !is_matched) return {};
  const std::string_view variable = variables[values.size() - 1];
  return {.variable = is_dotted_name(variable) && variable != "_" ? variable : ""};
}

std::set<std::string>& added_files() {
  static auto& files = *new std::set<std::string>;
  return files;
}

// A template may add a semicolon, and Python puts quotes around the first and last lines.
std::string_view code_of(const Lines& generated, int number) {
  return stripped(line_number(generated, number), " \t\r;");
}

// How many lines in a row around these two match, those two included.
int matching_lines(const Lines& generated, int number, const Lines& python, int candidate) {
  int count = 1;
  for (const int step : {-1, 1})
    for (int away = step; std::abs(away) <= kFarthestNeighbour; away += step) {
      const std::string_view code = code_of(generated, number + away);
      if (line_number(python, candidate + away).find(code) == kNowhere) break;
      count += !code.empty();
    }
  return count;
}

std::optional<std::pair<std::string, int>> find_in_strings(const std::string& generated_file, int line) {
  const Lines generated = read_lines(generated_file);
  const std::string_view code = code_of(generated, line);
  std::optional<std::pair<std::string, int>> best;
  int most_lines = code.size() < kShortestTellingText ? 1 : 0;
  for (const std::string& file : added_files()) {
    const Lines python = !code.empty() && is_user_file(file) ? read_lines(file) : Lines();
    for (int number = 1; std::cmp_less_equal(number, python.size()); ++number) {
      if (python[number - 1].find(code) == kNowhere) continue;
      const int count = matching_lines(generated, line, python, number);
      if (count == most_lines) best.reset();  // two places fit as well, so neither is known to be right
      if (count > most_lines) best = {file, number};
      most_lines = std::max(most_lines, count);
    }
  }
  return best;
}

}  // namespace

std::string assigned_name(const Call* call) {
  for (; call; call = call->caller) {
    const report::SourceLocation& place = call->instruction->location;
    if (!is_user_file(place.file)) continue;
    const Lines lines = read_lines(place.file);
    if (const Destination destination = destination_of(*call->instruction, lines); !destination.is_returned)
      return std::string(destination.variable);
  }
  return {};
}

void add_source_file(std::string_view path) {
  const ProcessLock lock;
  added_files().emplace(path);
}

void trace_to_string(report::SourceLocation& place) {
  if (version() == 0 || !place.has_line() || !report::is_written_by_framework(place.file)) return;
  const ProcessLock lock;
  static auto& known = *new std::map<std::pair<std::string, int>, std::optional<std::pair<std::string, int>>>;
  const auto [found, is_new] = known.try_emplace({place.file, place.line});
  if (is_new) found->second = find_in_strings(place.file, place.line);
  if (!found->second) return;
  std::tie(place.file, place.line) = *found->second;
  place.column = 0;
}

std::string line_text(const report::SourceLocation& place) {
  return std::string(stripped(line_number(read_lines(place.file), place.line)));
}

}  // namespace cuvet::host::python
