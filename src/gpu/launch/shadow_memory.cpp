#include "gpu/launch/shadow_memory.h"

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <utility>

namespace cuvet::gpu {
namespace {

constexpr size_t kShadowAlignmentBytes = 256, kChunkGrainBytes = 2 << 20;
constexpr size_t kMostUnusedShadowBytes = 256 << 20, kMostFollowedStreams = 4096;
// The driver needs memory for modules and stacks, and its requests cannot be repeated when they fail.
constexpr size_t kShareLeftFree = 8;
constexpr unsigned long long kOwnStreamId = ~0ULL;

size_t round_up_to(size_t bytes, size_t grain) { return (bytes + grain - 1) / grain * grain; }

size_t most_shadow_bytes() {
  static const char* const given = std::getenv("CUVET_SHADOW_MIB");
  return given ? std::strtoull(given, nullptr, 10) << 20 : SIZE_MAX;
}

// Those of every context.
struct AllChunks {
  std::mutex mutex;
  std::map<CUdeviceptr, size_t> sizes;
};

AllChunks& all_chunks() {
  static auto& chunks = *new AllChunks;
  return chunks;
}

// A size of 0 takes it out.
void publish_chunk(CUdeviceptr address, size_t size_bytes) {
  AllChunks& chunks = all_chunks();
  const std::scoped_lock lock(chunks.mutex);
  chunks.sizes.erase(address);
  if (size_bytes != 0) chunks.sizes.emplace(address, size_bytes);
}

}  // namespace

bool is_shadow_memory(uint64_t address) {
  AllChunks& chunks = all_chunks();
  const std::scoped_lock lock(chunks.mutex);
  const auto above = chunks.sizes.upper_bound(address);
  return above != chunks.sizes.begin() && address - std::prev(above)->first < std::prev(above)->second;
}

struct ShadowMemory::Shadow : std::enable_shared_from_this<Shadow> {
  Shadow(ShadowMemory& memory, Place place) : memory(memory), generation(memory.generation_), place(std::move(place)) {}
  Shadow(const Shadow&) = delete;
  Shadow& operator=(const Shadow&) = delete;
  ~Shadow() {
    const std::scoped_lock lock(memory.mutex_);
    if (generation != memory.generation_) return;
    memory.retired_.push_back(std::move(place));
  }

  ShadowMemory& memory;
  const uint64_t generation;
  Place place;
  std::optional<StreamId> filler;  // the stream of a fill that may be unfinished
};

CUdeviceptr ShadowMemory::address_if_held(const Shadow& shadow) const {
  return shadow.generation == generation_ ? shadow.place.address : 0;
}

void ShadowMemory::forget_all() {
  generation_++;
  of_allocations_.clear();
  for (const auto& [address, size_bytes] : chunks_) publish_chunk(address, 0);
  chunks_.clear();
  free_ = {};
  retired_.clear();
  held_bytes_ = 0;
}

void ShadowMemory::open() {
  const std::scoped_lock lock(mutex_);
  forget_all();
  streams_.clear();
  own_stream_ = nullptr;
}

bool ShadowMemory::yield() {
  if (held_bytes_ == 0) return false;
  const OutsideCapture outside;
  const std::scoped_lock lock(in_use_, mutex_);
  for (const auto& [id, progress] : streams_)
    for (CUevent event : {progress.filled, progress.used})
      if (event) CUVET_DRIVER(cuEventSynchronize)(event);
  for (const auto& [address, size_bytes] : chunks_) CUVET_DRIVER(cuMemFree)(address);
  forget_all();
  return true;
}

void ShadowMemory::yield_if_short() {
  size_t free_bytes = 0, total_bytes = 0;
  if (held_bytes_ == 0) return;
  const OutsideCapture outside;
  if (CUVET_DRIVER(cuMemGetInfo)(&free_bytes, &total_bytes) == CUDA_SUCCESS &&
      free_bytes < total_bytes / kShareLeftFree / 2)
    yield();
}

void ShadowMemory::trim() {
  if (held_bytes_ <= kMostUnusedShadowBytes) return;
  const OutsideCapture outside;
  const std::scoped_lock lock(mutex_);
  find_place(0, kOwnStreamId);
  size_t kept_bytes = 0;
  std::erase_if(chunks_, [&](const auto& chunk) {
    const auto [address, size_bytes] = chunk;
    if (!free_.take_at(address, size_bytes - kShadowAlignmentBytes)) return false;
    if (kept_bytes + size_bytes <= kMostUnusedShadowBytes) {
      kept_bytes += size_bytes;
      free_.give(address, size_bytes - kShadowAlignmentBytes);
      return false;
    }
    publish_chunk(address, 0);
    CUVET_DRIVER(cuMemFree)(address);
    held_bytes_ -= size_bytes;
    return true;
  });
}

bool ShadowMemory::is_finished(StreamId stream, CUevent Progress::* event) {
  CUevent recorded = streams_[stream].*event;
  return recorded && CUVET_DRIVER(cuEventQuery)(recorded) == CUDA_SUCCESS;
}

bool ShadowMemory::record(StreamId id, CUstream stream, CUevent Progress::* event) {
  CUevent& recorded = streams_[id].*event;
  return (recorded || CUVET_DRIVER(cuEventCreate)(&recorded, CU_EVENT_DISABLE_TIMING) == CUDA_SUCCESS) &&
         CUVET_DRIVER(cuEventRecord)(recorded, stream) == CUDA_SUCCESS;
}

void ShadowMemory::forget_finished_users(Place& place, StreamId but) {
  const auto is_over = [&](StreamId user) { return user != but && is_finished(user, &Progress::used); };
  place.users.erase(std::ranges::remove_if(place.users, is_over).begin(), place.users.end());
}

// The end of each chunk is left out, so that no shadow lies in two.
bool ShadowMemory::grow(size_t size_bytes) {
  const size_t chunk_bytes = round_up_to(size_bytes + kShadowAlignmentBytes, kChunkGrainBytes);
  size_t free_bytes = 0, total_bytes = 0;
  CUdeviceptr address = 0;
  if (held_bytes_ + chunk_bytes > most_shadow_bytes() ||
      CUVET_DRIVER(cuMemGetInfo)(&free_bytes, &total_bytes) != CUDA_SUCCESS ||
      free_bytes < chunk_bytes + total_bytes / kShareLeftFree ||
      CUVET_DRIVER(cuMemAlloc)(&address, chunk_bytes) != CUDA_SUCCESS)
    return false;
  chunks_.emplace(address, chunk_bytes);
  publish_chunk(address, chunk_bytes);
  free_.give(address, chunk_bytes - kShadowAlignmentBytes);
  held_bytes_ += chunk_bytes;
  return true;
}

// With no size, it only gathers what is free. What only `stream` has used can serve that stream again at once.
ShadowMemory::Place ShadowMemory::find_place(size_t size_bytes, StreamId stream) {
  if (const CUdeviceptr address = size_bytes != 0 ? free_.take(size_bytes) : 0) return {address, size_bytes};
  absl::erase_if(of_allocations_, [](const auto& entry) { return !entry.second.first->live(); });
  for (auto place = retired_.begin(); place != retired_.end(); ++place) {
    if (place->size_bytes < size_bytes || place->size_bytes > 2 * size_bytes) continue;
    forget_finished_users(*place, stream);
    if (std::ranges::count(place->users, stream) != std::ssize(place->users)) continue;
    Place reused = std::move(*place);
    retired_.erase(place);
    return reused;
  }
  for (Place& place : retired_) {
    forget_finished_users(place, kOwnStreamId);
    if (place.users.empty()) free_.give(place.address, place.size_bytes);
  }
  std::erase_if(retired_, [](const Place& place) { return place.users.empty(); });
  if (size_bytes == 0) return {};
  CUdeviceptr address = free_.take(size_bytes);
  if (address == 0 && grow(size_bytes)) address = free_.take(size_bytes);
  return {address, size_bytes};
}

ShadowMemory::Use::~Use() {
  if (!has_used_) return;
  const OutsideCapture outside;
  const std::scoped_lock lock(memory_.mutex_);
  memory_.record(id_, stream_, &Progress::used);
}

unsigned long long ShadowMemory::Use::stream_id() {
  if (!has_id_) has_id_ = CUVET_DRIVER(cuStreamGetId)(stream_, &id_) == CUDA_SUCCESS;
  return id_;
}

bool ShadowMemory::Use::begin() {
  if (lock_) return true;
  stream_id();
  if (!has_id_) return false;
  if (const std::scoped_lock lock(memory_.mutex_);
      memory_.streams_.size() >= kMostFollowedStreams && !memory_.streams_.contains(id_))
    return false;
  lock_ = std::shared_lock(memory_.in_use_);
  return true;
}

ShadowMemory::ShadowRef ShadowMemory::Use::make(size_t size_bytes, uint8_t value) {
  if (!begin()) return nullptr;
  const OutsideCapture outside;
  const std::scoped_lock lock(memory_.mutex_);
  Place place = memory_.find_place(round_up_to(std::max<size_t>(size_bytes, 1), kShadowAlignmentBytes), id_);
  if (place.address == 0) return nullptr;
  auto shadow = std::make_shared<Shadow>(memory_, std::move(place));
  return fill(*shadow, 0, shadow->place.size_bytes, value) ? shadow : nullptr;
}

CUdeviceptr ShadowMemory::Use::address_of(Shadow& shadow) {
  if (!begin()) return 0;
  const std::scoped_lock lock(memory_.mutex_);
  if (shadow.generation != memory_.generation_) return 0;
  if (shadow.filler && *shadow.filler != id_) {
    const OutsideCapture outside;
    if (memory_.is_finished(*shadow.filler, &Progress::filled))
      shadow.filler.reset();
    else if (*shadow.filler != kOwnStreamId ||
             CUVET_DRIVER(cuStreamWaitEvent)(stream_, memory_.streams_[kOwnStreamId].filled, 0U) != CUDA_SUCCESS)
      return 0;
  }
  if (std::ranges::count(shadow.place.users, id_) == 0) shadow.place.users.push_back(id_);
  held_.push_back(shadow.shared_from_this());
  has_used_ = true;
  return shadow.place.address;
}

bool ShadowMemory::Use::is_alone_with(Shadow& shadow) {
  const std::scoped_lock lock(memory_.mutex_);
  const auto is_alone = [&] {
    return std::ranges::count(shadow.place.users, stream_id()) == std::ssize(shadow.place.users);
  };
  if (is_alone()) return true;
  const OutsideCapture outside;
  memory_.forget_finished_users(shadow.place, stream_id());
  return is_alone();
}

// A shadow that no work uses is filled in a stream of its own, which any other may wait for.
bool ShadowMemory::Use::fill(Shadow& shadow, size_t offset, size_t size_bytes, uint8_t value) {
  if (!begin()) return false;
  const OutsideCapture outside;
  const std::scoped_lock lock(memory_.mutex_);
  if (shadow.generation != memory_.generation_) return false;
  const bool is_unused = shadow.place.users.empty() &&
                         (memory_.own_stream_ ||
                          CUVET_DRIVER(cuStreamCreate)(&memory_.own_stream_, CU_STREAM_NON_BLOCKING) == CUDA_SUCCESS);
  if (!is_unused && address_of(shadow) == 0) return false;
  CUstream stream = is_unused ? memory_.own_stream_ : stream_;
  shadow.filler = is_unused ? kOwnStreamId : id_;
  return CUVET_DRIVER(cuMemsetD8Async)(shadow.place.address + offset, value, size_bytes, stream) == CUDA_SUCCESS &&
         memory_.record(*shadow.filler, stream, &Progress::filled);
}

CUdeviceptr ShadowMemory::Use::of_allocation(const check::AllocationRef& allocation, size_t size_bytes) {
  if (!begin()) return 0;
  const std::scoped_lock lock(memory_.mutex_);
  const auto known = memory_.of_allocations_.find(allocation->allocated);
  if (known != memory_.of_allocations_.end() && known->second.second->place.size_bytes >= size_bytes)
    return address_of(*known->second.second);
  const ShadowRef shadow = make(size_bytes, 0);
  if (!shadow) return 0;
  memory_.of_allocations_[allocation->allocated] = {allocation, shadow};
  return address_of(*shadow);
}

}  // namespace cuvet::gpu
