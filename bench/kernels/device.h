// What a workload needs from CUDA or OpenCL. Each benchmark binary links one of the two implementations.
#pragma once

#include <cstddef>
#include <string>
#include <variant>
#include <vector>

namespace bench {

struct Buffer {
  void* handle;  // a device pointer or a cl_mem
  size_t size_bytes;
};

struct Extent {
  int x, y = 1;
};

struct Launch {
  std::string kernel;
  Extent grid, block;
  std::vector<std::variant<Buffer, int, float>> arguments;
};

// Each of these throws std::runtime_error when the device refuses.
Buffer allocate(size_t size_bytes, const void* contents = nullptr);
void read(const Buffer& buffer, void* contents);
void release(const Buffer& buffer);
void run_and_wait(const Launch& launch);

}  // namespace bench
