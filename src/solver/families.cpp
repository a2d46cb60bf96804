// Describes each family once: the limits of its arguments, and the part of each array that it reads and writes.
#include <cusolverDn.h>

#include <algorithm>
#include <initializer_list>

#include "solver/arguments.h"

namespace cuvet::solver {
namespace {

using check::Footprint;
using Kind = Flaw::Kind;
using enum Slot;

class Describer {
 public:
  explicit Describer(Arguments& call)
      : call_(call), m_(call[Role::kM]), n_(call[Role::kN]), k_(call[Role::kK]), least_(std::min(m_, n_)) {}

  void run() {
    check_types();
    check_modes();
    for (const Role role : {Role::kM, Role::kN, Role::kK, Role::kNrhs, Role::kOversampling, Role::kIterations})
      at_least(role, 0);
    describe_family();
    at_least(Role::kBatch, call_[kA].table || call_.has(Role::kParams) ? 1 : 0);
    write(kInfo, needs_info() ? list(kInfo, 1) : optional_list(kInfo, 1));
    // Only a bad argument can fail potrsBatched, so it has one `info` for all.
    call_[kInfo].stride = call_.family() == Family::kPotrs ? 0 : 1;
    for (const Slot slot : {kWork, kHostWork}) write(slot, list(slot, call_[slot].size));
    if (call_.routine->is_query) keep_only_answers();
  }

 private:
  void reject(const Flaw& flaw) {
    if (call_.flaw) return;
    call_.flaw = flaw;
    call_.flaw->status = status_of(flaw);
  }

  // Some routines tell of a bad size through `info` alone.
  cusolverStatus_t status_of(const Flaw& flaw) const {
    if (call_.family() == Family::kGetrf && flaw.kind != Kind::kTypes) return CUSOLVER_STATUS_SUCCESS;
    if (call_.family() != Family::kGesv && call_.family() != Family::kGels) return CUSOLVER_STATUS_INVALID_VALUE;
    if (!call_.has(Role::kIrsInfos) || flaw.kind == Kind::kTypes) return CUSOLVER_STATUS_IRS_PARAMS_INVALID;
    return flaw.kind == Kind::kTooLarge ? CUSOLVER_STATUS_IRS_NOT_SUPPORTED : CUSOLVER_STATUS_SUCCESS;
  }

  // Those that can fail only on a bad argument do without it.
  bool needs_info() const {
    using enum Family;
    return std::ranges::count(std::array{kPotrs, kGetrs, kSytrs, kGeqrf, kOrgqr, kOrmqr}, call_.family()) == 0;
  }

  void one_of(Role role, std::initializer_list<Word> values, const char* names) {
    if (call_.has(role) && std::ranges::count(values, call_[role]) == 0)
      reject({.kind = Kind::kMode, .parameter = call_.name_of(role), .value = call_[role], .advice = names});
  }

  void at_least(Role role, Word limit, const char* advice = "") {
    if (call_.has(role) && call_[role] < limit)
      reject({Kind::kTooSmall, call_.name_of(role), call_[role], limit, advice});
  }

  void at_most(Role role, Word limit, const char* advice) {
    if (call_.has(role) && call_[role] > limit)
      reject({Kind::kTooLarge, call_.name_of(role), call_[role], limit, advice});
  }

  void check_types() {
    const cudaDataType type = call_.type(), real = blas::real_part(type);
    bool fit = (real == CUDA_R_32F || real == CUDA_R_64F) &&
               (!call_.has(Role::kComputeType) || call_[Role::kComputeType] == type);
    for (const Slot slot : {kB, kTau, kU, kV}) fit &= !call_[slot].name || call_[slot].type == type;
    if (const Array& values = call_[kValues]; values.name && call_.family() == Family::kGeev)
      fit &= blas::is_complex(type) ? values.type == type : blas::real_part(values.type) == type;
    else if (values.name)
      fit &= values.type == real;
    if (!fit) reject({Kind::kTypes});
  }

  void check_modes() {
    constexpr const char* kJobs = "CUSOLVER_EIG_MODE_VECTOR or CUSOLVER_EIG_MODE_NOVECTOR";
    one_of(Role::kProblem, {1, 2, 3}, "CUSOLVER_EIG_TYPE_1, CUSOLVER_EIG_TYPE_2 or CUSOLVER_EIG_TYPE_3");
    one_of(Role::kJobz, {0, 1}, kJobs);
    one_of(Role::kRange, {CUSOLVER_EIG_RANGE_ALL, CUSOLVER_EIG_RANGE_I, CUSOLVER_EIG_RANGE_V},
           "CUSOLVER_EIG_RANGE_ALL, CUSOLVER_EIG_RANGE_I or CUSOLVER_EIG_RANGE_V");
    one_of(Role::kUplo, {0, 1}, "CUBLAS_FILL_MODE_LOWER or CUBLAS_FILL_MODE_UPPER");
    one_of(Role::kDiag, {0, 1}, "CUBLAS_DIAG_NON_UNIT or CUBLAS_DIAG_UNIT");
    one_of(Role::kSide, {0, 1}, "CUBLAS_SIDE_LEFT or CUBLAS_SIDE_RIGHT");
    if (call_.family() != Family::kOrmqr)
      one_of(Role::kTrans, {CUBLAS_OP_N, CUBLAS_OP_T, CUBLAS_OP_C}, "CUBLAS_OP_N, CUBLAS_OP_T or CUBLAS_OP_C");
    else if (blas::is_complex(call_.type()))
      one_of(Role::kTrans, {CUBLAS_OP_N, CUBLAS_OP_C}, "CUBLAS_OP_N or CUBLAS_OP_C");
    else
      one_of(Role::kTrans, {CUBLAS_OP_N, CUBLAS_OP_T}, "CUBLAS_OP_N or CUBLAS_OP_T");
    for (const Role job : {Role::kJobU, Role::kJobV}) {
      if (call_.family() == Family::kGeev) one_of(job, {0, 1}, kJobs);
      if (call_.family() == Family::kGesvd) one_of(job, {'A', 'S', 'O', 'N'}, "'A', 'S', 'O' or 'N'");
      if (call_.family() == Family::kGesvdr) one_of(job, {'S', 'N'}, "'S' or 'N'");
    }
  }

  size_t element_bytes(Slot slot) const { return blas::size_of(call_[slot].type); }

  Footprint list(Slot slot, Word count) const { return check::vector(element_bytes(slot), count); }

  // The members of a batch follow each other, unless the call gives a stride.
  Footprint matrix(Slot slot, Word rows, Word columns) {
    Array& array = call_[slot];
    if (array.ld_name && array.ld < std::max<Word>(rows, 1))
      reject({Kind::kLeadingDimension, array.ld_name, array.ld, std::max<Word>(rows, 1), "", slot});
    if (!call_.has(Role::kStride)) __builtin_mul_overflow(array.ld, columns, &array.stride);
    return check::matrix(element_bytes(slot), rows, columns, array.ld);
  }

  Footprint triangle(Slot slot) {
    matrix(slot, n_, n_);
    return check::triangle(element_bytes(slot), n_, call_[slot].ld,
                           call_[Role::kUplo] == CUBLAS_FILL_MODE_UPPER ? check::Half::kUpper : check::Half::kLower,
                           call_[Role::kDiag] == CUBLAS_DIAG_UNIT ? check::Diagonal::kUnit : check::Diagonal::kStored);
  }

  // Householder vectors, below the diagonal.
  Footprint reflectors(Word rows) {
    Footprint shape = matrix(kA, rows, k_);
    shape.above = -1;
    return shape;
  }

  void read(Slot slot, const Footprint& shape) {
    if (call_[slot].name) call_[slot].read = shape;
  }
  void write(Slot slot, const Footprint& shape) {
    if (call_[slot].name) call_[slot].written = shape;
  }
  void update(Slot slot, const Footprint& shape) {
    read(slot, shape);
    write(slot, shape);
  }
  void destroy(Slot slot, const Footprint& shape) {
    update(slot, shape);
    call_[slot].destroyed = true;
  }
  // For an array that may be null.
  Footprint optional_list(Slot slot, Word count) const { return list(slot, call_[slot].pointer ? count : 0); }

  void write_values(Word count) {
    write(kValues, list(kValues, count));
    if (!call_.has(Role::kStride)) call_[kValues].stride = count;
  }

  // A matrix of singular vectors or eigenvectors, which the call may not want.
  void write_vectors(Slot slot, bool wanted, Word rows, Word columns) {
    if (wanted)
      write(slot, matrix(slot, rows, columns));
    else if (call_.family() == Family::kGesvd || call_.family() == Family::kGeev)
      matrix(slot, 0, 0);
    else if (call_.family() == Family::kGesvdj && call_.has(Role::kBatch))
      matrix(slot, rows, columns);
  }

  void solve_with(const Footprint& factors) {
    read(kA, factors);
    read(kPivots, optional_list(kPivots, n_));
    update(kB, matrix(kB, n_, call_[Role::kNrhs]));
  }

  void solve_by_refinement(Word rows) {
    update(kA, matrix(kA, rows, n_));
    write(kPivots, list(kPivots, n_));
    read(kB, matrix(kB, rows, call_[Role::kNrhs]));
    write(kX, matrix(kX, n_, call_[Role::kNrhs]));
    write(kCount, check::scalar(element_bytes(kCount)));
  }

  void symmetric_eigenproblem() {
    read(kA, triangle(kA));
    write(kA, matrix(kA, n_, n_));
    call_[kA].destroyed = call_[Role::kJobz] == CUSOLVER_EIG_MODE_NOVECTOR;
    if (call_.has(Role::kProblem)) update(kB, triangle(kB));
    write_values(n_);
    write(kCount, check::scalar(element_bytes(kCount)));
    if (call_[Role::kRange] == CUSOLVER_EIG_RANGE_V)
      for (const Slot slot : {kVl, kVu}) read(slot, check::scalar(element_bytes(slot)));
    if (call_[Role::kRange] != CUSOLVER_EIG_RANGE_I) return;
    constexpr const char* kIndices = "eigenvalues are numbered from 1 to n, and `il` and `iu` are both included";
    at_least(Role::kIl, 1, kIndices);
    at_most(Role::kIl, std::max<Word>(n_, 1), kIndices);
    at_least(Role::kIu, std::min(n_, call_[Role::kIl]), kIndices);
    at_most(Role::kIu, n_, kIndices);
  }

  void general_eigenproblem() {
    one_of(Role::kJobU, {0}, "CUSOLVER_EIG_MODE_NOVECTOR, since cuSOLVER computes only the right eigenvectors");
    destroy(kA, matrix(kA, n_, n_));
    // An array of reals has the real parts and then the imaginary ones.
    write_values(blas::is_complex(call_[kValues].type) ? n_ : 2 * n_);
    write_vectors(kV, call_[Role::kJobV] == CUSOLVER_EIG_MODE_VECTOR, n_, n_);
  }

  void require_tall() {
    at_least(Role::kM, n_, "this routine takes no matrix with more columns than rows: pass the transpose");
  }

  void svd_by_qr() {
    const Word job_u = call_[Role::kJobU], job_v = call_[Role::kJobV];
    if (job_u == 'O') one_of(Role::kJobV, {'A', 'S', 'N'}, "'A', 'S' or 'N', since `jobu` is 'O'");
    if (m_ > 0) require_tall();
    destroy(kA, matrix(kA, m_, n_));
    call_[kA].destroyed = job_u != 'O' && job_v != 'O';
    write_values(least_);
    write_vectors(kU, job_u == 'A' || job_u == 'S', m_, job_u == 'A' ? m_ : least_);
    write_vectors(kV, job_v == 'A' || job_v == 'S', job_v == 'A' ? n_ : least_, n_);
    write(kRwork, optional_list(kRwork, least_ - 1));
  }

  void svd_by_iteration() {
    constexpr Word kLargestInBatch = 32;
    if (call_.has(Role::kBatch))
      for (const Role role : {Role::kM, Role::kN})
        at_most(role, kLargestInBatch, "call gesvdj for each of the larger matrices, or use gesvdaStridedBatched");
    const bool wanted = call_[Role::kJobz] == CUSOLVER_EIG_MODE_VECTOR, is_thin = call_[Role::kEconomy] != 0;
    destroy(kA, matrix(kA, m_, n_));
    write_values(least_);
    write_vectors(kU, wanted, m_, is_thin ? least_ : m_);
    write_vectors(kV, wanted, n_, is_thin ? least_ : n_);
    write(kResidual, optional_list(kResidual, 1));
  }

  void truncated_svd(bool wants_u, bool wants_v) {
    at_most(Role::kK, least_, "a matrix has only min(m, n) singular values");
    write_values(k_);
    write_vectors(kU, wants_u, m_, k_);
    write_vectors(kV, wants_v, n_, k_);
  }

  void describe_family() {
    const bool wants_vectors = call_[Role::kJobz] == CUSOLVER_EIG_MODE_VECTOR;
    switch (call_.family()) {
      case Family::kPotrf:
        update(kA, triangle(kA));
        // The batched form takes the other triangle for its workspace.
        if (call_[kA].table) write(kA, matrix(kA, n_, n_));
        return;
      case Family::kPotrs:
        if (call_[kA].table)
          one_of(Role::kNrhs, {1}, "1, since the batched form solves for one right-hand side at a time");
        [[fallthrough]];
      case Family::kSytrs:
        return solve_with(triangle(kA));
      case Family::kPotri:
      case Family::kTrtri:
      case Family::kLauum:
        return update(kA, triangle(kA));
      case Family::kGetrf:
        update(kA, matrix(kA, m_, n_));
        return write(kPivots, optional_list(kPivots, least_));
      case Family::kGetrs:
        return solve_with(matrix(kA, n_, n_));
      case Family::kSytrf:
        update(kA, triangle(kA));
        return write(kPivots, optional_list(kPivots, n_));
      case Family::kGeqrf:
        update(kA, matrix(kA, m_, n_));
        return write(kTau, list(kTau, least_));
      case Family::kOrgqr:
        at_most(Role::kN, m_, "`n` is the number of columns of Q, which has no more than it has rows");
        at_most(Role::kK, n_, "`k` is the number of reflectors, which is min(m, n) of the matrix that geqrf was given");
        read(kA, reflectors(m_));
        read(kTau, list(kTau, k_));
        return write(kA, matrix(kA, m_, n_));
      case Family::kOrmqr: {
        const Word order = call_[Role::kSide] == CUBLAS_SIDE_LEFT ? m_ : n_;
        at_most(Role::kK, order, "`m` and `n` are the sizes of `C`, and `k` is the number of reflectors of Q");
        read(kA, reflectors(order));
        read(kTau, list(kTau, k_));
        return update(kB, matrix(kB, m_, n_));
      }
      case Family::kGesv:
        return solve_by_refinement(n_);
      case Family::kGels:
        at_most(Role::kN, m_, "this routine solves no system with more unknowns than equations");
        return solve_by_refinement(m_);
      case Family::kSyev:
        return symmetric_eigenproblem();
      case Family::kGeev:
        return general_eigenproblem();
      case Family::kGesvd:
        return svd_by_qr();
      case Family::kGesvdj:
        return svd_by_iteration();
      case Family::kGesvda:
        require_tall();
        read(kA, matrix(kA, m_, n_));
        write(kResidual, optional_list(kResidual, call_[Role::kBatch]));
        return truncated_svd(wants_vectors, wants_vectors);
      case Family::kGesvdr:
        at_most(Role::kOversampling, least_ - k_, "`k` and `p` together are at most min(m, n)");
        destroy(kA, matrix(kA, m_, n_));
        return truncated_svd(call_[Role::kJobU] == 'S', call_[Role::kJobV] == 'S');
    }
  }

  void keep_only_answers() {
    for (Array& array : call_.arrays) array.read = array.written = {};
    for (const Slot slot : {kWorkSize, kHostWorkSize}) write(slot, check::scalar(element_bytes(slot)));
  }

  Arguments& call_;
  const Word m_, n_, k_, least_;
};

}  // namespace

void describe(Arguments& call) {
  call.flaw.reset();
  for (Array& array : call.arrays) {
    array.read = array.written = {};
    array.destroyed = false;
  }
  Describer(call).run();
}

}  // namespace cuvet::solver
