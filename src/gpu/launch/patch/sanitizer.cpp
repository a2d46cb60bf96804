#include "gpu/launch/patch/sanitizer.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <iterator>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <utility>

#include "base/toolkit.h"
#include "gpu/launch/driver.h"
#include "gpu/launch/patch/sanitizer_api.h"
#include "report/writer.h"

asm(".pushsection .rodata\n"
    ".balign 16\n"
    ".hidden cuvet_patches_fatbin\n"
    "cuvet_patches_fatbin:\n"
    ".incbin \"" CUVET_PATCHES
    "\"\n"
    ".popsection");
extern "C" [[gnu::visibility("hidden")]] const char cuvet_patches_fatbin[];

namespace cuvet::gpu {
namespace {

using sanitizer::Domain;
using sanitizer::Instruction;
using DataFinder = absl::FunctionRef<CUdeviceptr(std::string_view)>;

constexpr const char* kSanitizerLibrary = "libsanitizer-public.so";

struct Patch {
  Instruction instruction;
  const char* function;
  bool is_required;  // an older library does not know the others
};

// There is none for mbarriers: in cuDNN's attention, the API gives such a patch addresses that the kernel does not use.
constexpr Patch kPatches[] = {
    {Instruction::kGlobalAccess, "cuvet_global_access", true},
    {Instruction::kSharedAccess, "cuvet_shared_access", true},
    {Instruction::kLocalAccess, "cuvet_local_access", true},
    {Instruction::kAsynchronousCopy, "cuvet_asynchronous_copy", true},
    {Instruction::kMatrixAccess, "cuvet_matrix_access", false},
    {Instruction::kRemoteSharedAccess, "cuvet_shared_access", false},
    {Instruction::kWarpgroupProduct, "cuvet_warpgroup_product", false},
    {Instruction::kAsynchronousStore, "cuvet_asynchronous_store", false},
    {Instruction::kAsynchronousReduction, "cuvet_asynchronous_reduction", false},
    {Instruction::kBulkSharedCopy, "cuvet_bulk_shared_copy", false},
    {Instruction::kBulkSharedReduction, "cuvet_bulk_shared_copy", false},
    {Instruction::kBulkLoad, "cuvet_bulk_load", false},
    {Instruction::kBulkStore, "cuvet_bulk_store", false},
    {Instruction::kBulkReduction, "cuvet_bulk_store", false},
};

struct Sanitizer {
  sanitizer::Functions api{};
  std::atomic<bool> has_started = false;

  std::mutex patching;  // the API wants its patching serialized
  std::set<unsigned long long> contexts_with_patches;

  // Callbacks take this one, inside the driver, so it is never held across a call.
  std::mutex mutex;
  std::set<std::pair<CUmodule, unsigned long long>> patched_modules;  // with their context's id
  std::map<uint64_t, uint64_t> ever_allocated;                        // ends by start; they do not touch
};

Sanitizer& the_sanitizer() {
  static auto& sanitizer = *new Sanitizer;
  return sanitizer;
}

[[gnu::tls_model("initial-exec")]] constinit thread_local const DataFinder* data_finder = nullptr;

std::string result_words(sanitizer::Result result) {
  const char* text = nullptr;
  the_sanitizer().api.get_result_string(result, &text);
  return text ? text : fmt::format("status {}", result);
}

void require_patching(sanitizer::Result result, const char* doing) {
  if (result != 0)
    throw Unchecked(fmt::format("NVIDIA's Sanitizer API failed to {} ({})", doing, result_words(result)));
}

void give_data(const sanitizer::LaunchData& launch) {
  const CUdeviceptr data = data_finder && launch.function_name ? (*data_finder)(launch.function_name) : 0;
  the_sanitizer().api.set_launch_callback_data(launch.launch_handle, launch.function, launch.stream_handle,
                                               reinterpret_cast<const void*>(data));
}

void add_allocated(std::map<uint64_t, uint64_t>& ranges, uint64_t begin, uint64_t end) {
  auto next = ranges.upper_bound(end);
  while (next != ranges.begin() && std::prev(next)->second >= begin) {
    begin = std::min(begin, std::prev(next)->first);
    end = std::max(end, std::prev(next)->second);
    ranges.erase(std::prev(next));
  }
  ranges.emplace(begin, end);
}

void note_resource(uint32_t id, const void* data) {
  Sanitizer& sanitizer = the_sanitizer();
  const std::scoped_lock lock(sanitizer.mutex);
  if (id == sanitizer::kModuleUnloadStarting) {
    CUmodule module = static_cast<const sanitizer::ModuleData*>(data)->module;
    std::erase_if(sanitizer.patched_modules, [&](const auto& entry) { return entry.first == module; });
  } else {
    const auto& memory = *static_cast<const sanitizer::MemoryData*>(data);
    add_allocated(sanitizer.ever_allocated, memory.address, memory.address + memory.size_bytes);
  }
}

void on_sanitizer_event(void* /*user_data*/, Domain domain, uint32_t id, const void* data) {
  if (domain == Domain::kResource) return note_resource(id, data);
  if (domain == Domain::kLaunch) return give_data(*static_cast<const sanitizer::LaunchData*>(data));
  const auto& node = *static_cast<const sanitizer::NodeLaunchData*>(data);
  if (node.type == CU_GRAPH_NODE_TYPE_KERNEL) give_data(node.launch);
}

void* open_sanitizer(const char* beside) {
  constexpr int kMode = RTLD_LAZY | RTLD_LOCAL | RTLD_NODELETE;
  if (void* library = dlopen(kSanitizerLibrary, kMode)) return library;
  for (const std::filesystem::path& file : base::find_toolkit_libraries(kSanitizerLibrary, beside))
    if (void* library = dlopen(file.c_str(), kMode)) return library;
  report::unsupported(fmt::format("--machine-code needs NVIDIA's {}, which was not found", kSanitizerLibrary),
                      "it comes with compute-sanitizer and in the wheel nvidia-cuda-sanitizer-api: set CUDA_HOME, or "
                      "add its folder to LD_LIBRARY_PATH");
}

template <class Function>
void find_sanitizer_function(void* library, const char* name, Function*& function) {
  function = reinterpret_cast<Function*>(dlsym(library, name));
  if (!function)
    report::unsupported(fmt::format("the {} that was found does not have `{}`", kSanitizerLibrary, name),
                        "put that of CUDA 12 or later first in LD_LIBRARY_PATH");
}

}  // namespace

void start_sanitizer(const char* beside) {
  void* const library = open_sanitizer(beside);
  dlerror();  // the program must not find our failed attempts there
  sanitizer::Functions& api = the_sanitizer().api;
  find_sanitizer_function(library, "sanitizerSubscribe", api.subscribe);
  find_sanitizer_function(library, "sanitizerEnableCallback", api.enable_callback);
  find_sanitizer_function(library, "sanitizerAddPatches", api.add_patches);
  find_sanitizer_function(library, "sanitizerPatchInstructions", api.patch_instructions);
  find_sanitizer_function(library, "sanitizerPatchModule", api.patch_module);
  find_sanitizer_function(library, "sanitizerSetLaunchCallbackData", api.set_launch_callback_data);
  find_sanitizer_function(library, "sanitizerGetFunctionPcAndSize", api.get_function_pc_and_size);
  find_sanitizer_function(library, "sanitizerGetResultString", api.get_result_string);
  void* subscriber = nullptr;
  sanitizer::Result result = api.subscribe(&subscriber, on_sanitizer_event, nullptr);
  for (const auto& [domain, id] : {std::pair{Domain::kResource, sanitizer::kModuleUnloadStarting},
                                   {Domain::kResource, sanitizer::kDeviceMemoryAlloc},
                                   {Domain::kResource, sanitizer::kHostMemoryAlloc},
                                   {Domain::kResource, sanitizer::kMemoryAllocAsync},
                                   {Domain::kLaunch, sanitizer::kLaunchBegin},
                                   {Domain::kGraphs, sanitizer::kNodeLaunchBegin}})
    if (result == 0) result = api.enable_callback(1, subscriber, domain, id);
  if (result != 0)
    report::unsupported(fmt::format("NVIDIA's Sanitizer API could not be started ({})", result_words(result)),
                        "--machine-code cannot be used together with a profiler, a debugger or compute-sanitizer");
  the_sanitizer().has_started = true;
}

void patch_module(CUcontext context, unsigned long long context_id, CUmodule module) {
  Sanitizer& sanitizer = the_sanitizer();
  if (!sanitizer.has_started) throw Unchecked("NVIDIA's Sanitizer API had not started yet");
  const std::scoped_lock serial(sanitizer.patching);
  if (const std::scoped_lock lock(sanitizer.mutex); sanitizer.patched_modules.contains({module, context_id})) return;
  const OutsideCapture outside;
  if (!sanitizer.contexts_with_patches.contains(context_id))
    require_patching(sanitizer.api.add_patches(cuvet_patches_fatbin, context), "load the checks for this GPU");
  sanitizer.contexts_with_patches.insert(context_id);
  for (const Patch& patch : kPatches) {
    const sanitizer::Result result = sanitizer.api.patch_instructions(patch.instruction, module, patch.function);
    if (patch.is_required) require_patching(result, "choose its instructions");
  }
  require_patching(sanitizer.api.patch_module(module), "patch it");
  const std::scoped_lock lock(sanitizer.mutex);
  sanitizer.patched_modules.emplace(module, context_id);
}

Range find_code(CUmodule module, const char* name) {
  Range code{};
  return the_sanitizer().api.get_function_pc_and_size(module, name, &code.base, &code.size_bytes) == 0 ? code : Range{};
}

void with_patch_data(DataFinder data_for, absl::FunctionRef<void()> launch) {
  const DataFinder* const outer = std::exchange(data_finder, &data_for);
  launch();
  data_finder = outer;
}

bool has_driver_allocated(uint64_t address) {
  Sanitizer& sanitizer = the_sanitizer();
  const std::scoped_lock lock(sanitizer.mutex);
  const auto next = sanitizer.ever_allocated.upper_bound(address);
  return next != sanitizer.ever_allocated.begin() && address < std::prev(next)->second;
}

}  // namespace cuvet::gpu
