// Which instructions of a function can run after which.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "ptx/ir.h"

namespace cuvet::analysis {

// Instructions are named by their positions in the body.
class Paths {
 public:
  explicit Paths(const ptx::Function& function);

  // Those that can run after any of `starts`. A path reaches an instruction of `stops`, and goes no further.
  std::vector<bool> after(std::span<const uint32_t> starts, const std::vector<bool>& stops = {}) const;
  // The same backwards.
  std::vector<bool> before(std::span<const uint32_t> ends, const std::vector<bool>& stops = {}) const;

  std::span<const uint32_t> successors(uint32_t position) const { return successors_[position]; }

 private:
  std::vector<std::vector<uint32_t>> successors_, predecessors_;
};

}  // namespace cuvet::analysis
