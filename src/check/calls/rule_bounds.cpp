// The rules on how far an operand reaches: not past its object, and not into an operand that the call writes.
#include <fmt/core.h>

#include <cstring>

#include "check/calls/rules.h"
#include "check/explain/describe.h"
#include "check/explain/operand_wording.h"
#include "host/mapping.h"
#include "report/exemptions.h"

namespace cuvet::check {
namespace {

report::Kind overrun_kind(const Target& target) {
  const bool on_host = target.object || (target.allocation && target.allocation->memory == Memory::kPinned);
  return on_host ? report::Kind::kHostBufferOverrun : report::Kind::kDeviceBufferOverrun;
}

ObjectBounds bounds_in(Address begin, Address end, const Target& target) {
  return {begin, end - begin, saturating_sum(target.address - begin, target.operand->footprint.hull().end)};
}

std::string limit_words(const Target& target, const ObjectBounds& bounds) {
  const std::string size = size_words(bounds.has_bytes);
  if (!target.object) return fmt::format("which has only {}", size);
  const host::Object& object = *target.object;
  if (!object.has_bound()) return fmt::format("but the mapped memory ends after {}", size);
  if (object.storage == host::Object::Storage::kFrame)
    return fmt::format(fmt::runtime(object.place ? "which has at most {}" : "but its stack frame ends after {}"), size);
  if (object.vector_end && object.element && object.element->size_bytes != 0)
    return fmt::format("whose {} elements have only {}", bounds.has_bytes / object.element->size_bytes, size);
  return fmt::format("which has only {}", size);
}

report::Finding word_overrun(const Evidence& evidence, const Target& target, const ObjectBounds& bounds) {
  const Operand& operand = *target.operand;
  const size_t skipped = operand.footprint.form == Footprint::Form::kBytes ? operand.footprint.origin_bytes : 0;
  const size_t offset = target.address - bounds.begin + skipped;
  const size_t span = operand.footprint.hull().end - skipped;
  const std::string place = offset == 0 ? preposition_of(operand) : fmt::format("at offset {} of", offset);
  const std::string amount = fmt::format("{}{}", operand.footprint.contiguous() ? "" : "a span of ", size_words(span));
  report::Finding finding{.message = fmt::format("{} {} {} {} {}, {}", evidence.call().name, verb_of(operand), amount,
                                                 place, object_words(target), limit_words(target, bounds)),
                          .help = explain_overrun(evidence, target, bounds),
                          .notes = origin_notes(target),
                          .label = fmt::format("{} goes {} past the end", parameter_words(target),
                                               size_words(bounds.needs_bytes - bounds.has_bytes))};
  if (const std::string shape = shape_words(operand); !shape.empty())
    finding.notes.insert(finding.notes.begin(), {fmt::format("{} is {}", parameter_words(target), shape), {}});
  if (target.object && target.object->slot_mate)
    finding.notes.push_back({fmt::format("the optimiser gave `{}` the same address, and that is too small as well",
                                         target.object->slot_mate->name),
                             target.object->slot_mate->declared});
  const Target* other = evidence.counterpart(target);
  if (const std::optional<ObjectBounds> other_bounds = other ? bounds_of(*other) : std::nullopt;
      other_bounds && other_bounds->overrun())
    finding.notes.push_back(
        {fmt::format("the copy also overruns {}, {}", object_words(*other), limit_words(*other, *other_bounds)), {}});
  return finding;
}

// A pointer just before an allocation, which is in the red zone of the one below or in no allocation at all.
std::optional<Verdict> check_underrun(const Evidence& evidence, const Target& target) {
  const AllocationRef above = evidence.state.allocations.next_above(target.address);
  if (!above || above->memory == Memory::kRegistered || above->base - target.address > kUnderrunBytes)
    return std::nullopt;
  if (target.allocation && target.address - target.allocation->end() < above->base - target.address)
    return std::nullopt;
  const auto word = [&evidence, &target, above] {
    const AddressDescription allocation = describe(above, target.address);
    return report::Finding{
        .message = fmt::format("{} {} {} starting {} before {}", evidence.call().name, verb_of(*target.operand),
                               size_words(target.operand->footprint.hull().end),
                               size_words(above->base - target.address), allocation.subject),
        .help = "the offset added to the pointer is negative: check the index, which starts at 0",
        .notes = allocation.notes,
        .label = fmt::format("{} points {}", parameter_words(target), allocation.position)};
  };
  const report::Kind kind = overrun_kind({.allocation = above});
  return Verdict{kind, &target, {}, word, true};
}

// Rows that run into the padding of a pitched allocation are harmless until they outgrow the pitch. But a width that is
// the element size times what was allocated suggests that the allocation was given a count.
std::optional<Verdict> check_row_width(const Evidence& evidence, const Target& target) {
  const Footprint& shape = target.operand->footprint;
  if (!target.allocation || target.allocation->pitch_bytes == 0 || shape.form != Footprint::Form::kPitched)
    return std::nullopt;
  const Allocation& allocation = *target.allocation;
  if (shape.pitch_bytes != allocation.pitch_bytes || shape.rows == allocation.pitch_bytes ||
      shape.rows <= allocation.width_bytes)
    return std::nullopt;
  const size_t element_bytes = declared_element_bytes(target);
  if (shape.rows != allocation.width_bytes * (element_bytes > 1 ? element_bytes : sizeof(float))) return std::nullopt;
  const auto word = [&] {
    return report::Finding{
        .message = fmt::format("{} {} rows of {} {} {}, whose rows have only {}", evidence.call().name,
                               verb_of(*target.operand), size_words(shape.rows), preposition_of(*target.operand),
                               object_words(target), size_words(allocation.width_bytes)),
        .help = fmt::format("{} takes the width in bytes, not in elements: pass {} * {} = {}", allocation.allocator,
                            allocation.width_bytes, shape.rows / allocation.width_bytes, shape.rows),
        .notes = origin_notes(target)};
  };
  constexpr report::Kind kKind = report::Kind::kDeviceBufferOverrun;
  return Verdict{kKind, &target, report::site(kKind, allocation.allocated), word}.as_guess();
}

bool may_coincide(const Operand& a, const Operand& b) {
  const auto allows = [](const Operand& one, const Operand& other) {
    return one.in_place_with && (one.in_place_with[0] == '*' || std::strcmp(one.in_place_with, other.name) == 0);
  };
  return allows(a, b) || allows(b, a);
}

bool conflict(const Call& call, const Target& written, const Target& other) {
  const Operand& a = *written.operand;
  const Operand& b = *other.operand;
  if (a.may_overlap || b.may_overlap || a.immediate || b.immediate || b.access == Access::kNone) return false;
  const bool same_pitch = a.footprint.pitch_bytes == b.footprint.pitch_bytes || a.footprint.columns == 1;
  if (written.address == other.address && same_pitch && (call.is_copy || may_coincide(a, b))) return false;
  return overlap(written.address, a.footprint, other.address, b.footprint);
}

report::Finding word_overlap(const Evidence& evidence, const Target& written, const Target& other) {
  const Call& call = evidence.call();
  const Address begin = std::max(written.address, other.address);
  const Address end = std::min(written.address + written.operand->footprint.hull().end,
                               other.address + other.operand->footprint.hull().end);
  report::Finding finding{
      .message =
          fmt::format("{} writes {} over {}, which it also {}: both are in {}", call.name, parameter_words(written),
                      parameter_words(other), other.operand->reads() ? "reads" : "writes", object_words(written)),
      .help = call.is_copy
                  ? "the result of a copy between overlapping ranges is undefined: copy through a second buffer"
                  : "the routine does not work in place: give the result a buffer of its own",
      .notes = origin_notes(written),
      .label = fmt::format("they overlap within {}", size_words(end - begin))};
  if (const std::optional<ObjectBounds> bounds = bounds_of(written))
    finding.notes.insert(finding.notes.begin(),
                         {fmt::format("{} starts at offset {} and {} at offset {}; they overlap within {}",
                                      parameter_words(written), written.address - bounds->begin, parameter_words(other),
                                      other.address - bounds->begin, size_words(end - begin)),
                          {}});
  return finding;
}

std::string start_words(const Target& target) {
  if (!target.allocation) return fmt::format("at {:#x}", target.address);
  return fmt::format("at offset {} of {}", target.address - target.allocation->base, object_words(target));
}

std::optional<Verdict> check_own_alignment(const Evidence& evidence, const Target& target) {
  const size_t alignment = target.operand->alignment_bytes;
  if (alignment == 0 || target.address % alignment == 0) return std::nullopt;
  const auto word = [&evidence, &target, alignment] {
    return report::Finding{
        .message = fmt::format("{} needs {} aligned to {} bytes, but it starts {}", evidence.call().name,
                               parameter_words(target), alignment, start_words(target)),
        .help = fmt::format("start it at a multiple of {} bytes, or copy it to a buffer of its own", alignment),
        .notes = origin_notes(target)};
  };
  return Verdict{report::Kind::kInvalidArgument, &target, {}, word, true}.as_guess(
      target.operand->may_bear_misalignment);
}

}  // namespace

std::optional<ObjectBounds> bounds_of(const Target& target) {
  if (!target.object)
    return target.allocation ? std::optional(bounds_in(target.allocation->base, target.allocation->end(), target))
                             : std::nullopt;
  const host::Object& object = *target.object;
  if (object.storage == host::Object::Storage::kFrame) return bounds_in(target.address, object.end, target);
  if (object.has_bound()) return bounds_in(object.begin, object.vector_end.value_or(object.end), target);
  if (target.allocation) return std::nullopt;  // the pages of a registered buffer may be protected for now
  const size_t needed = std::min(target.operand->footprint.hull().end, ~target.address);
  const host::Permission permission = target.operand->writes() ? host::Permission::kWrite : host::Permission::kRead;
  const size_t mapped = host::accessible_bytes(target.address, needed, permission);
  return mapped < needed ? std::optional(bounds_in(target.address, target.address + mapped, target)) : std::nullopt;
}

std::optional<Verdict> check_bounds(const Evidence& evidence, const Target& target) {
  const std::optional<ObjectBounds> bounds = bounds_of(target);
  if (target.where == Target::Where::kNowhere || (target.allocation && !target.allocation->holds(target.address)))
    if (std::optional<Verdict> underrun = check_underrun(evidence, target)) return underrun;
  if (!bounds || !bounds->overrun()) return check_row_width(evidence, target);

  const report::Kind kind = overrun_kind(target);
  // A buffer that is too small is overrun alike on the way there and back.
  const report::Site cause = target.object ? report::site(kind, bounds->begin, target.object->place.variable,
                                                          bounds->has_bytes, bounds->needs_bytes)
                                           : report::site(kind, target.allocation->allocated, bounds->needs_bytes);
  const bool within_capacity =
      target.object && target.object->vector_end && bounds->needs_bytes <= target.object->size_bytes();
  return Verdict{kind, &target, cause, [&evidence, &target, bounds] { return word_overrun(evidence, target, *bounds); },
                 !within_capacity};
}

std::optional<Verdict> check_alignment(const Evidence& evidence, const Target& target) {
  if (std::optional<Verdict> verdict = check_own_alignment(evidence, target)) return verdict;
  const size_t alignment = target.operand->entry_alignment_bytes;
  if (alignment == 0 || target.entry == Target::kWhole || target.address % alignment == 0) return std::nullopt;
  const auto word = [&evidence, &target, alignment] {
    return report::Finding{
        .message = fmt::format("{} needs its matrices aligned to {} bytes, but {} starts {}", evidence.call().name,
                               alignment, parameter_words(target), start_words(target)),
        .help =
            fmt::format("start each matrix at a multiple of {} bytes, or use the StridedBatched form, which allows for "
                        "any alignment",
                        alignment),
        .notes = origin_notes(target),
        .label = "tensor cores may fault on it, and cuBLAS cannot see the pointers in a table"};
  };
  return Verdict{report::Kind::kInvalidArgument, &target, {}, word, true}.as_guess(
      target.operand->may_bear_misalignment);
}

std::optional<Verdict> check_overlap(const Evidence& evidence, const Target& target) {
  if (!target.operand->writes() || target.operand->immediate) return std::nullopt;
  // In a large batch, comparing all pairs would be quadratic: there each entry meets its own inputs and its neighbour.
  constexpr size_t kMostComparedInPairs = 256;
  const auto& targets = evidence.inspection.targets;
  const auto verdict_against = [&](const Target& other) -> std::optional<Verdict> {
    if (&other == &target || other.allocation != target.allocation || !conflict(evidence.call(), target, other))
      return std::nullopt;
    return Verdict{report::Kind::kOverlappingBuffers, &target, {}, [&evidence, &target, &other] {
                     return word_overlap(evidence, target, other);
                   }};
  };
  if (targets.size() <= kMostComparedInPairs || target.entry == Target::kWhole) {
    for (const Target& other : targets)
      if (std::optional<Verdict> verdict = verdict_against(other)) return verdict;
    return std::nullopt;
  }
  report::count(report::Exemption::kBatchOverlapLimit);
  for (size_t first = 0; first < targets.size(); first += std::max<size_t>(targets[first].operand->table_entries, 1)) {
    const Operand& operand = *targets[first].operand;
    const size_t entry = &operand == target.operand ? target.entry + 1 : target.entry;
    if (entry >= operand.table_entries) continue;
    if (std::optional<Verdict> verdict = verdict_against(targets[first + entry])) return verdict;
  }
  return std::nullopt;
}

}  // namespace cuvet::check
