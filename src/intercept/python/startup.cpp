// No variable such as PYTHONPATH would do, since scripts overwrite it and `python -I` ignores it. But Python lists a
// folder before it imports from it. So the first opendir of a running interpreter asks for a pending call, which the
// interpreter makes at its next safe point, as it would run a signal handler.
#include "intercept/python/startup.h"

#include <dirent.h>
#include <fmt/core.h>

#include <atomic>
#include <string>

#include "check/explain/python/help.h"
#include "host/python/frames.h"
#include "host/python/interpreter.h"
#include "intercept/entry.h"
#include "intercept/libc/next.h"
#include "intercept/root.h"
#include "report/writer.h"

namespace cuvet::intercept {
namespace {

// Set while the interpreter is known and has not been asked yet.
constinit std::atomic<int (*)(int (*)(void*), void*)> add_pending_call = nullptr;

int run_startup_file(void* /*unused*/) {
  const std::string_view library = own_file();
  const std::string folder = std::string(library.substr(0, library.rfind('/'))) + "/python/cuvet/";
  {
    const OwnCode own;
    host::python::start_reading_frames(folder);
    report::set_editor(check::speak_python);
  }
  std::string path;
  for (const char byte : folder + "startup.py") path += fmt::format("{:02x}", static_cast<unsigned char>(byte));
  // It runs in a namespace of its own.
  const std::string script = fmt::format(R"(exec('''
import _io, sys
__file__ = bytes.fromhex("{}").decode(sys.getfilesystemencoding(), "surrogateescape")
with _io.FileIO(__file__) as source:
    exec(compile(source.read(), __file__, "exec"))
''', {{"__name__": "_cuvet_startup"}}))",
                                         path);
  if (const auto run = host::python::function<int(const char*, void*)>("PyRun_SimpleStringFlags"))
    run(script.c_str(), nullptr);
  return 0;
}

void start_package_once() {
  if (!add_pending_call.load(std::memory_order_acquire) || !host::python::is_running()) return;
  const auto add = add_pending_call.exchange(nullptr);
  if (add && add(run_startup_file, nullptr) != 0) add_pending_call = add;
}

}  // namespace

void look_for_python_in(std::string_view module_path) {
  // A libpython that the program opens joins the global symbols after this call, so its extension modules count too.
  const auto is_named = [&](std::string_view part) { return module_path.find(part) != module_path.npos; };
  if (host::python::version() != 0 || (!module_path.empty() && !is_named("libpython") && !is_named(".cpython-")))
    return;
  host::python::look_for_interpreter();
  if (host::python::version() >= host::python::kOldestVersion)
    add_pending_call = host::python::function<int(int (*)(void*), void*)>("Py_AddPendingCall");
}

}  // namespace cuvet::intercept

CUVET_EXPORT DIR* opendir(const char* name) {
  cuvet::intercept::start_package_once();
  return CUVET_NEXT(opendir)(name);
}
