// Answers the checker's questions with calls of the back end.
//
// On a GPU the driver is asked where that will do: it serves programs of either API, and has no last error to disturb.
#include "intercept/cuda/back_end.h"
#include "gpu/launch/shadow_memory.h"

#include <fmt/core.h>

#include "gpu/launch/collect.h"
#include "gpu/launch/context.h"
#include "gpu/launch/driver.h"
#include "intercept/cuda/entry_point.h"
#include "intercept/loader/lookups.h"
#include "intercept/root.h"
#include "report/settings.h"

namespace cuvet::intercept {
namespace {

using check::Address;
using check::Api;

// A machine may have nothing but the driver.
bool may_ask_runtime() { return runs_on_cpu() || is_backend_open(Api::kRuntime); }

bool read_through_driver(void* to, Address from, size_t size_bytes, CUstream stream) {
  gpu::connect_driver(find_backend);
  const gpu::OutsideCapture outside;
  return CUVET_BACKEND(cuStreamSynchronize)(stream) == CUDA_SUCCESS &&
         CUVET_BACKEND(cuMemcpyAsync)(check::address_of(to), from, size_bytes, stream) == CUDA_SUCCESS &&
         CUVET_BACKEND(cuStreamSynchronize)(stream) == CUDA_SUCCESS;
}

// Keeps the checker's own runtime calls out of cudaGetLastError, and lets them be made while a stream is captured.
class Unobtrusively {
 public:
  Unobtrusively() : had_error_(CUVET_BACKEND(cudaPeekAtLastError)() != cudaSuccess) { exchange_mode(); }
  ~Unobtrusively() {
    exchange_mode();
    if (!had_error_) CUVET_BACKEND(cudaGetLastError)();
  }
  Unobtrusively(const Unobtrusively&) = delete;
  Unobtrusively& operator=(const Unobtrusively&) = delete;

 private:
  void exchange_mode() {
    if (!runs_on_cpu()) CUVET_BACKEND(cudaThreadExchangeStreamCaptureMode)(&mode_);
  }

  bool had_error_;
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

// A real free may wait for the device, invalidate a capture or return a kernel's failure. So does the free of a dummy.
bool free_dummy(Api api) {
  if (api == Api::kDriver) {
    CUdeviceptr dummy = 0;
    return CUVET_BACKEND(cuMemAlloc)(&dummy, 1) == CUDA_SUCCESS && CUVET_BACKEND(cuMemFree)(dummy) == CUDA_SUCCESS;
  }
  void* dummy = nullptr;
  if (const Unobtrusively guard; CUVET_BACKEND(cudaMalloc)(&dummy, 1) != cudaSuccess) return false;
  return CUVET_BACKEND(cudaFree)(dummy) == cudaSuccess;
}

std::optional<void*> record_event_in(check::Stream stream) {
  const Unobtrusively guard;
  cudaEvent_t event = nullptr;
  if (CUVET_BACKEND(cudaEventCreateWithFlags)(&event, cudaEventDisableTiming) != cudaSuccess) return std::nullopt;
  if (CUVET_BACKEND(cudaEventRecord)(event, static_cast<cudaStream_t>(stream)) == cudaSuccess) return event;
  CUVET_BACKEND(cudaEventDestroy)(event);
  return std::nullopt;
}

std::string library_status_name(Api api, int status) {
  const char* name = api::status_name(api, status);
  return name ? name : fmt::format("status {}", status);
}

class ForwardingBackEnd final : public check::BackEnd {
 public:
  Owner owner_of(Address address) override {
    if (runs_on_cpu()) {
      const Unobtrusively guard;
      cudaPointerAttributes attributes{};
      CUVET_BACKEND(cudaPointerGetAttributes)(&attributes, pointer_to(address));
      if (attributes.type == cudaMemoryTypeUnregistered) return Owner::kNobody;
      return attributes.type == cudaMemoryTypeDevice ? Owner::kDevice : Owner::kHostAndDevice;
    }
    if (gpu::is_shadow_memory(address)) return Owner::kNobody;
    unsigned type = 0;
    unsigned managed = 0;
    CUpointer_attribute attributes[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED};
    void* values[] = {&type, &managed};
    if (CUVET_BACKEND(cuPointerGetAttributes)(2, attributes, values, address) != CUDA_SUCCESS || type == 0)
      return Owner::kNobody;
    return type == CU_MEMORYTYPE_DEVICE && managed == 0 ? Owner::kDevice : Owner::kHostAndDevice;
  }

  bool reaches_pageable_memory() override {
    int reaches = 0;
    if (!runs_on_cpu())
      CUVET_BACKEND(cuDeviceGetAttribute)(&reaches, CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS,
                                          current_device(Api::kDriver));
    return reaches != 0;
  }

  bool is_capturing(check::Stream stream) override {
    if (stream == nullptr || stream == cudaStreamLegacy) return false;
    if (!runs_on_cpu()) {
      CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
      CUVET_BACKEND(cuStreamIsCapturing)(static_cast<CUstream>(stream), &status);
      return status != CU_STREAM_CAPTURE_STATUS_NONE;
    }
    const Unobtrusively guard;
    cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
    CUVET_BACKEND(cudaStreamIsCapturing)(static_cast<cudaStream_t>(stream), &status);
    return status != cudaStreamCaptureStatusNone;
  }

  bool read(void* to, Address from, size_t size_bytes, check::Stream stream) override {
    if (!may_ask_runtime()) return read_through_driver(to, from, size_bytes, static_cast<CUstream>(stream));
    const Unobtrusively guard;
    auto* const queue = static_cast<cudaStream_t>(stream);
    // A copy from pinned memory is the host's own work, so the wait comes first as well.
    return CUVET_BACKEND(cudaStreamSynchronize)(queue) == cudaSuccess &&
           CUVET_BACKEND(cudaMemcpyAsync)(to, pointer_to(from), size_bytes, cudaMemcpyDefault, queue) == cudaSuccess &&
           CUVET_BACKEND(cudaStreamSynchronize)(queue) == cudaSuccess;
  }

  void wait_for(Api api, check::Stream stream) override {
    if (api == Api::kDriver) {
      CUVET_BACKEND(cuStreamSynchronize)(static_cast<CUstream>(stream));
      return;
    }
    const Unobtrusively guard;
    CUVET_BACKEND(cudaStreamSynchronize)(static_cast<cudaStream_t>(stream));
  }

  bool settle_managed_memory() override { return gpu::settle_managed_memory(); }

  bool synchronizes_memory_operations(Api api) override {
    unsigned flags = 0;
    if (api == Api::kDriver || !runs_on_cpu())
      CUVET_BACKEND(cuCtxGetFlags)(&flags);
    else
      CUVET_BACKEND(cudaGetDeviceFlags)(&flags);
    return (flags & CU_CTX_SYNC_MEMOPS) != 0;
  }

  int current_device(Api api) override {
    int device = 0;
    if (api == Api::kDriver || !may_ask_runtime())
      CUVET_BACKEND(cuCtxGetDevice)(&device);
    else
      CUVET_BACKEND(cudaGetDevice)(&device);
    return device;
  }

  void* current_context(Api api) override {
    CUcontext context = nullptr;
    if (api == Api::kDriver) CUVET_BACKEND(cuCtxGetCurrent)(&context);
    return context;
  }

  std::optional<void*> hold(const check::Allocation& allocation, Api api,
                            std::optional<check::Stream> stream) override {
    if (stream) return api == Api::kRuntime ? record_event_in(*stream) : std::nullopt;
    if (allocation.device != current_device(api) || allocation.stream_ordered || !free_dummy(api)) return std::nullopt;
    return nullptr;
  }

  bool release(const check::Allocation& allocation, Api api, void* ticket, bool wait) override {
    const bool pinned = allocation.memory == check::Memory::kPinned;
    if (api == Api::kDriver) {
      pinned ? CUVET_BACKEND(cuMemFreeHost)(pointer_to(allocation.base)) : CUVET_BACKEND(cuMemFree)(allocation.base);
      return true;
    }
    const Unobtrusively guard;
    if (auto* const event = static_cast<cudaEvent_t>(ticket)) {
      if (wait) CUVET_BACKEND(cudaEventSynchronize)(event);
      if (CUVET_BACKEND(cudaEventQuery)(event) == cudaErrorNotReady) return false;
      CUVET_BACKEND(cudaEventDestroy)(event);
    }
    pinned ? CUVET_BACKEND(cudaFreeHost)(pointer_to(allocation.base))
           : CUVET_BACKEND(cudaFree)(pointer_to(allocation.base));
    return true;
  }

  // cudaFree may wait for the device, and a free in a stream of its own does not.
  bool release_without_waiting(const check::Allocation& allocation, void* ticket) override {
    const Unobtrusively guard;
    auto* const event = static_cast<cudaEvent_t>(ticket);
    cudaStream_t stream = nullptr;
    if (CUVET_BACKEND(cudaEventQuery)(event) == cudaErrorNotReady ||
        CUVET_BACKEND(cudaStreamCreateWithFlags)(&stream, cudaStreamNonBlocking) != cudaSuccess)
      return false;
    const bool is_freed = CUVET_BACKEND(cudaFreeAsync)(pointer_to(allocation.base), stream) == cudaSuccess;
    CUVET_BACKEND(cudaStreamSynchronize)(stream);
    CUVET_BACKEND(cudaStreamDestroy)(stream);
    if (is_freed) CUVET_BACKEND(cudaEventDestroy)(event);
    return is_freed;
  }

  size_t shadow_bytes() override {
    const gpu::Context* context = gpu::Context::existing();
    return context ? context->shadows.held_bytes() : 0;
  }

  bool yield_shadows() override { return yield_shadow_memory(); }

  void yield_shadows_if_short() override {
    if (gpu::Context* context = gpu::Context::existing()) context->shadows.yield_if_short();
  }

  const void* current_pool(Api api) override {
    CUmemoryPool pool = nullptr;
    if (api == Api::kDriver) {
      CUVET_BACKEND(cuDeviceGetMemPool)(&pool, current_device(api));
    } else {
      const Unobtrusively guard;
      CUVET_BACKEND(cudaDeviceGetMemPool)(&pool, current_device(api));
    }
    return pool;
  }

  uint64_t capture_id(check::Stream stream) override {
    // Every driver has this version, which the newest header no longer declares.
    using GetInfo = CUresult(CUstream, CUstreamCaptureStatus*, cuuint64_t*, CUgraph*, const CUgraphNode**, size_t*);
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    cuuint64_t id = 0;
    backend<GetInfo, "cuStreamGetCaptureInfo_v2">()(static_cast<CUstream>(stream), &status, &id, nullptr, nullptr,
                                                    nullptr);
    return status == CU_STREAM_CAPTURE_STATUS_ACTIVE ? id : 0;
  }

  StatusText explain(Api api, int status) override {
    if (api == Api::kRuntime) {
      const auto error = static_cast<cudaError_t>(status);
      return {CUVET_BACKEND(cudaGetErrorName)(error), CUVET_BACKEND(cudaGetErrorString)(error)};
    }
    if (api != Api::kDriver) return {library_status_name(api, status), api::status_meaning(api, status)};
    const char* name = nullptr;
    const char* meaning = nullptr;
    CUVET_BACKEND(cuGetErrorName)(static_cast<CUresult>(status), &name);
    CUVET_BACKEND(cuGetErrorString)(static_cast<CUresult>(status), &meaning);
    return {name ? name : fmt::format("status {}", status), meaning ? meaning : ""};
  }

  void collect_violations(int status) override { gpu::collect_after_failure(status); }

  bool has_pending_error(Api api) override {
    return api == Api::kRuntime && CUVET_BACKEND(cudaPeekAtLastError)() != cudaSuccess;
  }

  void clear_error(Api api) override {
    if (api == Api::kRuntime) CUVET_BACKEND(cudaGetLastError)();
  }

  void leave_invalid_value_error() override { CUVET_BACKEND(cudaDriverGetVersion)(nullptr); }
};

}  // namespace

bool yield_shadow_memory() {
  gpu::Context* context = gpu::Context::existing();
  return context && context->shadows.yield();
}

check::BackEnd& checkers_back_end() {
  static auto& back_end = *new ForwardingBackEnd;
  return back_end;
}

}  // namespace cuvet::intercept
