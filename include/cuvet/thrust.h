// Thrust iterators over a view's elements, in the order of memory and without its padding:
// `thrust::sort(cuvet::begin(a), cuvet::end(a))`. Thrust runs where the memory lies.
#pragma once

#include <thrust/device_ptr.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/permutation_iterator.h>
#include <thrust/iterator/transform_iterator.h>

#include "view.h"

namespace cuvet {
namespace detail {

template <class ViewType>
struct OffsetOfNth {
  ViewType view;
  CUVET_BOTH Index operator()(Index n) const {
    return view.address(nth_position(view.shape(), ViewType::layout, n)) - view.data();
  }
};

}  // namespace detail

template <class T, int Rank, Space kSpace, Layout kLayout>
auto begin(const View<T, Rank, kSpace, kLayout>& view) {
  const std::conditional_t<kSpace == Space::host, T*, thrust::device_ptr<T>> first(view.data());
  if constexpr (Rank == 1 && kLayout != Layout::strided) {
    return first;
  } else {
    const detail::OffsetOfNth<View<T, Rank, kSpace, kLayout>> offset{view};
    return thrust::make_permutation_iterator(
        first, thrust::make_transform_iterator(thrust::counting_iterator<Index>(0), offset));
  }
}

template <class T, int Rank, Space kSpace, Layout kLayout>
auto end(const View<T, Rank, kSpace, kLayout>& view) {
  return cuvet::begin(view) + view.size();
}

}  // namespace cuvet
