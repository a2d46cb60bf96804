// What a program can ask and set about a kernel, and how many of its blocks fit on a multiprocessor.
#include "cpu/runtime/kernel_call.h"

namespace cuvet::cpu::runtime {

int resident_blocks(const Function& function, int threads, size_t dynamic_shared_bytes) {
  const int device = this_thread().device;
  if (threads > kMaxThreadsPerBlock ||
      std::cmp_greater(dynamic_shared_bytes, function.max_dynamic_shared_bytes(device))) {
    return 0;
  }
  const uint64_t warps = round_up(threads, kWarpSize) / kWarpSize;
  const uint64_t warps_by_registers =
      kRegistersPerMultiprocessor / 4 / round_up(function.registers() * kWarpSize, 256) * 4;
  const uint64_t shared_bytes =
      round_up(function.executable.static_shared_bytes() + dynamic_shared_bytes + kReservedSharedBytes, 128);
  return static_cast<int>(std::min<uint64_t>({kMaxBlocksPerMultiprocessor, warps_by_registers / warps,
                                              kMaxThreadsPerMultiprocessor / kWarpSize / warps,
                                              kSharedBytesPerMultiprocessor / shared_bytes}));
}

}  // namespace cuvet::cpu::runtime

using namespace cuvet::cpu::runtime;

namespace {

void set_function_attribute(Function& function, cudaFuncAttribute attribute, int value, int device) {
  if (attribute == cudaFuncAttributeMaxDynamicSharedMemorySize) {
    require(value >= 0 && value + int64_t{function.executable.static_shared_bytes()} <= kMaxSharedBytes);
    function.dynamic_shared_limit[device] = value;
  } else {
    require(attribute == cudaFuncAttributePreferredSharedMemoryCarveout && value >= -1 && value <= 100);
    function.carveout = value;
  }
}

}  // namespace

extern "C" {

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* handle) {
  return api([&] {
    require(attributes != nullptr);
    const auto function = find_function(handle);
    const int architecture = static_cast<int>(function->module.architecture());
    *attributes = {.sharedSizeBytes = function->executable.static_shared_bytes(),
                   .constSizeBytes = function->module.constant_bytes(),
                   .localSizeBytes = function->executable.local_bytes(),
                   .maxThreadsPerBlock = function->max_threads_per_block(),
                   .numRegs = function->registers(),
                   .ptxVersion = architecture,
                   .binaryVersion = std::max<int>(architecture, kArchitecture),
                   .maxDynamicSharedSizeBytes = function->max_dynamic_shared_bytes(this_thread().device),
                   .preferredShmemCarveout = function->carveout};
  });
}

cudaError_t cudaFuncSetAttribute(const void* function, cudaFuncAttribute attribute, int value) {
  return api([&] { set_function_attribute(*find_function(function), attribute, value, this_thread().device); });
}

cudaError_t cudaKernelSetAttributeForDevice(cudaKernel_t kernel, cudaFuncAttribute attribute, int value, int device) {
  return query([&] { set_function_attribute(*find_function(kernel), attribute, value, device_at(device).index); });
}

cudaError_t cudaFuncSetCacheConfig(const void* function, cudaFuncCache preference) {
  return api([&] {
    find_function(function);
    require(static_cast<unsigned>(preference) <= cudaFuncCachePreferEqual);
  });
}

cudaError_t cudaFuncSetSharedMemConfig(const void* function, cudaSharedMemConfig width) {
  return api([&] {
    find_function(function);
    succeed(cudaDeviceSetSharedMemConfig(width));
  });
}

cudaError_t cudaFuncGetName(const char** name, const void* function) {
  return api([&] { deref(name) = find_function(function)->name().c_str(); });
}

cudaError_t cudaFuncGetParamInfo(const void* handle, size_t index, size_t* offset, size_t* size_bytes) {
  return api([&] {
    const auto function = find_function(handle);
    require(index < function->parameter_sizes.size());
    deref(offset) = function->kernel->parameter_offsets[index];
    set_if_wanted(size_bytes, function->parameter_sizes[index]);
  });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void* function, int threads,
                                                                   size_t shared_bytes, unsigned flags) {
  return api([&] {
    require(threads > 0 && flags <= cudaOccupancyDisableCachingOverride);
    deref(blocks) = resident_blocks(*find_function(function), threads, shared_bytes);
  });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* function, int threads,
                                                          size_t shared_bytes) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks, function, threads, shared_bytes, 0);
}

cudaError_t cudaOccupancyAvailableDynamicSMemPerBlock(size_t* shared_bytes, const void* handle, int blocks,
                                                      int threads) {
  return api([&] {
    const auto function = find_function(handle);
    require(blocks > 0 && threads > 0 && blocks <= resident_blocks(*function, threads, 0));
    const int each = kSharedBytesPerMultiprocessor / blocks / 128 * 128 - kReservedSharedBytes;
    deref(shared_bytes) = std::min<int>(each - function->executable.static_shared_bytes(),
                                        function->max_dynamic_shared_bytes(this_thread().device));
  });
}
}
