#include "gpu/rewrite/races/stored_words.h"

#include <fmt/core.h>

#include <span>

#include "ptx/module.h"

namespace cuvet::gpu::races {
namespace {

ptx::Type untyped(unsigned bits) {
  return bits == 16 ? ptx::Type::kB16 : bits == 32 ? ptx::Type::kB32 : ptx::Type::kB64;
}

// Of a register, or of the literal as a value of `type`. Lowest first, and at least one.
std::vector<ptx::Operand> words_of_element(CodeWriter& writer, ptx::Operand value, ptx::Type type) {
  if (value.kind != ptx::Operand::Kind::kReg) {
    const unsigned bits = std::max(ptx::bits_of(type), 32U);
    const bool is_float = type == ptx::Type::kF32 || type == ptx::Type::kF64;
    value = writer.compute(untyped(bits), fmt::format("mov.{}{}", is_float ? 'f' : 'b', bits), {value});
  }
  const unsigned bits = ptx::bits_of(writer.function.registers[value.index].type);
  if (bits == 16 || bits == 32) value = writer.compute(untyped(bits), fmt::format("mov.b{}", bits), {value});
  if (bits <= 32)
    return {bits == 32 ? value : writer.compute(ptx::Type::kB32, fmt::format("cvt.u32.u{}", bits), {value})};
  const ptx::Operand low = analysis::add_register(writer.function, untyped(bits / 2)),
                     high = analysis::add_register(writer.function, untyped(bits / 2));
  writer.emit(fmt::format("mov.b{}", bits), {{.kind = ptx::Operand::Kind::kVector, .parts = {low, high}}, value});
  std::vector<ptx::Operand> words = words_of_element(writer, low, type);
  std::ranges::copy(words_of_element(writer, high, type), std::back_inserter(words));
  return words;
}

}  // namespace

std::vector<ptx::Operand> stored_words(CodeWriter& writer, const ptx::Instruction& store) {
  const ptx::Operand& stored = store.operands.at(1);
  const std::span elements =
      stored.kind == ptx::Operand::Kind::kVector ? std::span(stored.parts) : std::span(&stored, 1);
  const unsigned bits = ptx::bits_of(store.type()) * store.vector_width / elements.size();
  std::vector<ptx::Operand> words;
  for (size_t i = 0; i < elements.size(); i++) {
    const std::vector<ptx::Operand> parts = words_of_element(writer, elements[i], store.type());
    if (bits >= 32) {
      words.insert(words.end(), parts.begin(), parts.begin() + std::min<ptrdiff_t>(bits / 32, std::ssize(parts)));
      continue;
    }
    const auto position = static_cast<int64_t>(i * bits % 32);
    if (position == 0) words.push_back(analysis::immediate(0));
    words.back() = writer.compute(ptx::Type::kB32, "bfi.b32",
                                  {parts[0], words.back(), analysis::immediate(position), analysis::immediate(bits)});
  }
  return words;
}

}  // namespace cuvet::gpu::races
