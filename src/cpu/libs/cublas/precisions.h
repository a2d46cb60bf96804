// Calls OpenBLAS through its Fortran interface. That passes everything by reference, so one call site serves all four
// precisions, and the precision picks the function at run time.
#pragma once

#include <library_types.h>

#include <array>
#include <complex>
#include <cstdint>
#include <initializer_list>
#include <utility>

#include "cpu/runtime/extension.h"

namespace cuvet::cpu {

// Calls `visit` with a value of the C++ type of `type`.
template <class Visit>
void with_type(cudaDataType type, Visit visit) {
  if (type == CUDA_R_32F) return visit(float{});
  if (type == CUDA_R_64F) return visit(double{});
  if (type == CUDA_C_32F) return visit(std::complex<float>{});
  visit(std::complex<double>{});
}

template <class T>
using RealOf = decltype(std::real(T{}));

namespace openblas {

using Function = void (*)();

struct Precisions {
  Function s, d, c, z;
  Function operator[](cudaDataType type) const {
    return type == CUDA_R_32F ? s : type == CUDA_R_64F ? d : type == CUDA_C_32F ? c : z;
  }
};

// An argument: an array as its address, an integer or a letter as the address of a copy.
class Reference {
 public:
  Reference(const void* pointer) : pointer_(pointer) {}
  template <class Array>
    requires requires(Array array) { array.pointer; }
  Reference(const Array& array) : pointer_(array.pointer) {}
  Reference(int64_t value) : value_(static_cast<int>(value)), is_value_(true) {}
  Reference(char letter) : value_(letter), is_value_(true) {}
  const void* address() const { return is_value_ ? &value_ : pointer_; }

 private:
  const void* pointer_ = nullptr;
  int value_ = 0;
  bool is_value_ = false;
};

// Further arguments are 1: the lengths of one-letter strings, which LAPACK expects.
template <class Result = void>
Result call(Function function, std::initializer_list<Reference> arguments) {
  using Word = int64_t;
  std::array<Word, 20> w;
  w.fill(1);
  for (Word* word = w.data(); const Reference& argument : arguments)
    *word++ = reinterpret_cast<Word>(argument.address());
  return [&]<size_t... Index>(std::index_sequence<Index...>) {
    return reinterpret_cast<Result (*)(decltype(Word{Index})...)>(function)(w[Index]...);
  }(std::make_index_sequence<w.size()>());
}

extern "C" void openblas_set_num_threads(int count);

// To be called before the first routine.
inline void use_device_threads() {
  [[maybe_unused]] static const bool is_configured = [] {
    openblas_set_num_threads(static_cast<int>(cuvet_cpu_settings().threads));
    return true;
  }();
}

}  // namespace openblas
}  // namespace cuvet::cpu

// These declare a routine in all precisions.
#define CUVET_ROUTINE(constant, s, d, c, z)       \
  extern "C" void s##_(), d##_(), c##_(), z##_(); \
  inline constexpr ::cuvet::cpu::openblas::Precisions constant { s##_, d##_, c##_, z##_ }
#define CUVET_UNIFORM(constant, stem) CUVET_ROUTINE(constant, s##stem, d##stem, c##stem, z##stem)
#define CUVET_HERMITIAN(constant, real, complex) CUVET_ROUTINE(constant, s##real, d##real, c##complex, z##complex)
