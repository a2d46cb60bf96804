// Describes addresses and allocations.
#include "check/explain/describe.h"

#include <fmt/core.h>

#include <string_view>

#include "api/function.h"
#include "check/explain/python/tensor_wording.h"
#include "check/state/state.h"

namespace cuvet::check {
namespace {

// Beyond every red zone, an address this close below an allocation is still put down to it.
constexpr size_t kNearBytes = 512;

const char* unnamed_words(const Allocation& allocation) {
  switch (allocation.memory) {
    case Memory::kManaged:
      return "a managed allocation";
    case Memory::kPinned:
      return "a pinned host allocation";
    case Memory::kRegistered:
      return "a registered host buffer";
    case Memory::kSymbol:
      return "a device variable";
    default:
      return "a device allocation";
  }
}

std::string place_in_allocation_words(const AddressDescription& description) {
  const Allocation& allocation = *description.allocation;
  if (const std::string place =
          description.tensor ? place_in_tensor_words(*description.tensor, description.offset) : "";
      !place.empty())
    return fmt::format("{} {}", place, tensor_words(*description.tensor));
  const std::string whole =
      fmt::format("the {}-byte {}", allocation.size_bytes, allocation.symbol_name ? "variable" : "allocation");
  const auto offset = static_cast<size_t>(description.offset);
  if (description.relation == AddressDescription::Relation::kInside)
    return fmt::format("at offset {} of {}", offset, whole);
  if (description.relation == AddressDescription::Relation::kBeforeStart)
    return fmt::format("{} before the start of {}", size_words(0 - offset), whole);
  if (offset == allocation.size_bytes) return fmt::format("just past the end of {}", whole);
  return fmt::format("{} past the end of {}", size_words(offset - allocation.size_bytes), whole);
}

report::Note allocation_note(const Allocation& allocation, const std::string& name) {
  const report::SourceLocation where = allocation.origin.stack.location();
  if (allocation.symbol_name)
    return {fmt::format("{} is a device variable of {}", name, size_words(allocation.size_bytes)), {}};
  const char* how = allocation.memory == Memory::kRegistered ? "registered"
                    : allocation.memory == Memory::kMapped   ? "mapped"
                    : allocation.memory == Memory::kDevice   ? "allocated on the device"
                                                             : "allocated";
  std::string text =
      fmt::format("{} was {} here, by {}, with {}", name, how, allocation.allocator, size_words(allocation.size_bytes));
  if (allocation.pitch_bytes != 0)
    text += fmt::format(": {} rows of {} at a pitch of {}", allocation.size_bytes / allocation.pitch_bytes,
                        size_words(allocation.width_bytes), allocation.pitch_bytes);
  return {text, where, allocation.origin.stack.frames()};
}

}  // namespace

AddressDescription describe(const AllocationRef& allocation, Address address, Sequence as_of) {
  using enum AddressDescription::Relation;
  AddressDescription description{.relation = allocation->holds(address)   ? kInside
                                             : address < allocation->base ? kBeforeStart
                                                                          : kPastEnd,
                                 .allocation = allocation,
                                 .offset = static_cast<int64_t>(address - allocation->base),
                                 .freed = !allocation->live(as_of)};
  PythonTensor in_python = python_tensor_in(*allocation);
  description.name = in_python.name.empty() ? name_of_allocation(*allocation) : std::move(in_python.name);
  description.tensor = in_python.shape;
  const bool named = !description.name.empty();
  description.subject = named                ? fmt::format("`{}`", description.name)
                        : description.tensor ? tensor_words(*description.tensor)
                                             : unnamed_words(*allocation);
  description.position = place_in_allocation_words(description);
  const std::string name = named ? description.subject : "it";
  if (description.freed)
    description.notes.push_back(
        {fmt::format("{} was freed here, by {}", name, allocation->deallocator), allocation->freed_at.location()});
  description.notes.push_back(allocation_note(*allocation, name));
  if (const AllocationRef& parent = allocation->parent;
      parent && !allocation->framework && (!parent->label || parent->label != allocation->label))
    description.notes.push_back(
        {fmt::format("it lies at offset {} of a pool's {}, which {} allocated here", allocation->base - parent->base,
                     size_words(parent->size_bytes), parent->allocator),
         parent->origin.stack.location()});
  return description;
}

AddressDescription describe(const State& state, Address address, Sequence as_of) {
  const AllocationRef around = state.allocations.find(address, as_of);
  if (around && around->holds(address)) return describe(around, address, as_of);
  const AllocationRef above = state.allocations.next_above(address);
  const size_t limit = around ? address - around->end() : kNearBytes;
  if (above && above->memory != Memory::kRegistered && above->base - address <= limit)
    return describe(above, address, as_of);
  return around ? describe(around, address, as_of) : AddressDescription();
}

const char* memory_words(const Allocation& allocation) {
  switch (allocation.memory) {
    case Memory::kManaged:
      return "managed memory";
    case Memory::kPinned:
      return "pinned host memory";
    case Memory::kRegistered:
      return "registered host memory";
    default:
      return "device memory";
  }
}

const char* deallocator_for(const Allocation& allocation) {
  if (allocation.symbol_name) return nullptr;
  if (allocation.parent) return "the free function of its pool";
  const std::string_view allocator = allocation.allocator;
  if (allocator == "cublasAlloc") return "cublasFree";
  if (allocator == "cublas_alloc") return "cublas_free";
  if (allocator == "cuMemMap" || allocator == "cuMemAddressReserve") return "cuMemUnmap";
  const api::Function* function = api::find_function(allocator);
  const bool driver = function && function->api == Api::kDriver;
  switch (allocation.memory) {
    case Memory::kPinned:
      return driver ? "cuMemFreeHost" : "cudaFreeHost";
    case Memory::kRegistered:
      return driver ? "cuMemHostUnregister" : "cudaHostUnregister";
    case Memory::kMapped:
      return driver ? "cuIpcCloseMemHandle" : "cudaIpcCloseMemHandle";
    default:
      if (allocation.stream_ordered) return driver ? "cuMemFreeAsync" : "cudaFreeAsync";
      return driver ? "cuMemFree" : "cudaFree";
  }
}

std::string size_words(size_t size_bytes) {
  if (size_bytes == 1) return "1 byte";
  if (size_bytes == kHugeSize) return fmt::format("{} bytes or more", size_bytes);
  static constexpr const char* kUnits[] = {"MiB", "GiB", "TiB", "PiB", "EiB"};
  double scaled = static_cast<double>(size_bytes) / (1 << 20);
  if (scaled < 1) return fmt::format("{} bytes", size_bytes);
  int unit = 0;
  while (scaled >= 1024) {
    scaled /= 1024;
    ++unit;
  }
  return fmt::format("{} bytes ({:.4g} {})", size_bytes, scaled, kUnits[unit]);
}

}  // namespace cuvet::check
