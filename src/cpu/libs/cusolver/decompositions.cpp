// Eigenvalues and singular values. Whatever method a routine names, LAPACK's direct ones do its work.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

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

// Moves the eigenvalues of the call's range, and their vectors, to the front.
void keep_range(const Arguments& call) {
  const Array &a = call[Slot::kA], &values = call[Slot::kValues], &count = call[Slot::kCount];
  const Word n = call[Role::kN];
  Word begin = 0, end = n;
  if (call[Role::kRange] == CUSOLVER_EIG_RANGE_I) {
    begin = std::min(call[Role::kIl] - 1, n);
    end = call[Role::kIu];
  } else if (call[Role::kRange] == CUSOLVER_EIG_RANGE_V) {
    const auto first_above = [&](Role limit) {
      Word index = 0;
      while (index < n && lapack::real_at(values.type, values.pointer, index) <= std::bit_cast<double>(call[limit]))
        ++index;
      return index;
    };
    begin = first_above(Role::kVl);
    end = std::max(begin, first_above(Role::kVu));
  }
  const auto move = [](const Array& array, Word to, Word from, Word length) {
    const auto size = static_cast<Word>(blas::size_of(array.type));
    char* const first = static_cast<char*>(array.pointer);
    std::memmove(first + to * size, first + from * size, length * size);
  };
  for (Word index = begin; index < end; ++index) {
    move(values, index - begin, index, 1);
    move(a, (index - begin) * a.ld, index * a.ld, n);
  }
  if (count.type == CUDA_R_64I)
    *static_cast<int64_t*>(count.pointer) = end - begin;
  else
    *static_cast<int*>(count.pointer) = static_cast<int>(end - begin);
}

int symmetric_eigenvalues(const Arguments& call) {
  const Array &a = call[Slot::kA], &b = call[Slot::kB], &w = call[Slot::kValues];
  const Word n = call[Role::kN], problem = call[Role::kProblem];
  const char job = "NV"[call[Role::kJobz]], uplo = lapack::uplo_letter(call);
  lapack::Workspace work(a.type), reals(w.type), indices(CUDA_R_32I);
  int info = 0;
  const auto run = [&] {
    const openblas::Function plain = lapack::kSyevd[a.type], general = lapack::kSygvd[a.type];
    if (blas::is_complex(a.type) && problem != 0)
      openblas::call(general, {problem, job, uplo, n, a, a.ld, b, b.ld, w, work, work.size, reals, reals.size, indices,
                               indices.size, &info});
    else if (blas::is_complex(a.type))
      openblas::call(plain,
                     {job, uplo, n, a, a.ld, w, work, work.size, reals, reals.size, indices, indices.size, &info});
    else if (problem != 0)
      openblas::call(general,
                     {problem, job, uplo, n, a, a.ld, b, b.ld, w, work, work.size, indices, indices.size, &info});
    else
      openblas::call(plain, {job, uplo, n, a, a.ld, w, work, work.size, indices, indices.size, &info});
  };
  lapack::with_sizes_asked(run, work, reals, indices);
  if (call[Slot::kCount].used()) keep_range(call);
  return info;
}

int general_eigenvalues(const Arguments& call) {
  const Array &a = call[Slot::kA], &w = call[Slot::kValues], &vectors = call[Slot::kV];
  const Word n = call[Role::kN], one = 1, ld = vectors.used() ? vectors.ld : 1;
  const char job = vectors.used() ? 'V' : 'N';
  const size_t part_bytes = blas::size_of(blas::real_part(a.type));
  const lapack::Matrix parts(blas::real_part(a.type), 2 * n);
  lapack::Workspace work(a.type);
  int info = 0;
  const auto run = [&] {
    if (blas::is_complex(a.type))
      openblas::call(lapack::kGeev[a.type],
                     {'N', job, n, a, a.ld, w, vectors, one, vectors, ld, work, work.size, parts, &info});
    else
      openblas::call(lapack::kGeev[a.type], {'N', job, n, a, a.ld, parts, parts.bytes.get() + n * part_bytes, vectors,
                                             one, vectors, ld, work, work.size, &info});
  };
  lapack::with_sizes_asked(run, work);
  for (Word i = 0; i < 2 * n && !blas::is_complex(a.type); ++i) {
    const Word from = blas::is_complex(w.type) ? i / 2 + i % 2 * n : i;
    std::memcpy(static_cast<char*>(w.pointer) + i * part_bytes, parts.bytes.get() + from * part_bytes, part_bytes);
  }
  return info;
}

int singular_values_by_qr(const Arguments& call) {
  const Array &a = call[Slot::kA], &s = call[Slot::kValues], &u = call[Slot::kU], &vt = call[Slot::kV];
  const Word m = call[Role::kM], n = call[Role::kN], ldu = u.used() ? u.ld : 1, ldvt = vt.used() ? vt.ld : 1;
  const auto job_u = static_cast<char>(call[Role::kJobU]), job_v = static_cast<char>(call[Role::kJobV]);
  if (m == 0 || n == 0) return 0;
  const lapack::Matrix reals(s.type, 5 * n);
  lapack::Workspace work(a.type);
  int info = 0;
  const auto run = [&] {
    const openblas::Function gesvd = lapack::kGesvd[a.type];
    if (blas::is_complex(a.type))
      openblas::call(gesvd, {job_u, job_v, m, n, a, a.ld, s, u, ldu, vt, ldvt, work, work.size, reals, &info});
    else
      openblas::call(gesvd, {job_u, job_v, m, n, a, a.ld, s, u, ldu, vt, ldvt, work, work.size, &info});
  };
  lapack::with_sizes_asked(run, work);
  return info;
}

template <class T>
void store_adjoint(const lapack::Matrix& from, const Array& to) {
  for (size_t column = 0; column < to.written.columns; ++column)
    for (size_t row = 0; row < to.written.rows; ++row) {
      T value = static_cast<const T*>(from.pointer)[column + row * from.ld];
      if constexpr (!std::is_same_v<T, RealOf<T>>) value = std::conj(value);
      static_cast<T*>(to.pointer)[row + column * to.ld] = value;
    }
}

// These give V and not its adjoint, and some only the first few of each.
int singular_values_and_vectors(const Arguments& call) {
  const Array &values = call[Slot::kValues], &left = call[Slot::kU], &right = call[Slot::kV];
  const cudaDataType type = call.type();
  const Word m = call[Role::kM], n = call[Role::kN], least = std::min(m, n), most = std::max(m, n);
  const bool is_full = static_cast<Word>(std::max(left.written.columns, right.written.columns)) > least;
  const char job = is_full ? 'A' : left.used() || right.used() ? 'S' : 'N';
  const auto vectors_of = [&](Word side) { return job == 'A' ? side : job == 'S' ? least : 0; };
  const lapack::Matrix a(type, m, n), s(values.type, least), u(type, m, vectors_of(m)), vt(type, vectors_of(n), n);
  const Word real_count = job == 'N' ? 7 * least : least * std::max(5 * least + 7, 2 * (most + least) + 1);
  const lapack::Matrix reals(values.type, blas::is_complex(type) ? real_count : 0), indices(CUDA_R_32I, 8 * least);
  lapack::copy(type, m, n, call[Slot::kA], a);
  lapack::Workspace work(type);
  int info = 0;
  const auto run = [&] {
    const openblas::Function gesdd = lapack::kGesdd[type];
    if (blas::is_complex(type))
      openblas::call(gesdd, {job, m, n, a, a.ld, s, u, u.ld, vt, vt.ld, work, work.size, reals, indices, &info});
    else
      openblas::call(gesdd, {job, m, n, a, a.ld, s, u, u.ld, vt, vt.ld, work, work.size, indices, &info});
  };
  lapack::with_sizes_asked(run, work);
  // It refuses a matrix that has a NaN.
  if (info != 0) std::memset(s.pointer, -1, least * blas::size_of(values.type));
  const auto kept = static_cast<Word>(values.written.columns);
  std::copy_n(s.bytes.get(), values.written.hull().end, static_cast<char*>(values.pointer));
  if (left.used()) lapack::copy(type, m, static_cast<Word>(left.written.columns), u, left);
  with_type(type, [&]<class T>(T) { store_adjoint<T>(vt, right); });
  if (const Array& residual = call[Slot::kResidual]; residual.used()) {
    double sum = 0;
    for (Word i = kept; i < least; ++i) sum = std::hypot(sum, lapack::real_at(values.type, s.pointer, i));
    *static_cast<double*>(residual.pointer) = sum;
  }
  return info == 0 ? 0 : static_cast<int>(least + 1);
}

}  // namespace

int decompose_dense(const Arguments& call) {
  switch (call.family()) {
    case Family::kSyev:
      return symmetric_eigenvalues(call);
    case Family::kGeev:
      return general_eigenvalues(call);
    case Family::kGesvd:
      return singular_values_by_qr(call);
    default:
      return singular_values_and_vectors(call);
  }
}

}  // namespace cuvet::cpu
