// The shadow of 128 bytes of memory: the accesses to them that a later one could still race with.
//
// A record stands for one instruction of one warp, so a row of 32 words costs one record and not 32. Two fit beside
// the lock in a cache line; scattered accesses move the list to the launch's arena.
#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include "cpu/exec/shadow_plan.h"

namespace cuvet::cpu {

inline constexpr unsigned kLineBytes = 128;

// A bit for each byte of a line.
using Bytes = unsigned __int128;

// 1 to 128 bytes.
constexpr Bytes byte_range(unsigned first, unsigned count) { return ~Bytes{0} >> (kLineBytes - count) << first; }
constexpr unsigned first_byte(Bytes bytes) {
  const auto low = static_cast<uint64_t>(bytes);
  return low != 0 ? std::countr_zero(low) : 64 + std::countr_zero(static_cast<uint64_t>(bytes >> 64));
}

// Who made an access, and with which instruction. The byte at offset i was touched by lane `lane + (i >> shift)`.
struct Mark {
  static constexpr unsigned kOneLane = 7, kUnknownSite = 0xffff;

  uint32_t site : 16;
  uint32_t deed : 3;
  uint32_t warp : 5;
  uint32_t lane : 5;
  uint32_t shift : 3;

  unsigned lane_at(unsigned offset) const { return (lane + (offset >> shift)) % 32; }
  bool operator==(const Mark& other) const { return std::bit_cast<uint32_t>(*this) == std::bit_cast<uint32_t>(other); }
};

struct [[gnu::packed, gnu::aligned(4)]] Record {
  Bytes bytes;
  uint32_t time;   // on its block's clock
  uint32_t block;  // the low bits of its number
  Mark mark;

  Deed deed() const { return static_cast<Deed>(mark.deed); }
};

class LaunchShadow;

// Hands out a launch's shadow memory to one block at a time.
class ShadowArena {
 public:
  static constexpr unsigned kSizeClasses = 8;

  void reset(LaunchShadow& launch) { *this = {}, launch_ = &launch; }
  // A multiple of 64 bytes, not zeroed. Null when the launch may have no more.
  void* take(size_t size_bytes);
  // Lists of 2 << size_class records.
  Record* take_list(unsigned size_class);
  void give_list(Record* list, unsigned size_class);

 private:
  LaunchShadow* launch_ = nullptr;
  std::byte *next_ = nullptr, *end_ = nullptr;
  std::array<void*, kSizeClasses> free_lists_{};
};

struct alignas(64) Line {
  union {
    Record own[2];
    Record* list;  // if size_class is not 0
    Bytes read;    // of memory that the launch cannot write, which needs no records
  } __attribute__((packed, aligned(4)));
  uint32_t tag;  // shared memory: the barrier interval of the records; with `read`: a site
  uint16_t count;
  uint8_t size_class;
  uint8_t locked;

  std::span<Record> records() { return {size_class != 0 ? list : own, count}; }

  // Oldest first. With no room left, the oldest is forgotten.
  [[gnu::always_inline]] void add(const Record& record, ShadowArena& arena) {
    if (count == 2U << size_class) grow(arena);
    // Word by word: a wider move would have to wait for the stores that made the record.
    using Word [[gnu::may_alias, gnu::aligned(4)]] = uint64_t;
    volatile Word* const words = reinterpret_cast<Word*>(records().data() + count);
    words[0] = static_cast<uint64_t>(record.bytes);
    words[1] = static_cast<uint64_t>(record.bytes >> 64);
    words[2] = uint64_t{record.block} << 32 | record.time;
    records().data()[count++].mark = record.mark;
  }
  void drop_empty_records() {
    Record* const first = records().data();
    Record* kept = first;
    for (const Record& record : records())
      if (record.bytes != 0 && kept++ != &record) kept[-1] = record;
    count = kept - first;
  }
  void clear(ShadowArena& arena) {
    if (size_class != 0) arena.give_list(list, size_class);
    count = size_class = 0;
  }

  void lock() {
    if (std::atomic_ref(locked).exchange(1, std::memory_order_acquire) != 0) wait_for_lock();
  }
  void unlock() { std::atomic_ref(locked).store(0, std::memory_order_release); }

 private:
  void grow(ShadowArena& arena);
  void wait_for_lock();
};
static_assert(sizeof(Line) == 64);

}  // namespace cuvet::cpu
