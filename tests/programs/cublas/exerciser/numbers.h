// Test data of any element type, on the host and on the device.
#pragma once

#include <cuda_runtime_api.h>

#include <string>
#include <vector>

#include "blas/types.h"

namespace cuvet::exerciser {

using Bytes = std::vector<char>;

// A complex number counts as its two parts.
size_t part_count(const Bytes& bytes, cudaDataType type);
double load_part(const Bytes& bytes, cudaDataType type, size_t index);
void store_part(Bytes& bytes, cudaDataType type, size_t index, double value);
// Multiples of 1/8 with magnitudes from 1/2 to 4, or small integers.
Bytes make_numbers(cudaDataType type, size_t count, unsigned seed);
// A weighted sum of what has changed.
double digest(const Bytes& before, const Bytes& after, cudaDataType type);
// "status" or "status/digest"
std::string outcome(int status, double digest);

// A copy of some bytes in a block of exactly their size.
class DeviceCopy {
 public:
  explicit DeviceCopy(const Bytes& bytes);
  DeviceCopy(const DeviceCopy&) = delete;
  ~DeviceCopy() { cudaFree(data_); }
  char* data() const { return static_cast<char*>(data_); }
  Bytes download() const;

 private:
  void* data_ = nullptr;
  size_t size_bytes_;
};

}  // namespace cuvet::exerciser
