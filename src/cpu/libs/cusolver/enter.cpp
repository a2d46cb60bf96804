// Where every routine of the table comes in on the CPU device.
#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <climits>

#include "base/own_stack.h"
#include "cpu/libs/cusolver/compute.h"
#include "cpu/libs/cusolver/lapack.h"
#include "cpu/libs/cusolver/objects.h"
#include "cpu/runtime/extension.h"
#include "report/writer.h"

namespace cuvet::cpu {
namespace {

using solver::Arguments;
using solver::Array;
using solver::Family;
using solver::Role;
using solver::Slot;
using solver::Word;

// LAPACK works in the host's memory, so the size is only for a checker. It grows with the problem, and is in the
// units of the routine's own size.
Word workspace_size(const Arguments& call, bool in_bytes) {
  const Word n = call[Role::kN], m = call.has(Role::kM) ? call[Role::kM] : n;
  if (call.family() == Family::kSytrs) return 0;
  const Word elements =
      (1 + std::clamp<Word>(std::min(m, n), 0, INT_MAX)) * std::clamp<Word>(call[Role::kBatch], 1, 1 << 24);
  return in_bytes ? elements * static_cast<Word>(blas::size_of(call.type())) : std::min<Word>(elements, INT_MAX);
}

// Most routines take no notice of the size that they are told.
cusolverStatus_t status_of_workspace(const Arguments& call) {
  const Array& work = call[Slot::kWork];
  if (!work.size_name || work.size >= workspace_size(call, work.type == CUDA_R_8I)) return CUSOLVER_STATUS_SUCCESS;
  if (call.family() == Family::kGesv || call.family() == Family::kGels) return CUSOLVER_STATUS_INVALID_WORKSPACE;
  const bool looks = call.family() > Family::kGesvd && call.has(Role::kBatch);
  return looks ? CUSOLVER_STATUS_INVALID_VALUE : CUSOLVER_STATUS_SUCCESS;
}

// It refuses only types, and whatever the refinement solvers would.
cusolverStatus_t answer_query(const Arguments& call) {
  if (call.flaw && call.flaw->status == CUSOLVER_STATUS_IRS_PARAMS_INVALID) return call.flaw->status;
  if (call.flaw && call.flaw->kind == solver::Flaw::Kind::kTypes) return call.flaw->status;
  const Array &on_device = call[Slot::kWorkSize], &on_host = call[Slot::kHostWorkSize];
  if (!on_device.pointer || (on_host.name && !on_host.pointer)) return CUSOLVER_STATUS_INVALID_VALUE;
  if (on_device.type == CUDA_R_32I)
    *static_cast<int*>(on_device.pointer) = static_cast<int>(workspace_size(call, false));
  else
    *static_cast<size_t*>(on_device.pointer) = workspace_size(call, true);
  const bool works_on_host = call.family() == Family::kGeev || call.family() == Family::kGesvdr;
  if (on_host.name) *static_cast<size_t*>(on_host.pointer) = works_on_host ? workspace_size(call, true) : 0;
  return CUSOLVER_STATUS_SUCCESS;
}

void run_members(const Arguments& call) {
  for (Word index = 0; index < call[Role::kBatch]; ++index) {
    Arguments member = call;
    for (Array& array : member.arrays) {
      if (!array.used()) continue;
      const auto element_bytes = static_cast<Word>(blas::size_of(array.type));
      void* const data = cuvet_cpu_data(array.pointer);
      array.pointer = array.table ? cuvet_cpu_data(static_cast<void**>(data)[index])
                                  : static_cast<char*>(data) + index * array.stride * element_bytes;
    }
    if (Array& residuals = member[Slot::kResidual]; residuals.used())
      residuals.pointer = static_cast<double*>(residuals.pointer) + index;
    const int info = base::on_own_stack(
        [&] { return call.family() < Family::kSyev ? factor_or_solve_dense(member) : decompose_dense(member); });
    if (member[Slot::kInfo].used()) *static_cast<int*>(member[Slot::kInfo].pointer) = info;
  }
}

void require_lapack_indices(const Arguments& call) {
  Word largest = std::max({call[Role::kM], call[Role::kN], call[Role::kNrhs]});
  for (const Array& array : call.arrays) largest = std::max(largest, array.ld);
  if (largest > INT_MAX)
    report::unsupported(
        fmt::format("{} is given a size or leading dimension of {}, and the CPU device takes at most {}",
                    call.routine->symbol, largest, INT_MAX),
        "run it with --device gpu");
}

// The call then owns all that it reads on the host.
void take_limits(Arguments& call) {
  for (const auto& [slot, role] : {std::pair{Slot::kVl, Role::kVl}, std::pair{Slot::kVu, Role::kVu}})
    if (call[slot].used()) call[role] = std::bit_cast<Word>(lapack::real_at(call[slot].type, call[slot].pointer));
}

void note_in_descriptors(const Arguments& call) {
  if (auto* const info = call.object<syevjInfo>(Role::kSyevjInfo)) info->was_batched = call.has(Role::kBatch);
  if (auto* const info = call.object<gesvdjInfo>(Role::kGesvdjInfo)) info->was_batched = call.has(Role::kBatch);
  if (auto* const infos = call.object<cusolverDnIRSInfos>(Role::kIrsInfos))
    infos->most_iterations = call.object<cusolverDnIRSParams>(Role::kIrsParams)->most_iterations;
}

cusolverStatus_t submit_routine(Arguments& call, cudaStream_t stream) {
  for (int slot = 0; slot < solver::kSlots; ++slot) {
    const Array& array = call.arrays[slot];
    if (!array.used() || call[Role::kBatch] == 0 || static_cast<Slot>(slot) == Slot::kHostWork) continue;
    if (solver::is_on_host(static_cast<Slot>(slot)) ? !array.pointer : !cuvet_cpu_is_reachable(array.pointer))
      return CUSOLVER_STATUS_EXECUTION_FAILED;
  }
  require_lapack_indices(call);
  take_limits(call);
  note_in_descriptors(call);
  openblas::use_device_threads();
  const Completion completion = solver::has_host_result(call) ? Completion::kDone : Completion::kQueued;
  return cuvet_cpu_enqueue(
             stream, [call] { run_members(call); }, completion)
             ? CUSOLVER_STATUS_EXECUTION_FAILED
             : CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t refuse_routine(const Arguments& call, cudaStream_t stream) {
  void* const info = call[Slot::kInfo].pointer;
  const int position = solver::position_of(call, call.flaw->parameter);
  const int value = call[Slot::kA].table ? position : -position;
  if (position != 0 && cuvet_cpu_is_reachable(info))
    cuvet_cpu_enqueue(stream, [=] { *static_cast<int*>(cuvet_cpu_data(info)) = value; }, Completion::kQueued);
  return call.flaw->status;
}

}  // namespace
}  // namespace cuvet::cpu

cusolverStatus_t cuvet::solver::enter(const Routine& routine, const Words& words) {
  Arguments call = decode(routine, words);
  const auto* const handle = call.object<cusolverDnContext>(Role::kHandle);
  if (!handle) return CUSOLVER_STATUS_NOT_INITIALIZED;
  if (call.has(Role::kIrsParams)) {
    const auto* const params = call.object<cusolverDnIRSParams>(Role::kIrsParams);
    if (!params) return CUSOLVER_STATUS_IRS_PARAMS_NOT_INITIALIZED;
    set_precision(call, params->precision);
  }
  describe(call);
  if (routine.is_query) return cpu::answer_query(call);
  if (call.flaw) return cpu::refuse_routine(call, handle->stream);
  if (const cusolverStatus_t status = cpu::status_of_workspace(call)) return status;
  return cpu::submit_routine(call, handle->stream);
}
