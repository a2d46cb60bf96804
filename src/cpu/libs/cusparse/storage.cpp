#include "cpu/libs/cusparse/storage.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <tuple>
#include <utility>

#include "base/half.h"
#include "blas/types.h"
#include "cpu/runtime/extension.h"

namespace cuvet::cpu::sparse_math {
namespace {

using sparse::Format;

// Collects the entries of a matrix from the slots of its `minor` array.
class EntryList {
 public:
  EntryList(const sparse::Matrix& matrix, int64_t member) : matrix_(matrix), minor_(matrix.minor, member) {
    entries.reserve(matrix.value_count());
  }

  void add_slot(int64_t line, int64_t slot) {
    const int64_t index = minor_.index(slot) - matrix_.base;
    if (index < 0 || index >= matrix_.minor_extent()) return;
    if (matrix_.format == Format::kCsc) return add(index, line, slot);
    for (int64_t i = 0; i < matrix_.block_rows; ++i)
      for (int64_t j = 0; j < matrix_.block_columns; ++j)
        add(line * matrix_.block_rows + i, index * matrix_.block_columns + j, place_of(line, slot, i, j));
  }

  std::vector<Entry> entries;

 private:
  int64_t place_of(int64_t line, int64_t slot, int64_t i, int64_t j) const {
    const int64_t height = matrix_.block_rows, width = matrix_.block_columns;
    if (matrix_.format == Format::kBlockedEll)
      return (line * height + i) * matrix_.width + slot % (matrix_.width / width) * width + j;
    return slot * height * width + (matrix_.is_row_major() ? i * width + j : j * height + i);
  }

  void add(int64_t row, int64_t column, int64_t place) {
    if (row >= 0 && row < matrix_.rows) entries.push_back({static_cast<int>(row), static_cast<int>(column), place});
  }

  const sparse::Matrix& matrix_;
  Elements minor_;
};

}  // namespace

Elements::Elements(const sparse::Array& array, int64_t member)
    : type_(array.type),
      part_type_(blas::real_part(type_)),
      parts_(type_ == part_type_ ? 1 : 2),
      size_bytes_(blas::size_of(type_)),
      data_(static_cast<char*>(cuvet_cpu_data(static_cast<char*>(array.data) + member * array.stride * size_bytes_))) {}

double Elements::part(int64_t i) const {
  // clang-format off
  switch (part_type_) {
    case CUDA_R_64F: return data<double>()[i];
    case CUDA_R_32F: return data<float>()[i];
    case CUDA_R_16F: return base::half_to_float(data<uint16_t>()[i]);
    case CUDA_R_16BF: return base::bfloat16_to_float(data<uint16_t>()[i]);
    case CUDA_R_8I: return data<int8_t>()[i];
    default: return data<int32_t>()[i];
  }
  // clang-format on
}

void Elements::set_part(int64_t i, double value) const {
  // clang-format off
  switch (part_type_) {
    case CUDA_R_64F: data<double>()[i] = value; break;
    case CUDA_R_32F: data<float>()[i] = static_cast<float>(value); break;
    case CUDA_R_16F: data<uint16_t>()[i] = base::float_to_half(static_cast<float>(value)); break;
    case CUDA_R_16BF: data<uint16_t>()[i] = base::float_to_bfloat16(static_cast<float>(value)); break;
    case CUDA_R_8I: data<int8_t>()[i] = static_cast<int8_t>(std::llrint(value)); break;
    default: data<int32_t>()[i] = static_cast<int32_t>(std::llrint(value));
  }
  // clang-format on
}

void Elements::set(int64_t i, Complex value) const {
  set_part(i * parts_, value.real());
  if (parts_ == 2) set_part(2 * i + 1, value.imag());
}

void Elements::copy(int64_t i, const Elements& from, int64_t j) const {
  std::memmove(data_ + i * size_bytes_, from.data_ + j * size_bytes_, size_bytes_);
}

DenseElements::DenseElements(const sparse::Matrix& matrix, cusparseOperation_t op, int64_t member)
    : elements(matrix.values, member_of(matrix, member)),
      rows(matrix.rows),
      columns(matrix.columns),
      ld(matrix.ld),
      is_row_major(matrix.is_row_major() == (op == CUSPARSE_OPERATION_NON_TRANSPOSE)),
      is_conjugated(op == CUSPARSE_OPERATION_CONJUGATE_TRANSPOSE) {
  if (op != CUSPARSE_OPERATION_NON_TRANSPOSE) std::swap(rows, columns);
}

std::vector<Entry> entries_of(const sparse::Matrix& matrix, int64_t member) {
  member = member_of(matrix, member);
  EntryList list(matrix, member);
  const Elements major(matrix.major, member);
  const int64_t slots = matrix.minor_count();
  if (!matrix.has_offsets()) {
    const int64_t per_line = matrix.format == Format::kBlockedEll ? matrix.width / matrix.block_columns : slots;
    for (int64_t slot = 0; slot < slots; ++slot)
      list.add_slot(matrix.format == Format::kCoo ? major.index(slot) - matrix.base : slot / per_line, slot);
    return std::move(list.entries);
  }
  for (int64_t line = 0; slots != 0 && line + 1 < matrix.major_count(); ++line) {
    const int64_t begin = std::max<int64_t>(major.index(line) - matrix.base, 0);
    const int64_t end = std::min(major.index(line + 1) - matrix.base, slots);
    for (int64_t slot = begin; slot < end; ++slot)
      list.add_slot(matrix.slice_rows == 1 ? line : line * matrix.slice_rows + (slot - begin) % matrix.slice_rows,
                    slot);
  }
  return std::move(list.entries);
}

PlacedPattern sort_into_rows(const std::vector<Entry>& entries, int64_t rows, int64_t columns, bool transposes) {
  if (transposes) std::swap(rows, columns);
  const auto line = transposes ? &Entry::column : &Entry::row, index = transposes ? &Entry::row : &Entry::column;
  PlacedPattern pattern{
      {static_cast<int>(rows), static_cast<int>(columns), std::vector<int>(rows + 1), std::vector<int>(entries.size())},
      std::vector<int64_t>(entries.size())};
  for (const Entry& entry : entries) ++pattern.offsets[entry.*line + 1];
  std::partial_sum(pattern.offsets.begin(), pattern.offsets.end(), pattern.offsets.begin());
  std::vector<int> next = pattern.offsets;
  for (const Entry& entry : entries) {
    const int at = next[entry.*line]++;
    pattern.indices[at] = entry.*index;
    pattern.places[at] = entry.place;
  }
  std::vector<std::pair<int, int64_t>> unsorted;
  for (int64_t row = 0; row < rows; ++row) {
    const int begin = pattern.offsets[row], end = pattern.offsets[row + 1];
    if (std::is_sorted(pattern.indices.begin() + begin, pattern.indices.begin() + end)) continue;
    unsorted.clear();
    for (int at = begin; at < end; ++at) unsorted.emplace_back(pattern.indices[at], pattern.places[at]);
    std::ranges::sort(unsorted);
    for (int at = begin; at < end; ++at) std::tie(pattern.indices[at], pattern.places[at]) = unsorted[at - begin];
  }
  return pattern;
}

PlacedPattern pattern_of(const sparse::Matrix& matrix, cusparseOperation_t op, int64_t member) {
  return sort_into_rows(entries_of(matrix, member), matrix.rows, matrix.columns,
                        op != CUSPARSE_OPERATION_NON_TRANSPOSE);
}

void store_offsets(const std::vector<int>& offsets, const sparse::Matrix& to) {
  const Elements major(to.major);
  for (int64_t i = 0; to.major.data && i < std::ssize(offsets); ++i) major.set_index(i, offsets[i] + to.base);
}

void store_indices(const std::vector<int>& indices, const sparse::Matrix& to, int64_t count) {
  const Elements minor(to.minor);
  for (int64_t i = 0; i < std::min<int64_t>(count, std::ssize(indices)); ++i) minor.set_index(i, indices[i] + to.base);
}

}  // namespace cuvet::cpu::sparse_math
