// CUDA's rules of order among streams, events and the host, as vector clocks. They only record, and report nothing.
//
// Locks, joins and atomics among the program's threads are out of sight, so the host has one clock: what any thread has
// waited for counts as finished for all.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/node_hash_map.h>

#include <memory>
#include <vector>

#include "check/order/work.h"

namespace cuvet::check {

using Event = void*;

// A stream as a call names it. Null and the per-thread handle mean one stream on each device.
struct StreamKey {
  uintptr_t handle = 0;
  int device = 0;
  uint64_t thread = 0;

  static StreamKey of(Stream stream, absl::FunctionRef<int()> current_device);

  bool operator==(const StreamKey&) const = default;
  template <class Hash>
  friend Hash AbslHashValue(Hash hash, const StreamKey& key) {
    return Hash::combine(std::move(hash), key.handle, key.device, key.thread);
  }
};

// The calls that a capture has recorded, for the launches of its graph.
struct Capture {
  bool ended = false;
  std::vector<WorkRef> calls;
  bool has_library_calls = false;
  bool signals_host = false;  // one of its kernels may, and the device will not announce them
};

class StreamClocks {
 public:
  struct StreamState {
    int device = 0;
    StreamName name;
    VectorClock clock;
    Epoch last;
    std::shared_ptr<Capture> capture;
    bool is_awaited = false;  // the host counts as waiting for each piece of work as it is submitted
    std::weak_ptr<Work> last_kernel;
    // The kernels whose programmatic events it has waited for, which its next kernel can wait for in full.
    std::vector<WorkRef> producers;

    bool is_capturing() const { return capture && !capture->ended; }
  };

  void create(Stream stream, int device, StreamName name);
  void destroy(Stream stream);
  StreamState& find(const StreamKey& key);

  // Joins into the stream's clock what its next work implicitly waits for.
  void catch_up(StreamState& stream);
  // Gives work its place at the end of the stream.
  void submit(StreamState& stream, Work& work);
  // Makes the stream's later work wait for what `clock` covers.
  void wait(StreamState& stream, const VectorClock& clock);
  void record_event(Event event, StreamState& stream);
  // For an event that can occur while `producer`, the stream's next work, still runs.
  void set_producer(Event event, const WorkRef& producer) { events_[event].producer = producer; }
  void wait_for_event(StreamState& stream, Event event);
  // Makes the stream's later work wait for all of a device's, and all of a device's later work wait for the stream's.
  void wait_for_device(StreamState& stream, int device) { wait(stream, devices_[device].all); }
  void hold_up_device(int device, const StreamState& stream);
  void destroy_event(Event event) { events_.erase(event); }

  void host_waits_for(StreamState& stream);
  void host_waits_for(const VectorClock& clock) { host_.join(clock); }
  void host_waits_for_event(Event event);
  void host_waits_for_device(int device);
  void host_waits_for_all();

  const VectorClock& host() const { return host_; }
  // Whether the host has waited for all the work there is.
  bool is_idle() const { return is_before(host_); }
  // Whether `clock` covers all the work there is.
  bool is_before(const VectorClock& clock) const;

 private:
  struct Device {
    VectorClock legacy, blocking, all;
    VectorClock peer_copies;  // which every stream waits for
  };
  struct Recorded {
    VectorClock clock;
    std::shared_ptr<Capture> capture;
    WorkRef producer;
  };

  void publish(const StreamState& stream);
  uint32_t choose_slot(const StreamState& stream);

  VectorClock host_;
  std::vector<uint64_t> slots_;  // the count of each one's last work
  uint32_t shared_slots_ = 0;
  uint64_t submitted_ = 0;
  absl::node_hash_map<StreamKey, StreamState> streams_;
  absl::flat_hash_map<Event, Recorded> events_;
  absl::flat_hash_map<int, Device> devices_;
};

}  // namespace cuvet::check
