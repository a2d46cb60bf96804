// Times include/cuvet on a GPU beside the same work written by hand, and checks that both give the same result.
#include <cuvet/arrays.h>
#include <cuvet/blas.h>
#include <cuvet/kernel_blas.h>

#include <chrono>
#include <cstdio>
#include <functional>

namespace {

namespace cg = cooperative_groups;
using cuvet::DeviceArray;
using cuvet::DeviceView;
using Work = std::function<void()>;
constexpr cuvet::Layout kColumns = cuvet::Layout::column_major;

__global__ void triad_by_hand(const float* a, const float* b, float* c, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) c[i] = a[i] + 3 * b[i];
}

__global__ void triad(DeviceView<const float> a, DeviceView<const float> b, DeviceView<float> c) {
  const auto [i] = cuvet::position(c);
  if (c.contains(i)) c(i) = a(i) + 3 * b(i);
}

__global__ void stencil_by_hand(const float* in, float* out, int n, size_t pitch) {
  const int j = blockIdx.x * blockDim.x + threadIdx.x, i = blockIdx.y * blockDim.y + threadIdx.y;
  if (i < 1 || j < 1 || i >= n - 1 || j >= n - 1) return;
  const float* middle = in + i * pitch + j;
  out[i * pitch + j] = 0.25f * (middle[-1] + middle[1] + *(middle - pitch) + middle[pitch]);
}

__global__ void stencil(DeviceView<const float, 2> in, DeviceView<float, 2> out) {
  const auto [i, j] = cuvet::position(out);
  if (i < 1 || j < 1 || i >= out.extent(0) - 1 || j >= out.extent(1) - 1) return;
  out(i, j) = 0.25f * (in(i, j - 1) + in(i, j + 1) + in(i - 1, j) + in(i + 1, j));
}

__global__ void product_by_hand(const float* a, const float* b, float* c, int n, size_t pitch) {
  const int j = blockIdx.x * blockDim.x + threadIdx.x, i = blockIdx.y * blockDim.y + threadIdx.y;
  if (i >= n || j >= n) return;
  float sum = 0;
  for (int k = 0; k < n; ++k) sum += a[i * pitch + k] * b[k * pitch + j];
  c[i * pitch + j] = sum;
}

__global__ void product(DeviceView<const float, 2> a, DeviceView<const float, 2> b, DeviceView<float, 2> c) {
  const auto [i, j] = cuvet::position(c);
  if (!c.contains(i, j)) return;
  float sum = 0;
  for (int k = 0; k < a.extent(1); ++k) sum += a(i, k) * b(k, j);
  c(i, j) = sum;
}

using Batch = DeviceView<float, 3, kColumns>;

__global__ void gemm_by_blocks(Batch a, Batch b, Batch c) {
  const int n = blockIdx.x;
  cuvet::blas::gemm(cg::this_thread_block(), 1, a.slice<2>(n), b.slice<2>(n), 0, c.slice<2>(n));
}

__global__ void gemm_by_warps(Batch a, Batch b, Batch c) {
  const auto warp = cg::tiled_partition<32>(cg::this_thread_block());
  const int n = blockIdx.x * warp.meta_group_size() + warp.meta_group_rank();
  cuvet::blas::gemm(warp, 1, a.slice<2>(n), b.slice<2>(n), 0, c.slice<2>(n));
}

double microseconds(const Work& work) {
  constexpr int kRepeats = 10;
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < kRepeats; ++i) work();
  cuvet::check(cudaDeviceSynchronize());
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count() / kRepeats;
}

// Small whole numbers, so that every order of summation gives the same bits.
template <class Array>
void fill(const Array& array, int seed) {
  const cuvet::HostArray<float, Array::rank, Array::layout> host(array.shape());
  int n = 0;
  for (float& value : host) value = seed * (n++ % 1009) % 5;
  cuvet::copy(host, array);
}

template <class Array>
auto result_of(const Work& work, const Array& output) {
  fill(output, 0);
  work();
  cuvet::HostArray<float, Array::rank, Array::layout> host(output.shape());
  cuvet::copy(output, host);
  return host;
}

template <class Array>
void compare(const char* name, const Array& output, const Work& by_hand, const Work& by_library) {
  const auto expected = result_of(by_hand, output), actual = result_of(by_library, output);
  if (!std::equal(expected.begin(), expected.end(), actual.begin())) throw std::runtime_error(std::string(name) + " is wrong");
  double hand = 1e30, library = 1e30;
  for (int round = 0; round < 7; ++round) {
    hand = std::min(hand, microseconds(by_hand));
    library = std::min(library, microseconds(by_library));
  }
  std::printf("%-42s %10.1f %10.1f %7.3f\n", name, hand, library, library / hand);
}

void compare_vectors(const cuvet::Blas& blas) {
  constexpr int n = 1 << 25;
  const DeviceArray<float> a(n), b(n), c(n);
  fill(a, 1), fill(b, 2);
  compare("triad kernel, 2^25", c, [&] { triad_by_hand<<<n / 256, 256>>>(a.data(), b.data(), c.data(), n); },
          [&] { cuvet::launch(cuvet::over(c), triad, a, b, c); });
  const float two = 2;
  compare("axpy, 2^25", c, [&] { cublasSaxpy(blas.handle(), n, &two, a.data(), 1, c.data(), 1); }, [&] { blas.axpy(2, a, c); });
  const cuvet::PinnedArray<float> host(n / 8);
  const auto part = c.sub({0, n / 8});
  fill(host, 3);
  compare("pinned upload, 16 MiB", part, [&] { cudaMemcpy(c.data(), host.data(), n / 2, cudaMemcpyHostToDevice); },
          [&] { cuvet::copy(host, part); });
}

void compare_matrices(const cuvet::Blas& blas) {
  constexpr int n = 4000, m = 1000;
  const DeviceArray<float, 2> a(n, n), b(n, n), c(n, n);
  fill(a, 1), fill(b, 2);
  const size_t pitch = a.stride(0);
  const dim3 block(32, 8);
  const auto corner = [](const auto& matrix) { return matrix.sub({0, m}, {0, m}); };
  compare("stencil kernel, 4000 x 4000", c, [&] { stencil_by_hand<<<dim3(n / 32, n / 8), block>>>(a.data(), c.data(), n, pitch); },
          [&] { cuvet::launch(cuvet::over(c), stencil, a, c); });
  compare("plain product kernel, 1000 x 1000", corner(c),
          [&] { product_by_hand<<<dim3(m / 32 + 1, m / 8), block>>>(a.data(), b.data(), c.data(), m, pitch); },
          [&] { cuvet::launch(cuvet::over(corner(c)), product, corner(a), corner(b), corner(c)); });
  const cuvet::HostArray<float, 2> host(m, m);
  fill(host, 3);
  compare("pageable pitched upload, 1000 x 1000", corner(c),
          [&] { cudaMemcpy2D(c.data(), pitch * 4, host.data(), m * 4, m * 4, m, cudaMemcpyHostToDevice); },
          [&] { cuvet::copy(host, corner(c)); });
  const float one = 1, zero = 0;
  compare("gemm, 1000 x 1000", corner(c),
          [&] { cublasSgemm(blas.handle(), CUBLAS_OP_N, CUBLAS_OP_N, m, m, m, &one, b.data(), pitch, a.data(), pitch, &zero, c.data(), pitch); },
          [&] { blas.gemm(1, corner(a), corner(b), 0, corner(c)); });
}

void compare_batches(const cuvet::Blas& blas) {
  constexpr int n = 32, count = 10000;
  const DeviceArray<float, 3, kColumns> a(n, n, count), b(n, n, count), c(n, n, count);
  fill(a, 1), fill(b, 2);
  const float one = 1, zero = 0;
  const Work by_cublas = [&] {
    cublasSgemmStridedBatched(blas.handle(), CUBLAS_OP_N, CUBLAS_OP_N, n, n, n, &one, a.data(), n, n * n, b.data(), n,
                              n * n, &zero, c.data(), n, n * n, count);
  };
  compare("10,000 gemms of 32 x 32, from the host", c, by_cublas, [&] { blas.gemm(1, a, b, 0, c); });
  compare("the same in a kernel, by blocks of 64", c, by_cublas, [&] { gemm_by_blocks<<<count, 64>>>(a, b, c); });
  compare("the same in a kernel, by blocks of 256", c, by_cublas, [&] { gemm_by_blocks<<<count, 256>>>(a, b, c); });
  compare("the same in a kernel, by warps", c, by_cublas, [&] { gemm_by_warps<<<count / 4, 128>>>(a, b, c); });
}

}  // namespace

int main() {
  const cuvet::Blas blas;
  std::printf("%-42s %10s %10s %7s\n", "microseconds", "by hand", "library", "ratio");
  compare_vectors(blas);
  compare_matrices(blas);
  compare_batches(blas);
}
