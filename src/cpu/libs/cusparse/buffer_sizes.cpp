// They grow with what NVIDIA's sizes grow with, and are about as large. Where that library needs no buffer, a program
// may well pass none, so none is asked for here.
#include "cpu/libs/cusparse/buffer_sizes.h"

#include "blas/types.h"
#include "sparse/supported.h"

namespace cuvet::cpu {
namespace {

// A word for each `share` of the entries.
int64_t partition_bytes(int64_t nnz, int64_t share) { return nnz == 0 ? 0 : 7 + 4 * ((nnz + share - 1) / share); }

int64_t estimate_sparse_buffer(const sparse::Request& request, int number) {
  using enum sparse::Family;
  const sparse::Matrix& matrix = request.a.name ? *sparse::sparse_operand(request) : *request.c;
  const int64_t rows = matrix.rows, nnz = matrix.minor_count();
  const auto value_bytes = static_cast<int64_t>(blas::size_of(matrix.values.type));
  const bool is_compressed = matrix.format == sparse::Format::kCsr || matrix.format == sparse::Format::kCsc;
  switch (request.family) {
    case kSpvv:
      return 7 + nnz / 256 * value_bytes;
    case kSpmv:
      if (matrix.format == sparse::Format::kCoo) return partition_bytes(nnz, 1024);
      return is_compressed ? partition_bytes(nnz, 4096) : 0;
    case kSpmm:
      return is_compressed ? partition_bytes(nnz, 256) : 0;
    case kSddmm:
      return 0;
    case kSpsv:
    case kSpsm:
      return 1024 + rows * (48 + value_bytes * (request.family == kSpsm ? request.c->columns : 1)) +
             nnz * (4 + value_bytes);
    case kSpgemm:
    case kSpgemmReuse:
      return number == 1 ? 512 + 12 * nnz : 128 + (8 + value_bytes) * (nnz + request.b->nnz);
    case kSparseToDense:
      return is_compressed ? partition_bytes(nnz, 1024) : 0;
    case kDenseToSparse:
      return matrix.format == sparse::Format::kBlockedEll ? 0 : 1024 + 128 * rows;
    case kCsr2csc:
      return 2048 + 8 * matrix.columns + 4 * nnz;
    case kSort:
      return 1024 + 16 * nnz;
    case kGtsv:
      return 64 + value_bytes * rows * (matrix.columns + 3) * matrix.batch;
    case kGeam:
      return 512 + rows / 256;
    default:
      return 1024 + 12 * rows;
  }
}

}  // namespace

size_t sparse_buffer_bytes(const sparse::Request& request, int number) {
  return static_cast<size_t>(estimate_sparse_buffer(request, number));
}

}  // namespace cuvet::cpu
