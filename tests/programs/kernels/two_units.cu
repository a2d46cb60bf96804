// With other_unit.cu, a device link: the table and the function that reads it are in the other unit.
#include <cstdio>

extern __device__ int table[4];
__device__ int entry(int index);
static __device__ int bias = 100;  // the other unit has one of its own

__global__ void look_up(int* out, int index) { *out = entry(index) + table[0] + bias; }

int main(int argc, char**) {
  int *out = nullptr, result = 0;
  const int first = 20;
  cudaMalloc(&out, sizeof result);
  cudaMemcpyToSymbol(table, &first, sizeof first);
  look_up<<<1, 1>>>(out, argc > 1 ? 4 : 3);  // LAUNCH
  cudaMemcpy(&result, out, sizeof result, cudaMemcpyDeviceToHost);
  cudaFree(out);
  std::puts(result == 1124 ? "ok" : "wrong");
}
