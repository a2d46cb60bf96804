// How symbols are named in reports and matched by kernel filters.
#include <gtest/gtest.h>

#include <string>

#include "report/demangle.h"
#include "report/settings.h"

namespace cuvet::report {
namespace {

constexpr const char* kCubKernel = "_ZN3cub17CUB_200802_SM_90011ReduceTilesIfEEvPT_";
constexpr const char* kStaticKernel = "__nv_static_26__0a1b2c3d_5_a_cu_12345678__Z4fillPf";
constexpr const char* kAnonymousKernel = "_ZN4grid12_GLOBAL__N_14fillEPf";
constexpr const char* kEnumKernel = "_Z3sumILi8EL4Mode2EEvPi";

TEST(Names, LeaveOutWhatNobodyWrote) {
  EXPECT_EQ(function_name(kCubKernel), "cub::ReduceTiles<float>");
  EXPECT_EQ(function_name(kStaticKernel), "fill");
  EXPECT_EQ(function_name("_ZN8__main__5scaleB2v1B4cw51Ex"), "scale");
  EXPECT_EQ(function_name(kAnonymousKernel), "grid::fill");
  EXPECT_EQ(function_name("_ZN20_INTERNAL_0a1b_4a_cu4fillEPf"), "fill");
  EXPECT_EQ(function_name("_Z5scaleIfEvPT_i"), "scale<float>");
  EXPECT_EQ(function_name("_Z4makeIiE3BoxIT_Ev"), "make<int>");
  EXPECT_EQ(function_name("_ZN12_GLOBAL__N_14Grid4fillEi.constprop.0"), "Grid::fill");
  EXPECT_EQ(function_name("__solver_MOD_relax"), "relax");
  EXPECT_EQ(function_name(kEnumKernel), "sum<8, (Mode)2>");
  EXPECT_EQ(variable_name("_ZZ4mainE7terrain"), "terrain");
  EXPECT_EQ(variable_name("demand.3"), "demand");
  EXPECT_EQ(qualified_variable_name("_ZZ4fillPfE4tile"), "tile");
  EXPECT_EQ(qualified_variable_name("_ZN4grid5tableE"), "grid::table");
}

TEST(Names, KeepWhatOnlyLooksLikeThat) {
  EXPECT_EQ(function_name("_ZN15my_INTERNAL_lib4fillEPf"), "my_INTERNAL_lib::fill");
  EXPECT_EQ(function_name("_ZN5mycub5CUB_14fillEPf"), "mycub::CUB_1::fill");
  EXPECT_EQ(function_name("f"), "f");
}

TEST(Names, OfKernelsLoseLongTemplateArguments) {
  EXPECT_EQ(kernel_name("_Z4fillI90" + std::string(90, 'T') + "Evv"), "fill<...>");
  EXPECT_EQ(kernel_name(kEnumKernel), "sum<8, (Mode)2>");
}

bool filter_selects(const std::string& pattern, const char* symbol) {
  Settings settings;
  settings.kernels = {pattern};
  return settings.checks_kernel(symbol);
}

TEST(KernelFilter, MatchesTheNameThatReportsPrint) {
  for (const char* symbol : {kCubKernel, kStaticKernel, kAnonymousKernel, kEnumKernel}) {
    EXPECT_TRUE(filter_selects(kernel_name(symbol), symbol)) << symbol;
    EXPECT_TRUE(filter_selects(symbol, symbol)) << symbol;
    EXPECT_FALSE(filter_selects("float", symbol)) << symbol;
  }
  EXPECT_TRUE(filter_selects("sum", kEnumKernel));
  EXPECT_TRUE(filter_selects("cub::CUB_200802_SM_900::ReduceTiles", kCubKernel));
  EXPECT_FALSE(filter_selects("fill", kAnonymousKernel));
}

TEST(LibraryFunctions, AreKnownByTheirOwnNamespace) {
  EXPECT_TRUE(is_cub_or_thrust(kCubKernel));
  EXPECT_TRUE(is_cub_or_thrust("thrust::sort<int*>"));
  EXPECT_TRUE(is_cub_or_thrust("_ZN6thrust4sortI" + std::string(5000, 'i') + "EEvv"));
  EXPECT_FALSE(is_cub_or_thrust("_Z4fillN6thrust10device_ptrIfEE"));
  EXPECT_FALSE(is_cub_or_thrust("_ZN4mine3cub4fillEv"));
  EXPECT_FALSE(is_cub_or_thrust("_Z3cubPf"));
  EXPECT_FALSE(is_cub_or_thrust("cube::fill"));
}

}  // namespace
}  // namespace cuvet::report
