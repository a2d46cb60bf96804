// Stamps out the exported functions of cuSPARSE. Each needs a kChecked row in api/functions.def.
#pragma once

#include "api/rows.h"
#include "sparse/request.h"

#define CUVET_SPARSE_LIST(...) __VA_ARGS__

// What follows the arguments goes to `enter`.
#define CUVET_SPARSE(name, parameters, arguments, ...)                                                    \
  CUVET_SPARSE_EXPORT cusparseStatus_t name parameters {                                                  \
    using namespace ::cuvet::sparse;                                                                      \
    const auto forward = [&](void* real) { return reinterpret_cast<decltype(&::name)>(real) arguments; }; \
    return enter({CUVET_ROW(name), __builtin_return_address(0), forward}, __VA_ARGS__);                   \
  }

// An argument for `enter`: `name` gives the size of the buffer, if these arguments are followed by a size_t*.
#define CUVET_SIZE_QUERY(name, arguments)                                                  \
  SizeQuery {                                                                              \
    CUVET_ROW(name), [&](void* real, size_t* size) {                                       \
      return reinterpret_cast<decltype(&::name)>(real)(CUVET_SPARSE_LIST arguments, size); \
    }                                                                                      \
  }

namespace cuvet::sparse {

inline Array array_of(const char* name, const void* data, cudaDataType type = CUDA_R_32I) {
  return {name, const_cast<void*>(data), type};
}

}  // namespace cuvet::sparse
