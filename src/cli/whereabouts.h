// Where a running process is, seen from outside: what --timeout says before it ends the run.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "report/finding.h"

namespace cuvet::cli {

// A note for each place in the user's code where threads are, and one for `last_kernel` if there is one.
std::vector<report::Note> whereabouts(pid_t process, const std::string& last_kernel);

}  // namespace cuvet::cli
