// Kernels that the tests build without usable PTX. The first argument names a scenario; with a second, `bad`, it has a
// mistake.
#include <cassert>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>

constexpr int kCount = 256;
constexpr long long kFar = 1LL << 40;
bool bad = false;

__global__ void clear(int* values) { values[threadIdx.x] = 0; }
__global__ void store(int* values, long long shift) { values[threadIdx.x + shift] = 1; }
__global__ void load_wide(const char* bytes, long long* sum) { *sum = *reinterpret_cast<const long long*>(bytes); }
__global__ void insist(const int* values, int limit) {
  assert(values[threadIdx.x] < limit);  // ASSERT
}

__global__ void reverse(int* values) {
  extern __shared__ int tile[];
  tile[threadIdx.x] = values[threadIdx.x];
  __syncthreads();
  values[threadIdx.x] = tile[threadIdx.x / 2];
}

// One instruction reaches global, shared and local memory, in different lanes of a warp.
__global__ void anywhere(int* values) {
  extern __shared__ int tile[];
  int own = 0;
  int* volatile places[] = {tile + threadIdx.x, values + threadIdx.x, &own};
  *places[threadIdx.x % 3] = 1;
}

__global__ void on_stack(int* values, int index) {
  int own[64];
  for (int place = 0; place <= index; ++place) own[place] = values[place];
  *values = own[values[1]];
}

__device__ __noinline__ int descend(int* above, int depth) {
  int own[4] = {above[depth % 4], depth};
  return depth == 0 ? own[0] : descend(own, depth - 1) + own[depth % 2];
}
__global__ void recurse(int* values, int shift) {
  int start[4] = {shift};
  values[threadIdx.x + shift] = descend(start, 5 + values[threadIdx.x] % 2);
}

__global__ void through_table(int** table, int shift) { table[0][threadIdx.x + shift] = 1; }

__device__ int variable;
__global__ void through_heap(int* values, int shift) {
  volatile int* own = new int(variable);
  values[threadIdx.x + shift] = *own;
  if (threadIdx.x == 0) printf("%d\n", *own);
  delete own;
}

void among_others(int* d_values) {
  for (int round = 0; round < 100; ++round) {
    clear<<<1, kCount>>>(d_values);
    if (round == 37) store<<<1, kCount>>>(d_values, bad ? kFar : 0);  // AMONG
  }
}

void misaligned(int* d_values) {
  load_wide<<<1, 1>>>(reinterpret_cast<char*>(d_values) + (bad ? 4 : 8), (long long*)d_values + 8);  // MISALIGNED
  clear<<<1, kCount>>>(d_values);
}

void assertion(int* d_values) {
  insist<<<1, 1>>>(d_values, bad ? 0 : 1);  // INSIST
  clear<<<1, kCount>>>(d_values);
}

void second_stream(int* d_values) {
  cudaStream_t streams[2];
  for (cudaStream_t& stream : streams) cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  cudaDeviceSynchronize();
  clear<<<1, kCount, 0, streams[0]>>>(d_values);
  cudaStreamSynchronize(streams[0]);
  store<<<1, kCount, 0, streams[1]>>>(d_values, bad ? kFar : 0);  // SECOND
  cudaStreamSynchronize(streams[1]);
  for (cudaStream_t stream : streams) cudaStreamDestroy(stream);
}

void in_graph(int* d_values) {
  cudaStream_t stream;
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  cudaStreamCreate(&stream);
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  clear<<<1, kCount, 0, stream>>>(d_values);
  store<<<1, kCount, 0, stream>>>(d_values, bad ? kFar : 0);
  cudaStreamEndCapture(stream, &graph);
  cudaGraphInstantiate(&executable, graph, 0);
  for (int round = 0; round < 3; ++round) cudaGraphLaunch(executable, stream);  // GRAPH
  cudaStreamSynchronize(stream);
  cudaGraphExecDestroy(executable);
  cudaGraphDestroy(graph);
  cudaStreamDestroy(stream);
}

void past_end(int* d_values) {
  cudaDeviceSynchronize();
  store<<<1, kCount>>>(d_values, bad ? 2 : 0);  // PAST
}

// Only the last round writes too far, when the red zone is no longer read at each wait.
void late(int* d_values) {
  for (int round = 0; round < 10; ++round) {
    store<<<1, kCount>>>(d_values, bad && round == 9);  // LATE
    cudaDeviceSynchronize();
  }
}

void second_gpu(int* d_values) {
  int* d_second = nullptr;
  clear<<<1, kCount>>>(d_values);
  cudaSetDevice(1);
  cudaMalloc(&d_second, kCount * sizeof(int));
  store<<<1, kCount>>>(d_second, bad);
  cudaSetDevice(0);
  cudaFree(d_second);
}

void loaded(int* d_values) {
  int** d_table = nullptr;
  cudaMalloc(&d_table, 4 << 20);  // not beside `d_values`
  cudaMemcpy(d_table, &d_values, sizeof d_values, cudaMemcpyHostToDevice);
  through_table<<<1, kCount>>>(d_table, bad);  // LOADED
  cudaFree(d_table);
}

void between() {
  int *d_first = nullptr, *d_second = nullptr;
  cudaMalloc(&d_first, 360);
  cudaMalloc(&d_second, 360);
  store<<<1, 90>>>(d_second, -bad);  // BETWEEN
  cudaFree(d_first);
  cudaFree(d_second);
}

void two_shapes(int* d_values) {
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  cudaStreamBeginCapture(cudaStreamPerThread, cudaStreamCaptureModeGlobal);
  store<<<1, kCount, 0, cudaStreamPerThread>>>(d_values, bad);
  clear<<<1, kCount, 0, cudaStreamPerThread>>>(d_values);
  store<<<4, 8, 0, cudaStreamPerThread>>>(d_values, 0);
  cudaStreamEndCapture(cudaStreamPerThread, &graph);
  cudaGraphInstantiate(&executable, graph, 0);
  cudaGraphLaunch(executable, cudaStreamPerThread);  // SHAPES
  cudaGraphExecDestroy(executable);
  cudaGraphDestroy(graph);
}

void read_freed(int* d_values) {
  char* d_gone = nullptr;
  cudaMalloc(&d_gone, 8);
  cudaMemset(d_gone, 0, 8);
  if (bad) cudaFree(d_gone);
  load_wide<<<1, 1>>>(d_gone, (long long*)d_values);  // FREED
  if (!bad) cudaFree(d_gone);
}

void graph_freed() {
  int* d_gone = nullptr;
  cudaStream_t stream;
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  cudaMalloc(&d_gone, kCount * sizeof(int));
  cudaStreamCreate(&stream);
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  clear<<<1, kCount, 0, stream>>>(d_gone);
  cudaStreamEndCapture(stream, &graph);
  cudaGraphInstantiate(&executable, graph, 0);
  cudaGraphLaunch(executable, stream);
  if (bad) cudaFree(d_gone);
  cudaGraphLaunch(executable, stream);  // REPLAY
  if (!bad) cudaFree(d_gone);
  cudaGraphExecDestroy(executable);
  cudaGraphDestroy(graph);
  cudaStreamDestroy(stream);
}

int main(int argc, char** argv) {
  const std::string scenario = argv[1];
  bad = argc > 2;
  int* d_values = nullptr;
  cudaMalloc(&d_values, kCount * sizeof(int));  // ALLOCATED
  cudaMemset(d_values, 0, kCount * sizeof(int));
  if (scenario == "among_others") among_others(d_values);
  if (scenario == "misaligned") misaligned(d_values);
  if (scenario == "assertion") assertion(d_values);
  if (scenario == "second_stream") second_stream(d_values);
  if (scenario == "graph") in_graph(d_values);
  if (scenario == "past_end") past_end(d_values);
  if (scenario == "late") late(d_values);
  if (scenario == "second_gpu") second_gpu(d_values);
  if (scenario == "between") between();
  if (scenario == "recursion") recurse<<<1, kCount>>>(d_values, bad);  // RECURSE
  if (scenario == "loaded") loaded(d_values);
  if (scenario == "two_shapes") two_shapes(d_values);
  if (scenario == "stack") on_stack<<<1, 1>>>(d_values, bad ? 64 : 63);  // STACK
  if (scenario == "read_freed") read_freed(d_values);
  if (scenario == "graph_freed") graph_freed();
  if (scenario == "shared") reverse<<<1, kCount, (kCount - bad) * sizeof(int)>>>(d_values);    // SHARED
  if (scenario == "generic") anywhere<<<1, kCount, (kCount - bad) * sizeof(int)>>>(d_values);  // GENERIC
  if (scenario == "device_heap") through_heap<<<1, kCount>>>(d_values, bad);                 // HEAP
  if (scenario == "reset") {
    store<<<1, kCount>>>(d_values, bad);  // RESET
    return cudaDeviceReset();
  }
  if (scenario == "never_waits") {
    store<<<1, kCount>>>(d_values, bad ? kFar : 0);  // NEVER
    if (bad) return 1;
  }
  if (scenario == "other_context") {
    std::thread([&] {
      store<<<1, kCount>>>(d_values, bad ? kFar : 0);  // OTHER
      if (bad) std::thread(std::exit, 1).join();       // in a thread that has no current context
    }).join();
  }
  int first = 0;
  if (cudaDeviceSynchronize() != cudaSuccess) {
    clear<<<1, kCount>>>(d_values);
    cudaMemcpy(&first, d_values, sizeof first, cudaMemcpyDeviceToHost);
    return 1;
  }
  cudaFree(d_values);
  std::puts("ok");
}
