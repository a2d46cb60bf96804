// Triangular and tridiagonal solvers, and the incomplete factorizations.
//
// Eigen has no factorization without fill-in, so those two are written out, as in section 10.3.2 of Saad's "Iterative
// Methods for Sparse Linear Systems".
#include <algorithm>
#include <cmath>
#include <vector>

#include "cpu/libs/cusparse/compute.h"

extern "C" {
void dgtsv_(const int* n, const int* sides, double* lower, double* middle, double* upper, double* right, const int* ld,
            int* info);
void zgtsv_(const int* n, const int* sides, std::complex<double>* lower, std::complex<double>* middle,
            std::complex<double>* upper, std::complex<double>* right, const int* ld, int* info);
}

namespace cuvet::cpu::sparse_math {
namespace {

// It has one entry for each element of the diagonal. One that is not stored counts as 1.
PlacedPattern triangle_of(const sparse::Matrix& matrix, cusparseOperation_t op) {
  std::vector<Entry> entries;
  std::vector<int64_t> diagonal(matrix.rows, -1);
  for (const Entry& entry : entries_of(matrix)) {
    if (entry.row != entry.column && (entry.column < entry.row) == (matrix.fill == CUSPARSE_FILL_MODE_LOWER))
      entries.push_back(entry);
    if (entry.row == entry.column && matrix.diagonal != CUSPARSE_DIAG_TYPE_UNIT) diagonal[entry.row] = entry.place;
  }
  for (int row = 0; row < matrix.rows; ++row) entries.push_back({row, row, diagonal[row]});
  return sort_into_rows(entries, matrix.rows, matrix.rows, op != CUSPARSE_OPERATION_NON_TRANSPOSE);
}

bool is_lower(const sparse::Matrix& matrix, cusparseOperation_t op) {
  return (matrix.fill == CUSPARSE_FILL_MODE_LOWER) == (op == CUSPARSE_OPERATION_NON_TRANSPOSE);
}

template <class T>
void load_triangle(Plan& plan, const sparse::Matrix& matrix, const Elements& values, bool only_diagonal) {
  const bool conjugates = plan.op == CUSPARSE_OPERATION_CONJUGATE_TRANSPOSE;
  Csr<T>& triangle = plan.matrix<T>();
  if (!only_diagonal) triangle = with_values<T>(plan.triangle, values, conjugates, T(1));
  for (int row = 0; only_diagonal && row < triangle.rows; ++row) {
    const int place = is_lower(matrix, plan.op) ? triangle.offsets[row + 1] - 1 : triangle.offsets[row];
    triangle.values[place] = conjugates ? conjugate_of(values.get<T>(row)) : values.get<T>(row);
  }
}

template <class T>
void solve_triangle(const Work& work) {
  const sparse::Request& request = work.request;
  Plan& plan = *work.plan;
  if (request.step == sparse::Step::kAnalyse) {
    plan.op = request.op_a;
    plan.triangle = triangle_of(*request.a, plan.op);
    return load_triangle<T>(plan, *request.a, Elements(request.a->values), false);
  }
  if (request.step == sparse::Step::kUpdate)
    return load_triangle<T>(plan, *request.plan,
                            Elements({.data = request.others[0].data, .type = request.plan->values.type}),
                            request.option);
  const DenseElements b(*request.b, request.op_b), c(*request.c);
  const T alpha = work.scalar<T>(request.alpha);
  std::vector<T> columns(c.rows * c.columns);
  for (int64_t j = 0; j < c.columns; ++j) {
    for (int64_t i = 0; i < c.rows; ++i) columns[j * c.rows + i] = alpha * b.get<T>(i, j);
    solve(plan.matrix<T>(), is_lower(*request.plan, plan.op), columns.data() + j * c.rows);
  }
  for (int64_t j = 0; j < c.columns; ++j)
    for (int64_t i = 0; i < c.rows; ++i) c.set(i, j, columns[j * c.rows + i]);
}

// Where each row has its entry of the diagonal, or -1.
std::vector<int> diagonal_places(const Pattern& pattern) {
  std::vector<int> places(pattern.rows, -1);
  for (int row = 0; row < pattern.rows; ++row)
    for (int at = pattern.offsets[row]; at < pattern.offsets[row + 1]; ++at)
      if (pattern.indices[at] == row) places[row] = at;
  return places;
}

// Factors a matrix row by row, in place.
template <class T>
class IncompleteFactors {
 public:
  IncompleteFactors(Csr<T>& matrix, const Plan& plan) : a_(matrix), plan_(plan) {}

  // The first row whose pivot is zero, or -1.
  int factor(bool is_cholesky) {
    int zero_pivot = -1;
    for (int row = 0; row < a_.rows; ++row) {
      for (int at = a_.offsets[row]; at < a_.offsets[row + 1]; ++at) in_row_[a_.indices[at]] = at;
      const bool is_sound = is_cholesky ? factor_cholesky_row(row) : factor_lu_row(row);
      if (!is_sound && zero_pivot < 0) zero_pivot = row;
      for (int at = a_.offsets[row]; at < a_.offsets[row + 1]; ++at) in_row_[a_.indices[at]] = -1;
    }
    return zero_pivot;
  }

 private:
  T pivot(int row) const { return diagonal_[row] < 0 ? T() : a_.values[diagonal_[row]]; }

  bool factor_lu_row(int row) {
    for (int at = a_.offsets[row]; at < a_.offsets[row + 1] && a_.indices[at] < row; ++at) {
      const int above = a_.indices[at];
      if (pivot(above) == T()) continue;
      const T multiplier = a_.values[at] /= pivot(above);
      for (int other = diagonal_[above] + 1; other < a_.offsets[above + 1]; ++other)
        if (const int own = in_row_[a_.indices[other]]; own >= 0) a_.values[own] -= multiplier * a_.values[other];
    }
    if (diagonal_[row] >= 0 && plan_.boost_tolerance && std::abs(pivot(row)) <= *plan_.boost_tolerance)
      a_.values[diagonal_[row]] = *reinterpret_cast<const T*>(&plan_.boost);
    return pivot(row) != T();
  }

  bool factor_cholesky_row(int row) {
    double square = std::real(pivot(row));
    for (int at = a_.offsets[row]; at < a_.offsets[row + 1] && a_.indices[at] < row; ++at) {
      const int above = a_.indices[at];
      if (pivot(above) == T()) continue;
      for (int other = a_.offsets[above]; other < diagonal_[above]; ++other)
        if (const int own = in_row_[a_.indices[other]]; own >= 0)
          a_.values[at] -= a_.values[own] * conjugate_of(a_.values[other]);
      a_.values[at] /= pivot(above);
      square -= std::norm(a_.values[at]);
    }
    if (diagonal_[row] >= 0) a_.values[diagonal_[row]] = std::sqrt(std::abs(square));
    return diagonal_[row] >= 0 && square > 0;
  }

  Csr<T>& a_;
  const Plan& plan_;
  const std::vector<int> diagonal_ = diagonal_places(a_);
  std::vector<int> in_row_ = std::vector<int>(a_.rows, -1);  // by column, where the current row has that entry
};

template <class T>
int factor_in_place(const Work& work, const PlacedPattern& pattern) {
  const Elements values(work.request.c->values);
  Csr<T> matrix = with_values<T>(pattern, values);
  const int zero_pivot = IncompleteFactors<T>(matrix, *work.plan).factor(work.request.family == sparse::Family::kIc);
  for (size_t i = 0; i < pattern.places.size(); ++i) values.set(pattern.places[i], matrix.values[i]);
  return zero_pivot;
}

template <class T, auto kGtsv>
void solve_tridiagonal(const sparse::Request& request, int64_t member) {
  const DenseElements b(*request.c, CUSPARSE_OPERATION_NON_TRANSPOSE, member);
  const int m = static_cast<int>(b.rows), n = static_cast<int>(b.columns);
  if (n == 0) return;
  std::vector<T> diagonals[3], right(b.rows * b.columns);
  for (int which = 0; which < 3; ++which) {
    const Elements elements(request.others[which], member);
    for (int i = 0; i < m; ++i) diagonals[which].push_back(elements.get<T>(i));
  }
  for (int64_t i = 0; i < std::ssize(right); ++i) right[i] = b.get<T>(i % m, i / m);
  int singular = 0;
  kGtsv(&m, &n, diagonals[0].data() + 1, diagonals[1].data(), diagonals[2].data(), right.data(), &m, &singular);
  for (int64_t i = 0; i < std::ssize(right); ++i)
    b.set(i % m, i / m, singular != 0 ? Complex(NAN, NAN) : Complex(right[i]));
}

}  // namespace

void compute_solve(const Work& work) { (work.is_complex ? solve_triangle<Complex> : solve_triangle<double>)(work); }

void compute_factorization(const Work& work) {
  const sparse::Request& request = work.request;
  Plan& plan = *work.plan;
  if (request.step == sparse::Step::kPivot) return Elements(request.result).set_index(0, plan.zero_pivot);
  if (request.step == sparse::Step::kBoost) {
    plan.boost_tolerance.reset();
    if (!request.option) return;
    plan.boost_tolerance = *Elements(request.alpha).data<double>();
    plan.boost = work.scalar<Complex>(request.beta);
    return;
  }
  const PlacedPattern pattern = pattern_of(*request.c);
  int row = -1;
  if (request.step == sparse::Step::kRun) {
    row = (work.is_complex ? factor_in_place<Complex> : factor_in_place<double>)(work, pattern);
  } else if (const std::vector<int> diagonal = diagonal_places(pattern); std::ranges::count(diagonal, -1) != 0) {
    row = static_cast<int>(std::ranges::find(diagonal, -1) - diagonal.begin());
  }
  plan.zero_pivot = row < 0 ? row : row + static_cast<int>(request.c->base);
}

void compute_gtsv(const Work& work) {
  for (int64_t member = 0; member < work.request.c->batch; ++member)
    (work.is_complex ? solve_tridiagonal<Complex, zgtsv_> : solve_tridiagonal<double, dgtsv_>)(work.request, member);
}

}  // namespace cuvet::cpu::sparse_math
