#include "analysis/race/paths.h"

#include "analysis/effects.h"

namespace cuvet::analysis {
namespace {

std::vector<bool> spread_along(const std::vector<std::vector<uint32_t>>& edges, std::span<const uint32_t> seeds,
                               const std::vector<bool>& stops) {
  std::vector<bool> reached(edges.size());
  std::vector<uint32_t> pending(seeds.begin(), seeds.end());
  while (!pending.empty()) {
    const uint32_t at = pending.back();
    pending.pop_back();
    for (const uint32_t next : edges[at]) {
      if (reached[next]) continue;
      reached[next] = true;
      if (stops.empty() || !stops[next]) pending.push_back(next);
    }
  }
  return reached;
}

}  // namespace

Paths::Paths(const ptx::Function& function) : successors_(function.body.size()), predecessors_(function.body.size()) {
  for (uint32_t at = 0; at < function.body.size(); ++at) {
    const ptx::Instruction& instruction = function.body[at];
    const auto add = [&](uint32_t next) {
      if (next >= function.body.size()) return;
      successors_[at].push_back(next);
      predecessors_[next].push_back(at);
    };
    ptx::walk_operands(instruction, [&](const ptx::Operand& operand) {
      if (operand.kind == ptx::Operand::Kind::kLabel) add(function.labels[operand.index].position);
    });
    if (instruction.guard || (!ends_block(instruction) && !instruction.is(ptx::Op::kTrap))) add(at + 1);
  }
}

std::vector<bool> Paths::after(std::span<const uint32_t> starts, const std::vector<bool>& stops) const {
  return spread_along(successors_, starts, stops);
}

std::vector<bool> Paths::before(std::span<const uint32_t> ends, const std::vector<bool>& stops) const {
  return spread_along(predecessors_, ends, stops);
}

}  // namespace cuvet::analysis
