// BLAS from the host against plain loops, for each element type and layout. Built without nvcc.
#include <cuvet/blas.h>

#include "support.h"

using cuvet::Diagonal;
using cuvet::Triangle;

Index any_size() { return below(10) == 0 ? 0 : 1 + below(6); }

// Calls `use` with a random operand of this shape: in either layout, and plain or an adjoint.
template <class T, class Use>
void with_any_matrix(Index rows, Index columns, Use use) {
  switch (below(4)) {
    case 0: return use(Matrix<T, kRows>(rows, columns).view());
    case 1: return use(transposed(Matrix<T, kRows>(columns, rows)));
    case 2: return use(adjoint(Matrix<T, kRows>(columns, rows)));
    default: return use(adjoint(Matrix<T, kColumns>(columns, rows)));
  }
}

template <class T, class Use>
void with_any_result(Index rows, Index columns, Use use) {
  below(2) == 0 ? use(Matrix<T, kRows>(rows, columns).view()) : use(Matrix<T, kColumns>(rows, columns).view());
}

template <class T, class Use>
void with_any_vector(Index size, Use use) {
  below(2) == 0 ? use(Matrix<T, kRows>(size, 1).column(0)) : use(adjoint(Matrix<T, kRows>(1, size).row(0)));
}

// A random scalar, on either side.
template <class T>
struct AnyScalar {
  AnyScalar() { stored.set({0}, value); }
  operator cuvet::Scalar<T>() const { return below(2) == 0 ? cuvet::Scalar<T>(value) : cuvet::Scalar<T>(stored); }
  T value = random_number<T>();
  cuvet::DeviceArray<T> stored{1};
};

Dense triangle_of(const Dense& a, Triangle triangle, Diagonal diagonal) {
  return Dense::of(a.rows, a.columns, [&](Index i, Index j) {
    return i == j && diagonal == Diagonal::unit ? 1 : i == j || (i > j) == (triangle == Triangle::lower) ? a(i, j) : 0;
  });
}

template <class T>
void test_vectors(const cuvet::Blas& blas) {
  const Index n = any_size();
  const AnyScalar<T> alpha;
  const Matrix<T, kRows> storage(n, 1);
  const auto y = storage.column(0);
  with_any_vector<T>(n, [&](const auto& x) {
    const Dense before = dense(y);
    const Exact product = (dense(x).transposed() * before)(0, 0);
    const cuvet::DeviceArray<cuvet::detail::RealOf<T>> length(1);
    const cuvet::DeviceArray<T> sum(1);
    blas.dot(y, x, sum);
    blas.nrm2(y, length);
    expect(exact(blas.dot(x, y)) == product && exact(sum.get({0})) == product);
    expect(std::abs(blas.nrm2(y) - before.length()) < 1e-4 && length.get({0}) == blas.nrm2(y));
    blas.axpy(alpha, x, y);
    expect(dense(y) == dense(x) * exact(alpha.value) + before);
    blas.copy(x, y);
    blas.scal(alpha, y);
    expect(dense(y) == dense(x) * exact(alpha.value));
  });
}

template <class T>
void test_products(const cuvet::Blas& blas) {
  const Index m = any_size(), n = any_size(), k = any_size();
  const AnyScalar<T> alpha, beta;
  with_any_matrix<T>(m, k, [&](const auto& a) {
    with_any_result<T>(m, n + 1, [&](const auto& c) {
      Dense before = dense(c.column(0));
      with_any_vector<T>(k, [&](const auto& x) {
        blas.gemv(alpha, a, x, beta, c.column(0));
        expect(dense(c.column(0)) == dense(a) * dense(x) * exact(alpha.value) + before * exact(beta.value));
      });
      before = dense(c);
      with_any_matrix<T>(k, n + 1, [&](const auto& b) {
        blas.gemm(alpha, a, b, beta, c);
        expect(dense(c) == dense(a) * dense(b) * exact(alpha.value) + before * exact(beta.value));
      });
    });
    with_any_result<T>(m, m, [&](const auto& c) {
      const auto triangle = static_cast<Triangle>(below(2));
      const Dense before = dense(c), full = dense(a) * dense(a).transposed() * exact(alpha.value) + before * exact(beta.value);
      blas.syrk(triangle, alpha, a, beta, c);
      expect(dense(c) == before + triangle_of(full + before * -1, triangle, Diagonal::stored));
    });
  });
  with_any_result<T>(m, n, [&](const auto& a) {
    with_any_vector<T>(m, [&](const auto& x) {
      with_any_vector<T>(n, [&](const auto& y) {
        const Dense before = dense(a);
        blas.ger(alpha, x, y, a);
        expect(dense(a) == before + dense(x) * dense(y).transposed() * exact(alpha.value));
      });
    });
  });
}

template <class T>
void test_solves(const cuvet::Blas& blas) {
  const Index n = below(5), m = 1 + below(4);
  const auto triangle = static_cast<Triangle>(below(2));
  const auto diagonal = static_cast<Diagonal>(below(2));
  const bool left = below(2) == 0;
  const AnyScalar<T> alpha;
  with_any_matrix<T>(n, n, [&](const auto& a) {
    for (Index i = 0; i < n; ++i) cuvet::detail::view_of(a).set({i, i}, cuvet::Scalar<T>(4).value);
    const Dense factor = triangle_of(dense(a), triangle, diagonal);
    const Matrix<T, kRows> x(n, 1);
    const Dense target = dense(x);
    blas.trsv(triangle, a, x.column(0), diagonal);
    expect(factor * dense(x) == target);
    with_any_result<T>(left ? n : m, left ? m : n, [&](const auto& b) {
      const Dense before = dense(b);
      blas.trsm(left ? cuvet::Side::left : cuvet::Side::right, triangle, alpha, a, b, diagonal);
      expect((left ? factor * dense(b) : dense(b) * factor) == before * exact(alpha.value));
    });
  });
}

template <class T>
void test_batches(const cuvet::Blas& blas) {
  const Index batch = 1 + below(3), m = 1 + below(5), n = 1 + below(5), k = 1 + below(5);
  const cuvet::DeviceArray<T, 3> a(batch, m, k), b(batch, n, k), c(batch, m, n);
  const cuvet::DeviceArray<T, 3, kColumns> d(m, n, batch);
  for (Index i = 0; i < batch; ++i) {
    cuvet::copy(Matrix<T, kColumns>(m, k), a.row(i));
    cuvet::copy(Matrix<T, kRows>(n, k), b.row(i));
  }
  blas.gemm(2, a, adjoint(b), 0, c);
  blas.gemm(2, a, adjoint(b), 0, d);
  for (Index i = 0; i < batch; ++i) {
    const Dense product = dense(a.row(i)) * dense(adjoint(b.row(i))) * 2;
    expect(dense(c.row(i)) == product && dense(d.template slice<2>(i)) == product);
  }
}

template <class T>
void test_type(const cuvet::Blas& blas) {
  for (int round = 0; round < 40; ++round) {
    test_vectors<T>(blas);
    test_products<T>(blas);
    test_solves<T>(blas);
    test_batches<T>(blas);
  }
}

int main() {
  const cuvet::Blas blas;
  test_type<float>(blas);
  test_type<double>(blas);
  test_type<cuComplex>(blas);
  test_type<std::complex<double>>(blas);
  const Matrix<float, kRows> a(2, 3), c(2, 2);
  expect_throw("A is 2 x 3, B is 2 x 3, C is 2 x 2", [&] { blas.gemm(1, a, a, 0, c); });
  expect_throw("A is 2 x 3, x is 2, y is 2", [&] { blas.gemv(1, a, c.row(0), 0, c.row(1)); });
  expect_throw("x is 3, y is 2", [&] { blas.axpy(1, a.row(0), c.row(0)); });
  expect_throw("one element", [&] { blas.scal(a.row(0), c.row(0)); });
  std::puts("ok");
}
