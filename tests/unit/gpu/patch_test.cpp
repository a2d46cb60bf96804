// The verdicts of the patches that --machine-code puts into a kernel.
#include <gtest/gtest.h>

#include <cstdint>

#include "gpu/launch/patch/abi.h"

namespace cuvet::gpu {
namespace {

using device::Claim;
using enum PatchVerdict;

constexpr uint64_t kBase = 0x7f0000000000;
// The second argument is a library's own allocation.
constexpr PatchData kLaunch{
    .arguments = {{kBase, 1000}, {kBase + 0x100000, 64}}, .argument_count = 2, .known_argument_count = 1};

TEST(Patch, AnAccessMustLieWhollyInAnArgument) {
  EXPECT_TRUE(is_in_argument(kLaunch, kBase + 992, 8));
  EXPECT_TRUE(is_in_argument(kLaunch, kBase + 0x100000, 16));
  EXPECT_FALSE(is_in_argument(kLaunch, kBase + 992, 16));
  EXPECT_FALSE(is_in_argument(kLaunch, kBase - 4, 8));
}

TEST(Patch, RedZonesAndFreedMemoryAreBad) {
  const TableEntry live{kBase, 1000, 256, Claim::kBase}, freed{kBase, 1000, 256, Claim::kBase, true};
  EXPECT_EQ(judge_by_entry(kLaunch, live, kBase + 996, 4), kGood);
  EXPECT_EQ(judge_by_entry(kLaunch, live, kBase + 992, 16), kBad);
  EXPECT_EQ(judge_by_entry(kLaunch, live, kBase + 1279, 1), kBad);
  EXPECT_EQ(judge_by_entry(kLaunch, freed, kBase, 4), kBad);
}

TEST(Patch, DataWhoseLowerHalfAnotherPatchHasClearedIsNotRead) {
  EXPECT_TRUE(is_patch_data(0x7fe957f09200));
  EXPECT_FALSE(is_patch_data(0x7fe900000000));
  EXPECT_FALSE(is_patch_data(0));
}

TEST(Patch, MemoryOfOthersIsLeftToTheHost) {
  const TableEntry live{kBase, 1000, 256, Claim::kBase};
  EXPECT_EQ(judge_by_entry(kLaunch, live, kBase + 1280, 1), kUnknown);
  EXPECT_EQ(judge_by_entry(kLaunch, {}, kBase - 4, 4), kUnknown);
  EXPECT_EQ(judge_by_entry(kLaunch, {}, 8, 4), kBad);
  EXPECT_EQ(nearest_argument(kLaunch, kBase - 4), kBase);
  EXPECT_EQ(nearest_argument(kLaunch, kBase + 992), kBase);
  EXPECT_EQ(nearest_argument(kLaunch, kBase + 0x100000 - 4), 0U);
}

TEST(Patch, AKernelOfAGraphFindsItsOwnData) {
  const PatchData all[] = {{.index = 0, .count = 3, .shape_hash = 1, .code = {0x1000, 0x100}},
                           {.index = 1, .count = 3, .shape_hash = 2, .code = {0x1000, 0x100}},
                           {.index = 2, .count = 3, .shape_hash = 2, .code = {0x2000, 0x100}}};
  EXPECT_EQ(find_own_data(all[2], 0x1010, 2).index, 1U);
  EXPECT_EQ(find_own_data(all[0], 0x2010, 2).index, 2U);
  EXPECT_EQ(find_own_data(all[2], 0x9000, 1).index, 0U);
}

TEST(Patch, AMappingMayGoOnInTheNext) {
  EXPECT_EQ(judge_by_entry(kLaunch, {kBase + 0x200000, 4096, 0, Claim::kNone}, kBase + 0x200FF0, 64), kGood);
}

TEST(Patch, AGapInAPoolIsBadOnlyBesideAnArgument) {
  const TableEntry gap{kBase + 1000, 0x10000, 0, Claim::kNone, false, true};
  EXPECT_EQ(judge_by_entry(kLaunch, gap, kBase + 1000, 4), kBad);
  EXPECT_EQ(judge_by_entry(kLaunch, gap, kBase + 0x8000, 4), kGood);
}

}  // namespace
}  // namespace cuvet::gpu
