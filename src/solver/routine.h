// cuSOLVER's dense routines, as data.
//
// As for cuBLAS, generate.py turns each prototype of the toolkit's header into a row of kRoutines and an entry point
// that packs its arguments into words. One description then serves a family in every precision, in its X and batched
// forms, and its size queries.
#pragma once

#include <cusolver_common.h>

#include <array>
#include <cstdint>
#include <span>

namespace cuvet::solver {

// An integer, an enumerator, an address, or the bits of a double.
using Word = int64_t;
using Words = std::array<Word, 28>;

// kSyev has every symmetric or Hermitian eigensolver: its parameters tell the generalized and the partial ones.
// kGesvdj has gesvdp too.
// clang-format off
enum class Family : uint8_t {
  kPotrf, kPotrs, kPotri, kTrtri, kLauum, kGetrf, kGetrs, kSytrf, kSytrs, kGeqrf, kOrgqr, kOrmqr, kGesv, kGels,
  kSyev, kGeev, kGesvd, kGesvdj, kGesvda, kGesvdr,
};

enum class Role : uint8_t {
  kHandle, kParams, kSyevjInfo, kGesvdjInfo, kIrsParams, kIrsInfos,
  kUplo, kTrans, kSide, kDiag, kJobz, kJobU, kJobV, kRange, kProblem, kEconomy,
  kM, kN, kK, kNrhs, kOversampling, kIterations, kBatch, kIl, kIu, kVl, kVu, kComputeType,
  // These describe the array in the parameter's slot.
  kPointer, kTable, kLd, kStride, kType, kSize,
};
inline constexpr int kScalarRoles = static_cast<int>(Role::kPointer);

// Where a call keeps each of its arrays. Those with other names borrow a slot: see SLOTS in generate.py.
enum class Slot : uint8_t {
  kA, kB, kX, kPivots, kTau, kValues, kU, kV, kRwork, kInfo, kWork,
  // These are on the host. The last two are the answers of a size query.
  kHostWork, kCount, kResidual, kVl, kVu, kWorkSize, kHostWorkSize,
};
// clang-format on
inline constexpr int kSlots = static_cast<int>(Slot::kHostWorkSize) + 1;

struct Parameter {
  char name[28];
  Role role;
  Slot slot;
  uint8_t type;  // a cudaDataType: of an array's elements
};

struct Routine {
  char symbol[48];
  Family family;
  uint8_t type;           // a cudaDataType: the precision in its name, if there is one
  bool is_query = false;  // it is the _bufferSize of another
  const Routine* query = nullptr;
  std::span<const Parameter> parameters;
  // Calls `function`, which has this routine's prototype.
  cusolverStatus_t (*invoke)(void* function, const Words& words) = nullptr;
};

extern const Routine kRoutines[];
std::span<const Routine> routines();

// For a routine that takes only integers and pointers. As in blas/invoke.h, each has a register or a stack slot of its
// own, and the function ignores those beyond its last.
cusolverStatus_t invoke_words(void* function, const Words& words);

// What the generated entry points call. Each library that exports them defines it.
cusolverStatus_t enter(const Routine& routine, const Words& words);

}  // namespace cuvet::solver
