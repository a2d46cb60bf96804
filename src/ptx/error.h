#pragma once

#include <stdexcept>

namespace cuvet::ptx {

// Device code that is malformed or past a limit. what() names the cause and, for PTX, the line.
struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

}  // namespace cuvet::ptx
