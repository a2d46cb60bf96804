// The driver's virtual memory, and the memory of other processes.
#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>
#include <span>

#include "check/calls/lifetimes.h"
#include "check/calls/pools/mappings.h"
#include "intercept/cuda/entry_point.h"
#include "intercept/cuda/shared_sizes.h"
#include "intercept/pools/pools.h"
#include "report/unchecked.h"

namespace cuvet::intercept {
namespace {

using check::Permissions;

template <class Forward, class After>
int change_mappings(const CallSite& at, Forward& forward, After after) {
  const int status = forward();
  at.conclude(status);
  if (status == 0) after();
  return status;
}

// To try is the only way to learn whether a fabric handle may be had.
check::Call describe_creation(const CallSite& at, CUmemGenericAllocationHandle* handle,
                              const CUmemAllocationProp* properties) {
  check::Call call = at.call(check::output("handle", handle));
  call.may_fail = (properties && (properties->requestedHandleTypes & CU_MEM_HANDLE_TYPE_FABRIC) != 0) ||
                  is_called_by_pytorchs_pool();
  return call;
}

void record_mapping(const CallSite& at, check::Span range, CUmemGenericAllocationHandle handle) {
  note_segment_request();
  CUmemAllocationProp properties{};
  if (CUVET_BACKEND(cuMemGetAllocationPropertiesFromHandle)(&properties, handle) != CUDA_SUCCESS ||
      properties.location.type != CU_MEM_LOCATION_TYPE_DEVICE) {
    report::unchecked(report::Omission::kDeviceBounds, "the memory in a range that cuMemAddressReserve reserved",
                      "some of it is mapped to the host's memory or to a multicast object",
                      [] { return host::Stack::capture().location(); });
    return check::add_foreign_mapping(at.checker, range);
  }
  check::add_mapping(at.checker, at.name, range, properties.location.id);
  at.checker.state.permissions.set(Permissions::Source::kMapping, properties.location.id, range,
                                   {device::kAnyAccess, at.name, host::Stack::capture(), true});
}

void record_access(const CallSite& at, check::Span range, std::span<const CUmemAccessDesc> rights) {
  for (const CUmemAccessDesc& right : rights) {
    if (right.location.type != CU_MEM_LOCATION_TYPE_DEVICE) continue;
    check::Denial denial;
    if (right.flags == CU_MEM_ACCESS_FLAGS_PROT_NONE)
      denial = {device::kAnyAccess, at.name, host::Stack::capture(), true};
    if (right.flags == CU_MEM_ACCESS_FLAGS_PROT_READ)
      denial = {device::kWriteAccess | device::kAtomicAccess, at.name, host::Stack::capture(), true};
    at.checker.state.permissions.set(Permissions::Source::kMapping, right.location.id, range, denial);
  }
}

// To open the same handle again gives the same address, and takes one more close.
class OpenHandles {
 public:
  // Whether it is the first, or the last.
  static bool open(check::Address base) { return change(base, 1) == 1; }
  static bool close(check::Address base) { return change(base, -1) <= 0; }

 private:
  static int change(check::Address base, int by) {
    static constinit std::mutex mutex;
    static auto& counts = *new std::map<check::Address, int>;
    const std::scoped_lock lock(mutex);
    const int count = counts[base] += by;
    if (count <= 0) counts.erase(base);
    return count;
  }
};

void record_import(const CallSite& at, const void* result, const void* handle) {
  check::Address address = 0;
  std::memcpy(&address, result, sizeof address);
  CUdeviceptr base = 0;
  size_t size_bytes = 0;
  if (!OpenHandles::open(address) || CUVET_BACKEND(cuMemGetAddressRange)(&base, &size_bytes, address) != CUDA_SUCCESS)
    return;
  size_bytes -= address - base;
  check::adopt(at.checker, at.name, at.api, check::Memory::kMapped, address,
               std::min(size_bytes, find_shared_size(handle).value_or(size_bytes)), result);
  if (const check::AllocationRef imported = at.checker.state.allocations.find(address)) imported->is_shared = true;
}

void record_close(const CallSite& at, check::Address address) {
  const check::AllocationRef imported = check::outermost(at.checker.state.allocations.find(address));
  if (!OpenHandles::close(address) || !imported || imported->memory != check::Memory::kMapped) return;
  if (check::record_free(at.checker, {at.name, at.api, address}, imported))
    at.checker.state.allocations.mark_released(imported);
}

}  // namespace
}  // namespace cuvet::intercept

CUVET_PLAIN(cuMemAddressReserve,
            (CUdeviceptr * ptr, size_t size, size_t alignment, CUdeviceptr wanted, unsigned long long flags),
            (ptr, size, alignment, wanted, flags),
            change_mappings(at, forward, [&] { at.checker.state.reservations.add({*ptr, *ptr + size}); }))
CUVET_PLAIN(cuMemAddressFree, (CUdeviceptr ptr, size_t size), (ptr, size),
            change_mappings(at, forward, [&] { remove_reservation(at.checker, at.name, {ptr, ptr + size}); }))
CUVET_PLAIN(cuMemCreate,
            (CUmemGenericAllocationHandle * handle, size_t size, const CUmemAllocationProp* prop,
             unsigned long long flags),
            (handle, size, prop, flags), describe_creation(at, handle, prop))
CUVET_PLAIN(cuMemMap,
            (CUdeviceptr ptr, size_t size, size_t offset, CUmemGenericAllocationHandle handle,
             unsigned long long flags),
            (ptr, size, offset, handle, flags),
            change_mappings(at, forward, [&] { record_mapping(at, {ptr, ptr + size}, handle); }))
CUVET_PLAIN(cuMemUnmap, (CUdeviceptr ptr, size_t size), (ptr, size),
            change_mappings(at, forward, [&] { remove_mappings(at.checker, at.name, {ptr, ptr + size}); }))
CUVET_PLAIN(cuMemSetAccess, (CUdeviceptr ptr, size_t size, const CUmemAccessDesc* desc, size_t count),
            (ptr, size, desc, count),
            change_mappings(at, forward, [&] { record_access(at, {ptr, ptr + size}, {desc, count}); }))

CUVET_PLAIN(cudaIpcOpenMemHandle, (void** devPtr, cudaIpcMemHandle_t handle, unsigned flags), (devPtr, handle, flags),
            on_success(at, at.call(output("devPtr", devPtr)), forward, [&] { record_import(at, devPtr, &handle); }))
CUVET_PLAIN(cuIpcOpenMemHandle, (CUdeviceptr * pdptr, CUipcMemHandle handle, unsigned flags), (pdptr, handle, flags),
            on_success(at, at.call(output("pdptr", pdptr)), forward, [&] { record_import(at, pdptr, &handle); }))
CUVET_PLAIN(cudaIpcCloseMemHandle, (void* devPtr), (devPtr),
            change_mappings(at, forward, [&] { record_close(at, address_of(devPtr)); }))
CUVET_PLAIN(cuIpcCloseMemHandle, (CUdeviceptr dptr), (dptr),
            change_mappings(at, forward, [&] { record_close(at, dptr); }))
