// Finds the pools that a program uses, and either follows or lists each.
#pragma once

#include <cstdint>
#include <string_view>

#include "check/operands/footprint.h"
#include "check/state/allocations.h"
#include "intercept/loader/elf_file.h"

namespace cuvet::intercept {

// A module whose constructors have not run yet.
struct LoadedModule {
  const ElfFile& file;
  std::string_view name;
  uintptr_t bias = 0;
  check::Span addresses;
};

void look_for_pools(const LoadedModule& module);
// For a checked call that takes device memory from CUDA.
void note_segment_request();
// After that call. Whether a pool made it, and announces its parts, is known only when the process ends.
void note_possible_segment(const check::Allocations& allocations, check::Address base);
void list_unannotated_pools();

// Whether the calling thread's stack passes through these addresses.
bool is_called_from(check::Span addresses);

void connect_annotations(const LoadedModule& module);
void meet_pytorch(const LoadedModule& module);
void follow_pytorch_if_it_calls();
// That pool answers a failed allocation by emptying its cache and trying again, and then by an exception.
bool is_called_by_pytorchs_pool();

}  // namespace cuvet::intercept
