#include "sparse/objects.h"

#include <algorithm>

#include "blas/types.h"

namespace cuvet::sparse {
namespace {

cusparseIndexType_t index_type_of(const Array& array) {
  if (array.type == CUDA_R_16U) return CUSPARSE_INDEX_16U;
  return array.type == CUDA_R_64I ? CUSPARSE_INDEX_64I : CUSPARSE_INDEX_32I;
}

}  // namespace

int64_t times(int64_t a, int64_t b) {
  int64_t product = 0;
  return __builtin_mul_overflow(a, b, &product) ? INT64_MAX : product;
}

int64_t Matrix::major_count() const {
  if (format == Format::kCoo) return nnz;
  if (!has_offsets()) return 0;
  if (format == Format::kSlicedEll) return slice_rows <= 0 ? 1 : (rows + slice_rows - 1) / slice_rows + 1;
  return (format == Format::kCsc ? columns : rows / block_rows) + 1;
}

int64_t Matrix::minor_count() const {
  if (format == Format::kBlockedEll) return times(rows / block_rows, width / block_columns);
  return format == Format::kSlicedEll ? width : std::max<int64_t>(nnz, 0);
}

int64_t Matrix::value_count() const { return times(minor_count(), times(block_rows, block_columns)); }

int64_t field_of(const Object& object, Field field) {
  const Matrix& matrix = object.matrix;
  // clang-format off
  switch (field) {
    case Field::kRows: return matrix.rows;
    case Field::kColumns: return matrix.columns;
    case Field::kNnz: return matrix.nnz;
    case Field::kMajor: return reinterpret_cast<int64_t>(matrix.major.data);
    case Field::kMinor: return reinterpret_cast<int64_t>(matrix.minor.data);
    case Field::kValues: return reinterpret_cast<int64_t>(matrix.values.data);
    case Field::kMajorType: return index_type_of(matrix.major);
    case Field::kMinorType: return index_type_of(matrix.minor);
    case Field::kValueType: return matrix.values.type;
    case Field::kBase: return matrix.base;
    case Field::kFormat: return static_cast<int64_t>(matrix.format);
    case Field::kLd: return matrix.ld;
    case Field::kOrder: return matrix.order;
    case Field::kBatch: return matrix.batch;
    case Field::kBatchStride: return matrix.values.stride;
    case Field::kBlock: return matrix.block_rows;
    case Field::kWidth: return matrix.width;
    case Field::kFill: return matrix.fill;
    case Field::kDiagonal: return matrix.diagonal;
    case Field::kStream: return reinterpret_cast<int64_t>(object.stream);
    case Field::kPointerMode: return object.pointer_mode;
  }
  // clang-format on
  return 0;
}

cudaDataType type_of_index(cusparseIndexType_t type) {
  if (type == CUSPARSE_INDEX_16U) return CUDA_R_16U;
  if (type == CUSPARSE_INDEX_32I) return CUDA_R_32I;
  return type == CUSPARSE_INDEX_64I ? CUDA_R_64I : blas::kNoType;
}

const char* name_of(Format format) {
  constexpr const char* kNames[] = {"dense", "CSR", "CSC", "COO", "", "Blocked-ELL", "BSR", "Sliced-ELL", "sparse"};
  return kNames[static_cast<int>(format)];
}

}  // namespace cuvet::sparse
