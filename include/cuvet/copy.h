// One `copy(from, to)` for arrays, views, C arrays, standard containers and nested rows.
#pragma once

#include <array>
#include <iterator>
#include <vector>

#include "transfer.h"

namespace cuvet {

// Separately allocated rows in host memory, each of `width` elements.
template <class T>
struct Rows {
  T* const* pointers;
  Index count, width;
};

template <class T>
Rows<T> rows(T* const* pointers, Index count, Index width) {
  return {pointers, count, width};
}

// From a C array or a container of pointers.
template <class Pointers>
auto rows(const Pointers& pointers, Index width) {
  return rows(std::data(pointers), static_cast<Index>(std::size(pointers)), width);
}

namespace detail {

// What a type holds, through every level of C array, std::array and std::vector.
template <class T>
struct Nesting {
  using Element = T;
  static constexpr int rank = 0;
  static constexpr bool is_fixed = true, is_contiguous = true;
};

template <class Item, bool kIsFixed, std::size_t kSize>
struct NestingOf {
  using Inner = Nesting<std::remove_const_t<Item>>;
  using Element = typename Inner::Element;
  static constexpr int rank = Inner::rank + 1;
  static constexpr bool is_fixed = kIsFixed && Inner::is_fixed, is_contiguous = Inner::is_fixed;
  static constexpr Index fixed_size = kSize;
};

template <class T, std::size_t N>
struct Nesting<T[N]> : NestingOf<T, true, N> {};
template <class T, std::size_t N>
struct Nesting<std::array<T, N>> : NestingOf<T, true, N> {};
template <class T, class Allocator>
struct Nesting<std::vector<T, Allocator>> : NestingOf<T, false, 0> {};

template <class Container>
using NestingIn = Nesting<std::remove_cv_t<Container>>;

template <class Level, int Rank>
void measure_fixed(Shape<Rank>& extents) {
  if constexpr (Level::rank > 0) {
    extents[Rank - Level::rank] = Level::fixed_size;
    measure_fixed<typename Level::Inner>(extents);
  }
}

// Takes the extents from the first item of each level.
template <class Container, int Rank>
void measure(const Container& container, Shape<Rank>& extents) {
  using Level = NestingIn<Container>;
  extents[Rank - Level::rank] = std::size(container);
  if constexpr (Level::is_contiguous) {
    measure_fixed<typename Level::Inner>(extents);
  } else if (std::size(container) > 0) {
    measure(*std::begin(container), extents);
  }
}

// Calls `visit(line, view)` for each innermost line of a container and the matching line of `whole`.
template <class Container, class Whole, class Visit>
void for_each_line(Container& container, const Whole& whole, Visit visit, Where where) {
  if (static_cast<Index>(std::size(container)) != whole.extent(0)) {
    throw ShapeError("the rows differ in length: " + std::to_string(whole.extent(0)) + " and " +
                         std::to_string(std::size(container)),
                     where);
  }
  if constexpr (Whole::rank == 1) {
    visit(std::data(container), whole);
  } else {
    for (Index i = 0; i < whole.extent(0); ++i) for_each_line(container[i], whole.row(i), visit, where);
  }
}

template <class T, class Whole, class Visit>
void for_each_line(const Rows<T>& lines, const Whole& whole, Visit visit, Where) {
  for (Index i = 0; i < lines.count; ++i) visit(lines.pointers[i], whole.row(i));
}

// Rows that do not lie in one block, and so have no view.
template <class Source, class T, int Rank>
struct Scattered {
  using element_type = T;
  using value_type = std::remove_const_t<T>;
  static constexpr int rank = Rank;

  Source source;
  Shape<Rank> extents;
  const Shape<Rank>& shape() const { return extents; }
};

template <class Side, class = void>
inline constexpr bool kIsView = false;
template <class Side>
inline constexpr bool kIsView<Side, std::void_t<decltype(Side::space), decltype(Side::layout)>> = true;

template <class Side>
inline constexpr bool kIsRows = false;
template <class T>
inline constexpr bool kIsRows<Rows<T>> = true;

template <class Side>
auto side_of_copy(Side& side) {
  using Level = NestingIn<Side>;
  if constexpr (kIsView<Side>) {
    return side.view();
  } else if constexpr (kIsRows<std::remove_const_t<Side>>) {
    using T = std::remove_reference_t<decltype(**side.pointers)>;
    return Scattered<const Side, T, 2>{side, shape(side.count, side.width)};
  } else {
    static_assert(Level::rank > 0, "cuvet: this has no shape to copy by; wrap a pointer in a HostView or a DeviceView");
    using T = std::conditional_t<std::is_const_v<Side>, const typename Level::Element, typename Level::Element>;
    Shape<Level::rank> extents{};
    measure(side, extents);
    if constexpr (Level::is_contiguous) {
      return HostView<T, Level::rank>(reinterpret_cast<T*>(std::data(side)), extents);
    } else {
      return Scattered<Side&, T, Level::rank>{side, extents};
    }
  }
}

template <class From, class To>
void copy_sides(const From& from, const To& to, const Ordering& order) {
  using T = typename To::value_type;
  if constexpr (!kIsView<From>) {
    const HostArray<T, From::rank> gathered(from.shape(), order.where);
    const auto gather = [](const T* line, const auto& view) { std::copy_n(line, view.size(), view.data()); };
    order.catch_up();
    for_each_line(from.source, gathered.view(), gather, order.where);
    copy_sides(gathered.view(), to, order);
    order.catch_up();
  } else if constexpr (!kIsView<To>) {
    const HostArray<T, To::rank> gathered(to.shape(), order.where);
    const auto scatter = [](T* line, const auto& view) { std::copy_n(view.data(), view.size(), line); };
    for_each_line(to.source, gathered.view(), [](T*, const auto&) {}, order.where);  // refuses ragged rows untouched
    copy_view(from, gathered.view(), order);
    order.catch_up();
    for_each_line(to.source, gathered.view(), scatter, order.where);
  } else {
    copy_view(from, to, order);
  }
}

template <class From, class To>
void check_and_copy(const From& from, const To& to, const Ordering& order) {
  using FromValue = typename From::value_type;
  using ToValue = typename To::value_type;
  if constexpr (std::is_pointer_v<FromValue> != std::is_pointer_v<ToValue>) {
    static_assert(kNever<To>, "cuvet: an array of row pointers is not a matrix; pass cuvet::rows(pointers, width)");
  } else if constexpr (!std::is_same_v<FromValue, ToValue>) {
    static_assert(kNever<To>, "cuvet: copy needs the same element type on both sides");
  } else if constexpr (From::rank != To::rank) {
    static_assert(kNever<To>, "cuvet: copy needs the same number of dimensions on both sides");
  } else if constexpr (std::is_const_v<typename To::element_type>) {
    static_assert(kNever<To>, "cuvet: the destination of copy is const");
  } else {
    // Nested vectors without a row cannot tell their width.
    if ((!kIsView<From> || !kIsView<To>) && from.shape()[0] == 0 && to.shape()[0] == 0) return;
    if (from.shape() != to.shape())
      throw ShapeError("cannot copy " + to_string(from.shape()) + " elements to " + to_string(to.shape()), order.where);
    copy_sides(from, to, order);
  }
}

}  // namespace detail

// Follows earlier work in the default stream. When it returns, the host may use its side.
template <class From, class To>
void copy(const From& from, To&& to, Where where = Where::here()) {
  detail::check_and_copy(detail::side_of_copy(from), detail::side_of_copy(to), {nullptr, false, where});
}

// Queued in a stream, as cudaMemcpyAsync is. Where the host must gather or rearrange, it waits for the stream.
template <class From, class To>
void copy(const From& from, To&& to, cudaStream_t stream, Where where = Where::here()) {
  detail::check_and_copy(detail::side_of_copy(from), detail::side_of_copy(to), {stream, true, where});
}

}  // namespace cuvet
