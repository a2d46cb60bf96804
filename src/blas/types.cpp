// One row of facts for each element type.
#include "blas/types.h"

#include <cublas.h>

#include <cstdint>
#include <cstring>

namespace cuvet::blas {
namespace {

struct TypeFacts {
  cudaDataType type;
  const char* name;
  unsigned size_bytes;
  cudaDataType real;
};

constexpr TypeFacts kTypeFacts[] = {
    {CUDA_R_32F, "CUDA_R_32F", 4, CUDA_R_32F},
    {CUDA_R_64F, "CUDA_R_64F", 8, CUDA_R_64F},
    {CUDA_C_32F, "CUDA_C_32F", 8, CUDA_R_32F},
    {CUDA_C_64F, "CUDA_C_64F", 16, CUDA_R_64F},
    {CUDA_R_16F, "CUDA_R_16F", 2, CUDA_R_16F},
    {CUDA_R_16BF, "CUDA_R_16BF", 2, CUDA_R_16BF},
    {CUDA_C_16F, "CUDA_C_16F", 4, CUDA_R_16F},
    {CUDA_C_16BF, "CUDA_C_16BF", 4, CUDA_R_16BF},
    {CUDA_R_32I, "CUDA_R_32I", 4, CUDA_R_32I},
    {CUDA_R_64I, "CUDA_R_64I", 8, CUDA_R_64I},
    {CUDA_R_8I, "CUDA_R_8I", 1, CUDA_R_8I},
    {CUDA_C_8I, "CUDA_C_8I", 2, CUDA_R_8I},
    {CUDA_R_8U, "CUDA_R_8U", 1, CUDA_R_8U},
    {CUDA_R_8F_E4M3, "CUDA_R_8F_E4M3", 1, CUDA_R_8F_E4M3},
    {CUDA_R_8F_E5M2, "CUDA_R_8F_E5M2", 1, CUDA_R_8F_E5M2},
};

TypeFacts facts_of(cudaDataType type) {
  for (const TypeFacts& facts : kTypeFacts)
    if (facts.type == type) return facts;
  return {type, "an unknown type", 0, type};
}

cudaDataType real_scale_type(int compute_type) {
  switch (compute_type) {
    case CUBLAS_COMPUTE_16F:
    case CUBLAS_COMPUTE_16F_PEDANTIC:
      return CUDA_R_16F;
    case CUBLAS_COMPUTE_32F:
    case CUBLAS_COMPUTE_32F_PEDANTIC:
    case CUBLAS_COMPUTE_32F_FAST_16F:
    case CUBLAS_COMPUTE_32F_FAST_16BF:
    case CUBLAS_COMPUTE_32F_FAST_TF32:
    case CUBLAS_COMPUTE_32F_EMULATED_16BFX9:
      return CUDA_R_32F;
    case CUBLAS_COMPUTE_64F:
    case CUBLAS_COMPUTE_64F_PEDANTIC:
    case CUBLAS_COMPUTE_64F_EMULATED_FIXEDPOINT:
      return CUDA_R_64F;
    case CUBLAS_COMPUTE_32I:
    case CUBLAS_COMPUTE_32I_PEDANTIC:
      return CUDA_R_32I;
    // Binaries from before CUDA 11 name a data type here, and cuBLAS still takes it.
    case CUDA_R_16F:
    case CUDA_R_32F:
    case CUDA_R_64F:
    case CUDA_R_32I:
    case CUDA_C_32F:
    case CUDA_C_64F:
      return real_part(static_cast<cudaDataType>(compute_type));
    default:
      return kNoType;
  }
}

}  // namespace

size_t size_of(cudaDataType type) { return facts_of(type).size_bytes; }
bool is_complex(cudaDataType type) { return real_part(type) != type; }
cudaDataType real_part(cudaDataType type) { return facts_of(type).real; }
const char* name_of(cudaDataType type) { return facts_of(type).name; }

cudaDataType scale_type(int compute_type, cudaDataType output) {
  const cudaDataType real = real_scale_type(compute_type);
  if (!is_complex(output)) return real;
  return real == CUDA_R_32F ? CUDA_C_32F : real == CUDA_R_64F ? CUDA_C_64F : kNoType;
}

bool is_zero(const void* value, cudaDataType type) {
  const size_t part_bytes = size_of(real_part(type));
  const int sign_bits = type == CUDA_R_32I ? 0 : 1;
  for (size_t offset = 0; offset < size_of(type); offset += part_bytes) {
    uint64_t bits = 0;
    std::memcpy(&bits, static_cast<const char*>(value) + offset, part_bytes);
    if (bits << (64 - 8 * part_bytes + sign_bits) != 0) return false;
  }
  return true;
}

}  // namespace cuvet::blas
