// Follows PyTorch's caching allocator, which calls a tracker for each tensor's memory that it hands out or takes back.
//
// cuvet is not built against PyTorch. The tracker is attached through libc10_cuda.so's symbol table, by a mangled name
// that fixes the function's type. The layout of an event is trusted only once one has described a segment just as
// cuvet saw it allocated. The back end `cudaMallocAsync` needs none of this: there each tensor is CUDA's own
// allocation.
#include <atomic>
#include <cstdint>
#include <functional>
#include <string_view>

#include "check/calls/pools/parts.h"
#include "intercept/pools/pool_call.h"
#include "intercept/pools/pools.h"
#include "report/unchecked.h"

namespace cuvet::intercept {
namespace {

// The start of c10's TraceEntry, from PyTorch 2.2 on.
struct TorchEvent {
  enum Action : int32_t {
    kAllocate = 0,
    kFreeRequested = 1,
    kSegmentAllocated = 3,
    kSegmentMapped = 5
  };  // NOLINT(performance-enum-size)
  Action action;
  int8_t device;
  uintptr_t address;
  void* context[2];
  void* stream;
  size_t size_bytes;  // as requested
  uint64_t pool[2];   // in later versions only; zeros for the ordinary pool
};

using TorchTracker = std::function<void(const TorchEvent&)>;

struct Torch {
  check::Span module;
  const std::atomic<const uintptr_t*>* allocator = nullptr;
  uintptr_t native_table = 0, async_table = 0;  // of virtual functions
  void (*attach)(const void* allocator, TorchTracker) = nullptr;
  bool events_name_pool = false;
  std::atomic<bool> is_attached = false, is_verified = false;
};

constinit std::atomic<Torch*> loaded_torch = nullptr;

void list_unknown_torch(std::string_view why) {
  report::unchecked(report::Omission::kPool, "the tensors inside PyTorch's caching allocator", why);
}

bool describes_known_segment(const check::State& state, const TorchEvent& event) {
  const check::AllocationRef segment = check::outermost(state.allocations.find(event.address));
  if (!segment || !segment->live()) return false;
  const bool ends_with_it = event.address + event.size_bytes == segment->end();
  if (event.action == TorchEvent::kSegmentAllocated) return ends_with_it && event.address == segment->base;
  return event.action == TorchEvent::kSegmentMapped && ends_with_it && segment->memory == check::Memory::kMapped;
}

// It runs under the allocator's lock, and often without the GIL.
void on_torch_event(const TorchEvent& event) {
  Torch& torch = *loaded_torch.load(std::memory_order_relaxed);
  const bool is_verified = torch.is_verified.load(std::memory_order_relaxed);
  if (is_verified && event.action != TorchEvent::kAllocate && event.action != TorchEvent::kFreeRequested) return;
  const PoolCall call;
  if (!call) return;
  if (!is_verified) {
    if (describes_known_segment(call.checker().state, event))
      torch.is_verified = true;
    else if (event.action == TorchEvent::kAllocate)
      list_unknown_torch("this version of PyTorch describes them in a way that cuvet does not know");
    return;
  }
  const check::PartRequest request{
      .name = "PyTorch",
      .pool = &torch,
      .address = event.address,
      .framework = "PyTorch",
      .may_serve_graphs = !torch.events_name_pool || event.pool[0] != 0 || event.pool[1] != 0};
  if (event.action == TorchEvent::kAllocate)
    check::allocate_part(call.checker(), request, event.size_bytes);
  else
    check::free_part(call.checker(), request);
}

void take_torch_symbol(Torch& torch, std::string_view name, uintptr_t address) {
  constexpr std::string_view kFunctions = "_ZN3c104cuda20CUDACachingAllocator";
  if (name == "_ZTVN3c104cuda20CUDACachingAllocator6Native22NativeCachingAllocatorE") torch.native_table = address;
  if (name == "_ZTVN3c104cuda20CUDACachingAllocator15CudaMallocAsync24CudaMallocAsyncAllocatorE")
    torch.async_table = address;
  if (!name.starts_with(kFunctions)) return;
  name.remove_prefix(kFunctions.size());
  if (name == "9allocatorE") torch.allocator = reinterpret_cast<decltype(torch.allocator)>(address);
  if (name.starts_with("6Native22NativeCachingAllocator27attachAllocatorTraceTrackerESt8functionIFvRK") &&
      name.ends_with("10TraceEntryEEE"))
    torch.attach = reinterpret_cast<decltype(torch.attach)>(address);
  if (name.starts_with("6Native22DeviceCachingAllocator12record_trace"))
    torch.events_name_pool = name.find("P11CUstream_staSt4pairIyyE") != name.npos;
}

}  // namespace

void meet_pytorch(const LoadedModule& module) {
  if (loaded_torch) return;
  auto* const torch = new Torch{module.addresses};
  for (const Elf64_Word table : {SHT_DYNSYM, SHT_SYMTAB})
    module.file.image().for_each_table(table, [&](std::string_view symbols, std::string_view strings) {
      base::for_each_record<Elf64_Sym>(symbols, [&](const Elf64_Sym& symbol) {
        if (symbol.st_shndx != SHN_UNDEF)
          take_torch_symbol(*torch, base::string_at(strings, symbol.st_name), module.bias + symbol.st_value);
      });
    });
  loaded_torch = torch;
}

bool is_called_by_pytorchs_pool() {
  const Torch* const torch = loaded_torch;
  return torch && is_called_from(torch->module);
}

// When the allocator asks for its first segment it has been set up, and has handed out nothing. Its lock is recursive.
void follow_pytorch_if_it_calls() {
  Torch* const torch = loaded_torch;
  if (!torch || torch->is_attached || !is_called_from(torch->module) || torch->is_attached.exchange(true)) return;
  const uintptr_t* const allocator = torch->allocator ? torch->allocator->load() : nullptr;
  const auto has_table = [&](uintptr_t table) { return allocator && *allocator == table + 2 * sizeof(void*); };
  if (has_table(torch->async_table)) return;
  if (torch->attach && has_table(torch->native_table))
    torch->attach(allocator, on_torch_event);
  else
    list_unknown_torch(
        "cuvet does not find the allocator's hook in this build of PyTorch; "
        "PYTORCH_NO_CUDA_MEMORY_CACHING=1 turns the pool off");
}

}  // namespace cuvet::intercept
