// The operands of a call of cuSPARSE.
//
// Which elements of a dense operand a routine touches depends on what the index arrays hold, so those are read while
// the call is described. All of the operand must exist, but only the elements that the indices name are read or
// written.
#pragma once

#include <absl/container/inlined_vector.h>

#include <array>
#include <memory>
#include <optional>

#include "intercept/libs/cusparse/descriptors.h"
#include "intercept/libs/cusparse/index_cache.h"

namespace cuvet::intercept {

// A request, with the facts of its descriptors.
struct SparseCall {
  sparse::Request request;
  std::shared_ptr<const SparseFacts> a, b, c, plan;
  std::array<size_t, 3> buffer_bytes{};
  const char* size_query = nullptr;  // the function that gives the size of the first buffer, if it was asked
};

class SparseOperands {
 public:
  // Adds them to `call`, whose stream is set.
  SparseOperands(check::Checker& checker, const SparseCall& given, check::Call& call);
  SparseOperands(const SparseOperands&) = delete;
  SparseOperands& operator=(const SparseOperands&) = delete;

  // What the rules over operands do not see: flawed indices, and a kept buffer that was overwritten.
  bool has_flawed_contents() const { return flawed_indices_ || overwritten_; }
  // They are taken for a consequence if the call has another finding.
  void report_flawed_contents(bool has_finding) const;
  // For a call that has succeeded.
  void record_unlisted_writes() const;

 private:
  using Access = check::Access;
  using Argument = sparse::Argument;

  enum class Role : uint8_t { kMajor, kMinor, kValues, kDense, kBuffer, kKeptBuffer, kOther };
  struct Meaning {
    Role role;
    const Argument* argument;
  };

  // The rows or the columns in which a sparse matrix has entries.
  struct Lines {
    std::shared_ptr<const IndexSummary> summary;  // null if they are not known
    int64_t scale = 1;
    bool differ_in_batch = false;
    const sparse::Array* source = nullptr;
  };
  struct Structure {
    Lines rows, columns;
  };

  struct FlawedIndices {
    check::IndexArray array;
    check::IndexUse use;
    std::shared_ptr<const IndexSummary> summary;
    const sparse::Array* source;
  };

  void describe_vectors();
  void describe_product();
  void describe_sddmm();
  void describe_solver();
  void describe_spgemm();
  void describe_geam();
  void describe_compress();
  void describe_dense_to_sparse();
  void describe_conversion();
  void describe_in_place();
  void add_buffers();

  check::Operand& add(Role role, const Argument* argument, const check::Operand& operand);
  check::Operand& add_array(const sparse::Array& array, int64_t count, Access access,
                            const Argument* argument = nullptr, Role role = Role::kOther);
  void add_structure(const Argument& matrix, Access access);
  check::Operand& add_values(const Argument& matrix, Access access);
  void add_counted(const Argument& matrix, std::optional<int64_t> nnz);
  check::Operand& add_dense(const Argument& matrix, Access access, check::Span rows, check::Span columns,
                            int64_t members);
  check::Operand& add_dense(const Argument& matrix, Access access);
  void add_indexed(const Argument& matrix, Access access, const Lines& lines, bool selects_rows);
  void add_scalar(const sparse::Array& scalar, cudaDataType type, Access access);
  std::optional<bool> is_known_to_be_zero(const sparse::Array& scalar) const;
  // Adds alpha and beta, and tells what is done to the result.
  Access add_factors();
  void add_kept(int number, Access access);

  Lines read_lines(const Argument& matrix, const sparse::Array& source, check::IndexArray array, const char* line);
  Lines read_major(const Argument& matrix, bool must_be_sorted = false);
  Structure read_structure(const Argument& matrix, bool must_be_sorted = false);
  std::optional<int64_t> read_nnz(const Argument& matrix);

  SparseFill fill_of(const Argument* argument, Role role) const;
  void explain(const check::Fault& fault, report::Finding& finding) const;

  check::Checker& checker_;
  const SparseCall& given_;
  const sparse::Request& request_;
  check::Call& call_;
  absl::InlinedVector<Meaning, 12> meanings_;  // of each operand
  absl::InlinedVector<const void*, 2> unlisted_writes_;
  std::optional<FlawedIndices> flawed_indices_;
  const KeptBuffer* overwritten_ = nullptr;
  host::Stack overwritten_at_;
};

// Nothing if the writes to it are not followed.
std::optional<check::Revision> revision_of(const check::State& state, const KeptBuffer& buffer);

}  // namespace cuvet::intercept
