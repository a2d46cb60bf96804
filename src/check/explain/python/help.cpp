#include "check/explain/python/help.h"

#include <algorithm>
#include <array>
#include <string>
#include <string_view>

#include "report/owners.h"
#include "report/settings.h"

namespace cuvet::check {
namespace {

// A phrase of a help text, and what it is called in PyTorch, CuPy and Numba. Null keeps it.
struct Translation {
  std::string_view phrase;
  std::array<const char*, 3> in_framework;
};

constexpr Translation kTranslations[] = {
    {"cudaDeviceSynchronize",
     {"`torch.cuda.synchronize()`", "`cupy.cuda.Device().synchronize()`", "`cuda.synchronize()`"}},
    {"cudaStreamSynchronize", {"`torch.cuda.synchronize()`", "`stream.synchronize()`", "`stream.synchronize()`"}},
    {"cudaEventSynchronize", {"`event.synchronize()`", "`event.synchronize()`", "`event.synchronize()`"}},
    {"cudaStreamWaitEvent", {"`stream.wait_event(event)`", "`stream.wait_event(event)`", "`event.wait(stream)`"}},
    {"free it in the stream that uses it last",
     {"call `tensor.record_stream(stream)` for each other stream that uses it",
      "keep the array until the other stream has finished with it",
      "keep the array until the other stream has finished with it"}},
    {"cudaSetDevice", {"torch.cuda.set_device", "cupy.cuda.runtime.setDevice", "cuda.select_device"}},
    {"cudaMemset", {"`torch.zeros`", "`cupy.zeros`", "`cuda.to_device`"}},
    {"the third value in <<<...>>>", {nullptr, "`shared_mem=`", "the fourth value in `kernel[...]`"}},
    {"`if (i >= n) return;`", {nullptr, nullptr, "`if i >= n: return`"}},
    {"__syncthreads()", {nullptr, nullptr, "cuda.syncthreads()"}},
    {"__syncwarp()", {nullptr, nullptr, "cuda.syncwarp()"}},
    {"atomicAdd", {nullptr, nullptr, "cuda.atomic.add"}},
};

Framework framework_in(const report::Stack& stack) {
  for (const report::SourceLocation& frame : stack) {
    const std::string_view package = report::python_package_of(frame.module);
    if (package == "torch") return Framework::kPyTorch;
    if (package == "cupy" || package == "cupy_backends") return Framework::kCuPy;
    if (package == "numba" || package == "numba_cuda") return Framework::kNumba;
  }
  return Framework::kUnknown;
}

bool is_users_python(const report::SourceLocation& frame) {
  return report::is_python_frame(frame) &&
         report::owner_of(frame, report::settings().library_paths) == report::Owner::kUser;
}

bool is_users_native_code(const report::SourceLocation& frame) {
  return frame.has_line() && !frame.module.empty() && !report::is_python_frame(frame) &&
         report::owner_of(frame, report::settings().library_paths) == report::Owner::kUser;
}

void note_python_line(report::Finding& finding, const report::SourceLocation& line) {
  const auto is_it = [&](const report::SourceLocation& place) {
    return place.file == line.file && place.line == line.line;
  };
  const auto tells_call = [&](const report::Note& note) { return note.stack.empty() && is_it(note.location); };
  if (is_it(finding.location) || std::ranges::any_of(finding.notes, tells_call)) return;
  // It follows the note on the native code that it calls, such as the launch.
  const auto callee = std::ranges::find_if(finding.notes, [&](const report::Note& note) {
    return note.stack.empty() && !note.location.module.empty() && std::ranges::count(finding.stack, note.location) != 0;
  });
  finding.notes.insert(callee == finding.notes.end() ? finding.notes.begin() : callee + 1,
                       {"Python called that here", line});
}

void translate(std::string& help, Framework framework) {
  for (const Translation& row : kTranslations) {
    const char* const words = row.in_framework[static_cast<size_t>(framework) - 1];
    if (!words) continue;
    const std::string_view replacement = words;
    for (size_t at = 0; (at = help.find(row.phrase, at)) != std::string::npos; at += replacement.size())
      help.replace(at, row.phrase.size(), replacement);
  }
}

}  // namespace

Framework framework_of(const report::Finding& finding) {
  Framework framework = framework_in(finding.stack);
  for (const report::Note& note : finding.notes)
    if (framework == Framework::kUnknown) framework = framework_in(note.stack);
  return framework;
}

void speak_python(report::Finding& finding) {
  if (std::ranges::none_of(finding.stack, report::is_python_frame)) return;
  if (const auto line = std::ranges::find_if(finding.stack, is_users_python); line != finding.stack.end())
    note_python_line(finding, *line);
  const Framework framework = framework_of(finding);
  if (framework == Framework::kUnknown) return;
  finding.typed_alternative.clear();
  if (std::ranges::none_of(finding.stack, is_users_native_code))
    translate(finding.help, framework);
  else if (framework == Framework::kPyTorch && finding.kind == report::Kind::kMissingSynchronization &&
           !finding.kernel.empty())
    finding.help =
        "an extension must launch in PyTorch's stream, `at::cuda::getCurrentCUDAStream()`; if it does, " + finding.help;
}

}  // namespace cuvet::check
