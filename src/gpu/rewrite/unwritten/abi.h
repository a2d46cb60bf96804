// What the host, the instrumented kernels and follow.cu agree on about unwritten bytes. pass.cpp describes the method.
#pragma once

#include <cstdint>

namespace cuvet::gpu::unwritten {

// An unwritten word of shared memory holds this. As a number of any floating-point type it is nearly zero.
inline constexpr uint32_t kPattern = 0x85A783D9;

// An allocation's shadow has a byte for each aligned word. Its low four bits are set for the bytes that are unwritten.
inline constexpr uint8_t kUnwrittenWord = 0x0F;
// These two say how they came to be so: a kernel has stored an undefined value there, and had computed with it.
inline constexpr uint8_t kTaintedWord = 0x10, kComputedWord = 0x20;
inline constexpr uint32_t kEveryByte = 0x01010101;

// In the added parameter: this, then a Root for each pointer parameter.
struct LaunchData {
  uint32_t has_roots;  // if not, no access to global memory needs a look
  uint32_t unused[7];
};

struct Root {
  uint64_t base;
  uint64_t size_bytes;      // a store outside is a stray one
  uint64_t shadowed_bytes;  // 0 if it has no shadow
  uint64_t shadow;          // that of address 0, were it so large
};

// A value's poison is 0, or says where it was loaded. Of several the greatest is kept, and since its site
// and place are inverted, that is the first.
struct Poison {
  static constexpr unsigned kSiteShift = 48;
  static constexpr uint32_t kMostSites = (1 << 14) - 1;
  static constexpr uint64_t kPlaceMask = (uint64_t{1} << kSiteShift) - 1;
  static constexpr uint64_t kTainted = uint64_t{1} << 62, kComputed = uint64_t{1} << 63;
  // The place is an address, or the lane that a shuffle has read. In shared memory, the array's base follows it.
  static constexpr unsigned kArrayShift = 24;
};

// What one instruction does to the poison of one element. Poison is kept in slots.
struct Step {
  enum class Kind : uint8_t {
    kAny,     // result = that of any input
    kAll,     // the same, if all have some
    kSelect,  // result = that of inputs[2], or by the condition of inputs[0] or inputs[1]
    kLoadGlobal,
    kLoadShared,
    kUpdateGlobal,
    kUpdateShared,
    kStoreGlobal,
    kStoreShared,
    kStoreElsewhere,  // to global memory that has no shadow, perhaps
    kUse,
    kShuffleUp,
    kShuffleDown,
    kShuffleButterfly,
    kShuffleIndex,
  };
  static constexpr uint8_t kNone = 0xFF;
  static constexpr uint8_t kComputes = 1, kNeedsEveryByte = 2, kNamesAllLanes = 4;

  Kind kind;
  uint8_t result;
  uint8_t inputs[3];
  uint8_t condition;  // a bit of the run's flags. It is skipped if that is clear, but for kSelect
  uint8_t address;    // the capture to which the offset is added
  uint8_t root;       // the number of the pointer parameter, or the capture of a shared array's base and size
  uint8_t value;      // the capture of what was loaded from shared memory, if that may have changed
  uint8_t size_bytes;
  uint8_t undefined_bytes;  // of a store: a bit for each byte that poison leaves unwritten
  uint8_t traits;
  int32_t offset_bytes;
  uint32_t site;  // of a load, an update or a shuffle
  uint32_t use;   // in Checks::uses
};

// The steps of some straight-line code follow this. Its frame, in local memory, holds the slots and then the captures.
struct RunHeader {
  // Its flags are its conditions, and these.
  static constexpr uint32_t kPoisoned = 1U << 31, kStoredPattern = 1U << 30, kStrayed = 1U << 29;
  // What following it returns. The shadows of its stores have been set if it was followed.
  static constexpr uint32_t kIsPoisoned = 1, kWasFollowed = 2;

  uint64_t live_slots;  // after it
  uint32_t data_offset;
  uint16_t steps;
  uint8_t slots;
  bool needs_two_words;  // the program could make one word of the pattern unseen
};

// The `detail` of a HazardNotice: one of these and some flags. Its site and address are the poison's, its `other_site`
// is in Checks::uses, and its `root` is the address that was stored to.
enum class Event : uint8_t {
  kUsed,
  kStoredInShadow,
  kStoredElsewhere,
  kStoredInShared,
  // These have no poison.
  kStrayed,
  kStoredPattern,
  kTooMany,
};
inline constexpr uint32_t kEventMask = 0xFF, kWasTainted = 0x100, kWasComputed = 0x200;

}  // namespace cuvet::gpu::unwritten
