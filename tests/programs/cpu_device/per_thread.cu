// One thread's kernel waits for another thread's, which ends only if each has a default stream of its own.
#include <cstdio>
#include <thread>

__global__ void await(volatile int* flag) {
  while (*flag == 0) {
  }
}

__global__ void release(volatile int* flag) { *flag = 1; }

int main() {
  int *flag, seen = 0;
  cudaMalloc(&flag, sizeof(int));
  cudaMemset(flag, 0, sizeof(int));
  cudaStreamSynchronize(nullptr);
  release<<<1, 1>>>(flag);  // a GPU loads a kernel at its first launch, and only when it is idle
  cudaMemset(flag, 0, sizeof(int));
  cudaStreamSynchronize(nullptr);
  await<<<1, 1>>>(flag);
  std::thread([flag] {
    release<<<1, 1>>>(flag);
    cudaStreamSynchronize(nullptr);
  }).join();
  cudaMemcpy(&seen, flag, sizeof(int), cudaMemcpyDeviceToHost);
  cudaFree(flag);
  std::puts(seen == 1 ? "ok" : "wrong");
}
