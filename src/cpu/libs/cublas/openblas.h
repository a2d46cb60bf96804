// The routines of OpenBLAS that cuBLAS is made of.
#pragma once

#include "blas/arguments.h"
#include "cpu/libs/cublas/precisions.h"

namespace cuvet::cpu::openblas {

// R conjugates without transposing.
inline char operation_letter(int operation) { return "NTCR"[operation]; }
inline char uplo_letter(const blas::Arguments& call) { return call.uplo == CUBLAS_FILL_MODE_UPPER ? 'U' : 'L'; }
inline char side_letter(const blas::Arguments& call) { return "LR"[call.side]; }
inline char diag_letter(const blas::Arguments& call) { return "NU"[call.diag]; }

CUVET_ROUTINE(kAmax, isamax, idamax, icamax, izamax);
CUVET_ROUTINE(kAmin, isamin, idamin, icamin, izamin);
CUVET_ROUTINE(kAsum, sasum, dasum, scasum, dzasum);
CUVET_ROUTINE(kNrm2, snrm2, dnrm2, scnrm2, dznrm2);
CUVET_HERMITIAN(kDot, dot, dotu);
CUVET_HERMITIAN(kDotc, dot, dotc);
CUVET_UNIFORM(kAxpy, axpy);
CUVET_UNIFORM(kRotg, rotg);
CUVET_ROUTINE(kRotm, srotm, drotm, srotm, drotm);
CUVET_ROUTINE(kRotmg, srotmg, drotmg, srotmg, drotmg);

CUVET_UNIFORM(kGemv, gemv);
CUVET_UNIFORM(kGbmv, gbmv);
CUVET_UNIFORM(kSymv, symv);
CUVET_HERMITIAN(kHemv, symv, hemv);
CUVET_HERMITIAN(kHbmv, sbmv, hbmv);
CUVET_HERMITIAN(kHpmv, spmv, hpmv);
CUVET_UNIFORM(kTrmv, trmv);
CUVET_UNIFORM(kTbmv, tbmv);
CUVET_UNIFORM(kTpmv, tpmv);
CUVET_UNIFORM(kTrsv, trsv);
CUVET_UNIFORM(kTbsv, tbsv);
CUVET_UNIFORM(kTpsv, tpsv);
CUVET_HERMITIAN(kGer, ger, geru);
CUVET_HERMITIAN(kGerc, ger, gerc);
CUVET_UNIFORM(kSyr, syr);
CUVET_HERMITIAN(kHer, syr, her);
CUVET_HERMITIAN(kHpr, spr, hpr);
CUVET_HERMITIAN(kHer2, syr2, her2);
CUVET_HERMITIAN(kHpr2, spr2, hpr2);

CUVET_UNIFORM(kGemm, gemm);
CUVET_UNIFORM(kSyrk, syrk);
CUVET_HERMITIAN(kHerk, syrk, herk);
CUVET_UNIFORM(kSyr2k, syr2k);
CUVET_HERMITIAN(kHer2k, syr2k, her2k);
CUVET_UNIFORM(kSymm, symm);
CUVET_HERMITIAN(kHemm, symm, hemm);
CUVET_UNIFORM(kTrsm, trsm);
CUVET_UNIFORM(kTrmm, trmm);

CUVET_UNIFORM(kGetrf, getrf);
CUVET_UNIFORM(kGetrs, getrs);
CUVET_UNIFORM(kGeqr2, geqr2);
CUVET_HERMITIAN(kUnm2r, orm2r, unm2r);

}  // namespace cuvet::cpu::openblas
