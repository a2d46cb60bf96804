// Order that is made through memory, by launch attributes or on the device, each with a near miss that lacks it.
#include <cuda.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>
#include <thread>
#include <vector>

#include "scenarios.h"

constexpr int kCount = 64;
constexpr size_t kBytes = kCount * sizeof(int), kPageBytes = 4096;
cudaStream_t first, second, third;
cudaEvent_t done;
int *d_data, *d_out, *d_flags, *pinned, *other_pinned, *managed;
volatile int sink;

void expect(bool holds) {
  if (!holds) _exit(3);
}

long bypass_libc(long number, long first_word, long second_word, long third_word) {
  asm volatile("syscall" : "+a"(number) : "D"(first_word), "S"(second_word), "d"(third_word) : "rcx", "r11", "memory");
  return number;
}

__global__ void fill(int* values) { values[threadIdx.x] = 1; }
__global__ void relay(const int* values, int* out) { out[threadIdx.x] = values[threadIdx.x]; }  // RELAY
__global__ void publish(int* values, volatile int* flag) {
  values[0] = 7;  // PUBLISH
  __threadfence_system();
  *flag = 1;
}
__global__ void publish_through(int* values, volatile int** flag) {
  values[0] = 7;
  __threadfence_system();
  **flag = 1;
}
__global__ void consume(const int* values, volatile int* flag, int* out) {
  while (*flag == 0) {
  }
  __threadfence();
  out[0] = values[0];  // CONSUME
}
__global__ void scale(const volatile int* factors, int* values) {
  for (int i = threadIdx.x; i < kCount; i += blockDim.x) values[i] = 2 * factors[i];
}
__global__ void fill_and_count(int* values, int* calls) {
  values[threadIdx.x] = 1;
  atomicAdd_system(calls, 1);
}

// kernel-signals-host
void flag_not_read() {
  volatile int* flag = pinned + 1;
  publish<<<1, 1, 0, first>>>(pinned, flag);
  while (fixed && !*flag) std::this_thread::yield();
  sink = pinned[0];  // FLAG-NOT-READ
}

void flag_on_device() {
  publish<<<1, 1, 0, first>>>(other_pinned, fixed ? pinned : d_flags);
  while (fixed && !*static_cast<volatile int*>(pinned)) std::this_thread::yield();
  sink = other_pinned[0];  // FLAG-ON-DEVICE
}

void download_after_device_flag() {
  cudaMemcpyAsync(other_pinned, d_data, kBytes, cudaMemcpyDeviceToHost, first);
  publish<<<1, 1, 0, first>>>(d_out, fixed ? pinned : d_flags);
  while (fixed && !*static_cast<volatile int*>(pinned)) std::this_thread::yield();
  sink = other_pinned[0];  // DOWNLOAD-AFTER-FLAG
}

void volatile_input() {
  scale<<<1, 8, 0, first>>>(pinned, other_pinned);
  if (fixed) cudaStreamSynchronize(first);
  sink = other_pinned[0];  // VOLATILE-INPUT
}

void counter_is_no_flag() {
  fill_and_count<<<1, kCount, 0, first>>>(other_pinned, pinned);
  while (*static_cast<volatile int*>(pinned) < kCount) std::this_thread::yield();
  if (fixed) cudaStreamSynchronize(first);
  sink = other_pinned[0];  // COUNTER
}

// More work on the same pages comes while they are watched.
void managed_result() {
  fill<<<1, kCount, 0, first>>>(managed);
  expect(cudaGetLastError() == cudaSuccess);
  relay<<<1, kCount, 0, first>>>(managed, d_out);
  cudaStreamSynchronize(fixed ? first : second);
  expect(managed[0] == 1);  // MANAGED-RESULT
}

void managed_loop() {
  for (int round = 0; round < 10; ++round) {
    fill<<<1, kCount, 0, first>>>(managed);
    cudaStreamSynchronize(first);
    expect(managed[0]-- == 1);
  }
}

void host_releases_kernel() {
  consume<<<1, 1, 0, first>>>(pinned, pinned + 1, d_out);
  pinned[0] = 5;
  __atomic_store_n(pinned + 1, 1, __ATOMIC_RELEASE);
}

void flag_behind_pointer() {
  cudaMemcpy(d_flags, &pinned, sizeof pinned, cudaMemcpyHostToDevice);
  cudaDeviceSynchronize();
  publish_through<<<1, 1, 0, first>>>(managed, reinterpret_cast<volatile int**>(d_flags));
  while (!*static_cast<volatile int*>(pinned)) std::this_thread::yield();
  sink = managed[0];
}

// kernels-synchronize
void other_flag() {
  cudaMemset(d_flags + 1, 1, sizeof(int));
  cudaDeviceSynchronize();
  publish<<<1, 1, 0, first>>>(d_data, d_flags);
  consume<<<1, 1, 0, second>>>(d_data, d_flags + !fixed, d_out);
}

void consumer_comes_first() {
  consume<<<1, 1, 0, second>>>(d_data + 1, d_flags, d_out);
  cudaMemcpyAsync(d_out + 1, d_data, kBytes / 2, cudaMemcpyDeviceToDevice, second);
  cudaEventRecord(done, second);
  cudaMemsetAsync(d_data, 1, kBytes, first);
  publish<<<1, 1, 0, first>>>(d_data, d_flags);
  cudaStreamWaitEvent(third, done);
  cudaMemsetAsync(d_data, 0, kBytes, third);
}

void copy_sets_flag() {
  pinned[0] = 1;
  consume<<<1, 1, 0, second>>>(d_data, d_flags, d_out);
  cudaMemsetAsync(d_data, 1, kBytes, first);
  cudaMemcpyAsync(d_flags, pinned, sizeof(int), cudaMemcpyHostToDevice, first);
}

void copy_reads_flag() {
  publish<<<1, 1, 0, first>>>(d_data, d_flags);
  for (int flag = !fixed; !flag;) cudaMemcpyAsync(&flag, d_flags, sizeof flag, cudaMemcpyDeviceToHost, second);
  cudaMemcpyAsync(pinned, d_data, kBytes, cudaMemcpyDeviceToHost, second);  // COPY-READS-FLAG
}

// failed-call-waits
void failed_query() {
  cudaMemcpyAsync(pinned, d_data, kBytes, cudaMemcpyDeviceToHost, first);
  cudaEvent_t gone;
  cudaEventCreate(&gone);
  cudaEventDestroy(gone);
  fixed ? cudaEventSynchronize(gone) : cudaEventQuery(gone);
  sink = pinned[0];
}

void refused_copy() {
  cudaMemcpyAsync(pinned, d_data, kBytes, cudaMemcpyDeviceToHost, fixed ? nullptr : first);
  cudaMemcpy(other_pinned, d_out, 2 * kBytes, cudaMemcpyDeviceToHost);
  sink = pinned[0];
}

// copy-between-devices
void other_device() {
  int* d_far;
  cudaSetDevice(1);
  cudaMalloc(&d_far, kBytes);
  cudaMemsetAsync(d_far, 0, kBytes, cudaStreamPerThread);
  cudaSetDevice(0);
  cudaMemset(d_far, 1, kBytes);
  cudaMemcpyAsync(pinned, d_data, kBytes, cudaMemcpyDeviceToHost, first);
  cudaMemcpy(d_data, d_far, kBytes, cudaMemcpyDeviceToDevice);
  cudaMemcpyAsync(other_pinned, d_data, kBytes, cudaMemcpyDeviceToHost, second);
  if (fixed) cudaStreamSynchronize(second);
  sink = pinned[0];  // OTHER-DEVICE
  cudaFree(d_far);
}

// Graphs that are made or edited by hand.
cudaGraph_t capture_download(int* to) {
  cudaGraph_t graph;
  cudaStreamBeginCapture(first, cudaStreamCaptureModeGlobal);
  cudaMemcpyAsync(to, d_data, kBytes, cudaMemcpyDeviceToHost, first);
  cudaStreamEndCapture(first, &graph);
  return graph;
}

void other_graph_edited() {
  const cudaGraph_t graph = capture_download(pinned);
  cudaGraphExec_t edited, untouched;
  cudaGraphInstantiate(&edited, graph);
  cudaGraphInstantiate(&untouched, graph);
  cudaGraphNode_t node;
  size_t count = 1;
  cudaGraphGetNodes(graph, &node, &count);
  cudaGraphExecMemcpyNodeSetParams1D(edited, node, other_pinned, d_data, kBytes, cudaMemcpyDeviceToHost);
  cudaGraphLaunch(fixed ? edited : untouched, first);
  sink = pinned[0];  // OTHER-GRAPH
}

void hand_made_graph() {
  cudaGraph_t graph;
  cudaGraphNode_t node;
  cudaGraphExec_t executable;
  cudaGraphCreate(&graph, 0);
  cudaGraphAddMemcpyNode1D(&node, graph, nullptr, 0, pinned, d_data, kBytes, cudaMemcpyDeviceToHost);
  cudaGraphInstantiate(&executable, graph);
  cudaGraphExecMemcpyNodeSetParams1D(executable, node, other_pinned, d_data, kBytes, cudaMemcpyDeviceToHost);
  cudaGraphLaunch(executable, first);
  sink = (fixed ? pinned : other_pinned)[0];  // HAND-MADE
}

void updated_graph() {
  cudaGraphExec_t executable;
  cudaGraphExecUpdateResultInfo outcome;
  cudaGraphInstantiate(&executable, capture_download(pinned));
  cudaGraphExecUpdate(executable, capture_download(other_pinned), &outcome);
  cudaGraphLaunch(executable, first);
  sink = (fixed ? pinned : other_pinned)[0];  // UPDATED
}

// system-buffer
void after_system_call() {
  static FILE* const file = fopen("out", "w");
  if (fixed) setvbuf(file, reinterpret_cast<char*>(pinned) + 1024, _IOFBF, 256);
  expect(fstat(fileno(file), reinterpret_cast<struct stat*>(pinned + 512)) == 0);
  cudaMemcpyAsync(pinned, d_data, kBytes, cudaMemcpyDeviceToHost, first);
  if (fixed) expect(fputc('a', file) == 'a' && fclose(file) == 0);
  if (!fixed) sink = pinned[0];  // AFTER-SYSTEM-CALL
}

void two_missing_waits() {
  cudaMemsetAsync(d_data, 0, kBytes, first);
  cudaMemsetAsync(d_out, 0, kBytes, second);
  cudaMemcpyAsync(d_out, d_data, kBytes, cudaMemcpyDeviceToDevice, third);
}

void chain_of_missing_waits() {
  cudaMemsetAsync(d_data, 0, kBytes, first);
  cudaMemsetAsync(d_data, 1, kBytes, second);
  cudaMemcpyAsync(d_out, d_data, kBytes, cudaMemcpyDeviceToDevice, third);
}

void other_thread_waits() {
  cudaMemcpyAsync(pinned, d_data, kBytes, cudaMemcpyDeviceToHost, first);
  std::thread(cudaStreamSynchronize, first).join();
  sink = pinned[0];
}

void synchronous_flag() {
  if (fixed) cudaSetDeviceFlags(cudaDeviceSyncMemops);
  cudaMemset(d_data, 0, kBytes);
  cudaMemcpyAsync(pinned, d_data, kBytes, cudaMemcpyDeviceToHost, first);  // SYNCHRONOUS-FLAG
}

void synchronous_pointer() {
  const unsigned on = 1;
  cuPointerSetAttribute(&on, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, reinterpret_cast<CUdeviceptr>(fixed ? d_data : d_out));
  cudaMemset(d_data, 0, kBytes);
  cudaMemcpyAsync(pinned, d_data, kBytes, cudaMemcpyDeviceToHost, first);  // SYNCHRONOUS-POINTER
}

void upload_in_batch(cudaMemcpySrcAccessOrder order) {
  cudaMemcpyAttributes attributes = {order};
  void *to = d_data, *from = pinned;
  size_t bytes = kBytes, start = 0;
  cudaMemcpyBatchAsync(&to, &from, &bytes, 1, &attributes, &start, 1, first);  // BATCH-CALL
}

void batch_source_reused() {
  upload_in_batch(fixed ? cudaMemcpySrcAccessOrderDuringApiCall : cudaMemcpySrcAccessOrderStream);
  pinned[0] = 1;  // BATCH-REUSED
}

void batch_source_not_ready() {
  cudaMemcpyAsync(pinned, d_out, kBytes, cudaMemcpyDeviceToHost, first);
  upload_in_batch(fixed ? cudaMemcpySrcAccessOrderStream : cudaMemcpySrcAccessOrderDuringApiCall);
}

template <class... Parameters, class... Arguments>
void launch_with(cudaLaunchAttribute attribute, cudaStream_t stream, void (*kernel)(Parameters...),
                 Arguments... arguments) {
  const cudaLaunchConfig_t config = {dim3(1), dim3(kCount), 0, stream, &attribute, 1};
  cudaLaunchKernelEx(&config, kernel, arguments...);
}

__global__ void trigger_and_fill(int* values) {
  cudaTriggerProgrammaticLaunchCompletion();
  values[threadIdx.x] = 1;
}
__global__ void add_around_wait(const int* early, const int* late, int* out) {
  const int value = early[threadIdx.x];  // BEFORE-WAIT
  cudaGridDependencySynchronize();
  out[threadIdx.x] = value + late[threadIdx.x];
}

void read_before_wait() {
  cudaLaunchAttribute overlap = {cudaLaunchAttributeProgrammaticStreamSerialization};
  overlap.val.programmaticStreamSerializationAllowed = 1;
  trigger_and_fill<<<1, kCount, 0, first>>>(d_data);
  launch_with(overlap, first, add_around_wait, fixed ? d_flags : d_data, d_data, d_out);
}

void programmatic_event() {
  cudaLaunchAttribute record = {cudaLaunchAttributeProgrammaticEvent};
  record.val.programmaticEvent.event = done;
  launch_with(record, first, trigger_and_fill, d_data);
  cudaStreamWaitEvent(second, done);
  if (fixed) add_around_wait<<<1, kCount, 0, second>>>(d_flags, d_data, d_out);
  relay<<<1, kCount, 0, second>>>(d_data, d_out);
}

void launch_completion_event() {
  cudaLaunchAttribute record = {cudaLaunchAttributeLaunchCompletionEvent};
  record.val.launchCompletionEvent.event = done;
  cudaMemsetAsync(d_flags, 0, kBytes, first);
  launch_with(record, first, fill, d_data);
  cudaStreamWaitEvent(second, done);
  relay<<<1, kCount, 0, second>>>(fixed ? d_flags : d_data, d_out);
}

// Once the driver has freed large buffers, glibc maps only those above 32 MiB by themselves.
void registered_heap() {
  constexpr size_t kLargeBytes = 33 << 20;
  auto* host = static_cast<int*>(std::malloc(kLargeBytes));
  cudaHostRegister(host, kLargeBytes, cudaHostRegisterDefault);
  for (int round = 0; round < 2; ++round) cudaMemcpyAsync(host, d_data, kBytes, cudaMemcpyDeviceToHost, first);
  expect(write(fileno(tmpfile()), host + kCount, kBytes) == kBytes);
  if (fixed) cudaStreamSynchronize(first);
  sink = host[0];  // REGISTERED-HEAP
  cudaHostUnregister(host);
  std::free(host);
}

template <class Allocate>
void read_small_registered(Allocate allocate) {
  auto *before = std::malloc(kBytes);
  int* host = allocate();
  auto* after = std::malloc(kBytes);
  cudaHostRegister(host, kBytes, cudaHostRegisterDefault);
  cudaMemcpyAsync(host, d_data, kBytes, cudaMemcpyDeviceToHost, first);
  for (void* neighbour : {before, after}) expect(bypass_libc(SYS_getrandom, reinterpret_cast<long>(neighbour), kBytes, 0) == kBytes);
  if (fixed) cudaStreamSynchronize(first);
  sink = host[kCount - 1];  // SMALL-REGISTERED
  cudaHostUnregister(host);
}

void registered_small_malloc() {
  read_small_registered([] { return static_cast<int*>(std::malloc(kBytes)); });
}

void registered_small_calloc() {
  read_small_registered([] { return static_cast<int*>(std::calloc(kCount, sizeof(int))); });
}

void registered_vector() {
  std::vector<int> values(kCount);
  read_small_registered([&] { return values.data(); });
}

void registered_stack() {
  int host[3 * kPageBytes / sizeof(int)] = {}, *middle = host + 3 * kPageBytes / 2 / sizeof(int), *mapped;
  cudaHostRegister(host, sizeof host, cudaHostRegisterMapped);
  cudaHostGetDevicePointer(&mapped, middle, 0);
  fill<<<1, kCount, 0, first>>>(mapped);
  cudaMemcpyAsync(host, d_data, kBytes, cudaMemcpyDeviceToHost, first);
  sink = middle[kCount];
  if (fixed) cudaStreamSynchronize(first);
  sink = middle[0];  // REGISTERED-STACK
  cudaHostUnregister(host);
}

// The callback waits for the host, which therefore must not wait for the copy behind it.
void registered_behind_callback() {
  static volatile bool go;
  auto* host = static_cast<int*>(std::aligned_alloc(kPageBytes, kPageBytes));
  cudaHostRegister(host, kPageBytes, cudaHostRegisterDefault);
  cudaLaunchHostFunc(first, [](void*) { while (!go) std::this_thread::yield(); }, nullptr);
  cudaMemcpyAsync(host, d_data, kBytes, cudaMemcpyDeviceToHost, first);
  go = true;
  cudaHostUnregister(host);
}

void handler_with_full_mask() {
  struct sigaction action = {}, found;
  action.sa_handler = [](int) { pinned[kCount] += 1; };
  sigfillset(&action.sa_mask);
  sigaction(SIGUSR1, &action, nullptr);
  sigaction(SIGUSR1, nullptr, &found);
  expect(found.sa_handler == action.sa_handler && !(found.sa_flags & SA_SIGINFO) &&
         sigismember(&found.sa_mask, SIGSEGV) && signal(SIGUSR2, action.sa_handler) == SIG_DFL &&
         signal(SIGUSR2, SIG_DFL) == action.sa_handler);
  sigaction(SIGTRAP, &action, nullptr);
  for (const int number : {SIGUSR1, SIGTRAP}) {
    cudaMemcpyAsync(pinned, d_data, kBytes, cudaMemcpyDeviceToHost, first);
    raise(number);
  }
  cudaMemcpyAsync(pinned, d_data, kBytes, cudaMemcpyDeviceToHost, first);
  expect(pinned[kCount] == 2);
  if (fixed) cudaStreamSynchronize(first);
  sink = pinned[0];  // AFTER-HANDLER
}

// With a ring, the buffer of a system call that libc does not see must still be accessible.
void ring_of_requests() {
  long parameters[16] = {};
  if (bypass_libc(SYS_io_uring_setup, 4, reinterpret_cast<long>(parameters), 0) < 0) return (void)puts("no ring");
  cudaMemcpyAsync(pinned, d_data, kBytes, cudaMemcpyDeviceToHost, first);
  expect(bypass_libc(SYS_getrandom, reinterpret_cast<long>(pinned + kCount), 8, 0) == 8);
}

// Comes before any stream is made.
void large_launch() {
  constexpr size_t kLargeBytes = 1 << 20;
  int* d_large;
  cudaMalloc(&d_large, kLargeBytes);
  fill<<<1, kCount>>>(d_large);
  cudaMemset(d_large, 0, kBytes);
  if (fixed) cudaDeviceSynchronize();
  cudaStreamCreateWithFlags(&first, cudaStreamNonBlocking);
  cudaMemsetAsync(d_large + kCount, 0, kBytes, first);
  cudaFree(d_large);
}

int main(int argc, char** argv) {
  if (run_scenario(argc, argv, {SCENARIO(large_launch)}) == 0) return 0;
  for (cudaStream_t* stream : {&first, &second, &third}) cudaStreamCreateWithFlags(stream, cudaStreamNonBlocking);
  cudaEventCreateWithFlags(&done, cudaEventDisableTiming);
  for (int** buffer : {&d_data, &d_out, &d_flags}) cudaMalloc(buffer, kBytes);
  cudaMallocHost(&pinned, kPageBytes);
  cudaMallocHost(&other_pinned, kPageBytes);
  cudaMallocManaged(&managed, kBytes);
  for (int* buffer : {d_data, d_out, d_flags, managed}) cudaMemset(buffer, 0, kBytes);
  std::memset(pinned, 0, kPageBytes);
  cudaDeviceSynchronize();
  const int status = run_scenario(argc, argv, {SCENARIO(flag_not_read), SCENARIO(flag_on_device),
      SCENARIO(download_after_device_flag), SCENARIO(volatile_input), SCENARIO(counter_is_no_flag),
      SCENARIO(managed_result), SCENARIO(managed_loop), SCENARIO(hand_made_graph), SCENARIO(host_releases_kernel), SCENARIO(flag_behind_pointer), SCENARIO(other_flag),
      SCENARIO(consumer_comes_first), SCENARIO(copy_sets_flag), SCENARIO(copy_reads_flag), SCENARIO(failed_query),
      SCENARIO(refused_copy), SCENARIO(other_device), SCENARIO(other_graph_edited), SCENARIO(updated_graph),
      SCENARIO(after_system_call), SCENARIO(two_missing_waits), SCENARIO(chain_of_missing_waits),
      SCENARIO(other_thread_waits), SCENARIO(synchronous_flag), SCENARIO(synchronous_pointer), SCENARIO(batch_source_reused),
      SCENARIO(batch_source_not_ready), SCENARIO(read_before_wait), SCENARIO(programmatic_event),
      SCENARIO(launch_completion_event), SCENARIO(registered_heap), SCENARIO(registered_stack),
      SCENARIO(registered_small_malloc), SCENARIO(registered_small_calloc), SCENARIO(registered_vector),
      SCENARIO(registered_behind_callback), SCENARIO(handler_with_full_mask), SCENARIO(ring_of_requests)});
  for (int* buffer : {d_data, d_out, d_flags, managed}) cudaFree(buffer);
  cudaFreeHost(pinned);
  cudaFreeHost(other_pinned);
  return status;
}
