// A set of addresses. Thread-safe, and it takes no lock until something has been added.
#pragma once

#include <atomic>
#include <mutex>

#include "base/range_map.h"
#include "check/operands/footprint.h"

namespace cuvet::check {

class AddressRanges {
 public:
  void add(Span range) {
    const std::scoped_lock lock(mutex_);
    members_.assign(range, true);
    is_used_ = true;
  }

  // Returns whether any of them was in the set.
  bool remove(Span range) {
    if (!is_used_) return false;
    const std::scoped_lock lock(mutex_);
    const bool* all = members_.uniform(range);
    const bool had_any = !all || *all;
    members_.assign(range, false);
    return had_any;
  }

 private:
  std::atomic<bool> is_used_ = false;
  std::mutex mutex_;
  base::RangeMap<Span, bool> members_;
};

}  // namespace cuvet::check
