// The arithmetic of a plan. Every precision is computed in double.
#pragma once

#include <complex>
#include <map>
#include <mutex>
#include <span>
#include <vector>

#include "cpu/libs/cufft/line.h"
#include "fft/plan.h"

namespace cuvet::cpu {

class Transform {
 public:
  explicit Transform(const fft::Plan& plan) : plan(plan) {}

  // The pointers are ones that the host can use.
  void run(const void* input, void* output, bool is_inverse);

  const fft::Plan plan;

 private:
  using Complex = std::complex<double>;

  LineTransform& line_transform(int64_t length) { return lines_.try_emplace(length, length).first->second; }
  void load_rows(const char* member, const fft::Layout& layout, bool is_inverse);
  void transform_columns(bool is_inverse);
  void store_rows(char* member, const fft::Layout& layout);

  std::mutex mutex_;  // guards what follows
  std::map<int64_t, LineTransform> lines_;
  std::vector<Complex> own_spectrum_, line_, result_;
  std::span<Complex> spectrum_;  // of one member of the batch
};

}  // namespace cuvet::cpu
