// A cuFFT plan as data: the transform, where its elements lie, and what is wrong with it.
//
// The checker and the CPU device both work from this, so they cannot disagree about a layout.
#pragma once

#include <cufft.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <optional>

#include "blas/types.h"
#include "check/operands/footprint.h"

namespace cuvet::fft {

inline constexpr int kMostAxes = 3;
// The slowest axis comes first. A transform of lower rank starts with ones.
using Extents = std::array<int64_t, kMostAxes>;

enum class End : uint8_t { kInput, kOutput };

// The input or the output.
struct Side {
  cudaDataType type = blas::kNoType;
  // Those of the advanced layout, in elements.
  std::optional<Extents> embed;
  int64_t stride = 1;
  int64_t distance = 0;
};

struct Plan {
  int rank = 1;
  Extents n{1, 1, 1};
  int64_t batch = 1;
  Side input, output;

  const Side& operator[](End end) const { return end == End::kInput ? input : output; }
  bool is_real(End end) const { return !blas::is_complex((*this)[end].type); }
  bool is_complex() const { return !is_real(End::kInput) && !is_real(End::kOutput); }
  // The spectrum of a real signal is symmetric, so only this much of its last axis is stored.
  int64_t bins() const { return is_complex() ? n.back() : n.back() / 2 + 1; }
};

// Both are kNoType for a value that is no cufftType.
struct Types {
  Types(cufftType type);
  Types(cudaDataType input, cudaDataType output) : input(input), output(output) {}
  bool operator==(const Types&) const = default;

  cudaDataType input, output;
};
inline Types types_of(const Plan& plan) { return {plan.input.type, plan.output.type}; }
// "R2C"; null for the types that only cufftXtMakePlanMany has.
const char* name_of(Types types);

// As cufftPlan1d, cufftPlan2d and cufftPlan3d take it.
Plan basic_plan(std::initializer_list<int64_t> n, Types types, int64_t batch = 1);

// As cufftPlanMany and its kin take it.
template <class Index>
Plan many_plan(int rank, const Index* n, const Index* inembed, int64_t istride, int64_t idist, const Index* onembed,
               int64_t ostride, int64_t odist, Types types, int64_t batch) {
  Plan plan{.rank = rank, .batch = batch, .input = {types.input}, .output = {types.output}};
  if (rank < 1 || rank > kMostAxes) return plan;
  const auto extents = [rank](const Index* given) {
    Extents all{1, 1, 1};
    std::copy_n(given, rank, all.end() - rank);
    return all;
  };
  plan.n = n ? extents(n) : Extents{};
  if (inembed) plan.input = {types.input, extents(inembed), istride, idist};
  if (onembed) plan.output = {types.output, extents(onembed), ostride, odist};
  return plan;
}

// Why cuFFT makes no such plan.
struct Flaw {
  const char* what;
  const char* help;
  cufftResult status;
};
std::optional<Flaw> flaw_of(const Plan& plan);
// What is wrong with executing the plan through the function for `types`; with nothing, through cufftXtExec. cuFFT
// itself runs the plan's transform whichever function is called.
std::optional<Flaw> flaw_of_execution(const Plan& plan, std::optional<Types> types, int direction);

// Of the input and the output, real or complex.
inline size_t alignment_bytes(const Plan& plan) { return 2 * blas::size_of(blas::real_part(plan.input.type)); }

struct Axis {
  int64_t count;
  int64_t step;  // in elements
};
// The batch, and then the axes of the transform.
using Layout = std::array<Axis, 1 + kMostAxes>;
Layout layout_of(const Plan& plan, End end, bool in_place);

struct Coverage {
  check::Footprint footprint;
  // A footprint has gaps at two levels at most. If the layout has more, it is of the first part only, and this is the
  // size of all, with the gaps.
  size_t span_bytes = 0;
};
Coverage coverage_of(const Layout& layout, size_t element_bytes);

}  // namespace cuvet::fft
