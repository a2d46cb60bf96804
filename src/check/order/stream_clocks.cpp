// Work happens after all that the host has waited for, after its stream's earlier work, and after the events that the
// stream waits for. The legacy default stream and the blocking streams of its device also wait for each other.
#include "check/order/stream_clocks.h"

#include <algorithm>
#include <atomic>

#include "report/exemptions.h"

namespace cuvet::check {
namespace {

constexpr uintptr_t kLegacyHandle = 1, kPerThreadHandle = 2;
// With more streams than this in flight at once, some share a slot, which hides their mistakes from each other.
constexpr uint32_t kMostSlots = 256;

// Unlike a thread's id, this is never given to a later thread.
uint64_t own_thread_number() {
  static constinit std::atomic<uint64_t> threads = 0;
  static constinit thread_local uint64_t number = 0;
  return number ? number : number = ++threads;
}

}  // namespace

StreamKey StreamKey::of(Stream stream, absl::FunctionRef<int()> current_device) {
  const uintptr_t handle = std::max(address_of(stream), kLegacyHandle);
  if (handle > kPerThreadHandle) return {handle};
  return {handle, current_device(), handle == kPerThreadHandle ? own_thread_number() : 0};
}

void StreamClocks::create(Stream stream, int device, StreamName name) {
  streams_[{address_of(stream)}] = {device, name};
}

void StreamClocks::destroy(Stream stream) { streams_.erase(StreamKey{address_of(stream)}); }

StreamClocks::StreamState& StreamClocks::find(const StreamKey& key) {
  const auto [found, fresh] = streams_.try_emplace(key);
  if (!fresh) return found->second;
  using enum StreamName::Kind;
  found->second.device = key.device;
  found->second.name.kind = key.handle == kLegacyHandle      ? kLegacy
                            : key.handle == kPerThreadHandle ? kPerThread
                                                             : kBlocking;
  return found->second;
}

void StreamClocks::catch_up(StreamState& stream) {
  stream.clock.join(host_);
  const Device& device = devices_[stream.device];
  stream.clock.join(device.peer_copies);
  if (stream.name.kind == StreamName::Kind::kNonBlocking) return;
  stream.clock.join(stream.name.kind == StreamName::Kind::kLegacy ? device.blocking : device.legacy);
}

void StreamClocks::publish(const StreamState& stream) {
  Device& device = devices_[stream.device];
  device.all.join(stream.clock);
  if (stream.name.kind == StreamName::Kind::kLegacy)
    device.legacy.join(stream.clock);
  else if (stream.name.kind != StreamName::Kind::kNonBlocking)
    device.blocking.join(stream.clock);
}

// A stream may go on in any slot whose work it comes after, which keeps the clocks short.
uint32_t StreamClocks::choose_slot(const StreamState& stream) {
  if (stream.last.count && slots_[stream.last.slot] == stream.last.count) return stream.last.slot;
  for (uint32_t slot = 0; slot < slots_.size(); ++slot)
    if (stream.clock.covers(Epoch{slot, slots_[slot]})) return slot;
  if (slots_.size() == kMostSlots) {
    report::count(report::Exemption::kStreamLimit);
    return shared_slots_++ % kMostSlots;
  }
  slots_.push_back(0);
  return slots_.size() - 1;
}

void StreamClocks::submit(StreamState& stream, Work& work) {
  catch_up(stream);
  const uint32_t slot = choose_slot(stream);
  stream.last = {slot, ++slots_[slot]};
  stream.clock.join(stream.last);
  publish(stream);
  work.stream = stream.name;
  work.epoch = stream.last;
  work.number = ++submitted_;
  work.clock = stream.clock;
  if (stream.is_awaited) host_.join(stream.clock);
}

void StreamClocks::wait(StreamState& stream, const VectorClock& clock) {
  catch_up(stream);
  stream.clock.join(clock);
  publish(stream);
}

void StreamClocks::record_event(Event event, StreamState& stream) {
  Recorded& recorded = events_[event];
  recorded.capture = stream.is_capturing() ? stream.capture : nullptr;
  recorded.producer = nullptr;
  if (recorded.capture) return;
  wait(stream, VectorClock());
  recorded.clock = stream.clock;
}

void StreamClocks::wait_for_event(StreamState& stream, Event event) {
  const auto found = events_.find(event);
  if (found == events_.end()) return;
  if (found->second.capture && !found->second.capture->ended)
    stream.capture = found->second.capture;
  else if (!stream.is_capturing())
    wait(stream, found->second.clock);
  std::erase_if(stream.producers, [&](const WorkRef& producer) { return stream.clock.covers(producer->epoch); });
  if (found->second.producer) stream.producers.push_back(found->second.producer);
}

void StreamClocks::hold_up_device(int device, const StreamState& stream) {
  devices_[device].peer_copies.join(stream.clock);
  devices_[device].all.join(stream.clock);
}

void StreamClocks::host_waits_for(StreamState& stream) {
  catch_up(stream);
  host_.join(stream.clock);
}

void StreamClocks::host_waits_for_event(Event event) {
  if (const auto found = events_.find(event); found != events_.end()) host_.join(found->second.clock);
}

void StreamClocks::host_waits_for_device(int device) { host_.join(devices_[device].all); }

void StreamClocks::host_waits_for_all() {
  for (uint32_t slot = 0; slot < slots_.size(); ++slot) host_.join(Epoch{slot, slots_[slot]});
}

bool StreamClocks::is_before(const VectorClock& clock) const {
  for (uint32_t slot = 0; slot < slots_.size(); ++slot)
    if (!clock.covers(Epoch{slot, slots_[slot]})) return false;
  return true;
}

}  // namespace cuvet::check
