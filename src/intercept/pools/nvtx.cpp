// cuvet as a tool of NVTX, for its memory API. NVTX loads the library that NVTX_INJECTION64_PATH names.
//
// A heap that is a suballocator is a part of its allocation, and its regions are parts of that. The regions of any
// other heap only describe a layout, so they are kept just for the permissions that may be given to them.
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExtMem.h>
#include <nvtx3/nvToolsExtMemCudaRt.h>

#include <cstring>
#include <iterator>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "check/calls/pools/parts.h"
#include "intercept/pools/pool_call.h"
#include "report/unchecked.h"

namespace cuvet::intercept {
namespace {

using check::Address;
using check::Span;

struct NvtxHeap {
  Span addresses;
  bool is_suballocator = false;

  // As pools: that of its regions, and that which the heap itself comes from.
  const void* regions() const { return this; }
  const void* itself() const { return &is_suballocator; }
};

struct NvtxRegion {
  Address end = 0;
  const NvtxHeap* heap = nullptr;  // null for the process's
};

struct NvtxPermissions {
  device::Accesses excluded = 0;
  check::Denials denials;
};

// The handles of the permissions that always exist; a device's is the first plus its number.
constexpr uintptr_t kProcessPermissions = 1, kFirstDevicePermissions = 2, kFirstCreatedPermissions = 1 << 16;

struct NvtxState {
  std::mutex mutex;
  std::map<nvtxMemHeapHandle_t, std::unique_ptr<NvtxHeap>> heaps;
  std::multimap<Address, NvtxRegion> regions;  // of two with one base, the inner comes later
  std::map<uintptr_t, NvtxPermissions> permissions;
  uintptr_t next_permissions = kFirstCreatedPermissions;
};

[[gnu::tls_model("initial-exec")]] constinit thread_local uintptr_t bound_permissions = 0;

class NvtxCall : public PoolCall {
 public:
  [[gnu::always_inline]] NvtxCall() = default;

  NvtxState& all = state();

  // The addresses of the region, or else the allocation, that starts there.
  std::optional<Span> region_at(Address base) const {
    const check::AllocationRef allocation = checker().state.allocations.find(base);
    const bool is_there = allocation && allocation->live() && allocation->holds(base);
    if (const auto known = innermost_region(base); known != all.regions.end() && is_there)
      return Span{base, known->second.end};
    return is_there ? std::optional(Span{allocation->base, allocation->end()}) : std::nullopt;
  }

  std::multimap<Address, NvtxRegion>::iterator innermost_region(Address base) const {
    const auto [first, last] = all.regions.equal_range(base);
    return first == last ? all.regions.end() : std::prev(last);
  }

  void forget_regions_of(const NvtxHeap* heap) {
    std::erase_if(all.regions, [&](const auto& entry) {
      if (entry.second.heap == heap && *this) checker().state.permissions.forget({entry.first, entry.second.end});
      return entry.second.heap == heap;
    });
  }

 private:
  static NvtxState& state() {
    static auto& state = *new NvtxState;
    return state;
  }

  const std::scoped_lock<std::mutex> lock_{all.mutex};
};

// An element may be larger in a later version.
template <class Element>
void for_each_element(const void* elements, size_t count, size_t size_bytes, const auto& visit) {
  for (size_t i = 0; elements && size_bytes >= sizeof(Element) && i < count; ++i) {
    Element element;
    std::memcpy(&element, static_cast<const char*>(elements) + i * size_bytes, sizeof element);
    visit(element, i);
  }
}

Span span_of(const nvtxMemVirtualRangeDesc_t& range) {
  return {check::address_of(range.ptr), check::saturating_sum(check::address_of(range.ptr), range.size)};
}

const char* keep_wide_label(const wchar_t* text) {
  std::string narrow;
  for (; *text != 0; ++text) narrow += *text > 0 && *text < 0x80 ? static_cast<char>(*text) : '?';
  return check::keep_label(narrow);
}

const char* label_of(uint32_t type, nvtxMessageValue_t message) {
  if (!message.ascii) return nullptr;
  if (type == NVTX_MESSAGE_TYPE_ASCII) return check::keep_label(message.ascii);
  if (type == NVTX_MESSAGE_TYPE_UNICODE) return keep_wide_label(message.unicode);
  return type == NVTX_MESSAGE_TYPE_REGISTERED ? reinterpret_cast<const char*>(message.registered) : nullptr;
}

const char* register_string(nvtxDomainHandle_t /*domain*/, const char* text) {
  const OwnCode own;
  return text ? check::keep_label(text) : nullptr;
}

bool is_linear(uint32_t type) {
  if (type != NVTX_MEM_TYPE_VIRTUAL_ADDRESS)
    report::unchecked(report::Omission::kPool, "NVTX's heaps and regions in CUDA arrays",
                      "cuvet follows only those in linear memory");
  return type == NVTX_MEM_TYPE_VIRTUAL_ADDRESS;
}

nvtxMemHeapHandle_t register_heap(nvtxDomainHandle_t /*domain*/, const nvtxMemHeapDesc_t* given) {
  NvtxCall call;
  if (!given || !is_linear(given->type) || !given->typeSpecificDesc) return nullptr;
  auto heap = std::make_unique<NvtxHeap>(
      NvtxHeap{span_of(*static_cast<const nvtxMemVirtualRangeDesc_t*>(given->typeSpecificDesc)),
               given->usage == NVTX_MEM_HEAP_USAGE_TYPE_SUB_ALLOCATOR});
  if (call && heap->is_suballocator)
    if (const check::AllocationRef part =
            check::allocate_part(call.checker(), {"nvtxMemHeapRegister", heap->itself(), heap->addresses.begin},
                                 heap->addresses.size(), true))
      part->label = given->structSize >= sizeof *given ? label_of(given->messageType, given->message) : nullptr;
  // NVTX documents that the handle is the heap's address. A heap inside another may have the same.
  Address handle = heap->addresses.begin;
  while (call.all.heaps.contains(reinterpret_cast<nvtxMemHeapHandle_t>(handle))) ++handle;
  return call.all.heaps.emplace(reinterpret_cast<nvtxMemHeapHandle_t>(handle), std::move(heap)).first->first;
}

void unregister_heap(nvtxDomainHandle_t /*domain*/, nvtxMemHeapHandle_t handle) {
  NvtxCall call;
  const auto heap = call.all.heaps.extract(handle);
  if (!heap) return;
  call.forget_regions_of(heap.mapped().get());
  if (!call) return;
  check::dissolve_pool(call.checker(), heap.mapped()->regions());
  check::dissolve_pool(call.checker(), heap.mapped()->itself());
}

void reset_heap(nvtxDomainHandle_t /*domain*/, nvtxMemHeapHandle_t handle) {
  NvtxCall call;
  const auto heap = call.all.heaps.find(handle);
  if (heap == call.all.heaps.end()) return handle ? void() : call.forget_regions_of(nullptr);
  call.forget_regions_of(heap->second.get());
  if (call) check::free_parts(call.checker(), {"nvtxMemHeapReset", heap->second->regions()});
}

void register_regions(nvtxDomainHandle_t /*domain*/, const nvtxMemRegionsRegisterBatch_t* batch) {
  const NvtxCall call;
  if (!batch || !is_linear(batch->regionType)) return;
  const auto found = call.all.heaps.find(batch->heap);
  const NvtxHeap* const heap = found == call.all.heaps.end() ? nullptr : found->second.get();
  for_each_element<nvtxMemVirtualRangeDesc_t>(
      batch->regionDescElements, batch->regionCount, batch->regionDescElementSize,
      [&](const auto& range, size_t index) {
        const Span region = span_of(range);
        if (batch->regionHandleElementsOut)
          batch->regionHandleElementsOut[index] = reinterpret_cast<nvtxMemRegionHandle_t>(region.begin);
        if (const auto old = call.innermost_region(region.begin);
            old != call.all.regions.end() && old->second.heap == heap)
          call.all.regions.erase(old);
        call.all.regions.emplace(region.begin, NvtxRegion{region.end, heap});
        if (call && heap && heap->is_suballocator)
          check::allocate_part(call.checker(), {"nvtxMemRegionsRegister", heap->regions(), region.begin},
                               region.size());
      });
}

void resize_regions(nvtxDomainHandle_t /*domain*/, const nvtxMemRegionsResizeBatch_t* batch) {
  const NvtxCall call;
  if (!call || !batch || !is_linear(batch->regionType)) return;
  for_each_element<nvtxMemVirtualRangeDesc_t>(
      batch->regionDescElements, batch->regionDescCount, batch->regionDescElementSize, [&](const auto& range, size_t) {
        const Span resized = span_of(range);
        const auto region = call.innermost_region(resized.begin);
        if (region == call.all.regions.end()) return;
        region->second.end = resized.end;
        if (const NvtxHeap* heap = region->second.heap)
          check::resize_part(call.checker(), {"nvtxMemRegionsResize", heap->regions(), resized.begin}, resized.size());
      });
}

void unregister_region(const NvtxCall& call, Address base) {
  constexpr const char* kName = "nvtxMemRegionsUnregister";
  if (const auto region = call.innermost_region(base); region != call.all.regions.end()) {
    const NvtxRegion known = call.all.regions.extract(region).mapped();
    if (known.heap) check::free_part(call.checker(), {kName, known.heap->regions(), base});
    return call.checker().state.permissions.forget({base, known.end});
  }
  // It is freed a second time, or by an address in its middle.
  const check::AllocationRef part = call.checker().state.allocations.find(base);
  for (const auto& [handle, heap] : call.all.heaps)
    if (part && part->pool == heap->regions()) check::free_part(call.checker(), {kName, part->pool, base});
}

void unregister_regions(nvtxDomainHandle_t /*domain*/, const nvtxMemRegionsUnregisterBatch_t* batch) {
  const NvtxCall call;
  if (!call || !batch) return;
  for_each_element<nvtxMemRegionRef_t>(
      batch->refElements, batch->refCount, batch->refElementSize,
      [&](const auto& region, size_t) { unregister_region(call, check::address_of(region.pointer)); });
}

void name_regions(nvtxDomainHandle_t /*domain*/, const nvtxMemRegionsNameBatch_t* batch) {
  const NvtxCall call;
  if (!call || !batch) return;
  for_each_element<nvtxMemRegionNameDesc_t>(
      batch->regionElements, batch->regionCount, batch->regionElementSize, [&](const auto& named, size_t) {
        const Address base = check::address_of(named.region.pointer);
        const check::AllocationRef allocation = call.checker().state.allocations.find(base);
        if (allocation && call.region_at(base) == Span{allocation->base, allocation->end()})
          allocation->label = label_of(named.nameType, named.name);
      });
}

static_assert(NVTX_MEM_PERMISSIONS_REGION_FLAGS_READ == device::kReadAccess &&
              NVTX_MEM_PERMISSIONS_REGION_FLAGS_WRITE == device::kWriteAccess &&
              NVTX_MEM_PERMISSIONS_REGION_FLAGS_ATOMIC == device::kAtomicAccess);

check::Denial denial_of(uint32_t flags) {
  constexpr uint32_t kReadWrite = device::kReadAccess | device::kWriteAccess;
  if ((flags & NVTX_MEM_PERMISSIONS_REGION_FLAGS_RESET) != 0) return {};
  const uint32_t denied = (flags & kReadWrite) == kReadWrite ? 0 : ~flags & device::kAnyAccess;
  return {static_cast<device::Accesses>(denied), "nvtxMemPermissionsAssign", host::Stack::capture()};
}

int device_of_permissions(uintptr_t handle) {
  return handle < kFirstDevicePermissions ? check::Permissions::kAllDevices
                                          : static_cast<int>(handle - kFirstDevicePermissions);
}

void assign_permissions(nvtxDomainHandle_t /*domain*/, const nvtxMemPermissionsAssignBatch_t* batch) {
  const NvtxCall call;
  if (!call || !batch) return;
  const auto handle = reinterpret_cast<uintptr_t>(batch->permissions);
  for_each_element<nvtxMemPermissionsAssignRegionDesc_t>(
      batch->regionElements, batch->regionCount, batch->regionElementSize, [&](const auto& rule, size_t) {
        const std::optional<Span> region = call.region_at(check::address_of(rule.region.pointer));
        if (!region) return;
        if (handle < kFirstCreatedPermissions)
          call.checker().state.permissions.set(check::Permissions::Source::kDeclared, device_of_permissions(handle),
                                               *region, denial_of(rule.flags));
        else if (const auto created = call.all.permissions.find(handle); created != call.all.permissions.end())
          created->second.denials.assign(*region, denial_of(rule.flags));
      });
}

uintptr_t create_permissions(nvtxDomainHandle_t /*domain*/, int32_t flags) {
  const NvtxCall call;
  call.all.permissions[call.all.next_permissions].excluded = flags & device::kAnyAccess;
  return call.all.next_permissions++;
}

void unbind(const NvtxCall& call) {
  if (std::exchange(bound_permissions, 0) != 0 && call) call.checker().state.permissions.bind(std::nullopt);
}

void destroy_permissions(nvtxDomainHandle_t /*domain*/, uintptr_t handle) {
  const NvtxCall call;
  call.all.permissions.erase(handle);
  if (handle == bound_permissions) unbind(call);
}

void reset_permissions(nvtxDomainHandle_t /*domain*/, uintptr_t handle) {
  const NvtxCall call;
  if (const auto created = call.all.permissions.find(handle); created != call.all.permissions.end())
    created->second.denials = check::Denials();
  else if (call && handle < kFirstCreatedPermissions)
    call.checker().state.permissions.forget_declared(device_of_permissions(handle));
}

void bind_permissions(nvtxDomainHandle_t /*domain*/, uintptr_t handle, uint32_t scope, uint32_t flags) {
  const NvtxCall call;
  const auto created = call.all.permissions.find(handle);
  if (!call || created == call.all.permissions.end()) return;
  if (scope != NVTX_MEM_PERMISSIONS_BIND_SCOPE_CUDA_STREAM) {
    report::unchecked(report::Omission::kPool, "NVTX's permissions for host code",
                      "cuvet applies them only to kernels");
    return;
  }
  bound_permissions = handle;
  const auto elsewhere = static_cast<device::Accesses>(created->second.excluded | (flags & device::kAnyAccess));
  call.checker().state.permissions.bind(check::Permissions::Binding{
      created->second.denials, {elsewhere, "nvtxMemPermissionsBind", host::Stack::capture()}});
}

void unbind_permissions(nvtxDomainHandle_t /*domain*/, uint32_t scope) {
  const NvtxCall call;
  if (scope == NVTX_MEM_PERMISSIONS_BIND_SCOPE_CUDA_STREAM) unbind(call);
}

uintptr_t process_permissions(nvtxDomainHandle_t /*domain*/) { return kProcessPermissions; }

uintptr_t device_permissions(nvtxDomainHandle_t /*domain*/, int device) { return kFirstDevicePermissions + device; }

void set_peer_access(nvtxDomainHandle_t /*domain*/, uintptr_t /*handle*/, int /*peer*/, uint32_t /*flags*/) {
  const OwnCode own;
  report::unchecked(report::Omission::kPool, "what nvtxMemCudaSetPeerAccess rules out",
                    "cuvet applies only the permissions of regions");
}

void mark_initialized(nvtxDomainHandle_t /*domain*/, cudaStream_t /*stream*/, uint8_t /*is_per_thread*/,
                      const nvtxMemMarkInitializedBatch_t* batch) {
  const NvtxCall call;
  if (!call || !batch || !is_linear(batch->regionType)) return;
  for_each_element<nvtxMemVirtualRangeDesc_t>(
      batch->regionDescElements, batch->regionDescCount, batch->regionDescElementSize,
      [&](const auto& range, size_t) { check::mark_written(call.checker().state, span_of(range)); });
}

}  // namespace

// Of NVTX's core, only a string that is registered matters, since it may name a region.
CUVET_EXPORT int InitializeInjectionNvtx2(
    NvtxGetExportTableFunc_t get_table) {  // NOLINT(readability-identifier-naming)
  const auto* callbacks = static_cast<const NvtxExportTableCallbacks*>(get_table(NVTX_ETID_CALLBACKS));
  NvtxFunctionTable table = nullptr;
  unsigned size = 0;
  if (!callbacks || !callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &table, &size) ||
      size <= NVTX_CBID_CORE2_DomainRegisterStringA)
    return 0;
  *table[NVTX_CBID_CORE2_DomainRegisterStringA] = reinterpret_cast<NvtxFunctionPointer>(register_string);
  return 1;
}

// A slot that is left alone does nothing.
CUVET_EXPORT int InitializeInjectionNvtxExtension(
    nvtxExtModuleInfo_t* module) {  // NOLINT(readability-identifier-naming)
  if (module->moduleId != NVTX_EXT_MODULEID_MEM || module->segmentsCount == 0) return 1;
  if (module->compatId >> 8 != NVTX_EXT_COMPATID_MEM >> 8) {
    const OwnCode own;
    report::unchecked(report::Omission::kPool, "the pools that NVTX describes",
                      "cuvet does not know this version of NVTX's memory API");
    return 1;
  }
  const auto fill = [segment = module->segments](size_t slot, auto* function) {
    if (slot < segment->slotCount) segment->functionSlots[slot] = reinterpret_cast<intptr_t>(function);
  };
  fill(NVTX3EXT_CBID_nvtxMemHeapRegister, register_heap);
  fill(NVTX3EXT_CBID_nvtxMemHeapUnregister, unregister_heap);
  fill(NVTX3EXT_CBID_nvtxMemHeapReset, reset_heap);
  fill(NVTX3EXT_CBID_nvtxMemRegionsRegister, register_regions);
  fill(NVTX3EXT_CBID_nvtxMemRegionsResize, resize_regions);
  fill(NVTX3EXT_CBID_nvtxMemRegionsUnregister, unregister_regions);
  fill(NVTX3EXT_CBID_nvtxMemRegionsName, name_regions);
  fill(NVTX3EXT_CBID_nvtxMemPermissionsAssign, assign_permissions);
  fill(NVTX3EXT_CBID_nvtxMemPermissionsCreate, create_permissions);
  fill(NVTX3EXT_CBID_nvtxMemPermissionsDestroy, destroy_permissions);
  fill(NVTX3EXT_CBID_nvtxMemPermissionsReset, reset_permissions);
  fill(NVTX3EXT_CBID_nvtxMemPermissionsBind, bind_permissions);
  fill(NVTX3EXT_CBID_nvtxMemPermissionsUnbind, unbind_permissions);
  fill(NVTX3EXT_CBID_nvtxMemCudaGetProcessWidePermissions, process_permissions);
  fill(NVTX3EXT_CBID_nvtxMemCudaGetDeviceWidePermissions, device_permissions);
  fill(NVTX3EXT_CBID_nvtxMemCudaSetPeerAccess, set_peer_access);
  fill(NVTX3EXT_CBID_nvtxMemCudaMarkInitialized, mark_initialized);
  return 1;
}

}  // namespace cuvet::intercept
