// What the units of device code share.
#pragma once

#include "gpu/rewrite/abi.h"

// The rewriter defines it in each module.
extern __constant__ cuvet::gpu::ModuleHeader cuvet_constants;

// Tells the host, once in a launch for each kind, pair of sites and distance between the threads. The notice is in
// local memory.
extern "C" __device__ void cuvet_post_hazard(const cuvet::gpu::HazardNotice* hazard,
                                             const cuvet::gpu::LaunchHeader* launch);

#define CUVET_SMALL __device__ __noinline__

namespace {

template <class T>
__device__ T load_volatile(const T& value) {
  return *const_cast<const volatile T*>(&value);
}

template <class T>
__device__ void store_volatile(T& place, T value) {
  *const_cast<volatile T*>(&place) = value;
}

__device__ inline unsigned long long* wide(uint64_t& value) { return reinterpret_cast<unsigned long long*>(&value); }

__device__ inline uint64_t nanoseconds() {
  uint64_t time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
}

__device__ inline uint64_t thread_number() {
  const uint64_t block = (uint64_t{blockIdx.z} * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  return block * (blockDim.x * blockDim.y * blockDim.z) + (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x +
         threadIdx.x;
}

// Keeps ptxas from gathering the loads on both sides of it in registers.
__device__ inline void limit_live_registers() { __threadfence_block(); }

}  // namespace
