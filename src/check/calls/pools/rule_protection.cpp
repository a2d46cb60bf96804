// The rule that a call keeps to the access rights of a mapping.
#include <fmt/core.h>

#include "check/calls/rules.h"
#include "check/explain/denials.h"
#include "check/explain/operand_wording.h"

namespace cuvet::check {

std::optional<Verdict> check_protection(const Evidence& evidence, const Target& target) {
  const Permissions& permissions = evidence.state.permissions;
  const Operand& operand = *target.operand;
  if (!permissions.are_used() || !target.allocation || target.allocation->memory != Memory::kMapped ||
      evidence.call().deferred || !operand.footprint.contiguous())
    return std::nullopt;
  const int device = target.allocation->device;
  const RestrictionsRef restrictions = permissions.restrictions(device);
  const Span hull = operand.footprint.hull();
  const Denial* found = restrictions ? restrictions->find({target.address + hull.begin, target.address + hull.end},
                                                          (operand.reads() ? device::kReadAccess : 0) |
                                                              (operand.writes() ? device::kWriteAccess : 0))
                                     : nullptr;
  // Another device may have rights of its own.
  if (!found || !found->is_enforced || evidence.back_end.current_device(Api::kDriver) != device) return std::nullopt;
  const auto word = [&evidence, &target, denial = *found] {
    report::Finding finding{.message = fmt::format("{} {} {}, which {}", evidence.call().name, verb_of(*target.operand),
                                                   object_words(target), denial_words(denial)),
                            .notes = origin_notes(target)};
    explain_denial(finding, denial);
    return finding;
  };
  return Verdict{report::Kind::kInvalidArgument, &target, {}, word, true};
}

}  // namespace cuvet::check
