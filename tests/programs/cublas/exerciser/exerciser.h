// Calls any cuBLAS routine by the roles of its parameters, on numbers that every precision holds exactly.
#pragma once

#include <cuda_runtime_api.h>

#include <string>
#include <vector>

#include "blas/arguments.h"
#include "numbers.h"

namespace cuvet::exerciser {

using blas::Role;
using blas::Routine;
using blas::Slot;
using blas::Word;

// The arguments of one call. Modes are given as enumerators, also to a legacy routine.
class Words {
 public:
  Words(const Routine& routine, cublasHandle_t handle);

  void set(size_t index, Word value);
  // Every parameter of this role; or only that of one slot.
  void set(Role role, Word value);
  void set(Role role, Slot slot, Word value);
  void set_pointer(Slot slot, const void* pointer);
  // Gives the types of an Ex routine one value.
  void set_types(cudaDataType type);

  blas::Arguments describe() const;
  int call() const;

  const Routine& routine;

 private:
  using Groups = std::array<std::array<Word, 2>, blas::kMaxParameters>;
  std::array<Word, blas::kMaxParameters> with_groups(Groups& groups) const;

  std::array<Word, blas::kMaxParameters> words_{};
};

// Each prints lines that start with the name of a function.
void print_routine_outcomes(cublasHandle_t handle, const Routine& routine);
void print_type_outcomes(cublasHandle_t handle, const Routine& routine);
void print_helper_outcomes();
void print_lt_outcomes();
// Returns the number of failures.
int test_footprints(cublasHandle_t handle, unsigned seed);

}  // namespace cuvet::exerciser
