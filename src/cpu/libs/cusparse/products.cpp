// Products and sums: of vectors, of a sparse and a dense matrix, and of two sparse ones.
#include <algorithm>
#include <numeric>
#include <vector>

#include "cpu/libs/cusparse/compute.h"

namespace cuvet::cpu::sparse_math {
namespace {

using sparse::Family;
using sparse::Request;
using sparse::Step;

constexpr cusparseOperation_t kAsItIs = CUSPARSE_OPERATION_NON_TRANSPOSE;
constexpr cusparseOperation_t kConjugated = CUSPARSE_OPERATION_CONJUGATE_TRANSPOSE;

// What is multiplied by zero is not read.
template <class T>
T scaled(T beta, const Elements& elements, int64_t place) {
  return beta == T() ? T() : beta * elements.get<T>(place);
}

template <class T>
void combine_vectors(const Work& work, const std::vector<Entry>& entries, const Elements& x, const Elements& y) {
  const Request& request = work.request;
  if (request.family == Family::kSpvv) {
    T sum{};
    for (const Entry& entry : entries) {
      const T from_x = x.get<T>(entry.place);
      sum += (request.op_a == kConjugated ? conjugate_of(from_x) : from_x) * y.get<T>(entry.column);
    }
    return Elements(request.result).set(0, sum);
  }
  const T alpha = work.scalar<T>(request.alpha), beta = work.scalar<T>(request.beta);
  for (int64_t i = 0; request.family == Family::kAxpby && i < request.c->rows; ++i) y.set(i, scaled(beta, y, i));
  for (const Entry& entry : entries) {
    const T from_x = x.get<T>(entry.place), from_y = y.get<T>(entry.column);
    if (request.family == Family::kAxpby) {
      y.set(entry.column, alpha * from_x + from_y);
    } else {
      x.set(entry.place, alpha * from_x + beta * from_y);
      y.set(entry.column, alpha * from_y - beta * from_x);
    }
  }
}

// Whether Eigen can work on the program's own values.
bool is_direct(const Request& request) {
  const cudaDataType type = request.compute;
  const bool is_compressed = request.a->format == sparse::Format::kCsr || request.a->format == sparse::Format::kCsc;
  return is_compressed && (type == CUDA_R_32F || type == CUDA_R_64F || type == CUDA_C_32F || type == CUDA_C_64F) &&
         request.a->values.type == type && request.b->values.type == type && request.c->values.type == type &&
         request.op_a != kConjugated && request.op_b != kConjugated && request.a->nnz != 0 &&
         (request.b->is_row_major() == (request.op_b == kAsItIs)) == request.c->is_row_major();
}

bool lies_within(const sparse::Array& array, int64_t member, int64_t count, int64_t low, int64_t high) {
  const Elements elements(array, member);
  for (int64_t i = 0; i < count; ++i)
    if (elements.index(i) < low || elements.index(i) > high) return false;
  return true;
}

bool has_safe_indices(const sparse::Matrix& a, int64_t member) {
  return lies_within(a.major, member, a.major_count(), a.base, a.nnz + a.base) &&
         lies_within(a.minor, member, a.nnz, a.base, a.minor_extent() - 1 + a.base);
}

// Zero-based and of 32 bits; in `copy`, unless they are so already.
const int* plain_indices(const sparse::Array& array, int64_t member, int64_t count, int base, std::vector<int>& copy) {
  const Elements elements(array, member);
  if (base == 0 && array.type == CUDA_R_32I) return elements.data<int>();
  copy.resize(count);
  for (int64_t i = 0; i < count; ++i) copy[i] = static_cast<int>(elements.index(i) - base);
  return copy.data();
}

template <class T>
void multiply_directly(const Request& request, int64_t member) {
  const sparse::Matrix& a = *request.a;
  const DenseElements b(*request.b, request.op_b, member), c(*request.c, kAsItIs, member);
  const T alpha = *Elements(request.alpha).data<T>(), beta = *Elements(request.beta).data<T>();
  const int64_t lines = c.is_row_major ? c.rows : c.columns, length = c.is_row_major ? c.columns : c.rows;
  for (int64_t line = 0; line < lines && beta != T(1); ++line) {
    T* const begin = c.elements.data<T>() + line * c.ld;
    if (beta == T())
      std::fill_n(begin, length, T());
    else
      std::transform(begin, begin + length, begin, [beta](T old) { return beta * old; });
  }
  if (alpha == T()) return;
  const int64_t own = member_of(a, member);
  std::vector<int> offsets, indices;
  const CompressedView<T> view{static_cast<int>(c.rows),
                               static_cast<int>(b.rows),
                               (a.format == sparse::Format::kCsr) == (request.op_a == kAsItIs),
                               plain_indices(a.major, own, a.major_count(), a.base, offsets),
                               plain_indices(a.minor, own, a.nnz, a.base, indices),
                               Elements(a.values, own).data<T>()};
  add_product<T>(alpha, view, {b.elements.data<T>(), b.ld}, {c.elements.data<T>(), c.ld}, static_cast<int>(c.columns),
                 c.is_row_major);
}

template <class T>
std::vector<T> columns_of(const DenseElements& matrix, bool transposes = false) {
  const int64_t rows = transposes ? matrix.columns : matrix.rows, columns = transposes ? matrix.rows : matrix.columns;
  std::vector<T> copy(rows * columns);
  for (int64_t j = 0; j < columns; ++j)
    for (int64_t i = 0; i < rows; ++i) copy[j * rows + i] = transposes ? matrix.get<T>(j, i) : matrix.get<T>(i, j);
  return copy;
}

template <class T>
void multiply_copies(const Work& work, int64_t member) {
  const Request& request = work.request;
  const Csr<T> a =
      with_values<T>(pattern_of(*request.a, request.op_a, member),
                     Elements(request.a->values, member_of(*request.a, member)), request.op_a == kConjugated);
  const DenseElements b(*request.b, request.op_b, member), c(*request.c, kAsItIs, member);
  const std::vector<T> right = columns_of<T>(b);
  std::vector<T> result(c.rows * c.columns);
  if (const T alpha = work.scalar<T>(request.alpha); alpha != T())
    add_product<T>(alpha, {a.rows, a.columns, true, a.offsets.data(), a.indices.data(), a.values.data()},
                   {right.data(), b.rows}, {result.data(), c.rows}, static_cast<int>(c.columns), false);
  const T beta = work.scalar<T>(request.beta);
  for (int64_t j = 0; j < c.columns; ++j)
    for (int64_t i = 0; i < c.rows; ++i) c.set(i, j, result[j * c.rows + i] + scaled(beta, c.elements, c.place(i, j)));
}

template <class T>
void sample_product(const Work& work, int64_t member) {
  const Request& request = work.request;
  const DenseElements a(*request.a, request.op_a, member);
  const std::vector<T> rows = columns_of<T>(a, true), columns = columns_of<T>({*request.b, request.op_b, member});
  const T alpha = work.scalar<T>(request.alpha), beta = work.scalar<T>(request.beta);
  const Elements values(request.c->values, member);
  for (const Entry& entry : entries_of(*request.c, member)) {
    const auto row = rows.begin() + entry.row * a.columns;
    const T sum = std::inner_product(row, row + a.columns, columns.begin() + entry.column * a.columns, T());
    values.set(entry.place, alpha * sum + scaled(beta, values, entry.place));
  }
}

// Without `factor` its values are not read.
template <class T>
Csr<T> term_of(const sparse::Matrix& matrix, std::optional<T> factor) {
  const PlacedPattern pattern = pattern_of(matrix);
  if (!factor) return {pattern, std::vector<T>(pattern.places.size())};
  Csr<T> term = with_values<T>(pattern, Elements(matrix.values));
  for (T& value : term.values) value *= *factor;
  return term;
}

template <class T>
void store_values(const std::vector<T>& values, const sparse::Matrix& to, int64_t count, T alpha = 1, T beta = 0) {
  const Elements elements(to.values);
  for (int64_t i = 0; i < std::min<int64_t>(count, std::ssize(values)); ++i)
    elements.set(i, alpha * values[i] + scaled(beta, elements, i));
}

int64_t count_products(const Request& request) {
  const Pattern b = pattern_of(*request.b);
  int64_t count = 0;
  for (const Entry& entry : entries_of(*request.a)) count += b.offsets[entry.column + 1] - b.offsets[entry.column];
  return count;
}

template <class T>
void multiply_sparse(Work& work) {
  const Request& request = work.request;
  const sparse::Matrix& c = *request.c;
  Csr<T>& result = work.plan->matrix<T>();
  if (request.step == Step::kCopy) {
    store_offsets(result.offsets, c);
    store_indices(result.indices, c, c.nnz);
  } else {
    const std::optional<T> factor = request.step == Step::kRun ? std::optional(T(1)) : std::nullopt;
    result = multiply(term_of<T>(*request.a, factor), term_of<T>(*request.b, factor));
    work.nnz = std::ssize(result.indices);
  }
  if (!request.buffers[0].name)
    store_values(result.values, c, c.nnz, work.scalar<T>(request.alpha), work.scalar<T>(request.beta));
}

template <class T>
void add_sparse(const Work& work) {
  const Request& request = work.request;
  const sparse::Matrix& c = *request.c;
  const auto factor = [&](const sparse::Array& scalar) {
    return request.step == Step::kRun ? std::optional(work.scalar<T>(scalar)) : std::nullopt;
  };
  const Csr<T> sum = add(term_of<T>(*request.a, factor(request.alpha)), term_of<T>(*request.b, factor(request.beta)));
  if (request.step == Step::kCount) {
    store_offsets(sum.offsets, c);
    return Elements(request.result).set_index(0, sum.offsets.back());
  }
  const int64_t nnz = Elements(c.major).index(c.rows) - c.base;
  store_indices(sum.indices, c, nnz);
  store_values(sum.values, c, nnz);
}

}  // namespace

void compute_vectors(const Work& work) {
  const Request& request = work.request;
  const std::vector<Entry> entries = entries_of(*request.a);
  const Elements x(request.a->values), y(request.c->values);
  if (request.family == Family::kGather) {
    for (const Entry& entry : entries) x.copy(entry.place, y, entry.column);
  } else if (request.family == Family::kScatter) {
    for (const Entry& entry : entries) y.copy(entry.column, x, entry.place);
  } else {
    (work.is_complex ? combine_vectors<Complex> : combine_vectors<double>)(work, entries, x, y);
  }
}

void compute_product(const Work& work) {
  const Request& request = work.request;
  for (int64_t member = 0; member < request.c->batch; ++member) {
    if (!is_direct(request) || (work.is_in_graph && !has_safe_indices(*request.a, member)))
      (work.is_complex ? multiply_copies<Complex> : multiply_copies<double>)(work, member);
    else if (work.is_complex)
      (request.compute == CUDA_C_32F ? multiply_directly<std::complex<float>> : multiply_directly<Complex>)(request,
                                                                                                            member);
    else
      (request.compute == CUDA_R_32F ? multiply_directly<float> : multiply_directly<double>)(request, member);
  }
}

void compute_sddmm(const Work& work) {
  for (int64_t member = 0; member < work.request.c->batch; ++member)
    (work.is_complex ? sample_product<Complex> : sample_product<double>)(work, member);
}

void compute_spgemm(Work& work) {
  if (work.request.step == Step::kAnalyse)
    work.plan->products = count_products(work.request);
  else if (work.request.step != Step::kEstimate)
    (work.is_complex ? multiply_sparse<Complex> : multiply_sparse<double>)(work);
}

void compute_geam(const Work& work) { (work.is_complex ? add_sparse<Complex> : add_sparse<double>)(work); }

}  // namespace cuvet::cpu::sparse_math
