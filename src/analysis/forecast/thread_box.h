// A box of threads that all take one path, with each register as an affine function of a thread's place in the box.
//
// An operation whose result is not affine over the box, such as a comparison that holds for only some of its threads,
// gives no result. It divides the box instead, and must be tried again: this box keeps some of the threads, and the
// others are put aside as a box of their own. At worst that ends with single threads, for which everything is constant.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

namespace cuvet::analysis {

// Wide enough for the product of two registers.
using Exact = __int128;

inline constexpr unsigned kBoxAxes = 8;

// constant + the sum of factors[axis] * (the thread's index along that axis). A register holds its low bits.
struct BoxValue {
  bool is_known = false;
  Exact constant = 0;
  std::array<Exact, kBoxAxes> factors{};

  static BoxValue of(Exact constant) { return {true, constant}; }
  bool is_constant() const { return is_known && factors == std::array<Exact, kBoxAxes>{}; }
};

// a + multiple * b, modulo 2^128.
BoxValue add_multiple(BoxValue a, const BoxValue& b, Exact multiple);

class ThreadBox {
 public:
  struct Range {
    Exact lowest, highest;
  };

  // The boxes that are put aside are appended to `others`.
  ThreadBox(size_t register_count, std::vector<ThreadBox>& others) : registers(register_count), others_(&others) {
    extents_.fill(1);
  }

  // Adds an axis, and returns the index along it.
  BoxValue add_axis(uint64_t extent);
  uint64_t extent(unsigned axis) const { return extents_[axis]; }

  // All operands must be known, and all but that of `extend` must come from `extend`.
  Range range_of(const BoxValue& value) const;
  // The integer that the low `bits` stand for.
  std::optional<BoxValue> extend(const BoxValue& value, unsigned bits, bool is_signed);
  std::optional<bool> is_negative(const BoxValue& value);
  std::optional<bool> is_zero(const BoxValue& value);
  std::optional<Exact> constant_of(const BoxValue& value);
  // Rounded down. The divisor is positive.
  std::optional<BoxValue> quotient(const BoxValue& value, Exact divisor);
  // These two divide the box until one operand is constant.
  std::optional<BoxValue> product(const BoxValue& a, const BoxValue& b);
  std::optional<BoxValue> common_bits(const BoxValue& a, const BoxValue& b);

  std::vector<BoxValue> registers;
  uint32_t next_step = 0;

 private:
  void keep(unsigned axis, uint64_t first, uint64_t count);
  void cut(unsigned axis, uint64_t count);
  bool fold(unsigned axis, uint64_t period);
  void separate_negative(BoxValue value);
  void halve_simpler(const BoxValue& a, const BoxValue& b);
  Exact possible_bits(const BoxValue& value) const;

  std::array<uint64_t, kBoxAxes> extents_;  // 1 for an axis that is not in use, whose factors are all 0
  std::vector<ThreadBox>* others_;
};

}  // namespace cuvet::analysis
