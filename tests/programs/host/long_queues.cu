// Ordinary loops that submit much work with no wait, each with a mistake that concerns its oldest work.
#include "scenarios.h"

constexpr int kChunks = 1500, kChunk = 64;
constexpr size_t kChunkBytes = kChunk * sizeof(int), kBytes = kChunks * kChunkBytes;
cudaStream_t streams[2];
int *d_data, *pinned, *managed;
volatile int sink;

__global__ void increment(int* values) { values[threadIdx.x]++; }

void repeated_launches() {
  increment<<<1, kChunk, 0, streams[0]>>>(managed + kChunk);
  if (fixed) cudaStreamSynchronize(streams[0]);
  for (int round = 0; round < 10000; ++round) increment<<<1, 1, 0, streams[0]>>>(managed);
  sink = managed[kChunk];  // REPEATED
}

void pipeline() {
  cudaEvent_t first_is_back;
  cudaEventCreate(&first_is_back);
  for (int chunk = 0; chunk < kChunks; ++chunk) {
    const cudaStream_t stream = streams[chunk % 2];
    const int at = chunk * kChunk;
    cudaMemcpyAsync(d_data + at, pinned + at, kChunkBytes, cudaMemcpyHostToDevice, stream);
    increment<<<1, kChunk, 0, stream>>>(d_data + at);
    cudaMemcpyAsync(pinned + at, d_data + at, kChunkBytes, cudaMemcpyDeviceToHost, stream);
    if (chunk == 0) cudaEventRecord(first_is_back, stream);
  }
  if (fixed) cudaEventSynchronize(first_is_back);
  sink = pinned[0];  // PIPELINE
}

void ring_within_a_page() {
  for (int round = 0; round < 400; ++round) {
    const int half = round % 2;
    if (fixed || round != 2) cudaStreamSynchronize(streams[half]);
    for (int i = 0; i < kChunk; ++i) pinned[half * kChunk + i] = round;  // RING
    cudaMemcpyAsync(d_data + half * kChunk, pinned + half * kChunk, kChunkBytes, cudaMemcpyHostToDevice, streams[half]);
  }
}

void last_row_in_graph() {
  cudaEvent_t event;
  cudaEventCreate(&event);
  cudaStreamBeginCapture(streams[0], cudaStreamCaptureModeGlobal);
  cudaEventRecord(event, streams[0]);
  cudaStreamWaitEvent(streams[1], event);
  cudaMemset2DAsync(d_data, 2 * kChunkBytes, 0, kChunkBytes, 4, streams[0]);
  increment<<<1, kChunk, 0, streams[1]>>>(d_data + (fixed ? 5 : 6) * kChunk);
  cudaEventRecord(event, streams[1]);
  cudaStreamWaitEvent(streams[0], event);
  cudaGraph_t graph;
  cudaStreamEndCapture(streams[0], &graph);
  cudaGraphExec_t executable;
  cudaGraphInstantiate(&executable, graph);
  cudaGraphLaunch(executable, streams[0]);
}

// In the rest, the faulty form goes past a limit and its twin does not.
void dropped_access() {
  for (int chunk = 0; chunk < kChunks - 1; ++chunk) cudaMemsetAsync(d_data + chunk * kChunk, 0, kChunkBytes, streams[0]);
  cudaMemsetAsync(d_data + (fixed ? kChunks - 1 : 0) * kChunk, 0, kChunkBytes, streams[1]);
}

void many_buffers() {
  int* buffers[600];
  for (int*& buffer : buffers) cudaMallocHost(&buffer, sizeof(int));
  for (int* buffer : buffers) cudaMemcpyAsync(fixed ? pinned : buffer, d_data, 4, cudaMemcpyDeviceToHost, streams[0]);
  cudaDeviceSynchronize();
  for (int* buffer : buffers) cudaFreeHost(buffer);
}

void many_rows() {
  cudaMemset2DAsync(d_data, 4, 0, 2, fixed ? 1000 : 70000, streams[0]);
  cudaMemsetAsync(reinterpret_cast<char*>(d_data) + 2, 0, 2, streams[1]);
}

int main(int argc, char** argv) {
  for (cudaStream_t& stream : streams) cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  cudaMalloc(&d_data, kBytes);
  cudaMallocHost(&pinned, kBytes);
  cudaMallocManaged(&managed, 2 * kChunkBytes);
  cudaMemset(d_data, 0, kBytes);
  std::memset(pinned, 0, kBytes);
  std::memset(managed, 0, 2 * kChunkBytes);
  cudaDeviceSynchronize();
  const int status = run_scenario(argc, argv, {SCENARIO(repeated_launches), SCENARIO(pipeline),
      SCENARIO(ring_within_a_page), SCENARIO(last_row_in_graph), SCENARIO(dropped_access), SCENARIO(many_buffers),
      SCENARIO(many_rows)});
  cudaFree(d_data);
  cudaFree(managed);
  cudaFreeHost(pinned);
  return status;
}
