#include "cpu/libs/nccl/reduction.h"

#include <nccl.h>

#include <cmath>
#include <cstdint>
#include <cstring>
#include <tuple>
#include <type_traits>

namespace cuvet::cpu::nccl {
namespace {

// In the order of ncclDataType_t.
using NcclTypes = std::tuple<int8_t, uint8_t, int32_t, uint32_t, int64_t, uint64_t, __half, float, double,
                             __nv_bfloat16, __nv_fp8_e4m3, __nv_fp8_e5m2>;

// What sums and products are computed in. Those of integers wrap.
template <class T>
using Wide =
    std::conditional_t<std::is_integral_v<T>, uint64_t, std::conditional_t<std::is_same_v<T, double>, T, float>>;

template <class T>
T load_element(const void* bytes, size_t index) {
  T value;
  std::memcpy(static_cast<void*>(&value), static_cast<const std::byte*>(bytes) + index * sizeof(T), sizeof(T));
  return value;
}

template <class T>
T combine(int reduction, T a, T b) {
  // NOLINTNEXTLINE(bugprone-signed-char-misuse): ncclInt8 holds numbers.
  const auto x = static_cast<Wide<T>>(a), y = static_cast<Wide<T>>(b);
  if (reduction == ncclProd) return static_cast<T>(x * y);
  if (reduction != ncclMax && reduction != ncclMin) return static_cast<T>(x + y);
  if constexpr (std::is_integral_v<T>)
    return (a < b) == (reduction == ncclMin) ? a : b;
  else
    return static_cast<T>(reduction == ncclMin ? std::fmin(x, y) : std::fmax(x, y));
}

// An average of integers divides their sum, and one of floating-point numbers scales each first.
template <class T>
void reduce_as(int reduction, std::span<const std::byte> contributions, std::span<std::byte> result) {
  const size_t count = result.size() / sizeof(T), ranks = contributions.size() / result.size();
  const auto term = [&](size_t index) {
    const T value = load_element<T>(contributions.data(), index);
    if constexpr (!std::is_integral_v<T>)
      if (reduction == ncclAvg) return combine(ncclProd, value, static_cast<T>(Wide<T>{1} / ranks));
    return value;
  };
  for (size_t index = 0; index < count; ++index) {
    T value = term(index);
    for (size_t rank = 1; rank < ranks; ++rank) value = combine(reduction, value, term(rank * count + index));
    if constexpr (std::is_integral_v<T>)
      if (reduction == ncclAvg) value /= static_cast<T>(ranks);
    std::memcpy(&result[index * sizeof(T)], &value, sizeof(T));
  }
}

template <class Visit>
void with_nccl_type(int type, Visit visit) {
  int index = 0;
  std::apply([&](auto... samples) { ((index++ == type ? visit(samples) : void()), ...); }, NcclTypes{});
}

}  // namespace

void reduce_parts(int type, int reduction, std::span<const std::byte> contributions, std::span<std::byte> result) {
  if (!result.empty()) with_nccl_type(type, [&]<class T>(T) { reduce_as<T>(reduction, contributions, result); });
}

void scale(int type, const void* factor, std::span<std::byte> values) {
  with_nccl_type(type, [&]<class T>(T) {
    for (size_t index = 0; index < values.size() / sizeof(T); ++index) {
      const T product = combine(ncclProd, load_element<T>(values.data(), index), load_element<T>(factor, 0));
      std::memcpy(&values[index * sizeof(T)], &product, sizeof(T));
    }
  });
}

}  // namespace cuvet::cpu::nccl
