// The libraries' element types, as the rules know them.
#pragma once

#include <library_types.h>

#include "check/operands/element.h"

namespace cuvet::intercept {

inline check::Element element_of(cudaDataType type) {
  using enum check::Element;
  // clang-format off
  switch (type) {
    case CUDA_R_32F: return kFloat;
    case CUDA_R_64F: return kDouble;
    case CUDA_C_32F: return kComplexFloat;
    case CUDA_C_64F: return kComplexDouble;
    case CUDA_R_16F: return kHalf;
    case CUDA_R_16BF: return kBFloat16;
    case CUDA_C_16F: return kComplexHalf;
    case CUDA_C_16BF: return kComplexBFloat16;
    case CUDA_R_8I: return kInt8;
    case CUDA_R_32I: return kInt32;
    case CUDA_R_64I: return kInt64;
    default: return kUntyped;
  }
  // clang-format on
}

}  // namespace cuvet::intercept
