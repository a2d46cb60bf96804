// Keeps cuvet in the programs that a checked process starts, or lists those that it cannot enter.
//
// A child that is given an environment of its own gets cuvet's variables back, and cuvet's libraries before those that
// it preloads. The exec functions run in children of vfork and in signal handlers, so they neither lock nor allocate.
#include <alloca.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <optional>
#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "intercept/libc/escapes.h"
#include "intercept/libc/next.h"
#include "report/losses.h"
#include "report/settings.h"

namespace cuvet::intercept {
namespace {

using Strings = char* const*;
using Spawn = int(pid_t*, const char*, const posix_spawn_file_actions_t*, const posix_spawnattr_t*, Strings, Strings);

constexpr std::string_view kPreloadPrefix = "LD_PRELOAD=", kChannelPrefix = "CUVET_CHANNEL=";
// The mended environment is built on the caller's stack, which may be small.
constexpr size_t kMaxMendedEnvironmentBytes = 24 << 10;

// What this process was started with, and its children need.
struct Inheritance {
  std::string library;                 // the path of libcuvet.so
  std::string libraries;               // all of cuvet's, as a part of LD_PRELOAD
  std::vector<std::string> variables;  // NAME=value
  report::Losses* losses = nullptr;
};

constinit const Inheritance* inheritance = nullptr;

std::span<char* const> entries_of(Strings environment) {
  size_t count = 0;
  while (environment && environment[count]) ++count;
  return {environment, count};
}

// The last one, which is the one that the loader takes. `prefix` ends with the equals sign.
std::optional<std::string_view> value_in(Strings environment, std::string_view prefix) {
  std::optional<std::string_view> value;
  for (const char* entry : entries_of(environment))
    if (std::strncmp(entry, prefix.data(), prefix.size()) == 0) value = entry + prefix.size();
  return value;
}

bool has_variable(Strings environment, std::string_view variable) {
  return value_in(environment, variable.substr(0, variable.find('=') + 1)).has_value();
}

[[gnu::constructor]] void remember_inheritance() {
  if (!report::losses()) return;
  Inheritance own{.losses = report::losses()};
  std::string preloaded(value_in(environ, kPreloadPrefix).value_or(""));
  std::ranges::replace(preloaded, ' ', ':');  // the loader takes either
  for (const auto part : std::views::split(preloaded, ':')) {
    const std::string library(part.begin(), part.end());
    if (library.ends_with("/libcuvet.so")) own.library = library;
    if (!own.library.empty() && library.starts_with(own.library.substr(0, own.library.rfind('/') + 1)))
      own.libraries.append(own.libraries.empty() ? "" : ":").append(library);
  }
  if (own.library.empty()) return;
  for (const auto& [name, value] : report::to_environment(report::settings()))
    own.variables.push_back(std::string(name).append("=").append(value));
  if (const char* options = std::getenv("ASAN_OPTIONS"))
    own.variables.push_back(std::string("ASAN_OPTIONS=") + options);
  inheritance = new Inheritance(std::move(own));
}

// An inner cuvet gives its program a channel and libraries of its own.
bool is_for_another_cuvet(Strings environment) {
  const std::string_view channel = value_in(environment, kChannelPrefix).value_or("");
  return !channel.empty() && channel != report::settings().channel;
}

bool preloads_cuvet(Strings environment) {
  return value_in(environment, kPreloadPrefix).value_or("").find(inheritance->libraries) != std::string_view::npos;
}

bool needs_mending(Strings environment) {
  const auto is_there = [&](const std::string& variable) { return has_variable(environment, variable); };
  return !preloads_cuvet(environment) || !std::ranges::all_of(inheritance->variables, is_there);
}

size_t mended_preload_bytes(Strings environment) {
  return kPreloadPrefix.size() + inheritance->libraries.size() +
         value_in(environment, kPreloadPrefix).value_or("").size() + 2;
}

// A sanitizer's runtime insists on being first.
void write_mended_preload(Strings environment, char* entry) {
  std::string_view first = inheritance->libraries, second = value_in(environment, kPreloadPrefix).value_or("");
  const auto mentions = [&](std::string_view name) { return second.find(name) != second.npos; };
  if (preloads_cuvet(environment)) first = {};
  if (first.empty() || mentions("libasan.") || mentions("libtsan.") || mentions("libclang_rt."))
    std::swap(first, second);
  for (const std::string_view part : {kPreloadPrefix, first, std::string_view(second.empty() ? "" : ":"), second})
    entry += part.copy(entry, part.size());
  *entry = '\0';
}

size_t mended_list_bytes(Strings environment) {
  return (entries_of(environment).size() + inheritance->variables.size() + 2) * sizeof(char*);
}

int start_with_mended(Strings environment, const auto& start) {
  auto* const mended = static_cast<char**>(alloca(mended_list_bytes(environment)));
  char** end = mended;
  for (char* entry : entries_of(environment))
    if (!std::string_view(entry).starts_with(kPreloadPrefix)) *end++ = entry;
  for (const std::string& variable : inheritance->variables)
    if (!has_variable(environment, variable)) *end++ = const_cast<char*>(variable.c_str());
  *end = static_cast<char*>(alloca(mended_preload_bytes(environment)));
  write_mended_preload(environment, *end);
  end[1] = nullptr;
  return start(mended);
}

// `start` takes the environment, and returns 0 only if the program has started.
int start_checked(const char* program, Strings environment, const auto& start) {
  if (!inheritance || is_for_another_cuvet(environment)) return start(environment);
  std::optional<report::Escape> escape = why_it_escapes(program, inheritance->library.c_str());
  // A static program cannot be checked, but passes the environment on to children that can.
  bool mends = needs_mending(environment) && (!escape || escape == report::Escape::kStatic);
  if (mends && mended_list_bytes(environment) + mended_preload_bytes(environment) > kMaxMendedEnvironmentBytes) {
    mends = false;
    escape = report::Escape::kHugeEnvironment;
  }
  std::atomic<uint64_t>* escapes = escape ? &count_escape(*inheritance->losses, *escape, program) : nullptr;
  const int result = mends ? start_with_mended(environment, start) : start(environment);
  if (escapes && result != 0) --*escapes;
  return result;
}

int exec_path(const char* path, Strings arguments, Strings environment) {
  return start_checked(if_executable(path), environment, [&](Strings given) {
    return next<int(const char*, Strings, Strings), "execve">()(path, arguments, given);
  });
}

int exec_searching(const char* name, Strings arguments, Strings environment) {
  return start_checked(ProgramFile::in_path(name).path(), environment, [&](Strings given) {
    return next<int(const char*, Strings, Strings), "execvpe">()(name, arguments, given);
  });
}

// For execl and its kin. `rest` ends with a null pointer, which execle follows with the environment.
int exec_listed(decltype(exec_path)* exec, const char* file, const char* first, va_list* rest, bool has_environment) {
  size_t count = 1;
  va_list counted;
  va_copy(counted, *rest);
  for (const char* argument = first; argument; argument = va_arg(counted, const char*)) ++count;
  va_end(counted);
  auto* const arguments = static_cast<char**>(alloca(count * sizeof(char*)));
  arguments[0] = const_cast<char*>(first);
  for (size_t at = 1; at < count; ++at) arguments[at] = va_arg(*rest, char*);
  return exec(file, arguments, has_environment ? va_arg(*rest, Strings) : environ);
}

std::string shell_word(std::string_view text) {
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return word + "'";
}

// system and popen start their shell inside libc, with `environ` as it is, and other threads may be reading that. So
// the shell mends the environment itself, and then gives way to one that has cuvet loaded. Empty if there is no need.
std::string mending_command(const char* command) {
  if (!command || !inheritance || is_for_another_cuvet(environ)) return {};
  const char* const shell = if_executable("/bin/sh");
  if (const std::optional<report::Escape> escape = why_it_escapes(shell, inheritance->library.c_str())) {
    count_escape(*inheritance->losses, *escape, shell);
    return {};
  }
  if (!needs_mending(environ)) return {};
  std::string preload(mended_preload_bytes(environ), '\0');
  write_mended_preload(environ, preload.data());
  preload.resize(std::strlen(preload.c_str()));
  std::string text = "export " + shell_word(preload);
  for (const std::string& variable : inheritance->variables)
    if (!has_variable(environ, variable)) text += ' ' + shell_word(variable);
  return text + "; exec /bin/sh -c " + shell_word(command) + " sh";
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
CUVET_EXPORT int execve(const char* path, Strings arguments, Strings environment) noexcept {
  return exec_path(path, arguments, environment);
}

CUVET_EXPORT int execv(const char* path, Strings arguments) noexcept { return exec_path(path, arguments, environ); }

CUVET_EXPORT int execvpe(const char* name, Strings arguments, Strings environment) noexcept {
  return exec_searching(name, arguments, environment);
}

CUVET_EXPORT int execvp(const char* name, Strings arguments) noexcept {
  return exec_searching(name, arguments, environ);
}

#define CUVET_EXEC_LISTED(name, exec, has_environment)                         \
  CUVET_EXPORT int name(const char* file, const char* first, ...) noexcept {   \
    va_list rest;                                                              \
    va_start(rest, first);                                                     \
    const int result = exec_listed(exec, file, first, &rest, has_environment); \
    va_end(rest);                                                              \
    return result;                                                             \
  }
CUVET_EXEC_LISTED(execl, exec_path, false)
CUVET_EXEC_LISTED(execle, exec_path, true)
CUVET_EXEC_LISTED(execlp, exec_searching, false)

CUVET_EXPORT int fexecve(int descriptor, Strings arguments, Strings environment) noexcept {
  return start_checked(ProgramFile::at(descriptor, "").path(), environment, [&](Strings given) {
    return next<int(int, Strings, Strings), "fexecve">()(descriptor, arguments, given);
  });
}

CUVET_EXPORT int execveat(int folder, const char* path, Strings arguments, Strings environment, int flags) noexcept {
  return start_checked(ProgramFile::at(folder, path).path(), environment, [&](Strings given) {
    // glibc has had the function since 2.34, and it is just this.
    return static_cast<int>(syscall(SYS_execveat, folder, path, arguments, given, flags));
  });
}

CUVET_EXPORT int posix_spawn(pid_t* process, const char* path, const posix_spawn_file_actions_t* actions,
                             const posix_spawnattr_t* attributes, Strings arguments, Strings environment) {
  return start_checked(if_executable(path), environment, [&](Strings given) {
    return next<Spawn, "posix_spawn">()(process, path, actions, attributes, arguments, given);
  });
}

CUVET_EXPORT int posix_spawnp(pid_t* process, const char* name, const posix_spawn_file_actions_t* actions,
                              const posix_spawnattr_t* attributes, Strings arguments, Strings environment) {
  return start_checked(ProgramFile::in_path(name).path(), environment, [&](Strings given) {
    return next<Spawn, "posix_spawnp">()(process, name, actions, attributes, arguments, given);
  });
}

CUVET_EXPORT int system(const char* command) {
  const std::string mending = mending_command(command);
  return next<int(const char*), "system">()(mending.empty() ? command : mending.c_str());
}

CUVET_EXPORT FILE* popen(const char* command, const char* mode) {
  const std::string mending = mending_command(command);
  return next<FILE*(const char*, const char*), "popen">()(mending.empty() ? command : mending.c_str(), mode);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

}  // namespace cuvet::intercept
