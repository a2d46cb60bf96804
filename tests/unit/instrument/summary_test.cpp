// PTX in; what the kernel's summary says out.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "instrument/prepare.h"
#include "ptx/module.h"

namespace cuvet::instrument {
namespace {

// The kernel has a pointer to global memory in %a, and one to shared memory in %s.
std::string facts_of(const std::string& body, const std::string& before = "") {
  const auto module = std::make_shared<const ptx::Module>(ptx::parse(".version 9.0 .target sm_100 " + before + R"(
    .entry k(.param .u64 a) {
      .reg .b64 %a, %s; .reg .b32 %v; .shared .b32 tile[8];
      ld.param.u64 %a, [a]; cvta.shared.u64 %s, tile;)" + body + "}"));
  const auto kernel = prepare(module, ptx::find_function(*module, "k"), ptx::validate_after);
  const analysis::Summary& summary = kernel->summary;
  std::string facts;
  const auto add = [&](bool holds, const std::string& fact) {
    if (holds) facts += (facts.empty() ? "" : " ") + fact;
  };
  add(summary.polls_with_loads, "loads");
  add(summary.polls_with_atomics, "atomics");
  add(summary.fences, "fences");
  add(summary.uses_flags, "flags");
  const auto has_role = [&](analysis::Roles roles) { return (summary.ordering.of_any_site & roles) != 0; };
  add(has_role(analysis::role::kPublishes), "kernels");
  add(has_role(analysis::role::kSignalsHost), "host");
  add(has_role(analysis::role::kPolls), "polls");
  add(has_role(analysis::role::kWaits), "waits");
  add(summary.ordering.has_unseen_flags, "unseen");
  add(kernel->writes_anywhere, "anywhere");
  return facts;
}

TEST(Summary, CountsAsPollingWhatCanSeeAnotherThreadsWrite) {
  EXPECT_EQ(facts_of("ld.global.u32 %v, [%a]; ld.global.nc.u32 %v, [%a]; red.add.u32 [%a], 1;"), "");
  for (const char* form : {"relaxed.gpu", "cv", "cg"})
    EXPECT_EQ(facts_of(std::string("ld.") + form + ".u32 %v, [%a];"), "loads") << form;
  EXPECT_EQ(facts_of("atom.add.u32 %v, [%a], 1;"), "atomics");
  EXPECT_EQ(facts_of("atom.cas.b32 %v, [%a], 0, 1;"), "atomics flags");
}

TEST(Summary, SaysHowFarASignalReaches) {
  EXPECT_EQ(facts_of("membar.cta; fence.acq_rel.cluster;"), "fences");
  EXPECT_EQ(facts_of("st.u32 [%a], 1; fence.sc.sys;"), "fences");
  EXPECT_EQ(facts_of("membar.gl; st.u32 [%a], 1;"), "fences kernels");
  EXPECT_EQ(facts_of("fence.sc.sys; red.add.u32 [%a], 1;"), "fences kernels host");
  EXPECT_EQ(facts_of("red.relaxed.sys.add.u32 [%a], 1;"), "");
  EXPECT_EQ(facts_of("st.release.gpu.u32 [%a], 1;"), "kernels");
  EXPECT_EQ(facts_of("st.volatile.u32 [%a], 1;"), "flags kernels host");
}

TEST(Summary, TellsALoadThatWaitsFromOneThatReadsData) {
  const std::string load = ".reg .pred %p; again: ld.relaxed.gpu.u32 %v, [%a];";
  EXPECT_EQ(facts_of(load + "st.global.u32 [%a + 4], %v; bra again;"), "loads");
  EXPECT_EQ(facts_of(load + "setp.eq.u32 %p, %v, 0; @%p st.global.u32 [%a + 4], 1;"), "loads polls");
  EXPECT_EQ(facts_of(load + "setp.eq.u32 %p, %v, 0; @%p bra again;"), "loads polls waits");
}

TEST(Summary, LeavesOutSharedMemoryEvenThroughAGenericAddress) {
  EXPECT_EQ(facts_of("ld.volatile.u32 %v, [%s]; atom.shared.exch.b32 %v, [tile], 1;"), "");
}

TEST(Summary, IncludesFunctionsThatAreNotInlined) {
  EXPECT_EQ(facts_of("call f;", ".global .b32 flag; .func f() { .reg .b32 %v; ld.cv.global.u32 %v, [flag]; call f; }"),
            "loads");
}

TEST(Summary, AssumesTheWorstOfUnseenAccessesUnlessTheyStayOnTheChip) {
  EXPECT_EQ(facts_of("st.bulk.weak [%s], 32, 0;"), "");
  EXPECT_EQ(facts_of("wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%v}, %a, %a, 1;"), "");
  EXPECT_EQ(facts_of("tcgen05.ld.sync.aligned.32x32b.x1.b32 {%v}, [%v];"), "");
  EXPECT_EQ(facts_of("multimem.st.release.sys.u32 [%a], 1;"), "kernels host unseen anywhere");
  EXPECT_EQ(facts_of("future.x9 %v;"), "loads atomics fences flags unseen anywhere");
}

}  // namespace
}  // namespace cuvet::instrument
