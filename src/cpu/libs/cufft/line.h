// Transforms of one line of numbers, over the KISS FFT that Eigen has. None is scaled.
#pragma once

#include <complex>
#include <cstdint>
#include <memory>

namespace cuvet::cpu {

class LineTransform {
 public:
  using Complex = std::complex<double>;

  explicit LineTransform(int64_t length);
  ~LineTransform();

  void run(const Complex* in, Complex* out, bool is_inverse);
  // The spectrum of real numbers has length / 2 + 1 bins.
  void from_reals(const double* in, Complex* out);
  void to_reals(const Complex* in, double* out);

 private:
  struct Tables;
  void convolve(bool is_inverse);

  int64_t length_;
  std::unique_ptr<Tables> tables_;
};

}  // namespace cuvet::cpu
