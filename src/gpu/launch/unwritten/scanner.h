// Asks a GPU, in the order of a stream, whether a part of a shadow has any unwritten byte.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "check/operands/footprint.h"
#include "gpu/launch/driver.h"

namespace cuvet::gpu::unwritten {

// Of one context, which must be current when a scan starts. Not thread-safe.
class Scanner {
 public:
  using Scan = uint32_t;
  enum class Result : uint8_t { kPending, kWritten, kUnwritten, kFailed };

  // Nothing if too many are under way, or the driver fails.
  std::optional<Scan> start(CUstream stream, CUdeviceptr shadow, check::Span words);
  // Unless it is pending, the scan is over with this.
  Result finish(Scan scan);

 private:
  static constexpr uint32_t kMostScans = 1024;

  bool load();

  bool has_failed_ = false;
  CUfunction function_ = nullptr;
  uint32_t* found_ = nullptr;  // by scan, in pinned memory
  CUdeviceptr found_on_device_ = 0;
  std::vector<CUevent> events_;
  std::vector<Scan> unused_;
};

}  // namespace cuvet::gpu::unwritten
