// Takes the notices that kernels have posted, and hands them to the checker as violations.
#pragma once

namespace cuvet::gpu {

// Costs a load for each context when there is nothing new. `device_failed`: a call has just said that a kernel faulted,
// so an access to memory that nobody knows was a bad one.
void collect_violations(bool device_failed = false);

// Makes the process wait a little, before the runtime shuts down, for kernels that the program did not wait for.
void collect_at_exit();

}  // namespace cuvet::gpu
