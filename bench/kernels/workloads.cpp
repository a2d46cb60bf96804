#include "workloads.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>

namespace bench {
namespace {

constexpr int kBlock = 256;

int pick(Size size, int small, int cpu, int gpu) {
  return size == Size::kSmall ? small : size == Size::kCpu ? cpu : gpu;
}

uint32_t next_random() {
  static uint64_t state = 1;
  state = state * 6364136223846793005ULL + 1442695040888963407ULL;
  return state >> 40;
}

std::vector<float> reals(size_t count, float low = 0, float high = 1) {
  std::vector<float> values(count);
  for (float& value : values) value = low + (high - low) * next_random() / (1 << 24);
  return values;
}

std::vector<int> integers(size_t count, int bound) {
  std::vector<int> values(count);
  for (int& value : values) value = next_random() % bound;
  return values;
}

template <class T>
Buffer upload(const std::vector<T>& values) {
  return allocate(values.size() * sizeof(T), values.data());
}

template <class T>
std::vector<T> download(const Buffer& buffer) {
  std::vector<T> values(buffer.size_bytes / sizeof(T));
  read(buffer, values.data());
  return values;
}

Buffer words(size_t count) { return allocate(count * 4); }

// Compares every `stride`th element; a stride above 1 is for references that cost more than the kernel's run.
template <class Reference>
bool matches(const Buffer& output, const Reference& expected, size_t stride = 1, double tolerance = 1e-4) {
  const std::vector<float> actual = download<float>(output);
  for (size_t i = 0; i < actual.size(); i += stride) {
    const double value = expected(i);
    if (!(std::abs(actual[i] - value) <= tolerance * (1 + std::abs(value)))) return false;
  }
  return true;
}

Workload triad(Size size) {
  const int n = pick(size, 1 << 16, 1 << 22, 1 << 26);
  const auto a = reals(n), b = reals(n);
  const Buffer c = words(n);
  return {{"triad", {n / kBlock}, {kBlock}, {upload(a), upload(b), c, 3.0f, n}},
          [=](int) { return matches(c, [&](size_t i) { return a[i] + 3 * b[i]; }); }};
}

Workload stencil(Size size) {
  const int n = pick(size, 256, 2048, 8192);
  const auto in = reals(n * n);
  const Buffer out = words(n * n);
  const auto expected = [=](int i) {
    const int x = i % n, y = i / n;
    if (x == 0 || y == 0 || x == n - 1 || y == n - 1) return in[i];
    return (in[i] + in[i - 1] + in[i + 1] + in[i - n] + in[i + n]) / 5;
  };
  return {{"stencil", {n / 16, n / 16}, {16, 16}, {upload(in), out, n}}, [=](int) { return matches(out, expected); }};
}

Workload transpose(Size size) {
  const int n = pick(size, 256, 2048, 8192);
  const auto in = reals(n * n);
  const Buffer out = words(n * n);
  return {{"transpose", {n / 32, n / 32}, {32, 8}, {upload(in), out, n}},
          [=](int) { return matches(out, [&](int i) { return in[i % n * n + i / n]; }, 1, 0); }};
}

Workload matmul(Size size) {
  const int n = pick(size, 64, 512, 2048);
  const auto a = reals(n * n), b = reals(n * n);
  const Buffer c = words(n * n);
  const auto expected = [=](int i) {
    double sum = 0;
    for (int k = 0; k < n; ++k) sum += a[i / n * n + k] * b[k * n + i % n];
    return sum;
  };
  return {{"matmul", {n / 16, n / 16}, {16, 16}, {upload(a), upload(b), c, n}},
          [=](int) { return matches(c, expected, n / 8 + 1); }};
}

Workload reduce(Size size) {
  const int n = pick(size, 1 << 14, 1 << 22, 1 << 26);
  const auto in = reals(n);
  const Buffer sums = words(n / kBlock);
  const auto expected = [=](int i) { return std::accumulate(&in[i * kBlock], &in[i * kBlock] + kBlock, 0.0); };
  return {{"reduce", {n / kBlock}, {kBlock}, {upload(in), sums, n}}, [=](int) { return matches(sums, expected); }};
}

// For the kernels that turn each block's integers into as many others.
template <class Transform>
Workload per_block(const char* kernel, int n, Transform transform) {
  auto values = integers(n, 1 << 20);
  const Buffer in = upload(values), out = words(n);
  for (auto first = values.begin(); first != values.end(); first += kBlock) transform(first, first + kBlock);
  return {{kernel, {n / kBlock}, {kBlock}, {in, out}}, [=](int) { return download<int>(out) == values; }};
}

Workload scan(Size size) {
  return per_block("scan", pick(size, 1 << 13, 1 << 21, 1 << 26),
                   [](auto first, auto last) { std::partial_sum(first, last, first); });
}

Workload bitonic(Size size) {
  return per_block("bitonic", pick(size, 1 << 12, 1 << 18, 1 << 23),
                   [](auto first, auto last) { std::sort(first, last); });
}

Workload histogram(Size size) {
  const int n = pick(size, 1 << 16, 1 << 22, 1 << 26);
  const auto in = integers(n, 256);
  const Buffer counts = upload(std::vector<int>(256));
  return {{"histogram", {n / kBlock / 64}, {kBlock}, {upload(in), counts, n}}, [=](int launches) {
            std::vector<unsigned> expected(256);
            for (const int value : in) expected[value] += launches;
            return download<unsigned>(counts) == expected;
          }};
}

Workload spmv(Size size) {
  const int rows = pick(size, 1 << 12, 1 << 17, 1 << 21);
  auto starts = integers(rows + 1, 32);
  std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), 0);
  const auto columns = integers(starts.back(), rows);
  const auto values = reals(starts.back()), x = reals(rows);
  const Buffer y = words(rows);
  const auto expected = [=](int row) {
    double sum = 0;
    for (int k = starts[row]; k < starts[row + 1]; ++k) sum += values[k] * x[columns[k]];
    return sum;
  };
  return {{"spmv", {rows / kBlock}, {kBlock}, {upload(starts), upload(columns), upload(values), upload(x), y, rows}},
          [=](int) { return matches(y, expected); }};
}

Workload nbody(Size size) {
  const int n = pick(size, 256, 4096, 32768);
  const auto bodies = reals(4 * n);
  const Buffer forces = words(4 * n);
  const auto expected = [=](int i) {
    const int axis = i % 4, own = i - axis;
    double force = 0;
    for (int other = 0; other < 4 * n && axis < 3; other += 4) {
      double square = 0.01;
      for (int k = 0; k < 3; ++k) square += std::pow(bodies[other + k] - bodies[own + k], 2);
      force += (bodies[other + axis] - bodies[i]) * bodies[other + 3] / (square * std::sqrt(square));
    }
    return force;
  };
  return {{"nbody", {n / kBlock}, {kBlock}, {upload(bodies), forces, n}},
          [=](int) { return matches(forces, expected, n / 64 + 1, 2e-2); }};
}

int escape_steps(float re, float im, int limit) {
  float x = 0, y = 0;
  int step = 0;
  for (; step < limit && x * x + y * y <= 4; ++step) {
    const float next = x * x - y * y + re;
    y = 2 * x * y + im;
    x = next;
  }
  return step;
}

Workload mandelbrot(Size size) {
  const int n = pick(size, 48, 768, 8192), limit = 256;
  const Buffer steps = words(n * n);
  return {{"mandelbrot", {n / 16, n / 16}, {16, 16}, {steps, n, limit}}, [=](int) {
            // Points on the set's edge are chaotic, and compilers may fuse multiplications and additions differently.
            const auto actual = download<int>(steps);
            int compared = 0, different = 0;
            for (int i = 0; i < n * n; i += n / 32 * 2 + 1, ++compared) {
              const int row = i / n, column = i % n;
              different += actual[i] != escape_steps(3.0f * column / n - 2, 3.0f * row / n - 1.5f, limit);
            }
            return different <= compared / 100;
          }};
}

Workload options(Size size) {
  const int n = pick(size, 1 << 15, 1 << 20, 1 << 25);
  const auto spots = reals(n, 5, 30), strikes = reals(n, 1, 100), years = reals(n, 0.25, 10);
  const Buffer prices = words(n);
  const auto expected = [=](int i) {
    const auto normal = [](double x) { return 1 / (1 + std::exp(-1.702 * x)); };
    const double spread = 0.3 * std::sqrt(years[i]), d = (std::log(spots[i] / strikes[i]) + 0.065 * years[i]) / spread;
    return spots[i] * normal(d) - strikes[i] * std::exp(-0.02 * years[i]) * normal(d - spread);
  };
  return {{"options", {n / kBlock}, {kBlock}, {upload(spots), upload(strikes), upload(years), prices, n}},
          [=](int) { return matches(prices, expected, 17); }};
}

}  // namespace

const std::vector<NamedWorkload>& workloads() {
  static const std::vector<NamedWorkload> all = {
      {"triad", triad},           {"stencil", stencil}, {"transpose", transpose},
      {"matmul", matmul},         {"reduce", reduce},   {"scan", scan},
      {"histogram", histogram},   {"spmv", spmv},       {"nbody", nbody},
      {"mandelbrot", mandelbrot}, {"bitonic", bitonic}, {"options", options}};
  return all;
}

}  // namespace bench
