__global__ void restock(int* shelves) {
  shelves[threadIdx.x] = 5;  // RESTOCK
}

// Fills `filled` of eight shelves and returns the first.
int restock_shelves(int filled) {
  int *shelves, first = 0;
  cudaMalloc(&shelves, 8 * sizeof(int));
  restock<<<1, filled>>>(shelves);
  cudaMemcpy(&first, shelves, sizeof first, cudaMemcpyDeviceToHost);
  cudaFree(shelves);
  return first;
}
