// An array owns its memory and is a view of it, so it goes wherever a view does. It moves, and does not copy.
//
// Elements start out uninitialized. Each line of a two- or three-dimensional device array is padded to a multiple of
// 128 bytes; all other arrays are contiguous.
#pragma once

#include <new>
#include <numeric>
#include <utility>

#include "view.h"

namespace cuvet {

enum class Memory { heap, pinned, device, managed };

namespace detail {

constexpr Space space_of(Memory memory) {
  return memory == Memory::device ? Space::device : memory == Memory::managed ? Space::managed : Space::host;
}

inline void* allocate(Memory memory, std::size_t size_bytes, std::size_t alignment, Where where) {
  if (size_bytes == 0) return nullptr;
  if (memory == Memory::heap) return ::operator new(size_bytes, std::align_val_t{alignment});
  void* data = nullptr;
  const cudaError_t status = memory == Memory::device   ? cudaMalloc(&data, size_bytes)
                             : memory == Memory::pinned ? cudaMallocHost(&data, size_bytes)
                                                        : cudaMallocManaged(&data, size_bytes);
  if (status != cudaSuccess) check(status, ("allocating " + std::to_string(size_bytes) + " bytes").c_str(), where);
  return data;
}

// A failure here is that of earlier work, which the next checked call returns as well.
inline void release(Memory memory, void* data, std::size_t alignment) noexcept {
  if (data == nullptr) return;
  if (memory == Memory::heap) return ::operator delete(data, std::align_val_t{alignment});
  memory == Memory::pinned ? cudaFreeHost(data) : cudaFree(data);
}

}  // namespace detail

template <class T, int Rank, Memory kMemory, Layout kLayout>
class Array : public View<T, Rank, detail::space_of(kMemory), kLayout> {
  static_assert(std::is_trivially_copyable_v<T> && !std::is_const_v<T>,
                "cuvet: an array's elements must be trivially copyable, and not const");
  static_assert(kLayout != Layout::strided, "cuvet: an array is row-major or column-major");

 public:
  using view_type = View<T, Rank, detail::space_of(kMemory), kLayout>;

  Array() : Array(Shape<Rank>{}) {}
  explicit Array(const Shape<Rank>& extents, Where where = Where::here()) : view_type(allocate(extents, where)) {}
  explicit Array(Index size, Where where = Where::here()) : Array(with_extents(size), where) {}
  Array(Index rows, Index columns, Where where = Where::here()) : Array(with_extents(rows, columns), where) {}
  Array(Index first, Index second, Index third, Where where = Where::here())
      : Array(with_extents(first, second, third), where) {}

  Array(const Array&) = delete;  // use cuvet::copy, or pass a view
  Array(Array&& other) noexcept : view_type(std::exchange<view_type>(other, {})) {}
  Array& operator=(Array other) noexcept {
    std::swap<view_type>(*this, other);
    return *this;
  }
  ~Array() { detail::release(kMemory, this->data(), alignof(T)); }

  // The elements in the order of memory, for arrays that the host can reach.
  T* begin() const {
    static_assert(kMemory != Memory::device,
                  "cuvet: host code cannot reach device memory; use cuvet::begin of <cuvet/thrust.h>");
    return this->data();
  }
  T* end() const { return begin() + this->size(); }

 private:
  template <class... Extents>
  static Shape<Rank> with_extents(Extents... extents) {
    static_assert(sizeof...(Extents) == Rank, "cuvet: give one extent for each dimension");
    return cuvet::shape(extents...);
  }

  static view_type allocate(const Shape<Rank>& extents, Where where) {
    constexpr Index line_multiple = kMemory == Memory::device && Rank > 1 ? 128 / std::gcd(128, sizeof(T)) : 1;
    detail::check_extents(extents, kLayout, line_multiple, sizeof(T), where);
    const Shape<Rank> strides = detail::packed_strides(extents, kLayout, line_multiple);
    const int slowest = detail::nth_fastest(kLayout, Rank, Rank - 1);
    const Index count = extents.size() == 0 ? 0 : extents[slowest] * strides[slowest];
    return {static_cast<T*>(detail::allocate(kMemory, count * sizeof(T), alignof(T), where)), extents, strides};
  }
};

template <class T, int Rank = 1, Layout kLayout = Layout::row_major>
using HostArray = Array<T, Rank, Memory::heap, kLayout>;
template <class T, int Rank = 1, Layout kLayout = Layout::row_major>
using PinnedArray = Array<T, Rank, Memory::pinned, kLayout>;
template <class T, int Rank = 1, Layout kLayout = Layout::row_major>
using DeviceArray = Array<T, Rank, Memory::device, kLayout>;
template <class T, int Rank = 1, Layout kLayout = Layout::row_major>
using ManagedArray = Array<T, Rank, Memory::managed, kLayout>;

}  // namespace cuvet
