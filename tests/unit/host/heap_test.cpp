// The heap's shadow against a plain ordered map, on addresses that belong to no allocator.
#include <gtest/gtest.h>

#include <map>
#include <random>
#include <thread>
#include <vector>

#include "host/heap_shadow.h"

namespace cuvet::host {
namespace {

class HeapModel {
 public:
  HeapModel(std::uintptr_t base, unsigned seed) : base_(base), random_(seed) {}
  ~HeapModel() {
    for (const auto& [begin, size_bytes] : blocks_) shadow::forget(begin);
  }

  void step() {
    // Distances and sizes of every order of magnitude, so that blocks of all levels lie close to each other.
    const std::uintptr_t address = base_ + any_size(31);
    const auto after = blocks_.upper_bound(address);
    const auto before = after == blocks_.begin() ? blocks_.end() : std::prev(after);
    const bool held = before != blocks_.end() && address < before->first + before->second;

    const std::optional<HeapBlock> found = find_heap_block(address);
    ASSERT_EQ(found.has_value(), held) << address - base_;
    if (!held) return add_near(address, after == blocks_.end() ? UINTPTR_MAX : after->first);
    EXPECT_EQ(found->begin, before->first);
    EXPECT_EQ(found->size_bytes, before->second);
    EXPECT_EQ(found->allocated_at, before->first + 1);
    EXPECT_EQ(found->allocator, Allocator::kNewArray);
    EXPECT_FALSE(shadow::forget(before->first + 8));
    EXPECT_TRUE(shadow::forget(before->first));
    blocks_.erase(before);
  }

 private:
  std::size_t any_size(unsigned bits) { return random_() % (std::size_t{2} << random_() % bits); }

  void add_near(std::uintptr_t address, std::uintptr_t next) {
    const std::uintptr_t begin = (address + 47) / 16 * 16;
    const std::size_t size_bytes = 1 + any_size(29);
    if (begin + size_bytes + 32 > next) return;
    shadow::record(begin, size_bytes, Allocator::kNewArray, begin + 1);
    blocks_[begin] = size_bytes;
  }

  std::uintptr_t base_;
  std::mt19937_64 random_;
  std::map<std::uintptr_t, std::size_t> blocks_;
};

TEST(Heap, AgreesWithAnOrderedMapInEveryThread) {
  std::vector<std::thread> threads;
  for (unsigned seed = 1; seed <= 4; ++seed)
    threads.emplace_back([seed] {
      HeapModel model((std::uintptr_t{seed} << 34) - 4096, seed);
      for (int step = 0; step < 10'000 && !HasFailure(); ++step) model.step();
    });
  for (std::thread& thread : threads) thread.join();
}

TEST(Heap, IgnoresAddressesBeyondUserSpace) {
  shadow::record(UINTPTR_MAX - 63, 16, Allocator::kMalloc, 0);
  EXPECT_FALSE(find_heap_block(UINTPTR_MAX - 63));
  EXPECT_FALSE(find_heap_block(0));
}

}  // namespace
}  // namespace cuvet::host
