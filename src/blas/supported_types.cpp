// The combinations of types that the Ex routines and cuBLASLt take, as tried on a GPU with every combination.
#include <algorithm>

#include "blas/arguments.h"

namespace cuvet::blas {
namespace {

// What level 1 computes a vector of `type` in, or kNoType.
cudaDataType level1_execution_type(cudaDataType type) {
  if (type == CUDA_R_16F || type == CUDA_R_16BF) return CUDA_R_32F;
  return real_part(type) == CUDA_R_32F || real_part(type) == CUDA_R_64F ? type : kNoType;
}

bool level1_types_fit(const Arguments& call) {
  const auto& [a, b, c, d, x, y, alpha, beta, result] = call.arrays;
  const cudaDataType type = x.name ? x.type : a.type, execution = level1_execution_type(type);
  if (execution == kNoType || (y.name && y.type != type)) return false;
  const bool executes = call.execution_type == execution;
  // clang-format off
  switch (call.family()) {
    case Family::kAsum: return executes && result.type == real_part(execution);
    case Family::kNrm2: return call.execution_type == real_part(execution) && result.type == real_part(type);
    case Family::kDot: return executes && result.type == type;
    case Family::kScal: case Family::kAxpy: return executes && alpha.type == execution;
    case Family::kRot: return executes && (alpha.type == type || alpha.type == real_part(type));
    case Family::kRotg: case Family::kRotm: return executes && !is_complex(type) && alpha.type == type;
    case Family::kRotmg: return executes && !is_complex(type) && alpha.type == type && a.type == type && b.type == type;
    default: return true;
  }
  // clang-format on
}

struct ProductTypes {
  cudaDataType scale, inputs, output;
  bool operator==(const ProductTypes&) const = default;
};

constexpr ProductTypes kProductTypes[] = {
    {CUDA_R_32F, CUDA_R_32F, CUDA_R_32F},   {CUDA_R_32F, CUDA_R_16F, CUDA_R_16F},  {CUDA_R_32F, CUDA_R_16F, CUDA_R_32F},
    {CUDA_R_32F, CUDA_R_16BF, CUDA_R_16BF}, {CUDA_R_32F, CUDA_R_16BF, CUDA_R_32F}, {CUDA_R_32F, CUDA_R_8I, CUDA_R_32F},
    {CUDA_C_32F, CUDA_C_32F, CUDA_C_32F},   {CUDA_C_32F, CUDA_C_8I, CUDA_C_32F},   {CUDA_R_16F, CUDA_R_16F, CUDA_R_16F},
    {CUDA_R_64F, CUDA_R_64F, CUDA_R_64F},   {CUDA_C_64F, CUDA_C_64F, CUDA_C_64F},  {CUDA_R_32I, CUDA_R_8I, CUDA_R_32I},
};

bool product_types_fit(const Arguments& call) {
  const auto& [a, b, c, d, x, y, alpha, beta, result] = call.arrays;
  if (a.type != b.type || (d.name && d.type != c.type)) return false;
  if (!call.compute_type) return std::ranges::count(kProductTypes, ProductTypes{alpha.type, a.type, c.type}) != 0;
  const cudaDataType scale = scale_type(*call.compute_type, c.type);
  if (d.name && scale == CUDA_R_32I && a.type == CUDA_R_8I && c.type == CUDA_R_8I) return true;
  return std::ranges::count(kProductTypes, ProductTypes{scale, a.type, c.type}) != 0;
}

}  // namespace

bool types_are_supported(const Arguments& call) {
  if (call.family() == Family::kLtMatmul) return product_types_fit(call);
  if (call.family() == Family::kLtTransform)
    return std::ranges::all_of(call.arrays, [&](const Array& array) {
      return !array.name || (size_of(array.type) != 0 && is_complex(array.type) == is_complex(call[Slot::kC].type));
    });
  if (!*call.name_of(Role::kType)) return true;
  if (call.family() == Family::kSyrk) return call[Slot::kA].type == CUDA_C_32F && call[Slot::kC].type == CUDA_C_32F;
  return call.family() == Family::kGemm ? product_types_fit(call) : level1_types_fit(call);
}

}  // namespace cuvet::blas
