// `a(0) = 3` would not compile here: host code sets an element of device memory with a call.
#include <cuvet/arrays.h>
#include <cuvet/blas.h>

#include <cstdio>

int main() {
  float values[3] = {1, 2, 3};
  cuvet::DeviceArray<float> a(3);
  cuvet::copy(values, a);
  a.set({0}, 3);
  cuvet::Blas().scal(2, a);
  cuvet::copy(a, values);
  std::printf("%g %g %g\n", values[0], values[1], values[2]);
}
