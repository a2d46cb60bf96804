// The back end is never called with the lock held: a free may wait for a kernel that waits for another thread's free.
#include "check/quarantine.h"

#include <sys/mman.h>
#include <unistd.h>

#include "report/settings.h"

namespace cuvet::check {
namespace {

std::size_t reserved_bytes(const Block& block) { return block.size_bytes + block.red_zone_bytes; }

void set_host_protection(const Block& block, int protection) {
  if (!block.host_accessible()) return;
  const auto page = static_cast<Address>(getpagesize());
  const Address begin = (block.base + page - 1) / page * page;
  const Address end = (block.base + reserved_bytes(block)) / page * page;
  if (begin < end) mprotect(reinterpret_cast<void*>(begin), end - begin, protection);
}

}  // namespace

bool Quarantine::take(BackEnd& back_end, const BlockRef& block, Api api, std::optional<Stream> stream) {
  // A GPU's driver manages the protection of managed pages itself, and only a real free takes them from the host.
  if (block->memory == Memory::kManaged && report::settings().device == report::Device::kGpu) return false;
  if (reserved_bytes(*block) > kMostBytes) return false;
  const std::optional<void*> ticket = back_end.hold(*block, api, stream);
  if (!ticket) return false;
  if (!stream) set_host_protection(*block, PROT_NONE);
  {
    const std::lock_guard lock(mutex_);
    held_.push_back({block, api, *ticket});
    held_bytes_ += reserved_bytes(*block);
  }
  while (std::optional<Held> oldest = take_oldest_if_over(kMostBytes, kMostBlocks)) {
    if (release(back_end, *oldest, false)) continue;
    const std::lock_guard lock(mutex_);
    held_bytes_ += reserved_bytes(*oldest->block);
    held_.push_back(std::move(*oldest));
    break;
  }
  return true;
}

bool Quarantine::release_all(BackEnd& back_end) {
  bool held_any = false;
  for (; const std::optional<Held> oldest = take_oldest_if_over(0, 0); held_any = true)
    release(back_end, *oldest, true);
  return held_any;
}

std::optional<Quarantine::Held> Quarantine::take_oldest_if_over(std::size_t most_bytes, std::size_t most_blocks) {
  const std::lock_guard lock(mutex_);
  if (held_bytes_ <= most_bytes && held_.size() <= most_blocks) return std::nullopt;
  Held oldest = std::move(held_.front());
  held_.pop_front();
  held_bytes_ -= reserved_bytes(*oldest.block);
  return oldest;
}

bool Quarantine::release(BackEnd& back_end, const Held& held, bool wait) {
  set_host_protection(*held.block, PROT_READ | PROT_WRITE);
  // Marked first: once the back end has the memory, another thread may be given it.
  if (held.ticket == nullptr) blocks_.mark_released(held.block);
  if (!back_end.release(*held.block, held.api, held.ticket, wait)) return false;
  if (held.ticket != nullptr) blocks_.mark_released(held.block);
  return true;
}

}  // namespace cuvet::check
