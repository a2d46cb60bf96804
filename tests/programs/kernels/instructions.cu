// instructions [SCENARIO]: accesses that a whole warp makes together, or whose size is in a register. The scenario that
// is named goes one step too far, on the line that ends in its name.
#include <cuda_fp16.h>
#include <mma.h>

#include <cstdio>
#include <cstring>

__global__ void multiply(const half* a, float* c, int stride) {
  using namespace nvcuda::wmma;
  fragment<matrix_a, 16, 16, 16, half, row_major> left;
  fragment<matrix_b, 16, 16, 16, half, col_major> right;
  fragment<accumulator, 16, 16, 16, float> product;
  fill_fragment(product, 1);
  load_matrix_sync(left, a, stride);  // fragment
  load_matrix_sync(right, a, 16);
  mma_sync(product, left, right, product);
  store_matrix_sync(c, product, 16, mem_row_major);
}

// Only the first eight lanes' addresses count.
__global__ void load_rows(unsigned* out, int shift) {
  __shared__ uint4 rows[8];
  if (threadIdx.x < 8) rows[threadIdx.x] = {1, 1, 1, 1};
  __syncthreads();
  const auto address = static_cast<unsigned>(__cvta_generic_to_shared(rows + threadIdx.x + shift));
  asm volatile("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0}, [%1];" : "=r"(out[threadIdx.x]) : "r"(address));  // rows
}

// The last piece is read in part, and those after it not at all.
__global__ void copy_ragged(const char* in, unsigned* out, int bytes) {
  __shared__ uint4 staged[32];
  const int left = min(max(bytes - 16 * static_cast<int>(threadIdx.x), 0), 16);
  const auto to = static_cast<unsigned>(__cvta_generic_to_shared(staged + threadIdx.x));
  asm volatile("cp.async.ca.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(in + 16 * threadIdx.x), "r"(left));  // ragged
  asm volatile("cp.async.wait_all;" ::: "memory");
  out[threadIdx.x] += staged[threadIdx.x].x;
}

__global__ void load_if(const unsigned* in, unsigned* out, unsigned count) {
  unsigned value = 1;
  asm("{ .reg .pred p; setp.lt.u32 p, %2, %3; @p ld.global.u32 %0, [%1]; }" : "+r"(value) : "l"(in + threadIdx.x), "r"(threadIdx.x), "r"(count));  // predicated
  out[threadIdx.x] += value;
}

int main(int argc, char** argv) {
  const auto is = [&](const char* name) { return argc > 1 && std::strcmp(argv[1], name) == 0; };
  half* a = nullptr;
  float *c = nullptr, corner = 0;
  unsigned *words = nullptr, *out = nullptr, last = 0;
  cudaMalloc(&a, 256 * sizeof(half));
  cudaMalloc(&c, 256 * sizeof(float));
  cudaMalloc(&words, 100);
  cudaMalloc(&out, 32 * sizeof(unsigned));
  cudaMemset(a, 0, 256 * sizeof(half));
  cudaMemset(words, 0, 100);
  multiply<<<1, 32>>>(a, c, is("fragment") ? 24 : 16);
  load_rows<<<1, 32>>>(out, is("rows"));
  copy_ragged<<<1, 32>>>(reinterpret_cast<char*>(words), out, 100 + is("ragged"));
  load_if<<<1, 32>>>(words, out, 25 + is("predicated"));
  cudaMemcpy(&corner, c + 255, sizeof corner, cudaMemcpyDeviceToHost);
  cudaMemcpy(&last, out + 31, sizeof last, cudaMemcpyDeviceToHost);
  for (void* block : {static_cast<void*>(a), static_cast<void*>(c), static_cast<void*>(words), static_cast<void*>(out)}) cudaFree(block);
  std::puts(corner == 1 && last == 2 ? "ok" : "wrong");
}
