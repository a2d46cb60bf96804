// The definition that a hook of libc hides.
#pragma once

#include <dlfcn.h>

#include <atomic>

#include "intercept/entry.h"

#define CUVET_NEXT(name) ::cuvet::intercept::next<decltype(::name), #name>()

namespace cuvet::intercept {

// Null if there is none, as for a function that this C library is too old or too new to export.
template <class Function, Name kName>
Function* next();

// dlsym takes the loader's lock, which a thread may hold while it waits for the one that first needs a function. So
// each is also looked up when this library is loaded.
template <class Function, Name kName>
inline const bool kLookedUpEarly = next<Function, kName>() != nullptr;

template <class Function, Name kName>
Function* next() {
  static_cast<void>(&kLookedUpEarly<Function, kName>);
  static constinit std::atomic<void*> cached{nullptr};
  void* function = cached.load(std::memory_order_relaxed);
  if (!function) {
    function = dlsym(RTLD_NEXT, kName.text);
    if (!function) {
      dlerror();
      function = &cached;
    }
    cached.store(function, std::memory_order_relaxed);
  }
  return function == &cached ? nullptr : reinterpret_cast<Function*>(function);
}

}  // namespace cuvet::intercept
