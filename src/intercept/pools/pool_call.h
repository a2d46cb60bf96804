// Marks the thread as cuvet's while a pool tells of a part.
//
// It is lighter than an Entry, and reports nothing of earlier kernels, since the pool may hold a lock of its own.
#pragma once

#include "check/calls/checker.h"
#include "host/call_scope.h"
#include "host/trail.h"
#include "intercept/entry.h"
#include "intercept/root.h"

namespace cuvet::intercept {

class PoolCall {
 public:
  [[gnu::always_inline]] PoolCall() {
    if (!checker_) return;
    host::reuse_walks(true);
    host::recall_stack(__builtin_dwarf_cfa());
  }
  ~PoolCall() {
    if (checker_) host::reuse_walks(false);
  }
  PoolCall(const PoolCall&) = delete;
  PoolCall& operator=(const PoolCall&) = delete;

  // False if there is nothing to record it in: without a checked call of CUDA's there is no segment.
  explicit operator bool() const { return checker_ != nullptr; }
  check::Checker& checker() const { return *checker_; }

 private:
  check::Checker* const checker_ = Entry::inside() ? nullptr : existing_checker();
  const OwnCode own_;
};

}  // namespace cuvet::intercept
