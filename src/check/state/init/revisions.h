// Tells whether a few ranges of one allocation may have changed between two looks at them.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "check/operands/footprint.h"
#include "host/stack.h"

namespace cuvet::check {

// Each count rises with one kind of write.
struct Revision {
  uint64_t by_calls = 0;       // a call has written some of the range
  uint64_t to_allocation = 0;  // a kernel or a call may have written any of its allocation
  uint64_t anywhere = 0;       // something may have written any allocation
  host::Stack last_call;
};

class Revisions {
 public:
  void note_call_write(size_t offset, const Footprint& footprint) {
    for (Watched& range : watched_) {
      if (!overlap_if_known(offset, footprint, range.span.begin, bytes(range.span.size())).value_or(false)) continue;
      ++range.revision.by_calls;
      range.revision.last_call = host::Stack::capture();
    }
  }

  void note_possible_write() { ++to_allocation_; }

  // The range is watched from the first look on. Nothing if too many are.
  std::optional<Revision> look_at(Span span, uint64_t anywhere) {
    constexpr size_t kMostRanges = 64;
    for (const Watched& range : watched_)
      if (range.span == span)
        return Revision{range.revision.by_calls, to_allocation_, anywhere, range.revision.last_call};
    if (watched_.size() == kMostRanges) return std::nullopt;
    watched_.push_back({span});
    return Revision{0, to_allocation_, anywhere};
  }

 private:
  struct Watched {
    Span span;
    Revision revision;
  };
  std::vector<Watched> watched_;
  uint64_t to_allocation_ = 0;
};

}  // namespace cuvet::check
