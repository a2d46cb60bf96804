// The Fortran binding of cuBLAS, with the interface of NVIDIA's fortran.c.
//
// Its entry points are generated from the legacy API's prototypes. Fortran passes everything by reference, so each
// hands its references to `enter`, which exists in two forms: one takes device pointers, one takes host arrays.
#pragma once

#include <array>

#include "blas/routine.h"

namespace cuvet::fortran {

// `function` is the routine in cuBLAS. The place for a function's result comes last. Returns the status.
int enter(const blas::Routine& routine, void* function, void* const* references);

using Words = std::array<blas::Word, blas::kMaxParameters>;

// Loads the integers and letters. Arrays and scalars stay the addresses that Fortran passed.
Words load_words(const blas::Routine& routine, void* const* references);

// Whether the routine takes device memory for this parameter.
bool is_on_device(const blas::Routine& routine, const blas::Parameter& parameter);

// Makes the call, and keeps its status for cublas_get_error.
cublasStatus_t call(const blas::Routine& routine, void* function, const Words& words);
cublasStatus_t keep_status(cublasStatus_t status);

// The form in which a device pointer is held in 8 bytes of any type.
cublasStatus_t call_with_device_pointers(const blas::Routine& routine, void* function, void* const* references);

}  // namespace cuvet::fortran
