// CUDA's memory in the hands of host code that cannot use it: a load or store, libc, or the host's allocator.
#pragma once

#include <cstddef>
#include <cstdint>

namespace cuvet::intercept {

struct HostAccess {
  std::uintptr_t address = 0;
  std::size_t size_bytes = 1;
  bool writes = false;
  const char* function = nullptr;  // that was handed the memory; null for the program's own instruction
};

// Reports the access if it is to device memory or to a freed block, and tells whether it was.
bool report_if_out_of_hosts_reach(const HostAccess& access);

// Whether the calling code is the program's, and CUDA has memory that it could pass on.
bool may_hand_cuda_memory();
// For a buffer that a library or the kernel is about to use: reports a mistake, and tells whether the host can reach
// it.
bool inspect_host_buffer(const HostAccess& access);

// The same for MPI, of whose buffer only the first byte is known, or with a size of 0 not even that.
void inspect_mpi_buffer(const HostAccess& access, bool (*takes_device_memory)());

// Reports `how` ("free", "delete[]") of memory that is CUDA's or no heap block at all, and tells whether it was.
bool refuse_host_free(void* pointer, const char* how);

}  // namespace cuvet::intercept
