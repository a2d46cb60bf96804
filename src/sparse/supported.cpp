#include "sparse/supported.h"

#include <algorithm>
#include <initializer_list>

#include "blas/types.h"

namespace cuvet::sparse {
namespace {

template <class T>
bool is_among(T value, std::initializer_list<T> values) {
  return std::ranges::find(values, value) != values.end();
}

bool is_classic(cudaDataType type) { return is_among(blas::real_part(type), {CUDA_R_32F, CUDA_R_64F}); }
bool is_half(cudaDataType type) { return is_among(blas::real_part(type), {CUDA_R_16F, CUDA_R_16BF}); }

// What arithmetic on the type is done in.
cudaDataType widened(cudaDataType type) {
  if (!is_half(type)) return type;
  return blas::is_complex(type) ? CUDA_C_32F : CUDA_R_32F;
}

// Whether a product of two `input`s may be summed as `compute` and stored as `output`.
bool sums_as(cudaDataType input, cudaDataType output, cudaDataType compute) {
  if (input == CUDA_R_8I) return output == compute && is_among(compute, {CUDA_R_32I, CUDA_R_32F});
  if (!is_classic(input) && !is_half(input)) return false;
  return compute == widened(input) && (output == input || (output == compute && !blas::is_complex(input)));
}

bool supports_spmv_types(cudaDataType a, cudaDataType x, cudaDataType y, cudaDataType compute) {
  if (a == x) return sums_as(a, y, compute);
  return x == y && x == compute && is_classic(x) && (a == blas::real_part(x) || (a == CUDA_R_32F && x == CUDA_R_64F));
}

}  // namespace

cudaDataType scalar_type(const Request& request) {
  return request.family == Family::kAxpby || request.family == Family::kRot ? widened(request.a->values.type)
                                                                            : request.compute;
}

const Argument& sparse_operand(const Request& request) {
  return request.family == Family::kSddmm || request.family == Family::kDenseToSparse ? request.c : request.a;
}

bool supports_types(const Request& request) {
  using enum Family;
  const cudaDataType a = request.a->values.type, compute = request.compute;
  const cudaDataType b = request.b.name ? request.b->values.type : a, c = request.c.name ? request.c->values.type : a;
  if (request.family == kSpmv) return supports_spmv_types(a, b, c, compute);
  if (a != b) return false;
  switch (request.family) {
    case kSpmm:
      return sums_as(a, c, compute) ||
             (request.a->format == Format::kBlockedEll && a == CUDA_R_16F && c == a && compute == a);
    case kSddmm:
      return sums_as(a, c, compute) &&
             (is_classic(a) || a == CUDA_R_16F || (a == CUDA_R_16BF && request.c->format == Format::kBsr));
    case kSpvv:
      return a == c && (sums_as(a, compute, compute) || sums_as(a, a, compute));
    case kSpsv:
    case kSpsm:
      return a == c && a == compute && is_classic(a);
    case kSpgemm:
    case kSpgemmReuse:
      return a == c && (is_classic(a) || is_half(a)) && (!request.alpha.name || compute == a);
    case kAxpby:
    case kRot:
      return a == c && (is_classic(a) || is_half(a));
    default:
      return a == c && (is_classic(a) || is_half(a) || a == CUDA_R_8I);
  }
}

bool supports_format(const Request& request) {
  using enum Format;
  const Format format = sparse_operand(request)->format;
  switch (request.family) {
    case Family::kSpmv:
      return format != kBlockedEll;
    case Family::kSpmm:
      return format != kSlicedEll;
    case Family::kSddmm:
      return is_among(format, {kCsr, kBsr});
    case Family::kSpsv:
    case Family::kSpsm:
      return is_among(format, {kCsr, kCoo, kSlicedEll});
    case Family::kSpgemm:
    case Family::kSpgemmReuse:
      return format == kCsr && request.b->format == kCsr && request.c->format == kCsr;
    case Family::kSparseToDense:
      return is_among(format, {kCsr, kCsc, kCoo});
    case Family::kDenseToSparse:
      return is_among(format, {kCsr, kCsc, kCoo, kBlockedEll});
    default:
      return true;
  }
}

// For a format that is not supported, any algorithm of the routine's will do.
bool has_algorithm(const Request& request) {
  const int algorithm = request.algorithm;
  const Format format = supports_format(request) ? request.a->format : Format::kDense;
  const auto is_for = [&](std::initializer_list<Format> formats, std::initializer_list<int> algorithms) {
    return (format == Format::kDense || is_among(format, formats)) && is_among(algorithm, algorithms);
  };
  if (algorithm == 0) return true;
  if (request.family == Family::kSpmv)
    return is_for({Format::kCsr, Format::kCsc}, {CUSPARSE_SPMV_CSR_ALG1, CUSPARSE_SPMV_CSR_ALG2}) ||
           is_for({Format::kCoo}, {CUSPARSE_SPMV_COO_ALG1, CUSPARSE_SPMV_COO_ALG2}) ||
           is_for({Format::kSlicedEll}, {CUSPARSE_SPMV_SELL_ALG1}) || is_for({Format::kBsr}, {CUSPARSE_SPMV_BSR_ALG1});
  if (request.family == Family::kSpmm)
    return is_for({Format::kCsr, Format::kCsc}, {CUSPARSE_SPMM_CSR_ALG1, CUSPARSE_SPMM_CSR_ALG2}) ||
           is_for({Format::kCsr}, {CUSPARSE_SPMM_CSR_ALG3}) ||
           is_for({Format::kCoo},
                  {CUSPARSE_SPMM_COO_ALG1, CUSPARSE_SPMM_COO_ALG2, CUSPARSE_SPMM_COO_ALG3, CUSPARSE_SPMM_COO_ALG4}) ||
           is_for({Format::kBlockedEll}, {CUSPARSE_SPMM_BLOCKED_ELL_ALG1}) ||
           is_for({Format::kBsr}, {CUSPARSE_SPMM_BSR_ALG1});
  return request.is_spgemm() && algorithm > 0 && algorithm <= CUSPARSE_SPGEMM_ALG3;
}

bool waits_for_stream(const Request& request) {
  using enum Family;
  if (request.step == Step::kPivot || request.counts_entries()) return true;
  if (request.result.name) return !request.has_scalars_on_device();
  if (request.is_spgemm()) return request.buffers[0].name != nullptr;
  return is_among(request.family, {kCsr2csc, kSort}) || (request.step == Step::kAnalyse && request.plan.name);
}

cusparseStatus_t status_without(Kind kind, bool is_legacy_call) {
  return is_legacy_call && (kind == Kind::kHandle || kind == Kind::kLegacyMatrix) ? CUSPARSE_STATUS_NOT_INITIALIZED
                                                                                  : CUSPARSE_STATUS_INVALID_VALUE;
}

}  // namespace cuvet::sparse
