// The other end of include/cuvet/annotate.h, and the hooks that cuvet's Python code calls for a framework's pool.
#define CUVET_NO_ANNOTATIONS
#include "cuvet/annotate.h"

#include <algorithm>

#include "check/calls/pools/parts.h"
#include "intercept/pools/pool_call.h"
#include "intercept/pools/pools.h"
#include "report/unchecked.h"

namespace cuvet::intercept {
namespace {

void take_annotation(int annotation, const void* pool, const void* pointer, size_t size_bytes, const char* text) {
  const PoolCall call;
  if (!call) return;
  check::Checker& checker = call.checker();
  const check::Address address = check::address_of(pointer);
  switch (annotation) {
    case CUVET_POOL_ALLOCATE:
      check::allocate_part(checker, {"cuvet_pool_allocate", pool, address}, size_bytes);
      return;
    case CUVET_POOL_FREE:
      check::free_part(checker, {"cuvet_pool_free", pool, address});
      return;
    case CUVET_POOL_RESIZE:
      return check::resize_part(checker, {"cuvet_pool_resize", pool, address}, size_bytes);
    case CUVET_POOL_RESET:
      return check::free_parts(checker, {"cuvet_pool_reset", pool});
    case CUVET_POOL_DESTROY:
      return check::dissolve_pool(checker, pool);
    case CUVET_SET_NAME:
      if (const check::AllocationRef named = checker.state.allocations.find(address); named && named->live() && text)
        named->label = check::keep_label(text);
      return;
    case CUVET_MARK_INITIALIZED:
      return check::mark_written(checker.state, {address, check::saturating_sum(address, size_bytes)});
    default:
      report::unchecked(report::Omission::kPool, "some annotations of a pool",
                        "they come from a cuvet/annotate.h that is newer than this cuvet");
  }
}

constexpr char kCupyPool = 0;

check::PartRequest cupy_request(const void* block) {
  return {.name = "CuPy", .pool = &kCupyPool, .address = check::address_of(block), .framework = "CuPy"};
}

}  // namespace

void connect_annotations(const LoadedModule& module) {
  const Elf64_Shdr section = module.file.image().header_of("cuvet_hooks");
  const uintptr_t begin = module.bias + section.sh_addr;
  if ((section.sh_flags & SHF_WRITE) == 0 || begin < module.addresses.begin ||
      begin + section.sh_size > module.addresses.end)
    return;
  std::fill_n(reinterpret_cast<cuvet_annotation_hook*>(begin), section.sh_size / sizeof(cuvet_annotation_hook),
              take_annotation);
}

CUVET_EXPORT void cuvet_cupy_allocate(const void* block, size_t size_bytes) {
  if (const PoolCall call; call) check::allocate_part(call.checker(), cupy_request(block), size_bytes);
}

CUVET_EXPORT void cuvet_cupy_free(const void* block) {
  if (const PoolCall call; call) check::free_part(call.checker(), cupy_request(block));
}

CUVET_EXPORT void cuvet_cupy_unseen(const char* why) {
  const OwnCode own;
  report::unchecked(report::Omission::kPool, "the arrays inside CuPy's memory pool", why);
}

}  // namespace cuvet::intercept
