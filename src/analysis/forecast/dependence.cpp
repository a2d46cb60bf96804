// Post-dominators are found as in Cooper, Harvey and Kennedy's "A Simple, Fast Dominance Algorithm" (2001), and control
// dependence as in Ferrante, Ottenstein and Warren's "The Program Dependence Graph and Its Use in Optimization" (1987).
#include "analysis/forecast/dependence.h"

#include <algorithm>
#include <utility>

#include "analysis/effects.h"

namespace cuvet::analysis {

Dependence::Dependence(const ptx::Function& function)
    : function_(function), flow_(function), def_use_(function), deciders_(flow_.blocks().size()) {
  find_joins();
  const auto exit = static_cast<uint32_t>(flow_.blocks().size());
  for (uint32_t block = 0; block < exit; ++block) {
    if (!flow_.blocks()[block].condition()) continue;
    for (const uint32_t target : flow_.blocks()[block].targets)
      for (uint32_t next = target; next < exit && next != joins_[block]; next = joins_[next])
        deciders_[next].push_back(block);
  }
}

void Dependence::find_joins() {
  const auto exit = static_cast<uint32_t>(flow_.blocks().size());
  std::vector<std::vector<uint32_t>> successors(exit + 1), predecessors(exit + 1);
  const auto add_edge = [&](uint32_t from, uint32_t to) {
    successors[from].push_back(to);
    predecessors[to].push_back(from);
  };
  for (uint32_t block = 0; block < exit; ++block)
    for (const uint32_t target : flow_.blocks()[block].targets) add_edge(block, std::min(target, exit));

  // Depth first from the exit, against the edges. A loop that nothing leaves is given an edge to the exit.
  std::vector<uint32_t> postorder, numbers(exit + 1);
  std::vector<bool> is_seen(exit + 1);
  uint32_t last_unseen = exit;
  for (std::vector<std::pair<uint32_t, size_t>> path{{exit, 0}}; !path.empty();) {
    const auto [block, visited] = path.back();
    if (block == exit && visited == predecessors[exit].size()) {
      while (last_unseen > 0 && is_seen[last_unseen - 1]) --last_unseen;
      if (last_unseen > 0) add_edge(last_unseen - 1, exit);
    }
    if (visited == predecessors[block].size()) {
      numbers[block] = postorder.size();
      postorder.push_back(block);
      path.pop_back();
    } else if (const uint32_t next = predecessors[block][path.back().second++]; !is_seen[next]) {
      is_seen[next] = true;
      path.emplace_back(next, 0);
    }
  }

  joins_.assign(exit + 1, ptx::kNone);
  joins_[exit] = exit;
  for (bool changed = true; std::exchange(changed, false);)
    for (size_t i = postorder.size() - 1; i-- > 0;) {
      uint32_t join = ptx::kNone;
      for (uint32_t other : successors[postorder[i]]) {
        if (joins_[other] == ptx::kNone) continue;
        while (join != ptx::kNone && join != other) {
          uint32_t& lower = numbers[join] < numbers[other] ? join : other;
          lower = joins_[lower];
        }
        join = other;
      }
      changed |= std::exchange(joins_[postorder[i]], join) != join;
    }
}

Dependence::Slice Dependence::slice(std::span<const Seed> seeds, bool (*is_followed)(const ptx::Instruction&)) const {
  Slice slice{std::vector<bool>(function_.body.size()), std::vector<bool>(flow_.blocks().size())};
  std::vector<bool> has_register(function_.registers.size()), has_block(flow_.blocks().size());
  std::vector<uint32_t> registers, blocks;
  const auto need_register = [&](uint32_t reg) {
    if (!has_register[reg]) registers.push_back(reg);
    has_register[reg] = true;
  };
  const auto need_operand = [&](const ptx::Operand& whole) {
    ptx::walk(whole, [&](const ptx::Operand& operand) {
      if (operand.kind == ptx::Operand::Kind::kReg) need_register(operand.index);
    });
  };
  const auto need_block = [&](uint32_t block) {
    if (!has_block[block]) blocks.push_back(block);
    has_block[block] = true;
  };
  const auto need_instruction = [&](uint32_t position) {
    if (flow_.block_of(position) == ptx::kNone) return;
    slice.instructions[position] = true;
    need_block(flow_.block_of(position));
    if (const auto& guard = function_.body[position].guard) need_operand(*guard);
  };
  for (const Seed& seed : seeds) {
    need_instruction(seed.position);
    for (const ptx::Operand& operand : seed.operands) need_operand(operand);
  }
  const auto is_followed_at = [&](uint32_t position) { return is_followed(function_.body[position]); };
  while (!registers.empty() || !blocks.empty()) {
    for (const uint32_t reg : std::exchange(registers, {})) {
      if (std::ranges::none_of(def_use_.definitions(reg), is_followed_at)) continue;
      for (const uint32_t position : def_use_.definitions(reg)) {
        need_instruction(position);
        if (is_followed_at(position)) for_each_read(function_.body[position], need_register);
      }
    }
    for (const uint32_t block : std::exchange(blocks, {}))
      for (const uint32_t decider : deciders_[block]) {
        slice.branches[decider] = true;
        need_block(decider);
        need_operand(*flow_.blocks()[decider].condition());
      }
  }
  return slice;
}

}  // namespace cuvet::analysis
