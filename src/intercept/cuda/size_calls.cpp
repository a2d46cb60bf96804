// The calls through which a program could observe red zones and the quarantine: each gets the answer that it would get
// without them, and none waits for the device.
#include <algorithm>
#include <cstdint>
#include <cstring>
#include <utility>

#include "api/toolkit.h"
#include "intercept/cuda/entry_point.h"

namespace cuvet::intercept {
namespace {

// What CUDA made at this address, red zone included, unless it has that memory back.
check::AllocationRef reserved_allocation(const CallSite& at, check::Address address) {
  check::AllocationRef allocation = check::outermost(at.checker.state.allocations.find(address));
  return allocation && !allocation->released ? allocation : nullptr;
}

// Whether CUDA knows the address only because it lies in a red zone or in the quarantine.
bool is_hidden(const CallSite& at, check::Address address) {
  const check::AllocationRef allocation = reserved_allocation(at, address);
  return allocation && ((!allocation->live() && !allocation->graph_owned) || !allocation->holds(address));
}

void hide_red_zone(const CallSite& at, check::Address address, size_t* size_bytes) {
  const check::AllocationRef allocation = reserved_allocation(at, address);
  if (size_bytes && allocation && *size_bytes == allocation->size_bytes + allocation->red_zone_bytes)
    *size_bytes = allocation->size_bytes;
}

// Nothing is mapped there, so CUDA answers as for any pointer that it does not know.
constexpr CUdeviceptr kUnknownAddress = 256;

// `real(address)` makes the query, and `size_bytes` is where it stores the size of the range, or null.
template <class Real>
int query_pointer(const CallSite& at, check::Call&& call, CUdeviceptr address, size_t* size_bytes, Real real) {
  const auto forward = [&] { return real(is_hidden(at, address) ? kUnknownAddress : address); };
  call.may_fail = true;
  return on_success(at, std::move(call), forward, [&] { hide_red_zone(at, address, size_bytes); });
}

size_t* range_size_among(unsigned count, const CUpointer_attribute* attributes, void* const* values) {
  for (unsigned i = 0; attributes && values && i < count; ++i)
    if (attributes[i] == CU_POINTER_ATTRIBUTE_RANGE_SIZE) return static_cast<size_t*>(values[i]);
  return nullptr;
}

// CUDA takes only the length of the whole allocation, or 0.
template <class Real>
int attach(const CallSite& at, check::Address address, size_t length, Real real) {
  const check::AllocationRef allocation = reserved_allocation(at, address);
  if (allocation && allocation->base == address && length == allocation->size_bytes)
    length += allocation->red_zone_bytes;
  const int status = real(length);
  at.conclude(status);
  return status;
}

template <class Forward>
int get_memory_info(const CallSite& at, size_t* free_bytes, size_t* total_bytes, Forward& forward) {
  constexpr size_t kAllocationAlignment = 512;
  check::Quarantine& quarantine = at.checker.state.quarantine;
  const int device = at.checker.back_end.current_device(at.api);
  quarantine.release_finished_frees(at.checker.back_end);
  quarantine.release_if_idle(at.checker.back_end, device);
  const auto is_free_to_program = [device](const check::Allocation& held) {
    return held.memory == check::Memory::kDevice && held.device == device && !held.stream_ordered;
  };
  return on_success(at, at.call(check::output("free", free_bytes), check::output("total", total_bytes)), forward, [&] {
    if (free_bytes)
      *free_bytes +=
          quarantine.held_bytes(is_free_to_program, kAllocationAlignment) + at.checker.back_end.shadow_bytes();
  });
}

template <class Forward>
int get_pointer_attributes(const CallSite& at, cudaPointerAttributes* attributes, const void* pointer,
                           Forward& forward) {
  const size_t size_bytes = api::size_in_toolkit<cudaPointerAttributes>(runtime_major_version());
  check::Operand result = check::output("attributes", reinterpret_cast<char*>(attributes));
  if (attributes) result.footprint = check::bytes(size_bytes);
  return on_success(at, at.call(result), forward, [&] {
    const cudaPointerAttributes none{cudaMemoryTypeUnregistered, cudaInvalidDeviceId};
    if (is_hidden(at, check::address_of(pointer))) std::memcpy(attributes, &none, size_bytes);
  });
}

// A pool can give back only what is not in the quarantine.
check::Call after_finished_frees(const CallSite& at) {
  at.checker.state.quarantine.release_finished_frees(at.checker.back_end);
  return at.call();
}

// `real(attribute, value)` asks the pool. The driver numbers the attributes as the runtime does.
template <class Real>
int get_pool_attribute(const CallSite& at, const void* handle, int attribute, void* value, Real real) {
  const auto forward = [&] { return real(attribute, value); };
  if (attribute < cudaMemPoolAttrReleaseThreshold ||
      (attribute > cudaMemPoolAttrUsedMemHigh && attribute != api::pool_attribute::kMaxPoolSize))
    return check::intercept(at.checker, at.call(check::output("value", static_cast<int*>(value))), forward);
  check::State& state = at.checker.state;
  if (attribute == cudaMemPoolAttrReservedMemCurrent) state.quarantine.release_finished_frees(at.checker.back_end);
  auto* const figure = static_cast<uint64_t*>(value);
  return on_success(at, at.call(check::output("value", figure)), forward, [&] {
    if (attribute != cudaMemPoolAttrUsedMemCurrent && attribute != cudaMemPoolAttrUsedMemHigh) return;
    const check::Pools::Pool pool = state.pools.find(handle);
    const size_t hidden = pool.red_zone_bytes + state.quarantine.held_bytes([handle](const check::Allocation& held) {
      return held.memory_pool == handle;
    });
    uint64_t used = *figure;
    if (attribute == cudaMemPoolAttrUsedMemHigh) real(cudaMemPoolAttrUsedMemCurrent, &used);
    used -= std::min<uint64_t>(used, hidden);
    // Code that cuvet does not see may use the pool too.
    const uint64_t unseen = used - std::min<uint64_t>(used, pool.used_bytes);
    *figure =
        attribute == cudaMemPoolAttrUsedMemCurrent ? used : std::min<uint64_t>(*figure, pool.most_used_bytes + unseen);
  });
}

template <class Forward>
int set_pool_attribute(const CallSite& at, const void* handle, int attribute, Forward& forward) {
  return on_success(at, at.call(), forward, [&] {
    if (attribute == cudaMemPoolAttrUsedMemHigh) at.checker.state.pools.reset_most_used(handle);
  });
}

// Where `maxSize` now is, older toolkits have reserved bytes that must be 0.
template <class Properties, class Forward>
int create_pool(const CallSite& at, CUmemoryPool* pool, const Properties* properties, Forward& forward) {
  return on_success(at, at.call(check::output("memPool", pool)), forward,
                    [&] { at.checker.state.pools.create(*pool, properties->maxSize != 0); });
}

}  // namespace
}  // namespace cuvet::intercept

CUVET_PLAIN(cudaMemGetInfo, (size_t* free, size_t* total), (free, total), get_memory_info(at, free, total, forward))
CUVET_PLAIN(cuMemGetInfo, (size_t* free, size_t* total), (free, total), get_memory_info(at, free, total, forward))

CUVET_PLAIN(cudaPointerGetAttributes, (cudaPointerAttributes * attributes, const void* ptr), (attributes, ptr),
            get_pointer_attributes(at, attributes, ptr, forward))
CUVET_PLAIN(cuPointerGetAttribute, (void* data, CUpointer_attribute attribute, CUdeviceptr ptr), (data, attribute, ptr),
            query_pointer(at, at.call(), ptr, range_size_among(1, &attribute, &data),
                          [&](CUdeviceptr asked) { return real(data, attribute, asked); }))
CUVET_PLAIN(cuPointerGetAttributes, (unsigned count, CUpointer_attribute* attributes, void** data, CUdeviceptr ptr),
            (count, attributes, data, ptr),
            query_pointer(at, at.call(), ptr, range_size_among(count, attributes, data),
                          [&](CUdeviceptr asked) { return real(count, attributes, data, asked); }))
CUVET_PLAIN(cuMemGetAddressRange, (CUdeviceptr * pbase, size_t* psize, CUdeviceptr dptr), (pbase, psize, dptr),
            query_pointer(at, at.call(output("pbase", pbase), output("psize", psize)), dptr, psize,
                          [&](CUdeviceptr asked) { return real(pbase, psize, asked); }))
CUVET_PLAIN(cudaGraphMemAllocNodeGetParams, (cudaGraphNode_t node, cudaMemAllocNodeParams* p), (node, p),
            on_success(at, at.call(), forward, [&] { hide_red_zone(at, address_of(p->dptr), &p->bytesize); }))
CUVET_PLAIN(cuGraphMemAllocNodeGetParams, (CUgraphNode node, CUDA_MEM_ALLOC_NODE_PARAMS* p), (node, p),
            on_success(at, at.call(), forward, [&] { hide_red_zone(at, p->dptr, &p->bytesize); }))

CUVET_QUEUED(cudaStreamAttachMemAsync, (cudaStream_t stream, void* devPtr, size_t length, unsigned flags),
             (stream, devPtr, length, flags),
             attach(at, address_of(devPtr), length, [&](size_t n) { return real(stream, devPtr, n, flags); }))
CUVET_QUEUED(cuStreamAttachMemAsync, (CUstream stream, CUdeviceptr dptr, size_t length, unsigned flags),
             (stream, dptr, length, flags),
             attach(at, dptr, length, [&](size_t n) { return real(stream, dptr, n, flags); }))

CUVET_PLAIN(cudaMemPoolCreate, (cudaMemPool_t * pool, const cudaMemPoolProps* properties), (pool, properties),
            create_pool(at, pool, properties, forward))
CUVET_PLAIN(cuMemPoolCreate, (CUmemoryPool * pool, const CUmemPoolProps* properties), (pool, properties),
            create_pool(at, pool, properties, forward))
CUVET_PLAIN(cudaMemPoolDestroy, (cudaMemPool_t pool), (pool), after_finished_frees(at))
CUVET_PLAIN(cuMemPoolDestroy, (CUmemoryPool pool), (pool), after_finished_frees(at))
CUVET_PLAIN(cudaMemPoolTrimTo, (cudaMemPool_t pool, size_t kept), (pool, kept), after_finished_frees(at))
CUVET_PLAIN(cuMemPoolTrimTo, (CUmemoryPool pool, size_t kept), (pool, kept), after_finished_frees(at))
CUVET_PLAIN(cudaMemPoolGetAttribute, (cudaMemPool_t pool, cudaMemPoolAttr attr, void* value), (pool, attr, value),
            get_pool_attribute(at, pool, attr, value, [&](int asked, void* answer) {
              return real(pool, static_cast<cudaMemPoolAttr>(asked), answer);
            }))
CUVET_PLAIN(cuMemPoolGetAttribute, (CUmemoryPool pool, CUmemPool_attribute attr, void* value), (pool, attr, value),
            get_pool_attribute(at, pool, attr, value, [&](int asked, void* answer) {
              return real(pool, static_cast<CUmemPool_attribute>(asked), answer);
            }))
CUVET_PLAIN(cudaMemPoolSetAttribute, (cudaMemPool_t pool, cudaMemPoolAttr attr, void* value), (pool, attr, value),
            set_pool_attribute(at, pool, attr, forward))
CUVET_PLAIN(cuMemPoolSetAttribute, (CUmemoryPool pool, CUmemPool_attribute attr, void* value), (pool, attr, value),
            set_pool_attribute(at, pool, attr, forward))
