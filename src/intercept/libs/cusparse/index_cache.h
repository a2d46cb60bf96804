// Reads each index array once, for as long as nothing may have written it.
#pragma once

#include <absl/container/inlined_vector.h>

#include <memory>
#include <optional>

#include "check/calls/checker.h"
#include "check/calls/sparse/indices.h"

namespace cuvet::intercept {

struct IndexSummary {
  std::optional<check::IndexContents> flawed;
  // Runs of rows or columns that have entries, and whether no other has any.
  absl::InlinedVector<check::Span, 1> runs;
  bool has_all_runs = false;
  int64_t last = 0;  // of open offsets
};

// The array must lie within `use.allocation`. Null if it was not read.
std::shared_ptr<const IndexSummary> summarize_indices(check::Checker& checker, const check::IndexArray& array,
                                                      const check::IndexUse& use, check::Stream stream);

}  // namespace cuvet::intercept
