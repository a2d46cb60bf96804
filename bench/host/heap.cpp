// Prints the nanoseconds that a malloc and free, or a new and delete, take in a loop over blocks of mixed sizes.
#include <cuda_runtime_api.h>
#include <time.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

namespace {

double cpu_nanoseconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec * 1e9 + now.tv_nsec;
}

// Each of `kLive` blocks is replaced in turn.
template <int kLive, class Allocate, class Release>
double best_of_runs(std::size_t largest, Allocate allocate, Release release) {
  constexpr int kSteps = 1'000'000;
  static char* volatile blocks[kLive];
  double best = 1e30;
  for (int run = 0; run < 7; ++run) {
    const double start = cpu_nanoseconds();
    for (unsigned step = 0; step < kSteps; ++step) {
      release(blocks[step % kLive]);
      blocks[step % kLive] = allocate(16 + (step * 2654435761U >> 8 & (largest - 1)));
    }
    best = std::min(best, (cpu_nanoseconds() - start) / kSteps);
  }
  return best;
}

}  // namespace

int main() {
  int devices = 0;
  cudaGetDeviceCount(&devices);
  const auto allocate = [](std::size_t size) { return static_cast<char*>(std::malloc(size)); };
  const auto release = [](char* block) { std::free(block); };
  std::printf("malloc, one size: %f\n", best_of_runs<1>(1, allocate, release));
  std::printf("malloc, to 512 bytes: %f\n", best_of_runs<1024>(512, allocate, release));
  std::printf("malloc, to 16 KiB: %f\n", best_of_runs<256>(16384, allocate, release));
  std::printf(
      "new, to 512 bytes: %f\n",
      best_of_runs<1024>(512, [](std::size_t size) { return new char[size]; }, [](char* block) { delete[] block; }));
}
