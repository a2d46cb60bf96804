// Which of a kernel's instructions the race check on a GPU can record, and which of them a launch has asked for.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "analysis/race/plan.h"
#include "analysis/race/synchronization.h"
#include "gpu/rewrite/races/abi.h"

namespace cuvet::gpu::races {

struct Candidate {
  Recorder recorder;
  uint32_t operation = 0;  // in the plan
  bool in_shared = false, in_global = false;
  std::vector<analysis::Root> roots;  // in global memory; empty if it may reach any

  bool is_access() const { return recorder.role <= Role::kNarrowUpdate; }
  bool is_copy() const { return recorder.role == Role::kAsyncCopy || recorder.role == Role::kBulkCopy; }
};

struct Survey {
  explicit Survey(std::shared_ptr<const analysis::Kernel> surveyed);

  const std::shared_ptr<const analysis::Kernel> kernel;
  const analysis::RacePlan plan;
  const analysis::Synchronization synchronization;
  std::vector<Candidate> candidates;
  // Why some accesses are no candidates, each with the first such site.
  std::vector<std::pair<std::string_view, uint32_t>> gaps;
};

// One form of the instrumented kernel.
struct Request {
  std::vector<bool> recorded;    // by candidate
  uint32_t on_chip_bytes = 0;    // as in Layout
  uint32_t copying_threads = 0;  // those of a block, if asynchronous copies are recorded

  bool operator==(const Request&) const = default;
};

// The granules of what the request records.
unsigned shared_shift_of(const Survey& survey, const Request& request);
unsigned global_shift_of(const Survey& survey, const Request& request, const Candidate& candidate);

uint32_t cells_on_chip(const Survey& survey, const Request& request);
// What a launch needs beyond the program's dynamic shared memory.
uint32_t added_shared_bytes(const Survey& survey, const Request& request);

}  // namespace cuvet::gpu::races
