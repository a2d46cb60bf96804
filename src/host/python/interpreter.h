// The CPython interpreter of this process, if it has one. cuvet links to none, and looks its functions up.
#pragma once

#include <dlfcn.h>

#include <cstdint>

namespace cuvet::host::python {

inline constexpr int kOldestVersion = 10, kNewestVersion = 14;  // of Python 3

// Looks for an interpreter among the global symbols, until one is found. It takes the loader's lock.
void look_for_interpreter();

// The minor version of Python 3; 0 if no interpreter has been found.
int version();
// Whether it has started and is not shutting down.
bool is_running();

// Whether an instruction lies in the interpreter's own program or library. The answer is no until that has been found.
void find_interpreters_code();
bool is_interpreters_code(uintptr_t pc);

// A function of Python's C API, or null.
template <class Function>
Function* function(const char* name) {
  void* const found = dlsym(RTLD_DEFAULT, name);
  if (!found) dlerror();
  return reinterpret_cast<Function*>(found);
}

}  // namespace cuvet::host::python
