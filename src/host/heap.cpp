// The levels of the heap's shadow that hold allocations of 1 KiB and more, and lookup in all levels.
#include "host/heap.h"

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>

#include "arch/memory.h"
#include "host/freed.h"
#include "host/heap_shadow.h"
#include "host/mapping.h"
#include "host/unwritten.h"

namespace cuvet::host {
namespace shadow {

std::atomic<Region*> regions[size_t{1} << (arch::kAddressBits - kRegionBits)];

namespace {

struct Level {
  int granule_bits;
  size_t first_cell;
};
constexpr Level kLevels[] = {{10, 0}, {16, 1 << 16}, {22, (1 << 16) + (1 << 10)}, {kRegionBits, kLargeCells - 1}};
constexpr int kLevelCount = std::size(kLevels);

// The largest allocation that each level has held bounds the scan.
constinit std::atomic<size_t> largest_of_level[kLevelCount];

// Not atomics, whose constructors are too many for clang to run at compile time.
constinit LargeRegion* large_regions[std::size(regions)];

LargeRegion* large_region_of(uintptr_t address) {
  return address >> arch::kAddressBits
             ? nullptr
             : std::atomic_ref(large_regions[address >> kRegionBits]).load(std::memory_order_acquire);
}

LargeCell& large_cell(LargeRegion& region, int level, uintptr_t address) {
  const uintptr_t offset = address & ((uintptr_t{1} << kRegionBits) - 1);
  return region.large[kLevels[level].first_cell + (offset >> kLevels[level].granule_bits)];
}

template <class Cells, class Slot>
Cells* make_region(Slot&& slot) {
  if (Cells* region = slot.load(std::memory_order_acquire)) return region;
  const int saved_errno = errno;
  void* memory =
      mmap(nullptr, sizeof(Cells), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory != MAP_FAILED) {
    madvise(memory, sizeof(Cells), MADV_NOHUGEPAGE);
    Cells* none = nullptr;
    if (!slot.compare_exchange_strong(none, static_cast<Cells*>(memory))) munmap(memory, sizeof(Cells));
  }
  errno = saved_errno;
  return slot.load(std::memory_order_acquire);
}

// An allocation that starts at or below `address` decides the search in its level, since allocations do not overlap.
std::optional<HeapAllocation> nearest_small(uintptr_t address, bool freed = false) {
  constexpr uintptr_t kGranule = 1 << kSmallGranuleBits;
  uintptr_t granule = address & ~(kGranule - 1);
  for (int step = 0; step <= 1 << (kSmallSizeBits - kSmallGranuleBits); ++step, granule -= kGranule) {
    Region* region = region_of(granule);
    if (!region && step > 0) break;
    const uint64_t word = region ? small_cell(*region, granule).load(std::memory_order_relaxed) : 0;
    const uintptr_t begin = granule + ((word & 3) << 3);
    if (!word || begin > address || freed == ((word & kAllocatorMask) != 0)) continue;
    return HeapAllocation{begin, word >> kSizeShift & ((1 << kSmallSizeBits) - 1),
                          freed ? Allocator::kMalloc : static_cast<Allocator>((word >> kAllocatorShift & 3) - 1),
                          word >> kCallerShift & ~kMark, (word >> kCallerShift & kMark) != 0};
  }
  return {};
}

std::optional<HeapAllocation> nearest_large(int level, uintptr_t address, bool freed = false) {
  const int bits = kLevels[level].granule_bits;
  const size_t reach = largest_of_level[level].load(std::memory_order_relaxed);
  if (reach == 0) return {};
  const uintptr_t lowest = (address - std::min(address, reach)) >> bits;
  for (uintptr_t granule = (address >> bits) + 1; granule-- > lowest;) {
    LargeRegion* region = large_region_of(granule << bits);
    if (!region) continue;
    const LargeCell& cell = large_cell(*region, level, granule << bits);
    const uintptr_t marked = cell.begin.load(std::memory_order_acquire);
    const uintptr_t begin = marked & ~LargeCell::kFreed;
    if (!begin || begin > address || freed != (marked != begin)) continue;
    const size_t size_bytes = cell.size_bytes.load(std::memory_order_acquire);
    const uintptr_t origin = cell.caller_and_allocator.load(std::memory_order_acquire);
    if (cell.begin.load(std::memory_order_relaxed) != marked) continue;  // another thread freed it meanwhile
    return HeapAllocation{begin, size_bytes, static_cast<Allocator>(origin & 3), origin >> 2 & ~kMark,
                          (origin >> 2 & kMark) != 0};
  }
  return {};
}

}  // namespace

void record_slowly(uintptr_t begin, size_t size_bytes, Allocator allocator, uintptr_t caller) {
  if (begin >> arch::kAddressBits) return;
  if (!(size_bytes >> kSmallSizeBits)) {
    if (Region* region = make_region<Region>(regions[begin >> kRegionBits]); region && begin % 8 == 0)
      small_cell(*region, begin).store(small_word(begin, size_bytes, allocator, caller), std::memory_order_relaxed);
    return;
  }
  // Forgets a small allocation that was freed here, so that a lookup finds this later one once it is freed too.
  if (Region* region = region_of(begin)) {
    std::atomic<uint64_t>& small = small_cell(*region, begin);
    if (const uint64_t word = small.load(std::memory_order_relaxed); word != 0 && (word & kAllocatorMask) == 0)
      small.store(0, std::memory_order_relaxed);
  }
  LargeRegion* region = make_region<LargeRegion>(std::atomic_ref(large_regions[begin >> kRegionBits]));
  if (!region) return;
  int level = 0;
  while (level + 1 < kLevelCount && size_bytes >> kLevels[level + 1].granule_bits) ++level;
  size_t largest = largest_of_level[level].load(std::memory_order_relaxed);
  while (largest < size_bytes && !largest_of_level[level].compare_exchange_weak(largest, size_bytes)) {
  }
  LargeCell& cell = large_cell(*region, level, begin);
  cell.size_bytes.store(size_bytes, std::memory_order_release);
  cell.caller_and_allocator.store(caller << 2 | static_cast<uintptr_t>(allocator), std::memory_order_release);
  cell.begin.store(begin, std::memory_order_release);
}

// ThreadSanitizer reports the last frees of a thread when it can no longer follow that thread.
[[gnu::no_sanitize_thread]] bool forget_large(uintptr_t begin, uintptr_t caller) {
  LargeRegion* region = large_region_of(begin);
  if (!region || (begin & LargeCell::kFreed)) return false;
  for (int level = 0; level < kLevelCount; ++level) {
    LargeCell& cell = large_cell(*region, level, begin);
    if (cell.begin.load(std::memory_order_relaxed) != begin) continue;
    cell.begin.store(begin | LargeCell::kFreed, std::memory_order_release);
    cell.caller_and_allocator.store(caller << 2, std::memory_order_release);
    return true;
  }
  return false;
}

}  // namespace shadow

std::optional<HeapAllocation> find_heap_allocation(uintptr_t address) {
  const auto holds = [address](const std::optional<HeapAllocation>& allocation) {
    return allocation && (address < allocation->end() || address == allocation->begin);
  };
  if (const auto allocation = shadow::nearest_small(address); holds(allocation)) return allocation;
  for (int level = 0; level < shadow::kLevelCount; ++level)
    if (const auto allocation = shadow::nearest_large(level, address); holds(allocation)) return allocation;
  return {};
}

namespace {

constinit uintptr_t first_break = UINTPTR_MAX;

// The C++ library has made its first allocations by now, so the break is up by what the allocator holds.
// glibc 2.28 has no mallinfo2.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
[[gnu::constructor]] void note_first_break() { first_break = reinterpret_cast<uintptr_t>(sbrk(0)) - mallinfo().arena; }
#pragma GCC diagnostic pop

}  // namespace

std::optional<FreedAllocation> find_freed_allocation(uintptr_t address) {
  std::optional<HeapAllocation> allocation = shadow::nearest_small(address, true);
  // Of the allocations that have been there, one that starts at the address is the one meant.
  for (int level = 0; level < shadow::kLevelCount && (!allocation || allocation->begin != address); ++level)
    if (const auto large = shadow::nearest_large(level, address, true); large && address < large->end())
      allocation = large;
  if (!allocation || address >= allocation->end() || find_heap_allocation(address)) return {};
  // A mapping that the allocator has given back may be anyone's now; the range below the break is its own for good.
  const bool below_break = address >= first_break && address < reinterpret_cast<uintptr_t>(sbrk(0));
  if (char byte = 0; !below_break && peek(address, &byte, 1)) return {};
  return FreedAllocation{allocation->begin, allocation->size_bytes, allocation->allocated_at};
}

// The rest of the allocation may be a guard page, and to read it safely costs a system call.
bool is_unwritten(uintptr_t begin, size_t size_bytes, uintptr_t read_begin, uintptr_t read_end) {
  if (size_bytes < least_marked_bytes.load(std::memory_order_relaxed)) return false;
  const uint64_t mark = mark_at(begin);
  const auto offsets = mark_offsets(size_bytes);
  const auto was_read = [&](size_t offset) {
    return begin + offset >= read_begin && begin + offset + sizeof mark <= read_end;
  };
  const auto readable = std::ranges::find_if(offsets, was_read);
  if (readable == offsets.end() ||
      std::memcmp(reinterpret_cast<const void*>(begin + *readable), &mark, sizeof mark) != 0)
    return false;
  std::array<uint64_t, kMarkedHeadBytes / sizeof mark> head{};
  if (!peek(begin, head.data(), sizeof head) || std::ranges::any_of(head, [&](uint64_t word) { return word != mark; }))
    return false;
  return std::ranges::all_of(offsets, [&](size_t offset) {
    uint64_t word = 0;
    return peek(begin + offset, &word, sizeof word) && word == mark;
  });
}

}  // namespace cuvet::host
