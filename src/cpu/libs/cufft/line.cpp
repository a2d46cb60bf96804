// KISS FFT takes p steps an element for each prime factor p. So a length with a large one becomes a convolution with a
// chirp, as Bluestein showed, and that is computed with transforms of a power of two.
#include "cpu/libs/cufft/line.h"

#include <algorithm>
#include <bit>
#include <numbers>
#include <unsupported/Eigen/FFT>
#include <vector>

namespace cuvet::cpu {
namespace {

// Eigen does not take a length of 1.
bool needs_chirp(int64_t length) {
  constexpr int64_t kLargestQuickFactor = 47;
  if (length == 1) return true;
  for (int64_t factor = 2; factor <= kLargestQuickFactor; ++factor)
    while (length % factor == 0) length /= factor;
  return length > 1;
}

}  // namespace

struct LineTransform::Tables {
  Eigen::FFT<double> fft;
  // These are empty if the length needs no chirp.
  std::vector<Complex> chirp, response, padded, product;
};

LineTransform::LineTransform(int64_t length) : length_(length), tables_(std::make_unique<Tables>()) {
  auto& [fft, chirp, response, padded, product] = *tables_;
  fft.SetFlag(Eigen::FFT<double>::Unscaled);
  fft.SetFlag(Eigen::FFT<double>::HalfSpectrum);
  if (!needs_chirp(length)) return;
  const size_t size = std::bit_ceil<size_t>(2 * length);
  for (std::vector<Complex>* table : {&response, &padded, &product}) table->resize(size);
  for (int64_t k = 0; k < length; ++k) {
    const double turns = static_cast<double>(k * k % (2 * length)) / static_cast<double>(length);
    chirp.push_back(std::polar(1.0, -std::numbers::pi * turns));
    padded[k] = padded[(size - k) % size] = std::conj(chirp[k]) / static_cast<double>(size);
  }
  fft.fwd(response.data(), padded.data(), static_cast<Eigen::Index>(size));
}

LineTransform::~LineTransform() = default;

// Transforms the start of `padded` in place. The inverse is the forward transform between two conjugations.
void LineTransform::convolve(bool is_inverse) {
  auto& [fft, chirp, response, padded, product] = *tables_;
  const auto size = static_cast<Eigen::Index>(padded.size());
  for (int64_t k = 0; k < length_; ++k) padded[k] = (is_inverse ? std::conj(padded[k]) : padded[k]) * chirp[k];
  std::fill(padded.begin() + length_, padded.end(), 0);
  fft.fwd(product.data(), padded.data(), size);
  for (int64_t k = 0; k < size; ++k) product[k] *= response[k];
  fft.inv(padded.data(), product.data(), size);
  for (int64_t k = 0; k < length_; ++k) padded[k] = is_inverse ? std::conj(padded[k] * chirp[k]) : padded[k] * chirp[k];
}

void LineTransform::run(const Complex* in, Complex* out, bool is_inverse) {
  std::vector<Complex>& padded = tables_->padded;
  if (padded.empty()) return is_inverse ? tables_->fft.inv(out, in, length_) : tables_->fft.fwd(out, in, length_);
  std::copy_n(in, length_, padded.begin());
  convolve(is_inverse);
  std::copy_n(padded.begin(), length_, out);
}

void LineTransform::from_reals(const double* in, Complex* out) {
  std::vector<Complex>& padded = tables_->padded;
  if (padded.empty()) return tables_->fft.fwd(out, in, length_);
  std::copy_n(in, length_, padded.begin());
  convolve(false);
  std::copy_n(padded.begin(), length_ / 2 + 1, out);
}

void LineTransform::to_reals(const Complex* in, double* out) {
  std::vector<Complex>& padded = tables_->padded;
  if (padded.empty()) return tables_->fft.inv(out, in, length_);
  for (int64_t k = 0; k < length_; ++k) padded[k] = k <= length_ / 2 ? in[k] : std::conj(in[length_ - k]);
  convolve(true);
  for (int64_t k = 0; k < length_; ++k) out[k] = padded[k].real();
}

}  // namespace cuvet::cpu
