// A folder's name is not enough to make it a library's, since a user's own may be called `cute` or `cuda` too. The
// library is known by a file that it always has.
#include "report/owners.h"

#include <fnmatch.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <initializer_list>

#include "arch/toolkit.h"
#include "report/demangle.h"

namespace cuvet::report {
namespace {

using PathParts = std::initializer_list<std::string_view>;

struct LibraryRoot {
  std::string_view folder, landmark;
};

constexpr LibraryRoot kLibraryRoots[] = {{"/cute/", "layout_composed.hpp"},
                                         {"/cutlass/", "cutlass.h"},
                                         {"/cutlass/", "util/host_tensor.h"},
                                         {"/RAJA/", "RAJA.hpp"},
                                         {"/camp/", "camp.hpp"},
                                         {"/desul/", "atomics.hpp"},
                                         {"/Eigen/", "Core"},
                                         {"/Eigen/", "CXX11/Tensor"},
                                         {"/thrust/", "device_vector.h"},
                                         {"/cub/", "cub.cuh"},
                                         {"/cuda/", "std/version"},
                                         {"/experimental/", "__p0009_bits"},
                                         {"/pybind11/", "pybind11.h"},
                                         {"/nanobind/", "nanobind.h"},
                                         {"/core/src/", "Kokkos_Core.hpp"},
                                         {"/include/", "../conda-meta"},
                                         {"/include/", "../.spack"}};

bool begins_with_any(std::string_view path, PathParts parts) {
  return std::ranges::any_of(parts, [&](std::string_view part) { return path.starts_with(part); });
}

bool holds_any(std::string_view path, PathParts parts) {
  return std::ranges::any_of(parts, [&](std::string_view part) { return path.find(part) != path.npos; });
}

bool is_on_disk(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

bool lies_below(std::string_view path, const LibraryRoot& root) {
  for (size_t at = 0; (at = path.find(root.folder, at)) != path.npos; ++at)
    if (is_on_disk(std::string(path.substr(0, at + root.folder.size())).append(root.landmark))) return true;
  return false;
}

bool is_system_file(std::string_view path) {
  return begins_with_any(path, {"/usr/include/", "/usr/lib/", "<"}) ||
         holds_any(path, {"/include/c++/", "/tmpxft_", ".cudafe1.", "/include/cccl/", "include/cuvet/",
                          "/include/thrust/", "/include/cub/", "/include/cuda/std/", "/thrust/thrust/", "/cub/cub/",
                          std::string(arch::kToolkitTargetFolder) + "/include/"}) ||
         path.ends_with("/include/cuda_runtime.h") || lies_below(path, {"/include/", "cuda_runtime_api.h"});
}

// Kokkos installs its headers without a folder of their own.
bool is_kokkos_header(std::string_view path) {
  return path.ends_with(".hpp") &&
         begins_with_any(path.substr(path.rfind('/') + 1), {"Kokkos_", "KokkosExp_", "KokkosKernels_", "KokkosBlas",
                                                            "KokkosSparse_", "KokkosBatched_", "KokkosGraph_"});
}

bool is_template_library(std::string_view path) {
  if (is_kokkos_header(path) ||
      std::ranges::any_of(kLibraryRoots, [&](const LibraryRoot& root) { return lies_below(path, root); }))
    return true;
  // The program was built on another machine, so only the names are left.
  return holds_any(path, {"/include/cute/", "/include/cutlass/", "/include/RAJA/", "/include/camp/", "/include/desul/",
                          "/Eigen/src/", "/Eigen/CXX11/", "/Kokkos_", "/__p0009_bits/"}) &&
         !is_on_disk(std::string(path));
}

// The script that pip writes for a command, such as bin/pytest.
bool is_command_of_package(std::string_view path) {
  const std::string_view folder = path.substr(0, path.rfind('/') + 1);
  return folder.ends_with("/bin/") && path.find('.', folder.size()) == path.npos &&
         is_on_disk(std::string(folder) + "python3");
}

// Inductor names a file by a hash of its code, in a folder that has the hash's second and third letters.
bool is_inductors(std::string_view path) {
  constexpr size_t kNameLetters = 52;
  const std::string_view name = path.substr(path.rfind('/') + 1);
  return name.starts_with('c') && name.find('.') == kNameLetters &&
         path.substr(0, path.size() - name.size()).ends_with('/' + std::string(name.substr(1, 2)) + '/');
}

// CuPy puts its headers before the kernels that it writes, and not before those of a RawKernel or RawModule.
bool is_cupys(std::string_view path) {
  if (!path.ends_with(".cubin.cu")) return false;
  std::string start(256, '\0');
  std::ifstream(std::string(path)).read(start.data(), std::ssize(start));
  return start.find("#include <cupy/carray.cuh>\n#include <cupy/atomics.cuh>") != start.npos;
}

// The user's own part of such a file is traced back to its string, so the rest is the framework's.
bool is_frameworks_kernel(std::string_view path) { return is_cupys(path) || is_inductors(path); }

bool is_named_as_library(std::string_view path, LibraryPaths library_paths) {
  return std::ranges::any_of(library_paths, [&](const std::string& glob) {
    const std::string whole(path);
    return path_matches(glob, whole) || path_matches(glob + (glob.ends_with('/') ? "*" : "/*"), whole);
  });
}

}  // namespace

bool path_matches(const std::string& glob, const std::string& path) {
  const std::string anywhere = "*/" + glob.substr(glob.starts_with("./") ? 2 : 0);
  return !path.empty() &&
         (fnmatch(glob.c_str(), path.c_str(), 0) == 0 || fnmatch(anywhere.c_str(), ('/' + path).c_str(), 0) == 0);
}

bool is_in_python_installation(std::string_view path) {
  return holds_any(path,
                   {"/site-packages/", "/dist-packages/", "/lib/python3.", "/lib64/python3.", "/include/python3."});
}

std::string_view python_package_of(std::string_view path) {
  for (const std::string_view folder : {"/site-packages/", "/dist-packages/"})
    if (const size_t at = path.rfind(folder); at != path.npos) {
      path.remove_prefix(at + folder.size());
      return path.substr(0, path.find('/'));
    }
  return {};
}

bool is_written_by_framework(std::string_view path) {
  const bool is_extensions = path.ends_with("/cuda.cu") || path.ends_with("/main.cpp");
  return path.ends_with(".cubin.cu") || is_inductors(path) || holds_any(path, {"/frameworks/sources/"}) ||
         (is_extensions && holds_any(path, {"/torch-extensions/"}));
}

bool is_in_package(std::string_view path, LibraryPaths library_paths) {
  return begins_with_any(path, {"/usr/lib/", "/usr/lib64/", "/usr/local/include/", "/usr/local/lib/",
                                "/usr/local/lib64/", "/nix/store/", "/gnu/store/", "/opt/nvidia/"}) ||
         is_in_python_installation(path) ||
         holds_any(path, {"/.conan/data/", "/.conan2/p/", "/vcpkg_installed/", "/vcpkg/installed/", "/opt/spack/",
                          "/_deps/"}) ||
         is_named_as_library(path, library_paths);
}

Owner owner_of_file(std::string_view path, LibraryPaths library_paths) {
  if (is_system_file(path)) return Owner::kSystem;
  const bool is_librarys = is_in_package(path, library_paths) || is_template_library(path) ||
                           is_frameworks_kernel(path) || is_command_of_package(path);
  return is_librarys ? Owner::kLibrary : Owner::kUser;
}

Owner owner_of(const SourceLocation& frame, LibraryPaths library_paths) {
  // What `python -c` runs has no file. Nor have the functions that libraries make with `exec`.
  if (is_python_frame(frame) && (frame.file == "<stdin>" || (frame.file == "<string>" && frame.function == "<module>")))
    return Owner::kUser;
  // The source of an extension module is on disk if the user has built it.
  if (!is_python_frame(frame) && is_in_python_installation(frame.module) && !is_on_disk(frame.file))
    return Owner::kLibrary;
  const Owner by_code = frame.has_line()                         ? owner_of_file(frame.file, library_paths)
                        : is_in_template_library(frame.function) ? Owner::kLibrary
                                                                 : Owner::kUser;
  return by_code == Owner::kUser && is_named_as_library(frame.module, library_paths) ? Owner::kLibrary : by_code;
}

}  // namespace cuvet::report
