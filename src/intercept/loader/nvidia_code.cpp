#include "intercept/loader/nvidia_code.h"

#include <fmt/core.h>

#include <algorithm>
#include <initializer_list>

#include "api/rows.h"
#include "check/calls/checker.h"
#include "gpu/launch/context.h"
#include "host/unwind.h"
#include "intercept/entry.h"
#include "intercept/libs/mpi/library.h"
#include "intercept/loader/undescribed.h"
#include "intercept/root.h"

// The linker defines these, at the start of libcuvet.so and at the end of its code.
extern "C" [[gnu::visibility("hidden")]] const char __ehdr_start[], _etext[];

namespace cuvet::intercept {
namespace {

using Role = NvidiaModule::Role;

constinit std::atomic<const std::vector<const NvidiaModule*>*> nvidia_modules = nullptr;  // by address

bool has_prefix(std::string_view name, std::initializer_list<std::string_view> prefixes) {
  return std::ranges::any_of(prefixes, [&](std::string_view prefix) { return name.starts_with(prefix); });
}

// With these a library makes or drops something of its own, which the checker has no record of.
constexpr const api::Function* kOwnResources[] = {&CUVET_ROW(__cudaGetKernel),
                                                  &CUVET_ROW(__cudaRegisterFatBinary),
                                                  &CUVET_ROW(__cudaRegisterFunction),
                                                  &CUVET_ROW(__cudaRegisterManagedVar),
                                                  &CUVET_ROW(__cudaRegisterVar),
                                                  &CUVET_ROW(__cudaUnregisterFatBinary),
                                                  &CUVET_ROW(cuDevicePrimaryCtxRelease),
                                                  &CUVET_ROW(cuDevicePrimaryCtxRelease_v2),
                                                  &CUVET_ROW(cuEventCreate),
                                                  &CUVET_ROW(cuEventDestroy),
                                                  &CUVET_ROW(cuEventDestroy_v2),
                                                  &CUVET_ROW(cuGetExportTable),
                                                  &CUVET_ROW(cuKernelGetFunction),
                                                  &CUVET_ROW(cuLibraryGetKernel),
                                                  &CUVET_ROW(cuLibraryGetModule),
                                                  &CUVET_ROW(cuLibraryLoadData),
                                                  &CUVET_ROW(cuLibraryLoadFromFile),
                                                  &CUVET_ROW(cuLibraryUnload),
                                                  &CUVET_ROW(cuMemAddressFree),
                                                  &CUVET_ROW(cuMemAddressReserve),
                                                  &CUVET_ROW(cuMemAllocHost_v2),
                                                  &CUVET_ROW(cuMemAllocManaged),
                                                  &CUVET_ROW(cuMemAllocPitch_v2),
                                                  &CUVET_ROW(cuMemAlloc_v2),
                                                  &CUVET_ROW(cuMemCreate),
                                                  &CUVET_ROW(cuMemGetAddressRange_v2),
                                                  &CUVET_ROW(cuMemGetInfo_v2),
                                                  &CUVET_ROW(cuMemHostAlloc),
                                                  &CUVET_ROW(cuMemSetAccess),
                                                  &CUVET_ROW(cuModuleGetFunction),
                                                  &CUVET_ROW(cuModuleLoad),
                                                  &CUVET_ROW(cuModuleLoadData),
                                                  &CUVET_ROW(cuModuleLoadDataEx),
                                                  &CUVET_ROW(cuModuleLoadFatBinary),
                                                  &CUVET_ROW(cuModuleUnload),
                                                  &CUVET_ROW(cuStreamCreate),
                                                  &CUVET_ROW(cuStreamCreateWithPriority),
                                                  &CUVET_ROW(cuStreamDestroy),
                                                  &CUVET_ROW(cuStreamDestroy_v2),
                                                  &CUVET_ROW(cudaDriverGetVersion),
                                                  &CUVET_ROW(cudaGetDeviceCount),
                                                  &CUVET_ROW(cudaRuntimeGetVersion)};

bool is_one_of(const api::Function* function, std::initializer_list<const api::Function*> rows) {
  return std::ranges::find(rows, function) != rows.end();
}

void list_library_call(const NvidiaModule& module) {
  if (report::UncheckedCount* calls = module.calls.load(std::memory_order_relaxed)) {
    calls->fetch_add(1, std::memory_order_relaxed);
    return;
  }
  module.calls = &report::unchecked(
      report::Omission::kLibrary, fmt::format("calls of {}", module.title),
      fmt::format(
          "cuvet checks neither their arguments nor their kernels, which may have written any allocation that {}",
          module.passes_its_pointers ? "they were given" : "existed"));
}

// A call of the runtime or of another library shows at the driver, during the call.
void follow_library_call(const api::Function* function) {
  follow_routine(Reach::kArguments);
  begin_driver_call(function);
}

void record_library_call(const NvidiaModule& module, const api::Function* function) {
  if (module.role == Role::kMpi && mpi::is_inside) return;
  if (function ? !concerns_program(*function) : !existing_checker()) return;
  if (is_one_of(function, {&CUVET_ROW(cuGetProcAddress), &CUVET_ROW(cuGetProcAddress_v2)})) return;
  // The entry point records a launch itself.
  const bool is_launch = function == &CUVET_ROW(cuLaunchKernel);
  if (is_launch || module.role != Role::kRuntime) list_library_call(module);
  check::State& state = checker().state;
  if (module.role != Role::kRuntime) state.handles.expect_unknown();
  if (module.role == Role::kOpaque && !state.unseen_code) checker().note_unseen_code(module.title);
  if (is_one_of(function, {&CUVET_ROW(cuCtxEnablePeerAccess), &CUVET_ROW(cudaDeviceEnablePeerAccess)}))
    for (auto& peers : state.peers) peers = ~uint64_t{0};
  else if (is_one_of(function, {&CUVET_ROW(cuMemHostRegister_v2), &CUVET_ROW(cudaHostRegister)}))
    gpu::note_unseen_host_registration();
  else if (module.passes_its_pointers)
    follow_library_call(function);
  else if (!is_launch)
    record_unknown_work(checker(), function);
}

}  // namespace

std::optional<Role> role_of_module(std::string_view file_name, std::string_view soname) {
  if (has_prefix(file_name, {"libcuvet", "libcuda.so", "libnvidia-", "libnvrtc", "libnvJitLink", "libnvvm", "libcupti",
                             "libcudadebugger", "libnvToolsExt", "libnvperf", "libsanitizer-", "libToolsInjection",
                             "libInterceptorInjection", "libTreeLauncher", "libcuda-injection"}))
    return Role::kTool;
  if (has_prefix(file_name, {"libmpi.so", "libmpich.so", "libmpi_abi.so", "libopen-pal.so", "libmca_common_cuda.so",
                             "mca_", "libucp.so", "libuct", "libucm", "libucc.so", "libucc_", "libfabric.so"}))
    return Role::kMpi;
  // A program's own library may have a name such as libcublas_helpers.so, but hardly a version after it.
  if (soname.find(".so.") == std::string_view::npos) return std::nullopt;
  if (soname.starts_with("libcudart")) return Role::kRuntime;
  if (has_prefix(soname, {"libcufile", "libnvshmem", "libnvoptix", "libnvcuvid", "libnvjpeg"})) return Role::kOpaque;
  if (api::is_library_file(soname) ||
      has_prefix(soname, {"libnpp", "libnvinfer", "libnvcomp", "libcudss", "libcustatevec"}))
    return Role::kLibrary;
  return std::nullopt;
}

std::string title_of_module(std::string_view file_name) {
  for (const api::Library& library : api::kLibraries)
    if (!api::is_runtime_or_driver(library.api) && file_name.starts_with(fmt::format("lib{}", library.stem)))
      return std::string(library.title);
  return std::string(file_name);
}

// NCCL, NPP and others have kernels that find pointers in memory, where they got out of sight.
bool passes_pointers_to_kernels(std::string_view file_name) {
  return has_prefix(file_name,
                    {"libcublas", "libcudnn", "libcufft.", "libcurand", "libcusolver.", "libcusparse", "libcutensor."});
}

// Another thread may still be reading the list that this replaces.
void set_nvidia_modules(std::vector<const NvidiaModule*> modules) {
  std::ranges::sort(modules, {}, &NvidiaModule::begin);
  if (const auto* known = nvidia_modules.load(); known ? *known != modules : !modules.empty())
    nvidia_modules = new std::vector(std::move(modules));
}

const NvidiaModule* nvidia_module_at(const void* address) {
  const auto* const modules = nvidia_modules.load(std::memory_order_acquire);
  if (!modules) return nullptr;
  const auto number = reinterpret_cast<uintptr_t>(address);
  const auto found = std::ranges::upper_bound(*modules, number, {}, &NvidiaModule::end);
  return found != modules->end() && (*found)->begin <= number ? *found : nullptr;
}

bool is_own_code(const void* address) {
  const auto begin = reinterpret_cast<uintptr_t>(__ehdr_start);
  return reinterpret_cast<uintptr_t>(address) - begin < reinterpret_cast<uintptr_t>(_etext) - begin;
}

bool concerns_program(const api::Function& function) {
  if (function.handling == api::Handling::kChecked || function.handling == api::Handling::kUnsupported)
    return std::ranges::find(kOwnResources, &function) == std::end(kOwnResources);
  return function.order != api::OrderEffect::kNone;
}

bool record_if_made_by_library(const api::Function* function, const void* caller) {
  if (!nvidia_modules.load(std::memory_order_relaxed)) return false;
  if (is_own_code(caller)) {
    const host::Frame frame;
    caller = frame ? reinterpret_cast<const void*>(frame.pc()) : nullptr;
  }
  const NvidiaModule* const module = nvidia_module_at(caller);
  if (!module || module->role == Role::kTool) return false;
  record_library_call(*module, function);
  return true;
}

void note_driver_lookup(const NvidiaModule& asker) {
  if (asker.role == Role::kOpaque && !asker.calls) record_library_call(asker, &CUVET_ROW(cuLaunchKernel));
}

}  // namespace cuvet::intercept
