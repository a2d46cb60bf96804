// Conversions between formats, and sorting.
#include <algorithm>
#include <array>
#include <numeric>
#include <utility>
#include <vector>

#include "cpu/libs/cusparse/compute.h"

namespace cuvet::cpu::sparse_math {
namespace {

void sparse_to_dense(const sparse::Matrix& from, const DenseElements& to) {
  for (int64_t j = 0; j < to.columns; ++j)
    for (int64_t i = 0; i < to.rows; ++i) to.set(i, j, 0);
  const Elements values(from.values);
  for (const Entry& entry : entries_of(from)) to.elements.copy(to.place(entry.row, entry.column), values, entry.place);
}

void store_entries(const PlacedPattern& pattern, const Elements& from, const sparse::Matrix& to, bool has_values) {
  if (to.has_offsets()) store_offsets(pattern.offsets, to);
  store_indices(pattern.indices, to, to.nnz);
  const Elements major(to.major), values(to.values);
  for (int row = 0; row < pattern.rows; ++row) {
    for (int at = pattern.offsets[row]; at < std::min<int64_t>(pattern.offsets[row + 1], to.nnz); ++at) {
      if (!to.has_offsets()) major.set_index(at, row + to.base);
      if (has_values) values.copy(at, from, pattern.places[at]);
    }
  }
}

void dense_to_sparse(Work& work) {
  const DenseElements from(*work.request.a);
  const sparse::Matrix& to = *work.request.c;
  const bool converts = work.request.step == sparse::Step::kRun;
  if (to.format == sparse::Format::kBlockedEll) {
    if (!converts) return;
    const Elements values(to.values);
    for (int64_t i = 0; i < to.value_count(); ++i) values.set(i, 0);
    for (const Entry& entry : entries_of(to))
      values.copy(entry.place, from.elements, from.place(entry.row, entry.column));
    return;
  }
  std::vector<Entry> entries;
  for (int j = 0; j < from.columns; ++j)
    for (int i = 0; i < from.rows; ++i)
      if (from.get<Complex>(i, j) != Complex()) entries.push_back({i, j, from.place(i, j)});
  const PlacedPattern pattern = sort_into_rows(entries, from.rows, from.columns, to.format == sparse::Format::kCsc);
  work.nnz = std::ssize(entries);
  if (converts)
    store_entries(pattern, from.elements, to, true);
  else if (to.has_offsets())
    store_offsets(pattern.offsets, to);
}

// Calls `visit(line, begin, end)` with the entries of each line of a compressed matrix of the legacy API.
void for_each_line(const sparse::Matrix& matrix, auto visit) {
  const int* offsets = Elements(matrix.major).data<int>();
  const int nnz = matrix.nnz == sparse::kUnknownNnz ? INT32_MAX : static_cast<int>(matrix.nnz);
  const auto place = [&](int line) { return std::clamp(offsets[line] - static_cast<int>(matrix.base), 0, nnz); };
  for (int line = 0; nnz != 0 && line + 1 < matrix.major_count(); ++line)
    visit(line, place(line), std::max(place(line), place(line + 1)));
}

void rows_to_offsets(const sparse::Matrix& from, const sparse::Matrix& to) {
  const int* rows = Elements(from.major).data<int>();
  std::vector<int> offsets(from.rows + 1);
  for (int64_t i = 0; i < from.nnz; ++i)
    if (const int64_t row = int64_t{rows[i]} - from.base; row >= 0 && row < from.rows) ++offsets[row + 1];
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  store_offsets(offsets, to);
}

void compress(const sparse::Request& request) {
  const sparse::Matrix &a = *request.a, &c = *request.c;
  const Elements values(a.values), counts(request.others[0]);
  const auto stays = [&](int at) { return !(std::abs(values.get<Complex>(at)) <= request.tolerance); };
  if (request.step == sparse::Step::kCount) {
    int nnz = 0;
    for_each_line(a, [&](int row, int begin, int end) {
      const int before = nnz;
      for (int at = begin; at < end; ++at) nnz += stays(at) ? 1 : 0;
      counts.set_index(row, nnz - before);
    });
    return Elements(request.result).set_index(0, nnz);
  }
  std::vector<int> offsets(a.rows + 1);
  std::partial_sum(counts.data<int>(), counts.data<int>() + a.rows, offsets.begin() + 1);
  store_offsets(offsets, c);
  const Elements indices(a.minor), new_indices(c.minor), new_values(c.values);
  for_each_line(a, [&](int row, int begin, int end) {
    for (int at = begin, next = std::max(offsets[row], 0);
         at < end && next < std::min(offsets[row + 1], offsets.back()); ++at) {
      if (!stays(at)) continue;
      new_indices.copy(next, indices, at);
      new_values.copy(next++, values, at);
    }
  });
}

// Sorts a stretch of up to three arrays, stably, by the first two. Any but the first may be null.
void sort_together(const std::array<int*, 3>& arrays, int begin, int end) {
  using Row = std::array<int, 4>;
  std::vector<Row> rows;
  for (int at = begin; at < end; ++at)
    rows.push_back({arrays[0][at], arrays[1] ? arrays[1][at] : 0, at, arrays[2] ? arrays[2][at] : 0});
  std::ranges::sort(rows);
  for (int at = begin; at < end; ++at) {
    const Row& row = rows[at - begin];
    arrays[0][at] = row[0];
    if (arrays[1]) arrays[1][at] = row[1];
    if (arrays[2]) arrays[2][at] = row[3];
  }
}

void sort_entries(const sparse::Request& request) {
  const sparse::Matrix& matrix = *request.c;
  int *major = Elements(matrix.major).data<int>(), *minor = Elements(matrix.minor).data<int>();
  int* const order = Elements(request.others[0]).data<int>();
  if (matrix.has_offsets())
    return for_each_line(matrix, [&](int, int begin, int end) { sort_together({minor, nullptr, order}, begin, end); });
  if (request.option) std::swap(major, minor);
  sort_together({major, minor, order}, 0, static_cast<int>(matrix.nnz));
}

}  // namespace

void compute_conversion(Work& work) {
  using enum sparse::Family;
  const sparse::Request& request = work.request;
  const sparse::Matrix &a = *request.a, &c = *request.c;
  int* const major = Elements(c.major).data<int>();
  switch (request.family) {
    case kSparseToDense:
      return sparse_to_dense(a, c);
    case kDenseToSparse:
      return dense_to_sparse(work);
    case kCsr2csc:
      return store_entries(pattern_of(a, CUSPARSE_OPERATION_TRANSPOSE), Elements(a.values), c, request.option);
    case kCsr2coo:
      return for_each_line(a,
                           [&](int row, int begin, int end) { std::fill(major + begin, major + end, row + c.base); });
    case kCoo2csr:
      return rows_to_offsets(a, c);
    case kCompress:
      return compress(request);
    case kIdentity:
      return std::iota(major, major + c.nnz, 0);
    default:
      return sort_entries(request);
  }
}

}  // namespace cuvet::cpu::sparse_math
