// A lane whose mask leaves it out, or names a lane that passes another, is reported. It then goes on with a mask that
// is right, since a GPU may fault or hang on the other.
#include "analysis/def_use.h"
#include "analysis/race/synchronization.h"
#include "gpu/rewrite/races/pass.h"
#include "ptx/module.h"

namespace cuvet::gpu::races {
namespace {

// Returns the mask to go on with.
ptx::Operand test_mask(CodeWriter& writer, const ptx::Instruction& primitive, bool is_literal) {
  using analysis::immediate;
  using ptx::Operand, ptx::Type;
  const auto word = [&](std::string_view name, std::vector<Operand> sources) {
    return writer.compute(Type::kB32, name, std::move(sources));
  };
  const Operand done = analysis::add_label(writer.function);
  Operand mask = word("mov.b32", {primitive.operands.back()});
  if (primitive.guard) writer.emit("bra", {done}, analysis::negated(*primitive.guard));
  const Operand own = word("mov.u32", {ptx::special_register("lanemask_eq")}), lanes = word("activemask.b32", {});
  const Operand alike = is_literal ? lanes : word("match.any.sync.b32", {mask, lanes});
  const Operand others = word("xor.b32", {lanes, alike});
  // Of the lanes that pass another mask and this lane, the mask must name this lane alone.
  const Operand named = word("and.b32", {mask, word("or.b32", {others, own})});
  writer.emit("bra", {done}, writer.compute(Type::kPred, "setp.eq.b32", {named, own}));
  writer.call("cuvet_bad_mask", {{immediate(primitive.site), Type::kB32},
                                 {mask, Type::kB32},
                                 {lanes, Type::kB32},
                                 {alike, Type::kB32},
                                 writer.launch()});
  const Operand is_named = writer.compute(Type::kPred, "setp.ne.b32", {word("and.b32", {mask, own}), immediate(0)});
  writer.emit("selp.b32", {mask, word("and.b32", {mask, word("not.b32", {others})}), own, is_named});
  writer.place(done);
  return mask;
}

}  // namespace

void check_member_masks(CodeWriter& writer) {
  enum class Mask : uint8_t { kSound, kLiteral, kComputed };
  ptx::Function& function = writer.function;
  if (!writer.module.options.finds_hazards || std::ranges::none_of(function.body, analysis::member_mask_of)) return;
  const analysis::DefUse def_use(function);
  std::vector<Mask> masks(function.body.size());
  for (size_t position = 0; position < masks.size(); position++) {
    const ptx::Operand* mask = analysis::member_mask_of(function.body[position]);
    if (!mask || function.body[position].site == ptx::kNone) continue;
    const ptx::Operand& origin = def_use.origin_of(*mask);
    if (origin.kind != ptx::Operand::Kind::kInteger)
      masks[position] = Mask::kComputed;
    else if (static_cast<uint32_t>(origin.value) != UINT32_MAX)
      masks[position] = Mask::kLiteral;
  }
  size_t position = 0;
  analysis::rewrite_body(function, [&](ptx::Instruction&& instruction, std::vector<ptx::Instruction>& body) {
    writer.write_to(body, instruction);
    if (const Mask mask = masks[position++]; mask != Mask::kSound)
      instruction.operands.back() = test_mask(writer, instruction, mask == Mask::kLiteral);
    body.push_back(std::move(instruction));
  });
  writer.settle_labels();
}

}  // namespace cuvet::gpu::races
