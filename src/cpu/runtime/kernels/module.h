// Device code that a program has registered or loaded, with its kernels and variables.
//
// Nothing is read until it is needed: a module's PTX at the first use of anything in it, a kernel's at its own, and a
// device gets its copy of the variables when it first runs or names one.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <unordered_map>

#include "cpu/runtime/device.h"
#include "cpu/runtime/registry.h"
#include "ptx/error.h"

namespace cuvet::cpu::runtime {

class LoadedModule;

// Ends the run: the code may be sound, so the driver's status for malformed code would mislead.
[[noreturn]] void refuse_at_limit(const ptx::LimitError& error);

struct Symbol {
  uint64_t address = 0, size_bytes = 0;
};

// A kernel, ready to launch.
struct Function {
  Function(LoadedModule& module, uint32_t entry);

  const std::string& name() const { return kernel->entry_function().name; }
  const Chip& chip() const;
  // How many registers each thread has in the machine code that came with the PTX; an estimate without any.
  int registers() const;
  int max_threads_per_block() const;
  int max_dynamic_shared_bytes(int device) const;
  // For a launch that is not checked for hazards, though others are. It is made on first use.
  Executable& executable_without_hazards();

  LoadedModule& module;
  const std::shared_ptr<const analysis::Kernel> kernel;
  Executable executable;
  std::once_flag made_plainer;
  std::optional<Executable> plainer;
  std::atomic<const void*> stub = nullptr;  // its host function, if nvcc registered one
  std::vector<uint32_t> parameter_sizes;
  uint64_t declared_max_threads = kMaxThreadsPerBlock;  // __launch_bounds__
  std::optional<device::Dim3> required_block;
  std::optional<device::Dim3> declared_cluster;  // __cluster_dims__
  uint32_t declared_max_cluster_blocks = UINT32_MAX;
  bool needs_cluster = false;
  bool counts_clusters = false;  // its grid is given in clusters, as with __block_size__
  // What cudaFuncSetAttribute has set.
  std::array<std::optional<int>, kMaxDevices> dynamic_shared_limit;
  int carveout = cudaSharedmemCarveoutDefault;
  device::Dim3 requested_cluster{0, 0, 0};
  bool allows_large_clusters = false;
  int cluster_policy = cudaClusterSchedulingPolicyDefault;
};

class LoadedModule : public std::enable_shared_from_this<LoadedModule> {
 public:
  // `image` is anything that ptx::read_image takes. It must stay where it is until `load`.
  explicit LoadedModule(const void* image) : image_(image) {}
  ~LoadedModule();

  // Reads the image, once. Ends the run if it holds no PTX; fails as the driver would if it is malformed and was
  // not registered by nvcc's own code.
  const std::shared_ptr<const ptx::Module>& load();

  struct Targets {
    uint32_t ptx, any;
  };
  // The oldest targets of its PTX, and of its code of either kind. Nothing if it has no PTX.
  std::optional<Targets> oldest_targets() const;

  // Null if there is no kernel of that name. The function keeps its module alive.
  std::shared_ptr<Function> find_function(const std::string& name);
  std::vector<std::string> kernel_names();
  // On the current device.
  std::optional<Symbol> find_variable(const std::string& name);
  std::span<const uint64_t> variable_addresses(int device);
  std::optional<int> register_count(const std::string& kernel);
  uint64_t constant_bytes();
  uint32_t architecture() const { return architecture_; }

  void restore_variables(int device);
  // For --coverage, before the image goes: the lines of a module that was never loaded have not run.
  void declare_lines_if_unused();

  bool is_registered = false;
  std::atomic<bool> is_gone = false;  // with the library that held its image
  // Host pointers through which the program reaches its __managed__ variables, by name.
  std::vector<std::pair<void**, const char*>> managed_pointers;

 private:
  void read_image();
  std::vector<uint64_t> place_variables(int device);
  void write_initial_values(const std::vector<uint64_t>& addresses, bool managed_too) const;

  const void* image_;
  std::recursive_mutex lock_;
  std::shared_ptr<const ptx::Module> code_;
  uint32_t architecture_ = 0;
  std::unordered_map<std::string, uint32_t> kernels_, variables_;
  std::unordered_map<std::string, int> register_counts_;
  std::map<uint32_t, Function> functions_;
  std::array<std::optional<std::vector<uint64_t>>, kMaxDevices> addresses_;
  std::map<uint32_t, uint64_t> managed_addresses_;  // one copy serves all devices
};

// Names what cannot run, with its line, and ends the run.
[[noreturn]] void refuse_kernel(const ptx::Module& module, const Unsupported& error);

// A module's handle is a CUmodule, a library and nvcc's fatbin handle alike.
using Modules = Registry<LoadedModule, void*>;

// The rest is in registration.cpp.

// By its host stub, or by the handle that `handle_of` gave.
std::shared_ptr<Function> find_function(const void* stub_or_handle);
// Serves as cudaKernel_t and as CUfunction.
void* handle_of(const std::shared_ptr<Function>& function);
// By its host shadow, on the current device. Fails with cudaErrorInvalidSymbol.
Symbol find_symbol(const void* shadow);

void* load_module(const void* image);
std::string read_image_file(const char* path);
void* load_module_file(const char* path);
void unload_module(const void* handle);

// Gives the device's variables their initial values again.
void reset_modules(int device);

}  // namespace cuvet::cpu::runtime
