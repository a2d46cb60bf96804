#include "fft/plan.h"

#include <bit>

namespace cuvet::fft {
namespace {

struct NamedType {
  cufftType type;
  const char* name;
  cudaDataType input, output;
};

constexpr NamedType kNamedTypes[] = {
    {CUFFT_C2C, "C2C", CUDA_C_32F, CUDA_C_32F}, {CUFFT_R2C, "R2C", CUDA_R_32F, CUDA_C_32F},
    {CUFFT_C2R, "C2R", CUDA_C_32F, CUDA_R_32F}, {CUFFT_Z2Z, "Z2Z", CUDA_C_64F, CUDA_C_64F},
    {CUFFT_D2Z, "D2Z", CUDA_R_64F, CUDA_C_64F}, {CUFFT_Z2D, "Z2D", CUDA_C_64F, CUDA_R_64F}};

int64_t times(int64_t a, int64_t b) {
  int64_t product = 0;
  return __builtin_mul_overflow(a, b, &product) ? INT64_MAX : product;
}

std::optional<Flaw> flaw_of_types(const Plan& plan) {
  if (name_of(types_of(plan))) return std::nullopt;
  const cudaDataType real = blas::real_part(plan.input.type);
  if ((real != CUDA_R_16F && real != CUDA_R_16BF) || blas::real_part(plan.output.type) != real ||
      (plan.is_real(End::kInput) && plan.is_real(End::kOutput)))
    return Flaw{"a type of transform that cuFFT does not have",
                "pass CUFFT_C2C, CUFFT_R2C, CUFFT_C2R, CUFFT_Z2Z, CUFFT_D2Z or CUFFT_Z2D, and check the order of the "
                "arguments",
                CUFFT_INVALID_TYPE};
  if (std::ranges::all_of(plan.n, [](uint64_t count) { return std::has_single_bit(count); })) return std::nullopt;
  return Flaw{"a size that is not a power of two", "16-bit transforms take only those: pad the signal, or use floats",
              CUFFT_NOT_SUPPORTED};
}

}  // namespace

Types::Types(cufftType type) : input(blas::kNoType), output(blas::kNoType) {
  for (const NamedType& named : kNamedTypes)
    if (named.type == type) *this = {named.input, named.output};
}

const char* name_of(Types types) {
  for (const NamedType& named : kNamedTypes)
    if (types == Types(named.input, named.output)) return named.name;
  return nullptr;
}

Plan basic_plan(std::initializer_list<int64_t> n, Types types, int64_t batch) {
  return many_plan<int64_t>(static_cast<int>(n.size()), n.begin(), nullptr, 1, 0, nullptr, 1, 0, types, batch);
}

std::optional<Flaw> flaw_of(const Plan& plan) {
  if (plan.rank < 1 || plan.rank > kMostAxes)
    return Flaw{"a `rank` other than 1, 2 or 3", "the rank is the number of dimensions of one transform",
                CUFFT_INVALID_VALUE};
  if (std::ranges::min(plan.n) < 1)
    return Flaw{"a size below 1", "a transform has at least one element along each axis", CUFFT_INVALID_SIZE};
  if (plan.batch < 1)
    return Flaw{"a `batch` below 1", "the batch is the number of transforms: pass 1 for a single one",
                CUFFT_INVALID_SIZE};
  if (plan.input.embed.has_value() != plan.output.embed.has_value())
    return Flaw{"only one of `inembed` and `onembed`",
                "pass both for the advanced layout, or neither for the basic one", CUFFT_INVALID_VALUE};
  for (const Side& side : {plan.input, plan.output})
    if (side.embed && (side.stride < 1 || side.distance < 1 || (*side.embed)[1] < 0 || (*side.embed)[2] < 0))
      return Flaw{"a stride or distance below 1, or a negative embedding",
                  "these count elements: a stride of 1 means that they are adjacent, and the distance is from one "
                  "transform to the next, even in a batch of one",
                  CUFFT_INVALID_VALUE};
  return flaw_of_types(plan);
}

std::optional<Flaw> flaw_of_execution(const Plan& plan, std::optional<Types> types, int direction) {
  if (types && *types != types_of(plan))
    return Flaw{"a plan for another type of transform",
                "a plan serves one type: make one for each, such as CUFFT_R2C for the way there and CUFFT_C2R for the "
                "way back",
                CUFFT_INVALID_PLAN};
  if (plan.is_complex() && direction != CUFFT_FORWARD && direction != CUFFT_INVERSE)
    return Flaw{"a `direction` that is neither -1 nor 1", "pass CUFFT_FORWARD or CUFFT_INVERSE", CUFFT_INVALID_VALUE};
  if (plan.is_real(End::kInput) && direction != CUFFT_FORWARD)
    return Flaw{"a `direction` other than forward", "a transform of real numbers takes CUFFT_FORWARD",
                CUFFT_INVALID_VALUE};
  return std::nullopt;
}

Layout layout_of(const Plan& plan, End end, bool in_place) {
  const Side& side = plan[end];
  Extents counts = plan.n;
  if (!plan.is_real(end)) counts.back() = plan.bins();
  Extents embed = side.embed.value_or(counts);
  if (!side.embed && plan.is_real(end) && in_place) embed.back() = 2 * plan.bins();
  Layout layout;
  int64_t step = side.stride;
  for (int axis = kMostAxes - 1; axis >= 0; --axis) {
    layout[1 + axis] = {counts[axis], step};
    step = times(step, embed[axis]);
  }
  layout[0] = {plan.batch, side.embed ? side.distance : step};
  return layout;
}

Coverage coverage_of(const Layout& layout, size_t element_bytes) {
  Layout axes = layout;
  std::ranges::sort(axes, {}, &Axis::step);
  // An axis that goes on where the one below it ends, or before that, only makes that one longer.
  std::array<Axis, 1 + std::tuple_size_v<Layout>> levels;
  levels.fill({1, 1});
  size_t last = 0, span = 1;
  for (const Axis& axis : axes) {
    if (axis.count == 1) continue;
    const size_t reach = check::saturating_product(axis.count - 1, axis.step);
    span = check::saturating_sum(span, reach);
    Axis& level = levels[last];
    if (axis.step % level.step == 0 && axis.step <= times(level.count, level.step))
      level.count =
          static_cast<int64_t>(std::min<size_t>(check::saturating_sum(level.count, reach / level.step), INT64_MAX));
    else
      levels[++last] = axis;
  }
  const Axis &run = levels[0], &columns = levels[1], &layers = levels[2];
  const check::Footprint layer = last == 0 ? check::vector(element_bytes, run.count)
                                 : run.count == 1
                                     ? check::vector(element_bytes, columns.count, columns.step)
                                     : check::matrix(element_bytes, run.count, columns.count, columns.step);
  return {check::strided_batch(layer, layers.count, layers.step),
          last > 2 ? check::saturating_product(span, element_bytes) : 0};
}

}  // namespace cuvet::fft
