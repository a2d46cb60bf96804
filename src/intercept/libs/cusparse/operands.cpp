#include "intercept/libs/cusparse/operands.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "blas/types.h"
#include "check/calls/lifetimes.h"
#include "intercept/libs/elements.h"
#include "intercept/libs/scalars.h"
#include "report/exemptions.h"
#include "sparse/supported.h"

namespace cuvet::intercept {
namespace {

using sparse::Format;
using sparse::Step;
using SparseFamily = sparse::Family;

check::Footprint batch_of(const check::Footprint& one, int64_t members, int64_t stride) {
  return members > 1 && stride != 0 ? check::strided_batch(one, members, stride) : one;
}

// Null unless these bytes may be read. The rules over operands say why not.
check::AllocationRef readable_allocation(check::Checker& checker, const void* data, const check::Footprint& footprint) {
  const check::Address address = check::address_of(data);
  check::AllocationRef allocation = check::find_current_allocation(checker.state, checker.back_end, address);
  const bool is_sound = allocation && allocation->live() && !allocation->awaits_launch && allocation->holds(address) &&
                        footprint.hull().end <= allocation->end() - address;
  return is_sound ? allocation : nullptr;
}

bool only_moves_values(SparseFamily family) {
  return family == SparseFamily::kGather || family == SparseFamily::kScatter || family == SparseFamily::kCsr2csc;
}

}  // namespace

std::optional<check::Revision> revision_of(const check::State& state, const KeptBuffer& buffer) {
  const check::AllocationRef allocation = state.allocations.find(check::address_of(buffer.data));
  if (!allocation || !allocation->live()) return std::nullopt;
  const size_t offset = check::address_of(buffer.data) - allocation->base;
  return state.initialization.revision_of(*allocation, {offset, offset + buffer.size_bytes});
}

SparseOperands::SparseOperands(check::Checker& checker, const SparseCall& given, check::Call& call)
    : checker_(checker), given_(given), request_(given.request), call_(call) {
  using enum SparseFamily;
  call.explain = [this](const check::Fault& fault, report::Finding& finding) { explain(fault, finding); };
  const SparseFamily family = request_.family;
  if (request_.is_query() || request_.step == Step::kProducts) {
    // It looks at no array.
  } else if (family <= kSpvv) {
    describe_vectors();
  } else if (family <= kSpmm) {
    describe_product();
  } else if (family <= kSpsm) {
    describe_solver();
  } else if (family == kSddmm) {
    describe_sddmm();
  } else if (request_.is_spgemm()) {
    describe_spgemm();
  } else if (family == kGeam) {
    describe_geam();
  } else if (family == kCompress) {
    describe_compress();
  } else if (family == kDenseToSparse) {
    describe_dense_to_sparse();
  } else if (family < kIdentity) {
    describe_conversion();
  } else {
    describe_in_place();
  }
  add_buffers();
}

void SparseOperands::describe_vectors() {
  using enum SparseFamily;
  const SparseFamily family = request_.family;
  const Lines lines = read_structure(request_.a).columns;
  const Access x = family == kGather ? Access::kWrite : family == kRot ? Access::kUpdate : Access::kRead;
  add_values(request_.a, x);
  if (family == kAxpby) {
    add_dense(request_.c, add_factors());
    return;
  }
  add_indexed(request_.c,
              family == kScatter ? Access::kWrite
              : family == kRot   ? Access::kUpdate
                                 : Access::kRead,
              lines, true);
  for (const sparse::Array& scalar : {request_.alpha, request_.beta})
    add_scalar(scalar, sparse::scalar_type(request_), Access::kRead);
  add_scalar(request_.result, request_.compute, Access::kWrite);
}

void SparseOperands::describe_product() {
  const bool is_plain = request_.op_a == CUSPARSE_OPERATION_NON_TRANSPOSE;
  // The other algorithms add with atomics, and so take the entries of COO in any order.
  const bool sums_by_rows = request_.family == SparseFamily::kSpmv || request_.algorithm > CUSPARSE_SPMM_COO_ALG1;
  const Structure structure = read_structure(request_.a, is_plain && sums_by_rows);
  if (request_.step != Step::kRun) return;
  if (is_known_to_be_zero(request_.alpha).value_or(false)) {
    add_values(request_.a, Access::kNone);
    add_dense(request_.b, Access::kNone);
  } else {
    add_values(request_.a, Access::kRead);
    add_indexed(request_.b, Access::kRead, is_plain ? structure.columns : structure.rows,
                request_.op_b == CUSPARSE_OPERATION_NON_TRANSPOSE);
  }
  add_dense(request_.c, add_factors());
}

void SparseOperands::describe_sddmm() {
  const Structure structure = read_structure(request_.c);
  if (request_.step != Step::kRun) return;
  add_indexed(request_.a, Access::kRead, structure.rows, request_.op_a == CUSPARSE_OPERATION_NON_TRANSPOSE);
  add_indexed(request_.b, Access::kRead, structure.columns, request_.op_b != CUSPARSE_OPERATION_NON_TRANSPOSE);
  add_values(request_.c, add_factors());
}

void SparseOperands::describe_solver() {
  if (request_.step == Step::kUpdate) {
    const sparse::Matrix& matrix = *request_.plan;
    sparse::Array values = request_.others[0];
    values.type = matrix.values.type;
    add_array(values, request_.option ? matrix.rows : matrix.value_count(), Access::kRead);
    return add_kept(1, Access::kUpdate);
  }
  read_structure(request_.a);
  add_values(request_.a, Access::kRead);
  if (request_.step != Step::kRun) return;
  add_scalar(request_.alpha, request_.compute, Access::kRead);
  add_dense(request_.b, Access::kRead);
  add_dense(request_.c, Access::kWrite).in_place_with = request_.b.name;
  add_kept(1, Access::kUpdate);
}

void SparseOperands::describe_spgemm() {
  const bool reuses = request_.family == SparseFamily::kSpgemmReuse;
  const Step step = request_.step;
  const Argument& c = request_.c;
  if (step != Step::kCopy) {
    for (const Argument* factor : {&request_.a, &request_.b}) {
      read_structure(*factor);
      if (step == Step::kRun) add_values(*factor, Access::kRead);
    }
  }
  if (request_.counts_entries() || step == Step::kEstimate) add_kept(1, Access::kRead);
  if (step == Step::kCopy) {
    add_structure(c, Access::kWrite);
    if (!reuses) add_values(c, add_factors());
    for (const int number : {reuses ? 3 : 2, 4}) add_kept(number, Access::kRead);
  }
  if (step != Step::kRun || !reuses) return;
  add_values(c, add_factors());
  for (const int number : {4, 5}) add_kept(number, Access::kRead);
}

void SparseOperands::describe_geam() {
  const bool counts = request_.step == Step::kCount;
  for (const Argument* term : {&request_.a, &request_.b}) {
    read_structure(*term);
    if (!counts) add_values(*term, Access::kRead);
  }
  if (counts) {
    add_array(request_.c->major, request_.c->major_count(), Access::kWrite, &request_.c, Role::kMajor);
    return add_scalar(request_.result, CUDA_R_32I, Access::kWrite);
  }
  for (const sparse::Array& scalar : {request_.alpha, request_.beta})
    add_scalar(scalar, request_.compute, Access::kRead);
  add_counted(request_.c, read_nnz(request_.c));
}

void SparseOperands::describe_compress() {
  const Argument& a = request_.a;
  const sparse::Array& counts = request_.others[0];
  if (request_.step == Step::kCount) {
    add_array(a->values, read_nnz(a).value_or(0), Access::kRead, &a, Role::kValues);
    add_array(counts, a->rows, Access::kWrite);
    return add_scalar(request_.result, CUDA_R_32I, Access::kWrite);
  }
  read_structure(a);
  add_values(a, Access::kRead);
  const check::Footprint footprint = add_array(counts, a->rows, Access::kRead).footprint;
  add_array(request_.c->major, request_.c->major_count(), Access::kWrite, &request_.c, Role::kMajor);
  std::optional<int64_t> nnz;
  if (readable_allocation(checker_, counts.data, footprint) && !checker_.back_end.is_capturing(call_.stream)) {
    std::vector<int> kept(a->rows);
    if (checker_.back_end.read(kept.data(), check::address_of(counts.data), footprint.hull().end, call_.stream))
      nnz = std::accumulate(kept.begin(), kept.end(), int64_t{0});
  }
  add_counted(request_.c, nnz);
}

void SparseOperands::describe_dense_to_sparse() {
  const Argument& c = request_.c;
  if (c->format == Format::kBlockedEll) {
    if (request_.step != Step::kRun) return;
    add_indexed(request_.a, Access::kRead, {}, true);
    read_structure(c);
    add_values(c, Access::kWrite);
    return;
  }
  add_dense(request_.a, Access::kRead);
  if (request_.step == Step::kRun) {
    add_array(c->major, c->major_count(), c->has_offsets() ? Access::kUpdate : Access::kWrite, &c, Role::kMajor);
    add_array(c->minor, c->minor_count(), Access::kWrite, &c, Role::kMinor);
    add_values(c, Access::kWrite);
  } else if (c->has_offsets()) {
    add_array(c->major, c->major_count(), Access::kWrite, &c, Role::kMajor);
  }
}

void SparseOperands::describe_conversion() {
  const Argument &a = request_.a, &c = request_.c;
  if (request_.family == SparseFamily::kCsr2coo || request_.family == SparseFamily::kCoo2csr) {
    if (a->rows == 0) return;
    read_major(a, true);
    add_array(c->major, c->major_count(), Access::kWrite, &c, Role::kMajor);
    return;
  }
  read_structure(a);
  if (request_.family == SparseFamily::kSparseToDense) {
    add_values(a, Access::kRead);
    add_dense(c, Access::kWrite);
    return;
  }
  add_structure(c, Access::kWrite);
  if (!request_.option) return;
  add_values(a, Access::kRead);
  add_values(c, Access::kWrite);
}

void SparseOperands::describe_in_place() {
  const Argument& c = request_.c;
  if (request_.step == Step::kPivot) {
    add_scalar(request_.result, CUDA_R_32I, Access::kWrite);
  } else if (request_.step == Step::kBoost) {
    if (!request_.option) return;
    add_scalar(request_.alpha, CUDA_R_64F, Access::kRead);
    add_scalar(request_.beta, request_.compute, Access::kRead);
  } else if (request_.family == SparseFamily::kIdentity) {
    add_array(c->major, c->nnz, Access::kWrite);
  } else if (request_.family == SparseFamily::kSort) {
    // The indices are only compared, so any will do.
    if (c->has_offsets())
      read_major(c);
    else
      add_array(c->major, c->nnz, Access::kUpdate, &c, Role::kMajor);
    add_array(c->minor, c->nnz, Access::kUpdate, &c, Role::kMinor);
    if (request_.others[0].data || !c->has_offsets()) add_array(request_.others[0], c->nnz, Access::kUpdate, &c);
  } else if (request_.family == SparseFamily::kGtsv) {
    for (const sparse::Array& diagonal : request_.others) add_array(diagonal, c->rows, Access::kRead, &c);
    add_dense(c, Access::kUpdate);
  } else {
    read_structure(c);
    if (request_.step == Step::kRun) add_values(c, Access::kUpdate);
  }
}

void SparseOperands::add_buffers() {
  const auto add_size = [&](const char* name, const void* pointer, size_t size_bytes) {
    if (pointer)
      add(Role::kOther, nullptr, check::writes(name, pointer, check::Space::kHost, check::scalar(size_bytes)))
          .immediate = true;
  };
  add_size(request_.size.name, request_.size.pointer, request_.size.size_bytes);
  for (size_t index = 0; index < request_.buffers.size(); ++index) {
    const sparse::Buffer& buffer = request_.buffers[index];
    add_size("bufferSize", buffer.size_bytes, sizeof(size_t));
    if (!buffer.name || request_.is_query()) continue;
    add(Role::kBuffer, nullptr,
        check::writes(buffer.name, buffer.data, check::Space::kDevice, check::bytes(given_.buffer_bytes[index])))
        .scratch = true;
  }
}

SparseFill SparseOperands::fill_of(const Argument* argument, Role role) const {
  const SparseFacts* facts = argument == &request_.a   ? given_.a.get()
                             : argument == &request_.b ? given_.b.get()
                             : argument == &request_.c ? given_.c.get()
                                                       : nullptr;
  if (!facts) return {};
  return role == Role::kMajor || role == Role::kMinor ? facts->structure : facts->values;
}

check::Operand& SparseOperands::add(Role role, const Argument* argument, const check::Operand& operand) {
  meanings_.push_back({role, argument});
  check::Operand& added = call_.add(operand);
  const SparseFill fill = fill_of(argument, role);
  added.filled_by = fill.by;
  added.filled_at = fill.at;
  added.moves_bits = only_moves_values(request_.family) && (role == Role::kValues || role == Role::kDense);
  return added;
}

check::Operand& SparseOperands::add_array(const sparse::Array& array, int64_t count, Access access,
                                          const Argument* argument, Role role) {
  const check::Footprint footprint =
      batch_of(check::vector(blas::size_of(array.type), count), argument ? (*argument)->batch : 1, array.stride);
  return add(role, argument,
             check::operand(access, array.name, array.data, check::Space::kDevice, footprint, element_of(array.type)));
}

void SparseOperands::add_structure(const Argument& matrix, Access access) {
  if (matrix->major.name) add_array(matrix->major, matrix->major_count(), access, &matrix, Role::kMajor);
  add_array(matrix->minor, matrix->minor_count(), access, &matrix, Role::kMinor);
}

check::Operand& SparseOperands::add_values(const Argument& matrix, Access access) {
  return add_array(matrix->values, matrix->value_count(), access, &matrix, Role::kValues);
}

// The entries of a result of the legacy API, whose number an earlier call has left on the device.
void SparseOperands::add_counted(const Argument& matrix, std::optional<int64_t> nnz) {
  add_array(matrix->minor, nnz.value_or(0), Access::kWrite, &matrix, Role::kMinor);
  add_array(matrix->values, nnz.value_or(0), Access::kWrite, &matrix, Role::kValues);
  if (!nnz) unlisted_writes_.insert(unlisted_writes_.end(), {matrix->minor.data, matrix->values.data});
}

check::Operand& SparseOperands::add_dense(const Argument& matrix, Access access, check::Span rows, check::Span columns,
                                          int64_t members) {
  const sparse::Array& values = matrix->values;
  const size_t element_bytes = blas::size_of(values.type);
  const check::Span inner = matrix->is_row_major() ? columns : rows, outer = matrix->is_row_major() ? rows : columns;
  const auto length = static_cast<int64_t>(inner.size());
  const check::Footprint one =
      matrix->columns == 1 && !matrix->is_row_major()
          ? check::vector(element_bytes, length)
          : check::matrix(element_bytes, length, static_cast<int64_t>(outer.size()), matrix->ld);
  const bool is_legacy = matrix.kind == sparse::Kind::kNone;
  check::Operand operand =
      check::operand(access, is_legacy ? values.name : matrix.name, values.data, check::Space::kDevice,
                     batch_of(one, members, values.stride), element_of(values.type));
  operand.address += (outer.begin * matrix->ld + inner.begin) * element_bytes;
  operand.pitch_name = is_legacy ? "ldb" : "ld";
  return add(Role::kDense, &matrix, operand);
}

check::Operand& SparseOperands::add_dense(const Argument& matrix, Access access) {
  return add_dense(matrix, access, {0, static_cast<size_t>(matrix->rows)}, {0, static_cast<size_t>(matrix->columns)},
                   matrix->batch);
}

void SparseOperands::add_indexed(const Argument& matrix, Access access, const Lines& lines, bool selects_rows) {
  if (flawed_indices_ && flawed_indices_->source == lines.source && !flawed_indices_->array.is_offsets())
    flawed_indices_->use.indexed = checker_.state.allocations.find(check::address_of(matrix->values.data));
  const check::Span rows{0, static_cast<size_t>(matrix->rows)}, columns{0, static_cast<size_t>(matrix->columns)};
  const check::Span all = selects_rows ? rows : columns;
  const auto scaled = [&](check::Span run) {
    return check::Span{run.begin * lines.scale, std::min(run.end * lines.scale, all.end)};
  };
  const IndexSummary* summary = lines.summary.get();
  const bool is_exact = summary && summary->has_all_runs && (!lines.differ_in_batch || matrix->batch == 1);
  if (is_exact && summary->runs.size() == 1 && scaled(summary->runs[0]) == all) {
    add_dense(matrix, access);
    return;
  }
  add_dense(matrix, Access::kNone);
  if (!is_exact && !flawed_indices_) report::count(report::Exemption::kIndexedElements);
  if (!is_exact && access != Access::kRead) unlisted_writes_.push_back(matrix->values.data);
  if (!summary) return;
  for (const check::Span run : summary->runs)
    add_dense(matrix, access, selects_rows ? scaled(run) : rows, selects_rows ? columns : scaled(run),
              lines.differ_in_batch ? 1 : matrix->batch);
}

void SparseOperands::add_scalar(const sparse::Array& scalar, cudaDataType type, Access access) {
  if (!scalar.name) return;
  const bool on_host = !request_.has_scalars_on_device();
  check::Operand& operand =
      add(Role::kOther, nullptr,
          check::operand(access, scalar.name, scalar.data, on_host ? check::Space::kHost : check::Space::kDevice,
                         check::scalar(blas::size_of(type)), element_of(type)));
  operand.immediate = on_host;
  operand.space_help = on_host ? "the handle is in host pointer mode: pass a host variable, or first call "
                                 "cusparseSetPointerMode(handle, CUSPARSE_POINTER_MODE_DEVICE)"
                               : "the handle is in device pointer mode: pass device memory, or first call "
                                 "cusparseSetPointerMode(handle, CUSPARSE_POINTER_MODE_HOST)";
}

std::optional<bool> SparseOperands::is_known_to_be_zero(const sparse::Array& scalar) const {
  return request_.has_scalars_on_device() ? std::nullopt
                                          : is_host_scalar_zero(scalar.data, sparse::scalar_type(request_));
}

check::Access SparseOperands::add_factors() {
  const cudaDataType type = sparse::scalar_type(request_);
  for (const sparse::Array& scalar : {request_.alpha, request_.beta}) add_scalar(scalar, type, Access::kRead);
  if (const std::optional<bool> is_zero = is_known_to_be_zero(request_.beta))
    return *is_zero ? Access::kWrite : Access::kUpdate;
  report::count(report::Exemption::kDeviceScalar);
  return Access::kWrite;
}

void SparseOperands::add_kept(int number, Access access) {
  const KeptBuffer& kept = given_.plan->kept[number - 1];
  if (!kept.name) return;
  check::Operand& operand =
      add(Role::kKeptBuffer, nullptr,
          check::operand(access, kept.name, kept.data, check::Space::kDevice, check::bytes(kept.size_bytes)));
  operand.scratch = true;
  operand.filled_by = kept.fill.by;
  operand.filled_at = kept.fill.at;
  // Each step of SpGEMM keeps only a part of what its buffer was needed for.
  if (request_.is_spgemm() || !kept.writes) return;
  if (const std::optional<check::Revision> now = revision_of(checker_.state, kept);
      now && now->by_calls != *kept.writes) {
    overwritten_ = &kept;
    overwritten_at_ = now->last_call;
  }
}

// `array` comes with its form, its count and its largest value as if the base were zero.
SparseOperands::Lines SparseOperands::read_lines(const Argument& matrix, const sparse::Array& source,
                                                 check::IndexArray array, const char* line) {
  const Role role = &source == &matrix->major ? Role::kMajor : Role::kMinor;
  // A matrix without entries needs no arrays.
  if (!source.data && matrix->nnz == 0) array.count = 0;
  const check::Operand& operand = add_array(source, array.count, Access::kRead, &matrix, role);
  Lines lines{.differ_in_batch = matrix->batch > 1 && source.stride != 0, .source = &source};
  if (array.count == 0) {
    lines.summary = std::make_shared<IndexSummary>(IndexSummary{.has_all_runs = true});
    return lines;
  }
  const check::IndexUse use{
      call_.name,        source.name,       line,
      operand.filled_by, operand.filled_at, readable_allocation(checker_, source.data, operand.footprint)};
  array.address = operand.address;
  array.index_bytes = static_cast<int64_t>(operand.footprint.element_bytes);
  if (!use.allocation || flawed_indices_ || array.address % array.index_bytes != 0) return lines;
  array.members = lines.differ_in_batch ? matrix->batch : 1;
  array.stride = lines.differ_in_batch ? source.stride : 0;
  array.low = matrix->base;
  array.high += matrix->base;
  lines.summary = summarize_indices(checker_, array, use, call_.stream);
  if (lines.summary && lines.summary->flawed)
    flawed_indices_ = FlawedIndices{array, use, std::move(lines.summary), &source};
  return lines;
}

SparseOperands::Lines SparseOperands::read_major(const Argument& matrix, bool must_be_sorted) {
  using enum check::IndexArray::Form;
  const Format format = matrix->format;
  const int64_t count = matrix->major_count();
  if (format == Format::kCoo)
    return read_lines(matrix, matrix->major,
                      {.count = count, .high = matrix->rows - 1, .form = must_be_sorted ? kSortedIndices : kIndices},
                      "row");
  if (!matrix->has_offsets()) return {};
  const bool is_open = matrix->nnz == sparse::kUnknownNnz;
  const char* line = format == Format::kCsc   ? "column"
                     : format == Format::kBsr ? "block row"
                     : format == Format::kCsr ? "row"
                                              : "slice";
  Lines lines = read_lines(
      matrix, matrix->major,
      {.count = count, .high = is_open ? INT32_MAX : matrix->minor_count(), .form = is_open ? kOpenOffsets : kOffsets},
      line);
  lines.scale = matrix->block_rows;
  return format == Format::kSlicedEll ? Lines() : lines;
}

SparseOperands::Structure SparseOperands::read_structure(const Argument& matrix, bool must_be_sorted) {
  using enum check::IndexArray::Form;
  const Format format = matrix->format;
  const Lines major = read_major(matrix, must_be_sorted);
  const char* line = format == Format::kCsc            ? "row"
                     : format == Format::kSparseVector ? "element"
                     : matrix->block_columns > 1       ? "block column"
                                                       : "column";
  Lines minor = read_lines(matrix, matrix->minor,
                           {.count = matrix->minor_count(),
                            .high = matrix->minor_extent() - 1,
                            .form = matrix->is_padded() ? kPaddedIndices : kIndices},
                           line);
  minor.scale = matrix->block_columns;
  return format == Format::kCsc ? Structure{minor, major} : Structure{major, minor};
}

std::optional<int64_t> SparseOperands::read_nnz(const Argument& matrix) {
  const Lines rows = read_major(matrix);
  return rows.summary ? std::optional(rows.summary->last - matrix->base) : std::nullopt;
}

void SparseOperands::record_unlisted_writes() const {
  check::State& state = checker_.state;
  for (const void* data : unlisted_writes_)
    if (const check::AllocationRef allocation = state.allocations.find(check::address_of(data)))
      call_.deferred ? state.initialization.stop_following(*allocation)
                     : state.initialization.assume_written(*allocation);
}

}  // namespace cuvet::intercept
