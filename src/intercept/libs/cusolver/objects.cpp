#include "intercept/libs/cusolver/objects.h"

#include <array>
#include <type_traits>

#include "intercept/cuda/entry_point.h"
#include "intercept/libs/objects.h"

namespace cuvet::intercept {
namespace {

using solver::Role;

struct SolverFacts {
  cusolverPrecType_t precision{};  // of a cusolverDnIRSParams_t
};

Objects<SolverFacts>& solver_objects(Role role) {
  constexpr check::Api kApi = check::Api::kCusolver;
  using Table = Objects<SolverFacts>;
  static auto& tables = *new std::array{Table({kApi, "handle", "cusolverDnCreate"}),
                                        Table({kApi, "set of parameters", "cusolverDnCreateParams"}),
                                        Table({kApi, "syevjInfo_t", "cusolverDnCreateSyevjInfo"}),
                                        Table({kApi, "gesvdjInfo_t", "cusolverDnCreateGesvdjInfo"}),
                                        Table({kApi, "cusolverDnIRSParams_t", "cusolverDnIRSParamsCreate"}),
                                        Table({kApi, "cusolverDnIRSInfos_t", "cusolverDnIRSInfosCreate"})};
  return tables[static_cast<int>(role)];
}

template <class Handle, class Forward>
int create_solver_object(const CallSite& at, Role role, Handle* made, Forward& forward) {
  return on_success(at, at.call(check::output("handle", made)), forward,
                    [&] { solver_objects(role).create(at.name, *made, made); });
}

template <class Forward>
int destroy_solver_object(const CallSite& at, Role role, const void* object, Forward& forward) {
  // Destructors pass a descriptor that was never needed, but cuSOLVER crashes on a null handle.
  if ((object || role == Role::kHandle) && !solver_objects(role).destroy(at.name, object))
    return CUSOLVER_STATUS_NOT_INITIALIZED;
  check::Call call = at.call();
  call.may_fail = !object;
  return check::intercept(at.checker, call, forward);
}

template <class Forward>
int use_solver_object(const CallSite& at, Role role, const void* object, check::Call call, Forward& forward) {
  if (solver_objects(role).use(at.name, object).refused) return CUSOLVER_STATUS_NOT_INITIALIZED;
  return check::intercept(at.checker, call, forward);
}

template <class Forward>
int set_solver_precision(const CallSite& at, const void* params, cusolverPrecType_t precision, Forward& forward) {
  const int status = use_solver_object(at, Role::kIrsParams, params, at.call(), forward);
  if (status == 0)
    solver_objects(Role::kIrsParams).change(at.name, params, [&](SolverFacts& facts) { facts.precision = precision; });
  return status;
}

// The answer is about the last call, so it waits for the handle's stream.
template <class Forward>
int ask_jacobi_outcome(const CallSite& at, cusolverDnHandle_t handle, Role role, const void* info,
                       const check::Operand& answer, Forward& forward) {
  if (solver_objects(Role::kHandle).use(at.name, handle).refused) return CUSOLVER_STATUS_NOT_INITIALIZED;
  cudaStream_t stream = nullptr;
  CUVET_BACKEND(cusolverDnGetStream)(handle, &stream);
  check::Call call = at.call(answer);
  call.stream = stream;
  call.uses_stream = true;
  return use_solver_object(at, role, info, std::move(call), forward);
}

}  // namespace

Admission admit_solver_objects(solver::Arguments& call) {
  Admission admission = Admission::kAdmitted;
  for (const solver::Parameter& parameter : call.routine->parameters) {
    if (parameter.role > Role::kIrsInfos) continue;
    const void* const object = call.object(parameter.role);
    if (!object && parameter.role == Role::kParams) continue;
    const KnownObject<SolverFacts> known = solver_objects(parameter.role).use(call.routine->symbol, object);
    if (known.refused) return Admission::kRefused;
    if (parameter.role != Role::kIrsParams) continue;
    if (known.facts)
      solver::set_precision(call, known.facts->precision);
    else
      admission = Admission::kUndescribed;
  }
  return admission;
}

}  // namespace cuvet::intercept

#define CUVET_SOLVER_LIFE(Handle, role, create, destroy)                                                              \
  CUVET_PLAIN(create, (std::add_pointer_t<Handle> made), (made), create_solver_object(at, Role::role, made, forward)) \
  CUVET_PLAIN(destroy, (Handle object), (object), destroy_solver_object(at, Role::role, object, forward))

CUVET_SOLVER_LIFE(cusolverDnHandle_t, kHandle, cusolverDnCreate, cusolverDnDestroy)
CUVET_SOLVER_LIFE(cusolverDnParams_t, kParams, cusolverDnCreateParams, cusolverDnDestroyParams)
CUVET_SOLVER_LIFE(syevjInfo_t, kSyevjInfo, cusolverDnCreateSyevjInfo, cusolverDnDestroySyevjInfo)
CUVET_SOLVER_LIFE(gesvdjInfo_t, kGesvdjInfo, cusolverDnCreateGesvdjInfo, cusolverDnDestroyGesvdjInfo)
CUVET_SOLVER_LIFE(cusolverDnIRSParams_t, kIrsParams, cusolverDnIRSParamsCreate, cusolverDnIRSParamsDestroy)
CUVET_SOLVER_LIFE(cusolverDnIRSInfos_t, kIrsInfos, cusolverDnIRSInfosCreate, cusolverDnIRSInfosDestroy)

#define CUVET_SOLVER_SET(name, Handle, role, Value)                \
  CUVET_PLAIN(name, (Handle object, Value value), (object, value), \
              use_solver_object(at, Role::role, object, at.call(), forward))
#define CUVET_JACOBI_GET(name, Info, role, Value)                                                                   \
  CUVET_PLAIN(name, (cusolverDnHandle_t handle, Info info, std::add_pointer_t<Value> value), (handle, info, value), \
              ask_jacobi_outcome(at, handle, Role::role, info, output("value", value), forward))
#define CUVET_JACOBI_CALLS(method, role)                                            \
  CUVET_SOLVER_SET(cusolverDnX##method##SetTolerance, method##Info_t, role, double) \
  CUVET_SOLVER_SET(cusolverDnX##method##SetMaxSweeps, method##Info_t, role, int)    \
  CUVET_SOLVER_SET(cusolverDnX##method##SetSortEig, method##Info_t, role, int)      \
  CUVET_JACOBI_GET(cusolverDnX##method##GetResidual, method##Info_t, role, double)  \
  CUVET_JACOBI_GET(cusolverDnX##method##GetSweeps, method##Info_t, role, int)

CUVET_JACOBI_CALLS(syevj, kSyevjInfo)
CUVET_JACOBI_CALLS(gesvdj, kGesvdjInfo)
CUVET_SOLVER_SET(cusolverDnSetStream, cusolverDnHandle_t, kHandle, cudaStream_t)
CUVET_PLAIN(cusolverDnGetStream, (cusolverDnHandle_t handle, cudaStream_t* stream), (handle, stream),
            use_solver_object(at, Role::kHandle, handle, at.call(output("streamId", stream)), forward))
CUVET_PLAIN(cusolverDnSetAdvOptions, (cusolverDnParams_t params, cusolverDnFunction_t function, cusolverAlgMode_t mode),
            (params, function, mode), use_solver_object(at, Role::kParams, params, at.call(), forward))
CUVET_PLAIN(cusolverDnIRSParamsSetSolverMainPrecision, (cusolverDnIRSParams_t params, cusolverPrecType_t precision),
            (params, precision), set_solver_precision(at, params, precision, forward))
CUVET_PLAIN(cusolverDnIRSParamsSetSolverPrecisions,
            (cusolverDnIRSParams_t params, cusolverPrecType_t precision, cusolverPrecType_t lowest),
            (params, precision, lowest), set_solver_precision(at, params, precision, forward))
