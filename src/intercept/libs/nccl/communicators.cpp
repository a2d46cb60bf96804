// The entry points that make and end NCCL's communicators and memory.
#include "intercept/libs/nccl/communicators.h"

#include "check/calls/lifetimes.h"
#include "check/order/order.h"
#include "intercept/cuda/entry_point.h"

namespace cuvet::intercept::nccl {

Objects<NoFacts>& communicators() {
  static auto& all = *new Objects<NoFacts>({check::Api::kNccl, "communicator", "ncclCommInitRank"});
  return all;
}

// It is not destroyed with its thread, since a static destructor may still make a call.
Group& this_group() {
  static constinit thread_local Group* group = nullptr;
  if (!group) group = new Group;
  return *group;
}

void record_communicator(const char* call, ncclComm_t* variable) {
  if (*variable)
    communicators().create(call, *variable, variable);
  else if (this_group().depth > 0)
    this_group().promised.push_back({call, variable, host::Stack::capture()});
}

namespace {

template <class Forward>
int create_communicators(const CallSite& at, ncclComm_t* made, int count, Forward& forward) {
  check::Call call = at.call(check::output("comm", made));
  call.operands[0].footprint = check::vector(sizeof(ncclComm_t), made ? count : 0);
  const int status = check::intercept(at.checker, call, forward);
  for (int index = 0; is_accepted(status) && index < count; ++index) record_communicator(at.name, made + index);
  return status;
}

template <class Forward>
int derive_communicator(const CallSite& at, ncclComm_t parent, ncclComm_t* made, Forward& forward) {
  return communicators().use(at.name, parent).refused ? ncclInvalidArgument
                                                      : create_communicators(at, made, 1, forward);
}

template <class Forward>
int use_communicator(const CallSite& at, ncclComm_t communicator, check::Call call, Forward& forward) {
  call.refused = communicators().use(at.name, communicator).refused;
  return check::intercept(at.checker, call, forward);
}

// Each of these waits for the communicator's operations, and takes null.
template <class Forward>
int end_communicator(const CallSite& at, ncclComm_t communicator, bool destroys, Forward& forward) {
  check::Call call = at.call();
  if (communicator)
    call.refused =
        destroys ? !communicators().destroy(at.name, communicator) : communicators().use(at.name, communicator).refused;
  const int status = check::intercept(at.checker, call, forward);
  at.checker.order->streams.host_waited_for_event(communicator);
  if (destroys) at.checker.order->streams.destroy_event(communicator);
  return status;
}

}  // namespace
}  // namespace cuvet::intercept::nccl

CUVET_PLAIN(ncclCommInitRank, (ncclComm_t * comm, int ranks, ncclUniqueId id, int rank), (comm, ranks, id, rank),
            nccl::create_communicators(at, comm, 1, forward))
CUVET_PLAIN(ncclCommInitRankConfig, (ncclComm_t * comm, int ranks, ncclUniqueId id, int rank, ncclConfig_t* config),
            (comm, ranks, id, rank, config), nccl::create_communicators(at, comm, 1, forward))
CUVET_PLAIN(ncclCommInitRankScalable,
            (ncclComm_t * comm, int ranks, int rank, int id_count, ncclUniqueId* ids, ncclConfig_t* config),
            (comm, ranks, rank, id_count, ids, config), nccl::create_communicators(at, comm, 1, forward))
CUVET_PLAIN(ncclCommInitAll, (ncclComm_t * comms, int count, const int* devices), (comms, count, devices),
            nccl::create_communicators(at, comms, count, forward))
CUVET_PLAIN(ncclCommSplit, (ncclComm_t comm, int color, int key, ncclComm_t* made, ncclConfig_t* config),
            (comm, color, key, made, config), nccl::derive_communicator(at, comm, made, forward))
CUVET_PLAIN(ncclCommShrink,
            (ncclComm_t comm, int* excluded, int count, ncclComm_t* made, ncclConfig_t* config, int flags),
            (comm, excluded, count, made, config, flags), nccl::derive_communicator(at, comm, made, forward))

CUVET_PLAIN(ncclCommFinalize, (ncclComm_t comm), (comm), nccl::end_communicator(at, comm, false, forward))
CUVET_PLAIN(ncclCommDestroy, (ncclComm_t comm), (comm), nccl::end_communicator(at, comm, true, forward))
CUVET_PLAIN(ncclCommAbort, (ncclComm_t comm), (comm), nccl::end_communicator(at, comm, true, forward))

#define CUVET_NCCL_QUERY(name, what)                                \
  CUVET_PLAIN(name, (ncclComm_t comm, int* result), (comm, result), \
              nccl::use_communicator(at, comm, at.call(output(what, result)), forward))
CUVET_NCCL_QUERY(ncclCommCount, "count")
CUVET_NCCL_QUERY(ncclCommUserRank, "rank")
CUVET_NCCL_QUERY(ncclCommCuDevice, "device")

CUVET_PLAIN(ncclCommRegister, (ncclComm_t comm, void* buffer, size_t size, void** handle), (comm, buffer, size, handle),
            nccl::use_communicator(at, comm,
                                   at.call(operand(Access::kNone, "buff", buffer, Space::kDevice, bytes(size))),
                                   forward))

CUVET_PLAIN(ncclMemAlloc, (void** made, size_t size), (made, size),
            on_success(at, at.call(output("ptr", made)), forward, [&] {
              adopt(at.checker, at.name, Api::kRuntime, Memory::kMapped, address_of(*made), size, made);
            }))
CUVET_PLAIN(ncclMemFree, (void* memory), (memory), (disown(at.checker, address_of(memory)), at.call()))
