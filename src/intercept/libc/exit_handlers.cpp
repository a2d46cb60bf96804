// Keeps the CPU device's compiler alive while the program exits.
//
// It is loaded at the first launch, so its static objects would be destroyed before those of the program, whose
// destructors may still launch kernels. They are never destroyed instead.
//
// NVIDIA's libraries free what they have kept for themselves. That is marked as none of the program's work.
#include <link.h>

#include <cstdint>
#include <memory>
#include <new>
#include <span>
#include <string_view>

#include "intercept/libc/next.h"
#include "intercept/loader/nvidia_code.h"
#include "intercept/root.h"

namespace cuvet::intercept {
namespace {

bool object_holds(const dl_phdr_info& object, uintptr_t address) {
  for (const ElfW(Phdr) & segment : std::span(object.dlpi_phdr, object.dlpi_phnum))
    if (segment.p_type == PT_LOAD && address - (object.dlpi_addr + segment.p_vaddr) < segment.p_memsz) return true;
  return false;
}

// Objects are listed as they were loaded, so an LLVM that the program brought comes before the compiler.
bool belongs_to_compiler(const void* module) {
  struct Search {
    uintptr_t address;
    bool compiler_seen = false, found = false;
  } search{reinterpret_cast<uintptr_t>(module)};
  dl_iterate_phdr(
      [](dl_phdr_info* object, size_t /*size*/, void* data) {
        auto& search = *static_cast<Search*>(data);
        const std::string_view path = object->dlpi_name;
        const bool is_compiler = path.ends_with("/libcuvet-jit.so");
        search.compiler_seen |= is_compiler;
        if (!object_holds(*object, search.address)) return 0;
        search.found = is_compiler || (search.compiler_seen && path.find("/libLLVM") != std::string_view::npos);
        return 1;
      },
      &search);
  return search.found;
}

struct LibraryDestructor {
  void (*destroy)(void*);
  void* object;
};

void run_library_destructor(void* data) {
  const OwnCode own;
  const std::unique_ptr<LibraryDestructor> destructor(static_cast<LibraryDestructor*>(data));
  destructor->destroy(destructor->object);
}

}  // namespace

CUVET_EXPORT int __cxa_atexit(void (*destroy)(void*), void* object, void* module) noexcept {
  if (module && belongs_to_compiler(module)) return 0;
  if (const NvidiaModule* owner = nvidia_module_at(module); owner && owner->role == NvidiaModule::Role::kLibrary) {
    if (auto* const destructor = new (std::nothrow) LibraryDestructor{destroy, object}) {
      destroy = run_library_destructor;
      object = destructor;
    }
  }
  return next<decltype(__cxa_atexit), "__cxa_atexit">()(destroy, object, module);
}

}  // namespace cuvet::intercept
