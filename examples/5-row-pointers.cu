// cudaMemcpy2D copies one block of memory with a pitch. It does not follow an array of pointers to rows.
#include <cstdlib>

int main() {
  const int n = 16;
  float* a[n];
  for (int row = 0; row < n; ++row) a[row] = (float*)calloc(n, sizeof(float));

  float* dev_a;
  size_t pitch;
  cudaMallocPitch(&dev_a, &pitch, n * sizeof(float), n);
  cudaMemcpy2D(dev_a, pitch, a, n * sizeof(float), n * sizeof(float), n, cudaMemcpyHostToDevice);

  cudaFree(dev_a);
  for (int row = 0; row < n; ++row) free(a[row]);
}
