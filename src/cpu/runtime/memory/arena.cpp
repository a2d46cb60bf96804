// Reserves the two views of the devices' memory, and hands out ranges of them.
#include "cpu/runtime/memory/arena.h"

#include <fmt/core.h>
#include <sys/mman.h>

#include "base/old_libc.h"
#include "base/resources.h"
#include "cpu/runtime/entry.h"

namespace cuvet::cpu::runtime {
namespace {

// Before the first allocation and after the last, so that a slightly wrong device address is still the device's.
constexpr uint64_t kMarginBytes = kHugePageBytes;
// A smaller allocation keeps its pages when freed, since the next one will probably want them.
constexpr uint64_t kReturnedBytes = uint64_t{64} << 20;
// Up to this size, mapping all pages of a pinned or managed allocation at once beats two faults for each.
constexpr uint64_t kPrefaultedBytes = uint64_t{256} << 20;

void require_address_space(const void* mapped, uint64_t size_bytes) {
  if (mapped != MAP_FAILED) return;
  const base::Shortage shortage = base::explain_failed_mapping(size_bytes, false);
  unsupported(fmt::format("the CPU device cannot reserve {} MiB for its memory: {}", size_bytes >> 20, shortage.cause),
              shortage.remedy + ", or ask for less with --device-memory");
}

void* map_anonymous(uint64_t address, uint64_t size_bytes, int protection, int flags) {
  void* mapped = mmap(pointer_to(address), size_bytes, protection, flags | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  require_address_space(mapped, size_bytes);
  return mapped;
}

}  // namespace

Arena::Arena(uint64_t device_bytes, uint64_t host_bytes, uint64_t reservable_bytes) {
  device_bytes = round_up(device_bytes, kHugePageBytes) + 2 * kMarginBytes;
  host_bytes = round_up(host_bytes, kHugePageBytes) + kMarginBytes;
  reservable_bytes = round_up(reservable_bytes, kHugePageBytes) + 2 * kMarginBytes;
  view_bytes_ = device_bytes + host_bytes + reservable_bytes;
  const void* reserved = map_anonymous(0, 2 * view_bytes_ + kHugePageBytes, PROT_NONE, MAP_PRIVATE);
  base_ = round_up(address_of(reserved), kHugePageBytes);

  // `ulimit -d` would count all of a private mapping, used or not, and leave the program no heap.
  shares_device_data_ = base::data_space_left() != base::kUnlimited;
  void* device_data = map_anonymous(base_ + view_bytes_, device_bytes, PROT_READ | PROT_WRITE,
                                    (shares_device_data_ ? MAP_SHARED : MAP_PRIVATE) | MAP_FIXED);
  madvise(device_data, device_bytes, MADV_HUGEPAGE);
  madvise(device_data, device_bytes, MADV_DONTFORK);
  device_.give(base_ + kMarginBytes, device_bytes - 2 * kMarginBytes);

  // Remapping 0 bytes of a shared mapping makes a second view of it.
  const uint64_t host_base = base_ + device_bytes;
  void* host_data = map_anonymous(host_base + view_bytes_, host_bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED);
  madvise(host_data, host_bytes, MADV_HUGEPAGE);
  void* host_view = mremap(host_data, 0, host_bytes, MREMAP_MAYMOVE | MREMAP_FIXED, pointer_to(host_base));
  require_address_space(host_view, host_bytes);
  mprotect(host_view, host_bytes, PROT_NONE);
  host_.give(host_base, host_bytes - kMarginBytes);

  reservable.give(host_base + host_bytes, reservable_bytes - kMarginBytes);

  madvise(pointer_to(base_), 2 * view_bytes_, MADV_DONTDUMP);
}

uint64_t Arena::footprint(Side side, uint64_t size_bytes) {
  return round_up(std::max<uint64_t>(size_bytes, 1), side == Side::kHost ? kPageBytes : 512);
}

uint64_t Arena::take(Side side, uint64_t size_bytes) {
  if (size_bytes > view_bytes_) return 0;
  const uint64_t bytes = footprint(side, size_bytes);
  if (side == Side::kDevice) return device_.take(bytes);

  const uint64_t base = host_.take(bytes);
  if (base == 0) return 0;
  if (mprotect(pointer_to(base), bytes, PROT_READ | PROT_WRITE) != 0) {
    host_.give(base, bytes);
    return 0;
  }
  if (bytes > kPageBytes && bytes <= kPrefaultedBytes) {
    madvise(pointer_to(base + view_bytes_), bytes, base::kPopulateForWriting);
    madvise(pointer_to(base), bytes, base::kPopulateForReading);
  }
  return base;
}

void Arena::give(Side side, uint64_t base, uint64_t size_bytes) {
  const uint64_t bytes = footprint(side, size_bytes);
  if (side == Side::kHost) mprotect(pointer_to(base), bytes, PROT_NONE);
  if (bytes >= kReturnedBytes) {
    const uint64_t first = round_up(base, kHugePageBytes), end = (base + bytes) / kHugePageBytes * kHugePageBytes;
    madvise(pointer_to(first + view_bytes_), end - first,
            side == Side::kHost || shares_device_data_ ? MADV_REMOVE : MADV_DONTNEED);
  }
  (side == Side::kHost ? host_ : device_).give(base, bytes);
}

}  // namespace cuvet::cpu::runtime
