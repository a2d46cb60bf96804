// Whether a mapping of shared memory has been used, from the process's page tables.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <vector>

#include "base/old_libc.h"
#include "host/mapping.h"

namespace cuvet::host {

void forget_touches(uintptr_t address, size_t size_bytes) {
  void* const pages = reinterpret_cast<void*>(address);
  // Different advice makes it a separate mapping, so the kernel does not map its pages around a fault in a neighbour.
  madvise(pages, size_bytes, MADV_RANDOM);
  if (madvise(pages, size_bytes, base::kPopulateForWriting) == 0) madvise(pages, size_bytes, MADV_DONTNEED);
}

// A page that has been swapped out leaves the tables too, so each must still be in memory.
bool is_untouched(uintptr_t address, size_t size_bytes) {
  constexpr uint64_t kPresentOrSwapped = uint64_t{3} << 62;
  const size_t page_bytes = getpagesize(), pages = (size_bytes + page_bytes - 1) / page_bytes;
  std::vector<uint64_t> entries(pages);
  const auto entries_bytes = static_cast<ssize_t>(pages * sizeof entries[0]);
  const int file = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
  if (file < 0) return false;
  const bool is_read =
      pread(file, entries.data(), entries_bytes, address / page_bytes * sizeof entries[0]) == entries_bytes;
  close(file);
  std::vector<unsigned char> resident(pages);
  return is_read && std::ranges::none_of(entries, [](uint64_t entry) { return entry & kPresentOrSwapped; }) &&
         mincore(reinterpret_cast<void*>(address), size_bytes, resident.data()) == 0 &&
         std::ranges::all_of(resident, [](unsigned char state) { return state & 1; });
}

}  // namespace cuvet::host
