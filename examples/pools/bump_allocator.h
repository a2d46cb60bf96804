// A bump allocator over one cudaMalloc, which tells cuvet what it hands out.
#pragma once

#include <cuda_runtime.h>
#include <cuvet/annotate.h>

#include <cstddef>

class BumpAllocator {
 public:
  explicit BumpAllocator(size_t capacity_bytes) {
    if (cudaMalloc(&base_, capacity_bytes) == cudaSuccess) capacity_bytes_ = capacity_bytes;
  }
  ~BumpAllocator() { cudaFree(base_); }
  BumpAllocator(const BumpAllocator&) = delete;
  BumpAllocator& operator=(const BumpAllocator&) = delete;

  // Null if there is no room.
  template <class T>
  T* allocate(size_t count, const char* name = nullptr) {
    const size_t start = (used_bytes_ + kAlignment - 1) / kAlignment * kAlignment;
    if (start > capacity_bytes_ || count > (capacity_bytes_ - start) / sizeof(T)) return nullptr;
    used_bytes_ = start + count * sizeof(T);
    cuvet_pool_allocate(this, base_ + start, count * sizeof(T));
    if (name) cuvet_set_name(base_ + start, name);
    return reinterpret_cast<T*>(base_ + start);
  }

  void reset() {
    cuvet_pool_reset(this);
    used_bytes_ = 0;
  }

 private:
  static constexpr size_t kAlignment = 256;
  char* base_ = nullptr;
  size_t capacity_bytes_ = 0, used_bytes_ = 0;
};
