// How the ranks of a communicator reach each other, whether they are threads or processes of one host: through shared
// memory that holds a ring buffer for each ordered pair of ranks and each lane.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace cuvet::cpu::nccl {

inline constexpr int kMostRanks = 64;

// Messages keep their order within a lane, and the lanes are independent.
enum class Lane : uint8_t { kCollective, kPointToPoint, kControl };

// Goes before each message. The two sides must agree on all of it.
struct Envelope {
  uint64_t count = 0;
  int32_t collective = 0, type = 0, root = 0, reduction = 0;

  bool operator==(const Envelope&) const = default;
};

// What a call of NCCL fails with.
struct Failure {
  int status;
  std::string reason;
};

// One rank's end of the shared memory.
class Fabric {
 public:
  // Every rank gives the same name and count. Throws a Failure.
  Fabric(const std::string& name, int rank, int rank_count);
  ~Fabric();
  Fabric(const Fabric&) = delete;
  Fabric& operator=(const Fabric&) = delete;

  // Ends this rank's transfers, and those that others have yet to make with it.
  void leave();
  // The same for all ranks. Tells whether it is the first failure.
  bool fail(int status);
  int status() const;

  const int rank, rank_count;

 private:
  friend class Transfers;
  struct Header;
  struct Ring;

  Ring& ring(int from, int to, Lane lane) const;
  bool is_gone(int other) const;
  void wake(int other) const;
  void sleep() const;

  Header* header_ = nullptr;
  size_t size_bytes_ = 0;
};

struct Transfer {
  Fabric* fabric;
  Lane lane;
  int peer;
  bool sends;
  Envelope envelope;
  std::span<std::byte> data;
};

// Messages that are under way together, so that none waits for another.
class Transfers {
 public:
  struct Disagreement {
    Transfer own;
    Envelope peers;
  };

  void add(const Transfer& transfer) { pending_.push_back({transfer}); }
  // Returns when those of this lane are done, and meanwhile moves the others along. Throws a Failure or a Disagreement.
  void finish(Lane lane);

 private:
  struct Progress {
    Transfer transfer;
    size_t moved_bytes = 0;  // of the envelope and the data
    Envelope received{};
  };

  bool advance();
  static bool advance(Progress& progress, Fabric::Ring& ring);

  std::vector<Progress> pending_;
};

}  // namespace cuvet::cpu::nccl
