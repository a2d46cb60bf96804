// Gives heap allocations pages of their own, in a program that may register them with CUDA.
//
// The host's accesses to registered memory are caught by protecting its pages, which is safe only if they hold nothing
// else. Which allocations will be registered is not known, so this goes for all large ones that the program's own code
// makes, and for the first few small ones of each size from each place.
#pragma once

#include <cstddef>
#include <cstdint>

namespace cuvet::host {

struct CodeRange {
  uintptr_t begin = 0, size_bytes = 0;
};
extern constinit CodeRange code_with_own_pages;

// Before the program has other threads. `usable_bytes` is the allocator's malloc_usable_size.
void give_own_pages(CodeRange code, size_t (*usable_bytes)(void*));

bool take_own_pages(uintptr_t caller, size_t size_bytes);
// Whether an allocation should be aligned to a page, and rounded up to whole pages.
inline bool wants_own_pages(uintptr_t caller, size_t size_bytes) {
  return caller - code_with_own_pages.begin < code_with_own_pages.size_bytes && take_own_pages(caller, size_bytes);
}

// Whether these bytes are a whole heap allocation that shares no page with another.
bool has_own_pages(uintptr_t begin, size_t size_bytes);

}  // namespace cuvet::host
