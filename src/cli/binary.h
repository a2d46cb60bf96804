// What a program's file says about it, before it runs.
#pragma once

#include <optional>
#include <string>

#include "cli/files.h"
#include "cli/text.h"

namespace cuvet::cli {

struct Binary {
  bool is_dynamic = false;  // only then can anything be preloaded
  bool has_symbols = false;
  bool has_debug_information = false;
  bool has_device_code = false;
  Words needed_libraries;

  bool needs(std::string_view prefix) const;
};

// None for a file that is not ELF, such as a script.
std::optional<Binary> inspect_binary(const Path& path);

// The contents of its sections of device code, each a run of fatbins.
Words read_device_code(const Path& path);

}  // namespace cuvet::cli
