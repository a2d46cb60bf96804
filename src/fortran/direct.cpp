// The form of the binding whose routines take device pointers.
#include "fortran/binding.h"

int cuvet::fortran::enter(const blas::Routine& routine, void* function, void* const* references) {
  return call_with_device_pointers(routine, function, references);
}
