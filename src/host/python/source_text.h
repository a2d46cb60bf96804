// What cuvet reads from the text of a Python program. It is slow: for reports only.
#pragma once

#include <string>
#include <string_view>

#include "report/finding.h"

namespace cuvet::host::python {

struct Call;

// The variable to which the user's line assigns what the call returns. Empty if there is none.
std::string assigned_name(const Call* call);

// A file that may have the source of a kernel in a string. Those of all captured frames are added.
void add_source_file(std::string_view path);

// If `place` is in a file that a framework has written from a string, moves it to that string in the user's Python.
void trace_to_string(report::SourceLocation& place);

// The text of the line, without its indentation. Empty if it cannot be read.
std::string line_text(const report::SourceLocation& place);

}  // namespace cuvet::host::python
