// The part of libsanitizer-public.so's interface that cuvet uses, as it is in CUDA 12 and 13.
//
// Many toolkits come without sanitizer.h, so the build does not depend on it. A structure is declared only as far as
// the last member that is read.
#pragma once

#include <cuda.h>

#include <cstdint>

namespace cuvet::gpu::sanitizer {

using Result = int;  // 0 is success
enum class Domain : uint32_t { kResource = 3, kLaunch = 5, kGraphs = 10 };

// Callback ids, within their domains.
inline constexpr uint32_t kModuleUnloadStarting = 10, kDeviceMemoryAlloc = 11, kHostMemoryAlloc = 13,
                          kMemoryAllocAsync = 15;
inline constexpr uint32_t kLaunchBegin = 1;
inline constexpr uint32_t kNodeLaunchBegin = 4;

enum class Instruction : uint32_t {
  kGlobalAccess = 3,
  kSharedAccess = 4,
  kLocalAccess = 5,
  kAsynchronousCopy = 14,
  kRemoteSharedAccess = 17,
  kMatrixAccess = 19,
  kWarpgroupProduct = 23,
  kAsynchronousStore = 26,
  kAsynchronousReduction = 27,
  kBulkLoad = 30,
  kBulkStore = 35,
  kBulkSharedCopy = 36,
  kBulkReduction = 37,
  kBulkSharedReduction = 38,
};

struct ModuleData {
  CUcontext context;
  CUmodule module;
};

struct MemoryData {
  uint64_t address, size_bytes;
};

struct LaunchData {
  CUcontext context;
  CUstream stream;
  void* stream_handle;
  CUmodule module;
  CUfunction function;
  const char* function_name;
  uint32_t grid[3], block[3], cluster[3];
  uint64_t grid_id;
  void* launch_handle;
};

struct NodeLaunchData {
  CUgraphExec executable;
  uint32_t launch_id;
  CUgraphNode node;
  CUgraphNodeType type;
  LaunchData launch;  // of a kernel node
};

using Callback = void(void* user_data, Domain domain, uint32_t id, const void* data);

struct Functions {
  Result (*subscribe)(void** subscriber, Callback* callback, void* user_data);
  Result (*enable_callback)(uint32_t enable, void* subscriber, Domain domain, uint32_t id);
  Result (*add_patches)(const void* image, CUcontext context);
  Result (*patch_instructions)(Instruction instruction, CUmodule module, const char* device_function);
  Result (*patch_module)(CUmodule module);
  Result (*set_launch_callback_data)(void* launch, CUfunction function, void* stream, const void* data);
  Result (*get_function_pc_and_size)(CUmodule module, const char* name, uint64_t* pc, uint64_t* size_bytes);
  Result (*get_result_string)(Result result, const char** text);
};

}  // namespace cuvet::gpu::sanitizer
