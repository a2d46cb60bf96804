// The operations that the CPU device has precompiled. The first argument names a scenario, which prints "ok" if its
// results are right; with a second argument it makes its mistake.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_pipeline.h>
#include <mma.h>

#include <cassert>
#include <cstdint>
#include <cstdio>
#include <cuda/barrier>
#include <cuda/ptx>
#include <map>
#include <string>
#include <vector>

namespace wmma = nvcuda::wmma;
using BlockBarrier = cuda::barrier<cuda::thread_scope_block>;

template <class T>
struct Managed {
  explicit Managed(int count) {
    cudaMallocManaged(&data, count * sizeof(T));
    for (int i = 0; i < count; ++i) data[i] = T(float(i * 7 % 11));
  }
  ~Managed() { cudaFree(data); }
  operator T*() const { return data; }
  T* data;
};

bool finished() { return cudaDeviceSynchronize() == cudaSuccess; }

__global__ void print_each_conversion() {
  char local[4] = {'a', 'b', char('c' + threadIdx.x), 'd'};
  const int count = printf("%d %5u|%-5x|%#o %c %hd %lld %llx %lu\n", -1, 2u, 255, 8, 'z', -3, -(1LL << 40), ~0ULL, 7UL);
  printf("%f %.2e %8.3g %+d %% %p %s|%6s|%-6s|%.3s\n", 1.5f, 12345.678, 0.25, count, nullptr, "text", "r", "l", local);
  printf("%*d|%.*f\n", 4, 7, 1, 2.25);
}

__global__ void print_lanes() {
  if (threadIdx.x % 8 == 1) printf("lane %d\n", threadIdx.x);
}

bool print(bool) {
  print_each_conversion<<<1, 1>>>();
  print_lanes<<<1, 32>>>();
  std::printf("launched\n");
  return finished();
}

__global__ void assert_below(int limit) {
  assert(threadIdx.x < limit);  // ASSERT
}

bool assertion(bool faulty) {
  assert_below<<<1, 64>>>(faulty ? 63 : 64);
  return finished();
}

__global__ void use_heap(int* sums, bool free_twice) {
  for (int round = 0; round < 40; ++round) {  // far more in all than the heap holds
    const int count = 1 + threadIdx.x * 64;
    volatile int* values = static_cast<int*>(malloc(count * sizeof(int)));
    values[0] = round, values[count - 1] = 1;
    sums[threadIdx.x] = values[count - 1] + (uintptr_t(values) % 16 == 0);
    free(const_cast<int*>(values));
    if (free_twice && threadIdx.x == 5 && round == 0) free(const_cast<int*>(values));  // FREE-AGAIN
  }
}

bool heap(bool faulty) {
  const Managed<int> sums(64);
  use_heap<<<1, 64>>>(sums, faulty);
  return finished() && std::vector<int>(sums.data, sums + 64) == std::vector<int>(64, 2);
}

template <int M, int N, int K, class Element, class Sum, class ALayout, class BLayout, class Stored>
__global__ void multiply(const Stored* a, const Stored* b, Sum* c, int stride) {
  wmma::fragment<wmma::matrix_a, M, N, K, Element, ALayout> a_part;
  wmma::fragment<wmma::matrix_b, M, N, K, Element, BLayout> b_part;
  wmma::fragment<wmma::accumulator, M, N, K, Sum> c_part;
  wmma::load_matrix_sync(a_part, a, stride);  // LOAD-FRAGMENT
  wmma::load_matrix_sync(b_part, b, 32);
  wmma::load_matrix_sync(c_part, c, 32, wmma::mem_row_major);
  wmma::mma_sync(c_part, a_part, b_part, c_part);
  for (int i = 0; i < c_part.num_elements; ++i) c_part.x[i] += Sum(1);
  wmma::store_matrix_sync(c + 1024, c_part, 32, wmma::mem_col_major);
}

template <int M, int N, int K, class Element, class Sum, class ALayout, class BLayout, class Stored = Element>
bool product_is_right(int a_stride = 32) {
  const Managed<Stored> a(1024), b(1024);
  const Managed<Sum> c(2048);
  multiply<M, N, K, Element, Sum, ALayout, BLayout><<<1, 32>>>(a.data, b.data, c.data, a_stride);
  if (!finished()) return false;
  const auto at = [](const Stored* matrix, bool by_rows, int i, int j) { return float(matrix[by_rows ? i * 32 + j : j * 32 + i]); };
  for (int i = 0; i < M * N; ++i) {
    float sum = float(c[i / N * 32 + i % N]) + 1;
    for (int k = 0; k < K; ++k) {
      sum += at(a, std::is_same_v<ALayout, wmma::row_major>, i / N, k) * at(b, std::is_same_v<BLayout, wmma::row_major>, k, i % N);
    }
    if (float(c[1024 + i % N * 32 + i / N]) != sum) return false;
  }
  return true;
}

bool fragments(bool faulty) {
  using Rows = wmma::row_major;
  using Columns = wmma::col_major;
  return product_is_right<16, 16, 16, half, float, Rows, Columns>(faulty ? 72 : 32) &&
         product_is_right<16, 16, 16, half, half, Columns, Rows>() && product_is_right<32, 8, 16, half, float, Rows, Rows>() &&
         product_is_right<8, 32, 16, half, half, Columns, Columns>() &&
         product_is_right<16, 16, 16, __nv_bfloat16, float, Rows, Rows>() &&
         product_is_right<8, 32, 16, __nv_bfloat16, float, Columns, Rows>() &&
         product_is_right<16, 16, 16, unsigned char, int, Rows, Columns>() &&
         product_is_right<32, 8, 16, signed char, int, Columns, Rows>() &&
         product_is_right<16, 16, 8, wmma::precision::tf32, float, Rows, Columns, float>() &&
         product_is_right<8, 8, 4, double, double, Rows, Columns>();
}

// Loads four 8 x 8 matrices, and stores each transposed.
__global__ void transpose_tiles(const uint16_t* in, uint16_t* out, uint32_t* held) {
  __shared__ __align__(16) uint16_t tiles[2][256];
  for (int i = threadIdx.x; i < 256; i += 32) tiles[0][i] = in[i];
  __syncwarp();
  const uint32_t from = __cvta_generic_to_shared(&tiles[0][threadIdx.x * 8]);
  const uint32_t to = __cvta_generic_to_shared(&tiles[1][threadIdx.x * 8]);
  uint32_t a, b, c, d;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(a), "=r"(b), "=r"(c), "=r"(d) : "r"(from) : "memory");
  asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%4], {%0, %1, %2, %3};"
               :: "r"(a), "r"(b), "r"(c), "r"(d), "r"(to) : "memory");
  __syncwarp();
  for (int i = threadIdx.x; i < 256; i += 32) out[i] = tiles[1][i];
  asm volatile("ldmatrix.sync.aligned.m8n8.x1.trans.shared.b16 {%0}, [%1];" : "=r"(a) : "r"(to) : "memory");
  held[threadIdx.x] = a;
}

bool tiles(bool) {
  const Managed<uint16_t> in(256), out(256);
  const Managed<uint32_t> held(32);
  transpose_tiles<<<1, 32>>>(in, out, held);
  bool right = finished();
  for (int i = 0; i < 256; ++i) right &= out[i] == in[i / 64 * 64 + i % 8 * 8 + i / 8 % 8];
  for (int i = 0; i < 32; ++i) right &= held[i] == (in[2 * i] | uint32_t{in[2 * i + 1]} << 16);
  return right;
}

// Each thread copies four integers: the last is filled with zero, and all four for odd threads of the second warp.
__global__ void stage_and_reverse(const int* in, int* out, int skipped) {
  __shared__ __align__(16) int staged[256];
  int* own = &staged[threadIdx.x * 4];
  if (threadIdx.x < 32) {
    __pipeline_memcpy_async(own, in + threadIdx.x * 4, 16, 4);
  } else {
    asm volatile("{ .reg .pred odd; setp.ne.u32 odd, %2, 0; cp.async.cg.shared.global [%0], [%1], 16, odd; }"
                 :: "r"(uint32_t(__cvta_generic_to_shared(own))), "l"(__cvta_generic_to_global(in + threadIdx.x * 4 + skipped)),
                 "r"(threadIdx.x % 2) : "memory");  // COPY
  }
  __pipeline_commit();
  __pipeline_wait_prior(0);
  __syncthreads();
  for (int i = threadIdx.x; i < 256; i += 64) out[i] = staged[255 - i];
}

bool copies(bool faulty) {
  const Managed<int> in(256), out(256);
  stage_and_reverse<<<1, 64>>>(in, out, faulty ? 8 : 0);
  bool right = finished();
  for (int i = 0; i < 256; ++i) right &= out[255 - i] == ((i < 128 ? i % 4 == 3 : i / 4 % 2 == 1) ? 0 : in[i]);
  return right;
}

// Values go round a ring of threads, one place in each phase. They come and leave by bulk copies.
__global__ void rotate(const int* in, int* out, int steps) {
#pragma nv_diag_suppress static_var_with_dynamic_init
  __shared__ BlockBarrier barrier;
  __shared__ __align__(16) int ring[96];
  if (threadIdx.x == 0) init(&barrier, blockDim.x);
  cuda::ptx::fence_proxy_async();
  __syncthreads();
  if (threadIdx.x == 40) cuda::memcpy_async(ring, in, cuda::aligned_size_t<16>(sizeof ring), barrier);
  barrier.arrive_and_wait();
  for (int step = 0; step < steps; ++step) {
    const int next = ring[(threadIdx.x + 1) % 96];
    auto token = barrier.arrive();
    barrier.wait(std::move(token));
    ring[threadIdx.x] = next;
    barrier.arrive_and_wait();
  }
  cuda::ptx::fence_proxy_async();
  if (threadIdx.x != 0) return barrier.arrive_and_drop();
  barrier.arrive_and_wait();
  barrier.arrive_and_wait();  // alone, since the others have dropped out
  cuda::ptx::cp_async_bulk(cuda::ptx::space_global, cuda::ptx::space_shared, out, ring, uint32_t{sizeof ring});
  cuda::ptx::cp_async_bulk_commit_group();
  cuda::ptx::cp_async_bulk_wait_group(cuda::ptx::n32_t<0>{});
}

bool barriers(bool) {
  const Managed<int> in(96), out(96);
  rotate<<<1, 96>>>(in, out, 5);
  bool right = finished();
  for (int i = 0; i < 96; ++i) right &= out[i] == in[(i + 5) % 96];
  return right;
}

int main(int argc, char** argv) {
  const std::map<std::string, bool (*)(bool)> scenarios = {
      {"print", print}, {"assertion", assertion}, {"heap", heap},        {"fragments", fragments},
      {"tiles", tiles}, {"copies", copies},       {"barriers", barriers}};
  std::puts(scenarios.at(argv[1])(argc > 2) ? "ok" : "wrong");
}
