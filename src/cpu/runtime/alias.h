// Exports a function that a template makes under one of NVIDIA's names.
#pragma once

#include "cpu/runtime/entry.h"

namespace cuvet::cpu::runtime {

// Runs an entry point with the null stream standing for the thread's own, as `--default-stream per-thread` asks.
template <auto kEntry>
struct PerThread;

template <class Status, class... Arguments, Status (*kEntry)(Arguments...)>
struct PerThread<kEntry> {
  static Status call(Arguments... arguments) {
    this_thread().per_thread_stream = true;
    const Status status = kEntry(arguments...);
    this_thread().per_thread_stream = false;
    return status;
  }
};

}  // namespace cuvet::cpu::runtime

// An indirect function, since a template's instance cannot be given an alias.
#define CUVET_EXPORT_AS(name, Type, ...)                                       \
  extern "C" std::add_pointer_t<Type> resolve_##name() { return __VA_ARGS__; } \
  extern "C" std::type_identity_t<Type> name __attribute__((ifunc("resolve_" #name)));

#define CUVET_PER_THREAD(name, suffix) \
  CUVET_EXPORT_AS(name##suffix, decltype(name), cuvet::cpu::runtime::PerThread<name>::call)
