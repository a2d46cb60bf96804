#include "intercept/libs/mpi/buffers.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "check/order/order.h"
#include "cpu/runtime/extension.h"
#include "intercept/libc/host_misuse.h"
#include "intercept/libs/mpi/datatypes.h"
#include "intercept/root.h"
#include "report/unchecked.h"

namespace cuvet::intercept::mpi {
namespace {

using check::Access;

// A call's place among the ranks.
struct Place {
  int rank = 0, size = 1;
  bool is_between_groups = false;
};

Place place_in(Word communicator) {
  Place place;
  int is_inter = 0;
  ask<"PMPI_Comm_rank">(communicator, &place.rank);
  ask<"PMPI_Comm_size">(communicator, &place.size);
  ask<"PMPI_Comm_test_inter">(communicator, &is_inter);
  place.is_between_groups = is_inter != 0;
  return place;
}

class CallOfMpi {
 public:
  CallOfMpi(const Routine& routine, const Words& words)
      : routine_(routine),
        words_(words),
        place_(routine.communicator == kAbsent ? Place{} : place_in(words[routine.communicator])) {}

  Access access_to(const Buffer& buffer) const {
    using enum Buffer::Use;
    if (buffer.peer != kAbsent && number(buffer.peer) == constants().null_process) return Access::kNone;
    if (buffer.use >= kRootReads && !place_.is_between_groups && number(routine_.communicator - 1) != place_.rank)
      return buffer.use == kBroadcast ? Access::kWrite : Access::kNone;
    if (buffer.use == kRead || buffer.use == kRootReads || (buffer.use == kBroadcast && !place_.is_between_groups))
      return Access::kRead;
    const bool reduces_in_place = routine_.reduces && words_[0] == constants().in_place;
    if (reduces_in_place) return Access::kUpdate;
    return buffer.use == kAllButFirstWrite && place_.rank == 0 ? Access::kNone : Access::kWrite;
  }

  // Tells whether the bytes are known.
  bool find_pieces(const Buffer& buffer, std::vector<Piece>& pieces, check::Element& element) const {
    using enum Buffer::Extent;
    if (buffer.extent == kUnknown || (place_.is_between_groups && buffer.peer == kAbsent)) return false;
    const std::shared_ptr<const Datatype> type = find_datatype(words_[buffer.type], words_[routine_.communicator]);
    if (!type) return true;
    element = type->element;
    const auto* counts = reinterpret_cast<const int*>(words_[buffer.count]);
    if (buffer.extent >= kDisplaced && !counts) return true;
    if (buffer.extent == kDisplaced) return find_displaced_pieces(*type, counts, words_[buffer.count + 1], pieces);
    const int64_t count = buffer.extent == kSumOfCounts ? std::accumulate(counts, counts + place_.size, int64_t{0})
                          : buffer.extent == kOwnCount  ? counts[place_.rank]
                          : buffer.extent == kCount     ? number(buffer.count)
                                                        : int64_t{number(buffer.count)} * place_.size;
    return add_pieces(*type, 0, count, pieces);
  }

  int ranks_in(const Buffer& buffer) const { return buffer.extent == Buffer::Extent::kCountPerRank ? place_.size : 1; }

 private:
  int number(int parameter) const { return static_cast<int>(words_[parameter]); }

  // Parts that follow each other are taken as one.
  bool find_displaced_pieces(const Datatype& type, const int* counts, Word places, std::vector<Piece>& pieces) const {
    const auto* starts = reinterpret_cast<const int*>(places);
    for (int rank = 0; starts && rank < place_.size;) {
      const int64_t first = starts[rank];
      int64_t count = counts[rank++];
      for (; rank < place_.size && starts[rank] == first + count; ++rank) count += counts[rank];
      if (!add_pieces(type, first, count, pieces)) return false;
    }
    return true;
  }

  const Routine& routine_;
  const Words& words_;
  Place place_;
};

void explain_buffer(int ranks, const check::Fault& fault, report::Finding& finding) {
  using enum report::Kind;
  const check::Footprint& shape = fault.operand.footprint;
  const bool is_plain_overrun = (fault.kind == kDeviceBufferOverrun || fault.kind == kHostBufferOverrun) &&
                                shape.form == check::Footprint::Form::kVector;
  if (is_plain_overrun && shape.element_bytes > 1 && shape.columns == fault.room_bytes)
    finding.help = fmt::format("MPI counts elements, not bytes: divide the count by {}", shape.element_bytes);
  else if (is_plain_overrun && ranks > 1 && shape.hull().size() == fault.room_bytes * ranks)
    finding.help = fmt::format("the count is that of one rank, and `{}` has a part for each of {} ranks",
                               fault.operand.name, ranks);
  else if (fault.kind == kElementTypeMismatch)
    finding.help = "MPI does not convert: pass the datatype of what the buffer holds";
  else if (fault.kind == kOverlappingBuffers)
    finding.help = "use two buffers, or MPI_IN_PLACE in a collective, or MPI_Sendrecv_replace";
}

// The pages of pinned and managed memory must be open to MPI for as long as it likes.
void lend_to_mpi(check::Checker& checker, const char* name, const check::Allocation& allocation,
                 const check::Operand& operand) {
  const check::Span first = operand.footprint.contiguous() ? operand.footprint.hull() : operand.footprint.run(0);
  const check::HostTouch touch{operand.address + first.begin, first.size(), operand.writes(), name};
  checker.order->host_watch.hand_over(touch);
  checker.order->host_watch.take_back(touch);
  checker.order->host_watch.keep_unprotected(allocation);
}

void list_unfollowed(check::Checker& checker, const char* name, const check::Allocation& allocation, Access access) {
  report::unchecked(report::Omission::kCudaAwareMpi, fmt::format("device memory that is given to {}", name),
                    "cuvet does not follow which of its bytes this call uses, nor when",
                    [] { return host::Stack::capture().location(); });
  if (access != Access::kRead) checker.state.initialization.assume_written(allocation);
}

}  // namespace

std::optional<check::Call> describe_buffers(check::Checker& checker, const char* name, const Routine& routine,
                                            const Words& words) {
  std::optional<CallOfMpi> made;
  check::Call call{.name = name, .api = check::Api::kDriver};
  call.only_moves = !routine.reduces;
  int ranks = 1;
  for (const Buffer& buffer : routine.buffers) {
    const Word address = words[buffer.pointer];
    const check::AllocationRef allocation =
        buffer.use == Buffer::Use::kNone ? nullptr : checker.state.allocations.find(address);
    if (!allocation) continue;
    if (!made) made.emplace(routine, words);
    const Access access = made->access_to(buffer);
    if (access == Access::kNone) continue;
    std::vector<Piece> pieces;
    check::Element element{};
    const bool is_known = made->find_pieces(buffer, pieces, element);
    const bool is_for_host = allocation->live() && allocation->host_accessible();
    if (is_known && pieces.empty()) continue;
    if (!is_for_host && !takes_device_memory()) {
      report_if_out_of_hosts_reach({address, 1, access != Access::kRead, name});
    } else if (!is_known && is_for_host) {
      checker.order->host_watch.keep_unprotected(*allocation);
    } else if (!is_known) {
      list_unfollowed(checker, name, *allocation, access);
    } else {
      const bool is_alone = routine.buffers[1].use == Buffer::Use::kNone, is_sent = &buffer == routine.buffers.data();
      for (const Piece& piece : pieces) {
        check::Operand operand{is_alone  ? "buf"
                               : is_sent ? "sendbuf"
                                         : "recvbuf",
                               address + piece.offset_bytes, piece.footprint, check::Space::kAny, access};
        if (access != Access::kWrite || routine.reduces) operand.element = element;
        operand.moves_bits = !routine.reduces;
        operand.may_overlap = pieces.size() > 1;
        operand.immediate = is_for_host;
        if (is_for_host) lend_to_mpi(checker, name, *allocation, operand);
        // A buffer may go on beyond the part of it that is registered.
        if (allocation->memory != check::Memory::kRegistered) call.add(operand);
      }
      ranks = std::max(ranks, made->ranks_in(buffer));
    }
  }
  if (call.operands.empty()) return std::nullopt;
  call.explain = [ranks](const check::Fault& fault, report::Finding& finding) {
    explain_buffer(ranks, fault, finding);
  };
  return call;
}

void lead_to_data(const Routine& routine, Words& words) {
  static auto* const data_of =
      reinterpret_cast<decltype(&cuvet_cpu_data)>(require_backend(api::Api::kRuntime, "cuvet_cpu_data"));
  for (const Buffer& buffer : routine.buffers)
    if (buffer.use != Buffer::Use::kNone)
      words[buffer.pointer] = check::address_of(data_of(reinterpret_cast<const void*>(words[buffer.pointer])));
}

}  // namespace cuvet::intercept::mpi
