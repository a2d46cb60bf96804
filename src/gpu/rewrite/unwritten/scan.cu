// A kernel of cuvet's own, which tells whether any byte in a part of a shadow is unwritten.
#include "gpu/rewrite/unwritten/abi.h"

using namespace cuvet::gpu::unwritten;

// `shadow` is aligned to 16 bytes, and `first` and `end` count its bytes.
extern "C" __global__ void cuvet_scan_shadow(const uint4* shadow, uint64_t first, uint64_t end, uint32_t* found) {
  uint32_t bits = 0;
  for (uint64_t at = (first / 16 + blockIdx.x * blockDim.x + threadIdx.x) * 16; at < end;
       at += uint64_t{gridDim.x} * blockDim.x * 16) {
    if (at >= first && at + 16 <= end) {
      const uint4 words = shadow[at / 16];
      bits |= words.x | words.y | words.z | words.w;
      continue;
    }
#pragma unroll 1
    for (uint64_t byte = max(at, first); byte < min(at + 16, end); byte++)
      bits |= reinterpret_cast<const uint8_t*>(shadow)[byte];
  }
  if (__syncthreads_or(bits & kUnwrittenWord * kEveryByte) && threadIdx.x == 0) *found = 1;
}
