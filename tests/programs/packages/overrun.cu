// The examples launch no kernel that goes wrong, so this one does.
__global__ void fill(float* values) { values[threadIdx.x] = 1; }

int main() {
  float* values;
  cudaMalloc(&values, 128 * sizeof(float));
  fill<<<1, 132>>>(values);
  return cudaFree(values);
}
