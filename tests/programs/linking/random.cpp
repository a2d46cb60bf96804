// Fills a device buffer with random numbers and sums them with cuBLAS; the argument is how many are asked for.
#include <cublas_v2.h>
#include <cuda_runtime_api.h>
#include <curand.h>

#include <cstdlib>

int main(int, char** argv) {
  float *d_noise, sum = 0;
  cudaMalloc(reinterpret_cast<void**>(&d_noise), 64 * sizeof(float));
  curandGenerator_t generator;
  curandCreateGenerator(&generator, CURAND_RNG_PSEUDO_DEFAULT);
  curandGenerateUniform(generator, d_noise, std::atoi(argv[1]));  // GENERATE
  cublasHandle_t blas;
  cublasCreate(&blas);
  cublasSasum(blas, 64, d_noise, 1, &sum);  // SUM
  cublasDestroy(blas);
  curandDestroyGenerator(generator);
  cudaFree(d_noise);
}
