// Lets --timeout say which kernels were running.
#pragma once

#include <string_view>

namespace cuvet::report {

struct KernelSlot;

// Marks a kernel as running for as long as it exists. `file` and `line` are where its source begins, if that is known.
class RunningKernel {
 public:
  RunningKernel(std::string_view name, std::string_view file, int line);
  RunningKernel(const RunningKernel&) = delete;
  ~RunningKernel();

 private:
  KernelSlot* slot_ = nullptr;
};

}  // namespace cuvet::report
