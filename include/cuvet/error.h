// The exceptions of the arrays library. Each names the line of the caller.
#pragma once

#include <cuda_runtime.h>

#include <stdexcept>
#include <string>

namespace cuvet {

// As a default argument, the place of the call.
class Where {
 public:
  __host__ __device__ static constexpr Where here(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
    return {{}, file, line};
  }
  const char* file;
  int line;

 private:
  struct Key {};  // so that an argument such as {0, 4} is never taken for a place
  __host__ __device__ constexpr Where(Key, const char* file, int line) : file(file), line(line) {}
};

class Error : public std::runtime_error {
 public:
  Error(const std::string& what, Where where)
      : std::runtime_error(std::string(where.file) + ":" + std::to_string(where.line) + ": " + what), where(where) {}
  Where where;
};

// Shapes that do not fit each other, an index outside a shape, or a size that overflows.
class ShapeError : public Error {
 public:
  using Error::Error;
};

class CudaError : public Error {
 public:
  CudaError(const std::string& doing, cudaError_t status, Where where)
      : Error(doing + " failed: " + cudaGetErrorString(status), where), status(status) {}
  cudaError_t status;
};

// Throws if a runtime call failed. The error is then handled, so cudaGetLastError does not return it again.
inline void check(cudaError_t status, const char* doing = "a CUDA call", Where where = Where::here()) {
  if (status == cudaSuccess) return;
  cudaGetLastError();
  throw CudaError(doing, status, where);
}

}  // namespace cuvet
