// What each family of routines reads and writes. A routine's precision, batching and API make no difference here.
//
// What is a flaw follows cuBLAS on a GPU where that checks less than it documents: gemv, for one, takes
// CUBLAS_OP_CONJG, an `incx` of 0 and negative sizes.
#include <algorithm>
#include <string_view>

#include "blas/shapes.h"

namespace cuvet::blas {
namespace {

using enum Slot;
using enum Family;

void describe_transfer(Arguments& call) {
  Shapes shapes(call);
  const bool vectors = call.family() == kSetVector || call.family() == kGetVector;
  for (const Slot slot : {vectors ? kX : kA, vectors ? kY : kB})
    if (call[slot].ld < 1) call.reject({Flaw::Kind::kTooSmall, call[slot].ld_name, call[slot].ld, 1});
  if (call.element_bytes < 1) call.reject({Flaw::Kind::kTooSmall, "elemSize", call.element_bytes, 1});
  Array& from = vectors ? shapes.any_vector(kX, kRead, call.n) : shapes.matrix(kA, kRead, call.m, call.n);
  Array& to = vectors ? shapes.any_vector(kY, kWritten, call.n) : shapes.matrix(kB, kWritten, call.m, call.n);
  (call.family() == kSetVector || call.family() == kSetMatrix ? from : to).place = Place::kHost;
}

// Routines with one vector take it for empty unless its increment is positive.
void describe_one_vector(Arguments& call) {
  Shapes shapes(call);
  if (call[kX].ld <= 0) call.n = 0;
  shapes.any_vector(kX, call.family() == kScal ? kUpdatedTimesAlpha : kRead, call.n);
}

void describe_two_vectors(Arguments& call, How x, How y) {
  Shapes shapes(call);
  shapes.any_vector(kX, x, call.n);
  shapes.any_vector(kY, y, call.n).in_place_with = call[kX].name;
}

void describe_rotation(Arguments& call) {
  Shapes shapes(call);
  constexpr Word kParamLength = 5;
  if (call.family() == kRotg) {
    shapes.scalar(kA, kUpdated);
    shapes.scalar(kB, is_complex(call[kB].type) ? kRead : kUpdated);
    shapes.scalar(kAlpha, kWritten);
    shapes.scalar(kBeta, kWritten);
  } else if (call.family() == kRotmg) {
    for (const Slot slot : {kA, kB, kX}) shapes.scalar(slot, kUpdated);
    shapes.scalar(kY, kRead);
    shapes.scalar(kAlpha, kWritten, kParamLength);
  } else {
    describe_two_vectors(call, kUpdated, kUpdated);
    if (call.family() == kRotm) shapes.scalar(kAlpha, kRead, kParamLength);
  }
}

// The square matrix of a level 2 routine, in the family's storage format.
void describe_square(Arguments& call, How how) {
  Shapes shapes(call);
  const Family family = call.family();
  if (family == kSbmv || family == kTbmv || family == kTbsv) {
    shapes.triangular_band(kA, how);
  } else if (call[kA].ld_name) {
    shapes.triangle(kA, how, call.n);
  } else {
    shapes.packed(kA, how);
  }
}

void describe_matrix_vector(Arguments& call) {
  Shapes shapes(call);
  if (call.family() == kGemv) {
    shapes.matrix(kA, kReadTimesAlpha, call.m, call.n);
  } else if (call.family() == kGbmv) {
    shapes.general_band(kA, kReadTimesAlpha);
  } else {
    call.m = call.n;
    describe_square(call, kReadTimesAlpha);
  }
  const bool plain = call.transa == CUBLAS_OP_N || call.transa == CUBLAS_OP_CONJG;
  const Word x_length = plain ? call.n : call.m;
  call.family() == kGemv ? shapes.any_vector(kX, kReadTimesAlpha, x_length)
                         : shapes.vector(kX, kReadTimesAlpha, x_length);
  shapes.vector(kY, kUpdatedTimesBeta, plain ? call.m : call.n);
}

void describe_rank_update(Arguments& call) {
  Shapes shapes(call);
  shapes.vector(kX, kReadTimesAlpha, call.family() == kGer ? call.m : call.n);
  if (call[kY].name) shapes.vector(kY, kReadTimesAlpha, call.n);
  if (call.family() == kGer) {
    shapes.matrix(kA, kUpdated, call.m, call.n);
  } else {
    describe_square(call, kUpdated);
  }
}

void describe_gemm(Arguments& call) {
  Shapes shapes(call);
  shapes.operand(kA, kReadTimesAlpha, call.transa, call.m, call.k);
  shapes.operand(kB, kReadTimesAlpha, call.transb, call.k, call.n);
  shapes.matrix(kC, kUpdatedTimesBeta, call.m, call.n);
  if (call[kC].type == CUDA_R_32I && (call[kA].ld % 4 != 0 || call[kB].ld % 4 != 0))
    call.reject({.kind = Flaw::Kind::kOther,
                 .parameter = "for 8-bit integers, `lda` and `ldb` must be multiples of 4",
                 .status = CUBLAS_STATUS_NOT_SUPPORTED});
}

void describe_rank_k_update(Arguments& call) {
  Shapes shapes(call);
  // Unlike the reference BLAS, cuBLAS takes either transposition for the one that the routine has.
  if (call.transa != CUBLAS_OP_N) call.transa = call.routine->conjugate ? CUBLAS_OP_C : CUBLAS_OP_T;
  shapes.operand(kA, kReadTimesAlpha, call.transa, call.n, call.k);
  if (call[kB].name) shapes.operand(kB, kReadTimesAlpha, call.transa, call.n, call.k);
  shapes.triangle(kC, kUpdatedTimesBeta, call.n);
}

// symm, trsm and trmm; the legacy trmm, like trsm, works in place.
void describe_sided(Arguments& call) {
  Shapes shapes(call);
  shapes.triangle(kA, kReadTimesAlpha, call.side == CUBLAS_SIDE_LEFT ? call.m : call.n);
  shapes.matrix(kB, call[kC].name ? kReadTimesAlpha : kUpdatedTimesAlpha, call.m, call.n);
  if (call.family() == kSymm) {
    shapes.matrix(kC, kUpdatedTimesBeta, call.m, call.n);
  } else if (call[kC].name) {
    shapes.matrix(kC, kWritten, call.m, call.n).in_place_with = call[kB].name;
  }
}

void describe_geam(Arguments& call) {
  Shapes shapes(call);
  shapes.operand(kA, kReadTimesAlpha, call.transa, call.m, call.n);
  shapes.operand(kB, kReadTimesBeta, call.transb, call.m, call.n);
  shapes.matrix(kC, kWritten, call.m, call.n).in_place_with = "*";
  for (const auto& [slot, operation] : {std::pair{kA, call.transa}, {kB, call.transb}})
    if (call[kC].used() && call[slot].pointer == call[kC].pointer &&
        (operation != CUBLAS_OP_N || call[slot].ld != call[kC].ld))
      call.reject({Flaw::Kind::kOther, "an input that is also `C` must not be transposed, and must have C's `ldc`"});
}

void describe_dgmm(Arguments& call) {
  Shapes shapes(call);
  shapes.matrix(kA, kRead, call.m, call.n);
  shapes.any_vector(kX, kRead, call.side == CUBLAS_SIDE_LEFT ? call.m : call.n);
  shapes.matrix(kC, kWritten, call.m, call.n).in_place_with = call[kA].name;
}

void describe_repacking(Arguments& call) {
  Shapes shapes(call);
  shapes.triangle(kA, call.family() == kTpttr ? kWritten : kRead, call.n);
  shapes.packed(kB, call.family() == kTpttr ? kRead : kWritten);
}

// The `info` of getrs, geqrf and gels: one integer on the host, about the arguments.
void describe_host_info(Arguments& call) {
  Array& info = Shapes(call).scalar(kResult, kWritten);
  info.place = Place::kHost;
  info.indices = true;
}

void describe_inverse(Arguments& call) {
  Shapes shapes(call);
  constexpr Word kLargestMatinv = 32;
  if (call.family() == kMatinv && call.n > kLargestMatinv)
    call.reject({Flaw::Kind::kTooLarge, "n", call.n, kLargestMatinv});
  shapes.matrix(kA, kRead, call.n, call.n);
  if (call.family() == kGetri) shapes.indices(kX, kRead, call.n);
  shapes.matrix(kC, kWritten, call.n, call.n);
  shapes.indices(kResult, kWritten, 1);
}

void describe_getrf(Arguments& call) {
  Shapes shapes(call);
  shapes.matrix(kA, kUpdated, call.n, call.n);
  shapes.indices(kX, kWritten, call.n);
  shapes.indices(kResult, kWritten, 1);
}

void describe_getrs(Arguments& call) {
  Shapes shapes(call);
  shapes.matrix(kA, kRead, call.n, call.n);
  shapes.indices(kX, kRead, call.n);
  shapes.matrix(kB, kUpdated, call.n, call.k);
  describe_host_info(call);
  if (call.batch == 0) call.reject({Flaw::Kind::kTooSmall, "batchSize", 0, 1});
  if (call.k == 0) touch_nothing(call);
}

void describe_qr(Arguments& call) {
  Shapes shapes(call);
  shapes.matrix(kA, kUpdated, call.m, call.n);
  describe_host_info(call);
  if (call.family() == kGeqrf) {
    shapes.any_vector(kX, kWritten, std::min(call.m, call.n));
    return;
  }
  shapes.matrix(kC, kUpdated, call.m, call.k);
  shapes.indices(kY, kWritten, 1);
  if ((call.m < call.n && call.m > 0) || call.transa != CUBLAS_OP_N)
    call.reject({.kind = Flaw::Kind::kOther,
                 .parameter = "it solves only systems with m >= n that are not transposed",
                 .status = CUBLAS_STATUS_NOT_SUPPORTED});
}

// Some routines return from an empty call before they check everything.
bool overlooks_when_empty(Family family, const Flaw& flaw) {
  const bool skips_ld = family == kSymv || family == kGetrf || family == kGetri || family == kMatinv;
  return family == kGemv || (skips_ld && flaw.kind == Flaw::Kind::kLeadingDimension);
}

// Some routines leave a flaw for a later step to find, which gives another status.
void settle_status(const Arguments& call, Flaw& flaw) {
  const std::string_view parameter = flaw.parameter;
  if (call.is_transfer() && (flaw.kind == Flaw::Kind::kLeadingDimension || parameter == "n"))
    flaw.status = CUBLAS_STATUS_MAPPING_ERROR;
  if (parameter.starts_with("batch") && (call.family() == kGetrs || call.family() == kGemv || call.compute_type))
    flaw.status = CUBLAS_STATUS_EXECUTION_FAILED;
  if (call.family() == kGels && parameter == "trans") flaw.status = CUBLAS_STATUS_NOT_SUPPORTED;
}

void describe_arrays(Arguments& call) {
  // clang-format off
  switch (call.family()) {
    case kSetVector: case kGetVector: case kSetMatrix: case kGetMatrix: return describe_transfer(call);
    case kAmax: case kAmin: case kAsum: case kNrm2: case kScal: return describe_one_vector(call);
    case kDot: return describe_two_vectors(call, kRead, kRead);
    case kAxpy: return describe_two_vectors(call, kReadTimesAlpha, kUpdated);
    case kCopy: return describe_two_vectors(call, kRead, kWritten);
    case kSwap: return describe_two_vectors(call, kUpdated, kUpdated);
    case kRot: case kRotg: case kRotm: case kRotmg: return describe_rotation(call);
    case kGemv: case kGbmv: case kSymv: case kSbmv: case kSpmv: return describe_matrix_vector(call);
    case kTrmv: case kTbmv: case kTpmv: case kTrsv: case kTbsv: case kTpsv:
      describe_square(call, kRead);
      Shapes(call).vector(kX, kUpdated, call.n);
      return;
    case kGer: case kSyr: case kSpr: case kSyr2: case kSpr2: return describe_rank_update(call);
    case kGemm: return describe_gemm(call);
    case kSyrk: case kSyr2k: case kSyrkx: return describe_rank_k_update(call);
    case kSymm: case kTrsm: case kTrmm: return describe_sided(call);
    case kGeam: return describe_geam(call);
    case kDgmm: return describe_dgmm(call);
    case kTpttr: case kTrttp: return describe_repacking(call);
    case kGetrf: return describe_getrf(call);
    case kGetri: case kMatinv: return describe_inverse(call);
    case kGetrs: return describe_getrs(call);
    case kGeqrf: case kGels: return describe_qr(call);
    case kLtMatmul: case kLtTransform: return;  // described from their descriptors, in lt.cpp
  }
  // clang-format on
}

}  // namespace

void describe(Arguments& call) {
  Shapes shapes(call);
  for (const Slot slot : {kAlpha, kBeta})
    if (call[slot].name) shapes.scalar(slot, kRead);
  if (call[kResult].name) shapes.scalar(kResult, kWritten).indices = call.family() == kAmax || call.family() == kAmin;
  describe_arrays(call);
  if (!types_are_supported(call)) call.reject({.kind = Flaw::Kind::kTypes, .status = CUBLAS_STATUS_NOT_SUPPORTED});
  const bool empty = call.m == 0 || call.n == 0;
  if (empty || call.batch == 0) touch_nothing(call);
  if (empty && call.flaw && overlooks_when_empty(call.family(), *call.flaw)) call.flaw.reset();
  for (const Array& array : call.arrays)
    if (array.used() && array.place != Place::kDevice && !array.pointer && !call.is_transfer())
      call.reject({Flaw::Kind::kNull, array.name});
  if (call.flaw) settle_status(call, *call.flaw);
}

}  // namespace cuvet::blas
