// PTX in; what a flag on a register proves out.
#include "analysis/init/followed_values.h"

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "test_kernel.h"

namespace cuvet::analysis {
namespace {

// Loads %w0 and %w1, runs `body` and stores %w9.
struct FollowedKernel {
  explicit FollowedKernel(const std::string& body)
      : test("LOAD: ld.global.u32 %w0, [%a]; ld.global.u32 %w1, [%a+4];" + body +
             "STORE: st.global.u32 [%b], %w9; ret;"),
        def_use(test.kernel().entry_function()),
        values(def_use, roles()) {}

  std::vector<FollowedValues::Role> roles() const {
    using Role = FollowedValues::Role;
    std::vector<Role> all;
    for (const ptx::Instruction& instruction : def_use.function().body)
      all.push_back(only_computes(instruction)                 ? Role::kComputes
                    : instruction.space == ptx::Space::kGlobal ? Role::kLoads
                                                               : Role::kClears);
    return all;
  }

  TestKernel test;
  DefUse def_use;
  FollowedValues values;
};

TEST(FollowedValues, ProveOnlyWhatHoldsWhicheverLoadWasUnwritten) {
  const struct {
    const char* body;
    uint64_t certain;
  } cases[] = {
      {"add.s32 %w9, %w0, %w1;", 0xffffffff},
      {"and.b32 %w9, %w0, 0xff00;", 0xff00},
      {"and.b32 %w9, %w0, %n;", 0},
      {"and.b32 %w2, %w0, 0xffff; and.b32 %w3, %w1, 0xff; xor.b32 %w9, %w2, %w3;", 0xff},
      {"and.b32 %w9, %w0, 0xff00; and.b32 %w9, %w1, 0xff;", 0},
      {"mov.b32 %w9, 0; add.s32 %w9, %w9, %w0;", 0xffffffff},
      {"mov.b64 %d0, {%w0, %n}; mov.b64 {%w2, %w9}, %d0;", 0},
      {"mov.b64 %d0, {%w0, %w1}; mov.b64 {%w2, %w9}, %d0;", 0xffffffff},
  };
  for (const auto& [body, certain] : cases) {
    const FollowedKernel kernel(body);
    EXPECT_EQ(kernel.values.of(kernel.test.at("STORE").operands[1]).certain, certain) << body;
  }
}

TEST(FollowedValues, NeedEveryByteOfALoadOnlyIfNoneCanBeLeftOut) {
  const struct {
    const char* body;
    bool needs;
  } cases[] = {
      {"div.s32 %w9, %w0, 3;", true},
      {"shl.b32 %w9, %w0, 2;", true},
      {"shl.b32 %w9, %w0, 8;", false},
      {"mov.b32 %w9, %w0;", false},
      {"add.s32 %w2, %w0, 1; and.b32 %w9, %w2, 0xffff;", false},
  };
  for (const auto& [body, needs] : cases) {
    const FollowedKernel kernel(body);
    EXPECT_EQ(kernel.values.needs_every_byte(kernel.test.at("LOAD").operands[0].index, 4), needs) << body;
  }
}

}  // namespace
}  // namespace cuvet::analysis
