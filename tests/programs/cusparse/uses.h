// One valid use of each family of cuSPARSE, with random formats, types, shapes and modes.
#pragma once

#include <string>

#include "trial.h"

// Calls the form of a legacy routine for the trial's type.
#define TYPED(name, ...)                                      \
  must(t.type == CUDA_R_32F   ? cusparseS##name(__VA_ARGS__) \
       : t.type == CUDA_R_64F ? cusparseD##name(__VA_ARGS__) \
       : t.type == CUDA_C_32F ? cusparseC##name(__VA_ARGS__) \
                              : cusparseZ##name(__VA_ARGS__))

inline int side(Trial& t) { return 2 * t.pick(2, 5); }

inline void use_vectors(Trial& t) {
  const int size = side(t);
  const Sparse x = t.sparse_vector(size);
  const Dense y = t.vector(size), scattered = t.vector(size, true);
  must(cusparseScatter(handle, x.vector, scattered.vector));
  t.add(scattered.values);
  void *alpha = t.scalar(t.number()), *beta = t.scalar(t.number()), *cosine = t.scalar(0.5), *result = t.scalar(0);
  must(cusparseAxpby(handle, alpha, x.vector, beta, y.vector));
  must(cusparseRot(handle, cosine, beta, x.vector, y.vector));
  t.add(y.values), t.add(x);
  const auto op = is_complex(t.type) && t.pick(0, 1) ? CUSPARSE_OPERATION_CONJUGATE_TRANSPOSE : kPlain;
  size_t bytes = 0;
  must(cusparseSpVV_bufferSize(handle, op, x.vector, y.vector, result, t.type, &bytes));
  must(cusparseSpVV(handle, op, x.vector, y.vector, result, t.type, t.buffer(bytes)));
  t.add(Array{result, t.type, 1});
  must(cusparseGather(handle, y.vector, x.vector));
  t.add(x);
}

template <cusparseFormat_t kFormat>
void use_spmv(Trial& t) {
  const int m = side(t) - (kFormat != kBsr), k = side(t);
  const auto op = kFormat == kBsr ? kPlain : t.operation();
  const bool overwrites = t.pick(0, 1);
  const Sparse a = t.sparse(kFormat, m, k);
  const Dense x = t.vector(op == kPlain ? k : m), y = t.vector(op == kPlain ? m : k, overwrites);
  void *alpha = t.scalar(t.number()), *beta = t.scalar(overwrites ? 0 : t.number());
  const auto alg = CUSPARSE_SPMV_ALG_DEFAULT;
  size_t bytes = 0;
  must(cusparseSpMV_bufferSize(handle, op, alpha, a.matrix, x.vector, beta, y.vector, t.type, alg, &bytes));
  void* buffer = t.buffer(bytes);
  if (t.pick(0, 1))
    must(cusparseSpMV_preprocess(handle, op, alpha, a.matrix, x.vector, beta, y.vector, t.type, alg, buffer));
  must(cusparseSpMV(handle, op, alpha, a.matrix, x.vector, beta, y.vector, t.type, alg, buffer));
  t.add(y.values);
}

template <cusparseFormat_t kFormat>
void use_spmm(Trial& t) {
  constexpr bool kBlocked = kFormat == kBsr || kFormat == kEll;
  if (kBlocked) t.wide = false;
  if (kFormat == kEll) t.type = t.one_of({CUDA_R_16F, CUDA_R_32F, CUDA_R_64F}), t.base = CUSPARSE_INDEX_BASE_ZERO;
  const int m = side(t), k = side(t), n = t.pick(2, 5), batch = kFormat == kCsr || kFormat == kCoo ? t.pick(1, 2) : 1;
  const auto op_a = kBlocked ? kPlain : t.operation(), op_b = kBlocked ? kPlain : t.operation();
  const bool overwrites = t.pick(0, 1);
  const auto order = kFormat == kBsr ? CUSPARSE_ORDER_COL : t.order();
  const Sparse a = op_a == kPlain ? t.sparse(kFormat, m, k, batch) : t.sparse(kFormat, k, m, batch);
  const Dense b = op_b == kPlain ? t.matrix(k, n, order, batch) : t.matrix(n, k, order, batch);
  const Dense c = t.matrix(m, n, kBlocked ? order : t.order(), batch, overwrites ? 5 : 0);
  if (t.type == CUDA_R_16F) t.type = CUDA_R_32F;
  void *alpha = t.scalar(t.number()), *beta = t.scalar(overwrites ? 0 : t.number());
  const auto alg = CUSPARSE_SPMM_ALG_DEFAULT;
  size_t bytes = 0;
  must(cusparseSpMM_bufferSize(handle, op_a, op_b, alpha, a.matrix, b.matrix, beta, c.matrix, t.type, alg, &bytes));
  must(cusparseSpMM(handle, op_a, op_b, alpha, a.matrix, b.matrix, beta, c.matrix, t.type, alg, t.buffer(bytes)));
  t.add(c.values);
}

inline Sparse triangle(Trial& t, cusparseFormat_t format, int size) {
  const Sparse a = t.sparse(format, size, size);
  int fill = t.pick(0, 1), diagonal = t.pick(0, 1);
  must(cusparseSpMatSetAttribute(a.matrix, CUSPARSE_SPMAT_FILL_MODE, &fill, sizeof fill));
  must(cusparseSpMatSetAttribute(a.matrix, CUSPARSE_SPMAT_DIAG_TYPE, &diagonal, sizeof diagonal));
  return a;
}

template <cusparseFormat_t kFormat, int kUpdate = -1>
void use_spsv(Trial& t) {
  const int m = side(t);
  const auto op = kFormat == kSell ? kPlain : t.operation();
  const Sparse a = triangle(t, kFormat, m);
  const Dense x = t.vector(m), y = t.pick(0, 2) ? t.vector(m, true) : x;
  void* alpha = t.scalar(t.number());
  cusparseSpSVDescr_t solve;
  must(cusparseSpSV_createDescr(&solve));
  t.at_end.push_back([solve] { cusparseSpSV_destroyDescr(solve); });
  const auto alg = CUSPARSE_SPSV_ALG_DEFAULT;
  size_t bytes = 0;
  must(cusparseSpSV_bufferSize(handle, op, alpha, a.matrix, x.vector, y.vector, t.type, alg, solve, &bytes));
  must(cusparseSpSV_analysis(handle, op, alpha, a.matrix, x.vector, y.vector, t.type, alg, solve, t.buffer(bytes)));
  if (kUpdate >= 0) {
    const Array values = t.array(t.type, t.numbers(kUpdate == CUSPARSE_SPSV_UPDATE_DIAGONAL ? m : a.nnz));
    must(cusparseSpSV_updateMatrix(handle, solve, values, cusparseSpSVUpdate_t(kUpdate)));
  }
  must(cusparseSpSV_solve(handle, op, alpha, a.matrix, x.vector, y.vector, t.type, alg, solve));
  t.add(y.values), t.add(a.values);
}

template <cusparseFormat_t kFormat, int kUpdate = -1>
void use_spsm(Trial& t) {
  const int m = side(t), n = t.pick(2, 4);
  const auto op_a = t.operation(), op_b = t.one_of({kPlain, kTransposed});
  const Sparse a = triangle(t, kFormat, m);
  const Dense b = op_b == kPlain ? t.matrix(m, n, t.order()) : t.matrix(n, m, t.order());
  const Dense c = op_b == kPlain && t.pick(0, 1) ? b : t.matrix(m, n, t.order(), 1, 5);
  void* alpha = t.scalar(t.number());
  cusparseSpSMDescr_t solve;
  must(cusparseSpSM_createDescr(&solve));
  t.at_end.push_back([solve] { cusparseSpSM_destroyDescr(solve); });
  const auto alg = CUSPARSE_SPSM_ALG_DEFAULT;
  size_t bytes = 0;
  must(cusparseSpSM_bufferSize(handle, op_a, op_b, alpha, a.matrix, b.matrix, c.matrix, t.type, alg, solve, &bytes));
  must(cusparseSpSM_analysis(handle, op_a, op_b, alpha, a.matrix, b.matrix, c.matrix, t.type, alg, solve, t.buffer(bytes)));
  if (kUpdate >= 0) {
    const Array values = t.array(t.type, t.numbers(kUpdate == CUSPARSE_SPSM_UPDATE_DIAGONAL ? m : a.nnz));
    must(cusparseSpSM_updateMatrix(handle, solve, values, cusparseSpSMUpdate_t(kUpdate)));
  }
  must(cusparseSpSM_solve(handle, op_a, op_b, alpha, a.matrix, b.matrix, c.matrix, t.type, alg, solve));
  t.add(c.values);
}

template <cusparseFormat_t kFormat>
void use_sddmm(Trial& t) {
  if (kFormat == kBsr) t.type = CUDA_R_32F, t.wide = false;
  const int m = side(t), n = side(t), k = 2 * t.pick(1, 3), batch = t.pick(1, 2);
  const auto op_a = t.one_of({kPlain, kTransposed}), op_b = t.one_of({kPlain, kTransposed});
  const Dense a = op_a == kPlain ? t.matrix(m, k, t.order(), batch) : t.matrix(k, m, t.order(), batch);
  const Dense b = op_b == kPlain ? t.matrix(k, n, t.order(), batch) : t.matrix(n, k, t.order(), batch);
  const Sparse c = t.sparse(kFormat, m, n, batch);
  void *alpha = t.scalar(t.number()), *beta = t.scalar(t.pick(0, 1) ? 0 : t.number());
  const auto alg = CUSPARSE_SDDMM_ALG_DEFAULT;
  size_t bytes = 0;
  must(cusparseSDDMM_bufferSize(handle, op_a, op_b, alpha, a.matrix, b.matrix, beta, c.matrix, t.type, alg, &bytes));
  void* buffer = t.buffer(bytes);
  must(cusparseSDDMM_preprocess(handle, op_a, op_b, alpha, a.matrix, b.matrix, beta, c.matrix, t.type, alg, buffer));
  must(cusparseSDDMM(handle, op_a, op_b, alpha, a.matrix, b.matrix, beta, c.matrix, t.type, alg, buffer));
  t.add(c);
}

struct Product {
  explicit Product(Trial& t) {
    t.wide = false;
    const int m = side(t), k = side(t), n = side(t);
    a = t.sparse(kCsr, m, k), b = t.sparse(kCsr, k, n), c = t.empty(kCsr, m, n);
    alpha = t.scalar(t.number()), beta = t.scalar(0);
    must(cusparseSpGEMM_createDescr(&plan));
    t.at_end.push_back([plan = plan] { cusparseSpGEMM_destroyDescr(plan); });
  }
  Sparse a, b, c;
  void *alpha, *beta;
  cusparseSpGEMMDescr_t plan;
};

inline void use_spgemm(Trial& t) {
  Product p(t);
  const auto alg = t.one_of({CUSPARSE_SPGEMM_DEFAULT, CUSPARSE_SPGEMM_ALG2, CUSPARSE_SPGEMM_ALG3});
  const auto step = [&](auto function, auto... rest) {
    must(function(handle, kPlain, kPlain, p.alpha, p.a.matrix, p.b.matrix, p.beta, p.c.matrix, t.type, alg, p.plan, rest...));
  };
  size_t first = 0, second = 0, third = 0;
  step(cusparseSpGEMM_workEstimation, &first, nullptr);
  step(cusparseSpGEMM_workEstimation, &first, t.buffer(first));
  int64_t products = 0;
  must(cusparseSpGEMM_getNumProducts(p.plan, &products));
  t.add(products);
  if (alg == CUSPARSE_SPGEMM_DEFAULT) {
    step(cusparseSpGEMM_compute, &second, nullptr);
  } else {
    step(cusparseSpGEMM_estimateMemory, 0.5f, &third, nullptr, nullptr);
    step(cusparseSpGEMM_estimateMemory, 0.5f, &third, t.buffer(third), &second);
  }
  step(cusparseSpGEMM_compute, &second, t.buffer(second));
  t.give_room(p.c, kCsr);
  step(cusparseSpGEMM_copy);
  t.add(p.c);
}

inline void use_spgemm_reuse(Trial& t) {
  Product p(t);
  const auto alg = CUSPARSE_SPGEMM_DEFAULT;
  const auto step = [&](auto function, auto... rest) {
    must(function(handle, kPlain, kPlain, p.a.matrix, p.b.matrix, p.c.matrix, alg, p.plan, rest...));
  };
  size_t size[5] = {};
  step(cusparseSpGEMMreuse_workEstimation, size, nullptr);
  step(cusparseSpGEMMreuse_workEstimation, size, t.buffer(size[0]));
  step(cusparseSpGEMMreuse_nnz, size + 1, nullptr, size + 2, nullptr, size + 3, nullptr);
  void *second = t.buffer(size[1]), *third = t.buffer(size[2]), *fourth = t.buffer(size[3]);
  step(cusparseSpGEMMreuse_nnz, size + 1, second, size + 2, third, size + 3, fourth);
  t.give_room(p.c, kCsr);
  step(cusparseSpGEMMreuse_copy, size + 4, nullptr);
  step(cusparseSpGEMMreuse_copy, size + 4, t.buffer(size[4]));
  for (void* beta : {p.beta, t.scalar(0.5)})
    must(cusparseSpGEMMreuse_compute(handle, kPlain, kPlain, p.alpha, p.a.matrix, p.b.matrix, beta, p.c.matrix, t.type, alg, p.plan));
  t.add(p.c);
}

template <cusparseFormat_t kFormat>
void use_dense_conversions(Trial& t) {
  if (t.pick(0, 4) == 0) t.type = CUDA_R_16F;
  const int m = side(t), n = side(t);
  const Dense a = t.matrix(m, n, t.order(), 1, 2), back = t.matrix(m, n, t.order(), 1, 5);
  Sparse b = kFormat == kEll ? t.sparse(kEll, m, n) : t.empty(kFormat, m, n);
  size_t bytes = 0;
  must(cusparseDenseToSparse_bufferSize(handle, a.matrix, b.matrix, {}, &bytes));
  void* buffer = t.buffer(bytes);
  must(cusparseDenseToSparse_analysis(handle, a.matrix, b.matrix, {}, buffer));
  if (kFormat != kEll) t.add(b.major), t.give_room(b, kFormat);
  must(cusparseDenseToSparse_convert(handle, a.matrix, b.matrix, {}, buffer));
  t.add(b);
  if (kFormat == kEll) return t.spare(back.values);
  must(cusparseSparseToDense_bufferSize(handle, b.matrix, back.matrix, {}, &bytes));
  must(cusparseSparseToDense(handle, b.matrix, back.matrix, {}, t.buffer(bytes)));
  t.add(back.values);
}

inline Sparse legacy_csr(Trial& t, int m, int n) {
  t.wide = false;
  return t.sparse(kCsr, m, n);
}

inline void use_csr2csc(Trial& t) {
  const int m = side(t), n = side(t);
  const Sparse a = legacy_csr(t, m, n);
  const auto action = cusparseAction_t(t.pick(0, 1));
  const Sparse b{m, n, a.nnz, t.unset_indices(n + 1), t.unset_indices(a.nnz), t.unset_values(action ? a.nnz : 1)};
  if (!action) t.spare(a.values);
  const auto call = [&](auto function, auto last) {
    must(function(handle, m, n, a.nnz, a.values, a.major, a.minor, b.values, b.major, b.minor, t.type, action, t.base,
                  CUSPARSE_CSR2CSC_ALG1, last));
  };
  size_t bytes = 0;
  call(cusparseCsr2cscEx2_bufferSize, &bytes);
  call(cusparseCsr2cscEx2, t.buffer(bytes));
  t.add(b);
}

inline void use_coo_conversions(Trial& t) {
  const int m = side(t), n = side(t);
  const Sparse a = legacy_csr(t, m, n);
  t.spare(a.values);
  const Array rows = t.unset_indices(a.nnz), offsets = t.unset_indices(m + 1), order = t.unset_indices(a.nnz);
  must(cusparseXcsr2coo(handle, a.major, a.nnz, m, rows, t.base));
  must(cusparseXcoo2csr(handle, rows, a.nnz, m, offsets, t.base));
  t.add(rows), t.add(offsets);
  must(cusparseCreateIdentityPermutation(handle, a.nnz, order));
  size_t bytes = 0;
  must(cusparseXcoosort_bufferSizeExt(handle, m + 1, n + 1, a.nnz, rows, a.minor, &bytes));
  void* buffer = t.buffer(bytes);
  for (const auto sort : {cusparseXcoosortByColumn, cusparseXcoosortByRow}) {
    must(sort(handle, m + 1, n + 1, a.nnz, rows, a.minor, order, buffer));
    t.add(rows), t.add(a.minor), t.add(order);
  }
}

inline void use_sorts(Trial& t) {
  t.wide = false;
  Numbers rows, columns, order;
  for (int i = 0; i < 12; ++i) rows.push_back(t.pick(0, 3)), columns.push_back(i * 5 % 12 + t.base), order.push_back(i * 2);
  const Array offsets = t.indices({0. + t.base, 5. + t.base, 5. + t.base, 12. + t.base}), minor = t.indices(columns), p = t.indices(order);
  const bool by_column = t.pick(0, 1);
  const int m = by_column ? 12 : 3, n = 15 - m;
  size_t bytes = 0;
  must((by_column ? cusparseXcscsort_bufferSizeExt : cusparseXcsrsort_bufferSizeExt)(handle, m, n, 12, offsets, minor, &bytes));
  const cusparseMatDescr_t descriptor = t.legacy_descriptor();
  must((by_column ? cusparseXcscsort : cusparseXcsrsort)(handle, m, n, 12, descriptor, offsets, minor, p, t.buffer(bytes)));
  t.add(minor), t.add(p);
  const Array major = t.indices(rows), shuffled = t.indices(columns);
  must(cusparseXcoosort_bufferSizeExt(handle, 4, 13, 12, major, shuffled, &bytes));
  must(cusparseXcoosortByRow(handle, 4, 13, 12, major, shuffled, p, t.buffer(bytes)));
  t.add(major), t.add(shuffled), t.add(p);
}

inline void use_csrilu02(Trial& t) {
  const int m = side(t);
  const Sparse a = legacy_csr(t, m, m);
  const cusparseMatDescr_t descriptor = t.legacy_descriptor();
  const auto policy = cusparseSolvePolicy_t(t.pick(0, 1));
  csrilu02Info_t info;
  must(cusparseCreateCsrilu02Info(&info));
  t.at_end.push_back([info] { cusparseDestroyCsrilu02Info(info); });
  double tolerance = 15.95;
  t.scalars_on_device = false;
  const Array boost{t.scalar(20)};
  if (t.pick(0, 1)) TYPED(csrilu02_numericBoost, handle, info, 1, &tolerance, boost);
  int bytes = 0, pivot = 5;
  TYPED(csrilu02_bufferSize, handle, m, a.nnz, descriptor, a.values, a.major, a.minor, info, &bytes);
  void* buffer = t.buffer(bytes);
  TYPED(csrilu02_analysis, handle, m, a.nnz, descriptor, a.values, a.major, a.minor, info, policy, buffer);
  TYPED(csrilu02, handle, m, a.nnz, descriptor, a.values, a.major, a.minor, info, policy, buffer);
  must(cusparseXcsrilu02_zeroPivot(handle, info, &pivot));
  t.add(pivot), t.add(a);
}

inline void use_csric02(Trial& t) {
  const int m = side(t);
  const Sparse a = legacy_csr(t, m, m);
  const cusparseMatDescr_t descriptor = t.legacy_descriptor();
  const auto policy = cusparseSolvePolicy_t(t.pick(0, 1));
  csric02Info_t info;
  must(cusparseCreateCsric02Info(&info));
  t.at_end.push_back([info] { cusparseDestroyCsric02Info(info); });
  int bytes = 0, pivot = 5;
  TYPED(csric02_bufferSize, handle, m, a.nnz, descriptor, a.values, a.major, a.minor, info, &bytes);
  void* buffer = t.buffer(bytes);
  TYPED(csric02_analysis, handle, m, a.nnz, descriptor, a.values, a.major, a.minor, info, policy, buffer);
  TYPED(csric02, handle, m, a.nnz, descriptor, a.values, a.major, a.minor, info, policy, buffer);
  must(cusparseXcsric02_zeroPivot(handle, info, &pivot));
  t.add(pivot), t.add(a);
}

template <int kForm>
void use_gtsv2(Trial& t) {
  const int m = side(t), n = t.pick(1, 3), ld = m + t.pick(0, 2), systems = kForm == 2 ? n : 1;
  Numbers lower((systems - 1) * ld + m, {NAN, NAN}), middle = lower, upper = lower, right((n - 1) * ld + m, {NAN, NAN});
  for (int i = 0; i < m * n; ++i) {
    const int row = i % m, place = i / m * ld + row;
    right[place] = t.number();
    if (i / m < systems)
      lower[place] = row ? t.number() : 0, middle[place] = t.number() + 6., upper[place] = row < m - 1 ? t.number() : 0;
  }
  const Array dl = t.array(t.type, lower), d = t.array(t.type, middle), du = t.array(t.type, upper), b = t.array(t.type, right);
  size_t bytes = 0;
  if (kForm == 0) TYPED(gtsv2_bufferSizeExt, handle, m, n, dl, d, du, b, ld, &bytes);
  if (kForm == 1) TYPED(gtsv2_nopivot_bufferSizeExt, handle, m, n, dl, d, du, b, ld, &bytes);
  if (kForm == 2) TYPED(gtsv2StridedBatch_bufferSizeExt, handle, m, dl, d, du, b, n, ld, &bytes);
  void* buffer = t.buffer(bytes);
  if (kForm == 0) TYPED(gtsv2, handle, m, n, dl, d, du, b, ld, buffer);
  if (kForm == 1) TYPED(gtsv2_nopivot, handle, m, n, dl, d, du, b, ld, buffer);
  if (kForm == 2) TYPED(gtsv2StridedBatch, handle, m, dl, d, du, b, n, ld, buffer);
  t.add(b), t.add(dl), t.add(d), t.add(du);
}

inline void use_csrgeam2(Trial& t) {
  const int m = side(t), n = side(t);
  const Sparse a = legacy_csr(t, m, n), b = legacy_csr(t, m, n);
  const cusparseMatDescr_t d = t.legacy_descriptor();
  t.scalars_on_device = false;
  const Array alpha{t.scalar(t.number())}, beta{t.scalar(t.number())};
  Sparse c{m, n, 0, t.unset_indices(m + 1)};
  size_t bytes = 0;
  TYPED(csrgeam2_bufferSizeExt, handle, m, n, alpha, d, a.nnz, a.values, a.major, a.minor, beta, d, b.nnz, b.values,
        b.major, b.minor, d, c.values, c.major, c.minor, &bytes);
  void* buffer = t.buffer(bytes);
  must(cusparseXcsrgeam2Nnz(handle, m, n, d, a.nnz, a.major, a.minor, d, b.nnz, b.major, b.minor, d, c.major, &c.nnz, buffer));
  c.minor = t.unset_indices(c.nnz), c.values = t.unset_values(c.nnz);
  TYPED(csrgeam2, handle, m, n, alpha, d, a.nnz, a.values, a.major, a.minor, beta, d, b.nnz, b.values, b.major, b.minor, d,
        c.values, c.major, c.minor, buffer);
  t.add(c);
}

struct Tolerance {
  operator float() const { return 1.1f; }
  operator double() const { return 1.1; }
  operator cuComplex() const { return {1.1f, 0}; }
  operator cuDoubleComplex() const { return {1.1, 0}; }
};

inline void use_compress(Trial& t) {
  const int m = side(t), n = side(t);
  const Sparse a = legacy_csr(t, m, n);
  const cusparseMatDescr_t d = t.legacy_descriptor();
  const Array counts = t.unset_indices(m);
  Sparse c{m, n, 0, t.unset_indices(m + 1)};
  TYPED(nnz_compress, handle, m, d, a.values, a.major, counts, &c.nnz, Tolerance{});
  c.minor = t.unset_indices(c.nnz), c.values = t.unset_values(c.nnz);
  TYPED(csr2csr_compress, handle, m, n, d, a.values, a.minor, a.major, a.nnz, counts, c.values, c.minor, c.major, Tolerance{});
  t.add(counts), t.add(c);
}

inline const std::pair<const char*, void (*)(Trial&)> kUses[] = {
    {"vectors", use_vectors},
    {"spmv-csr", use_spmv<kCsr>}, {"spmv-csc", use_spmv<kCsc>}, {"spmv-coo", use_spmv<kCoo>},
    {"spmv-sell", use_spmv<kSell>}, {"spmv-bsr", use_spmv<kBsr>},
    {"spmm-csr", use_spmm<kCsr>}, {"spmm-csc", use_spmm<kCsc>}, {"spmm-coo", use_spmm<kCoo>},
    {"spmm-bsr", use_spmm<kBsr>}, {"spmm-ell", use_spmm<kEll>},
    {"spsv-csr", use_spsv<kCsr>}, {"spsv-coo", use_spsv<kCoo>}, {"spsv-sell", use_spsv<kSell>},
    {"spsv-values", use_spsv<kCsr, 0>}, {"spsv-diagonal", use_spsv<kCsr, 1>},
    {"spsm-csr", use_spsm<kCsr>}, {"spsm-coo", use_spsm<kCoo>},
    {"spsm-values", use_spsm<kCsr, 0>}, {"spsm-diagonal", use_spsm<kCsr, 1>},
    {"sddmm-csr", use_sddmm<kCsr>}, {"sddmm-bsr", use_sddmm<kBsr>},
    {"spgemm", use_spgemm}, {"spgemm-reuse", use_spgemm_reuse},
    {"dense-csr", use_dense_conversions<kCsr>}, {"dense-csc", use_dense_conversions<kCsc>},
    {"dense-coo", use_dense_conversions<kCoo>}, {"dense-ell", use_dense_conversions<kEll>},
    {"csr2csc", use_csr2csc}, {"coo", use_coo_conversions}, {"sorts", use_sorts},
    {"csrilu02", use_csrilu02}, {"csric02", use_csric02},
    {"gtsv2", use_gtsv2<0>}, {"gtsv2-nopivot", use_gtsv2<1>}, {"gtsv2-batch", use_gtsv2<2>},
    {"csrgeam2", use_csrgeam2}, {"compress", use_compress},
};
