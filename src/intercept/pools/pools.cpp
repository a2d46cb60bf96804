#include "intercept/pools/pools.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>

#include "host/stack.h"
#include "report/unchecked.h"

namespace cuvet::intercept {
namespace {

// A pool that has no hook for each of its parts, by the module that holds it.
struct UnseenPool {
  std::string_view module_prefix, owner, remedy;
  std::atomic<uintptr_t> begin = 0, end = 0;
};

constexpr std::string_view kWithoutXlasPool = "; XLA_PYTHON_CLIENT_ALLOCATOR=platform turns the pool off";

constinit UnseenPool unseen_pools[] = {
    {"xla_cuda_plugin", "XLA", kWithoutXlasPool},
    {"pjrt_c_api_gpu_plugin", "XLA", kWithoutXlasPool},
    {"libxla_extension", "XLA", kWithoutXlasPool},
    {"libtensorflow_framework", "TensorFlow", "; TF_GPU_ALLOCATOR=cuda_malloc_async turns the pool off"},
    {"libonnxruntime_providers_cuda", "ONNX Runtime", ""},
    {"libggml-cuda", "ggml", ""}};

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
    if (pool.end != 0 && is_called_from({pool.begin, pool.end}))
      report::unchecked(report::Omission::kPool, fmt::format("the buffers inside the pool of {}", pool.owner),
                        fmt::format("it does not tell their bounds or lifetimes{}", pool.remedy));
}

}  // namespace cuvet::intercept
