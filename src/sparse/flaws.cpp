// The arguments that cuSPARSE does not take, in the order in which it looks for them.
#include <fmt/core.h>

#include <algorithm>
#include <climits>
#include <string>
#include <utility>

#include "blas/types.h"
#include "sparse/request.h"
#include "sparse/supported.h"

namespace cuvet::sparse {
namespace {

using MaybeFlaw = std::optional<Flaw>;

constexpr cusparseOperation_t kNoOperation = CUSPARSE_OPERATION_NON_TRANSPOSE;

Flaw invalid(std::string message, std::string help = {}) {
  return {CUSPARSE_STATUS_INVALID_VALUE, std::move(message), std::move(help)};
}
Flaw unsupported(std::string message) { return {CUSPARSE_STATUS_NOT_SUPPORTED, std::move(message)}; }

size_t index_or_value_bytes(const Array& array) { return array.type == CUDA_R_16U ? 2 : blas::size_of(array.type); }

MaybeFlaw flaw_of_sizes(const Matrix& matrix) {
  if (matrix.format == Format::kBsr && (matrix.block_rows <= 0 || matrix.block_rows != matrix.block_columns))
    return invalid(
        fmt::format("is given blocks of {} x {}, but they must be square", matrix.block_rows, matrix.block_columns));
  for (const auto& [name, size] : {std::pair{"number of rows or elements", matrix.rows},
                                   {"number of columns or elements", matrix.columns},
                                   {"`nnz`", matrix.nnz == kUnknownNnz ? 0 : matrix.nnz}})
    if (size < 0) return invalid(fmt::format("is given a negative {}, {}", name, size));
  if (matrix.base != CUSPARSE_INDEX_BASE_ZERO && matrix.base != CUSPARSE_INDEX_BASE_ONE)
    return invalid(fmt::format("is given {} for the index base, which must be 0 or 1", static_cast<int>(matrix.base)));
  return std::nullopt;
}

MaybeFlaw flaw_of_dense(const Matrix& matrix) {
  const int64_t least = matrix.is_row_major() ? matrix.columns : matrix.rows;
  if (matrix.ld >= least) return std::nullopt;
  return invalid(fmt::format("is given a leading dimension of {} for a {} x {} matrix, which needs at least {}",
                             matrix.ld, matrix.rows, matrix.columns, least),
                 matrix.is_row_major() ? "with CUSPARSE_ORDER_ROW it is the distance between rows, in elements"
                                       : "in column-major order it is the distance between columns, in elements");
}

MaybeFlaw flaw_of_sparse(const Matrix& matrix) {
  const int64_t block = matrix.block_rows;
  if (matrix.format == Format::kBlockedEll && (block <= 0 || matrix.rows % block != 0 || matrix.width % block != 0 ||
                                               matrix.width < 0 || matrix.width > matrix.columns))
    return invalid(fmt::format("is given blocks of {} and `ellCols` = {} for a {} x {} matrix", block, matrix.width,
                               matrix.rows, matrix.columns),
                   "`rows` and `ellCols` count elements, and must be multiples of the block size");
  if (matrix.format == Format::kSlicedEll && matrix.width < matrix.nnz)
    return invalid(fmt::format("is given a `sellValuesSize` of {}, less than `nnz`, {}", matrix.width, matrix.nnz));
  if (matrix.nnz > times(matrix.rows, matrix.columns))
    return invalid(fmt::format("is given an `nnz` of {}, but there are only {} x {} elements", matrix.nnz, matrix.rows,
                               matrix.columns),
                   "check the order of the arguments: the sizes come first, and then `nnz`");
  if (matrix.major.name && matrix.major.type != matrix.minor.type)
    return unsupported("is given offsets and indices of different types");
  if (matrix.minor.type == CUDA_R_32I &&
      std::max({matrix.rows / block, matrix.columns / block, matrix.nnz / block / block}) > INT_MAX)
    return invalid("is given sizes that do not fit its 32-bit indices", "use CUSPARSE_INDEX_64I");
  return std::nullopt;
}

MaybeFlaw flaw_of_operation(const char* name, cusparseOperation_t op) {
  if (static_cast<unsigned>(op) <= CUSPARSE_OPERATION_CONJUGATE_TRANSPOSE) return std::nullopt;
  return invalid(fmt::format("is given {} for `{}`, which names no operation", static_cast<int>(op), name),
                 "pass CUSPARSE_OPERATION_NON_TRANSPOSE or one of its kin");
}

struct Shape {
  int64_t rows, columns;
};

Shape shape_under(const Argument& matrix, cusparseOperation_t op) {
  return op == kNoOperation ? Shape{matrix->rows, matrix->columns} : Shape{matrix->columns, matrix->rows};
}

std::string shape_words(const Argument& matrix, cusparseOperation_t op = kNoOperation) {
  if (matrix.kind == Kind::kDenseVector || matrix.kind == Kind::kSparseVector)
    return fmt::format("`{}` has {} elements", matrix.name,
                       matrix.kind == Kind::kDenseVector ? matrix->rows : matrix->columns);
  const Shape shape = shape_under(matrix, op);
  return fmt::format("`{}` is {} x {}{}", matrix.name, shape.rows, shape.columns,
                     op == kNoOperation ? "" : " once transposed");
}

bool is_solver(const Request& request) { return request.family == Family::kSpsv || request.family == Family::kSpsm; }

bool shapes_fit(const Request& request) {
  const Shape a = shape_under(request.a, request.op_a), b = shape_under(request.b, request.op_b),
              c = shape_under(request.c, kNoOperation);
  if (request.family <= Family::kSpvv) return request.a->columns == c.rows;
  if (request.family >= Family::kSparseToDense) return a.rows == c.rows && a.columns == c.columns;
  if (is_solver(request) && a.rows != a.columns) return false;
  if (is_solver(request) && request.step != Step::kRun)
    return request.family == Family::kSpsv || !request.b.name || a.columns == b.rows;
  return a.rows == c.rows && a.columns == b.rows && b.columns == c.columns;
}

MaybeFlaw flaw_of_shapes(const Request& request) {
  if (shapes_fit(request)) return std::nullopt;
  std::string shapes = shape_words(request.a, request.op_a);
  if (request.b.name) shapes += ", " + shape_words(request.b, request.op_b);
  if (request.c.name) shapes += ", and " + shape_words(request.c);
  const char* rule = request.family <= Family::kSpvv
                         ? "the `size` of a sparse vector is that of the dense one, not its number of entries"
                     : request.family >= Family::kSparseToDense ? "both must have the same rows and columns"
                     : is_solver(request)
                         ? "the matrix must be square, with as many rows as the right-hand side and the solution"
                         : "an m x k matrix is multiplied by k rows or elements, and gives m";
  return invalid("is given sizes that do not fit: " + shapes, rule);
}

MaybeFlaw flaw_of_batches(const Request& request) {
  const int64_t a = request.a->batch, b = request.b->batch, c = request.c->batch;
  if (request.family == Family::kSpmm || request.family == Family::kSddmm) {
    if (a == b && b == c) return std::nullopt;
    return invalid(fmt::format("is given batches of {}, {} and {} matrices, which must be equal", a, b, c),
                   "to use one matrix throughout, give it the same count and a stride of 0");
  }
  if (a == 1 && b == 1 && (c == 1 || (is_solver(request) && request.step != Step::kRun))) return std::nullopt;
  return unsupported("takes no batch of matrices");
}

MaybeFlaw flaw_of_modes(const Request& request) {
  const Family family = request.family;
  const Matrix& sparse = *sparse_operand(request);
  const bool is_blocked = sparse.format == Format::kBsr || sparse.format == Format::kBlockedEll;
  const bool conjugates_b = request.op_b == CUSPARSE_OPERATION_CONJUGATE_TRANSPOSE,
             transposes_a = request.op_a != kNoOperation;
  if (request.is_spgemm() && (transposes_a || request.op_b != kNoOperation)) return unsupported("transposes no matrix");
  if (family == Family::kSpsm && conjugates_b) return unsupported("does not conjugate `matB`");
  if ((request.op_a == CUSPARSE_OPERATION_CONJUGATE_TRANSPOSE && !blas::is_complex(request.a->values.type)) ||
      (conjugates_b && !blas::is_complex(request.b->values.type)))
    return invalid("is told to conjugate real numbers", "pass CUSPARSE_OPERATION_TRANSPOSE");
  if (family == Family::kSddmm && is_blocked && shape_under(request.a, request.op_a).columns % sparse.block_rows != 0)
    return unsupported("needs an inner size that is a multiple of the block size");
  if (family != Family::kSpmv && family != Family::kSpmm) return std::nullopt;
  if (is_blocked && transposes_a)
    return unsupported(fmt::format("does not transpose a {} matrix", name_of(sparse.format)));
  if (family == Family::kSpmv) return std::nullopt;
  if (request.algorithm == CUSPARSE_SPMM_CSR_ALG3 && (transposes_a || conjugates_b))
    return unsupported("takes that operation only with another algorithm");
  if (sparse.format == Format::kBsr && !sparse.is_row_major())
    return unsupported("takes only blocks in row-major order");
  if (sparse.format == Format::kBlockedEll && request.has_scalars_on_device())
    return unsupported("takes a Blocked-ELL matrix only in host pointer mode");
  return std::nullopt;
}

MaybeFlaw flaw_of_types(const Request& request) {
  if (sparse_operand(request)->minor.type == CUDA_R_16U) return unsupported("takes no 16-bit indices");
  if (supports_types(request)) return std::nullopt;
  // These meet a type of integers only when they come to choose a kernel.
  const cudaDataType type = request.a->values.type;
  const bool is_late = (request.family <= Family::kRot || request.family == Family::kSparseToDense) &&
                       type == request.c->values.type && (type == CUDA_R_8I || type == CUDA_R_32I);
  if (is_late && request.step == Step::kSize) return std::nullopt;
  if (is_late) return Flaw{CUSPARSE_STATUS_INTERNAL_ERROR, fmt::format("does not take {}", blas::name_of(type))};
  std::string types;
  for (const Argument* argument : {&request.a, &request.b, &request.c})
    if (argument->name)
      types +=
          fmt::format("{}`{}` {}", types.empty() ? "" : ", ", argument->name, blas::name_of((*argument)->values.type));
  const bool computes = request.family >= Family::kSpvv && request.family <= Family::kSpgemm;
  return unsupported(fmt::format("does not take {}{}{}", types, computes ? " with the compute type " : "",
                                 computes ? blas::name_of(request.compute) : ""));
}

MaybeFlaw flaw_of_generic(const Request& request) {
  for (const auto& [name, op] : {std::pair{"opA", request.op_a}, {"opB", request.op_b}})
    if (MaybeFlaw flaw = flaw_of_operation(name, op)) return flaw;
  for (const Array* scalar : {&request.alpha, &request.beta, &request.result})
    if (scalar->name && !scalar->data)
      return invalid(fmt::format("is given a null `{}`", scalar->name), "pass a scalar by address, even if it is zero");
  if (!has_algorithm(request))
    return invalid(
        fmt::format("has no algorithm {} for a {} matrix", request.algorithm, name_of(sparse_operand(request)->format)),
        "pass the default algorithm, or one of that format");
  if (!supports_format(request))
    return unsupported(fmt::format("takes no {} matrix", name_of(sparse_operand(request)->format)));
  for (const auto find : {flaw_of_batches, flaw_of_modes, flaw_of_shapes, flaw_of_types})
    if (MaybeFlaw flaw = find(request)) return flaw;
  if (request.family == Family::kSpsm && request.a->format == Format::kSlicedEll && request.step == Step::kAnalyse)
    return Flaw{CUSPARSE_STATUS_INTERNAL_ERROR, "cannot analyse a Sliced-ELL matrix"};
  return std::nullopt;
}

MaybeFlaw flaw_of_gtsv(const Request& request) {
  const Matrix& right = *request.c;
  if (request.step == Step::kSize) return std::nullopt;
  if (right.rows < 3)
    return invalid(fmt::format("is given a system of {} equations, but needs at least 3", right.rows));
  if (right.batch < 1)
    return invalid(fmt::format("is given a `batchCount` of {}, which must be positive", right.batch));
  return flaw_of_dense(right);
}

MaybeFlaw flaw_of_legacy(const Request& request) {
  using enum Family;
  for (const Argument* matrix : {&request.a, &request.b, &request.c}) {
    if (MaybeFlaw flaw = flaw_of_sizes(**matrix)) return flaw;
    if ((*matrix)->structure != CUSPARSE_MATRIX_TYPE_GENERAL && request.family != kSort && request.family != kCompress)
      return Flaw{CUSPARSE_STATUS_MATRIX_TYPE_NOT_SUPPORTED, "takes only CUSPARSE_MATRIX_TYPE_GENERAL"};
  }
  if (request.family == kGtsv) return flaw_of_gtsv(request);
  if ((request.family == kIlu || request.family == kIc) && request.c.name && request.c->rows == 0)
    return invalid("is given a matrix without rows");
  if (request.tolerance < 0) return invalid("is given a negative `tol`");
  if (request.family != kCsr2csc) return std::nullopt;
  if (request.algorithm != CUSPARSE_CSR2CSC_ALG1) return invalid(fmt::format("has no algorithm {}", request.algorithm));
  if (blas::size_of(request.a->values.type) == 0) return unsupported("does not take that `valType`");
  if (!request.a->major.data && request.a->rows != 0) return invalid("is given a null `csrRowPtr`");
  return std::nullopt;
}

}  // namespace

std::optional<Flaw> find_flaw(const Matrix& matrix) {
  if (MaybeFlaw flaw = flaw_of_sizes(matrix)) return flaw;
  if (matrix.order != CUSPARSE_ORDER_COL && matrix.order != CUSPARSE_ORDER_ROW)
    return invalid(fmt::format("is given {} for `order`, which names none", static_cast<int>(matrix.order)));
  for (const Array* array : {&matrix.major, &matrix.minor, &matrix.values}) {
    if (!array->name) continue;
    const size_t size_bytes = index_or_value_bytes(*array);
    if (size_bytes == 0) return invalid(fmt::format("is given an unknown type for `{}`", array->name));
    if (reinterpret_cast<uintptr_t>(array->data) % size_bytes != 0)
      return invalid(fmt::format("needs `{}` aligned to {} bytes, the size of an element", array->name, size_bytes),
                     "start the array at a multiple of that size within its allocation");
  }
  return matrix.format == Format::kDense ? flaw_of_dense(matrix) : flaw_of_sparse(matrix);
}

std::optional<Flaw> find_flaw(const Request& request) {
  if (request.size.name && !request.size.pointer)
    return invalid(fmt::format("is given a null `{}`", request.size.name));
  if (request.is_spgemm() && request.buffers[0].name && !request.buffers[0].size_bytes)
    return invalid("is given a null `bufferSize`");
  if (request.step == Step::kProducts) return std::nullopt;
  if (request.step != Step::kUpdate)
    if (MaybeFlaw flaw = request.is_legacy() ? flaw_of_legacy(request) : flaw_of_generic(request)) return flaw;
  const bool needs_analysis = !request.is_spgemm() && (request.step == Step::kRun || request.step == Step::kUpdate);
  if (!request.plan.name || !needs_analysis || request.plan.object.is_analysed) return std::nullopt;
  return Flaw{request.is_legacy() ? CUSPARSE_STATUS_INTERNAL_ERROR : CUSPARSE_STATUS_NOT_INITIALIZED,
              fmt::format("is given a `{}` that has been through no analysis", request.plan.name),
              "first call the routine's analysis, with the same matrix and descriptor"};
}

}  // namespace cuvet::sparse
