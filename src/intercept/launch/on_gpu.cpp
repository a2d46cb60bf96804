#include "intercept/launch/on_gpu.h"

#include <cuda_runtime_api.h>

#include "analysis/effects.h"
#include "check/kernels/launch_filter.h"
#include "check/order/order.h"
#include "gpu/launch/patch/patched.h"
#include "gpu/launch/timing.h"
#include "gpu/launch/unchecked.h"
#include "host/stack.h"
#include "intercept/entry.h"
#include "intercept/launch/watcher.h"
#include "intercept/loader/assertions.h"
#include "intercept/loader/undescribed.h"
#include "report/settings.h"
#include "report/unchecked.h"
#include "report/writer.h"

namespace cuvet::intercept {
namespace {

const gpu::Signature& signature_of(const LaunchRequest& request, DeviceKernel* kernel) {
  if (!kernel)
    return gpu::signature_of(
        request.api == check::Api::kDriver ? static_cast<CUfunction>(const_cast<void*>(request.function)) : nullptr);
  std::atomic<const gpu::Signature*>& known = kernel->on_gpu->signature;
  if (!known) known = &gpu::signature_of(original_function(*kernel));
  return *known;
}

std::shared_ptr<gpu::LoadedKernel> patch_if_asked(gpu::Context& context, const LaunchRequest& request,
                                                  const DeviceKernel* kernel, const gpu::Signature& signature) {
  if (report::settings().machine_code.empty()) return nullptr;
  return gpu::patch_kernel(
      context, kernel ? original_function(*kernel) : static_cast<CUfunction>(const_cast<void*>(request.function)),
      signature);
}

// Makes a launch of the program's own machine code.
int launch_as_it_is(gpu::Context* context, const LaunchRequest& request, DeviceKernel* kernel,
                    bool is_part_of_checked_call, report::Checks checks, absl::FunctionRef<int()> forward) {
  int status = 0;
  std::string_view name = kernel ? std::string_view(kernel->name) : "";
  if (context) {
    const gpu::Signature& signature = signature_of(request, kernel);
    name = signature.name;
    const auto timed_forward = [&] {
      gpu::TimedLaunch timed(name, request.stream);
      const int result = forward();
      if (result == 0) timed.confirm();
      return result;
    };
    check::UncheckedLaunch launch{.kernel = signature.name,
                                  .shape = {request.grid, request.block, static_cast<uint32_t>(request.shared_bytes)},
                                  .is_part_of_checked_call = is_part_of_checked_call};
    gpu::find_pointer_arguments(context->checker.state.allocations, signature, request.arguments, request.extra,
                                launch);
    if (routine_reach() == Reach::kArguments) record_given_memory(context->checker, launch, request.stream);
    if (const auto patched =
            checks == report::Checks::kNone ? nullptr : patch_if_asked(*context, request, kernel, signature)) {
      launch.is_patched = true;
      const gpu::PatchedLaunch alone[] = {{patched, &launch}};
      return gpu::launch_unchecked(*context, request.stream, launch,
                                   [&] { return gpu::launch_patched(*context, request.stream, alone, timed_forward); });
    }
    status = gpu::launch_unchecked(*context, request.stream, std::move(launch), timed_forward);
  } else {
    status = forward();
  }
  if (status == 0) report::count_unchecked_launch(name);
  return status;
}

void list_unknown_kernel(std::string_view name) {
  if (!name.empty()) return check::list_unchecked_kernel(name, "it was loaded in a way that cuvet does not see");
  report::unchecked(report::Omission::kKernel, "some kernels", "they were loaded in a way that cuvet does not see",
                    [] { return host::Stack::capture().location(); });
}

bool try_instrumented(gpu::Context& context, const std::shared_ptr<gpu::LoadedKernel>& instrumented,
                      const LaunchRequest& request) {
  CUlaunchAttribute cooperative{.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE, .value = {.cooperative = 1}};
  const bool by_own_call = request.cooperative && !request.attributes;
  const CUlaunchConfig config{request.grid.x,
                              request.grid.y,
                              request.grid.z,
                              request.block.x,
                              request.block.y,
                              request.block.z,
                              static_cast<unsigned>(request.shared_bytes),
                              request.stream,
                              by_own_call ? &cooperative : request.attributes,
                              by_own_call ? 1 : request.attribute_count};
  return request.shared_bytes <= UINT32_MAX &&
         gpu::launch_instrumented(context, instrumented, config, request.arguments, request.extra);
}

void put_in_order(check::Checker& checker, const LaunchRequest& request, gpu::LoadedKernel* instrumented,
                  bool is_captured) {
  std::shared_ptr<check::ForeseenLaunch> foreseen;
  if (instrumented && instrumented->forecaster && !is_captured && request.shared_bytes <= UINT32_MAX) {
    std::vector<std::byte> parameters(instrumented->kernel->parameter_bytes);
    if (gpu::gather_parameters(*instrumented->kernel, request.arguments, request.extra, parameters.data()))
      foreseen =
          gpu::foresee_launch(*instrumented, {request.grid, request.block, static_cast<uint32_t>(request.shared_bytes)},
                              std::move(parameters));
  }
  check::LaunchOrder& launches = checker.order->launches;
  if (foreseen)
    launches.add_foreseen_kernel(request.api, request.stream, foreseen);
  else
    launches.add_unseen_kernel(request.api, request.stream, instrumented ? instrumented->kernel : nullptr);
}

std::shared_ptr<gpu::LoadedKernel> instrumented_for_request(gpu::Context& context, DeviceKernel& kernel,
                                                            const LaunchRequest& request, bool captured,
                                                            report::Checks checks) {
  gpu::InstrumentationOptions options{
      .for_graph = captured,
      .block = captured || request.cooperative ? std::nullopt : std::optional(request.block),
      .dynamic_shared_bytes = static_cast<uint32_t>(request.shared_bytes),
      .trusts_tensor_maps = !captured,
      .checks = checks};
  std::shared_ptr<gpu::LoadedKernel> instrumented = instrumented_of(context, kernel, options);
  if (!instrumented || gpu::admits_tensor_maps(context, *instrumented, request.arguments, request.extra))
    return instrumented;
  options.trusts_tensor_maps = false;
  return instrumented_of(context, kernel, options);
}

// They are read once for each context, before anything can have written the variables that hold them. Only the
// runtime's own modules are followed that closely.
gpu::FunctionAddresses settle_function_addresses(const gpu::Context& context, DeviceCode& code,
                                                 const ptx::Module& module, const DeviceKernel& any_kernel) {
  const std::scoped_lock lock(code.mutex);
  const auto [known, is_first] = code.function_addresses.try_emplace(context.id);
  if (is_first && !analysis::functions_with_address_taken(module).empty())
    known->second =
        gpu::read_function_addresses(context, module, original_function(any_kernel), code.registered != nullptr);
  return known->second;
}

}  // namespace

bool kernels_run_on_gpu() { return report::settings().device == report::Device::kGpu; }

gpu::Context* current_gpu_context(check::Checker& checker, check::Api api) try {
  gpu::connect_driver(find_backend);
  watch_gpu_kernels();
  listen_for_assertions();
  if (gpu::Context* context = gpu::Context::current(checker); context || api != check::Api::kRuntime) return context;
  CUVET_BACKEND(cudaFree)(nullptr);  // sets up the device as the launch would, and fails as it would
  return gpu::Context::current(checker);
} catch (const gpu::Unchecked& reason) {
  report::unchecked(report::Omission::kKernel, "all kernels", reason.what());
  return nullptr;
}

CUfunction original_function(const DeviceKernel& kernel) {
  CUfunction function = nullptr;
  void* handle = const_cast<void*>(kernel.handle);
  if (kernel.kind == DeviceKernel::Handle::kFunction) return static_cast<CUfunction>(handle);
  if (kernel.kind == DeviceKernel::Handle::kKernel)
    return CUVET_BACKEND(cuKernelGetFunction)(&function, static_cast<CUkernel>(handle)) == CUDA_SUCCESS ? function
                                                                                                        : nullptr;
  return CUVET_BACKEND(cudaGetFuncBySymbol)(&function, handle) == cudaSuccess ? function : nullptr;
}

std::shared_ptr<DeviceKernel> adopt_kernel(const void* handle) {
  gpu::connect_driver(find_backend);
  void* const known = const_cast<void*>(handle);
  const gpu::Signature& signature = gpu::signature_of(static_cast<CUfunction>(known));
  if (signature.name.empty()) return nullptr;
  if (CUlibrary library = nullptr; signature.is_of_kernel) {
    CUVET_DRIVER(cuKernelGetLibrary)(&library, static_cast<CUkernel>(known));
    add_kernel(library, signature.name.c_str(), DeviceKernel::Handle::kKernel, handle);
  } else {
    CUmodule module = nullptr;
    CUVET_DRIVER(cuFuncLoad)(static_cast<CUfunction>(known));  // to enumerate it does not load it
    CUVET_DRIVER(cuFuncGetModule)(&module, static_cast<CUfunction>(known));
    add_kernel(module, signature.name.c_str(), DeviceKernel::Handle::kFunction, handle);
  }
  return find_kernel(handle);
}

std::shared_ptr<gpu::LoadedKernel> instrumented_of(gpu::Context& context, DeviceKernel& kernel,
                                                   const gpu::InstrumentationOptions& options) {
  std::call_once(kernel.made_cache, [&] { kernel.on_gpu = std::make_shared<gpu::KernelCache>(); });
  return kernel.on_gpu->instrumented_for(context, options, kernel.name, [&] {
    const DeviceCode::Parsed parsed = parse_code(*kernel.code, context.architecture);
    if (!parsed.module) throw gpu::Unchecked(parsed.why_unchecked);
    CUfunction original = original_function(kernel);
    if (!original) throw gpu::Unchecked("the driver cannot load it");
    return gpu::KernelSource{original, parsed.module, kernel.name,
                             settle_function_addresses(context, *kernel.code, *parsed.module, kernel)};
  });
}

void before_symbol_is_used(check::Checker& checker, const void* symbol) try {
  const std::shared_ptr<DeviceKernel> kernel = kernels_run_on_gpu() ? find_kernel_beside_symbol(symbol) : nullptr;
  gpu::Context* context = kernel ? current_gpu_context(checker, check::Api::kRuntime) : nullptr;
  if (const auto module = context ? parse_code(*kernel->code, context->architecture).module : nullptr)
    settle_function_addresses(*context, *kernel->code, *module, *kernel);
} catch (const gpu::Unchecked&) {  // NOLINT(bugprone-empty-catch): its kernels fail alike, and are listed then
}

// A captured launch goes into the graph as it is, and gets its instrumented kernel when that is instantiated.
int launch_on_gpu(check::Checker& checker, const LaunchRequest& request, DeviceKernel* kernel,
                  absl::FunctionRef<int()> forward) {
  gpu::Context* context = current_gpu_context(checker, request.api);
  const bool captured = context && gpu::is_being_captured(request.stream);
  const report::Checks checks =
      context && !captured ? check::count_toward_limits(kernel ? kernel->name : signature_of(request, nullptr).name)
                           : report::settings().checks;
  const std::shared_ptr<gpu::LoadedKernel> instrumented =
      context && kernel ? instrumented_for_request(*context, *kernel, request, captured, checks) : nullptr;
  put_in_order(checker, request, instrumented.get(), captured);
  if (captured) return forward();
  std::string why;
  try {
    if (instrumented && try_instrumented(*context, instrumented, request)) return 0;
  } catch (const gpu::Unchecked& reason) {
    why = reason.what();
  }
  const int status = launch_as_it_is(context, request, kernel, false, checks, forward);
  checker.state.initialization.assume_all_written();
  if (status == 0 && instrumented)
    check::list_unchecked_kernel(kernel->name,
                                 why.empty() ? "its arguments are not given as its PTX declares them" : why);
  if (status == 0 && !kernel) list_unknown_kernel(signature_of(request, nullptr).name);
  return status;
}

// Inside a described call, that call's entry point has recorded what the kernel may read and write.
int launch_for_library(check::Checker& checker, const LaunchRequest& request, bool is_inside_call,
                       absl::FunctionRef<int()> forward) {
  gpu::Context* context = current_gpu_context(checker, request.api);
  const bool is_captured = context && gpu::is_being_captured(request.stream);
  const bool is_described = is_inside_call && routine_reach() == Reach::kDescribed;
  if (!is_described && (routine_reach() != Reach::kArguments || !context || is_captured)) {
    checker.order->launches.add_unseen_kernel(request.api, request.stream, nullptr);
    checker.state.initialization.assume_all_written();
  }
  if (is_captured) return forward();
  const report::Checks checks =
      context ? check::count_toward_limits(signature_of(request, nullptr).name) : report::Checks::kNone;
  return launch_as_it_is(context, request, nullptr, is_described, checks, forward);
}

}  // namespace cuvet::intercept
