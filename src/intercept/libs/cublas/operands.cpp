// From blas::Arguments to check::Call.
#include "intercept/libs/cublas/operands.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <optional>

#include "check/calls/blas/flaws.h"
#include "check/calls/rules.h"
#include "host/stack.h"
#include "intercept/entry.h"
#include "intercept/libs/elements.h"
#include "intercept/libs/scalars.h"
#include "report/exemptions.h"
#include "report/unchecked.h"

namespace cuvet::intercept {
namespace {

// A scalar on the device may be zero, which only waiting for the stream would tell. So nothing is claimed about an
// array that programs do leave unset in that case: an output, a null pointer, or a term of a sum.
void allow_for_zero(blas::Arguments& arguments, blas::Slot scalar, std::array<bool, blas::kSlots>& may_be_unread) {
  const bool adds = arguments.family() == blas::Family::kGeam || arguments.family() == blas::Family::kLtTransform;
  for (int slot = 0; slot < blas::kSlots; ++slot) {
    blas::Array& array = arguments.arrays[slot];
    if (array.factor != scalar || !array.used()) continue;
    if (array.reads() && array.pointer) report::count(report::Exemption::kDeviceScalar);
    if (array.writes() || !array.pointer) array.use = array.writes() ? blas::Use::kWrite : blas::Use::kNone;
    may_be_unread[slot] = array.reads() && (adds || scalar == blas::Slot::kBeta);
  }
}

std::array<bool, blas::kSlots> apply_scalars(blas::Arguments& arguments) {
  std::array<bool, blas::kSlots> may_be_unread{};
  for (const blas::Slot slot : {blas::Slot::kAlpha, blas::Slot::kBeta}) {
    const blas::Array& scalar = arguments[slot];
    if (!scalar.reads()) continue;
    const std::optional<bool> is_zero =
        scalar.place == blas::Place::kHost ? is_host_scalar_zero(scalar.pointer, scalar.type) : std::nullopt;
    if (!is_zero) {
      allow_for_zero(arguments, slot, may_be_unread);
    } else if (*is_zero) {
      blas::apply_zero(arguments, slot);
    }
  }
  return may_be_unread;
}

const char* scalar_space_help(const blas::Arguments& arguments, const blas::Array& array) {
  const bool on_host = array.place == blas::Place::kHost;
  if (array.indices && arguments.family() >= blas::Family::kGetrf)
    return on_host ? "this `info` is one integer on the host, unlike that of getrfBatched"
                   : "pivots and `info` are arrays on the device, with entries for each matrix of the batch";
  const bool is_scalar =
      &array >= &arguments[blas::Slot::kAlpha] || array.footprint.form == check::Footprint::Form::kScalar;
  if (!is_scalar || arguments.routine->legacy) return nullptr;
  if (arguments.family() >= blas::Family::kLtMatmul)
    return "CUBLASLT_MATMUL_DESC_POINTER_MODE says where scalars are: set it to match, or move the scalar";
  return on_host ? "the handle is in host pointer mode: pass a host variable, or first call "
                   "cublasSetPointerMode(handle, CUBLAS_POINTER_MODE_DEVICE)"
                 : "the handle is in device pointer mode: pass device memory, or first call "
                   "cublasSetPointerMode(handle, CUBLAS_POINTER_MODE_HOST)";
}

bool may_use_tensor_cores(const blas::Arguments& arguments) {
  const cudaDataType type = arguments[blas::Slot::kA].type;
  if (type != CUDA_R_32F) return type == CUDA_R_16F || type == CUDA_R_16BF;
  const int compute_type = arguments.compute_type.value_or(CUBLAS_COMPUTE_32F);
  if (compute_type != CUBLAS_COMPUTE_32F)
    return compute_type == CUBLAS_COMPUTE_32F_FAST_TF32 || compute_type == CUBLAS_COMPUTE_32F_FAST_16F ||
           compute_type == CUBLAS_COMPUTE_32F_FAST_16BF;
  cublasMath_t mode = CUBLAS_DEFAULT_MATH;
  CUVET_BACKEND(cublasGetMathMode)(arguments.handle, &mode);
  return (mode & ~CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION) == CUBLAS_TF32_TENSOR_OP_MATH;
}

// cuBLAS cannot see the pointers in a table, so it may take them to be as well aligned as the sizes are. Its kernels
// for small TF32 products, and on some GPUs those that sum halves as floats, happen not to.
void require_aligned_entries(const blas::Arguments& arguments, check::Operand& operand) {
  if (arguments.family() != blas::Family::kGemm || arguments.m == 1 || arguments.n == 1 ||
      !may_use_tensor_cores(arguments))
    return;
  const auto sizes_are_multiples_of = [&](blas::Word bytes) {
    return std::ranges::all_of(std::array{blas::Slot::kA, blas::Slot::kB, blas::Slot::kC}, [&](blas::Slot slot) {
      const auto element_bytes = static_cast<blas::Word>(blas::size_of(arguments[slot].type));
      return arguments[slot].ld * element_bytes % bytes == 0 && arguments.k * element_bytes % bytes == 0;
    });
  };
  constexpr blas::Word kVectorBytes = 16, kPairBytes = 4, kLeastTiledSide = 64;
  const bool has_vectors = sizes_are_multiples_of(kVectorBytes);
  if (!has_vectors && !sizes_are_multiples_of(kPairBytes)) return;
  operand.entry_alignment_bytes = has_vectors ? kVectorBytes : kPairBytes;
  const bool is_tiled = std::min({arguments.m, arguments.n, arguments.k}) >= kLeastTiledSide;
  const bool sums_halves = arguments.compute_type.value_or(CUBLAS_COMPUTE_16F) == CUBLAS_COMPUTE_16F;
  operand.may_bear_misalignment = arguments[blas::Slot::kA].type == CUDA_R_32F ? !is_tiled : !sums_halves;
}

check::Operand operand_of(const blas::Arguments& arguments, const blas::Array& array) {
  const bool on_host = array.place == blas::Place::kHost;
  check::Operand operand =
      check::operand(static_cast<check::Access>(array.use), array.name, array.pointer,
                     on_host ? check::Space::kHost : check::Space::kDevice, array.footprint, element_of(array.type));
  operand.pitch_name = array.ld_name;
  if (arguments.is_transfer()) return operand;
  operand.in_place_with = array.in_place_with;
  operand.immediate = on_host;
  operand.moves_bits = arguments.family() == blas::Family::kCopy || arguments.family() == blas::Family::kSwap;
  if (array.factor && arguments[*array.factor].reads() && arguments[*array.factor].place != blas::Place::kHost) {
    operand.factor = check::address_of(arguments[*array.factor].pointer);
    operand.factor_element = element_of(arguments[*array.factor].type);
  }
  // The host's scalars are read before the work starts, and a result is stored after it.
  operand.may_overlap = on_host || &array == &arguments[blas::Slot::kResult];
  operand.space_help = scalar_space_help(arguments, array);
  if (array.table) {
    operand.table_entries = arguments.batch;
    require_aligned_entries(arguments, operand);
  } else if (arguments.batch > 1 && array.stride != 0) {
    operand.footprint = check::strided_batch(array.footprint, arguments.batch, std::abs(array.stride));
    if (array.stride < 0) operand.address += (arguments.batch - 1) * array.stride * blas::size_of(array.type);
  }
  return operand;
}

// The checker sees a strided batch as one footprint, so it cannot see its members overlap each other.
void check_batch_members(const blas::Arguments& arguments, const blas::Array& array) {
  const bool is_bias = arguments.family() == blas::Family::kLtMatmul && &array != &arguments[blas::Slot::kD];
  if (arguments.batch < 2 || !array.writes() || array.table || array.indices || is_bias) return;
  const size_t element_bytes = blas::size_of(array.type);
  if (!check::overlap(0, array.footprint, std::abs(array.stride) * element_bytes, array.footprint)) return;
  const auto word = [&] {
    const size_t span = array.footprint.hull().end / element_bytes;
    return report::Finding{
        .message = fmt::format("{} writes {} results to `{}`, {} elements apart, but each spans {}",
                               arguments.routine->name, arguments.batch, array.name, array.stride, span),
        .help = fmt::format("the members of a batch run at the same time, and do not add up: give `{}` a batch stride "
                            "of at least {}",
                            array.name, span)};
  };
  check::raise({.kind = report::Kind::kOverlappingBuffers, .word = word});
}

}  // namespace

void add_blas_operands(check::Call& call, blas::Arguments& arguments) {
  const std::array<bool, blas::kSlots> may_be_unread = apply_scalars(arguments);
  for (int slot = 0; slot < blas::kSlots; ++slot) {
    const blas::Array& array = arguments.arrays[slot];

    if (!array.used() || array.by_value) continue;
    check::Operand& operand = call.add(operand_of(arguments, array));
    if (may_be_unread[slot]) operand.access = check::Access::kNone;
    check_batch_members(arguments, array);
  }
}

cublasStatus_t intercept_blas(check::Checker& checker, check::Call& call, const blas::Arguments& arguments,
                              BlasForward forward) {
  call.may_fail = arguments.flaw.has_value();
  check::Inspection inspection = checker.inspect(call);
  if (inspection.refused) return call.is_copy ? CUBLAS_STATUS_MAPPING_ERROR : CUBLAS_STATUS_INVALID_VALUE;
  const cublasStatus_t status = forward();
  const auto word = [&] {
    check::FlawWords words = check::word_flaw(arguments);
    return report::Finding{
        .severity = report::Severity::kWarning, .message = std::move(words.message), .help = std::move(words.help)};
  };
  if (status != CUBLAS_STATUS_SUCCESS && arguments.flaw) check::raise({.kind = report::Kind::kApiError, .word = word});
  checker.conclude(inspection, status);
  return status;
}

// Which types and sizes are supported depends on the GPU, and has no bearing on the footprints.
bool is_flawed(const blas::Arguments& arguments) {
  return arguments.flaw && arguments.flaw->status != CUBLAS_STATUS_NOT_SUPPORTED;
}

cublasStatus_t forward_flawed(check::Checker& checker, check::Call& call, const blas::Arguments& arguments,
                              BlasForward forward) {
  // cuBLAS follows some null pointers.
  const cublasStatus_t status = arguments.flaw->kind == blas::Flaw::Kind::kNull ? arguments.flaw->status : forward();
  // gemv computes nonsense from these without complaint.
  const bool senseless =
      arguments.flaw->kind == blas::Flaw::Kind::kMode || arguments.flaw->kind == blas::Flaw::Kind::kZero;
  if (status == CUBLAS_STATUS_SUCCESS && (!senseless || arguments.family() != blas::Family::kGemv)) {
    report::unchecked(report::Omission::kOperands, fmt::format("a call of {}", call.name),
                      "cuBLAS accepts arguments that its documentation rules out",
                      [] { return host::Stack::capture().location(); });
    checker.conclude_undescribed(call.name, {.api = call.api}, status);
    return status;
  }
  for (const blas::Array& array : arguments.arrays)
    if (array.writes() && !array.by_value) call.add(operand_of(arguments, array));
  check::FlawWords words = check::word_flaw(arguments);
  call.reject(std::move(words.message), std::move(words.help), status);
  checker.inspect(call);
  return status;
}

}  // namespace cuvet::intercept
