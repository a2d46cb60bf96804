// Tells the user's own code from that of libraries. It decides where a finding stands and which frames are shown.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "report/finding.h"

namespace cuvet::report {

// Ordered by distance from the user.
enum class Owner : uint8_t {
  kUser,
  kLibrary,  // an installed package, a well-known template library, or what --library-path names
  kSystem,   // the compiler's and the toolkit's headers, Thrust and CUB among them, and generated code
};

using LibraryPaths = std::span<const std::string>;

// These look at the disk, so they are for reports only.
Owner owner_of_file(std::string_view path, LibraryPaths library_paths);
// By its file if it has a line, and else by its function's namespace.
Owner owner_of(const SourceLocation& frame, LibraryPaths library_paths);

// Whether a file lies in a package that a package manager installed, or in one of `library_paths`.
bool is_in_package(std::string_view path, LibraryPaths library_paths);

// A Python frame's module is its source file.
inline bool is_python_frame(const SourceLocation& frame) { return frame.has_line() && frame.module == frame.file; }
// Whether a file belongs to Python's standard library or to an installed Python package.
bool is_in_python_installation(std::string_view path);
// The installed Python package that a file belongs to, such as "torch"; empty if there is none.
std::string_view python_package_of(std::string_view path);
// Whether this source file was written from a string: by CuPy, by PyTorch, or by cuvet for what NVRTC was given.
bool is_written_by_framework(std::string_view path);

// Why a kernel of an installed package is unchecked. The summary folds such entries into one line.
inline constexpr std::string_view kMachineCodeOfPackage =
    "an installed package brings only machine code, which --machine-code checks";

// Whether a glob matches the whole path, or its end from any folder on.
bool path_matches(const std::string& glob, const std::string& path);

}  // namespace cuvet::report
