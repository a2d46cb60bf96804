// A kernel with its launch shape and a copy of its arguments, checked against the device's limits.
#pragma once

#include "cpu/runtime/module.h"
#include "cpu/runtime/operation.h"

namespace cuvet::cpu::runtime {

struct KernelCall {
  std::shared_ptr<Function> function;
  instrument::LaunchShape shape;
  std::vector<std::byte> parameters;
  std::vector<void*> arguments;  // into `parameters`; only in a graph node, which can be asked for them
  int device = 0;
  std::span<const uint64_t> variable_addresses;
  bool cooperative = false;
};

// Fails as a GPU would fail the launch.
void check_limits(const KernelCall& call);
// Returns when the kernel has ended, and all that it launched (kernel_run.cpp).
void execute(const KernelCall& call, instrument::LaunchMonitor* monitor);

// For a graph node.
Operation kernel_operation(const cudaKernelNodeParamsV2& parameters, bool cooperative);
// Runs it in stream order, or captures it.
void launch(const cudaKernelNodeParamsV2& parameters, cudaStream_t stream, bool cooperative);
void launch(const cudaKernelNodeParamsV2& parameters, cudaStream_t stream,
            std::span<const cudaLaunchAttribute> attributes);
// The stream is not capturing.
void issue(Stream& stream, const std::shared_ptr<const KernelCall>& call);

// How many blocks of this size one multiprocessor holds at once (occupancy.cpp).
int resident_blocks(const Function& function, int threads, size_t dynamic_shared_bytes);

}  // namespace cuvet::cpu::runtime
