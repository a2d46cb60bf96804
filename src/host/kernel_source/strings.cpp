#include "host/kernel_source/strings.h"

#include <unistd.h>

#include <cstdlib>
#include <deque>
#include <filesystem>
#include <fstream>
#include <functional>
#include <string>

#include "host/process.h"
#include "report/settings.h"

namespace cuvet::host {
namespace {

constexpr size_t kMostKeptSourceBytes = 32 << 20;

struct KernelSource {
  std::string name, text;
  std::string file;  // once it has been written
};

// The newest comes first.
std::deque<KernelSource>& kernel_sources() {
  static auto& sources = *new std::deque<KernelSource>;
  return sources;
}

// Empty if it cannot be written.
std::string write_source(const KernelSource& source) {
  const report::Settings& settings = report::settings();
  const std::filesystem::path root = settings.cache.empty() ? settings.channel : settings.cache,
                              folder =
                                  root / "frameworks/sources" / std::to_string(std::hash<std::string>()(source.text)),
                              file = folder / source.name, draft = folder / std::to_string(getpid());
  std::error_code error;
  if (root.empty()) return {};
  std::filesystem::create_directories(folder, error);
  if (!(std::ofstream(draft) << source.text << std::flush)) return {};
  std::filesystem::rename(draft, file, error);
  return error ? "" : file.string();
}

}  // namespace

void remember_kernel_source(std::string_view name, std::string_view text) {
  static constinit size_t kept_bytes = 0;
  const ProcessLock lock;
  std::deque<KernelSource>& sources = kernel_sources();
  sources.push_front({std::filesystem::path(name).filename(), std::string(text)});
  for (kept_bytes += text.size(); kept_bytes > kMostKeptSourceBytes; sources.pop_back())
    kept_bytes -= sources.back().text.size();
}

std::string file_of_kernel_source(const std::string& path, std::string_view function) {
  const std::filesystem::path name = std::filesystem::path(path).filename();
  std::error_code ignored;
  // CuPy compiles in a temporary folder, and at the launcher's request keeps the source in its cache.
  const char* const cupys = path.ends_with(".cubin.cu") ? std::getenv("CUPY_CACHE_DIR") : nullptr;
  if (cupys && std::filesystem::exists(cupys / name, ignored)) return cupys / name;
  function = function.substr(0, function.find('<'));
  function = function.substr(function.rfind(':') + 1);
  const ProcessLock lock;
  for (KernelSource& source : kernel_sources()) {
    if (source.name != name || source.text.find(function) == std::string::npos) continue;
    if (source.file.empty() && !std::filesystem::exists(path, ignored)) source.file = write_source(source);
    return source.file.empty() ? path : source.file;
  }
  return path;
}

}  // namespace cuvet::host
