// The life of a cuFFT plan, and the calls that fill it.
#include "intercept/libs/cufft/plans.h"

#include <cufftXt.h>
#include <fmt/core.h>

#include "check/calls/rules.h"
#include "intercept/cuda/entry_point.h"

namespace cuvet::intercept {
namespace {

// cufftPlan leaves a plan of 0, and cufftMakePlan one that is not made. What is done with either is a consequence.
void note_failed_plan(const char* call, std::optional<cufftHandle> handle) {
  if (!handle) known_plans().create(call, 0, nullptr);
  known_plans().change(nullptr, handle.value_or(0), [](PlanFacts& facts) { facts.has_failed = !facts.plan; });
}

// The call's host arrays are judged before `describe` reads them. With `made`, the call creates the plan too.
template <class Forward>
int fill_plan(const CallSite& at, std::optional<cufftHandle*> made, cufftHandle handle, check::Call call,
              absl::FunctionRef<fft::Plan()> describe, Forward& forward) {
  if (!made && known_plans().use(at.name, handle).refused) return CUFFT_INVALID_PLAN;
  check::Inspection inspection = at.checker.inspect(call);
  if (inspection.refused) return inspection.status;
  const fft::Plan plan = describe();
  const std::optional<fft::Flaw> flaw = fft::flaw_of(plan);
  const int status = forward();
  if (status == CUFFT_SUCCESS) {
    if (made) {
      handle = **made;
      known_plans().create(at.name, handle, *made);
    }
    known_plans().change(at.name, handle, [&](PlanFacts& facts) {
      facts.plan = plan;
      facts.has_failed = false;
      if (flaw) facts.undescribed = "cuFFT has accepted a plan that its documentation rules out";
    });
  } else if (flaw) {
    const auto word = [&] {
      return report::Finding{.message = fmt::format("{} is given {}", at.name, flaw->what), .help = flaw->help};
    };
    // Programs try a size that may not be supported, and fall back.
    if (flaw->status != CUFFT_NOT_SUPPORTED) check::raise({.kind = report::Kind::kInvalidArgument, .word = word});
    inspection.reported = flaw->status != CUFFT_NOT_SUPPORTED;
  }
  if (status != CUFFT_SUCCESS) note_failed_plan(at.name, made ? std::nullopt : std::optional(handle));
  at.checker.conclude(inspection, status);
  return status;
}

template <class Index>
check::Call with_extents(check::Call call, int rank, const Index* n, const Index* inembed, const Index* onembed) {
  const auto add = [&](const char* name, const Index* extents) {
    const int count = extents && rank <= fft::kMostAxes ? rank : 0;
    call.add(check::reads(name, extents, check::Space::kHost, check::vector(sizeof(Index), count))).immediate = true;
  };
  add("n", n);
  add("inembed", inembed);
  add("onembed", onembed);
  return call;
}

template <class Forward>
int change_plan(const CallSite& at, cufftHandle plan, check::Call call, Forward& forward,
                absl::FunctionRef<void(PlanFacts&)> edit) {
  const KnownObject<PlanFacts> known = known_plans().use(at.name, plan);
  if (known.refused) return CUFFT_INVALID_PLAN;
  call.may_fail = known.facts && known.facts->has_failed;
  return on_success(at, std::move(call), forward, [&] { known_plans().change(nullptr, plan, edit); });
}

template <class Forward>
int stop_describing(const CallSite& at, cufftHandle plan, const char* why, Forward& forward) {
  return change_plan(at, plan, at.call(), forward, [&](PlanFacts& facts) { facts.undescribed = why; });
}

template <class Forward>
int destroy_plan(const CallSite& at, cufftHandle plan, Forward& forward) {
  // Destructors pass a plan that was never needed.
  const bool is_null = plan == 0 || plan == CUFFT_PLAN_NULL;
  if (!is_null && !known_plans().destroy(at.name, plan)) return CUFFT_INVALID_PLAN;
  check::Call call = at.call();
  call.may_fail = is_null;
  return check::intercept(at.checker, call, forward);
}

constexpr const char* kHasCallback = "its plan has a callback, which may load and store anywhere";

}  // namespace

Objects<PlanFacts>& known_plans() {
  static auto& plans = *new Objects<PlanFacts>({check::Api::kCufft, "plan", "cufftCreate or cufftPlan"});
  return plans;
}

}  // namespace cuvet::intercept

using cuvet::fft::basic_plan;
using cuvet::fft::many_plan;

CUVET_PLAIN(cufftCreate, (cufftHandle * plan), (plan),
            on_success(at, at.call(output("plan", plan)), forward, [&] { known_plans().create(at.name, *plan, plan); }))
CUVET_PLAIN(cufftDestroy, (cufftHandle plan), (plan), destroy_plan(at, plan, forward))

// `extents` adds the host arrays to `call`.
#define CUVET_MAKE_PLAN(name, parameters, arguments, extents, ...) \
  CUVET_PLAIN(                                                     \
      name, parameters, arguments,                                 \
      fill_plan(                                                   \
          at, std::nullopt, plan, extents(at.call(output("workSize", size))), [&] { return __VA_ARGS__; }, forward))
#define CUVET_PLAN_FORM(form, parameters, arguments, extents, ...)                                                  \
  CUVET_PLAIN(cufftPlan##form, (cufftHandle * plan, CUVET_UNPARENTHESIZED parameters),                              \
              (plan, CUVET_UNPARENTHESIZED arguments),                                                              \
              fill_plan(at, plan, 0, extents(at.call(output("plan", plan))), [&] { return __VA_ARGS__; }, forward)) \
  CUVET_MAKE_PLAN(cufftMakePlan##form, (cufftHandle plan, CUVET_UNPARENTHESIZED parameters, size_t* size),          \
                  (plan, CUVET_UNPARENTHESIZED arguments, size), extents, __VA_ARGS__)
#define CUVET_NO_EXTENTS(call) call
#define CUVET_EXTENTS(call) with_extents(call, rank, n, inembed, onembed)

CUVET_PLAN_FORM(1d, (int nx, cufftType type, int batch), (nx, type, batch), CUVET_NO_EXTENTS,
                basic_plan({nx}, type, batch))
CUVET_PLAN_FORM(2d, (int nx, int ny, cufftType type), (nx, ny, type), CUVET_NO_EXTENTS, basic_plan({nx, ny}, type))
CUVET_PLAN_FORM(3d, (int nx, int ny, int nz, cufftType type), (nx, ny, nz, type), CUVET_NO_EXTENTS,
                basic_plan({nx, ny, nz}, type))
CUVET_PLAN_FORM(Many,
                (int rank, int* n, int* inembed, int istride, int idist, int* onembed, int ostride, int odist,
                 cufftType type, int batch),
                (rank, n, inembed, istride, idist, onembed, ostride, odist, type, batch), CUVET_EXTENTS,
                many_plan(rank, n, inembed, istride, idist, onembed, ostride, odist, type, batch))
CUVET_MAKE_PLAN(cufftMakePlanMany64,
                (cufftHandle plan, int rank, long long* n, long long* inembed, long long istride, long long idist,
                 long long* onembed, long long ostride, long long odist, cufftType type, long long batch, size_t* size),
                (plan, rank, n, inembed, istride, idist, onembed, ostride, odist, type, batch, size), CUVET_EXTENTS,
                many_plan(rank, n, inembed, istride, idist, onembed, ostride, odist, type, batch))
CUVET_MAKE_PLAN(cufftXtMakePlanMany,
                (cufftHandle plan, int rank, long long* n, long long* inembed, long long istride, long long idist,
                 cudaDataType from, long long* onembed, long long ostride, long long odist, cudaDataType to,
                 long long batch, size_t* size, cudaDataType execution),
                (plan, rank, n, inembed, istride, idist, from, onembed, ostride, odist, to, batch, size, execution),
                CUVET_EXTENTS, many_plan(rank, n, inembed, istride, idist, onembed, ostride, odist, {from, to}, batch))

CUVET_PLAIN(cufftGetSize, (cufftHandle plan, size_t* size), (plan, size),
            change_plan(at, plan, at.call(output("workSize", size)), forward, [](PlanFacts&) {}))
CUVET_PLAIN(cufftSetStream, (cufftHandle plan, cudaStream_t stream), (plan, stream),
            change_plan(at, plan, at.call(), forward, [&](PlanFacts& facts) { facts.stream = stream; }))
CUVET_PLAIN(cufftSetAutoAllocation, (cufftHandle plan, int allocates), (plan, allocates),
            change_plan(at, plan, at.call(), forward,
                        [&](PlanFacts& facts) { facts.allocates = facts.plan ? facts.allocates : allocates != 0; }))
CUVET_PLAIN(cufftSetWorkArea, (cufftHandle plan, void* area), (plan, area),
            change_plan(at, plan, at.call(), forward, [&, stack = cuvet::host::Stack::capture()](PlanFacts& facts) {
              facts.work_area = area;
              facts.work_area_set_at = stack;
            }))
CUVET_PLAIN(cufftXtSetCallback, (cufftHandle plan, void** routines, cufftXtCallbackType type, void** data),
            (plan, routines, type, data), stop_describing(at, plan, kHasCallback, forward))
CUVET_PLAIN(cufftXtSetJITCallback,
            (cufftHandle plan, const char* name, const void* code, size_t size, cufftXtCallbackType type, void** data),
            (plan, name, code, size, type, data), stop_describing(at, plan, kHasCallback, forward))
CUVET_PLAIN(cufftXtSetGPUs, (cufftHandle plan, int count, int* devices), (plan, count, devices),
            stop_describing(at, plan, "its plan is for several devices", forward))
