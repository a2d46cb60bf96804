// cuBLAS's element types as run-time values.
#pragma once

#include <library_types.h>

#include <cstddef>

namespace cuvet::blas {

// The type of a `void*`, until another argument tells.
inline constexpr auto kNoType = static_cast<cudaDataType>(63);

// 0 for a type that cuBLAS does not take, or whose elements are smaller than a byte.
size_t size_of(cudaDataType type);
bool is_complex(cudaDataType type);
// The type of a complex number's parts; any other type is its own.
cudaDataType real_part(cudaDataType type);
// "CUDA_R_32F"
const char* name_of(cudaDataType type);

// The type of alpha and beta for a compute type and a type of result, or kNoType.
cudaDataType scale_type(int compute_type, cudaDataType output);

// Whether the scalar at `value` is zero, of either sign.
bool is_zero(const void* value, cudaDataType type);

}  // namespace cuvet::blas
