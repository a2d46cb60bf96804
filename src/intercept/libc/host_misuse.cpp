#include "intercept/libc/host_misuse.h"

#include <cerrno>
#include <utility>

#include "check/calls/checker.h"
#include "check/order/order.h"
#include "check/order/wording.h"
#include "intercept/entry.h"
#include "intercept/root.h"

namespace cuvet::intercept {

bool report_if_out_of_hosts_reach(const HostAccess& access) {
  check::Checker* checker = existing_checker();
  return checker && check::judge_host_access(checker->state, access);
}

bool may_hand_cuda_memory() {
  return !Entry::inside() && existing_checker() && existing_checker()->state.allocations.now() > 0;
}

bool LentBuffers::lend(const HostAccess& access) {
  if (!access.size_bytes || !may_hand_cuda_memory()) return true;
  const OwnCode own;
  const check::AllocationRef allocation = existing_checker()->state.allocations.find(access.address);
  // A buffer in ordinary memory may run on into a part of it that is registered.
  if (allocation ? allocation->live() && allocation->host_accessible()
                 : existing_checker()->order->host_watch.protects_registered(access.address, access.size_bytes)) {
    existing_checker()->order->host_watch.hand_over(
        {access.address, access.size_bytes, access.writes, access.function});
    lent_.push_back(access);
  }
  return !allocation || !report_if_out_of_hosts_reach(access);
}

void LentBuffers::lend_from(uintptr_t address) {
  if (!may_hand_cuda_memory()) return;
  const OwnCode own;
  const check::AllocationRef allocation = existing_checker()->state.allocations.find(address);
  if (!allocation || !allocation->live() || !allocation->host_accessible() || !allocation->holds(address)) return;
  lent_.push_back({.address = address, .size_bytes = allocation->end() - address});
  existing_checker()->order->host_watch.lend({address, allocation->end() - address});
}

void LentBuffers::take_back() {
  const OwnCode own;
  const int error = errno;
  for (const HostAccess& access : std::exchange(lent_, {}))
    existing_checker()->order->host_watch.take_back({access.address, access.size_bytes});
  errno = error;
}

void keep_open_to_system(uintptr_t address) {
  if (!may_hand_cuda_memory()) return;
  const OwnCode own;
  const check::AllocationRef allocation = existing_checker()->state.allocations.find(address);
  if (allocation && allocation->live() && allocation->host_accessible())
    existing_checker()->order->host_watch.keep_unprotected(*allocation);
}

void keep_all_open_to_system() {
  if (!may_hand_cuda_memory()) return;
  const OwnCode own;
  existing_checker()->order->host_watch.keep_all_unprotected();
}

bool refuse_host_free(void* pointer, const char* how) {
  check::Checker* checker = existing_checker();
  if (!checker || Entry::inside()) return false;
  const OwnCode own;
  return check::judge_host_free(checker->state, check::address_of(pointer), how);
}

}  // namespace cuvet::intercept
