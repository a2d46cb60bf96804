// What cuSPARSE's handles and descriptors hold. The checker keeps these beside the library's, and the CPU device in
// their place.
#pragma once

#include <cusparse.h>

#include <cstdint>

namespace cuvet::sparse {

enum class Kind : uint8_t {
  kHandle,
  kLegacyMatrix,  // a cusparseMatDescr_t, which holds no arrays
  kSparseVector,
  kDenseVector,
  kSparseMatrix,
  kDenseMatrix,
  kSpsv,
  kSpsm,
  kSpgemm,
  kIlu,
  kIc,
  kNone,
};

// The formats of sparse matrices have the numbers of cusparseFormat_t.
enum class Format : uint8_t {
  kDense = 0,  // a dense vector is one column
  kCsr = CUSPARSE_FORMAT_CSR,
  kCsc = CUSPARSE_FORMAT_CSC,
  kCoo = CUSPARSE_FORMAT_COO,
  kBlockedEll = 5,
  kBsr = 6,
  kSlicedEll = 7,
  kSparseVector,  // one row
};

struct Array {
  const char* name = nullptr;
  void* data = nullptr;
  cudaDataType type = CUDA_R_32I;
  int64_t stride = 0;  // between the members of a batch, in elements

  bool operator==(const Array&) const = default;
};

// Of a CSR matrix of the legacy API whose number of entries only its offsets tell.
inline constexpr int64_t kUnknownNnz = INT64_MIN;

// A matrix or a vector, sparse or dense.
struct Matrix {
  Format format = Format::kDense;
  int64_t rows = 0, columns = 0;
  int64_t nnz = 0;  // BSR counts blocks
  // The offsets of the lines, or the rows of COO; the place of each entry in its line; and the entries.
  Array major, minor, values;
  cusparseIndexBase_t base = CUSPARSE_INDEX_BASE_ZERO;
  int64_t block_rows = 1, block_columns = 1;
  int64_t slice_rows = 1;
  int64_t width = 0;  // the `ellCols` of Blocked-ELL, and the `sellValuesSize` of Sliced-ELL
  int64_t ld = 0;
  cusparseOrder_t order = CUSPARSE_ORDER_COL;  // of a dense matrix, or of a block
  int64_t batch = 1;
  cusparseFillMode_t fill = CUSPARSE_FILL_MODE_LOWER;
  cusparseDiagType_t diagonal = CUSPARSE_DIAG_TYPE_NON_UNIT;
  cusparseMatrixType_t structure = CUSPARSE_MATRIX_TYPE_GENERAL;

  bool is_row_major() const { return order == CUSPARSE_ORDER_ROW; }
  bool is_padded() const { return format == Format::kBlockedEll || format == Format::kSlicedEll; }
  bool has_offsets() const {
    return format == Format::kCsr || format == Format::kCsc || format == Format::kBsr || format == Format::kSlicedEll;
  }
  // The elements of each array of a sparse one, for one member of a batch.
  int64_t major_count() const;
  int64_t minor_count() const;
  int64_t value_count() const;
  // How many values an element of `minor` may take.
  int64_t minor_extent() const { return format == Format::kCsc ? rows : columns / block_columns; }
};

struct Object {
  Matrix matrix;
  cudaStream_t stream = nullptr;
  cusparsePointerMode_t pointer_mode = CUSPARSE_POINTER_MODE_HOST;
  // Of a solver's descriptor: it has been through the analysis, whose matrix is `matrix`.
  bool is_analysed = false;
};

// What a function may ask of an object.
// clang-format off
enum class Field : uint8_t {
  kRows, kColumns, kNnz, kMajor, kMinor, kValues, kMajorType, kMinorType, kValueType, kBase, kFormat, kLd, kOrder,
  kBatch, kBatchStride, kBlock, kWidth, kFill, kDiagonal, kStream, kPointerMode,
};
// clang-format on

int64_t field_of(const Object& object, Field field);

// An unknown one becomes blas::kNoType.
cudaDataType type_of_index(cusparseIndexType_t type);
// "CSR"
const char* name_of(Format format);
// It stops at the largest number.
int64_t times(int64_t a, int64_t b);

}  // namespace cuvet::sparse
