#include "cpu/libs/cufft/transform.h"

#include <algorithm>

#include "base/half.h"

namespace cuvet::cpu {
namespace {

// Calls `visit(stored, value)` for each real number of a row, and the double that stands for it.
template <class Stored, class Visit>
void for_each_part(Stored* row, cudaDataType type, const fft::Axis& axis, std::complex<double>* numbers, Visit visit) {
  const int64_t parts = blas::is_complex(type) ? 2 : 1;
  auto* const values = reinterpret_cast<double*>(numbers);
  if (axis.step == 1) {
    for (int64_t i = 0; i < axis.count * parts; ++i) visit(row[i], values[i]);
    return;
  }
  for (int64_t i = 0; i < axis.count; ++i)
    for (int64_t part = 0; part < parts; ++part) visit(row[i * axis.step * parts + part], values[i * parts + part]);
}

// Real numbers are packed, two to an element of `numbers`.
void load_row(const void* row, cudaDataType type, const fft::Axis& axis, std::complex<double>* numbers) {
  const cudaDataType real = blas::real_part(type);
  const auto widen = [](auto stored, double& value) { value = stored; };
  if (real == CUDA_R_64F) return for_each_part(static_cast<const double*>(row), type, axis, numbers, widen);
  if (real == CUDA_R_32F) return for_each_part(static_cast<const float*>(row), type, axis, numbers, widen);
  for_each_part(static_cast<const uint16_t*>(row), type, axis, numbers, [real](uint16_t bits, double& value) {
    value = real == CUDA_R_16F ? base::half_to_float(bits) : base::bfloat16_to_float(bits);
  });
}

void store_row(void* row, cudaDataType type, const fft::Axis& axis, std::complex<double>* numbers) {
  const cudaDataType real = blas::real_part(type);
  const auto narrow = []<class Stored>(Stored& stored, double value) { stored = static_cast<Stored>(value); };
  if (real == CUDA_R_64F) return for_each_part(static_cast<double*>(row), type, axis, numbers, narrow);
  if (real == CUDA_R_32F) return for_each_part(static_cast<float*>(row), type, axis, numbers, narrow);
  for_each_part(static_cast<uint16_t*>(row), type, axis, numbers, [real](uint16_t& bits, double value) {
    const auto single = static_cast<float>(value);
    bits = real == CUDA_R_16F ? base::float_to_half(single) : base::float_to_bfloat16(single);
  });
}

// In elements, from the start of a member of the batch.
int64_t row_offset(const fft::Layout& layout, int64_t row) {
  return row / layout[2].count * layout[1].step + row % layout[2].count * layout[2].step;
}

}  // namespace

// The last axis comes first, except in a transform to real numbers.
void Transform::load_rows(const char* member, const fft::Layout& layout, bool is_inverse) {
  const auto element_bytes = static_cast<int64_t>(blas::size_of(plan.input.type));
  const bool from_reals = plan.is_real(fft::End::kInput), to_reals = plan.is_real(fft::End::kOutput);
  const bool needs_no_loading = !to_reals && blas::real_part(plan.input.type) == CUDA_R_64F && layout.back().step == 1;
  LineTransform& transform = line_transform(plan.n.back());
  for (int64_t row = 0, bins = plan.bins(); row < plan.n[0] * plan.n[1]; ++row) {
    Complex* const to = &spectrum_[row * bins];
    const void* from = member + row_offset(layout, row) * element_bytes;
    if (!needs_no_loading) {
      load_row(from, plan.input.type, layout.back(), to_reals ? to : line_.data());
      from = line_.data();
    }
    if (from_reals)
      transform.from_reals(static_cast<const double*>(from), to);
    else if (!to_reals)
      transform.run(static_cast<const Complex*>(from), to, is_inverse);
  }
}

void Transform::transform_columns(bool is_inverse) {
  const auto total = static_cast<int64_t>(spectrum_.size());
  for (int64_t axis = 1, step = plan.bins(); axis >= 0; step *= plan.n[axis--]) {
    const int64_t length = plan.n[axis];
    if (length == 1) continue;
    LineTransform& transform = line_transform(length);
    for (int64_t column = 0; column < total / length; ++column) {
      Complex* const first = &spectrum_[column / step * step * length + column % step];
      for (int64_t i = 0; i < length; ++i) line_[i] = first[i * step];
      transform.run(line_.data(), result_.data(), is_inverse);
      for (int64_t i = 0; i < length; ++i) first[i * step] = result_[i];
    }
  }
}

void Transform::store_rows(char* member, const fft::Layout& layout) {
  const auto element_bytes = static_cast<int64_t>(blas::size_of(plan.output.type));
  const bool to_reals = plan.is_real(fft::End::kOutput);
  LineTransform& transform = line_transform(plan.n.back());
  for (int64_t row = 0, bins = plan.bins(); row < plan.n[0] * plan.n[1]; ++row) {
    Complex* const from = &spectrum_[row * bins];
    if (to_reals) transform.to_reals(from, reinterpret_cast<double*>(line_.data()));
    store_row(member + row_offset(layout, row) * element_bytes, plan.output.type, layout.back(),
              to_reals ? line_.data() : from);
  }
}

void Transform::run(const void* input, void* output, bool is_inverse) {
  const std::scoped_lock lock(mutex_);
  line_.resize(std::ranges::max(plan.n));
  result_.resize(line_.size());
  const fft::Layout from = fft::layout_of(plan, fft::End::kInput, input == output);
  const fft::Layout to = fft::layout_of(plan, fft::End::kOutput, input == output);
  const size_t input_bytes = blas::size_of(plan.input.type), output_bytes = blas::size_of(plan.output.type);
  const int64_t count = plan.n[0] * plan.n[1] * plan.bins();
  const bool works_in_output = plan.output.type == CUDA_C_64F && input != output && to[3].step == 1 &&
                               (plan.rank < 2 || to[2].step == plan.bins()) &&
                               (plan.rank < 3 || to[1].step == plan.n[1] * plan.bins());
  if (!works_in_output) own_spectrum_.resize(count);
  for (int64_t member = 0; member < plan.batch; ++member) {
    char* const results = static_cast<char*>(output) + member * to[0].step * output_bytes;
    spectrum_ = works_in_output ? std::span(reinterpret_cast<Complex*>(results), count) : std::span(own_spectrum_);
    load_rows(static_cast<const char*>(input) + member * from[0].step * input_bytes, from, is_inverse);
    transform_columns(is_inverse);
    if (!works_in_output) store_rows(results, to);
  }
}

}  // namespace cuvet::cpu
