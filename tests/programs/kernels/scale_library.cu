// A small library for a Python process: it scales a tensor by way of a buffer of its own.
__global__ void scale_into(const float* in, float* out, int count) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) out[i] = 2 * in[i];  // FAULT
}

extern "C" int scale(float* values, int count, int room) {
  float* scaled = nullptr;
  cudaMalloc(&scaled, room * sizeof(float));
  scale_into<<<(count + 127) / 128, 128>>>(values, scaled, count);
  cudaMemcpy(values, scaled, room * sizeof(float), cudaMemcpyDeviceToDevice);
  return cudaFree(scaled);
}
