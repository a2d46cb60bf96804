// Work in streams that is not waited for, each with its correct twin.
#include <aio.h>
#include <fcntl.h>
#include <semaphore.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <thread>

#include "scenarios.h"

constexpr int kCount = 96;
constexpr size_t kBytes = kCount * sizeof(int);
cudaStream_t first, second;
cudaEvent_t done;
int *d_data, *pinned, *managed;
volatile int sink;
__managed__ int tally;

__global__ void produce(int* values) { values[threadIdx.x] = 1; }  // PRODUCE
__global__ void count(int* total) { atomicAdd(total, 1); }  // COUNT
__global__ void count_in_tally() { atomicAdd(&tally, 1); }
__global__ void signal_host(int* values, volatile int* flag) {
  values[0] = 7;
  __threadfence_system();
  *flag = 1;
}

void download(cudaStream_t stream) { cudaMemcpyAsync(pinned, d_data, kBytes, cudaMemcpyDeviceToHost, stream); }
void upload(cudaStream_t stream) { cudaMemcpyAsync(d_data, pinned, kBytes, cudaMemcpyHostToDevice, stream); }

void refill() {
  for (int round = 0; round < 4; ++round) {
    for (int i = 0; i < kCount; ++i) pinned[i] = round;  // REFILL
    upload(first);
    sink = pinned[0];
    if (fixed) cudaStreamSynchronize(first);
  }
}

void wrong_half() {
  cudaMemcpyAsync(pinned, d_data, kBytes / 2, cudaMemcpyDeviceToHost, first);
  cudaMemcpyAsync(pinned + kCount / 2, d_data, kBytes / 2, cudaMemcpyDeviceToHost, second);
  cudaStreamSynchronize(first);
  for (int i = 0; i < (fixed ? kCount / 2 : kCount); ++i) sink = pinned[i];  // WRONG-HALF
}

void query() {
  download(first);
  cudaEventRecord(done, fixed ? first : second);
  while (cudaEventQuery(done) == cudaErrorNotReady) {
  }
  sink = pinned[1];  // QUERY
}

void write_to_file() {
  const int file = open("out", O_WRONLY | O_CREAT, 0600);
  cudaMemcpyAsync(pinned, d_data, kBytes / 2, cudaMemcpyDeviceToHost, first);
  if (write(file, pinned + (fixed ? kCount / 2 : 0), kBytes / 2) != kBytes / 2) _exit(3);  // TO-FILE
}

void random_bytes() {
  cudaMemcpyAsync(d_data, pinned, kBytes / 2, cudaMemcpyHostToDevice, first);
  if (getrandom(pinned + (fixed ? kCount / 2 : 0), kBytes / 2, 0) != kBytes / 2) _exit(3);  // RANDOM
}

void gathered_write() {
  const int file = open("out", O_WRONLY | O_CREAT, 0600);
  cudaMemcpyAsync(pinned, d_data, kBytes / 2, cudaMemcpyDeviceToHost, first);
  const iovec part{pinned + (fixed ? kCount / 2 : 0), kBytes / 2};
  if (pwritev(file, &part, 1, 0) != kBytes / 2) _exit(3);  // GATHERED
}

// Runs `call` on memory that shares its page with bytes in flight.
template <class Call>
void beside_a_copy(Call call) {
  char* page;
  cudaMallocHost(&page, 4096);
  std::memset(page, 0, 4096);
  std::strcpy(page + 1024, "out");
  cudaMemcpyAsync(page, d_data, kBytes, cudaMemcpyDeviceToHost, first);
  if (!call(page + 1024)) _exit(3);
  cudaFreeHost(page);
}

void system_calls() {
  const int file = open("out", O_RDWR | O_CREAT, 0600);
  FILE* stream = fdopen(file, "w");
  setvbuf(stream, nullptr, _IONBF, 0);
  beside_a_copy([&](char* text) { return fputs(text, stream) >= 0; });
  beside_a_copy([&](char* text) { return fwrite_unlocked(text, 1, 200, stream) == 200; });
  beside_a_copy([&](char* text) { return access(text, R_OK) == 0; });
  beside_a_copy([&](char* room) { return fstat(file, reinterpret_cast<struct stat*>(room)) == 0; });
  beside_a_copy([&](char* room) { return syscall(SYS_pread64, file, room, 8, 0) == 8; });
  beside_a_copy([&](char* room) {
    const timespec past{};
    return sem_init((sem_t*)(room + 64), 0, 0) == 0 && usleep(1) == 0 &&
           sem_timedwait((sem_t*)(room + 64), &past) == -1 && errno == ETIMEDOUT;
  });
  // The page must stay open although more work comes while the call is waiting.
  beside_a_copy([&](char* room) {
    int ends[2];
    ssize_t count = pipe(ends);
    std::thread reader([&] { count = read(ends[0], room, 4); });
    usleep(20'000);
    cudaMemcpyAsync(room - 1024, d_data, kBytes, cudaMemcpyDeviceToHost, first);
    const bool sent = write(ends[1], "four", 4) == 4;
    reader.join();
    return sent && count == 4;
  });
  beside_a_copy([&](char* room) {
    aiocb request{};
    request.aio_fildes = file, request.aio_buf = room, request.aio_nbytes = 8;
    const aiocb* const waited = &request;
    return aio_read(&request) == 0 && aio_suspend(&waited, 1, nullptr) == 0 && aio_return(&request) == 8;
  });
}

void forked_graph() {
  cudaGraph_t forked;
  cudaGraphExec_t executable;
  cudaStreamBeginCapture(first, cudaStreamCaptureModeGlobal);
  if (!fixed) cudaEventRecord(done, first);
  produce<<<1, kCount / 2, 0, first>>>(d_data);
  if (fixed) cudaEventRecord(done, first);
  cudaStreamWaitEvent(second, done);
  produce<<<1, kCount / 2, 0, first>>>(d_data + kCount / 2);
  cudaMemcpyAsync(pinned, d_data, kBytes / 2, cudaMemcpyDeviceToHost, second);
  cudaEventRecord(done, second);
  cudaStreamWaitEvent(first, done);
  cudaStreamEndCapture(first, &forked);
  cudaGraphInstantiate(&executable, forked);
  for (int round = 0; round < 3; ++round) cudaGraphLaunch(executable, first);  // FORKED
  cudaGraphExecDestroy(executable);
  cudaGraphDestroy(forked);
}

void fresh_managed() {
  int *by_host, *by_call, *by_kernel, *by_callback;
  for (int** total : {&by_host, &by_call, &by_kernel, &by_callback}) cudaMallocManaged(total, kBytes);
  if (fixed) *by_host = 0;
  cudaMemsetAsync(by_call, 0, kBytes, first);
  produce<<<1, 1, 0, first>>>(by_kernel);
  cudaLaunchHostFunc(first, [](void* total) { *static_cast<int*>(total) = 0; }, by_callback);
  for (int* total : {by_call, by_kernel, by_callback, by_host}) count<<<1, 1, 0, first>>>(total);
  for (int* total : {by_host, by_call, by_kernel, by_callback}) cudaFree(total);
}

// Comes before any stream is made.
void late_stream() {
  constexpr size_t kLargeBytes = 1 << 20;
  int *d_large, *d_copy;
  cudaMalloc(&d_large, kLargeBytes);
  cudaMalloc(&d_copy, kLargeBytes);
  cudaMemset(d_large, 0, kLargeBytes);
  cudaDeviceSynchronize();
  produce<<<1, kCount>>>(d_large);
  if (fixed) cudaDeviceSynchronize();
  cudaStream_t late;
  cudaStreamCreateWithFlags(&late, cudaStreamNonBlocking);
  cudaMemcpyAsync(d_copy, d_large, kLargeBytes, cudaMemcpyDeviceToDevice, late);  // LATE-STREAM
  cudaFree(d_large);
  cudaFree(d_copy);
}

void callback() {
  download(first);
  cudaLaunchHostFunc(fixed ? first : second, [](void*) { sink = pinned[2]; }, nullptr);  // CALLBACK
  if (fixed) download(first);
  cudaStreamSynchronize(second);
}

void callback_wakes_host() {
  static std::atomic<bool> ready;
  download(first);
  cudaStreamAddCallback(fixed ? first : second, [](cudaStream_t, cudaError_t, void*) { ready = true; }, nullptr, 0);
  while (!ready) std::this_thread::yield();
  sink = pinned[2];  // WOKEN
}

void per_thread() {
  std::thread([] {
    upload(cudaStreamPerThread);
    if (fixed) cudaStreamSynchronize(cudaStreamPerThread);
  }).join();
  cudaMemsetAsync(d_data, 0, kBytes, cudaStreamPerThread);  // PER-THREAD
}

void non_blocking() {
  cudaStream_t apart;
  cudaStreamCreateWithFlags(&apart, fixed ? cudaStreamDefault : cudaStreamNonBlocking);
  cudaMemset(d_data, 0, kBytes);
  cudaMemcpyAsync(pinned, d_data, kBytes, cudaMemcpyDeviceToHost, apart);  // NON-BLOCKING
  cudaStreamDestroy(apart);
}

void interleaved_rows() {
  cudaMemset2DAsync(d_data, 32, 0, 16, 12, first);
  cudaMemset2DAsync(d_data + (fixed ? 4 : 3), 32, 0, 16, 12, second);  // ROWS
}

void allocated_elsewhere() {
  int* d_scratch;
  cudaMallocAsync(&d_scratch, kBytes, first);
  cudaEventRecord(done, first);
  if (fixed) cudaStreamWaitEvent(second, done);
  cudaMemsetAsync(d_scratch, 0, kBytes, second);  // ALLOCATED
  cudaFreeAsync(d_scratch, second);
}

void graph() {
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  cudaStreamBeginCapture(first, cudaStreamCaptureModeGlobal);
  cudaEventRecord(done, first);
  cudaStreamWaitEvent(second, done);
  download(second);
  cudaEventRecord(done, second);
  cudaStreamWaitEvent(first, done);
  cudaStreamEndCapture(first, &graph);
  pinned[0] = 1;
  cudaGraphInstantiate(&executable, graph);
  cudaGraphDestroy(graph);
  cudaGraphLaunch(executable, first);
  cudaGraphLaunch(executable, second);
  cudaStreamSynchronize(fixed ? second : first);
  sink = pinned[0];  // GRAPH
  cudaGraphExecDestroy(executable);
}

void pool_memory_freed() {
  int *d_unused, *d_scratch;
  cudaMallocAsync(&d_unused, kBytes, first);
  cudaFree(d_unused);
  cudaMallocAsync(&d_scratch, kBytes, first);
  cudaMemsetAsync(d_scratch, 0, kBytes, first);
  if (fixed) cudaStreamSynchronize(first);
  cudaFree(d_scratch);  // POOL-FREE
}

void read_after_pool_free() {
  int* d_scratch;
  fixed ? cudaMalloc(&d_scratch, kBytes) : cudaMallocAsync(&d_scratch, kBytes, second);
  cudaStreamSynchronize(second);
  download(first);
  cudaFree(d_scratch);
  sink = pinned[0];  // AFTER-POOL-FREE
}

// Gives the executable graph of what `capture` puts in the first stream.
template <class Capture>
cudaGraphExec_t captured(Capture capture) {
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  cudaStreamBeginCapture(first, cudaStreamCaptureModeGlobal);
  capture();
  cudaStreamEndCapture(first, &graph);
  cudaGraphInstantiate(&executable, graph);
  cudaGraphDestroy(graph);
  return executable;
}

void graph_records_event() {
  const cudaGraphExec_t executable = captured([] {
    download(first);
    cudaEventRecordWithFlags(done, first, cudaEventRecordExternal);
  });
  cudaGraphLaunch(executable, first);
  cudaEventSynchronize(done);
  sink = pinned[0];
  cudaGraphLaunch(executable, first);
  if (fixed) cudaEventSynchronize(done);
  sink = pinned[0];  // GRAPH-RECORDS
  cudaGraphExecDestroy(executable);
}

void graph_waits_for_event() {
  const cudaGraphExec_t executable = captured([] {
    cudaStreamWaitEvent(first, done, cudaEventWaitExternal);
    cudaMemcpyAsync(pinned, d_data, kBytes, cudaMemcpyDeviceToHost, first);  // GRAPH-WAITS
  });
  if (!fixed) cudaEventRecord(done, second);
  cudaMemsetAsync(d_data, 1, kBytes, second);
  if (fixed) cudaEventRecord(done, second);
  cudaGraphLaunch(executable, first);
  cudaGraphExecDestroy(executable);
}

void graph_given_other_event() {
  cudaEvent_t other;
  cudaGraph_t graph;
  cudaGraphNode_t record;
  cudaGraphExec_t executable;
  cudaEventCreate(&other);
  cudaGraphCreate(&graph, 0);
  cudaGraphAddEventRecordNode(&record, graph, nullptr, 0, done);
  cudaGraphInstantiate(&executable, graph);
  cudaGraphExecEventRecordNodeSetEvent(executable, record, other);
  download(first);
  cudaGraphLaunch(executable, first);
  cudaEventSynchronize(fixed ? other : done);
  sink = pinned[0];  // OTHER-EVENT
  cudaGraphExecDestroy(executable);
  cudaGraphDestroy(graph);
  cudaEventDestroy(other);
}

void beside_graph_with_host_node() {
  const cudaGraphExec_t executable = captured([] {
    produce<<<1, kCount, 0, first>>>(pinned);
    cudaLaunchHostFunc(first, [](void*) { ++pinned[0]; }, nullptr);
    upload(first);
  });
  cudaGraphLaunch(executable, first);
  cudaGraphLaunch(executable, first);
  cudaStreamSynchronize(first);
  download(second);
  if (fixed) cudaStreamSynchronize(second);
  sink = pinned[0];  // BESIDE-HOST-NODE
  cudaGraphExecDestroy(executable);
}

void many_streams() {
  cudaStream_t streams[kBytes];
  for (size_t i = 0; i < kBytes; ++i) {
    cudaStreamCreate(&streams[i]);
    cudaMemsetAsync(reinterpret_cast<char*>(d_data) + i, 1, 1, streams[i]);
  }
  if (fixed) cudaStreamSynchronize(streams[kBytes - 1]);
  cudaMemsetAsync(reinterpret_cast<char*>(d_data) + kBytes - 1, 1, 1, streams[0]);  // MANY-STREAMS
  for (cudaStream_t stream : streams) cudaStreamDestroy(stream);
}

void kernel_halves() {
  produce<<<1, kCount / 2, 0, first>>>(d_data);
  produce<<<1, kCount / 2, 0, second>>>(d_data + kCount / 2 - !fixed);
}

void kernel_and_copy() {
  count<<<1, 8, 0, first>>>(d_data);
  count<<<1, 8, 0, second>>>(d_data);
  if (fixed) cudaStreamSynchronize(second);
  cudaMemcpyAsync(pinned, d_data, 4, cudaMemcpyDeviceToHost, first);  // KERNEL-AND-COPY
}

void managed_tail() {
  produce<<<1, kCount / 2, 0, first>>>(managed);
  for (int i = kCount - 1; i >= kCount / 2 - !fixed; --i) managed[i] = 2;  // MANAGED-TAIL
}

void managed_variable() {
  count_in_tally<<<1, 8>>>();
  if (fixed) cudaDeviceSynchronize();
  sink = tally;  // MANAGED-VARIABLE
}

void polled_flag() {
  volatile int* flag = pinned + 1;
  signal_host<<<1, 1, 0, first>>>(pinned, flag);
  while (!*flag) std::this_thread::yield();
  sink = pinned[0];
}

void destroyed_stream() {
  cudaStream_t brief;
  cudaStreamCreate(&brief);
  if (!fixed) cudaStreamDestroy(brief);
  cudaMemsetAsync(d_data, 0, kBytes, brief);  // DESTROYED-STREAM
  produce<<<1, 1, 0, brief>>>(d_data);
  cudaStreamSynchronize(brief);
  if (fixed) cudaStreamDestroy(brief);
}

void destroyed_twice() {
  cudaEvent_t mark;
  cudaEventCreate(&mark);
  if (!fixed) cudaEventDestroy(mark);
  cudaEventDestroy(mark);  // DESTROYED-TWICE
}

void never_created() {
  cudaEvent_t mark = fixed ? done : reinterpret_cast<cudaEvent_t>(0x5550);
  cudaEventRecord(mark);  // NEVER-CREATED
}

int main(int argc, char** argv) {
  if (run_scenario(argc, argv, {SCENARIO(late_stream)}) == 0) return 0;
  cudaStreamCreate(&first);
  cudaStreamCreate(&second);
  cudaEventCreate(&done);
  cudaMalloc(&d_data, kBytes);
  cudaMallocHost(&pinned, kBytes);
  cudaMallocManaged(&managed, kBytes);
  for (int* buffer : {d_data, pinned, managed}) cudaMemset(buffer, 0, kBytes);
  cudaDeviceSynchronize();
  const int status = run_scenario(argc, argv, {SCENARIO(refill), SCENARIO(wrong_half), SCENARIO(query),
      SCENARIO(write_to_file), SCENARIO(random_bytes), SCENARIO(gathered_write), SCENARIO(system_calls),
      SCENARIO(callback), SCENARIO(callback_wakes_host), SCENARIO(per_thread),
      SCENARIO(non_blocking), SCENARIO(interleaved_rows), SCENARIO(allocated_elsewhere), SCENARIO(graph),
      SCENARIO(forked_graph), SCENARIO(fresh_managed), SCENARIO(kernel_halves), SCENARIO(kernel_and_copy), SCENARIO(managed_tail), SCENARIO(managed_variable),
      SCENARIO(pool_memory_freed), SCENARIO(read_after_pool_free), SCENARIO(graph_records_event),
      SCENARIO(graph_waits_for_event), SCENARIO(graph_given_other_event), SCENARIO(beside_graph_with_host_node),
      SCENARIO(many_streams), SCENARIO(polled_flag), SCENARIO(destroyed_stream), SCENARIO(destroyed_twice), SCENARIO(never_created)});
  cudaFree(d_data);
  cudaFree(managed);
  cudaFreeHost(pinned);
  return status;
}
