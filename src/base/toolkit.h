// Finds the files of a CUDA toolkit where the shell and the dynamic loader do not.
//
// The places are, in order: CUDA_HOME, CUDA_PATH, CONDA_PREFIX and VIRTUAL_ENV; the toolkit of each nvcc in PATH;
// /usr/local/cuda and its versions; and the toolkit that cuvet was built with. What is found gets run, so a file is
// passed over if anybody may write to it or to its folder.
#pragma once

#include <filesystem>
#include <optional>
#include <string_view>
#include <vector>

namespace cuvet::base {

// The copies of a library, best first. `beside` is a library of the same toolkit, if one is known. Python's wheels
// count too.
std::vector<std::filesystem::path> find_toolkit_libraries(std::string_view soname, const char* beside = nullptr);

struct Toolkit {
  std::filesystem::path nvcc;
  std::filesystem::path libraries;  // empty if they are where the linker looks anyway, as a distribution's are
};

// Here PATH comes first, as it does in the shell. `prefix` is the folder that cuvet is installed in.
std::optional<Toolkit> find_toolkit(const std::filesystem::path& prefix);

}  // namespace cuvet::base
