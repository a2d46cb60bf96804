// Tells the calls that NVIDIA's own libraries make on a GPU from the program's, by their return address.
//
// A library probes with calls that fail, keeps memory until exit, and passes arguments that the documentation does not
// allow. So its calls are recorded and never judged.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "api/function.h"
#include "report/unchecked.h"

namespace cuvet::intercept {

struct NvidiaModule {
  enum class Role : uint8_t {
    kTool,     // gets the driver's own functions: a compiler, a profiler, the driver itself, or cuvet
    kRuntime,  // the shared runtime, which makes calls of its own when a thread or the process ends
    kLibrary,  // does all its work through the driver's functions
    kMpi,      // the same, and what it does within the routines that cuvet follows is known from their arguments
    kOpaque,   // may also write device memory in another way, as a network card or a video decoder does
  };

  Role role = Role::kTool;
  std::string title;  // for reports
  uintptr_t begin = 0, end = 0;
  bool passes_its_pointers = false;  // to its kernels, in their arguments or in tables that it uploads
  mutable std::atomic<report::UncheckedCount*> calls = nullptr;
};

// Nothing for a module of the program's.
std::optional<NvidiaModule::Role> role_of_module(std::string_view file_name, std::string_view soname);
// "cuFFT", or else the file's name.
std::string title_of_module(std::string_view file_name);
// Whether that holds for the library in this file.
bool passes_pointers_to_kernels(std::string_view file_name);
// Replaces the list. The modules are never freed.
void set_nvidia_modules(std::vector<const NvidiaModule*> modules);

// These take no lock. On the CPU device no module is NVIDIA's.
const NvidiaModule* nvidia_module_at(const void* address);
bool is_own_code(const void* address);

// Whether a library's call of this function can matter to the program's memory, or to the order of its work.
bool concerns_program(const api::Function& function);

// If a library is making this call, records what it may do and returns true. `function` is null if it is not known.
bool record_if_made_by_library(const api::Function* function, const void* caller);
void note_driver_lookup(const NvidiaModule& asker);

}  // namespace cuvet::intercept
