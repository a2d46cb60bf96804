// Separate rows are gathered. An array of row pointers compiles only as cuvet::rows(pointers, width).
#include <cuvet/arrays.h>

#include <cstdio>

int main() {
  const std::vector<std::vector<float>> rows(16, std::vector<float>(16, 7));
  cuvet::DeviceArray<float, 2> a(16, 16);
  cuvet::copy(rows, a);
  std::printf("%g\n", a.get({15, 15}));
}
