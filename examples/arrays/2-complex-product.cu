// The padded leading dimension, the sizes and the transposition flags all come from the arrays.
#include <cuvet/arrays.h>
#include <cuvet/blas.h>

#include <cstdio>

int main() {
  const cuComplex rotation[2][2] = {{{0, 1}, {0, 0}}, {{0, 0}, {0, 1}}};
  cuvet::DeviceArray<cuComplex, 2> a(2, 2), square(2, 2);
  cuvet::copy(rotation, a);
  cuvet::Blas().gemm(1, a, a, 0, square);
  std::printf("i * i = %g\n", square.get({0, 0}).x);
}
