// Looks an address up in the stack, the heap and the modules, in that order.
//
// Optimisers let variables share a slot and merge the calls that use them, so the bound of a stack address is that of
// the largest variable over it in any scope of the function; a global's is its symbol's, such as a whole COMMON block.
#include "host/object.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <utility>

#include "base/old_libc.h"
#include "base/own_stack.h"
#include "host/dwarf/layout.h"
#include "host/mapping.h"
#include "host/process.h"
#include "host/stack.h"
#include "report/demangle.h"

namespace cuvet::host {
namespace {

using Storage = Object::Storage;

bool holds_typed_elements(const Holder& holder) {
  return holder.element && holder.element->scalar != Scalar::kByte && holder.element->scalar != Scalar::kUnknown;
}

// How far each search goes. The one that every call makes must not depend on how deep the program is.
struct Reach {
  int described_frames, frames;
  uint32_t row;
  bool anywhere;  // follows pointers outside the stack and the heap
};
constexpr Reach kQuickReach{12, 32, 16, false}, kFullReach{256, 256, UINT32_MAX, true};

bool same_scalar(const Type* a, const Type* b) {
  return a && b && (a == b || (a->scalar == b->scalar && a->scalar_bytes == b->scalar_bytes));
}

// Folds the variables that cover one address into an object.
class Covering {
 public:
  void add(const Variable& variable, uintptr_t begin, uintptr_t end, bool in_scope) {
    const Type* element = innermost_element(variable.type);
    types_agree_ &= !any_ || same_scalar(element, object_.element);
    if (!any_ || std::pair(end, in_scope) > std::pair(object_.end, named_in_scope_)) {
      object_ = {.begin = begin, .end = end, .place = {.variable = &variable, .whole = true}, .element = element};
      named_in_scope_ = in_scope;
    }
    any_ = true;
    if (in_scope && end > scoped_end_) {
      scoped_ = &variable;
      scoped_end_ = end;
    }
  }

  // Otherwise the address may belong to a temporary, which has no entry, in the slot of some variable.
  bool in_scope() const { return scoped_ != nullptr; }

  Object object(Storage storage) const {
    Object object = object_;
    object.storage = storage;
    if (!types_agree_) object.element = nullptr;
    if (storage == Storage::kStack && !named_in_scope_) {
      object.slot_mate = scoped_;
      object.mate_end = scoped_end_;
    }
    return object;
  }

 private:
  Object object_;
  const Variable* scoped_ = nullptr;  // the largest in scope
  uintptr_t scoped_end_ = 0;
  bool any_ = false, named_in_scope_ = false, types_agree_ = true;
};

// Calls `visit(slot, begin, end)` for each variable of `frame` that covers `address`.
template <class Visit>
void for_each_slot_over(const Frame& frame, uintptr_t address, Visit visit) {
  for (const Slot& slot : layout_of(frame.code()).slots) {
    const auto begin = slot.location.address(frame);
    if (!begin || *begin > address || *begin < frame.sp()) continue;
    const auto size = slot.bounds.empty() ? std::optional(slot.fixed_bytes) : slot.size_bytes(frame);
    // An optimiser may keep the start of a variable-length array, but not its length.
    // In Fortran a length of 0 is real, and such an array shares its address with the next.
    const bool unsized = !size || (*size == 0 && slot.variable->type->language != Language::kFortran);
    if (unsized && *begin == address && slot.in_scope) visit(slot, address, address);
    if (size && address - *begin < *size && (slot.bounds.empty() || *size <= frame.cfa() - *begin))
      visit(slot, *begin, *begin + *size);
  }
}

struct FrameExtent {
  uintptr_t high;
  const Code* code;
};

// Calls `visit(slot, begin, end)` for the variables over a stack address, and returns the frame that holds it. The
// arguments that a function gets in memory lie in its caller's frame, but only the function describes them.
template <class Visit>
std::optional<FrameExtent> search_stack(uintptr_t address, Visit visit) {
  constexpr uintptr_t kArgumentBytes = 4096;
  for (Frame frame; frame && frame.sp() <= address; ++frame) {
    if (address < frame.cfa() + kArgumentBytes) for_each_slot_over(frame, address, visit);
    if (address < frame.cfa() && !frame.code().is_signal_return)
      return FrameExtent{frame.cfa() - sizeof(void*), &frame.code()};
  }
  return {};
}

// A variable-length array whose length is lost ends, at the latest, where the next variable of its frame begins.
uintptr_t next_variable_above(uintptr_t address, uintptr_t limit) {
  Frame frame;
  while (frame && frame.cfa() <= address) ++frame;
  if (!frame) return limit;
  for (const Slot& slot : layout_of(frame.code()).slots) {
    // A struct may be described as lying in the element of an array that it was copied from.
    if (slot.variable->type->form == Type::Form::kStruct || !(slot.in_scope || slot.location.in_frame())) continue;
    if (const auto begin = slot.location.address(frame); begin && *begin > address) limit = std::min(limit, *begin);
  }
  return limit;
}

std::optional<Object> find_on_stack(uintptr_t address) {
  Covering covering;
  const Variable* unsized = nullptr;
  const auto frame = search_stack(address, [&](const Slot& slot, uintptr_t begin, uintptr_t end) {
    if (begin == end) unsized = slot.variable;
    if (begin != end) covering.add(*slot.variable, begin, end, slot.in_scope);
  });
  if (covering.in_scope() && !unsized) return covering.object(Storage::kStack);
  if (!frame || address >= frame->high) return {};
  return Object{.storage = Storage::kFrame,
                .begin = address,
                .end = unsized ? next_variable_above(address, frame->high) : frame->high,
                .place = {.variable = unsized, .whole = true},
                .element = unsized ? innermost_element(unsized->type) : nullptr,
                .lacks_split_file = layout_of(*frame->code).lacks_split_file};
}

std::optional<uint64_t> held_word(const Frame& frame, const Holder& holder, size_t offset, const Reach& reach) {
  if (holder.by_address) return holder.location.address(frame);
  offset += holder.place.offset;
  if (!holder.place.indirect) return holder.location.word(frame, offset);
  const auto target = holder.location.word(frame, 0);
  if (!target || !*target) return {};
  if (!reach.anywhere && !frame.on_stack(*target + offset, sizeof(void*)) && !find_heap_allocation(*target + offset))
    return {};
  return frame.load(*target + offset);
}

// Calls `visit(frame, holder, offset in its row, value)` for the pointers in reach, until it returns true.
template <class Visit>
bool visit_holders(const Frame& frame, const std::vector<Holder>& holders, const Reach& reach, Visit& visit) {
  for (const Holder& holder : holders)
    for (uint32_t index = 0; index < std::min(holder.count, reach.row); ++index)
      if (const auto value = held_word(frame, holder, index * holder.stride, reach))
        if (visit(frame, holder, index * holder.stride, *value)) return true;
  return false;
}

template <class Visit>
bool search_holders(const Reach& reach, Visit visit) {
  constexpr int kUnits = 4;
  const std::vector<Holder>* units[kUnits];
  int unit_count = 0, described = 0, depth = 0;
  Frame frame;
  for (; frame && depth < reach.frames && described < reach.described_frames; ++frame, ++depth) {
    const Layout& layout = layout_of(frame.code());
    if (!layout.described) continue;
    ++described;
    if (visit_holders(frame, layout.holders, reach, visit)) return true;
    if (unit_count < kUnits && std::find(units, units + unit_count, layout.globals) == units + unit_count)
      units[unit_count++] = layout.globals;
  }
  return std::any_of(units, units + unit_count, [&](auto* unit) { return visit_holders(frame, *unit, reach, visit); });
}

Place place_in_row(const Holder& holder, uint32_t offset) {
  Place place = holder.place;
  place.offset += offset;
  place.whole = holder.by_address;
  return place;
}

// A vector's size counts only if its first and last word match the allocation: a dead or moved vector's do not.
std::optional<uintptr_t> vector_end(const Frame& frame, const Holder& holder, uint32_t offset,
                                    const HeapAllocation& allocation) {
  const auto end = held_word(frame, holder, offset + sizeof(void*), kQuickReach);
  const auto capacity = held_word(frame, holder, offset + 2 * sizeof(void*), kQuickReach);
  const bool matches = allocation.allocator == Allocator::kNew && capacity == allocation.end() && end &&
                       *end >= allocation.begin && *end <= allocation.end();
  return matches ? end : std::nullopt;
}

Object describe_heap_allocation(const HeapAllocation& allocation) {
  Object object{.storage = Storage::kHeap,
                .begin = allocation.begin,
                .end = allocation.end(),
                .allocator = allocation.allocator,
                .allocated_at = allocation.allocated_at};
  int best_rank = -1;
  const Type* view = nullptr;
  uintptr_t deciding_frame = 0;
  search_holders(kQuickReach, [&](const Frame& frame, const Holder& holder, uint32_t offset, uint64_t value) {
    // The rest of that frame is searched only for views of another type.
    if (deciding_frame != 0 && frame.sp() != deciding_frame) return true;
    if (value - allocation.begin >= allocation.size_bytes && value != allocation.begin) return false;
    const bool is_vector = holder.type->form == Type::Form::kVector;
    const auto elements_end = is_vector ? vector_end(frame, holder, offset, allocation) : std::nullopt;
    if (is_vector && !elements_end && allocation.allocator == Allocator::kNew) return false;
    if (!holder.is_parameter && holds_typed_elements(holder)) {
      object.has_several_types |= view && !same_scalar(view, holder.element);
      view = holder.element;
    }
    if (value != allocation.begin || deciding_frame != 0) return false;
    if (is_vector) object.vector_end = elements_end;
    const bool owns = is_vector || holder.type->form == Type::Form::kDescriptor;
    const bool typed = holder.element && holder.element->scalar != Scalar::kByte;
    // The variable that a pointer was passed from says more than the parameter.
    const int rank = owns ? 4 : 2 * !holder.is_parameter + typed;
    if (rank > best_rank) {
      best_rank = rank;
      object.place = place_in_row(holder, offset);
      if (owns || typed || !object.element) object.element = holder.element;
      object.element_is_hint = !owns;
    }
    // Further out there may be the vector that this pointer was taken from.
    if (owns || (rank == 3 && allocation.allocator != Allocator::kNew)) deciding_frame = frame.sp();
    return false;
  });
  if (object.has_several_types) object.element = nullptr;
  return object;
}

// What the symbol table and the debug information say of the symbol over `address`, kept by the symbol's address.
struct GlobalObject {
  Symbol symbol;
  std::vector<Global> variables;
  Variable undescribed;
};

const GlobalObject* global_at(uintptr_t address) {
  const ProcessLock lock;
  Module* module = Module::at(address);
  const auto symbol = module ? module->symbol_at(address) : std::nullopt;
  if (!symbol) return nullptr;
  static auto& known = *new std::map<std::pair<const Module*, uintptr_t>, GlobalObject>;
  const auto [found, fresh] = known.try_emplace({module, symbol->begin});
  if (fresh)
    found->second = base::on_own_stack([&] {
      return GlobalObject{
          *symbol, module->globals_in(symbol->begin, symbol->end), {.name = report::variable_name(symbol->name)}};
    });
  return &found->second;
}

bool covers(const Global& global, uintptr_t address) {
  return global.variable->type && address - global.address < global.variable->type->size_bytes;
}

std::optional<Object> find_global(uintptr_t address) {
  const GlobalObject* global = global_at(address);
  if (!global) return {};
  Covering covering;
  for (const Global& part : global->variables)
    if (covers(part, address))
      covering.add(*part.variable, part.address, part.address + part.variable->type->size_bytes, true);
  Object object = covering.object(Storage::kGlobal);
  if (!covering.in_scope()) {
    object.place = {.variable = &global->undescribed, .whole = true};
    object.begin = global->symbol.begin;
  }
  object.end = global->symbol.end;
  object.table_end = global->symbol.table_end;
  return object;
}

Place part_at(const Variable& variable, uintptr_t offset) {
  return offset <= UINT32_MAX ? Place{&variable, static_cast<uint32_t>(offset)} : Place{&variable, 0, false, true};
}

Place place_on_stack(uintptr_t address) {
  Place place;
  search_stack(address, [&](const Slot& slot, uintptr_t begin, uintptr_t) {
    if (slot.in_scope && slot.variable->is_users && !place) place = part_at(*slot.variable, address - begin);
  });
  return place;
}

// A member of an object that some pointer, most often `this`, leads to; or a variable that moves between registers.
Place place_by_holder(uintptr_t address) {
  Place place;
  search_holders(kQuickReach, [&](const Frame& frame, const Holder& holder, uint32_t offset, uint64_t) {
    const auto base = holder.place.indirect ? holder.location.word(frame, 0) : holder.location.address(frame);
    if (!base || holder.by_address || *base + holder.place.offset + offset != address) return false;
    place = place_in_row(holder, offset);
    return true;
  });
  return place;
}

const std::vector<Holder>& module_holders(Module& module) {
  const ProcessLock lock;
  static auto& known = *new std::map<const Module*, std::vector<Holder>>;
  const auto [found, fresh] = known.try_emplace(&module);
  if (fresh) found->second = base::on_own_stack([&] { return holders_among(module.globals()); });
  return found->second;
}

}  // namespace

Object find_object(uintptr_t address) {
  // With no limit on its size, the main stack's extent may take in the heap.
  const auto here = reinterpret_cast<uintptr_t>(__builtin_frame_address(0));
  const StackExtent& stack = thread_stack();
  const bool in_stack = stack.holds(address) && (address > here || !stack.holds(here));
  // A fiber's stack is a heap allocation, a global or a mapping, of which its frames know more.
  if (constexpr uintptr_t kLargestFiberStack = 8 << 20; !stack.holds(here) && address - here < kLargestFiberStack)
    if (const auto object = find_on_stack(address); object && object->storage == Storage::kStack) return *object;
  if (!in_stack)
    if (const auto allocation = find_heap_allocation(address)) return describe_heap_allocation(*allocation);
  if (const auto object = in_stack ? find_on_stack(address) : find_global(address)) return *object;
  const bool readable = accessible_bytes(address, 1, Permission::kRead) == 1;
  return {.storage = readable ? Storage::kMapping : Storage::kUnmapped, .begin = address, .end = address};
}

Object blame_overrun(const Object& object, uintptr_t end) {
  if (!object.slot_mate || object.slot_mate->type->size_bytes == 0 || end <= object.end) return object;
  return {.storage = object.storage,
          .begin = object.mate_end - object.slot_mate->type->size_bytes,
          .end = object.mate_end,
          .place = {.variable = object.slot_mate, .whole = true},
          .element = object.element ? innermost_element(object.slot_mate->type) : nullptr,
          .slot_mate = object.place.variable,
          .mate_end = object.end};
}

bool is_within_string_literal(uintptr_t address, size_t size_bytes) {
  return base::loaded_module_at(reinterpret_cast<void*>(address)).path && size_bytes != 0 && is_read_only(address) &&
         std::memchr(reinterpret_cast<const void*>(address), 0, size_bytes - 1) == nullptr;
}

Place place_at(uintptr_t address) {
  if (thread_stack().holds(address)) {
    if (const Place place = place_on_stack(address)) return place;
  } else if (const auto allocation = find_heap_allocation(address)) {
    if (const Place place = place_by_holder(address)) return place;
    // An element of a vector or of a malloc'ed table goes by the table's name.
    return describe_heap_allocation(*allocation).place;
  } else if (const GlobalObject* global = global_at(address)) {
    for (const Global& part : global->variables)
      if (covers(part, address)) return part_at(*part.variable, address - part.address);
    return {.variable = &global->undescribed, .whole = true};
  }
  return place_by_holder(address);
}

Place find_holder(uintptr_t begin, uintptr_t end) {
  // A library's array may keep a header before its elements, and so point into the allocation.
  enum Rank { kNoHolder, kLibrarys, kInteriorParameter, kInterior, kMember, kParameter, kVariable };
  Rank best_rank = kNoHolder;
  Place best;
  auto visit = [&](const Frame&, const Holder& holder, uint32_t offset, uint64_t value) {
    if (value != begin && (value < begin || value >= end)) return false;
    const Rank rank = !place_in_row(holder, offset).is_in_users_words() ? kLibrarys
                      : value != begin                   ? (holder.is_parameter ? kInteriorParameter : kInterior)
                      : !holder.place.variable->is_users ? kMember
                      : holder.is_parameter              ? kParameter
                                                         : kVariable;
    if (rank > best_rank) {
      best_rank = rank;
      best = place_in_row(holder, offset);
    }
    return rank == kVariable;
  };
  search_holders(kFullReach, visit);
  if (best_rank >= kParameter) return best;
  const Module* searched = nullptr;
  int depth = 0;
  for (Frame frame; frame && depth < kFullReach.frames; ++frame, ++depth) {
    Module* module = frame.code().module;
    if (!layout_of(frame.code()).described || std::exchange(searched, module) == module) continue;
    if (visit_holders(frame, module_holders(*module), kFullReach, visit)) break;
  }
  return best;
}

Place find_nearest_holder(uintptr_t begin, uintptr_t end) {
  Place nearest;
  search_holders(kFullReach, [&](const Frame&, const Holder& holder, uint32_t offset, uint64_t value) {
    if (value == begin && holder.place.variable->is_users) nearest = place_in_row(holder, offset);
    return static_cast<bool>(nearest);
  });
  return nearest ? nearest : find_holder(begin, end);
}

size_t count_row_pointers(uintptr_t address, size_t limit) {
  size_t count = 0;
  while (count < limit && find_heap_allocation(Frame::word_at(address + count * sizeof(void*)))) ++count;
  return count;
}

std::string Object::declaration() const {
  if (!place) return {};
  if (!place.variable->type) return place.variable->name;
  return Variable{place.name(), place.type()}.declaration();
}

report::SourceLocation Object::origin() const {
  if (storage == Storage::kHeap && allocated_at)
    if (const report::Stack frames = Stack::of({&allocated_at, 1}).user_frames();
        !frames.empty() && frames[0].has_line())
      return frames[0];
  // A pointer may be declared far from the allocation's origin, as a parameter is.
  const bool declares = place && !place.indirect && (storage != Storage::kHeap || !element_is_hint);
  return declares && place.variable->is_users ? place.variable->declared : report::SourceLocation{};
}

}  // namespace cuvet::host
