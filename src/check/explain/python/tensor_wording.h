// The words for a Python program's tensors and arrays, in which places count elements. For reports only.
#pragma once

#include <cstdint>
#include <string>

#include "check/state/allocation.h"
#include "host/python/tensors.h"

namespace cuvet::check {

struct PythonTensor {
  std::string name;                                  // empty if no variable is known
  const host::python::TensorShape* shape = nullptr;  // may be unknown too
};

// Whether a Python package has made it for the program, which therefore has no pointer of its own to free.
bool is_made_by_python(const Allocation& allocation);
PythonTensor python_tensor_in(const Allocation& allocation);

int64_t element_count(const host::python::TensorShape& shape);
// "(64, 32)"
std::string extents_words(const host::python::TensorShape& shape);
// "a float32 tensor of shape (64, 32)"
std::string tensor_words(const host::python::TensorShape& shape);
// "1024", or "[64, 0]" where the tensor has rows. It may lie outside.
std::string element_index_words(const host::python::TensorShape& shape, int64_t element);
// "at element 3 of", "2 elements past the end of", to be followed by the tensor. Empty between two elements.
std::string place_in_tensor_words(const host::python::TensorShape& shape, int64_t offset_bytes);

}  // namespace cuvet::check
