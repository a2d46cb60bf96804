// What the command line can ask for.
#pragma once

#include <string>
#include <vector>

namespace cuvet::cli {

// Does what the arguments say and returns the exit status.
int run_command(const std::vector<std::string>& arguments);

}  // namespace cuvet::cli
