// An array of a sparse matrix's indices or offsets, with the values that it may hold.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace cuvet::check {

struct IndexArray {
  enum class Form : uint8_t {
    kIndices,
    kPaddedIndices,  // -1 stands for no entry
    kSortedIndices,
    kOffsets,      // they rise from `low` to `high`
    kOpenOffsets,  // the same, but they may end lower
  };

  uintptr_t address = 0;
  int64_t index_bytes = 0;  // 4 or 8
  int64_t count = 0;
  int64_t members = 1, stride = 0;  // of a batch; the stride is in elements
  int64_t low = 0, high = 0;        // the base, and the largest value
  Form form = Form::kIndices;

  bool operator==(const IndexArray&) const = default;
  bool is_offsets() const { return form >= Form::kOffsets; }
  bool must_rise() const { return form >= Form::kSortedIndices; }
  size_t size_bytes() const { return ((members - 1) * stride + count) * index_bytes; }
  // The rows or columns that it tells about.
  int64_t line_count() const { return is_offsets() ? count - 1 : high - low + 1; }
};

// A bit for each of the first rows or columns, which is set if the first member of the batch has an entry there.
using LineMarks = std::vector<uint32_t>;
inline constexpr int64_t kMostMarkedLines = int64_t{1} << 23;

inline LineMarks unmarked_lines(const IndexArray& array) {
  return LineMarks((std::clamp<int64_t>(array.line_count(), 0, kMostMarkedLines) + 31) / 32);
}

}  // namespace cuvet::check
