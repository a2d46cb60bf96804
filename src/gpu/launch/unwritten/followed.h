// An allocation that has a shadow on a GPU, because some of it may be unwritten.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "check/state/initialization.h"
#include "gpu/launch/shadow_memory.h"

namespace cuvet::gpu {
class Context;
}  // namespace cuvet::gpu

namespace cuvet::gpu::unwritten {

// Counts launches and the writes of calls.
using Time = uint64_t;

struct Followed {
  // A launch has stored an undefined value at this offset.
  struct Stored {
    size_t offset = 0;
    device::OriginId origin = 0;  // 0 if that was no mistake
    bool is_computed = false;
  };

  check::AllocationRef allocation;
  Context* context = nullptr;
  ShadowMemory::ShadowRef shadow;    // null once it is no longer followed
  std::vector<check::Span> waiting;  // what calls have written since the shadow was last used
  uint64_t changes = 0;              // of the shadow, by work that has been submitted
  uint64_t launches = 0, answers = 0;
  Time last_call_write = 0, last_kernel_write = 0;
  unsigned long long writers_stream = 0;
  Time last_known_unwritten = 0;  // 0 if kernels may well have written all of it
  bool has_stale_taints = false;  // a call may have written over one, and its shadow have been set too early
  std::vector<Stored> stored;
  // For the note on a launch that has stopped short.
  size_t first_prefix_bytes = 0;
  std::optional<check::ShortLaunch> filler, short_launch;
  uint64_t short_launch_reads = 0, short_launch_changes = 0;

  // Where the shadow of the byte at `offset` is, from the start of the shadow.
  size_t word_of(size_t offset) const { return (allocation->base % kAlignmentBytes + offset) / 4; }
  check::Span words_of(check::Span span) const { return {word_of(span.begin), word_of(span.end + 3)}; }
  size_t shadow_bytes() const { return word_of(allocation->size_bytes + kAlignmentBytes); }
  // What Root::shadow is, if the shadow is there.
  uint64_t shadow_of_zero(CUdeviceptr address) const {
    return address - allocation->base / kAlignmentBytes * (kAlignmentBytes / 4);
  }

  // The store that most likely tainted the byte; null if there has been none.
  const Stored* stored_at(size_t offset) const;

  static constexpr size_t kAlignmentBytes = 64;
};

// The shadows that one launch was given.
struct Binding {
  struct Argument {
    std::shared_ptr<Followed> followed;
    bool overlaps_writer = false;  // work in another stream may still have been writing it
  };
  Time time = 0;
  unsigned long long stream = 0;
  std::vector<Argument> arguments;
};

// Sets the bytes of a new shadow, which are all kUnwrittenWord, so that only the `gaps` are unwritten.
bool fill_around(ShadowMemory::Use& use, const Followed& followed, const std::vector<check::Span>& gaps);

// Reads the shadow's `words` as they are now. Empty if that fails.
std::vector<uint8_t> download(const Followed& followed, const ShadowMemory::Shadow& shadow, check::Span words);

// The whole of it, in the form that the CPU device keeps. Its bits are null if all bytes are written.
check::WrittenBits bits_of(const Followed& followed, const std::vector<uint8_t>& shadow);

}  // namespace cuvet::gpu::unwritten
