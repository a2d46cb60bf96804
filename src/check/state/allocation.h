// One allocation, as the program asked for it: from CUDA, or as a part of a larger one from a pool.
#pragma once

#include <atomic>
#include <cstdint>
#include <limits>
#include <memory>

#include "check/operands/call.h"
#include "host/object.h"
#include "host/stack.h"

namespace cuvet::check {

// Counts the allocations and frees of the whole process.
using Sequence = uint64_t;
inline constexpr Sequence kNever = std::numeric_limits<Sequence>::max();
inline constexpr Sequence kNow = kNever - 1;

enum class Memory : uint8_t {
  kDevice,
  kManaged,
  kPinned,      // from cudaMallocHost and its kin
  kRegistered,  // the program's own memory, pinned by cudaHostRegister
  kSymbol,      // a __device__ or __constant__ variable
  kMapped,      // device memory that others may write: from cudaIpcOpenMemHandle or cuMemMap
};

// Where a call was made, and the variable that it was given.
struct Origin {
  host::Stack stack;
  host::Place place;

  bool operator==(const Origin& other) const {
    return stack == other.stack && place.variable == other.place.variable && place.offset == other.place.offset;
  }
};

struct Allocation {
  Address base = 0;
  size_t size_bytes = 0;
  size_t red_zone_bytes = 0;  // after the allocation; no other allocation starts there
  Memory memory = Memory::kDevice;
  int device = 0;
  void* context = nullptr;     // of an allocation by the driver API
  const char* allocator = "";  // "cudaMalloc"
  Origin origin;
  const host::python::TensorShape* tensor = nullptr;  // for which PyTorch has made it
  Address holder = 0;                                 // of the variable that received the pointer
  const char* symbol_name = nullptr;  // of a __device__, __constant__ or __managed__ variable, demangled
  // Of a pitched allocation, else 0.
  size_t width_bytes = 0;
  size_t pitch_bytes = 0;
  bool stream_ordered = false;  // from cudaMallocAsync or a graph's allocation node
  bool graph_owned = false;     // its life follows the launches of a graph
  bool awaits_launch = false;   // it stands for what a graph will allocate, of which each launch makes a new record
  bool is_merged = false;       // it covers several allocations of one graph, which share addresses
  Stream stream = nullptr;      // of a stream-ordered allocation
  const void* memory_pool = nullptr;  // its cudaMemPool_t, if that is known
  // Of a part: the allocation that a pool has carved it from, which may be a part itself.
  std::shared_ptr<const Allocation> parent;
  const void* pool = nullptr;       // any address that tells that pool from others
  const char* framework = nullptr;  // "PyTorch", if the pool is a framework's, which frees its parts by itself
  bool has_closed_gaps = false;     // only its parts may be accessed

  // Allocations sets what follows.
  std::atomic<bool> has_parts = false;  // or has had
  Sequence allocated = 0;
  std::atomic<Sequence> freed = kNever;
  // These three are set before `freed`.
  const char* deallocator = "";
  host::Stack freed_at;
  Stream free_stream = nullptr;
  // The back end has the memory back, and may have handed it to code that cuvet does not see.
  std::atomic<bool> released = false;

  // It has been exported to another process, or imported from one, by an IPC handle.
  mutable std::atomic<bool> is_shared = false;
  // The name that the program has given it, as to a View of Kokkos. It is never freed.
  mutable std::atomic<const char*> label = nullptr;
  // The program's variable that was found to hold it, if `origin` names only a helper function's.
  host::Place found_holder;
  std::atomic<bool> has_found_holder = false;

  Address end() const { return base + size_bytes; }
  bool holds(Address address) const { return address - base < size_bytes; }
  // An allocation made after `as_of` counts too: the host may hand it to a kernel that is already running.
  bool live(Sequence as_of = kNow) const { return freed.load(std::memory_order_acquire) > as_of; }
  bool is_pitch_padding(size_t offset) const { return pitch_bytes != 0 && offset % pitch_bytes >= width_bytes; }
  size_t rows() const { return size_bytes / pitch_bytes; }
  // Whether it is pitched, and `bytes` is what its rows would take without their padding.
  bool is_size_without_pitch(size_t bytes) const {
    return pitch_bytes > width_bytes && rows() > 1 && bytes == rows() * width_bytes;
  }
  bool is_virtual_mapping() const { return memory == Memory::kMapped && !parent && !is_shared; }
  bool host_accessible() const {
    return memory == Memory::kManaged || memory == Memory::kPinned || memory == Memory::kRegistered;
  }
};

using AllocationRef = std::shared_ptr<const Allocation>;

// The allocation that CUDA made, of which this may be a part. Null for null.
inline AllocationRef outermost(AllocationRef allocation) {
  while (allocation && allocation->parent) allocation = AllocationRef(allocation->parent);
  return allocation;
}

}  // namespace cuvet::check
