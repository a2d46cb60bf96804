// A linear scan (Poletto and Sarkar, TOPLAS 1999). A life that is too short would give one value another's poison.
#include "gpu/rewrite/unwritten/slots.h"

#include <algorithm>
#include <tuple>

#include "gpu/rewrite/unwritten/abi.h"

namespace cuvet::gpu::unwritten {
namespace {

struct Jump {
  uint32_t from, to;
};

std::vector<Jump> jumps_of(const ptx::Function& function) {
  std::vector<Jump> jumps;
  for (uint32_t position = 0; position < function.body.size(); position++)
    ptx::walk_operands(function.body[position], [&](const ptx::Operand& operand) {
      if (operand.kind == ptx::Operand::Kind::kLabel)
        jumps.push_back({position, function.labels[operand.index].position});
    });
  return jumps;
}

}  // namespace

Slots::Slots(const analysis::DefUse& def_use, const std::vector<bool>& wanted) : slots_(wanted.size(), Step::kNone) {
  const std::vector<Jump> jumps = jumps_of(def_use.function());
  std::vector<std::tuple<uint32_t, uint32_t, uint32_t>> lives;
  for (uint32_t reg = 0; reg < wanted.size(); reg++) {
    if (!wanted[reg]) continue;
    const auto definitions = def_use.definitions(reg), uses = def_use.uses(reg);
    Life life{definitions.front(), definitions.back()};
    if (!uses.empty()) life = {std::min(life.first, uses.front()), std::max(life.last, uses.back())};
    // Its value is needed wherever code can come from without passing its first definition.
    bool starts_anew = !def_use.function().body[life.first].guard && (uses.empty() || life.first < uses.front());
    for (bool has_grown = true; has_grown;) {
      has_grown = false;
      for (const Jump& jump : jumps) {
        if (jump.to < life.first + (starts_anew ? 1 : 0) || jump.to > life.last ||
            (jump.from >= life.first && jump.from <= life.last))
          continue;
        starts_anew &= jump.from > life.last;
        life = {std::min(life.first, jump.from), std::max(life.last, jump.from)};
        has_grown = true;
      }
      // Then it may come from the round before, of any loop around it.
      for (const Jump& jump : jumps) {
        if (starts_anew || jump.to >= life.first || jump.from < life.first) continue;
        life = {jump.to, std::max(life.last, jump.from)};
        has_grown = true;
      }
    }
    lives.emplace_back(life.first, life.last, reg);
  }
  std::ranges::sort(lives);
  for (const auto& [first, last, reg] : lives) {
    const uint32_t start = first;
    const size_t slot =
        std::ranges::find_if(lives_, [&](const std::vector<Life>& taken) { return taken.back().last < start; }) -
        lives_.begin();
    has_too_few_ |= slot == kMost;
    if (slot == kMost) continue;
    if (slot == lives_.size()) lives_.emplace_back();
    lives_[slot].push_back({first, last});
    slots_[reg] = static_cast<uint8_t>(slot);
  }
}

uint8_t Slots::of(uint32_t reg) const { return reg < slots_.size() ? slots_[reg] : Step::kNone; }

uint64_t Slots::live_at(uint32_t position) const {
  uint64_t live = 0;
  for (size_t slot = 0; slot < lives_.size(); slot++) {
    const auto life = std::ranges::lower_bound(lives_[slot], position, {}, &Life::last);
    if (life != lives_[slot].end() && life->first <= position) live |= uint64_t{1} << slot;
  }
  return live;
}

}  // namespace cuvet::gpu::unwritten
