// Runs a stream program that it reads from its input, one step a line: a word and four numbers.
//
// Streams: 0 legacy, 1 per-thread, 2 and 3 blocking, 4 and 5 non-blocking. Buffers: 0 and 1 device, 2 pinned, 3 pageable;
// a place is a buffer times kParts, plus a part.
#include <cstdio>
#include <cstring>

constexpr int kParts = 2, kPartBytes = 64;

__global__ void move(char* to, const char* from) { to[threadIdx.x] = from[threadIdx.x]; }

int main() {
  cudaStream_t streams[6] = {cudaStreamLegacy, cudaStreamPerThread};
  cudaEvent_t events[2];
  static char pageable[kParts * kPartBytes];
  char* buffers[4] = {nullptr, nullptr, nullptr, pageable};
  for (int s = 2; s < 6; ++s) cudaStreamCreateWithFlags(&streams[s], s < 4 ? 0 : cudaStreamNonBlocking);
  for (cudaEvent_t& event : events) cudaEventCreate(&event);
  cudaMalloc(&buffers[0], sizeof pageable);
  cudaMalloc(&buffers[1], sizeof pageable);
  cudaMallocHost(&buffers[2], sizeof pageable);
  for (int b = 0; b < 3; ++b) cudaMemset(buffers[b], 0, sizeof pageable);
  cudaDeviceSynchronize();

  const auto place = [&](int number) { return buffers[number / kParts] + number % kParts * kPartBytes; };
  char word[32];
  for (int s, to, from, e; scanf("%31s %d %d %d %d", word, &s, &to, &from, &e) == 5;) {
    const auto is = [&](const char* name) { return strcmp(word, name) == 0; };
    if (is("copy_async")) cudaMemcpyAsync(place(to), place(from), kPartBytes, cudaMemcpyDefault, streams[s]);
    if (is("copy")) cudaMemcpy(place(to), place(from), kPartBytes, cudaMemcpyDefault);
    if (is("fill_async")) cudaMemsetAsync(place(to), 1, kPartBytes, streams[s]);
    if (is("fill")) cudaMemset(place(to), 1, kPartBytes);
    if (is("kernel")) move<<<1, kPartBytes, 0, streams[s]>>>(place(to), place(from));
    if (is("record")) cudaEventRecord(events[e], streams[s]);
    if (is("wait")) cudaStreamWaitEvent(streams[s], events[e]);
    if (is("sync_stream")) cudaStreamSynchronize(streams[s]);
    if (is("sync_event")) cudaEventSynchronize(events[e]);
    if (is("sync_device")) cudaDeviceSynchronize();
    if (is("host_read")) printf("%d\n", place(from)[5]);
    if (is("host_write")) place(to)[5] = 2;
  }
  cudaDeviceSynchronize();
  cudaFree(buffers[0]);
  cudaFree(buffers[1]);
  cudaFreeHost(buffers[2]);
}
