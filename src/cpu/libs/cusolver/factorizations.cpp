// Cholesky, LU, LDL and QR factorizations and what is solved with them. Unlike LAPACK, cuSOLVER can leave out pivoting.
#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <vector>

#include "cpu/libs/cusolver/compute.h"
#include "cpu/libs/cusolver/lapack.h"

namespace cuvet::cpu {
namespace {

using solver::Arguments;
using solver::Array;
using solver::Family;
using solver::Role;
using solver::Slot;
using solver::Word;

// LAPACK's pivots have 32 bits. Without any, no rows are swapped.
std::vector<int> load_pivots(const Array& pivots, Word count) {
  std::vector<int> rows(count);
  if (!pivots.pointer)
    std::iota(rows.begin(), rows.end(), 1);
  else if (pivots.type == CUDA_R_64I)
    std::copy_n(static_cast<const int64_t*>(pivots.pointer), count, rows.begin());
  else
    std::copy_n(static_cast<const int*>(pivots.pointer), count, rows.begin());
  return rows;
}

void store_pivots(const std::vector<int>& rows, const Array& pivots) {
  if (pivots.type == CUDA_R_64I)
    std::ranges::copy(rows, static_cast<int64_t*>(pivots.pointer));
  else
    std::ranges::copy(rows, static_cast<int*>(pivots.pointer));
}

// LAPACK would follow a pivot out of the matrix. A negative one is half of a block of two.
bool are_sound_pivots(const std::vector<int>& rows, bool may_be_pairs) {
  const auto count = static_cast<int>(rows.size());
  for (int i = 0; i < count; ++i) {
    if (rows[i] == 0 || rows[i] > count || rows[i] < -count) return false;
    if (rows[i] > 0) continue;
    ++i;
    if (!may_be_pairs || i == count || rows[i] != rows[i - 1]) return false;
  }
  return true;
}

template <class T>
int eliminate_without_pivots(const Arguments& call) {
  const Array& a = call[Slot::kA];
  const bool is_symmetric = call.family() == Family::kSytrf;
  const bool goes_up = is_symmetric && call[Role::kUplo] == CUBLAS_FILL_MODE_UPPER;
  const Word n = call[Role::kN], m = is_symmetric ? n : call[Role::kM], one = 1;
  const auto at = [&](Word row, Word column) { return static_cast<T*>(a.pointer) + row + column * a.ld; };
  for (Word step = 0; step < std::min(m, n); ++step) {
    const Word k = goes_up ? n - 1 - step : step, next = goes_up ? 0 : k + 1, rows = m - step - 1;
    const T pivot = *at(k, k), minus_one{-1}, factor = -pivot;
    if (pivot == T{}) return static_cast<int>(k + 1);
    for (Word i = 0; i < rows; ++i) *at(next + i, k) /= pivot;
    if (is_symmetric)
      openblas::call(lapack::kSyr[a.type],
                     {lapack::uplo_letter(call), rows, &factor, at(next, k), one, at(next, next), a.ld});
    else
      openblas::call(lapack::kGer[a.type],
                     {rows, n - next, &minus_one, at(next, k), one, at(k, next), a.ld, at(next, next), a.ld});
  }
  return 0;
}

int factor_with_pivots(const Arguments& call) {
  const Array& a = call[Slot::kA];
  const Word m = call[Role::kM], n = call[Role::kN];
  int info = 0;
  if (!call[Slot::kPivots].pointer) {
    with_type(a.type, [&]<class T>(T) { info = eliminate_without_pivots<T>(call); });
    return info;
  }
  std::vector<int> rows(call.family() == Family::kGetrf ? std::min(m, n) : n);
  if (call.family() == Family::kGetrf) {
    openblas::call(lapack::kGetrf[a.type], {m, n, a, a.ld, rows.data(), &info});
  } else {
    lapack::Workspace work(a.type);
    const auto run = [&] {
      openblas::call(lapack::kSytrf[a.type],
                     {lapack::uplo_letter(call), n, a, a.ld, rows.data(), work, work.size, &info});
    };
    lapack::with_sizes_asked(run, work);
  }
  store_pivots(rows, call[Slot::kPivots]);
  return info;
}

int solve_with_pivots(const Arguments& call) {
  const Array &a = call[Slot::kA], &b = call[Slot::kB];
  const bool is_symmetric = call.family() == Family::kSytrs;
  const std::vector<int> rows = load_pivots(call[Slot::kPivots], call[Role::kN]);
  if (!are_sound_pivots(rows, is_symmetric)) return -solver::position_of(call, call[Slot::kPivots].name);
  int info = 0;
  openblas::call((is_symmetric ? lapack::kSytrs : lapack::kGetrs)[a.type],
                 {is_symmetric ? lapack::uplo_letter(call) : "NTC"[call[Role::kTrans]], call[Role::kN],
                  call[Role::kNrhs], a, a.ld, rows.data(), b, b.ld, &info});
  return info;
}

int use_reflectors(const Arguments& call) {
  const Array &a = call[Slot::kA], &c = call[Slot::kB], &tau = call[Slot::kTau];
  const Word m = call[Role::kM], n = call[Role::kN], k = call[Role::kK];
  const bool is_on_left = call[Role::kSide] == CUBLAS_SIDE_LEFT;
  // For a while ormqr changes the diagonal of its input, which is not the routine's to touch.
  const Word order = call.family() != Family::kOrmqr ? 0 : is_on_left ? m : n;
  const lapack::Matrix reflectors(a.type, order, k);
  const size_t element_bytes = blas::size_of(a.type);
  if (order > 1)
    openblas::call(lapack::kLacpy[a.type], {'L', order - 1, k, static_cast<char*>(a.pointer) + element_bytes, a.ld,
                                            reflectors.bytes.get() + element_bytes, reflectors.ld});
  int info = 0;
  lapack::Workspace work(a.type);
  const auto run = [&] {
    if (call.family() == Family::kGeqrf)
      openblas::call(lapack::kGeqrf[a.type], {m, n, a, a.ld, tau, work, work.size, &info});
    else if (call.family() == Family::kOrgqr)
      openblas::call(lapack::kOrgqr[a.type], {m, n, k, a, a.ld, tau, work, work.size, &info});
    else
      openblas::call(lapack::kOrmqr[a.type], {is_on_left ? 'L' : 'R', "NTC"[call[Role::kTrans]], m, n, k, reflectors,
                                              reflectors.ld, tau, c, c.ld, work, work.size, &info});
  };
  lapack::with_sizes_asked(run, work);
  return info;
}

// The factors are in the precision of the solution, so it needs no refinement. As after a refinement that converges,
// the matrix is left as it was.
int solve_system(const Arguments& call) {
  const cudaDataType type = call.type();
  const Word n = call[Role::kN], m = call.family() == Family::kGels ? call[Role::kM] : n, count = call[Role::kNrhs];
  const lapack::Matrix a(type, m, n), b(type, m, count);
  lapack::copy(type, m, n, call[Slot::kA], a);
  lapack::copy(type, m, count, call[Slot::kB], b);
  int info = 0;
  if (call.family() == Family::kGels) {
    lapack::Workspace work(type);
    lapack::with_sizes_asked(
        [&] { openblas::call(lapack::kGels[type], {'N', m, n, count, a, a.ld, b, b.ld, work, work.size, &info}); },
        work);
  } else {
    std::vector<int> rows(n);
    openblas::call(lapack::kGetrf[type], {n, n, a, a.ld, rows.data(), &info});
    if (info == 0) openblas::call(lapack::kGetrs[type], {'N', n, count, a, a.ld, rows.data(), b, b.ld, &info});
    if (call[Slot::kPivots].used()) store_pivots(rows, call[Slot::kPivots]);
  }
  lapack::copy(type, n, count, b, call[Slot::kX]);
  *static_cast<int*>(call[Slot::kCount].pointer) = 0;
  return info;
}

}  // namespace

int factor_or_solve_dense(const Arguments& call) {
  const Array &a = call[Slot::kA], &b = call[Slot::kB];
  const Word n = call[Role::kN];
  const char uplo = lapack::uplo_letter(call);
  int info = 0;
  switch (call.family()) {
    case Family::kPotrf:
      openblas::call(lapack::kPotrf[a.type], {uplo, n, a, a.ld, &info});
      return info;
    case Family::kPotrs:
      openblas::call(lapack::kPotrs[a.type], {uplo, n, call[Role::kNrhs], a, a.ld, b, b.ld, &info});
      return info;
    case Family::kPotri:
      openblas::call(lapack::kPotri[a.type], {uplo, n, a, a.ld, &info});
      return info;
    case Family::kTrtri:
      openblas::call(lapack::kTrtri[a.type], {uplo, "NU"[call[Role::kDiag]], n, a, a.ld, &info});
      return info;
    case Family::kLauum:
      openblas::call(lapack::kLauum[a.type], {uplo, n, a, a.ld, &info});
      return info;
    case Family::kGetrf:
    case Family::kSytrf:
      return factor_with_pivots(call);
    case Family::kGetrs:
    case Family::kSytrs:
      return solve_with_pivots(call);
    case Family::kGesv:
    case Family::kGels:
      return solve_system(call);
    default:
      return use_reflectors(call);
  }
}

}  // namespace cuvet::cpu
