// What the host and the patches in patches.cu agree on, and the patches' verdicts. The host compiles those for tests.
#pragma once

#include <cstdint>

#include "device/null_page.h"
#include "gpu/rewrite/abi.h"

namespace cuvet::gpu {

// The callback data of one launch of a patched kernel, in device memory.
struct alignas(16) PatchData {
  static constexpr uint32_t kMostArguments = 8;
  // The live allocations among its arguments, where nearly every access goes. Those that cuvet knows come first.
  Range arguments[kMostArguments];
  uint32_t argument_count, known_argument_count;
  uint32_t ticket;
  // A kernel of a graph may be given the data of any of the graph's kernels, which lie side by side. It finds its own
  // among them by its code and its shape.
  uint32_t index, count;
  uint32_t shape_hash;
  Range code;
  uint32_t static_shared_bytes;
  uint32_t shared_start;            // the driver may keep the shared memory below this offset
  uint32_t stack_end, frame_bytes;  // in each thread's local memory; the end is 0 if it is not known
  const TableHeader* table;
  DeviceState* state;
  SiteRecord* records;
};

// Null stands for a launch that is not to be checked. And for a generic access the Sanitizer API may go on from the
// patch of its space to those of the others, without setting their arguments again. The lower half of the first is then
// the result of the patch before, which is 0.
constexpr bool is_patch_data(uint64_t address) { return static_cast<uint32_t>(address) != 0; }

template <class Dim3>
constexpr uint32_t hash_shape(const Dim3& grid, const Dim3& block) {
  constexpr uint32_t kPrime = 0x01000193;
  return ((((grid.x * kPrime + grid.y) * kPrime + grid.z) * kPrime + block.x) * kPrime + block.y) * kPrime + block.z;
}

// The caller of a patch saves every register that it uses.
#ifdef __CUDA_ARCH__
#define CUVET_NO_UNROLL _Pragma("unroll 1")
#else
#define CUVET_NO_UNROLL
#endif

enum class PatchedAccess : uint32_t { kRead, kWrite, kUpdate };

// Machine code has no table of sites, so instructions are told apart by a hash of their address.
inline constexpr uint32_t kPatchedAccessKinds = 3, kPatchedPlaces = 251;
inline constexpr uint32_t kPatchedSites = kPatchedAccessKinds * kPatchedPlaces;

constexpr uint32_t patched_site(uint64_t pc, PatchedAccess access) {
  constexpr uint32_t kInstructionBytes = 16;
  return static_cast<uint32_t>(pc / kInstructionBytes) % kPatchedPlaces * kPatchedAccessKinds +
         static_cast<uint32_t>(access);
}

enum class PatchVerdict : uint8_t { kGood, kBad, kUnknown };

constexpr bool range_holds(const Range& range, uint64_t address, uint32_t size_bytes) {
  return address - range.base < range.size_bytes && address - range.base + size_bytes <= range.size_bytes;
}

constexpr bool is_in_argument(const PatchData& data, uint64_t address, uint32_t size_bytes) {
  CUVET_NO_UNROLL
  for (uint32_t index = 0; index < data.argument_count; ++index)
    if (range_holds(data.arguments[index], address, size_bytes)) return true;
  return false;
}

constexpr const PatchData& find_own_data(const PatchData& given, uint64_t pc, uint32_t shape_hash) {
  const PatchData* const all = &given - given.index;
  const PatchData* best = &given;
  CUVET_NO_UNROLL
  for (const PatchData* data = all; data != all + given.count; ++data) {
    if (data->shape_hash != shape_hash) continue;
    if (range_holds(data->code, pc, 1)) return *data;
    if (best->shape_hash != shape_hash) best = data;
  }
  return *best;
}

// The base of the argument that an access is in or has just missed, or 0.
constexpr uint64_t nearest_argument(const PatchData& data, uint64_t address) {
  uint64_t nearest = 0, least_bytes = 4096;
  CUVET_NO_UNROLL
  for (uint32_t index = 0; index < data.known_argument_count; ++index) {
    const Range& range = data.arguments[index];
    if (address - range.base < range.size_bytes) return range.base;
    const uint64_t distance_bytes =
        address < range.base ? range.base - address : address - range.base - range.size_bytes;
    if (distance_bytes >= least_bytes) continue;
    least_bytes = distance_bytes;
    nearest = range.base;
  }
  return nearest;
}

// `entry` is the last of the table that starts at or below the address. The pointer that the address was computed from
// is not known, so an access is good wherever there is a live allocation.
constexpr PatchVerdict judge_by_entry(const PatchData& data, const TableEntry& entry, uint64_t address,
                                      uint32_t size_bytes) {
  const uint64_t offset = address - entry.base;
  // Allocations are aligned to this, so the padding after a red zone is nobody's.
  constexpr uint64_t kAlignmentBytes = 256;
  const uint64_t end = entry.base + entry.size_bytes + entry.red_zone_bytes;
  const uint64_t padding_bytes = entry.red_zone_bytes != 0 ? (0 - end) % kAlignmentBytes : 0;
  if (offset >= entry.size_bytes + entry.red_zone_bytes + padding_bytes)
    return device::is_never_mapped(address) ? PatchVerdict::kBad : PatchVerdict::kUnknown;
  if (entry.is_freed || offset >= entry.size_bytes) return PatchVerdict::kBad;
  // A pool may use the gaps between its parts, but not through a pointer to one of them.
  if (entry.is_gap) return nearest_argument(data, address) != 0 ? PatchVerdict::kBad : PatchVerdict::kGood;
  // Memory without a claim may go on in the next entry, as two mappings do.
  return entry.claim == device::Claim::kNone || offset + size_bytes <= entry.size_bytes ? PatchVerdict::kGood
                                                                                        : PatchVerdict::kBad;
}

}  // namespace cuvet::gpu
