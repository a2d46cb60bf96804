// What every entry point of the runtime shares: how it fails, and the state of the calling thread.
//
// Code below an entry point fails by throwing CUDA's status code; `api` turns that into the return value and into what
// cudaGetLastError will say. Nothing here has a destructor, so it all works in static destructors too.
#pragma once

#include <absl/functional/function_ref.h>
#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <utility>

namespace cuvet::cpu::runtime {

struct Failure {
  cudaError_t status;
};

[[noreturn]] void fail(cudaError_t status);

inline void require(bool condition, cudaError_t otherwise = cudaErrorInvalidValue) {
  if (!condition) fail(otherwise);
}

// Passes on the failure of another entry point.
inline void succeed(cudaError_t status) { require(status == cudaSuccess, status); }

// What a pointer argument points at; it may not be null.
template <class T>
T& deref(T* pointer) {
  require(pointer != nullptr);
  return *pointer;
}

template <class T, class Value>
void set_if_wanted(T* pointer, const Value& value) {
  if (pointer) *pointer = value;
}

inline uint64_t address_of(const void* pointer) { return reinterpret_cast<uint64_t>(pointer); }
inline void* pointer_to(uint64_t address) { return reinterpret_cast<void*>(address); }
constexpr uint64_t round_up(uint64_t value, uint64_t step) { return (value + step - 1) / step * step; }

// Sizes that wrap around are refused.
uint64_t checked_product(uint64_t a, uint64_t b, cudaError_t otherwise = cudaErrorInvalidValue);
uint64_t checked_sum(uint64_t a, uint64_t b);

struct ThisThread {
  int device = 0;
  const void* context = nullptr;  // of the driver API, if it is not the device's primary one
  cudaError_t last_error = cudaSuccess;
  cudaStreamCaptureMode capture_mode = cudaStreamCaptureModeGlobal;
  bool uses_device = false;        // the runtime has made the primary context current
  bool per_thread_stream = false;  // inside a _ptsz or _ptds entry point
  bool in_callback = false;
};

ThisThread& this_thread();

// Runs an entry point that needs the current device, and so fails once a kernel has failed there.
cudaError_t api(absl::FunctionRef<void()> body);

// Runs an entry point that works whatever has happened on the device.
cudaError_t query(absl::FunctionRef<void()> body);

// Names what the CPU device cannot do, and ends the run with status 125.
[[noreturn]] void unsupported(std::string_view what, std::string_view remedy, std::string_view file = {},
                              uint32_t line = 0);

}  // namespace cuvet::cpu::runtime
