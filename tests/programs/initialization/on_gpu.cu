// What only the checks on a GPU could get wrong about unwritten bytes. `on_gpu NAME` makes one mistake, and
// `on_gpu twins` runs the correct twins of all, and the programs that have no mistake.
#include <cublas_v2.h>

#include <cstdio>
#include <string>
#include <vector>

#define T ((int)threadIdx.x)
#define I ((int)(blockIdx.x * blockDim.x + threadIdx.x))

constexpr int kThreads = 64;
constexpr unsigned kPattern = 0x85A783D9;

template <class Element = int>
struct Buffer {
  explicit Buffer(size_t written = 0, size_t count = 4 * kThreads) : count(count) {
    cudaMalloc(&data, count * sizeof(Element));
    cudaMemset(data, 0, written * sizeof(Element));
  }
  ~Buffer() { cudaFree(data); }
  operator Element*() const { return data; }
  std::vector<Element> download(size_t wanted = kThreads) const {
    std::vector<Element> host(wanted);
    cudaMemcpy(host.data(), data, wanted * sizeof(Element), cudaMemcpyDeviceToHost);  // download:here
    return host;
  }

  Element* data;
  size_t count;
};

void require(bool condition) {
  if (!condition) puts("wrong");
}

__global__ void fill(int* out, int count) {
  if (I < count) out[I] = I;
}
__global__ void count_positive(const int* in, int* count) {
  if (in[I] > 0) atomicAdd(count, 1);  // counted:here
}

// The download is too large to be read at once, and is not waited for before the next call.
void large_download(bool fixed) {
  constexpr int kCount = 100'000;
  Buffer out(0, kCount);
  int* pinned;
  cudaMallocHost(&pinned, kCount * sizeof(int));
  fill<<<(fixed ? kCount + 255 : kCount) / 256, 256>>>(out, kCount);
  cudaMemcpyAsync(pinned, out, kCount * sizeof(int), cudaMemcpyDeviceToHost);  // large_download:here
  cudaDeviceSynchronize();
  cudaFreeHost(pinned);
}

void library_call(bool fixed) {
  Buffer<float> x(0, 2 * kThreads);
  fill<<<fixed ? 2 : 1, kThreads>>>((int*)x.data, 2 * kThreads);
  cublasHandle_t handle;
  cublasCreate(&handle);
  float norm;
  cublasSnrm2(handle, 2 * kThreads, x, 1, &norm);  // library_call:here
  cublasDestroy(handle);
}

// Calls and kernels each write a part, through pointers into the middle.
void pieces(bool fixed) {
  Buffer in(kThreads), count(1);
  fill<<<1, kThreads>>>(in + kThreads, kThreads);
  cudaMemsetAsync(in + 2 * kThreads, 0, kThreads * sizeof(int));
  fill<<<1, kThreads>>>(in + 3 * kThreads, fixed ? kThreads : kThreads - 1);
  count_positive<<<4, kThreads>>>(in, count);
}

void in_graph(bool fixed) {
  Buffer in, count(1);
  cudaStream_t stream;
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  cudaStreamCreate(&stream);
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  fill<<<1, kThreads, 0, stream>>>(in, fixed ? kThreads : kThreads - 1);
  count_positive<<<1, kThreads, 0, stream>>>(in, count);
  cudaStreamEndCapture(stream, &graph);
  cudaGraphInstantiate(&executable, graph);
  for (int launch = 0; launch < 6; launch++) cudaGraphLaunch(executable, stream);
  cudaStreamSynchronize(stream);
  cudaGraphExecDestroy(executable);
  cudaGraphDestroy(graph);
  cudaStreamDestroy(stream);
}

__global__ void fill_halves(short* out, int count) {
  if (T < count) out[T] = T;
}
__global__ void widen(const short* in, int* out) { out[T] = 3 * in[T]; }  // halves:here
void halves(bool fixed) {
  Buffer<short> in;
  Buffer out;
  fill_halves<<<1, kThreads>>>(in, fixed ? kThreads : kThreads - 1);
  widen<<<1, kThreads>>>(in, out);
  out.download();
}

__global__ void select_and_sum(const float4* in, float* out, int valid) {
  const float4 value = in[T];  // selected:here
  float sum = T < valid ? value.x + value.w : 0;
  for (int step = 16; step > 0; step /= 2) sum += __shfl_down_sync(~0U, sum, step);
  if (T == 0) *out = sum;
}
void selected(bool fixed) {
  Buffer<float4> in(20);
  Buffer<float> out;
  select_and_sum<<<1, 32>>>(in, out, fixed ? 20 : 21);
  out.download(1);
}

__global__ void reverse(const int* in, int* out) {
  extern __shared__ int staged[];
  staged[T] = in[T] + 1;  // through_shared:here
  __syncthreads();
  out[T] = staged[kThreads - 1 - T];
}
void through_shared(bool fixed) {
  Buffer in(50), out;
  reverse<<<1, kThreads, kThreads * sizeof(int)>>>(in, out);
  if (fixed) fill<<<1, kThreads>>>(out, kThreads - 50);
  out.download();
}

__global__ void count_in_shared(int* out, bool fixed) {
  __shared__ int count;
  if (fixed && T == 0) count = 0;
  __syncthreads();
  atomicAdd(&count, T + 1);  // shared_counter:here
  __syncthreads();
  out[T] = count;
}
void shared_counter(bool fixed) {
  Buffer out(kThreads);
  count_in_shared<<<1, kThreads>>>(out, fixed);
}

__global__ void sum_slots(int* out, int written) {
  __shared__ int slots[kThreads];
  if (T < written) slots[T] = T;
  __syncthreads();
  out[T] = 3 * slots[kThreads - 1 - T];  // over_written:here
}
void over_written(bool fixed) {
  Buffer out(4 * kThreads);
  sum_slots<<<1, kThreads>>>(out, fixed ? kThreads : kThreads - 1);
  out.download();
}

// These have no mistake.

template <class Piece>
__global__ void rebuild_words(const Piece* in, unsigned* out) {
  __shared__ unsigned words[kThreads];
  for (int i = 0; i < 4 / (int)sizeof(Piece); i++)
    ((volatile Piece*)words)[4 / sizeof(Piece) * T + i] = in[4 / sizeof(Piece) * T + i];
  __syncthreads();
  if (words[kThreads - 1 - T] > 1) out[T] = words[kThreads - 1 - T];
}
void pattern_as_data() {
  Buffer<unsigned> in(kThreads), out(kThreads);
  cudaMemcpy(in + 9, &kPattern, sizeof kPattern, cudaMemcpyHostToDevice);
  rebuild_words<<<1, kThreads>>>(in.data, out);
  rebuild_words<<<1, kThreads>>>((unsigned char*)in.data, out);
  require(out.download()[kThreads - 1 - 9] == kPattern);
}

__global__ void fill_shifted(int* out, long shift) { out[shift + T] = T; }
__global__ void fill_through_table(int** table) { table[0][T] = T; }
void unseen_writes() {
  Buffer first, second, other(4 * kThreads), count(1);
  Buffer<int*> table;
  fill<<<1, 1>>>(first, 1);
  fill_shifted<<<1, kThreads>>>(other + 1, first - (other + 1));
  count_positive<<<1, kThreads>>>(first, count);
  Buffer third;
  fill<<<1, 1>>>(third, 1);
  cudaMemcpy(table, &third.data, sizeof(int*), cudaMemcpyHostToDevice);
  fill_through_table<<<1, kThreads>>>(table);
  count_positive<<<1, kThreads>>>(third, count);
  require(count.download(1)[0] == 2 * (kThreads - 1));
}

__global__ void overwrite_in_shared(const int* in, int* out, int same) {
  __shared__ int slots[kThreads];
  slots[T] = in[T];
  slots[T + same] = T;
  __syncthreads();
  out[T] = slots[kThreads - 1 - T];
}
void overwritten_in_shared() {
  Buffer in, out;
  overwrite_in_shared<<<1, kThreads>>>(in, out, 0);
  require(out.download()[0] == kThreads - 1);
}

// A shadow that is held changes neither what the program is told is free, nor what it can allocate.
void memory_is_the_programs() {
  constexpr size_t kCount = 64 << 20, kSlack = 16 << 20;
  Buffer partly(0, kCount), count(1);
  fill<<<1, kThreads>>>(count, 1);
  size_t before, after, total;
  cudaMemGetInfo(&before, &total);
  fill<<<1, kThreads>>>(partly, kThreads);
  cudaMemGetInfo(&after, &total);
  void* rest = nullptr;
  require(after + kSlack > before && cudaMalloc(&rest, after - kSlack) == cudaSuccess);
  count_positive<<<1, kThreads>>>(partly, count);
  require(count.download(1)[0] == kThreads - 1);
  cudaFree(rest);
}

// Work that cuvet cannot follow, here a kernel that the filters leave out, might have been put in the graph.
__global__ void left_out(int** table) { table[0][T] = T; }
void unknown_work_in_graph() {
  Buffer<int*> table;
  Buffer other, count(1);
  cudaMemcpy(table, &other.data, sizeof(int*), cudaMemcpyHostToDevice);
  int* scratch;
  cudaStream_t stream;
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  cudaStreamCreate(&stream);
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  cudaMallocAsync(&scratch, kThreads * sizeof(int), stream);
  count_positive<<<1, kThreads, 0, stream>>>(scratch, count);
  cudaFreeAsync(scratch, stream);
  cudaStreamEndCapture(stream, &graph);
  left_out<<<1, kThreads>>>(table);
  cudaGraphInstantiate(&executable, graph);
  cudaGraphLaunch(executable, stream);
  cudaStreamSynchronize(stream);
}

// Of its five launches, the third reads unwritten bytes and the fifth reads out of bounds.
void five_launches() {
  Buffer written(4 * kThreads), count(1);
  fill<<<1, kThreads>>>(written, kThreads);
  count_positive<<<1, kThreads>>>(written, count);
  Buffer unwritten;
  count_positive<<<1, kThreads>>>(unwritten, count);
  fill<<<1, kThreads>>>(written, kThreads);
  count_positive<<<1, 4 * kThreads + 1>>>(written, count);
}

struct Scenario {
  const char* name;
  void (*run)(bool fixed);
};
#define SCENARIO(name) {#name, name}
const Scenario kScenarios[] = {SCENARIO(large_download), SCENARIO(library_call),   SCENARIO(pieces),
                               SCENARIO(in_graph),       SCENARIO(halves),         SCENARIO(selected),
                               SCENARIO(through_shared), SCENARIO(shared_counter), SCENARIO(over_written)};

int main(int, char** argv) {
  const std::string wanted = argv[1];
  for (const Scenario& scenario : kScenarios)
    if (wanted == scenario.name || wanted == "twins") scenario.run(wanted == "twins");
  if (wanted == "twins") pattern_as_data(), unseen_writes(), overwritten_in_shared();
  if (wanted == "unknown_work") unknown_work_in_graph();
  if (wanted == "five_launches") five_launches();
  if (wanted == "memory") memory_is_the_programs();
  puts(cudaDeviceSynchronize() == cudaSuccess ? "done" : "failed");
}
