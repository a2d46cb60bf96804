// CUDA tells an importing process only a size with the red zone and its own rounding. So the exporting process leaves
// the exact one in the run's folder, under a hash of the handle.
#pragma once

#include <cstddef>
#include <optional>

namespace cuvet::intercept {

// `handle` is a cudaIpcMemHandle_t or a CUipcMemHandle.
void publish_shared_size(const void* handle, size_t size_bytes);
std::optional<size_t> find_shared_size(const void* handle);

}  // namespace cuvet::intercept
