// The calls that execute a cuFFT plan.
#include <cufftXt.h>
#include <fmt/core.h>

#include "check/calls/rules.h"
#include "intercept/cuda/entry_point.h"
#include "intercept/libs/cufft/plans.h"
#include "intercept/libs/cufft/wording.h"
#include "intercept/libs/elements.h"
#include "report/exemptions.h"
#include "report/unchecked.h"

namespace cuvet::intercept {
namespace {

struct Execution {
  cufftHandle plan;
  std::optional<fft::Types> types;  // nothing for cufftXtExec
  void *input, *output;
  int direction;

  bool in_place() const { return input == output; }
};

// Returns whether the operand stands for only a part of the data.
bool add_fft_data(check::Call& call, const KnownObject<PlanFacts>& known, const Execution& execution, fft::End end) {
  const fft::Plan& plan = *known.facts->plan;
  const bool is_input = end == fft::End::kInput;
  const fft::Coverage coverage =
      fft::coverage_of(fft::layout_of(plan, end, execution.in_place()), blas::size_of(plan[end].type));
  check::Operand operand =
      known.holding(check::operand(is_input ? check::Access::kRead : check::Access::kWrite,
                                   is_input ? kFftInput : kFftOutput, is_input ? execution.input : execution.output,
                                   check::Space::kDevice, coverage.footprint, element_of(plan[end].type)));
  operand.alignment_bytes = fft::alignment_bytes(plan);
  operand.in_place_with = kFftInput;
  operand.may_overlap = execution.in_place();
  if (is_input && plan.is_real(fft::End::kOutput) && !execution.in_place()) {
    operand.access = check::Access::kUpdate;
    operand.destroyed = true;
  }
  if (coverage.span_bytes != 0) {
    report::count(report::Exemption::kLayoutLimit);
    check::Operand& span = call.add(operand);
    span.access = check::Access::kNone;
    span.footprint = check::bytes(coverage.span_bytes);
  }
  call.add(operand);
  return coverage.span_bytes != 0;
}

void add_work_area(check::Call& call, const PlanFacts& facts, cufftHandle plan) {
  size_t size = 0;
  if ((facts.allocates && !facts.work_area) || CUVET_BACKEND(cufftGetSize)(plan, &size) != CUFFT_SUCCESS || size == 0)
    return;
  if (!facts.work_area)
    return call.reject(
        fmt::format("{} is given a plan that needs a work area of {} bytes, and has none", call.name, size),
        "after cufftSetAutoAllocation(plan, 0), allocate the size that the plan asks for and pass it to "
        "cufftSetWorkArea",
        CUFFT_NO_WORKSPACE);
  check::Operand& area =
      call.add(check::writes(kFftWorkArea, facts.work_area, check::Space::kDevice, check::bytes(size)));
  area.scratch = true;
  area.filled_by = "cufftSetWorkArea";
  area.filled_at = facts.work_area_set_at;
}

int execute_undescribed(const CallSite& at, const PlanFacts* facts, const Execution& execution,
                        absl::FunctionRef<int()> forward) {
  const int status = forward();
  if (status != CUFFT_SUCCESS && facts && !facts->plan) {
    check::Call call = at.call(check::writes(kFftOutput, execution.output, check::Space::kDevice, {}));
    call.reject(fmt::format("{} is given a plan that has been created but not made", at.name),
                "call cufftMakePlan1d or another of its kin after cufftCreate, and check its status", status);
    return at.checker.inspect(call).status;
  }
  report::unchecked(report::Omission::kOperands, fmt::format("a call of {}", at.name),
                    facts && facts->undescribed ? facts->undescribed : "its plan was made out of cuvet's sight",
                    [] { return host::Stack::capture().location(); });
  at.checker.conclude_undescribed(at.name, at.function, status);
  return status;
}

int execute_transform(const CallSite& at, const Execution& execution, absl::FunctionRef<int()> forward) {
  const KnownObject<PlanFacts> known = known_plans().use(at.name, execution.plan);
  if (known.refused || (known.facts && known.facts->has_failed)) {
    check::excuse_writes(at.call(check::writes(kFftOutput, execution.output, check::Space::kDevice, {})),
                         at.checker.state);
    return CUFFT_INVALID_PLAN;
  }
  if (!known.facts || !known.facts->plan || known.facts->undescribed)
    return execute_undescribed(at, known.facts.get(), execution, forward);
  const fft::Plan& plan = *known.facts->plan;
  check::Call call = at.call();
  call.stream = known.facts->stream;
  call.uses_stream = call.asynchronous = true;
  if (const std::optional<fft::Flaw> flaw = fft::flaw_of_execution(plan, execution.types, execution.direction)) {
    const char* const kind = fft::name_of(fft::types_of(plan));
    call.reject(fmt::format("{} is given {}; the plan is for {}", at.name, flaw->what, kind ? kind : "16-bit numbers"),
                flaw->help, flaw->status);
  }
  add_fft_data(call, known, execution, fft::End::kInput);
  const bool writes_more = add_fft_data(call, known, execution, fft::End::kOutput);
  add_work_area(call, *known.facts, execution.plan);
  call.explain = [&plan, &execution](const check::Fault& fault, report::Finding& finding) {
    explain_fft_fault(plan, execution.in_place(), fault, finding);
  };
  const int status = check::intercept(at.checker, call, forward);
  if (writes_more) check::excuse_writes(call, at.checker.state);
  return status;
}

}  // namespace
}  // namespace cuvet::intercept

#define CUVET_COMPLEX_FFT(form, Number)                                                                          \
  CUVET_PLAIN(cufftExec##form,                                                                                   \
              (cufftHandle plan, std::add_pointer_t<Number> from, std::add_pointer_t<Number> to, int direction), \
              (plan, from, to, direction), execute_transform(at, {plan, CUFFT_##form, from, to, direction}, forward))
#define CUVET_REAL_FFT(form, From, To)                                                                       \
  CUVET_PLAIN(cufftExec##form, (cufftHandle plan, std::add_pointer_t<From> from, std::add_pointer_t<To> to), \
              (plan, from, to), execute_transform(at, {plan, CUFFT_##form, from, to, CUFFT_FORWARD}, forward))

CUVET_COMPLEX_FFT(C2C, cufftComplex)
CUVET_COMPLEX_FFT(Z2Z, cufftDoubleComplex)
CUVET_REAL_FFT(R2C, cufftReal, cufftComplex)
CUVET_REAL_FFT(C2R, cufftComplex, cufftReal)
CUVET_REAL_FFT(D2Z, cufftDoubleReal, cufftDoubleComplex)
CUVET_REAL_FFT(Z2D, cufftDoubleComplex, cufftDoubleReal)
CUVET_PLAIN(cufftXtExec, (cufftHandle plan, void* from, void* to, int direction), (plan, from, to, direction),
            execute_transform(at, {plan, std::nullopt, from, to, direction}, forward))
