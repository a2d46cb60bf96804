// What a library operation can do to the kernel that called it: checked accesses, allocations and reports.
#include <bit>
#include <cstring>
#include <optional>

#include "cpu/builtins/library.h"
#include "cpu/memory/addresses.h"
#include "cpu/memory/device_heap.h"
#include "cpu/sanitize/hooks/library.h"

namespace cuvet::cpu {
namespace {

std::optional<ResolvedAddress> resolve_anew(const LibraryCall& call, unsigned lane, const LibraryAddress& at,
                                            size_t bytes) {
  Request request{call.warp.library_operation, at.site, at.space, {}, at.root, at.address, bytes};
  if (at.site != ptx::kNone)
    if (const analysis::Site& known = call.warp.owner->launch_state().program.kernel->sites[at.site];
        known.access != analysis::Access::kNone && known.root.kind != analysis::Root::Kind::kReg)
      request.root = known.root;
  const std::optional<ResolvedAddress> resolved = resolve(call.warp, lane, request);
  if (resolved && !resolved->is_restricted)
    call.recent[at.site % 2] = {at, resolved->bounds.low, resolved->bounds.high, resolved->bounds.offset,
                                resolved->space};
  return resolved;
}

std::optional<ResolvedAddress> resolve_for_library(const LibraryCall& call, unsigned lane, uint32_t site,
                                                   ptx::Space space, uint64_t address, size_t bytes, uint64_t root,
                                                   const void* stored = nullptr) {
  const LibraryCall::Recent& recent = call.recent[site % 2];
  const uint64_t distance = address - recent.low, size_bytes = recent.high - recent.low;
  const bool again = recent.from.site == site && recent.from.space == space && recent.from.root == root &&
                     distance < size_bytes && bytes <= size_bytes - distance;
  const std::optional<ResolvedAddress> resolved =
      again ? ResolvedAddress{{recent.low, recent.high, recent.offset, root}, recent.space}
            : resolve_anew(call, lane, {site, space, address, root}, bytes);
  if (BlockShadow* shadow = call.warp.owner->shadow(); shadow && resolved)
    hooks::library_access(*shadow, call.warp, lane, site, *resolved, address, bytes, stored);
  return resolved;
}

}  // namespace

const Launch& LibraryCall::launch() const { return warp.owner->launch_state().launch; }

const void* LibraryCall::plan() const { return warp.owner->operation(warp.library_operation).library.plan.get(); }

const ptx::Function& LibraryCall::function() const {
  return warp.owner->launch_state().program.function(warp.owner->operation(warp.library_operation).function);
}

device::ThreadId LibraryCall::thread(unsigned lane) const { return warp.owner->thread_id(warp, lane); }

bool LibraryCall::load(unsigned lane, uint32_t site, ptx::Space space, uint64_t address, void* to, size_t bytes,
                       uint64_t root) const {
  const std::optional<ResolvedAddress> resolved = resolve_for_library(*this, lane, site, space, address, bytes, root);
  if (resolved)
    read_resolved(warp, lane, *resolved, address, to, bytes);
  else
    std::memset(to, 0, bytes);
  return resolved.has_value();
}

bool LibraryCall::store(unsigned lane, uint32_t site, ptx::Space space, uint64_t address, const void* from,
                        size_t bytes, uint64_t root) const {
  const std::optional<ResolvedAddress> resolved =
      resolve_for_library(*this, lane, site, space, address, bytes, root, from);
  if (resolved) write_resolved(warp, lane, *resolved, address, from, bytes);
  return resolved.has_value();
}

bool LibraryCall::can_reach(unsigned lane, uint64_t address, size_t bytes) const {
  return resolve_anew(*this, lane, {instruction.site, ptx::Space::kGeneric, address}, bytes).has_value();
}

std::byte* LibraryCall::update(unsigned lane, const LibraryAddress& at, size_t bytes) const {
  const std::optional<ResolvedAddress> resolved =
      resolve_for_library(*this, lane, at.site, at.space, at.address, bytes, at.root);
  return resolved && resolved->space != ptx::Space::kLocal
             ? std::bit_cast<std::byte*>(at.address + resolved->bounds.offset)
             : nullptr;
}

uint64_t LibraryCall::allocate(uint64_t size_bytes) const {
  const uint64_t base = launch().device->heap().allocate(size_bytes);
  if (BlockShadow* shadow = warp.owner->shadow(); shadow && base != 0)
    hooks::heap_allocation(*shadow, base, size_bytes);
  return base;
}

void LibraryCall::report(unsigned lane, device::Violation violation) const {
  warp.owner->report(warp, lane, warp.library_operation, violation);
}

void LibraryCall::end_launch(Outcome outcome) const { warp.owner->launch_state().end(outcome); }

}  // namespace cuvet::cpu
