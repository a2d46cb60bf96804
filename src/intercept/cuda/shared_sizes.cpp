#include "intercept/cuda/shared_sizes.h"

#include <cuda.h>
#include <fmt/core.h>

#include <fstream>
#include <functional>
#include <string>
#include <string_view>

#include "report/settings.h"

namespace cuvet::intercept {
namespace {

std::string file_of_shared_size(const void* handle) {
  const size_t hash = std::hash<std::string_view>()({static_cast<const char*>(handle), CU_IPC_HANDLE_SIZE});
  return fmt::format("{}/{:016x}.ipc", report::settings().channel_folder(), hash);
}

}  // namespace

// The newline tells a reader that the number is whole.
void publish_shared_size(const void* handle, size_t size_bytes) {
  if (!report::settings().channel.empty() && find_shared_size(handle) != size_bytes)
    std::ofstream(file_of_shared_size(handle)) << std::to_string(size_bytes) + '\n';
}

std::optional<size_t> find_shared_size(const void* handle) {
  if (report::settings().channel.empty()) return std::nullopt;
  std::ifstream file(file_of_shared_size(handle));
  size_t size_bytes = 0;
  return file >> size_bytes && file.get() == '\n' ? std::optional(size_bytes) : std::nullopt;
}

}  // namespace cuvet::intercept
