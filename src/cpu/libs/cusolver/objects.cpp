// The functions of cuSOLVER that compute nothing: handles, descriptors and versions.
#include "cpu/libs/cusolver/objects.h"

#include <cuda_runtime_api.h>

#include <type_traits>

#include "cpu/runtime/extension.h"

#define CUVET_SOLVER_EXPORT extern "C" __attribute__((visibility("default"))) cusolverStatus_t

namespace {

template <class Object>
cusolverStatus_t make_object(Object** object) {
  if (!object) return CUSOLVER_STATUS_INVALID_VALUE;
  *object = new Object;
  return CUSOLVER_STATUS_SUCCESS;
}

template <class Value>
cusolverStatus_t give_value(Value* place, std::type_identity_t<Value> value) {
  if (!place) return CUSOLVER_STATUS_INVALID_VALUE;
  *place = value;
  return CUSOLVER_STATUS_SUCCESS;
}

// A direct method makes one pass, and leaves nothing off the diagonal. The answer waits for the handle's work.
template <class Info, class Value>
cusolverStatus_t give_outcome(cusolverDnHandle_t handle, const Info* info, Value* place, Value value) {
  if (!handle || !info) return CUSOLVER_STATUS_NOT_INITIALIZED;
  if (info->was_batched) return CUSOLVER_STATUS_NOT_SUPPORTED;
  if (cuvet_cpu_enqueue(handle->stream, [] {}, cuvet::cpu::Completion::kDone)) return CUSOLVER_STATUS_INTERNAL_ERROR;
  return give_value(place, value);
}

cusolverStatus_t accept_option(const void* object) {
  return object ? CUSOLVER_STATUS_SUCCESS : CUSOLVER_STATUS_NOT_INITIALIZED;
}

}  // namespace

#define CUVET_SOLVER_OBJECT(Handle, create, destroy)                                            \
  CUVET_SOLVER_EXPORT create(std::add_pointer_t<Handle> object) { return make_object(object); } \
  CUVET_SOLVER_EXPORT destroy(Handle object) {                                                  \
    delete object;                                                                              \
    return CUSOLVER_STATUS_SUCCESS;                                                             \
  }

CUVET_SOLVER_OBJECT(cusolverDnHandle_t, cusolverDnCreate, cusolverDnDestroy)
CUVET_SOLVER_OBJECT(cusolverDnParams_t, cusolverDnCreateParams, cusolverDnDestroyParams)
CUVET_SOLVER_OBJECT(syevjInfo_t, cusolverDnCreateSyevjInfo, cusolverDnDestroySyevjInfo)
CUVET_SOLVER_OBJECT(gesvdjInfo_t, cusolverDnCreateGesvdjInfo, cusolverDnDestroyGesvdjInfo)
CUVET_SOLVER_OBJECT(cusolverDnIRSParams_t, cusolverDnIRSParamsCreate, cusolverDnIRSParamsDestroy)
CUVET_SOLVER_OBJECT(cusolverDnIRSInfos_t, cusolverDnIRSInfosCreate, cusolverDnIRSInfosDestroy)

#define CUVET_SOLVER_SETTER(name, Handle, Value, member) \
  CUVET_SOLVER_EXPORT name(Handle object, Value value) { \
    if (object) object->member = value;                  \
    return accept_option(object);                        \
  }
#define CUVET_SOLVER_GETTER(name, Handle, Value, answer)                         \
  CUVET_SOLVER_EXPORT name(Handle object, std::add_pointer_t<Value> value) {     \
    return object ? give_value(value, answer) : CUSOLVER_STATUS_NOT_INITIALIZED; \
  }
#define CUVET_SOLVER_MODE(Mode, Value, member)                                \
  CUVET_SOLVER_SETTER(cusolverDnSet##Mode, cusolverDnHandle_t, Value, member) \
  CUVET_SOLVER_GETTER(cusolverDnGet##Mode, cusolverDnHandle_t, Value, object->member)
// One that tunes an iteration, which a direct method has no use for.
#define CUVET_SOLVER_OPTION(name, Handle, ...) \
  CUVET_SOLVER_EXPORT name(Handle object __VA_OPT__(, ) __VA_ARGS__) { return accept_option(object); }

CUVET_SOLVER_MODE(Stream, cudaStream_t, stream)
CUVET_SOLVER_MODE(DeterministicMode, cusolverDeterministicMode_t, deterministic_mode)
CUVET_SOLVER_MODE(MathMode, cusolverMathMode_t, math_mode)
CUVET_SOLVER_MODE(EmulationStrategy, cudaEmulationStrategy_t, emulation_strategy)
CUVET_SOLVER_OPTION(cusolverDnSetAdvOptions, cusolverDnParams_t, cusolverDnFunction_t, cusolverAlgMode_t)

#define CUVET_JACOBI(method)                                                                                       \
  CUVET_SOLVER_OPTION(cusolverDnX##method##SetTolerance, method##Info_t, double)                                   \
  CUVET_SOLVER_OPTION(cusolverDnX##method##SetMaxSweeps, method##Info_t, int)                                      \
  CUVET_SOLVER_OPTION(cusolverDnX##method##SetSortEig, method##Info_t, int)                                        \
  CUVET_SOLVER_EXPORT cusolverDnX##method##GetResidual(cusolverDnHandle_t handle, method##Info_t info,             \
                                                       double* value) {                                            \
    return give_outcome(handle, info, value, 0.0);                                                                 \
  }                                                                                                                \
  CUVET_SOLVER_EXPORT cusolverDnX##method##GetSweeps(cusolverDnHandle_t handle, method##Info_t info, int* value) { \
    return give_outcome(handle, info, value, 1);                                                                   \
  }

CUVET_JACOBI(syevj)
CUVET_JACOBI(gesvdj)

CUVET_SOLVER_SETTER(cusolverDnIRSParamsSetSolverMainPrecision, cusolverDnIRSParams_t, cusolverPrecType_t, precision)
CUVET_SOLVER_SETTER(cusolverDnIRSParamsSetMaxIters, cusolverDnIRSParams_t, int, most_iterations)
CUVET_SOLVER_GETTER(cusolverDnIRSParamsGetMaxIters, cusolverDnIRSParams_t, int, object->most_iterations)
CUVET_SOLVER_OPTION(cusolverDnIRSParamsSetSolverLowestPrecision, cusolverDnIRSParams_t, cusolverPrecType_t)
CUVET_SOLVER_OPTION(cusolverDnIRSParamsSetRefinementSolver, cusolverDnIRSParams_t, cusolverIRSRefinement_t)
CUVET_SOLVER_OPTION(cusolverDnIRSParamsSetTol, cusolverDnIRSParams_t, double)
CUVET_SOLVER_OPTION(cusolverDnIRSParamsSetTolInner, cusolverDnIRSParams_t, double)
CUVET_SOLVER_OPTION(cusolverDnIRSParamsSetMaxItersInner, cusolverDnIRSParams_t, int)
CUVET_SOLVER_OPTION(cusolverDnIRSParamsEnableFallback, cusolverDnIRSParams_t)
CUVET_SOLVER_OPTION(cusolverDnIRSParamsDisableFallback, cusolverDnIRSParams_t)
CUVET_SOLVER_GETTER(cusolverDnIRSInfosGetMaxIters, cusolverDnIRSInfos_t, int, object->most_iterations)
CUVET_SOLVER_GETTER(cusolverDnIRSInfosGetNiters, cusolverDnIRSInfos_t, int, 0)
CUVET_SOLVER_GETTER(cusolverDnIRSInfosGetOuterNiters, cusolverDnIRSInfos_t, int, 0)

CUVET_SOLVER_EXPORT cusolverDnIRSParamsSetSolverPrecisions(cusolverDnIRSParams_t params, cusolverPrecType_t main,
                                                           cusolverPrecType_t /*lowest*/) {
  return cusolverDnIRSParamsSetSolverMainPrecision(params, main);
}

CUVET_SOLVER_EXPORT cusolverGetVersion(int* version) { return give_value(version, CUSOLVER_VERSION); }

CUVET_SOLVER_EXPORT cusolverGetProperty(libraryPropertyType type, int* value) {
  if (type != MAJOR_VERSION && type != MINOR_VERSION && type != PATCH_LEVEL) return CUSOLVER_STATUS_INVALID_VALUE;
  return give_value(value, type == MAJOR_VERSION   ? CUSOLVER_VER_MAJOR
                           : type == MINOR_VERSION ? CUSOLVER_VER_MINOR
                                                   : CUSOLVER_VER_PATCH);
}
