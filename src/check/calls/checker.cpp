// Takes a call through the rules, and records what it did.
#include "check/calls/checker.h"

#include <fmt/core.h>

#include <cstring>
#include <vector>

#include "api/rows.h"
#include "check/calls/lifetimes.h"
#include "check/calls/rule_initialization.h"
#include "check/calls/rules.h"
#include "check/calls/statuses.h"
#include "check/explain/operand_wording.h"
#include "check/explain/typed_alternative.h"
#include "check/order/order.h"
#include "host/freed.h"
#include "host/mapping.h"
#include "host/unwritten.h"
#include "report/exemptions.h"
#include "report/settings.h"

namespace cuvet::check {
namespace {

// A cause comes before what it would lead to: row pointers and a wrong element size also overrun.
constexpr Rule kRules[] = {check_lifetime,     check_existence,      check_space,           check_device,
                           check_row_pointers, check_host_type,      check_device_type,     check_uploaded_size,
                           check_bounds,       check_protection,     check_alignment,       check_overlap,
                           check_flat_read,    check_initialization, check_unwritten_upload};

// The object that an access up to `end` is held to.
host::Object object_meant(host::Object object, Address end) {
  if (end <= object.end || end > object.table_end || !report::exempt(report::Exemption::kLinkerTable))
    return host::blame_overrun(object, end);
  object.end = object.table_end;
  object.element = nullptr;
  return object;
}

void locate_outside_allocations(Target& target, BackEnd& back_end) {
  const auto ask_back_end = [&] {
    const BackEnd::Owner owner = back_end.owner_of(target.address);
    if (owner == BackEnd::Owner::kNobody) return false;
    target.where = owner == BackEnd::Owner::kDevice ? Target::Where::kUnseenDevice : Target::Where::kUnseenShared;
    return true;
  };
  // To find that no host object is there is slow, so the likelier side is asked first.
  const Space space = target.operand->space;
  const bool in_heap = host::find_heap_allocation(target.address).has_value();
  // Asked before anything allocates, which could put the allocation to use again.
  if (!in_heap) target.freed = host::find_freed_allocation(target.address);
  const bool freed = target.freed.has_value();
  const bool device_first = space == Space::kDevice || freed || (space == Space::kAny && !in_heap);
  if ((device_first && ask_back_end()) || freed) return;
  const host::Object object = host::find_object(target.address);
  if (object.storage != host::Object::Storage::kUnmapped) {
    target.where = Target::Where::kHost;
    target.object = object_meant(object, saturating_sum(target.address, target.operand->footprint.hull().end));
  } else if (!device_first) {
    ask_back_end();
  }
}

// A pool may clear or copy a whole segment, whose base is that of its first part too.
AllocationRef allocation_meant_by_call(AllocationRef found, Address address, size_t size_bytes) {
  if (!found->parent || found->framework || (found->live() && size_bytes <= found->end() - address)) return found;
  for (AllocationRef whole = found->parent; whole && whole->base == address; whole = AllocationRef(whole->parent))
    if (whole->size_bytes == size_bytes && report::exempt(report::Exemption::kWholeSegment)) return whole;
  return found;
}

Target locate(const Operand& operand, Address address, size_t entry, const State& state, BackEnd& back_end) {
  Target target{.operand = &operand, .address = address, .entry = entry};
  if (address == 0) return target;
  target.allocation = find_current_allocation(state, back_end, address);
  if (!target.allocation) {
    locate_outside_allocations(target, back_end);
    return target;
  }
  target.where = Target::Where::kAllocation;
  if (target.allocation->parent)
    target.allocation = allocation_meant_by_call(target.allocation, address, operand.footprint.hull().end);
  if (target.allocation->memory == Memory::kRegistered) target.object = host::find_object(address);
  return target;
}

// No type rules out a pointer that leads nowhere, and a guess may be no mistake at all.
const char* alternative_for(const Call& call, const Verdict& verdict, const Target& target) {
  if (!verdict.word || verdict.is_guess || target.where == Target::Where::kNowhere) return nullptr;
  return typed_alternative(call, verdict.kind, caller_is_fortran());
}

void record_blame(State& state, const Call& call, const Verdict& verdict, const Target& target) {
  using enum report::Kind;
  if (verdict.refuses && verdict.cause) state.blame.record_proof(*verdict.cause);
  if (verdict.is_guess && verdict.kind == kElementTypeMismatch) excuse_writes(call, state);
  if (!target.allocation) return;
  if (verdict.kind == kUninitializedRead || verdict.kind == kElementTypeMismatch ||
      (verdict.kind == kInvalidArgument && verdict.is_guess)) {
    state.initialization.assume_written(*target.allocation);
  } else if (!verdict.is_guess && (verdict.kind == kDeviceBufferOverrun || verdict.kind == kHostBufferOverrun)) {
    const size_t offset = target.address - target.allocation->base;
    state.blame.record(*target.allocation, verdict.kind, saturating_sum(offset, target.operand->footprint.hull().end));
  }
}

// Adds what only the entry point knows to the words of a verdict.
void add_library_words(const Call& call, const Target& target, Verdict& verdict) {
  if (!verdict.word || (!call.explain && !target.operand->filled_by)) return;
  verdict.word = [&call, &target, kind = verdict.kind, plain = std::move(verdict.word)] {
    report::Finding finding = plain();
    const Operand& operand = *target.operand;
    if (operand.filled_by)
      finding.notes.push_back({fmt::format("{} was described here, by {}", parameter_words(target), operand.filled_by),
                               operand.filled_at.location()});
    const std::optional<ObjectBounds> bounds = bounds_of(target);
    const size_t room = bounds ? bounds->has_bytes - std::min(bounds->has_bytes, target.address - bounds->begin) : 0;
    if (call.explain) call.explain({kind, operand, object_words(target), room}, finding);
    return finding;
  };
}

// Runs the rules in order until one refuses the call. Each reports at most one target.
void judge(Inspection& inspection, State& state, BackEnd& back_end) {
  const Evidence evidence{inspection, state, back_end};
  for (const Rule rule : kRules) {
    for (size_t index = 0; index < inspection.targets.size(); ++index) {
      std::optional<Verdict> verdict = rule(evidence, inspection.targets[index]);
      if (!verdict) continue;
      if (verdict->is_guess && verdict->cause && state.blame.is_proved(*verdict->cause)) {
        verdict->is_guess = false;
        verdict->refuses = true;
      }
      if (verdict->word && verdict->kind == report::Kind::kInvalidArgument && inspection.targets[index].address == 0)
        verdict->cause = state.blame.cause_of_null_operand(inspection.targets[index].operand->footprint.hull().end);
      add_library_words(inspection.call, inspection.targets[index], *verdict);
      raise(*verdict, alternative_for(inspection.call, *verdict, inspection.targets[index]));
      inspection.reported |= !verdict->is_guess;
      inspection.refused = verdict->refuses;
      record_blame(state, inspection.call, *verdict, inspection.targets[index]);
      if (inspection.refused) return;
      break;
    }
  }
}

// Adds a target for each pointer in the table of a batched call.
void follow_table(Inspection& inspection, const Operand& operand, const State& state, BackEnd& back_end) {
  const Call& call = inspection.call;
  std::vector<Address> pointers(operand.table_entries);
  if (call.deferred ||
      !back_end.read(pointers.data(), operand.address, pointers.size() * sizeof(Address), call.stream)) {
    inspection.writes_unknown_memory |= operand.writes();
    report::unchecked(fmt::format("the matrices of {}", call.name),
                      "its array of pointers cannot be read while a graph is captured, or after the device has failed");
    return;
  }
  for (size_t entry = 0; entry < pointers.size(); ++entry)
    inspection.targets.push_back(locate(operand, pointers[entry], entry, state, back_end));
}

// Whether a routine that copies or swaps elements is not known to be given those of its own type.
bool moves_other_type(const Inspection& inspection, const Target& target, const Initialization& initialization) {
  if (!target.operand->moves_bits) return false;
  const Element own = real_part(target.operand->element);
  return std::ranges::any_of(inspection.targets, [&](const Target& from) {
    return from.operand->reads() &&
           (!from.allocation || from.allocation->memory != Memory::kDevice ||
            initialization.find(from.placed(), [own](const Content& content, Span) { return content.type != own; }));
  });
}

// Keeps what will explain a later read of the rest: a count of elements was given for a size in bytes, or the pitch
// was left out. A call that destroys its input counts as a write of no bytes.
void note_counted_write(const Call& call, const Target& target, State& state) {
  Initialization& initialization = state.initialization;
  const Allocation& allocation = *target.allocation;
  const Footprint& shape = target.operand->footprint;
  if (target.operand->destroyed)
    return initialization.set_counted_write(allocation, CountedWrite{call.name, 0, host::Stack::capture()});
  if (shape.form != Footprint::Form::kBytes || target.address != allocation.base) return;
  const size_t written = shape.hull().end, factor = allocation.size_bytes / written;
  if (allocation.is_size_without_pitch(written)) {
    state.has_doubtful_content = true;
    return initialization.set_counted_write(allocation, CountedWrite{call.name, written, host::Stack::capture(), true});
  }
  const host::Type* element = factor > 1 && allocation.size_bytes % written == 0 ? pointee_of(allocation) : nullptr;
  const bool is_count =
      allocation.size_bytes % written == 0 && (element ? factor == element->size_bytes : factor == 4 || factor == 8);
  initialization.set_counted_write(
      allocation, is_count ? std::optional(CountedWrite{call.name, written, host::Stack::capture()}) : std::nullopt);
}

// Work that is still to come may fill pinned memory.
bool is_unwritten_on_host(const Target& source) {
  const Footprint& shape = source.operand->footprint;
  const Span read = shape.contiguous() ? shape.hull() : Span{shape.hull().begin, shape.hull().begin + shape.rows};
  return !source.allocation && source.object->storage == host::Object::Storage::kHeap &&
         host::is_unwritten(source.object->begin, source.object->size_bytes(), source.address + read.begin,
                            source.address + read.end);
}

Content content_written(const Inspection& inspection, const Target& target, const Target* source,
                        const Initialization& initialization) {
  Content content{.state = Content::State::kWritten};
  if (target.operand->scratch) return content;
  if (target.operand->destroyed)
    return {.state = Content::State::kUnwritten,
            .writer = inspection.call.name,
            .origin = {.stack = host::Stack::capture()}};
  if (source && source->object) {
    content.type = floating_type_of(*source->object);
    content.uploaded = true;
    if (is_unwritten_on_host(*source)) content.doubt = Content::Doubt::kUnwrittenOnHost;
    content.origin.place = source->object->place;
  } else if (is_floating(target.operand->element) && !moves_other_type(inspection, target, initialization)) {
    content.type = real_part(target.operand->element);
  }
  if (const Footprint& shape = target.operand->footprint; source && shape.element_bytes > sizeof(float)) {
    content.element_bytes = shape.element_bytes;
    content.element_count = shape.rows * shape.columns;
  }
  if (content.type == Element::kUntyped && content.element_bytes == 0 && content.doubt == Content::Doubt::kNone)
    return {.state = Content::State::kWritten};
  content.writer = inspection.call.name;
  content.origin.stack = host::Stack::capture();
  return content;
}

void record_writes(const Inspection& inspection, State& state, BackEnd& back_end) {
  if (inspection.writes_unknown_memory) state.initialization.assume_all_written();
  const Evidence evidence{inspection, state, back_end};
  for (const Target& target : inspection.targets) {
    if (!target.allocation || !target.operand->writes()) continue;
    const Allocation& allocation = *target.allocation;
    if (allocation.memory == Memory::kManaged) state.initialization.assume_written(allocation);
    if (allocation.memory != Memory::kDevice) continue;
    if (const Span hull = target.operand->footprint.hull(); allocation.has_parts)
      state.filled_gaps.add({target.address + hull.begin, target.address + hull.end});
    const Target* source = evidence.counterpart(target);
    note_counted_write(inspection.call, target, state);
    if (inspection.call.deferred) {
      state.initialization.write_at_any_time(allocation, target.placed().hull());
    } else if (source && source->allocation && !source->object) {
      state.initialization.copy(target.placed(), source->placed());
    } else {
      const Content content = content_written(inspection, target, source, state.initialization);
      if (content.doubt != Content::Doubt::kNone) state.has_doubtful_content = true;
      state.initialization.write(target.placed(), content);
    }
  }
}

void record_captured_objects(const Inspection& inspection, State& state) {
  for (const Target& target : inspection.targets)
    if (target.object && !target.operand->immediate)
      state.captured_objects.add(target.address, {*target.object, host::Lifetime(*target.object, target.address),
                                                  inspection.call.name, host::Stack::capture()});
}

void refuse(Inspection& inspection, int status, State& state, BackEnd& back_end) {
  inspection.refused = true;
  inspection.status = status;
  state.has_refused_a_call = true;
  excuse_writes(inspection.call, state);
  if (inspection.call.is_copy && !inspection.call.operands.empty())
    if (const AllocationRef meant = state.allocations.find(inspection.call.operands[0].address);
        meant && meant->live()) {
      state.has_doubtful_content = true;
      state.initialization.write({*meant, 0, bytes(meant->size_bytes)},
                                 {.state = Content::State::kWritten, .doubt = Content::Doubt::kRefusedCopy});
    }
  if (inspection.call.api == Api::kRuntime) back_end.leave_invalid_value_error();
}

// The tables of pointers are operands themselves, and must be sound before they are read.
bool judge_tables(Checker& checker, const Call& call) {
  Call tables{.name = call.name, .api = call.api, .stream = call.stream, .deferred = call.deferred};
  for (const Operand& operand : call.operands) {
    if (operand.table_entries == 0 || operand.footprint.empty()) continue;
    const auto entries = static_cast<int64_t>(operand.table_entries);
    Operand table{operand.name, operand.address, vector(sizeof(Address), entries), Space::kDevice};
    table.element = Element::kPointer;
    table.space_help =
        "the array of pointers must be in device memory too: allocate one with cudaMalloc, and copy the "
        "pointers there with cudaMemcpy";
    tables.add(table);
  }
  Inspection inspection{tables};
  for (const Operand& table : tables.operands)
    inspection.targets.push_back(locate(table, table.address, Target::kWhole, checker.state, checker.back_end));
  judge(inspection, checker.state, checker.back_end);
  return !inspection.refused;
}

}  // namespace

void excuse_writes(const Call& call, State& state) {
  for (const Operand& operand : call.operands) {
    if (!operand.writes()) continue;
    if (operand.table_entries != 0) state.initialization.assume_all_written();
    if (const AllocationRef allocation = state.allocations.find(operand.address))
      state.initialization.assume_written(*allocation);
  }
  // With its sides swapped, a copy was meant to write its source.
  if (!call.is_copy || call.operands.size() < 2) return;
  if (const AllocationRef allocation = state.allocations.find(call.operands[1].address))
    state.initialization.assume_written(*allocation);
}

const Target* Evidence::counterpart(const Target& target) const {
  if (!call().is_copy || inspection.targets.size() != 2) return nullptr;
  return &inspection.targets[&target == inspection.targets.data() ? 1 : 0];
}

void raise(const Verdict& verdict, const char* alternative) {
  if (!verdict.word) return;
  const host::Stack stack = host::Stack::capture();
  const report::Site here = report::site(verdict.kind, stack.id(),
                                         verdict.target ? verdict.target->operand->name : nullptr, verdict.is_guess);
  if (report::repeat(here)) return;
  report::Finding finding = verdict.word();
  finding.kind = verdict.kind;
  if (verdict.is_guess) finding.severity = report::Severity::kWarning;
  stack.locate(finding);
  if (alternative) offer(finding, alternative);
  const bool is_warning = finding.severity == report::Severity::kWarning;
  report::add(here, finding, verdict.cause ? std::optional(folding_cause(*verdict.cause, is_warning)) : std::nullopt);
}

report::Site folding_cause(report::Site cause, bool is_warning) {
  return report::site(report::Kind{}, cause, is_warning);
}

report::Site early_free_of(const Allocation& allocation) {
  return report::site(report::Kind::kUseAfterFree, allocation.allocated);
}

report::Site host_buffer_at(Address address) {
  const std::optional<host::HeapAllocation> in_heap = host::find_heap_allocation(address);
  return report::site(report::Kind::kWrongMemorySpace, address, in_heap ? in_heap->allocated_at : 0);
}

Checker::Checker(BackEnd& back_end)
    : state(back_end.capabilities()), back_end(back_end), order(std::make_unique<Order>(state, back_end)) {}

Checker::~Checker() = default;

Inspection Checker::inspect(Call& call) {
  if (!call.starts_later) report::count_call();
  Inspection inspection{call};
  if (call.refused) {
    refuse(inspection, invalid_value_status(call.api), state, back_end);
    return inspection;
  }
  if (call.invalid) {
    const InvalidArgument& invalid = *call.invalid;
    raise({.kind = report::Kind::kInvalidArgument,
           .word = [&] { return report::Finding{.message = invalid.message, .help = invalid.help}; }});
    inspection.reported = true;
    excuse_writes(call, state);
    if (invalid.status) refuse(inspection, *invalid.status, state, back_end);
    return inspection;
  }
  if (call.uses_stream && !admit_handle(call.name, Handles::Kind::kStream, call.stream)) {
    inspection.reported = true;
    refuse(inspection, api::is_runtime_or_driver(call.api) ? kInvalidHandleStatus : invalid_value_status(call.api),
           state, back_end);
    return inspection;
  }
  if (call.uses_stream && call.asynchronous && !call.deferred) call.deferred = back_end.is_capturing(call.stream);

  const bool has_tables = std::ranges::any_of(call.operands, &Operand::table_entries);
  inspection.reported = inspection.refused = has_tables && !judge_tables(*this, call);
  if (!inspection.refused) {
    for (const Operand& operand : call.operands) {
      if (operand.footprint.empty()) continue;
      if (operand.table_entries != 0)
        follow_table(inspection, operand, state, back_end);
      else
        inspection.targets.push_back(locate(operand, operand.address, Target::kWhole, state, back_end));
    }
    judge(inspection, state, back_end);
  }
  if (inspection.refused) {
    order->note_failure(inspection);
    refuse(inspection, invalid_value_status(call.api), state, back_end);
  } else {
    unchecked_.list(inspection);
  }
  return inspection;
}

void Checker::conclude(Inspection& inspection, int status) {
  const Call& call = inspection.call;
  if (call.asynchronous) state.quarantine.note_work();
  if (status == 0) {
    if (call.deferred) record_captured_objects(inspection, state);
    order->submit(inspection);
    judge_reads_after_kernels(inspection, state, back_end);
    record_writes(inspection, state, back_end);
    return;
  }
  order->note_failure(inspection);
  excuse_writes(call, state);
  if (!inspection.reported && !call.may_fail) report_failure(*this, call.name, call.api, status);
}

void Checker::conclude_plain(const char* name, const api::Function& function, int status) {
  report::count_call();
  if (function.per_thread != api::PerThreadForm::kNone) state.quarantine.note_work();
  if (&function == &CUVET_ROW(cudaDeviceSynchronize) && status == 0)
    state.quarantine.note_idle(back_end.current_device(Api::kRuntime));
  order->note_call(name, function.order);
  if (status != 0) report_failure(*this, name, function.status_api(), status);
}

void Checker::conclude_undescribed(const char* name, const api::Function& function, int status) {
  state.initialization.assume_all_written();
  state.quarantine.note_work();
  if (api::is_runtime_or_driver(function.api)) state.handles.expect_unknown();
  order->host_waited_for_all();
  conclude_plain(name, function, status);
}

void Checker::note_unseen_code(std::string_view what) {
  if (state.unseen_code == nullptr) state.unseen_code = strndup(what.data(), what.size());
  state.handles.expect_unknown();
  order->give_up(what);
}

void Checker::finish(int exit_status) {
  order->finish();
  const bool has_failed = state.has_refused_a_call || state.has_warned_of_failure || report::has_reported_error();
  if (report::settings().leak_check) report_leaks(state, exit_status != 0 && has_failed);
}

}  // namespace cuvet::check
