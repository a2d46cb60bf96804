// Tests what compute capability 9.0 added, and guards.cpp leaves alone: accesses to the shared memory of other blocks,
// the mbarriers that asynchronous operations signal, and both sides of a tensor copy.
//
// All blocks of a cluster lay out their shared memory alike, and the bits of an address above the offset name the
// block. So the offset is tested as if it were this block's, and the rank against the cluster's size.
//
// A tensor map is opaque on the device. For one in the kernel's parameters the host passes what it was encoded from
// (TensorBounds), and the copy's last element is tested unless the whole tensor lies inside its allocation.
//
// These instructions are few, and mostly run by one thread, so each gets its own test and then runs under a predicate.
// But the whole pipeline waits for that thread, so whatever can be proved gets no test.
#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "analysis/def_use.h"
#include "analysis/effects.h"
#include "analysis/linear.h"
#include "gpu/rewrite/bounds.h"
#include "ptx/module.h"

namespace cuvet::gpu {
namespace {

using analysis::immediate;
using analysis::Root;
using ptx::Instruction;
using ptx::Operand;
using ptx::Space;
using ptx::Type;

constexpr uint32_t kMbarrierBytes = 8, kBoxAlignmentBytes = 128;
constexpr int64_t kRankBits = 8;  // of a 32-bit address in shared memory

// An address in the shared memory of some block of the cluster.
struct SharedOperand {
  uint32_t operand = 0, site = 0;
  Operand size_bytes;  // 32 bits
  uint32_t alignment_bytes = 1;
  bool may_be_remote = false;
};

class ClusterGuards {
 public:
  explicit ClusterGuards(CodeWriter& writer) : writer_(writer), kernel_(writer.module.kernel) {}

  void run() {
    ptx::Function& function = writer_.function;
    if (std::ranges::none_of(function.body, [&](const Instruction& instruction) { return needs_test(instruction); }))
      return;
    const analysis::DefUse def_use(function);
    const std::vector<uint32_t> maps = find_tensor_maps(def_use);
    const std::vector<bool> is_proved = find_proved(def_use, maps);
    size_t position = 0;
    analysis::rewrite_body(function, [&](Instruction&& instruction, std::vector<Instruction>& body) {
      writer_.write_to(body, instruction);
      if (const size_t at = position++; needs_test(instruction) && !is_proved[at]) guard(instruction, maps[at]);
      body.push_back(std::move(instruction));
    });
    writer_.settle_labels();
  }

 private:
  bool needs_test(const Instruction& instruction) const {
    if (instruction.site == ptx::kNone) return false;
    return !analysis::async_operands(instruction).with_sites().empty() || reaches_cluster(kernel_, instruction, 0);
  }

  // Where in the parameter block the operand points, if that is fixed.
  std::optional<uint32_t> offset_in_parameters(const analysis::DefUse& def_use, const Operand& address,
                                               uint32_t position) const {
    const ptx::Function& function = writer_.function;
    auto offset = static_cast<uint64_t>(address.value);
    const Operand* base = address.parts.data();
    while (base->kind == Operand::Kind::kReg) {
      const Instruction* definition = def_use.definition_before(*base, position);
      const std::optional<analysis::Linear> step = definition ? analysis::match_linear(*definition) : std::nullopt;
      if (!step || !(step->is_copy() || step->adds_literal())) return std::nullopt;
      if (step->adds_literal()) offset += step->addend->value;
      base = step->term;
    }
    const size_t number =
        std::ranges::find(function.parameters, base->index, &Operand::index) - function.parameters.begin();
    if (!function.is_kernel || base->kind != Operand::Kind::kVariable || number >= kernel_.parameter_offsets.size())
      return std::nullopt;
    offset += base->value;
    const uint64_t size_bytes = function.variables[base->index].size_bytes;
    if (offset > size_bytes || size_bytes - offset < kTensorMapBytes) return std::nullopt;
    return kernel_.parameter_offsets[number] + offset;
  }

  // By position: the number of the copy's TensorBounds, or kNone.
  std::vector<uint32_t> find_tensor_maps(const analysis::DefUse& def_use) {
    const std::vector<Instruction>& body = writer_.function.body;
    std::vector<uint32_t> numbers(body.size(), ptx::kNone);
    for (uint32_t position = 0; position < body.size(); position++) {
      const Instruction& copy = body[position];
      const uint32_t operand = analysis::async_operands(copy).tensor_map;
      if (operand == ptx::kNone) continue;
      const Operand& coordinates = copy.operands[operand].parts[1];
      const bool is_tiled =
          coordinates.parts.size() <= TensorBounds::kMaxRank &&
          !copy.has_any(ptx::Mod::kTileMode, ptx::Mod::kIm2col, ptx::Mod::kIm2colMode, ptx::Mod::kIm2colNoOffs);
      const auto offset = is_tiled ? offset_in_parameters(def_use, copy.operands[operand], position) : std::nullopt;
      if (offset) numbers[position] = writer_.module.add_tensor_map({*offset, copy.location});
      if (numbers[position] != ptx::kNone) continue;
      writer_.module.instrumented.has_unchecked_tensor_copy = true;
      writer_.module.leave_unchecked(
          copy, is_tiled ? UncheckedAccess::Cause::kTensorMapInMemory : UncheckedAccess::Cause::kTensorMode);
    }
    return numbers;
  }

  // By position: whether all that this pass would test is surely fine.
  std::vector<bool> find_proved(const analysis::DefUse& def_use, const std::vector<uint32_t>& maps) {
    const std::vector<Instruction>& body = writer_.function.body;
    Proofs proofs(writer_, def_use);
    const Root sole = sole_shared_array(kernel_, writer_.function);
    // Calls `fits` with the array and the highest offset, if the address is aligned and in this block.
    const auto prove = [&](uint32_t position, uint32_t operand, uint32_t alignment_bytes, const auto& fits) {
      return proofs.prove(body[position].operands[operand], position, [&](const analysis::ValueRange& range) {
        if (range.base != analysis::ValueRange::Base::kAddress || range.lowest < 0 || range.highest > INT32_MAX)
          return false;
        const uint32_t declared = analysis::variable_of(kernel_, writer_.function, range.array)->alignment_bytes;
        const bool is_aligned = range.zero_bits >= static_cast<unsigned>(std::countr_zero(alignment_bytes)) &&
                                (declared >= alignment_bytes || range.array == sole);  // that comes first
        return is_aligned && fits(range.array, range.highest);
      });
    };
    const auto holds = [&](int64_t size_bytes) {
      return [&proofs, size_bytes](const Root& array, int64_t offset) {
        return proofs.holds(array, 0, offset + size_bytes);
      };
    };
    std::vector<bool> is_proved(body.size());
    for (uint32_t position = 0; position < body.size(); position++) {
      const Instruction& instruction = body[position];
      if (!needs_test(instruction) || instruction.space == Space::kGeneric) continue;
      const analysis::AsyncOperands operands = analysis::async_operands(instruction);
      bool is_fine =
          operands.barrier == ptx::kNone || prove(position, operands.barrier, kMbarrierBytes, holds(kMbarrierBytes));
      if (is_fine && reaches_cluster(kernel_, instruction, 0)) {
        const analysis::MemoryEffect effect = analysis::memory_effects(instruction)[0];
        is_fine =
            effect.size_bytes != 0 && prove(position, effect.operand, effect.alignment_bytes, holds(effect.size_bytes));
      }
      if (is_fine && operands.box != ptx::kNone)
        is_fine = maps[position] != ptx::kNone && writer_.module.options.trusts_tensor_maps &&
                  prove(position, operands.box, kBoxAlignmentBytes, [&](const Root& array, int64_t offset) {
                    return trust_map(maps[position], proofs.size_of(array) - offset) &&
                           proofs.holds(array, 0, proofs.size_of(array));
                  });
      is_proved[position] = is_fine;
    }
    return is_proved;
  }

  // Leaves it to the host to make sure that the map lies inside its allocation, and that its box fits the room.
  bool trust_map(uint32_t map, int64_t room_bytes) {
    if (room_bytes < TensorBounds::kSmallestBoxBytes) return false;
    InstrumentedKernel& instrumented = writer_.module.instrumented;
    uint32_t& most_bytes = instrumented.tensor_maps[map].most_box_bytes;
    most_bytes = std::min<int64_t>(most_bytes, room_bytes);
    instrumented.relies_on_tensor_maps = true;
    return true;
  }

  Operand special(const char* name) { return writer_.compute(Type::kB32, "mov.u32", {ptx::special_register(name)}); }

  bool is_wide(const Operand& value) const {
    return value.kind == Operand::Kind::kReg && ptx::bits_of(writer_.function.registers[value.index].type) == 64;
  }

  Operand widened(const Operand& value) { return writer_.compute(Type::kB64, "cvt.u64.u32", {value}); }

  Operand both(const Operand& left, const Operand& right) {
    return writer_.compute(Type::kPred, "and.pred", {left, right});
  }

  Operand tensor_field(uint32_t map, Type type, size_t offset_bytes) {
    return writer_.bounds_field(type, writer_.module.tensor_bounds_offset(map) + offset_bytes);
  }

  // Whether the slow path lets the access go ahead.
  Operand judge(Probe probe, const ProbedAccess& access, const Operand& address, const Operand& root,
                const Operand& size_bytes) {
    probe.mask = probe.count = 1;
    const Operand result = writer_.call(Helper::kJudge,
                                        {{writer_.module.add_probe(probe, {&access, 1}), Type::kB32},
                                         {address, Type::kB64},
                                         {root, Type::kB64},
                                         {size_bytes, Type::kB32},
                                         writer_.launch(),
                                         {immediate(0), Type::kB64}},
                                        sizeof(uint32_t));
    const Operand mask = writer_.compute(Type::kB32, "ld.param.b32", {analysis::address_operand(result)});
    return writer_.compute(Type::kPred, "setp.ne.b32", {mask, immediate(0)});
  }

  // In 32 bits, of the cluster's shared memory.
  Operand shared_address(const Instruction& instruction, const Operand& address) {
    Operand base = address.parts[0];
    if (instruction.space == Space::kGeneric) base = writer_.compute(Type::kB64, "cvta.to.shared::cluster.u64", {base});
    base = writer_.compute(Type::kB32, is_wide(base) ? "cvt.u32.u64" : "mov.u32", {base});
    return writer_.compute(Type::kB32, "add.s32", {base, immediate(static_cast<int32_t>(address.value))});
  }

  // Goes on to `done` with `allowed` false if the block is not there.
  void test_rank(const SharedOperand& shared, const Operand& address, const Operand& allowed, const Operand& done) {
    const Operand rank = writer_.compute(Type::kB32, "getctarank.shared::cluster.u32", {address});
    const Operand blocks = special("cluster_nctarank"), is_there = analysis::add_label(writer_.function);
    writer_.emit("setp.lt.u32", {allowed, rank, blocks});
    writer_.emit("bra", {is_there}, allowed);
    writer_.call(Helper::kNote, {{immediate(static_cast<int64_t>(ViolationKind::kAbsentBlock)), Type::kB32},
                                 {immediate(shared.site), Type::kB32},
                                 {widened(rank), Type::kB64},
                                 {widened(blocks), Type::kB64},
                                 writer_.launch()});
    writer_.emit("bra", {done});
    writer_.place(is_there);
  }

  // Returns a predicate that is true if the access may go ahead.
  Operand test_shared(const Instruction& instruction, const SharedOperand& shared) {
    const analysis::Site& site = kernel_.sites[shared.site];
    const Root& root = site.mapped.kind != Root::Kind::kUnknown ? site.mapped : site.root;
    const ptx::Variable* array = analysis::variable_of(kernel_, writer_.function, root);
    Probe probe{.against = Probe::Against::kAllShared};
    Operand base = writer_.compute(Type::kB32, "mov.u32", {immediate(0)}), size_bytes;
    if (array && array->space == Space::kShared) {
      const bool is_dynamic = is_dynamic_shared(*array);
      const auto kind = root.kind == Root::Kind::kVariable ? Operand::Kind::kVariable : Operand::Kind::kModuleVariable;
      probe = {.object = array->size_bytes,
               .against = is_dynamic ? Probe::Against::kDynamicShared : Probe::Against::kObject};
      base = writer_.compute(Type::kB32, "mov.u32", {{.kind = kind, .index = root.index}});
      size_bytes = is_dynamic ? special("dynamic_smem_size") : immediate(static_cast<int32_t>(array->size_bytes));
    } else {
      size_bytes =
          writer_.compute(Type::kB32, "add.u32", {special("total_smem_size"), immediate(kReservedSharedBytes)});
    }

    const Operand address = shared_address(instruction, instruction.operands[shared.operand]);
    Operand offset = writer_.compute(Type::kB32, "sub.s32", {address, base});
    if (shared.may_be_remote || probe.against == Probe::Against::kAllShared)
      offset = writer_.compute(
          Type::kB32, "shr.s32",
          {writer_.compute(Type::kB32, "shl.b32", {offset, immediate(kRankBits)}), immediate(kRankBits)});
    const Operand last = writer_.compute(Type::kB32, "sub.s32", {size_bytes, shared.size_bytes});
    const Operand low = writer_.compute(Type::kB32, "and.b32", {address, immediate(shared.alignment_bytes - 1)});
    Operand allowed = writer_.compute(Type::kPred, "setp.ge.s32", {offset, immediate(0)});
    writer_.emit("setp.le.and.s32", {allowed, offset, last, allowed});
    writer_.emit("setp.eq.and.b32", {allowed, low, immediate(0), allowed});

    const Operand inside = analysis::add_label(writer_.function), done = analysis::add_label(writer_.function);
    writer_.emit("bra", {inside}, allowed);
    const ProbedAccess access{
        .site = shared.site, .alignment_mask = static_cast<uint8_t>(shared.alignment_bytes - 1), .is_narrow = 1};
    const Operand own = widened(writer_.compute(Type::kB32, "add.s32", {base, offset}));
    writer_.emit("mov.pred", {allowed, judge(probe, access, own, widened(base), shared.size_bytes)});
    writer_.emit("bra", {done}, analysis::negated(allowed));
    writer_.place(inside);
    if (shared.may_be_remote) test_rank(shared, address, allowed, done);
    writer_.place(done);
    return allowed;
  }

  // The box is clipped to the tensor. Strides are not negative, so only its last element can leave the allocation.
  Operand test_tensor(const Instruction& copy, const Operand& coordinates, uint32_t map) {
    const Operand done = analysis::add_label(writer_.function);
    Operand allowed = writer_.compute(
        Type::kPred, "setp.eq.b32", {tensor_field(map, Type::kB32, offsetof(TensorBounds, needs_test)), immediate(0)});
    writer_.emit("bra", {done}, allowed);
    Operand address = tensor_field(map, Type::kB64, offsetof(RootBounds, root));
    const std::vector<Operand> corner =
        coordinates.kind == Operand::Kind::kVector ? coordinates.parts : std::vector{coordinates};
    for (size_t axis = 0; axis < corner.size(); axis++) {
      const auto of_axis = [&](size_t array) {
        return widened(tensor_field(map, Type::kB32, array + axis * sizeof(uint32_t)));
      };
      const Operand first =
          writer_.compute(Type::kB64, "cvt.s64.s32", {writer_.compute(Type::kB32, "mov.b32", {corner[axis]})});
      const Operand unclipped =
          writer_.compute(Type::kB64, "add.s64", {first, of_axis(offsetof(TensorBounds, last_in_box))});
      const Operand last =
          writer_.compute(Type::kB64, "min.s64", {unclipped, of_axis(offsetof(TensorBounds, last_index))});
      writer_.emit("setp.lt.or.s64",
                   {allowed, last, writer_.compute(Type::kB64, "max.s64", {first, immediate(0)}), allowed});
      const Operand stride =
          tensor_field(map, Type::kB64, offsetof(TensorBounds, strides_bytes) + axis * sizeof(uint64_t));
      address = writer_.compute(Type::kB64, "mad.lo.s64", {last, stride, address});
    }
    const Operand element_bytes = tensor_field(map, Type::kB64, offsetof(TensorBounds, strides_bytes));
    const Operand offset =
        writer_.compute(Type::kB64, "sub.s64", {address, tensor_field(map, Type::kB64, offsetof(Range, base))});
    const Operand room = writer_.compute(Type::kB64, "sub.s64",
                                         {tensor_field(map, Type::kB64, offsetof(Range, size_bytes)), element_bytes});
    const Operand inside = both(writer_.compute(Type::kPred, "setp.ge.s64", {offset, immediate(0)}),
                                writer_.compute(Type::kPred, "setp.le.s64", {offset, room}));
    writer_.emit("or.pred", {allowed, allowed, inside});
    writer_.emit("bra", {done}, allowed);
    const Probe probe{.object = (writer_.module.tensor_bounds_offset(map) - sizeof(LaunchHeader)) / sizeof(RootBounds),
                      .against = Probe::Against::kParameter};
    writer_.emit("mov.pred", {allowed, judge(probe, {.site = copy.site}, address, immediate(0),
                                             writer_.compute(Type::kB32, "cvt.u32.u64", {element_bytes}))});
    writer_.place(done);
    return allowed;
  }

  // How many bytes it moves, which is what its mbarrier counts; for a tensor copy with an unknown map, the fewest.
  Operand moved_bytes(const Instruction& instruction, uint32_t map) {
    if (instruction.has(ptx::Mod::kTensor))
      return map == ptx::kNone ? immediate(TensorBounds::kSmallestBoxBytes)
                               : tensor_field(map, Type::kB32, offsetof(TensorBounds, box_bytes));
    const std::vector<analysis::MemoryEffect> effects = analysis::memory_effects(instruction);
    if (effects.empty()) return immediate(0);
    return effects[0].size_operand == ptx::kNone ? immediate(effects[0].size_bytes)
                                                 : instruction.operands[effects[0].size_operand];
  }

  void guard(Instruction& instruction, uint32_t map) {
    const analysis::AsyncOperands operands = analysis::async_operands(instruction);
    const bool is_remote = reaches_cluster(kernel_, instruction, 0);
    const bool may_be_remote = is_remote || instruction.has(ptx::Mod::kSharedCluster);
    const Operand allowed = writer_.compute(Type::kPred, "mov.pred", {instruction.guard.value_or(immediate(1))});
    const Operand done = analysis::add_label(writer_.function), bytes = moved_bytes(instruction, map);
    const auto require = [&](const Operand& passed) { writer_.emit("and.pred", {allowed, allowed, passed}); };
    if (instruction.guard) writer_.emit("bra", {done}, analysis::negated(allowed));
    if (operands.barrier != ptx::kNone) {
      require(
          test_shared(instruction, {operands.barrier, analysis::site_of_async_operand(instruction, operands.barrier),
                                    immediate(kMbarrierBytes), kMbarrierBytes, may_be_remote}));
      writer_.emit("bra", {done}, analysis::negated(allowed));
    }
    if (is_remote) {
      const analysis::MemoryEffect effect = analysis::memory_effects(instruction)[0];
      require(test_shared(instruction, {effect.operand, instruction.site, bytes, effect.alignment_bytes, true}));
    }
    if (operands.box != ptx::kNone)
      require(test_shared(instruction, {operands.box, analysis::site_of_async_operand(instruction, operands.box), bytes,
                                        kBoxAlignmentBytes, may_be_remote}));
    if (map != ptx::kNone) require(test_tensor(instruction, instruction.operands[operands.tensor_map].parts[1], map));
    writer_.emit("bra", {done}, allowed);
    // Threads wait at the barrier until its bytes have been counted. A copy to several blocks signals only one.
    if (operands.barrier != ptx::kNone)
      writer_.emit(
          "mbarrier.complete_tx.relaxed.cluster.shared::cluster.b64",
          {analysis::address_operand(shared_address(instruction, instruction.operands[operands.barrier])), bytes});
    analysis::for_each_written(
        instruction, [&](uint32_t written) { writer_.move(analysis::register_operand(written), immediate(0)); });
    writer_.place(done);
    instruction.guard = allowed;
  }

  CodeWriter& writer_;
  const analysis::Kernel& kernel_;
};

}  // namespace

bool reaches_cluster(const analysis::Kernel& kernel, const Instruction& instruction, uint32_t effect) {
  if (effect != 0 || instruction.site == ptx::kNone) return false;
  const analysis::Site& site = kernel.sites[instruction.site];
  if (site.access == analysis::Access::kNone || instruction.category() == ptx::Category::kMatrix) return false;
  if (instruction.space == Space::kShared) return instruction.has(ptx::Mod::kSharedCluster);
  return instruction.space == Space::kGeneric && site.mapped.kind != Root::Kind::kUnknown;
}

void guard_cluster_accesses(CodeWriter& writer) { ClusterGuards(writer).run(); }

}  // namespace cuvet::gpu
