// `cuvet doctor`: what is on this machine and in a given binary, and what to do about what is not.
#pragma once

#include <string>

namespace cuvet::cli {

// `program` may be empty.
std::string diagnosis(const std::string& program);

}  // namespace cuvet::cli
