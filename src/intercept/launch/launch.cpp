// The entry points that launch kernels.
//
// The CPU device checks a kernel itself and reports to the monitor. On a GPU the instrumented kernel runs in its place.
#include "intercept/launch/launch.h"

#include <cuda_runtime_api.h>

#include <cstring>
#include <span>
#include <vector>

#include "check/calls/statuses.h"
#include "check/kernels/arguments.h"
#include "check/kernels/launch.h"
#include "check/order/order.h"
#include "check/state/handles.h"
#include "host/call_scope.h"
#include "host/trail.h"
#include "intercept/cuda/entry_point.h"
#include "intercept/launch/on_gpu.h"
#include "report/settings.h"

namespace cuvet::intercept {
namespace {

// The runtime passes the program's launch on to the driver, where it must not be recorded again.
[[gnu::tls_model("initial-exec")]] constinit thread_local bool is_in_programs_launch = false;

check::LaunchAttributes order_attributes_of(const LaunchRequest& request) {
  check::LaunchAttributes found{.arguments = request.arguments};
  for (const CUlaunchAttribute& one : std::span(request.attributes, request.attributes ? request.attribute_count : 0)) {
    if (one.id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)
      found.overlaps_previous = one.value.programmaticStreamSerializationAllowed != 0;
    if (one.id == CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT)
      found.launch_completion_event = one.value.launchCompletionEvent.event;
    if (one.id != CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT) continue;
    found.programmatic_event = one.value.programmaticEvent.event;
    found.triggers_at_block_start = one.value.programmaticEvent.triggerAtBlockStart != 0;
  }
  return found;
}

}  // namespace

device::Monitor* cpu_monitor() {
  static device::Monitor& monitor = check::make_monitor(checker);
  return &monitor;
}

namespace {

struct ParameterPlace {
  size_t offset = 0, size_bytes = 0;
};

// Empty if the driver is too old to tell.
std::vector<ParameterPlace> parameters_of(const DeviceKernel& kernel) {
  using GetInfo = CUresult(const void*, size_t, size_t*, size_t*);
  const bool is_library_kernel = kernel.kind == DeviceKernel::Handle::kKernel;
  auto* const get_info =
      reinterpret_cast<GetInfo*>(find_backend(is_library_kernel ? "cuKernelGetParamInfo" : "cuFuncGetParamInfo"));
  const void* handle = is_library_kernel ? kernel.handle : original_function(kernel);
  std::vector<ParameterPlace> places;
  for (ParameterPlace next;
       get_info && handle && get_info(handle, places.size(), &next.offset, &next.size_bytes) == CUDA_SUCCESS;)
    places.push_back(next);
  return places;
}

// By the time that the graph is launched, a pool has taken back the parts that the arguments point at.
void remember_captured_parts(check::State& state, const LaunchRequest& request, const DeviceKernel& kernel) {
  const std::vector<ParameterPlace> places = parameters_of(kernel);
  if (places.empty()) return;
  std::vector<std::byte> block(places.back().offset + places.back().size_bytes);
  for (size_t i = 0; request.arguments && i < places.size(); ++i)
    std::memcpy(&block[places[i].offset], request.arguments[i], places[i].size_bytes);
  for (void** extra = request.extra; !request.arguments && extra && extra[0] != CU_LAUNCH_PARAM_END; extra += 2)
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER) std::memcpy(block.data(), extra[1], block.size());
  state.graph_parts.add_launch(kernel.name, block);
}

bool admit_arguments(check::Checker& checker, const LaunchRequest& request, DeviceKernel& kernel) {
  if (!request.arguments || request.is_from_nvcc) return true;
  std::call_once(kernel.counted_parameters, [&] { kernel.parameter_count = parameters_of(kernel).size(); });
  if (kernel.parameter_count == 0 ||
      check::admit_argument_list(checker.state, kernel.name, kernel.parameter_count, request.arguments))
    return true;
  checker.state.has_refused_a_call = true;
  checker.state.initialization.assume_all_written();
  if (request.api == check::Api::kRuntime) checker.back_end.leave_invalid_value_error();
  return false;
}

}  // namespace

int launch(check::Checker& checker, const LaunchRequest& request, absl::FunctionRef<int()> forward) {
  if (!checker.admit_handle(request.name, check::Handles::Kind::kStream, request.stream)) {
    checker.state.initialization.assume_all_written();
    return check::kInvalidHandleStatus;
  }
  checker.state.holders.name_new_allocations();
  checker.state.quarantine.note_work();
  std::shared_ptr<DeviceKernel> kernel = find_kernel(request.function);
  if (!kernel && request.api == check::Api::kDriver && kernels_run_on_gpu()) kernel = adopt_kernel(request.function);
  if (kernel && !admit_arguments(checker, request, *kernel)) return check::invalid_value_status(request.api);
  if (kernel && !kernel->code->symbols.empty()) adopt_symbols(checker, *kernel->code);
  is_in_programs_launch = true;
  const check::LaunchOrder::Scope in_order(checker.order->launches, request.api, request.stream,
                                           order_attributes_of(request));
  const int status = kernels_run_on_gpu() ? launch_on_gpu(checker, request, kernel.get(), forward) : forward();
  is_in_programs_launch = false;
  if (status == 0 && kernel && checker.state.graph_parts.is_capturing() && checker.state.allocations.has_had_parts() &&
      checker.back_end.is_capturing(request.stream))
    remember_captured_parts(checker.state, request, *kernel);
  if (status == 0) return 0;
  report_failed_launch(checker, request, kernel.get(), status);
  checker.state.initialization.assume_all_written();
  return status;
}

namespace {

static_assert(sizeof(cudaLaunchAttribute) == sizeof(CUlaunchAttribute));

device::Dim3 extent_of(dim3 shape) { return {shape.x, shape.y, shape.z}; }

// A copy of a launch's configuration, for the one call that it is made for, with the default stream filled in.
template <class Config>
class WithDefaultStream {
 public:
  WithDefaultStream(const Config*& config, CUstream Config::* stream, CUstream default_stream) {
    if (!default_stream || !config) return;
    copy_ = *config;
    copy_.*stream = or_default(copy_.*stream, default_stream);
    config = &copy_;
  }

 private:
  Config copy_;
};

bool is_librarys_launch(const LaunchRequest& request) {
  return request.api == check::Api::kDriver && !is_in_programs_launch && kernels_run_on_gpu() &&
         report::settings().checks != report::Checks::kNone;
}

// Inside another call the stack is deeper than the one that its entry point has walked, so neither may use the other's.
int enter_librarys_launch(const Entry& entry, const LaunchRequest& request, const void* caller_sp,
                          absl::FunctionRef<int()> forward) {
  host::reuse_walks(true);
  host::recall_stack(caller_sp);
  const int status = launch_for_library(entry.checker(), request, !entry.outermost(), forward);
  host::reuse_walks(true);
  return status;
}

template <class Forward>
[[gnu::always_inline]] inline auto enter_launch(const LaunchRequest& request, const Forward& forward) {
  const Entry entry(request.api == check::Api::kDriver ? &CUVET_ROW(cuLaunchKernel) : &CUVET_ROW(cudaLaunchKernel));
  if (!entry.checked()) {
    if (!is_librarys_launch(request)) return forward();
    return static_cast<decltype(forward())>(enter_librarys_launch(entry, request, __builtin_dwarf_cfa(), forward));
  }
  host::recall_stack(__builtin_dwarf_cfa());
  return static_cast<decltype(forward())>(launch(entry.checker(), request, forward));
}

CUlaunchAttribute* attributes_of(const cudaLaunchConfig_t& config) {
  return reinterpret_cast<CUlaunchAttribute*>(config.attrs);
}

bool asks_for_cooperation(const CUlaunchAttribute* attributes, unsigned count) {
  return attributes && std::any_of(attributes, attributes + count, [](const CUlaunchAttribute& attribute) {
           return attribute.id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE && attribute.value.cooperative;
         });
}

}  // namespace
}  // namespace cuvet::intercept

// `preamble` names the default stream where the program has left it out, so the back end's plain function serves every
// form. The last argument makes the launch with `forward`.
#define CUVET_LAUNCH_FORM(suffix, name, parameters, arguments, preamble, ...) \
  CUVET_EXPORT auto name##suffix parameters->decltype(::name arguments) {     \
    auto* const default_stream = CUVET_DEFAULT_STREAM(suffix);                \
    preamble;                                                                 \
    const auto forward = [&] { return CUVET_BACKEND(name) arguments; };       \
    return __VA_ARGS__;                                                       \
  }

// The last arguments are the members of a LaunchRequest.
#define CUVET_LAUNCH(name, parameters, arguments, ...)                                                               \
  CUVET_FORMS_OF_##name(CUVET_LAUNCH_FORM, name, parameters, arguments, stream = or_default(stream, default_stream), \
                        enter_launch({__VA_ARGS__}, forward))
#define CUVET_LAUNCH_WITH_CONFIG(name, stream_member, parameters, arguments, ...)      \
  CUVET_FORMS_OF_##name(CUVET_LAUNCH_FORM, name, parameters, arguments,                \
                        WithDefaultStream copy(config, stream_member, default_stream), \
                        config ? enter_launch({__VA_ARGS__}, forward) : forward())

using cuvet::check::Api;
using namespace cuvet::intercept;

// Only the code that nvcc generates declares it.
CUVET_EXPORT cudaError_t __cudaLaunchKernel(cudaKernel_t, dim3, dim3, void**, size_t, cudaStream_t);

CUVET_LAUNCH(__cudaLaunchKernel,
             (cudaKernel_t kernel, dim3 grid, dim3 block, void** arguments, size_t shared_bytes, cudaStream_t stream),
             (kernel, grid, block, arguments, shared_bytes, stream), .name = "the kernel launch", .api = Api::kRuntime,
             .function = kernel, .grid = extent_of(grid), .block = extent_of(block), .shared_bytes = shared_bytes,
             .stream = stream, .arguments = arguments, .is_from_nvcc = true)

CUVET_LAUNCH(cudaLaunchKernel,
             (const void* function, dim3 grid, dim3 block, void** arguments, size_t shared_bytes, cudaStream_t stream),
             (function, grid, block, arguments, shared_bytes, stream), "the kernel launch", Api::kRuntime, function,
             extent_of(grid), extent_of(block), shared_bytes, stream, arguments)

CUVET_LAUNCH(cudaLaunchCooperativeKernel,
             (const void* function, dim3 grid, dim3 block, void** arguments, size_t shared_bytes, cudaStream_t stream),
             (function, grid, block, arguments, shared_bytes, stream), .name = "cudaLaunchCooperativeKernel",
             .api = Api::kRuntime, .function = function, .grid = extent_of(grid), .block = extent_of(block),
             .shared_bytes = shared_bytes, .stream = stream, .arguments = arguments, .cooperative = true)

CUVET_LAUNCH_WITH_CONFIG(cudaLaunchKernelExC, &cudaLaunchConfig_t::stream,
                         (const cudaLaunchConfig_t* config, const void* function, void** arguments),
                         (config, function, arguments), "cudaLaunchKernelEx", Api::kRuntime, function,
                         extent_of(config->gridDim), extent_of(config->blockDim), config->dynamicSmemBytes,
                         config->stream, arguments, nullptr, attributes_of(*config), config->numAttrs,
                         asks_for_cooperation(attributes_of(*config), config->numAttrs))

CUVET_LAUNCH(cuLaunchKernel,
             (CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
              unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream, void** arguments,
              void** extra),
             (function, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes, stream, arguments, extra),
             "cuLaunchKernel", Api::kDriver, function, cuvet::device::Dim3{grid_x, grid_y, grid_z},
             cuvet::device::Dim3{block_x, block_y, block_z}, shared_bytes, stream, arguments, extra)

CUVET_LAUNCH(cuLaunchCooperativeKernel,
             (CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
              unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream, void** arguments),
             (function, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes, stream, arguments),
             .name = "cuLaunchCooperativeKernel", .api = Api::kDriver, .function = function,
             .grid = cuvet::device::Dim3{grid_x, grid_y, grid_z},
             .block = cuvet::device::Dim3{block_x, block_y, block_z}, .shared_bytes = shared_bytes, .stream = stream,
             .arguments = arguments, .cooperative = true)

CUVET_LAUNCH_WITH_CONFIG(cuLaunchKernelEx, &CUlaunchConfig::hStream,
                         (const CUlaunchConfig* config, CUfunction function, void** arguments, void** extra),
                         (config, function, arguments, extra), "cuLaunchKernelEx", Api::kDriver, function,
                         cuvet::device::Dim3{config->gridDimX, config->gridDimY, config->gridDimZ},
                         cuvet::device::Dim3{config->blockDimX, config->blockDimY, config->blockDimZ},
                         config->sharedMemBytes, config->hStream, arguments, extra, config->attrs, config->numAttrs,
                         asks_for_cooperation(config->attrs, config->numAttrs))
