// NCCL's collectives, sends and receives. In a group they are judged as they are called, but reach their streams only
// when the group ends.
#include <fmt/core.h>

#include <span>
#include <utility>

#include "api/collectives.h"
#include "check/calls/rules.h"
#include "check/order/order.h"
#include "host/walk_cache.h"
#include "intercept/cuda/entry_point.h"
#include "intercept/libs/nccl/communicators.h"

namespace cuvet::intercept::nccl {
namespace {

using api::Collective;

struct Rank {
  int number = 0, count = 0, device = 0;
};

std::optional<Rank> rank_of(ncclComm_t communicator) {
  Rank rank;
  const bool known = CUVET_BACKEND(ncclCommUserRank)(communicator, &rank.number) == ncclSuccess &&
                     CUVET_BACKEND(ncclCommCount)(communicator, &rank.count) == ncclSuccess &&
                     CUVET_BACKEND(ncclCommCuDevice)(communicator, &rank.device) == ncclSuccess;
  return known ? std::optional(rank) : std::nullopt;
}

// NCCL works on a communicator's device, whichever is current.
class OnDevice {
 public:
  OnDevice(check::Checker& checker, int device) : before_(checker.back_end.current_device(check::Api::kRuntime)) {
    if (device != before_) set_ = reinterpret_cast<decltype(set_)>(find_backend("cudaSetDevice"));
    if (set_) set_(device);
  }
  ~OnDevice() {
    if (set_) set_(before_);
  }
  OnDevice(const OnDevice&) = delete;
  OnDevice& operator=(const OnDevice&) = delete;

 private:
  int before_;
  cudaError_t (*set_)(int) = nullptr;
};

check::Element element_of_nccl(int type) {
  using enum check::Element;
  return type == ncclHalf       ? kHalf
         : type == ncclBfloat16 ? kBFloat16
         : type == ncclFloat    ? kFloat
         : type == ncclDouble   ? kDouble
                                : kUntyped;
}

// Where the smaller buffer must lie in the larger for the call to work in place.
bool is_in_place(const api::CollectiveCall& made, const Rank& rank, size_t part_bytes) {
  const api::CollectiveInfo shape = api::info(made.collective);
  const size_t own_part = rank.number * part_bytes;
  return made.collective != Collective::kAllToAll &&
         check::address_of(made.send) + (shape.send.has_part_per_rank ? own_part : 0) ==
             check::address_of(made.receive) + (shape.receive.has_part_per_rank ? own_part : 0);
}

std::string overrun_help(const api::CollectiveCall& made, const Rank& rank, const check::Fault& fault) {
  const api::NcclType type = api::nccl_type(made.type);
  const size_t parts = fault.operand.footprint.columns / made.count;
  if (type.size_bytes > 1 && made.count * parts == fault.room_bytes)
    return fmt::format("NCCL counts elements, not bytes: pass {} / {} = {}", made.count, type.size_bytes,
                       made.count / type.size_bytes);
  if (parts == 1) return {};
  return fmt::format(
      "the count is that of one rank, and `{}` has a part for each: it needs {} ranks x {} = {} elements",
      fault.operand.name, rank.count, made.count, fault.operand.footprint.columns);
}

std::string in_place_help(Collective collective) {
  const api::CollectiveInfo shape = api::info(collective);
  if (collective == Collective::kAllToAll) return "ncclAlltoAll does not work in place: use two buffers";
  return fmt::format("use two buffers, or work in place, with {}",
                     shape.send.has_part_per_rank      ? "recvbuff == sendbuff + rank * count"
                     : shape.receive.has_part_per_rank ? "sendbuff == recvbuff + rank * count"
                                                       : "sendbuff == recvbuff");
}

void explain_operation(const api::CollectiveCall& made, const Rank& rank, const check::Fault& fault,
                       report::Finding& finding) {
  using enum report::Kind;
  std::string help;
  if (fault.kind == kDeviceBufferOverrun)
    help = overrun_help(made, rank, fault);
  else if (fault.kind == kOverlappingBuffers)
    help = in_place_help(made.collective);
  else if (fault.kind == kElementTypeMismatch)
    help =
        fmt::format("NCCL does not convert: pass the data's own type in place of {}", api::nccl_type(made.type).name);
  else if (fault.kind == kWrongMemorySpace && finding.help.starts_with("call cudaSetDevice"))
    help =
        fmt::format("rank {} works on device {}: give it buffers that were allocated there", rank.number, rank.device);
  if (!help.empty()) finding.help = std::move(help);
}

void describe_operation(check::Call& call, const api::CollectiveCall& made, const Rank& rank) {
  if (made.root < 0 || made.root >= rank.count)
    return call.reject(fmt::format("{} is given rank {}, but the communicator has {}", call.name, made.root,
                                   rank.count == 1 ? "only rank 0" : fmt::format("ranks 0 to {}", rank.count - 1)),
                       "NCCL has no rank that stands for nobody: leave the call out where there is no neighbour");
  const api::CollectiveInfo shape = api::info(made.collective);
  const size_t element_bytes = api::nccl_type(made.type).size_bytes;
  const auto footprint = [&](api::CollectiveBuffer buffer) {
    const size_t count = check::saturating_product(made.count, buffer.parts(rank.number == made.root, rank.count));
    return check::vector(element_bytes, static_cast<int64_t>(std::min<size_t>(count, INT64_MAX)));
  };
  const check::Element element = element_of_nccl(made.type);
  const bool in_place = is_in_place(made, rank, made.count * element_bytes);
  check::Operand sent = check::reads("sendbuff", made.send, check::Space::kDevice, footprint(shape.send), element);
  check::Operand received = check::writes("recvbuff", made.receive, check::Space::kDevice, footprint(shape.receive),
                                          shape.reduces ? element : check::Element::kUntyped);
  sent.moves_bits = call.only_moves = !shape.reduces;
  sent.may_overlap = received.may_overlap = in_place;
  if (made.collective == Collective::kBroadcast && in_place && rank.number == made.root) received.footprint = {};
  call.operands = {sent, received};
  call.explain = [made, rank](const check::Fault& fault, report::Finding& finding) {
    explain_operation(made, rank, fault, finding);
  };
}

// Makes the streams of these operations wait for each other. Each operation's address serves as an event. Captures on
// different devices stay apart.
void join_streams(check::Checker& checker, std::span<Operation> operations, bool across_devices) {
  check::StreamOrder& streams = checker.order->streams;
  std::vector<Operation*> distinct;
  for (Operation& operation : operations)
    if (std::ranges::none_of(distinct, [&](const Operation* other) {
          return other->call.stream == operation.call.stream && other->device == operation.device;
        }))
      distinct.push_back(&operation);
  if (distinct.size() < 2) return;
  for (Operation* operation : distinct) {
    const OnDevice on(checker, operation->device);
    streams.record_event(check::Api::kRuntime, operation, operation->call.stream);
  }
  for (const Operation* operation : distinct) {
    const OnDevice on(checker, operation->device);
    for (Operation* other : distinct)
      if ((across_devices && !operation->call.deferred && !other->call.deferred) || other->device == operation->device)
        streams.wait_for_event(check::Api::kRuntime, operation->call.stream, other);
  }
  for (Operation* operation : distinct) streams.destroy_event(operation);
}

// A communicator's operations run in order, whatever their streams, so its handle serves as an event too.
void conclude_in_order(check::Checker& checker, check::Inspection& inspection, ncclComm_t communicator, int status) {
  const check::Call& call = inspection.call;
  const bool is_queued = is_accepted(status) && !call.deferred;
  if (is_queued) checker.order->streams.wait_for_event(check::Api::kRuntime, call.stream, communicator);
  checker.conclude(inspection, is_accepted(status) ? ncclSuccess : status);
  if (is_queued) checker.order->streams.record_event(check::Api::kRuntime, communicator, call.stream);
}

template <class Forward>
int start_operation(const CallSite& at, const api::CollectiveCall& made, ncclComm_t communicator, Forward& forward) {
  check::Call call = at.call();
  call.refused = communicators().use(at.name, communicator).refused;
  const std::optional<Rank> rank = call.refused ? std::nullopt : rank_of(communicator);
  if (!rank) return check::intercept(at.checker, call, forward);
  describe_operation(call, made, *rank);
  Group& group = this_group();
  call.starts_later = group.depth > 0;
  const OnDevice on(at.checker, rank->device);
  check::Inspection inspection = at.checker.inspect(call);
  group.has_finding |= call.starts_later && inspection.reported;
  if (inspection.refused) {
    // The rest of the group would wait for this call for ever, so NCCL is given one that makes it drop them all.
    if (call.starts_later) CUVET_BACKEND(ncclSend)(nullptr, 0, ncclInt8, -1, communicator, nullptr);
    return inspection.status;
  }
  const int status = forward();
  if (call.starts_later && is_accepted(status))
    group.operations.push_back({std::move(call), communicator, rank->device, host::Stack::capture()});
  else
    conclude_in_order(at.checker, inspection, communicator, status);
  return status;
}

// No rank gets its result before the others have started, and on one device the operations are a single kernel.
void submit_group(check::Checker& checker, Group& group) {
  join_streams(checker, group.operations, true);
  for (Operation& operation : group.operations) {
    const host::AssumedStack as_called(operation.stack);
    const OnDevice on(checker, operation.device);
    operation.call.starts_later = false;
    check::Inspection inspection = checker.inspect(operation.call);
    if (!inspection.refused) conclude_in_order(checker, inspection, operation.communicator, ncclSuccess);
  }
  join_streams(checker, group.operations, false);
  for (const Group::Promised& promised : group.promised) {
    const host::AssumedStack as_called(promised.stack);
    record_communicator(promised.call, promised.variable);
  }
}

int end_group(const CallSite& at, int status) {
  at.conclude(this_group().has_finding ? ncclSuccess : status);
  if (this_group().depth == 0) return status;
  if (--this_group().depth > 0) return status;
  Group group = std::exchange(this_group(), {});
  if (is_accepted(status))
    submit_group(at.checker, group);
  else
    for (const Operation& operation : group.operations) check::excuse_writes(operation.call, at.checker.state);
  return status;
}

}  // namespace
}  // namespace cuvet::intercept::nccl

#define CUVET_NCCL_ENTRY_POINT(name, parameters, arguments, collective, ...)                   \
  CUVET_QUEUED(name, (CUVET_UNPARENTHESIZED parameters, ncclComm_t comm, cudaStream_t stream), \
               (CUVET_UNPARENTHESIZED arguments, comm, stream),                                \
               nccl::start_operation(at, {cuvet::api::Collective::collective, __VA_ARGS__}, comm, forward))

CUVET_NCCL_COLLECTIVES(CUVET_NCCL_ENTRY_POINT)

CUVET_PLAIN(ncclGroupStart, (), (), on_success(at, at.call(), forward, [] { ++nccl::this_group().depth; }))
CUVET_PLAIN(ncclGroupEnd, (), (), nccl::end_group(at, forward()))
// It ends a group without running it.
CUVET_PLAIN(ncclGroupSimulateEnd, (ncclSimInfo_t * info), (info), (nccl::this_group() = {}, at.call()))
