// Looks around the machine. The driver is asked in a child process, so that a broken one cannot take cuvet with it and
// the launcher holds no context while the program runs.
#include "cli/installation.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <unistd.h>

#include <csignal>

#include "api/function.h"

namespace cuvet::cli {
namespace {

constexpr int kProbeTimeoutMs = 60'000;

template <class... Arguments>
int call_driver(void* driver, const char* function, Arguments... arguments) {
  const auto entry = reinterpret_cast<int (*)(Arguments...)>(dlsym(driver, function));
  return entry ? entry(arguments...) : api::status::kNotFound;
}

GpuProbe ask_driver() {
  void* driver = dlopen(api::library(api::Api::kDriver).soname(13).c_str(), RTLD_LAZY);
  if (!driver) return {false, "there is no NVIDIA driver"};
  int device = 0, version = 0;
  char name[256] = {};
  int status = call_driver(driver, "cuInit", 0U);
  if (status == 0) status = call_driver(driver, "cuDeviceGet", &device, 0);
  if (status == 0) status = call_driver(driver, "cuDeviceGetName", +name, static_cast<int>(sizeof name) - 1, device);
  if (status == 0) status = call_driver(driver, "cuDriverGetVersion", &version);
  if (status == 0)
    return {true, fmt::format("{}, with a driver for CUDA {}.{}", name, version / 1000, version % 1000 / 10)};
  const char* reason = nullptr;
  call_driver(driver, "cuGetErrorString", status, &reason);
  return {false, reason ? fmt::format("the NVIDIA driver says: {}", reason)
                        : fmt::format("the NVIDIA driver fails with status {}", status)};
}

}  // namespace

Path installation_root() { return std::filesystem::canonical("/proc/self/exe").parent_path().parent_path(); }

Path library_folder() { return installation_root() / "lib/cuvet"; }

GpuProbe probe_gpu() {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) throw system_failure(errno, "cannot look for a GPU");
  const Descriptor reading(ends[0]);
  const pid_t child = fork();
  if (child == 0) {
    const GpuProbe probe = ask_driver();
    write_fully(ends[1], (probe.works ? '+' : '-') + probe.description);
    _exit(0);
  }
  close(ends[1]);
  pollfd answer{reading.get(), POLLIN};
  char text[512];
  const ssize_t length = poll(&answer, 1, kProbeTimeoutMs) == 1 ? read(reading.get(), text, sizeof text) : 0;
  if (length > 0) return {text[0] == '+', std::string(text + 1, length - 1)};
  if (child > 0) kill(child, SIGKILL);
  return {false, "the NVIDIA driver crashes or hangs when it is asked for a device"};
}

std::optional<Toolkit> find_toolkit() { return base::find_toolkit(installation_root()); }

Path fortran_archive(bool thunking) {
  return plain_alias(library_folder()) / (thunking ? "libcuvet-fortran-thunking.a" : "libcuvet-fortran.a");
}

Words fortran_flags(bool thunking) {
  const Path archive = fortran_archive(thunking);
  Words flags{"-I" + (archive.parent_path() / "fortran").string(), archive};
  const std::optional<Toolkit> toolkit = find_toolkit();
  const Path folder = toolkit ? toolkit->libraries : Path();
  if (!folder.empty()) flags.insert(flags.end(), {"-L" + folder.string(), "-Wl,-rpath," + folder.string()});
  for (const api::Library& library : {api::library(api::Api::kCublas), api::library(api::Api::kRuntime)}) {
    // NVIDIA's wheels have only the names with a version.
    const bool has_plain_name = folder.empty() || std::filesystem::exists(folder / library.file_name());
    flags.push_back(has_plain_name ? fmt::format("-l{}", library.stem) : "-l:" + library.soname(api::kNewestToolkit));
  }
  flags.insert(flags.end(), {"-ldl", "-lstdc++"});
  return flags;
}

Path claim_cache() {
  Path folder = environment_variable("CUVET_CACHE");
  if (const Path base = environment_variable("XDG_CACHE_HOME"); folder.empty() && base.is_absolute())
    folder = base / "cuvet";
  if (const Path home = environment_variable("HOME"); folder.empty() && home.is_absolute())
    folder = home / ".cache/cuvet";
  if (folder.empty()) throw Failure{"HOME is not set"};
  folder = std::filesystem::absolute(folder / "").parent_path();
  claim_folder(folder);
  return folder;
}

}  // namespace cuvet::cli
