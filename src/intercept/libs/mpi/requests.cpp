#include "intercept/libs/mpi/requests.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <utility>

#include "check/order/order.h"
#include "intercept/root.h"

namespace cuvet::intercept::mpi {
namespace {

// A transfer that is done at once may get a handle that all such share.
struct Requests {
  std::recursive_mutex mutex;
  std::multimap<Word, Transfer> by_handle;
};

constinit std::atomic<bool> has_had_request = false;

Requests& open_requests() {
  static auto& requests = *new Requests;
  return requests;
}

}  // namespace

bool start_transfer(check::Checker& checker, Transfer& transfer) {
  {
    const OwnCode own;
    check::Inspection inspection = checker.inspect(transfer.call);
    if (!inspection.refused) {
      transfer.work = checker.order->submit_transfer(inspection);
      checker.conclude(inspection, 0);
      return true;
    }
  }
  ask<"PMPI_Comm_call_errhandler">(transfer.communicator, kErrorOfBuffer);
  return false;
}

void finish_transfer(check::Checker& checker, Transfer& transfer) {
  const OwnCode own;
  if (const check::WorkRef work = std::exchange(transfer.work, nullptr)) checker.order->host_waited_for(*work);
}

bool has_requests() { return has_had_request.load(std::memory_order_relaxed); }

void record_request(Word handle, Transfer transfer) {
  has_had_request = true;
  const OwnCode own;
  Requests& requests = open_requests();
  const std::scoped_lock lock(requests.mutex);
  requests.by_handle.emplace(handle, std::move(transfer));
}

bool start_request(Word handle) {
  Requests& requests = open_requests();
  const std::scoped_lock lock(requests.mutex);
  const auto found = requests.by_handle.find(handle);
  return found == requests.by_handle.end() || start_transfer(*existing_checker(), found->second);
}

void complete_request(Word handle, bool frees) {
  const OwnCode own;
  Requests& requests = open_requests();
  const std::scoped_lock lock(requests.mutex);
  for (auto [next, end] = requests.by_handle.equal_range(handle); next != end;) {
    finish_transfer(*existing_checker(), next->second);
    next = next->second.is_persistent && !frees ? std::next(next) : requests.by_handle.erase(next);
  }
}

}  // namespace cuvet::intercept::mpi
