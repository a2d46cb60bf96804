// What the checker knows of cuSPARSE's handles and descriptors.
#pragma once

#include <array>
#include <optional>

#include "check/calls/checker.h"
#include "intercept/libs/objects.h"
#include "sparse/request.h"

namespace cuvet::intercept {

// The call that put something into a descriptor.
struct SparseFill {
  const char* by = nullptr;
  host::Stack at;
};

// A buffer that a descriptor keeps between the steps of a routine.
struct KeptBuffer {
  const char* name = nullptr;
  void* data = nullptr;
  size_t size_bytes = 0;
  SparseFill fill;
  std::optional<uint64_t> writes;  // Revision::by_calls, as the last step has left it
};

struct SparseFacts {
  sparse::Object object;
  SparseFill structure, values;
  size_t queried_bytes = 0;  // the size that was last given for a solver's or a factorization's buffer
  std::array<KeptBuffer, 5> kept;
  bool has_failed = false;  // an analysis with it
};

Objects<SparseFacts>& sparse_objects(sparse::Kind kind);

// The back end's function of this row.
void* sparse_backend(const api::Function& function);

// Makes a call in which cuvet has found a flaw, and reports that if the library agrees.
cusparseStatus_t forward_flawed(check::Checker& checker, const sparse::Site& site, check::Call& call,
                                const sparse::Flaw& flaw);

}  // namespace cuvet::intercept
