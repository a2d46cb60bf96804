// A quick test may fail for an access that is fine, since the slow path decides. It must never pass a bad
// one.
#include "gpu/rewrite/bounds.h"

#include <fmt/core.h>

#include <bit>
#include <numeric>

#include "ptx/module.h"

namespace cuvet::gpu {
namespace {

using analysis::AddressForm;
using analysis::immediate;
using analysis::register_operand;
using analysis::Root;
using ptx::Instruction;
using ptx::Operand;
using ptx::Space;
using ptx::Type;
using Against = GuardedAccess::Against;
using Cause = UncheckedAccess::Cause;

constexpr size_t kMaxRootsTestedInline = 4;

bool is_unset(const Operand& predicate) { return predicate.kind == Operand::Kind::kSink; }

// The rows and columns of a `wmma` fragment in memory, with the rows `stride` elements apart; 0 rows if not known.
struct FragmentExtent {
  unsigned rows = 0, columns = 0;
};

FragmentExtent fragment_extent(const Instruction& instruction) {
  const unsigned m = instruction.shape.m, n = instruction.shape.n, k = instruction.shape.k;
  if (k == 0 || instruction.types.empty()) return {};
  const FragmentExtent extent{instruction.has(ptx::Mod::kB) ? k : m, instruction.has(ptx::Mod::kA) ? k : n};
  return instruction.has(ptx::Mod::kCol) ? FragmentExtent{extent.columns, extent.rows} : extent;
}

}  // namespace

std::vector<uint32_t> GuardedAccess::tested() const {
  std::vector<uint32_t> registers;
  const auto add = [&](const Operand& operand) {
    if (operand.kind == Operand::Kind::kReg) registers.push_back(operand.index);
  };
  if (form.holder != ptx::kNone) registers.push_back(form.holder);
  if (root_holder != ptx::kNone) registers.push_back(root_holder);
  if (instruction->guard) add(*instruction->guard);
  if (effect.size_operand != ptx::kNone) add(instruction->operands[effect.size_operand]);
  return registers;
}

BoundsTester::BoundsTester(CodeWriter& writer)
    : writer_(writer),
      kernel_(writer.module.kernel),
      function_(writer.function),
      forms_(kernel_, function_),
      proofs_(writer, forms_.def_use()),
      families_(function_.registers.size()) {
  std::iota(families_.begin(), families_.end(), 0);
  // Pointers that are copied into each other probably point into one allocation.
  for (const Instruction& instruction : function_.body) {
    if (!instruction.is(ptx::Op::kMov, ptx::Op::kSelp) || ptx::bits_of(instruction.type()) != 64) continue;
    for (size_t i = 1; i < std::min<size_t>(instruction.operands.size(), 3); i++)
      if (instruction.operands[0].kind == Operand::Kind::kReg && instruction.operands[i].kind == Operand::Kind::kReg)
        families_[family_of(instruction.operands[0].index)] = family_of(instruction.operands[i].index);
  }
}

uint32_t BoundsTester::family_of(uint32_t holder) {
  while (families_[holder] != holder) holder = families_[holder] = families_[families_[holder]];
  return holder;
}

const ptx::Variable& BoundsTester::variable_of(const Root& root) const {
  return (root.kind == Root::Kind::kVariable ? function_.variables : kernel_.module->variables)[root.index];
}

uint32_t BoundsTester::parameter_of(const Root& root) const {
  const auto& pointers = kernel_.pointer_parameters;
  return std::ranges::find(pointers, root.index, &analysis::PointerParameter::offset) - pointers.begin();
}

// Returns false for an access that cannot be tested.
bool BoundsTester::choose_bounds(GuardedAccess& access, const analysis::Site& site) {
  const Space space = access.effect.space;
  if (site.root.kind == Root::Kind::kReg) access.root_holder = site.root.index;
  access.roots = site.root.kind == Root::Kind::kReg || site.root.kind == Root::Kind::kUnknown ? site.candidates
                                                                                              : std::vector{site.root};
  access.strayed = site.root.kind == Root::Kind::kUnknown;
  const bool may_be_global = space == Space::kGeneric || space == Space::kGlobal;
  if (!access.roots.empty() && access.roots.size() <= kMaxRootsTestedInline && (may_be_global || !access.strayed))
    return true;
  access.roots.clear();
  if (space == Space::kShared) {
    access.against = Against::kAllShared;
    access.root_holder = ptx::kNone;
    return true;
  }
  access.against = Against::kCached;
  access.family = access.root_holder == ptx::kNone ? ptx::kNone : family_of(access.root_holder);
  if (may_be_global) cache_of(access);
  return may_be_global;
}

bool BoundsTester::is_surely_inside(const GuardedAccess& access, uint32_t position) {
  const AddressForm& form = access.form;
  const bool is_from_root = form.kind == AddressForm::Kind::kRoot || form.kind == AddressForm::Kind::kOffset;
  if (!is_from_root || access.roots[0].kind == Root::Kind::kParameter || !access.is_aligned || access.size_bytes == 0)
    return false;
  const auto fits = [&](const analysis::ValueRange& range) {
    return range.base == analysis::ValueRange::Base::kZero && range.lowest >= INT32_MIN && range.highest <= INT32_MAX &&
           proofs_.holds(access.roots[0], range.lowest + form.offset_bytes,
                         range.highest + form.offset_bytes + access.size_bytes);
  };
  return form.holder == ptx::kNone ? fits({}) : proofs_.prove(register_operand(form.holder), position, fits);
}

std::vector<GuardedAccess> BoundsTester::accesses_of(uint32_t position) {
  const Instruction& instruction = function_.body[position];
  const ptx::Memory memory = analysis::memory_of(instruction);
  if (memory == ptx::Memory::kHandle) writer_.module.leave_unchecked(instruction, Cause::kTexture);
  if (instruction.opcode == ptx::Op::kWgmma) return {};  // descriptors.cpp has tested it
  if ((memory == ptx::Memory::kUnseen && analysis::memory_effects(instruction).empty()) ||
      memory == ptx::Memory::kUnseenOnChip || instruction.opcode == ptx::Op::kTensormap ||
      (instruction.opcode == ptx::Op::kWmma && fragment_extent(instruction).rows == 0 &&
       instruction.has_any(ptx::Mod::kLoad, ptx::Mod::kStore))) {
    writer_.module.leave_unchecked(instruction, Cause::kUnknownMemory);
    return {};
  }
  if (instruction.site == ptx::kNone) return {};
  std::vector<GuardedAccess> accesses;
  uint32_t next_site = instruction.site;
  for (const analysis::MemoryEffect& effect : analysis::memory_effects(instruction)) {
    const analysis::Site& site = kernel_.sites[next_site];
    GuardedAccess access{
        .instruction = &instruction, .effect = effect, .site = next_site++, .size_bytes = effect.size_bytes};
    const Operand& address = instruction.operands[effect.operand];
    if (reaches_cluster(kernel_, instruction, access.site - instruction.site)) continue;
    if ((site.space == Space::kParam && site.root.kind != Root::Kind::kVariable) ||
        !std::has_single_bit(effect.alignment_bytes) || !choose_bounds(access, site)) {
      writer_.module.leave_unchecked(instruction, Cause::kUnknownObject);
      continue;
    }
    const bool has_one_root = access.roots.size() == 1 && !access.strayed && access.root_holder == ptx::kNone;
    if (address.parts[0].kind != Operand::Kind::kReg && !has_one_root) {
      writer_.module.leave_unchecked(instruction, Cause::kUnknownObject);
      continue;
    }
    if (instruction.opcode == ptx::Op::kCp && !instruction.has_any(ptx::Mod::kBulk, ptx::Mod::kMbarrier))
      access.size_bytes = instruction.operands[2].value;
    access.form = forms_.form_of(address, position, has_one_root ? access.roots[0] : Root());
    if (access.size_bytes == 0 && address.parts[0].kind == Operand::Kind::kReg)
      access.form = {.holder = address.parts[0].index, .offset_bytes = address.value};
    access.is_aligned =
        effect.alignment_bytes == 1 || (has_one_root && forms_.is_aligned(address, effect.alignment_bytes));
    if (!is_surely_inside(access, position)) accesses.push_back(std::move(access));
  }
  return accesses;
}

Operand BoundsTester::to_generic(const Operand& address, Space space) {
  const bool narrow =
      address.kind == Operand::Kind::kReg && ptx::bits_of(function_.registers[address.index].type) == 32;
  Operand wide = writer_.compute(Type::kB64, narrow ? "cvt.u64.u32" : "mov.u64", {address});
  if (space == Space::kGeneric || space == Space::kGlobal) return wide;
  return writer_.compute(Type::kB64, fmt::format("cvta.{}.u64", ptx::name_of(space)), {wide});
}

Operand BoundsTester::root_value(const Root& root) {
  if (root.kind != Root::Kind::kParameter) return limits_of(root, Space::kGeneric, Type::kB64).base;
  const auto& offsets = kernel_.parameter_offsets;
  const size_t parameter = std::ranges::upper_bound(offsets, root.index) - offsets.begin() - 1;
  return writer_.compute(Type::kB64, "ld.param.b64",
                         {analysis::address_operand(function_.parameters[parameter], root.index - offsets[parameter])});
}

// As addresses of `space`, in registers of `type`.
BoundsTester::Limits BoundsTester::limits_of(const Root& root, Space space, Type type) {
  if (root.kind == Root::Kind::kParameter) {
    const size_t start = sizeof(LaunchHeader) + parameter_of(root) * sizeof(RootBounds);
    return {writer_.bounds_field(Type::kB64, start + offsetof(Range, base)),
            writer_.bounds_field(Type::kB64, start + offsetof(Range, size_bytes))};
  }
  const Space home = variable_of(root).space;
  Limits limits{{.kind = root.kind == Root::Kind::kVariable ? Operand::Kind::kVariable : Operand::Kind::kModuleVariable,
                 .index = root.index},
                immediate(static_cast<int64_t>(variable_of(root).size_bytes))};
  limits.base = space == Space::kGeneric
                    ? to_generic(limits.base, home)
                    : writer_.compute(type, fmt::format("mov.u{}", ptx::bits_of(type)), {limits.base});
  if (!is_dynamic_shared(variable_of(root))) return limits;
  limits.size_bytes = writer_.compute(Type::kB32, "mov.u32", {ptx::special_register("dynamic_smem_size")});
  if (type == Type::kB64) limits.size_bytes = writer_.compute(type, "cvt.u64.u32", {limits.size_bytes});
  return limits;
}

BoundsTester::Limits BoundsTester::limits_of_all_shared(const Operand& address, Type type) {
  Operand size = writer_.compute(Type::kB32, "mov.u32", {ptx::special_register("total_smem_size")});
  size = writer_.compute(Type::kB32, "add.u32", {size, immediate(kReservedSharedBytes)});
  return {writer_.compute(type, fmt::format("and.b{}", ptx::bits_of(type)),
                          {address, immediate(~int64_t{kSharedOffsetMask})}),
          type == Type::kB64 ? writer_.compute(type, "cvt.u64.u32", {size}) : size};
}

BoundsTester::Limits& BoundsTester::cache_of(const GuardedAccess& access) {
  const auto [cache, added] = caches_.try_emplace(access.family);
  if (added)
    cache->second = {analysis::add_register(function_, Type::kB64), analysis::add_register(function_, Type::kB64)};
  return cache->second;
}

void BoundsTester::clear_caches() {
  for (const auto& [family, cache] : caches_)
    for (const Operand& part : {cache.base, cache.size_bytes}) writer_.emit("mov.b64", {part, immediate(0)});
}

// As a 32-bit operand.
Operand BoundsTester::size_of(const GuardedAccess& access) {
  const Instruction& instruction = *access.instruction;
  if (instruction.opcode == ptx::Op::kWmma) {
    if (instruction.types.empty()) throw ptx::Error("a wmma instruction has no type");
    const FragmentExtent extent = fragment_extent(instruction);
    const int64_t element_bytes = ptx::bits_of(instruction.types.back()) / 8;
    const Operand stride = instruction.operands.size() > 2 ? instruction.operands[2] : immediate(extent.columns);
    return writer_.compute(
        Type::kB32, "mad.lo.u32",
        {stride, immediate((extent.rows - 1) * element_bytes), immediate(extent.columns * element_bytes)});
  }
  if (access.effect.size_operand == ptx::kNone) return immediate(access.effect.size_bytes);
  const Operand& given = instruction.operands[access.effect.size_operand];
  if (given.kind != Operand::Kind::kReg || function_.registers[given.index].type != Type::kPred) return given;
  return writer_.compute(Type::kB32, "selp.b32",
                         {immediate(0), immediate(access.size_bytes), given});  // "ignore the source"
}

Type BoundsTester::type_of(const Operand& value) const {
  return value.kind == Operand::Kind::kReg && ptx::bits_of(function_.registers[value.index].type) == 32 ? Type::kB32
                                                                                                        : Type::kB64;
}

// Without the form's offset.
Operand BoundsTester::address_of(const GuardedAccess& access, const Root& root) {
  const AddressForm& form = access.form;
  if (form.kind == AddressForm::Kind::kBase) return register_operand(form.holder);
  if (form.kind == AddressForm::Kind::kOffset) {
    const Operand offset = register_operand(form.holder);
    return writer_.compute(type_of(offset), fmt::format("add.s{}", ptx::bits_of(type_of(offset))),
                           {limits_of(root, access.effect.space, type_of(offset)).base, offset});
  }
  Operand base =
      root.kind == Root::Kind::kParameter ? root_value(root) : limits_of(root, access.effect.space, Type::kB64).base;
  if (form.kind == AddressForm::Kind::kRoot) return base;
  return writer_.compute(Type::kB64, form.kind == AddressForm::Kind::kSignedIndex ? "mad.wide.s32" : "mad.wide.u32",
                         {register_operand(form.holder), immediate(form.scale), base});
}

// `comparison` is like "le.s64".
void BoundsTester::require(Operand& all, std::string_view comparison, const Operand& left, const Operand& right) {
  if (is_unset(all)) {
    all = writer_.compute(Type::kPred, fmt::format("setp.{}", comparison), {left, right});
  } else {
    const std::string name = fmt::format("setp.{}.and{}", comparison.substr(0, 2), comparison.substr(2));
    all = writer_.compute(Type::kPred, name, {left, right, all});
  }
}

void BoundsTester::require_inside(Operand& all, const Group& group, const Operand& address, const Limits& limits) {
  const Type type = type_of(address);
  const auto named = [&](std::string_view stem) { return fmt::format("{}{}", stem, ptx::bits_of(type)); };
  const Operand offset = writer_.compute(type, named("sub.s"), {address, limits.base});
  const bool sized = group.widest->size_bytes != 0;
  const int64_t span = group.end_byte - group.first_byte;
  if (sized && limits.size_bytes.kind == Operand::Kind::kInteger) {
    const Operand first = writer_.compute(type, named("add.s"), {offset, immediate(group.first_byte)});
    return require(all, named("lt.u"), first, immediate(std::max<int64_t>(limits.size_bytes.value - span + 1, 0)));
  }
  Operand room = writer_.compute(type, named("sub.s"), {limits.size_bytes, immediate(group.end_byte)});
  if (!sized) {
    const Operand bytes = size_of(*group.widest);
    room = writer_.compute(type, named("sub.s"),
                           {room, type == Type::kB64 ? writer_.compute(type, "cvt.u64.u32", {bytes}) : bytes});
  }
  require(all, named("ge.s"), offset, immediate(-group.first_byte));
  require(all, named("le.s"), offset, room);
}

// Returns false if there is no room for another interval.
bool BoundsTester::require_interval(Operand& all, const Group& group, const Root& root) {
  const AddressForm& form = group.widest->form;
  const bool by_address = form.kind == AddressForm::Kind::kBase,
             is_signed = form.kind != AddressForm::Kind::kUnsignedIndex;
  const IntervalPlan plan{parameter_of(root),
                          by_address  ? IntervalPlan::Tested::kAddress
                          : is_signed ? IntervalPlan::Tested::kSignedIndex
                                      : IntervalPlan::Tested::kUnsignedIndex,
                          std::max<int64_t>(form.scale, 1),
                          group.first_byte,
                          group.end_byte,
                          group.is_aligned ? group.widest->effect.alignment_bytes : 1};
  const uint32_t number = group.widest->size_bytes == 0 ? ptx::kNone : writer_.module.add_interval(plan);
  if (number == ptx::kNone) return false;
  const size_t start = writer_.module.interval_offset(number);
  const Type type = by_address ? Type::kB64 : Type::kB32;
  const std::string suffix = fmt::format(".{}{}", is_signed ? 's' : 'u', ptx::bits_of(type));
  const Operand value = form.holder == ptx::kNone ? immediate(0) : register_operand(form.holder);
  require(all, "le" + suffix, writer_.bounds_field(type, start + offsetof(Interval, lowest)), value);
  require(all, "ge" + suffix, writer_.bounds_field(type, start + offsetof(Interval, highest)), value);
  return true;
}

void BoundsTester::require_in_root(Operand& all, const Group& group, const Root& root) {
  const GuardedAccess& access = *group.widest;
  const bool is_parameter = root.kind == Root::Kind::kParameter;
  if (is_parameter && require_interval(all, group, root)) return;
  if (access.form.kind == AddressForm::Kind::kOffset) {
    const Operand offset = register_operand(access.form.holder);
    return require_inside(all, group, offset,
                          {immediate(0), limits_of(root, access.effect.space, type_of(offset)).size_bytes});
  }
  const Operand address = address_of(access, root);
  require_inside(all, group, address, limits_of(root, access.effect.space, type_of(address)));
  if (is_parameter && group.is_aligned && access.effect.alignment_bytes > 1)
    require(all, "eq.b64",
            writer_.compute(Type::kB64, "and.b64", {root_value(root), immediate(access.effect.alignment_bytes - 1)}),
            immediate(0));
}

void BoundsTester::require_in_any_root(Operand& all, const Group& group) {
  const GuardedAccess& access = *group.widest;
  Operand any;
  for (const Root& root : access.roots) {
    Operand inside;
    require_in_root(inside, group, root);
    if (access.root_holder != ptx::kNone)
      require(inside, "eq.b64", register_operand(access.root_holder), root_value(root));
    any = is_unset(any) ? inside : writer_.compute(Type::kPred, "or.pred", {any, inside});
  }
  all = is_unset(all) ? any : writer_.compute(Type::kPred, "and.pred", {all, any});
}

// Without the form's offset.
Operand BoundsTester::low_bits_of(const Group& group) {
  const GuardedAccess& access = *group.widest;
  const Operand address = address_of(access, access.roots.empty() ? Root() : access.roots[0]);
  return type_of(address) == Type::kB32 ? address : writer_.compute(Type::kB32, "cvt.u32.u64", {address});
}

void BoundsTester::require_aligned(Operand& all, const Group& group) {
  const int64_t mask = group.widest->effect.alignment_bytes - 1;
  require(all, "eq.b32", writer_.compute(Type::kB32, "and.b32", {low_bits_of(group), immediate(mask)}),
          immediate(group.can_be_aligned ? -group.widest->form.offset_bytes & mask : -1));
}

// A pipeline masks a `cp.async` by giving it no bytes to read, and its address may then be anywhere.
std::optional<Operand> BoundsTester::moves_nothing(const Group& group) {
  if (group.widest->effect.size_operand == ptx::kNone || group.widest->instruction->has(ptx::Mod::kBulk))
    return std::nullopt;
  return writer_.compute(Type::kPred, "setp.eq.b32", {size_of(*group.widest), immediate(0)});
}

void BoundsTester::require_in_bounds(Operand& all, const Group& group) {
  const GuardedAccess& access = *group.widest;
  const Operand base = register_operand(access.form.holder);
  if (access.against == Against::kAllShared) {
    require_inside(all, group, base, limits_of_all_shared(base, type_of(base)));
  } else if (access.against == Against::kCached) {
    const Limits cache = cache_of(access);
    require_inside(all, group, base, cache);
    if (access.root_holder != ptx::kNone)
      require(all, "le.u64", writer_.compute(Type::kB64, "sub.s64", {register_operand(access.root_holder), cache.base}),
              cache.size_bytes);
  } else if (access.roots.size() == 1 && access.root_holder == ptx::kNone) {
    require_in_root(all, group, access.roots[0]);
  } else {
    require_in_any_root(all, group);
  }
}

// No group has members in two words of `word_bits` accesses.
std::vector<BoundsTester::Group> BoundsTester::group(std::span<const GuardedAccess* const> accesses, size_t word_bits) {
  const auto key_of = [](const GuardedAccess& access) {
    const std::optional<Operand>& guard = access.instruction->guard;
    // Companions differ from register to register, but accesses with one base have one root.
    return std::tuple(access.form.kind, access.form.holder, access.form.scale, access.against, access.roots,
                      access.effect.space, guard ? guard->index : ptx::kNone, guard && guard->negated,
                      access.effect.size_bytes ? ptx::kNone : access.site);
  };
  std::vector<Group> groups;
  for (uint32_t i = 0; i < accesses.size(); i++) {
    const GuardedAccess* access = accesses[i];
    const int64_t offset = access->form.offset_bytes;
    auto group = std::ranges::find_if(groups, [&](const Group& other) {
      return other.members[0] / word_bits == i / word_bits && key_of(*other.widest) == key_of(*access);
    });
    if (group == groups.end()) group = groups.insert(group, {access, offset, offset});
    group->members.push_back(i);
    group->first_byte = std::min(group->first_byte, offset);
    group->end_byte = std::max(group->end_byte, offset + access->size_bytes);
    group->is_aligned &= access->is_aligned;
    group->can_be_aligned &= (offset - group->widest->form.offset_bytes) %
                                 std::min(access->effect.alignment_bytes, group->widest->effect.alignment_bytes) ==
                             0;
    if (access->effect.alignment_bytes > group->widest->effect.alignment_bytes) group->widest = access;
  }
  return groups;
}

Operand BoundsTester::test_quickly(std::span<const GuardedAccess* const> accesses) {
  Operand all;
  std::map<uint32_t, Operand> low_bits;  // by alignment: the union of the addresses that must have it
  for (const Group& group : BoundsTester::group(accesses, accesses.size())) {
    const std::optional<Operand>& guard = group.widest->instruction->guard;
    const std::optional<Operand> is_empty = moves_nothing(group);
    Operand own, &fine = guard || is_empty ? own : all;
    require_in_bounds(fine, group);
    const uint32_t alignment = group.widest->effect.alignment_bytes;
    if (!group.is_aligned && !guard && group.can_be_aligned && group.widest->form.offset_bytes % alignment == 0) {
      const Operand low = low_bits_of(group);
      const auto [bits, added] = low_bits.try_emplace(alignment, low);
      if (!added) bits->second = writer_.compute(Type::kB32, "or.b32", {bits->second, low});
    } else if (!group.is_aligned) {
      require_aligned(fine, group);
    }
    if (!guard && !is_empty) continue;
    if (guard) own = writer_.compute(Type::kPred, "or.pred", {own, analysis::negated(*guard)});
    if (is_empty) own = writer_.compute(Type::kPred, "or.pred", {own, *is_empty});
    all = is_unset(all) ? own : writer_.compute(Type::kPred, "and.pred", {all, own});
  }
  for (const auto& [alignment, bits] : low_bits)
    require(all, "eq.b32", writer_.compute(Type::kB32, "and.b32", {bits, immediate(alignment - 1)}), immediate(0));
  return all;
}

Operand BoundsTester::safe_address(const GuardedAccess& access, Type type) {
  if (access.against == Against::kFixed) return limits_of(access.roots[0], access.effect.space, type).base;
  return access.effect.space == Space::kGeneric ? to_generic(immediate(0), Space::kShared) : immediate(0);
}

Interval work_out(const IntervalPlan& plan, uint64_t root, const Range& bounds) {
  constexpr Interval kEmpty{1, 0};
  if (root % plan.root_alignment_bytes != 0 ||
      bounds.size_bytes < static_cast<uint64_t>(plan.end_byte - plan.first_byte))
    return kEmpty;
  const uint64_t origin = plan.tested == IntervalPlan::Tested::kAddress ? 0 : root;
  Interval interval{static_cast<int64_t>(bounds.base - origin) - plan.first_byte,
                    static_cast<int64_t>(bounds.base + bounds.size_bytes - origin) - plan.end_byte};
  if (plan.tested == IntervalPlan::Tested::kAddress) return interval;
  const auto floor_of = [&](int64_t bytes) { return bytes / plan.scale - (bytes % plan.scale < 0); };
  const bool is_signed = plan.tested == IntervalPlan::Tested::kSignedIndex;
  interval = {std::max<int64_t>(-floor_of(-interval.lowest), is_signed ? INT32_MIN : 0),
              std::min<int64_t>(floor_of(interval.highest), is_signed ? INT32_MAX : UINT32_MAX)};
  return interval.lowest <= interval.highest ? interval : kEmpty;
}

}  // namespace cuvet::gpu
