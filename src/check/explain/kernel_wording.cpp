#include "check/explain/kernel_wording.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "analysis/sites.h"
#include "host/kernel_source/strings.h"
#include "host/python/source_text.h"
#include "report/demangle.h"

namespace cuvet::check {
namespace {

using analysis::Kernel;
using device::Dim3;

// Leaves out the dimensions in which `extent` is 1.
std::string dimension_words(const Dim3& value, const Dim3& extent) {
  if (extent.z != 1) return fmt::format("({}, {}, {})", value.x, value.y, value.z);
  return extent.y != 1 ? fmt::format("({}, {})", value.x, value.y) : fmt::format("{}", value.x);
}

// Appends the frames of one `.loc` and its `inlined_at` chain, which ends in `function`.
void append_frames(const ptx::Module& module, uint32_t location, uint32_t function, report::Stack& frames) {
  const std::string& outermost = module.functions[function].name;
  if (location == ptx::kNone) frames.push_back({.function = function_name(outermost)});
  while (location != ptx::kNone) {
    const ptx::Location& place = module.locations[location];
    const std::string file = std::filesystem::path(module.files[place.file]).lexically_normal();
    frames.push_back({.file = host::file_of_kernel_source(file, function_name(outermost)),
                      .line = static_cast<int>(place.line),
                      .column = static_cast<int>(place.column),
                      .function = function_name(place.function.empty() ? outermost : place.function)});
    host::python::trace_to_string(frames.back());
    location = place.inlined_at;
  }
}

report::Stack frames_of(const Kernel& kernel, uint32_t function, analysis::SourcePosition position) {
  report::Stack frames;
  uint32_t location = position.location;
  for (uint32_t index = position.inlined_call; index != ptx::kNone; index = kernel.inlined_calls[index].outer) {
    append_frames(*kernel.module, location, kernel.inlined_calls[index].callee, frames);
    location = kernel.inlined_calls[index].location;
  }
  append_frames(*kernel.module, location, function, frames);
  return frames;
}

bool is_users_line(const report::SourceLocation& frame) { return frame.has_line() && host::is_user_file(frame.file); }

bool is_no_system_line(const report::SourceLocation& frame) {
  return frame.has_line() && host::owner_of_file(frame.file) != report::Owner::kSystem;
}

// The first line that has code of the function which `frame` is in.
int first_line_of(const ptx::Module& module, const report::SourceLocation& frame) {
  int first = frame.line;
  std::string_view tried;
  for (const ptx::Location& place : module.locations)
    if (place.line > 0 && static_cast<int>(place.line) < first && !place.function.empty() && place.function != tried) {
      if (function_name(place.function) != frame.function)
        tried = place.function;
      else if (std::filesystem::path(module.files[place.file]).lexically_normal() == frame.file)
        first = static_cast<int>(place.line);
    }
  return first;
}

// "the lambda at heat.cu:12", for the user's function that a library's kernel calls. Empty in the user's own kernel.
std::string functor_words(const Kernel& kernel, const report::Stack& frames) {
  constexpr std::string_view kCallOperator = "::operator()";
  const auto outermost = std::ranges::find_if(frames.rbegin(), frames.rend(), is_users_line);
  // The frames of a call that was not inlined end before the kernel's.
  const bool is_librarys = outermost != frames.rbegin() || report::is_in_template_library(kernel.entry_function().name);
  if (outermost == frames.rend() || !is_librarys || outermost->function == function_name(kernel.entry_function().name))
    return {};
  const std::string name = report::short_name(outermost->function);
  const std::string place = fmt::format("{}:{}", std::filesystem::path(outermost->file).filename().string(),
                                        first_line_of(*kernel.module, *outermost));
  if (name.starts_with("a lambda")) return "the lambda at " + place;
  const size_t call = name.find(kCallOperator);
  return call == name.npos ? "" : fmt::format("the functor `{}` at {}", name.substr(0, call), place);
}

// The outer callers are left to the stack, where each takes one line.
void note_callers(report::Finding& finding, report::Stack::const_iterator callee) {
  constexpr int kMostCallerNotes = 2;
  int noted = 0;
  for (auto caller = callee + 1; caller != finding.stack.cend() && noted < kMostCallerNotes; ++caller) {
    if (!is_users_line(*caller)) continue;
    const std::string name = report::short_name((caller - 1)->function);
    finding.notes.push_back(
        {(name.starts_with("a lambda") ? "the lambda" : '`' + name + '`') + " was called here", *caller});
    ++noted;
  }
}

}  // namespace

std::string function_name(std::string_view mangled) { return report::kernel_name(mangled); }

std::string variable_name(std::string_view mangled) { return report::qualified_variable_name(mangled); }

bool is_in_library_algorithm(const Kernel& kernel, uint32_t site) {
  const std::string& name = kernel.entry_function().name;
  return report::is_cub_or_thrust(name) && !device_location(kernel, site).has_line();
}

std::string kernel_words(const Kernel& kernel) {
  return fmt::format("`{}`", report::short_name(function_name(kernel.entry_function().name)));
}

size_t argument_number(const Kernel& kernel, uint32_t offset) {
  return std::ranges::upper_bound(kernel.parameter_offsets, offset) - kernel.parameter_offsets.begin();
}

std::string thread_words(const device::ThreadId& who, const device::LaunchShape& shape) {
  return fmt::format("thread {} of block {}", dimension_words(who.thread, shape.block),
                     dimension_words(who.block, shape.grid));
}

std::string shape_words(const device::LaunchShape& shape) {
  return fmt::format("<<<{}, {}{}>>>", dimension_words(shape.grid, shape.grid),
                     dimension_words(shape.block, shape.block),
                     shape.dynamic_shared_bytes ? fmt::format(", {}", shape.dynamic_shared_bytes) : "");
}

report::Stack device_frames(const Kernel& kernel, uint32_t site, uint32_t location) {
  if (site >= kernel.sites.size()) return frames_of(kernel, kernel.entry, {.location = location});
  const uint32_t function = kernel.sites[site].function;
  report::Stack frames = frames_of(kernel, function, analysis::position_of(kernel, site));
  if (!kernel.module->debug || std::ranges::any_of(frames, is_users_line)) return frames;
  // Under -G a function that the compiler inlined has no `inlined_at`: its caller is the line that ran before.
  analysis::visit_earlier_positions(kernel, site, [&](analysis::SourcePosition position) {
    const report::SourceLocation caller = frames_of(kernel, function, position).back();
    if (!is_users_line(caller)) return true;
    frames.push_back(caller);
    return false;
  });
  return frames;
}

report::SourceLocation device_location(const Kernel& kernel, uint32_t site, uint32_t location) {
  const report::Stack frames = device_frames(kernel, site, location);
  auto found = std::ranges::find_if(frames, is_users_line);
  if (found == frames.end()) found = std::ranges::find_if(frames, is_no_system_line);
  return found == frames.end() ? report::SourceLocation() : *found;
}

void locate_in_kernel(report::Finding& finding, const KernelLaunch& launch, uint32_t site, uint32_t location) {
  const Kernel& kernel = *launch.kernel;
  const report::SourceLocation launched_at = launch.stack.location();
  finding.stack = device_frames(kernel, site, location);
  finding.kernel = function_name(kernel.entry_function().name);
  const std::string subject = "kernel " + kernel_words(kernel);
  const std::string name = launch.label ? fmt::format("`{}`", launch.label) : kernel_words(kernel);
  if (const size_t at = finding.message.find(subject); at != subject.npos && launch.label)
    finding.message.replace(at, subject.size(), "kernel " + name);
  if (const auto users = std::ranges::find_if(finding.stack, is_users_line); users != finding.stack.end()) {
    finding.location = *users;
    note_callers(finding, users);
    const std::string functor = functor_words(kernel, finding.stack);
    if (const size_t at = finding.message.find(subject); at != subject.npos && !functor.empty())
      finding.message.replace(at, subject.size(), functor);
  } else {
    const report::SourceLocation in_library = device_location(kernel, site, location);
    finding.location = in_library.known() && !is_users_line(launched_at) ? in_library : launched_at;
    if (in_library.known() && finding.location != in_library)
      finding.notes.push_back({"it happens in this line of the library", in_library});
  }
  finding.notes.push_back({fmt::format("{} was launched here, with {}", name, shape_words(launch.shape)), launched_at});
  if (kernel.module->locations.empty() && !launch.stack.is_from_python_package())
    finding.notes.push_back(
        {"the kernel has no line information: build it with -lineinfo to see the line inside it", {}});
  const report::Stack on_host = launch.stack.frames();
  // nvcc's wrapper, which bears the kernel's name and line, is left out.
  const auto launcher = std::ranges::find(on_host, launch.stack.call_site());
  finding.stack.insert(finding.stack.end(), launcher == on_host.end() ? on_host.begin() : launcher, on_host.end());
}

}  // namespace cuvet::check
