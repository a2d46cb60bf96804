// Programs that make life hard for a checker. Each ends with one double free, unless it is given a second argument.
#include <cuda_runtime_api.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>
#include <thread>
#include <vector>

char** arguments;

void require(bool condition) {
  if (!condition) std::abort();
}

void* device_block(size_t bytes) {
  void* block = nullptr;
  require(cudaMalloc(&block, bytes) == cudaSuccess);
  return block;
}

void round_trip(int seed, cudaStream_t stream = nullptr) {
  std::vector<int> sent(64, seed);
  int received[64], *pinned;
  void* block = device_block(sizeof received);
  cudaMallocHost(reinterpret_cast<void**>(&pinned), sizeof received);
  cudaMemcpyAsync(block, sent.data(), sizeof received, cudaMemcpyHostToDevice, stream);
  cudaMemcpyAsync(pinned, block, sizeof received, cudaMemcpyDeviceToHost, stream);
  cudaMemcpyAsync(received, block, sizeof received, cudaMemcpyDeviceToHost, stream);
  cudaStreamSynchronize(stream);
  require(pinned[63] == seed && received[63] == seed);
  cudaFreeHost(pinned);
  cudaFree(block);
}

struct Resident {
  void* block = device_block(32);
  ~Resident() {
    round_trip(5);
    cudaFree(block);
  }
} resident;

void threads() {
  std::vector<std::thread> workers;
  for (int worker = 0; worker < 32; ++worker)
    workers.emplace_back([worker] {
      cudaStream_t stream = cudaStreamPerThread;
      if (worker % 2) cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
      for (int round = 0; round < 10; ++round) round_trip(worker * 100 + round, stream);
      if (worker % 2) cudaStreamDestroy(stream);
    });
  for (std::thread& worker : workers) worker.join();
}

void forks() {
  std::atomic<bool> done = false;
  std::thread busy([&] {
    while (!done) round_trip(1);
  });
  for (int round = 0; round < 20; ++round) {
    const pid_t child = fork();
    if (child == 0) _exit(std::string(100, 'x').size() == 100 && write(1, "", 0) == 0 ? 0 : 1);
    int status = -1;
    require(waitpid(child, &status, 0) == child && status == 0);
  }
  done = true;
  busy.join();
}

void execs() {
  arguments[1] = const_cast<char*>("plain");
  execv(arguments[0], arguments);
}

void closes_descriptors() {
  closefrom(3);
  round_trip(2);
}

// As a garbage collector does: it faults on purpose, on a small signal stack of its own.
void own_handler() {
  static char* page = static_cast<char*>(mmap(nullptr, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  static char signal_stack[32 << 10];
  const stack_t stack{signal_stack, 0, sizeof signal_stack};
  sigaltstack(&stack, nullptr);
  struct sigaction action {}, seen {};
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  action.sa_sigaction = [](int, siginfo_t* info, void*) {
    if (info->si_addr != page) _exit(7);
    mprotect(page, 4096, PROT_READ | PROT_WRITE);
  };
  sigaction(SIGSEGV, &action, &seen);
  require(seen.sa_handler == SIG_DFL);
  sigaction(SIGSEGV, nullptr, &seen);
  require(seen.sa_sigaction == action.sa_sigaction);
  *static_cast<volatile char*>(page) = 1;
}

void handler_and_device_access() {
  own_handler();
  *static_cast<volatile char*>(resident.block) = 1;  // HANDLED
}

void jumps_out_of_handler() {
  static sigjmp_buf resume;
  signal(SIGSEGV, [](int) { siglongjmp(resume, 1); });
  for (int round = 0; round < 3; ++round)
    if (!sigsetjmp(resume, 1)) *reinterpret_cast<volatile int*>(16 + round * 4) = 1;
}

// The host fills one half of a page while the other is being copied.
void blocks_signals() {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);
  char* pinned;
  cudaMallocHost(reinterpret_cast<void**>(&pinned), 64);
  std::memset(pinned, 0, 64);
  cudaMemcpyAsync(resident.block, pinned, 32, cudaMemcpyHostToDevice, nullptr);
  pinned[40] = 1;
  cudaFreeHost(pinned);
}

void coroutine() {
  static ucontext_t outer, inner;
  std::vector<char> stack(1 << 20);
  getcontext(&inner);
  inner.uc_stack = {stack.data(), 0, stack.size()};
  inner.uc_link = &outer;
  makecontext(&inner, +[] { round_trip(3); }, 0);
  swapcontext(&outer, &inner);
}

void heap_overrun() {
  std::vector<char> small(24);
  cudaMemcpy(resident.block, small.data(), 32, cudaMemcpyHostToDevice);  // OVERRUN
}

int main(int argc, char** argv) {
  arguments = argv;
  const std::map<std::string, void (*)()> scenarios = {
      {"plain", [] { round_trip(0); }}, {"threads", threads}, {"forks", forks}, {"execs", execs},
      {"closes_descriptors", closes_descriptors}, {"own_handler", own_handler},
      {"handler_and_device_access", handler_and_device_access}, {"jumps_out_of_handler", jumps_out_of_handler},
      {"blocks_signals", blocks_signals}, {"coroutine", coroutine}, {"heap_overrun", heap_overrun}};
  scenarios.at(argv[1])();
  void* block = device_block(16);
  cudaFree(block);
  if (argc == 2) cudaFree(block);  // AGAIN
  std::puts("ok");
}
