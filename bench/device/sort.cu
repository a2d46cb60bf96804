// Sorts 100,000 integers with Thrust, whose radix sort has the largest kernels in common use.
#include <thrust/device_vector.h>
#include <thrust/sort.h>

#include <algorithm>
#include <random>
#include <vector>

int main() {
  std::vector<int> expected(100000);
  std::generate(expected.begin(), expected.end(), std::minstd_rand());
  thrust::device_vector<int> keys(expected.begin(), expected.end());
  thrust::sort(keys.begin(), keys.end());
  std::vector<int> sorted(keys.size());
  thrust::copy(keys.begin(), keys.end(), sorted.begin());
  std::sort(expected.begin(), expected.end());
  return sorted == expected ? 0 : 1;
}
