// What a kernel can ask of the runtime: to launch other kernels, and to copy and fill memory, after it has ended.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "cpu/exec/launch.h"

namespace cuvet::cpu {

// The work that one grid queues. Thread-safe. Statuses are CUDA's.
class ChildLaunches {
 public:
  virtual ~ChildLaunches() = default;

  // Device memory for the arguments of a launch of Module::functions[entry], or 0 if `status` refuses it.
  virtual uint64_t prepare_launch(uint32_t entry, const instrument::LaunchShape& shape, int& status) = 0;
  virtual int launch(uint64_t arguments, uint64_t stream) = 0;
  virtual int copy(uint64_t to, uint64_t from, uint64_t size_bytes, uint64_t stream) = 0;
  virtual int fill(uint64_t to, int value, uint64_t size_bytes, uint64_t stream) = 0;

  // The device address of the status's name or description.
  virtual uint64_t text_of(int status, bool as_name) = 0;
  // Returns the thread's last error, which is then `status`.
  virtual int exchange_last_error(const instrument::ThreadId& thread, int status) = 0;
};

// What a launch must be if its kernel calls the device runtime.
struct ParentLaunch : Launch {
  ChildLaunches* children = nullptr;
};

struct LibraryOperation;

// For the functions of CUDA's device runtime.
LibraryOperation find_device_runtime_function(std::string_view callee);

}  // namespace cuvet::cpu
