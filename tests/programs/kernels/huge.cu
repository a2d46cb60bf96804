// A kernel so long that, with a branch at each load, the driver would take minutes to compile it.
#include "scenario.h"

__global__ void chase(const int* next, int* end) {
  int at = 0;
#pragma unroll
  for (int step = 0; step < 2500; step++) at = next[at];  // load
  *end = at;
}

bool follow() {
  std::vector<int> next(2500 - bad);
  for (size_t at = 0; at < next.size(); at++) next[at] = at + 1;
  int* end = zeros(1);
  chase<<<1, 1>>>(upload(next), end);
  return sum(end, 1) == 2500;
}

int main(int argc, char** argv) { return run_scenario(argc, argv, {{"chase", follow}}); }
