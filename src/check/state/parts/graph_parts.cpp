#include "check/state/parts/graph_parts.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <iterator>
#include <utility>

#include "base/hash.h"
#include "report/exemptions.h"

namespace cuvet::check {
namespace {

uint64_t key_of_launch(std::string_view kernel, std::span<const std::byte> parameters) {
  const std::hash<std::string_view> hash;
  return base::mix(hash(kernel), hash({reinterpret_cast<const char*>(parameters.data()), parameters.size()}));
}

bool is_still_there(const AllocationRef& part) { return part->live() && outermost(part)->live(); }

bool contradict(const Allocation& a, const Allocation& b) {
  return a.base < b.end() && b.base < a.end() && (a.base != b.base || a.size_bytes != b.size_bytes);
}

}  // namespace

void GraphParts::end_capture() {
  const std::scoped_lock lock(mutex_);
  if (open_captures_ > 0) --open_captures_;
  if (open_captures_ > 0) return;
  for (const AllocationRef& part : std::exchange(leaving_, {})) retire_locked(part);
}

bool GraphParts::admit(const AllocationRef& part) {
  if (!has_retired_.load(std::memory_order_acquire)) return true;
  const Sequence segment = outermost(part)->allocated;
  const std::scoped_lock lock(mutex_);
  bool is_shared = false;
  retired_.for_each({part->base, part->end()}, [&](Span, Sequence owner) { is_shared |= owner == segment; });
  if (!is_shared) return true;
  report::count(report::Exemption::kGraphPoolPart);
  if (part->graph_owned)
    leaving_.push_back(part);
  else
    allocations_.remove(part);
  return part->graph_owned;
}

void GraphParts::retire(const AllocationRef& part, bool keeps_addresses) {
  if (!keeps_addresses) return allocations_.remove(part);
  const std::scoped_lock lock(mutex_);
  retire_locked(part);
}

void GraphParts::retire_locked(const AllocationRef& part) {
  allocations_.remove(part);
  retired_.assign({part->base, part->end()}, outermost(part)->allocated);
  has_retired_.store(true, std::memory_order_release);
}

void GraphParts::add_launch(std::string_view kernel, std::span<const std::byte> parameters) {
  constexpr size_t kLaunchesBetweenSweeps = 1024;
  std::vector<AllocationRef> parts;
  for (size_t offset = 0; offset + sizeof(Address) <= parameters.size(); offset += sizeof(Address)) {
    Address word = 0;
    std::memcpy(&word, &parameters[offset], sizeof word);
    for (const Address address : {word, word - 1}) {  // it may be an end pointer
      AllocationRef part = allocations_.find(address);
      if (part && part->parent && part->live() && !part->has_parts && std::ranges::count(parts, part) == 0)
        parts.push_back(std::move(part));
    }
  }
  if (parts.empty()) return;
  const std::scoped_lock lock(mutex_);
  if (launches_.size() >= next_sweep_) {
    for (auto at = launches_.begin(); at != launches_.end();)
      if (const auto one = at++; std::ranges::none_of(one->second.parts, is_still_there)) launches_.erase(one);
    next_sweep_ = 2 * launches_.size() + kLaunchesBetweenSweeps;
  }
  Launch& launch = launches_[key_of_launch(kernel, parameters)];
  for (const AllocationRef& earlier : launch.parts)
    launch.is_ambiguous |= is_still_there(earlier) && std::ranges::any_of(parts, [&](const AllocationRef& part) {
                             return contradict(*earlier, *part);
                           });
  if (launch.is_ambiguous) report::count(report::Exemption::kGraphPoolPart);
  launch.parts = std::move(parts);
  has_launches_.store(true, std::memory_order_release);
}

PartList GraphParts::parts_of_launch(std::string_view kernel, std::span<const std::byte> parameters) const {
  if (!has_launches_.load(std::memory_order_acquire)) return nullptr;
  const uint64_t key = key_of_launch(kernel, parameters);
  const std::scoped_lock lock(mutex_);
  const auto found = launches_.find(key);
  if (found == launches_.end() || found->second.is_ambiguous) return nullptr;
  auto parts = std::make_shared<std::vector<AllocationRef>>();
  std::ranges::copy_if(found->second.parts, std::back_inserter(*parts), is_still_there);
  return parts->empty() ? nullptr : parts;
}

}  // namespace cuvet::check
