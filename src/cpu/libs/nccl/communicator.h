// One rank of NCCL on the CPU device, and the group in which a thread collects its calls.
#pragma once

#include <absl/functional/function_ref.h>
#include <nccl.h>

#include <array>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "api/collectives.h"
#include "cpu/libs/nccl/fabric.h"
#include "cpu/runtime/stream.h"

namespace cuvet::cpu::nccl {

// Of a reduction that ncclRedOpCreatePreMulSum has made.
struct Factor {
  int type = 0;
  const void* on_device = nullptr;
  std::array<std::byte, sizeof(double)> value{};
};

struct Communicator {
  int device = 0;
  std::string name;  // of its shared memory
  std::unique_ptr<Fabric> fabric;
  unsigned splits = 0;
  std::map<std::string, unsigned> shrinks;  // by the ranks that were left out
  std::map<int, Factor> factors;
  std::shared_ptr<runtime::Event> last_work;  // its operations run in order, whatever their streams
  std::mutex running;                         // held while one does, since a graph's do not wait for that event
};

struct Operation {
  api::CollectiveCall call;
  std::shared_ptr<Communicator> communicator;
  std::shared_ptr<runtime::Stream> stream;
  std::optional<Factor> factor;
};

struct Group {
  int depth = 0;
  ncclResult_t status = ncclSuccess;
  std::vector<std::function<void()>> meetings;  // each waits for other ranks, so they run side by side
  std::vector<Operation> operations;
};

Group& this_group();
std::string& last_failure();

// Runs a call, which may throw a Failure, as a part of the thread's group or as a group of its own.
ncclResult_t in_group(absl::FunctionRef<void()> body);
ncclResult_t end_group();

void require_argument(bool holds, const char* reason);
// Throws a Failure for an unknown handle.
std::shared_ptr<Communicator> find_communicator(ncclComm_t handle);

// Carries out one device's operations of a group. It waits for the other ranks.
void run_operations(const std::vector<Operation>& operations);

}  // namespace cuvet::cpu::nccl
