// A view is a pointer with a shape and strides. It owns nothing, and kernels take it by value.
//
// Its type says where the memory lies, and its elements can be reached only from code that runs there.
#pragma once

#include "index_check.h"

namespace cuvet {

enum class Space { host, device, managed };

template <class T, int Rank, Space kSpace, Layout kLayout>
class View;

namespace detail {

template <class T, int Rank, Layout kLayout>
class ViewGeometry {
 public:
  CUVET_BOTH T* data() const { return data_; }
  CUVET_BOTH const Shape<Rank>& shape() const { return shape_; }
  CUVET_BOTH Index extent(int dimension) const { return shape_[dimension]; }
  CUVET_BOTH Index size() const { return shape_.size(); }
  CUVET_BOTH Index stride(int dimension) const {
    return kLayout != Layout::strided && dimension == nth_fastest(kLayout, Rank, 0) ? 1 : strides_[dimension];
  }
  CUVET_BOTH const Shape<Rank>& strides() const { return strides_; }

  CUVET_BOTH bool contains(const Shape<Rank>& position) const {
    bool inside = true;
    for (int d = 0; d < Rank; ++d)
      inside &= static_cast<std::uint64_t>(position[d]) < static_cast<std::uint64_t>(shape_[d]);
    return inside;
  }
  template <class... Indices>
  CUVET_BOTH bool contains(Indices... indices) const {
    return contains(position_of(indices...));
  }

  CUVET_BOTH T* address(const Shape<Rank>& position) const {
    Index offset = 0;
    for (int d = 0; d < Rank; ++d) offset += position[d] * stride(d);
    return data_ + offset;
  }

 protected:
  template <class... Indices>
  CUVET_BOTH static Shape<Rank> position_of(Indices... indices) {
    static_assert(sizeof...(Indices) == Rank, "cuvet: give one index for each dimension");
    return cuvet::shape(indices...);
  }
  CUVET_BOTH static Shape<Rank> position_of(Shape<Rank> position) { return position; }

  CUVET_BOTH __forceinline__ T& element(const Shape<Rank>& position) const {
    for (int d = 0; d < Rank; ++d) mark_index(d, position[d], shape_[d]);
    return *address(position);
  }

  T* data_ = nullptr;
  Shape<Rank> shape_{}, strides_{};
};

// The compiler's message for a call from the wrong side quotes these names.
template <class T, int Rank, Layout kLayout>
struct DeviceMemory_on_the_host_use_get_set_or_copy : ViewGeometry<T, Rank, kLayout> {
  template <class... Indices>
  __device__ __forceinline__ T& operator()(Indices... indices) const {
#ifndef __CUDACC__
    static_assert(kNever<T>, "cuvet: host code cannot reach device memory; use get, set or copy");
#endif
    return this->element(this->position_of(indices...));
  }
};

template <class T, int Rank, Layout kLayout>
struct HostMemory_for_a_kernel_copy_it_to_a_DeviceArray : ViewGeometry<T, Rank, kLayout> {
  template <class... Indices>
  __host__ __forceinline__ T& operator()(Indices... indices) const {
    return this->element(this->position_of(indices...));
  }
};

template <class T, int Rank, Layout kLayout>
struct ManagedMemory : ViewGeometry<T, Rank, kLayout> {
  template <class... Indices>
  CUVET_BOTH __forceinline__ T& operator()(Indices... indices) const {
    return this->element(this->position_of(indices...));
  }
};

template <class T, int Rank, Space kSpace, Layout kLayout>
using Elements = std::conditional_t<
    kSpace == Space::device, DeviceMemory_on_the_host_use_get_set_or_copy<T, Rank, kLayout>,
    std::conditional_t<kSpace == Space::host, HostMemory_for_a_kernel_copy_it_to_a_DeviceArray<T, Rank, kLayout>,
                       ManagedMemory<T, Rank, kLayout>>>;

// The layout that is left when a dimension is fixed.
CUVET_BOTH constexpr Layout layout_of_slice(Layout layout, int rank, int dimension) {
  if (layout == Layout::strided || dimension == nth_fastest(layout, rank, 0)) return Layout::strided;
  return rank == 2 ? Layout::row_major : layout;
}

}  // namespace detail

template <class T, int Rank, Space kSpace, Layout kLayout>
class View : public detail::Elements<T, Rank, kSpace, kLayout> {
  template <class U, Space kFromSpace, Layout kFromLayout>
  static constexpr bool kAccepts =
      std::is_convertible_v<U (*)[], T (*)[]> && (kFromSpace == kSpace || kFromSpace == Space::managed) &&
      (kFromLayout == kLayout || kLayout == Layout::strided || (Rank == 1 && kFromLayout != Layout::strided));

 public:
  using element_type = T;
  using value_type = std::remove_const_t<T>;
  static constexpr int rank = Rank;
  static constexpr Space space = kSpace;
  static constexpr Layout layout = kLayout;

  View() = default;
  // Over memory that something else owns, shared memory included. The contiguous dimension's stride must be 1.
  CUVET_BOTH View(T* data, const Shape<Rank>& extents, const Shape<Rank>& strides) {
    this->data_ = data;
    this->shape_ = extents;
    this->strides_ = strides;
  }
  CUVET_BOTH View(T* data, const Shape<Rank>& extents)
      : View(data, extents, detail::packed_strides(extents, kLayout)) {}

  // To const elements, to a strided layout, and from managed memory to either side.
  template <class U, Space kFromSpace, Layout kFromLayout,
            std::enable_if_t<kAccepts<U, kFromSpace, kFromLayout>, int> = 0>
  CUVET_BOTH View(const View<U, Rank, kFromSpace, kFromLayout>& other)
      : View(other.data(), other.shape(), other.strides()) {}

  // To cuda::std::mdspan with layout_stride, once <cuvet/mdspan.h> is included.
  template <class Mdspan, class = typename Mdspan::mapping_type>
  CUVET_BOTH operator Mdspan() const {
    return to_mdspan(*this);
  }

  CUVET_BOTH const View& view() const { return *this; }

  // A box: `a.sub({1, 3}, {0, 5})`.
  CUVET_BOTH View sub(Range first, Where where = Where::here()) const { return box<1>({first}, where); }
  CUVET_BOTH View sub(Range first, Range second, Where where = Where::here()) const {
    return box<2>({first, second}, where);
  }
  CUVET_BOTH View sub(Range first, Range second, Range third, Where where = Where::here()) const {
    return box<3>({first, second, third}, where);
  }

  // The view with one dimension fewer in which index `kDimension` is fixed.
  template <int kDimension>
  CUVET_BOTH auto slice(Index index, Where where = Where::here()) const {
    static_assert(Rank > 1 && kDimension >= 0 && kDimension < Rank, "cuvet: the view has no such dimension to fix");
    detail::require(index >= 0 && index < this->extent(kDimension), "the slice lies outside the view", where);
    Shape<Rank - 1> extents{}, strides{};
    for (int d = 0; d < Rank - 1; ++d) {
      extents[d] = this->extent(d + (d >= kDimension));
      strides[d] = this->stride(d + (d >= kDimension));
    }
    return View<T, Rank - 1, kSpace, detail::layout_of_slice(kLayout, Rank, kDimension)>(
        this->data() + index * this->stride(kDimension), extents, strides);
  }
  CUVET_BOTH auto row(Index index, Where where = Where::here()) const { return slice<0>(index, where); }
  CUVET_BOTH auto column(Index index, Where where = Where::here()) const { return slice<1>(index, where); }

  // One element, from the host, wherever it lies: `x.set({0}, 3)`, `a.get({i, j})`. Both wait for the default stream.
  value_type get(const Shape<Rank>& position, Where where = Where::here()) const {
    value_type value;
    transfer(&value, checked_address(position, where), where);
    return value;
  }
  void set(const Shape<Rank>& position, const value_type& value, Where where = Where::here()) const {
    static_assert(!std::is_const_v<T>, "cuvet: the view's elements are const");
    transfer(checked_address(position, where), &value, where);
  }

 private:
  template <int kCount>
  CUVET_BOTH View box(const Range (&ranges)[kCount], Where where) const {
    static_assert(kCount == Rank, "cuvet: give one range for each dimension");
    Shape<Rank> first{}, extents{};
    for (int d = 0; d < Rank; ++d) {
      detail::require(0 <= ranges[d].first && ranges[d].first <= ranges[d].last && ranges[d].last <= this->extent(d),
                      "the sub-view lies outside the view", where);
      first[d] = ranges[d].first;
      extents[d] = ranges[d].last - ranges[d].first;
    }
    return View(extents.size() == 0 ? this->data() : this->address(first), extents, this->strides());
  }

  T* checked_address(const Shape<Rank>& position, Where where) const {
    if (this->contains(position)) return this->address(position);
    std::string text = std::to_string(position[0]);
    for (int d = 1; d < Rank; ++d) text += ", " + std::to_string(position[d]);
    throw ShapeError("(" + text + ") lies outside the shape " + to_string(this->shape()), where);
  }

  static void transfer(value_type* to, const value_type* from, Where where) {
    if constexpr (kSpace == Space::host) {
      *to = *from;
    } else {
      check(cudaMemcpyAsync(to, from, sizeof(T), cudaMemcpyDefault), "copying an element", where);
      check(cudaStreamSynchronize(nullptr), "copying an element", where);
    }
  }
};

template <class T, int Rank = 1, Layout kLayout = Layout::row_major>
using HostView = View<T, Rank, Space::host, kLayout>;
template <class T, int Rank = 1, Layout kLayout = Layout::row_major>
using DeviceView = View<T, Rank, Space::device, kLayout>;
template <class T, int Rank = 1, Layout kLayout = Layout::row_major>
using ManagedView = View<T, Rank, Space::managed, kLayout>;

// The same memory with the indices in reverse order.
template <class T, int Rank, Space kSpace, Layout kLayout>
CUVET_BOTH auto transposed(const View<T, Rank, kSpace, kLayout>& view) {
  constexpr Layout opposite = kLayout == Layout::row_major ? Layout::column_major : Layout::row_major;
  Shape<Rank> extents{}, strides{};
  for (int d = 0; d < Rank; ++d) {
    extents[d] = view.extent(Rank - 1 - d);
    strides[d] = view.stride(Rank - 1 - d);
  }
  return View<T, Rank, kSpace, (Rank == 1 || kLayout == Layout::strided) ? kLayout : opposite>(view.data(), extents,
                                                                                               strides);
}

// An operand of BLAS whose elements count as conjugated.
template <class ViewType>
struct Conjugated {
  ViewType view;
};

template <class T, int Rank, Space kSpace, Layout kLayout>
CUVET_BOTH auto adjoint(const View<T, Rank, kSpace, kLayout>& view) {
  return Conjugated<decltype(transposed(view))>{transposed(view)};
}

}  // namespace cuvet
