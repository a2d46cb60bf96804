// A HostArray is indexed like a matrix and lies on the heap, whatever its size.
#include <cuvet/arrays.h>
#include <cstdio>

__global__ void number(cuvet::DeviceView<float, 2> cells) {
  const auto [row, column] = cuvet::position(cells);
  if (cells.contains(row, column)) cells(row, column) = row + column;
}

int main() {
  cuvet::HostArray<float, 2> matrix(4096, 65536);
  cuvet::DeviceArray<float, 2> cells(matrix.shape());
  cuvet::launch(cuvet::over(cells), number, cells);
  cuvet::copy(cells, matrix);
  std::printf("%g\n", matrix(1, 2));
}
