// The exact record of written bytes, where a device keeps that in its own memory, as a GPU does.
#pragma once

#include <optional>

#include "check/state/init/written_bits.h"

namespace cuvet::check {

struct CallRead;

// Initialization tells it what calls do, and holds no lock meanwhile.
class DeviceBits {
 public:
  virtual ~DeviceBits() = default;

  virtual void write(const Allocation& allocation, Span span) = 0;
  virtual void write_all() = 0;
  // Whether a kernel has written the allocation, and perhaps not all of it.
  virtual bool depends_on_kernels(const Allocation& allocation) = 0;
  // It judges the read itself, once the work before it in its stream has finished.
  virtual void ask(CallRead read) = 0;
  virtual std::optional<ShortLaunch> short_launch_of(const Allocation& allocation) = 0;
};

}  // namespace cuvet::check
