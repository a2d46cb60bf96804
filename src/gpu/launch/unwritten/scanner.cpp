#include "gpu/launch/unwritten/scanner.h"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <string>

#include "base/own_stack.h"
#include "gpu/rewrite/device_code.h"
#include "ptx/module.h"

namespace cuvet::gpu::unwritten {

bool Scanner::load() try {
  static constexpr const char* kName = "cuvet_scan_shadow";
  if (function_ || has_failed_) return !has_failed_;
  has_failed_ = true;
  void* const memory =
      mmap(nullptr, kMostScans * sizeof *found_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return false;
  found_ = static_cast<uint32_t*>(memory);
  found_on_device_ = map_for_device(found_, kMostScans * sizeof *found_);
  has_failed_ = !base::on_own_stack([&] {
    const std::string text = ptx::print(*device_code_with(kName));
    CUmodule module = nullptr;
    return CUVET_DRIVER(cuModuleLoadData)(&module, static_cast<const void*>(text.c_str())) == CUDA_SUCCESS &&
           CUVET_DRIVER(cuModuleGetFunction)(&function_, module, kName) == CUDA_SUCCESS;
  });
  return !has_failed_;
} catch (const Unchecked&) {
  return false;
}

std::optional<Scanner::Scan> Scanner::start(CUstream stream, CUdeviceptr shadow, check::Span words) {
  constexpr unsigned kThreads = 256, kMostBlocks = 1024, kBytesOfThread = 64;
  const OutsideCapture outside;
  if (!load()) return std::nullopt;
  if (CUevent event = nullptr; unused_.empty()) {
    if (events_.size() == kMostScans || CUVET_DRIVER(cuEventCreate)(&event, CU_EVENT_DISABLE_TIMING) != CUDA_SUCCESS)
      return std::nullopt;
    unused_.push_back(events_.size());
    events_.push_back(event);
  }
  const Scan scan = unused_.back();
  found_[scan] = 0;
  CUdeviceptr found = found_on_device_ + scan * sizeof *found_;
  void* arguments[] = {&shadow, &words.begin, &words.end, &found};
  const auto blocks =
      static_cast<unsigned>(std::min<size_t>(words.size() / kBytesOfThread / kThreads + 1, kMostBlocks));
  if (CUVET_DRIVER(cuLaunchKernel)(function_, blocks, 1U, 1U, kThreads, 1U, 1U, 0U, stream, +arguments,
                                   static_cast<void**>(nullptr)) != CUDA_SUCCESS ||
      CUVET_DRIVER(cuEventRecord)(events_[scan], stream) != CUDA_SUCCESS)
    return std::nullopt;
  unused_.pop_back();
  return scan;
}

Scanner::Result Scanner::finish(Scan scan) {
  const OutsideCapture outside;
  const CUresult status = CUVET_DRIVER(cuEventQuery)(events_[scan]);
  if (status == CUDA_ERROR_NOT_READY) return Result::kPending;
  if (status != CUDA_SUCCESS) return Result::kFailed;
  unused_.push_back(scan);
  return std::atomic_ref(found_[scan]).load() != 0 ? Result::kUnwritten : Result::kWritten;
}

}  // namespace cuvet::gpu::unwritten
