// How the devices differ, as far as the checker must know. It asks these questions, and never which device it is on.
#pragma once

#include <cstddef>

#include "report/settings.h"

namespace cuvet::device {

struct Capabilities {
  // Under --checks all, kernels record which bytes they write and report reads of the others.
  bool tracks_kernel_writes = false;
  // Kernels record which bytes they access, for the ordering model. Otherwise those are foreseen.
  bool records_kernel_accesses = false;
  // Managed pages are ordinary ones, which cuvet may mprotect at any time. On a GPU it may only while that is idle.
  bool can_protect_managed_memory = false;
  // It reaches registered memory through the program's own pages, so it faults where those are protected.
  bool uses_registered_pages = false;
  // Every stream and event is made by a call that cuvet sees. On a GPU the program may load the driver by itself.
  bool sees_every_handle = false;
  // Device variables and the allocations of graphs never touch. A GPU packs them, beside some that cuvet cannot see.
  bool separates_variables = false;
  // Large allocations take whole pages of this size, so a red zone may cost one more. 0 if that costs nothing.
  size_t allocation_page_bytes = 0;
  // --device-memory sets how much memory the device has.
  bool has_adjustable_memory = false;
};

constexpr Capabilities capabilities_of(report::Device device) {
  if (device == report::Device::kGpu) return {.allocation_page_bytes = size_t{2} << 20};
  return {.tracks_kernel_writes = true,
          .records_kernel_accesses = true,
          .can_protect_managed_memory = true,
          .uses_registered_pages = true,
          .sees_every_handle = true,
          .separates_variables = true,
          .has_adjustable_memory = true};
}

}  // namespace cuvet::device
