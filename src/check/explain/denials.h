// The words for an access that the program has ruled out.
#pragma once

#include "check/state/parts/permissions.h"
#include "report/finding.h"

namespace cuvet::check {

// "is read-only"
const char* denial_words(const Denial& denial);
// Adds a note on the call that ruled it out, and the help.
void explain_denial(report::Finding& finding, const Denial& denial);

}  // namespace cuvet::check
