// What call_scope.h keeps for the calling thread.
#pragma once

#include "host/stack.h"
#include "host/unwind.h"

namespace cuvet::host {

struct WalkCache {
  bool usable = false;
  bool has_frame = false;
  bool has_stack = false;
  Stack stack;
  alignas(Frame) unsigned char frame[sizeof(Frame)] = {};
};

// Null outside an entry point, and in a fault handler.
WalkCache* walk_cache();

// Makes Stack::capture give this stack for a while, in an entry point that carries out an earlier call.
class AssumedStack {
 public:
  explicit AssumedStack(Stack stack) {
    if (!cache_) return;
    cache_->stack = stack;
    cache_->has_stack = true;
  }
  ~AssumedStack() {
    if (cache_) cache_->has_stack = false;
  }
  AssumedStack(const AssumedStack&) = delete;
  AssumedStack& operator=(const AssumedStack&) = delete;

 private:
  WalkCache* const cache_ = walk_cache();
};

}  // namespace cuvet::host
