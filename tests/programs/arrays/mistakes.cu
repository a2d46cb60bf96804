// Each marked line must not compile, and the compiler's message must hold the words after "error:".
// Without MISTAKE, the lines beside them show the right way, and compile. nvcc finds a call to the wrong side only in
// a file without other errors, hence the three rounds.
#include <cuvet/arrays.h>
#include <cuvet/blas.h>

using namespace cuvet;

#ifdef __CUDACC__
__global__ void takes_host_view(HostView<float> x) {
#if MISTAKE == 3
  x(0) = 1;  // error: HostMemory_for_a_kernel_copy_it_to_a_DeviceArray
#endif
}

__global__ void takes_device_view(DeviceView<float> x) { x(0) = 1; }
#endif

void use(const Blas& blas, float* pointer) {
  DeviceArray<float> x(4);
  DeviceArray<float, 2> a(4, 4);
  DeviceArray<double> wide(4);
  DeviceArray<int> integers(4);
  HostArray<float> host(4);
  HostArray<float, 2> host_matrix(4, 4);
  float* row_pointers[4] = {};
  const std::vector<float> constant(4);
#if MISTAKE == 1
  x(0) = 1;  // error: DeviceMemory_on_the_host_use_get_set_or_copy
#elif MISTAKE == 2
  copy(wide, x);                                    // error: the same element type on both sides
  copy(row_pointers, a);                            // error: an array of row pointers is not a matrix
  copy(pointer, x);                                 // error: has no shape to copy by
  copy(host, a);                                    // error: the same number of dimensions
  copy(x, constant);                                // error: the destination of copy is const
  host_matrix(1) = 0;                               // error: one index for each dimension
  host(0.5) = 0;                                    // error: indices are integers
  DeviceArray<float, 2> flat(16);                   // error: one extent for each dimension
  a.sub({1, 2});                                    // error: one range for each dimension
  x.begin();                                        // error: host code cannot reach device memory
  HostArray<std::string> texts;                     // error: trivially copyable
  blas.axpy(1, wide, x);                            // error: must have the same element type
  blas.scal(2, host);                               // error: BLAS cannot reach host memory
  blas.scal(2, a);                                  // error: wrong number of dimensions
  blas.scal(2, integers);                           // error: float, double and their complex types
  blas.scal(2, DeviceView<const float>(x));         // error: cannot be const
  DeviceArray<float> second = x;                    // error: deleted function
  DeviceView<float> misplaced = host;               // error: conversion
  DeviceView<float, 2, Layout::column_major> t = a;  // error: conversion
  launch(over(x), takes_host_view, host);           // error: a kernel cannot reach host memory
#else
  x.set({0}, 1);
  copy(rows(row_pointers, 4), a);
  copy(HostView<float>(pointer, shape(4)), x);
  copy(constant, a.row(0));
  host_matrix(1, 0) = host(0);
  blas.scal(2, x);
  DeviceView<const float, 2, Layout::column_major> t = transposed(a);
  blas.gemv(1, t, x, 0, a.row(0));
  launch(over(x), takes_device_view, x);
#endif
}
