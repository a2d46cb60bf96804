// MPI's routines that take buffers, and those that complete their requests.
//
// Each is defined under its PMPI_ name too, which is what Fortran's bindings call.
#include <absl/container/inlined_vector.h>
#include <absl/functional/function_ref.h>

#include <span>
#include <tuple>
#include <utility>

#include "intercept/libc/host_misuse.h"
#include "intercept/libs/mpi/buffers.h"
#include "intercept/libs/mpi/datatypes.h"
#include "intercept/libs/mpi/requests.h"
#include "intercept/root.h"

namespace cuvet::intercept::mpi {
namespace {

using Function = int(Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word);

int forward_to_mpi(Function* real, const Words& words) {
  const bool was_inside = std::exchange(is_inside, true);
  const int status = std::apply(real, words);
  is_inside = was_inside;
  return status;
}

int move_buffers(const char* name, Function* real, Words words, const Routine& routine, Completion completion) {
  std::optional<check::Call> call;
  if (may_hand_cuda_memory()) {
    const OwnCode own;
    call = describe_buffers(*existing_checker(), name, routine, words);
  }
  if (is_made_cuda_aware()) lead_to_data(routine, words);
  if (!call) return forward_to_mpi(real, words);
  check::Checker& checker = *existing_checker();
  Transfer transfer{std::move(*call), words[routine.communicator], completion == Completion::kByPersistentRequest};
  if (!transfer.is_persistent && !start_transfer(checker, transfer)) return kErrorOfBuffer;
  const int status = forward_to_mpi(real, words);
  if (status == 0 && completion != Completion::kOnReturn)
    record_request(handle_at(words[routine.communicator + 1]), std::move(transfer));
  else
    finish_transfer(checker, transfer);
  return status;
}

int result_at(Word pointer) { return *reinterpret_cast<const int*>(pointer); }

// Where a routine has its requests, and how it tells which it has completed.
struct Completer {
  int count = kAbsent;  // before the array; there is one request if it is absent
  int flag = kAbsent, index = kAbsent;
  int index_count = kAbsent;  // before the array of them
  bool frees = false;
};

int complete_requests(Function* real, const Words& words, const Completer& how) {
  const Word array = words[how.count + 1];
  if (!has_requests() || array == 0) return forward_to_mpi(real, words);
  absl::InlinedVector<Word, 16> handles;
  for (int index = 0; index < (how.count == kAbsent ? 1 : static_cast<int>(words[how.count])); ++index)
    handles.push_back(handle_at(array, index));
  const int status = forward_to_mpi(real, words);
  if (status == 0 && how.flag != kAbsent && result_at(words[how.flag]) == 0) return status;
  if (status != 0 || (how.index == kAbsent && how.index_count == kAbsent)) {
    for (const Word handle : handles) complete_request(handle, how.frees);
    return status;
  }
  // MPI_UNDEFINED is negative.
  const auto* indices = reinterpret_cast<const int*>(words[how.index != kAbsent ? how.index : how.index_count + 1]);
  for (const int index : std::span(indices, how.index != kAbsent ? 1 : std::max(result_at(words[how.index_count]), 0)))
    if (index >= 0) complete_request(handles[index]);
  return status;
}

int start_requests(Function* real, const Words& words, int count, Word array) {
  for (int index = 0; has_requests() && array != 0 && index < count; ++index)
    if (!start_request(handle_at(array, index))) return kErrorOfBuffer;
  return forward_to_mpi(real, words);
}

int get_request_status(Function* real, const Words& words) {
  const int status = forward_to_mpi(real, words);
  if (status == 0 && has_requests() && result_at(words[1]) != 0)
    complete_request(handle_at(check::address_of(words.data())));
  return status;
}

int free_datatype(Function* real, const Words& words) {
  if (const OwnCode own; words[0] != 0) forget_datatype(handle_at(words[0]));
  return forward_to_mpi(real, words);
}

using enum Buffer::Use;
using enum Buffer::Extent;

constexpr Buffer unfollowed(int pointer, Buffer::Use use) { return {use, pointer, kAbsent, kAbsent, kUnknown}; }

constexpr Routine kSend{{{{kRead, 0, 1, 2, kCount, 3}}}, 5};
constexpr Routine kRecv{{{{kWrite, 0, 1, 2, kCount, 3}}}, 5};
constexpr Routine kSendrecv{{{{kRead, 0, 1, 2, kCount, 3}, {kWrite, 5, 6, 7, kCount, 8}}}, 10};
// Whether it reads depends on its destination, so only the write is judged.
constexpr Routine kSendrecvReplace{{{{kWrite, 0, 1, 2, kCount, 5}}}, 7};
constexpr Routine kBcast{{{{kBroadcast, 0, 1, 2}}}, 4};
constexpr Routine kReduce{{{{kRead, 0, 2, 3}, {kRootWrites, 1, 2, 3}}}, 6, true};
constexpr Routine kAllreduce{{{{kRead, 0, 2, 3}, {kWrite, 1, 2, 3}}}, 5, true};
constexpr Routine kReduceScatter{{{{kRead, 0, 2, 3, kSumOfCounts}, {kWrite, 1, 2, 3, kOwnCount}}}, 5, true};
constexpr Routine kReduceScatterBlock{{{{kRead, 0, 2, 3, kCountPerRank}, {kWrite, 1, 2, 3}}}, 5, true};
constexpr Routine kExscan{{{{kRead, 0, 2, 3}, {kAllButFirstWrite, 1, 2, 3}}}, 5, true};
constexpr Routine kGather{{{{kRead, 0, 1, 2}, {kRootWrites, 3, 4, 5, kCountPerRank}}}, 7};
constexpr Routine kGatherv{{{{kRead, 0, 1, 2}, {kRootWrites, 3, 4, 6, kDisplaced}}}, 8};
constexpr Routine kScatter{{{{kRootReads, 0, 1, 2, kCountPerRank}, {kWrite, 3, 4, 5}}}, 7};
constexpr Routine kScatterv{{{{kRootReads, 0, 1, 3, kDisplaced}, {kWrite, 4, 5, 6}}}, 8};
constexpr Routine kAllgather{{{{kRead, 0, 1, 2}, {kWrite, 3, 4, 5, kCountPerRank}}}, 6};
constexpr Routine kAllgatherv{{{{kRead, 0, 1, 2}, {kWrite, 3, 4, 6, kDisplaced}}}, 7};
constexpr Routine kAlltoall{{{{kRead, 0, 1, 2, kCountPerRank}, {kWrite, 3, 4, 5, kCountPerRank}}}, 6};
constexpr Routine kAlltoallv{{{{kRead, 0, 1, 3, kDisplaced}, {kWrite, 4, 5, 7, kDisplaced}}}, 8};

constexpr Routine unfollowed_exchange(int receive) { return {{{unfollowed(0, kRead), unfollowed(receive, kWrite)}}}; }
constexpr Routine unfollowed_buffer(int pointer, Buffer::Use use) { return {{{unfollowed(pointer, use)}}}; }

}  // namespace
}  // namespace cuvet::intercept::mpi

// A profiler's MPI_Send calls PMPI_Send, and MPI calls itself, so only the outermost call is looked at.
#define CUVET_MPI_SYMBOL(symbol, ...)                                                                                \
  CUVET_EXPORT int symbol(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e, uintptr_t f, uintptr_t g, \
                          uintptr_t h, uintptr_t i, uintptr_t j, uintptr_t k, uintptr_t l, uintptr_t m) {            \
    using namespace cuvet::intercept::mpi;                                                                           \
    static auto* const real = reinterpret_cast<Function*>(require_function(#symbol));                                \
    const Words words{a, b, c, d, e, f, g, h, i, j, k, l, m};                                                        \
    return is_inside ? std::apply(real, words) : __VA_ARGS__;                                                        \
  }
#define CUVET_MPI(name, ...) CUVET_MPI_SYMBOL(name, __VA_ARGS__) CUVET_MPI_SYMBOL(P##name, __VA_ARGS__)
#define CUVET_MPI_MOVES(name, routine, completion) \
  CUVET_MPI(name, move_buffers(#name, real, words, routine, Completion::completion))
#define CUVET_MPI_BOTH(blocking, immediate, routine) \
  CUVET_MPI_MOVES(blocking, routine, kOnReturn) CUVET_MPI_MOVES(immediate, routine, kByRequest)
#define CUVET_MPI_POINT_TO_POINT(blocking, immediate, routine) \
  CUVET_MPI_BOTH(blocking, immediate, routine) CUVET_MPI_MOVES(blocking##_init, routine, kByPersistentRequest)
#define CUVET_MPI_COMPLETES(name, ...) CUVET_MPI(name, complete_requests(real, words, {__VA_ARGS__}))

CUVET_MPI_POINT_TO_POINT(MPI_Send, MPI_Isend, kSend)
CUVET_MPI_POINT_TO_POINT(MPI_Ssend, MPI_Issend, kSend)
CUVET_MPI_POINT_TO_POINT(MPI_Bsend, MPI_Ibsend, kSend)
CUVET_MPI_POINT_TO_POINT(MPI_Rsend, MPI_Irsend, kSend)
CUVET_MPI_POINT_TO_POINT(MPI_Recv, MPI_Irecv, kRecv)
CUVET_MPI_MOVES(MPI_Sendrecv, kSendrecv, kOnReturn)
CUVET_MPI_MOVES(MPI_Sendrecv_replace, kSendrecvReplace, kOnReturn)
CUVET_MPI_BOTH(MPI_Bcast, MPI_Ibcast, kBcast)
CUVET_MPI_BOTH(MPI_Reduce, MPI_Ireduce, kReduce)
CUVET_MPI_BOTH(MPI_Allreduce, MPI_Iallreduce, kAllreduce)
CUVET_MPI_BOTH(MPI_Scan, MPI_Iscan, kAllreduce)
CUVET_MPI_BOTH(MPI_Exscan, MPI_Iexscan, kExscan)
CUVET_MPI_BOTH(MPI_Reduce_scatter, MPI_Ireduce_scatter, kReduceScatter)
CUVET_MPI_BOTH(MPI_Reduce_scatter_block, MPI_Ireduce_scatter_block, kReduceScatterBlock)
CUVET_MPI_BOTH(MPI_Gather, MPI_Igather, kGather)
CUVET_MPI_BOTH(MPI_Gatherv, MPI_Igatherv, kGatherv)
CUVET_MPI_BOTH(MPI_Scatter, MPI_Iscatter, kScatter)
CUVET_MPI_BOTH(MPI_Scatterv, MPI_Iscatterv, kScatterv)
CUVET_MPI_BOTH(MPI_Allgather, MPI_Iallgather, kAllgather)
CUVET_MPI_BOTH(MPI_Allgatherv, MPI_Iallgatherv, kAllgatherv)
CUVET_MPI_BOTH(MPI_Alltoall, MPI_Ialltoall, kAlltoall)
CUVET_MPI_BOTH(MPI_Alltoallv, MPI_Ialltoallv, kAlltoallv)

CUVET_MPI_BOTH(MPI_Alltoallw, MPI_Ialltoallw, unfollowed_exchange(4))
CUVET_MPI_BOTH(MPI_Neighbor_allgather, MPI_Ineighbor_allgather, unfollowed_exchange(3))
CUVET_MPI_BOTH(MPI_Neighbor_allgatherv, MPI_Ineighbor_allgatherv, unfollowed_exchange(3))
CUVET_MPI_BOTH(MPI_Neighbor_alltoall, MPI_Ineighbor_alltoall, unfollowed_exchange(3))
CUVET_MPI_BOTH(MPI_Neighbor_alltoallv, MPI_Ineighbor_alltoallv, unfollowed_exchange(4))
CUVET_MPI_BOTH(MPI_Neighbor_alltoallw, MPI_Ineighbor_alltoallw, unfollowed_exchange(4))
CUVET_MPI_BOTH(MPI_Mrecv, MPI_Imrecv, unfollowed_buffer(0, kWrite))
CUVET_MPI_BOTH(MPI_Put, MPI_Rput, unfollowed_buffer(0, kRead))
CUVET_MPI_BOTH(MPI_Get, MPI_Rget, unfollowed_buffer(0, kWrite))
CUVET_MPI_BOTH(MPI_Accumulate, MPI_Raccumulate, unfollowed_buffer(0, kRead))
CUVET_MPI_MOVES(MPI_Win_create, unfollowed_buffer(0, kWrite), kOnReturn)
CUVET_MPI_MOVES(MPI_Win_attach, unfollowed_buffer(1, kWrite), kOnReturn)
CUVET_MPI_BOTH(MPI_Get_accumulate, MPI_Rget_accumulate, unfollowed_exchange(3))
CUVET_MPI_MOVES(MPI_Fetch_and_op, unfollowed_exchange(1), kOnReturn)
CUVET_MPI_MOVES(MPI_Reduce_local, unfollowed_exchange(1), kOnReturn)
CUVET_MPI_MOVES(MPI_Pack, unfollowed_exchange(3), kOnReturn)
CUVET_MPI_MOVES(MPI_Unpack, unfollowed_exchange(3), kOnReturn)

CUVET_MPI_COMPLETES(MPI_Wait, .count = kAbsent)
CUVET_MPI_COMPLETES(MPI_Test, .flag = 1)
CUVET_MPI_COMPLETES(MPI_Waitall, .count = 0)
CUVET_MPI_COMPLETES(MPI_Testall, .count = 0, .flag = 2)
CUVET_MPI_COMPLETES(MPI_Waitany, .count = 0, .index = 2)
CUVET_MPI_COMPLETES(MPI_Testany, .count = 0, .flag = 3, .index = 2)
CUVET_MPI_COMPLETES(MPI_Waitsome, .count = 0, .index_count = 2)
CUVET_MPI_COMPLETES(MPI_Testsome, .count = 0, .index_count = 2)
// The program then learns in some other way that the transfer is done.
CUVET_MPI_COMPLETES(MPI_Request_free, .frees = true)
CUVET_MPI(MPI_Request_get_status, get_request_status(real, words))
CUVET_MPI(MPI_Start, start_requests(real, words, 1, words[0]))
CUVET_MPI(MPI_Startall, start_requests(real, words, static_cast<int>(words[0]), words[1]))
CUVET_MPI(MPI_Type_free, free_datatype(real, words))

CUVET_EXPORT int MPIX_Query_cuda_support() {
  using namespace cuvet::intercept;
  if (runs_on_cpu()) return mpi::is_made_cuda_aware() ? 1 : 0;
  auto* real = reinterpret_cast<int (*)()>(mpi::find_function("MPIX_Query_cuda_support"));
  return real ? real() : 0;
}
