// One call of any routine: its arguments by role, the memory that it touches, and what is wrong with it.
//
// The checker and the CPU device both work from this, so they cannot disagree about a footprint.
#pragma once

#include <cusolverDn.h>

#include <array>
#include <optional>
#include <string_view>

#include "blas/types.h"
#include "check/operands/footprint.h"
#include "solver/routine.h"

namespace cuvet::solver {

struct Array {
  const char* name = nullptr;  // null: the routine has no such parameter
  const char* ld_name = nullptr;
  const char* size_name = nullptr;
  void* pointer = nullptr;
  cudaDataType type = blas::kNoType;
  Word ld = 0;
  Word stride = 0;     // from one member of a batch to the next, in elements
  Word size = 0;       // of a workspace, in elements
  bool table = false;  // `pointer` is a device array with a pointer for each member of the batch

  // The rest is set by `describe`. The footprints are of one member of the batch.
  check::Footprint read, written;
  bool destroyed = false;  // what is written is of no use to the program

  bool used() const { return !read.empty() || !written.empty(); }
};

// Why cuSOLVER refuses a call.
struct Flaw {
  enum class Kind : uint8_t { kMode, kTooSmall, kTooLarge, kLeadingDimension, kTypes };
  Kind kind;
  const char* parameter = "";
  Word value = 0;
  Word limit = 0;
  const char* advice = "";  // for a mode, the values that it may have
  Slot slot = Slot::kA;     // whose leading dimension
  cusolverStatus_t status = CUSOLVER_STATUS_INVALID_VALUE;
};

struct Arguments {
  const Routine* routine = nullptr;
  std::array<Word, kScalarRoles> scalars{};
  std::array<Array, kSlots> arrays;
  std::optional<Flaw> flaw;  // the first

  Word& operator[](Role role) { return scalars[static_cast<int>(role)]; }
  Word operator[](Role role) const { return scalars[static_cast<int>(role)]; }
  Array& operator[](Slot slot) { return arrays[static_cast<int>(slot)]; }
  const Array& operator[](Slot slot) const { return arrays[static_cast<int>(slot)]; }

  Family family() const { return routine->family; }
  cudaDataType type() const { return (*this)[Slot::kA].type; }
  // The parameter with this role, or null.
  const char* name_of(Role role) const;
  bool has(Role role) const { return name_of(role) != nullptr; }
  // The handle or descriptor with this role.
  template <class Object = void>
  Object* object(Role role) const {
    return reinterpret_cast<Object*>((*this)[role]);
  }
};

inline bool is_on_host(Slot slot) { return slot >= Slot::kHostWork; }

// Such a call returns when its work is done.
inline bool has_host_result(const Arguments& call) { return call[Slot::kCount].used() || call[Slot::kResidual].used(); }

// As `info` numbers a parameter, which is mostly from 1 after the handle. 0 if there is none of that name.
int position_of(const Arguments& call, std::string_view name);

// Sorts a call's words by role. Reads no memory.
Arguments decode(const Routine& routine, const Words& words);
// The words with which `routine` takes the same arguments; it may be the size query of the call's own routine.
Words encode(const Routine& routine, const Arguments& call);

// The IRSX routines take their precision from a descriptor.
void set_precision(Arguments& call, cusolverPrecType_t precision);

// Fills in each array's footprints, and the flaw. A workspace is as large as the call says.
void describe(Arguments& call);

}  // namespace cuvet::solver
