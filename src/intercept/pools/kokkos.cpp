// cuvet as a tool of Kokkos, which loads the library that KOKKOS_TOOLS_LIBS names and looks these functions up.
#include <cctype>
#include <cstdint>
#include <cstdlib>
#include <string_view>

#include "check/calls/pools/parts.h"
#include "intercept/pools/pool_call.h"
#include "report/launch_label.h"

namespace cuvet::intercept {
namespace {

struct KokkosSpace {
  char name[64];
};

// Kokkos gives a kernel without a label the name of its functor's type, which the kernel's own name holds already.
bool is_name_of_type(std::string_view label) {
  constexpr size_t kLongestLabel = 200;
  const size_t digit = label.find_first_not_of("ZNL");
  return label.empty() || label.size() > kLongestLabel || label.find("__nv_") != label.npos ||
         label.find("(lambda") != label.npos || label.find("<lambda") != label.npos ||
         (digit != 0 && digit != label.npos && std::isdigit(static_cast<unsigned char>(label[digit])));
}

// The number that Kokkos hands back at the end holds the label that was in force before.
void begin_kokkos_kernel(const char* label, uint64_t* number) {
  const OwnCode own;
  *number = reinterpret_cast<uintptr_t>(report::launch_label);
  report::launch_label = label && !is_name_of_type(label) ? check::keep_label(label) : nullptr;
}

void end_kokkos_kernel(uint64_t number) { report::launch_label = reinterpret_cast<const char*>(number); }

// Kokkos aborts if its older variable names another tool, as a script under cuvet may have it do.
[[gnu::constructor]] void yield_to_other_kokkos_tool() {
  const char* const tools = std::getenv("KOKKOS_TOOLS_LIBS");
  if (tools && std::getenv("KOKKOS_PROFILE_LIBRARY") && std::string_view(tools).ends_with("/libcuvet.so"))
    unsetenv("KOKKOS_TOOLS_LIBS");
}

}  // namespace

// Unless it is told otherwise, Kokkos waits for the device around each kernel, which would hide a missing fence.
CUVET_EXPORT void kokkosp_request_tool_settings(uint32_t /*count*/, bool* requires_global_fencing) {
  *requires_global_fencing = false;
}

// `pointer` is what CUDA returned. A View has a header there, and then its `size_bytes` of elements.
CUVET_EXPORT void kokkosp_allocate_data(KokkosSpace /*space*/, const char* label, const void* pointer,
                                        uint64_t size_bytes) {
  static constexpr char kPool = 0;
  const PoolCall call;
  const check::AllocationRef whole = call ? call.checker().state.allocations.find(check::address_of(pointer)) : nullptr;
  if (!whole || !whole->live() || whole->base != check::address_of(pointer) || whole->size_bytes < size_bytes) return;
  const char* const name = label && *label != '\0' ? check::keep_label(label) : nullptr;
  whole->label = name;
  if (whole->size_bytes == size_bytes) return;
  const check::PartRequest request{
      .name = "Kokkos", .pool = &kPool, .address = whole->end() - size_bytes, .may_serve_graphs = false};
  if (const check::AllocationRef view = check::allocate_part(call.checker(), request, size_bytes)) view->label = name;
}

CUVET_EXPORT void kokkosp_begin_parallel_for(const char* label, uint32_t /*device*/, uint64_t* number) {
  begin_kokkos_kernel(label, number);
}
CUVET_EXPORT void kokkosp_begin_parallel_reduce(const char* label, uint32_t /*device*/, uint64_t* number) {
  begin_kokkos_kernel(label, number);
}
CUVET_EXPORT void kokkosp_begin_parallel_scan(const char* label, uint32_t /*device*/, uint64_t* number) {
  begin_kokkos_kernel(label, number);
}
CUVET_EXPORT void kokkosp_end_parallel_for(uint64_t number) { end_kokkos_kernel(number); }
CUVET_EXPORT void kokkosp_end_parallel_reduce(uint64_t number) { end_kokkos_kernel(number); }
CUVET_EXPORT void kokkosp_end_parallel_scan(uint64_t number) { end_kokkos_kernel(number); }

}  // namespace cuvet::intercept
