#include "check/calls/pools/parts.h"

#include <algorithm>
#include <mutex>
#include <string>
#include <unordered_set>
#include <utility>

#include "check/calls/lifetimes.h"
#include "check/calls/pools/mappings.h"
#include "check/order/order.h"
#include "host/python/tensors.h"
#include "report/exemptions.h"

namespace cuvet::check {
namespace {

AllocationRef find_parent(Checker& checker, const PartRequest& request, size_t size_bytes) {
  const auto can_hold_it = [&](const Allocation& parent) {
    return parent.live() && (!parent.parent || parent.pool != request.pool) && parent.holds(request.address) &&
           size_bytes <= parent.end() - request.address;
  };
  AllocationRef parent = checker.state.allocations.find(request.address);
  while (parent && !can_hold_it(*parent)) parent = AllocationRef(parent->parent);
  if (parent && parent->memory == Memory::kMapped && !parent->parent && !parent->has_parts)
    return take_reservation_as_segment(checker, parent);
  return parent;
}

// A program may clear its arena once, and count on that in the parts that it then makes.
void note_content_of_new_segment(State& state, const Allocation& segment) {
  const auto is_written = [](const Content& content, Span) { return content.state != Content::State::kUnwritten; };
  if (state.initialization.find({segment, 0, bytes(segment.size_bytes)}, is_written))
    state.filled_gaps.add({segment.base, segment.end()});
}

void forget_content_and_order(Checker& checker, const Allocation& part) {
  checker.state.initialization.forget(part);
  checker.order->forget(part);
}

}  // namespace

AllocationRef allocate_part(Checker& checker, const PartRequest& request, size_t size_bytes, bool is_heap) {
  State& state = checker.state;
  if (size_bytes == 0 && request.address != 0) state.empty_parts.add(request.pool, request.address);
  AllocationRef parent = size_bytes == 0 ? nullptr : find_parent(checker, request, size_bytes);
  if (!parent) return nullptr;
  if (!request.framework && !parent->has_parts) note_content_of_new_segment(state, *parent);

  auto part = std::make_shared<Allocation>();
  part->base = request.address;
  part->size_bytes = size_bytes;
  // Others may write a mapping, but a framework does not share its own without saying so.
  part->memory = request.framework && parent->memory == Memory::kMapped ? Memory::kDevice : parent->memory;
  part->device = parent->device;
  part->context = parent->context;
  part->stream_ordered = parent->stream_ordered;
  part->graph_owned = parent->graph_owned || (request.may_serve_graphs && !is_heap && state.graph_parts.is_capturing());
  part->awaits_launch = parent->awaits_launch;
  part->allocator = request.name;
  part->origin.stack = host::Stack::capture();
  part->tensor = host::python::shape_of_new_tensor(size_bytes);
  part->pool = request.pool;
  part->framework = request.framework;
  part->has_parts = part->has_closed_gaps = is_heap;
  part->parent = std::move(parent);
  AllocationRef added = state.allocations.add(std::move(part));
  if (!added || !state.graph_parts.admit(added)) return nullptr;
  state.initialization.begin(*added);
  if (is_heap || outermost(added)->is_shared)
    state.initialization.stop_following(*added);
  else if (!request.framework && state.filled_gaps.remove({added->base, added->end()}))
    state.initialization.assume_written(*added);
  return added;
}

AllocationRef find_part(const State& state, const void* pool, Address address) {
  AllocationRef part = state.allocations.find(address);
  while (part && (!part->parent || part->pool != pool)) part = AllocationRef(part->parent);
  return part;
}

bool free_part(Checker& checker, const PartRequest& request) {
  if (checker.state.empty_parts.remove(request.pool, request.address)) return true;
  GraphParts& graphs = checker.state.graph_parts;
  const AllocationRef part = find_part(checker.state, request.pool, request.address);
  // The pool may have handed it out before cuvet was told of the pool.
  if (!part) return true;
  const bool is_sound = part->base == request.address && part->live();
  if (!is_sound && request.framework) return true;
  if (!is_sound || (!part->graph_owned && !graphs.is_capturing()))
    return deallocate_part(checker, {.name = request.name, .address = request.address}, part);
  forget_content_and_order(checker, *part);
  graphs.retire(part, part->graph_owned || request.may_serve_graphs);
  return true;
}

void resize_part(Checker& checker, const PartRequest& request, size_t size_bytes) {
  const AllocationRef old = find_part(checker.state, request.pool, request.address);
  if (!old || old->base != request.address || !old->live()) {
    if (checker.state.empty_parts.remove(request.pool, request.address)) allocate_part(checker, request, size_bytes);
    return;
  }
  forget_content_and_order(checker, *old);
  const AllocationRef resized = allocate_part(checker, request, size_bytes);
  if (!resized) return checker.state.allocations.remove(old);
  resized->label = old->label.load();
  mark_written(checker.state, {old->base, std::min(old->end(), resized->end())});
}

void free_parts(Checker& checker, const PartRequest& request) {
  checker.state.empty_parts.remove_all(request.pool);
  for (const AllocationRef& part : checker.state.allocations.live_allocations())
    if (part->parent && part->pool == request.pool && part->live())
      free_part(checker, {request.name, request.pool, part->base});
}

void dissolve_pool(Checker& checker, const void* pool) {
  State& state = checker.state;
  state.empty_parts.remove_all(pool);
  for (const Piece& piece : state.allocations.pieces())
    for (AllocationRef part = piece.allocation; part->parent; part = AllocationRef(part->parent)) {
      if (part->pool != pool) continue;
      forget_content_and_order(checker, *part);
      state.permissions.forget({part->base, part->end()});
      state.allocations.remove(part);
    }
}

const char* keep_label(std::string_view label) {
  static constinit std::mutex mutex;
  static auto& labels = *new std::unordered_set<std::string>;
  const std::scoped_lock lock(mutex);
  return labels.emplace(label).first->c_str();
}

void mark_written(State& state, Span addresses) {
  for (Address at = addresses.begin; at < addresses.end;) {
    const Piece piece = state.allocations.find_piece(at);
    if (!piece.allocation || at >= piece.end) return;
    const Allocation& allocation = *piece.allocation;
    const Address end = std::min<Address>(piece.end, addresses.end);
    if (allocation.has_parts || !allocation.live())
      state.filled_gaps.add({at, end});
    else if (allocation.memory == Memory::kDevice)
      state.initialization.write({allocation, at - allocation.base, bytes(end - at)},
                                 {.state = Content::State::kWritten});
    else
      state.initialization.assume_written(allocation);
    at = end;
  }
}

}  // namespace cuvet::check
