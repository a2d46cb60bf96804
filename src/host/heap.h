// The program's live heap blocks, as the allocator hooks record them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

namespace cuvet::host {

enum class Allocator : std::uint8_t { kMalloc, kNew, kNewArray };

struct HeapBlock {
  std::uintptr_t begin = 0;
  std::size_t size_bytes = 0;  // as asked for
  Allocator allocator = Allocator::kMalloc;
  std::uintptr_t allocated_at = 0;  // inside the calling instruction; 0 if unknown

  std::uintptr_t end() const { return begin + size_bytes; }
};

// The block that holds `address`, in constant time and without locks.
std::optional<HeapBlock> find_heap_block(std::uintptr_t address);

}  // namespace cuvet::host
