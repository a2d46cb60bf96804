// Mistakes whose finding must name the cause, and correct kernels that look like them. The argument names one.
#include <cuda_pipeline_primitives.h>

#include <cstdio>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <string>

#define T ((int)threadIdx.x)

// Pipelines. Warp `copier` copies and the other reads, so that either may run first.

enum Pipeline { kWhole, kShortWait, kBarrierBeforeWait, kNoWait, kNoBarrierBeforeRefill };

__global__ void pipeline(const int* in, int* out, Pipeline form, int copier) {
  __shared__ int stages[2][32];
  const bool copies = T / 32 == copier;
#pragma unroll 1
  for (int k = 0; k < 5; ++k) {
    if (copies) __pipeline_memcpy_async(&stages[k % 2][T % 32], in + 32 * k + T % 32, 4);
    __pipeline_commit();
    if (form == kBarrierBeforeWait) __syncthreads();
    if (form == kShortWait) __pipeline_wait_prior(2);
    if (form != kShortWait && form != kNoWait) __pipeline_wait_prior(1);
    if (form != kBarrierBeforeWait) __syncthreads();
    if (!copies && k > 0) out[T] = stages[(k - 1) % 2][T % 32];  // READS-STAGE
    if (form != kNoBarrierBeforeRefill) __syncthreads();
  }
  __pipeline_wait_prior(0);
}

// Dynamic shared arrays.

extern __shared__ int keys[];
extern __shared__ float weights[];
extern __shared__ double sums[];

__global__ void arrays_filled_in_loops(const int* in, int* out, int n) {
  for (int i = T; i < n; i += blockDim.x) keys[i] = in[i];
  for (int i = T; i < n; i += blockDim.x) weights[i] = in[i] + 1;  // SECOND-LOOP
  __syncthreads();
  out[T] = keys[n - 1 - T] * weights[n - 1 - T];
}

__global__ void arrays_of_two_sizes(const int* in, int* out) {
  keys[T] = in[T];
  sums[T] = in[T] + 1;
  __syncthreads();
  out[T] = keys[T ^ 1] * sums[T ^ 1];
}

__global__ void arrays_at_offsets(const int* in, int* out, int n) {
  keys[T] = in[T];
  weights[n + T] = in[T];
  sums[64 + T] = in[T];
  __syncthreads();
  out[T] = keys[T ^ 1] + weights[n + (T ^ 1)] + sums[64 + (T ^ 1)];
}

__global__ void arrays_in_turn(const int* in, int* out) {
  keys[T] = in[T];
  __syncthreads();
  const int key = keys[T ^ 1];
  __syncthreads();
  weights[T] = key;
  __syncthreads();
  out[T] = weights[T ^ 2] + keys[T ^ 3];
}

__global__ void arrays_in_halves(const int* in, int* out, int n) {
  if (T < n) keys[T] = in[T];
  __syncthreads();
  if (T >= n) weights[T] = in[T];
  __syncthreads();
  out[T] = keys[T % n] + weights[n + T % n];
}

__global__ void arrays_wide_then_narrow(const int* in, int* out) {
  sums[T] = in[T];
  __syncthreads();
  keys[T] = in[T] + 1;  // NARROW
  __syncthreads();
  out[T] = keys[T ^ 1] * sums[T % 32];
}

__global__ void arrays_both_cleared(const int* in, int* out) {
  keys[T] = 0;
  weights[T] = 0;  // CLEARED
  __syncthreads();
  atomicAdd(&keys[in[T] & 63], 1);
  __syncthreads();
  atomicAdd(&weights[in[T] & 63], 1);
  __syncthreads();
  out[T] = keys[T] + weights[T];
}

// These three mean their arrays to be two views of one.
__global__ void views_cleared_then_filled(const int* in, int* out) {
  keys[T] = 0;
  __syncthreads();
  weights[T / 2 * 2 + T % 2] = in[T];
  __syncthreads();
  out[T] = keys[T ^ 1] + weights[T ^ 2];
}

__global__ void views_of_half_a_value(const int* in, int* out) {
  sums[T] = in[T];
  __syncthreads();
  keys[2 * T] = T;
  __syncthreads();
  out[T] = sums[T ^ 1] + keys[2 * (T ^ 2)];
}

__global__ void views_read_by_others(const int* in, int* out) {
  keys[T] = in[T];
  __syncthreads();
  const int before = T > 0 ? keys[T - 1] : 0;
  __syncthreads();
  weights[T] = before;
  __syncthreads();
  out[T] = weights[T ^ 2] + keys[T ^ 3];
}

// CUB.

__global__ void cub_sum(int* out) {
  using Reduce = cub::BlockReduce<int, 128>;
  __shared__ Reduce::TempStorage storage;
  const int sum = Reduce(storage).Sum(T);  // CUB-SUM
  if (T == 0) out[out[1] + (sum == 1)] = sum;
}

__global__ void cub_sum_of_some(int* out) {
  using Reduce = cub::BlockReduce<int, 1024>;
  __shared__ Reduce::TempStorage storage;
  const int sum = Reduce(storage).Sum(T, blockDim.x);
  if (T == 0) *out = sum;
}

template <int kThreads>
__device__ int scan(int value) {
  using Scan = cub::BlockScan<int, kThreads>;
  __shared__ typename Scan::TempStorage storage;
  Scan(storage).InclusiveSum(value, value);  // CUB-SCAN
  return value;
}

__global__ void cub_scan(int* out) { out[T] = scan<64>(T); }
__global__ void cub_scan_by_size(int* out) { out[T] = blockDim.x == 64 ? scan<64>(T) : scan<128>(T); }

// The device heap.

__global__ void take(char** blocks) { blocks[T] = static_cast<char*>(malloc(1 << 20)); }  // TAKES

__global__ void use(char** blocks, bool tests) {
  if (tests && !blocks[T]) return;
  blocks[T][500000] = 1;  // USES
  free(blocks[T]);
}

__global__ void clear(int* out) { out[T] = 0; }

// Shuffles.

__global__ void sum_of_first_lanes(int* out, int n, bool guards) {
  const unsigned mask = __ballot_sync(~0U, T < n);
  if (T >= n) return;
  int sum = T;
#pragma unroll 1
  for (int step = 16; step > 0; step /= 2) {
    const int other = __shfl_down_sync(mask, sum, step);  // SHUFFLES
    if (!guards || T + step < n) sum += other;
  }
  if (T == 0) out[sum % 64] = 1;
}

__global__ void shuffle_across_branches(int* out) {
  int value = T;
  if (T % 2 == 0) {
    out[T] = 1;
    value = __shfl_xor_sync(~0U, value, 1);
    out[64 + value] = 2;
  } else {
    value = __shfl_xor_sync(~0U, 2 * value, 1);
    out[192 + value] = 3;
  }
}

int main(int, char** argv) {
  const std::string name = argv[1];
  const auto number = [&](int i) { return atoi(argv[i]); };
  int *in, *out;
  for (int** array : {&in, &out}) {
    cudaMalloc(array, 4096);
    cudaMemset(*array, 0, 4096);
  }
  if (name == "pipeline") pipeline<<<1, 64>>>(in, out, static_cast<Pipeline>(number(2)), number(3));
  if (name == "arrays_filled_in_loops") arrays_filled_in_loops<<<1, 64, 1024>>>(in, out, 128);
  if (name == "arrays_wide_then_narrow") arrays_wide_then_narrow<<<1, 64, 1024>>>(in, out);
  if (name == "arrays_both_cleared") arrays_both_cleared<<<1, 64, 1024>>>(in, out);
  if (name == "arrays_of_two_sizes") arrays_of_two_sizes<<<1, 64, 1024>>>(in, out);
  if (name == "cub_sum") cub_sum<<<1, number(2)>>>(out);
  if (name == "cub_scan") cub_scan<<<1, number(2)>>>(out);
  if (name == "sum_of_first_lanes") sum_of_first_lanes<<<1, 32>>>(out, 20, false);
  if (name == "heap") {
    take<<<1, 32>>>(reinterpret_cast<char**>(out));
    use<<<1, 32>>>(reinterpret_cast<char**>(out), number(2));
    if (number(3)) clear<<<1, 32>>>(nullptr);
  }
  if (name == "correct") {
    for (int copier : {0, 1}) pipeline<<<1, 64>>>(in, out, kWhole, copier);
    arrays_at_offsets<<<1, 64, 1024>>>(in, out, 64);
    for (auto views : {views_cleared_then_filled, views_of_half_a_value, views_read_by_others}) views<<<1, 64, 1024>>>(in, out);
    arrays_in_turn<<<1, 64, 1024>>>(in, out);
    arrays_in_halves<<<1, 64, 1024>>>(in, out, 32);
    cub_sum<<<1, 128>>>(in);
    cub_sum_of_some<<<1, 96>>>(out);
    for (int threads : {64, 128}) cub_scan_by_size<<<1, threads>>>(out);
    sum_of_first_lanes<<<1, 32>>>(out, 20, true);
    shuffle_across_branches<<<1, 32>>>(out);
  }
  cudaDeviceSynchronize();
  cudaFree(in);
  cudaFree(out);
}
