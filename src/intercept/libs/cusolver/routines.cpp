// Where every routine of the table comes in: it is described, checked and forwarded.
#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <optional>

#include "check/calls/rules.h"
#include "intercept/entry.h"
#include "intercept/libs/cusolver/objects.h"
#include "intercept/libs/cusolver/wording.h"
#include "intercept/libs/elements.h"
#include "report/unchecked.h"

namespace cuvet::intercept {
namespace {

using solver::Arguments;
using solver::Role;
using solver::Slot;

cusolverStatus_t invoke_solver(const solver::Routine& routine, const solver::Words& words) {
  static auto* const cache = new std::atomic<void*>[solver::routines().size()] {};
  std::atomic<void*>& cached = cache[&routine - solver::kRoutines];
  void* function = cached.load(std::memory_order_acquire);
  if (!function)
    cached.store(function = require_backend(check::Api::kCusolver, routine.symbol), std::memory_order_release);
  return routine.invoke(function, words);
}

bool is_workspace(Slot slot) { return slot == Slot::kWork || slot == Slot::kHostWork || slot == Slot::kRwork; }

void add_solver_operand(check::Call& call, const Arguments& arguments, Slot slot, check::Access access,
                        const check::Footprint& one) {
  const solver::Array& array = arguments[slot];
  const bool on_host = solver::is_on_host(slot);
  check::Operand& operand =
      call.add(check::operand(access, array.name, array.pointer, on_host ? check::Space::kHost : check::Space::kDevice,
                              one, element_of(array.type)));
  operand.pitch_name = array.ld_name;
  operand.immediate = on_host;
  operand.scratch = is_workspace(slot);
  operand.destroyed = array.destroyed && operand.writes();
  operand.in_place_with = slot == Slot::kX ? arguments[Slot::kB].name : array.name;
  if (array.type == CUDA_R_8I) operand.footprint = check::bytes(one.hull().end);
  if (array.table)
    operand.table_entries = arguments[Role::kBatch];
  else if (arguments[Role::kBatch] > 1 && array.stride != 0)
    operand.footprint = check::strided_batch(one, arguments[Role::kBatch], array.stride);
}

// What is read comes first, and is an operand of its own, since it may be less than what is written.
void add_solver_operands(check::Call& call, const Arguments& arguments) {
  for (int index = 0; index < solver::kSlots && arguments[Role::kBatch] > 0; ++index) {
    const solver::Array& array = arguments.arrays[index];
    const auto slot = static_cast<Slot>(index);
    if (!array.read.empty()) add_solver_operand(call, arguments, slot, check::Access::kRead, array.read);
    if (!array.written.empty()) add_solver_operand(call, arguments, slot, check::Access::kWrite, array.written);
  }
}

// A routine uses as much of each workspace as its query asks for, whatever size it is told. Returns the words for a
// size that is too small, which some routines refuse.
std::optional<check::InvalidArgument> settle_workspaces(Arguments& arguments) {
  const solver::Routine* const query = arguments.routine->query;
  if (!query) return std::nullopt;
  Arguments question = arguments;
  solver::Word on_device = 0, on_host = 0;
  question[Slot::kWorkSize].pointer = &on_device;
  question[Slot::kHostWorkSize].pointer = &on_host;
  if (invoke_solver(*query, solver::encode(*query, question)) != CUSOLVER_STATUS_SUCCESS) return std::nullopt;
  std::optional<check::InvalidArgument> words;
  for (const auto& [slot, needed] : {std::pair{Slot::kWork, on_device}, std::pair{Slot::kHostWork, on_host}}) {
    solver::Array& work = arguments[slot];
    if (work.size_name && work.size < needed) words = word_small_workspace(arguments, slot, needed);
    work.size = needed;
  }
  solver::describe(arguments);
  return words;
}

cusolverStatus_t conclude_unknown_operands(check::Checker& checker, const char* name, const char* why,
                                           cusolverStatus_t status) {
  report::unchecked(report::Omission::kOperands, fmt::format("a call of {}", name), why,
                    [] { return host::Stack::capture().location(); });
  checker.conclude_undescribed(name, {.api = check::Api::kCusolver}, status);
  return status;
}

cusolverStatus_t check_solver_call(check::Checker& checker, const solver::Routine& routine,
                                   const solver::Words& words) {
  const auto forward = [&] { return invoke_solver(routine, words); };
  Arguments arguments = solver::decode(routine, words);
  const Admission admission = admit_solver_objects(arguments);
  if (admission == Admission::kUndescribed)
    return conclude_unknown_operands(checker, routine.symbol, "its parameters were made out of cuvet's sight",
                                     forward());
  solver::describe(arguments);
  check::Call call{routine.symbol, check::Api::kCusolver};
  std::optional<check::InvalidArgument> small_workspace;
  if (admission == Admission::kRefused) {
    call.refused = true;
  } else if (arguments.flaw) {
    const cusolverStatus_t status = forward();
    if (status == CUSOLVER_STATUS_SUCCESS && routine.is_query) return status;
    if (status == CUSOLVER_STATUS_SUCCESS && status != arguments.flaw->status)
      return conclude_unknown_operands(checker, call.name,
                                       "cuSOLVER accepts arguments that its documentation rules out", status);
    check::InvalidArgument flaw = word_solver_flaw(arguments);
    call.reject(std::move(flaw.message), std::move(flaw.help), status);
  } else if (!routine.is_query) {
    cudaStream_t stream = nullptr;
    CUVET_BACKEND(cusolverDnGetStream)(arguments.object<cusolverDnContext>(Role::kHandle), &stream);
    call.stream = stream;
    call.uses_stream = true;
    call.asynchronous = !solver::has_host_result(arguments);
    small_workspace = settle_workspaces(arguments);
  }
  add_solver_operands(call, arguments);
  call.explain = [&arguments](const check::Fault& fault, report::Finding& finding) {
    explain_solver_fault(arguments, fault, finding);
  };
  check::Inspection inspection = checker.inspect(call);
  if (inspection.refused)
    return call.refused ? CUSOLVER_STATUS_NOT_INITIALIZED : static_cast<cusolverStatus_t>(inspection.status);
  const cusolverStatus_t status = forward();
  if (small_workspace && (status == CUSOLVER_STATUS_INVALID_VALUE || status == CUSOLVER_STATUS_INVALID_WORKSPACE)) {
    const auto word = [&] {
      return report::Finding{.message = small_workspace->message, .help = small_workspace->help};
    };
    check::raise({.kind = report::Kind::kInvalidArgument, .word = word});
    inspection.reported = true;
  }
  checker.conclude(inspection, status);
  return status;
}

}  // namespace
}  // namespace cuvet::intercept

cusolverStatus_t cuvet::solver::enter(const Routine& routine, const Words& words) {
  const intercept::Entry entry;
  return entry.checked() ? intercept::check_solver_call(entry.checker(), routine, words)
                         : intercept::invoke_solver(routine, words);
}
