// Gets cuvet's Python package, src/python/cuvet, into the program's interpreter.
#pragma once

#include <string_view>

namespace cuvet::intercept {

// For each module that has just been loaded, under the survey's lock. The name of the program itself is empty.
void look_for_python_in(std::string_view module_path);

}  // namespace cuvet::intercept
