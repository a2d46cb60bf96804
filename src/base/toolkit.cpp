// Lists the places where a toolkit may be, and what is safe to take from them.
#include "base/toolkit.h"

#include <glob.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <ranges>
#include <string>
#include <system_error>

#include "arch/toolkit.h"

namespace cuvet::base {
namespace {

using Path = std::filesystem::path;

std::array<Path, 3> library_folders(const Path& root) {
  return {root / "lib64", root / "lib", root / arch::kToolkitTargetFolder / "lib"};
}

// Empty if there is no such file.
Path resolved(const Path& path) {
  std::error_code absent;
  return std::filesystem::canonical(path, absent);
}

bool is_safe_to_use(const Path& file) {
  struct stat status{};
  for (const Path& path : {file, file.parent_path(), resolved(file).parent_path()})
    if (stat(path.c_str(), &status) != 0 || status.st_mode & S_IWOTH) return false;
  return true;
}

bool is_usable_nvcc(const Path& nvcc) { return access(nvcc.c_str(), X_OK) == 0 && is_safe_to_use(nvcc); }

Path root_of_nvcc(const Path& nvcc) { return resolved(nvcc).parent_path().parent_path(); }

std::vector<Path> nvccs_in_path() {
  const char* path = std::getenv("PATH");
  std::vector<Path> found;
  for (const auto entry : std::views::split(std::string_view(path ? path : "/usr/bin:/bin"), ':'))
    if (const Path nvcc = Path(std::string(entry.begin(), entry.end())) / "nvcc"; is_usable_nvcc(nvcc))
      found.push_back(nvcc);
  return found;
}

// `pattern` is looked for below `root`, whose own characters have no special meaning.
void add_matches(std::vector<Path>& folders, const Path& root, const char* pattern) {
  std::string escaped;
  for (const char character : root.native()) escaped += character == '/' ? "/" : std::string{'\\', character};
  glob_t found{};
  if (glob((escaped + '/' + pattern).c_str(), GLOB_ONLYDIR, nullptr, &found) != 0) return;
  folders.insert(folders.end(), found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
}

std::vector<Path> toolkit_roots(const Path& prefix = {}) {
  std::vector<Path> roots;
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX", "VIRTUAL_ENV"})
    if (const char* root = std::getenv(variable); root && *root == '/') roots.emplace_back(root);
  for (const Path& nvcc : nvccs_in_path()) roots.push_back(root_of_nvcc(nvcc));
  if (!prefix.empty()) roots.push_back(prefix / "cuda");
  // NVIDIA's wheels: beside cuvet's own, wherever pip put that, or in the active environment.
  const char* const environment = std::getenv("VIRTUAL_ENV");
  for (const Path& root : {prefix, Path(environment ? environment : "")})
    for (const char* pattern : {"lib*/python3*/*-packages/nvidia/cu13", "nvidia/cu13"})
      if (root.is_absolute()) add_matches(roots, root, pattern);
  add_matches(roots, "/usr/local", "cuda*");
  // On another machine, anybody may have made a folder of that name.
  if (struct stat status{};
      stat(CUVET_BUILD_TOOLKIT, &status) == 0 && (status.st_uid == 0 || status.st_uid == geteuid()))
    roots.emplace_back(CUVET_BUILD_TOOLKIT);
  return roots;
}

Toolkit toolkit_of(const Path& nvcc) {
  const Path root = root_of_nvcc(nvcc);
  for (const Path& folder : library_folders(root))
    if (is_safe_to_use(folder / "libcudart.so") || is_safe_to_use(folder / "libcudart.so.13")) return {nvcc, folder};
  return {nvcc, {}};
}

}  // namespace

std::vector<Path> find_toolkit_libraries(std::string_view soname, const char* beside) {
  std::vector<Path> folders;
  if (beside) folders.push_back(resolved(beside).parent_path());
  for (const Path& root : toolkit_roots()) {
    for (const Path& folder : library_folders(root)) folders.push_back(folder);
    folders.push_back(root / "compute-sanitizer");
    add_matches(folders, root, "lib/python3*/site-packages/nvidia/*/lib");
  }
  std::vector<Path> files;
  for (const Path& folder : folders)
    if (is_safe_to_use(folder / soname)) files.push_back(folder / soname);
  return files;
}

std::optional<Toolkit> find_toolkit(const Path& prefix) {
  if (const std::vector<Path> in_path = nvccs_in_path(); !in_path.empty()) return toolkit_of(in_path.front());
  for (const Path& root : toolkit_roots(prefix))
    if (const Path nvcc = root / "bin/nvcc"; is_usable_nvcc(nvcc)) return toolkit_of(nvcc);
  return std::nullopt;
}

}  // namespace cuvet::base
