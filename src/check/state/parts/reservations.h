// The ranges that the program has reserved with cuMemAddressReserve. Thread-safe.
#pragma once

#include <map>
#include <mutex>
#include <vector>

#include "base/range_map.h"
#include "check/operands/footprint.h"

namespace cuvet::check {

class Reservations {
 public:
  void add(Span range) {
    const std::scoped_lock lock(mutex_);
    ends_[range.begin] = range.end;
  }

  void remove(Span range) {
    const std::scoped_lock lock(mutex_);
    ends_.erase(range.begin);
    given_up_.assign(range, false);
  }

  // The mappings in these reservations, and those that touch them, are not followed.
  void give_up(Span range) {
    const std::scoped_lock lock(mutex_);
    given_up_.assign(range, true);
  }
  bool is_given_up(Span range) const {
    const std::scoped_lock lock(mutex_);
    return touches_given_up(range);
  }

  // Whether the address lies in a reservation whose mappings are all known. The driver knows it even where there is
  // none.
  bool is_followed(size_t address) const {
    const std::scoped_lock lock(mutex_);
    const auto found = base::at_or_before(ends_, address);
    return found != ends_.end() && address < found->second && !touches_given_up({found->first, found->second});
  }

  // All such reservations, by address.
  std::vector<Span> followed() const {
    const std::scoped_lock lock(mutex_);
    std::vector<Span> ranges;
    for (const auto& [base, end] : ends_)
      if (!touches_given_up({base, end})) ranges.push_back({base, end});
    return ranges;
  }

  // Widens the range to the reservations that hold its two ends.
  Span around(Span range) const {
    const std::scoped_lock lock(mutex_);
    if (const auto first = base::at_or_before(ends_, range.begin); first != ends_.end() && range.begin < first->second)
      range.begin = first->first;
    if (const auto last = base::at_or_before(ends_, range.end - 1); last != ends_.end() && range.end < last->second)
      range.end = last->second;
    return range;
  }

  // Held while the allocations that stand for mappings are joined, split or replaced.
  std::mutex changing;

 private:
  bool touches_given_up(Span range) const {
    const bool* all = given_up_.uniform({range.begin - 1, range.end + 1});
    return !all || *all;
  }

  mutable std::mutex mutex_;
  std::map<size_t, size_t> ends_;  // by base
  base::RangeMap<Span, bool> given_up_;
};

}  // namespace cuvet::check
