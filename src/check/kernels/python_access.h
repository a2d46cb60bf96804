// A kernel's bad access in a Python program: the tensor and its element, and help in the kernel's own language.
#pragma once

#include <string>
#include <string_view>

#include "check/explain/describe.h"
#include "check/kernels/access.h"

namespace cuvet::check {

// "just past the end of `scaled`, a float32 tensor of shape (1024,)". Empty where elements do not describe it.
std::string tensor_access_words(const BadAccess& access, const AddressDescription& description);

// For a finding that has been located. `verb` is "reads" or the like.
void explain_in_python(report::Finding& finding, const KernelLaunch& launch, const BadAccess& access,
                       std::string_view verb);

}  // namespace cuvet::check
