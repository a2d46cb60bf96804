// malloc, new and their kin: each calls the next allocator, glibc's or the program's own, and notes the allocation.
//
// An allocation is forgotten before it is freed, since another thread may be given its address at once. A pointer that
// is freed but was never noted may be CUDA's.
#include "intercept/libc/allocator_hooks.h"

#include <dlfcn.h>
#include <malloc.h>

#include <bit>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <new>

#include "arch/memory.h"
#include "host/heap_shadow.h"
#include "host/pages/own_pages.h"
#include "intercept/libc/host_misuse.h"
#include "intercept/libc/next.h"

extern "C" [[gnu::weak, gnu::visibility("default")]] int __sanitizer_install_malloc_and_free_hooks(
    void (*)(const volatile void*, size_t), void (*)(const volatile void*));

#define CUVET_CALLER (reinterpret_cast<uintptr_t>(__builtin_return_address(0)) - 1)
#include "host/unwritten.h"

namespace cuvet::intercept {
namespace {

using host::Allocator;

// The two hot functions start out as their own resolvers, which spares a test in each call.
void* resolve_malloc(size_t size_bytes);
void resolve_free(void* pointer);
constinit std::atomic<void* (*)(size_t)> next_malloc = resolve_malloc;
constinit std::atomic<void (*)(void*)> next_free = resolve_free;

// dlsym may allocate, and copes if that fails.
[[gnu::tls_model("initial-exec")]] constinit thread_local volatile bool resolving = false;

template <class Function, Name kName>
Function* next_allocator_function() {
  if (resolving) return nullptr;
  resolving = true;
  Function* function = next<Function, kName>();
  resolving = false;
  return function;
}

void* resolve_malloc(size_t size_bytes) {
  auto* function = next_allocator_function<void*(size_t), "malloc">();
  if (!function) return nullptr;
  next_malloc = function;
  // dlerror calls these while it holds a record that the next dlsym frees, so they cannot wait for their first call.
  next_allocator_function<void(void*), "free">();
  next_allocator_function<void*(void*, size_t), "realloc">();
  return function(size_bytes);
}

void resolve_free(void* pointer) {
  auto* function = next_allocator_function<void(void*), "free">();
  if (!function) return;
  next_free = function;
  function(pointer);
}

[[gnu::always_inline]] inline void* noted(void* allocation, size_t size_bytes, uintptr_t caller,
                                          Allocator allocator = Allocator::kMalloc) {
  if (allocation) host::shadow::record(reinterpret_cast<uintptr_t>(allocation), size_bytes, allocator, caller);
  return allocation;
}

// For memory whose contents are arbitrary.
[[gnu::always_inline]] inline void* noted_unwritten(void* allocation, size_t size_bytes, uintptr_t caller,
                                                    Allocator allocator = Allocator::kMalloc) {
  return host::mark_unwritten(noted(allocation, size_bytes, caller, allocator), size_bytes);
}

[[gnu::noinline]] void release_unknown(void* pointer, const char* how) {
  if (pointer && !refuse_host_free(pointer, how)) next_free.load(std::memory_order_relaxed)(pointer);
}

[[gnu::always_inline]] inline void release(void* pointer, const char* how) {
  // Inlined, this is the address that the hook returns to.
  if (!host::shadow::forget(reinterpret_cast<uintptr_t>(pointer), CUVET_CALLER)) [[unlikely]]
    return release_unknown(pointer, how);
  next_free.load(std::memory_order_relaxed)(pointer);
}

template <Name kName>
void* reallocate(void* pointer, size_t size_bytes, uintptr_t caller) {
  const auto address = reinterpret_cast<uintptr_t>(pointer);
  const auto old = pointer ? host::find_heap_allocation(address) : std::nullopt;
  const bool known = old && host::shadow::forget(address, caller);
  if (pointer && !known && refuse_host_free(pointer, "realloc")) {
    errno = ENOMEM;
    return nullptr;
  }
  void* allocation = next<void*(void*, size_t), kName>()(pointer, size_bytes);
  if (!allocation && size_bytes && known) host::shadow::record(*old);
  const bool keeps_mark = known && allocation == pointer && old->is_marked;
  return noted(allocation, size_bytes, keeps_mark ? caller | host::shadow::kMark : caller);
}

size_t in_whole_pages(size_t size_bytes) {
  return (size_bytes + arch::kPageBytes - 1) / arch::kPageBytes * arch::kPageBytes;
}

// Null if the allocation is to be an ordinary one.
[[gnu::always_inline]] inline void* on_own_pages(size_t size_bytes, uintptr_t caller, size_t alignment = 1) {
  if (!host::wants_own_pages(caller, size_bytes) || alignment > arch::kPageBytes || !std::has_single_bit(alignment))
      [[likely]]
    return nullptr;
  return CUVET_NEXT(memalign)(arch::kPageBytes, in_whole_pages(size_bytes));
}

[[gnu::always_inline]] inline void* allocate_for(uintptr_t caller, size_t size_bytes) {
  void* allocation = on_own_pages(size_bytes, caller);
  return allocation ? allocation : next_malloc.load(std::memory_order_relaxed)(size_bytes);
}

Dl_info module_of_symbol(void* scope, const char* name) {
  Dl_info info{};
  if (!dladdr(dlsym(scope, name), &info)) dlerror();
  return info;
}

// Whether new and delete are just malloc and free, so that we may do their work. If the program has replaced any of
// them, they are only passed on.
bool find_whether_new_is_malloc() {
  const Dl_info next_new = module_of_symbol(RTLD_NEXT, "_Znwm");
  if (!next_new.dli_fbase) return true;  // a C program, with nothing to pass them on to
  Dl_info own{};
  dladdr(reinterpret_cast<void*>(&resolve_free), &own);
  for (const char* name : {"malloc", "free", "_Znwm", "_Znam", "_ZdlPv", "_ZdaPv", "_ZdlPvm", "_ZdaPvm"})
    if (module_of_symbol(RTLD_DEFAULT, name).dli_fbase != own.dli_fbase) return false;
  return next_new.dli_fbase == module_of_symbol(RTLD_NEXT, "malloc").dli_fbase ||
         std::strstr(next_new.dli_fname, "/libstdc++") || std::strstr(next_new.dli_fname, "/libc++");
}

[[gnu::always_inline]] inline bool new_is_malloc() {
  static constinit std::atomic<int> answer = -1;
  if (answer.load(std::memory_order_relaxed) < 0) [[unlikely]]
    answer = find_whether_new_is_malloc();
  return answer.load(std::memory_order_relaxed);
}

// A C program such as Python opens its C++ runtime later, and for its modules alone. That has the new-handler.
[[gnu::noinline]] void* new_of_opened_runtime(const char* name, size_t size_bytes) {
  void* const runtime = dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_NOLOAD);
  if (!runtime) throw std::bad_alloc();
  return reinterpret_cast<void* (*)(size_t)>(dlsym(runtime, name))(size_bytes);
}

template <Name kName>
[[gnu::always_inline]] inline void* allocate_object(size_t size_bytes, Allocator allocator, uintptr_t caller) {
  if (new_is_malloc())
    if (void* allocation = allocate_for(caller, size_bytes))
      return noted_unwritten(allocation, size_bytes, caller, allocator);
  if (auto* const programs = next<void*(size_t), kName>()) return programs(size_bytes);  // which throws if it fails
  return new_of_opened_runtime(kName.text, size_bytes);
}

template <Name kName, class... Size>
[[gnu::always_inline]] inline void release_object(const char* how, void* pointer, Size... size_bytes) {
  if (new_is_malloc()) return release(pointer, how);
  next<void(void*, Size...), kName>()(pointer, size_bytes...);
}

}  // namespace

void keep_allocations_apart(uintptr_t code_begin, uintptr_t code_end) {
  // One allocator must serve all three.
  const void* allocator = module_of_symbol(RTLD_NEXT, "malloc").dli_fbase;
  if (module_of_symbol(RTLD_NEXT, "memalign").dli_fbase == allocator &&
      module_of_symbol(RTLD_NEXT, "malloc_usable_size").dli_fbase == allocator &&
      !__sanitizer_install_malloc_and_free_hooks)
    host::give_own_pages({code_begin, code_end - code_begin}, CUVET_NEXT(malloc_usable_size));
}

void follow_sanitizer_allocator() {
  if (!__sanitizer_install_malloc_and_free_hooks) return;
  __sanitizer_install_malloc_and_free_hooks(
      [](const volatile void* allocation, size_t size_bytes) { noted(const_cast<void*>(allocation), size_bytes, 0); },
      [](const volatile void* allocation) { host::shadow::forget(reinterpret_cast<uintptr_t>(allocation)); });
}

CUVET_EXPORT void* malloc(size_t size_bytes) noexcept {
  return noted_unwritten(allocate_for(CUVET_CALLER, size_bytes), size_bytes, CUVET_CALLER);
}

CUVET_EXPORT void free(void* pointer) noexcept { release(pointer, "free"); }

CUVET_EXPORT void* calloc(size_t count, size_t size_bytes) noexcept {
  // The allocator spares a large one the clearing, and gives it a mapping of its own.
  constexpr size_t kMostClearedBytes = 1 << 20;
  if (size_t total_bytes = 0;
      !__builtin_mul_overflow(count, size_bytes, &total_bytes) && total_bytes <= kMostClearedBytes)
    if (void* allocation = on_own_pages(total_bytes, CUVET_CALLER))
      return noted(std::memset(allocation, 0, total_bytes), total_bytes, CUVET_CALLER);
  auto* function = next_allocator_function<void*(size_t, size_t), "calloc">();
  return function ? noted(function(count, size_bytes), count * size_bytes, CUVET_CALLER) : nullptr;
}

CUVET_EXPORT void* realloc(void* pointer, size_t size_bytes) noexcept {
  return reallocate<"realloc">(pointer, size_bytes, CUVET_CALLER);
}

CUVET_EXPORT void* memalign(size_t alignment, size_t size_bytes) noexcept {
  void* allocation = on_own_pages(size_bytes, CUVET_CALLER, alignment);
  return noted_unwritten(allocation ? allocation : CUVET_NEXT(memalign)(alignment, size_bytes), size_bytes,
                         CUVET_CALLER);
}

CUVET_EXPORT void* aligned_alloc(size_t alignment, size_t size_bytes) noexcept {
  void* allocation = on_own_pages(size_bytes, CUVET_CALLER, alignment);
  return noted_unwritten(allocation ? allocation : CUVET_NEXT(aligned_alloc)(alignment, size_bytes), size_bytes,
                         CUVET_CALLER);
}

CUVET_EXPORT void* valloc(size_t size_bytes) noexcept {
  return noted(CUVET_NEXT(valloc)(size_bytes), size_bytes, CUVET_CALLER);
}

CUVET_EXPORT void* pvalloc(size_t size_bytes) noexcept {
  return noted(CUVET_NEXT(pvalloc)(size_bytes), in_whole_pages(size_bytes), CUVET_CALLER);
}

CUVET_EXPORT void* reallocarray(void* pointer, size_t count, size_t size_bytes) noexcept {
  size_t total_bytes = 0;
  if (!__builtin_mul_overflow(count, size_bytes, &total_bytes))
    return reallocate<"realloc">(pointer, total_bytes, CUVET_CALLER);
  errno = ENOMEM;
  return nullptr;
}

// glibc's other names for its allocator, which programs that wrap malloc call. What they allocate out of sight would
// be taken for the freed allocation that was there before.
// NOLINTBEGIN(bugprone-reserved-identifier)
CUVET_EXPORT void* __libc_malloc(size_t size_bytes) noexcept {
  auto* function = next_allocator_function<void*(size_t), "__libc_malloc">();
  return function ? noted(function(size_bytes), size_bytes, CUVET_CALLER) : nullptr;
}

CUVET_EXPORT void* __libc_calloc(size_t count, size_t size_bytes) noexcept {
  auto* function = next_allocator_function<void*(size_t, size_t), "__libc_calloc">();
  return function ? noted(function(count, size_bytes), count * size_bytes, CUVET_CALLER) : nullptr;
}

CUVET_EXPORT void* __libc_realloc(void* pointer, size_t size_bytes) noexcept {
  return reallocate<"__libc_realloc">(pointer, size_bytes, CUVET_CALLER);
}

CUVET_EXPORT void* __libc_memalign(size_t alignment, size_t size_bytes) noexcept {
  return noted(next<void*(size_t, size_t), "__libc_memalign">()(alignment, size_bytes), size_bytes, CUVET_CALLER);
}

CUVET_EXPORT void* __libc_valloc(size_t size_bytes) noexcept {
  return noted(next<void*(size_t), "__libc_valloc">()(size_bytes), size_bytes, CUVET_CALLER);
}

CUVET_EXPORT void* __libc_pvalloc(size_t size_bytes) noexcept {
  return noted(next<void*(size_t), "__libc_pvalloc">()(size_bytes), in_whole_pages(size_bytes), CUVET_CALLER);
}

CUVET_EXPORT void __libc_free(void* pointer) noexcept {
  host::shadow::forget(reinterpret_cast<uintptr_t>(pointer), CUVET_CALLER);
  if (auto* function = next_allocator_function<void(void*), "__libc_free">()) function(pointer);
}
// NOLINTEND(bugprone-reserved-identifier)

CUVET_EXPORT int posix_memalign(void** allocation, size_t alignment, size_t size_bytes) noexcept {
  void* const apart = alignment >= sizeof(void*) ? on_own_pages(size_bytes, CUVET_CALLER, alignment) : nullptr;
  if (apart) *allocation = apart;
  const int status = apart ? 0 : CUVET_NEXT(posix_memalign)(allocation, alignment, size_bytes);
  if (status == 0) noted_unwritten(*allocation, size_bytes, CUVET_CALLER);
  return status;
}

// A program that asks may use the slack.
CUVET_EXPORT size_t malloc_usable_size(void* pointer) noexcept {
  const size_t size_bytes = CUVET_NEXT(malloc_usable_size)(pointer);
  const auto address = reinterpret_cast<uintptr_t>(pointer);
  if (auto allocation = host::find_heap_allocation(address); allocation && host::shadow::forget(address)) {
    allocation->size_bytes = size_bytes;
    host::shadow::record(*allocation);
  }
  return size_bytes;
}

}  // namespace cuvet::intercept

namespace hooks = cuvet::intercept;
using cuvet::host::Allocator;

void* operator new(size_t size) { return hooks::allocate_object<"_Znwm">(size, Allocator::kNew, CUVET_CALLER); }
void* operator new[](size_t size) { return hooks::allocate_object<"_Znam">(size, Allocator::kNewArray, CUVET_CALLER); }
void operator delete(void* pointer) noexcept { hooks::release_object<"_ZdlPv">("delete", pointer); }
void operator delete[](void* pointer) noexcept { hooks::release_object<"_ZdaPv">("delete[]", pointer); }
void operator delete(void* pointer, size_t size) noexcept { hooks::release_object<"_ZdlPvm">("delete", pointer, size); }
void operator delete[](void* pointer, size_t size) noexcept {
  hooks::release_object<"_ZdaPvm">("delete[]", pointer, size);
}
