// One launch of a kernel, on either device.
#pragma once

#include <memory>

#include "check/state/allocation.h"
#include "check/state/parts/launch_memory.h"
#include "device/monitor.h"

namespace cuvet::check {

struct KernelLaunch {
  std::shared_ptr<const analysis::Kernel> kernel;
  device::LaunchShape shape;
  host::Stack stack;                // of the call that launched it, or its graph
  Sequence sequence = kNow;         // Allocations::now() at that call
  int device = -1;                  // if it is known
  bool reads_refused_copy = false;  // an argument points at what a refused copy should have filled
  LaunchMemory memory;
  const char* label = nullptr;  // as in report/launch_label.h
};

}  // namespace cuvet::check
