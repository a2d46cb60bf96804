// Groups of calls, and the entry points that put operations into them.
#include <future>
#include <set>

#include "cpu/libs/nccl/communicator.h"
#include "cpu/runtime/entry.h"
#include "cpu/runtime/extension.h"
#include "cpu/runtime/operation.h"

namespace cuvet::cpu::nccl {
namespace {

ncclResult_t status_of(absl::FunctionRef<void()> body) {
  try {
    body();
    return ncclSuccess;
  } catch (const Failure& failure) {
    last_failure() = failure.reason;
    return static_cast<ncclResult_t>(failure.status);
  }
}

// NCCL works on a communicator's device, whichever is current, and leaves cudaGetLastError alone.
void on_device(int device, absl::FunctionRef<void()> body) {
  runtime::ThisThread& thread = runtime::this_thread();
  const runtime::ThisThread before = thread;
  thread.device = device;
  const cudaError_t status = runtime::api(body);
  thread = before;
  if (status != cudaSuccess) throw Failure{ncclUnhandledCudaError, cudaGetErrorString(status)};
}

void make_wait(runtime::Stream& later, runtime::Stream& earlier) {
  const auto event = std::make_shared<runtime::Event>(runtime::Event{.device = earlier.device});
  runtime::record_event(earlier, event, cudaEventRecordDefault);
  runtime::wait_for_event(later, event, cudaEventWaitDefault);
}

// As on a GPU, a device's operations start when all their streams are ready, and hold all of them up.
void launch_operations(const std::vector<Operation>& operations) {
  runtime::Stream& first = *operations.front().stream;
  std::set<runtime::Stream*> others;
  std::set<std::shared_ptr<runtime::Event>> events;
  for (const Operation& operation : operations) {
    if (operation.stream.get() != &first) others.insert(operation.stream.get());
    if (!first.capturing) events.insert(operation.communicator->last_work);
  }
  for (runtime::Stream* other : others) make_wait(first, *other);
  for (const auto& event : events) runtime::wait_for_event(first, event, cudaEventWaitDefault);
  std::vector<Operation> kept = operations;
  for (Operation& operation : kept) operation.stream = nullptr;
  runtime::submit(first, {.description = {cudaGraphNodeTypeKernel}, .work = [kept] { run_operations(kept); }});
  for (const auto& event : events) runtime::record_event(first, event, cudaEventRecordDefault);
  for (runtime::Stream* other : others) make_wait(*other, first);
}

void carry_out(const Group& group) {
  std::vector<std::future<void>> meetings;
  meetings.reserve(group.meetings.size());
  for (const auto& meeting : group.meetings) meetings.push_back(std::async(std::launch::async, meeting));
  for (auto& meeting : meetings) meeting.get();
  std::map<int, std::vector<Operation>> by_device;
  for (const Operation& operation : group.operations) by_device[operation.communicator->device].push_back(operation);
  for (const auto& entry : by_device) on_device(entry.first, [&] { launch_operations(entry.second); });
}

void add_operation(const api::CollectiveCall& call, ncclComm_t handle, cudaStream_t stream) {
  Operation operation{call, find_communicator(handle)};
  const Communicator& communicator = *operation.communicator;
  const Fabric& fabric = *communicator.fabric;
  require_argument(call.root >= 0 && call.root < fabric.rank_count, "the root or peer is not one of the ranks");
  require_argument(api::nccl_type(call.type).size_bytes != 0, "the data type is not valid");
  if (call.reduction < 0 || call.reduction >= ncclNumOps) {
    const auto found = communicator.factors.find(call.reduction);
    require_argument(found != communicator.factors.end() && found->second.type == call.type,
                     "the reduction was not made for this communicator and data type");
    operation.factor = found->second;
  }
  const api::CollectiveInfo shape = api::info(call.collective);
  if (call.count == 0) return;
  for (const auto& [buffer, address] : {std::pair(shape.send, call.send), {shape.receive, call.receive}})
    require_argument(buffer.parts(call.root == fabric.rank, 1) == 0 || cuvet_cpu_is_reachable(address),
                     "a buffer is not memory that the device can reach");
  on_device(communicator.device, [&] {
    operation.stream = runtime::find_stream(stream);
    runtime::require(operation.stream->device == communicator.device, cudaErrorInvalidResourceHandle);
  });
  this_group().operations.push_back(std::move(operation));
}

}  // namespace

// Neither is destroyed with its thread, since a static destructor may still make a call.
Group& this_group() {
  static thread_local Group& group = *new Group;
  return group;
}

std::string& last_failure() {
  static thread_local std::string& reason = *new std::string;
  return reason;
}

void require_argument(bool holds, const char* reason) {
  if (!holds) throw Failure{ncclInvalidArgument, reason};
}

ncclResult_t in_group(absl::FunctionRef<void()> body) {
  Group& group = this_group();
  ++group.depth;
  const ncclResult_t status = status_of(body);
  if (status != ncclSuccess) group.status = status;
  const ncclResult_t at_end = end_group();
  return status != ncclSuccess ? status : at_end;
}

// One failed call drops the whole group.
ncclResult_t end_group() {
  if (this_group().depth == 0) return status_of([] { throw Failure{ncclInvalidUsage, "no group has been started"}; });
  if (--this_group().depth != 0) return ncclSuccess;
  const Group group = std::exchange(this_group(), {});
  return group.status != ncclSuccess ? group.status : status_of([&] { carry_out(group); });
}

}  // namespace cuvet::cpu::nccl

#define CUVET_NCCL_PARAMETERS(...) (__VA_ARGS__, ncclComm_t comm, cudaStream_t stream)
#define CUVET_NCCL_OPERATION(name, parameters, arguments, collective, ...)                                    \
  ncclResult_t name CUVET_NCCL_PARAMETERS parameters {                                                        \
    using namespace cuvet::cpu::nccl;                                                                         \
    return in_group([&] { add_operation({cuvet::api::Collective::collective, __VA_ARGS__}, comm, stream); }); \
  }

extern "C" {

CUVET_NCCL_COLLECTIVES(CUVET_NCCL_OPERATION)

ncclResult_t ncclGroupStart() {
  ++cuvet::cpu::nccl::this_group().depth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() { return cuvet::cpu::nccl::end_group(); }
}
