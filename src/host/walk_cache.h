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

}  // namespace cuvet::host
