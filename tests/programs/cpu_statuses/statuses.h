// Prints what valid and invalid calls return, to be compared with what a GPU returned. Each topic runs in a process of
// its own. Nothing that is printed depends on the kind of GPU, and no call has undefined behaviour.
#pragma once

#include <cuda.h>

#include <cstdio>
#include <cstring>

inline void show(const char* call, cudaError_t status) { std::printf("%s -> %s\n", call, cudaGetErrorName(status)); }
inline void show(const char* call, CUresult status) {
  const char* name = "?";
  cuGetErrorName(status, &name);
  std::printf("%s -> %s\n", call, name);
}
inline void show(const char* expression, long long value) { std::printf("%s -> %lld\n", expression, value); }
inline void show(const char* expression, const char* text) { std::printf("%s -> %s\n", expression, text); }

#define S(...) show(#__VA_ARGS__, (__VA_ARGS__))
#define LAUNCH(...) (cudaGetLastError(), __VA_ARGS__, show(#__VA_ARGS__, cudaGetLastError()))

constexpr auto H2D = cudaMemcpyHostToDevice, D2H = cudaMemcpyDeviceToHost, D2D = cudaMemcpyDeviceToDevice,
               H2H = cudaMemcpyHostToHost, ANY = cudaMemcpyDefault;
constexpr size_t kHuge = size_t{1} << 50;

inline char *device, *other, *pinned, *managed;
alignas(4096) inline char host[16384];
inline void* out;
inline size_t size, pitch;
inline int number;
inline unsigned flags;
inline cudaStream_t stream, second;
inline cudaEvent_t event, later;

inline void set_up() {
  cudaMalloc(&device, 4096);
  cudaMalloc(&other, 4096);
  cudaMallocHost(&pinned, 4096);
  cudaMallocManaged(&managed, 4096);
  cudaStreamCreate(&stream);
  cudaStreamCreateWithFlags(&second, cudaStreamNonBlocking);
  cudaEventCreate(&event);
  cudaEventCreate(&later);
}

__device__ int table[16];
__constant__ int constants[4];
__global__ void empty() {}
__global__ void store(int* to, int value) { *to = value + table[0] + constants[0]; }
__global__ void __launch_bounds__(128) bounded() {}
__global__ void shared_16k(int* to) {
  __shared__ int tile[4096];
  tile[threadIdx.x] = 1;
  __syncthreads();
  *to = tile[blockDim.x - 1];
}
__global__ void wait_for(volatile int* flag) {
  while (*flag == 0) {
  }
}
inline void nothing(void*) {}
