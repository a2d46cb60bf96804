// Kernels in two streams that share a buffer. In the correct twins they keep to their own bytes, or are ordered.
#include "scenarios.h"

constexpr int kCount = 1 << 14, kWidth = 100, kBins = 16;
cudaStream_t first, second;
int *d_data, *d_keys, *d_bins, *pinned;
volatile int sink;
__constant__ int factor;
__device__ int total;

__global__ void every_other(int* values, int start, int n) {
  for (int i = start + 2 * (blockIdx.x * blockDim.x + threadIdx.x); i < n; i += 2 * gridDim.x * blockDim.x)
    values[i] += 1;  // EVERY-OTHER
}
__global__ void fill_up_to(int* values, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) values[i] = i;  // UP-TO
}
struct Columns {
  int* values;
  int from, count, width, rows;
};
__global__ void fill_columns(Columns part) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x, row = i / part.count;
  if (row < part.rows) part.values[row * part.width + part.from + i % part.count] = i;  // COLUMNS
}
__global__ void sum_blocks(const int* values, int* sums) {
  __shared__ int partial[64];
  partial[threadIdx.x] = values[blockIdx.x * 64 + threadIdx.x];
  for (int step = 32; step > 0; step /= 2) {
    __syncthreads();
    if (threadIdx.x < step) partial[threadIdx.x] += partial[threadIdx.x + step];
  }
  if (threadIdx.x == 0) sums[blockIdx.x] = partial[0];
}
__global__ void histogram(const int* keys, int* bins) { atomicAdd(&bins[keys[threadIdx.x]], 1); }  // HISTOGRAM
__global__ void mark_keys(const int* keys, int wanted, int* marks) {
  if (keys[threadIdx.x] == wanted) marks[threadIdx.x] = 1;  // MARK
}
__global__ void scatter(const int* keys, int* values) { values[keys[threadIdx.x] + threadIdx.x] = 1; }  // SCATTER
__global__ void fill_through(int** table) { table[0][threadIdx.x] = 1; }  // THROUGH
__global__ void add_factor() { total += factor; }  // VARIABLES
__global__ void scale_add(int* values, float beta) { values[threadIdx.x] = beta != 0 ? values[kWidth] : 1; }  // BETA

void interleaved() {
  every_other<<<3, 64, 0, first>>>(d_data, 0, kCount);
  every_other<<<5, 32, 0, second>>>(d_data, fixed ? 1 : kCount - 2, kCount);
}

void padded_grid() {
  fill_up_to<<<8, 128, 0, first>>>(d_data, 1000 + !fixed);
  fill_up_to<<<8, 128, 0, second>>>(d_data + 1000, 1000);
}

void columns() {
  fill_columns<<<32, 128, 0, first>>>({d_data, 0, 37, kWidth, 100});
  fill_columns<<<64, 128, 0, second>>>({d_data, 37 - !fixed, 63, kWidth, 100});
}

void columns_and_copy() {
  fill_columns<<<32, 128, 0, first>>>({d_data, 0, 37, kWidth, 100});
  cudaMemset2DAsync(d_data + 37 - !fixed, 4 * kWidth, 0, 4 * 63, 100, second);  // COLUMNS-AND-COPY
}

void host_reads_sums() {
  sum_blocks<<<8, 64, 0, first>>>(d_data, pinned);
  sink = pinned[fixed ? 8 : 7];  // HOST-READS-SUMS
}

void host_refills_input() {
  sum_blocks<<<2, 64, 0, first>>>(pinned, d_bins);
  sink = pinned[0];
  pinned[fixed ? 128 : 127] = 1;  // HOST-REFILLS
}

void bins_cleared_elsewhere() {
  cudaMemsetAsync(d_bins, 0, kBins * sizeof(int), fixed ? first : second);
  histogram<<<1, 64, 0, first>>>(d_keys, d_bins);
}

void variable_replaced() {
  add_factor<<<1, 1, 0, first>>>();
  cudaMemcpyToSymbolAsync(total, pinned, sizeof(int), 0, cudaMemcpyHostToDevice, fixed ? first : second);  // REPLACED
}

void argument_decides() {
  cudaMemsetAsync(d_data + kWidth, 0, sizeof(int), second);
  scale_add<<<1, 32, 0, first>>>(d_data, fixed ? 0.0f : 0.5f);
}

void freed_in_other_stream() {
  int* d_scratch;
  cudaMallocAsync(&d_scratch, kCount, first);
  cudaStreamSynchronize(first);
  fill_up_to<<<1, 32, 0, first>>>(d_scratch, 32);
  cudaFreeAsync(d_scratch, fixed ? first : second);  // FREED
}

void kernel_in_graph() {
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  cudaStreamBeginCapture(first, cudaStreamCaptureModeGlobal);
  fill_up_to<<<1, 64, 0, first>>>(d_data, 40);
  cudaStreamEndCapture(first, &graph);
  cudaGraphInstantiate(&executable, graph);
  cudaGraphLaunch(executable, first);
  cudaMemsetAsync(d_data + 40 - !fixed, 0, 64, second);  // AFTER-GRAPH
  cudaGraphExecDestroy(executable);
  cudaGraphDestroy(graph);
}

void disabled_node() {
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  cudaGraphNode_t node;
  size_t count = 1;
  cudaStreamBeginCapture(first, cudaStreamCaptureModeGlobal);
  fill_up_to<<<1, 64, 0, first>>>(d_data, 40);
  cudaStreamEndCapture(first, &graph);
  cudaGraphInstantiate(&executable, graph);
  cudaGraphGetNodes(graph, &node, &count);
  if (fixed) cudaGraphNodeSetEnabled(executable, node, 0);
  cudaGraphLaunch(executable, first);
  cudaMemsetAsync(d_data, 0, 64, second);  // DISABLED
  cudaGraphExecDestroy(executable);
  cudaGraphDestroy(graph);
}

// In these the data decides. All keys are 0.
void data_decides() {
  cudaMemsetAsync(d_data, 0, 64, second);
  mark_keys<<<1, 32, 0, first>>>(d_keys, fixed, d_data);
}

void scattered() {
  scatter<<<1, 32, 0, first>>>(d_keys, d_data);
  scatter<<<1, 32, 0, second>>>(d_keys, d_data + 32 - !fixed);
}

void through_table() {
  cudaMemcpy(d_bins, &d_data, sizeof d_data, cudaMemcpyHostToDevice);
  cudaDeviceSynchronize();
  cudaMemsetAsync(d_data + 32 - !fixed, 0, 64, second);
  fill_through<<<1, 32, 0, first>>>(reinterpret_cast<int**>(d_bins));
}

int main(int argc, char** argv) {
  cudaStreamCreate(&first);
  cudaStreamCreate(&second);
  cudaMalloc(&d_data, kCount * sizeof(int));
  cudaMalloc(&d_keys, kCount * sizeof(int));
  cudaMalloc(&d_bins, kBins * sizeof(int));
  cudaMallocHost(&pinned, kCount * sizeof(int));
  for (int* buffer : {d_data, d_keys, pinned}) cudaMemset(buffer, 0, kCount * sizeof(int));
  cudaDeviceSynchronize();
  const int status = run_scenario(argc, argv, {SCENARIO(interleaved), SCENARIO(padded_grid), SCENARIO(columns),
      SCENARIO(columns_and_copy), SCENARIO(host_reads_sums), SCENARIO(host_refills_input),
      SCENARIO(bins_cleared_elsewhere), SCENARIO(variable_replaced), SCENARIO(argument_decides),
      SCENARIO(freed_in_other_stream), SCENARIO(kernel_in_graph), SCENARIO(disabled_node), SCENARIO(data_decides),
      SCENARIO(scattered), SCENARIO(through_table)});
  for (int* buffer : {d_data, d_keys, d_bins}) cudaFree(buffer);
  cudaFreeHost(pinned);
  return status;
}
