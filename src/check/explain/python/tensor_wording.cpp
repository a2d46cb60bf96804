#include "check/explain/python/tensor_wording.h"

#include <fmt/core.h>

#include <functional>
#include <map>
#include <numeric>
#include <optional>
#include <string_view>
#include <utility>

#include "host/process.h"
#include "host/python/source_text.h"
#include "report/owners.h"

namespace cuvet::check {
namespace {

using host::python::TensorShape;

// Where cuvet does not see into PyTorch's pool, the line that has made a segment names only its first tensor.
bool may_be_unseen_segment(const Allocation& allocation) {
  if (allocation.tensor || allocation.parent || allocation.stream_ordered) return false;
  const report::Stack frames = allocation.origin.stack.frames();
  return !frames.empty() && frames[0].module.ends_with("/libc10_cuda.so");
}

// The source line names even a tensor that has been freed. The interpreter knows more, but only of live ones.
PythonTensor look_for_tensor(const Allocation& allocation) {
  const host::Stack& stack = allocation.origin.stack;
  PythonTensor tensor{.shape = allocation.tensor};
  if (report::is_python_frame(stack.location()) && !may_be_unseen_segment(allocation))
    tensor.name = host::python::assigned_name(stack.python_call());
  if (!allocation.live()) return tensor;
  // The caches of pinned memory round their blocks up.
  const size_t size_bytes = allocation.memory == Memory::kPinned ? 0 : allocation.size_bytes;
  const std::optional<host::python::Holder> holder =
      host::python::find_tensor(allocation.base, size_bytes, tensor.name);
  if (!holder || !allocation.live()) return tensor;
  const bool fills_it =
      holder->shape && element_count(*holder->shape) * holder->shape->element_bytes == allocation.size_bytes;
  return {holder->name, fills_it ? holder->shape : nullptr};
}

std::string elements_words(int64_t count) { return fmt::format("{} element{}", count, count == 1 ? "" : "s"); }

}  // namespace

bool is_made_by_python(const Allocation& allocation) {
  const host::Stack& stack = allocation.origin.stack;
  if (allocation.has_parts || allocation.label || allocation.symbol_name) return false;
  return allocation.tensor || allocation.framework ||
         (allocation.memory != Memory::kMapped && stack.python_call() && stack.is_from_python_package());
}

// The answer is kept, so that all findings agree.
PythonTensor python_tensor_in(const Allocation& allocation) {
  if (!is_made_by_python(allocation)) return {};
  static auto& known = *new std::map<std::pair<Sequence, Address>, PythonTensor>;
  const std::pair key(allocation.allocated, allocation.base);
  if (const host::ProcessLock lock; known.contains(key)) return known[key];
  PythonTensor tensor = look_for_tensor(allocation);
  const host::ProcessLock lock;
  return known.try_emplace(key, std::move(tensor)).first->second;
}

int64_t element_count(const TensorShape& shape) {
  return std::accumulate(shape.extents.begin(), shape.extents.end(), int64_t{1}, std::multiplies());
}

std::string extents_words(const TensorShape& shape) {
  std::string list;
  for (const int64_t extent : shape.extents) list += fmt::format("{}{}", list.empty() ? "" : ", ", extent);
  return fmt::format("({}{})", list, shape.extents.size() == 1 ? "," : "");
}

std::string tensor_words(const TensorShape& shape) {
  return fmt::format("{} {} {} of shape {}", shape.type.starts_with('i') ? "an" : "a", shape.type, shape.noun,
                     extents_words(shape));
}

std::string element_index_words(const TensorShape& shape, int64_t element) {
  if (shape.extents.size() < 2 || !shape.is_row_major || element_count(shape) == 0) return std::to_string(element);
  std::string inner;
  for (size_t axis = shape.extents.size() - 1; axis > 0; --axis) {
    const int64_t extent = shape.extents[axis], index = (element % extent + extent) % extent;
    inner.insert(0, fmt::format(", {}", index));
    element = (element - index) / extent;
  }
  return fmt::format("[{}{}]", element, inner);
}

std::string place_in_tensor_words(const TensorShape& shape, int64_t offset_bytes) {
  const auto element_bytes = static_cast<int64_t>(shape.element_bytes);
  if (offset_bytes % element_bytes != 0) return {};
  const int64_t element = offset_bytes / element_bytes, count = element_count(shape);
  if (element < 0) return fmt::format("{} before the start of", elements_words(-element));
  if (element < count) return fmt::format("at element {} of", element_index_words(shape, element));
  return element == count ? "just past the end of" : fmt::format("{} past the end of", elements_words(element - count));
}

}  // namespace cuvet::check
