#include "host/pages/own_pages.h"

#include <atomic>

#include "arch/memory.h"
#include "host/heap.h"

namespace cuvet::host {
namespace {

// So small allocations waste at most 32 MiB, and large ones an eighth.
constexpr size_t kLargeAllocationBytes = 16 * arch::kPageBytes, kAbsurdAllocationBytes = size_t{1} << 48;
constexpr unsigned kPlaceBits = 9, kSmallAllocationsOfPlace = 8;

constinit std::atomic<uint8_t> small_allocations_by_place[1 << kPlaceBits];
using UsableBytes = size_t(void*);
constinit UsableBytes* usable_bytes_of = nullptr;

}  // namespace

constinit CodeRange code_with_own_pages;

void give_own_pages(CodeRange code, size_t (*usable_bytes)(void*)) {
  usable_bytes_of = usable_bytes;
  code_with_own_pages = code;
}

bool take_own_pages(uintptr_t caller, size_t size_bytes) {
  if (size_bytes == 0 || size_bytes >= kLargeAllocationBytes)
    return size_bytes != 0 && size_bytes < kAbsurdAllocationBytes;
  const uint64_t place = (caller - code_with_own_pages.begin) << 16 | size_bytes;
  std::atomic<uint8_t>& count = small_allocations_by_place[place * 0x9E3779B97F4A7C15 >> (64 - kPlaceBits)];
  if (count.load(std::memory_order_relaxed) >= kSmallAllocationsOfPlace) return false;
  return count++ < kSmallAllocationsOfPlace;
}

bool has_own_pages(uintptr_t begin, size_t size_bytes) {
  const std::optional<HeapAllocation> heap = find_heap_allocation(begin);
  const size_t whole_pages_bytes = (size_bytes + arch::kPageBytes - 1) / arch::kPageBytes * arch::kPageBytes;
  return usable_bytes_of && begin % arch::kPageBytes == 0 && heap && heap->begin == begin &&
         heap->size_bytes <= size_bytes && usable_bytes_of(reinterpret_cast<void*>(begin)) >= whole_pages_bytes;
}

}  // namespace cuvet::host
