// The statuses of calls at and beyond the edge of what cuSPARSE takes.
#pragma once

#include "uses.h"

inline void show(const std::string& name, int status) { printf("%s %d\n", name.c_str(), status); }

template <class Run>
int status_of(Run run) {
  try {
    run();
    return 0;
  } catch (const Failure& failure) {
    return failure.status;
  }
}

// The arguments of every generic routine, valid for all of them until a case changes one.
struct Setting {
  cusparseFormat_t format = kCsr;
  cusparseOperation_t op_a = kPlain, op_b = kPlain;
  cusparseOrder_t order_in = CUSPARSE_ORDER_COL, order_out = CUSPARSE_ORDER_COL;
  cudaDataType sparse = CUDA_R_32F, in = CUDA_R_32F, out = CUDA_R_32F, compute = CUDA_R_32F;
  int algorithm = 0, columns = 4, in_size = 4, out_size = 4, sparse_batch = 1, in_batch = 1, out_batch = 1;
  bool wide = false, one_based = false, null_alpha = false, null_matrix = false, null_out = false, null_size = false,
       skips_analysis = false, null_handle = false;
};

constexpr const char* kGeneric[] = {"SpMV", "SpMM", "SDDMM", "SpSV", "SpSM", "SpGEMM", "SparseToDense", "DenseToSparse",
                                    "SpVV", "Axpby", "Gather", "Scatter", "Rot"};

// The status of the first step that fails, plus 100 if that is not the size query.
inline int try_generic(const std::string& name, const Setting& s) {
  Trial t(0);
  t.base = cusparseIndexBase_t(s.one_based), t.wide = s.wide, t.scalars_on_device = false, t.type = s.compute;
  int step = 0;
  const int status = status_of([&] {
    void *alpha = s.null_alpha ? nullptr : t.scalar(1), *beta = t.scalar(0);
    const cusparseHandle_t h = s.null_handle ? nullptr : handle;
    size_t bytes = 0, *size = s.null_size ? nullptr : &bytes;
    const auto sized = [&](auto query, auto run, auto... arguments) {
      must(query(h, arguments..., size));
      step = 100;
      must(run(h, arguments..., t.buffer(bytes)));
    };
    const bool of_vectors = name == "SpVV" || name == "Axpby" || name == "Gather" || name == "Scatter" || name == "Rot";
    const bool has_vectors = of_vectors || name == "SpMV" || name == "SpSV";
    t.type = s.sparse;
    Sparse a = of_vectors ? t.sparse_vector(s.columns)
               : name == "DenseToSparse" && s.format <= kCoo ? t.empty(s.format, 4, s.columns)
                                                             : t.sparse(s.format, 4, s.columns, s.sparse_batch);
    if (s.null_matrix) a.matrix = nullptr, a.vector = nullptr;
    t.type = s.in;
    const Dense x = has_vectors ? t.vector(s.in_size) : t.matrix(s.in_size, 4, s.order_in, s.in_batch, 0, 0);
    t.type = s.out;
    Dense y = has_vectors ? t.vector(s.out_size) : t.matrix(s.out_size, 4, s.order_out, s.out_batch, 0, 0);
    if (s.null_out) y = {};
    if (name == "SpMV")
      sized(cusparseSpMV_bufferSize, cusparseSpMV, s.op_a, alpha, a.matrix, x.vector, beta, y.vector, s.compute, cusparseSpMVAlg_t(s.algorithm));
    if (name == "SpMM")
      sized(cusparseSpMM_bufferSize, cusparseSpMM, s.op_a, s.op_b, alpha, a.matrix, x.matrix, beta, y.matrix, s.compute, cusparseSpMMAlg_t(s.algorithm));
    if (name == "SDDMM")
      sized(cusparseSDDMM_bufferSize, cusparseSDDMM, s.op_a, s.op_b, alpha, x.matrix, y.matrix, beta, a.matrix, s.compute, cusparseSDDMMAlg_t(s.algorithm));
    if (name == "SparseToDense")
      sized(cusparseSparseToDense_bufferSize, cusparseSparseToDense, a.matrix, y.matrix, cusparseSparseToDenseAlg_t(s.algorithm));
    if (name == "DenseToSparse")
      sized(cusparseDenseToSparse_bufferSize, cusparseDenseToSparse_analysis, y.matrix, a.matrix, cusparseDenseToSparseAlg_t(s.algorithm));
    if (name == "SpVV") sized(cusparseSpVV_bufferSize, cusparseSpVV, s.op_a, a.vector, y.vector, alpha, s.compute);
    // Large enough for a scalar of any type.
    alignas(16) char zero[16] = {};
    if (name == "Axpby") must(cusparseAxpby(h, alpha ? zero : nullptr, a.vector, zero, y.vector));
    if (name == "Rot") must(cusparseRot(h, alpha ? zero : nullptr, zero, a.vector, y.vector));
    if (name == "Gather") must(cusparseGather(h, y.vector, a.vector));
    if (name == "Scatter") must(cusparseScatter(h, a.vector, y.vector));
    const auto solved = [&](auto query, auto analyse, auto solve, auto... arguments) {
      must(query(h, arguments..., size));
      step = 100;
      if (!s.skips_analysis) must(analyse(h, arguments..., t.buffer(bytes)));
      step = 200;
      must(solve(h, arguments...));
    };
    if (name == "SpSV") {
      cusparseSpSVDescr_t plan;
      cusparseSpSV_createDescr(&plan);
      t.at_end.push_back([plan] { cusparseSpSV_destroyDescr(plan); });
      solved(cusparseSpSV_bufferSize, cusparseSpSV_analysis, cusparseSpSV_solve, s.op_a, alpha, a.matrix, x.vector, y.vector, s.compute, cusparseSpSVAlg_t(s.algorithm), plan);
    }
    if (name == "SpSM") {
      cusparseSpSMDescr_t plan;
      cusparseSpSM_createDescr(&plan);
      t.at_end.push_back([plan] { cusparseSpSM_destroyDescr(plan); });
      solved(cusparseSpSM_bufferSize, cusparseSpSM_analysis, cusparseSpSM_solve, s.op_a, s.op_b, alpha, a.matrix, x.matrix, y.matrix, s.compute, cusparseSpSMAlg_t(s.algorithm), plan);
    }
    if (name == "SpGEMM") {
      t.type = s.in;
      const Sparse b = t.sparse(kCsr, s.in_size, 4);
      t.type = s.out;
      const Sparse c = t.empty(kCsr, s.out_size, 4);
      cusparseSpGEMMDescr_t plan;
      cusparseSpGEMM_createDescr(&plan);
      t.at_end.push_back([plan] { cusparseSpGEMM_destroyDescr(plan); });
      must(cusparseSpGEMM_workEstimation(h, s.op_a, s.op_b, alpha, a.matrix, b.matrix, beta, s.null_out ? nullptr : c.matrix, s.compute, cusparseSpGEMMAlg_t(s.algorithm), plan, size, nullptr));
    }
  });
  return status ? status + step : 0;
}

inline void show_generic_corners(const std::string& name) {
#define CORNER(...)                                                             \
  {                                                                             \
    std::string label = #__VA_ARGS__;                                           \
    label.erase(std::remove(label.begin(), label.end(), ' '), label.end());     \
    Setting s;                                                                  \
    __VA_ARGS__;                                                                \
    show(name + ":" + label, try_generic(name, s));                             \
  }
  CORNER(s.wide = true) CORNER(s.one_based = true) CORNER(s.op_a = cusparseOperation_t(3)) CORNER(s.op_b = cusparseOperation_t(3))
  CORNER(s.op_a = cusparseOperation_t(2)) CORNER(s.op_b = cusparseOperation_t(2)) CORNER(s.op_b = kTransposed)
  CORNER(s.sparse = s.in = s.out = s.compute = CUDA_C_32F, s.op_a = cusparseOperation_t(2))
  CORNER(s.sparse = s.in = s.out = s.compute = CUDA_C_32F, s.op_b = cusparseOperation_t(2))
  CORNER(s.columns = 6) CORNER(s.columns = 2) CORNER(s.in_size = 6) CORNER(s.in_size = 2) CORNER(s.out_size = 6) CORNER(s.out_size = 2)
  CORNER(s.columns = s.in_size = 6) CORNER(s.order_in = CUSPARSE_ORDER_ROW) CORNER(s.order_out = CUSPARSE_ORDER_ROW)
  CORNER(s.null_alpha = true) CORNER(s.null_matrix = true) CORNER(s.null_out = true) CORNER(s.null_size = true)
  CORNER(s.null_handle = true) CORNER(s.skips_analysis = true) CORNER(s.algorithm = 99)
  CORNER(s.sparse_batch = 2) CORNER(s.in_batch = 2) CORNER(s.out_batch = 2) CORNER(s.in_batch = s.out_batch = 2)
  CORNER(s.sparse_batch = s.out_batch = 2) CORNER(s.sparse_batch = s.in_batch = 2) CORNER(s.sparse_batch = 3, s.in_batch = s.out_batch = 2)
#undef CORNER
  if (name == "SpVV" || name == "Axpby" || name == "Gather" || name == "Scatter" || name == "Rot") return;
  const int algorithms = name == "SpMM" ? 15 : name == "SpMV" ? 7 : name == "SpGEMM" ? 6 : 1;
  for (const cusparseFormat_t format : {kCsr, kCsc, kCoo, kEll, kBsr, kSell})
    for (const cusparseOperation_t op : {kPlain, kTransposed}) {
      printf("%s:format%d,op%d", name.c_str(), format, op);
      for (int algorithm = 0; algorithm < algorithms; ++algorithm)
        printf(" %d", try_generic(name, {.format = format, .op_a = op, .algorithm = algorithm}));
      puts("");
    }
}

// For each type of the sparse operand and of the first dense one, the statuses by result type and compute type.
inline void show_types(const std::string& name) {
  const auto types = {CUDA_R_32F, CUDA_R_64F, CUDA_R_16F, CUDA_R_8I, CUDA_C_32F, CUDA_C_64F, CUDA_C_16F, CUDA_R_32I, CUDA_R_16BF, CUDA_C_16BF};
  const bool computes = name[0] == 'S' && name != "Scatter" && name != "SparseToDense";
  for (const cudaDataType sparse : types) {
    printf("%s:type%d", name.c_str(), sparse);
    for (const cudaDataType dense : types)
      for (const cudaDataType compute : types) {
        if (computes ? dense != sparse && dense != compute && sparse != compute : compute != sparse) continue;
        for (const bool input_like_sparse : {true, false}) {
          if (!input_like_sparse && (dense == sparse || (name != "SpMV" && name != "SDDMM"))) continue;
          const int status = try_generic(name, {.sparse = sparse, .in = input_like_sparse ? sparse : dense, .out = dense, .compute = compute});
          if (status % 100 != CUSPARSE_STATUS_NOT_SUPPORTED) printf(" %d,%d,%d=%d", input_like_sparse ? sparse : dense, dense, compute, status);
        }
      }
    puts("");
  }
}

#define SHOW(...)                                                           \
  {                                                                         \
    std::string label = #__VA_ARGS__;                                       \
    label.erase(std::remove(label.begin(), label.end(), ' '), label.end()); \
    show(label, __VA_ARGS__);                                               \
  }

inline void show_descriptor_corners() {
  Trial t(0);
  t.wide = false, t.base = CUSPARSE_INDEX_BASE_ZERO;
  const Sparse a = t.sparse(kCsr, 4, 4), coo = t.sparse(kCoo, 4, 4);
  const Dense b = t.matrix(4, 4, CUSPARSE_ORDER_COL), x = t.vector(4);
  char* p = static_cast<char*>(t.buffer(4096));
  cusparseSpMatDescr_t m;
  cusparseDnMatDescr_t d;
  cusparseDnVecDescr_t v;
  cusparseSpVecDescr_t s;
  const auto i16 = CUSPARSE_INDEX_16U, i32 = CUSPARSE_INDEX_32I, i64 = CUSPARSE_INDEX_64I;
  const auto zero = CUSPARSE_INDEX_BASE_ZERO;
  const auto f = CUDA_R_32F;
  const auto col = CUSPARSE_ORDER_COL, row = CUSPARSE_ORDER_ROW;
  SHOW(cusparseCreateCsr(0, 4, 4, 4, p, p, p, i32, i32, zero, f)) SHOW(cusparseCreateCsr(&m, -1, 4, 4, p, p, p, i32, i32, zero, f))
  SHOW(cusparseCreateCsr(&m, 4, 4, -1, p, p, p, i32, i32, zero, f)) SHOW(cusparseCreateCsr(&m, 4, 4, 17, p, p, p, i32, i32, zero, f))
  SHOW(cusparseCreateCsr(&m, 0, 0, 0, 0, 0, 0, i32, i32, zero, f)) SHOW(cusparseCreateCsr(&m, 4, 4, 0, 0, 0, 0, i32, i32, zero, f))
  SHOW(cusparseCreateCsr(&m, 4, 4, 4, 0, p, p, i32, i32, zero, f)) SHOW(cusparseCreateCsr(&m, 4, 4, 4, p, 0, p, i32, i32, zero, f))
  SHOW(cusparseCreateCsr(&m, 4, 4, 4, p, p, 0, i32, i32, zero, f)) SHOW(cusparseCreateCsr(&m, 4, 4, 4, p, p, p, i64, i32, zero, f))
  SHOW(cusparseCreateCsr(&m, 4, 4, 4, p, p, p, i32, i64, zero, f)) SHOW(cusparseCreateCsr(&m, 4, 4, 4, p, p, p, i16, i16, zero, f))
  SHOW(cusparseCreateCsr(&m, 4, 4, 4, p, p, p, {}, {}, zero, f)) SHOW(cusparseCreateCsr(&m, 4, 4, 4, p, p, p, i32, i32, cusparseIndexBase_t(2), f))
  SHOW(cusparseCreateCsr(&m, 4, 4, 4, p, p, p, i32, i32, zero, cudaDataType(99))) SHOW(cusparseCreateCsr(&m, 4, 4, 4, p + 2, p, p, i32, i32, zero, f))
  SHOW(cusparseCreateCsr(&m, 4, 4, 4, p, p, p + 2, i32, i32, zero, f)) SHOW(cusparseCreateCsr(&m, 4, 1L << 32, 4, p, p, p, i32, i32, zero, f))
  SHOW(cusparseCreateCoo(&m, 4, 4, 17, p, p, p, i32, zero, f)) SHOW(cusparseCreateCoo(&m, 4, 4, 4, 0, p, p, i32, zero, f))
  SHOW(cusparseCreateBlockedEll(&m, 5, 4, 2, 2, p, p, i32, zero, f)) SHOW(cusparseCreateBlockedEll(&m, 4, 4, 0, 2, p, p, i32, zero, f))
  SHOW(cusparseCreateBlockedEll(&m, 4, 4, 2, 3, p, p, i32, zero, f)) SHOW(cusparseCreateBlockedEll(&m, 4, 4, 2, 6, p, p, i32, zero, f))
  SHOW(cusparseCreateBsr(&m, 2, 2, 2, 0, 0, p, p, p, i32, i32, zero, f, row)) SHOW(cusparseCreateBsr(&m, 2, 2, 2, 2, 3, p, p, p, i32, i32, zero, f, row))
  SHOW(cusparseCreateSlicedEll(&m, 4, 4, 4, 2, 2, p, p, p, i32, i32, zero, f)) SHOW(cusparseCreateSlicedEll(&m, 4, 4, 4, 4, 0, p, p, p, i32, i32, zero, f))
  SHOW(cusparseCreateDnVec(&v, -1, p, f)) SHOW(cusparseCreateDnVec(&v, 0, 0, f)) SHOW(cusparseCreateDnVec(&v, 4, 0, f)) SHOW(cusparseCreateDnVec(&v, 4, p + 2, f))
  SHOW(cusparseCreateDnMat(&d, 4, 3, 3, p, f, col)) SHOW(cusparseCreateDnMat(&d, 3, 4, 3, p, f, row)) SHOW(cusparseCreateDnMat(&d, 4, 4, 4, 0, f, col))
  SHOW(cusparseCreateDnMat(&d, 0, 0, 0, 0, f, col)) SHOW(cusparseCreateDnMat(&d, 4, -1, 4, p, f, col)) SHOW(cusparseCreateDnMat(&d, 4, 4, 4, p, f, {}))
  SHOW(cusparseCreateSpVec(&s, 4, 5, p, p, i32, zero, f)) SHOW(cusparseCreateSpVec(&s, 4, 0, 0, 0, i32, zero, f)) SHOW(cusparseCreateSpVec(&s, 4, 2, 0, p, i32, zero, f))
  SHOW(cusparseCreateSpVec(&s, 4, 2, p, 0, i32, zero, f))
  SHOW(cusparseDestroySpMat(0)) SHOW(cusparseDestroyDnVec(0)) SHOW(cusparseDestroyDnMat(0)) SHOW(cusparseDestroySpVec(0)) SHOW(cusparseDestroyMatDescr(0))
  SHOW(cusparseSpSV_destroyDescr(0)) SHOW(cusparseSpSM_destroyDescr(0)) SHOW(cusparseSpGEMM_destroyDescr(0)) SHOW(cusparseDestroyCsrilu02Info(0))
  SHOW(cusparseDestroyCsric02Info(0)) SHOW(cusparseDestroy(0)) SHOW(cusparseSetStream(0, 0)) SHOW(cusparseSetPointerMode(handle, cusparsePointerMode_t(2)))
  cusparseSetPointerMode(handle, CUSPARSE_POINTER_MODE_HOST);
  SHOW(cusparseCooSetPointers(a.matrix, p, p, p)) SHOW(cusparseCsrSetPointers(coo.matrix, p, p, p)) SHOW(cusparseCscSetPointers(a.matrix, p, p, p))
  SHOW(cusparseCsrSetPointers(a.matrix, p, 0, 0)) SHOW(cusparseCsrSetPointers(a.matrix, 0, p, p)) SHOW(cusparseSpMatSetValues(a.matrix, 0))
  SHOW(cusparseDnVecSetValues(x.vector, 0)) SHOW(cusparseDnMatSetValues(b.matrix, 0))
  SHOW(cusparseCsrSetStridedBatch(a.matrix, 0, 0, 0)) SHOW(cusparseCsrSetStridedBatch(a.matrix, 2, 0, 0)) SHOW(cusparseCsrSetStridedBatch(a.matrix, 2, 1, 1))
  SHOW(cusparseCsrSetStridedBatch(a.matrix, 2, -1, -1)) SHOW(cusparseCooSetStridedBatch(a.matrix, 2, 16)) SHOW(cusparseCooSetStridedBatch(coo.matrix, 2, 1))
  SHOW(cusparseDnMatSetStridedBatch(b.matrix, 0, 99)) SHOW(cusparseDnMatSetStridedBatch(b.matrix, 2, 0)) SHOW(cusparseDnMatSetStridedBatch(b.matrix, 2, 1))
  SHOW(cusparseDnMatSetStridedBatch(b.matrix, 2, -1))
  int64_t word = 1;
  SHOW(cusparseSpMatSetAttribute(a.matrix, CUSPARSE_SPMAT_FILL_MODE, &word, 8)) SHOW(cusparseSpMatSetAttribute(a.matrix, cusparseSpMatAttribute_t(5), &word, 4))
  SHOW(cusparseSpMatSetAttribute(a.matrix, CUSPARSE_SPMAT_FILL_MODE, 0, 4)) SHOW(cusparseSpMatSetAttribute(a.matrix, CUSPARSE_SPMAT_FILL_MODE, &(word = 7), 4))
  const cusparseMatDescr_t legacy = t.legacy_descriptor();
  SHOW(cusparseSetMatIndexBase(legacy, cusparseIndexBase_t(2))) SHOW(cusparseSetMatType(legacy, cusparseMatrixType_t(9)))
  SHOW(cusparseSetMatFillMode(legacy, cusparseFillMode_t(9))) SHOW(cusparseSetMatDiagType(legacy, cusparseDiagType_t(9))) SHOW(cusparseSetMatType(0, {}))
}

// A 2 by 2 matrix with these entries, in the order of rows, where NaN is no entry.
inline void show_pivots(bool cholesky, const Numbers& entries, int base) {
  Trial t(0);
  t.wide = false, t.base = cusparseIndexBase_t(base);
  Numbers offsets{double(base)}, columns, values;
  for (int i = 0; i < 4; ++i) {
    if (!std::isnan(entries[i].real())) columns.push_back(i % 2 + base), values.push_back(entries[i]);
    if (i % 2) offsets.push_back(columns.size() + base);
  }
  const Array major = t.indices(offsets), minor = t.indices(columns), a = t.array(t.type, values);
  const cusparseMatDescr_t d = t.legacy_descriptor();
  printf("%s:base%d", cholesky ? "csric02" : "csrilu02", base);
  for (const Number entry : entries) printf(",%g", entry.real());
  const auto factor = [&](auto create, auto query, auto analyse, auto run, auto ask, auto destroy, auto info) {
    create(&info);
    int bytes = 0, pivot = 9;
    query(handle, 2, a.count, d, a, major, minor, info, &bytes);
    void* buffer = t.buffer(bytes);
    printf(" %d", analyse(handle, 2, a.count, d, a, major, minor, info, {}, buffer));
    printf(" %d", ask(handle, info, &pivot)), printf(" %d", pivot);
    printf(" %d", run(handle, 2, a.count, d, a, major, minor, info, {}, buffer));
    printf(" %d", ask(handle, info, &pivot)), printf(" %d\n", pivot);
    destroy(info);
  };
  if (cholesky)
    factor(cusparseCreateCsric02Info, cusparseScsric02_bufferSize, cusparseScsric02_analysis, cusparseScsric02, cusparseXcsric02_zeroPivot, cusparseDestroyCsric02Info, csric02Info_t{});
  else
    factor(cusparseCreateCsrilu02Info, cusparseScsrilu02_bufferSize, cusparseScsrilu02_analysis, cusparseScsrilu02, cusparseXcsrilu02_zeroPivot, cusparseDestroyCsrilu02Info, csrilu02Info_t{});
}

inline void show_legacy_corners() {
  for (const bool cholesky : {false, true})
    for (const Numbers& entries : {Numbers{1, 1, 1, NAN}, {NAN, 1, 1, 1}, {1, 1, 1, 1}, {0, 1, 1, 1}, {1, 2, 2, 1}, {-1, 0, 0, 1}})
      for (const int base : {0, 1}) show_pivots(cholesky, entries, base);
  Trial t(0);
  t.wide = false, t.base = CUSPARSE_INDEX_BASE_ZERO;
  const Sparse a = t.sparse(kCsr, 4, 4);
  const Array o = a.major, c = a.minor, v = a.values, p = t.indices(Numbers(64)), q = t.indices(Numbers(64));
  const Array w = t.array(t.type, t.numbers(64)), b = t.array(t.type, t.numbers(64));
  const int z = a.nnz;
  const auto h = handle;
  const auto zero = t.base, two = cusparseIndexBase_t(2);
  const cusparseMatDescr_t d = t.legacy_descriptor(), symmetric = t.legacy_descriptor();
  cusparseSetMatType(symmetric, CUSPARSE_MATRIX_TYPE_SYMMETRIC);
  void* room = t.buffer(1 << 18);
  size_t bytes;
  int size;
  csrilu02Info_t lu;
  csric02Info_t ic;
  cusparseCreateCsrilu02Info(&lu), cusparseCreateCsric02Info(&ic);
  SHOW(cusparseXcsr2coo(h, o, -1, 4, p, zero)) SHOW(cusparseXcsr2coo(h, o, z, -1, p, zero)) SHOW(cusparseXcsr2coo(h, o, z, 4, p, two))
  SHOW(cusparseXcsr2coo(h, 0, 0, 0, 0, zero)) SHOW(cusparseXcsr2coo(0, o, z, 4, p, zero)) SHOW(cusparseXcoo2csr(h, q, -1, 4, p, zero))
  SHOW(cusparseXcoo2csr(h, q, 4, 4, p, two)) SHOW(cusparseXcoo2csr(h, 0, 0, 0, 0, zero)) SHOW(cusparseXcoo2csr(h, 0, 0, 4, p, zero))
  SHOW(cusparseCreateIdentityPermutation(h, -1, p)) SHOW(cusparseCreateIdentityPermutation(h, 0, 0))
  SHOW(cusparseXcoosort_bufferSizeExt(h, -1, 4, 4, p, q, &bytes)) SHOW(cusparseXcoosort_bufferSizeExt(h, 4, 4, 4, 0, 0, &bytes))
  SHOW(cusparseXcoosortByRow(h, 4, 4, -1, p, q, c, room)) SHOW(cusparseXcoosortByRow(h, 4, 4, 0, 0, 0, 0, 0))
  SHOW(cusparseXcsrsort(h, 4, 4, z, symmetric, o, c, p, room))
  SHOW(cusparseCsr2cscEx2_bufferSize(h, -1, 4, z, v, o, c, w, p, q, t.type, CUSPARSE_ACTION_NUMERIC, zero, CUSPARSE_CSR2CSC_ALG1, &bytes))
  SHOW(cusparseCsr2cscEx2_bufferSize(h, 4, 4, z, v, o, c, w, p, q, t.type, CUSPARSE_ACTION_NUMERIC, zero, {}, &bytes))
  SHOW(cusparseCsr2cscEx2_bufferSize(h, 4, 4, z, v, o, c, w, p, q, CUDA_R_32I, CUSPARSE_ACTION_NUMERIC, zero, CUSPARSE_CSR2CSC_ALG1, &bytes))
  SHOW(cusparseCsr2cscEx2_bufferSize(h, 4, 4, z, 0, 0, 0, 0, 0, 0, t.type, CUSPARSE_ACTION_NUMERIC, zero, CUSPARSE_CSR2CSC_ALG1, &bytes))
  SHOW(cusparseCsr2cscEx2(h, 4, 4, z, 0, o, c, 0, p, q, t.type, CUSPARSE_ACTION_SYMBOLIC, zero, CUSPARSE_CSR2CSC_ALG1, room))
  SHOW(cusparseScsrilu02_bufferSize(h, -1, z, d, v, o, c, lu, &size)) SHOW(cusparseScsrilu02_bufferSize(h, 0, 0, d, v, o, c, lu, &size))
  SHOW(cusparseScsrilu02_bufferSize(h, 4, z, symmetric, v, o, c, lu, &size))
  SHOW(cusparseScsric02_bufferSize(h, 4, z, symmetric, v, o, c, ic, &size))
  SHOW(cusparseSgtsv2_bufferSizeExt(h, 2, 1, w, w, w, b, 4, &bytes)) SHOW(cusparseSgtsv2(h, 2, 1, w, w, w, b, 4, room))
  SHOW(cusparseSgtsv2(h, 3, 1, w, w, w, b, 4, room)) SHOW(cusparseSgtsv2(h, 4, 1, w, w, w, b, 3, room)) SHOW(cusparseSgtsv2(h, 4, 0, w, w, w, b, 4, room))
  SHOW(cusparseSgtsv2(h, 4, -1, w, w, w, b, 4, room)) SHOW(cusparseSgtsv2_nopivot(h, 2, 1, w, w, w, b, 4, room))
  SHOW(cusparseSgtsv2StridedBatch(h, 4, w, w, w, b, 2, 3, room)) SHOW(cusparseSgtsv2StridedBatch(h, 4, w, w, w, b, 0, 4, room))
  SHOW(cusparseSgtsv2StridedBatch(h, 2, w, w, w, b, 1, 4, room))
  SHOW(cusparseSnnz_compress(h, 4, d, v, o, p, &size, -1))
  SHOW(cusparseScsrilu02_bufferSize(h, 4, z, d, v, o, c, lu, &size)) SHOW(cusparseScsrilu02(h, 4, z, d, v, o, c, lu, {}, room))
  cusparseDestroyCsrilu02Info(lu), cusparseDestroyCsric02Info(ic);
}
