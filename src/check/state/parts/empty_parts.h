// The parts of no size that pools have handed out. They have no place in the table of allocations, and their frees must
// not be taken for those of another part at the same address. Thread-safe.
#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <utility>

#include "check/operands/call.h"

namespace cuvet::check {

class EmptyParts {
 public:
  void add(const void* pool, Address address) {
    const std::scoped_lock lock(mutex_);
    ++counts_[{pool, address}];
    is_used_ = true;
  }

  // Returns false if there is none.
  bool remove(const void* pool, Address address) {
    if (!is_used_) return false;
    const std::scoped_lock lock(mutex_);
    const auto found = counts_.find({pool, address});
    if (found == counts_.end()) return false;
    if (--found->second == 0) counts_.erase(found);
    return true;
  }

  void remove_all(const void* pool) {
    const std::scoped_lock lock(mutex_);
    std::erase_if(counts_, [&](const auto& entry) { return entry.first.first == pool; });
  }

 private:
  std::atomic<bool> is_used_ = false;
  std::mutex mutex_;
  std::map<std::pair<const void*, Address>, size_t> counts_;
};

}  // namespace cuvet::check
