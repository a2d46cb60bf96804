// Names the causes of mistakes with cuFFT in its own terms.
#pragma once

#include "check/operands/call.h"
#include "fft/plan.h"

namespace cuvet::intercept {

// The names of a transform's operands, by which a fault's is told.
inline constexpr char kFftInput[] = "idata", kFftOutput[] = "odata", kFftWorkArea[] = "workArea";

void explain_fft_fault(const fft::Plan& plan, bool in_place, const check::Fault& fault, report::Finding& finding);

}  // namespace cuvet::intercept
