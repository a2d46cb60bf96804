// What the ordering model needs to know of a graph's nodes, as they were when it was made executable.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "check/operands/call.h"

namespace cuvet::check {

// The nodes of nested graphs stand among the others, and those of conditional bodies are left out.
struct GraphOutline {
  enum class Kind : uint8_t {
    kOther,
    kKernel,
    kCopy,
    kFill,
    kHostCode,  // a host function, or a copy that the host itself may carry out
    kEventRecord,
    kEventWait,
    kConditional,
    kUnfollowed,  // it waits on a semaphore or on memory, or signals one
  };
  struct Bytes {
    Address address = 0;
    Footprint footprint;
    bool are_written = false;
  };
  struct Node {
    Kind kind = Kind::kOther;
    void* handle = nullptr;
    std::vector<uint32_t> dependencies;  // all of them stand before it
    std::vector<Bytes> accessed;         // by a copy or fill
    void* event = nullptr;
  };

  std::vector<Node> nodes;
  bool has_dependencies = true;  // an old driver may not tell them

  bool has_branches() const {
    for (uint32_t position = 1; position < nodes.size(); ++position)
      if (std::ranges::count(nodes[position].dependencies, position - 1) == 0) return true;
    return false;
  }
};

}  // namespace cuvet::check
