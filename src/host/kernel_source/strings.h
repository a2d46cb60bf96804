// The source of kernels that the program compiles from strings, kept so that a report can quote it.
#pragma once

#include <string>
#include <string_view>

namespace cuvet::host {

// `name` is the file's name that the compiler was given.
void remember_kernel_source(std::string_view name, std::string_view text);

// A file that has the source which the compiler called `path`: that itself if it exists or its source is unknown.
// `function` is one that the source defines, since many sources may have one name. For reports only.
std::string file_of_kernel_source(const std::string& path, std::string_view function);

}  // namespace cuvet::host
