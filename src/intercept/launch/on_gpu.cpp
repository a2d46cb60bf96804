#include "check/kernel_launch.h"
#include "intercept/launch/launch.h"

namespace cuvet::intercept {

bool launch_checked_on_gpu(check::Checker& /*checker*/, const LaunchRequest& /*request*/, DeviceKernel* kernel) {
  check::list_unchecked_kernel(kernel ? kernel->name : "?", "kernels are not rewritten for a GPU");
  return false;
}

}  // namespace cuvet::intercept
