// What the kernels of bench/kernels leave out. Prints lines as that program does: a name, the best and the first
// time in milliseconds, and "ok" or "WRONG". For `memory` the figures are MiB of device memory.
#include <thrust/device_vector.h>
#include <thrust/sort.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <random>
#include <vector>

namespace {

int rounds = 5;
bool all_right = true;

template <class Prepare, class Work, class IsRight>
void measure(const char* name, const Prepare& prepare, const Work& work, const IsRight& is_right) {
  std::vector<double> times;
  for (int round = 0; round < rounds; round++) {
    prepare();
    cudaDeviceSynchronize();
    const auto start = std::chrono::steady_clock::now();
    work();
    cudaDeviceSynchronize();
    times.push_back(std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count());
  }
  const bool right = is_right() && cudaGetLastError() == cudaSuccess;
  all_right &= right;
  std::printf("%-14s %12.4f %12.4f %s\n", name, *std::min_element(times.begin(), times.end()), times[0], right ? "ok" : "WRONG");
}

template <class T>
T* raw(thrust::device_vector<T>& vector) {
  return thrust::raw_pointer_cast(vector.data());
}

void time_sort() {
  std::vector<int> values(1 << 24);
  std::generate(values.begin(), values.end(), std::minstd_rand());
  const thrust::device_vector<int> shuffled(values.begin(), values.end());
  thrust::device_vector<int> keys;
  measure("thrust-sort", [&] { keys = shuffled; }, [&] { thrust::sort(keys.begin(), keys.end()); },
          [&] { return thrust::is_sorted(keys.begin(), keys.end()); });
}

struct Node {
  Node* next;
  long long value;
};

__global__ void chase(const Node* nodes, long long* sums, int steps) {
  const int thread = blockIdx.x * blockDim.x + threadIdx.x;
  const Node* node = nodes + thread;
  long long sum = 0;
  for (int step = 0; step < steps; step++) {
    node = node->next;
    sum += node->value;
  }
  sums[thread] = sum;
}

// One cycle through all nodes, in random order.
void time_chase() {
  constexpr int kNodes = 1 << 21, kThreads = 1 << 12, kSteps = 2000;
  thrust::device_vector<Node> nodes(kNodes);
  thrust::device_vector<long long> sums(kThreads);
  std::vector<int> order(kNodes);
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), std::minstd_rand());
  std::vector<Node> linked(kNodes);
  for (int i = 0; i < kNodes; i++) linked[order[i]] = {raw(nodes) + order[(i + 1) % kNodes], 1};
  cudaMemcpy(raw(nodes), linked.data(), kNodes * sizeof(Node), cudaMemcpyHostToDevice);
  measure("pointer-chase", [] {}, [&] { chase<<<kThreads / 32, 32>>>(raw(nodes), raw(sums), kSteps); }, [&] { return sums.back() == kSteps; });
}

__global__ void scale_rows(float* const* rows, int length) {
  const int column = blockIdx.x * blockDim.x + threadIdx.x;
  if (column < length) rows[blockIdx.y][column] += 1;
}

// Each thread loads a pointer and uses it once: the worst case for the table of blocks.
void time_row_table() {
  constexpr int kRows = 256, kLength = 1 << 18;
  std::vector<thrust::device_vector<float>> rows(kRows);
  std::vector<float*> pointers;
  for (auto& row : rows) row.resize(kLength), pointers.push_back(raw(row));
  thrust::device_vector<float*> table(pointers.begin(), pointers.end());
  measure("row-table", [] {}, [&] { scale_rows<<<dim3(kLength / 256, kRows), 256>>>(raw(table), kLength); },
          [&] { return rows.back().back() == rounds; });
}

__global__ void increment(int* counter) { ++*counter; }

void time_launches() {
  constexpr int kLaunches = 20000;
  thrust::device_vector<int> counter(1);
  measure("tiny-launches", [] {}, [&] { for (int i = 0; i < kLaunches; i++) increment<<<1, 1>>>(raw(counter)); },
          [&] { return counter[0] == rounds * kLaunches; });
}

void measure_memory() {
  std::vector<void*> blocks;
  size_t before = 0, after = 0, total = 0;
  cudaMemGetInfo(&before, &total);
  for (const size_t mebibytes : {1, 2, 3, 8, 50, 64})
    for (int i = 0; i < 16; i++) cudaMalloc(&blocks.emplace_back(), mebibytes << 20);
  cudaMemGetInfo(&after, &total);
  for (void* block : blocks) cudaFree(block);
  std::printf("%-14s %12.1f %12.1f ok\n", "memory", (before - after) / 1048576.0, 0.0);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc > 1) rounds = std::max(std::atoi(argv[1]), 1);
  measure_memory();
  time_sort();
  time_chase();
  time_row_table();
  time_launches();
  return all_right ? 0 : 1;
}
