// PTX in; linear forms, address forms, ranges and the sources of an index out.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <random>

#include "analysis/address_forms.h"
#include "analysis/index_sources.h"
#include "analysis/linear.h"
#include "analysis/ranges.h"
#include "test_kernel.h"

namespace cuvet::analysis {
namespace {

// Of the instruction at the label `it`.
std::string equation_of(const std::string& body) {
  const TestKernel test(body);
  const std::optional<Linear> linear = computable_linear(DefUse(test.function()), test.at("it"));
  if (!linear) return "none";
  const auto name = [&](const ptx::Operand* operand, int64_t otherwise) {
    if (operand && operand->kind == ptx::Operand::Kind::kReg) return test.function().registers[operand->index].name;
    return std::to_string(operand ? operand->value : otherwise);
  };
  return fmt::format("{} * {} {} {}", name(linear->term, 0), name(linear->factor, linear->constant_factor),
                     linear->subtracts ? '-' : '+', name(linear->addend, linear->constant_addend));
}

TEST(Linear, GivesAllItsInstructionsOneShape) {
  EXPECT_EQ(equation_of("it: mov.u32 %w0, %i;"), "%i * 1 + 0");
  EXPECT_EQ(equation_of("it: cvt.s64.s32 %d0, %i;"), "%i * 1 + 0");
  EXPECT_EQ(equation_of("it: not.b32 %w0, %i;"), "%i * -1 + -1");
  EXPECT_EQ(equation_of("it: sub.s32 %w0, %i, %n;"), "%i * 1 - %n");
  EXPECT_EQ(equation_of("it: shl.b32 %w0, %i, 3;"), "%i * 8 + 0");
  EXPECT_EQ(equation_of("it: mad.lo.s32 %w0, %i, %n, 5;"), "%i * %n + 5");
  EXPECT_EQ(equation_of("mov.u32 %w1, 2; it: shl.b32 %w0, %i, %w1;"), "%i * 4 + 0");
}

TEST(Linear, ExtendsAFactorAsItsTypeSays) {
  EXPECT_EQ(equation_of("it: mad.wide.s32 %d0, %i, -4, %a;"), "%i * -4 + %a");
  EXPECT_EQ(equation_of("it: mad.wide.u32 %d0, %i, -4, %a;"), "%i * 4294967292 + %a");
}

TEST(Linear, IsNotComputableWhereTheEquationFails) {
  for (const char* instruction :
       {"mul.hi.u32 %w0, %i, 3;", "add.sat.s32 %w0, %i, %n;", "add.cc.u32 %w0, %i, %n;", "add.f32 %w0, %i, %n;",
        "add.s16x2 %w0, %i, %n;", "shl.b32 %w0, %i, %n;", "cvt.sat.u64.s32 %d0, %i;", "mov.b64 %d0, {%i, %n};"})
    EXPECT_EQ(equation_of(std::string("it: ") + instruction), "none") << instruction;
}

// Of the store that `body` ends with, and whether it is aligned.
std::string form_of_store(const std::string& body) {
  const TestKernel test(body);
  ptx::Function function = test.function();
  const AddressForms forms(test.kernel(), function);
  const ptx::Instruction& store = function.body.back();
  const Site& site = test.kernel().sites[store.site];
  const AddressForm form = forms.form_of(store.operands[0], function.body.size() - 1, site.root);
  constexpr const char* kKinds[] = {"base", "root", "offset", "signed", "unsigned"};
  return fmt::format("{} {} {}{}", kKinds[static_cast<size_t>(form.kind)], form.scale, form.offset_bytes,
                     forms.is_aligned(store.operands[0], site.size_bytes) ? "" : " unaligned");
}

TEST(AddressForms, FindTheIndexHoweverItIsScaled) {
  EXPECT_EQ(form_of_store("mul.wide.s32 %d0, %i, 4; add.s64 %d1, %a, %d0; st.u32 [%d1+8], 0;"), "signed 4 8");
  EXPECT_EQ(form_of_store("cvta.to.global.u64 %d0, %b; mad.wide.u32 %d1, %i, 12, %d0; st.global.u32 [%d1], 0;"),
            "unsigned 12 0");
  EXPECT_EQ(form_of_store("cvt.s64.s32 %d0, %i; shl.b64 %d1, %d0, 3; add.s64 %d2, %d1, %a; st.u64 [%d2], 0;"),
            "signed 8 0");
  EXPECT_EQ(form_of_store("add.s64 %d0, %a, 16; st.u32 [%d0+4], 0;"), "root 0 20");
  EXPECT_EQ(form_of_store("mov.u32 %w0, tile; mad.lo.s32 %w1, %i, 4, %w0; st.shared.u32 [%w1+4], 0;"), "offset 0 4");
}

TEST(AddressForms, KeepAnOpaqueBaseOtherwise) {
  EXPECT_EQ(form_of_store("mov.u64 %d0, %a; l: add.s64 %d0, %d0, 4; @%p bra l; st.u32 [%d0+4], 0;"), "base 0 4");
  EXPECT_EQ(form_of_store("cvt.sat.u64.s32 %d0, %i; add.s64 %d1, %a, %d0; st.u8 [%d1], 0;"), "base 0 0");
}

TEST(AddressForms, KnowAlignmentThroughLoops) {
  EXPECT_EQ(form_of_store("mov.u64 %d0, %a; l: add.s64 %d0, %d0, 2; @%p bra l; st.u32 [%d0], 0;"),
            "base 0 0 unaligned");
  EXPECT_EQ(form_of_store("mad.wide.s32 %d0, %i, 6, %a; st.u32 [%d0], 0;"), "signed 6 0 unaligned");
}

// Of what the last instruction writes.
std::string range_of(const std::string& body, std::optional<Dim3> block = Dim3{64}) {
  const TestKernel test(body);
  const ptx::Function& function = test.function();
  const DefUse def_use(function);
  const auto range = Ranges(test.kernel(), def_use, block).of(function.body.back().operands[0], function.body.size());
  if (!range) return "unknown";
  return fmt::format("{}{}..{}", range->base == ValueRange::Base::kZero ? "" : "array + ", range->lowest,
                     range->highest);
}

TEST(Ranges, FollowFromTheBlocksShapeAndFromMasks) {
  EXPECT_EQ(range_of("mad.lo.s32 %w0, %i, 4, 3;"), "3..255");
  EXPECT_EQ(range_of("shr.u32 %w0, %i, 5; shl.b32 %w1, %w0, 2;"), "0..4");
  EXPECT_EQ(range_of("and.b32 %w0, %n, 255; mul.wide.u32 %d0, %w0, 4;", std::nullopt), "0..1020");
  EXPECT_EQ(range_of("xor.b32 %w0, %i, 64;"), "0..127");
  EXPECT_EQ(range_of("sub.s32 %w0, 62, %i;"), "-1..62");
  EXPECT_EQ(range_of("rem.u32 %w0, %n, 3;"), "0..2");
  EXPECT_EQ(range_of("mov.u32 %w0, tile; mad.lo.s32 %w1, %i, 4, %w0;"), "array + 0..252");
}

TEST(Ranges, AreUnknownWhereAValueMayWrapOrGrow) {
  EXPECT_EQ(range_of("add.s32 %w0, %i, 1;", std::nullopt), "unknown");
  for (const char* body :
       {"add.s32 %w0, %i, %n;", "shl.b32 %w0, %i, 26;", "rem.s32 %w0, %n, 3;",
        "sub.s32 %w0, %i, 1; cvt.u64.u32 %d0, %w0;", "sub.s32 %w0, %i, 1; xor.b32 %w1, %w0, 1;",
        "mov.u32 %w0, 0; l: add.s32 %w0, %w0, 1; @%p bra l; mov.u32 %w1, %w0;",
        "mov.u32 %w0, %n; @%p bra l; mov.u32 %w0, 1; l: mov.u32 %w1, %w0;", "mov.u32 %w0, %n; @%p mov.u32 %w0, 1;",
        "mov.u32 %w0, 1; l: mov.u32 %w1, %w0; mov.u32 %w0, %n; @%p bra l; mov.u32 %w2, %w1;"})
    EXPECT_EQ(range_of(body), "unknown") << body;
}

TEST(Ranges, BoundTheStageOfAPipeline) {
  const auto stage = [](const std::string& step) {
    return range_of("mov.b32 %w0, -1; l: add.s32 %w1, %w0, 1;" + step +
                    "w: @%q bra w; mov.b32 %w2, %w0; @%q bra l; mov.b32 %w3, %w2;");
  };
  EXPECT_EQ(stage("setp.gt.s32 %p, %w1, 2; selp.b32 %w0, 0, %w1, %p;"), "0..2");
  EXPECT_EQ(stage("setp.lt.u32 %p, %w1, 3; selp.b32 %w0, %w1, 0, %p;"), "0..2");
  EXPECT_EQ(stage("setp.eq.s32 %p, %w1, 4; selp.b32 %w0, 0, %w1, %p;"), "0..3");
  EXPECT_EQ(stage("setp.gt.s32 %p, %w1, 2; selp.b32 %w0, %w1, 0, %p;"), "0..0");
  EXPECT_EQ(stage("setp.gt.s32 %p, %w1, 2; add.s32 %w1, %w1, 1; selp.b32 %w0, 0, %w1, %p;"), "unknown");
  EXPECT_EQ(stage("setp.gt.s32 %p, %n, 2; selp.b32 %w0, 0, %w1, %p;"), "unknown");
}

TEST(Ranges, HoldEveryValueOfRandomArithmetic) {
  using Step = std::pair<const char*, int32_t (*)(uint32_t, uint32_t)>;
  const Step steps[] = {
      {"add.s32", [](uint32_t a, uint32_t b) -> int32_t { return a + b; }},
      {"sub.s32", [](uint32_t a, uint32_t b) -> int32_t { return a - b; }},
      {"mul.lo.s32", [](uint32_t a, uint32_t b) -> int32_t { return a * b; }},
      {"mul.lo.u32", [](uint32_t a, uint32_t b) -> int32_t { return a * b; }},
      {"and.b32", [](uint32_t a, uint32_t b) -> int32_t { return a & b; }},
      {"or.b32", [](uint32_t a, uint32_t b) -> int32_t { return a | b; }},
      {"xor.b32", [](uint32_t a, uint32_t b) -> int32_t { return a ^ b; }},
      {"shl.b32", [](uint32_t a, uint32_t b) -> int32_t { return b < 32 ? a << b : 0; }},
      {"shr.u32", [](uint32_t a, uint32_t b) -> int32_t { return b < 32 ? a >> b : 0; }},
      {"shr.s32", [](uint32_t a, uint32_t b) { return static_cast<int32_t>(a) >> std::min(b, 31U); }}};
  std::minstd_rand random(1);
  int known = 0;
  for (int round = 0; round < 300; round++) {
    std::string body = "mov.b32 %w0, %i;";
    std::vector<std::array<int32_t, 64>> values(1);  // by register and thread
    std::iota(values[0].begin(), values[0].end(), 0);
    for (size_t next = 1; next < 5; next++) {
      const auto& [name, apply] = steps[random() % std::size(steps)];
      const size_t other = random() % (2 * next);
      const int32_t literal = static_cast<int32_t>(random() % 40) - 8;
      body += fmt::format("{} %w{}, %w{}, {};", name, next, next - 1,
                          other < next ? fmt::format("%w{}", other) : std::to_string(literal));
      values.emplace_back();
      for (size_t thread = 0; thread < 64; thread++)
        values[next][thread] = apply(values[next - 1][thread], other < next ? values[other][thread] : literal);
    }
    const TestKernel test(body);
    const DefUse def_use(test.function());
    const auto range = Ranges(test.kernel(), def_use, Dim3{64})
                           .of(test.function().body.back().operands[0], test.function().body.size());
    if (!range) continue;
    known++;
    for (const int64_t value : values.back())
      ASSERT_TRUE(value >= range->lowest && value <= range->highest &&
                  value % (int64_t{1} << std::min(range->zero_bits, 32U)) == 0)
          << body;
  }
  EXPECT_GT(known, 100);
}

IndexSources sources_of_store(const std::string& body) {
  const TestKernel test(body);
  return find_index_sources(test.kernel(), test.function().body.back().site);
}

TEST(IndexSources, NameTheAxesAndTheLastStride) {
  const IndexSources sources = sources_of_store(
      "mov.u32 %w0, %ctaid.y; mad.lo.s32 %w1, %w0, 64, %i; mad.wide.s32 %d0, %w1, 8, %a; st.u64 [%d0], 0;");
  EXPECT_EQ(sources.thread_axes, 1);
  EXPECT_EQ(sources.block_axes, 2);
  EXPECT_EQ(sources.stride_bytes, 8);
  EXPECT_FALSE(sources.loaded || sources.counter || sources.unknown);
}

TEST(IndexSources, TellALoadedIndexFromACounter) {
  const std::string store = "mad.wide.s32 %d0, %w0, 4, %a; st.u32 [%d0], 0;";
  EXPECT_TRUE(sources_of_store("ld.global.u32 %w0, [%b];" + store).loaded);
  EXPECT_TRUE(sources_of_store("atom.global.add.u32 %w0, [%b], 1;" + store).counter);
}

TEST(IndexSources, DoNotTakeADivisionByMultiplyingForAStride) {
  EXPECT_EQ(
      sources_of_store("mul.hi.s32 %w0, %i, 1431655766; cvt.s64.s32 %d0, %w0; add.s64 %d1, %a, %d0; st.u8 [%d1], 0;")
          .stride_bytes,
      0);
}

}  // namespace
}  // namespace cuvet::analysis
