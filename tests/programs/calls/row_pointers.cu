// An array of row pointers goes to cudaMemcpy2D, in each of its natural forms.
//
// Arguments: where the array is (stack, automatic, heap, global), who copies it (here, callee), the number of columns,
// and "fixed" for the correct twin. With one column the table is larger than the copy, and with many it is smaller.
#include <cuda_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <string_view>

constexpr int kRows = 12;
float* g_seats[kRows];

void upload(float* device, size_t pitch, const void* matrix, int rows, int columns);

__attribute__((noipa)) void fill(float** rows, int columns) {
  for (int row = 0; row < kRows; row++) rows[row] = (float*)calloc(columns, sizeof(float));
}

int main(int argc, char** argv) {
  const std::string_view where = argv[1], who = argv[2];
  const int columns = atoi(argv[3]);
  const size_t row_bytes = columns * sizeof(float);
  volatile int rows = kRows;
  float* stack_seats[kRows];
  float* automatic_seats[rows];
  float** heap_seats = new float*[kRows];
  float** table = where == "stack" ? stack_seats : where == "automatic" ? automatic_seats : where == "heap" ? heap_seats : g_seats;
  fill(table, columns);

  float* d_prices;
  size_t pitch;
  cudaMallocPitch(&d_prices, &pitch, row_bytes, kRows);
  if (argc > 4) {
    for (int row = 0; row < kRows; row++) upload(d_prices + row * pitch / sizeof(float), pitch, table[row], 1, columns);
  } else if (who == "callee") {
    upload(d_prices, pitch, table, kRows, columns);
  } else {
    cudaMemcpy2D(d_prices, pitch, table, row_bytes, row_bytes, kRows, cudaMemcpyHostToDevice);  // HERE
  }
  if (argc > 4) {
    float* flat = new float[kRows * columns];
    cudaMemcpy2D(flat, row_bytes, d_prices, pitch, row_bytes, kRows, cudaMemcpyDeviceToHost);
    delete[] flat;
  } else {
    cudaMemcpy2D(table, row_bytes, d_prices, pitch, row_bytes, kRows, cudaMemcpyDeviceToHost);
  }
  cudaFree(d_prices);
  for (int row = 0; row < kRows; row++) free(table[row]);
  delete[] heap_seats;

  if (who == "half-fixed") {
    float matrix[kRows][kRows];
    void* volatile leftover = matrix;
    free(leftover);  // FREE
  }
  puts("ok");
}
