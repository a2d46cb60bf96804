// The checker's view of the device, through the back end's runtime or driver.
#pragma once

#include "check/state/back_end.h"

namespace cuvet::intercept {

// Never destroyed. It touches the back end only when asked something.
check::BackEnd& checkers_back_end();

// Frees the current context's shadow memory. Returns whether it had any.
bool yield_shadow_memory();

}  // namespace cuvet::intercept
