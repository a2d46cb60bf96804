#include "cpu/libs/nccl/fabric.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <nccl.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <ctime>

namespace cuvet::cpu::nccl {
namespace {

constexpr size_t kLanes = 3, kRingBytes = 128 << 10;
constexpr pid_t kHasLeft = -1;

}  // namespace

// New shared memory is zero, which is the start for all of this but the semaphores.
struct Fabric::Header {
  std::atomic<int> arrived, rank_count, status;
  std::atomic<pid_t> processes[kMostRanks];
  sem_t doorbells[kMostRanks];
};

struct Fabric::Ring {
  std::atomic<uint64_t> written_bytes, read_bytes;
  std::byte data[kRingBytes];
};

Fabric::Fabric(const std::string& name, int rank, int rank_count)
    : rank(rank),
      rank_count(rank_count),
      size_bytes_(sizeof(Header) + sizeof(Ring) * kLanes * rank_count * rank_count) {
  const int file = shm_open(name.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  // Unlike ftruncate, this never shortens what a rank with another count has made.
  const bool has_size = file >= 0 && fallocate(file, 0, static_cast<off_t>(size_bytes_) - 1, 1) == 0;
  void* const memory = has_size ? mmap(nullptr, size_bytes_, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0) : MAP_FAILED;
  const int error = errno;
  if (file >= 0) close(file);
  if (memory == MAP_FAILED)
    throw Failure{ncclSystemError, fmt::format("no shared memory could be made in /dev/shm: {}", std::strerror(error))};
  header_ = static_cast<Header*>(memory);
  sem_init(&header_->doorbells[rank], 1, 0);
  const int others_count = header_->rank_count.exchange(rank_count);
  if (header_->processes[rank].exchange(getpid()) != 0 || (others_count != 0 && others_count != rank_count))
    fail(ncclInvalidUsage);
  ++header_->arrived;
  while (header_->arrived < rank_count && status() == ncclSuccess) sleep();
  shm_unlink(name.c_str());
  if (header_->arrived == rank_count && status() != ncclInvalidUsage) return;
  munmap(header_, size_bytes_);
  throw Failure{ncclInvalidUsage, "two ranks gave the same rank, or different counts of ranks"};
}

Fabric::~Fabric() {
  leave();
  munmap(header_, size_bytes_);
}

void Fabric::leave() { header_->processes[rank] = kHasLeft; }

bool Fabric::fail(int status) {
  int none = ncclSuccess;
  return header_->status.compare_exchange_strong(none, status);
}

int Fabric::status() const { return header_->status; }

Fabric::Ring& Fabric::ring(int from, int to, Lane lane) const {
  return reinterpret_cast<Ring*>(header_ + 1)[(from * rank_count + to) * kLanes + static_cast<size_t>(lane)];
}

bool Fabric::is_gone(int other) const {
  const pid_t process = header_->processes[other];
  if (process == kHasLeft || (kill(process, 0) != 0 && errno == ESRCH)) return true;
  // A child that has ended stays until its parent waits for it.
  siginfo_t ended{};
  return waitid(P_PID, process, &ended, WEXITED | WNOHANG | WNOWAIT) == 0 && ended.si_pid == process;
}

void Fabric::wake(int other) const { sem_post(&header_->doorbells[other]); }

// It is short, since what ends a wait may also be another communicator's message or the death of a process.
void Fabric::sleep() const {
  constexpr long kNanoseconds = 1'000'000, kPerSecond = 1'000'000'000;
  timespec end{};
  clock_gettime(CLOCK_REALTIME, &end);
  end.tv_sec += (end.tv_nsec + kNanoseconds) / kPerSecond;
  end.tv_nsec = (end.tv_nsec + kNanoseconds) % kPerSecond;
  sem_t* const doorbell = &header_->doorbells[rank];
  sem_timedwait(doorbell, &end);
  while (sem_trywait(doorbell) == 0) {
  }
}

// Moves one contiguous piece, and tells whether there was one.
bool Transfers::advance(Progress& progress, Fabric::Ring& ring) {
  Transfer& transfer = progress.transfer;
  const std::span<std::byte> rest =
      progress.moved_bytes >= sizeof(Envelope)
          ? transfer.data.subspan(progress.moved_bytes - sizeof(Envelope))
          : std::as_writable_bytes(std::span(transfer.sends ? &transfer.envelope : &progress.received, 1))
                .subspan(progress.moved_bytes);
  std::atomic<uint64_t>& position = transfer.sends ? ring.written_bytes : ring.read_bytes;
  const size_t held_bytes = ring.written_bytes - ring.read_bytes, offset = position % kRingBytes;
  const size_t size =
      std::min({rest.size(), kRingBytes - offset, transfer.sends ? kRingBytes - held_bytes : held_bytes});
  if (size == 0) return false;
  if (transfer.sends)
    std::memcpy(ring.data + offset, rest.data(), size);
  else
    std::memcpy(rest.data(), ring.data + offset, size);
  position += size;
  progress.moved_bytes += size;
  transfer.fabric->wake(transfer.peer);
  if (!transfer.sends && progress.moved_bytes == sizeof(Envelope) && progress.received != transfer.envelope)
    throw Disagreement{transfer, progress.received};
  return true;
}

bool Transfers::advance() {
  const auto is_done = [](const Progress& one) {
    return one.moved_bytes == sizeof(Envelope) + one.transfer.data.size();
  };
  std::vector<std::pair<const Fabric::Ring*, bool>> taken;
  bool moved = false;
  for (Progress& progress : pending_) {
    const Transfer& transfer = progress.transfer;
    const Fabric& fabric = *transfer.fabric;
    Fabric::Ring& ring = transfer.sends ? fabric.ring(fabric.rank, transfer.peer, transfer.lane)
                                        : fabric.ring(transfer.peer, fabric.rank, transfer.lane);
    const std::pair<const Fabric::Ring*, bool> end{&ring, transfer.sends};
    if (std::ranges::find(taken, end) != taken.end()) continue;
    // Asked first, since a peer may send its last bytes and then leave.
    const bool is_hopeless =
        fabric.status() != ncclSuccess || fabric.is_gone(transfer.peer) || fabric.is_gone(fabric.rank);
    while (advance(progress, ring)) moved = true;
    if (is_done(progress)) continue;
    if (is_hopeless) throw Failure{ncclRemoteError, fmt::format("rank {} has ended or failed", transfer.peer)};
    taken.push_back(end);
  }
  std::erase_if(pending_, is_done);
  return moved;
}

void Transfers::finish(Lane lane) {
  for (bool moved = true;; moved = advance()) {
    const auto first = std::ranges::find(pending_, lane, [](const Progress& one) { return one.transfer.lane; });
    if (first == pending_.end()) return;
    if (!moved) first->transfer.fabric->sleep();
  }
}

}  // namespace cuvet::cpu::nccl
