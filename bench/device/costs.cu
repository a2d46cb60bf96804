// Programs that show the CPU device's fixed costs, chosen by the first argument. Each ends with status 1 if its result
// is wrong.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <string>
#include <vector>

namespace {

__global__ void empty() {}

__global__ void number(int* values, size_t count) {
  const size_t i = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < count) values[i] = static_cast<int>(i);
}

__global__ void twice(const int* from, int* to, size_t count) {
  const size_t i = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < count) to[i] = 2 * from[i];
}

__global__ void add_position(float* matrix, int rows, int columns) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x, row = i / columns, column = i % columns;
  if (row < rows) matrix[row * columns + column] += row + column;
}

template <class Work>
double seconds_for(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

// Two arrays that kernels write whole; the host holds almost nothing.
bool fill_arrays(size_t count) {
  int *first = nullptr, *second = nullptr, last = 0;
  cudaMalloc(&first, count * sizeof(int));
  cudaMalloc(&second, count * sizeof(int));
  number<<<count / 256, 256>>>(first, count);
  twice<<<count / 256, 256>>>(first, second, count);
  cudaMemcpy(&last, second + count - 1, sizeof last, cudaMemcpyDeviceToHost);
  cudaFree(first);
  cudaFree(second);
  return last == static_cast<int>(2 * (count - 1));
}

// Prints the microseconds of a launch in a long row, and of one that the host waits for.
bool time_launches() {
  constexpr int kLaunches = 10000;
  for (const bool wait : {false, true}) {
    double best = 1e9;
    for (int round = 0; round < 5; ++round) {
      best = std::min(best, seconds_for([=] {
                        for (int i = 0; i < kLaunches; ++i) {
                          empty<<<1, 1>>>();
                          if (wait) cudaDeviceSynchronize();
                        }
                        cudaDeviceSynchronize();
                      }));
    }
    std::printf("%f\n", best / kLaunches * 1e6);
  }
  return cudaGetLastError() == cudaSuccess;
}

// Prints the seconds that a kernel with a thread for each element takes, with its allocation and both copies, and those
// of the same steps in plain C++.
bool time_matrix(int rows, int columns) {
  const size_t count = size_t{1} * rows * columns, bytes = count * sizeof(float);
  std::vector<float> matrix(count, 1);
  const double on_device = seconds_for([&] {
    float* copy = nullptr;
    cudaMalloc(&copy, bytes);
    cudaMemcpy(copy, matrix.data(), bytes, cudaMemcpyHostToDevice);
    add_position<<<count / 32, 32>>>(copy, rows, columns);
    cudaMemcpy(matrix.data(), copy, bytes, cudaMemcpyDeviceToHost);
    cudaFree(copy);
  });
  const double plain = seconds_for([&] {
    std::vector<float> copy = matrix;
    for (int i = 0; i < rows * columns; ++i) {
      const int row = i / columns, column = i % columns;
      copy[row * columns + column] += row + column;
    }
    matrix = copy;
  });
  std::printf("%f\n%f\n", on_device, plain);
  for (size_t i = 0; i < count; i += 997)
    if (matrix[i] != 1 + 2 * (i / columns + i % columns)) return false;
  return true;
}

}  // namespace

int main(int argc, char** argv) {
  const std::string name = argc > 1 ? argv[1] : "";
  if (name == "small") return fill_arrays(1024) ? 0 : 1;
  if (name == "gibibyte") return fill_arrays(size_t{1} << 27) ? 0 : 1;
  if (name == "launches") return time_launches() ? 0 : 1;
  if (name == "matrix" && argc == 4) return time_matrix(std::stoi(argv[2]), std::stoi(argv[3])) ? 0 : 1;
  std::fprintf(stderr, "usage: %s small | gibibyte | launches | matrix ROWS COLUMNS\n", argv[0]);
  return 2;
}
