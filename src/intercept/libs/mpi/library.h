// The program's MPI, whichever it is. Implementations differ in their types, but each parameter is one machine word,
// so no header is needed.
#pragma once

#include <cstddef>
#include <cstdint>

#include "intercept/entry.h"

namespace cuvet::intercept::mpi {

using Word = uintptr_t;

// Whether the thread is in one of the routines that cuvet follows.
[[gnu::tls_model("initial-exec")]] inline constinit thread_local bool is_inside = false;

// Null if the MPI has no such function, or none is loaded.
void* find_function(const char* name);
// The same, but a missing function ends the run.
void* require_function(const char* name);

// Calls one of MPI's functions for cuvet's own purposes, past any profiler, and tells whether it succeeded.
template <Name kName, class... Arguments>
bool ask(Arguments... arguments) {
  static void* const function = find_function(kName.text);
  return function && reinterpret_cast<int (*)(Arguments...)>(function)(arguments...) == 0;
}

// The constants that the standard leaves open.
struct Constants {
  Word in_place;
  int null_process;
  size_t handle_bytes;
};
const Constants& constants();

inline constexpr int kErrorOfBuffer = 1;  // MPI_ERR_BUFFER, in all of them

// The handle at this place in an array of them.
Word handle_at(Word array, int index = 0);

// Whether cuvet makes the MPI take device pointers, as --cuda-aware-mpi asks of the CPU device.
bool is_made_cuda_aware();
bool takes_device_memory();

}  // namespace cuvet::intercept::mpi
