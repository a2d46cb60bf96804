// Views in kernels: launches, BLAS by a thread, a warp and a block, mdspan and Thrust. An argument names a mistake.
#include <cuvet/kernel_blas.h>
#include <cuvet/mdspan.h>
#include <cuvet/thrust.h>
#include <thrust/copy.h>

#include <cuda/std/complex>

#include "support.h"

namespace cg = cooperative_groups;

template <class View>
__global__ void count_visits(View visits) {
  const auto at = cuvet::position(visits);
  if (visits.contains(at)) atomicAdd(&visits(at), 1);
}

template <Layout kLayout, int Rank>
void expect_covered(cuvet::Shape<Rank> extents) {
  const cuvet::ManagedArray<int, Rank, kLayout> visits(extents);
  std::fill(visits.begin(), visits.end(), 0);
  cuvet::launch(cuvet::over(visits), count_visits<cuvet::DeviceView<int, Rank, kLayout>>, visits);
  cuvet::check(cudaDeviceSynchronize());
  expect(std::count(visits.begin(), visits.end(), 1) == visits.size());
}

struct Number {
  cuvet::Mdspan<int, 2> span;
  __device__ void operator()(Index i, Index j) const { span(i, j) = 10 * i + j; }
};

void test_launches() {
  for (int round = 0; round < 8; ++round) {
    expect_covered<kRows>(cuvet::shape(below(600)));
    expect_covered<kRows>(cuvet::shape(below(40), below(300)));
    expect_covered<kColumns>(cuvet::shape(below(40), 1 + below(5), below(20)));
  }
  expect_covered<kRows>(cuvet::shape(8 * 65535 + 1, 17));  // more blocks than a grid has rows
  const cuvet::DeviceArray<int, 2> matrix(3, 4);
  cuvet::for_each_index(cuvet::over(matrix), Number{matrix});
  const cuvet::DeviceArray<int> line(4);
  const auto corner = matrix.sub({1, 3}, {2, 4});
  thrust::copy(cuvet::begin(corner), cuvet::end(corner), cuvet::begin(line));
  std::array<int, 4> copied;
  cuvet::copy(line, copied);
  expect(copied == std::array<int, 4>{12, 13, 22, 23});
}

enum Sharers { kThread, kWarp, kBlock };

template <Sharers kSharers>
__device__ auto group_of() {
  if constexpr (kSharers == kThread) {
    return cg::this_thread();
  } else if constexpr (kSharers == kWarp) {
    return cg::tiled_partition<32>(cg::this_thread_block());
  } else {
    return cg::this_thread_block();
  }
}

template <Sharers kSharers, class T, class A, class B, class C>
__global__ void multiply(T alpha, A a, B b, T beta, C c) {
  cuvet::blas::gemm(group_of<kSharers>(), alpha, a, b, beta, c);  // GEMM
}

// The columns of `work` become x, 2 alpha x, A x + beta (what was there), and the sums that the last thread was given.
template <Sharers kSharers, class T, class A>
__global__ void chain(T alpha, A a, cuvet::DeviceView<T, 2> work, T beta, cuvet::detail::RealOf<T>* length) {
  const auto group = group_of<kSharers>();
  const auto x = work.column(0), y = work.column(1);
  if (group.thread_rank() == 0) x(0) = alpha;
  cuvet::blas::copy(group, x, y);
  cuvet::blas::scal(group, alpha, y);
  cuvet::blas::axpy(group, alpha, x, y);
  cuvet::blas::gemv(group, 1, a, x, beta, work.column(2));
  const T product = cuvet::blas::dot(group, adjoint(x), y);
  const auto norm = cuvet::blas::nrm2(group, x);
  if (group.thread_rank() + 1 == group.size()) work(0, 3) = product, *length = norm;
}

template <Sharers kSharers, class T, Layout kA, Layout kB, Layout kC>
void test_blas() {
  for (int round = 0; round < 6; ++round) {
    const Index m = 1 + below(45), n = 1 + below(45), k = round == 0 ? 0 : below(45);
    const unsigned blocks[] = {64, 70, 256, 33, 96, 5}, threads = kSharers == kThread ? 1 : kSharers == kWarp ? 32 : blocks[round];
    const T alpha = random_number<T>(), beta = round == 1 ? T{} : random_number<T>();
    const Matrix<T, kA> a(m, k), square(m, m);
    const Matrix<T, kB> b(n, k);
    const Matrix<T, kC> c(m, n);
    const Dense before = dense(c);
    multiply<kSharers><<<1, threads>>>(alpha, a.view(), adjoint(b), beta, c.view());
    expect(dense(c) == dense(a) * dense(adjoint(b)) * exact(alpha) + before * exact(beta), __PRETTY_FUNCTION__);

    const Matrix<T, kRows> work(m, 4);
    const cuvet::DeviceArray<cuvet::detail::RealOf<T>> length(1);
    const Dense kept = dense(work.column(2));
    chain<kSharers><<<1, threads>>>(alpha, square.view(), work.view(), beta, length.data());
    const Dense x = dense(work.column(0)), y = dense(work.column(1));
    expect(x(0, 0) == exact(alpha) && y == x * (2.0 * exact(alpha)));
    expect(dense(work.column(2)) == dense(square) * x + kept * exact(beta));
    expect(exact(work.get({0, 3})) == (dense(adjoint(work.column(0))).transposed() * y)(0, 0));
    expect(std::abs(length.get({0}) - x.length()) < 1e-4);
  }
}

__global__ void length_of(cuvet::DeviceView<float> x) { x(0) = cuvet::blas::nrm2(cg::this_thread(), x); }

void test_extreme_lengths() {
  const cuvet::DeviceArray<float> x(2);
  for (const float unit : {0x1p100f, 0x1p-140f}) {
    cuvet::copy(std::array{3 * unit, -4 * unit}, x);
    length_of<<<1, 1>>>(x);
    expect(x.get({0}) == 5 * unit);
  }
}

__global__ void fill_row(cuvet::DeviceView<int, 2> matrix, Index row) {
  matrix(row, threadIdx.x) = 1;  // INDEX
}

int make_mistake(const std::string& name) {
  const cuvet::DeviceArray<int, 2> matrix(4, 32), padded(4, 5);
  if (name == "next-row") fill_row<<<1, 33>>>(matrix, 1);
  if (name == "padding") fill_row<<<1, 6>>>(padded, 1);
  if (name == "sub-view") fill_row<<<1, 4>>>(matrix.sub({1, 3}, {0, 4}), -1);
  if (name == "past-the-end") fill_row<<<1, 5>>>(padded, 4);
  if (name == "right") fill_row<<<1, 5>>>(padded, 3);
  const cuvet::HostArray<int, 2> host(4, 5);
  host(1, name == "host" ? 5 : 4) = 1;  // HOST-ELEMENT
  if (name == "shapes") {
    const Matrix<float, kRows> a(2, 3), c(2, 2);
    multiply<kThread><<<1, 1>>>(1.0f, a.view(), a.view(), 0.0f, c.view());
  }
  cudaDeviceSynchronize();
  return 0;
}

int main(int argc, char** argv) {
  if (argc > 1) return make_mistake(argv[1]);
  test_launches();
  test_blas<kThread, cuComplex, kRows, kRows, kColumns>();
  test_blas<kWarp, double, kColumns, kRows, kRows>();
  test_blas<kBlock, float, kRows, kColumns, kColumns>();
  test_blas<kBlock, cuda::std::complex<double>, kColumns, kRows, kRows>();
  test_extreme_lengths();
  std::puts("ok");
}
