// Gives the stand-in as many GPUs as --device-count asks for, each with the memory of --device-memory.
#include <cstdlib>

#include "cpu/runtime/extension.h"

namespace {

[[gnu::constructor]] void choose_devices() {
  const char* memory = std::getenv("CUVET_DEVICE_MEMORY");
  if (const char* count = std::getenv("CUVET_DEVICE_COUNT"))
    cuvet_cpu_configure({.device_memory_bytes = memory ? std::strtoull(memory, nullptr, 10) : 0,
                         .device_count = static_cast<int>(std::strtol(count, nullptr, 10))});
}

}  // namespace
