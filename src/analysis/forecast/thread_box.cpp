#include "analysis/forecast/thread_box.h"

#include <algorithm>
#include <bit>
#include <numeric>

namespace cuvet::analysis {
namespace {

using Wrapping = unsigned __int128;

Exact wrapping_sum(Exact a, Exact b, Exact multiple) {
  return static_cast<Exact>(static_cast<Wrapping>(a) + static_cast<Wrapping>(b) * static_cast<Wrapping>(multiple));
}

Exact exact_magnitude(Exact value) { return value < 0 ? -value : value; }

Exact divide_down(Exact value, Exact divisor) { return value / divisor - (value % divisor < 0 ? 1 : 0); }

Exact low_bits_of(Exact value, unsigned bits, bool is_signed) {
  const Wrapping raised = static_cast<Wrapping>(value) << (128 - bits);
  return is_signed ? static_cast<Exact>(raised) >> (128 - bits) : static_cast<Exact>(raised >> (128 - bits));
}

unsigned steepest_axis(const BoxValue& value) {
  return std::ranges::max_element(value.factors, {}, exact_magnitude) - value.factors.begin();
}

}  // namespace

BoxValue add_multiple(BoxValue a, const BoxValue& b, Exact multiple) {
  a.is_known = a.is_known && b.is_known;
  a.constant = wrapping_sum(a.constant, b.constant, multiple);
  for (unsigned axis = 0; axis < kBoxAxes; ++axis)
    if (b.factors[axis] != 0) a.factors[axis] = wrapping_sum(a.factors[axis], b.factors[axis], multiple);
  return a;
}

BoxValue ThreadBox::add_axis(uint64_t extent) {
  BoxValue index = BoxValue::of(0);
  const size_t axis = std::ranges::find(extents_, 1U) - extents_.begin();
  extents_.at(axis) = extent;
  index.factors[axis] = extent > 1 ? 1 : 0;
  return index;
}

ThreadBox::Range ThreadBox::range_of(const BoxValue& value) const {
  Range range{value.constant, value.constant};
  for (unsigned axis = 0; axis < kBoxAxes; ++axis)
    if (const Exact factor = value.factors[axis]; factor != 0)
      (factor < 0 ? range.lowest : range.highest) += factor * (extents_[axis] - 1);
  return range;
}

void ThreadBox::keep(unsigned axis, uint64_t first, uint64_t count) {
  extents_[axis] = count;
  for (BoxValue& value : registers) {
    value.constant = wrapping_sum(value.constant, value.factors[axis], first);
    if (count == 1) value.factors[axis] = 0;
  }
}

void ThreadBox::cut(unsigned axis, uint64_t count) {
  others_->emplace_back(*this).keep(axis, count, extents_[axis] - count);
  keep(axis, 0, count);
}

// Makes two axes of one, like the digits of a number, so that a quotient and a remainder by `period` are affine.
bool ThreadBox::fold(unsigned axis, uint64_t period) {
  const size_t added = std::ranges::find(extents_, 1U) - extents_.begin();
  if (added == kBoxAxes) return false;
  if (extents_[axis] % period != 0) {
    cut(axis, extents_[axis] / period * period);
    return true;
  }
  extents_[added] = extents_[axis] / period;
  extents_[axis] = period;
  for (BoxValue& value : registers) value.factors[added] = wrapping_sum(0, value.factors[axis], period);
  return true;
}

// Cuts off as many threads as possible that agree on the value's sign.
void ThreadBox::separate_negative(BoxValue value) {
  const unsigned axis = steepest_axis(value);
  if (value.factors[axis] < 0) value = add_multiple(BoxValue::of(-1), value, -1);
  const Exact factor = value.factors[axis];
  value.factors[axis] = 0;
  const Range rest = range_of(value);
  for (const Exact boundary : {-divide_down(rest.highest, factor), -divide_down(rest.lowest, factor)})
    if (boundary > 0 && boundary < extents_[axis]) return cut(axis, static_cast<uint64_t>(boundary));
  cut(axis, extents_[axis] / 2);
}

void ThreadBox::halve_simpler(const BoxValue& a, const BoxValue& b) {
  const auto count_values = [&](const BoxValue& value) {
    double count = 1;
    for (unsigned axis = 0; axis < kBoxAxes; ++axis)
      if (value.factors[axis] != 0) count *= static_cast<double>(extents_[axis]);
    return count;
  };
  const unsigned axis = steepest_axis(count_values(a) <= count_values(b) ? a : b);
  cut(axis, extents_[axis] / 2);
}

std::optional<BoxValue> ThreadBox::extend(const BoxValue& value, unsigned bits, bool is_signed) {
  BoxValue result = BoxValue::of(low_bits_of(value.constant, bits, is_signed));
  for (unsigned axis = 0; axis < kBoxAxes; ++axis)
    if (value.factors[axis] != 0) result.factors[axis] = low_bits_of(value.factors[axis], bits, true);
  const Exact modulus = Exact{1} << bits, least = is_signed ? -modulus / 2 : 0;
  if (const Range range = range_of(result); range.lowest >= least && range.highest < least + modulus) return result;
  const std::optional<BoxValue> wraps = quotient(add_multiple(result, BoxValue::of(least), -1), modulus);
  return wraps ? std::optional(add_multiple(result, *wraps, -modulus)) : std::nullopt;
}

std::optional<bool> ThreadBox::is_negative(const BoxValue& value) {
  if (const Range range = range_of(value); range.lowest >= 0 || range.highest < 0) return range.highest < 0;
  separate_negative(value);
  return std::nullopt;
}

std::optional<bool> ThreadBox::is_zero(const BoxValue& value) {
  const Range range = range_of(value);
  if (range.lowest > 0 || range.highest < 0) return false;
  if (range.lowest == range.highest) return true;
  separate_negative(range.lowest < 0 ? value : add_multiple(value, BoxValue::of(1), -1));
  return std::nullopt;
}

std::optional<Exact> ThreadBox::constant_of(const BoxValue& value) {
  if (value.is_constant()) return value.constant;
  halve_simpler(value, value);
  return std::nullopt;
}

// It is affine if what the factors leave over never adds up to another multiple of the divisor.
std::optional<BoxValue> ThreadBox::quotient(const BoxValue& value, Exact divisor) {
  BoxValue result = BoxValue::of(0), rest = value;
  for (unsigned axis = 0; axis < kBoxAxes; ++axis) {
    if (value.factors[axis] == 0) continue;
    result.factors[axis] = value.factors[axis] / divisor;
    rest.factors[axis] = value.factors[axis] % divisor;
  }
  const Range range = range_of(rest);
  result.constant = divide_down(range.lowest, divisor);
  if (result.constant == divide_down(range.highest, divisor)) return result;
  for (unsigned axis = 0; axis < kBoxAxes && divisor <= UINT64_MAX; ++axis) {
    const auto whole = static_cast<uint64_t>(divisor);
    const uint64_t period = whole / std::gcd(whole, static_cast<uint64_t>(exact_magnitude(rest.factors[axis])));
    if (period > 1 && period <= extents_[axis] / 2 && fold(axis, period)) return std::nullopt;
  }
  separate_negative(add_multiple(rest, BoxValue::of(result.constant + 1), -divisor));
  return std::nullopt;
}

std::optional<BoxValue> ThreadBox::product(const BoxValue& a, const BoxValue& b) {
  if (a.is_constant()) return add_multiple(BoxValue::of(0), b, a.constant);
  if (b.is_constant()) return add_multiple(BoxValue::of(0), a, b.constant);
  halve_simpler(a, b);
  return std::nullopt;
}

// Of a value that is not negative. Below the lowest bit of any factor, it has the constant's bits.
Exact ThreadBox::possible_bits(const BoxValue& value) const {
  uint64_t of_factors = 0;
  for (const Exact factor : value.factors) of_factors |= static_cast<uint64_t>(factor);
  const Exact steady = (Exact{1} << std::countr_zero(of_factors)) - 1;
  const Exact all = (Exact{1} << std::bit_width(static_cast<uint64_t>(range_of(value).highest))) - 1;
  return (all & ~steady) | (value.constant & steady);
}

// Each run of ones in the mask takes a difference of two quotients.
std::optional<BoxValue> ThreadBox::common_bits(const BoxValue& a, const BoxValue& b) {
  if (a.is_constant() && b.is_constant()) return BoxValue::of(a.constant & b.constant);
  BoxValue result = BoxValue::of(0);
  const auto mask = static_cast<uint64_t>(possible_bits(a) & possible_bits(b));
  if (mask != 0 && !a.is_constant() && !b.is_constant()) {
    halve_simpler(a, b);
    return std::nullopt;
  }
  for (unsigned bit = 0; bit <= 64; ++bit) {
    const bool is_set = bit < 64 && (mask >> bit & 1) != 0, was_set = bit > 0 && (mask >> (bit - 1) & 1) != 0;
    if (is_set == was_set) continue;
    const std::optional<BoxValue> above = quotient(a.is_constant() ? b : a, Exact{1} << bit);
    if (!above) return std::nullopt;
    result = add_multiple(result, *above, is_set ? Exact{1} << bit : -(Exact{1} << bit));
  }
  return result;
}

}  // namespace cuvet::analysis
