// The slow path's side of BoundsTester.
//
// ptxas moves whatever it can out of a loop, cold or not, and then keeps it in registers. So a call passes little more
// than an address; what is known beforehand goes into a Probe, in memory.
#include <set>

#include "device/monitor.h"
#include "gpu/rewrite/bounds.h"

namespace cuvet::gpu {
namespace {

using analysis::immediate;
using analysis::register_operand;
using analysis::Root;
using ptx::Operand;
using ptx::Type;
using Against = GuardedAccess::Against;

constexpr size_t kMaskBits = 32;

}  // namespace

Operand BoundsTester::add_probe(const Group& group, std::span<const GuardedAccess* const> accesses, const Root& root,
                                bool narrow) {
  Probe probe{
      .count = static_cast<uint8_t>(group.members.size()),
      .against = group.widest->against == Against::kAllShared ? Probe::Against::kAllShared : Probe::Against::kTable};
  if (root.kind == Root::Kind::kParameter) {
    probe.against = Probe::Against::kParameter;
    probe.object = parameter_of(root);
  } else if (root.kind != Root::Kind::kUnknown) {
    const ptx::Variable& variable = variable_of(root);
    probe.against = is_dynamic_shared(variable) ? Probe::Against::kDynamicShared : Probe::Against::kObject;
    probe.object = variable.size_bytes;
  }
  writer_.module.instrumented.needs_table |= probe.against == Probe::Against::kTable;
  for (const uint32_t member : group.members) probe.mask |= 1U << member % kMaskBits;
  std::vector<ProbedAccess> probed;
  for (const uint32_t member : group.members) {
    const GuardedAccess& access = *accesses[member];
    probed.push_back({static_cast<int32_t>(access.form.offset_bytes), access.site, access.effect.size_bytes,
                      static_cast<uint8_t>(access.effect.alignment_bytes - 1), static_cast<uint8_t>(member % kMaskBits),
                      narrow, device::accesses_of(access.effect.access)});
  }
  return writer_.module.add_probe(probe, probed);
}

BoundsTester::ProbeArguments BoundsTester::arguments_of(const Group& group,
                                                        std::span<const GuardedAccess* const> accesses) {
  const GuardedAccess& access = *group.widest;
  const std::vector<Root> roots = access.strayed || access.roots.empty() ? std::vector{Root()} : access.roots;
  const Operand address = address_of(access, roots[0]);
  const Type type = type_of(address);
  const auto widened = [&](const Operand& value) {
    return type_of(value) == Type::kB32 ? writer_.compute(Type::kB64, "cvt.u64.u32", {value}) : value;
  };
  const auto base_of = [&](const Root& root) {
    if (root.kind == Root::Kind::kUnknown)
      return access.root_holder == ptx::kNone ? immediate(0) : register_operand(access.root_holder);
    return root.kind == Root::Kind::kParameter ? immediate(0)
                                               : widened(limits_of(root, access.effect.space, type).base);
  };
  Operand probe = add_probe(group, accesses, roots[0], type == Type::kB32), base = base_of(roots[0]);
  for (const Root& root : std::span(roots).subspan(1)) {
    const Operand chosen =
        writer_.compute(Type::kPred, "setp.eq.b64", {register_operand(access.root_holder), root_value(root)});
    probe =
        writer_.compute(Type::kB32, "selp.b32", {add_probe(group, accesses, root, type == Type::kB32), probe, chosen});
    base = writer_.compute(Type::kB64, "selp.b64", {base_of(root), base, chosen});
  }
  return {probe, widened(address), base, access.effect.size_bytes ? immediate(0) : size_of(access)};
}

Operand BoundsTester::judge_group(const Group& group, std::span<const GuardedAccess* const> accesses) {
  const GuardedAccess& access = *group.widest;
  const ProbeArguments given = arguments_of(group, accesses);
  const bool cached = access.against == Against::kCached;
  if (cached && cache_slot_.kind == Operand::Kind::kSink)
    cache_slot_ = analysis::add_variable(
        function_, {.space = ptx::Space::kLocal, .alignment_bytes = 8, .size_bytes = sizeof(Range), .is_array = true});
  const Operand result =
      writer_.call(Helper::kJudge,
                   {{given.probe, Type::kB32},
                    {given.address, Type::kB64},
                    {given.root, Type::kB64},
                    {given.size_bytes, Type::kB32},
                    writer_.launch(),
                    {cached ? to_generic(cache_slot_, ptx::Space::kLocal) : immediate(0), Type::kB64}},
                   sizeof(uint32_t));
  Operand mask = writer_.compute(Type::kB32, "ld.param.b32", {analysis::address_operand(result)});
  if (cached) {
    writer_.emit("ld.local.b64",
                 {cache_of(access).base, analysis::address_operand(cache_slot_, offsetof(Range, base))});
    writer_.emit("ld.local.b64",
                 {cache_of(access).size_bytes, analysis::address_operand(cache_slot_, offsetof(Range, size_bytes))});
  }
  return mask;
}

std::vector<Operand> BoundsTester::judge(std::span<const GuardedAccess* const> accesses) {
  std::vector<Operand> masks;
  for (size_t i = 0; i < accesses.size(); i += kMaskBits)
    masks.push_back(writer_.compute(Type::kB32, "mov.b32", {immediate(0)}));
  for (const Group& group : BoundsTester::group(accesses, kMaskBits)) {
    const Operand done = analysis::add_label(function_), &mask = masks[group.members[0] / kMaskBits];
    if (const std::optional<Operand>& guard = group.widest->instruction->guard)
      writer_.emit("bra", {done}, analysis::negated(*guard));
    writer_.emit("or.b32", {mask, mask, judge_group(group, accesses)});
    writer_.place(done);
  }
  return masks;
}

std::vector<Operand> BoundsTester::test_out_of_line(std::span<const GuardedAccess* const> accesses,
                                                    const std::optional<Operand>& exempt) {
  std::vector<Operand> masks((accesses.size() + kMaskBits - 1) / kMaskBits);
  for (const Group& group : BoundsTester::group(accesses, kMaskBits)) {
    ProbeArguments given = arguments_of(group, accesses);
    const auto skip_if = [&](const Operand& predicate) {
      const Operand none = immediate(kNoProbe), own = given.probe;
      given.probe = predicate.negated
                        ? writer_.compute(Type::kB32, "selp.b32", {own, none, analysis::negated(predicate)})
                        : writer_.compute(Type::kB32, "selp.b32", {none, own, predicate});
    };
    if (const std::optional<Operand>& guard = group.widest->instruction->guard) skip_if(analysis::negated(*guard));
    if (exempt) skip_if(*exempt);
    const Operand result = writer_.call(Helper::kTest,
                                        {{given.probe, Type::kB32},
                                         {given.address, Type::kB64},
                                         {given.root, Type::kB64},
                                         {given.size_bytes, Type::kB32},
                                         writer_.launch()},
                                        sizeof(uint32_t));
    const Operand allowed = writer_.compute(Type::kB32, "ld.param.b32", {analysis::address_operand(result)});
    Operand& mask = masks[group.members[0] / kMaskBits];
    mask = mask.kind == Operand::Kind::kSink ? allowed : writer_.compute(Type::kB32, "or.b32", {mask, allowed});
    writer_.module.instrumented.tests_out_of_line++;
  }
  return masks;
}

bool BoundsTester::refill_caches(std::span<const GuardedAccess* const> accesses) {
  std::set<uint32_t> refilled;
  for (const GuardedAccess* access : accesses) {
    if (access->against != Against::kCached || !refilled.insert(access->family).second) continue;
    const Operand pointer =
        register_operand(access->root_holder == ptx::kNone ? access->form.holder : access->root_holder);
    const Operand range = writer_.call(
        Helper::kLookUp,
        {{pointer, Type::kB64}, {writer_.bounds_field(Type::kB64, offsetof(LaunchHeader, table)), Type::kB64}},
        sizeof(Range));
    writer_.emit("ld.param.b64", {cache_of(*access).base, analysis::address_operand(range, offsetof(Range, base))});
    writer_.emit("ld.param.b64",
                 {cache_of(*access).size_bytes, analysis::address_operand(range, offsetof(Range, size_bytes))});
  }
  return !refilled.empty();
}

}  // namespace cuvet::gpu
