// What the checker needs to ask of the device. None of these leaves a trace in cudaGetLastError, but for the last.
#pragma once

#include <string>

#include "check/state/allocation.h"
#include "device/capabilities.h"
#include "report/settings.h"

namespace cuvet::check {

class BackEnd {
 public:
  explicit BackEnd(report::Device device = report::settings().device)
      : capabilities_(device::capabilities_of(device)) {}
  virtual ~BackEnd() = default;

  const device::Capabilities& capabilities() const { return capabilities_; }

  // What the back end takes an address for. This finds memory that was allocated out of cuvet's sight.
  enum class Owner : uint8_t { kNobody, kDevice, kHostAndDevice };
  virtual Owner owner_of(Address address) = 0;
  // Whether the current device can reach ordinary host memory (HMM, ATS).
  virtual bool reaches_pageable_memory() = 0;
  virtual bool is_capturing(Stream stream) = 0;
  // Reads device memory as it will be after the work now in `stream`, and so waits for that work.
  virtual bool read(void* to, Address from, size_t size_bytes, Stream stream) = 0;
  // Waits for the work now in `stream`.
  virtual void wait_for(Api /*api*/, Stream /*stream*/) {}
  // Waits for all work, but not for long. Returns whether the device will now leave managed pages alone until the next
  // call.
  virtual bool settle_managed_memory() { return false; }
  // Whether the current context has the flag cudaDeviceSyncMemops.
  virtual bool synchronizes_memory_operations(Api /*api*/) { return false; }

  virtual int current_device(Api api) = 0;
  // Null for the runtime.
  virtual void* current_context(Api api) = 0;

  // A freed allocation is held back for a while. This does at once whatever else its free would do, such as waiting for
  // the device, and returns what `release` needs to know; nothing if the allocation cannot be held.
  virtual std::optional<void*> hold(const Allocation& allocation, Api api, std::optional<Stream> stream) = 0;
  // Really frees a held allocation. Without `wait` it declines if work may still use the allocation.
  virtual bool release(const Allocation& allocation, Api api, void* ticket, bool wait) = 0;

  // The same for one that was freed in a stream. It declines if work may still use it, and waits for no other work.
  virtual bool release_without_waiting(const Allocation& /*allocation*/, void* /*ticket*/) { return false; }

  // What the checks of kernels hold of the current device's memory, and a way to make them give it up, which waits for
  // the device. That returns whether they held any.
  virtual size_t shadow_bytes() { return 0; }
  virtual bool yield_shadows() { return false; }
  // The same if so little is free that the driver may run short itself.
  virtual void yield_shadows_if_short() {}

  // The pool that cudaMallocAsync takes from, or null.
  virtual const void* current_pool(Api /*api*/) { return nullptr; }
  // The id of the capture that the stream is in, or 0.
  virtual uint64_t capture_id(Stream /*stream*/) { return 0; }

  // Work on the device has failed with this status: reports what the kernels left behind about it.
  virtual void collect_violations(int /*status*/) {}

  struct StatusText {
    std::string name;     // "cudaErrorInvalidValue"
    std::string meaning;  // "invalid argument"; may be empty
  };
  virtual StatusText explain(Api api, int status) = 0;
  // What cudaGetLastError would say, and a way to make it forget an attempt of the checker's that failed.
  virtual bool has_pending_error(Api api) = 0;
  virtual void clear_error(Api api) = 0;
  // A refused runtime call leaves cudaErrorInvalidValue behind, as one that really failed does.
  virtual void leave_invalid_value_error() = 0;

 private:
  const device::Capabilities capabilities_;
};

}  // namespace cuvet::check
