// The routines of LAPACK that cuSOLVER is made of, and the memory that they work in.
#pragma once

#include <algorithm>
#include <climits>
#include <memory>

#include "cpu/libs/cublas/precisions.h"
#include "solver/arguments.h"

namespace cuvet::cpu::lapack {

using solver::Word;

CUVET_UNIFORM(kPotrf, potrf);
CUVET_UNIFORM(kPotrs, potrs);
CUVET_UNIFORM(kPotri, potri);
CUVET_UNIFORM(kTrtri, trtri);
CUVET_UNIFORM(kLauum, lauum);
CUVET_UNIFORM(kGetrf, getrf);
CUVET_UNIFORM(kGetrs, getrs);
CUVET_UNIFORM(kSytrf, sytrf);
CUVET_UNIFORM(kSytrs, sytrs);
CUVET_UNIFORM(kGeqrf, geqrf);
CUVET_HERMITIAN(kOrgqr, orgqr, ungqr);
CUVET_HERMITIAN(kOrmqr, ormqr, unmqr);
CUVET_UNIFORM(kGels, gels);
CUVET_HERMITIAN(kSyevd, syevd, heevd);
CUVET_HERMITIAN(kSygvd, sygvd, hegvd);
CUVET_UNIFORM(kGeev, geev);
CUVET_UNIFORM(kGesvd, gesvd);
CUVET_UNIFORM(kGesdd, gesdd);
CUVET_UNIFORM(kLacpy, lacpy);
CUVET_HERMITIAN(kGer, ger, geru);
CUVET_UNIFORM(kSyr, syr);

inline char uplo_letter(const solver::Arguments& call) {
  return call[solver::Role::kUplo] == CUBLAS_FILL_MODE_UPPER ? 'U' : 'L';
}

// A matrix of zeros in the host's memory.
struct Matrix {
  Matrix(cudaDataType type, Word rows, Word columns = 1)
      : ld(std::max<Word>(rows, 1)),
        bytes(std::make_unique<char[]>(ld * std::max<Word>(columns, 1) * blas::size_of(type))),
        pointer(bytes.get()) {}

  Word ld;
  std::unique_ptr<char[]> bytes;
  void* pointer;
};

// `part` is 'L' for the lower triangle, or 'A' for all.
template <class From, class To>
void copy(cudaDataType type, Word rows, Word columns, const From& from, const To& to, char part = 'A') {
  openblas::call(kLacpy[type], {part, rows, columns, from, from.ld, to, to.ld});
}

inline double real_at(cudaDataType type, const void* numbers, Word index = 0) {
  return blas::real_part(type) == CUDA_R_32F ? static_cast<const float*>(numbers)[index]
                                             : static_cast<const double*>(numbers)[index];
}

// An array that LAPACK is first asked the size of, which it puts in the first element.
class Workspace {
 public:
  explicit Workspace(cudaDataType type) : type_(type), numbers_(type, 1), pointer(numbers_.pointer) {}

  void allocate() {
    // A float may have been rounded down.
    const double wanted = type_ == CUDA_R_32I ? *static_cast<int*>(pointer) : real_at(type_, pointer) * 1.001 + 1;
    size = static_cast<Word>(std::min<double>(wanted, INT_MAX));
    numbers_ = Matrix(type_, size);
    pointer = numbers_.pointer;
  }

 private:
  cudaDataType type_;
  Matrix numbers_;

 public:
  void* pointer;
  Word size = -1;
};

// Runs `routine` twice: for the sizes of the workspaces, and then in earnest.
template <class Routine, class... Workspaces>
void with_sizes_asked(Routine routine, Workspaces&... workspaces) {
  routine();
  (workspaces.allocate(), ...);
  routine();
}

}  // namespace cuvet::cpu::lapack
