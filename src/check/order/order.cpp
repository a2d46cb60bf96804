// The calls that put work in a stream: what they access, and how long the host waits for them.
#include "check/order/order.h"

#include <algorithm>

#include "check/state/inspection.h"
#include "check/state/state.h"
#include "report/exemptions.h"

namespace cuvet::check {
namespace {

// When a call returns, by "API synchronization behavior" in CUDA's reference.
enum class Return { kAtOnce, kAfterEarlierWork, kWhenDone };

bool is_pageable(const Target& target) { return target.where == Target::Where::kHost; }

bool is_host_accessible(const Target& target) {
  return is_pageable(target) || target.where == Target::Where::kUnseenShared ||
         (target.allocation && target.allocation->host_accessible());
}

Return return_of(const Inspection& inspection) {
  const Call& call = inspection.call;
  bool pageable_source = false, pinned = false;
  size_t on_host = 0;
  for (const Target& target : inspection.targets) {
    if (target.operand->immediate || !is_host_accessible(target)) continue;
    if (is_pageable(target) && target.operand->writes()) return Return::kWhenDone;
    (is_pageable(target) ? pageable_source : pinned) = true;
    on_host += !target.allocation || target.allocation->memory != Memory::kManaged;
  }
  if (call.is_copy && on_host == 2) return Return::kWhenDone;
  if (call.asynchronous) return Return::kAtOnce;
  if (pinned || !api::is_runtime_or_driver(call.api)) return Return::kWhenDone;
  return pageable_source ? Return::kAfterEarlierWork : Return::kAtOnce;
}

// The source of a copy that need not wait for its stream before it reads. Null for any other call.
const Target* source_out_of_order(const Inspection& inspection) {
  const bool applies = inspection.source_order != Inspection::SourceOrder::kStream && !inspection.call.deferred;
  const auto source = std::ranges::find_if(inspection.targets, [](const Target& one) { return one.operand->reads(); });
  return applies && source != inspection.targets.end() ? &*source : nullptr;
}

WorkRef work_of_call(const Inspection& inspection) {
  auto work = std::make_shared<Work>();
  work->name = inspection.call.name;
  work->stream_changed_at = inspection.call.stream_changed_at;
  work->looks_synchronous = !inspection.call.asynchronous;
  const Target* already_read =
      inspection.source_order == Inspection::SourceOrder::kDuringCall ? source_out_of_order(inspection) : nullptr;
  for (const Target& target : inspection.targets) {
    const Operand& operand = *target.operand;
    if (!target.allocation || operand.immediate || operand.access == Access::kNone || &target == already_read) continue;
    work->uses.push_back(Use::of(target.allocation, operand.writes() ? Use::Kind::kWrite : Use::Kind::kRead,
                                 target.address, operand.footprint));
  }
  if (!work->uses.empty()) work->stack = host::Stack::capture();
  return work;
}

// The devices whose work a blocking call is serialized with: none unless it uses another device's memory. CUDA promises
// that for a copy between two devices' memory, and says nothing of other calls.
absl::InlinedVector<int, 3> serialized_devices(const Call& call, const Work& work, int current) {
  absl::InlinedVector<int, 3> devices;
  if (call.asynchronous || call.deferred || !api::is_runtime_or_driver(call.api)) return devices;
  for (const Use& use : work.uses)
    if (!use.allocation->host_accessible()) devices.push_back(use.allocation->device);
  const bool is_peer_copy = devices.size() == 2 && devices[0] != devices[1];
  const bool is_remote = std::ranges::any_of(devices, [&](int device) { return device != current; });
  if (!is_peer_copy && !(is_remote && report::exempt(report::Exemption::kCopyBetweenDevices))) return {};
  devices.push_back(current);
  return devices;
}

}  // namespace

void Order::host_waited_for_all() {
  if (const auto lock = timeline_.lock_if_enabled()) {
    timeline_.clocks.host_waits_for_all();
    timeline_.unprotect_finished_work();
  }
}

void Order::submit(const Inspection& inspection) {
  const Call& call = inspection.call;
  if (!timeline_.is_enabled()) return;
  if (call.deferred && !call.uses_stream && std::ranges::any_of(call.operands, &Operand::writes) &&
      std::ranges::none_of(call.operands, &Operand::immediate))
    graphs.note_edit();
  if (!call.uses_stream) return note_call(call.name, call.order_effect);
  if (const Target* source = source_out_of_order(inspection);
      source && source->allocation && source->operand->footprint.contiguous())
    host_watch.check({source->address, source->operand->footprint.hull().end, false, call.name});
  Return when = return_of(inspection);
  if (when != Return::kWhenDone && !call.asynchronous && !call.deferred && always_waits(inspection))
    when = Return::kWhenDone;
  if (when == Return::kWhenDone && !call.deferred)
    if (const auto lock = timeline_.lock_if_enabled(); !lock || timeline_.clocks.is_idle()) return;

  const WorkRef work = work_of_call(inspection);
  const StreamKey key = timeline_.key(call.api, call.stream);
  const auto devices = serialized_devices(call, *work, key.device);
  auto lock = timeline_.lock_if_enabled();
  if (!lock) return;
  StreamClocks& clocks = timeline_.clocks;
  StreamClocks::StreamState& stream = clocks.find(key);
  if (call.deferred) {
    if (!stream.is_capturing()) return;
    stream.capture->calls.push_back(work);
    stream.capture->has_library_calls |= !api::is_runtime_or_driver(call.api);
    return;
  }
  for (const int device : devices) clocks.wait_for_device(stream, device);
  if (when == Return::kAfterEarlierWork) clocks.host_waits_for(stream);
  timeline_.add(stream, work);
  for (const int device : devices) clocks.hold_up_device(device, stream);
  if (when == Return::kWhenDone)
    clocks.host_waits_for(stream);
  else
    timeline_.pages.protect_uses(work);
  if (when != Return::kAtOnce) timeline_.unprotect_finished_work();
  lock.unlock();
  launches.protect_registered_pages(call.api, call.stream);
}

WorkRef Order::submit_transfer(const Inspection& inspection) {
  if (!timeline_.is_enabled()) return nullptr;
  WorkRef work = work_of_call(inspection);
  work->looks_synchronous = false;
  const auto lock = timeline_.lock_if_enabled();
  if (!lock) return nullptr;
  StreamClocks::StreamState outside{.device = -1, .name = {StreamName::Kind::kNone}};
  timeline_.add(outside, work);
  return work;
}

void Order::host_waited_for(const Work& transfer) {
  if (const auto lock = timeline_.lock_if_enabled()) timeline_.clocks.host_waits_for(transfer.clock);
}

bool Order::always_waits(const Inspection& inspection) {
  if (timeline_.back_end.synchronizes_memory_operations(inspection.call.api)) return true;
  const auto lock = timeline_.lock();
  return std::ranges::any_of(inspection.targets, [&](const Target& target) {
    return target.allocation && synchronous_allocations_.contains(outermost(target.allocation)->allocated);
  });
}

void Order::set_synchronous(Address address, bool is_synchronous) {
  const AllocationRef allocation = outermost(timeline_.state.allocations.find(address));
  const auto lock = timeline_.lock_if_enabled();
  if (!lock || !allocation) return;
  if (is_synchronous)
    synchronous_allocations_.insert(allocation->allocated);
  else
    synchronous_allocations_.erase(allocation->allocated);
}

void Order::note_failure(const Inspection& inspection) {
  const Call& call = inspection.call;
  if (!call.uses_stream) {
    if (call.order_effect == api::OrderEffect::kWaits) assume_failed_call_waited();
    return;
  }
  if (call.deferred || (call.asynchronous && return_of(inspection) == Return::kAtOnce)) return;
  const StreamKey key = timeline_.key(call.api, call.stream);
  const auto lock = timeline_.lock_if_enabled();
  if (!lock) return;
  StreamClocks::StreamState& stream = timeline_.clocks.find(key);
  timeline_.clocks.catch_up(stream);
  if (timeline_.clocks.host().covers(stream.clock) || !report::exempt(report::Exemption::kFailedCallWaits)) return;
  timeline_.clocks.host_waits_for(stream);
  timeline_.unprotect_finished_work();
}

void Order::assume_failed_call_waited() {
  const auto lock = timeline_.lock_if_enabled();
  if (!lock || timeline_.clocks.is_idle() || !report::exempt(report::Exemption::kFailedCallWaits)) return;
  timeline_.clocks.host_waits_for_all();
  timeline_.unprotect_finished_work();
}

void Order::submit_lifetime(const char* name, Api api, Stream stream, const AllocationRef& allocation, bool frees) {
  const StreamKey key = timeline_.key(api, stream);
  const auto lock = timeline_.lock_if_enabled();
  if (!lock) return;
  auto work = std::make_shared<Work>();
  work->name = name;
  work->stack = frees ? allocation->freed_at : allocation->origin.stack;
  work->uses.push_back(Use::of(allocation, frees ? Use::Kind::kFree : Use::Kind::kAllocate, allocation->base,
                               bytes(allocation->size_bytes)));
  timeline_.add(timeline_.clocks.find(key), work);
}

// It is like the work of a stream of its own, which the host waits for.
void Order::free_at_once(const char* name, const AllocationRef& allocation) {
  const auto lock = timeline_.lock_if_enabled();
  if (!lock) return;
  const auto work = std::make_shared<Work>(Work{.name = name, .stack = allocation->freed_at});
  work->uses.push_back(Use::of(allocation, Use::Kind::kFree, allocation->base, bytes(allocation->size_bytes)));
  StreamClocks::StreamState outside{.device = -1, .name = {StreamName::Kind::kNone}, .is_awaited = true};
  timeline_.add(outside, work);
  synchronous_allocations_.erase(allocation->allocated);
}

void Order::forget(const Allocation& allocation) {
  if (allocation.parent) return;  // the work that uses a part goes on, and so does its segment's history
  if (const auto lock = timeline_.lock_if_enabled()) {
    timeline_.pages.release(allocation);
    timeline_.conflicts.forget(allocation);
    synchronous_allocations_.erase(allocation.allocated);
  }
}

void Order::give_up(std::string_view what) {
  if (const auto lock = timeline_.lock_if_enabled()) timeline_.give_up(what);
}

void Order::finish() {
  if (!timeline_.back_end.capabilities().records_kernel_accesses) host_waited_for_all();
}

void Order::before_fork() { timeline_.before_fork(); }

void Order::after_fork(bool in_child) { timeline_.after_fork(in_child); }

}  // namespace cuvet::check
