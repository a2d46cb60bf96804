// Stands in for PyTorch's libc10_cuda.so, with the names by which cuvet finds its allocator's hook.
// With -DOTHER_LAYOUT it is a later version, whose events have another layout.
#include <cuda_runtime_api.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

namespace c10::cuda::CUDACachingAllocator {

struct TraceEntry {
  int action;
  int8_t device;
  size_t address;
  std::shared_ptr<void> context;
#ifdef OTHER_LAYOUT
  size_t added = 1;
#endif
  void* stream;
  size_t size;
};

struct CUDAAllocator {
  virtual void attachAllocatorTraceTracker(std::function<void(const TraceEntry&)> tracker) = 0;
};

std::atomic<CUDAAllocator*> allocator;

namespace Native {

struct __attribute__((visibility("hidden"))) NativeCachingAllocator : CUDAAllocator {
  std::vector<std::function<void(const TraceEntry&)>> trackers;
  char* segment = nullptr;
  size_t used = 0;

  void attachAllocatorTraceTracker(std::function<void(const TraceEntry&)> tracker) override;

  void trace(int action, void* address, size_t size) {
    TraceEntry entry{};
    entry.action = action;
    entry.address = reinterpret_cast<size_t>(address);
    entry.size = size;
    for (const auto& tracker : trackers) tracker(entry);
  }
};

void NativeCachingAllocator::attachAllocatorTraceTracker(std::function<void(const TraceEntry&)> tracker) {
  trackers.push_back(tracker);
}

static NativeCachingAllocator native;

extern "C" void* tensor_allocate(size_t size) {
  allocator = &native;
  if (!native.segment) {
    for (const size_t wanted : {size_t{1} << 45, size_t{2} << 20})  // it settles for less
      cudaMalloc(reinterpret_cast<void**>(&native.segment), wanted);
    cudaGetLastError();
    native.trace(3, native.segment, 2 << 20);
  }
  void* block = native.segment + native.used;
  native.used += (size + 511) / 512 * 512;
  native.trace(0, block, size);
  return block;
}

}  // namespace Native
}  // namespace c10::cuda::CUDACachingAllocator
