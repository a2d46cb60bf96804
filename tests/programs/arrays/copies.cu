// Copies between all kinds of memory, layouts, sub-views and containers.
#include <numeric>

#include "support.h"

using cuvet::Memory;

// Twelve bytes, which no pitch of a power of two is a multiple of.
struct Cell {
  int id, twice, thrice;
  bool operator==(const Cell& other) const { return id == other.id && twice == other.twice && thrice == other.thrice; }
};

template <int Rank, Memory kMemory, Layout kLayout>
struct Side {
  // A box of `extents` in a numbered array; each margin is often absent, so that dimensions merge.
  Side(const cuvet::Shape<Rank>& extents, int first_id) {
    cuvet::Shape<Rank> whole = extents;
    for (int d = 0; d < Rank; ++d) whole[d] += (first[d] = below(2) * below(3)) + below(2) * below(3);
    array = cuvet::Array<Cell, Rank, kMemory, kLayout>(whole);
    before = cuvet::HostArray<Cell, Rank, kLayout>(whole);
    for (Cell& cell : before) ++first_id, cell = {first_id, 2 * first_id, 3 * first_id};
    cuvet::copy(before, array);
    box = {array.address(first), extents, array.strides()};
  }

  cuvet::Shape<Rank> first;
  cuvet::Array<Cell, Rank, kMemory, kLayout> array;
  cuvet::HostArray<Cell, Rank, kLayout> before;
  typename decltype(array)::view_type box;
};

template <int Rank, Memory kFromMemory, Layout kFromLayout, Memory kToMemory, Layout kToLayout>
void copy_boxes(cudaStream_t stream) {
  for (int round = 0; round < 12; ++round) {
    cuvet::Shape<Rank> extents;
    for (int d = 0; d < Rank; ++d) extents[d] = round == 0 && d == 0 ? 0 : below(12) == 0 ? 32 : 1 + below(5);
    const Side<Rank, kFromMemory, kFromLayout> from(extents, 0);
    const Side<Rank, kToMemory, kToLayout> to(extents, 1 << 20);
    if constexpr (Rank > 1) {
      if (round % 3 == 2) {  // plane by plane, across the contiguous dimension of one side or both
        for (Index i = 0; i < extents[1]; ++i) cuvet::copy(from.box.template slice<1>(i), to.box.template slice<1>(i));
      }
    }
    if (round % 3 == 0 || Rank == 1) cuvet::copy(from.box, to.box);
    if (round % 3 == 1) cuvet::copy(from.box, to.box, stream);
    cuvet::check(cudaStreamSynchronize(stream));
    const cuvet::HostArray<Cell, Rank, kToLayout> after(to.array.shape());
    cuvet::copy(to.array, after);
    cuvet::detail::for_each_position(after.shape(), kRows, [&](const cuvet::Shape<Rank>& at) {
      cuvet::Shape<Rank> inside, source;
      for (int d = 0; d < Rank; ++d) source[d] = (inside[d] = at[d] - to.first[d]) + from.first[d];
      expect(after(at) == (to.box.contains(inside) ? from.before(source) : to.before(at)), __PRETTY_FUNCTION__);
    });
  }
}

template <Memory kFrom, Memory kTo>
void copy_between(cudaStream_t stream) {
  copy_boxes<1, kFrom, kRows, kTo, kRows>(stream);
  copy_boxes<2, kFrom, kRows, kTo, kRows>(stream);
  copy_boxes<2, kFrom, kRows, kTo, kColumns>(stream);
  copy_boxes<2, kFrom, kColumns, kTo, kRows>(stream);
  copy_boxes<3, kFrom, kRows, kTo, kRows>(stream);
  copy_boxes<3, kFrom, kColumns, kTo, kColumns>(stream);
  copy_boxes<3, kFrom, kColumns, kTo, kRows>(stream);
}

void copy_containers() {
  const cuvet::DeviceArray<int, 2, kColumns> matrix(2, 3);
  const int plain[2][3] = {{1, 2, 3}, {4, 5, 6}};
  cuvet::copy(plain, matrix);
  expect(matrix.get({1, 0}) == 4);
  matrix.set({0, 2}, 30);
  std::vector<std::vector<int>> nested(2, std::vector<int>(3));
  cuvet::copy(matrix, nested);
  expect(nested == std::vector<std::vector<int>>{{1, 2, 30}, {4, 5, 6}});
  int* swapped[] = {nested[1].data(), nested[0].data()};
  cuvet::copy(cuvet::rows(swapped, 3), matrix);
  std::array<std::array<int, 3>, 2> fixed;
  cuvet::copy(matrix, fixed);
  expect(fixed[0][0] == 4 && fixed[1][2] == 30);
  cuvet::copy(plain, cuvet::rows(swapped, 2, 3));
  expect(nested[1][2] == 3 && nested[0][0] == 4);
  std::vector<int> line(2);
  cuvet::copy(matrix.column(2), line);
  expect(line == std::vector<int>{6, 30});
  const cuvet::DeviceArray<int, 3> cube(2, 2, 3);
  cuvet::copy(std::vector<std::vector<std::vector<int>>>{nested, {{7, 8, 9}, {0, 0, 1}}}, cube);
  cuvet::copy(cube.sub({1, 2}, {0, 2}, {1, 2}).slice<0>(0).column(0), line);
  expect(line == std::vector<int>{8, 0});
  cuvet::copy(std::vector<std::vector<int>>{}, cuvet::DeviceArray<int, 2>(0, 5));
}

void refuse_mistakes() {
  const cuvet::DeviceArray<int, 2> matrix(2, 3);
  std::vector<std::vector<int>> ragged = {{1, 2, 3}, {4, 5}};
  int tall[3][2] = {};
  expect_throw("3 x 2 elements to 2 x 3", [&] { cuvet::copy(tall, matrix); });
  expect_throw("differ in length: 3 and 2", [&] { cuvet::copy(ragged, matrix); });
  expect_throw("differ in length", [&] { cuvet::copy(matrix, ragged); });
  expect(ragged[0][0] == 1);
  expect_throw("(2, 0) lies outside the shape 2 x 3", [&] { matrix.get({2, 0}); });
  expect_throw("sub-view", [&] { matrix.sub({0, 2}, {1, 4}); });
  expect_throw("slice", [&] { matrix.row(-1); });
  expect_throw("negative", [] { cuvet::HostArray<int>(-1); });
  expect_throw("overflows", [] { cuvet::DeviceArray<int, 2>(Index{1} << 31, Index{1} << 31); });
  expect_throw("overflows", [] { cuvet::HostArray<char, 3>(Index{1} << 32, Index{1} << 32, 1); });
}

void move_arrays() {
  cuvet::DeviceArray<double, 2> first(3, 5);
  const double* data = first.data();
  expect(first.stride(0) == 16 && cuvet::DeviceArray<Cell, 2>(2, 33).stride(0) == 64);
  cuvet::DeviceArray<double, 2> second = std::move(first);
  expect(first.size() == 0 && first.data() == nullptr && second.data() == data);
  second = cuvet::DeviceArray<double, 2>(1, 1);
}

int main(int argc, char**) {
  if (argc > 1) {
    const cuvet::DeviceArray<char> survivor(16);
    expect_throw<cuvet::CudaError>("out of memory", [] { cuvet::DeviceArray<char>(Index{1} << 50); });
    expect(cudaGetLastError() == cudaSuccess);
    return std::puts("ok"), 0;
  }
  cudaStream_t stream;
  cuvet::check(cudaStreamCreate(&stream));
  copy_between<Memory::heap, Memory::pinned>(stream);
  copy_between<Memory::pinned, Memory::device>(stream);
  copy_between<Memory::device, Memory::heap>(stream);
  copy_between<Memory::device, Memory::device>(stream);
  copy_between<Memory::heap, Memory::managed>(stream);
  copy_between<Memory::managed, Memory::device>(stream);
  cuvet::check(cudaStreamDestroy(stream));
  copy_containers();
  refuse_mistakes();
  move_arrays();
  std::puts("ok");
}
