// Records the program's heap allocations, whichever allocator makes them.
#pragma once

#include <cstdint>

namespace cuvet::intercept {

// This code may register what it allocates with CUDA, so that gets pages of its own (host/pages/own_pages.h).
void keep_allocations_apart(uintptr_t code_begin, uintptr_t code_end);

// A sanitizer's allocator comes before ours and never calls it, but tells of each allocation if asked.
void follow_sanitizer_allocator();

}  // namespace cuvet::intercept
