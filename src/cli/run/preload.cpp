// The order of LD_PRELOAD: a sanitizer's runtime, which insists on being first; the checker; on the CPU device the
// shims that stand in for NVIDIA's libraries; then whatever the user preloads.
#include "cli/run/preload.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "cli/binary.h"
#include "cli/installation.h"

namespace cuvet::cli {
namespace {

bool is_sanitizer_runtime(const std::string& library) {
  const std::string name = Path(library).filename();
  return name.starts_with("libasan.") || name.starts_with("libtsan.") || name.starts_with("libclang_rt.");
}

// Under another cuvet, that one's libraries are in the list already.
bool is_from_cuvet(const Path& library) {
  return library.filename() == "libcuvet.so" || library.parent_path().filename() == "shims";
}

Words cuvet_libraries(report::Device device) {
  const Path folder = library_folder();
  std::error_code error;
  if (!std::filesystem::exists(folder / "libcuvet.so", error))
    throw Failure{fmt::format("`{}` is missing", (folder / "libcuvet.so").string()),
                  "keep bin/cuvet and lib/cuvet together, or install cuvet again"};
  // Whoever can write to the folders above these could as well replace the launcher, and this check with it.
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder))
    refuse_if_open_to_all(entry.path(), installation_root());
  const Path alias = plain_alias(folder);
  Words libraries{alias / "libcuvet.so"};
  if (device == report::Device::kGpu) return libraries;
  for (const auto& shim : std::filesystem::directory_iterator(alias / "shims", error)) libraries.push_back(shim.path());
  std::sort(libraries.begin() + 1, libraries.end());
  return libraries;
}

// Under cuvet, code that is compiled at run time gets line information. A framework must neither keep that code in the
// user's cache nor take code without it from there.
void redirect_kernel_caches(Environment& environment, const report::Settings& settings) {
  constexpr std::pair<const char*, const char*> kCaches[] = {{"CUPY_CACHE_DIR", "cupy"},
                                                             {"NUMBA_CACHE_DIR", "numba"},
                                                             {"PYTORCH_KERNEL_CACHE_PATH", "pytorch"},
                                                             {"CUVET_TORCH_EXTENSIONS", "torch-extensions"},
                                                             {"WARP_CACHE_PATH", "warp"}};
  const Path root = settings.cache.empty() ? settings.channel : settings.cache;
  if (root.empty()) return;
  for (const auto& [variable, name] : kCaches) {
    const Path folder = root / "frameworks" / (settings.device == report::Device::kGpu ? "gpu" : "cpu") / name;
    std::error_code ignored;  // the framework says so itself if it needs the folder
    std::filesystem::create_directories(folder, ignored);
    environment.emplace_back(variable, folder);
  }
  environment.emplace_back("CUPY_CACHE_SAVE_CUDA_SOURCE", "1");  // for reports to quote
}

// NVTX and Kokkos each load one tool, and the user's choice stands.
void offer_checker_as_tool(Environment& environment, const Words& libraries) {
  const auto is_checker = [](const std::string& file) { return file.ends_with("/libcuvet.so"); };
  const auto checker = std::ranges::find_if(libraries, is_checker);
  for (const char* variable : {"NVTX_INJECTION64_PATH", "KOKKOS_TOOLS_LIBS"})
    if (const std::string chosen = environment_variable(variable);
        checker != libraries.end() && (chosen.empty() || is_checker(chosen)))
      environment.emplace_back(variable, *checker);
}

}  // namespace

Environment checked_environment(const Path& program, const report::Settings& settings) {
  Words libraries = cuvet_libraries(settings.device);
  for (const std::string& library : split(environment_variable("LD_PRELOAD"), ": "))
    if (!is_from_cuvet(library)) libraries.push_back(library);
  std::ranges::copy_if(inspect_binary(program).value_or(Binary{}).needed_libraries, std::back_inserter(libraries),
                       is_sanitizer_runtime);
  std::ranges::stable_partition(libraries, is_sanitizer_runtime);

  Environment environment = to_environment(settings);
  environment.emplace_back("LD_PRELOAD", join(libraries, ":"));
  redirect_kernel_caches(environment, settings);
  if (settings.checks != report::Checks::kNone) offer_checker_as_tool(environment, libraries);
  // A child may link ASan though the program does not, and the driver maps memory where ASan keeps a gap.
  environment.emplace_back("ASAN_OPTIONS",
                           "verify_asan_link_order=0:protect_shadow_gap=0:" + environment_variable("ASAN_OPTIONS"));
  return environment;
}

}  // namespace cuvet::cli
