// Interns call stacks, and tells the user's frames from those of libraries and generated code.
#include "host/stack.h"

#include <algorithm>
#include <bit>
#include <cctype>
#include <initializer_list>
#include <unordered_map>
#include <utility>

#include "api/library.h"
#include "base/hash.h"
#include "base/own_stack.h"
#include "host/module.h"
#include "host/process.h"
#include "host/python/frames.h"
#include "host/python/interpreter.h"
#include "host/source.h"
#include "host/unwind.h"
#include "host/walk_cache.h"
#include "host/word_map.h"
#include "report/demangle.h"
#include "report/settings.h"

namespace cuvet::host {

struct Stack::Record {
  std::span<const uintptr_t> addresses;
  const python::Call* call = nullptr;
  const Record* native = this;  // the same without the call
};

namespace {

constexpr size_t kMaxFrames = 40;
// Recursion can make a new stack for every call. Past this many, only the innermost frames are kept.
constexpr size_t kMaxWholeStacks = 100'000, kShortStackFrames = 6;

constexpr size_t kMaxPythonStacks = 1'000'000;

using report::Owner;
using Words = std::initializer_list<std::string_view>;

bool starts_with_any(std::string_view text, Words words) {
  return std::ranges::any_of(words, [&](std::string_view word) { return text.starts_with(word); });
}

bool contains_any(std::string_view text, Words words) {
  return std::ranges::any_of(words, [&](std::string_view word) { return text.find(word) != text.npos; });
}

std::string_view last_component(std::string_view path) { return path.substr(path.rfind('/') + 1); }

bool is_system_module(std::string_view path) {
  return api::is_library_file(last_component(path)) ||
         starts_with_any(last_component(path),
                         {"libc.so", "libc-2", "libm.so", "libpthread", "ld-linux", "libstdc++", "libc++", "libgcc_s",
                          "libgfortran", "libgomp", "libomp", "libasan", "libtsan", "libcuvet", "libmpi", "libopen-pal",
                          "mca_", "libopenblas", "libffi"});
}

// CUBLAS_SGEMV and cublas_sgemv_, in cuvet's binding or NVIDIA's.
bool is_binding(const report::SourceLocation& frame) {
  const bool named =
      frame.function.starts_with("CUBLAS_") || (frame.function.starts_with("cublas_") && frame.function.ends_with('_'));
  const auto mentions = [&](const char* part) { return frame.function.find(part) != std::string::npos; };
  return named || mentions("cuvet::fortran") || mentions("cuvet::blas::") || mentions("cuvet_blas_");
}

bool is_library_function(std::string_view name) {
  const bool is_wrapper = name.size() > 6 && ((name.starts_with("cuda") && std::isupper(name[4])) ||
                                              (name.starts_with("cublas") && std::isupper(name[6])));
  return is_wrapper || name == "_start" || report::is_cub_or_thrust(name) ||
         starts_with_any(name, {"std::", "__gnu_cxx::", "cuda::", "__cuda", "__libc_", "__sti__"});
}

bool is_launch_stub(std::string_view name) { return contains_any(name, {"__device_stub"}); }

// nvcc's host function for a kernel bears the kernel's name, file and line, and calls a stub whose name holds the
// kernel's mangled one. If that call was a tail call, the frame after the stub's is already the launch.
bool is_wrapper_of(const report::SourceLocation& frame, std::string_view stub) {
  std::string_view name = frame.function;
  name = name.substr(0, name.find('<'));
  name = name.substr(name.rfind(':') + 1);
  return !name.empty() && stub.find(std::to_string(name.size()).append(name)) != stub.npos;
}

Owner owner_of_frame(const report::SourceLocation& frame) {
  if (frame.module.empty() || is_system_module(frame.module) || is_binding(frame) || is_launch_stub(frame.function) ||
      (!frame.has_line() && is_library_function(frame.function)))
    return Owner::kSystem;
  const report::LibraryPaths named = report::settings().library_paths;
  const bool is_told_by_file = frame.has_line() && named.empty() && !frame.file.starts_with('<') &&
                               (report::is_python_frame(frame) || !report::is_in_python_installation(frame.module));
  return is_told_by_file ? owner_of_file(frame.file) : report::owner_of(frame, named);
}

bool has_debug_information(uintptr_t address) {
  Module* const module = code_at(address).module;
  const ProcessLock lock;
  return module && base::on_own_stack([&] { return module->unit_at(address) != nullptr; });
}

report::Stack keep_up_to(Owner farthest, const report::Stack& frames) {
  report::Stack kept;
  std::string_view stub;
  for (const report::SourceLocation& frame : frames) {
    if (is_launch_stub(frame.function)) {
      if (stub.empty()) stub = frame.function;
    } else if (!is_wrapper_of(frame, std::exchange(stub, {})) && owner_of_frame(frame) <= farthest) {
      kept.push_back(frame);
    }
  }
  if (std::ranges::any_of(kept, &report::SourceLocation::has_line))
    std::erase_if(kept, [](const report::SourceLocation& frame) { return !frame.has_line(); });
  return kept;
}

}  // namespace

Owner owner_of_file(std::string_view path) {
  const ProcessLock lock;
  static auto& known = *new std::unordered_map<std::string, Owner>;
  const auto [found, fresh] = known.try_emplace(std::string(path));
  if (fresh) found->second = report::owner_of_file(path, report::settings().library_paths);
  return found->second;
}

Stack Stack::capture() {
  WalkCache* const cache = walk_cache();
  if (cache && cache->has_stack) return cache->stack;
  uintptr_t addresses[kMaxFrames];
  size_t count = 0;
  const bool has_python = python::reads_frames();
  for (Frame frame; frame && count < kMaxFrames; ++frame) {
    addresses[count++] = frame.pc();
    if (has_python && python::is_interpreters_code(frame.pc())) break;
  }
  const Stack stack = of({addresses, count}).with_python_frames();
  if (cache) {
    cache->stack = stack;
    cache->has_stack = true;
  }
  return stack;
}

Stack Stack::of(std::span<const uintptr_t> addresses) {
  static constinit WordMap<const Record> interned;
  static constinit size_t interned_count = 0;
  uint64_t hash = 0;
  for (const uintptr_t address : addresses) hash = base::mix(hash, address);
  const auto matches = [&](const Record& known) { return std::ranges::equal(addresses, known.addresses); };
  if (const Record* known = interned.find(hash, matches)) return Stack(known);
  const ProcessLock lock;
  if (const Record* known = interned.find(hash, matches)) return Stack(known);
  if (interned_count >= kMaxWholeStacks && addresses.size() > kShortStackFrames)
    return of(addresses.first(kShortStackFrames));
  auto* copy = new uintptr_t[addresses.size()];
  std::ranges::copy(addresses, copy);
  const auto* record = new Record{.addresses = {copy, addresses.size()}};
  interned.insert(hash, record);
  ++interned_count;
  return Stack(record);
}

Stack Stack::with_python_frames() const {
  static constinit WordMap<const Record> interned;
  static constinit size_t interned_count = 0;
  const python::Call* const call = python::current_call(is_handling_fault());
  if (!call || !record_) return native_part();
  const Record* const native = record_->native;
  const uint64_t hash = base::mix(base::mix(0, reinterpret_cast<uintptr_t>(native)), reinterpret_cast<uintptr_t>(call));
  const auto matches = [&](const Record& known) { return known.native == native && known.call == call; };
  if (const Record* known = interned.find(hash, matches)) return Stack(known);
  const ProcessLock lock;
  if (const Record* known = interned.find(hash, matches)) return Stack(known);
  if (interned_count == kMaxPythonStacks) return native_part();
  const auto* record = new Record{native->addresses, call, native};
  interned.insert(hash, record);
  ++interned_count;
  return Stack(record);
}

Stack Stack::native_part() const { return Stack(record_ ? record_->native : nullptr); }

const python::Call* Stack::python_call() const { return record_ ? record_->call : nullptr; }

bool Stack::is_from_python_package() const {
  for (const uintptr_t address : addresses())
    if (const Module* module = code_at(address).module; module && !is_system_module(module->path()))
      return report::is_in_python_installation(module->path()) || python::is_interpreters_code(address);
  return false;
}

std::span<const uintptr_t> Stack::addresses() const {
  return record_ ? record_->addresses : std::span<const uintptr_t>();
}

report::Stack Stack::list_frames(bool lineless) const {
  report::Stack frames;
  for (const uintptr_t address : addresses()) {
    if (python_call() && python::is_interpreters_code(address)) continue;
    if (lineless || has_debug_information(address)) std::ranges::copy(frames_at(address), std::back_inserter(frames));
  }
  for (const python::Call* call = python_call(); call; call = call->caller)
    frames.push_back(call->instruction->location);
  return frames;
}

report::Stack Stack::frames() const { return list_frames(true); }

report::Stack Stack::user_frames() const { return keep_up_to(Owner::kUser, list_frames(!python_call())); }

// Without a line, a frame in another module may be an interpreter's, and says less than the library's own.
report::SourceLocation Stack::location() const {
  const report::Stack users = user_frames();
  if (!users.empty() && users.front().has_line()) return users.front();
  const report::SourceLocation innermost = call_site();
  return !users.empty() && !innermost.has_line() && innermost.module == users.front().module ? users.front()
                                                                                             : innermost;
}

report::SourceLocation Stack::call_site() const {
  const report::Stack all = list_frames(!python_call()), kept = keep_up_to(Owner::kLibrary, all);
  if (!kept.empty()) return kept.front();
  return all.empty() ? report::SourceLocation{} : all.front();
}

void Stack::locate(report::Finding& finding) const {
  finding.location = location();
  finding.stack = frames();
  if (finding.location.known() && !finding.location.has_line() && !is_from_python_package())
    finding.notes.push_back(
        {"build with -g (in CMake, the RelWithDebInfo or Debug build type) to see the line, and the "
         "names, types and sizes of variables"});
}

}  // namespace cuvet::host
