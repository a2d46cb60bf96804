// Runs small random programs, read from stdin, for comparison with a happens-before oracle.
//
// A program is a line of steps, each six numbers: kind, lanes, warps, factor, offset and block factor. Repeats of a
// finding are counted, so each racy program must come in a run of its own.
#include <iostream>
#include <sstream>
#include <vector>

struct Step {
  unsigned kind, lanes, warps, factor, offset, block_factor;
};
enum Kind { kLoad, kStore, kAtomic, kStoreByte, kSyncThreads, kSyncWarp };
constexpr unsigned kWords = 256, kBlocks = 2, kThreads = 64;

__device__ void interpret(const Step* steps, unsigned count, unsigned* memory, unsigned* sums) {
  const unsigned lane = threadIdx.x % 32, id = blockIdx.x * kThreads + threadIdx.x;
  unsigned sum = 0;
  for (unsigned i = 0; i < count; ++i) {
    const Step step = steps[i];
    if (step.kind == kSyncThreads) __syncthreads();
    if (!(step.lanes >> lane & 1) || !(step.warps >> id / 32 & 1)) continue;
    const unsigned index = (threadIdx.x * step.factor + step.offset + blockIdx.x * step.block_factor) % kWords;
    if (step.kind == kLoad) sum += memory[index];
    // No byte of one thread's value is that of another's.
    if (step.kind == kStore) memory[index] = (id + 1) * 0x01010101;
    if (step.kind == kAtomic) atomicAdd(memory + index, 0);
    if (step.kind == kStoreByte) ((unsigned char*)memory)[index] = id + 1;
    if (step.kind == kSyncWarp) __syncwarp(step.lanes);
  }
  sums[id] = sum;
}

__global__ void in_global(const Step* steps, unsigned count, unsigned* memory, unsigned* sums) {
  interpret(steps, count, memory, sums);
}

__global__ void in_shared(const Step* steps, unsigned count, unsigned*, unsigned* sums) {
  extern __shared__ unsigned memory[];
  for (unsigned i = threadIdx.x; i < kWords; i += kThreads) memory[i] = 0;
  __syncthreads();
  interpret(steps, count, memory, sums);
}

int main(int, char** argv) {
  std::string line;
  while (std::getline(std::cin, line)) {
    std::istringstream words(line);
    std::vector<Step> program;
    for (Step s; words >> s.kind >> s.lanes >> s.warps >> s.factor >> s.offset >> s.block_factor;) program.push_back(s);
    const size_t bytes = kWords * sizeof(unsigned);
    Step* steps;
    unsigned *memory, *sums;
    cudaMalloc(&steps, program.size() * sizeof(Step));
    cudaMalloc(&memory, bytes);
    cudaMalloc(&sums, kBlocks * kThreads * sizeof(unsigned));
    cudaMemset(memory, 0, bytes);
    cudaMemcpy(steps, program.data(), program.size() * sizeof(Step), cudaMemcpyHostToDevice);
    (argv[1][0] == 's' ? in_shared : in_global)<<<kBlocks, kThreads, bytes>>>(steps, program.size(), memory, sums);
    for (void* block : {(void*)steps, (void*)memory, (void*)sums}) cudaFree(block);
  }
}
