// CUDA's memory in the hands of host code that cannot use it: a load or store, libc, or the host's allocator.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "check/host/misuse.h"

namespace cuvet::intercept {

using check::HostAccess;

// Reports the access if it is to device memory or to a freed allocation, and tells whether it was.
bool report_if_out_of_hosts_reach(const HostAccess& access);

// Whether the calling code is the program's, and CUDA has memory that it could pass on.
bool may_hand_cuda_memory();

// The buffers of one call of libc, whose pages stay open while it lasts.
class LentBuffers {
 public:
  LentBuffers() = default;
  LentBuffers(const LentBuffers&) = delete;
  ~LentBuffers() {
    if (!lent_.empty()) take_back();
  }

  // Reports a mistake, and tells whether the host can reach the buffer.
  bool lend(const HostAccess& access);

  // For a pointer to an unknown number of bytes: the rest of its allocation is lent, and nothing is judged.
  void lend_from(uintptr_t address);

 private:
  void take_back();

  std::vector<HostAccess> lent_;
};

// For memory that the system may use for an unknown time: the allocation at this address, if any, or all of them.
void keep_open_to_system(uintptr_t address);
void keep_all_open_to_system();

// Reports `how` ("free", "delete[]") of memory that is CUDA's or no heap allocation at all, and tells whether it was.
bool refuse_host_free(void* pointer, const char* how);

}  // namespace cuvet::intercept
