// The definition that a hook of libc hides.
#pragma once

#include <dlfcn.h>

#include <atomic>

#include "intercept/entry.h"

#define CUVET_NEXT(name) ::cuvet::intercept::next<decltype(::name), #name>()

namespace cuvet::intercept {

template <class Function, Name kName>
Function* next() {
  static constinit std::atomic<void*> cached{nullptr};
  void* function = cached.load(std::memory_order_relaxed);
  if (!function) cached.store(function = dlsym(RTLD_NEXT, kName.text), std::memory_order_relaxed);
  return reinterpret_cast<Function*>(function);
}

}  // namespace cuvet::intercept
