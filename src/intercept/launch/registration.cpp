// The entry points through which device code and handles of kernels come into being.
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <link.h>

#include <fstream>
#include <iterator>

#include "api/rows.h"
#include "base/old_libc.h"
#include "check/calls/checker.h"
#include "intercept/entry.h"
#include "intercept/launch/registry.h"
#include "report/demangle.h"
#include "report/kernel_list.h"
#include "report/owners.h"
#include "report/settings.h"

using namespace cuvet::intercept;

namespace {

// Counts a call that touches none of the program's buffers, and runs `remember` if it worked.
template <class Status, class Remember>
Status remember_after(const Entry& entry, const cuvet::api::Function& function, Status status,
                      const Remember& remember) {
  if (!entry.checked()) return status;
  if (status == 0) remember();
  entry.checker().conclude_plain(function.symbol, function, status);
  return status;
}

// An installed package holds many kernels that no program is expected to run.
void declare_users_kernel(const char* name, const void* host_function) {
  namespace report = cuvet::report;
  if (report::settings().kernel_list == report::KernelList::kNone) return;
  const char* const module = cuvet::base::loaded_module_at(host_function).path;
  if (module && report::is_in_package(module, report::settings().library_paths)) return;
  if (!report::is_librarys_own_kernel(name)) report::declare_kernel(name);
}

void add_code_from_file(const void* handle, const char* path) {
  std::ifstream file(path, std::ios::binary);
  const std::string contents(std::istreambuf_iterator<char>(file), {});
  add_loaded_code(handle, contents.c_str());
}

}  // namespace

CUVET_EXPORT void** __cudaRegisterFatBinary(void* fatbin) {
  const Entry entry(&CUVET_ROW(__cudaRegisterFatBinary));
  void** handle = CUVET_BACKEND(__cudaRegisterFatBinary)(fatbin);
  if (!entry.checked()) return handle;
  auto code = std::make_shared<DeviceCode>();
  code->registered = fatbin;
  add_code(handle, std::move(code));
  return handle;
}

CUVET_EXPORT void __cudaUnregisterFatBinary(void** handle) {
  const Entry entry(&CUVET_ROW(__cudaUnregisterFatBinary));
  if (entry.checked()) remove_code(handle);
  CUVET_BACKEND(__cudaUnregisterFatBinary)(handle);
}

CUVET_EXPORT void __cudaRegisterFunction(void** handle, const char* host_function, char* device_function,
                                         const char* name, int thread_limit, uint3* thread, uint3* block,
                                         dim3* block_shape, dim3* grid_shape, int* warp_size) {
  const Entry entry(&CUVET_ROW(__cudaRegisterFunction));
  if (entry.checked()) add_kernel(handle, name, DeviceKernel::Handle::kHostFunction, host_function);
  if (entry.checked()) declare_users_kernel(name, host_function);
  CUVET_BACKEND(__cudaRegisterFunction)(handle, host_function, device_function, name, thread_limit, thread, block,
                                        block_shape, grid_shape, warp_size);
}

CUVET_EXPORT void __cudaRegisterVar(void** handle, char* host_variable, char* device_address, const char* name,
                                    int external, size_t size_bytes, int constant, int global) {
  const Entry entry(&CUVET_ROW(__cudaRegisterVar));
  if (entry.checked() && !external) add_symbol(handle, {host_variable, name, size_bytes, false});
  CUVET_BACKEND(__cudaRegisterVar)(handle, host_variable, device_address, name, external, size_bytes, constant, global);
}

CUVET_EXPORT void __cudaRegisterManagedVar(void** handle, void** host_pointer, char* device_address, const char* name,
                                           int external, size_t size_bytes, int constant, int global) {
  const Entry entry(&CUVET_ROW(__cudaRegisterManagedVar));
  if (entry.checked() && !external) add_symbol(handle, {host_pointer, name, size_bytes, true});
  CUVET_BACKEND(__cudaRegisterManagedVar)(handle, host_pointer, device_address, name, external, size_bytes, constant,
                                          global);
}

CUVET_EXPORT cudaError_t __cudaGetKernel(cudaKernel_t* kernel, const void* host_function) {
  const Entry entry(&CUVET_ROW(__cudaGetKernel));
  const cudaError_t status = CUVET_BACKEND(__cudaGetKernel)(kernel, host_function);
  if (entry.checked() && status == cudaSuccess) add_kernel_alias(host_function, *kernel);
  return status;
}

CUVET_EXPORT cudaError_t cudaGetKernel(cudaKernel_t* kernel, const void* host_function) {
  const Entry entry(&CUVET_ROW(cudaGetKernel));
  const cudaError_t status = backend<cudaError_t(cudaKernel_t*, const void*), "cudaGetKernel">()(kernel, host_function);
  return remember_after(entry, CUVET_ROW(cudaGetKernel), status, [&] { add_kernel_alias(host_function, *kernel); });
}

CUVET_EXPORT cudaError_t cudaGetFuncBySymbol(cudaFunction_t* function, const void* host_function) {
  const Entry entry(&CUVET_ROW(cudaGetFuncBySymbol));
  return remember_after(entry, CUVET_ROW(cudaGetFuncBySymbol),
                        CUVET_BACKEND(cudaGetFuncBySymbol)(function, host_function),
                        [&] { add_kernel_alias(host_function, *function); });
}

CUVET_EXPORT cudaError_t cudaLibraryLoadData(cudaLibrary_t* library, const void* code, cudaJitOption* jit_options,
                                             void** jit_values, unsigned jit_count, cudaLibraryOption* options,
                                             void** values, unsigned count) {
  const Entry entry(&CUVET_ROW(cudaLibraryLoadData));
  const cudaError_t status =
      CUVET_BACKEND(cudaLibraryLoadData)(library, code, jit_options, jit_values, jit_count, options, values, count);
  return remember_after(entry, CUVET_ROW(cudaLibraryLoadData), status, [&] { add_loaded_code(*library, code); });
}

CUVET_EXPORT cudaError_t cudaLibraryLoadFromFile(cudaLibrary_t* library, const char* path, cudaJitOption* jit_options,
                                                 void** jit_values, unsigned jit_count, cudaLibraryOption* options,
                                                 void** values, unsigned count) {
  const Entry entry(&CUVET_ROW(cudaLibraryLoadFromFile));
  const cudaError_t status =
      CUVET_BACKEND(cudaLibraryLoadFromFile)(library, path, jit_options, jit_values, jit_count, options, values, count);
  return remember_after(entry, CUVET_ROW(cudaLibraryLoadFromFile), status, [&] { add_code_from_file(*library, path); });
}

CUVET_EXPORT cudaError_t cudaLibraryGetKernel(cudaKernel_t* kernel, cudaLibrary_t library, const char* name) {
  const Entry entry(&CUVET_ROW(cudaLibraryGetKernel));
  return remember_after(entry, CUVET_ROW(cudaLibraryGetKernel),
                        CUVET_BACKEND(cudaLibraryGetKernel)(kernel, library, name),
                        [&] { add_kernel(library, name, DeviceKernel::Handle::kKernel, *kernel); });
}

CUVET_EXPORT cudaError_t cudaLibraryUnload(cudaLibrary_t library) {
  const Entry entry(&CUVET_ROW(cudaLibraryUnload));
  return remember_after(entry, CUVET_ROW(cudaLibraryUnload), CUVET_BACKEND(cudaLibraryUnload)(library),
                        [&] { remove_code(library); });
}

CUVET_EXPORT CUresult cuModuleLoad(CUmodule* module, const char* path) {
  const Entry entry(&CUVET_ROW(cuModuleLoad));
  return remember_after(entry, CUVET_ROW(cuModuleLoad), CUVET_BACKEND(cuModuleLoad)(module, path),
                        [&] { add_code_from_file(*module, path); });
}

CUVET_EXPORT CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  const Entry entry(&CUVET_ROW(cuModuleLoadData));
  return remember_after(entry, CUVET_ROW(cuModuleLoadData), CUVET_BACKEND(cuModuleLoadData)(module, image),
                        [&] { add_loaded_code(*module, image); });
}

CUVET_EXPORT CUresult cuModuleLoadDataEx(CUmodule* module, const void* image, unsigned count, CUjit_option* options,
                                         void** values) {
  const Entry entry(&CUVET_ROW(cuModuleLoadDataEx));
  const CUresult status = CUVET_BACKEND(cuModuleLoadDataEx)(module, image, count, options, values);
  return remember_after(entry, CUVET_ROW(cuModuleLoadDataEx), status, [&] { add_loaded_code(*module, image); });
}

CUVET_EXPORT CUresult cuModuleLoadFatBinary(CUmodule* module, const void* image) {
  const Entry entry(&CUVET_ROW(cuModuleLoadFatBinary));
  return remember_after(entry, CUVET_ROW(cuModuleLoadFatBinary), CUVET_BACKEND(cuModuleLoadFatBinary)(module, image),
                        [&] { add_loaded_code(*module, image); });
}

CUVET_EXPORT CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  const Entry entry(&CUVET_ROW(cuModuleGetFunction));
  return remember_after(entry, CUVET_ROW(cuModuleGetFunction),
                        CUVET_BACKEND(cuModuleGetFunction)(function, module, name),
                        [&] { add_kernel(module, name, DeviceKernel::Handle::kFunction, *function); });
}

CUVET_EXPORT CUresult cuModuleUnload(CUmodule module) {
  const Entry entry(&CUVET_ROW(cuModuleUnload));
  return remember_after(entry, CUVET_ROW(cuModuleUnload), CUVET_BACKEND(cuModuleUnload)(module),
                        [&] { remove_code(module); });
}

CUVET_EXPORT CUresult cuLibraryLoadData(CUlibrary* library, const void* code, CUjit_option* jit_options,
                                        void** jit_values, unsigned jit_count, CUlibraryOption* options, void** values,
                                        unsigned count) {
  const Entry entry(&CUVET_ROW(cuLibraryLoadData));
  const CUresult status =
      CUVET_BACKEND(cuLibraryLoadData)(library, code, jit_options, jit_values, jit_count, options, values, count);
  return remember_after(entry, CUVET_ROW(cuLibraryLoadData), status, [&] { add_loaded_code(*library, code); });
}

CUVET_EXPORT CUresult cuLibraryLoadFromFile(CUlibrary* library, const char* path, CUjit_option* jit_options,
                                            void** jit_values, unsigned jit_count, CUlibraryOption* options,
                                            void** values, unsigned count) {
  const Entry entry(&CUVET_ROW(cuLibraryLoadFromFile));
  const CUresult status =
      CUVET_BACKEND(cuLibraryLoadFromFile)(library, path, jit_options, jit_values, jit_count, options, values, count);
  return remember_after(entry, CUVET_ROW(cuLibraryLoadFromFile), status, [&] { add_code_from_file(*library, path); });
}

CUVET_EXPORT CUresult cuLibraryGetKernel(CUkernel* kernel, CUlibrary library, const char* name) {
  const Entry entry(&CUVET_ROW(cuLibraryGetKernel));
  return remember_after(entry, CUVET_ROW(cuLibraryGetKernel), CUVET_BACKEND(cuLibraryGetKernel)(kernel, library, name),
                        [&] { add_kernel(library, name, DeviceKernel::Handle::kKernel, *kernel); });
}

CUVET_EXPORT CUresult cuLibraryGetModule(CUmodule* module, CUlibrary library) {
  const Entry entry(&CUVET_ROW(cuLibraryGetModule));
  return remember_after(entry, CUVET_ROW(cuLibraryGetModule), CUVET_BACKEND(cuLibraryGetModule)(module, library), [&] {
    if (auto code = find_code(library)) add_code(*module, std::move(code));
  });
}

CUVET_EXPORT CUresult cuKernelGetFunction(CUfunction* function, CUkernel kernel) {
  const Entry entry(&CUVET_ROW(cuKernelGetFunction));
  return remember_after(entry, CUVET_ROW(cuKernelGetFunction), CUVET_BACKEND(cuKernelGetFunction)(function, kernel),
                        [&] { add_kernel_alias(kernel, *function); });
}

CUVET_EXPORT CUresult cuLibraryUnload(CUlibrary library) {
  const Entry entry(&CUVET_ROW(cuLibraryUnload));
  return remember_after(entry, CUVET_ROW(cuLibraryUnload), CUVET_BACKEND(cuLibraryUnload)(library),
                        [&] { remove_code(library); });
}
