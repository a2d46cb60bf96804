// What the launcher tells the checked processes. It travels in the environment, so children inherit it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace cuvet::report {

enum class Device : uint8_t { kCpu, kGpu };
enum class Checks : uint8_t { kNone, kMemory, kAll };  // ordered: `checks >= Checks::kMemory`
enum class OnError : uint8_t { kContinue, kHalt, kDebug };
enum class KernelList : uint8_t { kNone, kCounts, kTimes };  // kTimes: also on a GPU, where that slows each launch

struct Settings {
  std::string channel;           // CUVET_CHANNEL: the launcher's private folder; empty without a launcher
  std::string open_channel;      // CUVET_OPEN_CHANNEL: used in its place if set; any user who knows it can write
  Device device = Device::kCpu;  // CUVET_DEVICE: cpu or gpu
  Checks checks = Checks::kAll;  // CUVET_CHECKS: none, memory or all
  OnError on_error = OnError::kContinue;  // CUVET_ON_ERROR: continue, halt or debug; the writer acts on it
  bool leak_check = true;                 // CUVET_LEAK_CHECK: 0 or 1
  bool strict = false;                    // CUVET_STRICT: 0 or 1; ask report::in_force, not this
  unsigned threads = 0;                   // CUVET_THREADS of the CPU device; 0: one for each core
  unsigned device_count = 1;              // CUVET_DEVICE_COUNT: how many devices the CPU device emulates
  unsigned architecture = 0;              // CUVET_ARCHITECTURE of the CPU device: 80 or 90; 0: as the program needs
  uint64_t device_memory_bytes = 0;       // CUVET_DEVICE_MEMORY of each emulated device; 0: the device chooses
  std::string cache;                 // CUVET_CACHE: an existing folder that is the user's alone; empty: keep nothing
  std::vector<std::string> kernels;  // CUVET_KERNELS: patterns, one a line; empty: every kernel
  std::vector<std::string> excluded_kernels;   // CUVET_EXCLUDED_KERNELS
  std::vector<std::string> machine_code;       // CUVET_MACHINE_CODE: the same; empty: no kernel
  uint64_t launch_skip = 0;                    // CUVET_LAUNCH_SKIP; check/kernels/launch_filter.h applies these three
  uint64_t launch_count = 0;                   // CUVET_LAUNCH_COUNT; 0: no limit
  uint64_t launches_per_kernel = 0;            // CUVET_LAUNCHES_PER_KERNEL; 0: no limit
  std::vector<std::string> library_paths;      // CUVET_LIBRARY_PATHS: globs, one a line
  KernelList kernel_list = KernelList::kNone;  // CUVET_KERNEL_LIST: none, counts or times
  bool coverage = false;                       // CUVET_COVERAGE: 0 or 1
  bool cuda_aware_mpi = false;                 // CUVET_CUDA_AWARE_MPI: 0 or 1

  const std::string& channel_folder() const { return open_channel.empty() ? channel : open_channel; }

  // Whether the filters select a kernel. One that they leave out still runs, and is listed as unchecked.
  bool checks_kernel(std::string_view mangled_name) const;
  // Whether --machine-code selects it too, in case it cannot be checked from its PTX.
  bool checks_machine_code_of(std::string_view mangled_name) const;

  bool operator==(const Settings&) const = default;
};

// This process's settings: read on first use and never destroyed, so usable in static constructors and destructors.
const Settings& settings();

Settings read_environment();
std::vector<std::pair<std::string, std::string>> to_environment(const Settings& settings);

std::string_view name(Device device);
std::string_view name(Checks checks);

}  // namespace cuvet::report
