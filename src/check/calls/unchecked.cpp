#include "check/calls/unchecked.h"

#include <fmt/core.h>

#include <algorithm>

#include "host/stack.h"
#include "report/exemptions.h"

namespace cuvet::check {
namespace {

using report::Omission;

std::string with_advice_to_build(const std::string& why) {
  return host::Stack::capture().is_from_python_package() ? why : why + "; build with -g";
}

bool computes_with_floating_types(const Call& call) {
  return !api::is_runtime_or_driver(call.api) && std::ranges::any_of(call.operands, [](const Operand& operand) {
    return operand.reads() && is_floating(operand.element);
  });
}

}  // namespace

bool UncheckedOperands::count_again(Omission omission) {
  report::UncheckedCount* count = counts_[static_cast<size_t>(omission)].load(std::memory_order_acquire);
  if (count) count->fetch_add(1, std::memory_order_relaxed);
  return count != nullptr;
}

void UncheckedOperands::list_first(Omission omission, std::string_view what, std::string_view why) {
  counts_[static_cast<size_t>(omission)] =
      &report::unchecked(omission, what, why, [] { return host::Stack::capture().location(); });
}

// To look up a line is slow, so stacks are remembered: by their id if they have one, else by its complement.
bool UncheckedOperands::caller_has_line() {
  const host::Stack stack = host::Stack::capture().native_part();
  std::atomic<uintptr_t>& known = stacks_with_line_[stack.id() % stacks_with_line_.size()];
  if (const uintptr_t id = known.load(std::memory_order_relaxed); id == stack.id() || id == ~stack.id())
    return id == stack.id();
  const bool has_line = !stack.is_from_python_package() && stack.location().has_line();
  known.store(has_line ? stack.id() : ~stack.id(), std::memory_order_relaxed);
  return has_line;
}

void UncheckedOperands::list_frame_target(const host::Object& object) {
  if (!object.lacks_split_file && caller_has_line()) return report::count(report::Exemption::kUnsizedStackBuffer);
  const Omission omission = object.lacks_split_file ? Omission::kSplitDebugInfo : Omission::kFrameBounds;
  if (count_again(omission)) return;
  list_first(omission, "the exact bounds of buffers on the stack",
             object.lacks_split_file ? "their debug information is split off into a .dwo file that was not found; keep "
                                       "that file where the compiler wrote it, or build without -gsplit-dwarf"
                                     : with_advice_to_build("their functions have no debug information"));
}

void UncheckedOperands::list_host_target(const Target& target) {
  const host::Object& object = *target.object;
  if (object.storage == host::Object::Storage::kFrame) list_frame_target(object);
  if (object.has_several_types) report::count(report::Exemption::kTypedViews);
  if (object.storage == host::Object::Storage::kMapping &&
      !host::is_within_string_literal(target.address, target.operand->footprint.hull().end) &&
      !count_again(Omission::kMappingBounds))
    list_first(
        Omission::kMappingBounds, "the exact bounds of some host buffers",
        "they are not heap allocations, globals or variables of the calling thread, so only their mapping is known");
  if (object.slot_mate && target.address + target.operand->footprint.hull().end > object.mate_end &&
      !count_again(Omission::kSharedSlot))
    list_first(Omission::kSharedSlot, "the exact bounds of variables that share a stack slot",
               fmt::format("a call covers more than `{}`, but may have been given `{}`, which the optimiser put at the "
                           "same address; build with -O0 or -fstack-reuse=none",
                           object.slot_mate->name, object.name()));
}

void UncheckedOperands::list(const Inspection& inspection) {
  for (const Target& target : inspection.targets) {
    if (target.operand->immediate) continue;
    if ((target.where == Target::Where::kUnseenDevice || target.where == Target::Where::kUnseenShared) &&
        !count_again(Omission::kDeviceBounds))
      list_first(Omission::kDeviceBounds, "the bounds of some device operands",
                 "a library that cuvet does not see allocated them");
    if (target.where == Target::Where::kHost) list_host_target(target);
  }
  if (computes_with_floating_types(inspection.call) && !caller_has_line() && !count_again(Omission::kElementTypes))
    list_first(
        Omission::kElementTypes,
        fmt::format("the types of the arrays and scalars that {} is given", api::library(inspection.call.api).title),
        with_advice_to_build("the code that calls it has no debug information"));
}

}  // namespace cuvet::check
