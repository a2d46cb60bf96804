// Products whose second matrix ends just where dynamic shared memory does, or a little after it.
#include <cstdint>

#include "scenario.h"

constexpr int kThreads = 128, kBytesOfA = 2048;
constexpr uint64_t kSwizzle128 = uint64_t{1} << 62;

constexpr __host__ __device__ uint64_t strides(uint64_t leading_bytes, uint64_t stride_bytes) {
  return leading_bytes >> 4 << 16 | stride_bytes >> 4 << 32;
}

// Multiplies 64 x 16 ones by 16 x 16 ones. `layout` is added to the descriptor of the second.
template <int kTransposed>
__device__ void multiply(float* out, int bytes, uint64_t layout) {
  extern __shared__ __align__(1024) uint16_t tiles[];
  for (int at = threadIdx.x; at < bytes / 2; at += kThreads) tiles[at] = 0x3C00;
  asm volatile("fence.proxy.async;" ::: "memory");
  __syncthreads();
  const uint64_t start = (static_cast<uint32_t>(__cvta_generic_to_shared(tiles)) & 0x3FFFF) >> 4;
  float d[8] = {};
  asm volatile("wgmma.fence.sync.aligned; wgmma.mma_async.sync.aligned.m64n16k16.f32.f16.f16 {%0,%1,%2,%3,%4,%5,%6,%7}, %8, %9, 1, 1, 1, 0, %10; wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;" : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]), "+f"(d[4]), "+f"(d[5]), "+f"(d[6]), "+f"(d[7]) : "l"(start | strides(128, 256)), "l"(start + kBytesOfA / 16 + layout), "n"(kTransposed) : "memory");  // product
  out[threadIdx.x] = d[0] + d[1] + d[2] + d[3] + d[4] + d[5] + d[6] + d[7];
}

template <int kTransposed>
__global__ void with_given_layout(float* out, int bytes, uint64_t layout) {
  multiply<kTransposed>(out, bytes, layout);
}

__global__ void with_fixed_layout(float* out, int bytes, uint64_t) { multiply<0>(out, bytes, strides(128, 256)); }

bool product(void (*kernel)(float*, int, uint64_t), int bytes_of_b, uint64_t layout = 0) {
  float* out = zeros<float>(kThreads);
  kernel<<<1, kThreads, kBytesOfA + bytes_of_b>>>(out, kBytesOfA + bytes_of_b, layout);
  return sum(out, kThreads) == 64 * 16 * 16;
}

int main(int argc, char** argv) {
  int major = 0;
  cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0);
  if (major != 9) return 77;
  return run_scenario(
      argc, argv,
      {{"fixed", [] { return product(with_fixed_layout, 512) && product(with_fixed_layout, 512 - 16 * bad); }},
       {"given", [] { return product(with_given_layout<0>, 512, strides(128, 256) + bad); }},
       {"stride", [] { return product(with_given_layout<0>, 512, strides(128, bad ? 65536 : 256)); }},
       {"transposed", [] { return product(with_given_layout<1>, 512 - 16 * bad, strides(256, 128)); }},
       {"swizzled", [] { return product(with_given_layout<0>, 2048 - 16 * bad, kSwizzle128 + strides(0, 1024) + 6); }}});
}
