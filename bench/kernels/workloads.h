// A workload is a launch of one kernel, its inputs, and a test of its output against the host's own arithmetic.
#pragma once

#include <functional>

#include "device.h"

namespace bench {

enum class Size { kSmall, kCpu, kGpu };  // small is what Oclgrind finishes in about a second

struct Workload {
  Launch launch;
  std::function<bool(int launches)> is_right;
};

struct NamedWorkload {
  const char* name;
  Workload (*make)(Size);
};

const std::vector<NamedWorkload>& workloads();

}  // namespace bench
