// Makes the compilers that a program runs in its own process keep their PTX and its source lines.
//
// NVRTC and nvJitLink get the option -lineinfo, which leaves the code as it is and puts the PTX inside the cubin. It
// then travels with the cubin, through caches too, to wherever that is loaded. The source that NVRTC is given is kept
// for reports to quote.
#pragma once

#include <cstdint>
#include <span>

#include "intercept/loader/elf_file.h"

namespace cuvet::intercept {

// For each module that has just been loaded, with what ElfFile::cuda_functions() found in it. Returns whether the
// module has been changed.
bool wrap_compilers(const ElfFile& file, std::span<const ElfFile::Function> functions, uintptr_t bias);

}  // namespace cuvet::intercept
