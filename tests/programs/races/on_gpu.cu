// What is particular to the race check on a GPU. The first argument names a scenario, and a second makes it correct.
#include <cstdio>
#include <string>

constexpr int kThreads = 64, kWords = 2 * kThreads;

__global__ void shift(int* to, const int* from) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  to[i] = from[i + 1] + i;  // aliased:here
}

__global__ void reverse(int* data, bool fixed) {
  const int value = data[threadIdx.x];
  if (fixed) __syncthreads();
  data[kThreads - 1 - threadIdx.x] = value + threadIdx.x;  // in_graph:here
}

__global__ void swap_in_tile(int* data, bool fixed) {
  extern __shared__ int tile[];
  tile[threadIdx.x] = threadIdx.x;
  if (fixed) __syncthreads();
  data[threadIdx.x] = tile[threadIdx.x ^ 32];  // too_large_for_the_chip:here
}

__global__ void hand_over(int* data, volatile int* flag, bool fixed) {
  if (blockIdx.x == 0) {
    data[0] = 7;
    __threadfence();
    *flag = 1;
    return;
  }
  const int early = data[fixed ? 2 : 0];  // before_the_flag:here
  while (*flag == 0) {
  }
  __threadfence();
  data[1] = data[0] + early;
}

__global__ void sum_in_halves(int* data, bool fixed) {
  __shared__ int sums[kThreads];
  const unsigned half = 0xffffU << (threadIdx.x & 16);
  sums[threadIdx.x] = threadIdx.x;
  for (int step = 8; step > 0; step /= 2) {
    __syncwarp(half);
    const int other = sums[threadIdx.x ^ step];  // in_half_a_warp:here
    if (fixed) __syncwarp(half);
    sums[threadIdx.x] += other;
  }
  data[threadIdx.x] = sums[threadIdx.x];
}

__global__ void read_own_size(int* data, int stray) {
  extern __shared__ int slots[];
  slots[threadIdx.x ^ 1] = 1;
  __syncthreads();
  unsigned bytes;
  asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(bytes));
  if (threadIdx.x == 0) data[0] = bytes + slots[stray];  // own_size:here
}

int main(int argc, char** argv) {
  const std::string name = argv[1];
  const bool fixed = argc > 2;
  int *data, *other, first = 0;
  for (int** array : {&data, &other}) {
    cudaMalloc(array, (kWords + 1) * sizeof(int));
    cudaMemset(*array, 0, (kWords + 1) * sizeof(int));
  }
  if (name == "aliased") {
    // The first launch is proved to have no race.
    shift<<<2, kThreads>>>(data, other);
    shift<<<2, kThreads>>>(data, fixed ? other : data);
  } else if (name == "in_graph") {
    cudaStream_t stream;
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    cudaStreamCreate(&stream);
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    reverse<<<1, kThreads, 0, stream>>>(data, fixed);
    reverse<<<1, kThreads, 0, stream>>>(data, fixed);
    cudaStreamEndCapture(stream, &graph);
    cudaGraphInstantiate(&executable, graph);
    for (int round = 0; round < 3; round++) cudaGraphLaunch(executable, stream);
    cudaStreamSynchronize(stream);
    cudaGraphExecDestroy(executable);
    cudaGraphDestroy(graph);
    cudaStreamDestroy(stream);
  } else if (name == "too_large_for_the_chip") {
    int most = 0;
    cudaDeviceGetAttribute(&most, cudaDevAttrMaxSharedMemoryPerBlockOptin, 0);
    cudaFuncSetAttribute(swap_in_tile, cudaFuncAttributeMaxDynamicSharedMemorySize, most);
    for (int round = 0; round < 2; round++) swap_in_tile<<<1, kThreads, most>>>(data, fixed);
  } else if (name == "before_the_flag") {
    hand_over<<<2, 1>>>(data, other, fixed);
  } else if (name == "in_half_a_warp") {
    sum_in_halves<<<1, kThreads>>>(data, fixed);
  } else {
    read_own_size<<<1, kThreads, kThreads * sizeof(int)>>>(data, kThreads + 40);
  }
  const bool has_run = cudaGetLastError() == cudaSuccess &&
                       cudaMemcpy(&first, data, sizeof first, cudaMemcpyDeviceToHost) == cudaSuccess;
  puts(has_run && (name != "own_size" || first == kThreads * sizeof(int)) ? "ok" : "wrong");
  cudaFree(data);
  cudaFree(other);
}
