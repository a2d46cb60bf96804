// The parts of a pool's segment, and the bounds that kernels get, through a checker over a back end that does nothing.
#include <gtest/gtest.h>

#include <random>
#include <string>

#include "check/calls/lifetimes.h"
#include "check/calls/pools/parts.h"
#include "check/state/bounds.h"
#include "passive_back_end.h"

namespace cuvet::check {
namespace {

using device::Claim;

// What cuvet prints while `act` runs.
std::string report_of(absl::FunctionRef<void()> act) {
  testing::internal::CaptureStderr();
  act();
  return testing::internal::GetCapturedStderr();
}

#define EXPECT_REPORT(statement, text) EXPECT_PRED_FORMAT2(testing::IsSubstring, text, report_of([&] { statement; }))
#define EXPECT_SILENT(statement) EXPECT_EQ(report_of([&] { statement; }), "")

TEST(PageableMemory, MayBeFilledWhereTheDeviceReachesIt) {
  for (const bool is_coherent : {false, true}) {
    PassiveBackEnd back_end;
    back_end.is_coherent = is_coherent;
    Checker checker(back_end);
    static char buffer[16];
    Call fill{.name = "cudaMemset", .operands = {writes("devPtr", buffer, Space::kDevice, bytes(sizeof buffer))}};
    report_of([&] { EXPECT_EQ(checker.inspect(fill).refused, !is_coherent); });
  }
}

enum Outcome : uint8_t { kClean, kReported, kRefused };

class Parts : public testing::Test {
 protected:
  static constexpr size_t kSegmentBytes = 4096;
  static constexpr char kPool = 0, kInnerPool = 1;

  // Findings about one address or allocation are folded across the process, so each test has its own numbers.
  Parts() {
    static size_t tests = 0;
    segment_ = (Address{1} << 40) + (++tests << 20);
    while (state().allocations.now() < 16 * tests) {
      adopt(checker_, "cuMemMap", Api::kDriver, Memory::kMapped, segment_, 1);
      disown(checker_, segment_);
    }
    Address result = 0;
    allocate(checker_, {.name = "cudaMalloc", .result = &result, .size_bytes = kSegmentBytes}, [&](size_t) {
      result = segment_;
      return 0;
    });
  }

  AllocationRef take(size_t offset, size_t size_bytes, const void* pool = &kPool) {
    return allocate_part(checker_, {"pool_allocate", pool, segment_ + offset}, size_bytes);
  }
  bool give_back(size_t offset, const void* pool = &kPool) {
    return free_part(checker_, {"pool_free", pool, segment_ + offset});
  }
  int free_segment(size_t offset = 0) {
    return deallocate(checker_, {.name = "cudaFree", .address = segment_ + offset}, [] { return 0; });
  }

  Outcome upload(size_t offset, size_t size_bytes) {
    return copy(writes("dst", pointer(offset), Space::kDevice, bytes(size_bytes)),
                reads("src", host_bytes, Space::kHost, bytes(size_bytes)));
  }
  Outcome download(size_t offset, size_t size_bytes) {
    return copy(writes("dst", host_bytes, Space::kHost, bytes(size_bytes)),
                reads("src", pointer(offset), Space::kDevice, bytes(size_bytes)));
  }

  // Whether a kernel may access the byte at `offset` through a root at `root`, decided as each device does. The three
  // ways must agree: the CPU device's question, a GPU's table, and on a GPU the bounds that go with an argument.
  bool allows(size_t root_offset, ptrdiff_t offset) const {
    const Address root = segment_ + root_offset, address = segment_ + offset;
    const bool on_cpu = cpu_allows(root, address, kNow);

    const std::vector<Bounds> table = all_bounds(state());
    const auto entry_at = [&](Address at) {
      return std::ranges::find_if(table, [&](const Bounds& entry) { return entry.begin <= at && at < entry.end; });
    };
    const auto of_root = entry_at(root);
    const auto entry = entry_at(
        of_root == table.end() ? address : device::deciding_address(of_root->claim, of_root->begin, root, address));
    EXPECT_EQ(on_cpu, entry != table.end() && entry->allocation->live() && entry == entry_at(address));

    if (const Bounds bounds = bounds_for(state(), root); bounds.holds_root(root)) {
      const Span reach = bounds.reach(root);
      EXPECT_EQ(on_cpu, reach.begin <= address && address < reach.end);
    }
    return on_cpu;
  }

  bool cpu_allows(Address root, Address address, Sequence as_of) const {
    const device::Extent of_root = extent_at(state(), root, as_of);
    const device::Extent extent =
        extent_at(state(), device::deciding_address(of_root.claim, of_root.base, root, address), as_of);
    return extent.state == device::Extent::State::kLive && address - extent.base < extent.size_bytes;
  }

  const State& state() const { return checker_.state; }

  PassiveBackEnd back_end_;
  Checker checker_{back_end_};
  Address segment_ = 0;

 private:
  const void* pointer(size_t offset) const { return reinterpret_cast<const void*>(segment_ + offset); }
  Outcome copy(const Operand& to, const Operand& from) {
    Call call = copy_call("cudaMemcpy", Api::kRuntime, to, from, nullptr, false);
    Inspection inspection = checker_.inspect(call);
    if (inspection.refused) return kRefused;
    checker_.conclude(inspection, 0);
    return inspection.reported ? kReported : kClean;
  }

  static inline char host_bytes[kSegmentBytes] = {};
};

TEST_F(Parts, LookupGivesTheInnermost) {
  const AllocationRef outer = take(1024, 1024), inner = take(1024, 256, &kInnerPool);
  EXPECT_EQ(inner->parent, outer);
  EXPECT_EQ(state().allocations.find(segment_ + 1279), inner);
  EXPECT_EQ(state().allocations.find(segment_ + 1280), outer);
  EXPECT_EQ(state().allocations.find(segment_ + 2048), outer->parent);
  EXPECT_EQ(take(kSegmentBytes - 8, 16), nullptr);
  EXPECT_TRUE(give_back(1024));
  EXPECT_FALSE(inner->live());
  EXPECT_TRUE(outer->parent->live());
}

TEST_F(Parts, ACallIsHeldToItsPart) {
  take(0, 256);
  take(256, 256);
  EXPECT_EQ(upload(0, 256), kClean);
  EXPECT_REPORT(EXPECT_EQ(upload(0, 257), kRefused), "error[device-buffer-overrun]: cudaMemcpy writes 257 bytes");
}

TEST_F(Parts, EachHasItsOwnLifetime) {
  take(0, 256);
  take(256, 256);
  EXPECT_TRUE(give_back(0));
  EXPECT_EQ(upload(256, 256), kClean);
  EXPECT_REPORT(upload(0, 256), "error[use-after-free]");
  EXPECT_REPORT(give_back(0), "error[double-free]");
  EXPECT_REPORT(give_back(260), "error[invalid-free]");
  EXPECT_REPORT(free_segment(256), "release it with the free function of its pool");
  take(0, 128);
  EXPECT_EQ(upload(0, 128), kClean);
}

TEST_F(Parts, EachStartsUnwritten) {
  take(0, 256);
  upload(0, 256);
  EXPECT_EQ(download(0, 256), kClean);
  give_back(0);
  take(0, 256);
  EXPECT_EQ(download(0, 256), kReported);
}

TEST_F(Parts, AWriteThroughTheSegmentReachesThem) {
  take(256, 256);
  take(1024, 128);
  EXPECT_EQ(upload(0, 512), kClean);
  EXPECT_EQ(download(256, 256), kClean);
  EXPECT_EQ(download(0, kSegmentBytes), kClean);
  EXPECT_EQ(download(1024, 128), kReported);
}

TEST_F(Parts, EndWithTheirSegment) {
  const AllocationRef first = take(0, 256), inner = take(0, 64, &kInnerPool);
  EXPECT_SILENT(EXPECT_EQ(free_segment(), 0));
  EXPECT_FALSE(first->live() || inner->live());
  EXPECT_EQ(upload(128, 8), kRefused);
  EXPECT_EQ(take(512, 256), nullptr);
  checker_.state.quarantine.release_all(back_end_);
  EXPECT_EQ(state().allocations.find(segment_), first->parent);
  EXPECT_SILENT(checker_.finish());
}

TEST_F(Parts, EndWithTheDevice) {
  const AllocationRef part = take(0, 256);
  end_device(checker_, "cudaDeviceReset", 0);
  EXPECT_FALSE(part->live());
  EXPECT_SILENT(checker_.finish());
}

TEST_F(Parts, ALeakedPartIsReportedInPlaceOfItsSegment) {
  take(0, 256);
  take(256, 100);
  give_back(0);
  const std::string report = report_of([&] { checker_.finish(); });
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "with 100 bytes of device memory, is never freed", report);
  EXPECT_PRED_FORMAT2(testing::IsNotSubstring, "4096", report);
}

TEST_F(Parts, AKernelIsHeldToItsPartButMayLookBackFromAnEnd) {
  for (const size_t offset : {0, 256, 512, 1024}) take(offset, 256);
  EXPECT_TRUE(allows(256, 511));
  EXPECT_FALSE(allows(256, 512));
  EXPECT_FALSE(allows(300, 512));
  EXPECT_FALSE(allows(300, 255));
  EXPECT_TRUE(allows(512, 511));  // end[-1]
  EXPECT_TRUE(allows(512, 256));
  EXPECT_FALSE(allows(512, 255));
  EXPECT_TRUE(allows(768, 767));     // an end with no part after it
  EXPECT_FALSE(allows(1024, 1023));  // a base with no part before it
  give_back(512);
  EXPECT_TRUE(allows(512, 511));
  EXPECT_FALSE(allows(512, 512));
}

TEST_F(Parts, AKernelMayWriteEitherPartThroughABaseThatIsAnEnd) {
  const AllocationRef first = take(0, 256), second = take(256, 256);
  std::vector<AllocationRef> written;
  EXPECT_TRUE(add_written_through(state(), segment_ + 300, written));
  EXPECT_EQ(written, std::vector{second});
  written.clear();
  EXPECT_TRUE(add_written_through(state(), segment_ + 256, written));
  EXPECT_EQ(written, (std::vector{second, first}));
  EXPECT_FALSE(add_written_through(state(), segment_ + 512, written));
}

TEST_F(Parts, AKernelSeesThemAsOfItsLaunch) {
  take(0, 512);
  const Sequence launch = state().allocations.now();
  for (const size_t size_bytes : {64, 128}) {
    give_back(0);
    take(0, size_bytes);
  }
  EXPECT_TRUE(cpu_allows(segment_, segment_ + 511, launch));
  EXPECT_TRUE(cpu_allows(segment_ + 256, segment_ + 8, launch));
  EXPECT_FALSE(cpu_allows(segment_, segment_ + 512, launch));
  EXPECT_FALSE(allows(0, 128));
}

TEST_F(Parts, AKernelStillSeesOneThatWasFreedBeforeItsLaunch) {
  take(0, 512);
  give_back(0);
  const Sequence launch = state().allocations.now();
  take(0, 64);
  EXPECT_EQ(extent_at(state(), segment_, launch).state, device::Extent::State::kFreed);
}

TEST_F(Parts, ALaunchThatIsCapturedTwiceWithDifferentPartsIsHeldToNeither) {
  GraphParts& graphs = checker_.state.graph_parts;
  const auto parameters = std::as_bytes(std::span(&segment_, 1));
  graphs.begin_capture();
  const AllocationRef first = take(0, 512);
  graphs.add_launch("kernel", parameters);
  give_back(0);
  EXPECT_EQ(*graphs.parts_of_launch("kernel", parameters), std::vector{first});
  EXPECT_EQ(graphs.parts_of_launch("other", parameters), nullptr);
  take(0, 64);
  graphs.add_launch("kernel", parameters);
  graphs.end_capture();
  EXPECT_EQ(graphs.parts_of_launch("kernel", parameters), nullptr);
  EXPECT_TRUE(allows(0, 511));
}

TEST(Permissions, ADeviceOverrulesTheProcessAndNothingOverrulesAMapping) {
  using enum Permissions::Source;
  Permissions permissions;
  permissions.set(kDeclared, Permissions::kAllDevices, {100, 400}, {device::kWriteAccess, "process"});
  permissions.set(kDeclared, 1, {200, 400}, {0, "device"});
  permissions.set(kMapping, 1, {300, 400}, {device::kWriteAccess, "mapping"});
  EXPECT_STREQ(permissions.restrictions(0)->find({250, 251})->call, "process");
  const RestrictionsRef of_one = permissions.restrictions(1);
  EXPECT_EQ(of_one, permissions.restrictions(1));
  EXPECT_EQ(of_one->find({200, 300}), nullptr);
  EXPECT_EQ(of_one->find({0, 500}, device::kReadAccess), nullptr);
  EXPECT_STREQ(of_one->find({299, 301})->call, "mapping");
  permissions.forget({100, 400});
  EXPECT_EQ(permissions.restrictions(1), nullptr);
}

TEST_F(Parts, TheDevicesAgreeOnAnyLayout) {
  constexpr size_t kUnit = 128, kUnits = kSegmentBytes / kUnit;
  std::mt19937 random(5);
  for (int step = 0; step < 300; ++step) {
    const void* pool = random() % 3 == 0 ? &kInnerPool : &kPool;
    const AllocationRef part = take(random() % kUnits * kUnit, (1 + random() % 4) * kUnit, pool);
    if (!part) continue;
    const size_t begin = part->base - segment_, end = part->end() - segment_;
    EXPECT_TRUE(allows(begin, end - 1));
    EXPECT_TRUE(allows(end, end - 1));
    if (random() % 3 == 0) give_back(begin, pool);
    for (int probe = 0; probe < 8; ++probe) allows(random() % (2 * kUnits) * kUnit / 2, random() % kSegmentBytes);
  }
}

TEST_F(Parts, OnlyTheBaseOfAPlainAllocationProvesAnything) {
  const Address other = segment_ + (1 << 16);
  adopt(checker_, "cudaMalloc", Api::kRuntime, Memory::kDevice, other, 256);
  EXPECT_FALSE(allows(0, other - segment_));
  EXPECT_TRUE(allows(8, other - segment_));

  // Without a red zone the base of the second is the end of the first.
  adopt(checker_, "cudaMalloc", Api::kRuntime, Memory::kDevice, other + 256, 256);
  EXPECT_EQ(bounds_for(state(), other).claim, Claim::kBase);
  EXPECT_EQ(bounds_for(state(), other + 256).claim, Claim::kNone);
  EXPECT_TRUE(allows(other + 256 - segment_, other + 255 - segment_));
}

}  // namespace
}  // namespace cuvet::check
