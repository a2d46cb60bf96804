// Takes the notices that kernels have posted, and hands them to the checker as violations.
#pragma once

#include <cuda.h>

#include <string_view>

namespace cuvet::gpu {

bool has_notices();

// Costs a load for each context when there is no notice.
void collect_violations();
// A call has failed in a way that may mean that a kernel has faulted. If one has, this reports which.
void collect_after_failure(int status);
// The line that the driver has printed for a kernel's assertion.
void note_failed_assertion(std::string_view line);

// A checked kernel has been launched. If the process is killed before it has waited for the device, that is listed.
void expect_violations();
void device_has_finished();

// As BackEnd::settle_managed_memory. The current context must be the process's only one.
bool settle_managed_memory();

// For a process that is ending: waits a little for the kernels of every device's primary context, and of
// `handle`, which may be null, and collects.
void collect_last_violations(CUcontext handle);

// The current context is about to be destroyed, and with it the traces of what its kernels have done.
void collect_before_reset();

// Makes `exit` do so, before the runtime shuts down.
void collect_at_exit();

}  // namespace cuvet::gpu
