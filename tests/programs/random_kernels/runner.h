// Runs the thread functions that tests/e2e/test_random_kernels.py writes, on the device and on the host, and compares.
// On the host each thread of a block is a coroutine that yields at barriers.
#pragma once

#include <ucontext.h>

#include <cstdio>
#include <vector>

#define BOTH __host__ __device__

constexpr unsigned kTable = 4096, kBlocks = 3, kMostThreads = 128, kCounters = 16, kStackBytes = 1 << 16;

struct Memory {
  unsigned table[kTable], results[kBlocks * kMostThreads], trail[kBlocks * kMostThreads], counters[kCounters];
};

inline ucontext_t scheduler, *running;

struct Thread {
  unsigned x, y, id, count, block;
  unsigned* shared;
  Memory* memory;

  BOTH unsigned index() const { return block * count + id; }
  BOTH unsigned look_up(unsigned i) const { return memory->table[i % kTable]; }
  BOTH void barrier() const {
#ifdef __CUDA_ARCH__
    __syncthreads();
#else
    swapcontext(running, &scheduler);
#endif
  }
  BOTH void tally(unsigned which, unsigned amount) const {
#ifdef __CUDA_ARCH__
    atomicAdd(&memory->counters[which % kCounters], amount);
#else
    memory->counters[which % kCounters] += amount;
#endif
  }
  BOTH unsigned exchange(unsigned value, unsigned partner) const {
    shared[id] = value;
    barrier();
    value = shared[partner % count];
    barrier();
    return value;
  }
};

BOTH __noinline__ inline unsigned recurse(unsigned value, unsigned depth) {
  return depth == 0 ? value : recurse(value * 5 + 1, depth - 1) % 1021 + (value % 3 == 0 ? recurse(depth, depth / 2) : 1);
}

template <class Body>
BOTH void run_thread(const Thread& t) {
  t.shared[t.id] = t.id;
  t.barrier();
  t.memory->results[t.index()] = Body::run(t);
}

template <class Body>
__global__ void kernel(Memory* memory) {
  __shared__ unsigned shared[kMostThreads];
  const unsigned id = threadIdx.y * blockDim.x + threadIdx.x;
  run_thread<Body>({threadIdx.x, threadIdx.y, id, blockDim.x * blockDim.y, blockIdx.x, shared, memory});
}

inline void run_block_on_host(void (*body)(const Thread&), dim3 shape, unsigned block, Memory& memory) {
  static std::vector<char> stacks(kMostThreads * kStackBytes);
  static void (*entry)(const Thread&);
  static Thread next;
  static bool ended;
  const unsigned count = shape.x * shape.y;
  unsigned shared[kMostThreads];
  std::vector<ucontext_t> contexts(count);
  std::vector<bool> done(count);
  entry = body;
  for (unsigned id = 0; id < count; ++id) {
    getcontext(&contexts[id]);
    contexts[id].uc_stack = {&stacks[id * kStackBytes], 0, kStackBytes};
    contexts[id].uc_link = &scheduler;
    makecontext(&contexts[id], [] { entry(Thread(next)), ended = true; }, 0);
  }
  for (unsigned left = count; left > 0;) {
    for (unsigned id = 0; id < count; ++id) {
      if (done[id]) continue;
      next = {id % shape.x, id / shape.x, id, count, block, shared, &memory};
      ended = false;
      swapcontext(&scheduler, running = &contexts[id]);
      if (ended) done[id] = true, --left;
    }
  }
}

template <class Body>
void compare(const char* name, dim3 shape) {
  static Memory expected, actual;
  expected = {};
  for (unsigned i = 0; i < kTable; ++i) expected.table[i] = i * 2654435761U >> 7;
  Memory* memory = nullptr;
  cudaMalloc(&memory, sizeof(Memory));
  cudaMemcpy(memory, &expected, sizeof(Memory), cudaMemcpyHostToDevice);
  kernel<Body><<<kBlocks, shape>>>(memory);
  const cudaError_t status = cudaMemcpy(&actual, memory, sizeof(Memory), cudaMemcpyDeviceToHost);
  cudaFree(memory);
  for (unsigned block = 0; block < kBlocks; ++block) run_block_on_host(run_thread<Body>, shape, block, expected);
  std::printf("%s %s\n", name, status == cudaSuccess && memcmp(&actual, &expected, sizeof(Memory)) == 0 ? "same" : "differs");
  std::fflush(stdout);
}
