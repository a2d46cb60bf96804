// BLAS from the host, over cuBLAS (link with -lcublas). Sizes, leading dimensions, transposition and the pointer mode
// all follow from the views, whose shapes are checked.
//
// A row-major result is computed as its transpose, so no layout costs a copy. The one thing that cuBLAS cannot do is
// conjugate without transposing; such an operand is conjugated into a temporary array.
#pragma once

#include "blas_operand.h"

#define CUVET_CUBLAS(T, name) \
  detail::routine_for<T>(cublasS##name##_64, cublasD##name##_64, cublasC##name##_64, cublasZ##name##_64)

namespace cuvet {

// A triangle is that of the operand as it is passed: the lower one of `transposed(A)` is the upper one of A.
enum class Triangle { lower, upper };
enum class Diagonal { stored, unit };
enum class Side { left, right };

// A cuBLAS handle. Routines are queued in its stream; those that return a number wait for it.
class Blas {
  template <class Operand>
  using Value = detail::ValueOf<Operand>;

 public:
  explicit Blas(cudaStream_t stream = nullptr, Where where = Where::here()) : stream_(stream) {
    cublasHandle_t created = nullptr;
    check(cublasCreate(&created), "cublasCreate", where);
    handle_.reset(created);
    check(cublasSetStream(created, stream), "cublasSetStream", where);
  }

  // For routines that are not here. Each routine sets the pointer mode that it needs.
  cublasHandle_t handle() const { return handle_.get(); }

  // y = x
  template <class X, class Y, class T = Value<Y>>
  void copy(const X& x, const Y& y, Where where = Where::here()) const {
    const auto from = plain(detail::blas_operand<T, 1>(x), where), to = detail::blas_result<T, 1>(y);
    detail::expect_fit(from.columns == to.columns, "copy", "xy", where, x, y);
    check(CUVET_CUBLAS(T, copy_v2)(handle(), to.columns, from.data, from.ld, to.data, to.ld), "copy", where);
  }

  // x = alpha x
  template <class X, class T = Value<X>>
  void scal(Scalar<Value<X>> alpha, const X& x, Where where = Where::here()) const {
    const auto v = detail::blas_result<T, 1>(x);
    check(CUVET_CUBLAS(T, scal_v2)(handle(), v.columns, address(alpha, where), v.data, v.ld), "scal", where);
  }

  // y = alpha x + y
  template <class X, class Y, class T = Value<Y>>
  void axpy(Scalar<Value<Y>> alpha, const X& x, const Y& y, Where where = Where::here()) const {
    const auto from = plain(detail::blas_operand<T, 1>(x), where), to = detail::blas_result<T, 1>(y);
    detail::expect_fit(from.columns == to.columns, "axpy", "xy", where, x, y);
    check(CUVET_CUBLAS(T, axpy_v2)(handle(), to.columns, address(alpha, where), from.data, from.ld, to.data, to.ld),
          "axpy", where);
  }

  // The sum of x(i) y(i); `dot(adjoint(x), y)` conjugates x. With a view of one element it is left on the device.
  template <class X, class Y, class T = Value<Y>>
  T dot(const X& x, const Y& y, Where where = Where::here()) const {
    detail::NativeOf<T> native{};
    dot_into<T>(x, y, &native, false, where);
    T result;
    std::memcpy(static_cast<void*>(&result), &native, sizeof result);
    return result;
  }
  template <class X, class Y, class U, Space kSpace, Layout kLayout, class T = Value<Y>>
  void dot(const X& x, const Y& y, const View<U, 1, kSpace, kLayout>& result, Where where = Where::here()) const {
    dot_into<T>(x, y, single_result<T>(result, "dot", where), true, where);
  }

  // The Euclidean length of x.
  template <class X, class Real = detail::RealOf<Value<X>>>
  Real nrm2(const X& x, Where where = Where::here()) const {
    Real result = 0;
    nrm2_into(x, &result, false, where);
    return result;
  }
  template <class X, class U, Space kSpace, Layout kLayout>
  void nrm2(const X& x, const View<U, 1, kSpace, kLayout>& result, Where where = Where::here()) const {
    nrm2_into(x, single_result<detail::RealOf<Value<X>>>(result, "nrm2", where), true, where);
  }

  // y = alpha A x + beta y
  template <class A, class X, class Y, class T = Value<Y>>
  void gemv(Scalar<Value<Y>> alpha, const A& a, const X& x, Scalar<Value<Y>> beta, const Y& y,
            Where where = Where::here()) const {
    const auto m = expressible(detail::blas_operand<T, 2>(a), where);
    const auto from = plain(detail::blas_operand<T, 1>(x), where), to = detail::blas_result<T, 1>(y);
    detail::expect_fit(m.columns == from.columns && m.rows == to.columns, "gemv", "Axy", where, a, x, y);
    const auto [scale, keep] = addresses(alpha, beta, where);
    if (m.columns == 0) {  // cuBLAS's gemv would leave y unscaled
      return check(CUVET_CUBLAS(T, gemm_v2)(handle(), CUBLAS_OP_N, CUBLAS_OP_N, 1, to.columns, 0, scale, to.data, 1,
                                            to.data, 1, keep, to.data, to.ld),
                   "gemv", where);
    }
    check(CUVET_CUBLAS(T, gemv_v2)(handle(), m.operation(), m.by_rows ? m.columns : m.rows,
                                   m.by_rows ? m.rows : m.columns, scale, m.data, m.ld, from.data, from.ld, keep,
                                   to.data, to.ld),
          "gemv", where);
  }

  // A(i, j) += alpha x(i) y(j); `adjoint(y)` conjugates y.
  template <class X, class Y, class A, class T = Value<A>>
  void ger(Scalar<Value<A>> alpha, const X& x, const Y& y, const A& a, Where where = Where::here()) const {
    auto left = detail::blas_operand<T, 1>(x), right = detail::blas_operand<T, 1>(y), m = detail::blas_result<T, 2>(a);
    detail::expect_fit(m.rows == left.columns && m.columns == right.columns, "ger", "xyA", where, x, y, a);
    if (m.by_rows) std::swap(left, right);
    left = plain(left, where);
    const auto routine = detail::routine_for<T>(cublasSger_v2_64, cublasDger_v2_64,
                                                right.conjugated ? cublasCgerc_v2_64 : cublasCgeru_v2_64,
                                                right.conjugated ? cublasZgerc_v2_64 : cublasZgeru_v2_64);
    check(routine(handle(), left.columns, right.columns, address(alpha, where), left.data, left.ld, right.data,
                  right.ld, m.data, m.ld),
          "ger", where);
  }

  // Solves A y = x for a triangular A, and leaves y in x.
  template <class A, class X, class T = Value<X>>
  void trsv(Triangle triangle, const A& a, const X& x, Diagonal diagonal = Diagonal::stored,
            Where where = Where::here()) const {
    const auto m = expressible(detail::blas_operand<T, 2>(a), where), v = detail::blas_result<T, 1>(x);
    detail::expect_fit(m.rows == m.columns && m.rows == v.columns, "trsv", "Ax", where, a, x);
    check(CUVET_CUBLAS(T, trsv_v2)(handle(), stored(triangle, m.by_rows), m.operation(), native(diagonal), m.rows,
                                   m.data, m.ld, v.data, v.ld),
          "trsv", where);
  }

  // C = alpha A B + beta C. Views of three dimensions are batches, along the dimension that is slowest in memory:
  // (matrix, row, column) if row-major, and (row, column, matrix) if column-major.
  template <class A, class B, class C, class T = Value<C>>
  void gemm(Scalar<Value<C>> alpha, const A& a, const B& b, Scalar<Value<C>> beta, const C& c,
            Where where = Where::here()) const {
    constexpr int rank = detail::ViewOf<C>::rank == 3 ? 3 : 2;
    auto left = detail::blas_operand<T, rank>(a), right = detail::blas_operand<T, rank>(b),
         m = detail::blas_result<T, rank>(c);
    detail::expect_fit(left.rows == m.rows && left.columns == right.rows && right.columns == m.columns &&
                           left.batch == m.batch && right.batch == m.batch,
                       "gemm", "ABC", where, a, b, c);
    if (m.by_rows) {
      std::swap(left, right);
      for (auto* operand : {&left, &right, &m}) operand->transpose();
    }
    left = expressible(left, where);
    right = expressible(right, where);
    const auto [scale, keep] = addresses(alpha, beta, where);
    if constexpr (rank == 2) {
      check(CUVET_CUBLAS(T, gemm_v2)(handle(), left.operation(), right.operation(), m.rows, m.columns, left.columns,
                                     scale, left.data, left.ld, right.data, right.ld, keep, m.data, m.ld),
            "gemm", where);
    } else {
      check(CUVET_CUBLAS(T, gemmStridedBatched)(handle(), left.operation(), right.operation(), m.rows, m.columns,
                                                left.columns, scale, left.data, left.ld, left.batch_stride, right.data,
                                                right.ld, right.batch_stride, keep, m.data, m.ld, m.batch_stride,
                                                m.batch),
            "gemm", where);
    }
  }

  // One triangle of C = alpha A transposed(A) + beta C.
  template <class A, class C, class T = Value<C>>
  void syrk(Triangle triangle, Scalar<Value<C>> alpha, const A& a, Scalar<Value<C>> beta, const C& c,
            Where where = Where::here()) const {
    const auto factor = plain(detail::blas_operand<T, 2>(a), where), m = detail::blas_result<T, 2>(c);
    detail::expect_fit(m.rows == m.columns && factor.rows == m.rows, "syrk", "AC", where, a, c);
    const auto [scale, keep] = addresses(alpha, beta, where);
    check(CUVET_CUBLAS(T, syrk_v2)(handle(), stored(triangle, m.by_rows), factor.operation(), m.rows, factor.columns,
                                   scale, factor.data, factor.ld, keep, m.data, m.ld),
          "syrk", where);
  }

  // Solves A X = alpha B (left) or X A = alpha B (right) for a triangular A, and leaves X in B.
  template <class A, class B, class T = Value<B>>
  void trsm(Side side, Triangle triangle, Scalar<Value<B>> alpha, const A& a, const B& b,
            Diagonal diagonal = Diagonal::stored, Where where = Where::here()) const {
    auto factor = detail::blas_operand<T, 2>(a), m = detail::blas_result<T, 2>(b);
    detail::expect_fit(factor.rows == factor.columns && factor.rows == (side == Side::left ? m.rows : m.columns),
                       "trsm", "AB", where, a, b);
    const cublasFillMode_t fill = stored(triangle, factor.by_rows);
    const cublasSideMode_t stored_side = (side == Side::left) != m.by_rows ? CUBLAS_SIDE_LEFT : CUBLAS_SIDE_RIGHT;
    if (m.by_rows) {
      factor.transpose();
      m.transpose();
    }
    factor = expressible(factor, where);
    check(CUVET_CUBLAS(T, trsm_v2)(handle(), stored_side, fill, factor.operation(), native(diagonal), m.rows, m.columns,
                                   address(alpha, where), factor.data, factor.ld, m.data, m.ld),
          "trsm", where);
  }

 private:
  struct Destroy {
    void operator()(cublasHandle_t handle) const { cublasDestroy(handle); }
  };

  static cublasFillMode_t stored(Triangle triangle, bool by_rows) {
    return (triangle == Triangle::lower) != by_rows ? CUBLAS_FILL_MODE_LOWER : CUBLAS_FILL_MODE_UPPER;
  }
  static cublasDiagType_t native(Diagonal diagonal) {
    return diagonal == Diagonal::unit ? CUBLAS_DIAG_UNIT : CUBLAS_DIAG_NON_UNIT;
  }

  void set_pointer_mode(bool on_device, Where where) const {
    check(cublasSetPointerMode(handle(), on_device ? CUBLAS_POINTER_MODE_DEVICE : CUBLAS_POINTER_MODE_HOST),
          "cublasSetPointerMode", where);
  }

  template <class T>
  const detail::NativeOf<T>* address(const Scalar<T>& scalar, Where where) const {
    set_pointer_mode(scalar.on_device != nullptr, where);
    return reinterpret_cast<const detail::NativeOf<T>*>(scalar.on_device != nullptr ? scalar.on_device : &scalar.value);
  }

  // cuBLAS takes both from one side, so if only one is on the device, it is fetched.
  template <class T>
  auto addresses(Scalar<T>& alpha, Scalar<T>& beta, Where where) const {
    if ((alpha.on_device == nullptr) != (beta.on_device == nullptr)) {
      Scalar<T>& remote = alpha.on_device != nullptr ? alpha : beta;
      check(cudaMemcpyAsync(&remote.value, remote.on_device, sizeof(T), cudaMemcpyDefault, stream_), "reading a scalar",
            where);
      check(cudaStreamSynchronize(stream_), "reading a scalar", where);
      remote.on_device = nullptr;
    }
    return std::pair(address(alpha, where), address(beta, where));
  }

  template <class T, class Result>
  static detail::NativeOf<T>* single_result(const Result& result, const char* routine, Where where) {
    detail::expect_fit(result.size() == 1, routine, "r", where, result);
    return detail::blas_result<T, 1>(result).data;
  }

  // The operand without a pending conjugation. Freeing the temporary waits for the routine that uses it.
  template <class T>
  detail::BlasOperand<T> plain(detail::BlasOperand<T> m, Where where) const {
    using Real = detail::RealOf<T>;
    const Shape<3> extents = m.by_rows ? shape(m.batch, m.rows, m.columns) : shape(m.batch, m.columns, m.rows);
    if (!std::exchange(m.conjugated, false) || extents.size() == 0) return m;
    m.copy = std::make_shared<DeviceArray<T>>(extents.size(), where);
    const DeviceView<T, 3> from(reinterpret_cast<T*>(m.data), extents, shape(m.batch_stride, m.ld, 1)),
        to(m.copy->data(), extents);
    detail::transfer_on_stream(detail::plan_transfer(from, to), stream_, where);
    const Scalar<Real> minus_one = -1;
    check(CUVET_CUBLAS(Real, scal_v2)(handle(), extents.size(), address(minus_one, where),
                                      reinterpret_cast<Real*>(to.data()) + 1, 2),
          "conjugating", where);
    m.data = reinterpret_cast<detail::NativeOf<T>*>(to.data());
    m.ld = to.stride(1);
    m.batch_stride = to.stride(0);
    return m;
  }

  template <class T>
  detail::BlasOperand<T> expressible(const detail::BlasOperand<T>& m, Where where) const {
    return m.by_rows ? m : plain(m, where);
  }

  template <class T, class X, class Y>
  void dot_into(const X& x, const Y& y, detail::NativeOf<T>* result, bool on_device, Where where) const {
    auto left = detail::blas_operand<T, 1>(x), right = detail::blas_operand<T, 1>(y);
    detail::expect_fit(left.columns == right.columns, "dot", "xy", where, x, y);
    if (right.conjugated) std::swap(left, right);
    right = plain(right, where);
    const auto routine = detail::routine_for<T>(cublasSdot_v2_64, cublasDdot_v2_64,
                                                left.conjugated ? cublasCdotc_v2_64 : cublasCdotu_v2_64,
                                                left.conjugated ? cublasZdotc_v2_64 : cublasZdotu_v2_64);
    set_pointer_mode(on_device, where);
    check(routine(handle(), left.columns, left.data, left.ld, right.data, right.ld, result), "dot", where);
  }

  template <class X, class T = Value<X>>
  void nrm2_into(const X& x, detail::RealOf<T>* result, bool on_device, Where where) const {
    const auto v = detail::blas_operand<T, 1>(x);
    const auto routine =
        detail::routine_for<T>(cublasSnrm2_v2_64, cublasDnrm2_v2_64, cublasScnrm2_v2_64, cublasDznrm2_v2_64);
    set_pointer_mode(on_device, where);
    check(routine(handle(), v.columns, v.data, v.ld, result), "nrm2", where);
  }

  std::unique_ptr<cublasContext, Destroy> handle_;
  cudaStream_t stream_;
};

}  // namespace cuvet

#undef CUVET_CUBLAS
