#include "gpu/launch/red_zone_watch.h"

#include <algorithm>
#include <chrono>
#include <thread>
#include <utility>

#include "base/hash.h"
#include "gpu/launch/context.h"

namespace cuvet::gpu {
namespace {

// As a float or a double it is tiny, so a library that reads past the end and drops the result is not disturbed.
constexpr unsigned char kRedZonePattern = 0xA5;
constexpr size_t kMostWatchedBytes = 4096, kMostLaunchesOfZone = 8, kZonesBetweenSweeps = 256;

size_t watched_bytes(const check::Allocation& allocation) {
  return std::min(allocation.red_zone_bytes, kMostWatchedBytes);
}

// A pool's memory may still be in use by earlier work, and to fill managed memory would move its pages.
bool can_be_watched(const check::Allocation& allocation, const Context& context) {
  return allocation.live() && allocation.red_zone_bytes != 0 && allocation.memory == check::Memory::kDevice &&
         !allocation.stream_ordered && allocation.device == context.device &&
         (!allocation.context || allocation.context == context.handle);
}

bool is_alike(const check::UncheckedLaunch& a, const check::UncheckedLaunch& b) {
  return a.stack == b.stack && a.kernel.data() == b.kernel.data();
}

}  // namespace

bool RedZoneWatch::is_new(const check::UncheckedLaunch& launch) {
  const check::Sequence changes = context_.checker.state.allocations.outermost_changes();
  uint64_t hash = base::mix(base::mix(launch.stack.id(), changes), reinterpret_cast<uintptr_t>(launch.kernel.data()));
  for (const check::UncheckedLaunch::Pointer& pointer : launch.pointers) hash = base::mix(hash, pointer.address);
  std::atomic<uint64_t>& seen = seen_[hash % seen_.size()];
  if (seen.load(std::memory_order_relaxed) == hash) return false;
  seen.store(hash, std::memory_order_relaxed);
  return true;
}

void RedZoneWatch::watch(CUstream stream, const check::UncheckedLaunch& launch, LaunchLog::Number number) {
  const check::Allocations& allocations = context_.checker.state.allocations;
  for (const check::UncheckedLaunch::Pointer& pointer : launch.pointers) {
    const check::AllocationRef allocation = check::outermost(allocations.find(pointer.address));
    if (!allocation || !allocation->live()) continue;
    watch_zone(allocation, stream, launch, number);
    if (const check::AllocationRef before = check::outermost(allocations.find(allocation->base - 1)))
      watch_zone(before, stream, launch, number);
  }
  // The operands of a call that is checked are all known.
  if (!launch.is_part_of_checked_call) watch_all(stream, launch, number);
}

// To go through all allocations is paid for by those that were made or freed since the last time.
void RedZoneWatch::watch_all(CUstream stream, const check::UncheckedLaunch& launch, LaunchLog::Number number) {
  constexpr size_t kLooksForEachChange = 64;
  const check::Allocations& allocations = context_.checker.state.allocations;
  const std::scoped_lock lock(mutex_);
  std::erase_if(latest_launches_, [&](const auto& known) { return is_alike(known.second, launch); });
  if (latest_launches_.size() == kMostLaunchesOfZone) latest_launches_.erase(latest_launches_.begin());
  latest_launches_.emplace_back(number, launch);
  const check::Sequence changes = allocations.outermost_changes();
  if (changes < next_look_at_all_) return;
  const std::vector<check::AllocationRef> all = allocations.live_outermost();
  next_look_at_all_ = changes + 1 + all.size() / kLooksForEachChange;
  for (const check::AllocationRef& allocation : all) {
    if (!can_be_watched(*allocation, context_) || zones_.contains(allocation->allocated)) continue;
    fill(allocation, stream, number)->is_recent = true;
    recent_.push_back(allocation->allocated);
  }
}

// The fill is queued under the lock, so that a free in another thread either waits for it or prevents it.
RedZoneWatch::Zone* RedZoneWatch::fill(const check::AllocationRef& allocation, CUstream stream,
                                       LaunchLog::Number number) {
  drop_freed();
  const auto [found, is_first] = zones_.try_emplace(allocation->allocated, Zone{allocation, number});
  if (is_first)
    found->second.is_closed =
        !allocation->live() || CUVET_DRIVER(cuMemsetD8Async)(CUdeviceptr{allocation->end()}, kRedZonePattern,
                                                             watched_bytes(*allocation), stream) != CUDA_SUCCESS;
  return &found->second;
}

void RedZoneWatch::watch_zone(const check::AllocationRef& allocation, CUstream stream,
                              const check::UncheckedLaunch& launch, LaunchLog::Number number) {
  if (!can_be_watched(*allocation, context_)) return;
  const std::scoped_lock lock(mutex_);
  Zone& zone = *fill(allocation, stream, number);
  if (zone.is_closed || std::ranges::any_of(zone.launches, [&](const auto& known) { return is_alike(known, launch); }))
    return;
  if (zone.launches.size() < kMostLaunchesOfZone)
    zone.launches.push_back(launch);
  else
    zone.has_more_launches = true;
  if (!zone.has_more_launches && !std::exchange(zone.is_recent, true)) recent_.push_back(allocation->allocated);
}

void RedZoneWatch::drop_freed() {
  if (zones_.size() < next_sweep_) return;
  std::erase_if(zones_, [](const auto& entry) { return !entry.second.allocation->live(); });
  std::erase_if(recent_, [&](check::Sequence key) { return !zones_.contains(key); });
  next_sweep_ = 2 * zones_.size() + kZonesBetweenSweeps;
}

void RedZoneWatch::verify(check::Sequence key) {
  std::unique_lock lock(mutex_);
  const auto found = zones_.find(key);
  if (found == zones_.end()) return;
  found->second.is_recent = false;
  const Zone zone = found->second;
  lock.unlock();
  const check::Allocation& allocation = *zone.allocation;
  if (zone.is_closed || !allocation.live() || !context_.log.has_finished(zone.filled_before)) return;
  std::vector<unsigned char> bytes(watched_bytes(allocation));
  if (!context_.read(bytes.data(), allocation.end(), bytes.size())) return;
  const auto is_changed = [](unsigned char byte) { return byte != kRedZonePattern; };
  const auto first = std::ranges::find_if(bytes, is_changed);
  if (first == bytes.end()) return;

  // Another thread may have freed the allocation meanwhile, or reported this.
  lock.lock();
  const auto again = zones_.find(key);
  if (again == zones_.end() || std::exchange(again->second.is_closed, true)) return;
  std::vector<check::UncheckedLaunch> others;
  for (const auto& [number, launch] : latest_launches_) {
    const auto is_it = [&other = launch](const check::UncheckedLaunch& known) { return is_alike(known, other); };
    if (static_cast<int32_t>(number - zone.filled_before) >= 0 && std::ranges::none_of(zone.launches, is_it))
      others.push_back(launch);
  }
  lock.unlock();
  const auto last = std::ranges::find_if(bytes.rbegin(), bytes.rend(), is_changed).base();
  check::report_red_zone_write(context_.checker, {.begin = allocation.end() + (first - bytes.begin()),
                                                  .end = allocation.end() + (last - bytes.begin()),
                                                  .launches = zone.launches,
                                                  .other_launches = others,
                                                  .has_more_launches = zone.has_more_launches});
}

void RedZoneWatch::verify_recent() {
  std::unique_lock lock(mutex_);
  const std::vector<check::Sequence> keys = std::exchange(recent_, {});
  lock.unlock();
  for (const check::Sequence key : keys) verify(key);
}

void RedZoneWatch::verify_all() {
  std::unique_lock lock(mutex_);
  recent_.clear();
  for (const auto& [key, zone] : zones_) recent_.push_back(key);
  lock.unlock();
  verify_recent();
}

// The wait is bounded, since the free of a correct program may return while a kernel waits for the host.
void RedZoneWatch::verify_before_free(const check::Allocation& allocation) {
  using namespace std::chrono_literals;
  if (const std::scoped_lock lock(mutex_); !zones_.contains(allocation.allocated)) return;
  const auto deadline = std::chrono::steady_clock::now() + 2s;
  const LaunchLog::Number last = context_.log.last_number();
  while (!context_.log.have_finished_up_to(last) && context_.status() == CUDA_SUCCESS &&
         std::chrono::steady_clock::now() < deadline)
    std::this_thread::yield();
  verify(allocation.allocated);
}

void RedZoneWatch::close(const check::AllocationRef& allocation) {
  const std::scoped_lock lock(mutex_);
  drop_freed();
  zones_[allocation->allocated] = {.allocation = allocation, .is_closed = true};
}

}  // namespace cuvet::gpu
