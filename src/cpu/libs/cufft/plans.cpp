// cuFFT's functions on the CPU device.
#include <cufftXt.h>

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "base/own_stack.h"
#include "cpu/libs/cufft/transform.h"
#include "cpu/runtime/extension.h"

namespace cuvet::cpu {
namespace {

struct FftPlan {
  std::shared_ptr<Transform> transform;  // null until the plan is made
  cudaStream_t stream = nullptr;
  bool allocates = true, has_work_area = false;
  std::map<cufftProperty, long long> properties;
};

// No number is given out twice.
struct FftPlans {
  std::mutex mutex;
  std::map<cufftHandle, FftPlan> live;
  cufftHandle last = 0;
};

FftPlans& fft_plans() {
  static auto& plans = *new FftPlans;
  return plans;
}

template <class Visit>
cufftResult with_plan(cufftHandle handle, Visit visit) {
  const std::scoped_lock lock(fft_plans().mutex);
  const auto found = fft_plans().live.find(handle);
  return found == fft_plans().live.end() ? CUFFT_INVALID_PLAN : visit(found->second);
}

// The transform works in the host's memory, so this is only for a checker: as much as the spectra take.
size_t work_bytes(const fft::Plan& plan) {
  size_t size = 2 * blas::size_of(blas::real_part(plan.input.type));
  for (const int64_t count : {plan.batch, plan.n[0], plan.n[1], plan.bins()})
    size = check::saturating_product(size, count);
  return size;
}

cufftResult estimate(const fft::Plan& plan, size_t* size) {
  if (const std::optional<fft::Flaw> flaw = fft::flaw_of(plan)) return flaw->status;
  if (!size) return CUFFT_INVALID_VALUE;
  *size = work_bytes(plan);
  return CUFFT_SUCCESS;
}

cufftResult size_for(cufftHandle handle, const fft::Plan& plan, size_t* size) {
  return with_plan(handle, [&](const FftPlan&) { return estimate(plan, size); });
}

cufftResult make_plan(cufftHandle handle, const fft::Plan& plan, size_t* size) {
  return with_plan(handle, [&](FftPlan& state) {
    if (state.transform) return CUFFT_INVALID_PLAN;

    if (const cufftResult status = estimate(plan, size)) return status;
    if (state.allocates && *size > cuvet_cpu_settings().device_memory_bytes) return CUFFT_ALLOC_FAILED;

    state.transform = std::make_shared<Transform>(plan);
    state.has_work_area |= state.allocates;
    return CUFFT_SUCCESS;
  });
}

cufftResult new_plan(cufftHandle* handle, const fft::Plan& plan) {
  if (const cufftResult status = cufftCreate(handle)) return status;
  size_t size = 0;
  const cufftResult status = make_plan(*handle, plan, &size);
  if (status != CUFFT_SUCCESS) cufftDestroy(std::exchange(*handle, 0));
  return status;
}

cufftResult execute_plan(cufftHandle handle, void* input, void* output, int direction) {
  FftPlan state;
  const auto copy = [&](const FftPlan& found) {
    state = found;
    return state.transform ? CUFFT_SUCCESS : CUFFT_INVALID_PLAN;
  };
  if (const cufftResult status = with_plan(handle, copy)) return status;
  const fft::Plan& plan = state.transform->plan;
  if (const std::optional<fft::Flaw> flaw = fft::flaw_of_execution(plan, std::nullopt, direction)) return flaw->status;
  const size_t alignment = fft::alignment_bytes(plan);
  if (!input || !output || (reinterpret_cast<uintptr_t>(input) | reinterpret_cast<uintptr_t>(output)) % alignment != 0)
    return CUFFT_INVALID_VALUE;
  if (!state.has_work_area) return CUFFT_NO_WORKSPACE;
  if (!cuvet_cpu_is_reachable(input) || !cuvet_cpu_is_reachable(output)) return CUFFT_EXEC_FAILED;
  const bool is_inverse = plan.is_complex() ? direction == CUFFT_INVERSE : plan.is_real(fft::End::kOutput);
  const auto work = [=, transform = state.transform] {
    base::run_on_own_stack([&] { transform->run(cuvet_cpu_data(input), cuvet_cpu_data(output), is_inverse); });
  };
  return cuvet_cpu_enqueue(state.stream, work, Completion::kQueued) ? CUFFT_EXEC_FAILED : CUFFT_SUCCESS;
}

template <class Value>
cufftResult set_in_plan(cufftHandle handle, Value FftPlan::* member, Value value) {
  return with_plan(handle, [&](FftPlan& state) {
    state.*member = value;
    return CUFFT_SUCCESS;
  });
}

}  // namespace
}  // namespace cuvet::cpu

using namespace cuvet::cpu;
using cuvet::fft::basic_plan;
using cuvet::fft::many_plan;

cufftResult cufftCreate(cufftHandle* handle) {
  if (!handle) return CUFFT_INVALID_VALUE;
  const std::scoped_lock lock(fft_plans().mutex);
  *handle = ++fft_plans().last;
  fft_plans().live.try_emplace(*handle);
  return CUFFT_SUCCESS;
}

cufftResult cufftDestroy(cufftHandle plan) {
  const std::scoped_lock lock(fft_plans().mutex);
  return fft_plans().live.erase(plan) != 0 || plan == CUFFT_PLAN_NULL ? CUFFT_SUCCESS : CUFFT_INVALID_PLAN;
}

#define CUVET_FFT_LIST(...) __VA_ARGS__

// The four functions that take one form of description.
#define CUVET_FFT_FORM(form, parameters, ...)                                                                       \
  cufftResult cufftPlan##form(cufftHandle* plan, CUVET_FFT_LIST parameters) { return new_plan(plan, __VA_ARGS__); } \
  cufftResult cufftEstimate##form(CUVET_FFT_LIST parameters, size_t* size) { return estimate(__VA_ARGS__, size); }  \
  CUVET_FFT_FORM_FOR_HANDLE(form, parameters, __VA_ARGS__)
#define CUVET_FFT_FORM_FOR_HANDLE(form, parameters, ...)                                       \
  cufftResult cufftMakePlan##form(cufftHandle plan, CUVET_FFT_LIST parameters, size_t* size) { \
    return make_plan(plan, __VA_ARGS__, size);                                                 \
  }                                                                                            \
  cufftResult cufftGetSize##form(cufftHandle plan, CUVET_FFT_LIST parameters, size_t* size) {  \
    return size_for(plan, __VA_ARGS__, size);                                                  \
  }

CUVET_FFT_FORM(1d, (int nx, cufftType type, int batch), basic_plan({nx}, type, batch))
CUVET_FFT_FORM(2d, (int nx, int ny, cufftType type), basic_plan({nx, ny}, type))
CUVET_FFT_FORM(3d, (int nx, int ny, int nz, cufftType type), basic_plan({nx, ny, nz}, type))
CUVET_FFT_FORM(Many,
               (int rank, int* n, int* inembed, int istride, int idist, int* onembed, int ostride, int odist,
                cufftType type, int batch),
               many_plan(rank, n, inembed, istride, idist, onembed, ostride, odist, type, batch))
CUVET_FFT_FORM_FOR_HANDLE(Many64,
                          (int rank, long long* n, long long* inembed, long long istride, long long idist,
                           long long* onembed, long long ostride, long long odist, cufftType type, long long batch),
                          many_plan(rank, n, inembed, istride, idist, onembed, ostride, odist, type, batch))

#define CUVET_FFT_XT_FORM(name, function)                                                                            \
  cufftResult name(cufftHandle plan, int rank, long long* n, long long* inembed, long long istride, long long idist, \
                   cudaDataType input, long long* onembed, long long ostride, long long odist, cudaDataType output,  \
                   long long batch, size_t* size, cudaDataType) {                                                    \
    return function(                                                                                                 \
        plan, many_plan(rank, n, inembed, istride, idist, onembed, ostride, odist, {input, output}, batch), size);   \
  }

CUVET_FFT_XT_FORM(cufftXtMakePlanMany, make_plan)
CUVET_FFT_XT_FORM(cufftXtGetSizeMany, size_for)

cufftResult cufftGetSize(cufftHandle handle, size_t* workSize) {
  return with_plan(handle, [&](const FftPlan& state) {
    return state.transform ? estimate(state.transform->plan, workSize) : CUFFT_INVALID_PLAN;
  });
}

cufftResult cufftXtSetWorkAreaPolicy(cufftHandle plan, cufftXtWorkAreaPolicy /*policy*/, size_t* workSize) {
  size_t size = 0;
  return cufftGetSize(plan, workSize ? workSize : &size);
}

cufftResult cufftSetWorkArea(cufftHandle plan, void* workArea) {
  return set_in_plan(plan, &FftPlan::has_work_area, workArea != nullptr);
}

cufftResult cufftSetAutoAllocation(cufftHandle plan, int autoAllocate) {
  return set_in_plan(plan, &FftPlan::allocates, autoAllocate != 0);
}

cufftResult cufftSetStream(cufftHandle plan, cudaStream_t stream) {
  return set_in_plan(plan, &FftPlan::stream, stream);
}

cufftResult cufftSetPlanPropertyInt64(cufftHandle plan, cufftProperty property, long long inputValueInt) {
  return with_plan(plan, [&](FftPlan& state) {
    state.properties[property] = inputValueInt;
    return CUFFT_SUCCESS;
  });
}

cufftResult cufftGetPlanPropertyInt64(cufftHandle plan, cufftProperty property, long long* returnPtrValue) {
  if (!returnPtrValue) return CUFFT_INVALID_VALUE;
  return with_plan(plan, [&](FftPlan& state) {
    *returnPtrValue = state.properties[property];
    return CUFFT_SUCCESS;
  });
}

cufftResult cufftResetPlanProperty(cufftHandle plan, cufftProperty property) {
  return cufftSetPlanPropertyInt64(plan, property, 0);
}

cufftResult cufftExecC2C(cufftHandle plan, cufftComplex* idata, cufftComplex* odata, int direction) {
  return execute_plan(plan, idata, odata, direction);
}

cufftResult cufftExecZ2Z(cufftHandle plan, cufftDoubleComplex* idata, cufftDoubleComplex* odata, int direction) {
  return execute_plan(plan, idata, odata, direction);
}

cufftResult cufftExecR2C(cufftHandle plan, cufftReal* idata, cufftComplex* odata) {
  return execute_plan(plan, idata, odata, CUFFT_FORWARD);
}

cufftResult cufftExecD2Z(cufftHandle plan, cufftDoubleReal* idata, cufftDoubleComplex* odata) {
  return execute_plan(plan, idata, odata, CUFFT_FORWARD);
}

cufftResult cufftExecC2R(cufftHandle plan, cufftComplex* idata, cufftReal* odata) {
  return execute_plan(plan, idata, odata, CUFFT_INVERSE);
}

cufftResult cufftExecZ2D(cufftHandle plan, cufftDoubleComplex* idata, cufftDoubleReal* odata) {
  return execute_plan(plan, idata, odata, CUFFT_INVERSE);
}

cufftResult cufftXtExec(cufftHandle plan, void* input, void* output, int direction) {
  return execute_plan(plan, input, output, direction);
}

cufftResult cufftGetVersion(int* version) {
  if (!version) return CUFFT_INVALID_VALUE;
  *version = CUFFT_VERSION;
  return CUFFT_SUCCESS;
}

cufftResult cufftGetProperty(libraryPropertyType type, int* value) {
  if (type != MAJOR_VERSION && type != MINOR_VERSION && type != PATCH_LEVEL) return CUFFT_INVALID_TYPE;
  if (!value) return CUFFT_INVALID_VALUE;
  constexpr int kVersion[] = {CUFFT_VER_MAJOR, CUFFT_VER_MINOR, CUFFT_VER_PATCH};
  *value = kVersion[type];
  return CUFFT_SUCCESS;
}
