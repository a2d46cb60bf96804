// Finds the object that a refused access was meant for: that of its root if there is one, else that of its address.
#include "check/kernels/access.h"

#include "check/state/bounds.h"
#include "device/null_page.h"
#include "host/mapping.h"

namespace cuvet::check {
namespace {

using analysis::Root;
using device::Violation;
using Object = BadAccess::Object;

// Below this, and as far above a null root, an address is put down to a null pointer.
constexpr uint64_t kJustBeforeBytes = 512;

const ptx::Variable* variable_at_root(const analysis::Kernel& kernel, const Violation& violation) {
  if (violation.site >= kernel.sites.size()) return nullptr;
  const analysis::Site& site = kernel.sites[violation.site];
  if (site.root.kind == Root::Kind::kModuleVariable) return &kernel.module->variables[site.root.index];
  return site.root.kind == Root::Kind::kVariable ? &kernel.functions.at(site.function).variables[site.root.index]
                                                 : nullptr;
}

bool is_dynamic_shared(const ptx::Module& module, std::string_view name) {
  return std::ranges::any_of(module.variables, [&](const ptx::Variable& variable) {
    return variable.name == name && variable.space == ptx::Space::kShared &&
           variable.linkage == ptx::Linkage::kExternal;
  });
}

// Objects that the device itself has named or measured.
bool take_device_object(BadAccess& access, const analysis::Kernel& kernel, const Violation& violation) {
  const bool given = violation.object_bytes != 0 || !violation.object_name.empty() || violation.object_base != 0;
  access.name = violation.object_name;
  access.base = violation.object_base;
  access.size_bytes = violation.object_bytes;
  if (violation.space == ptx::Space::kShared) {
    access.object = access.name.empty()                              ? Object::kAllShared
                    : is_dynamic_shared(*kernel.module, access.name) ? Object::kDynamicShared
                                                                     : Object::kSharedArray;
  } else if (violation.space == ptx::Space::kLocal) {
    access.object = Object::kLocalFrame;
  } else if (violation.space == ptx::Space::kParam) {
    access.object = Object::kArgument;
  } else if (given) {
    access.object = access.name.empty() ? Object::kHeapAllocation : Object::kVariable;
  } else if (const ptx::Variable* variable = variable_at_root(kernel, violation)) {
    access = {&violation,     access.kind,    Object::kVariable,   nullptr,
              variable->name, violation.root, variable->size_bytes};
  }
  return access.has_extent();
}

AllocationRef allocation_around(const Allocations& allocations, Address address) {
  AllocationRef around = allocations.find(address);
  if (around && around->holds(address)) return around;
  AllocationRef above = allocations.next_above(address);
  const uint64_t limit = around ? address - around->end() : kJustBeforeBytes;
  return above && above->memory != Memory::kRegistered && above->base - address <= limit ? above : around;
}

AllocationRef allocation_meant(const State& state, const Violation& violation, const KernelLaunch& launch) {
  const auto bounds_at = [&](Address address) { return bounds_for(state, address, launch.sequence, launch.memory); };
  const Bounds of_root = violation.root ? bounds_at(violation.root) : Bounds();
  const Address deciding = device::deciding_address(of_root.claim, of_root.begin, violation.root, violation.address);
  if (AllocationRef found = bounds_at(deciding).allocation; found && found->holds(deciding)) return found;
  if (of_root.allocation && violation.root <= of_root.allocation->end()) return of_root.allocation;
  return allocation_around(state.allocations, violation.address);
}

Object object_outside_allocations(const KernelLaunch& launch, const Violation& violation) {
  const auto is_host = [](Address address) { return host::accessible_bytes(address, 1, host::Permission::kRead) != 0; };
  const bool root_known = violation.site < launch.kernel->sites.size() &&
                          launch.kernel->sites[violation.site].root.kind == Root::Kind::kParameter;
  if (violation.address + device::kNullPageBytes < 2 * device::kNullPageBytes || (root_known && violation.root == 0))
    return Object::kNull;
  return is_host(violation.address) || (violation.root && is_host(violation.root)) ? Object::kHostMemory
                                                                                   : Object::kNothing;
}

}  // namespace

BadAccess identify(const State& state, const KernelLaunch& launch, const Violation& violation) {
  BadAccess access{.violation = &violation};
  bool freed = violation.object_freed;
  if (!take_device_object(access, *launch.kernel, violation)) {
    access.allocation = allocation_meant(state, violation, launch);
    access.object = access.allocation ? Object::kAllocation : object_outside_allocations(launch, violation);
    access.base = access.allocation ? access.allocation->base : 0;
    access.size_bytes = access.allocation ? access.allocation->size_bytes : 0;
    freed = access.allocation && !access.allocation->live(launch.sequence);
  }
  access.offset_bytes = static_cast<int64_t>(violation.address - access.base);
  const bool is_inside = access.allocation && access.allocation->holds(violation.address) &&
                         access.allocation->holds(violation.address + violation.size_bytes - 1);
  if (is_inside && !freed && violation.kind == Violation::Kind::kBadAddress) {
    access.is_in_closed_gap = access.allocation->has_closed_gaps;
    if (launch.memory.restrictions && !access.is_in_closed_gap && violation.site < launch.kernel->sites.size())
      access.denial =
          launch.memory.restrictions->find({violation.address, violation.address + violation.size_bytes},
                                           device::accesses_of(launch.kernel->sites[violation.site].access));
  }
  const bool is_remote = is_inside && !access.denial && launch.device >= 0 &&
                         access.allocation->device != launch.device && !access.allocation->host_accessible();
  access.kind = violation.kind == Violation::Kind::kMisaligned ? report::Kind::kKernelMisalignedAccess
                : freed                                        ? report::Kind::kUseAfterFree
                : is_remote                                    ? report::Kind::kWrongMemorySpace
                : access.object == Object::kHostMemory         ? report::Kind::kKernelHostPointer
                                                               : report::Kind::kKernelOutOfBounds;
  return access;
}

}  // namespace cuvet::check
