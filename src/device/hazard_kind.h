// The mistakes that involve two accesses or two threads, on either device. Device code includes this file too.
#pragma once

#include <cstdint>

namespace cuvet::device {

// `first` and `second` are those of a Hazard.
enum class HazardKind : uint8_t {
  kRace,
  kBlockScope,    // atomics from two blocks, one with the scope of a block
  kClusterScope,  // the same for clusters
  kCopyInFlight,  // `first` is an asynchronous copy that has not been waited for
  kNoProxyFence,  // `second` is a bulk copy of what `first` has stored
  // These races are warnings.
  kUnfencedPayload,  // volatile data, behind a flag that was set with no fence
  kLostUpdate,       // a volatile element is loaded and written back
  kOneValue,         // all stores write one value, and the load only decides branches
  kLockstep,         // lanes pass a value through volatile shared memory
  kExitBeforeBarrier,
  kDifferentBarriers,
  kCallerNotInMask,
  kDifferentMasks,
  kMemberNeverComes,
  kDifferentPrimitives,
  kUninitialized,  // `first` loads the bytes, and `second` uses the value at `use_location`
  kOutOfShadow,    // some races may have been missed
};

}  // namespace cuvet::device
