// The functions that create, change, read and destroy cuSPARSE's handles and descriptors.
#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <initializer_list>
#include <utility>

#include "sparse/entry_point.h"

namespace cuvet::sparse {
namespace {

using enum Field;
using Outcome = std::optional<Flaw>;

// An Edit refers to these, which last until the entry point returns.
using Outputs = std::initializer_list<Output>;

Edit create(Kind kind, Outputs made, std::optional<Edit::Change> fill = {}) {
  return {Edit::Action::kCreate, kind, nullptr, fill, made};
}
Edit change(Kind kind, const void* descriptor, Edit::Change how) {
  return {Edit::Action::kChange, kind, descriptor, how};
}
Edit read_out(Kind kind, const void* descriptor, Outputs outputs, std::optional<Edit::Change> test = {}) {
  return {Edit::Action::kRead, kind, descriptor, test, outputs};
}

auto holding(const Matrix& matrix) {
  return [matrix](Object& object) { return find_flaw(object.matrix = matrix); };
}

Outcome require_format(const Matrix& matrix, Format format) {
  if (matrix.format == format) return std::nullopt;
  return Flaw{.message =
                  fmt::format("is for {} matrices, but is given a {} one", name_of(format), name_of(matrix.format))};
}

auto of_format(Format format) {
  return [format](const Object& object) { return require_format(object.matrix, format); };
}

// For an enumeration that runs from 0 to `last`.
template <class Mode>
Outcome set_mode(Mode& field, const char* name, int value, Mode last) {
  if (value < 0 || value > last)
    return Flaw{.message = fmt::format("is given {} for `{}`, which names no mode", value, name)};
  field = static_cast<Mode>(value);
  return std::nullopt;
}

auto with_values(void* values) {
  return [values](Object& object) {
    object.matrix.values.data = values;
    return find_flaw(object.matrix);
  };
}

auto with_pointers(Format format, void* major, void* minor, void* values) {
  return [=](Object& object) {
    Matrix& matrix = object.matrix;
    if (Outcome flaw = require_format(matrix, format)) return flaw;
    matrix.major.data = major;
    matrix.minor.data = minor;
    matrix.values.data = values;
    return find_flaw(matrix);
  };
}

auto with_batch(Format format, int count, int64_t major, int64_t minor, int64_t values) {
  return [=](Object& object) -> Outcome {
    Matrix& matrix = object.matrix;
    if (Outcome flaw = require_format(matrix, format)) return flaw;
    if (count <= 0) return Flaw{.message = fmt::format("is given a `batchCount` of {}, which must be positive", count)};
    if (std::min({major, minor, values}) < 0) return Flaw{.message = "is given a negative stride"};
    const int64_t lines = matrix.is_row_major() ? matrix.rows : matrix.columns;
    const int64_t value_count = format == Format::kDense ? times(matrix.ld, lines) : matrix.value_count();
    for (const auto& [stride, least] :
         {std::pair{major, matrix.major_count()}, {minor, matrix.minor_count()}, {values, value_count}})
      if (stride != 0 && stride < least)
        return Flaw{.message = fmt::format("is given a stride of {} between arrays of {} elements", stride, least),
                    .help = "a stride counts elements, and is 0 only for an array that all members share"};
    matrix.batch = count;
    matrix.major.stride = major;
    matrix.minor.stride = minor;
    matrix.values.stride = values;
    return std::nullopt;
  };
}

Outcome test_attribute(int attribute, const void* data, size_t size_bytes) {
  if (attribute != CUSPARSE_SPMAT_FILL_MODE && attribute != CUSPARSE_SPMAT_DIAG_TYPE)
    return Flaw{.message = fmt::format("is given {} for `attribute`, which names none", attribute)};
  if (!data) return Flaw{.message = "is given a null `data`", .help = "pass the value by its address"};
  if (size_bytes == sizeof(int)) return std::nullopt;
  return Flaw{.message = fmt::format("is given a `dataSize` of {}, but the attribute has 4 bytes", size_bytes),
              .help = "pass the `sizeof` the value, not that of a pointer to it"};
}

Outcome set_attribute(Matrix& matrix, int attribute, const void* data, size_t size_bytes) {
  if (Outcome flaw = test_attribute(attribute, data, size_bytes)) return flaw;
  int value = 0;
  std::memcpy(&value, data, sizeof value);
  if (attribute == CUSPARSE_SPMAT_FILL_MODE)
    matrix.fill = value == 0 ? CUSPARSE_FILL_MODE_LOWER : CUSPARSE_FILL_MODE_UPPER;
  else
    matrix.diagonal = value == 0 ? CUSPARSE_DIAG_TYPE_NON_UNIT : CUSPARSE_DIAG_TYPE_UNIT;
  return std::nullopt;
}

Array index_array(const char* name, const void* data, cusparseIndexType_t type) {
  return array_of(name, data, type_of_index(type));
}

}  // namespace
}  // namespace cuvet::sparse

// NOLINTBEGIN(bugprone-macro-parentheses): some arguments are types
// clang-format off
#define CUVET_PLAIN_OBJECT(creator, destroyer, Type, kind)                                     \
  CUVET_SPARSE(creator, (Type* made), (made), create(Kind::kind, {{"descriptor", made}}))      \
  CUVET_SPARSE(destroyer, (Type old), (old), Edit{Edit::Action::kDestroy, Kind::kind, old})

CUVET_PLAIN_OBJECT(cusparseCreate, cusparseDestroy, cusparseHandle_t, kHandle)
CUVET_PLAIN_OBJECT(cusparseCreateMatDescr, cusparseDestroyMatDescr, cusparseMatDescr_t, kLegacyMatrix)
CUVET_PLAIN_OBJECT(cusparseSpSV_createDescr, cusparseSpSV_destroyDescr, cusparseSpSVDescr_t, kSpsv)
CUVET_PLAIN_OBJECT(cusparseSpSM_createDescr, cusparseSpSM_destroyDescr, cusparseSpSMDescr_t, kSpsm)
CUVET_PLAIN_OBJECT(cusparseSpGEMM_createDescr, cusparseSpGEMM_destroyDescr, cusparseSpGEMMDescr_t, kSpgemm)
CUVET_PLAIN_OBJECT(cusparseCreateCsrilu02Info, cusparseDestroyCsrilu02Info, csrilu02Info_t, kIlu)
CUVET_PLAIN_OBJECT(cusparseCreateCsric02Info, cusparseDestroyCsric02Info, csric02Info_t, kIc)

CUVET_SPARSE(cusparseSetStream, (cusparseHandle_t handle, cudaStream_t stream), (handle, stream),
             change(Kind::kHandle, handle, [&](Object& object) { object.stream = stream; return Outcome(); }))
CUVET_SPARSE(cusparseGetStream, (cusparseHandle_t handle, cudaStream_t* stream), (handle, stream),
             read_out(Kind::kHandle, handle, {{"streamId", stream, kStream}}))
CUVET_SPARSE(cusparseSetPointerMode, (cusparseHandle_t handle, cusparsePointerMode_t mode), (handle, mode),
             change(Kind::kHandle, handle, [&](Object& object) {
               return set_mode(object.pointer_mode, "mode", mode, CUSPARSE_POINTER_MODE_DEVICE);
             }))
CUVET_SPARSE(cusparseGetPointerMode, (cusparseHandle_t handle, cusparsePointerMode_t* mode), (handle, mode),
             read_out(Kind::kHandle, handle, {{"mode", mode, kPointerMode}}))

#define CUVET_LEGACY_SETTER(name, Mode, parameter, field, last)                      \
  CUVET_SPARSE(name, (cusparseMatDescr_t descriptor, Mode mode), (descriptor, mode), \
               change(Kind::kLegacyMatrix, descriptor,                               \
                      [&](Object& object) { return set_mode(object.matrix.field, parameter, mode, last); }))

CUVET_LEGACY_SETTER(cusparseSetMatType, cusparseMatrixType_t, "type", structure, CUSPARSE_MATRIX_TYPE_TRIANGULAR)
CUVET_LEGACY_SETTER(cusparseSetMatFillMode, cusparseFillMode_t, "fillMode", fill, CUSPARSE_FILL_MODE_UPPER)
CUVET_LEGACY_SETTER(cusparseSetMatDiagType, cusparseDiagType_t, "diagType", diagonal, CUSPARSE_DIAG_TYPE_UNIT)
CUVET_LEGACY_SETTER(cusparseSetMatIndexBase, cusparseIndexBase_t, "base", base, CUSPARSE_INDEX_BASE_ONE)

// The functions that have a form for constant arrays. `Const` is that word or nothing, and `Void` void or const void.
#define CUVET_COMPRESSED(Const, Void, Name, offsets_name, indices_name, values_name)                                   \
  CUVET_SPARSE(cusparseCreate##Const##Name,                                                                            \
               (cusparse##Const##SpMatDescr_t* made, int64_t rows, int64_t columns, int64_t nnz, Void* offsets,        \
                Void* indices, Void* values, cusparseIndexType_t offset_type, cusparseIndexType_t index_type,          \
                cusparseIndexBase_t base, cudaDataType type),                                                          \
               (made, rows, columns, nnz, offsets, indices, values, offset_type, index_type, base, type),              \
               create(Kind::kSparseMatrix, {{"spMatDescr", made}},                                                     \
                      holding({Format::k##Name, rows, columns, nnz, index_array(offsets_name, offsets, offset_type),   \
                               index_array(indices_name, indices, index_type), array_of(values_name, values, type),    \
                               base})))                                                                                \
  CUVET_SPARSE(cusparse##Const##Name##Get,                                                                             \
               (cusparse##Const##SpMatDescr_t matrix, int64_t* rows, int64_t* columns, int64_t* nnz, Void** offsets,   \
                Void** indices, Void** values, cusparseIndexType_t* offset_type, cusparseIndexType_t* index_type,      \
                cusparseIndexBase_t* base, cudaDataType* type),                                                        \
               (matrix, rows, columns, nnz, offsets, indices, values, offset_type, index_type, base, type),            \
               read_out(Kind::kSparseMatrix, matrix,                                                                   \
                        {{"rows", rows, kRows}, {"cols", columns, kColumns}, {"nnz", nnz, kNnz},                       \
                         {offsets_name, offsets, kMajor}, {indices_name, indices, kMinor},                             \
                         {values_name, values, kValues}, {offsets_name "Type", offset_type, kMajorType},               \
                         {indices_name "Type", index_type, kMinorType}, {"idxBase", base, kBase},                      \
                         {"valueType", type, kValueType}}, of_format(Format::k##Name)))

#define CUVET_VALUES_GETTER(Const, Void, Name, kind)                                                    \
  CUVET_SPARSE(cusparse##Const##Name##GetValues, (cusparse##Const##Name##Descr_t from, Void** values),  \
               (from, values), read_out(Kind::kind, from, {{"values", values, kValues}}))

#define CUVET_DESCRIPTORS(Const, Void)                                                                                 \
  CUVET_COMPRESSED(Const, Void, Csr, "csrRowOffsets", "csrColInd", "csrValues")                                        \
  CUVET_COMPRESSED(Const, Void, Csc, "cscColOffsets", "cscRowInd", "cscValues")                                        \
  CUVET_SPARSE(cusparseCreate##Const##Coo,                                                                             \
               (cusparse##Const##SpMatDescr_t* made, int64_t rows, int64_t columns, int64_t nnz, Void* major,          \
                Void* minor, Void* values, cusparseIndexType_t index_type, cusparseIndexBase_t base,                   \
                cudaDataType type),                                                                                    \
               (made, rows, columns, nnz, major, minor, values, index_type, base, type),                               \
               create(Kind::kSparseMatrix, {{"spMatDescr", made}},                                                     \
                      holding({Format::kCoo, rows, columns, nnz, index_array("cooRowInd", major, index_type),          \
                               index_array("cooColInd", minor, index_type), array_of("cooValues", values, type),       \
                               base})))                                                                                \
  CUVET_SPARSE(cusparse##Const##CooGet,                                                                                \
               (cusparse##Const##SpMatDescr_t matrix, int64_t* rows, int64_t* columns, int64_t* nnz, Void** major,     \
                Void** minor, Void** values, cusparseIndexType_t* index_type, cusparseIndexBase_t* base,               \
                cudaDataType* type),                                                                                   \
               (matrix, rows, columns, nnz, major, minor, values, index_type, base, type),                             \
               read_out(Kind::kSparseMatrix, matrix,                                                                   \
                        {{"rows", rows, kRows}, {"cols", columns, kColumns}, {"nnz", nnz, kNnz},                       \
                         {"cooRowInd", major, kMajor}, {"cooColInd", minor, kMinor}, {"cooValues", values, kValues},   \
                         {"idxType", index_type, kMinorType}, {"idxBase", base, kBase},                                \
                         {"valueType", type, kValueType}}, of_format(Format::kCoo)))                                   \
  CUVET_SPARSE(cusparseCreate##Const##Bsr,                                                                             \
               (cusparse##Const##SpMatDescr_t* made, int64_t rows, int64_t columns, int64_t nnz, int64_t block_rows,   \
                int64_t block_columns, Void* offsets, Void* indices, Void* values, cusparseIndexType_t offset_type,    \
                cusparseIndexType_t index_type, cusparseIndexBase_t base, cudaDataType type, cusparseOrder_t order),   \
               (made, rows, columns, nnz, block_rows, block_columns, offsets, indices, values, offset_type,            \
                index_type, base, type, order),                                                                        \
               create(Kind::kSparseMatrix, {{"spMatDescr", made}},                                                     \
                      holding({.format = Format::kBsr, .rows = times(rows, block_rows),                                \
                               .columns = times(columns, block_columns), .nnz = nnz,                                   \
                               .major = index_array("bsrRowOffsets", offsets, offset_type),                            \
                               .minor = index_array("bsrColInd", indices, index_type),                                 \
                               .values = array_of("bsrValues", values, type), .base = base, .block_rows = block_rows,  \
                               .block_columns = block_columns, .order = order})))                                      \
  CUVET_SPARSE(cusparseCreate##Const##BlockedEll,                                                                      \
               (cusparse##Const##SpMatDescr_t* made, int64_t rows, int64_t columns, int64_t block, int64_t width,      \
                Void* indices, Void* values, cusparseIndexType_t index_type, cusparseIndexBase_t base,                 \
                cudaDataType type),                                                                                    \
               (made, rows, columns, block, width, indices, values, index_type, base, type),                           \
               create(Kind::kSparseMatrix, {{"spMatDescr", made}},                                                     \
                      holding({.format = Format::kBlockedEll, .rows = rows, .columns = columns,                        \
                               .nnz = times(rows, width), .minor = index_array("ellColInd", indices, index_type),      \
                               .values = array_of("ellValue", values, type), .base = base, .block_rows = block,        \
                               .block_columns = block, .width = width})))                                              \
  CUVET_SPARSE(cusparse##Const##BlockedEllGet,                                                                         \
               (cusparse##Const##SpMatDescr_t matrix, int64_t* rows, int64_t* columns, int64_t* block, int64_t* width, \
                Void** indices, Void** values, cusparseIndexType_t* index_type, cusparseIndexBase_t* base,             \
                cudaDataType* type),                                                                                   \
               (matrix, rows, columns, block, width, indices, values, index_type, base, type),                         \
               read_out(Kind::kSparseMatrix, matrix,                                                                   \
                        {{"rows", rows, kRows}, {"cols", columns, kColumns}, {"ellBlockSize", block, kBlock},          \
                         {"ellCols", width, kWidth}, {"ellColInd", indices, kMinor}, {"ellValue", values, kValues},    \
                         {"ellIdxType", index_type, kMinorType}, {"idxBase", base, kBase},                             \
                         {"valueType", type, kValueType}}, of_format(Format::kBlockedEll)))                            \
  CUVET_SPARSE(cusparseCreate##Const##SlicedEll,                                                                       \
               (cusparse##Const##SpMatDescr_t* made, int64_t rows, int64_t columns, int64_t nnz, int64_t width,        \
                int64_t slice, Void* offsets, Void* indices, Void* values, cusparseIndexType_t offset_type,            \
                cusparseIndexType_t index_type, cusparseIndexBase_t base, cudaDataType type),                          \
               (made, rows, columns, nnz, width, slice, offsets, indices, values, offset_type, index_type, base,       \
                type),                                                                                                 \
               create(Kind::kSparseMatrix, {{"spMatDescr", made}},                                                     \
                      holding({.format = Format::kSlicedEll, .rows = rows, .columns = columns, .nnz = nnz,             \
                               .major = index_array("sellSliceOffsets", offsets, offset_type),                         \
                               .minor = index_array("sellColInd", indices, index_type),                                \
                               .values = array_of("sellValues", values, type), .base = base, .slice_rows = slice,      \
                               .width = width})))                                                                      \
  CUVET_SPARSE(cusparseCreate##Const##SpVec,                                                                           \
               (cusparse##Const##SpVecDescr_t* made, int64_t size, int64_t nnz, Void* indices, Void* values,           \
                cusparseIndexType_t index_type, cusparseIndexBase_t base, cudaDataType type),                          \
               (made, size, nnz, indices, values, index_type, base, type),                                             \
               create(Kind::kSparseVector, {{"spVecDescr", made}},                                                     \
                      holding({Format::kSparseVector, 1, size, nnz, {}, index_array("indices", indices, index_type),   \
                               array_of("values", values, type), base})))                                              \
  CUVET_SPARSE(cusparse##Const##SpVecGet,                                                                              \
               (cusparse##Const##SpVecDescr_t vector, int64_t* size, int64_t* nnz, Void** indices, Void** values,      \
                cusparseIndexType_t* index_type, cusparseIndexBase_t* base, cudaDataType* type),                       \
               (vector, size, nnz, indices, values, index_type, base, type),                                           \
               read_out(Kind::kSparseVector, vector,                                                                   \
                        {{"size", size, kColumns}, {"nnz", nnz, kNnz}, {"indices", indices, kMinor},                   \
                         {"values", values, kValues}, {"idxType", index_type, kMinorType}, {"idxBase", base, kBase},   \
                         {"valueType", type, kValueType}}))                                                            \
  CUVET_SPARSE(cusparseCreate##Const##DnVec,                                                                           \
               (cusparse##Const##DnVecDescr_t* made, int64_t size, Void* values, cudaDataType type),                   \
               (made, size, values, type),                                                                             \
               create(Kind::kDenseVector, {{"dnVecDescr", made}},                                                      \
                      holding({.rows = size, .columns = 1, .values = array_of("values", values, type), .ld = size})))  \
  CUVET_SPARSE(cusparse##Const##DnVecGet,                                                                              \
               (cusparse##Const##DnVecDescr_t vector, int64_t* size, Void** values, cudaDataType* type),               \
               (vector, size, values, type),                                                                           \
               read_out(Kind::kDenseVector, vector,                                                                    \
                        {{"size", size, kRows}, {"values", values, kValues}, {"valueType", type, kValueType}}))        \
  CUVET_SPARSE(cusparseCreate##Const##DnMat,                                                                           \
               (cusparse##Const##DnMatDescr_t* made, int64_t rows, int64_t columns, int64_t ld, Void* values,          \
                cudaDataType type, cusparseOrder_t order),                                                             \
               (made, rows, columns, ld, values, type, order),                                                         \
               create(Kind::kDenseMatrix, {{"dnMatDescr", made}},                                                      \
                      holding({.rows = rows, .columns = columns, .values = array_of("values", values, type), .ld = ld, \
                               .order = order})))                                                                      \
  CUVET_SPARSE(cusparse##Const##DnMatGet,                                                                              \
               (cusparse##Const##DnMatDescr_t matrix, int64_t* rows, int64_t* columns, int64_t* ld, Void** values,     \
                cudaDataType* type, cusparseOrder_t* order),                                                           \
               (matrix, rows, columns, ld, values, type, order),                                                       \
               read_out(Kind::kDenseMatrix, matrix,                                                                    \
                        {{"rows", rows, kRows}, {"cols", columns, kColumns}, {"ld", ld, kLd},                          \
                         {"values", values, kValues}, {"type", type, kValueType}, {"order", order, kOrder}}))          \
  CUVET_VALUES_GETTER(Const, Void, SpVec, kSparseVector)                                                               \
  CUVET_VALUES_GETTER(Const, Void, DnVec, kDenseVector)                                                                \
  CUVET_VALUES_GETTER(Const, Void, SpMat, kSparseMatrix)                                                               \
  CUVET_VALUES_GETTER(Const, Void, DnMat, kDenseMatrix)

CUVET_DESCRIPTORS(, void)
CUVET_DESCRIPTORS(Const, const void)

#define CUVET_HOLDER_OF_VALUES(Name, kind)                                                                    \
  CUVET_SPARSE(cusparseDestroy##Name, (cusparseConst##Name##Descr_t old), (old),                              \
               Edit{Edit::Action::kDestroy, Kind::kind, old})                                                 \
  CUVET_SPARSE(cusparse##Name##SetValues, (cusparse##Name##Descr_t descriptor, void* values),                 \
               (descriptor, values), change(Kind::kind, descriptor, with_values(values)))

CUVET_HOLDER_OF_VALUES(SpVec, kSparseVector)
CUVET_HOLDER_OF_VALUES(DnVec, kDenseVector)
CUVET_HOLDER_OF_VALUES(SpMat, kSparseMatrix)
CUVET_HOLDER_OF_VALUES(DnMat, kDenseMatrix)

#define CUVET_POINTERS_SETTER(Name)                                                                                \
  CUVET_SPARSE(cusparse##Name##SetPointers, (cusparseSpMatDescr_t matrix, void* major, void* minor, void* values), \
               (matrix, major, minor, values),                                                                     \
               change(Kind::kSparseMatrix, matrix, with_pointers(Format::k##Name, major, minor, values)))

CUVET_POINTERS_SETTER(Csr)
CUVET_POINTERS_SETTER(Csc)
CUVET_POINTERS_SETTER(Coo)
// NOLINTEND(bugprone-macro-parentheses)

CUVET_SPARSE(cusparseCooSetStridedBatch, (cusparseSpMatDescr_t matrix, int count, int64_t stride), (matrix, count, stride),
             change(Kind::kSparseMatrix, matrix, with_batch(Format::kCoo, count, stride, stride, stride)))
CUVET_SPARSE(cusparseCsrSetStridedBatch, (cusparseSpMatDescr_t matrix, int count, int64_t offsets, int64_t entries),
             (matrix, count, offsets, entries),
             change(Kind::kSparseMatrix, matrix, with_batch(Format::kCsr, count, offsets, entries, entries)))
CUVET_SPARSE(cusparseBsrSetStridedBatch,
             (cusparseSpMatDescr_t matrix, int count, int64_t offsets, int64_t indices, int64_t values),
             (matrix, count, offsets, indices, values),
             change(Kind::kSparseMatrix, matrix, with_batch(Format::kBsr, count, offsets, indices, values)))
CUVET_SPARSE(cusparseDnMatSetStridedBatch, (cusparseDnMatDescr_t matrix, int count, int64_t stride), (matrix, count, stride),
             change(Kind::kDenseMatrix, matrix, with_batch(Format::kDense, count, 0, 0, stride)))
CUVET_SPARSE(cusparseSpMatGetStridedBatch, (cusparseConstSpMatDescr_t matrix, int* count), (matrix, count),
             read_out(Kind::kSparseMatrix, matrix, {{"batchCount", count, kBatch}}))
CUVET_SPARSE(cusparseDnMatGetStridedBatch, (cusparseConstDnMatDescr_t matrix, int* count, int64_t* stride),
             (matrix, count, stride),
             read_out(Kind::kDenseMatrix, matrix, {{"batchCount", count, kBatch}, {"batchStride", stride, kBatchStride}}))

CUVET_SPARSE(cusparseSpMatGetSize, (cusparseConstSpMatDescr_t matrix, int64_t* rows, int64_t* columns, int64_t* nnz),
             (matrix, rows, columns, nnz),
             read_out(Kind::kSparseMatrix, matrix, {{"rows", rows, kRows}, {"cols", columns, kColumns}, {"nnz", nnz, kNnz}}))
CUVET_SPARSE(cusparseSpMatGetFormat, (cusparseConstSpMatDescr_t matrix, cusparseFormat_t* format), (matrix, format),
             read_out(Kind::kSparseMatrix, matrix, {{"format", format, kFormat}}))
CUVET_SPARSE(cusparseSpMatGetIndexBase, (cusparseConstSpMatDescr_t matrix, cusparseIndexBase_t* base), (matrix, base),
             read_out(Kind::kSparseMatrix, matrix, {{"idxBase", base, kBase}}))
CUVET_SPARSE(cusparseSpVecGetIndexBase, (cusparseConstSpVecDescr_t vector, cusparseIndexBase_t* base), (vector, base),
             read_out(Kind::kSparseVector, vector, {{"idxBase", base, kBase}}))
CUVET_SPARSE(cusparseSpMatSetAttribute,
             (cusparseSpMatDescr_t matrix, cusparseSpMatAttribute_t attribute, void* data, size_t size),
             (matrix, attribute, data, size),
             change(Kind::kSparseMatrix, matrix,
                    [&](Object& object) { return set_attribute(object.matrix, attribute, data, size); }))
CUVET_SPARSE(cusparseSpMatGetAttribute,
             (cusparseConstSpMatDescr_t matrix, cusparseSpMatAttribute_t attribute, void* data, size_t size),
             (matrix, attribute, data, size),
             read_out(Kind::kSparseMatrix, matrix,
                      {{"data", static_cast<int*>(data), attribute == CUSPARSE_SPMAT_FILL_MODE ? kFill : kDiagonal}},
                      [&](const Object&) { return test_attribute(attribute, data, size); }))
// clang-format on
