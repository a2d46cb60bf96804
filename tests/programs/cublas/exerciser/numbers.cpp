#include "numbers.h"

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <bit>
#include <cstdio>
#include <cstring>

namespace cuvet::exerciser {
namespace {

template <class Visit>
void with_part(char* bytes, cudaDataType type, size_t index, Visit visit) {
  // clang-format off
  switch (blas::real_part(type)) {
    case CUDA_R_32F: return visit(reinterpret_cast<float*>(bytes)[index]);
    case CUDA_R_64F: return visit(reinterpret_cast<double*>(bytes)[index]);
    case CUDA_R_16F: return visit(reinterpret_cast<__half*>(bytes)[index]);
    case CUDA_R_16BF: return visit(reinterpret_cast<__nv_bfloat16*>(bytes)[index]);
    case CUDA_R_32I: return visit(reinterpret_cast<int32_t*>(bytes)[index]);
    case CUDA_R_64I: return visit(reinterpret_cast<int64_t*>(bytes)[index]);
    default: return visit(reinterpret_cast<int8_t*>(bytes)[index]);
  }
  // clang-format on
}

}  // namespace

size_t part_count(const Bytes& bytes, cudaDataType type) {
  return bytes.size() / blas::size_of(blas::real_part(type));
}

double load_part(const Bytes& bytes, cudaDataType type, size_t index) {
  double value = 0;
  with_part(const_cast<char*>(bytes.data()), type, index, [&](auto part) { value = static_cast<float>(part); });
  return value;
}

void store_part(Bytes& bytes, cudaDataType type, size_t index, double value) {
  with_part(bytes.data(), type, index, [&]<class T>(T& part) { part = static_cast<T>(static_cast<float>(value)); });
}

Bytes make_numbers(cudaDataType type, size_t count, unsigned seed) {
  const cudaDataType real = blas::real_part(type);
  const bool integers = real == CUDA_R_8I || real == CUDA_R_8U || real == CUDA_R_32I || real == CUDA_R_64I;
  Bytes bytes(count * blas::size_of(type));
  for (size_t i = 0, parts = part_count(bytes, type); i < parts; ++i) {
    seed = seed * 1664525 + 1013904223;
    const double magnitude = integers ? 1 + (seed >> 16) % 3 : 0.5 + (seed >> 16) % 28 / 8.0;
    store_part(bytes, type, i, seed >> 31 ? -magnitude : magnitude);
  }
  return bytes;
}

double digest(const Bytes& before, const Bytes& after, cudaDataType type) {
  if (before == after) return 0;
  double sum = 0;
  for (size_t i = 0, parts = part_count(before, type); i < parts; ++i)
    sum += (1 + i * 5 % 13 / 4.0) * (load_part(after, type, i) - load_part(before, type, i));
  return sum;
}

std::string outcome(int status, double digest) {
  char text[40];
  std::snprintf(text, sizeof text, digest == 0 ? "%d" : "%d/%.4g", status, digest);
  return text;
}

DeviceCopy::DeviceCopy(const Bytes& bytes) : size_bytes_(bytes.size()) {
  cudaMalloc(&data_, size_bytes_);
  cudaMemcpy(data_, bytes.data(), size_bytes_, cudaMemcpyHostToDevice);
}

Bytes DeviceCopy::download() const {
  Bytes bytes(size_bytes_);
  if (const cudaError_t error = cudaMemcpy(bytes.data(), data_, size_bytes_, cudaMemcpyDeviceToHost)) {
    std::printf("the device failed with %s\n", cudaGetErrorName(error));
    std::exit(1);
  }
  return bytes;
}

}  // namespace cuvet::exerciser
