#include "cpu/memory/addresses.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "analysis/frames.h"
#include "base/hash.h"
#include "cpu/memory/device_heap.h"
#include "cpu/state/cluster.h"

namespace cuvet::cpu {
namespace {

using device::Extent;
using device::Violation;
using RootKind = analysis::Root::Kind;

// What an access is measured against. Its addresses are those of its own space.
struct Object {
  int64_t base = 0, size_bytes = 0, offset = 0;
  bool usable = false;
  bool known_to_monitor = false;
  bool freed = false;
  std::string_view name;
  device::Claim claim = device::Claim::kBase;
  std::span<const device::DeniedRange> denied;

  bool holds(int64_t address, int64_t bytes) const { return address >= base && address <= base + size_bytes - bytes; }
};

ptx::Space space_at(uint64_t generic) {
  for (const ptx::Space space : {ptx::Space::kShared, ptx::Space::kLocal, ptx::Space::kParam})
    if (generic - window_of(space) + (uint64_t{1} << 32) < uint64_t{1} << 33) return space;
  return ptx::Space::kGlobal;
}

// Of several objects: the one whose base is the root, else the one that holds the address, else the nearest below it.
class Choice {
 public:
  Choice(int64_t root, int64_t address) : root_(root), address_(address) {}
  void consider(const Object& object) {
    const int rank = object.base == root_ ? 3 : object.base <= address_ ? 2 : 1;
    if (rank > rank_ || (rank == 2 && rank_ == 2 && object.base > best_.base)) {
      best_ = object;
      rank_ = rank;
    }
  }
  const Object& best() const { return best_; }

 private:
  int64_t root_, address_;
  Object best_;
  int rank_ = 0;
};

Object shared_array_of(const BlockState& block, uint32_t function, analysis::Root name, int64_t root, int64_t address) {
  const Program& program = block.launch_state().program;
  const auto offset = std::bit_cast<int64_t>(block.shared);
  if (program.uses_scratch && name.kind != RootKind::kVariable && name.kind != RootKind::kModuleVariable &&
      address < kScratchStart + kScratchBytes)
    return {kScratchStart, kScratchBytes, offset, true};
  if (program.checks == Checks::kNone)
    return {kSharedStart, program.dynamic_shared_offset + block.dynamic_shared_bytes - kSharedStart, offset, true};
  const SharedArray named = program.variable_of(function, name);
  Choice choice(named.variable ? named.offset : root, address);
  for (const SharedArray& array : program.shared_arrays)
    choice.consider(
        {array.offset, int64_t(array.variable->size_bytes), offset, true, false, false, array.variable->name});
  if (program.dynamic_shared)
    choice.consider({program.dynamic_shared_offset, block.dynamic_shared_bytes, offset, true, false, false,
                     (named.variable ? named.variable : program.dynamic_shared)->name});
  return choice.best();
}

// An address is another block's only if it can have come from mapa: an index that is far too large is not one.
std::optional<uint64_t> rank_meant(const BlockState& block, const Request& request, int64_t root, int64_t address) {
  if (!block.cluster) return std::nullopt;
  const ptx::Instruction& instruction = *block.operation(request.operation).instruction;
  if (instruction.has(ptx::Mod::kMulticastCluster)) return remote_rank_of(address);
  if (request.space == ptx::Space::kShared && !instruction.has(ptx::Mod::kSharedCluster)) return std::nullopt;
  if (request.root.kind == RootKind::kVariable || request.root.kind == RootKind::kModuleVariable) return std::nullopt;
  return remote_rank_of(request.root_value != 0 ? root : address);
}

// Nothing if the block is not there, which has been reported.
std::optional<Object> shared_object(WarpState& warp, unsigned lane, const Request& request, int64_t root,
                                    int64_t address) {
  const BlockState& own = *warp.owner;
  const uint32_t function = own.operation(request.operation).function;
  const analysis::Root name = own.cluster && request.site != ptx::kNone && request.root.kind == RootKind::kUnknown
                                  ? own.launch_state().program.kernel->sites[request.site].mapped
                                  : request.root;
  const std::optional<uint64_t> rank = rank_meant(own, request, root, address);
  if (!rank) return shared_array_of(own, function, name, root, address);
  if (request.only_asks) return std::nullopt;
  const BlockState* other = own.cluster->visit(warp, lane, request.operation, *rank, {.site = request.site});
  if (!other) return std::nullopt;
  const auto origin = static_cast<int64_t>((*rank + 1) << kRankShift);
  Object object = shared_array_of(*other, function, name, root - origin, address - origin);
  object.base += origin;
  object.offset -= origin;
  return object;
}

// The local memory of an inlined function that has returned, if the pointer is into that. It bears the function's name.
std::optional<Object> returned_frame_at(const WarpState& warp, const Operation& operation, int64_t pointer) {
  const Program& program = warp.owner->launch_state().program;
  const Frame& frame = program.frames.at(operation.function);
  for (size_t i = 0; i < frame.owners.size(); ++i) {
    if (frame.owners[i] == ptx::kNone) continue;
    const Object locals{.base = int64_t{warp.frame} + frame.offsets[i],
                        .size_bytes = int64_t(program.function(operation.function).variables[i].size_bytes),
                        .freed = true,
                        .name = program.module().functions[frame.owners[i]].name};
    if (locals.holds(pointer, 1) && !analysis::runs_within(*program.kernel, *operation.instruction, frame.owners[i]))
      return locals;
  }
  return std::nullopt;
}

Object local_object(const WarpState& warp, unsigned lane, const Request& request, int64_t root, int64_t address) {
  if (const int64_t start = warp.owner->launch_state().sizes.allocations_start;
      start != UINT32_MAX && request.root.kind != RootKind::kVariable &&
      (request.root_value != 0 ? root : address) >= start)
    return {start, allocated_bytes(warp, lane), 0, true};
  const Program& program = warp.owner->launch_state().program;
  const uint32_t current = warp.owner->operation(request.operation).function;
  if (program.checks != Checks::kNone) {
    if (const SharedArray named = program.variable_of(current, request.root); named.variable)
      root = warp.frame + named.offset;
    const bool has_root = request.root_value != 0 || request.root.kind == RootKind::kVariable;
    if (const std::optional<Object> returned =
            returned_frame_at(warp, warp.owner->operation(request.operation), address);
        returned && (!has_root || returned->holds(root, 1)))
      return *returned;
    // A frame above this one belonged to a function that was called, and not inlined.
    const int64_t top = int64_t{warp.frame} + program.frames.at(current).size_bytes;
    if (request.root_value != 0 && root >= top && address >= top &&
        root < static_cast<int64_t>(warp.owner->launch_state().sizes.local_bytes / kLanes))
      return {.base = root, .freed = true};
    // The frames between the kernel's and this one are not recorded.
    for (const auto& [function, frame] : {std::pair{current, warp.frame}, {program.kernel->entry, 0}}) {
      const std::vector<ptx::Variable>& variables = program.function(function).variables;
      for (size_t i = 0; i < variables.size(); ++i)
        if (variables[i].space == ptx::Space::kLocal && frame + program.frames.at(function).offsets[i] == root)
          return {root, int64_t(variables[i].size_bytes), 0, true, false, false, variables[i].name};
    }
  }
  return {kFrameAlignment, int64_t{warp.frame} + program.frames.at(current).size_bytes - kFrameAlignment, 0, true};
}

Object parameter_object(const BlockState& block, const Request& request) {
  const GridState& grid = block.launch_state();
  const auto start = std::bit_cast<int64_t>(block.parameters);
  const SharedArray named = grid.program.variable_of(block.operation(request.operation).function, request.root);
  if (!named.variable || named.variable->space != ptx::Space::kParam || grid.program.checks == Checks::kNone)
    return {0, int64_t(grid.launch.parameters.size()), start, true};
  return {named.offset, int64_t(named.variable->size_bytes), start, true, false, false, named.variable->name};
}

Object look_up_global(const GridState& grid, uint64_t address) {
  const Launch& launch = grid.launch;
  if (const auto workspace = std::bit_cast<uint64_t>(&grid.workspace); address - workspace < sizeof grid.workspace)
    return {int64_t(workspace), sizeof grid.workspace, 0, true};
  const Mapping mapping = launch.device->map(address);
  const Object mapped{int64_t(mapping.base), int64_t(mapping.size_bytes), mapping.offset, mapping.size_bytes != 0,
                      true};
  if (!launch.monitor || grid.program.checks == Checks::kNone) return mapped;

  const DeviceHeap* heap = launch.device->existing_heap();
  const bool in_heap = heap && address - heap->memory().base < heap->memory().size_bytes;
  const Extent extent = in_heap ? heap->find(address) : launch.monitor->find(address);
  if (extent.state == Extent::State::kForeign) return mapped;
  if (extent.state != Extent::State::kNone)
    return {int64_t(extent.base),
            int64_t(extent.size_bytes),
            in_heap ? heap->memory().offset : mapping.offset,
            extent.state == Extent::State::kLive && (in_heap || mapped.usable),
            !in_heap,
            extent.state == Extent::State::kFreed,
            {},
            extent.claim,
            extent.denied};
  // The compiler's own tables and strings are variables that the program never registers.
  const std::vector<ptx::Variable>& variables = grid.program.module().variables;
  for (size_t i = 0; mapped.usable && i < launch.variable_addresses.size(); ++i)
    if (address - launch.variable_addresses[i] < variables[i].size_bytes)
      return {int64_t(launch.variable_addresses[i]),
              int64_t(variables[i].size_bytes),
              mapping.offset,
              true,
              false,
              false,
              variables[i].name};
  return {.known_to_monitor = true};
}

// Asking takes locks, and a kernel that follows a table of pointers asks for every lane. So each core remembers the
// live allocations that it has found in this launch. Those of the device heap are left out, as a kernel can free them.
Object global_object_at(const GridState& grid, uint64_t address) {
  struct Cached {
    uint64_t launch;
    int64_t base, size_bytes, offset;
    device::Claim claim;
  };
  constexpr unsigned kSlotBits = 11;
  static constinit thread_local std::array<Cached, (1 << kSlotBits) + 1> cache{};
  Cached &last = cache.back(), &slot = cache[base::hash_slot(address >> 8, kSlotBits)];
  for (const Cached* known : {&slot, &last})
    if (known->launch == grid.serial && address - known->base < static_cast<uint64_t>(known->size_bytes))
      return {known->base, known->size_bytes, known->offset, true, true, false, {}, known->claim};
  const Object found = look_up_global(grid, address);
  if (found.usable && found.known_to_monitor && found.denied.empty())
    slot = last = {grid.serial, found.base, found.size_bytes, found.offset, found.claim};
  return found;
}

Object global_object(const GridState& grid, const Request& request, uint64_t root) {
  if (root == 0 || !grid.launch.monitor || grid.program.checks == Checks::kNone)
    return global_object_at(grid, request.address);
  const Object of_root = global_object_at(grid, root);
  // The name of a variable is never the end pointer of another.
  const device::Claim claim = request.root.kind == RootKind::kModuleVariable ? device::Claim::kBase : of_root.claim;
  const uint64_t deciding = device::deciding_address(claim, of_root.base, root, request.address);
  return deciding == root ? of_root : global_object_at(grid, deciding);
}

bool is_denied(const GridState& grid, const Object& object, const Request& request) {
  return request.site != ptx::kNone && std::ranges::any_of(object.denied, [&](const device::DeniedRange& range) {
           return range.meets(request.address, request.size_bytes) &&
                  (range.denied & device::accesses_of(grid.program.kernel->sites[request.site].access)) != 0;
         });
}

uint64_t value_of_root(const Launch& launch, const Request& request) {
  uint64_t value = request.root_value;
  if (request.root.kind == RootKind::kParameter)
    std::memcpy(&value, launch.parameters.data() + request.root.index, sizeof value);
  else if (request.root.kind == RootKind::kModuleVariable)
    value = launch.variable_addresses[request.root.index];
  return value;
}

}  // namespace

std::optional<uint64_t> remote_rank(const BlockState& block, const Request& request) {
  const bool generic = request.space == ptx::Space::kGeneric;
  if ((generic ? space_at(request.address) : request.space) != ptx::Space::kShared) return std::nullopt;
  return rank_meant(block, request, static_cast<int64_t>(request.root_value - kSharedWindow),
                    static_cast<int64_t>(request.address - (generic ? kSharedWindow : 0)));
}

std::optional<ResolvedAddress> resolve(WarpState& warp, unsigned lane, const Request& request) {
  BlockState& block = *warp.owner;
  GridState& grid = block.launch_state();
  const bool generic = request.space == ptx::Space::kGeneric;
  ptx::Space space = generic ? space_at(request.address) : request.space;
  if (space == ptx::Space::kConstant) space = ptx::Space::kGlobal;
  const auto window = static_cast<int64_t>(generic ? window_of(space) : 0);
  const auto address = static_cast<int64_t>(request.address - window);
  const uint64_t root = value_of_root(grid.launch, request);
  const auto root_in_space = static_cast<int64_t>(root - window_of(space));

  const std::optional<Object> found =
      space == ptx::Space::kGlobal   ? global_object(grid, request, root)
      : space == ptx::Space::kShared ? shared_object(warp, lane, request, root_in_space, address)
      : space == ptx::Space::kLocal  ? local_object(warp, lane, request, root_in_space, address)
                                     : parameter_object(block, request);
  if (!found) return std::nullopt;
  const Object& object = *found;
  const bool inside = object.usable && object.holds(address, request.size_bytes) && !is_denied(grid, object, request);
  if (inside && (request.address & (request.alignment_bytes - 1)) == 0)
    return ResolvedAddress{
        {object.base + window, object.base + window + object.size_bytes, object.offset - window, request.root_value},
        space,
        !object.denied.empty()};

  if (request.only_asks) return std::nullopt;
  Violation violation{.kind = inside ? Violation::Kind::kMisaligned : Violation::Kind::kBadAddress,
                      .site = request.site,
                      .space = space,
                      .address = static_cast<uint64_t>(address),
                      .size_bytes = request.size_bytes,
                      .root = root};
  if (!object.known_to_monitor) {
    violation.object_base = object.base;
    violation.object_bytes = object.size_bytes;
    violation.object_freed = object.freed;
    violation.object_name = object.name;
  }
  if (block.count_refusal(warp, lane, request.operation)) block.report(warp, lane, request.operation, violation);
  if (!grid.launch.monitor || grid.program.checks == Checks::kNone)
    grid.end(inside ? Outcome::kMisalignedAddress : Outcome::kIllegalAddress);
  return std::nullopt;
}

void read_resolved(const WarpState& warp, unsigned lane, const ResolvedAddress& resolved, uint64_t address, void* to,
                   size_t bytes) {
  address += resolved.bounds.offset;
  if (resolved.space != ptx::Space::kLocal) {
    std::memcpy(to, std::bit_cast<const void*>(address), bytes);
    return;
  }
  for (size_t i = 0; i < bytes; ++i) static_cast<std::byte*>(to)[i] = warp.local[local_position(lane, address + i)];
}

void write_resolved(const WarpState& warp, unsigned lane, const ResolvedAddress& resolved, uint64_t address,
                    const void* from, size_t bytes) {
  address += resolved.bounds.offset;
  if (resolved.space != ptx::Space::kLocal) {
    std::memcpy(std::bit_cast<void*>(address), from, bytes);
    return;
  }
  for (size_t i = 0; i < bytes; ++i)
    warp.local[local_position(lane, address + i)] = static_cast<const std::byte*>(from)[i];
}

}  // namespace cuvet::cpu
