// Shared by the programs that test include/cuvet: a seeded generator, expectations, and dense reference matrices.
#pragma once

#include <cuvet/arrays.h>
#include <cuvet/number.h>

#include <complex>
#include <cstdio>
#include <cstdlib>
#include <random>

using cuvet::Index;
using cuvet::Layout;
constexpr Layout kRows = Layout::row_major, kColumns = Layout::column_major;

inline Index below(Index bound) {
  static std::mt19937 random(7);
  return random() % bound;
}

inline void expect(bool holds, const char* context = "", cuvet::Where where = cuvet::Where::here()) {
  if (holds) return;
  std::printf("failed at %s:%d %s\n", where.file, where.line, context);
  std::exit(1);
}

// `action` must be on the line of the call.
template <class Exception = cuvet::ShapeError, class Action>
void expect_throw(const std::string& words, Action action, cuvet::Where where = cuvet::Where::here()) {
  try {
    action();
  } catch (const Exception& error) {
    const std::string message = error.what(), place = where.file + (":" + std::to_string(where.line) + ": ");
    return expect(message.find(place) == 0 && message.find(words) != std::string::npos, error.what(), where);
  }
  expect(false, "nothing was thrown", where);
}

using Exact = std::complex<double>;

template <class T>
Exact exact(const T& number) {
  const auto* parts = reinterpret_cast<const cuvet::detail::RealOf<T>*>(&number);
  return {parts[0], cuvet::detail::kIsComplex<T> ? parts[1] : 0};
}

// Small whole numbers, whose products and sums are exact.
template <class T>
T random_number() {
  using Real = cuvet::detail::RealOf<T>;
  if constexpr (cuvet::detail::kIsComplex<T>) {
    return T{Real(below(7) - 3), Real(below(7) - 3)};
  } else {
    return Real(below(7) - 3);
  }
}

struct Dense {
  Index rows, columns;
  std::vector<Exact> values = std::vector<Exact>(rows * columns);

  Exact& operator()(Index i, Index j) { return values[i * columns + j]; }
  Exact operator()(Index i, Index j) const { return values[i * columns + j]; }

  template <class Function>
  static Dense of(Index rows, Index columns, Function function) {
    Dense result{rows, columns};
    for (Index n = 0; n < rows * columns; ++n) result.values[n] = function(n / columns, n % columns);
    return result;
  }
  Dense transposed() const { return of(columns, rows, [&](Index i, Index j) { return (*this)(j, i); }); }
  Dense operator*(Exact factor) const { return of(rows, columns, [&](Index i, Index j) { return factor * (*this)(i, j); }); }
  Dense operator+(const Dense& other) const { return of(rows, columns, [&](Index i, Index j) { return (*this)(i, j) + other(i, j); }); }
  Dense operator*(const Dense& other) const {
    return of(rows, other.columns, [&](Index i, Index j) {
      Exact sum = 0;
      for (Index k = 0; k < columns; ++k) sum += (*this)(i, k) * other(k, j);
      return sum;
    });
  }
  double length() const {
    double sum = 0;
    for (const Exact value : values) sum += std::norm(value);
    return std::sqrt(sum);
  }
  bool operator==(const Dense& other) const {
    return rows == other.rows && columns == other.columns && (*this + other * -1).length() <= 1e-5 * length();
  }
};

// What an operand holds now; a vector is one column.
template <class Operand>
Dense dense(const Operand& operand) {
  const auto& view = cuvet::detail::view_of(operand);
  constexpr int rank = cuvet::detail::ViewOf<Operand>::rank;
  const cuvet::HostArray<cuvet::detail::ValueOf<Operand>, rank> host(view.shape());
  cuvet::copy(view, host);
  const Index columns = rank == 2 ? view.extent(rank - 1) : 1;
  return Dense::of(view.extent(0), columns, [&](Index i, Index j) {
    const Exact value = exact(host.data()[i * columns + j]);
    return cuvet::detail::kIsConjugated<Operand> ? std::conj(value) : value;
  });
}

// Random numbers in the middle of a larger array.
template <class T, Layout kLayout>
struct Matrix : cuvet::DeviceView<T, 2, kLayout> {
  Matrix(Index rows, Index columns) : storage(rows + 3, columns + 2) {
    const cuvet::HostArray<T, 2> host(storage.shape());
    std::generate(host.begin(), host.end(), random_number<T>);
    cuvet::copy(host, storage);
    static_cast<cuvet::DeviceView<T, 2, kLayout>&>(*this) = storage.sub({1, rows + 1}, {1, columns + 1});
  }
  cuvet::DeviceArray<T, 2, kLayout> storage;
};
