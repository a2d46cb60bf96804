// Views as cuda::std::mdspan, which does not know where its memory lies.
#pragma once

#include <cuda/std/mdspan>

#include "view.h"

namespace cuvet {

template <class T, int Rank>
using Mdspan = cuda::std::mdspan<T, cuda::std::dextents<Index, Rank>, cuda::std::layout_stride>;

template <class T, int Rank, Space kSpace, Layout kLayout>
CUVET_BOTH Mdspan<T, Rank> to_mdspan(const View<T, Rank, kSpace, kLayout>& view) {
  cuda::std::array<Index, Rank> extents{}, strides{};
  for (int d = 0; d < Rank; ++d) {
    extents[d] = view.extent(d);
    strides[d] = view.stride(d);
  }
  return {view.data(), typename Mdspan<T, Rank>::mapping_type(cuda::std::dextents<Index, Rank>(extents), strides)};
}

}  // namespace cuvet
