// The functions of cuSPARSE that compute, and those that give the sizes of their buffers.
#include <cuComplex.h>

#include "sparse/entry_point.h"

namespace cuvet::sparse {
namespace {

Argument handle_of(cusparseHandle_t handle) { return {"handle", Kind::kHandle, handle}; }

Argument given(const char* name, cusparseConstSpVecDescr_t vector) { return {name, Kind::kSparseVector, vector}; }
Argument given(const char* name, cusparseConstDnVecDescr_t vector) { return {name, Kind::kDenseVector, vector}; }
Argument given(const char* name, cusparseConstSpMatDescr_t matrix) { return {name, Kind::kSparseMatrix, matrix}; }
Argument given(const char* name, cusparseConstDnMatDescr_t matrix) { return {name, Kind::kDenseMatrix, matrix}; }

Argument plan_of(cusparseSpSVDescr_t plan) { return {"spsvDescr", Kind::kSpsv, plan}; }
Argument plan_of(cusparseSpSMDescr_t plan) { return {"spsmDescr", Kind::kSpsm, plan}; }
Argument plan_of(cusparseSpGEMMDescr_t plan) { return {"spgemmDescr", Kind::kSpgemm, plan}; }
Argument plan_of(csrilu02Info_t plan) { return {"info", Kind::kIlu, plan}; }
Argument plan_of(csric02Info_t plan) { return {"info", Kind::kIc, plan}; }

// A matrix of the legacy API, without a cusparseMatDescr_t and with one.
Argument laid_out(const Matrix& matrix) { return {.name = "", .object = {matrix}}; }
Argument laid_out(const char* name, cusparseMatDescr_t descriptor, const Matrix& matrix) {
  return {name, Kind::kLegacyMatrix, descriptor, {matrix}};
}

Request with_size(Request request, const Output& size) {
  request.step = Step::kSize;
  request.size = size;
  return request;
}

Request with_buffer(Request request, Step step, const char* name, void* buffer) {
  request.step = step;
  request.buffers[0] = {name, buffer};
  return request;
}

Request with_buffers(Request request, Step step, const std::array<Buffer, 3>& buffers, const Output& size = {}) {
  request.step = step;
  request.buffers = buffers;
  request.size = size;
  return request;
}

Request of_vectors(Family family, cusparseHandle_t handle, cusparseConstSpVecDescr_t x, cusparseConstDnVecDescr_t y,
                   const Array& alpha = {}, const Array& beta = {}) {
  return {.family = family,
          .handle = handle_of(handle),
          .a = given("vecX", x),
          .c = given("vecY", y),
          .alpha = alpha,
          .beta = beta};
}

// A solver's first steps take null for its dense operands.
Request without_null_vectors(Request request) {
  for (Argument* vector : {&request.b, &request.c})
    if (!vector->descriptor) *vector = {};
  return request;
}

Request of_gtsv(cusparseHandle_t handle, cudaDataType type, const void* lower, const void* middle, const void* upper,
                bool pivots, const Matrix& right) {
  Request request{.family = Family::kGtsv,
                  .handle = handle_of(handle),
                  .c = laid_out(right),
                  .option = pivots,
                  .others = {array_of("dl", lower, type), array_of("d", middle, type), array_of("du", upper, type)}};
  for (Array& diagonal : request.others) diagonal.stride = right.values.stride;
  return request;
}

double real_of(double value) { return value; }
double real_of(cuComplex value) { return value.x; }
double real_of(cuDoubleComplex value) { return value.x; }

}  // namespace
}  // namespace cuvet::sparse

// NOLINTBEGIN(bugprone-macro-parentheses): some arguments are types and lists
// clang-format off

// A family's functions mostly have the same parameters, followed by a size or a buffer. A `call` is a macro that stands
// for `(parameters), (arguments), request`.
#define CUVET_SIZE(...) CUVET_SIZE_OF(__VA_ARGS__)
#define CUVET_SIZE_OF(name, Size, parameters, arguments, ...)                                          \
  CUVET_SPARSE(name, (CUVET_SPARSE_LIST parameters, Size* size), (CUVET_SPARSE_LIST arguments, size), \
               with_size(__VA_ARGS__, {"bufferSize", size}))
// `query` gives the size at any time.
#define CUVET_BUFFERED(...) CUVET_BUFFERED_OF(__VA_ARGS__)
#define CUVET_BUFFERED_OF(name, step, buffer_name, query, parameters, arguments, ...)                      \
  CUVET_SPARSE(name, (CUVET_SPARSE_LIST parameters, void* buffer), (CUVET_SPARSE_LIST arguments, buffer), \
               with_buffer(__VA_ARGS__, Step::step, buffer_name, buffer), CUVET_SIZE_QUERY(query, arguments))
#define CUVET_GENERIC(name, ...)                     \
  CUVET_SIZE(name##_bufferSize, size_t, __VA_ARGS__) \
  CUVET_BUFFERED(name, kRun, "externalBuffer", name##_bufferSize, __VA_ARGS__)
#define CUVET_PREPROCESSED(name, call) \
  CUVET_GENERIC(name, call)            \
  CUVET_BUFFERED(name##_preprocess, kAnalyse, "externalBuffer", name##_bufferSize, call)

CUVET_SPARSE(cusparseAxpby,
             (cusparseHandle_t handle, const void* alpha, cusparseConstSpVecDescr_t x, const void* beta, cusparseDnVecDescr_t y),
             (handle, alpha, x, beta, y),
             of_vectors(Family::kAxpby, handle, x, y, array_of("alpha", alpha), array_of("beta", beta)))
CUVET_SPARSE(cusparseGather, (cusparseHandle_t handle, cusparseConstDnVecDescr_t y, cusparseSpVecDescr_t x),
             (handle, y, x), of_vectors(Family::kGather, handle, x, y))
CUVET_SPARSE(cusparseScatter, (cusparseHandle_t handle, cusparseConstSpVecDescr_t x, cusparseDnVecDescr_t y),
             (handle, x, y), of_vectors(Family::kScatter, handle, x, y))
CUVET_SPARSE(cusparseRot,
             (cusparseHandle_t handle, const void* cosine, const void* sine, cusparseSpVecDescr_t x, cusparseDnVecDescr_t y),
             (handle, cosine, sine, x, y),
             of_vectors(Family::kRot, handle, x, y, array_of("c_coeff", cosine), array_of("s_coeff", sine)))

#define CUVET_SPVV(Result)                                                                                             \
  (cusparseHandle_t handle, cusparseOperation_t op, cusparseConstSpVecDescr_t x, cusparseConstDnVecDescr_t y,          \
   Result* result, cudaDataType compute),                                                                              \
  (handle, op, x, y, result, compute),                                                                                 \
  Request{.family = Family::kSpvv, .handle = handle_of(handle), .a = given("vecX", x), .c = given("vecY", y),          \
          .op_a = op, .result = array_of("result", result, compute), .compute = compute}
CUVET_SIZE(cusparseSpVV_bufferSize, size_t, CUVET_SPVV(const void))
CUVET_BUFFERED(cusparseSpVV, kRun, "externalBuffer", cusparseSpVV_bufferSize, CUVET_SPVV(void))

#define CUVET_SPMV()                                                                                                   \
  (cusparseHandle_t handle, cusparseOperation_t op, const void* alpha, cusparseConstSpMatDescr_t a,                    \
   cusparseConstDnVecDescr_t x, const void* beta, cusparseDnVecDescr_t y, cudaDataType compute,                        \
   cusparseSpMVAlg_t algorithm),                                                                                       \
  (handle, op, alpha, a, x, beta, y, compute, algorithm),                                                              \
  Request{.family = Family::kSpmv, .handle = handle_of(handle), .a = given("matA", a), .b = given("vecX", x),          \
          .c = given("vecY", y), .op_a = op, .alpha = array_of("alpha", alpha), .beta = array_of("beta", beta),        \
          .compute = compute, .algorithm = algorithm}
CUVET_PREPROCESSED(cusparseSpMV, CUVET_SPMV())

#define CUVET_PRODUCT(kind, A, B, C, Algorithm)                                                                        \
  (cusparseHandle_t handle, cusparseOperation_t op_a, cusparseOperation_t op_b, const void* alpha,                     \
   cusparseConst##A##Descr_t a, cusparseConst##B##Descr_t b, const void* beta, cusparse##C##Descr_t c,                 \
   cudaDataType compute, Algorithm algorithm),                                                                         \
  (handle, op_a, op_b, alpha, a, b, beta, c, compute, algorithm),                                                      \
  Request{.family = Family::kind, .handle = handle_of(handle), .a = given("matA", a), .b = given("matB", b),           \
          .c = given("matC", c), .op_a = op_a, .op_b = op_b, .alpha = array_of("alpha", alpha),                        \
          .beta = array_of("beta", beta), .compute = compute, .algorithm = algorithm}
CUVET_PREPROCESSED(cusparseSpMM, CUVET_PRODUCT(kSpmm, SpMat, DnMat, DnMat, cusparseSpMMAlg_t))
CUVET_PREPROCESSED(cusparseSDDMM, CUVET_PRODUCT(kSddmm, DnMat, DnMat, SpMat, cusparseSDDMMAlg_t))

#define CUVET_CONVERSION(Name, A, C)                                                                                   \
  (cusparseHandle_t handle, cusparseConst##A##Descr_t a, cusparse##C##Descr_t c, cusparse##Name##Alg_t algorithm),     \
  (handle, a, c, algorithm),                                                                                           \
  Request{.family = Family::k##Name, .handle = handle_of(handle), .a = given("matA", a), .c = given("matB", c),        \
          .algorithm = algorithm}
CUVET_GENERIC(cusparseSparseToDense, CUVET_CONVERSION(SparseToDense, SpMat, DnMat))
CUVET_SIZE(cusparseDenseToSparse_bufferSize, size_t, CUVET_CONVERSION(DenseToSparse, DnMat, SpMat))
CUVET_BUFFERED(cusparseDenseToSparse_analysis, kAnalyse, "externalBuffer", cusparseDenseToSparse_bufferSize,
               CUVET_CONVERSION(DenseToSparse, DnMat, SpMat))
CUVET_BUFFERED(cusparseDenseToSparse_convert, kRun, "externalBuffer", cusparseDenseToSparse_bufferSize,
               CUVET_CONVERSION(DenseToSparse, DnMat, SpMat))

// A solver's descriptor remembers the size that was last given for it.
#define CUVET_SOLVER(Name, parameters, arguments, ...)                                                                 \
  CUVET_SIZE(cusparse##Name##_bufferSize, size_t, parameters, arguments, without_null_vectors(__VA_ARGS__))            \
  CUVET_SPARSE(cusparse##Name##_analysis, (CUVET_SPARSE_LIST parameters, void* buffer),                                \
               (CUVET_SPARSE_LIST arguments, buffer),                                                                  \
               with_buffer(without_null_vectors(__VA_ARGS__), Step::kAnalyse, "externalBuffer", buffer))               \
  CUVET_SPARSE(cusparse##Name##_solve, parameters, arguments, __VA_ARGS__)
#define CUVET_UPDATE(Name, kind)                                                                                       \
  CUVET_SPARSE(cusparse##Name##_updateMatrix,                                                                          \
               (cusparseHandle_t handle, cusparse##Name##Descr_t plan, void* values, cusparse##Name##Update_t part),   \
               (handle, plan, values, part),                                                                           \
               Request{.family = Family::kind, .step = Step::kUpdate, .handle = handle_of(handle),                     \
                       .plan = plan_of(plan), .option = part != 0, .others = {array_of("newValues", values)}})

CUVET_SOLVER(SpSV,
             (cusparseHandle_t handle, cusparseOperation_t op, const void* alpha, cusparseConstSpMatDescr_t a,
              cusparseConstDnVecDescr_t x, cusparseDnVecDescr_t y, cudaDataType compute, cusparseSpSVAlg_t algorithm,
              cusparseSpSVDescr_t plan),
             (handle, op, alpha, a, x, y, compute, algorithm, plan),
             Request{.family = Family::kSpsv, .handle = handle_of(handle), .a = given("matA", a), .b = given("vecX", x),
                     .c = given("vecY", y), .plan = plan_of(plan), .op_a = op, .alpha = array_of("alpha", alpha),
                     .compute = compute, .algorithm = algorithm})
CUVET_UPDATE(SpSV, kSpsv)
CUVET_SOLVER(SpSM,
             (cusparseHandle_t handle, cusparseOperation_t op_a, cusparseOperation_t op_b, const void* alpha,
              cusparseConstSpMatDescr_t a, cusparseConstDnMatDescr_t b, cusparseDnMatDescr_t c, cudaDataType compute,
              cusparseSpSMAlg_t algorithm, cusparseSpSMDescr_t plan),
             (handle, op_a, op_b, alpha, a, b, c, compute, algorithm, plan),
             Request{.family = Family::kSpsm, .handle = handle_of(handle), .a = given("matA", a), .b = given("matB", b),
                     .c = given("matC", c), .plan = plan_of(plan), .op_a = op_a, .op_b = op_b,
                     .alpha = array_of("alpha", alpha), .compute = compute, .algorithm = algorithm})
CUVET_UPDATE(SpSM, kSpsm)

// `more` and `passed` are the parameters and arguments that follow the descriptor, each after a comma.
#define CUVET_SPGEMM(name, kind, more, passed, ...)                                                                    \
  CUVET_SPARSE(name,                                                                                                   \
               (cusparseHandle_t handle, cusparseOperation_t op_a, cusparseOperation_t op_b, const void* alpha,        \
                cusparseConstSpMatDescr_t a, cusparseConstSpMatDescr_t b, const void* beta, cusparseSpMatDescr_t c,    \
                cudaDataType compute, cusparseSpGEMMAlg_t algorithm, cusparseSpGEMMDescr_t plan CUVET_SPARSE_LIST more), \
               (handle, op_a, op_b, alpha, a, b, beta, c, compute, algorithm, plan CUVET_SPARSE_LIST passed),          \
               with_buffers({.family = Family::kind, .handle = handle_of(handle), .a = given("matA", a),               \
                             .b = given("matB", b), .c = given("matC", c), .plan = plan_of(plan), .op_a = op_a,        \
                             .op_b = op_b, .alpha = array_of("alpha", alpha), .beta = array_of("beta", beta),          \
                             .compute = compute, .algorithm = algorithm}, __VA_ARGS__))
#define CUVET_REUSE(name, more, passed, ...)                                                                           \
  CUVET_SPARSE(name,                                                                                                   \
               (cusparseHandle_t handle, cusparseOperation_t op_a, cusparseOperation_t op_b,                           \
                cusparseConstSpMatDescr_t a, cusparseConstSpMatDescr_t b, cusparseSpMatDescr_t c,                      \
                cusparseSpGEMMAlg_t algorithm, cusparseSpGEMMDescr_t plan CUVET_SPARSE_LIST more),                     \
               (handle, op_a, op_b, a, b, c, algorithm, plan CUVET_SPARSE_LIST passed),                                \
               with_buffers({.family = Family::kSpgemmReuse, .handle = handle_of(handle), .a = given("matA", a),       \
                             .b = given("matB", b), .c = given("matC", c), .plan = plan_of(plan), .op_a = op_a,        \
                             .op_b = op_b, .algorithm = algorithm}, __VA_ARGS__))
#define CUVET_NUMBERED(number, buffer, size) Buffer{"externalBuffer" #number, buffer, size, number}

CUVET_SPGEMM(cusparseSpGEMM_workEstimation, kSpgemm, (, size_t* size, void* buffer), (, size, buffer), Step::kAnalyse,
             {CUVET_NUMBERED(1, buffer, size)})
CUVET_SPGEMM(cusparseSpGEMM_estimateMemory, kSpgemm, (, float fraction, size_t* size, void* buffer, size_t* second),
             (, fraction, size, buffer, second), Step::kEstimate, {CUVET_NUMBERED(3, buffer, size)},
             buffer ? Output("bufferSize2", second) : Output())
CUVET_SPGEMM(cusparseSpGEMM_compute, kSpgemm, (, size_t* size, void* buffer), (, size, buffer), Step::kRun,
             {CUVET_NUMBERED(2, buffer, size)})
CUVET_SPGEMM(cusparseSpGEMM_copy, kSpgemm, (), (), Step::kCopy, {})
CUVET_SPARSE(cusparseSpGEMM_getNumProducts, (cusparseSpGEMMDescr_t plan, int64_t* count), (plan, count),
             Request{.family = Family::kSpgemm, .step = Step::kProducts, .plan = plan_of(plan), .size = {"num_prods", count}})
CUVET_REUSE(cusparseSpGEMMreuse_workEstimation, (, size_t* size, void* buffer), (, size, buffer), Step::kAnalyse,
            {CUVET_NUMBERED(1, buffer, size)})
CUVET_REUSE(cusparseSpGEMMreuse_nnz,
            (, size_t* size_2, void* second, size_t* size_3, void* third, size_t* size_4, void* fourth),
            (, size_2, second, size_3, third, size_4, fourth), Step::kCount,
            {CUVET_NUMBERED(2, second, size_2), CUVET_NUMBERED(3, third, size_3), CUVET_NUMBERED(4, fourth, size_4)})
CUVET_REUSE(cusparseSpGEMMreuse_copy, (, size_t* size, void* buffer), (, size, buffer), Step::kCopy,
            {CUVET_NUMBERED(5, buffer, size)})
CUVET_SPGEMM(cusparseSpGEMMreuse_compute, kSpgemmReuse, (), (), Step::kRun, {})

#define CUVET_CSR2CSC()                                                                                                \
  (cusparseHandle_t handle, int m, int n, int nnz, const void* values, const int* offsets, const int* indices,         \
   void* new_values, int* new_offsets, int* new_indices, cudaDataType type, cusparseAction_t action,                   \
   cusparseIndexBase_t base, cusparseCsr2CscAlg_t algorithm),                                                          \
  (handle, m, n, nnz, values, offsets, indices, new_values, new_offsets, new_indices, type, action, base, algorithm),  \
  Request{.family = Family::kCsr2csc, .handle = handle_of(handle),                                                     \
          .a = laid_out({Format::kCsr, m, n, nnz, array_of("csrRowPtr", offsets), array_of("csrColInd", indices),      \
                         array_of("csrVal", values, type), base}),                                                     \
          .c = laid_out({Format::kCsc, m, n, nnz, array_of("cscColPtr", new_offsets),                                  \
                         array_of("cscRowInd", new_indices), array_of("cscVal", new_values, type), base}),             \
          .algorithm = algorithm, .option = action == CUSPARSE_ACTION_NUMERIC}
CUVET_SIZE(cusparseCsr2cscEx2_bufferSize, size_t, CUVET_CSR2CSC())
CUVET_BUFFERED(cusparseCsr2cscEx2, kRun, "buffer", cusparseCsr2cscEx2_bufferSize, CUVET_CSR2CSC())

CUVET_SPARSE(cusparseXcsr2coo, (cusparseHandle_t handle, const int* offsets, int nnz, int m, int* rows, cusparseIndexBase_t base),
             (handle, offsets, nnz, m, rows, base),
             Request{.family = Family::kCsr2coo, .handle = handle_of(handle),
                     .a = laid_out({Format::kCsr, m, 0, nnz, array_of("csrRowPtr", offsets), {}, {}, base}),
                     .c = laid_out({Format::kCoo, m, 0, nnz, array_of("cooRowInd", rows), {}, {}, base})})
CUVET_SPARSE(cusparseXcoo2csr, (cusparseHandle_t handle, const int* rows, int nnz, int m, int* offsets, cusparseIndexBase_t base),
             (handle, rows, nnz, m, offsets, base),
             Request{.family = Family::kCoo2csr, .handle = handle_of(handle),
                     .a = laid_out({Format::kCoo, m, 0, nnz, array_of("cooRowInd", rows), {}, {}, base}),
                     .c = laid_out({Format::kCsr, m, 0, nnz, array_of("csrRowPtr", offsets), {}, {}, base})})
CUVET_SPARSE(cusparseCreateIdentityPermutation, (cusparseHandle_t handle, int n, int* order), (handle, n, order),
             Request{.family = Family::kIdentity, .handle = handle_of(handle),
                     .c = laid_out({Format::kCoo, n, n, n, array_of("p", order)})})

#define CUVET_SORT_SIZE(name, format)                                                                                  \
  CUVET_SIZE(name, size_t, (cusparseHandle_t handle, int m, int n, int nnz, const int* major, const int* minor),       \
             (handle, m, n, nnz, major, minor),                                                                        \
             Request{.family = Family::kSort, .handle = handle_of(handle), .c = laid_out({Format::format, m, n, nnz})})
#define CUVET_COO_SORT(name, by_column)                                                                                \
  CUVET_SPARSE(name, (cusparseHandle_t handle, int m, int n, int nnz, int* rows, int* columns, int* order, void* buffer), \
               (handle, m, n, nnz, rows, columns, order, buffer),                                                      \
               Request{.family = Family::kSort, .handle = handle_of(handle),                                           \
                       .c = laid_out({Format::kCoo, m, n, nnz, array_of("cooRows", rows), array_of("cooCols", columns)}), \
                       .option = by_column, .others = {array_of("P", order)}, .buffers = {Buffer{"pBuffer", buffer}}}, \
               CUVET_SIZE_QUERY(cusparseXcoosort_bufferSizeExt, (handle, m, n, nnz, rows, columns)))
#define CUVET_COMPRESSED_SORT(name, format, offsets_name, indices_name)                                                \
  CUVET_SORT_SIZE(name##_bufferSizeExt, format)                                                                        \
  CUVET_SPARSE(name, (cusparseHandle_t handle, int m, int n, int nnz, cusparseMatDescr_t descriptor,                   \
                      const int* offsets, int* indices, int* order, void* buffer),                                     \
               (handle, m, n, nnz, descriptor, offsets, indices, order, buffer),                                       \
               Request{.family = Family::kSort, .handle = handle_of(handle),                                           \
                       .c = laid_out("descrA", descriptor, {Format::format, m, n, nnz, array_of(offsets_name, offsets), \
                                                            array_of(indices_name, indices)}),                         \
                       .others = {array_of("P", order)}, .buffers = {Buffer{"pBuffer", buffer}}},                      \
               CUVET_SIZE_QUERY(name##_bufferSizeExt, (handle, m, n, nnz, offsets, indices)))
CUVET_SORT_SIZE(cusparseXcoosort_bufferSizeExt, kCoo)
CUVET_COO_SORT(cusparseXcoosortByRow, false)
CUVET_COO_SORT(cusparseXcoosortByColumn, true)
CUVET_COMPRESSED_SORT(cusparseXcsrsort, kCsr, "csrRowPtr", "csrColInd")
CUVET_COMPRESSED_SORT(cusparseXcscsort, kCsc, "cscColPtr", "cscRowInd")

#define CUVET_CSR(letter, descriptor, m, n, nnz, offsets, indices, values, type)                                       \
  laid_out("descr" letter, descriptor, {Format::kCsr, m, n, nnz, array_of("csrRowPtr" letter, offsets),                \
                                        array_of("csrColInd" letter, indices), array_of("csrVal" letter, values, type)})

#define CUVET_ZERO_PIVOT(name, Info, kind)                                                                             \
  CUVET_SPARSE(name, (cusparseHandle_t handle, Info info, int* position), (handle, info, position),                    \
               Request{.family = Family::kind, .step = Step::kPivot, .handle = handle_of(handle),                      \
                       .plan = plan_of(info), .result = array_of("position", position)})
CUVET_ZERO_PIVOT(cusparseXcsrilu02_zeroPivot, csrilu02Info_t, kIlu)
CUVET_ZERO_PIVOT(cusparseXcsric02_zeroPivot, csric02Info_t, kIc)

#define CUVET_FACTORS(Info, kind, Value, type)                                                                         \
  (cusparseHandle_t handle, int m, int nnz, cusparseMatDescr_t descriptor, Value* values, const int* offsets,          \
   const int* indices, Info info),                                                                                     \
  (handle, m, nnz, descriptor, values, offsets, indices, info),                                                        \
  Request{.family = Family::kind, .handle = handle_of(handle),                                                         \
          .c = CUVET_CSR("A", descriptor, m, m, nnz, offsets, indices, values, type), .plan = plan_of(info)}
#define CUVET_FACTOR_STEP(...) CUVET_FACTOR_STEP_OF(__VA_ARGS__)
#define CUVET_FACTOR_STEP_OF(name, step, parameters, arguments, ...)                                                   \
  CUVET_SPARSE(name, (CUVET_SPARSE_LIST parameters, cusparseSolvePolicy_t policy, void* buffer),                       \
               (CUVET_SPARSE_LIST arguments, policy, buffer), with_buffer(__VA_ARGS__, Step::step, "pBuffer", buffer))
#define CUVET_FACTORIZATION(name, Info, kind, Value, type)                                   \
  CUVET_SIZE(name##_bufferSize, int, CUVET_FACTORS(Info, kind, Value, type))                 \
  CUVET_SIZE(name##_bufferSizeExt, size_t, CUVET_FACTORS(Info, kind, Value, type))           \
  CUVET_FACTOR_STEP(name##_analysis, kAnalyse, CUVET_FACTORS(Info, kind, const Value, type)) \
  CUVET_FACTOR_STEP(name, kRun, CUVET_FACTORS(Info, kind, Value, type))

#define CUVET_GTSV(Value, Right, type, pivots)                                                                         \
  (cusparseHandle_t handle, int m, int n, const Value* lower, const Value* middle, const Value* upper, Right* right,   \
   int ld),                                                                                                            \
  (handle, m, n, lower, middle, upper, right, ld),                                                                     \
  of_gtsv(handle, type, lower, middle, upper, pivots,                                                                  \
          {.rows = m, .columns = n, .values = array_of("B", right, type), .ld = ld})
#define CUVET_GTSV_BATCH(Value, Right, type, pivots)                                                                   \
  (cusparseHandle_t handle, int m, const Value* lower, const Value* middle, const Value* upper, Right* right,          \
   int count, int stride),                                                                                             \
  (handle, m, lower, middle, upper, right, count, stride),                                                             \
  of_gtsv(handle, type, lower, middle, upper, pivots,                                                                  \
          {.rows = m, .columns = 1, .values = {"x", const_cast<Value*>(right), type, stride}, .ld = stride, .batch = count})
#define CUVET_TRIDIAGONAL(name, FORM, Value, type, pivots)                            \
  CUVET_SIZE(name##_bufferSizeExt, size_t, FORM(Value, const Value, type, pivots))    \
  CUVET_BUFFERED(name, kRun, "pBuffer", name##_bufferSizeExt, FORM(Value, Value, type, pivots))

#define CUVET_GEAM(Value, maybe_const, type)                                                                           \
  (cusparseHandle_t handle, int m, int n, const Value* alpha, cusparseMatDescr_t a, int nnz_a, const Value* values_a,  \
   const int* offsets_a, const int* indices_a, const Value* beta, cusparseMatDescr_t b, int nnz_b,                     \
   const Value* values_b, const int* offsets_b, const int* indices_b, cusparseMatDescr_t c,                            \
   maybe_const Value* values_c, maybe_const int* offsets_c, maybe_const int* indices_c),                               \
  (handle, m, n, alpha, a, nnz_a, values_a, offsets_a, indices_a, beta, b, nnz_b, values_b, offsets_b, indices_b, c,   \
   values_c, offsets_c, indices_c),                                                                                    \
  Request{.family = Family::kGeam, .handle = handle_of(handle),                                                        \
          .a = CUVET_CSR("A", a, m, n, nnz_a, offsets_a, indices_a, values_a, type),                                   \
          .b = CUVET_CSR("B", b, m, n, nnz_b, offsets_b, indices_b, values_b, type),                                   \
          .c = CUVET_CSR("C", c, m, n, kUnknownNnz, offsets_c, indices_c, values_c, type),                             \
          .alpha = array_of("alpha", alpha), .beta = array_of("beta", beta), .compute = type}

// The size of its buffer is that of csrgeam2's, and depends on a type that it is not told.
CUVET_SPARSE(cusparseXcsrgeam2Nnz,
             (cusparseHandle_t handle, int m, int n, cusparseMatDescr_t a, int nnz_a, const int* offsets_a,
              const int* indices_a, cusparseMatDescr_t b, int nnz_b, const int* offsets_b, const int* indices_b,
              cusparseMatDescr_t c, int* offsets_c, int* nnz, void* buffer),
             (handle, m, n, a, nnz_a, offsets_a, indices_a, b, nnz_b, offsets_b, indices_b, c, offsets_c, nnz, buffer),
             Request{.family = Family::kGeam, .step = Step::kCount, .handle = handle_of(handle),
                     .a = CUVET_CSR("A", a, m, n, nnz_a, offsets_a, indices_a, nullptr, CUDA_R_32F),
                     .b = CUVET_CSR("B", b, m, n, nnz_b, offsets_b, indices_b, nullptr, CUDA_R_32F),
                     .c = CUVET_CSR("C", c, m, n, kUnknownNnz, offsets_c, nullptr, nullptr, CUDA_R_32F),
                     .result = array_of("nnzTotalDevHostPtr", nnz), .buffers = {Buffer{"workspace", buffer}}})

#define CUVET_TYPED(letter, Value, type)                                                                               \
  CUVET_FACTORIZATION(cusparse##letter##csrilu02, csrilu02Info_t, kIlu, Value, type)                                   \
  CUVET_FACTORIZATION(cusparse##letter##csric02, csric02Info_t, kIc, Value, type)                                      \
  CUVET_SPARSE(cusparse##letter##csrilu02_numericBoost,                                                                \
               (cusparseHandle_t handle, csrilu02Info_t info, int enables, double* tolerance, Value* boost),           \
               (handle, info, enables, tolerance, boost),                                                              \
               Request{.family = Family::kIlu, .step = Step::kBoost, .handle = handle_of(handle), .plan = plan_of(info), \
                       .alpha = array_of("tol", tolerance), .beta = array_of("boost_val", boost), .compute = type,     \
                       .option = enables != 0})                                                                        \
  CUVET_TRIDIAGONAL(cusparse##letter##gtsv2, CUVET_GTSV, Value, type, true)                                            \
  CUVET_TRIDIAGONAL(cusparse##letter##gtsv2_nopivot, CUVET_GTSV, Value, type, false)                                   \
  CUVET_TRIDIAGONAL(cusparse##letter##gtsv2StridedBatch, CUVET_GTSV_BATCH, Value, type, false)                         \
  CUVET_SIZE(cusparse##letter##csrgeam2_bufferSizeExt, size_t, CUVET_GEAM(Value, const, type))                         \
  CUVET_BUFFERED(cusparse##letter##csrgeam2, kRun, "pBuffer", cusparse##letter##csrgeam2_bufferSizeExt,                \
                 CUVET_GEAM(Value, , type))                                                                            \
  CUVET_SPARSE(cusparse##letter##nnz_compress,                                                                         \
               (cusparseHandle_t handle, int m, cusparseMatDescr_t a, const Value* values, const int* offsets,         \
                int* counts, int* nnz, Value tolerance),                                                               \
               (handle, m, a, values, offsets, counts, nnz, tolerance),                                                \
               Request{.family = Family::kCompress, .step = Step::kCount, .handle = handle_of(handle),                 \
                       .a = CUVET_CSR("A", a, m, 0, kUnknownNnz, offsets, nullptr, values, type),                      \
                       .result = array_of("nnzC", nnz), .tolerance = real_of(tolerance),                               \
                       .others = {array_of("nnzPerRow", counts)}})                                                     \
  CUVET_SPARSE(cusparse##letter##csr2csr_compress,                                                                     \
               (cusparseHandle_t handle, int m, int n, cusparseMatDescr_t a, const Value* values, const int* indices,  \
                const int* offsets, int nnz, const int* counts, Value* new_values, int* new_indices, int* new_offsets, \
                Value tolerance),                                                                                      \
               (handle, m, n, a, values, indices, offsets, nnz, counts, new_values, new_indices, new_offsets, tolerance), \
               Request{.family = Family::kCompress, .handle = handle_of(handle),                                       \
                       .a = CUVET_CSR("A", a, m, n, nnz, offsets, indices, values, type),                              \
                       .c = CUVET_CSR("C", a, m, n, kUnknownNnz, new_offsets, new_indices, new_values, type),          \
                       .tolerance = real_of(tolerance), .others = {array_of("nnzPerRow", counts)}})

CUVET_TYPED(S, float, CUDA_R_32F)
CUVET_TYPED(D, double, CUDA_R_64F)
CUVET_TYPED(C, cuComplex, CUDA_C_32F)
CUVET_TYPED(Z, cuDoubleComplex, CUDA_C_64F)
// clang-format on
// NOLINTEND(bugprone-macro-parentheses)
