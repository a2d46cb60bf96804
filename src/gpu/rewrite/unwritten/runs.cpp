#include "gpu/rewrite/unwritten/runs.h"

#include <algorithm>
#include <array>
#include <bit>
#include <optional>
#include <span>
#include <utility>

#include "analysis/editing.h"
#include "analysis/effects.h"
#include "analysis/init/followed_values.h"
#include "analysis/linear.h"
#include "gpu/rewrite/unwritten/slots.h"

namespace cuvet::gpu::unwritten {
namespace {

using analysis::FollowedValues;
using analysis::Site;
using ptx::Instruction;
using ptx::Mod;
using ptx::Op;
using ptx::Operand;
using ptx::Space;
using Role = FollowedValues::Role;
using RootKind = analysis::Root::Kind;

// Each stays in a register until its run ends.
constexpr size_t kMostCapturedRegisters = 8, kMostConditions = 6, kMostChoices = 4, kMostOverwrittenLoads = 4;
constexpr size_t kMostCaptures = 24, kMostSteps = 4096;
constexpr uint32_t kWordBytes = 4, kWidestAccessBytes = 32;

uint32_t element_bytes_of(const Instruction& access) { return ptx::bits_of(access.type()) / 8; }

bool is_plain_access(const Instruction& instruction) {
  return instruction.category() == ptx::Category::kAccess && instruction.space != Space::kParam &&
         !instruction.has_any(Mod::kAsync, Mod::kBulk, Mod::kSharedCluster);
}

const Operand& address_in(const Instruction& access) {
  return *std::ranges::find(access.operands, Operand::Kind::kAddress, &Operand::kind);
}

std::span<const Operand> elements_of(const Operand& operand) {
  return operand.kind == Operand::Kind::kVector ? std::span(operand.parts) : std::span(&operand, 1);
}

// The values that a store or an atomic is given.
std::span<const Operand> values_of(const Instruction& access) {
  const Operand* const first = &address_in(access) + 1;
  const size_t count = access.has(Mod::kCas) ? 2 : access.is(Op::kLd, Op::kLdu) ? 0 : 1;
  return {first, std::min<size_t>(count, access.operands.data() + access.operands.size() - first)};
}

// It may stand inside a run.
bool is_straight(const Instruction& instruction) {
  if (instruction.is(Op::kCp)) return !instruction.has(Mod::kBulk) && analysis::memory_effects(instruction).size() == 2;
  return analysis::is_pure(instruction) || analysis::only_computes(instruction) || is_plain_access(instruction);
}

bool is_followed_shuffle(const Instruction& instruction) {
  return instruction.is(Op::kShfl) && instruction.has(Mod::kSync) && instruction.operands.size() == 5 &&
         !instruction.guard && instruction.site != ptx::kNone;
}

bool has_whole_warps(const ptx::Function& entry) {
  return std::ranges::any_of(entry.directives, [](const ptx::Directive& directive) {
    return directive.kind == ptx::Directive::Kind::kRequiredThreads && !directive.numbers.empty() &&
           directive.numbers[0] % 32 == 0;
  });
}

bool may_write_shared(const Site& site) {
  return site.access != analysis::Access::kLoad && site.access != analysis::Access::kNone &&
         (site.space == Space::kShared || site.space == Space::kGeneric);
}

// Whether it can be told, from registers alone, if it has left the pattern in a word.
bool shows_what_it_writes(const Instruction& instruction, const Site& site) {
  if (!is_plain_access(instruction) || site.space != Space::kShared) return false;
  if (instruction.is(Op::kSt)) return element_bytes_of(instruction) == 4 || element_bytes_of(instruction) == 8;
  return instruction.is(Op::kAtom) && instruction.operands[0].kind == Operand::Kind::kReg &&
         element_bytes_of(instruction) == kWordBytes && !instruction.has_any(Mod::kF16x2, Mod::kBf16x2);
}

class Planner {
 public:
  Planner(const analysis::Kernel& kernel, const ptx::Function& entry, Checks& checks)
      : kernel_(kernel),
        entry_(entry),
        checks_(checks),
        def_use_(entry),
        roles_(find_roles()),
        values_(def_use_, roles_),
        wanted_(find_wanted()),
        slots_(def_use_, wanted_) {}

  Plan plan() {
    find_arrays();
    follows_every_shuffle_ = can_wait_at_shuffles();
    std::vector<bool> is_target(entry_.body.size() + 1);
    for (const Instruction& instruction : entry_.body)
      ptx::walk_operands(instruction, [&](const Operand& operand) {
        if (operand.kind == Operand::Kind::kLabel) is_target[entry_.labels[operand.index].position] = true;
      });
    for (uint32_t position = 0; position < entry_.body.size(); position++) {
      const Instruction& instruction = entry_.body[position];
      if (is_target[position] || (is_straight(instruction) && !has_room_for(instruction))) end_run(position, position);
      if (is_straight(instruction)) {
        add_instruction(position);
        continue;
      }
      add_uses(position);
      end_run(position, is_followed_shuffle(instruction) ? position : position + 1);
      if (is_followed_shuffle(instruction)) add_shuffle(position);
    }
    end_run(entry_.body.size(), 0);
    plan_.slots = slots_.count();
    checks_.lets_values_go = slots_.has_too_few();
    checks_.misses_memory |= std::ranges::any_of(kernel_.sites, [&](const Site& site) { return is_missed(site); });
    return std::move(plan_);
  }

 private:
  const Site* site_of(const Instruction& instruction) const {
    return is_plain_access(instruction) && instruction.site != ptx::kNone ? &kernel_.sites[instruction.site] : nullptr;
  }

  // The number of the pointer parameter that it goes through, if that can have a shadow.
  std::optional<uint8_t> parameter_of(const Instruction& instruction) const {
    const Site* site = site_of(instruction);
    if (!site || checks_.data_offset == ptx::kNone || !can_mark(kernel_, *site, instruction)) return std::nullopt;
    const auto& pointers = kernel_.pointer_parameters;
    return std::ranges::find(pointers, site->root.index, &analysis::PointerParameter::offset) - pointers.begin();
  }

  std::optional<analysis::Root> array_of(const Instruction& instruction) const {
    const Site* site = site_of(instruction);
    if (!site || site->space != Space::kShared || element_bytes_of(instruction) > sizeof(uint64_t) ||
        (site->root.kind != RootKind::kVariable && site->root.kind != RootKind::kModuleVariable) ||
        (instruction.space != Space::kShared && address_in(instruction).parts[0].kind != Operand::Kind::kReg))
      return std::nullopt;
    return site->root;
  }

  bool is_dynamic(const analysis::Root& array) const {
    return analysis::variable_of(kernel_, entry_, array)->linkage == ptx::Linkage::kExternal;
  }

  // The shadow of global memory lags behind it a little, which a load that polls could see.
  bool is_source(const Instruction& instruction) const {
    return instruction.is(Op::kLd, Op::kLdu) && element_bytes_of(instruction) <= sizeof(uint64_t) &&
           (array_of(instruction) || (parameter_of(instruction) && !analysis::is_polling_load(instruction)));
  }

  // The module's variables in global memory start out written.
  bool is_missed(const Site& site) const {
    const Instruction& instruction = kernel_.functions.at(site.function).body[site.instruction];
    return site.access == analysis::Access::kLoad && site.space != Space::kConstant && site.space != Space::kParam &&
           (site.space != Space::kGlobal || site.root.kind != RootKind::kModuleVariable) &&
           (site.function != kernel_.entry || !is_source(instruction));
  }

  bool has_full_mask(const Instruction& shuffle) const {
    const Operand& mask = def_use_.origin_of(shuffle.operands[4]);
    return mask.kind == Operand::Kind::kInteger && static_cast<uint32_t>(mask.value) == UINT32_MAX;
  }

  std::vector<Role> find_roles() const {
    std::vector<Role> roles;
    roles.reserve(entry_.body.size());
    for (const Instruction& instruction : entry_.body) {
      if (is_followed_shuffle(instruction))
        roles.push_back(has_whole_warps(entry_) && has_full_mask(instruction) ? Role::kShuffles
                                                                              : Role::kShufflesAbsent);
      else if (!is_straight(instruction))
        roles.push_back(Role::kIgnores);
      else if (analysis::only_computes(instruction))
        roles.push_back(instruction.guard && is_choice(instruction) ? Role::kClears : Role::kComputes);
      else
        roles.push_back(is_source(instruction) ? Role::kLoads : Role::kClears);
    }
    return roles;
  }

  // Whether one input decides if another counts.
  static bool is_choice(const Instruction& instruction) {
    return instruction.is(Op::kSelp) || (instruction.is(Op::kAnd, Op::kOr) && instruction.type() == ptx::Type::kPred);
  }

  // Calls `visit` with each operand that must not be undefined.
  template <class Visit>
  void for_each_used(const Instruction& instruction, const Visit& visit) const {
    if (analysis::is_pure(instruction) || analysis::only_computes(instruction)) return;
    if (instruction.guard) visit(*instruction.guard);
    if (instruction.is(Op::kBrx)) visit(instruction.operands[0]);
    if (instruction.is(Op::kVote) && !instruction.has(Mod::kBallot)) visit(instruction.operands[1]);
    if (!is_straight(instruction)) return;
    for (const Operand& operand : instruction.operands)
      if (operand.kind == Operand::Kind::kAddress) visit(operand.parts[0]);
    if (instruction.is(Op::kAtom, Op::kRed))
      for (const Operand& value : values_of(instruction)) std::ranges::for_each(elements_of(value), visit);
  }

  // The bytes of a store's element that its poison leaves unwritten. As on the CPU device, a byte in which a bit field
  // has been set counts as written, and so does the copy of an element that is partly so.
  uint8_t undefined_bytes(const Instruction& store, const Operand& value) const {
    const Site* site = site_of(store);
    const uint32_t bytes = element_bytes_of(store);
    if (!site || !store.is(Op::kSt) || bytes > sizeof(uint64_t)) return 0;
    const analysis::UndefinedBits bits = values_.of(value);
    const bool is_whole = (~bits.certain & analysis::low_bits(8 * bytes)) == 0;
    if (site->space == Space::kShared) return is_whole && bytes >= kWordBytes && array_of(store) ? (1 << bytes) - 1 : 0;
    if ((site->space != Space::kGlobal && site->space != Space::kGeneric) ||
        (!is_whole && bits.handling != analysis::Handling::kComputed &&
         (bits.is_field_update || bits.handling == analysis::Handling::kCopied)))
      return 0;
    uint8_t undefined = 0;
    for (uint32_t byte = 0; byte < bytes; byte++)
      if ((bits.certain >> 8 * byte & 0xff) != 0) undefined |= 1 << byte;
    return undefined;
  }

  // The registers whose poison can come to a use or a store.
  std::vector<bool> find_wanted() const {
    std::vector<bool> wanted(entry_.registers.size());
    std::vector<uint32_t> pending;
    const auto want = [&](const Operand& operand) {
      if (values_.of(operand).certain == 0 || wanted[operand.index]) return;
      wanted[operand.index] = true;
      pending.push_back(operand.index);
    };
    for (const Instruction& instruction : entry_.body) {
      for_each_used(instruction, want);
      if (!instruction.is(Op::kSt) || !site_of(instruction)) continue;
      for (const Operand& value : elements_of(instruction.operands[1]))
        if (undefined_bytes(instruction, value) != 0) want(value);
    }
    while (!pending.empty()) {
      const uint32_t reg = pending.back();
      pending.pop_back();
      for (const uint32_t position : def_use_.definitions(reg)) {
        const std::span<const Operand> results = analysis::result_parts(entry_.body[position]);
        for (size_t part = 0; part < results.size(); part++)
          if (results[part].kind == Operand::Kind::kReg && results[part].index == reg)
            for (const uint32_t input : values_.inputs_of(position, part).registers)
              want(analysis::register_operand(input));
      }
    }
    return wanted;
  }

  uint8_t slot_of(const Operand& operand) const {
    return operand.kind == Operand::Kind::kReg ? slots_.of(operand.index) : Step::kNone;
  }

  bool has_result_with_slot(const Instruction& instruction) const {
    return std::ranges::any_of(analysis::result_parts(instruction),
                               [&](const Operand& result) { return slot_of(result) != Step::kNone; });
  }

  static bool is_checked_update(const Instruction& instruction) {
    return instruction.is(Op::kAtom, Op::kRed) && !instruction.has(Mod::kExch);
  }

  // Lanes may meet at different shuffles, so they can wait for each other after one only if they do so after all.
  bool can_wait_at_shuffles() const {
    bool has_poison = false;
    for (const Instruction& instruction : entry_.body) {
      if (!instruction.is(Op::kShfl)) continue;
      if (!is_followed_shuffle(instruction) || !has_full_mask(instruction)) return false;
      has_poison |= has_result_with_slot(instruction);
    }
    return has_poison && std::ranges::none_of(kernel_.sites, [&](const Site& site) {
             return site.function != kernel_.entry &&
                    kernel_.functions.at(site.function).body[site.instruction].is(Op::kShfl);
           });
  }

  void find_arrays() {
    for (uint32_t position = 0; position < entry_.body.size(); position++) {
      const Instruction& instruction = entry_.body[position];
      const std::optional<analysis::Root> array = array_of(instruction);
      if (array && ((roles_[position] == Role::kLoads && has_result_with_slot(instruction)) ||
                    (is_checked_update(instruction) && shows_what_it_writes(instruction, *site_of(instruction)))))
        plan_.arrays.insert(*array);
    }
    for (const Site& site : kernel_.sites) {
      const Instruction& instruction = kernel_.functions.at(site.function).body[site.instruction];
      // A tensor copy's box has no access of its own, and an mbarrier is no data.
      const bool writes = may_write_shared(site) || (site.space == Space::kShared && instruction.is(Op::kCp));
      plan_.needs_two_words |= writes && !instruction.is(Op::kMbarrier) &&
                               (site.function != kernel_.entry || !shows_what_it_writes(instruction, site));
    }
  }

  static size_t registers_among(const std::vector<Capture>& captures) {
    return std::ranges::count(captures, Operand::Kind::kReg, [](const Capture& one) { return one.operand.kind; });
  }

  static uint8_t find_capture(const std::vector<Capture>& captures, const Capture& wanted) {
    const auto found = std::ranges::find_if(captures, [&](const Capture& known) {
      const Operand &one = known.operand, &other = wanted.operand;
      return !known.is_overwritten && known.kind == wanted.kind && one.kind == other.kind && one.index == other.index &&
             one.value == other.value && one.negated == other.negated;
    });
    return found == captures.end() ? Step::kNone : found - captures.begin();
  }

  static uint8_t capture(std::vector<Capture>& captures, const Capture& wanted) {
    if (const uint8_t known = find_capture(captures, wanted); known != Step::kNone) return known;
    captures.push_back(wanted);
    return captures.size() - 1;
  }

  Capture address_capture(const Instruction& access, uint32_t position) const {
    const bool is_generic = access.space == Space::kGeneric && site_of(access)->space == Space::kShared;
    return {is_generic ? Capture::Kind::kGenericShared : Capture::Kind::kValue, address_in(access).parts[0], position};
  }

  bool may_overlap(const Instruction& write, const Instruction& other) const {
    const std::optional<analysis::Root> one = array_of(write), two = array_of(other);
    return !one || !two || one == two || (is_dynamic(*one) && is_dynamic(*two));
  }

  bool writes_shared(const Instruction& instruction) const {
    return instruction.site != ptx::kNone && may_write_shared(kernel_.sites[instruction.site]);
  }

  // What others may see of an ordered store must not come before the shadows of the stores before it.
  bool has_room_for(const Instruction& instruction) const {
    if (run_.steps.size() > kMostSteps) return false;
    if (instruction.guard && run_.conditions.size() >= kMostConditions &&
        find_capture(run_.conditions, {.operand = *instruction.guard}) == Step::kNone)
      return false;
    if (writes_shared(instruction) && std::ranges::count_if(reloads_, [&](const auto& load) {
                                        return may_overlap(instruction, entry_.body[load.position]);
                                      }) > static_cast<ptrdiff_t>(kMostOverwrittenLoads))
      return false;
    if (!site_of(instruction)) return true;
    const bool signals =
        !instruction.is(Op::kLd, Op::kLdu) && (!instruction.is(Op::kSt) || instruction.order != ptx::MemOrder::kNone);
    if (signals && std::ranges::any_of(run_.accesses, &GlobalAccess::marks)) return false;
    return run_.captures.size() < kMostCaptures &&
           (registers_among(run_.captures) < kMostCapturedRegisters ||
            find_capture(run_.captures, address_capture(instruction, 0)) != Step::kNone);
  }

  Step& add_step(Step::Kind kind, uint32_t position) {
    const Instruction& instruction = entry_.body[position];
    const uint8_t condition = instruction.guard
                                  ? capture(run_.conditions, {.operand = *instruction.guard, .position = position})
                                  : Step::kNone;
    return run_.steps.emplace_back(Step{.kind = kind,
                                        .result = Step::kNone,
                                        .inputs = {Step::kNone, Step::kNone, Step::kNone},
                                        .condition = condition,
                                        .value = Step::kNone,
                                        .site = instruction.site});
  }

  uint32_t use_at(uint32_t position) {
    if (last_use_ != position) checks_.uses.push_back({entry_.body[position].location, entry_.body[position].site});
    last_use_ = position;
    return checks_.uses.size() - 1;
  }

  // A guard is used whether it is true or not.
  void add_uses(uint32_t position) {
    const Instruction& instruction = entry_.body[position];
    for_each_used(instruction, [&](const Operand& operand) {
      if (slot_of(operand) == Step::kNone) return;
      const bool is_guard = instruction.guard && &operand == &*instruction.guard;
      Step& step = is_guard ? run_.steps.emplace_back(Step{.kind = Step::Kind::kUse, .condition = Step::kNone})
                            : add_step(Step::Kind::kUse, position);
      step.inputs[0] = slot_of(operand);
      step.use = use_at(position);
    });
  }

  // Step::kNone if there is no room for it.
  uint8_t capture_choice(const Operand& predicate, uint32_t position) {
    const Capture wanted{.operand = predicate, .position = position};
    if (predicate.kind != Operand::Kind::kReg) return Step::kNone;
    return run_.conditions.size() < kMostChoices ? capture(run_.conditions, wanted)
                                                 : find_capture(run_.conditions, wanted);
  }

  void add_select(uint32_t position, uint8_t result, const Operand& chooser, std::array<uint8_t, 3> inputs) {
    const bool chooses = inputs[0] != Step::kNone || inputs[1] != Step::kNone;
    const uint8_t condition = chooses ? capture_choice(chooser, position) : Step::kNone;
    Step& step = add_step(condition == Step::kNone ? Step::Kind::kAny : Step::Kind::kSelect, position);
    if (condition == Step::kNone) inputs[0] = inputs[1] = Step::kNone;
    step.condition = condition;
    step.result = result;
    std::ranges::copy(inputs, step.inputs);
  }

  // In `a && b`, an undefined `a` counts only if `b` is true.
  void add_choice(uint32_t position, uint8_t result, const FollowedValues::Inputs& inputs) {
    const Instruction& instruction = entry_.body[position];
    const auto slot = [&](size_t index) {
      const Operand& operand = instruction.operands[index];
      const bool counts =
          operand.kind == Operand::Kind::kReg && std::ranges::count(inputs.registers, operand.index) != 0;
      return counts ? slot_of(operand) : Step::kNone;
    };
    if (instruction.is(Op::kSelp))
      return add_select(position, result, instruction.operands[3], {slot(1), slot(2), slot(3)});
    const auto other = [&](size_t index) {
      return instruction.is(Op::kAnd) ? instruction.operands[index] : analysis::negated(instruction.operands[index]);
    };
    const size_t first = slot(2) == result ? 2 : 1, second = 3 - first;
    add_select(position, result, other(second), {slot(first), Step::kNone, Step::kNone});
    if (slot(second) != Step::kNone && slot(second) != result)
      add_select(position, result, other(first), {slot(second), Step::kNone, result});
  }

  void add_computation(uint32_t position, size_t part, uint8_t result) {
    const FollowedValues::Inputs inputs = values_.inputs_of(position, part);
    if (is_choice(entry_.body[position]) && !inputs.registers.empty()) return add_choice(position, result, inputs);
    std::vector<uint8_t> slots;
    for (const uint32_t input : inputs.registers)
      if (slots_.of(input) != Step::kNone) slots.push_back(slots_.of(input));
    Step& step = add_step(inputs.needs_all ? Step::Kind::kAll : Step::Kind::kAny, position);
    step.result = result;
    if (inputs.needs_all && (slots.size() < inputs.registers.size() || slots.size() > std::size(step.inputs))) return;
    std::copy_n(slots.begin(), std::min(slots.size(), std::size(step.inputs)), step.inputs);
  }

  Step& add_access_step(Step::Kind kind, uint32_t position, size_t element) {
    const Instruction& access = entry_.body[position];
    Step& step = add_step(kind, position);
    step.address = capture(run_.captures, address_capture(access, position));
    step.size_bytes = element_bytes_of(access);
    step.offset_bytes = static_cast<int32_t>(address_in(access).value + element * step.size_bytes);
    if (const std::optional<analysis::Root> array = array_of(access)) {
      const auto variable =
          array->kind == RootKind::kVariable ? Operand::Kind::kVariable : Operand::Kind::kModuleVariable;
      step.root = capture(run_.captures, {Capture::Kind::kArray, {.kind = variable, .index = array->index}});
    } else {
      step.root = parameter_of(access).value_or(0);
    }
    return step;
  }

  void add_results(uint32_t position) {
    const Instruction& instruction = entry_.body[position];
    const std::span<const Operand> results = analysis::result_parts(instruction);
    for (size_t part = 0; part < results.size(); part++) {
      const uint8_t slot = slot_of(results[part]);
      if (slot == Step::kNone) continue;
      if (roles_[position] != Role::kLoads) {
        add_computation(position, part, slot);
        continue;
      }
      const bool is_shared = array_of(instruction).has_value();
      Step& step = add_access_step(is_shared ? Step::Kind::kLoadShared : Step::Kind::kLoadGlobal, position, part);
      step.result = slot;
      if (is_shared)
        reloads_.push_back({position, run_.steps.size() - 1, results[part], false});
      else if (values_.needs_every_byte(results[part].index, step.size_bytes))
        step.traits = Step::kNeedsEveryByte;
    }
  }

  void add_store(uint32_t position) {
    const Instruction& store = entry_.body[position];
    const bool has_shadow = parameter_of(store).has_value(), is_shared = site_of(store)->space == Space::kShared;
    const Operand& stored = store.is(Op::kSt) ? store.operands[1] : store.operands[0];
    for (size_t element = 0; element < elements_of(stored).size(); element++) {
      const Operand& value = elements_of(stored)[element];
      const uint8_t bytes = slot_of(value) == Step::kNone ? 0 : undefined_bytes(store, value);
      checks_.misses_memory |= site_of(store)->space == Space::kLocal && values_.of(value).certain != 0;
      if (bytes == 0 && !has_shadow) continue;
      Step& step = add_access_step(has_shadow  ? Step::Kind::kStoreGlobal
                                   : is_shared ? Step::Kind::kStoreShared
                                               : Step::Kind::kStoreElsewhere,
                                   position, element);
      if (bytes == 0) continue;
      step.inputs[0] = slot_of(value);
      step.undefined_bytes = bytes;
      // Part of a word is stored by itself when a struct is copied member by member.
      const analysis::Handling handling = values_.of(value).handling;
      if (handling == analysis::Handling::kComputed ||
          (handling == analysis::Handling::kRearranged && step.size_bytes >= kWordBytes))
        step.traits = Step::kComputes;
      step.use = use_at(position);
      if (is_shared) shared_stores_.emplace_back(position, run_.steps.size() - 1);
    }
  }

  void add_update(uint32_t position) {
    const Instruction& update = entry_.body[position];
    if (parameter_of(update)) {
      for (size_t element = 0; element < update.vector_width; element++) {
        Step& step = add_access_step(Step::Kind::kUpdateGlobal, position, element);
        step.use = use_at(position);
        // An atomic on a byte or a short is a compare-and-swap of its whole word, which keeps the other bytes.
        step.traits = update.has(Mod::kCas) ? 0 : Step::kNeedsEveryByte;
      }
    } else if (array_of(update) && shows_what_it_writes(update, *site_of(update))) {
      add_access_step(Step::Kind::kUpdateShared, position, 0).use = use_at(position);
      updates_.emplace_back(position, run_.steps.size() - 1);
    }
  }

  // The steps look at shared memory only after the run. A load must then have kept its value, and a store of poison
  // must not put the pattern over what this one writes.
  void before_shared_write(uint32_t position) {
    const Instruction& write = entry_.body[position];
    std::erase_if(reloads_, [&](const Reload& load) {
      if (!may_overlap(write, entry_.body[load.position])) return false;
      Step& step = run_.steps[load.step];
      if (step.size_bytes < kWordBytes ||
          ptx::bits_of(entry_.registers[load.result.index].type) != 8U * step.size_bytes)
        return true;
      step.value = run_.captures.size();
      run_.captures.push_back({Capture::Kind::kValue, load.result, load.position + 1, load.is_overwritten});
      return true;
    });
    for (const auto& [earlier, number] : shared_stores_) {
      Step& step = run_.steps[number];
      const int64_t distance = array_of(write) ? address_in(write).value - step.offset_bytes : 0;
      const bool is_beside = array_of(write) &&
                             find_capture(run_.captures, address_capture(write, 0)) == step.address &&
                             (distance >= step.size_bytes || -distance >= site_of(write)->size_bytes);
      if (may_overlap(write, entry_.body[earlier]) && !is_beside) step.inputs[0] = Step::kNone;
    }
  }

  void add_access(uint32_t position) {
    const Instruction& access = entry_.body[position];
    const Site& site = *site_of(access);
    const bool loads = roles_[position] == Role::kLoads && has_result_with_slot(access);
    const bool stores = access.is(Op::kSt) || access.has(Mod::kExch), writes = site.access != analysis::Access::kLoad;
    if (stores) add_store(position);
    if (is_checked_update(access)) add_update(position);
    if (site.space == Space::kShared && !plan_.arrays.empty() && (writes ? shows_what_it_writes(access, site) : loads))
      run_.compared.push_back(position);
    const std::optional<uint8_t> parameter = parameter_of(access);
    if (!parameter || (!loads && !writes)) return;
    run_.accesses.push_back(
        {capture(run_.captures, address_capture(access, position)),
         access.guard ? capture(run_.conditions, {.operand = *access.guard, .position = position}) : Step::kNone,
         *parameter, address_in(access).value, site.size_bytes, loads || is_checked_update(access),
         writes && !is_checked_update(access), writes});
  }

  void note_results(uint32_t position) {
    analysis::for_each_written(entry_.body[position], [&](uint32_t written) {
      const auto is_written = [&](const Operand& operand) {
        return operand.kind == Operand::Kind::kReg && operand.index == written;
      };
      for (std::vector<Capture>* captures : {&run_.captures, &run_.conditions})
        for (Capture& one : *captures) one.is_overwritten |= is_written(one.operand);
      for (Reload& load : reloads_) load.is_overwritten |= load.position != position && is_written(load.result);
    });
  }

  void add_instruction(uint32_t position) {
    const Instruction& instruction = entry_.body[position];
    add_uses(position);
    if (writes_shared(instruction)) before_shared_write(position);
    if (site_of(instruction)) add_access(position);
    add_results(position);
    note_results(position);
    for (const auto& [update, step] : std::exchange(updates_, {})) {
      run_.steps[step].value = run_.captures.size();
      run_.captures.push_back({Capture::Kind::kValue, instruction.operands[0], update + 1});
    }
  }

  void add_shuffle(uint32_t position) {
    const Instruction& shuffle = entry_.body[position];
    const std::span<const Operand> results = analysis::result_parts(shuffle);
    if (slot_of(results[0]) != Step::kNone || follows_every_shuffle_) {
      Step& step = add_step(shuffle.has(Mod::kUp)     ? Step::Kind::kShuffleUp
                            : shuffle.has(Mod::kDown) ? Step::Kind::kShuffleDown
                            : shuffle.has(Mod::kBfly) ? Step::Kind::kShuffleButterfly
                                                      : Step::Kind::kShuffleIndex,
                            position);
      step.result = slot_of(results[0]);
      step.traits = follows_every_shuffle_ ? Step::kNamesAllLanes : 0;
      step.inputs[0] = slot_of(shuffle.operands[1]);
      for (const Operand& operand : std::span(shuffle.operands).subspan(2))
        run_.captures.push_back({Capture::Kind::kValue, def_use_.origin_of(operand), position});
      note_results(position);
      run_.is_shuffle = true;
    }
    end_run(position + 1, position + 1);
    if (results.size() > 1 && slot_of(results[1]) != Step::kNone)
      add_step(Step::Kind::kAny, position).result = slot_of(results[1]);
  }

  void end_run(uint32_t end, uint32_t next) {
    run_.end = end;
    run_.live_slots = slots_.live_at(end);
    if (!run_.steps.empty() || !run_.compared.empty()) plan_.runs.push_back(std::move(run_));
    run_ = {.first = next};
    reloads_.clear();
    shared_stores_.clear();
  }

  // A load from shared memory, which its step repeats.
  struct Reload {
    uint32_t position;
    size_t step;
    Operand result;
    bool is_overwritten;
  };

  const analysis::Kernel& kernel_;
  const ptx::Function& entry_;
  Checks& checks_;
  const analysis::DefUse def_use_;
  const std::vector<Role> roles_;  // by position
  const FollowedValues values_;
  const std::vector<bool> wanted_;  // by register
  const Slots slots_;
  Plan plan_;
  bool follows_every_shuffle_ = false;
  uint32_t last_use_ = ptx::kNone;
  // Of the run so far. The pairs are positions and steps.
  Run run_;
  std::vector<Reload> reloads_;
  std::vector<std::pair<uint32_t, size_t>> shared_stores_, updates_;
};

}  // namespace

bool can_mark(const analysis::Kernel& kernel, const Site& site, const Instruction& instruction) {
  return site.function == kernel.entry && site.root.kind == RootKind::kParameter && is_plain_access(instruction) &&
         std::has_single_bit(site.size_bytes) && site.size_bytes <= kWidestAccessBytes &&
         address_in(instruction).parts[0].kind == Operand::Kind::kReg &&
         std::in_range<int32_t>(address_in(instruction).value) && kernel.pointer_parameters.size() < Step::kNone;
}

Plan plan_runs(const analysis::Kernel& kernel, const ptx::Function& entry, Checks& checks) {
  return Planner(kernel, entry, checks).plan();
}

}  // namespace cuvet::gpu::unwritten
