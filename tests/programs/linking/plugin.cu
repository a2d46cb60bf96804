// A library that uses CUDA in a constructor, and makes one mistake on request.
#include <cstdio>

__global__ void fill(int* values) { values[threadIdx.x] = threadIdx.x; }

struct Table {
  int* d_values = nullptr;
  Table() {
    cudaMalloc(&d_values, 4 * sizeof(int));
    fill<<<1, 4>>>(d_values);
    cudaDeviceSynchronize();  // while dlopen holds the loader's lock
  }
  ~Table() { cudaFree(d_values); }
} table;

extern "C" int last_value(int count) {
  int values[8] = {};
  cudaMemcpy(values, table.d_values, count * sizeof(int), cudaMemcpyDeviceToHost);  // COPY
  return values[3];
}
