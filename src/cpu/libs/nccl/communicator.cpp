// The entry points that make, describe and end communicators.
#include "cpu/libs/nccl/communicator.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <functional>
#include <random>
#include <set>
#include <string_view>
#include <tuple>

#include "api/library.h"
#include "cpu/runtime/entry.h"
#include "cpu/runtime/extension.h"
#include "cpu/runtime/registry.h"
#include "report/writer.h"

namespace cuvet::cpu::nccl {
namespace {

using Communicators = runtime::Registry<Communicator, ncclComm_t>;

std::string shared_memory_name(std::string_view identity) {
  return fmt::format("/cuvet-nccl-{:016x}", std::hash<std::string_view>()(identity));
}

std::shared_ptr<Communicator> new_communicator(int device) {
  auto communicator = std::make_shared<Communicator>();
  communicator->device = device;
  communicator->last_work = std::make_shared<runtime::Event>(runtime::Event{.device = device});
  return communicator;
}

void connect(Communicator& communicator, std::string_view identity, int rank, int rank_count) {
  communicator.name = shared_memory_name(identity);
  communicator.fabric = std::make_unique<Fabric>(communicator.name, rank, rank_count);
}

ncclComm_t join_ranks(int device, const std::string& identity, int rank, int rank_count) {
  require_argument(rank >= 0 && rank < rank_count, "the rank is not below the count of ranks");
  if (rank_count > kMostRanks)
    report::unsupported(
        fmt::format("NCCL is asked for {} ranks, and the CPU device has at most {}", rank_count, kMostRanks),
        "run the program with fewer ranks, or on GPUs");
  const std::shared_ptr<Communicator> communicator = new_communicator(device);
  this_group().meetings.emplace_back([=] { connect(*communicator, identity, rank, rank_count); });
  return Communicators::instance().add(communicator);
}

ncclComm_t split_ranks(Communicator& parent, const std::string& identity, int color, int key) {
  struct Choice {
    int color, key, rank;
  };
  Fabric& fabric = *parent.fabric;
  Choice own{color, key, fabric.rank};
  std::vector<Choice> choices(fabric.rank_count);
  Transfers transfers;
  for (int peer = 0; peer < fabric.rank_count; ++peer) {
    transfers.add({&fabric, Lane::kControl, peer, true, {}, std::as_writable_bytes(std::span(&own, 1))});
    transfers.add({&fabric, Lane::kControl, peer, false, {}, std::as_writable_bytes(std::span(&choices[peer], 1))});
  }
  transfers.finish(Lane::kControl);
  if (color == NCCL_SPLIT_NOCOLOR) return nullptr;
  std::erase_if(choices, [&](const Choice& other) { return other.color != color; });
  const auto rank = std::ranges::count_if(
      choices, [&](const Choice& other) { return std::tie(other.key, other.rank) < std::tie(own.key, own.rank); });
  const std::shared_ptr<Communicator> child = new_communicator(parent.device);
  connect(*child, fmt::format("{} {}", identity, color), static_cast<int>(rank), static_cast<int>(choices.size()));
  return Communicators::instance().add(child);
}

void wait_for_operations(const Communicator& communicator) {
  std::unique_lock guard(runtime::order_lock());
  const runtime::Fence fence = communicator.last_work->fence;
  guard.unlock();
  fence.wait();
}

ncclResult_t end_communicator(ncclComm_t handle, bool aborts) {
  const std::shared_ptr<Communicator> communicator = Communicators::instance().try_remove(handle);
  if (!communicator) return handle ? ncclInvalidArgument : ncclSuccess;
  if (aborts && communicator->fabric) communicator->fabric->leave();
  wait_for_operations(*communicator);
  return ncclSuccess;
}

template <class Value, class Get>
ncclResult_t query_communicator(ncclComm_t handle, Value* result, Get get) {
  return in_group([&] {
    require_argument(result != nullptr, "the pointer for the result is null");
    *result = static_cast<Value>(get(*find_communicator(handle)));
  });
}

// The calls that touch no communicator use the runtime, and must leave cudaGetLastError alone.
ncclResult_t through_runtime(absl::FunctionRef<cudaError_t()> call) {
  const cudaError_t before = runtime::this_thread().last_error, status = call();
  runtime::this_thread().last_error = before;
  return status == cudaSuccess ? ncclSuccess : ncclUnhandledCudaError;
}

}  // namespace

std::shared_ptr<Communicator> find_communicator(ncclComm_t handle) {
  std::shared_ptr<Communicator> communicator = Communicators::instance().try_find(handle);
  require_argument(communicator && communicator->fabric, "the communicator is not one that is ready");
  return communicator;
}

}  // namespace cuvet::cpu::nccl

using namespace cuvet::cpu::nccl;

extern "C" {

ncclResult_t ncclGetVersion(int* version) {
  if (!version) return ncclInvalidArgument;
  *version = NCCL_VERSION_CODE;
  return ncclSuccess;
}

const char* ncclGetErrorString(ncclResult_t result) {
  const char* meaning = cuvet::api::status_meaning(cuvet::api::Api::kNccl, result);
  return result == ncclSuccess ? "no error" : *meaning ? meaning : "unknown result code";
}

const char* ncclGetLastError(ncclComm_t /*comm*/) { return last_failure().c_str(); }

ncclResult_t ncclGetUniqueId(ncclUniqueId* uniqueId) {
  if (!uniqueId) return ncclInvalidArgument;
  std::random_device random;
  std::ranges::generate(uniqueId->internal, [&] { return static_cast<char>(random()); });
  return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t* comm, int nranks, ncclUniqueId commId, int rank) {
  return in_group([&] {
    require_argument(comm != nullptr, "the pointer for the communicator is null");
    *comm = nullptr;
    *comm = join_ranks(cuvet::cpu::runtime::this_thread().device, {commId.internal, sizeof commId}, rank, nranks);
  });
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int nranks, ncclUniqueId commId, int rank,
                                    ncclConfig_t* /*config*/) {
  return ncclCommInitRank(comm, nranks, commId, rank);
}

ncclResult_t ncclCommInitRankScalable(ncclComm_t* newcomm, int nranks, int myrank, int nId, ncclUniqueId* commIds,
                                      ncclConfig_t* /*config*/) {
  return nId > 0 && commIds ? ncclCommInitRank(newcomm, nranks, *commIds, myrank) : ncclInvalidArgument;
}

ncclResult_t ncclCommInitAll(ncclComm_t* comm, int ndev, const int* devlist) {
  return in_group([&] {
    require_argument(comm && ndev >= 0, "the array of communicators is null, or their count is negative");
    std::set<int> devices;
    for (int rank = 0; rank < ndev; ++rank) {
      const int device = devlist ? devlist[rank] : rank;
      require_argument(device >= 0 && device < cuvet_cpu_settings().device_count,
                       "there is no such device; --device-count gives the CPU device more");
      if (!devices.insert(device).second) throw Failure{ncclInvalidUsage, "two ranks are on one device"};
    }
    ncclUniqueId id;
    ncclGetUniqueId(&id);
    for (int rank = 0; rank < ndev; ++rank)
      comm[rank] = join_ranks(devlist ? devlist[rank] : rank, {id.internal, sizeof id}, rank, ndev);
  });
}

ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t* newcomm, ncclConfig_t* /*config*/) {
  return in_group([&] {
    require_argument(newcomm != nullptr, "the pointer for the communicator is null");
    const std::shared_ptr<Communicator> parent = find_communicator(comm);
    const std::string identity = fmt::format("{} {}", parent->name, ++parent->splits);
    *newcomm = nullptr;
    this_group().meetings.emplace_back([=] { *newcomm = split_ranks(*parent, identity, color, key); });
  });
}

ncclResult_t ncclCommShrink(ncclComm_t comm, int* excludeRanksList, int excludeRanksCount, ncclComm_t* newcomm,
                            ncclConfig_t* /*config*/, int /*shrinkFlags*/) {
  return in_group([&] {
    require_argument(newcomm && excludeRanksList && excludeRanksCount > 0, "no rank is excluded");
    const std::shared_ptr<Communicator> parent = find_communicator(comm);
    const std::set<int> excluded(excludeRanksList, excludeRanksList + excludeRanksCount);
    const int rank = parent->fabric->rank;
    require_argument(!excluded.contains(rank), "an excluded rank must not make this call");
    std::string identity = fmt::format("{} without", parent->name);
    for (const int other : excluded) identity += fmt::format(" {}", other);
    identity += fmt::format(" {}", ++parent->shrinks[identity]);
    *newcomm = join_ranks(parent->device, identity,
                          rank - static_cast<int>(std::distance(excluded.begin(), excluded.lower_bound(rank))),
                          parent->fabric->rank_count - static_cast<int>(excluded.size()));
  });
}

ncclResult_t ncclCommFinalize(ncclComm_t comm) {
  return in_group([&] {
    if (comm) this_group().meetings.emplace_back([found = find_communicator(comm)] { wait_for_operations(*found); });
  });
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) { return end_communicator(comm, false); }

ncclResult_t ncclCommAbort(ncclComm_t comm) { return end_communicator(comm, true); }

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* asyncError) {
  return query_communicator(comm, asyncError, [](const Communicator& found) { return found.fabric->status(); });
}

ncclResult_t ncclCommCount(ncclComm_t comm, int* count) {
  return query_communicator(comm, count, [](const Communicator& found) { return found.fabric->rank_count; });
}

ncclResult_t ncclCommUserRank(ncclComm_t comm, int* rank) {
  return query_communicator(comm, rank, [](const Communicator& found) { return found.fabric->rank; });
}

ncclResult_t ncclCommCuDevice(ncclComm_t comm, int* device) {
  return query_communicator(comm, device, [](const Communicator& found) { return found.device; });
}

// Registering a buffer only makes transfers faster.
ncclResult_t ncclCommRegister(ncclComm_t comm, void* buff, size_t /*size*/, void** handle) {
  return query_communicator(comm, handle, [&](const Communicator&) { return buff; });
}

ncclResult_t ncclCommWindowRegister(ncclComm_t comm, void* buff, size_t /*size*/, ncclWindow_t* win, int /*winFlags*/) {
  return query_communicator(comm, win, [&](const Communicator&) { return buff; });
}

ncclResult_t ncclCommDeregister(ncclComm_t comm, void* /*handle*/) {
  return in_group([&] { find_communicator(comm); });
}

ncclResult_t ncclCommWindowDeregister(ncclComm_t comm, ncclWindow_t win) { return ncclCommDeregister(comm, win); }

ncclResult_t ncclRedOpCreatePreMulSum(ncclRedOp_t* op, void* scalar, ncclDataType_t datatype,
                                      ncclScalarResidence_t residence, ncclComm_t comm) {
  return query_communicator(comm, op, [&](Communicator& found) {
    const size_t size_bytes = cuvet::api::nccl_type(datatype).size_bytes;
    require_argument(scalar && size_bytes != 0, "the scalar is null, or the data type is not valid");
    Factor factor{datatype, residence == ncclScalarDevice ? scalar : nullptr};
    if (!factor.on_device) std::memcpy(factor.value.data(), scalar, size_bytes);
    const int number = found.factors.empty() ? ncclNumOps : found.factors.rbegin()->first + 1;
    found.factors.emplace(number, factor);
    return number;
  });
}

ncclResult_t ncclRedOpDestroy(ncclRedOp_t op, ncclComm_t comm) {
  return in_group([&] {
    require_argument(find_communicator(comm)->factors.erase(op) != 0, "the communicator has no such reduction");
  });
}

ncclResult_t ncclMemAlloc(void** ptr, size_t size) {
  return through_runtime([&] { return cudaMalloc(ptr, size); });
}

ncclResult_t ncclMemFree(void* ptr) {
  return through_runtime([&] { return cudaFree(ptr); });
}
}
