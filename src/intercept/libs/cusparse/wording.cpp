// Puts the findings about a call of cuSPARSE into that library's words.
#include <fmt/core.h>

#include <string>

#include "check/calls/rules.h"
#include "check/explain/describe.h"
#include "intercept/libs/cusparse/operands.h"

namespace cuvet::intercept {
namespace {

std::string offsets_help(const sparse::Matrix& matrix, const check::Fault& fault, size_t room) {
  const bool by_columns = matrix.format == sparse::Format::kCsc;
  const char* lines = by_columns                              ? "columns"
                      : matrix.format == sparse::Format::kCsr ? "rows"
                      : matrix.format == sparse::Format::kBsr ? "block rows"
                                                              : "slices";
  return fmt::format("a {} matrix of {} {} has {} + 1 = {} offsets, since the last one ends it, but {} has room for {}",
                     sparse::name_of(matrix.format), matrix.major_count() - 1, lines, lines, matrix.major_count(),
                     fault.subject, room);
}

std::string entries_help(const sparse::Matrix& matrix, const check::Fault& fault, size_t count, size_t room) {
  const char* why = matrix.nnz == sparse::kUnknownNnz ? "the number that the call before has counted"
                    : matrix.is_padded()              ? "its padding included"
                    : matrix.block_rows > 1           ? "since `bnnz` counts blocks"
                                                      : "which is `nnz`";
  return fmt::format("`{}` has {} elements, {}, but {} has room for {}", fault.operand.name, count, why, fault.subject,
                     room);
}

std::string row_major_help(const sparse::Matrix& matrix, const check::Fault& fault, size_t room) {
  return fmt::format(
      "with CUSPARSE_ORDER_ROW, `ld` is the distance between rows, so {} rows of {} with `ld` = {} span {} elements, "
      "but {} has room for {}",
      matrix.rows, matrix.columns, matrix.ld, (matrix.rows - 1) * matrix.ld + matrix.columns, fault.subject, room);
}

std::string setter_for(const sparse::Argument& argument, bool is_of_values) {
  if (argument.kind == sparse::Kind::kDenseVector) return "cusparseDnVecSetValues";
  if (argument.kind == sparse::Kind::kDenseMatrix) return "cusparseDnMatSetValues";
  if (is_of_values)
    return argument.kind == sparse::Kind::kSparseVector ? "cusparseSpVecSetValues" : "cusparseSpMatSetValues";
  if (argument->format == sparse::Format::kCsr) return "cusparseCsrSetPointers";
  if (argument->format == sparse::Format::kCsc) return "cusparseCscSetPointers";
  return argument->format == sparse::Format::kCoo ? "cusparseCooSetPointers" : "a new descriptor";
}

}  // namespace

void SparseOperands::explain(const check::Fault& fault, report::Finding& finding) const {
  const check::Operand& operand = fault.operand;
  const auto [role, argument] = meanings_[&operand - call_.operands.data()];
  const bool is_overrun =
      fault.kind == report::Kind::kDeviceBufferOverrun || fault.kind == report::Kind::kHostBufferOverrun;
  const bool is_freed = fault.kind == report::Kind::kUseAfterFree;
  const bool is_null = fault.kind == report::Kind::kInvalidArgument && operand.address == 0;
  if (role == Role::kBuffer && (is_overrun || is_null)) {
    const std::string size = check::size_words(operand.footprint.hull().end);
    finding.help = request_.is_spgemm()
                       ? fmt::format("the size that is passed with it is {}: allocate that many bytes", size)
                       : fmt::format(
                             "{} gives {} for this call: allocate that many bytes, and ask again whenever the "
                             "matrix, the operation or the algorithm changes",
                             given_.size_query ? given_.size_query : "the size query", size);
  } else if (role == Role::kKeptBuffer && is_freed) {
    finding.help =
        fmt::format("`{}` keeps its data in that buffer: free it only after the last call with that descriptor",
                    request_.plan.name);
  } else if (request_.family == sparse::Family::kGtsv && role == Role::kOther && is_overrun) {
    finding.help = fmt::format(
        "each of the three diagonals has m = {} elements for a system: the first of `dl` and the last of "
        "`du` lie outside the matrix, and must be zero",
        request_.c->rows);
  } else if (!argument || role == Role::kOther) {
    return;
  } else if (is_freed && operand.filled_by) {
    finding.help = fmt::format(
        "`{}` holds the array's address, not a copy: free the array after its last use, or first "
        "replace it with {}",
        argument->name, setter_for(*argument, role == Role::kValues));
  } else if (is_null && operand.filled_by && role != Role::kDense) {
    finding.help = fmt::format(
        "`{}` has {} entries by now, as cusparseSpMatGetSize tells: allocate its arrays, and "
        "hand them over with {}",
        argument->name, (*argument)->nnz, setter_for(*argument, false));
  } else if (is_overrun && (*argument)->batch == 1) {
    const sparse::Matrix& matrix = **argument;
    const size_t element_bytes = operand.footprint.element_bytes;
    const size_t room = fault.room_bytes / element_bytes, count = operand.footprint.hull().end / element_bytes;
    if (role == Role::kDense) {
      if (matrix.is_row_major()) finding.help = row_major_help(matrix, fault, room);
    } else if (role != Role::kValues && element_bytes == 8 && fault.room_bytes == 4 * count) {
      finding.help =
          fmt::format("{} has room for {} indices of 32 bits, but they are described with CUSPARSE_INDEX_64I",
                      fault.subject, count);
    } else if (role == Role::kMajor && matrix.has_offsets()) {
      finding.help = offsets_help(matrix, fault, room);
    } else if (fault.room_bytes != count && fault.room_bytes * 2 != count * element_bytes) {
      // The usual help has the words for a count that is taken for a size, and for a narrower type.
      finding.help = entries_help(matrix, fault, count, room);
    }
  }
}

void SparseOperands::report_flawed_contents(bool has_finding) const {
  if (flawed_indices_) {
    const auto& [array, use, summary, source] = *flawed_indices_;
    if (has_finding) checker_.state.blame.record(*use.allocation, report::Kind::kUninitializedRead);
    if (!checker_.state.blame.explains(*use.allocation, report::Kind::kUninitializedRead))
      check::report_index_flaw(array, *summary->flawed, use);
    return;
  }
  const auto word = [&] {
    const check::AddressDescription buffer = check::describe(checker_.state, check::address_of(overwritten_->data));
    return report::Finding{
        .message = fmt::format("{} needs what the analysis has left in {}, but that has been overwritten", call_.name,
                               buffer.subject),
        .help = "each descriptor of a solver needs a buffer of its own, from its analysis to its last solve",
        .notes = {{"it was overwritten here", overwritten_at_.location()},
                  {fmt::format("{} was given it here", overwritten_->fill.by), overwritten_->fill.at.location()}}};
  };
  constexpr report::Kind kKind = report::Kind::kOverlappingBuffers;
  check::raise({.kind = kKind, .cause = report::site(kKind, overwritten_->fill.at.id()), .word = word});
}

}  // namespace cuvet::intercept
