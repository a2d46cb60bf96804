// A correct program on the legacy cuBLAS API, with a padded leading dimension. A checker must run it and stay silent.
#include <cublas.h>

#include <cstdio>

int main() {
  const int n = 2, ld = 4;
  cuComplex rotation[n * n] = {{0, 1}, {0, 0}, {0, 0}, {0, 1}}, square[n * n];
  cuComplex *dev_a, *dev_c;
  cublasInit();
  cublasAlloc(ld * n, sizeof(cuComplex), (void**)&dev_a);
  cublasAlloc(ld * n, sizeof(cuComplex), (void**)&dev_c);
  cublasSetMatrix(n, n, sizeof(cuComplex), rotation, n, dev_a, ld);
  cublasCgemm('N', 'N', n, n, n, make_cuComplex(1, 0), dev_a, ld, dev_a, ld, make_cuComplex(0, 0), dev_c, ld);
  cublasGetMatrix(n, n, sizeof(cuComplex), dev_c, ld, square, n);
  std::printf("i * i = %g\n", square[0].x);
  cublasFree(dev_a);
  cublasFree(dev_c);
  cublasShutdown();
}
