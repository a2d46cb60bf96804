// Why cuvet cannot do what it was asked. It is printed as one message, and the exit status is 125.
#pragma once

#include <cerrno>
#include <cstring>
#include <string>

#include "report/finding.h"

namespace cuvet::cli {

struct Failure {
  std::string message;  // the cause
  std::string help;     // the remedy
  report::SourceLocation location;

  bool operator==(const Failure&) const = default;
};

// A failure whose message ends in the system's words for `error`.
inline Failure system_failure(int error, const std::string& message, std::string help = {}) {
  return {message + ": " + std::strerror(error), std::move(help)};
}

}  // namespace cuvet::cli
