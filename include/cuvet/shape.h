// Extents and layouts. Every size, index and stride counts elements, in 64 bits.
#pragma once

#include <cstdint>
#include <string>
#include <type_traits>

#include "error.h"

#define CUVET_BOTH __host__ __device__

namespace cuvet {

using Index = std::int64_t;

enum class Layout {
  row_major,     // the last index is contiguous
  column_major,  // the first index is
  strided,       // none need be, as in a column of a row-major matrix
};

// An extent or a position in each dimension: `auto [rows, columns] = a.shape();`
template <int Rank>
struct Shape {
  static_assert(Rank >= 1 && Rank <= 3, "cuvet: arrays have one, two or three dimensions");
  Index values[Rank];

  CUVET_BOTH constexpr Index& operator[](int dimension) { return values[dimension]; }
  CUVET_BOTH constexpr Index operator[](int dimension) const { return values[dimension]; }
  template <std::size_t kDimension>
  CUVET_BOTH constexpr Index get() const {
    return values[kDimension];
  }

  CUVET_BOTH constexpr Index size() const {
    Index product = 1;
    for (int d = 0; d < Rank; ++d) product *= values[d];
    return product;
  }

  CUVET_BOTH constexpr bool operator==(const Shape& other) const {
    for (int d = 0; d < Rank; ++d)
      if (values[d] != other[d]) return false;
    return true;
  }
  CUVET_BOTH constexpr bool operator!=(const Shape& other) const { return !(*this == other); }
};

template <class... Integers>
CUVET_BOTH constexpr Shape<sizeof...(Integers)> shape(Integers... extents) {
  static_assert((std::is_integral_v<Integers> && ...), "cuvet: extents and indices are integers");
  return {{static_cast<Index>(extents)...}};
}

template <int Rank>
std::string to_string(const Shape<Rank>& extents) {
  std::string text = std::to_string(extents[0]);
  for (int d = 1; d < Rank; ++d) text += " x " + std::to_string(extents[d]);
  return text;
}

// The indices from `first` up to, but not including, `last`.
struct Range {
  Index first, last;
};

namespace detail {

template <class T>
inline constexpr bool kNever = false;

// The dimension that is `n`th from the one that varies fastest in memory.
CUVET_BOTH constexpr int nth_fastest(Layout layout, int rank, int n) {
  return layout == Layout::column_major ? n : rank - 1 - n;
}

// Each line is padded to a multiple of `line_multiple` elements.
template <int Rank>
CUVET_BOTH constexpr Shape<Rank> packed_strides(const Shape<Rank>& extents, Layout layout, Index line_multiple = 1) {
  Shape<Rank> strides{};
  Index stride = 1;
  for (int n = 0; n < Rank; ++n) {
    const int d = nth_fastest(layout, Rank, n);
    strides[d] = stride;
    if (n + 1 < Rank) stride *= extents[d] > 0 ? extents[d] : 1;
    if (n == 0) stride = (stride + line_multiple - 1) / line_multiple * line_multiple;
  }
  return strides;
}

// Throws unless an array of this shape has a size in bytes that 63 bits hold, padding included.
template <int Rank>
void check_extents(const Shape<Rank>& extents, Layout layout, Index line_multiple, Index element_bytes, Where where) {
  Index room = INT64_MAX / element_bytes;
  for (int n = 0; n < Rank; ++n) {
    const Index extent = extents[nth_fastest(layout, Rank, n)], padding = n == 0 ? line_multiple - 1 : 0;
    if (extent < 0) throw ShapeError("the shape " + to_string(extents) + " has a negative extent", where);
    if (extent > room - padding)
      throw ShapeError("the size of an array of " + to_string(extents) + " overflows", where);
    if (extent > 0) room /= extent + padding;
  }
}

// Calls `visit(position)` for each position of a shape, in the layout's order.
template <int Rank, class Visit>
void for_each_position(const Shape<Rank>& extents, Layout layout, Visit visit) {
  Shape<Rank> position{};
  for (Index left = extents.size(); left > 0; --left) {
    visit(position);
    for (int n = 0; n < Rank; ++n) {
      const int d = nth_fastest(layout, Rank, n);
      if (++position[d] < extents[d]) break;
      position[d] = 0;
    }
  }
}

// The position of the `n`th element in the layout's order.
template <int Rank>
CUVET_BOTH constexpr Shape<Rank> nth_position(const Shape<Rank>& extents, Layout layout, Index n) {
  Shape<Rank> position{};
  for (int k = 0; k < Rank; ++k) {
    const int d = nth_fastest(layout, Rank, k);
    position[d] = k + 1 < Rank ? n % extents[d] : n;
    if (k + 1 < Rank) n /= extents[d];
  }
  return position;
}

}  // namespace detail
}  // namespace cuvet

template <int Rank>
struct std::tuple_size<cuvet::Shape<Rank>> : std::integral_constant<std::size_t, Rank> {};

template <std::size_t kDimension, int Rank>
struct std::tuple_element<kDimension, cuvet::Shape<Rank>> {
  using type = cuvet::Index;
};
