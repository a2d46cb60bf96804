#include "check/state/holder_search.h"

namespace cuvet::check {
namespace {

// A helper may launch kernels of its own before it returns, so an allocation is looked at in this many launches.
constexpr int kLooksAtOneAllocation = 4;
// What a whole run may spend, so that one which allocates for every launch does not pay for long.
constexpr size_t kMostSearches = 2048, kMostAllocationsListed = 200'000;
constexpr int kMostSearchesOfOneCall = 64;

// Whether the variable given to the allocator was only a helper's, which has since returned the pointer.
bool was_helpers_local(const Allocation& allocation) {
  const host::Place& given = allocation.origin.place;
  if (!given.is_in_users_words()) return true;
  return !given.indirect && allocation.holder != 0 && host::place_at(allocation.holder).variable != given.variable;
}

}  // namespace

void HolderSearch::name_new_allocations() {
  const Sequence now = allocations_.now();
  if (is_spent_ || (now == listed_as_of_ && !has_undecided_)) return;
  const std::scoped_lock lock(mutex_);
  if (const Sequence before = listed_as_of_.exchange(now); before != now) list_allocations(before);
  std::erase_if(undecided_,
                [&](auto& entry) { return is_decided(*entry.first) || ++entry.second == kLooksAtOneAllocation; });
  has_undecided_ = !undecided_.empty();
  is_spent_ = searches_ >= kMostSearches || listed_ >= kMostAllocationsListed;
}

void HolderSearch::list_allocations(Sequence before) {
  for (AllocationRef& allocation : allocations_.live_allocations()) {
    listed_++;
    if (allocation->allocated > before && !allocation->symbol_name && !allocation->framework && !allocation->label)
      undecided_.emplace_back(std::move(allocation), 0);
  }
}

bool HolderSearch::is_decided(const Allocation& allocation) {
  if (!allocation.live() || allocation.origin.stack.is_from_python_package() || searches_ >= kMostSearches) return true;
  if (!was_helpers_local(allocation)) return false;
  if (searches_by_call_[allocation.origin.stack.id()]++ >= kMostSearchesOfOneCall) return true;
  searches_++;
  const host::Place holder = host::find_holder(allocation.base, allocation.end());
  if (holder.is_in_users_words()) allocations_.set_holder(allocation, holder);
  return holder.is_in_users_words();
}

std::string name_of_allocation(const Allocation& allocation) {
  if (const char* label = allocation.label) return label;
  if (allocation.symbol_name) return allocation.symbol_name;
  const host::Place& given = allocation.origin.place;
  if (given && !was_helpers_local(allocation)) return given.name();
  if (allocation.has_found_holder.load(std::memory_order_acquire)) return allocation.found_holder.name();
  const host::Place holder = host::find_holder(allocation.base, allocation.end());
  if (holder.is_in_users_words()) return holder.name();
  return given.is_in_users_words() ? given.name() : std::string();
}

}  // namespace cuvet::check
