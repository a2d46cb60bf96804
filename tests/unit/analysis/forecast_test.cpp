#include "analysis/forecast/forecast.h"

#include <gtest/gtest.h>

#include <cstring>
#include <functional>
#include <random>
#include <set>
#include <string>

#include "test_kernel.h"

namespace cuvet::analysis {
namespace {

constexpr uint64_t kFirstArray = uint64_t{1} << 40, kSecondArray = uint64_t{2} << 40;

// Of the stores through `a`.
Forecast forecast_stores(const std::string& body, Dim3 grid, Dim3 block, uint32_t n, int64_t steps = 1 << 20) {
  const TestKernel test(body);
  Forecaster forecaster(std::shared_ptr<const Kernel>(&test.kernel(), [](const Kernel*) {}),
                        [](const ptx::Variable&) { return uint64_t{0}; });
  const uint64_t arguments[] = {kFirstArray, kSecondArray, n};
  LaunchInputs launch{grid, block, std::vector<std::byte>(test.kernel().parameter_bytes)};
  std::memcpy(launch.parameters.data(), arguments, launch.parameters.size());
  for (uint32_t number = 0; number < forecaster.subjects().size(); ++number)
    if (forecaster.subjects()[number].root.index == 0 && forecaster.subjects()[number].access == Access::kStore)
      return *forecaster.forecast(number, launch, steps);
  throw std::invalid_argument("no store");
}

std::set<uint64_t> bytes_of(const Pattern& pattern) {
  std::set<uint64_t> bytes;
  for (uint64_t layer = 0; layer < pattern.layers.count; ++layer)
    for (uint64_t row = 0; row < pattern.rows.count; ++row)
      for (uint64_t byte = 0; byte < pattern.width_bytes; ++byte)
        bytes.insert(pattern.address + layer * pattern.layers.stride_bytes + row * pattern.rows.stride_bytes + byte);
  return bytes;
}

std::set<uint64_t> bytes_of(const Forecast& forecast) {
  std::set<uint64_t> bytes;
  for (const Pattern& pattern : forecast.patterns) bytes.merge(bytes_of(pattern));
  return bytes;
}

const std::string kGlobalIndex = "mov.u32 %w0, %ctaid.x; mov.u32 %w1, %ntid.x; mad.lo.s32 %w0, %w0, %w1, %i;";
const std::string kStoreAtIndex = "mul.wide.s32 %d1, %w0, 4; add.s64 %d0, %a, %d1; st.global.u32 [%d0], 1;";

TEST(Forecast, GuardedStoreTakesFewStepsHoweverLargeTheGrid) {
  const Forecast forecast =
      forecast_stores(kGlobalIndex + "setp.ge.s32 %p, %w0, %n; @%p bra END;" + kStoreAtIndex + "END: ret;", {4'000'000},
                      {256}, 999'999'937, 200);
  EXPECT_TRUE(forecast.is_complete);
  EXPECT_EQ(forecast.begin, kFirstArray);
  EXPECT_EQ(forecast.end, kFirstArray + uint64_t{4} * 999'999'937);
}

TEST(Forecast, GridStrideLoopFoldsIntoFewPatterns) {
  const Forecast forecast = forecast_stores(kGlobalIndex + "shl.b32 %w0, %w0, 1; LOOP:" + kStoreAtIndex +
                                                "add.s32 %w0, %w0, 512; setp.lt.s32 %p, %w0, %n; @%p bra LOOP;",
                                            {4}, {64}, 100'001);
  EXPECT_TRUE(forecast.is_complete);
  EXPECT_LE(forecast.patterns.size(), 4U);
  EXPECT_EQ(bytes_of(forecast).size(), 4U * 50'001);
}

TEST(Forecast, WhatDataDecidesIsLeftOut) {
  const std::string load = "ld.global.u32 %w2, [%b];";
  const Forecast skipped = forecast_stores(kGlobalIndex + load + "setp.eq.s32 %p, %w2, 0; @%p bra NEXT;" +
                                               kStoreAtIndex + "NEXT: st.global.u32 [%a+4000], 1;",
                                           {1}, {32}, 0);
  EXPECT_FALSE(skipped.is_complete);
  EXPECT_EQ(skipped.unplaced_site, ptx::kNone);
  EXPECT_EQ(skipped.begin, kFirstArray + 4000);

  const Forecast moved = forecast_stores(
      kGlobalIndex + load + "setp.eq.s32 %p, %w2, 0; @%p bra NEXT; add.s32 %w0, %w0, 1; NEXT:" + kStoreAtIndex, {1},
      {32}, 0);
  EXPECT_TRUE(moved.patterns.empty());
  EXPECT_NE(moved.unplaced_site, ptx::kNone);

  const Forecast ended =
      forecast_stores(kGlobalIndex + load + "setp.eq.s32 %p, %w2, 0; @%p exit;" + kStoreAtIndex, {1}, {32}, 0);
  EXPECT_TRUE(ended.patterns.empty() && !ended.is_complete && ended.unplaced_site == ptx::kNone);
}

TEST(Forecast, EndlessLoopRunsOutOfSteps) {
  const Forecast forecast =
      forecast_stores(kGlobalIndex + "LOOP:" + kStoreAtIndex + "add.s32 %w0, %w0, 32; bra LOOP;", {1}, {32}, 0, 1000);
  EXPECT_FALSE(forecast.is_complete);
  EXPECT_EQ(forecast.begin, kFirstArray);
}

struct RandomOperation {
  const char* name;
  std::function<uint32_t(uint32_t, uint32_t)> apply;
  bool needs_positive_literal = false;
};

std::vector<RandomOperation> random_operations() {
  const auto as_int = [](uint32_t value) { return int64_t{static_cast<int32_t>(value)}; };
  return {{"add.s32", std::plus()},
          {"sub.s32", std::minus()},
          {"mul.lo.s32", std::multiplies()},
          {"and.b32", std::bit_and()},
          {"or.b32", std::bit_or()},
          {"xor.b32", std::bit_xor()},
          {"div.u32", std::divides(), true},
          {"rem.u32", std::modulus(), true},
          {"div.s32", [=](uint32_t a, uint32_t b) { return as_int(a) / as_int(b); }, true},
          {"rem.s32", [=](uint32_t a, uint32_t b) { return as_int(a) % as_int(b); }, true},
          {"shl.b32", [](uint32_t a, uint32_t b) { return b < 32 ? a << b : 0; }},
          {"shr.u32", [](uint32_t a, uint32_t b) { return b < 32 ? a >> b : 0; }},
          {"shr.s32", [=](uint32_t a, uint32_t b) { return as_int(a) >> std::min(b, 31U); }},
          {"min.s32", [=](uint32_t a, uint32_t b) { return as_int(a) < as_int(b) ? a : b; }},
          {"max.u32", [](uint32_t a, uint32_t b) { return std::max(a, b); }},
          {"mul.hi.u32", [](uint32_t a, uint32_t b) { return uint64_t{a} * b >> 32; }},
          {"mul.hi.s32", [=](uint32_t a, uint32_t b) { return as_int(a) * as_int(b) >> 32; }}};
}

// Random arithmetic on the indices, then a guarded store in a loop, against the same run thread by thread.
TEST(Forecast, AgreesWithEveryThreadOfRandomKernels) {
  const std::vector<RandomOperation> operations = random_operations();
  constexpr uint32_t kLiterals[] = {1, 2, 3, 4, 5, 7, 8, 12, 15, 31, 33, 100, 0xAAAAAAAB, 0xFFFFFFFC};
  constexpr unsigned kRounds = 200, kRegisters = 5, kPositiveLiterals = 12;
  unsigned complete = 0;
  for (unsigned seed = 0; seed < kRounds; ++seed) {
    std::mt19937 random(seed);
    const auto below = [&](size_t limit) { return static_cast<uint32_t>(random() % limit); };
    const Dim3 grid{1 + below(4)}, block{1 + below(24), 1 + below(3)};
    const uint32_t n = below(60);
    std::string body = kGlobalIndex + "mov.u32 %w1, %tid.y; mov.u32 %w2, %laneid; mov.u32 %w3, %n; mov.u32 %w4, %i;";
    std::vector<std::function<void(uint32_t*)>> steps;
    for (unsigned count = 1 + below(5); count > 0; --count) {
      const RandomOperation& operation = operations[below(operations.size())];
      const bool is_literal = operation.needs_positive_literal || below(3) != 0;
      const uint32_t result = below(2), a = below(kRegisters), b = below(kRegisters);
      const uint32_t literal =
          kLiterals[below(operation.needs_positive_literal ? kPositiveLiterals : std::size(kLiterals))];
      body += std::string(operation.name) + " %w" + std::to_string(result) + ", %w" + std::to_string(a) + ", " +
              (is_literal ? std::to_string(literal) : "%w" + std::to_string(b)) + ";";
      steps.emplace_back([=](uint32_t* w) { w[result] = operation.apply(w[a], is_literal ? literal : w[b]); });
    }
    const uint32_t step = below(9), stride = 7 + below(20);
    body +=
        "LOOP: setp.lt.s32 %p, %w1, %n; setp.ne.and.u32 %p, %w0, 9, %p; mul.wide.s32 %d1, %w0, 2;"
        "add.s64 %d0, %a, %d1; @%p st.global.u16 [%d0], 1; add.s32 %w0, %w0, " +
        std::to_string(step) + "; add.s32 %w4, %w4, " + std::to_string(stride) +
        "; setp.le.u32 %q, %w4, %n; @%q bra LOOP;";

    std::set<uint64_t> expected;
    for (uint32_t thread = 0; thread < grid.x * block.count(); ++thread) {
      const uint32_t x = thread % block.x, y = thread / block.x % block.y, number = thread / (block.x * block.y);
      uint32_t w[kRegisters] = {number * block.x + x, y, (y * block.x + x) % 32, n, x};
      for (const auto& apply : steps) apply(w);
      do {
        const uint64_t address = kFirstArray + int64_t{2} * static_cast<int32_t>(w[0]);
        if (static_cast<int32_t>(w[1]) < static_cast<int32_t>(n) && w[0] != 9) expected.insert({address, address + 1});
        w[0] += step;
        w[4] += stride;
      } while (w[4] <= n);
    }
    const Forecast forecast = forecast_stores(body, grid, block, n);
    const std::set<uint64_t> found = bytes_of(forecast);
    ASSERT_TRUE(forecast.is_complete ? found == expected : std::ranges::includes(expected, found)) << seed << body;
    complete += forecast.is_complete;
  }
  EXPECT_GT(complete, kRounds * 9 / 10);
}

TEST(Pattern, SharedByteAgreesWithTheSetsOfBytes) {
  std::mt19937 random(1);
  const auto random_pattern = [&] {
    const auto repeat = [&](uint64_t most_stride) {
      const uint64_t count = 1 + random() % 4;
      return Repeat{count, count == 1 ? 0 : 4 * (1 + random() % most_stride)};
    };
    return Pattern{1000 + random() % 40, 1 + random() % 4, repeat(4), repeat(16)};
  };
  for (int round = 0; round < 2000; ++round) {
    const Pattern a = random_pattern(), b = random_pattern();
    const std::set<uint64_t> of_a = bytes_of(a), of_b = bytes_of(b);
    const auto shared = std::ranges::find_if(of_a, [&](uint64_t byte) { return of_b.contains(byte); });
    ASSERT_EQ(find_shared_byte(a, b).byte, shared == of_a.end() ? std::nullopt : std::optional(*shared)) << round;
  }
}

}  // namespace
}  // namespace cuvet::analysis
