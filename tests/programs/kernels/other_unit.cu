__device__ int table[4] = {1, 2, 3, 4};
static __device__ int bias = 1000;

__device__ int entry(int index) { return table[index] + bias; }
