// From instructions and symbols to the names and lines of the source.
#pragma once

#include <cstdint>
#include <string>

#include "report/finding.h"

namespace cuvet::host {

// The frames that one instruction stands for, innermost first: more than one where calls were inlined.
const report::Stack& frames_at(std::uintptr_t pc);

// Demangled, without return type and parameters.
std::string function_name(const char* symbol);
// Demangled, without the enclosing function and what compilers append.
std::string variable_name(const char* symbol);

}  // namespace cuvet::host
