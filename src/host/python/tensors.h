// What is known of a Python program's tensors and arrays: their shapes, types and names.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace cuvet::host::python {

// Shapes are interned and never freed.
struct TensorShape {
  std::string noun;  // "tensor" or "array"
  std::string type;  // "float32"
  size_t element_bytes = 1;
  std::vector<int64_t> extents;
  bool is_row_major = true;
};

// While it lives, an allocation of this size on this thread is for this tensor. Empty strides are row-major.
class NewTensor {
 public:
  struct Layout {
    std::string_view type;
    size_t element_bytes = 0;  // 0 if the type is unknown
    std::span<const int64_t> extents, strides;
    bool has_other_order = false;
  };

  explicit NewTensor(const Layout& layout);
  ~NewTensor();
  NewTensor(const NewTensor&) = delete;
  NewTensor& operator=(const NewTensor&) = delete;

 private:
  const Layout* outer_;
};

// Null unless a NewTensor of that size lives on this thread.
const TensorShape* shape_of_new_tensor(size_t size_bytes);

struct Holder {
  std::string name;     // "scaled", "model.head.weight"
  std::string package;  // of its class: "torch", "cupy", "numpy", ...
  const TensorShape* shape = nullptr;
};

// `search` writes what it has found into `answer`, as tensors.py describes. It takes the GIL.
using TensorSearch = void(uintptr_t address, size_t size_bytes, const char* likely_name, char* answer, size_t room);
void set_tensor_search(TensorSearch* search);

// The variable of the program's whose tensor starts at `address` and has this size, or any size if that is 0. It is
// slow, and gives up if the interpreter is not free to answer: for reports only.
std::optional<Holder> find_tensor(uintptr_t address, size_t size_bytes, const std::string& likely_name = {});

}  // namespace cuvet::host::python
