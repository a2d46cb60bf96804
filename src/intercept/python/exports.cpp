// The functions that src/python/cuvet/native.py calls. Each is called without the GIL.
#include <cuda.h>
#include <fmt/core.h>

#include <atomic>
#include <cstdint>

#include "host/python/source_text.h"
#include "host/python/tensors.h"
#include "intercept/entry.h"
#include "intercept/root.h"
#include "report/unchecked.h"
#include "report/writer.h"

namespace cuvet::intercept {
namespace {

// The wait goes through the entry point, which reports what the kernels have done, a fault included.
void wait_for_all_devices() {
  CUcontext current = nullptr;
  int count = 0;
  {
    const OwnCode own;
    CUVET_BACKEND(cuCtxGetCurrent)(&current);
    CUVET_BACKEND(cuDeviceGetCount)(&count);
  }
  if (current) cuCtxSynchronize();
  for (CUdevice device = 0; device < count; ++device) {
    CUcontext primary = nullptr;
    {
      const OwnCode own;
      unsigned flags = 0;
      int is_active = 0;
      CUVET_BACKEND(cuDevicePrimaryCtxGetState)(device, &flags, &is_active);
      if (is_active == 0 || CUVET_BACKEND(cuDevicePrimaryCtxRetain)(&primary, device) != CUDA_SUCCESS) continue;
      CUVET_BACKEND(cuCtxPushCurrent)(primary);
    }
    if (primary != current) cuCtxSynchronize();
    const OwnCode own;
    CUVET_BACKEND(cuCtxPopCurrent)(&primary);
    CUVET_BACKEND(cuDevicePrimaryCtxRelease)(device);
  }
}

}  // namespace

CUVET_EXPORT void cuvet_python_list_failed_hook(const char* module, const char* error) {
  const OwnCode own;
  report::unchecked(report::Omission::kPythonHook, fmt::format("what cuvet learns from the module `{}`", module),
                    fmt::format("cuvet does not know this version of it ({})", error));
}

CUVET_EXPORT void cuvet_python_set_tensor_search(host::python::TensorSearch* search) {
  const OwnCode own;
  static constinit std::atomic<host::python::TensorSearch*> in_python = nullptr;
  in_python = search;
  // The hooks of the C library must not take the locks that the thread which waits for the answer may hold.
  host::python::set_tensor_search([](auto... arguments) {
    const OwnCode searching;
    in_python.load()(arguments...);
  });
}

CUVET_EXPORT void cuvet_python_add_source_file(const char* path) {
  const OwnCode own;
  host::python::add_source_file(path);
}

// Waits for the kernels, and gives the text of the findings since the last call, which lasts until the thread's next.
CUVET_EXPORT const char* cuvet_python_take_findings(bool* fail_the_run) {
  static constinit std::atomic<uint64_t> work_awaited = 0, occurrences_taken = 0;
  // A child of fork counts from 0 again.
  if (const uint64_t work = report::work_so_far(); work != 0 && work != work_awaited) {
    wait_for_all_devices();
    work_awaited = report::work_so_far();
  }
  const OwnCode own;
  static thread_local report::RecentFindings findings;
  const uint64_t occurrences = report::occurrences_so_far();
  findings = occurrences_taken.exchange(occurrences) == occurrences ? report::RecentFindings()
                                                                    : report::ask_for_recent_findings();
  *fail_the_run = findings.fail_the_run;
  return findings.text.c_str();
}

}  // namespace cuvet::intercept
