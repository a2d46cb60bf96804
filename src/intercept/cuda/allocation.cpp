// The allocations and frees of linear memory, in the runtime and the driver.
#include "intercept/cuda/allocation.h"

#include <fmt/core.h>

#include <cstring>

#include "check/calls/lifetimes.h"
#include "check/calls/statuses.h"
#include "check/explain/describe.h"
#include "gpu/launch/unchecked.h"
#include "intercept/cuda/entry_point.h"
#include "intercept/cuda/shared_sizes.h"
#include "intercept/pools/pools.h"

namespace cuvet::intercept {
namespace {

using check::Memory;

// `real(size)` makes the allocation.
template <class Real>
int allocate_linear(const CallSite& at, Memory memory, const char* result_name, void* result, size_t size_bytes,
                    Real real, const void* memory_pool = nullptr) {
  check::AllocationRequest request{at.name, at.api, memory, result, result_name, size_bytes};
  request.memory_pool = memory_pool;
  if (at.uses_stream) request.stream = at.stream;
  if (memory != Memory::kPinned && !at.uses_stream) note_segment_request();
  request.may_run_out = is_called_by_pytorchs_pool();
  const int status = check::allocate(at.checker, request, [&](size_t extra) { return real(size_bytes + extra); });
  if (check::Address base = 0; status == 0 && result) {
    std::memcpy(&base, result, sizeof base);
    note_possible_segment(at.checker.state.allocations, base);
  }
  return status;
}

// `real(rows)` makes the allocation.
template <class Real>
int allocate_rows(const CallSite& at, void* result, size_t* pitch, size_t width_bytes, size_t rows, Real real) {
  const check::AllocationRequest request{.name = at.name,
                                         .api = at.api,
                                         .result = result,
                                         .size_bytes = check::saturating_product(width_bytes, rows),
                                         .width_bytes = width_bytes,
                                         .rows = rows,
                                         .pitch = pitch};
  return check::allocate(at.checker, request, [&](size_t extra) { return real(rows + extra); });
}

// The red zone is some rows more, so a volume is allocated as one tall slice.
int allocate_volume(const CallSite& at, cudaPitchedPtr* result, cudaExtent extent, decltype(cudaMalloc3D)* real) {
  const size_t rows = check::saturating_product(extent.height, extent.depth);
  const int status = allocate_rows(
      at, result, result ? &result->pitch : nullptr, extent.width, rows,
      [&](size_t all_rows) { return real(result, all_rows == rows ? extent : cudaExtent{extent.width, all_rows, 1}); });
  if (status == 0) result->ysize = extent.height;
  return status;
}

template <class Forward>
int free_linear(const CallSite& at, check::Address address, Memory memory, Forward& forward) {
  check::FreeRequest request{at.name, at.api, address, memory == Memory::kPinned};
  if (at.uses_stream) request.stream = at.stream;
  gpu::before_free(at.checker, address);
  return check::deallocate(at.checker, request, forward);
}

template <class Forward>
int register_host(const CallSite& at, void* pointer, size_t size_bytes, Forward& forward) {
  const check::Address address = check::address_of(pointer);
  const check::AllocationRef earlier = at.checker.state.allocations.find(address);
  // Programs register whole pages, more than their objects, so only the start is judged.
  check::Call call = at.call(check::operand(check::Access::kNone, "ptr", pointer, check::Space::kHost,
                                            check::bytes(std::min<size_t>(size_bytes, 1))));
  call.may_fail = true;
  check::Inspection inspection = at.checker.inspect(call);
  if (inspection.refused) return inspection.status;
  const int status = forward();
  if (status == 0 && (!earlier || !earlier->live() || earlier->memory == Memory::kRegistered))
    check::adopt(at.checker, at.name, at.api, Memory::kRegistered, address, size_bytes);
  if (status != 0)
    check::report_failure(at.checker, at.name, at.api, status, fmt::format(" of {}", check::size_words(size_bytes)),
                          earlier ? check::describe(earlier, address).notes : std::vector<report::Note>());
  return status;
}

template <class Forward>
int unmap(const CallSite& at, check::Address address, size_t size_bytes, Forward& forward) {
  return on_success(at, at.call(), forward, [&] { check::disown(at.checker, address, size_bytes); });
}

template <class Forward>
int unregister_host(const CallSite& at, void* pointer, Forward& forward) {
  const check::Address address = check::address_of(pointer);
  const check::AllocationRef allocation = at.checker.state.allocations.find(address);
  if (allocation && allocation->live() && (allocation->memory != Memory::kRegistered || allocation->base != address))
    return check::refuse_wrong_free(at.checker, {at.name, at.api, address}, allocation);
  return unmap(at, address, 1, forward);
}

// Another process may write the allocation from now on.
void share(const CallSite& at, check::Address address, const void* ipc_handle = nullptr) {
  const check::AllocationRef allocation = check::outermost(at.checker.state.allocations.find(address));
  if (!allocation) return;
  if (allocation->memory != Memory::kMapped) allocation->is_shared = true;
  at.checker.state.initialization.stop_following(*allocation);
  if (ipc_handle && address == allocation->base) publish_shared_size(ipc_handle, allocation->size_bytes);
}

}  // namespace

cudaError_t allocate_device(const Entry& entry, const char* name, void** result, size_t size_bytes) {
  const auto real = [&](size_t size) { return CUVET_BACKEND(cudaMalloc)(result, size); };
  if (!entry.checked()) return real(size_bytes);
  const CallSite at{entry.checker(), name, CUVET_ROW(cudaMalloc)};
  return static_cast<cudaError_t>(allocate_linear(at, Memory::kDevice, "devicePtr", result, size_bytes, real));
}

cudaError_t free_device(const Entry& entry, const char* name, void* pointer) {
  const auto forward = [&] { return CUVET_BACKEND(cudaFree)(pointer); };
  if (!entry.checked()) return forward();
  const CallSite at{entry.checker(), name, CUVET_ROW(cudaFree)};
  return static_cast<cudaError_t>(free_linear(at, check::address_of(pointer), Memory::kDevice, forward));
}

}  // namespace cuvet::intercept

CUVET_PLAIN(cudaMalloc, (void** devPtr, size_t size), (devPtr, size),
            allocate_linear(at, Memory::kDevice, "devPtr", devPtr, size, [&](size_t n) { return real(devPtr, n); }))
CUVET_PLAIN(cudaMallocManaged, (void** devPtr, size_t size, unsigned flags), (devPtr, size, flags),
            allocate_linear(at, Memory::kManaged, "devPtr", devPtr, size,
                            [&](size_t n) { return real(devPtr, n, flags); }))
CUVET_PLAIN(cudaMallocHost, (void** ptr, size_t size), (ptr, size),
            allocate_linear(at, Memory::kPinned, "ptr", ptr, size, [&](size_t n) { return real(ptr, n); }))
CUVET_PLAIN(cudaHostAlloc, (void** pHost, size_t size, unsigned flags), (pHost, size, flags),
            allocate_linear(at, Memory::kPinned, "pHost", pHost, size, [&](size_t n) { return real(pHost, n, flags); }))
CUVET_PLAIN(cudaMallocPitch, (void** devPtr, size_t* pitch, size_t width, size_t height),
            (devPtr, pitch, width, height), allocate_rows(at, devPtr, pitch, width, height, [&](size_t rows) {
              return real(devPtr, pitch, width, rows);
            }))
CUVET_PLAIN(cudaMalloc3D, (cudaPitchedPtr * pitchedDevPtr, cudaExtent extent), (pitchedDevPtr, extent),
            allocate_volume(at, pitchedDevPtr, extent, real))
CUVET_QUEUED(cudaMallocAsync, (void** devPtr, size_t size, cudaStream_t stream), (devPtr, size, stream),
             allocate_linear(at, Memory::kDevice, "devPtr", devPtr, size,
                             [&](size_t n) { return real(devPtr, n, stream); }))
CUVET_QUEUED(
    cudaMallocFromPoolAsync, (void** ptr, size_t size, cudaMemPool_t pool, cudaStream_t stream),
    (ptr, size, pool, stream),
    allocate_linear(at, Memory::kDevice, "ptr", ptr, size, [&](size_t n) { return real(ptr, n, pool, stream); }, pool))

CUVET_PLAIN(cudaFree, (void* devPtr), (devPtr), free_linear(at, address_of(devPtr), Memory::kDevice, forward))
CUVET_PLAIN(cudaFreeHost, (void* ptr), (ptr), free_linear(at, address_of(ptr), Memory::kPinned, forward))
CUVET_QUEUED(cudaFreeAsync, (void* devPtr, cudaStream_t stream), (devPtr, stream),
             free_linear(at, address_of(devPtr), Memory::kDevice, forward))

CUVET_PLAIN(cudaHostRegister, (void* ptr, size_t size, unsigned flags), (ptr, size, flags),
            register_host(at, ptr, size, forward))
CUVET_PLAIN(cudaHostUnregister, (void* ptr), (ptr), unregister_host(at, ptr, forward))

CUVET_PLAIN(cudaIpcGetMemHandle, (cudaIpcMemHandle_t * handle, void* devPtr), (handle, devPtr),
            on_success(at,
                       at.call(output("handle", handle),
                               operand(Access::kNone, "devPtr", devPtr, Space::kDevice, bytes(1))),
                       forward, [&] { share(at, address_of(devPtr), handle); }))
CUVET_PLAIN(cudaMemPoolExportPointer, (cudaMemPoolPtrExportData * exportData, void* ptr), (exportData, ptr),
            on_success(at, at.call(output("exportData", exportData)), forward, [&] { share(at, address_of(ptr)); }))

CUVET_PLAIN(cuMemAlloc, (CUdeviceptr * dptr, size_t size), (dptr, size),
            allocate_linear(at, Memory::kDevice, "dptr", dptr, size, [&](size_t n) { return real(dptr, n); }))
CUVET_PLAIN(cuMemAllocManaged, (CUdeviceptr * dptr, size_t size, unsigned flags), (dptr, size, flags),
            allocate_linear(at, Memory::kManaged, "dptr", dptr, size, [&](size_t n) { return real(dptr, n, flags); }))
CUVET_PLAIN(cuMemAllocHost, (void** pp, size_t size), (pp, size),
            allocate_linear(at, Memory::kPinned, "pp", pp, size, [&](size_t n) { return real(pp, n); }))
CUVET_PLAIN(cuMemHostAlloc, (void** pp, size_t size, unsigned flags), (pp, size, flags),
            allocate_linear(at, Memory::kPinned, "pp", pp, size, [&](size_t n) { return real(pp, n, flags); }))
CUVET_PLAIN(cuMemAllocPitch, (CUdeviceptr * dptr, size_t* pitch, size_t width, size_t height, unsigned element_bytes),
            (dptr, pitch, width, height, element_bytes),
            allocate_rows(at, dptr, pitch, width, height,
                          [&](size_t rows) { return real(dptr, pitch, width, rows, element_bytes); }))
CUVET_QUEUED(cuMemAllocAsync, (CUdeviceptr * dptr, size_t size, CUstream stream), (dptr, size, stream),
             allocate_linear(at, Memory::kDevice, "dptr", dptr, size, [&](size_t n) { return real(dptr, n, stream); }))
CUVET_QUEUED(cuMemAllocFromPoolAsync, (CUdeviceptr * dptr, size_t size, CUmemoryPool pool, CUstream stream),
             (dptr, size, pool, stream),
             allocate_linear(
                 at, Memory::kDevice, "dptr", dptr, size, [&](size_t n) { return real(dptr, n, pool, stream); }, pool))

CUVET_PLAIN(cuMemFree, (CUdeviceptr dptr), (dptr), free_linear(at, dptr, Memory::kDevice, forward))
CUVET_PLAIN(cuMemFreeHost, (void* p), (p), free_linear(at, address_of(p), Memory::kPinned, forward))
CUVET_QUEUED(cuMemFreeAsync, (CUdeviceptr dptr, CUstream stream), (dptr, stream),
             free_linear(at, dptr, Memory::kDevice, forward))

CUVET_PLAIN(cuMemHostRegister, (void* p, size_t size, unsigned flags), (p, size, flags),
            register_host(at, p, size, forward))
CUVET_PLAIN(cuMemHostUnregister, (void* p), (p), unregister_host(at, p, forward))

CUVET_PLAIN(cuIpcGetMemHandle, (CUipcMemHandle * handle, CUdeviceptr dptr), (handle, dptr),
            on_success(at, at.call(output("pHandle", handle)), forward, [&] { share(at, dptr, handle); }))
