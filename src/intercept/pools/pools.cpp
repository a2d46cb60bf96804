#include "intercept/pools/pools.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <map>
#include <mutex>
#include <string>
#include <utility>

#include "host/stack.h"
#include "report/unchecked.h"

namespace cuvet::intercept {
namespace {

// A pool that has no hook for each of its parts, by the module that holds it.
struct UnseenPool {
  std::string_view module_prefix, owner, remedy;
  bool may_be_annotated = false;  // the library has allocators of all kinds, over which the program may put its own
  std::atomic<uintptr_t> begin = 0, end = 0;
};

constexpr std::string_view kWithoutXlasPool = "; XLA_PYTHON_CLIENT_ALLOCATOR=platform turns the pool off";

constexpr std::string_view kWithAnnotations = "; announce them with cuvet/annotate.h";

constinit UnseenPool unseen_pools[] = {
    {"librmm", "RMM", kWithAnnotations, true},
    {"libumpire", "Umpire", kWithAnnotations, true},
    {"xla_cuda_plugin", "XLA", kWithoutXlasPool},
    {"pjrt_c_api_gpu_plugin", "XLA", kWithoutXlasPool},
    {"libxla_extension", "XLA", kWithoutXlasPool},
    {"libtensorflow_framework", "TensorFlow", "; TF_GPU_ALLOCATOR=cuda_malloc_async turns the pool off"},
    {"libonnxruntime_providers_cuda", "ONNX Runtime", ""},
    {"libggml-cuda", "ggml", ""}};

// The first allocation from each place in such a library.
struct PossibleSegments {
  std::mutex mutex;
  std::map<uintptr_t, std::pair<const UnseenPool*, check::AllocationRef>> by_stack;
};

constinit std::atomic<PossibleSegments*> possible_segments = nullptr;

void list_pool(const UnseenPool& pool) {
  report::unchecked(report::Omission::kPool, fmt::format("the buffers inside the pool of {}", pool.owner),
                    fmt::format("it does not tell their bounds or lifetimes{}", pool.remedy));
}

bool is_function_of_pool(const report::SourceLocation& frame) {
  return std::ranges::any_of(
      std::array{"pool_memory_resource", "arena_memory_resource", "::QuickPool", "::DynamicPoolList"},
      [&](const char* name) { return frame.function.find(name) != std::string::npos; });
}

}  // namespace

void look_for_pools(const LoadedModule& module) {
  connect_annotations(module);
  if (module.name.starts_with("libc10_cuda")) meet_pytorch(module);
  for (UnseenPool& pool : unseen_pools) {
    if (!module.name.starts_with(pool.module_prefix)) continue;
    pool.begin = module.addresses.begin;
    pool.end = module.addresses.end;
  }
}

bool is_called_from(check::Span addresses) {
  return std::ranges::any_of(host::Stack::capture().addresses(),
                             [&](uintptr_t address) { return address - addresses.begin < addresses.size(); });
}

void note_segment_request() {
  follow_pytorch_if_it_calls();
  for (const UnseenPool& pool : unseen_pools)
    if (pool.end != 0 && !pool.may_be_annotated && is_called_from({pool.begin, pool.end})) list_pool(pool);
}

void note_possible_segment(const check::Allocations& allocations, check::Address base) {
  for (const UnseenPool& pool : unseen_pools) {
    if (pool.end == 0 || !pool.may_be_annotated || !is_called_from({pool.begin, pool.end})) continue;
    static PossibleSegments* const known = possible_segments = new PossibleSegments;
    const std::scoped_lock lock(known->mutex);
    if (check::AllocationRef made = allocations.find(base))
      known->by_stack.try_emplace(host::Stack::capture().native_part().id(), &pool, std::move(made));
  }
}

void list_unannotated_pools() {
  PossibleSegments* const known = possible_segments;
  if (!known) return;
  const std::scoped_lock lock(known->mutex);
  for (const auto& [stack, entry] : known->by_stack)
    if (const auto& [pool, segment] = entry;
        !segment->has_parts && std::ranges::any_of(segment->origin.stack.frames(), is_function_of_pool))
      list_pool(*pool);
}

}  // namespace cuvet::intercept
