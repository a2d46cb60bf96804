#include "gpu/rewrite/rewrite.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <random>
#include <set>

#include "gpu/rewrite/descriptors.h"
#include "instrument/prepare.h"
#include "ptx/module.h"

namespace cuvet::gpu {
namespace {

class AnyOriginal final : public Original {
 public:
  uint64_t address_of(const ptx::Variable&) override { return 1 << 20; }
  uint64_t read_word(uint64_t address) override { return address; }
};

bool assembles(const std::string& text) {
  const std::string path = testing::TempDir() + "cuvet-instrumented-" + std::to_string(getpid()) + ".ptx";
  std::ofstream(path) << text;
  const char* arguments[] = {CUVET_PTXAS, "-O1", "-arch=sm_90a", "-o", "/dev/null", path.c_str(), nullptr};
  pid_t child = 0;
  int status = -1;
  if (posix_spawn(&child, CUVET_PTXAS, nullptr, nullptr, const_cast<char**>(arguments), environ) == 0)
    waitpid(child, &status, 0);
  std::filesystem::remove(path);
  return status == 0;
}

// The sites that the instrumented kernel's table of probes describes to the slow path.
std::set<uint32_t> probed_sites(const ptx::Module& instrumented) {
  const std::vector<uint8_t>& bytes =
      std::ranges::find(instrumented.variables, "cuvet_probes", &ptx::Variable::name)->initial;
  size_t offset = 0;
  // The printer may leave zeros at the end out.
  const auto take = [&](auto& record) {
    if (offset < bytes.size()) std::memcpy(&record, &bytes[offset], std::min(sizeof record, bytes.size() - offset));
    offset += sizeof record;
  };
  std::set<uint32_t> sites;
  while (offset < bytes.size()) {
    Probe probe{};
    take(probe);
    for (unsigned i = 0; i < probe.count; i++) {
      ProbedAccess access{};
      take(access);
      sites.insert(access.site);
    }
  }
  return sites;
}

// Unlike an access to a variable, none of these can be proved to be in bounds before the launch.
std::set<uint32_t> sites_through_arguments(const analysis::Kernel& kernel) {
  std::set<uint32_t> sites;
  for (uint32_t index = 0; index < kernel.sites.size(); index++) {
    const analysis::Site& site = kernel.sites[index];
    if (site.access != analysis::Access::kNone && site.root.kind == analysis::Root::Kind::kParameter)
      sites.insert(index);
  }
  return sites;
}

// That the checks then find the mistakes is shown by the end-to-end tests, on the stand-in for a GPU.
TEST(Rewrite, EveryInstrumentedKernelAssemblesAndProbesEachAccessThroughAnArgument) {
  size_t kernels = 0, accesses = 0;
  for (const auto& entry : std::filesystem::directory_iterator(CUVET_PTX_FOLDER)) {
    std::ifstream file(entry.path());
    const auto module =
        std::make_shared<const ptx::Module>(ptx::parse(std::string(std::istreambuf_iterator<char>(file), {})));
    for (uint32_t index = 0; index < module->functions.size(); index++) {
      if (!module->functions[index].is_kernel) continue;
      SCOPED_TRACE(module->functions[index].name);
      AnyOriginal original;
      const RewriteOptions options{.function_addresses = find_function_addresses(*module, original, true),
                                   .block = device::Dim3{32},
                                   .bounds_in_memory = kernels++ % 2 == 1,
                                   .max_registers = 64,
                                   .hints_frequencies = module->version >= 90,
                                   .most_instructions = kernels % 3 == 0 ? 0 : SIZE_MAX};
      const auto kernel = instrument::prepare(module, index, ptx::validate_after);
      const std::string text = rewrite(*kernel, original, options, ptx::validate_after).ptx;
      EXPECT_TRUE(assembles(text));
      const std::set<uint32_t> wanted = sites_through_arguments(*kernel);
      EXPECT_THAT(probed_sites(ptx::parse(text)), testing::IsSupersetOf(wanted));
      accesses += wanted.size();
    }
  }
  EXPECT_GT(kernels, 40);
  EXPECT_GT(accesses, 100);
}

TEST(Rewrite, GivesNoHintsToAKernelWithCalls) {
  const auto instrumented_of = [](const std::string& call) {
    const auto module =
        std::make_shared<const ptx::Module>(ptx::parse(".version 9.0 .target sm_80 .func f() { call f; } .entry "
                                                       "k(.param .u64 p) { .reg .b64 %a; ld.param.u64 %a, [p]; "
                                                       "st.global.u32 [%a], 0; " +
                                                       call + " }"));
    AnyOriginal original;
    return rewrite(*instrument::prepare(module, 1), original, {.hints_frequencies = true});
  };
  EXPECT_THAT(instrumented_of("").ptx, testing::HasSubstr("frequency"));
  EXPECT_THAT(instrumented_of("call f;").ptx, testing::Not(testing::HasSubstr("frequency")));
  EXPECT_FALSE(instrumented_of("").has_open_stack);
  EXPECT_TRUE(instrumented_of("call f;").has_open_stack);
}

TEST(FunctionAddresses, AreReadOnlyFromUnwrittenVariablesAndMadeUpOnlyWhereEveryKernelAgrees) {
  const auto addresses = [](const std::string& more, bool is_pristine) {
    const ptx::Module module = ptx::parse(
        ".version 8.0 .target sm_80 .func f() { ret; } .func g() { ret; } .global .u64 table[2] = {0, f}; "
        ".entry k() { .reg .b64 %a; mov.u64 %a, g; } " +
        more);
    AnyOriginal original;
    return find_function_addresses(module, original, is_pristine).by_function;
  };
  using testing::_, testing::ElementsAre, testing::Pair;
  EXPECT_THAT(addresses("", true), ElementsAre(Pair(0, (1 << 20) + 8), Pair(1, _)));
  EXPECT_THAT(addresses("", false), ElementsAre());
  EXPECT_THAT(addresses(".extern .func launch(); .entry other() { call launch; }", true), ElementsAre(Pair(0, _)));
}

TEST(Rewrite, WatchesALoopThatLeavesByFallingThrough) {
  const auto module = std::make_shared<const ptx::Module>(ptx::parse(R"(.version 8.0 .target sm_80
    .entry k(.param .u64 p) { .reg .b64 %a; .reg .b32 %v; .reg .pred %z; ld.param.u64 %a, [p];
      again: ld.volatile.global.u32 %v, [%a]; setp.eq.u32 %z, %v, 0; @%z bra wait; bra done;
      wait: bra again;
      done: ret; })"));
  AnyOriginal original;
  EXPECT_THAT(rewrite(*instrument::prepare(module, 0), original, {}).ptx, testing::HasSubstr("setp.gt.and.u64"));
}

InstrumentedKernel rewrite_for_hopper(const std::string& body, const RewriteOptions& options = {}) {
  const auto module = std::make_shared<const ptx::Module>(ptx::parse(
      ".version 8.8 .target sm_90a .address_size 64 .extern .shared .align 16 .b8 dynamic[];"
      ".entry k(.param .u64 p, .param .align 64 .b8 maps[256]) {"
      ".reg .b64 %d<4>; .reg .b32 %r<4>; .reg .pred %p; .shared .align 128 .b8 tile[256]; ld.param.u64 %d0, [p];" +
      body + "}"));
  AnyOriginal original;
  return rewrite(*instrument::prepare(module, 0, ptx::validate_after), original, options, ptx::validate_after);
}

TEST(Rewrite, NamesEachInstructionThatItLeavesUnchecked) {
  const std::pair<std::string, std::string> cases[] = {
      {"tcgen05", "tcgen05.cp.cta_group::1.128x256b [%r0], %d1;"},
      {"st.bulk", "st.bulk.shared::cta [tile], 64, 0;"},
      {"tex", "tex.1d.v4.s32.s32 {%r0,%r1,%r2,%r3}, [%d0, {%r0}];"},
      {"sust", "sust.b.1d.b32.trap [%d0, {%r0}], {%r1};"},
      {"tensormap", "tensormap.replace.tile.global_address.global.b1024.b64 [%d0], %d1;"},
      {"cp.async.bulk.tensor", "cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [%d0, {%r0}], [tile];"},
      {"future", "future.global.b32 [%d0], %r0;"}};
  for (const auto& [name, instruction] : cases) {
    const InstrumentedKernel instrumented = rewrite_for_hopper(instruction);
    ASSERT_EQ(instrumented.unchecked.size(), 1) << instruction;
    EXPECT_EQ(instrumented.unchecked.begin()->first.instruction, name);
  }
}

TEST(Rewrite, ChecksClustersBarriersAndTensorMapsInParameters) {
  const InstrumentedKernel instrumented = rewrite_for_hopper(R"(
    mov.b64 %d1, maps; cvta.param.u64 %d2, %d1; add.s64 %d3, %d2, 128; mov.u32 %r0, %tid.x; mapa.shared::cluster.u32 %r1, %r0, 1;
    cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [tile], [%d3, {%r0, 0}], [%r1];
    @%p cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes [%r1], [tile], %r0, [%r1+64];
    st.async.shared::cluster.mbarrier::complete_tx::bytes.u32 [%r1], %r0, [%r1+64];
    mbarrier.arrive.release.cluster.shared::cluster.b64 _, [%r1];
    cp.async.mbarrier.arrive.shared.b64 [%r0];
    ld.shared::cluster.u32 %r2, [%r1];)");
  EXPECT_THAT(instrumented.unchecked, testing::IsEmpty());
  EXPECT_THAT(instrumented.tensor_maps, testing::ElementsAre(TensorMapArgument{64 + 128}));
  EXPECT_EQ(probed_sites(ptx::parse(instrumented.ptx)).size(), 11);  // one for each address
  EXPECT_TRUE(assembles(instrumented.ptx));
}

TEST(Rewrite, LetsNoThreadExitFromAWaitBetweenWgmmaInstructions) {
  const std::string poll = "again: mbarrier.try_wait.parity.shared.b64 %p, [tile], 0;";
  const std::string product =
      "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%r0,%r1,%r2,%r3}, %d1, %d2, 1, 1, 1, 0, 0;";
  const auto has_deadline_exit = [](const std::string& body) {
    const std::string text = rewrite_for_hopper(body).ptx;
    const size_t test = text.find("setp.gt.and.u64");
    EXPECT_NE(test, text.npos) << body;
    const size_t next = text.find(';', test) + 1;
    return text.substr(next, text.find(';', next) - next).ends_with("exit");
  };
  EXPECT_FALSE(has_deadline_exit(poll + "@!%p bra again;" + product));
  EXPECT_FALSE(has_deadline_exit(poll + "@%p bra done; bra again; done:" + product));
  EXPECT_TRUE(has_deadline_exit(poll + "@!%p bra again;"));
  EXPECT_TRUE(has_deadline_exit(poll + "ld.global.u32 %r0, [%d0]; @!%p bra again;" + product));
}

TEST(Rewrite, GivesALongKernelNoBranches) {
  std::string body = "mov.b32 %r0, 0;";
  for (int i = 0; i < 20; i++) body += "mad.wide.s32 %d1, %r0, 4, %d0; @%p ld.global.u32 %r0, [%d1];";
  EXPECT_EQ(rewrite_for_hopper(body).tests_out_of_line, 0);
  const InstrumentedKernel instrumented = rewrite_for_hopper(body, {.most_instructions = 200});
  EXPECT_EQ(instrumented.tests_out_of_line, 20);
  const ptx::Module module = ptx::parse(instrumented.ptx);
  const std::vector<ptx::Instruction>& code = module.functions[ptx::find_function(module, "k")].body;
  EXPECT_EQ(std::ranges::count(code, ptx::Op::kBra, &ptx::Instruction::opcode), 0);
}

TEST(Rewrite, ChecksTheAddressesOfMultimem) {
  const InstrumentedKernel instrumented = rewrite_for_hopper(R"(
    multimem.ld_reduce.relaxed.sys.global.add.acc::f32.v4.bf16x2 {%r0, %r1, %r2, %r3}, [%d0];
    multimem.st.relaxed.gpu.b32 [%d0+16], %r0;
    multimem.red.release.sys.global.add.u64 [%d0+24], %d0;)");
  EXPECT_THAT(instrumented.unchecked, testing::IsEmpty());
  const auto spans = [](int64_t first, int64_t end) {
    return testing::AllOf(testing::Field(&IntervalPlan::first_byte, first),
                          testing::Field(&IntervalPlan::end_byte, end));
  };
  EXPECT_THAT(instrumented.intervals, testing::ElementsAre(spans(0, 16), spans(16, 20), spans(24, 32)));
  EXPECT_TRUE(assembles(instrumented.ptx));
}

// The two tiles of 64 x 64 and 64 x 128 halves that Triton lays out with a swizzle of 128 bytes, and two small ones.
TEST(Descriptors, GiveTheEndOfTheirMatrix) {
  constexpr uint64_t kSwizzled = uint64_t{1} << 62, kStride = uint64_t{1} << 32, kLeading = 1 << 16;
  EXPECT_EQ(end_of_matrix({1, 64, 2, false}, kSwizzled + 64 * kStride + 6), 8192);
  EXPECT_EQ(end_of_matrix({2, 128, 2, true}, kSwizzled + 64 * kStride + 512 * kLeading + 384), 16384);
  EXPECT_EQ(end_of_matrix({2, 16, 2, false}, 16 * kStride + 8 * kLeading), 512);
  EXPECT_EQ(end_of_matrix({2, 8, 2, true}, 999 * kStride + 8 * kLeading), 256);
}

TEST(Rewrite, TestsADescriptorUnlessTheLaunchHasRoomForItsMatrix) {
  const std::string body = R"(
    mov.u32 %r0, dynamic; add.s32 %r0, %r0, 1024; bfe.u32 %r0, %r0, 4, 14; cvt.u64.u32 %d1, %r0; or.b64 %d1, %d1, 0x1000080000;
    wgmma.fence.sync.aligned;
    wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%r0,%r1,%r2,%r3}, %d1, %d1, 1, 1, 1, 0, 0;
    wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;)";
  const InstrumentedKernel proved = rewrite_for_hopper(body, {.dynamic_shared_bytes = 4096});
  EXPECT_EQ(proved.least_dynamic_shared_bytes, 3072);
  EXPECT_THAT(probed_sites(ptx::parse(proved.ptx)), testing::IsEmpty());
  const InstrumentedKernel tested = rewrite_for_hopper(body, {.dynamic_shared_bytes = 3056});
  EXPECT_THAT(tested.unchecked, testing::IsEmpty());
  EXPECT_EQ(probed_sites(ptx::parse(tested.ptx)).size(), 1);
  EXPECT_TRUE(assembles(tested.ptx));
}

TEST(Rewrite, DeclinesWhatAnInstrumentedKernelCannotShare) {
  const auto module = std::make_shared<const ptx::Module>(
      ptx::parse(".version 8.0 .target sm_80 .extern .func launch(); .entry k() { call launch; }"));
  AnyOriginal original;
  EXPECT_THAT([&] { rewrite(*instrument::prepare(module, 1), original, {}); },
              testing::ThrowsMessage<ptx::Error>(testing::HasSubstr("`launch`")));
}

TEST(Rewrite, LeavesOutOnlyTheTestsThatTheBlocksShapeMakesNeedless) {
  const auto module = std::make_shared<const ptx::Module>(ptx::parse(R"(.version 8.0 .target sm_80 .entry k() {
    .shared .align 4 .b8 tile[128]; .reg .b32 %r<4>;
    mov.u32 %r0, %tid.x; shl.b32 %r1, %r0, 2; mov.u32 %r2, tile; add.s32 %r3, %r2, %r1; st.shared.u32 [%r3], 0; })"));
  AnyOriginal original;
  const auto is_left_out = [&](uint32_t threads) {
    return rewrite(*instrument::prepare(module, 0), original, {.block = device::Dim3{threads}}).relies_on_block;
  };
  EXPECT_TRUE(is_left_out(32));
  EXPECT_FALSE(is_left_out(33));
}

TEST(Intervals, HoldExactlyTheIndicesThatAreInBounds) {
  std::minstd_rand random(1);
  const auto between = [&](int64_t low, int64_t high) {
    return low + static_cast<int64_t>(random() % (high - low + 1));
  };
  for (int round = 0; round < 2000; round++) {
    const int64_t base = 1 << 20, size = between(0, 200), root = base + between(-100, 300), first = between(-20, 20);
    const IntervalPlan plan{0, round % 2 ? IntervalPlan::Tested::kSignedIndex : IntervalPlan::Tested::kUnsignedIndex,
                            between(1, 24), first, first + between(1, 30)};
    const Interval interval = work_out(plan, root, {base, static_cast<uint64_t>(size)});
    for (int64_t index = round % 2 ? -400 : 0; index < 400; index++) {
      const int64_t address = root + plan.scale * index;
      ASSERT_EQ(interval.lowest <= index && index <= interval.highest,
                address + plan.first_byte >= base && address + plan.end_byte <= base + size);
    }
  }
}

}  // namespace
}  // namespace cuvet::gpu
