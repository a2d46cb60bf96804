// The rule on what a sparse matrix's index arrays hold: indices within the matrix, and offsets that rise from the base
// to the number of entries.
#pragma once

#include <cstdint>
#include <optional>

#include "check/operands/indices.h"
#include "check/state/back_end.h"

namespace cuvet::check {

struct IndexFlaw {
  enum class Kind : uint8_t { kStart, kFall, kEnd, kRange };

  Kind kind;
  int64_t position = 0;  // in elements, from the array's address
  int64_t value = 0, previous = 0;
};

struct IndexContents {
  std::optional<IndexFlaw> flaw;  // the first
  int64_t least = INT64_MAX, greatest = INT64_MIN, first = 0, last = 0;
  LineMarks marks;
};

// Waits for the stream. Nothing if the array cannot be read.
std::optional<IndexContents> read_indices(BackEnd& back_end, const IndexArray& array, Stream stream);

// What a call takes an array for, in the words of a report.
struct IndexUse {
  const char* call = "";
  const char* parameter = "";  // "csrColInd"
  const char* line = "";       // "column"
  const char* filled_by = nullptr;
  host::Stack filled_at;
  AllocationRef allocation;
  AllocationRef indexed;  // the dense operand whose elements it selects, if there is one
};

void report_index_flaw(const IndexArray& array, const IndexContents& contents, const IndexUse& use);
// Warns of offsets that are otherwise sound, but leave the first entries out.
void judge_first_offset(const IndexArray& array, const IndexContents& contents, const IndexUse& use);
// Warns of an array of 64-bit integers that is said to hold as many 32-bit ones.
void judge_index_type(const IndexArray& array, const IndexUse& use);

}  // namespace cuvet::check
