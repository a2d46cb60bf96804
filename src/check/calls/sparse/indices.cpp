#include "check/calls/sparse/indices.h"

#include <fmt/core.h>

#include <algorithm>
#include <span>
#include <string>
#include <vector>

#include "check/calls/rules.h"
#include "check/explain/describe.h"
#include "check/explain/operand_wording.h"

namespace cuvet::check {
namespace {

std::optional<IndexFlaw::Kind> flaw_of_index(const IndexArray& array, int64_t place, int64_t value, int64_t previous) {
  using enum IndexFlaw::Kind;
  if (array.is_offsets() && place == 0 && value < array.low) return kStart;
  if (array.is_offsets() && value < previous) return kFall;
  if (array.form == IndexArray::Form::kOffsets && place == array.count - 1 && value != array.high) return kEnd;
  if (value < array.low || value > array.high) return kRange;
  return array.must_rise() && value < previous ? std::optional(kFall) : std::nullopt;
}

template <class Index>
bool read_member(BackEnd& back_end, const IndexArray& array, int64_t member, Stream stream, IndexContents& contents) {
  constexpr int64_t kMostAtOnce = 1 << 18;
  std::vector<Index> chunk(std::min(array.count, kMostAtOnce));
  const uint64_t marked_lines = member == 0 ? contents.marks.size() * 32 : 0;
  int64_t previous = array.low;
  for (int64_t place = 0; place < array.count;) {
    const std::span values = std::span(chunk).first(std::min(array.count - place, kMostAtOnce));
    const Address from = array.address + (member * array.stride + place) * sizeof(Index);
    if (!back_end.read(values.data(), from, values.size_bytes(), stream)) return false;
    for (const int64_t value : values) {
      const int64_t here = place++;
      if (value == -1 && array.form == IndexArray::Form::kPaddedIndices) continue;
      if (const auto kind = flaw_of_index(array, here, value, previous); kind && !contents.flaw)
        contents.flaw = IndexFlaw{*kind, member * array.stride + here, value, previous};
      const uint64_t line = array.is_offsets() ? here - 1 : static_cast<uint64_t>(value) - array.low;
      if (line < marked_lines && (!array.is_offsets() || value > previous))
        contents.marks[line / 32] |= 1U << line % 32;
      if (here == 0) contents.first = value;
      contents.least = std::min(contents.least, value);
      contents.greatest = std::max(contents.greatest, value);
      previous = value;
    }
  }
  contents.last = previous;
  return true;
}

// 0 unless the program's pointer to the allocation is one to integers of 32 or 64 bits.
int64_t declared_index_bytes(const Allocation& allocation) {
  const host::Type* type = pointee_of(allocation);
  const bool is_integer = type && type->form == host::Type::Form::kNumber && type->scalar == host::Scalar::kInteger;
  return is_integer && (type->size_bytes == 4 || type->size_bytes == 8) ? static_cast<int64_t>(type->size_bytes) : 0;
}

std::string index_type_help(const IndexArray& array, const IndexUse& use, const std::string& subject) {
  const int64_t declared = declared_index_bytes(*use.allocation);
  if (declared == 0 || declared == array.index_bytes) return {};
  return fmt::format("{} holds {}-bit integers, but is read as {}-bit ones: {}", subject, declared * 8,
                     array.index_bytes * 8,
                     use.filled_by ? fmt::format("describe it with CUSPARSE_INDEX_{}I", declared * 8)
                                   : "this routine takes only `int`");
}

std::string index_base_help(const IndexArray& array, const IndexContents& contents) {
  if (array.low == 0 && contents.least >= 1 && contents.greatest == array.high + 1)
    return "the values count from 1, as in Fortran and in Matrix Market files, but the index base is zero: subtract 1 "
           "from the indices and the offsets, or pass CUSPARSE_INDEX_BASE_ONE if they all count from 1";
  if (array.low == 1 && contents.least == 0 && contents.greatest < array.high)
    return "the values count from 0, but the index base is one: pass CUSPARSE_INDEX_BASE_ZERO, or add 1 to both the "
           "indices and the offsets";
  return {};
}

// `element` names the flawed one.
report::Finding word_offsets(const IndexArray& array, const IndexContents& contents, const IndexUse& use,
                             const std::string& element) {
  const IndexFlaw& flaw = *contents.flaw;
  const int64_t nnz = array.high - array.low;
  const std::string meaning = fmt::format(
      "offset i is where {} i starts: a running sum of the counts of entries, from the index base, with one more "
      "element for the end",
      use.line);
  if (flaw.kind == IndexFlaw::Kind::kStart)
    return {.message = fmt::format("{} is given {} offsets that do not start at the index base, {}: {} is {}", use.call,
                                   use.line, array.low, element, flaw.value),
            .help = meaning};
  if (flaw.kind == IndexFlaw::Kind::kFall)
    return {.message = fmt::format("{} is given {} offsets that fall: {} is {}, after {}", use.call, use.line, element,
                                   flaw.value, flaw.previous),
            .help = flaw.position == array.count - 1
                        ? fmt::format("there are {}s + 1 offsets, and the last must be set too, to {}", use.line,
                                      array.form == IndexArray::Form::kOffsets ? std::to_string(array.high) : "nnz")
                        : meaning};
  return {
      .message = fmt::format("{} is given {} offsets that do not end with the {} entries that `nnz` states: {} is {}",
                             use.call, use.line, nnz, element, flaw.value),
      .help = fmt::format("the last offset must be `nnz` plus the index base: by the offsets, `nnz` is {}",
                          contents.last - array.low)};
}

report::Finding word_indices(const IndexArray& array, const IndexFlaw& flaw, const IndexUse& use,
                             const std::string& element) {
  if (flaw.kind == IndexFlaw::Kind::kFall)
    return {.message = fmt::format("{} is given {} indices that are not sorted: {} is {}, after {}", use.call, use.line,
                                   element, flaw.value, flaw.previous),
            .help = "sort the entries first, with cusparseXcoosortByRow, and their values with cusparseGather"};
  report::Finding finding{
      .message =
          fmt::format("{} is given the {} index {} in {}, but there are {} {}s, numbered from {} to {}", use.call,
                      use.line, flaw.value, element, array.line_count(), use.line, array.low, array.high),
      .help =
          "check the code that fills the indices, the order of the arrays among the arguments, and the size that "
          "is stated with them"};
  if (use.indexed)
    finding.notes.push_back({fmt::format("that index leads outside the dense operand in {}",
                                         describe(use.indexed, use.indexed->base).subject),
                             {}});
  return finding;
}

void add_origins(report::Finding& finding, const AddressDescription& description, const IndexUse& use) {
  finding.notes.insert(finding.notes.end(), description.notes.begin(), description.notes.end());
  if (use.filled_by)
    finding.notes.push_back(
        {fmt::format("`{}` was described here, by {}", use.parameter, use.filled_by), use.filled_at.location()});
}

report::Finding word_index_flaw(const IndexArray& array, const IndexContents& contents, const IndexUse& use) {
  const IndexFlaw& flaw = *contents.flaw;
  const AddressDescription description = describe(use.allocation, array.address);
  const bool has_name = !description.name.empty() && declared_index_bytes(*use.allocation) == array.index_bytes;
  const std::string element =
      has_name ? fmt::format("`{}[{}]`", description.name, description.offset / array.index_bytes + flaw.position)
               : fmt::format("`{}[{}]`", use.parameter, flaw.position);
  report::Finding finding =
      array.is_offsets() ? word_offsets(array, contents, use, element) : word_indices(array, flaw, use, element);
  finding.label = fmt::format("`{}` holds {}", use.parameter, flaw.value);
  for (const std::string& help : {index_base_help(array, contents), index_type_help(array, use, description.subject)})
    if (!help.empty()) finding.help = help;
  add_origins(finding, description, use);
  return finding;
}

}  // namespace

std::optional<IndexContents> read_indices(BackEnd& back_end, const IndexArray& array, Stream stream) {
  IndexContents contents{.marks = unmarked_lines(array)};
  const auto read = array.index_bytes == sizeof(int64_t) ? read_member<int64_t> : read_member<int32_t>;
  for (int64_t member = 0; member < array.members && !contents.flaw; ++member)
    if (!read(back_end, array, member, stream, contents)) return std::nullopt;
  return contents;
}

void report_index_flaw(const IndexArray& array, const IndexContents& contents, const IndexUse& use) {
  constexpr report::Kind kKind = report::Kind::kInvalidArgument;
  raise({.kind = kKind, .cause = report::site(kKind, use.allocation->allocated, array.address), .word = [&] {
           return word_index_flaw(array, contents, use);
         }});
}

void judge_first_offset(const IndexArray& array, const IndexContents& contents, const IndexUse& use) {
  if (!array.is_offsets() || contents.first == array.low) return;
  const auto word = [&] {
    return word_index_flaw(
        array, {.flaw = IndexFlaw{IndexFlaw::Kind::kStart, (array.members - 1) * array.stride, contents.first}}, use);
  };
  constexpr report::Kind kKind = report::Kind::kInvalidArgument;
  raise({.kind = kKind,
         .cause = report::site(kKind, use.allocation->allocated, array.address),
         .word = word,
         .is_guess = true});
}

void judge_index_type(const IndexArray& array, const IndexUse& use) {
  const Allocation& allocation = *use.allocation;
  if (array.count < 2 || array.address != allocation.base || allocation.size_bytes != 2 * array.size_bytes() ||
      declared_index_bytes(allocation) != 2 * array.index_bytes)
    return;
  const auto word = [&] {
    const AddressDescription description = describe(use.allocation, array.address);
    report::Finding finding{
        .message = fmt::format("{} reads `{}` as {} integers of 32 bits, but {} has that many of 64 bits", use.call,
                               use.parameter, array.size_bytes() / array.index_bytes, description.subject),
        .help = index_type_help(array, use, description.subject)};
    add_origins(finding, description, use);
    return finding;
  };
  constexpr report::Kind kKind = report::Kind::kElementTypeMismatch;
  raise({.kind = kKind, .cause = report::site(kKind, allocation.allocated), .word = word, .is_guess = true});
}

}  // namespace cuvet::check
