// The arithmetic of one member of a batch, whose pointers are ones that the host can use. Each returns its `info`.
#pragma once

#include "solver/arguments.h"

namespace cuvet::cpu {

// The families up to gels.
int factor_or_solve_dense(const solver::Arguments& call);
// Eigenvalues and singular values.
int decompose_dense(const solver::Arguments& call);

}  // namespace cuvet::cpu
