// Mistakes with what compute capability 9.0 adds: other blocks' shared memory, mbarriers and tensor maps.
#include <cooperative_groups.h>
#include <cuda.h>

#include <cstdint>

#include "scenario.h"

namespace cg = cooperative_groups;
constexpr int kThreads = 64, kColumns = 16, kBoxRows = 4, kBoxBytes = 4 * kColumns * kBoxRows;

__device__ uint32_t in_shared(const void* pointer) { return __cvta_generic_to_shared(pointer); }

__device__ void start(uint64_t* barrier, int bytes) {
  asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;" ::"r"(in_shared(barrier)) : "memory");  // barrier
  asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(in_shared(barrier)), "r"(bytes) : "memory");
}

__device__ void wait(uint64_t* barrier) {
  asm volatile("{ .reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], 0; @!p bra again; }" ::"r"(in_shared(barrier)) : "memory");
}

__global__ void __cluster_dims__(2) pass_on(int* out, int shift, int ranks) {
  __shared__ int inbox[kThreads], after[kThreads];
  const cg::cluster_group cluster = cg::this_cluster();
  inbox[threadIdx.x] = after[threadIdx.x] = 0;
  cluster.sync();
  cluster.map_shared_rank(inbox, (cluster.block_rank() + 1) % ranks)[threadIdx.x + shift] = 1;  // remote
  cluster.sync();
  out[blockIdx.x * kThreads + threadIdx.x] = inbox[threadIdx.x] + after[threadIdx.x];
}

bool remote(int shift, int ranks) {
  int* out = zeros(4 * kThreads);
  pass_on<<<4, kThreads>>>(out, shift, ranks);
  return sum(out, 4 * kThreads) == 4 * kThreads;
}

__global__ void use_barrier(int index) {
  __shared__ uint64_t barriers[2];
  start(barriers + index, 0);
}

// Loads rows of the tensor into a tile, `skip` elements in, and copies that out.
__device__ void load_rows(const CUtensorMap* map, int row, int skip, int* out) {
  __shared__ alignas(128) int tile[2 * kThreads];
  __shared__ uint64_t landed;
  tile[threadIdx.x] = tile[kThreads + threadIdx.x] = 0;
  if (threadIdx.x == 0) start(&landed, kBoxBytes);
  asm volatile("fence.proxy.async;" ::: "memory");
  __syncthreads();
  if (threadIdx.x == 0)
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {0, %2}], [%3];" ::"r"(in_shared(tile + skip)), "l"(map), "r"(row), "r"(in_shared(&landed)) : "memory");  // tensor
  wait(&landed);
  out[threadIdx.x] = tile[kThreads + threadIdx.x];
}

struct Arguments {
  int row, skip;
  CUtensorMap map;
};

__global__ void load_by_argument(const __grid_constant__ Arguments given, int* out) {
  load_rows(&given.map, given.row, given.skip, out);
}

__global__ void load_by_pointer(const CUtensorMap* map, int* out) { load_rows(map, 0, kThreads, out); }

CUtensorMap map_of(int* matrix, cuuint64_t rows) {
  const cuuint64_t sizes[] = {kColumns, rows}, strides[] = {kColumns * sizeof(int)};
  const cuuint32_t box[] = {kColumns, kBoxRows}, steps[] = {1, 1};
  CUtensorMap map;
  cuTensorMapEncodeTiled(&map, CU_TENSOR_MAP_DATA_TYPE_INT32, 2, matrix, sizes, strides, box, steps, {}, {}, {}, {});  // encode
  return map;
}

int* ones(int rows) { return upload(std::vector<int>(rows * kColumns, 1)); }

// `rows_found` of the box lie inside the tensor.
bool load(const CUtensorMap& map, int row, int rows_found, int skip = kThreads) {
  int* out = zeros(kThreads);
  load_by_argument<<<1, kThreads>>>({row, skip, map}, out);
  return sum(out, kThreads) == rows_found * kColumns;
}

bool replaced_address() {
  CUtensorMap map = map_of(ones(8), 8);
  cuTensorMapReplaceAddress(&map, ones(8 - bad));
  return load(map, 4, 4);
}

bool freed_tensor() {
  const CUtensorMap map = map_of(ones(8), 8);
  if (bad) cudaFree(allocations.back()), allocations.pop_back();
  return load(map, 0, 4);
}

bool map_in_memory() {
  int* out = zeros(kThreads);
  load_by_pointer<<<1, kThreads>>>(upload(std::vector{map_of(ones(8), 8 + bad)}), out);
  return sum(out, kThreads) == kThreads;
}

__global__ void load_whole_tile(const __grid_constant__ CUtensorMap map, int row) {
  __shared__ alignas(128) int tile[kThreads];
  __shared__ uint64_t landed;
  start(&landed, kBoxBytes);
  asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {0, %2}], [%3];" ::"r"(in_shared(tile)), "l"(&map), "r"(row), "r"(in_shared(&landed)) : "memory");  // larger-map
  wait(&landed);
}

bool larger_map() {
  load_whole_tile<<<1, 1>>>(map_of(ones(8), 8), 4);
  load_whole_tile<<<1, 1>>>(map_of(ones(8), 100), 4 + bad);
  return true;
}

__global__ void fill_dynamic() {
  extern __shared__ int stages[];
  static_cast<volatile int*>(stages)[threadIdx.x] = 1;  // less-shared
}

bool less_shared() {
  for (const int count : {2 * kThreads, kThreads - bad}) fill_dynamic<<<1, kThreads, count * sizeof(int)>>>();
  return true;
}

int main(int argc, char** argv) {
  int major = 0;
  cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0);
  if (major < 9) return 77;
  return run_scenario(argc, argv,
                      {{"remote-index", [] { return remote(bad, 2); }},
                       {"remote-rank", [] { return remote(0, 2 + bad); }},
                       {"barrier", [] { return use_barrier<<<1, 1>>>(1 + bad), true; }},
                       {"clipped-box", [] { return load(map_of(ones(6), 6 + bad), 4, 2); }},
                       {"oversized-map", [] { return load(map_of(ones(8), 100), 4 + bad, 4); }},
                       {"box-outside-tensor", [] { return load(map_of(ones(8), 100), bad ? 99 : 100, 0); }},
                       {"replaced-address", replaced_address},
                       {"freed-tensor", freed_tensor},
                       {"larger-map", larger_map},
                       {"less-shared", less_shared},
                       {"short-tile", [] { return load(map_of(ones(8), 8), 0, 4, kThreads + 32 * bad); }},
                       {"map-in-memory", map_in_memory}});
}
