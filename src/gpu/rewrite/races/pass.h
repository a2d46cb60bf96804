// The passes that look for races and divergent barriers.
#pragma once

#include "gpu/rewrite/code_writer.h"

namespace cuvet::gpu::races {

// masks.cpp: tests the member masks of warp primitives.
void check_member_masks(CodeWriter& writer);

// These three do nothing unless RewriteOptions::races is given. They run before the passes, as one, and before linking.
void reserve_data(InstrumentedModule& module);
void record_accesses(CodeWriter& writer);
void add_constants(const InstrumentedModule& instrumented, ptx::Module& module);

// These helpers are large and seldom called, so they should save registers themselves and not make the kernel spill.
inline bool needs_standard_call(std::string_view helper) {
  return helper == "cuvet_race_access" || helper == "cuvet_race_meet";
}

// Keeps the cells on the chip out of the sizes of shared memory that the linked module's code reads.
void hide_added_shared_memory(const InstrumentedKernel& instrumented, ptx::Module& linked);

}  // namespace cuvet::gpu::races
