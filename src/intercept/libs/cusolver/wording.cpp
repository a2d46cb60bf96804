#include "intercept/libs/cusolver/wording.h"

#include <fmt/core.h>

#include <cctype>
#include <string>

namespace cuvet::intercept {
namespace {

using solver::Arguments;
using solver::Family;
using solver::Role;
using solver::Slot;

const char* unit_of(const solver::Array& workspace) { return workspace.type == CUDA_R_8I ? "bytes" : "elements"; }

check::InvalidArgument word_solver_types(const Arguments& call) {
  if (call.has(Role::kIrsParams))
    return {fmt::format("{} is given parameters that have no main precision", call.routine->symbol),
            "call cusolverDnIRSParamsSetSolverPrecisions first, with the precision of the matrices"};
  std::string types;
  for (const solver::Parameter& parameter : call.routine->parameters) {
    if (parameter.role != Role::kType && parameter.role != Role::kComputeType) continue;
    const cudaDataType type = parameter.role == Role::kType ? call[parameter.slot].type
                                                            : static_cast<cudaDataType>(call[parameter.role] & 63);
    types += fmt::format("{}`{}` {}", types.empty() ? "" : ", ", parameter.name, blas::name_of(type));
  }
  return {fmt::format("{} does not support this combination of types: {}", call.routine->symbol, types),
          "the matrices and the compute type are all one of CUDA_R_32F, CUDA_R_64F, CUDA_C_32F and CUDA_C_64F, and "
          "singular values and symmetric eigenvalues have the real type of that precision"};
}

std::string workspace_help(const Arguments& call, const solver::Array& work, const check::Fault& fault) {
  const size_t needed_bytes = fault.operand.footprint.hull().end;
  if (work.type != CUDA_R_8I && fault.room_bytes == static_cast<size_t>(work.size))
    return fmt::format("`lwork` counts elements, not bytes: allocate {} * {} = {} bytes", work.size,
                       blas::size_of(work.type), needed_bytes);
  return fmt::format("{} gives {} {} for this call's sizes and modes: give {} {} bytes", call.routine->query->symbol,
                     work.size, unit_of(work), fault.subject, needed_bytes);
}

std::string vectors_help(const Arguments& call, Slot slot) {
  const check::Footprint& shape = call[slot].written;
  const std::string size = fmt::format("`{}` has {} rows and {} columns", call[slot].name, shape.rows, shape.columns);
  const Role job = slot == Slot::kU ? Role::kJobU : Role::kJobV;
  if (call[Role::kM] == call[Role::kN] || shape.rows != shape.columns) return {};
  if (call.family() == Family::kGesvd && slot == Slot::kU)
    return fmt::format("with `{}` = 'A', {}: make room for all of it, or pass 'S' for the first min(m, n)",
                       call.name_of(job), size);
  if (call.has(Role::kEconomy) && call[Role::kEconomy] == 0)
    return fmt::format("with `econ` = 0, {}: make room for all of it, or pass 1 for the first min(m, n)", size);
  return {};
}

std::string solver_overrun_help(const Arguments& call, Slot slot, const check::Fault& fault) {
  const solver::Array& array = call[slot];
  const size_t needed_bytes = fault.operand.footprint.hull().end;
  switch (slot) {
    case Slot::kWork:
    case Slot::kHostWork:
      return workspace_help(call, array, fault);
    case Slot::kPivots:
      if (array.type != CUDA_R_64I || 2 * fault.room_bytes != needed_bytes) return {};
      return fmt::format("the pivots of the X routines are int64_t, not int: give {} {} * 8 = {} bytes", fault.subject,
                         needed_bytes / 8, needed_bytes);
    case Slot::kInfo:
      if (call[Role::kBatch] == 1 || array.stride == 0) return {};
      return fmt::format("`{}` gets one int for each of the {} matrices of the batch", array.name, call[Role::kBatch]);
    case Slot::kValues:
      if (call.family() == Family::kGeev && !blas::is_complex(array.type))
        return "an array of reals gets the real parts of the eigenvalues and then the imaginary ones: 2 * n in all";
      if (call[Role::kRange] == CUSOLVER_EIG_RANGE_ALL) return {};
      return fmt::format("`{}` needs room for all n eigenvalues, however few the range holds", array.name);
    case Slot::kU:
    case Slot::kV:
      return vectors_help(call, slot);
    default:
      return {};
  }
}

std::string what_is_read(const Arguments& call, Slot slot) {
  const solver::Array& array = call[slot];
  if (slot == Slot::kPivots)
    return fmt::format("`{}` must hold the pivots that the factorization has written", array.name);
  if (array.read.rectangular() || !call.has(Role::kUplo)) return {};
  return fmt::format("by `uplo`, the call reads the {} triangle of `{}`, which is column-major",
                     call[Role::kUplo] == CUBLAS_FILL_MODE_UPPER ? "upper" : "lower", array.name);
}

std::string solver_space_help(const Arguments& call, Slot slot) {
  const char* const name = call[slot].name;
  if (slot == Slot::kInfo)
    return fmt::format(
        "unlike LAPACK's, `{}` is on the device: allocate it with cudaMalloc, and copy it back after the call", name);
  if (slot == Slot::kHostWork) return "the X routines have two workspaces, and this one is on the host: use malloc";
  if (solver::is_on_host(slot)) return fmt::format("unlike the matrices and `info`, `{}` is on the host", name);
  return {};
}

}  // namespace

check::InvalidArgument word_solver_flaw(const Arguments& call) {
  using Kind = solver::Flaw::Kind;
  const solver::Flaw& flaw = *call.flaw;
  const char* const name = call.routine->symbol;
  if (flaw.kind == Kind::kTypes) return word_solver_types(call);
  if (flaw.kind == Kind::kMode) {
    const bool is_letter = flaw.value > 0 && flaw.value < 128 && std::isalpha(static_cast<int>(flaw.value));
    return {fmt::format("{} does not take {} for `{}`", name,
                        is_letter ? fmt::format("'{}'", static_cast<char>(flaw.value)) : std::to_string(flaw.value),
                        flaw.parameter),
            fmt::format("pass {}", flaw.advice)};
  }
  const std::string message = fmt::format("{} needs `{}` to be at {} {}, but it is {}", name, flaw.parameter,
                                          flaw.kind == Kind::kTooLarge ? "most" : "least", flaw.limit, flaw.value);
  if (flaw.kind == Kind::kLeadingDimension)
    return {message,
            fmt::format("cuSOLVER is column-major: `{}` is the distance in elements between the columns, so it "
                        "is at least the number of rows",
                        flaw.parameter)};
  return {message, *flaw.advice ? flaw.advice : "check the value, and the order of the arguments"};
}

check::InvalidArgument word_small_workspace(const Arguments& call, Slot slot, solver::Word needed) {
  const solver::Array& work = call[slot];
  return {
      fmt::format("{} needs a workspace of {} {}, but `{}` is {}", call.routine->symbol, needed, unit_of(work),
                  work.size_name, work.size),
      fmt::format("ask {} with this call's sizes and modes; a workspace that several routines share needs the largest "
                  "of their answers",
                  call.routine->query->symbol)};
}

void explain_solver_fault(const Arguments& call, const check::Fault& fault, report::Finding& finding) {
  using enum report::Kind;
  for (int index = 0; index < solver::kSlots; ++index) {
    if (call.arrays[index].name != fault.operand.name) continue;
    const auto slot = static_cast<Slot>(index);
    std::string help;
    if (fault.kind == kDeviceBufferOverrun || fault.kind == kHostBufferOverrun)
      help = solver_overrun_help(call, slot, fault);
    else if (fault.kind == kWrongMemorySpace)
      help = solver_space_help(call, slot);
    if (!help.empty()) finding.help = std::move(help);
    if (fault.kind == kUninitializedRead)
      if (std::string note = what_is_read(call, slot); !note.empty()) finding.notes.push_back({std::move(note), {}});
  }
}

}  // namespace cuvet::intercept
