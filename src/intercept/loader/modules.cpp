// Sorts the loaded modules by how they reach CUDA.
//
// nvcc links the runtime statically, so preloading alone sees nothing: each entry point in the module's symbol table
// gets a jump to ours. That must happen before the module's constructors register its kernels, which may be before our
// own constructor. Every module's _init calls __gmon_start__ if anybody defines it, and that comes in time.
#include "intercept/loader/modules.h"

#include <dlfcn.h>
#include <fmt/core.h>
#include <link.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "api/function.h"
#include "arch/jumps.h"
#include "blas/routine.h"
#include "check/calls/checker.h"
#include "host/process.h"
#include "host/stack.h"
#include "intercept/compilers/compilers.h"
#include "intercept/entry.h"
#include "intercept/libc/allocator_hooks.h"
#include "intercept/libc/signals.h"
#include "intercept/loader/dl_hooks.h"
#include "intercept/loader/elf_file.h"
#include "intercept/loader/lookups.h"
#include "intercept/loader/nvidia_code.h"
#include "intercept/loader/patch.h"
#include "intercept/loader/toolkits.h"
#include "intercept/pools/pools.h"
#include "intercept/python/startup.h"
#include "intercept/root.h"
#include "report/settings.h"
#include "report/unchecked.h"
#include "report/writer.h"
#include "solver/routine.h"

namespace cuvet::intercept {
namespace {

// The library that a function of this name belongs to, if cuvet knows the function.
std::optional<api::Api> library_of(std::string_view symbol) {
  if (const api::Function* function = api::find_function(symbol)) return function->api;
  const auto routines = blas::routines();
  if (std::ranges::find(routines, symbol, &blas::Routine::symbol) != routines.end()) return api::Api::kCublas;
  const auto solvers = solver::routines();
  if (std::ranges::find(solvers, symbol, &solver::Routine::symbol) != solvers.end()) return api::Api::kCusolver;
  return std::nullopt;
}

const api::Library* checked_library_named(std::string_view soname) {
  for (const api::Library& library : api::kLibraries)
    if (library.is_checked() && soname.starts_with(library.file_name())) return &library;
  return nullptr;
}

constexpr const char* kLinkSharedRuntime =
    "do not strip it, or link it with `-cudart shared` (in CMake, set CMAKE_CUDA_RUNTIME_LIBRARY to Shared)";

struct ModuleIdentity {
  std::string path;  // empty for the program
  uintptr_t bias;
  uintptr_t begin = UINTPTR_MAX, end = 0;  // of its segments
  bool patched = false;
  const NvidiaModule* nvidias = nullptr;

  bool operator==(const ModuleIdentity& other) const { return path == other.path && bias == other.bias; }
};

// Something that has to be told, once libraries may be used.
struct Notice {
  bool fatal;
  std::string what, why;
};

// A function that cuvet does not know, and that may be in a library which the importing module needs.
struct UnknownImport {
  const api::Library* library;
  std::string name;
};

struct Survey {
  std::recursive_mutex mutex;
  std::vector<ModuleIdentity> seen;
  unsigned long long loads = 0, unloads = 0;
  std::vector<Notice> notices;
  std::vector<UnknownImport> unknown_imports;
  bool started = false;
  bool uses_cuda = false;
  std::atomic<const char*> toolkit_library = nullptr;
};

Survey& survey() {
  static auto& survey = *new Survey;
  return survey;
}

[[noreturn]] void refuse_unchecked_function(const char* message) {
  const OwnCode own;
  report::unsupported(message, "run the program on a GPU, with --device gpu", host::Stack::capture().location());
}

class ModuleSurvey {
 public:
  explicit ModuleSurvey(ModuleIdentity& module)
      : module_(module), file_(is_program() ? "/proc/self/exe" : module.path.c_str()) {
    const std::string_view path = is_program() ? program_invocation_name : module.path.c_str();
    name_ = path.substr(path.rfind('/') + 1);
  }

  // Whether any of its code has been changed.
  bool run() {
    if (const std::optional<NvidiaModule::Role> role = role_of_module(name_, file_.soname())) take_for_nvidias(*role);
    if (name_.starts_with("libcuvet") || file_.needs("libcuvet.so")) return false;
    const api::Library* nvidias = checked_library_named(file_.soname());
    if (nvidias && nvidias->api != api::Api::kDriver) survey().toolkit_library = strdup(module_.path.c_str());
    if (nvidias && !runs_on_cpu()) return false;  // it is the back end

    if (report::settings().checks != report::Checks::kNone)
      look_for_pools({file_, name_, module_.bias, {module_.begin, module_.end}});
    functions_ = file_.cuda_functions();
    if (!recognise_toolkit()) return false;
    const bool is_rebound = toolkit_ && file_.needs(api::library(api::Api::kRuntime).file_name()) &&
                            rebind_runtime_imports(file_, functions_, module_.bias, *toolkit_);
    for (const api::Library& library : api::kLibraries) {
      // The driver cannot be linked statically: a function of its name elsewhere is the program's own wrapper.
      if (library.api == api::Api::kDriver ? nvidias != &library : !holds(library)) continue;
      // Only the static cuFFT has callbacks, so on a GPU its calls cannot be passed on to the shared one.
      if (library.is_checked() && (runs_on_cpu() || library.api != api::Api::kCufft))
        redirect_library(library);
      else
        meet_unchecked_library(library);
    }
    if (is_program() && report::settings().checks == report::Checks::kAll && registers_host_memory())
      keep_allocations_apart(module_.begin, module_.end);
    const bool has_wrappers = meet_compilers();
    if (!nvidias && !is_unchecked_library_) note_runtime();
    if (!runs_on_cpu() && !module_.nvidias) note_unknown_imports();
    if (!redirect(redirections_))
      notify(true, fmt::format("the CUDA runtime in `{}` cannot be redirected: {}", name_, std::strerror(errno)),
             "link with `-cudart shared` (in CMake, set CMAKE_CUDA_RUNTIME_LIBRARY to Shared)");
    return is_rebound || has_wrappers || !redirections_.empty();
  }

 private:
  bool is_program() const { return module_.path.empty(); }

  const ElfFile::Function* definition_of(std::string_view name) const {
    const auto found = std::ranges::equal_range(functions_, name, {}, &ElfFile::Function::name);
    return found.empty() || found.back().offset == 0 ? nullptr : &found.back();
  }

  bool defines(std::string_view name) const { return definition_of(name) != nullptr; }

  // A static runtime brings the function along whether or not it is called.
  bool registers_host_memory() const {
    return std::ranges::any_of(functions_, [&](const ElfFile::Function& function) {
      if (function.name != "cudaHostRegister" && function.name != "cuMemHostRegister_v2") return false;
      return function.offset == 0 ||
             arch::may_call(file_.section(".text"), file_.image().header_of(".text").sh_addr, function.offset);
    });
  }

  // XLA defines each function of the libraries as a stub of a few instructions, which looks the real one up.
  bool holds(const api::Library& library) const {
    constexpr size_t kLargestStubBytes = 48;
    const ElfFile::Function* marker = definition_of(library.marker);
    return marker && (marker->size_bytes > kLargestStubBytes || api::is_library_file(name_));
  }

  void take_for_nvidias(NvidiaModule::Role role) {
    if (!runs_on_cpu())
      module_.nvidias =
          new NvidiaModule{role, title_of_module(name_), module_.begin, module_.end, passes_pointers_to_kernels(name_)};
  }

  static void notify(bool fatal, std::string what, std::string why) {
    survey().notices.push_back({fatal, std::move(what), std::move(why)});
  }

  void add(const ElfFile::Function& function, uintptr_t to) {
    const uintptr_t from = module_.bias + function.offset;
    if (to && std::ranges::find(redirections_, from, &Redirection::from) == redirections_.end())
      redirections_.push_back({from, function.size_bytes, to});
  }

  // A static runtime's calls are passed on to the shared one. Without that it runs by itself, and is seen at the
  // driver.
  bool has_shared_runtime() const {
    const api::Library& runtime = api::library(api::Api::kRuntime);
    const int version = toolkit_.value_or(runtime_major_version());
    const std::string ending = "/" + runtime.soname(version);
    const auto is_it = [&](const ModuleIdentity& module) { return module.path.ends_with(ending); };
    return std::ranges::any_of(survey().seen, is_it) || can_open_on_gpu(runtime.soname(version));
  }

  // An entry point of no known library is for a function that a newer toolkit's headers declare.
  void redirect_library(const api::Library& library) {
    survey().uses_cuda = true;
    if (!runs_on_cpu() && library.api == api::Api::kRuntime && !has_shared_runtime()) return;
    for (const ElfFile::Function& function : functions_) {
      if (!function.offset || library_of(function.name).value_or(library.api) != library.api) continue;
      void* own = own_entry_point(function.name);
      if (library.api == api::Api::kRuntime && toolkit_ && (own || is_unknown_runtime_function(function, functions_)))
        own = runtime_entry_point(*toolkit_, function.name);
      add(function, reinterpret_cast<uintptr_t>(own));
    }
  }

  void meet_unchecked_library(const api::Library& library) {
    is_unchecked_library_ = !is_program();
    if (!runs_on_cpu()) {
      if (module_.nvidias) return;
      // It is linked statically, so its calls cannot be told from those of the code around it.
      take_for_nvidias(NvidiaModule::Role::kTool);
      return notify(false, fmt::format("calls of {} (in {})", library.title, name_),
                    "it is linked statically, so cuvet assumes that it may write and synchronize anything");
    }
    for (const ElfFile::Function& function : functions_) {
      if (!function.offset || !function.name.starts_with(library.prefix)) continue;
      const api::Function* row = api::find_function(function.name);
      if (row && row->handling == api::Handling::kHostOnly) continue;
      const std::string message =
          fmt::format("the CPU device does not have {}, whose `{}` is called", library.title, function.name);
      add(function, bind_argument(refuse_unchecked_function, strdup(message.c_str())));
    }
  }

  // Whether the module has been changed.
  bool meet_compilers() {
    if (!runs_on_cpu() && report::settings().checks == report::Checks::kNone) return false;
    look_for_python_in(module_.path);
    const bool has_wrappers = wrap_compilers(file_, functions_, module_.bias);
    if (runs_on_cpu() && defines("nvrtcGetCUBIN") && !name_.starts_with("libnvrtc")) hand_out_ptx_for_machine_code();
    return has_wrappers;
  }

  // NVRTC cannot be wrapped where it is linked statically. A program passes its machine code on to the driver, which
  // takes PTX just as well.
  void hand_out_ptx_for_machine_code() {
    for (const auto& [wanted, given] :
         {std::pair{"nvrtcGetCUBIN", "nvrtcGetPTX"}, {"nvrtcGetCUBINSize", "nvrtcGetPTXSize"}})
      if (const ElfFile::Function *from = definition_of(wanted), *to = definition_of(given); from && to)
        add(*from, module_.bias + to->offset);
  }

  bool mentions(std::string_view text) const {
    constexpr size_t kSearchedBytes = 32 << 20;
    const std::string_view constants = file_.section(".rodata");
    return memmem(constants.data(), std::min(constants.size(), kSearchedBytes), text.data(), text.size()) != nullptr;
  }

  bool imports_cuda() const {
    return std::ranges::any_of(functions_, [](const ElfFile::Function& function) {
      const std::optional<api::Api> library = function.offset ? std::nullopt : library_of(function.name);
      return library && api::library(*library).is_checked();
    });
  }

  // Those of the runtime get a stub, which names them when they are called.
  void note_unknown_imports() const {
    for (const api::Library& library : api::kLibraries) {
      if (!library.is_checked() || library.api == api::Api::kRuntime || !file_.needs(library.file_name())) continue;
      for (const ElfFile::Function& function : functions_)
        if (!function.offset && function.name.starts_with(library.prefix) && !own_entry_point(function.name) &&
            !library_of(function.name))
          survey().unknown_imports.push_back({&library, std::string(function.name)});
    }
  }

  // Returns false if cuvet does not know it. The program is surveyed first, so its toolkit becomes the process's.
  bool recognise_toolkit() {
    const api::Library &runtime = api::library(api::Api::kRuntime), &cublas = api::library(api::Api::kCublas);
    toolkit_ = toolkit_of_soname(file_.soname());
    if (!toolkit_)
      toolkit_ =
          holds(runtime) ? toolkit_of_static_runtime(functions_) : toolkit_of_soname(file_.needed(runtime.file_name()));
    if (toolkit_ && !api::is_known_toolkit(*toolkit_)) {
      notify(true, describe_unknown_toolkit(name_, *toolkit_), kKnownToolkits);
      return false;
    }
    if (toolkit_) adopt_toolkit(*toolkit_);
    for (int toolkit = api::kOldestToolkit; toolkit <= api::kNewestToolkit; ++toolkit)
      if (file_.needs(cublas.soname(toolkit))) adopt_toolkit(toolkit);
    return true;
  }

  void note_runtime() {
    const api::Library& runtime = api::library(api::Api::kRuntime);
    const std::string driver = api::library(api::Api::kDriver).file_name();
    const bool is_static = holds(runtime);
    survey().uses_cuda |= imports_cuda();
    if (is_static || file_.needs(runtime.file_name()) || module_.nvidias || is_part_of_toolchain()) return;
    if (!runs_on_cpu()) return note_own_way_to_driver();
    const bool has_kernels = !file_.section(".nvFatBinSegment").empty();
    const bool imports_runtime =
        std::ranges::binary_search(functions_, "__cudaRegisterFatBinary", {}, &ElfFile::Function::name);
    if (imports_runtime) return;
    if (is_program() && mentions("cudaErrorDevicesUnavailable") && mentions(driver))
      notify(true, fmt::format("`{}` holds a static CUDA runtime whose symbols have been stripped", name_),
             kLinkSharedRuntime);
    else if (has_kernels)
      notify(false, fmt::format("library {}", name_),
             fmt::format("it holds a static CUDA runtime without symbols; {}", kLinkSharedRuntime));
  }

  // On a GPU a runtime without symbols is seen at the driver, like any other code that looks the driver's functions up.
  void note_own_way_to_driver() {
    survey().uses_cuda |= !file_.section(".nvFatBinSegment").empty();
    if (is_loading_with_deep_binding() && mentions(api::library(api::Api::kDriver).file_name()))
      notify(false, fmt::format("what {} does with the driver", name_),
             "it was opened with RTLD_DEEPBIND, so cuvet assumes that it may write and synchronize anything");
  }

  // These name the driver, but run nothing on the program's memory.
  bool is_part_of_toolchain() const {
    return std::ranges::any_of(
        std::initializer_list<std::string_view>{"libnvidia-", "libnvrtc", "libnvJitLink", "libcupti", "libcudadebugger",
                                                "libnvToolsExt", "cuvet"},
        [&](std::string_view prefix) { return name_.starts_with(prefix); });
  }

  ModuleIdentity& module_;
  ElfFile file_;
  std::string name_;
  std::vector<ElfFile::Function> functions_;
  std::vector<Redirection> redirections_;
  std::optional<int> toolkit_;  // of the runtime that it holds or needs
  bool is_unchecked_library_ = false;
};

// The modules, if any have come or gone since the last call.
std::vector<ModuleIdentity> changed_modules() {
  std::vector<ModuleIdentity> modules;
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t, void* data) {
        auto& modules = *static_cast<std::vector<ModuleIdentity>*>(data);
        if (modules.empty() && std::exchange(survey().loads, info->dlpi_adds) == info->dlpi_adds) return 1;
        // A library that was unloaded may be back at the same address, as it is in its file.
        if (std::exchange(survey().unloads, info->dlpi_subs) != info->dlpi_subs)
          std::erase_if(survey().seen, [](const ModuleIdentity& module) { return module.patched; });
        ModuleIdentity& module = modules.emplace_back(ModuleIdentity{info->dlpi_name, info->dlpi_addr});
        for (const Elf64_Phdr& segment : std::span(info->dlpi_phdr, info->dlpi_phnum)) {
          if (segment.p_type != PT_LOAD) continue;
          module.begin = std::min(module.begin, module.bias + segment.p_vaddr);
          module.end = std::max(module.end, module.bias + segment.p_vaddr + segment.p_memsz);
        }
        return 0;
      },
      &modules);
  return modules;
}

// A program's own function may have a name like NVIDIA's, so only the library's exports tell.
void list_unknown_imports() {
  const std::vector<UnknownImport> imports = std::exchange(survey().unknown_imports, {});
  if (imports.empty() || report::settings().checks == report::Checks::kNone) return;
  for (const ModuleIdentity& module : survey().seen) {
    const api::Library* library = checked_library_named(module.path.substr(module.path.rfind('/') + 1));
    if (std::ranges::count(imports, library, &UnknownImport::library) == 0) continue;
    const ElfFile file(module.path.c_str());
    for (const ElfFile::Function& function : file.cuda_functions()) {
      const auto is_it = [&](const UnknownImport& one) { return one.library == library && one.name == function.name; };
      if (function.offset && std::ranges::any_of(imports, is_it))
        report::unchecked(
            report::Omission::kFunction, fmt::format("any calls of `{}`", function.name),
            fmt::format("cuvet does not know this function of {}, and does not see it called", library->title));
    }
  }
}

void tell_notices() {
  if (survey().uses_cuda && report::settings().checks != report::Checks::kNone) {
    watch_for_faults();
    give_thread_signal_stack();
  }
  list_unknown_imports();
  for (const Notice& notice : std::exchange(survey().notices, {})) {
    if (notice.fatal) report::unsupported(notice.what, notice.why);
    if (report::settings().checks == report::Checks::kNone) continue;
    report::unchecked(report::Omission::kLibrary, notice.what, notice.why);
    if (!runs_on_cpu()) checker().note_unseen_code(notice.what);
  }
}

void survey_modules() {
  const OwnCode own;
  const std::lock_guard lock(survey().mutex);
  const std::vector<ModuleIdentity> modules = changed_modules();
  if (survey().started && !modules.empty()) host::forget_unloaded_modules();
  std::vector<const NvidiaModule*> nvidias;
  for (ModuleIdentity module : modules) {
    if (const auto seen = std::ranges::find(survey().seen, module); seen != survey().seen.end()) {
      module.nvidias = seen->nvidias;
    } else {
      module.patched = ModuleSurvey(module).run();
      survey().seen.push_back(module);
    }
    if (module.nvidias) nvidias.push_back(module.nvidias);
  }
  if (!modules.empty()) set_nvidia_modules(std::move(nvidias));
  if (survey().started || survey().uses_cuda) tell_notices();
}

}  // namespace

void finish_startup() {
  survey().started = true;
  survey_modules();
}

const char* loaded_toolkit_library() { return survey().toolkit_library; }

// The dynamic linker would not do: a program that exports its static runtime would be led back to itself.
void* own_entry_point(std::string_view name) {
  struct Exports {
    ElfFile file{own_file()};
    std::vector<ElfFile::Function> functions = file.cuda_functions();
  };
  static const auto& exports = *new Exports;
  static const uintptr_t bias = [] {
    Dl_info info{};
    dladdr(reinterpret_cast<void*>(&own_file), &info);
    return reinterpret_cast<uintptr_t>(info.dli_fbase);
  }();
  const auto found = std::ranges::equal_range(exports.functions, name, {}, &ElfFile::Function::name);
  return found.empty() || !found.back().offset ? nullptr : reinterpret_cast<void*>(bias + found.back().offset);
}

CUVET_EXPORT void __gmon_start__() { survey_modules(); }

}  // namespace cuvet::intercept
