#include "check/kernels/python_access.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "check/explain/python/help.h"
#include "check/explain/python/tensor_wording.h"
#include "host/python/source_text.h"
#include "report/owners.h"

namespace cuvet::check {
namespace {

using host::python::TensorShape;

bool counts_in_elements(const BadAccess& access, const TensorShape* shape) {
  return shape && (access.kind == report::Kind::kKernelOutOfBounds || access.kind == report::Kind::kUseAfterFree) &&
         access.offset_bytes % static_cast<int64_t>(shape->element_bytes) == 0;
}

std::string element_label(const BadAccess& access, const TensorShape& shape, std::string_view verb) {
  const std::string index = element_index_words(shape, access.offset_bytes / static_cast<int64_t>(shape.element_bytes));
  const size_t count = access.violation->size_bytes / shape.element_bytes;
  return fmt::format("{} {} {} of {}", verb, count > 1 ? fmt::format("{} elements from element", count) : "element",
                     index, index.starts_with('[') ? extents_words(shape) : std::to_string(element_count(shape)));
}

// Inductor has a launcher of its own for Triton's kernels.
bool is_in_triton(const report::Finding& finding) {
  const auto launcher = std::ranges::find_if(finding.stack, report::is_python_frame);
  if (launcher == finding.stack.end()) return false;
  const std::string_view package = report::python_package_of(launcher->file);
  return package == "triton" || (package == "torch" && launcher->file.find("/_inductor/runtime/") != std::string::npos);
}

std::string help_in_triton(const report::Finding& finding, const PythonTensor& tensor, std::string_view verb) {
  const std::string subject = tensor.name.empty() ? "the tensor" : fmt::format("`{}`", tensor.name);
  if (host::python::line_text(finding.location).find("mask") != std::string::npos)
    return fmt::format(
        "its `mask=` lets an offset outside {} through: compare each dimension's offsets with that tensor's own size, "
        "with `<`, and check the strides",
        subject);
  return fmt::format(
      "every lane of a block takes part unless it is masked: give this {} a `mask=` that turns off the offsets "
      "outside {}, as in `mask=offsets < count`{}",
      verb == "reads"    ? "load"
      : verb == "writes" ? "store"
                         : "access",
      subject, verb == "reads" ? ", and an `other=` for their value" : "");
}

void explain_host_tensor(report::Finding& finding, const BadAccess& access) {
  const uintptr_t root = access.violation->root != 0 ? access.violation->root : access.violation->address;
  const std::optional<host::python::Holder> holder = host::python::find_tensor(root, 0);
  if (holder)
    finding.notes.push_back({fmt::format("that memory is `{}`, {} on the CPU", holder->name,
                                         holder->shape ? tensor_words(*holder->shape) : "which is")});
  // PyTorch's allocator for the CPU is in libc10.so.
  const uintptr_t allocated_at = host::find_object(root).allocated_at;
  const bool is_torchs =
      holder ? holder->package == "torch"
             : allocated_at != 0 && host::Stack::of({&allocated_at, 1}).call_site().module.ends_with("/libc10.so");
  const Framework framework = framework_of(finding);
  if (is_torchs)
    finding.help =
        "move the tensor to the GPU with `.cuda()`, or make it there with `device=\"cuda\"`; an extension can refuse "
        "others with `TORCH_CHECK(tensor.is_cuda())`";
  else if (framework == Framework::kCuPy)
    finding.help = "copy the array to the GPU with `cupy.asarray`, and pass that";
  else if (framework == Framework::kNumba)
    finding.help = "copy the array to the GPU with `cuda.to_device`, and pass that";
}

}  // namespace

std::string tensor_access_words(const BadAccess& access, const AddressDescription& description) {
  if (!counts_in_elements(access, description.tensor)) return {};
  const bool is_freed = access.kind == report::Kind::kUseAfterFree;
  const bool straddles = !is_freed && description.relation == AddressDescription::Relation::kInside;
  if (straddles && access.offset_bytes + access.violation->size_bytes <= access.size_bytes) return {};
  std::string place = straddles ? "across the end of" : place_in_tensor_words(*description.tensor, access.offset_bytes);
  if (place.starts_with("at ")) place.erase(0, 3);
  return fmt::format("{} {}{}{}", place, description.name.empty() ? "" : description.subject + ", ",
                     tensor_words(*description.tensor), is_freed ? ", which has been freed" : "");
}

void explain_in_python(report::Finding& finding, const KernelLaunch& launch, const BadAccess& access,
                       std::string_view verb) {
  if (!launch.stack.python_call()) return;
  if (access.object == BadAccess::Object::kHostMemory) return explain_host_tensor(finding, access);
  if (!access.allocation) return;
  const PythonTensor tensor = python_tensor_in(*access.allocation);
  if (counts_in_elements(access, tensor.shape)) finding.label = element_label(access, *tensor.shape, verb);
  const bool is_users_kernel = finding.location.module.empty();
  if (access.kind == report::Kind::kUseAfterFree && is_made_by_python(*access.allocation))
    finding.help =
        "a pointer keeps nothing alive: hold the tensor or array itself, not its address, for as long as kernels use "
        "it";
  else if (access.kind == report::Kind::kKernelOutOfBounds && !is_users_kernel)
    finding.help = "the kernel is a library's: check the indices, shapes and strides that it is given";
  else if (access.kind == report::Kind::kKernelOutOfBounds && is_in_triton(finding))
    finding.help = help_in_triton(finding, tensor, verb);
}

}  // namespace cuvet::check
