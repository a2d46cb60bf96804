// Names the cause of an overrun where its numbers show it.
//
// Each function knows one common slip and returns its remedy, or nothing. They go from the surest to the vaguest.
#include <fmt/core.h>

#include "check/calls/rules.h"
#include "check/explain/describe.h"
#include "check/explain/operand_wording.h"

namespace cuvet::check {
namespace {

struct Overrun {
  const Target& target;
  const Footprint& shape;
  ObjectBounds bounds;
  std::optional<ObjectBounds> other_bounds;  // of a copy's other side
  size_t offset_bytes;
  size_t span_bytes;
  size_t element_bytes;  // 0 if unknown
  std::string subject;
  std::string_view library;

  const host::Type* variable_type() const {
    const bool is_variable = target.object && target.object->storage != host::Object::Storage::kHeap;
    return is_variable && target.object->place ? target.object->place.type() : nullptr;
  }
  bool is_allocated() const {
    return target.object ? target.object->storage == host::Object::Storage::kHeap && !target.object->vector_end
                         : !target.allocation->symbol_name;
  }
};

std::string narrow_fortran_size(const Overrun& o) {
  return o.shape.form == Footprint::Form::kBytes ? fortran_size_help(o.shape.rows) : std::string();
}

std::string negative_size(const Overrun& o) {
  const long long value = negative_int_in(o.shape.form == Footprint::Form::kBytes ? o.shape.rows : o.span_bytes);
  if (value == 0) return {};
  return fmt::format(
      "the size is {} as a signed number: it overflowed `int`, or is a difference that came out negative. "
      "Compute it in size_t",
      value);
}

std::string address_of_container(const Overrun& o) {
  const host::Type* type = o.variable_type();
  if (!type || o.offset_bytes != 0) return {};
  const std::string name = o.target.object->name();
  if (type->form == host::Type::Form::kVector)
    return fmt::format("`&{0}` is the address of the std::vector itself: pass `{0}.data()`", name);
  if (type->form != host::Type::Form::kPointer) return {};
  if (type->language == host::Language::kFortran)
    return fmt::format(
        "the call got the address of `{}`, not the pointer that it holds: give that argument the VALUE "
        "attribute in the interface",
        name);
  return fmt::format("`&{0}` is the address of the pointer, not of the data: pass `{0}`", name);
}

std::string narrow_output(const Overrun& o) {
  if (!o.target.operand->immediate || o.shape.form != Footprint::Form::kScalar) return {};
  if (o.target.operand->element == Element::kPointer)
    return fmt::format("a device pointer takes 8 bytes: declare {} as {}", o.subject,
                       caller_is_fortran() ? "integer(8) or type(c_ptr)" : "a pointer");
  if (o.span_bytes == sizeof(size_t) && o.bounds.has_bytes == sizeof(int) && !is_floating(o.target.operand->element) &&
      caller_is_fortran())
    return fmt::format("{} is a size_t: declare {} as integer(c_size_t), in the interface too",
                       parameter_words(o.target), o.subject);
  return fmt::format("{} is a value of {}: declare {} with the type that the call takes, without a cast",
                     parameter_words(o.target), size_words(o.span_bytes), o.subject);
}

std::string reserved_vector(const Overrun& o) {
  if (!o.target.object || !o.target.object->vector_end || o.bounds.needs_bytes > o.target.object->size_bytes())
    return {};
  return fmt::format(
      "{} has the capacity but not the elements: call resize(), since reserve() and clear() leave size() "
      "behind",
      o.subject);
}

std::string truncated_allocation(const Overrun& o) {
  constexpr size_t kIntRange = size_t{1} << 32;
  if (o.bounds.needs_bytes < kIntRange || (o.bounds.needs_bytes - o.bounds.has_bytes) % kIntRange != 0) return {};
  return fmt::format(
      "{} is what is left of {} in 32 bits: the size of the allocation overflowed {}", o.bounds.has_bytes,
      o.bounds.needs_bytes,
      caller_is_fortran() ? "integer(c_int). Compute and pass it as integer(c_size_t)" : "`int`. Compute it in size_t");
}

std::string size_of_pointer(const Overrun& o) {
  if (!o.is_allocated()) return {};
  const bool is_count = o.element_bytes > 1 && o.bounds.has_bytes * o.element_bytes == o.bounds.needs_bytes;
  if (o.bounds.has_bytes == sizeof(void*) && !is_count)
    return fmt::format("8 bytes is the `sizeof` a pointer: allocate the size of what it points to, {}",
                       size_words(o.bounds.needs_bytes));
  if (o.element_bytes > sizeof(void*) && o.bounds.needs_bytes / o.element_bytes * sizeof(void*) == o.bounds.has_bytes)
    return fmt::format("{} has 8 bytes for each element, the `sizeof` a pointer, but an element has {}: allocate {}",
                       o.subject, o.element_bytes, size_words(o.bounds.needs_bytes));
  return {};
}

std::string offset_scaled_twice(const Overrun& o) {
  if (o.offset_bytes == 0 || o.element_bytes < 2 || o.offset_bytes % (o.element_bytes * o.element_bytes) != 0)
    return {};
  const size_t meant = o.offset_bytes / o.element_bytes;
  if (meant < o.span_bytes || meant % o.span_bytes != 0 || meant + o.span_bytes > o.bounds.has_bytes) return {};
  return fmt::format(
      "pointer arithmetic counts elements, so an offset in bytes is multiplied by {} twice: an offset of {} bytes "
      "would fit",
      o.element_bytes, meant);
}

// The call needs a whole multiple of what there is: one side has counted elements and the other bytes.
std::string count_and_bytes_mixed(const Overrun& o) {
  if (o.offset_bytes != 0 || o.bounds.has_bytes == 0 || o.bounds.needs_bytes % o.bounds.has_bytes != 0) return {};
  const size_t factor = o.bounds.needs_bytes / o.bounds.has_bytes;
  if (o.element_bytes != 0 ? factor != o.element_bytes : factor != 4 && factor != 8) return {};
  std::string count_for_bytes =
      fmt::format("{} is the number of elements, but an allocation is sized in bytes: allocate {} * {} = {} bytes",
                  o.bounds.has_bytes, o.bounds.has_bytes, factor, o.bounds.needs_bytes);
  const std::string twice =
      o.shape.element_bytes > 1
          ? fmt::format(
                "the count is in bytes, but the call counts elements and multiplies by their size again: pass {}",
                o.bounds.has_bytes / factor)
          : fmt::format("the size was multiplied by the element size twice: {} is in bytes already",
                        o.bounds.has_bytes);
  const bool whole_elements = o.bounds.has_bytes % factor == 0;
  if (!o.is_allocated() || (o.other_bounds && o.other_bounds->overrun())) return whole_elements ? twice : std::string();
  if (o.other_bounds || !whole_elements) return count_for_bytes;
  return fmt::format("either {}; or {}", count_for_bytes, twice);
}

std::string wrong_leading_dimension(const Overrun& o) {
  const Footprint& shape = o.shape;
  if (shape.form != Footprint::Form::kMatrix || !shape.rectangular() || shape.layers > 1 || shape.contiguous())
    return {};
  if (o.offset_bytes + saturating_product(shape.rows * shape.element_bytes, shape.columns) > o.bounds.has_bytes)
    return {};
  const size_t ld = shape.pitch_bytes / shape.element_bytes;
  const std::string name =
      o.target.operand->pitch_name ? fmt::format("`{}`", o.target.operand->pitch_name) : "the leading dimension";
  if (ld == shape.columns)
    return fmt::format(
        "{} is {}, the number of columns, as for a row-major matrix; {} is column-major, so here it is "
        "the number of rows, {}",
        name, ld, o.library, shape.rows);
  if (ld == shape.rows * shape.element_bytes)
    return fmt::format("{} counts elements, not bytes: pass {}", name, shape.rows);
  return fmt::format("{} is the distance between columns in elements; the matrix fits if that is {}, not {}", name,
                     shape.rows, ld);
}

std::string wrong_pitch(const Overrun& o) {
  const Footprint& shape = o.shape;
  if (shape.form != Footprint::Form::kPitched || shape.columns < 2) return {};
  const std::string name =
      o.target.operand->pitch_name ? fmt::format("`{}`", o.target.operand->pitch_name) : "the pitch";
  if (const size_t own = o.target.object ? 0 : o.target.allocation->pitch_bytes; own != 0) {
    if (own != shape.pitch_bytes)
      return fmt::format("{} is {}, but the allocation returned a pitch of {}: pass that", name, shape.pitch_bytes,
                         own);
    return fmt::format("{} has {} rows: the height and the depth count rows and slices, and only the width is in bytes",
                       o.subject, o.bounds.has_bytes / own);
  }
  const size_t dense = saturating_product(saturating_product(shape.rows, shape.columns), shape.layers);
  if (shape.pitch_bytes <= shape.rows || o.offset_bytes + dense > o.bounds.has_bytes) return {};
  return fmt::format("{} is {}, but each side has its own pitch, and the rows of {} fit only if they are {} apart",
                     name, shape.pitch_bytes, o.subject, size_words(shape.rows));
}

std::string wrong_increment(const Overrun& o) {
  const Footprint& shape = o.shape;
  if (shape.form != Footprint::Form::kVector || shape.contiguous() || shape.layers > 1 ||
      o.offset_bytes >= o.bounds.has_bytes)
    return {};
  const size_t fit =
      (o.bounds.has_bytes - o.offset_bytes + shape.pitch_bytes - shape.element_bytes) / shape.pitch_bytes;
  return fmt::format(
      "the count is of the elements used, and the increment is in elements: at an increment of {}, {} has "
      "room for {}",
      shape.pitch_bytes / shape.element_bytes, o.subject, fit);
}

std::string wrong_precision(const Overrun& o) {
  if (o.element_bytes != 8 || o.bounds.needs_bytes != 2 * o.bounds.has_bytes || o.offset_bytes != 0) return {};
  return fmt::format(
      "{} has 4 bytes for each element, but these elements have 8: check the type in its `sizeof`, or allocate {}",
      o.subject, size_words(o.bounds.needs_bytes));
}

std::string one_too_many(const Overrun& o) {
  if (o.bounds.needs_bytes - o.bounds.has_bytes != o.element_bytes || o.span_bytes <= o.element_bytes) return {};
  return fmt::format("that is exactly one element too many: {} has {}, at indices that start from 0", o.subject,
                     o.bounds.has_bytes / o.element_bytes);
}

std::string offset_not_subtracted(const Overrun& o) {
  if (o.offset_bytes == 0) return {};
  if (o.offset_bytes >= o.bounds.has_bytes)
    return "the pointer itself is past the end: check the offset that is added to it";
  return fmt::format(
      "only {} remain after the offset: shorten this call, as the last of several chunks must be, or "
      "give {} {}",
      size_words(o.bounds.has_bytes - o.offset_bytes), o.subject, size_words(o.bounds.needs_bytes));
}

}  // namespace

std::string explain_overrun(const Evidence& evidence, const Target& target, const ObjectBounds& bounds) {
  const Target* other = evidence.counterpart(target);
  size_t element_bytes = declared_element_bytes(target);
  if (element_bytes <= 1 && other) element_bytes = std::max(element_bytes, declared_element_bytes(*other));
  const std::string name = variable_name(target);
  const Overrun overrun{.target = target,
                        .shape = target.operand->footprint,
                        .bounds = bounds,
                        .other_bounds = other ? bounds_of(*other) : std::nullopt,
                        .offset_bytes = target.address - bounds.begin,
                        .span_bytes = target.operand->footprint.hull().end,
                        .element_bytes = element_bytes,
                        .subject = name.empty() ? "the buffer" : fmt::format("`{}`", name),
                        .library = api::library(evidence.call().api).title};
  for (const auto cause :
       {narrow_fortran_size, negative_size, narrow_output, address_of_container, reserved_vector, truncated_allocation,
        size_of_pointer, offset_scaled_twice, wrong_leading_dimension, wrong_pitch, wrong_increment,
        count_and_bytes_mixed, wrong_precision, one_too_many, offset_not_subtracted})
    if (std::string help = cause(overrun); !help.empty()) return help;
  return fmt::format("give {} at least {}, or make the call cover no more than {}", overrun.subject,
                     size_words(bounds.needs_bytes), size_words(bounds.has_bytes));
}

}  // namespace cuvet::check
