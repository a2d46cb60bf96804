// A scan of a tile that is only partly filled, whose last results are dropped. With an argument, CUB loads the tile.
#include <cub/block/block_load.cuh>
#include <cub/block/block_scan.cuh>

constexpr int kThreads = 32, kValid = 20;
__device__ int next_state[4][4];

struct Compose {
  __device__ int operator()(int a, int b) const { return next_state[a & 3][b & 3]; }
};

template <bool kByCub>
__global__ void scan_last_tile(int* states) {
  __shared__ cub::BlockScan<int, kThreads>::TempStorage storage;
  __shared__ int tile[kThreads];
  if (threadIdx.x < kValid) tile[kValid - 1 - threadIdx.x] = states[threadIdx.x];
  __syncthreads();
  int own[1] = {};
  if (kByCub)
    cub::LoadDirectBlocked(threadIdx.x, tile, own);
  else
    own[0] = tile[threadIdx.x];
  cub::BlockScan<int, kThreads>(storage).InclusiveScan(own[0], own[0], Compose());
  if (threadIdx.x < kValid) states[threadIdx.x] = own[0];
}

int main(int argc, char**) {
  int* states;
  cudaMalloc(&states, kValid * sizeof(int));
  cudaMemset(states, 0, kValid * sizeof(int));
  (argc > 1 ? scan_last_tile<true> : scan_last_tile<false>)<<<1, kThreads>>>(states);
  return cudaFree(states);
}
