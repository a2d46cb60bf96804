// A call of cuSPARSE, as data.
//
// The entry points of this folder pack their arguments into a Request, or into an Edit if they only deal with a handle
// or a descriptor, and call `enter`. The checker and the CPU device each link them with an `enter` of their own. From
// there on types and formats are run-time values, and one description serves a whole family.
#pragma once

#include <absl/functional/function_ref.h>

#include <array>
#include <cstddef>
#include <optional>
#include <span>
#include <string>

#include "api/function.h"
#include "sparse/objects.h"

#define CUVET_SPARSE_EXPORT extern "C" __attribute__((visibility("default")))

namespace cuvet::sparse {

// What `a`, `b` and `c` of a request are in each. A family's output is its `c`, but for kGather.
enum class Family : uint8_t {
  kAxpby,  // these five: a sparse vector `a` and a dense vector `c`
  kGather,
  kScatter,
  kRot,
  kSpvv,
  kSpmv,  // these four: a sparse matrix `a`, and dense `b` and `c`
  kSpmm,
  kSpsv,
  kSpsm,
  kSddmm,   // dense `a` and `b`, and a sparse `c`
  kSpgemm,  // these three: three CSR matrices
  kSpgemmReuse,
  kGeam,
  kSparseToDense,  // these six: from `a` to `c`
  kDenseToSparse,
  kCsr2csc,
  kCsr2coo,
  kCoo2csr,
  kCompress,
  kIdentity,  // the rest: `c` alone, in place
  kSort,
  kIlu,
  kIc,
  kGtsv,  // the diagonals are the `others`
};

enum class Step : uint8_t {
  kSize,      // gives the size of the buffer
  kAnalyse,   // also a preprocessing or a work estimation
  kEstimate,  // of SpGEMM's memory
  kCount,     // finds how many entries the result has
  kRun,
  kCopy,      // of SpGEMM's result, or of its structure
  kUpdate,    // gives a solver new values
  kProducts,  // asks for the number of SpGEMM's products
  kPivot,     // asks for a factorization's zero pivot
  kBoost,     // sets what replaces small pivots
};

// A parameter that is a handle or a descriptor, or a group of them that make a matrix of the legacy API.
struct Argument {
  const char* name = nullptr;  // null if the routine has no such parameter
  Kind kind = Kind::kNone;
  const void* descriptor = nullptr;
  Object object;

  const Matrix* operator->() const { return &object.matrix; }
  const Matrix& operator*() const { return object.matrix; }

  // Takes in what `descriptor` stands for.
  void adopt(const Object& found) {
    if (kind != Kind::kLegacyMatrix) {
      object = found;
      return;
    }
    object.matrix.base = found.matrix.base;
    object.matrix.structure = found.matrix.structure;
  }
};

struct Buffer {
  const char* name = nullptr;
  void* data = nullptr;
  // Of SpGEMM's: receives the size if `data` is null, and else gives it.
  size_t* size_bytes = nullptr;
  int number = 1;  // of SpGEMM's
};

// Where a function stores a number for the host.
struct Output {
  Output() = default;
  template <class T>
  Output(const char* name, T* pointer, Field field = {})
      : name(name), pointer(pointer), size_bytes(sizeof(T)), field(field) {}  // NOLINT(bugprone-sizeof-expression)

  const char* name = nullptr;
  void* pointer = nullptr;
  size_t size_bytes = 0;
  Field field{};
};

struct Request {
  Family family{};
  Step step = Step::kRun;
  Argument handle, a, b, c, plan;
  cusparseOperation_t op_a = CUSPARSE_OPERATION_NON_TRANSPOSE, op_b = CUSPARSE_OPERATION_NON_TRANSPOSE;
  // Scalars on the side that the handle's pointer mode says. Rot's cosine and sine are the first two, and so are the
  // tolerance and the value of a boost.
  Array alpha, beta, result;
  cudaDataType compute = CUDA_R_32F;
  int algorithm = 0;
  // csr2csc copies values, an update is of the diagonal, coosort is by column, a boost is enabled, or gtsv2 pivots.
  bool option = false;
  double tolerance = 0;  // of kCompress
  // A permutation, the counts of kCompress, the values of kUpdate, or the three diagonals of kGtsv.
  std::array<Array, 3> others;
  std::array<Buffer, 3> buffers;
  Output size;  // of a buffer, or the number of products

  bool has_scalars_on_device() const { return handle.object.pointer_mode == CUSPARSE_POINTER_MODE_DEVICE; }
  bool is_spgemm() const { return family == Family::kSpgemm || family == Family::kSpgemmReuse; }
  bool is_legacy() const { return family == Family::kGeam || family >= Family::kCsr2csc; }
  // Whether it does no more than give the sizes of buffers.
  bool is_query() const { return step == Step::kSize || (is_spgemm() && buffers[0].name && !buffers[0].data); }
  // Whether it leaves the number of entries in the descriptor of `c`.
  bool counts_entries() const {
    if (family == Family::kDenseToSparse) return step == Step::kAnalyse && c->format != Format::kBlockedEll;
    return is_spgemm() && step == (family == Family::kSpgemm ? Step::kRun : Step::kCount) && !is_query();
  }
};

// Why cuSPARSE does not take a call.
struct Flaw {
  cusparseStatus_t status = CUSPARSE_STATUS_INVALID_VALUE;
  std::string message;  // it follows the function's name
  std::string help;
};

// The descriptors must have been adopted.
std::optional<Flaw> find_flaw(const Request& request);
// Of the arguments that a descriptor is made from.
std::optional<Flaw> find_flaw(const Matrix& matrix);

struct Edit {
  enum class Action : uint8_t { kCreate, kDestroy, kChange, kRead };
  using Change = absl::FunctionRef<std::optional<Flaw>(Object&)>;

  Action action{};
  Kind kind{};
  const void* descriptor = nullptr;
  // Fills in a new object, or tests and changes an old one.
  std::optional<Change> change;
  std::span<const Output> outputs;  // kCreate has one, which receives the descriptor
};

// The function that was called, and how to call another of its type with the same arguments.
struct Site {
  const api::Function& function;
  const void* caller;
  absl::FunctionRef<cusparseStatus_t(void*)> forward;
};

// The function that gives the size of a call's buffer, and how to call it for that call's arguments.
struct SizeQuery {
  const api::Function& function;
  absl::FunctionRef<cusparseStatus_t(void*, size_t*)> ask;
};

cusparseStatus_t enter(const Site& site, const Request& request, const std::optional<SizeQuery>& query = {});
cusparseStatus_t enter(const Site& site, const Edit& edit);

}  // namespace cuvet::sparse
