// Each collective as messages between pairs of ranks.
#include <fmt/core.h>

#include <cstring>
#include <set>

#include "cpu/libs/nccl/communicator.h"
#include "cpu/libs/nccl/reduction.h"
#include "cpu/runtime/extension.h"
#include "report/writer.h"

namespace cuvet::cpu::nccl {
namespace {

using api::Collective;
using Bytes = std::span<std::byte>;
// What goes to a peer or comes from it, if anything does.
using PartOf = absl::FunctionRef<std::optional<Bytes>(int peer)>;

bool is_point_to_point(Collective collective) { return collective >= Collective::kSend; }

Bytes device_bytes(const void* address, size_t size_bytes) {
  return {static_cast<std::byte*>(cuvet_cpu_data(address)), size_bytes};
}

class CollectiveRun {
 public:
  CollectiveRun(const Operation& operation, Transfers& transfers)
      : call_(operation.call), fabric_(*operation.communicator->fabric), transfers_(transfers) {
    const api::CollectiveInfo shape = api::info(call_.collective);
    const bool is_root = fabric_.rank == call_.root;
    send_ = device_bytes(call_.send, part_bytes_ * shape.send.parts(is_root, fabric_.rank_count));
    receive_ = device_bytes(call_.receive, part_bytes_ * shape.receive.parts(is_root, fabric_.rank_count));
    // Data that is only moved may have another type on each rank.
    envelope_ = shape.reduces ? Envelope{call_.count, 0, call_.type, 0, operation.factor ? ncclSum : call_.reduction}
                              : Envelope{part_bytes_};
    envelope_.collective = static_cast<int>(std::min(call_.collective, Collective::kSend));
    if (!is_point_to_point(call_.collective)) envelope_.root = call_.root;
    if (const auto& factor = operation.factor) {
      scaled_.assign(send_.begin(), send_.end());
      scale(call_.type, factor->on_device ? cuvet_cpu_data(factor->on_device) : factor->value.data(), send_ = scaled_);
    }
  }

  // A send or a receive is only started.
  void run() {
    const int root = call_.root, rank = fabric_.rank;
    const auto only = [](bool applies, Bytes bytes) { return applies ? std::optional(bytes) : std::nullopt; };
    const auto part = [&](Bytes whole, int peer) {
      return only(!whole.empty(), whole.empty() ? whole : whole.subspan(peer * part_bytes_, part_bytes_));
    };
    const auto send_part = [&](int peer) { return part(send_, peer); };
    const auto receive_part = [&](int peer) { return part(receive_, peer); };
    const auto to_root = [&](int peer) { return only(peer == root, send_); };
    const auto from_root = [&](int peer) { return only(peer == root, receive_); };
    switch (call_.collective) {
      case Collective::kAllReduce:
        reduce_into(share(receive_, rank), [&](int peer) { return share(send_, peer); });
        return exchange([&](int) { return share(receive_, rank); }, [&](int peer) { return share(receive_, peer); });
      case Collective::kReduce:
        return reduce_into(only(rank == root, receive_), to_root);
      case Collective::kReduceScatter:
        return reduce_into(receive_, send_part);
      case Collective::kBroadcast:
        return exchange([&](int) { return only(rank == root, send_); }, from_root);
      case Collective::kAllGather:
        return exchange([&](int) { return send_; }, receive_part);
      case Collective::kAllToAll:
        return exchange(send_part, receive_part);
      case Collective::kGather:
        return exchange(to_root, receive_part);
      case Collective::kScatter:
        return exchange(send_part, from_root);
      case Collective::kSend:
        return transfers_.add({&fabric_, Lane::kPointToPoint, root, true, envelope_, send_});
      case Collective::kRecv:
        return transfers_.add({&fabric_, Lane::kPointToPoint, root, false, envelope_, receive_});
    }
  }

 private:
  // The elements that one rank reduces for all.
  Bytes share(Bytes whole, int rank) const {
    const auto start = [&](size_t index) { return call_.count * index / fabric_.rank_count * element_bytes_; };
    return whole.subspan(start(rank), start(rank + 1) - start(rank));
  }

  void exchange(PartOf outgoing, PartOf incoming) {
    for (int peer = 0; peer < fabric_.rank_count; ++peer) {
      const std::optional<Bytes> out = outgoing(peer), in = incoming(peer);
      if (peer == fabric_.rank) {
        if (out && in && out->data() != in->data()) std::memmove(in->data(), out->data(), in->size());
        continue;
      }
      if (out) transfers_.add({&fabric_, Lane::kCollective, peer, true, envelope_, *out});
      if (in) transfers_.add({&fabric_, Lane::kCollective, peer, false, envelope_, *in});
    }
    transfers_.finish(Lane::kCollective);
  }

  void reduce_into(std::optional<Bytes> result, PartOf outgoing) {
    std::vector<std::byte> contributions(result ? result->size() * fabric_.rank_count : 0);
    exchange(outgoing, [&](int peer) {
      return result ? std::optional(Bytes(contributions).subspan(peer * result->size(), result->size())) : std::nullopt;
    });
    if (result) reduce_parts(call_.type, envelope_.reduction, contributions, *result);
  }

  const api::CollectiveCall& call_;
  Fabric& fabric_;
  Transfers& transfers_;
  const size_t element_bytes_ = api::nccl_type(call_.type).size_bytes, part_bytes_ = call_.count * element_bytes_;
  Envelope envelope_;
  Bytes send_, receive_;
  std::vector<std::byte> scaled_;
};

std::string envelope_words(const Envelope& envelope, bool receives) {
  constexpr const char* kReductions[] = {"ncclSum", "ncclProd", "ncclMax", "ncclMin", "ncclAvg"};
  auto collective = static_cast<Collective>(envelope.collective);
  if (collective == Collective::kSend && receives) collective = Collective::kRecv;
  const api::CollectiveInfo shape = api::info(collective);
  std::string words = shape.reduces ? fmt::format("{} with {} x {} and {}", shape.name, envelope.count,
                                                  api::nccl_type(envelope.type).name, kReductions[envelope.reduction])
                                    : fmt::format("{} with {} bytes", shape.name, envelope.count);
  constexpr auto kRoot = api::CollectiveBuffer::Ranks::kRoot;
  if (shape.send.ranks == kRoot || shape.receive.ranks == kRoot) words += fmt::format(" (root {})", envelope.root);
  return words;
}

void report_disagreement(const Transfers::Disagreement& found) {
  std::pair own(found.own.fabric->rank, envelope_words(found.own.envelope, true));
  std::pair other(found.own.peer, envelope_words(found.peers, false));
  const auto [first, second] = std::minmax(own, other);
  report::add(
      {.kind = report::Kind::kInvalidArgument,
       .message = fmt::format("rank {} calls {}, but rank {} calls {}", first.first, first.second, second.first,
                              second.second),
       .help = "the ranks must make matching calls in the same order, with equal counts; on GPUs this hangs or gives "
               "wrong data"});
}

}  // namespace

void run_operations(const std::vector<Operation>& operations) {
  std::set<Communicator*> communicators;
  for (const Operation& operation : operations) communicators.insert(operation.communicator.get());
  std::vector<std::unique_lock<std::mutex>> locks;
  locks.reserve(communicators.size());
  for (Communicator* communicator : communicators) locks.emplace_back(communicator->running);
  const auto fail_all = [&](int status) {
    for (Communicator* communicator : communicators) communicator->fabric->fail(status);
  };
  try {
    Transfers transfers;
    for (const bool point_to_point : {true, false})
      for (const Operation& operation : operations)
        if (is_point_to_point(operation.call.collective) == point_to_point) CollectiveRun(operation, transfers).run();
    transfers.finish(Lane::kPointToPoint);
  } catch (const Transfers::Disagreement& found) {
    if (found.own.fabric->fail(ncclInvalidUsage)) report_disagreement(found);
    fail_all(ncclInvalidUsage);
  } catch (const Failure& failure) {
    fail_all(failure.status);
  }
}

}  // namespace cuvet::cpu::nccl
