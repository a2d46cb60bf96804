#include "cpu/exec/library_fragment.h"

#include <bit>
#include <cmath>

namespace cuvet::cpu {
namespace {

unsigned elements_per_register(MatrixElement element) { return std::max(1U, 32 / element_bits(element)); }

// Calls `visit(register, first bit, index)` for each of a lane's first `slots` elements. The element of lane `l` is
// `index + lane_offset(l)`.
struct FragmentWalk {
  explicit FragmentWalk(const Fragment& fragment)
      : fragment(fragment),
        per_register(elements_per_register(fragment.element)),
        run(fragment.role == Fragment::Role::accumulator ? 2 : per_register) {}

  unsigned lane_offset(unsigned lane) const { return lane / 4 * fragment.line_length + lane % 4 * run; }

  void each_slot(unsigned slots, auto visit) const {
    const unsigned tiles_down = fragment.lines / 8, tiles_along = fragment.line_length / (4 * run);
    const bool along_first = fragment.role == Fragment::Role::b;
    for (unsigned slot = 0; slot < slots; ++slot) {
      const unsigned tile = slot / run % (tiles_down * tiles_along);
      const unsigned down = along_first ? tile / tiles_along : tile % tiles_down;
      const unsigned along = along_first ? tile % tiles_along : tile / tiles_down;
      visit(fragment.registers[slot / per_register], slot % per_register * element_bits(fragment.element),
            down * 8 * fragment.line_length + along * 4 * run + slot % run);
    }
  }

  const Fragment& fragment;
  unsigned per_register, run;
};

uint64_t element_mask(MatrixElement element) { return UINT64_MAX >> (64 - element_bits(element)); }

float float_from_bits(uint64_t bits) { return std::bit_cast<float>(static_cast<uint32_t>(bits)); }

// Placed in a float's fields, a half is too small by the difference of the two biases.
float value_of_half(uint64_t bits) {
  const uint64_t aligned = (bits & 0x8000) << 16 | (bits & 0x7fff) << 13;
  return (bits & 0x7c00) == 0x7c00 ? float_from_bits(aligned | 0x7f800000) : float_from_bits(aligned) * 0x1p112F;
}

float value_of_e4m3(uint64_t bits) {
  return (bits & 0x7f) == 0x7f ? NAN : value_of_half((bits & 0x80) << 8 | (bits & 0x7f) << 7) * 256;
}

}  // namespace

bool Fragment::is_well_formed(size_t register_count) const {
  const unsigned held = register_count * elements_per_register(element) * kLanes, run = FragmentWalk(*this).run;
  return size() != 0 && size() <= kMostElements && lines % 8 == 0 && line_length % (4 * run) == 0 && held != 0 &&
         held % size() == 0;
}

void Fragment::unpack(uint64_t* elements) const {
  const FragmentWalk walk(*this);
  const uint64_t mask = element_mask(element);
  walk.each_slot(size() / kLanes, [&](const Lanes& from, unsigned first_bit, unsigned index) {
    for (unsigned lane = 0; lane < kLanes; ++lane)
      elements[index + walk.lane_offset(lane)] = from[lane] >> first_bit & mask;
  });
}

void Fragment::pack(const uint64_t* elements) const {
  const FragmentWalk walk(*this);
  walk.each_slot(registers.size() * walk.per_register, [&](Lanes& to, unsigned first_bit, unsigned index) {
    for (unsigned lane = 0; lane < kLanes; ++lane)
      to[lane] = (first_bit == 0 ? 0 : to[lane]) | elements[index + walk.lane_offset(lane)] << first_bit;
  });
}

template <class Number>
void decode_elements(MatrixElement element, const uint64_t* bits, Number* values, unsigned count) {
  using enum MatrixElement;
  const auto with = [&](auto decode) { std::transform(bits, bits + count, values, decode); };
  const unsigned spare = 32 - std::min(32U, element_bits(element));
  switch (element) {
    case b1:
    case u4:
    case u8:
      return with([](uint64_t x) { return static_cast<int32_t>(x); });
    case s4:
    case s8:
    case s32:
      return with([=](uint64_t x) { return static_cast<int32_t>(x << spare) >> spare; });
    case e4m3:
      return with(value_of_e4m3);
    case e5m2:
      return with([](uint64_t x) { return value_of_half(x << 8); });
    case f16:
      return with([](uint64_t x) { return value_of_half(x); });
    case bf16:
      return with([](uint64_t x) { return float_from_bits(x << 16); });
    case tf32:
      return with([](uint64_t x) { return float_from_bits(x >> 13 << 13); });
    case f32:
      return with([](uint64_t x) { return float_from_bits(x); });
    case f64:
      return with([](uint64_t x) { return std::bit_cast<double>(x); });
  }
}
template void decode_elements(MatrixElement, const uint64_t*, float*, unsigned);
template void decode_elements(MatrixElement, const uint64_t*, double*, unsigned);

uint64_t encode_element(MatrixElement element, double value, bool saturate) {
  if (element == MatrixElement::f32) return std::bit_cast<uint32_t>(static_cast<float>(value));
  if (element == MatrixElement::f16) return std::bit_cast<uint16_t>(static_cast<_Float16>(value));
  if (element == MatrixElement::f64) return std::bit_cast<uint64_t>(value);
  return static_cast<uint32_t>(
      static_cast<int64_t>(saturate ? std::clamp<double>(value, INT32_MIN, INT32_MAX) : value));
}

}  // namespace cuvet::cpu
