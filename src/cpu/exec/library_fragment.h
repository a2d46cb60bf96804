// How a matrix is spread over a warp's registers, for mma and wmma.
//
// A fragment is a number of lines (the rows of A, C and D, the columns of B) cut into tiles of eight lines. In a tile,
// four neighbouring lanes share a line, and each holds a register's worth of it, or two elements of an accumulator.
// PTX fixes this for mma; for wmma it leaves the layout open, and the same one serves.
#pragma once

#include "cpu/exec/library.h"

namespace cuvet::cpu {

enum class MatrixElement : uint8_t { b1, s4, u4, s8, u8, e4m3, e5m2, f16, bf16, tf32, f32, s32, f64 };

constexpr unsigned element_bits(MatrixElement element) {
  constexpr unsigned kBits[] = {1, 4, 4, 8, 8, 8, 8, 16, 16, 32, 32, 32, 64};
  return kBits[static_cast<int>(element)];
}

struct Fragment {
  static constexpr unsigned kMostElements = 16 * 256;
  enum class Role : uint8_t { a, b, accumulator };

  Role role;
  MatrixElement element;
  unsigned lines, line_length;
  std::span<Lanes> registers;

  unsigned size() const { return lines * line_length; }
  // Whether the registers hold the matrix a whole number of times: wmma repeats halves to fill eight registers.
  bool is_well_formed(size_t register_count) const;
  // Between the registers and the elements' bits, line after line.
  void unpack(uint64_t* elements) const;
  void pack(const uint64_t* elements) const;
};

// From the elements' bits to their values, and an accumulator's back.
template <class Number>
void decode_elements(MatrixElement element, const uint64_t* bits, Number* values, unsigned count);
uint64_t encode_element(MatrixElement element, double value, bool saturate);

}  // namespace cuvet::cpu
