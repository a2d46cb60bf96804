#include "host/python/interpreter.h"

#include <atomic>
#include <charconv>
#include <string_view>

namespace cuvet::host::python {
namespace {

constinit std::atomic<int> minor_version = 0;
constinit int (*is_initialized)() = nullptr;  // set before minor_version

}  // namespace

void look_for_interpreter() {
  if (version() != 0) return;
  const auto version_text = function<const char*()>("Py_GetVersion");
  is_initialized = version_text ? function<int()>("Py_IsInitialized") : nullptr;
  if (!is_initialized) return;
  const std::string_view text = version_text();
  int minor = 0;
  if (text.starts_with("3.")) std::from_chars(text.data() + 2, text.data() + text.size(), minor);
  minor_version.store(minor, std::memory_order_release);
}

int version() { return minor_version.load(std::memory_order_acquire); }

bool is_running() { return version() != 0 && is_initialized() != 0; }

}  // namespace cuvet::host::python
