// The table of options, and their parsing by getopt_long.
#include "cli/options.h"

#include <fmt/core.h>
#include <getopt.h>
#include <regex.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "cli/compile.h"
#include "cli/failure.h"
#include "cli/files.h"
#include "cli/sanitizer_flags.h"
#include "report/channel.h"

namespace cuvet::cli {
namespace {

using report::Checks;
using report::Device;
using report::OnError;
using Value = const std::string&;
using Action = Options::Action;

struct BadValue {
  std::string expected;
};

uint64_t whole_number(Value text, uint64_t least, uint64_t most) {
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || *end || number < least || number > most)
    throw BadValue{fmt::format("a whole number from {} to {}", least, most)};
  return number;
}

struct Unit {
  std::string_view suffix;
  double factor;
};

double quantity(Value text, std::initializer_list<Unit> units, const char* expected) {
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  const auto* unit = std::ranges::find(units, std::string_view(end), &Unit::suffix);
  if (error == std::errc() && unit != units.end() && number > 0 && number * unit->factor < 1e15)
    return number * unit->factor;
  throw BadValue{expected};
}

double seconds(Value text) {
  return quantity(text, {{"", 1}, {"s", 1}, {"m", 60}, {"h", 3600}}, "a time such as 90, 2.5s or 10m");
}

uint64_t size_bytes(Value text) {
  return std::ceil(quantity(
      text, {{"", 1}, {"K", 0x1p10}, {"M", 0x1p20}, {"G", 0x1p30}, {"KiB", 0x1p10}, {"MiB", 0x1p20}, {"GiB", 0x1p30}},
      "a size such as 512M or 16G"));
}

// Ranks that were all given one name would overwrite each other's file.
std::string output_name(Value pattern) {
  Path name = expand_file_name(pattern);
  if (name.empty()) throw BadValue{"a file name"};
  const std::optional<int> rank = report::mpi_rank();
  if (rank && name == pattern && !is_stream(name))
    name.replace_filename(fmt::format("{}.rank{}{}", name.stem().string(), *rank, name.extension().string()));
  return name;
}

void set_fail_on(Options& options, Value list) {
  for (const std::string& word : split(list, ", ")) {
    if (word == "warning")
      options.policy.on_warning = true;
    else if (word == "unchecked")
      options.policy.on_unchecked = true;
    else if (word != "error")
      throw BadValue{"a list of error, warning and unchecked"};
  }
}

void set_fortran_flags(Options& options, Value binding) {
  if (!binding.empty() && binding != "thunking") throw BadValue{"no value or `thunking`"};
  options.action = binding.empty() ? Action::kFortranFlags : Action::kThunkingFlags;
}

std::string checked_regex(Value expression) {
  regex_t compiled;
  if (expression.size() > 4096 || regcomp(&compiled, expression.c_str(), REG_EXTENDED | REG_NOSUB) != 0)
    throw BadValue{"an extended regular expression after regex="};
  regfree(&compiled);
  return expression;
}

// A glob, or compute-sanitizer's list of key=value filters.
void add_kernel_filter(Words& patterns, Value filter) {
  const auto has_key = [&] { return filter.find('=') != filter.npos; };
  if (filter.empty() || filter.find('\n') != filter.npos) throw BadValue{"a kernel's name"};
  if (!has_key()) return patterns.push_back(filter);
  for (const std::string& part : filter.starts_with("regex=") ? Words{filter} : split(filter, ",")) {
    const std::string key = part.substr(0, part.find('=')), value = part.substr(part.find('=') + 1);
    if (key == "kne" || key == "kernel_name")
      patterns.push_back(value);
    else if (key == "kns" || key == "kernel_substring")
      patterns.push_back('*' + value + '*');
    else if (key == "regex")
      patterns.push_back("regex=" + checked_regex(value));
    else
      throw BadValue{"a glob, kne=NAME, kns=PART or regex=EXPRESSION"};
  }
}

// One that starts with a dot is taken from the working folder, since debug information has whole paths.
void add_library_path(Options& options, Value glob) {
  if (glob.empty() || glob.find('\n') != glob.npos) throw BadValue{"a folder, a file or a glob for them"};
  const bool is_relative = glob == "." || glob == ".." || glob.starts_with("./") || glob.starts_with("../");
  options.settings.library_paths.push_back(is_relative ? std::filesystem::absolute(glob).lexically_normal().string()
                                                       : glob);
}

// clang-format off
constexpr OptionSpec kOptions[] = {
  {"device", "auto|cpu|gpu", "where to run; auto takes a GPU if one works", true,
   [](Options& o, Value v) { o.device = v == "auto" ? std::nullopt : std::optional(v == "gpu" ? Device::kGpu : Device::kCpu); }},
  {"checks", "all|memory|none", "memory: no races, ordering or uninitialized reads", true,
   [](Options& o, Value v) { o.settings.checks = v == "all" ? Checks::kAll : v == "memory" ? Checks::kMemory : Checks::kNone; }},
  {"strict", "", "also report what the exemptions excuse", false, [](Options& o, Value) { o.settings.strict = true; }},
  {"json", "FILE", "also write the report as JSON", true, [](Options& o, Value v) { o.json = output_name(v); }},
  {"sarif", "FILE", "also write it as SARIF 2.1.0", true, [](Options& o, Value v) { o.sarif = output_name(v); }},
  {"junit", "FILE", "also write it as JUnit XML", true, [](Options& o, Value v) { o.junit = output_name(v); }},
  {"log-file", "FILE", "write the text there, not to stderr", true, [](Options& o, Value v) { o.log_file = output_name(v); }},
  {"fail-on", "LIST", "error (always), warning, unchecked", true, set_fail_on},
  {"error-exitcode", "N", "the status of a failed run (66)", true,
   [](Options& o, Value v) { o.policy.exit_code = whole_number(v, 0, 255); o.sanitizer.error_exitcode = true; }},
  {"suppressions", "FILE", "leave out the findings that FILE lists", true,
   [](Options& o, Value v) { o.suppression_files.push_back(expand_file_name(v)); }},
  {"gen-suppressions", "[=FILE]", "give a suppression for each finding", false,
   [](Options& o, Value v) { o.generated_suppressions = v.empty() ? v : output_name(v); }},
  {"halt-on-error", "", "end the run at the first error", true, [](Options& o, Value) { o.settings.on_error = OnError::kHalt; }},
  {"gdb", "", "stop in gdb at the first error", true, [](Options& o, Value) { o.settings.on_error = OnError::kDebug; }},
  {"timeout", "SECONDS", "end a run that hangs, and say where it was", true,
   [](Options& o, Value v) { o.timeout_seconds = seconds(v); }},
  {"kernel-name", "PATTERN", "check only the kernels that match", true,
   [](Options& o, Value v) { add_kernel_filter(o.settings.kernels, v); }},
  {"kernel-name-exclude", "PATTERN", "do not check the kernels that match", false,
   [](Options& o, Value v) { add_kernel_filter(o.settings.excluded_kernels, v); }},
  {"launch-skip", "N", "do not check the first N launches", false,
   [](Options& o, Value v) { o.settings.launch_skip = whole_number(v, 0, INT64_MAX); }},
  {"launch-count", "N", "check only N launches after those; 0 checks all", false,
   [](Options& o, Value v) { o.settings.launch_count = whole_number(v, 0, INT64_MAX); }},
  {"launches-per-kernel", "N", "after N launches, check a kernel for memory only", false,
   [](Options& o, Value v) { o.settings.launches_per_kernel = whole_number(v, 1, INT64_MAX); }},
  {"machine-code", "[=PATTERN]", "on a GPU, also check kernels without PTX (slow)", false,
   [](Options& o, Value v) { add_kernel_filter(o.settings.machine_code, v.empty() ? "*" : v); }},
  {"leak-check", "full|no", "warn of memory that is never freed (full)", false,
   [](Options& o, Value v) { o.settings.leak_check = o.sanitizer.leak_check = v == "full"; }},
  {"tool", "memcheck|racecheck|initcheck|synccheck", "check, fail and sum up as compute-sanitizer does", false,
   [](Options& o, Value v) { o.settings.checks = v == "memcheck" ? Checks::kMemory : Checks::kAll; o.sanitizer.tool = v; }},
  {"report-api-errors", "all|explicit|no", "whether a failed call fails the run (with --tool)", false,
   [](Options& o, Value v) { o.sanitizer.api_errors = v != "no"; }},
  {"require-cuda-init", "yes|no", "whether --tool fails a run with no CUDA call (yes)", false,
   [](Options& o, Value v) { o.sanitizer.requires_cuda = v == "yes"; }},
  {"target-processes", "all|application-only", "whether child processes are reported (all)", false,
   [](Options& o, Value v) { o.children = v == "all"; }},
  {"print-limit", "N", "print at most N findings (100); 0 prints all", false,
   [](Options& o, Value v) { o.print_limit = whole_number(v, 0, UINT32_MAX); }},
  {"color", "auto|always|never", "auto: on a terminal, unless NO_COLOR is set", false,
   [](Options& o, Value v) { o.color = v == "auto" ? std::nullopt : std::optional(v == "always"); }},
  {"quiet", "", "print nothing if there is nothing to report", false, [](Options& o, Value) { o.quiet = true; }},
  {"verbose", "", "print every frame and note, and whole names", false, [](Options& o, Value) { o.verbose = true; }},
  {"library-path", "GLOB", "fold the frames in these files, as a library's", false, add_library_path},
  {"list-kernels", "", "list each kernel's launches, checks and time", false, [](Options& o, Value) { o.list_kernels = true; }},
  {"coverage", "FILE", "write which device lines ran, in lcov's format", false, [](Options& o, Value v) { o.coverage = output_name(v); }},
  {"threads", "N", "worker threads of the CPU device (one a core)", false,
   [](Options& o, Value v) { o.settings.threads = whole_number(v, 1, 1024); }},
  {"device-count", "N", "how many devices the CPU device emulates (1)", false,
   [](Options& o, Value v) { o.settings.device_count = whole_number(v, 1, 8); }},
  {"compute-capability", "auto|8.0|8.6|8.9|9.0|10.0|12.0", "of the CPU device; auto: what the program was built for", false,
   [](Options& o, Value v) { o.settings.architecture = v == "auto" ? 0 : 10 * std::stoi(std::string(v)) + (v.back() - '0'); }},
  {"device-memory", "SIZE", "the memory of each emulated device, such as 4G", false,
   [](Options& o, Value v) { o.settings.device_memory_bytes = size_bytes(v); }},
  {"cuda-aware-mpi", "", "let any MPI take the CPU device's pointers", false,
   [](Options& o, Value) { o.settings.cuda_aware_mpi = true; }},
  {"print-fortran-flags", "[=thunking]", "print what a gfortran link line needs", true, set_fortran_flags},
  {"help", "", "show the everyday options", false, [](Options& o, Value) { o.action = Action::kHelp; }},
  {"help-all", "", "show every option", true, [](Options& o, Value) { o.action = Action::kFullHelp; }},
  {"version", "", "print the version", false, [](Options& o, Value) { o.action = Action::kVersion; }},
};
// clang-format on

void apply_option(const OptionSpec& spec, Value value, Options& options) {
  try {
    const Words allowed = choices(spec);
    if (!allowed.empty() && std::ranges::count(allowed, value) == 0) throw BadValue{"one of " + join(allowed, ", ")};
    spec.apply(options, value);
  } catch (const BadValue& bad) {
    throw Failure{fmt::format("--{} takes {}, not `{}`", spec.name, bad.expected, value)};
  }
}

Failure unknown_option(std::string_view word) {
  const std::string name(word.substr(0, word.find('=')));
  if (std::optional<Failure> refusal = refuse_sanitizer_flag(name)) return *refusal;
  if (name == "-deviceemu" || name == "--device-emulation")
    return {"nvcc's -deviceemu is long gone", "--device cpu runs a CUDA program without a GPU"};
  Words names;
  for (const OptionSpec& spec : kOptions) names.push_back(fmt::format("--{}", spec.name));
  const std::string suggestion = suggestion_for(name, names);
  return {fmt::format("unknown option `{}`", word),
          suggestion.empty() ? "cuvet --help-all lists the options; a compiler's flags go after the source files"
                             : suggestion};
}

constexpr int kFirstOptionCode = 256;

std::vector<option> getopt_table() {
  std::vector<option> table;
  for (const OptionSpec& spec : kOptions) {
    const int takes = spec.value.empty() ? no_argument : spec.value[0] == '[' ? optional_argument : required_argument;
    table.push_back({spec.name, takes, nullptr, kFirstOptionCode + static_cast<int>(table.size())});
  }
  table.push_back({});
  return table;
}

// Returns the operands.
Words read_options(const Words& arguments, bool anywhere, Options& options) {
  std::vector<char*> argv{const_cast<char*>("cuvet")};
  for (const std::string& argument : arguments) argv.push_back(const_cast<char*>(argument.c_str()));
  const std::vector<option> table = getopt_table();
  constexpr int kOperand = 1;
  Words operands;
  optind = opterr = 0;
  for (int code = 0, at = 1;
       (code = getopt_long(argv.size(), argv.data(), anywhere ? "-:hVc:s:" : "+:hVc:s:", table.data(), nullptr)) != -1;
       at = optind) {
    if (code == '?') throw unknown_option(argv[at]);
    if (code == ':') throw Failure{fmt::format("{} needs a value", argv[at])};
    if (code == kOperand)
      operands.emplace_back(optarg);
    else if (code == 'h')
      options.action = Action::kHelp;
    else if (code == 'V')
      options.action = Action::kVersion;
    else if (code == 'c' || code == 's')
      apply_option(*std::ranges::find(kOptions, std::string_view(code == 'c' ? "launch-count" : "launch-skip"),
                                      &OptionSpec::name),
                   optarg, options);
    else
      apply_option(kOptions[code - kFirstOptionCode], optarg ? optarg : "", options);
  }
  operands.insert(operands.end(), argv.begin() + optind, argv.end());
  return operands;
}

// Takes cuvet's options, spelled in full, from among the sources and the compiler's flags.
Words take_own_options(Words& operands) {
  Words own, others;
  auto word = operands.begin();
  for (; word != operands.end() && *word != "--"; ++word) {
    const std::string name = word->substr(0, word->find('='));
    const auto* spec =
        std::ranges::find_if(kOptions, [&](const OptionSpec& row) { return name == fmt::format("--{}", row.name); });
    const bool is_own = spec != std::end(kOptions) && !others.empty() && !others.back().starts_with("-X");
    (is_own ? own : others).push_back(*word);
    const bool value_follows = is_own && name == *word && !spec->value.empty() && spec->value[0] != '[';
    if (value_follows && word + 1 != operands.end()) own.push_back(*++word);
  }
  others.insert(others.end(), word, operands.end());
  operands = std::move(others);
  return own;
}

}  // namespace

std::span<const OptionSpec> option_table() { return kOptions; }

std::string synopsis(const OptionSpec& spec) {
  return fmt::format("--{}{}{}", spec.name, spec.value.empty() || spec.value[0] == '[' ? "" : " ", spec.value);
}

Words choices(const OptionSpec& spec) {
  return spec.value.find('|') == spec.value.npos ? Words{} : split(spec.value, "|");
}

bool FailurePolicy::fails(const report::Finding& finding) const {
  return finding.severity == report::Severity::kError || on_warning ||
         (on_leak && finding.kind == report::Kind::kLeak) || (on_api_error && finding.kind == report::Kind::kApiError);
}

bool FailurePolicy::fails(const Caveat& caveat) const {
  return caveat.is_open_gap() && (on_unchecked || caveat.is(report::Omission::kToolChecks));
}

Options parse_options(const Words& arguments, bool anywhere) {
  Options options;
  options.operands = read_options(arguments, anywhere, options);
  if (!anywhere && !options.operands.empty() && starts_with_source(options.operands))
    read_options(take_own_options(options.operands), false, options);
  const SanitizerRequest& request = options.sanitizer;
  options.policy.on_leak = request.leak_check && (!request.tool.empty() || request.error_exitcode);
  options.policy.on_api_error = request.api_errors.value_or(!request.tool.empty());
  return options;
}

}  // namespace cuvet::cli
