#include "host/python/interpreter.h"

#include <atomic>
#include <charconv>
#include <string_view>

#include "host/module.h"
#include "host/process.h"

namespace cuvet::host::python {
namespace {

constinit std::atomic<int> minor_version = 0;
using Question = int();
constinit Question* is_initialized = nullptr;  // set before minor_version
constinit uintptr_t code_begin = 0, code_end = 0;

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

void find_interpreters_code() {
  // A program that has the interpreter linked in has code of the user's too.
  const ProcessLock lock;
  const Module* const module = Module::at(reinterpret_cast<uintptr_t>(is_initialized));
  if (module && (module->file_name().starts_with("python") || module->file_name().starts_with("libpython"))) {
    code_begin = module->begin();
    code_end = module->end();
  }
}

bool is_interpreters_code(uintptr_t pc) { return code_begin <= pc && pc < code_end; }

bool is_running() { return version() != 0 && is_initialized() != 0; }

}  // namespace cuvet::host::python
