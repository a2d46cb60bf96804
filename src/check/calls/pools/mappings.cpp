#include "check/calls/pools/mappings.h"

#include <algorithm>
#include <mutex>
#include <utility>
#include <vector>

#include "check/calls/lifetimes.h"
#include "check/order/order.h"

namespace cuvet::check {
namespace {

bool is_virtual_mapping(const AllocationRef& allocation) {
  return allocation && allocation->is_virtual_mapping() && allocation->live();
}

std::vector<AllocationRef> mappings_meeting(const Allocations& allocations, Span range) {
  std::vector<AllocationRef> found;
  AllocationRef allocation = outermost(allocations.find(range.begin));
  if (!allocation) allocation = allocations.next_above(range.begin);
  for (; allocation && allocation->base < range.end; allocation = allocations.next_above(allocation->base))
    if (is_virtual_mapping(allocation)) found.push_back(allocation);
  return found;
}

std::shared_ptr<Allocation> mapping_like(const Allocation& model, Span range) {
  auto mapping = std::make_shared<Allocation>();
  mapping->base = range.begin;
  mapping->size_bytes = range.size();
  mapping->memory = Memory::kMapped;
  mapping->device = model.device;
  mapping->allocator = model.allocator;
  mapping->origin = model.origin;
  mapping->label = model.label.load();
  return mapping;
}

void end_mapping(Checker& checker, const char* name, const AllocationRef& mapping) {
  if (record_free(checker, {.name = name, .api = Api::kDriver, .address = mapping->base}, mapping))
    checker.state.allocations.mark_released(mapping);
}

AllocationRef replace_by_reservation(Checker& checker, const Allocation& model, Span range) {
  range = checker.state.reservations.around(range);
  for (const AllocationRef& mapping : mappings_meeting(checker.state.allocations, range)) {
    range = {std::min<size_t>(range.begin, mapping->base), std::max<size_t>(range.end, mapping->end())};
    checker.order->forget(*mapping);
  }
  const std::shared_ptr<Allocation> segment = mapping_like(model, range);
  segment->has_parts = true;
  segment->allocator = "cuMemAddressReserve";
  return checker.state.allocations.add(segment);
}

}  // namespace

void add_mapping(Checker& checker, const char* name, Span range, int device) {
  Allocations& allocations = checker.state.allocations;
  const std::scoped_lock lock(checker.state.reservations.changing);
  if (checker.state.reservations.is_given_up(range) || is_virtual_mapping(outermost(allocations.find(range.begin))))
    return;
  Allocation fresh{.device = device, .allocator = name, .origin = {host::Stack::capture()}};
  AllocationRef first;
  for (const AllocationRef& neighbour : mappings_meeting(allocations, {range.begin - 1, range.end + 1})) {
    if (neighbour->has_parts) continue;
    range = {std::min<size_t>(range.begin, neighbour->base), std::max<size_t>(range.end, neighbour->end())};
    checker.order->forget(*neighbour);
    if (!first) first = neighbour;
  }
  allocations.add(mapping_like(first ? *first : fresh, range));
}

void add_foreign_mapping(Checker& checker, Span range) {
  State& state = checker.state;
  const std::scoped_lock lock(state.reservations.changing);
  const Span reserved = state.reservations.around(range);
  for (const AllocationRef& mapping : mappings_meeting(state.allocations, {reserved.begin - 1, reserved.end + 1}))
    if (!mapping->has_parts || (mapping->base < reserved.end && reserved.begin < mapping->end()))
      disown(checker, mapping->base);
  state.reservations.give_up(reserved);
  // What was unmapped there must not be taken for freed.
  for (AllocationRef old = state.allocations.next_above(reserved.begin - 1); old && old->base < reserved.end;
       old = state.allocations.next_above(old->base))
    state.allocations.remove(old);
}

void remove_mappings(Checker& checker, const char* name, Span range) {
  Allocations& allocations = checker.state.allocations;
  const std::scoped_lock lock(checker.state.reservations.changing);
  for (const AllocationRef& mapping : mappings_meeting(allocations, range)) {
    if (mapping->has_parts) {
      for (const AllocationRef& part : allocations.live_parts(*mapping))
        if (range.begin <= part->base && part->end() <= range.end)
          record_free(checker, {.name = name, .api = Api::kDriver, .address = part->base}, part);
      continue;
    }
    checker.order->forget(*mapping);
    const Span gone{std::max<size_t>(range.begin, mapping->base), std::min<size_t>(range.end, mapping->end())};
    end_mapping(checker, name, allocations.add(mapping_like(*mapping, gone)));
    for (const Span rest : {Span{mapping->base, gone.begin}, Span{gone.end, mapping->end()}})
      if (!rest.empty()) allocations.add(mapping_like(*mapping, rest));
  }
  checker.state.permissions.forget(range);
}

void remove_reservation(Checker& checker, const char* name, Span range) {
  const std::scoped_lock lock(checker.state.reservations.changing);
  checker.state.reservations.remove(range);
  for (const AllocationRef& segment : mappings_meeting(checker.state.allocations, range))
    if (segment->base == range.begin && segment->end() == range.end)
      end_mapping(checker, name, segment);
    else
      disown(checker, segment->base);
}

AllocationRef take_reservation_as_segment(Checker& checker, const AllocationRef& mapping) {
  if (!is_virtual_mapping(mapping)) return mapping;
  const std::scoped_lock lock(checker.state.reservations.changing);
  // Another thread may have been first.
  AllocationRef current = outermost(checker.state.allocations.find(mapping->base));
  if (!is_virtual_mapping(current)) return nullptr;
  return current->has_parts ? current : replace_by_reservation(checker, *current, {current->base, current->end()});
}

}  // namespace cuvet::check
