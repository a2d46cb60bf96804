// What glibc has had only since after 2.28, the oldest that cuvet runs on.
#pragma once

#include <sys/types.h>

#include <cstdint>

namespace cuvet::base {

// MADV_POPULATE_READ and MADV_POPULATE_WRITE, which kernels before Linux 5.14 refuse.
inline constexpr int kPopulateForReading = 22, kPopulateForWriting = 23;

struct LoadedModule {
  uintptr_t begin = 0, end = 0;
  const char* path = nullptr;  // empty for the program itself, and null if there is no module

  bool holds(uintptr_t address) const { return begin <= address && address < end; }
};

// Takes a lock of the loader's.
LoadedModule loaded_module_at(const void* address);

pid_t thread_id();

}  // namespace cuvet::base
