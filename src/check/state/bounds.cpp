#include "check/state/bounds.h"

#include <utility>

namespace cuvet::check {
namespace {

using device::Claim;

// Whether a correct program may run from the allocation into a neighbour, or hold the end of one that cuvet does not
// know.
bool may_join_neighbours(const Allocation& allocation, const device::Capabilities& capabilities) {
  if (allocation.memory == Memory::kRegistered || allocation.is_virtual_mapping()) return true;
  return (allocation.symbol_name || allocation.graph_owned) && !capabilities.separates_variables;
}

Claim claim_of(const Allocation& allocation, const Allocation* before, const device::Capabilities& capabilities) {
  // A pointer to a segment may be used for any of its parts.
  if (allocation.has_parts) return Claim::kNone;
  if (allocation.parent) return before ? Claim::kWholeOrEnd : Claim::kWhole;
  return before || may_join_neighbours(allocation, capabilities) ? Claim::kNone : Claim::kBase;
}

// `below` is the innermost allocation at the byte before the piece, if there is one.
Bounds bounds_of_piece(Piece piece, const AllocationRef& below, const device::Capabilities& capabilities) {
  bool touches = below && !below->released && below->end() == piece.begin;
  if (touches && below->has_parts && piece.allocation->parent) {
    // A framework gives kernels nothing but its parts. Others may give them the end of the segment before.
    if (!piece.allocation->framework) return {std::move(piece.allocation), piece.begin, piece.end, Claim::kNone, below};
    touches = false;
  }
  const Claim claim = claim_of(*piece.allocation, touches ? below.get() : nullptr, capabilities);
  return {std::move(piece.allocation), piece.begin, piece.end, claim, touches ? below : nullptr};
}

Piece piece_at(const State& state, Address address, Sequence as_of, const LaunchMemory& memory) {
  if (memory.graph_parts)
    for (const AllocationRef& part : *memory.graph_parts)
      if (part->holds(address)) return {part, part->base, part->end()};
  return state.allocations.find_piece(address, as_of);
}

}  // namespace

LaunchMemory memory_of_launch(const State& state, int device, std::string_view kernel,
                              std::span<const std::byte> parameters) {
  return {kernel.empty() ? nullptr : state.graph_parts.parts_of_launch(kernel, parameters),
          state.permissions.restrictions(device)};
}

Span Bounds::reach(Address root) const {
  const bool may_be_end = claim == Claim::kWholeOrEnd && root == begin && before->live();
  return {may_be_end ? before->base : begin, is_open() ? end : begin};
}

Bounds bounds_for(const State& state, Address root, Sequence as_of, const LaunchMemory& memory) {
  Piece piece = piece_at(state, root, as_of, memory);
  if (!piece.allocation) return {};
  const AllocationRef below = piece_at(state, piece.begin - 1, as_of, memory).allocation;
  return bounds_of_piece(std::move(piece), below, state.capabilities);
}

std::vector<Bounds> all_bounds(const State& state) {
  std::vector<Piece> pieces = state.allocations.pieces();
  std::vector<Bounds> all;
  all.reserve(pieces.size());
  const AllocationRef none;
  for (Piece& piece : pieces)
    all.push_back(bounds_of_piece(std::move(piece), all.empty() ? none : all.back().allocation, state.capabilities));
  return all;
}

device::Extent extent_at(const State& state, Address address, Sequence as_of, const LaunchMemory& memory) {
  using ExtentState = device::Extent::State;
  const Bounds bounds = bounds_for(state, address, as_of, memory);
  if (!bounds.allocation) return {.state = ExtentState::kForeign};
  if (address >= bounds.end || bounds.allocation->has_closed_gaps) return {};
  return {bounds.allocation->live(as_of) ? ExtentState::kLive : ExtentState::kFreed, bounds.begin,
          bounds.end - bounds.begin, bounds.claim,
          memory.restrictions ? memory.restrictions->meeting({bounds.begin, bounds.end})
                              : std::span<const device::DeniedRange>()};
}

bool add_written_through(const State& state, Address root, std::vector<AllocationRef>& written) {
  const Bounds bounds = bounds_for(state, root);
  if (!bounds.allocation || bounds.allocation->has_parts) return false;
  // A base that proves nothing still leads only to neighbours, and of those only the one before can be followed.
  if (root != bounds.begin && !bounds.holds_root(root)) return false;
  written.push_back(bounds.allocation);
  if (root != bounds.begin || !bounds.before) return true;
  written.push_back(bounds.before);
  return !bounds.before->has_parts;
}

}  // namespace cuvet::check
