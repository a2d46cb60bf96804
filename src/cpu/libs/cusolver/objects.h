// What cuSOLVER's handles and descriptors hold on the CPU device. These are the types that its header leaves open.
#pragma once

#include <cusolverDn.h>

struct cusolverDnContext {
  cudaStream_t stream = nullptr;
  cusolverDeterministicMode_t deterministic_mode = CUSOLVER_DETERMINISTIC_RESULTS;
  cusolverMathMode_t math_mode = CUSOLVER_DEFAULT_MATH;
  cudaEmulationStrategy_t emulation_strategy = CUDA_EMULATION_STRATEGY_DEFAULT;
};

struct cusolverDnParams {};

// A direct method has no tolerance or limit on its sweeps.
struct syevjInfo {
  bool was_batched = false;
};

struct gesvdjInfo {
  bool was_batched = false;
};

struct cusolverDnIRSParams {
  cusolverPrecType_t precision{};
  int most_iterations = 50;
};

struct cusolverDnIRSInfos {
  int most_iterations = 0;
};
