// The path through the checker of the parts that a pool hands out and takes back.
//
// A part is not ordered by a stream. Work that is still running may use one that has been freed, and the ordering model
// compares it with the work that uses the same addresses next.
#pragma once

#include <string_view>

#include "check/calls/checker.h"

namespace cuvet::check {

struct PartRequest {
  const char* name = "";       // of the pool's function
  const void* pool = nullptr;  // any address that tells it from other pools
  Address address = 0;
  const char* framework = nullptr;  // as in Allocation. Its frees are taken on trust
  bool may_serve_graphs = true;     // a capture that is under way may take memory from this pool
};

// The parent is the innermost live allocation that holds the whole range and is not from the same pool. Returns null,
// and records nothing, if there is none. A `heap` is a part that may be accessed only through parts of its own.
AllocationRef allocate_part(Checker& checker, const PartRequest& request, size_t size_bytes, bool is_heap = false);
// Returns false if that is a mistake, which has been reported.
bool free_part(Checker& checker, const PartRequest& request);
// Gives the part at the address another size, and keeps its name. What it held counts as written.
void resize_part(Checker& checker, const PartRequest& request, size_t size_bytes);
// Frees every part of the pool.
void free_parts(Checker& checker, const PartRequest& request);
// The same, but their memory is the parent's again, and may be used as such.
void dissolve_pool(Checker& checker, const void* pool);

// The pool's part that holds the address, live or freed; or null.
AllocationRef find_part(const State& state, const void* pool, Address address);

// A copy that is never freed. Equal texts give the same.
const char* keep_label(std::string_view label);
// Counts the bytes as written, in whichever allocations they lie, and in the parts that will be made of them.
void mark_written(State& state, Span addresses);

}  // namespace cuvet::check
