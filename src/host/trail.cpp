#include "host/trail.h"

#include <algorithm>
#include <vector>

#include "host/process.h"
#include "host/walk_cache.h"
#include "host/word_map.h"

namespace cuvet::host {
namespace {

constexpr size_t kMostTrails = 8192, kMostTrailsOfOneStart = 32;

struct Trail {
  struct Mark {
    uintptr_t slot, return_address;
  };
  std::vector<Mark> marks;  // by rising slot
  Stack stack;

  bool is_on_stack(uintptr_t sp) const {
    return marks.front().slot + sizeof(void*) == sp && thread_stack().holds(marks.back().slot) &&
           std::ranges::all_of(marks,
                               [](const Mark& mark) { return Frame::word_at(mark.slot) == mark.return_address; });
  }
};

constinit WordMap<const Trail> trails;
constinit std::atomic<size_t> trail_count = 0;

void leave_trail(uint64_t key, uintptr_t sp) {
  Trail trail{{{sp - sizeof(void*), Frame::word_at(sp - sizeof(void*))}}, Stack::capture()};
  for (Frame frame; frame && trail.marks.size() <= trail.stack.addresses().size(); ++frame) {
    if (frame.sp() < sp || !thread_stack().holds(frame.sp())) return;
    trail.marks.push_back({frame.sp() - sizeof(void*), frame.pc() + 1});
  }
  if (!trail.is_on_stack(sp)) return;  // as under a signal handler
  const ProcessLock lock;
  trails.insert(key, new Trail(std::move(trail)));
  ++trail_count;
}

}  // namespace

void recall_stack(const void* caller_sp) {
  WalkCache* const cache = walk_cache();
  const auto sp = reinterpret_cast<uintptr_t>(caller_sp);
  if (!cache || !thread_stack().holds(sp)) return;
  const uint64_t key = sp << 16 ^ Frame::word_at(sp - sizeof(void*));
  size_t tried = 0;
  const auto matches = [&](const Trail& known) {
    ++tried;
    return known.is_on_stack(sp);
  };
  if (const Trail* trail = trails.find(key, matches)) {
    cache->stack = trail->stack.with_python_frames();
    cache->has_stack = true;
  } else if (tried < kMostTrailsOfOneStart && trail_count < kMostTrails) {
    leave_trail(key, sp);
  }
}

}  // namespace cuvet::host
