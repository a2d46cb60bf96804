// cuBLAS's routines, as data.
//
// Some 700 functions differ only in precision, index width, batching and calling convention. generate.py reads their
// prototypes from the toolkit's headers and turns each into a row of kRoutines, which gives its family and the role
// of each parameter, and into an entry point that packs its arguments into words and calls `enter`. From there on the
// element type is a run-time value, and one description and one implementation serve a whole family.
#pragma once

#include <cublas.h>

#include <cstdint>
#include <span>

#include "blas/types.h"

namespace cuvet::blas {

// An integer, an enumerator or an address. A scalar that is passed or returned by value is given by its address.
using Word = int64_t;
inline constexpr int kMaxParameters = 24;

// A Hermitian or conjugating routine belongs to the family of its plain counterpart.
// clang-format off
enum class Family : uint8_t {
  kSetVector, kGetVector, kSetMatrix, kGetMatrix,
  kAmax, kAmin, kAsum, kNrm2, kDot, kScal, kAxpy, kCopy, kSwap, kRot, kRotg, kRotm, kRotmg,
  kGemv, kGbmv, kSymv, kSbmv, kSpmv, kTrmv, kTbmv, kTpmv, kTrsv, kTbsv, kTpsv, kGer, kSyr, kSpr, kSyr2, kSpr2,
  kGemm, kSyrk, kSyr2k, kSyrkx, kSymm, kTrsm, kTrmm,
  kGeam, kDgmm, kTpttr, kTrttp, kGetrf, kGetri, kGetrs, kMatinv, kGeqrf, kGels,
  kLtMatmul, kLtTransform,
};

enum class Role : uint8_t {
  kHandle, kStream, kTransA, kTransB, kUplo, kSide, kDiag,
  kM, kN, kK, kKl, kKu, kBatch, kGroups, kElementSize, kExecutionType, kComputeType, kAlgorithm,
  // These describe the array in the parameter's slot. An increment is a vector's leading dimension.
  kPointer, kTable, kValue, kLd, kStride, kType,
};
// clang-format on

// Where a call keeps each of its arrays and scalars. Those with other names borrow a slot: see SLOTS in generate.py.
enum class Slot : uint8_t { kA, kB, kC, kD, kX, kY, kAlpha, kBeta, kResult };
inline constexpr int kSlots = 9;

struct Parameter {
  char name[16];
  Role role;
  Slot slot;
  uint8_t type;            // a cudaDataType: of the elements, or of an integer itself
  bool per_group = false;  // a grouped call passes a host array of these
};

struct Routine {
  char symbol[40];
  char name[40];  // as programs spell it
  Family family;
  bool conjugate = false;
  bool legacy = false;       // no handle, letters for modes, scalars and results by value
  bool mixes_types = false;  // its arguments name the types, as in cublasGemmEx
  std::span<const Parameter> parameters;
  // Calls `function`, which has this routine's prototype. A legacy routine has no status to return.
  cublasStatus_t (*invoke)(void* function, const Word* words) = nullptr;
};

extern const Routine kRoutines[];
std::span<const Routine> routines();

// What the generated entry points call. Each library that exports them defines it.
cublasStatus_t enter(const Routine& routine, const Word* words);

}  // namespace cuvet::blas
