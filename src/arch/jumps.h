// Writes jumps into code. The memory must be writable, and no thread may be running it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "arch/x86_64/jumps.h"

namespace cuvet::arch {

inline constexpr size_t kFarJumpBytes = native::kFarJumpBytes, kNearJumpBytes = native::kNearJumpBytes;
inline constexpr size_t kThunkBytes = native::kThunkBytes;

// Whether the code, which is at `at` when it runs, seems to call that address directly or jump to it.
bool may_call(std::string_view code, uintptr_t at, uintptr_t function);

// A jump to any address, for the entry of a function that is not variadic.
void write_far_jump(uintptr_t at, uintptr_t to);
// A shorter one, to an address in the same module.
void write_near_jump(uintptr_t at, uintptr_t to);
// A function that ignores its arguments and tail-calls `function(argument)`.
void write_thunk(uintptr_t at, void (*function)(const char*), const char* argument);
// A function that stores `value` in the calling thread's instance of an initial-exec variable, and jumps to `to`.
// `variable` is this thread's instance.
void write_storing_thunk(uintptr_t at, const uint8_t* variable, uint8_t value, uintptr_t to);

}  // namespace cuvet::arch
