// Words the failure of a call that no rule explains.
#include "check/calls/statuses.h"

#include <fmt/core.h>

#include <algorithm>
#include <span>

#include "api/function.h"
#include "base/resources.h"
#include "check/calls/rules.h"
#include "report/settings.h"

namespace cuvet::check {
namespace {

struct Meaning {
  int status;
  const char* text;
  const char* help;
};

// The runtime's codes; the driver's of the same number mean the same.
constexpr Meaning kCudaMeanings[] = {
    {1, "an argument is outside the values that the call accepts",
     "compare each argument with the call's documentation"},
    {2, "there is not enough free memory",
     "ask for less, or free what is no longer needed; cudaMemGetInfo tells how much is free"},
    {3, "CUDA is not initialized in this process",
     "call cuInit before other driver calls; a child of fork cannot use CUDA if its parent has"},
    {9, "the launch asks for a grid, block or amount of shared memory that the device does not have",
     "check each dimension against cudaGetDeviceProperties, and that none is 0"},
    {12, "a pitch is smaller than the width, or larger than the device allows", "pitches and widths are in bytes"},
    {13, "the argument is not a __device__ or __constant__ variable",
     "pass the variable itself, not its address or its name in quotes"},
    {20, "the channel descriptor is not one that the device supports",
     "make it with cudaCreateChannelDesc<T>(), for 1, 2 or 4 components"},
    {21, "the direction is not one that this copy accepts",
     "pass the cudaMemcpyKind that matches the pointers, or cudaMemcpyDefault"},
    {35, "the driver is older than the runtime", "update the driver, or build with an older toolkit"},
    {98, "the function is not a kernel, or was not built for this device",
     "pass a __global__ function, and check the -arch flag"},
    {100, "there is no device", "check CUDA_VISIBLE_DEVICES and the driver"},
    {101, "there is no device with that number",
     "devices are numbered from 0 to one less than cudaGetDeviceCount gives"},
    {201, "the thread has no current context",
     "make one current with cuCtxCreate, or cuDevicePrimaryCtxRetain and cuCtxSetCurrent"},
    {209, "the program holds no code for this device",
     "build with an -arch or CMAKE_CUDA_ARCHITECTURES that covers it"},
    {215, "the device does not have that limit", ""},
    {217, "these devices cannot reach each other's memory",
     "ask cudaDeviceCanAccessPeer first, and copy with cudaMemcpyPeer if not"},
    {400, "a stream, event or other handle is not valid here",
     "check that it was created, has not been destroyed and belongs to the current device; both events of "
     "cudaEventElapsedTime must have been recorded, with timing"},
    {401, "the object is not in a state that allows this", "check the order of the calls that use it"},
    {500, "nothing has that name", "C++ names are mangled unless they are declared extern \"C\""},
    {700, "a kernel touched an invalid address, and the device is unusable from then on",
     "the cause is in earlier work, which cuvet may have listed as unchecked"},
    {701, "the launch needs more registers or shared memory than a block can have",
     "use fewer threads in a block, or __launch_bounds__"},
    {705, "peer access was not enabled", "call cudaDeviceEnablePeerAccess first"},
    {708, "the device is in use already, so its flags cannot change", "set the flags before any other call"},
    {709, "the context has been destroyed",
     "cudaDeviceReset and cuCtxDestroy end the life of everything in the context"},
    {710, "an assertion failed in a kernel, and the device is unusable from then on", ""},
    {712, "all or part of this memory is pinned already",
     "call cudaHostUnregister before registering it again, or register it once"},
    {713, "this memory is not registered", "pass the same pointer that cudaHostRegister was given, once"},
    {716, "a kernel made a misaligned access, and the device is unusable from then on", ""},
    {719, "a kernel failed, and the device is unusable from then on", ""},
    {720, "a cooperative launch has more blocks than can run at once",
     "size the grid with cudaOccupancyMaxActiveBlocksPerMultiprocessor"},
    {800, "the call is not permitted here", "a stream callback or host function must make no CUDA call"},
    {801, "this device or system does not support the operation", ""},
    {900, "the call is not allowed while a stream is being captured",
     "move it before cudaStreamBeginCapture or after cudaStreamEndCapture"},
    {901, "an earlier failure has invalidated the capture",
     "end the capture, and mend the first call that failed in it"},
    {904, "a stream that joined the capture was not joined back",
     "make the first stream wait for an event of each other one before cudaStreamEndCapture"},
    {906, "the legacy stream was used while a blocking stream is being captured",
     "pass the captured stream to every call, or create it with cudaStreamNonBlocking"},
};

constexpr Meaning kCublasMeanings[] = {
    {1, "the handle is not a live one, or the library could not start", "call cublasCreate or cublasInit first"},
    {3, "cuBLAS could not allocate memory", "free device memory that is no longer needed"},
    {7, "an argument is outside the values that the routine accepts",
     "compare each size, increment and mode with the routine's documentation"},
    {8, "the device lacks a feature that the routine needs", ""},
    {11, "a transfer between host and device failed",
     "check the pointers, and whether earlier work on the device failed"},
    {13, "the routine's kernel could not run", "earlier work on the device may have failed"},
    {14, "an operation inside cuBLAS failed", "earlier work on the device may have failed"},
    {15, "cuBLAS does not support this combination of types, layouts and alignments",
     "see the routine's table of supported types"},
};

// After one of these every later call fails alike.
bool is_sticky(Api api, int status) {
  using namespace api::status;
  if (!api::is_runtime_or_driver(api)) return std::ranges::count(api::library(api).after_fault, status) != 0;
  return status == kIllegalAddress || status == kLaunchTimeout || status == kAssert ||
         (status >= kHardwareStackError && status <= kLaunchFailure) || status == kStreamCaptureInvalidated;
}

const Meaning* meaning_of(Api api, int status) {
  if (!api::is_runtime_or_driver(api) && api != Api::kCublas) return nullptr;
  const std::span<const Meaning> meanings =
      api::is_runtime_or_driver(api) ? std::span<const Meaning>(kCudaMeanings) : kCublasMeanings;
  const auto found = std::ranges::find(meanings, status, &Meaning::status);
  return found == meanings.end() ? nullptr : &*found;
}

}  // namespace

int invalid_value_status(Api api) { return api::library(api).invalid_value; }

void report_failure(Checker& checker, const char* name, Api api, int status, std::string_view detail,
                    const std::vector<report::Note>& notes, std::string_view known_help) {
  if (api::is_runtime_or_driver(api) && status == api::status::kUnloading) {
    checker.state.late_call_stack = host::Stack::capture();
    checker.state.late_call = name;
  }
  if (api::is_answer(name, api, status)) return;
  BackEnd& back_end = checker.back_end;
  std::atomic<bool>& has_warned = checker.state.has_warned_of_failure;
  const bool sticky = is_sticky(api, status);
  const bool capture_invalidated = api::is_runtime_or_driver(api) && status == api::status::kStreamCaptureInvalidated;
  if (sticky) back_end.collect_violations(status);
  if (sticky && (report::has_reported_error() || (capture_invalidated && has_warned))) return;
  has_warned = true;
  const auto word = [&] {
    const BackEnd::StatusText text = back_end.explain(api, status);
    const Meaning* meaning = meaning_of(api, status);
    const std::string why = meaning ? meaning->text : text.meaning;
    std::string help = meaning && *meaning->help ? meaning->help : "check the status that this call returns";
    if (api::is_runtime_or_driver(api) && status == kOutOfMemoryStatus && back_end.capabilities().has_adjustable_memory)
      help += "; --device-memory sets how much the CPU device has";
    if (api::is_runtime_or_driver(api) && status == kOutOfMemoryStatus)
      if (const std::string limits = base::describe_memory_limits(); !limits.empty())
        help += "; the process runs under " + limits + ", so a higher limit may help";
    if (!known_help.empty()) help = known_help;
    return report::Finding{
        .severity = report::Severity::kWarning,
        .message = fmt::format("{}{} failed with {}{}{}", name, detail, text.name, why.empty() ? "" : ": ", why),
        .help = help,
        .notes = notes};
  };
  constexpr report::Kind kKind = report::Kind::kApiError;
  raise({.kind = kKind, .cause = sticky ? std::optional(report::site(kKind)) : std::nullopt, .word = word});
}

void report_late_call(State& state, std::string_view end) {
  const char* call = state.late_call.exchange(nullptr);
  if (!call) return;
  report::Finding finding{
      .kind = report::Kind::kApiError,
      .severity = report::Severity::kWarning,
      .message = fmt::format("{} failed because CUDA had already shut down, and the program then {}", call, end),
      .help = "release the object's CUDA resources before `main` returns, or accept cudaErrorCudartUnloading here",
      .notes = {{"CUDA shuts down before the destructors of the globals that were constructed before its first call"}},
      .label = "this runs after `main`"};
  const host::Stack stack = state.late_call_stack;
  stack.locate(finding);
  if (const report::Stack frames = stack.user_frames(); frames.size() > 1)
    finding.notes.insert(finding.notes.begin(), {fmt::format("`{}` calls it here", frames[1].function), frames[1]});
  report::add(finding);
}

}  // namespace cuvet::check
