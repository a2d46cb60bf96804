// PTX in; which accesses a flag may order, and which barriers threads may confuse, out.
#include "analysis/race/synchronization.h"

#include <gtest/gtest.h>

#include <string>

#include "test_kernel.h"

namespace cuvet::analysis {
namespace {

Synchronization::Point point_of_it(const std::string& body) {
  const TestKernel test(body);
  return Synchronization(test.kernel(), RacePlan(test.kernel())).points[test.position("it")];
}

const std::string kAwaitFlag = "again: ld.acquire.gpu.global.u32 %w1, [%b]; setp.eq.u32 %p, %w1, 0; @%p bra again;";

TEST(Synchronization, AWaitCountsForLaterAccessesOnly) {
  EXPECT_FALSE(point_of_it("it: ld.global.u32 %w0, [%a];" + kAwaitFlag).follows_wait);
  EXPECT_TRUE(point_of_it(kAwaitFlag + "it: ld.global.u32 %w0, [%a];").follows_wait_in_interval);
  const Synchronization::Point after_barrier = point_of_it(kAwaitFlag + "bar.sync 0; it: ld.global.u32 %w0, [%a];");
  EXPECT_TRUE(after_barrier.follows_wait);
  EXPECT_FALSE(after_barrier.follows_wait_in_interval);
}

TEST(Synchronization, AReleaseCountsForEarlierAccessesOnly) {
  EXPECT_TRUE(point_of_it("it: st.global.u32 [%a], 1; membar.gl;" + kAwaitFlag).precedes_release);
  EXPECT_FALSE(point_of_it("membar.gl; it: st.global.u32 [%a], 1;" + kAwaitFlag).precedes_release);
}

TEST(Synchronization, ASyncwarpPassesOnWhatItsTwinHasWaitedFor) {
  EXPECT_TRUE(point_of_it("setp.eq.u32 %q, %i, 0; @%q bra lead; bar.warp.sync -1; it: ld.global.u32 %w0, [%a]; ret;"
                          "lead:" +
                          kAwaitFlag + "bar.warp.sync -1;")
                  .follows_wait);
}

TEST(Synchronization, ANamedBarrierEndsNoInterval) {
  EXPECT_TRUE(point_of_it("it: bar.sync 0;").counts_interval);
  EXPECT_FALSE(point_of_it("it: bar.sync 1, 64;").counts_interval);
  EXPECT_FALSE(point_of_it("bar.sync 0, 64; it: bar.sync 0;").counts_interval);
}

TEST(Synchronization, OnlyABranchOnAThreadsOwnValueConfusesBarriers) {
  const auto skipped_by = [](const std::string& value, const std::string& skipped) {
    return point_of_it("setp.eq.u32 %p, " + value + ", 0; @%p bra it;" + skipped + "it: bar.sync 0;");
  };
  EXPECT_TRUE(skipped_by("%i", "bar.sync 0;").may_meet_other_barrier);
  EXPECT_FALSE(skipped_by("%n", "bar.sync 0;").may_meet_other_barrier);
  EXPECT_FALSE(skipped_by("%i", "st.global.u32 [%a], 1;").may_meet_other_barrier);
  EXPECT_TRUE(skipped_by("%i", "bar.warp.sync -1;").may_split_warp);
  EXPECT_FALSE(skipped_by("%i", "bar.warp.sync 0xfffe;").may_split_warp);
}

TEST(Synchronization, ABarrierThatOnlyTheNextRoundReachesIsConfused) {
  const auto in_loop = [](const std::string& guarded, const std::string& joined) {
    return point_of_it("round: setp.ge.u32 %p, %i, %n; @%p bra join;" + guarded + "join:" + joined +
                       "shr.u32 %n, %n, 1; setp.ne.u32 %q, %n, 0; @%q bra round; it: bar.sync 0;");
  };
  const std::string maybe_barrier = "setp.eq.u32 %q, %n, 7; @%q bra over; bar.sync 0; over:";
  EXPECT_TRUE(in_loop(maybe_barrier, "").may_meet_other_barrier);
  EXPECT_FALSE(in_loop("st.global.u32 [%a], 1;", maybe_barrier).may_meet_other_barrier);
}

}  // namespace
}  // namespace cuvet::analysis
