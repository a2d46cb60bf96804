// cuvet's own JSON, written by --json and read by `cuvet merge`.
#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "cli/formats/formats.h"
#include "report/demangle.h"

namespace cuvet::cli {
namespace {

using Document = nlohmann::ordered_json;

constexpr int kJsonVersion = 1;
constexpr size_t kMaxReportMebibytes = 1024;
constexpr int kMaxJsonDepth = 64;

Document optional_json(const std::optional<int>& number) { return number ? Document(*number) : Document(); }

Document list_json(const auto& items, const auto& convert) {
  Document list = Document::array();
  for (const auto& item : items) list.push_back(convert(item));
  return list;
}

Document place_json(const report::SourceLocation& place) {
  Document json = Document::object();
  if (!place.file.empty()) json["file"] = place.file;
  if (place.line > 0) json["line"] = place.line;
  if (place.column > 0) json["column"] = place.column;
  if (!place.function.empty()) json["function"] = place.function;
  if (!place.module.empty()) json["module"] = place.module;
  if (place.offset > 0) json["offset"] = place.offset;
  return json;
}

Document note_json(const report::Note& note) {
  Document json = {{"message", note.message}, {"location", place_json(note.location)}};
  if (!note.stack.empty()) json["stack"] = list_json(note.stack, place_json);
  return json;
}

Document entry_json(const Entry& entry) {
  const report::Finding& finding = entry.finding;
  Document json = {{"kind", name(finding.kind)},
                   {"severity", name(finding.severity)},
                   {"message", finding.message},
                   {"location", place_json(finding.location)},
                   {"label", finding.label},
                   {"notes", list_json(finding.notes, note_json)},
                   {"help", finding.help},
                   {"count", entry.count},
                   {"programs", entry.programs},
                   {"ranks", entry.ranks},
                   {"stack", list_json(finding.stack, place_json)}};
  if (!finding.kernel.empty()) json["kernel"] = finding.kernel;
  if (!finding.typed_alternative.empty()) json["typed_alternative"] = finding.typed_alternative;
  return json;
}

Document caveat_json(const Caveat& item) {
  Document json = {{"id", item.id}, {"effect", name(item.effect)}};
  if (!item.what.empty()) json["what"] = item.what;
  json["why"] = item.why;
  json["count"] = item.count;
  json["location"] = place_json(item.location);
  json["accepted"] = item.accepted;
  return json;
}

Document failure_json(const Failure& failure) {
  return {{"message", failure.message}, {"help", failure.help}, {"location", place_json(failure.location)}};
}

Document row_json(const Row& row) {
  return {{"program", row.program},  {"rank", optional_json(row.rank)}, {"status", optional_json(row.status)},
          {"calls", row.calls},      {"launches", row.launches},        {"errors", row.errors},
          {"warnings", row.warnings}};
}

Document kernel_json(const std::pair<const std::string, KernelUse>& kernel) {
  const auto& [symbol, use] = kernel;
  return {{"name", report::kernel_title(symbol)},
          {"symbol", symbol},
          {"ran", use.ran},
          {"launches", use.launches},
          {"unchecked_launches", use.unchecked_launches},
          {"checks", use.checks},
          {"gaps", use.gaps},
          {"timed_launches", use.timed_launches},
          {"seconds", use.seconds}};
}

// A member that may be missing or null.
template <class T>
T member(const Document& json, const char* key, const T& otherwise = {}) {
  return json.contains(key) && !json[key].is_null() ? json[key].get<T>() : otherwise;
}

std::optional<int> optional_member(const Document& json, const char* key) {
  return member<Document>(json, key).is_null() ? std::nullopt : std::optional(json[key].get<int>());
}

report::SourceLocation read_place(const Document& json) {
  return {member<std::string>(json, "file"),     member<int>(json, "line"),           member<int>(json, "column"),
          member<std::string>(json, "function"), member<std::string>(json, "module"), member<uint64_t>(json, "offset")};
}

report::Stack read_stack(const Document& json) {
  report::Stack stack;
  for (const Document& frame : member<Document::array_t>(json, "stack")) stack.push_back(read_place(frame));
  return stack;
}

std::vector<report::Note> read_notes(const Document& json, const char* key) {
  std::vector<report::Note> notes;
  for (const Document& note : member<Document::array_t>(json, key))
    notes.push_back({note.at("message"), read_place(member<Document>(note, "location")), read_stack(note)});
  return notes;
}

report::Finding read_finding(const Document& json) {
  const std::string kind = json.at("kind"), severity = json.at("severity");
  if (!report::kind_named(kind)) throw std::runtime_error(fmt::format("no kind of finding is called `{}`", kind));
  report::Finding finding{.kind = *report::kind_named(kind),
                          .severity = severity == "warning" ? report::Severity::kWarning : report::Severity::kError,
                          .message = json.at("message"),
                          .help = member<std::string>(json, "help"),
                          .location = read_place(member<Document>(json, "location")),
                          .notes = read_notes(json, "notes"),
                          .label = member<std::string>(json, "label")};
  finding.stack = read_stack(json);
  finding.kernel = member<std::string>(json, "kernel");
  finding.typed_alternative = member<std::string>(json, "typed_alternative");
  return finding;
}

Row read_row(const Document& json) {
  const auto number = [&](const char* key) { return member<uint64_t>(json, key); };
  return {json.at("program"),
          optional_member(json, "rank"),
          optional_member(json, "status"),
          number("calls"),
          number("launches"),
          number("errors"),
          number("warnings")};
}

KernelUse read_kernel_use(const Document& json) {
  const auto number = [&](const char* key) { return member<uint64_t>(json, key); };
  return {json.at("ran"),
          number("launches"),
          number("unchecked_launches"),
          number("timed_launches"),
          member<double>(json, "seconds"),
          member<std::set<std::string>>(json, "checks"),
          member<std::set<std::string>>(json, "gaps")};
}

// Reports from before there were ids have only `what` and `why`.
Caveat read_caveat(const Document& json) {
  return {member(json, "id", std::string(info(report::Omission::kUnclassified).id)),
          effect_named(member<std::string>(json, "effect")).value_or(report::Effect::kGap),
          member<std::string>(json, "what"),
          json.at("why"),
          read_place(member<Document>(json, "location")),
          member<uint64_t>(json, "count", 1),
          member<bool>(json, "accepted")};
}

RunReport read_document(const Document& json) {
  if (json.at("version") != kJsonVersion) throw std::runtime_error("its version is not 1");
  RunReport run;
  run.device = json.at("device");
  run.compute_capabilities = member<std::set<std::string>>(json, "compute_capabilities");
  run.checks = member(json, "checks", run.checks);
  run.strict = member<bool>(json, "strict");
  run.command = member<Words>(json, "command");
  run.program_status = optional_member(json, "program_status");
  run.calls = json.at("checked").at("calls");
  run.launches = json.at("checked").at("launches");
  run.unchecked_launches = member<uint64_t>(json, "unchecked_launches");
  run.suppressed = member<uint64_t>(json, "suppressed");
  run.unlisted_errors = member<uint64_t>(json, "unlisted_errors");
  run.unlisted_warnings = member<uint64_t>(json, "unlisted_warnings");
  for (const Document& item : json.at("findings")) {
    Entry& entry = run.entries[run.fold(read_finding(item))];
    entry.count += member<uint64_t>(item, "count", 1);
    entry.programs.merge(member<std::set<std::string>>(item, "programs"));
    entry.ranks.merge(member<std::set<int>>(item, "ranks"));
  }
  for (const Document& item : json.at("unchecked")) run.unchecked.add(read_caveat(item));
  for (const Document& item : member<Document::array_t>(json, "exemptions")) run.exemptions.add(read_caveat(item));
  if (!json.contains("exemptions") && json.contains("not_checked_in_gpu_kernels"))
    run.exemptions.add(make_caveat(report::Exemption::kGpuKernelHazards, run.launches));
  for (const Document& item : member<Document::array_t>(json, "failures"))
    run.add(
        Failure{item.at("message"), member<std::string>(item, "help"), read_place(member<Document>(item, "location"))});
  for (const Document& item : member<Document::array_t>(json, "programs")) run.rows.push_back(read_row(item));
  for (const Document& item : member<Document::array_t>(json, "kernels"))
    run.kernels[item.at("symbol").get<std::string>()].add(read_kernel_use(item));
  if (const auto timeout = member<Document>(json, "timeout"); !timeout.is_null())
    run.timeout = Timeout{timeout.at("seconds"), read_notes(timeout, "places")};
  return run;
}

}  // namespace

std::string to_json_text(const RunReport& run) {
  Document json = {{"version", kJsonVersion},
                   {"device", run.device},
                   {"compute_capabilities", run.compute_capabilities},
                   {"checks", run.checks},
                   {"strict", run.strict},
                   {"command", run.command},
                   {"program_status", optional_json(run.program_status)},
                   {"checked", {{"calls", run.calls}, {"launches", run.launches}}},
                   {"unchecked_launches", run.unchecked_launches},
                   {"findings", list_json(run.entries, entry_json)},
                   {"unchecked", list_json(run.unchecked, caveat_json)},
                   {"exemptions", list_json(run.exemptions, caveat_json)},
                   {"suppressed", run.suppressed},
                   {"failures", list_json(run.failures, failure_json)},
                   {"programs", list_json(run.rows, row_json)},
                   {"kernels", list_json(run.kernels, kernel_json)}};
  if (std::ranges::count(run.exemptions, info(report::Exemption::kGpuKernelHazards).id, &Caveat::id) != 0)
    json["not_checked_in_gpu_kernels"] = {name(report::Kind::kDataRace), name(report::Kind::kBarrierDivergence),
                                          name(report::Kind::kUninitializedRead)};
  if (!run.unused_suppressions.empty()) json["unused_suppressions"] = run.unused_suppressions;
  if (run.unlisted_errors) json["unlisted_errors"] = run.unlisted_errors;
  if (run.unlisted_warnings) json["unlisted_warnings"] = run.unlisted_warnings;
  if (run.timeout)
    json["timeout"] = {{"seconds", run.timeout->seconds}, {"places", list_json(run.timeout->places, note_json)}};
  return json.dump(2, ' ', false, Document::error_handler_t::replace) + '\n';
}

RunReport read_json_report(const Path& path) {
  return parse_json_report(read_file(path, "the report", kMaxReportMebibytes), path);
}

RunReport parse_json_report(std::string_view text, const std::string& name) {
  const auto limit_depth = [](int depth, Document::parse_event_t, Document&) {
    if (depth > kMaxJsonDepth)
      throw std::runtime_error(fmt::format("it nests deeper than the limit of {}", kMaxJsonDepth));
    return true;
  };
  try {
    RunReport run = read_document(Document::parse(text, limit_depth));
    if (run.rows.empty())
      run.rows.push_back({name,
                          {},
                          run.program_status,
                          run.calls,
                          run.launches,
                          run.count(report::Severity::kError),
                          run.count(report::Severity::kWarning)});
    return run;
  } catch (const std::exception& error) {
    std::string_view cause = error.what();
    if (cause.starts_with("[json.")) cause.remove_prefix(cause.find(' ') + 1);
    throw Failure{fmt::format("`{}` is not a report of cuvet's: {:.200}", name, cause),
                  "cuvet merge reads the files that --json writes"};
  }
}

}  // namespace cuvet::cli
