// The life of a cuBLAS handle, its modes, and the helpers of the legacy API.
#include "intercept/libs/cublas/handles.h"

#include <absl/container/flat_hash_map.h>
#include <fmt/core.h>

#include <map>
#include <mutex>
#include <thread>
#include <variant>

#include "api/rows.h"
#include "check/calls/checker.h"
#include "host/stack.h"
#include "intercept/cuda/allocation.h"
#include "intercept/entry.h"
#include "intercept/libs/objects.h"

namespace cuvet::intercept {
namespace {

Objects<std::monostate>& blas_handles() {
  static auto& handles = *new Objects<std::monostate>({check::Api::kCublas, "handle", "cublasCreate"});
  return handles;
}

class BlasStreams {
 public:
  static BlasStreams& instance() {
    static auto& handles = *new BlasStreams;
    return handles;
  }

  void note_stream(cublasHandle_t handle, cudaStream_t stream) {
    const StreamChoice choice{stream, host::Stack::capture()};
    const std::scoped_lock lock(mutex_);
    StreamChoices& choices = choices_[handle];
    choices.last = choices.by_thread[std::this_thread::get_id()] = choice;
  }

  void forget_streams(cublasHandle_t handle) {
    const std::scoped_lock lock(mutex_);
    choices_.erase(handle);
  }

  host::Stack stream_changed_at(cublasHandle_t handle) {
    const std::scoped_lock lock(mutex_);
    const auto choices = choices_.find(handle);
    if (choices == choices_.end()) return {};
    const auto own = choices->second.by_thread.find(std::this_thread::get_id());
    const StreamChoice& last = choices->second.last;
    return own != choices->second.by_thread.end() && own->second.stream != last.stream ? last.stack : host::Stack();
  }

 private:
  struct StreamChoice {
    cudaStream_t stream = nullptr;
    host::Stack stack;
  };
  struct StreamChoices {
    StreamChoice last;
    std::map<std::thread::id, StreamChoice> by_thread;
  };

  std::mutex mutex_;
  absl::flat_hash_map<cublasHandle_t, StreamChoices> choices_;
};

// A function that sets or gets something in a handle.
template <class Forward>
cublasStatus_t on_blas_handle(const char* name, cublasHandle_t handle, const check::Operand& operand, Forward forward) {
  const Entry entry;
  if (!entry.checked()) return forward();
  if (!is_usable_handle(name, handle)) return CUBLAS_STATUS_NOT_INITIALIZED;
  return check::intercept(entry.checker(), {name, check::Api::kCublas, {operand}}, forward);
}

}  // namespace

bool is_usable_handle(const char* call_name, cublasHandle_t handle) {
  return !blas_handles().use(call_name, handle).refused;
}

host::Stack stream_changed_by_other_thread(cublasHandle_t handle) {
  return BlasStreams::instance().stream_changed_at(handle);
}

LegacyBlasState& legacy_blas_state() {
  static constinit LegacyBlasState state;
  return state;
}

CUVET_EXPORT cublasStatus_t cublasCreate_v2(cublasHandle_t* handle) {
  const Entry entry;
  const auto forward = [&] { return CUVET_BACKEND(cublasCreate_v2)(handle); };
  if (!entry.checked()) {
    const cublasStatus_t status = forward();
    if (status == CUBLAS_STATUS_SUCCESS) blas_handles().forget(*handle);
    return status;
  }
  const cublasStatus_t status = check::intercept(
      entry.checker(), {"cublasCreate", check::Api::kCublas, {check::output("handle", handle)}}, forward);
  if (status == CUBLAS_STATUS_SUCCESS) blas_handles().create("cublasCreate", *handle, nullptr);
  return status;
}

CUVET_EXPORT cublasStatus_t cublasDestroy_v2(cublasHandle_t handle) {
  const Entry entry;
  if (!entry.checked()) return CUVET_BACKEND(cublasDestroy_v2)(handle);
  // Destructors pass a handle that was never needed.
  if (!handle || !blas_handles().destroy("cublasDestroy", handle)) return CUBLAS_STATUS_NOT_INITIALIZED;
  BlasStreams::instance().forget_streams(handle);
  const cublasStatus_t status = CUVET_BACKEND(cublasDestroy_v2)(handle);
  entry.checker().conclude_plain("cublasDestroy", CUVET_ROW(cublasDestroy_v2), status);
  return status;
}

#define CUVET_BLAS_MODE(Mode, suffix, Type)                                                                    \
  CUVET_EXPORT cublasStatus_t cublasSet##Mode##suffix(cublasHandle_t handle, Type value) {                     \
    return on_blas_handle("cublasSet" #Mode, handle, {},                                                       \
                          [&] { return CUVET_BACKEND(cublasSet##Mode##suffix)(handle, value); });              \
  }                                                                                                            \
  CUVET_EXPORT cublasStatus_t cublasGet##Mode##suffix(cublasHandle_t handle, std::add_pointer_t<Type> value) { \
    return on_blas_handle("cublasGet" #Mode, handle, check::output("value", value),                            \
                          [&] { return CUVET_BACKEND(cublasGet##Mode##suffix)(handle, value); });              \
  }

CUVET_BLAS_MODE(PointerMode, _v2, cublasPointerMode_t)
CUVET_BLAS_MODE(MathMode, , cublasMath_t)
CUVET_BLAS_MODE(AtomicsMode, , cublasAtomicsMode_t)
CUVET_BLAS_MODE(SmCountTarget, , int)

#undef CUVET_BLAS_MODE

CUVET_EXPORT cublasStatus_t cublasSetStream_v2(cublasHandle_t handle, cudaStream_t stream) {
  const bool is_programs = !Entry::inside();
  return on_blas_handle("cublasSetStream", handle, {}, [&] {
    if (is_programs) BlasStreams::instance().note_stream(handle, stream);
    return CUVET_BACKEND(cublasSetStream_v2)(handle, stream);
  });
}

CUVET_EXPORT cublasStatus_t cublasGetStream_v2(cublasHandle_t handle, cudaStream_t* stream) {
  return on_blas_handle("cublasGetStream", handle, check::output("value", stream),
                        [&] { return CUVET_BACKEND(cublasGetStream_v2)(handle, stream); });
}

CUVET_EXPORT cublasStatus_t cublasSetWorkspace_v2(cublasHandle_t handle, void* workspace, size_t workspaceSizeInBytes) {
  const check::Operand operand = check::operand(check::Access::kNone, "workspace", workspace, check::Space::kDevice,
                                                check::bytes(workspace ? workspaceSizeInBytes : 0));
  return on_blas_handle("cublasSetWorkspace", handle, operand,
                        [&] { return CUVET_BACKEND(cublasSetWorkspace_v2)(handle, workspace, workspaceSizeInBytes); });
}

CUVET_EXPORT cublasStatus_t cublasSetKernelStream(cudaStream_t stream) {
  const Entry entry;
  const cublasStatus_t status = CUVET_BACKEND(cublasSetKernelStream)(stream);
  if (status == CUBLAS_STATUS_SUCCESS) legacy_blas_state().stream = stream;
  if (entry.checked())
    entry.checker().conclude_plain("cublasSetKernelStream", CUVET_ROW(cublasSetKernelStream), status);
  return status;
}

CUVET_EXPORT cublasStatus_t cublasShutdown() {
  const Entry entry;
  const cublasStatus_t status = CUVET_BACKEND(cublasShutdown)();
  legacy_blas_state().stream = nullptr;
  if (entry.checked()) entry.checker().conclude_plain("cublasShutdown", CUVET_ROW(cublasShutdown), status);
  return status;
}

CUVET_EXPORT cublasStatus_t cublasGetError() {
  const Entry entry;
  if (!entry.checked()) return CUVET_BACKEND(cublasGetError)();
  return legacy_blas_state().last_status.exchange(CUBLAS_STATUS_SUCCESS);
}

CUVET_EXPORT cublasStatus_t cublasAlloc(int n, int elemSize, void** devicePtr) {
  const Entry entry;
  const auto forward = [&] { return CUVET_BACKEND(cublasAlloc)(n, elemSize, devicePtr); };
  if (!entry.checked()) return forward();
  if (n > 0 && elemSize > 0) {
    const cudaError_t error = allocate_device(entry, "cublasAlloc", devicePtr, static_cast<size_t>(n) * elemSize);
    return error == cudaSuccess ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_ALLOC_FAILED;
  }
  check::Call call{"cublasAlloc", check::Api::kCublas};
  call.reject(fmt::format("cublasAlloc is asked for {} elements of {} bytes", n, elemSize),
              "both numbers must be positive; unlike cudaMalloc, it does not take zero");
  return check::intercept(entry.checker(), call, forward);
}

CUVET_EXPORT cublasStatus_t cublasFree(void* devicePtr) {
  const Entry entry;
  if (!entry.checked()) return CUVET_BACKEND(cublasFree)(devicePtr);
  return free_device(entry, "cublasFree", devicePtr) == cudaSuccess ? CUBLAS_STATUS_SUCCESS
                                                                    : CUBLAS_STATUS_INTERNAL_ERROR;
}

}  // namespace cuvet::intercept
