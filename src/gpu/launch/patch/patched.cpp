#include "gpu/launch/patch/patched.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "check/explain/kernel_wording.h"
#include "check/state/bounds.h"
#include "gpu/launch/collect.h"
#include "gpu/launch/patch/abi.h"
#include "gpu/launch/patch/sanitizer.h"
#include "report/settings.h"
#include "report/unchecked.h"
#include "report/writer.h"

namespace cuvet::gpu {
namespace {

constexpr unsigned kFirstArchitectureWithReservedStart = 90;

// It is overwritten in the order of its stream, so each kernel finds its own data there.
struct DataBuffer {
  CUdeviceptr address = 0;
  size_t capacity = 0;
};

struct PatchedKernels {
  std::mutex mutex;
  std::map<std::pair<unsigned long long, const Signature*>, std::shared_ptr<LoadedKernel>> kernels;  // by context id
  std::map<std::pair<unsigned long long, unsigned long long>, DataBuffer> buffers;  // by the ids of context and stream
  std::map<unsigned long long, uint32_t> stack_ends;                                // by context id
};

PatchedKernels& patched_kernels() {
  static auto& all = *new PatchedKernels;
  return all;
}

void list_unpatched(std::string_view name, std::string_view why) {
  report::unchecked(report::Omission::kKernel,
                    name.empty() ? "some kernels" : fmt::format("kernel `{}`", check::function_name(name)), why,
                    [] { return host::Stack::capture().location(); });
}

std::shared_ptr<const analysis::Kernel> describe_machine_code(const std::string& name) {
  using analysis::Access;
  ptx::Function entry{.name = name, .is_kernel = true};
  entry.body.emplace_back().opcode = ptx::Op::kRet;
  auto module = std::make_shared<ptx::Module>();
  module->functions.push_back(entry);
  auto kernel = std::make_shared<analysis::Kernel>();
  kernel->module = std::move(module);
  kernel->functions.emplace(0, std::move(entry));
  constexpr Access kAccesses[kPatchedAccessKinds] = {Access::kLoad, Access::kStore, Access::kAtomic};
  for (uint32_t site = 0; site < kPatchedSites; ++site)
    kernel->sites.push_back({.access = kAccesses[site % kPatchedAccessKinds]});
  return kernel;
}

// The driver does not tell where a thread's stack ends, so a kernel with one small array is asked.
uint32_t find_stack_end(const Context& context) {
  constexpr const char* kProbe = R"(
    .version 7.0
    .target sm_70
    .address_size 64
    .visible .entry cuvet_find_stack_end(.param .u64 result) {
      .local .align 16 .b8 array[16];
      .reg .b64 %rd<2>;
      mov.u64 %rd0, array;
      st.local.u64 [%rd0], %rd0;
      add.u64 %rd0, %rd0, 16;
      ld.param.u64 %rd1, [result];
      st.u64 [%rd1], %rd0;
      ret;
    })";
  const OutsideCapture outside;
  CUdeviceptr result = context.allocate(sizeof(uint64_t));
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  CUlaunchConfig config{1, 1, 1, 1, 1, 1};
  void* arguments[] = {&result};
  constexpr const char* kDoing = "find the end of the stack";
  require_success(CUVET_DRIVER(cuModuleLoadData)(&module, kProbe), kDoing);
  require_success(CUVET_DRIVER(cuModuleGetFunction)(&function, module, "cuvet_find_stack_end"), kDoing);
  require_success(CUVET_DRIVER(cuStreamCreate)(&config.hStream, CU_STREAM_NON_BLOCKING), kDoing);
  require_success(CUVET_DRIVER(cuLaunchKernelEx)(&config, function, +arguments, static_cast<void**>(nullptr)), kDoing);
  require_success(CUVET_DRIVER(cuStreamSynchronize)(config.hStream), kDoing);
  CUVET_DRIVER(cuStreamDestroy)(config.hStream);
  uint64_t end = 0;
  return context.read(&end, result, sizeof end) && end <= UINT32_MAX ? static_cast<uint32_t>(end) : 0;
}

std::shared_ptr<LoadedKernel> load_patched(Context& context, CUmodule module, CUfunction function,
                                           const Signature& signature) {
  auto loaded = std::make_shared<LoadedKernel>();
  loaded->kernel = describe_machine_code(signature.name);
  loaded->original = loaded->function = function;
  loaded->context_id = context.id;
  const auto size_of = [&](CUfunction_attribute attribute) {
    int bytes = 0;
    require_success(CUVET_DRIVER(cuFuncGetAttribute)(&bytes, attribute, function), "describe it");
    return static_cast<uint32_t>(bytes);
  };
  const auto [stack_end, is_first] = patched_kernels().stack_ends.try_emplace(context.id);
  if (is_first) stack_end->second = find_stack_end(context);
  loaded->patched = {size_of(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES), stack_end->second,
                     size_of(CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES), find_code(module, signature.name.c_str())};
  loaded->records = context.allocate(kPatchedSites * sizeof(SiteRecord));
  return loaded;
}

void add_argument(PatchData& data, const Range& range) {
  const auto is_same = [&](const Range& known) { return known.base == range.base; };
  if (range.size_bytes != 0 && data.argument_count < PatchData::kMostArguments &&
      std::none_of(data.arguments, data.arguments + data.argument_count, is_same))
    data.arguments[data.argument_count++] = range;
}

PatchData data_of_launch(Context& context, const PatchedLaunch& patched, uint64_t table, const host::Stack& stack) {
  const check::State& state = context.checker.state;
  const check::UncheckedLaunch& launch = *patched.launch;
  PatchData data{.ticket = context.add_launch({0, patched.kernel, launch.shape, stack, state.allocations.now()}),
                 .code = patched.kernel->patched->code,
                 .static_shared_bytes = patched.kernel->patched->static_shared_bytes,
                 .shared_start = context.architecture >= kFirstArchitectureWithReservedStart ? kReservedSharedBytes : 0,
                 .stack_end = patched.kernel->patched->stack_end,
                 .frame_bytes = patched.kernel->patched->frame_bytes,
                 .table = reinterpret_cast<const TableHeader*>(table),
                 .state = reinterpret_cast<DeviceState*>(context.state),
                 .records = reinterpret_cast<SiteRecord*>(patched.kernel->records)};
  std::vector<check::Address> unknown;
  for (const check::UncheckedLaunch::Pointer& pointer : launch.pointers) {
    const check::Bounds bounds = check::bounds_for(state, pointer.address);
    if (!bounds.allocation || bounds.allocation->released)
      unknown.push_back(pointer.address);
    else if (bounds.allocation->live() && !bounds.allocation->has_parts)
      add_argument(data, {bounds.begin, bounds.end - bounds.begin});
  }
  data.known_argument_count = data.argument_count;
  for (const check::Address address : unknown)
    if (data.argument_count < PatchData::kMostArguments) add_argument(data, context.learn_foreign(address, false));
  return data;
}

DataBuffer allocate_buffer(const Context& context, size_t capacity) {
  while (true) {
    const CUdeviceptr address = context.allocate(capacity * sizeof(PatchData));
    size_t usable = 0;
    while (usable < capacity && is_patch_data(address + usable * sizeof(PatchData))) usable++;
    if (usable == capacity) return {address, capacity};
  }
}

CUdeviceptr send_data(Context& context, CUstream stream, std::span<const PatchData> data) {
  unsigned long long stream_id = 0;
  require_success(CUVET_DRIVER(cuStreamGetId)(stream, &stream_id), "name its stream");
  std::unique_lock lock(patched_kernels().mutex);
  DataBuffer& buffer = patched_kernels().buffers[{context.id, stream_id}];
  // A kernel may still be reading the old one.
  if (buffer.capacity < data.size()) buffer = allocate_buffer(context, 2 * data.size());
  const CUdeviceptr address = buffer.address;
  lock.unlock();
  require_success(CUVET_DRIVER(cuMemcpyHtoDAsync)(address, data.data(), data.size_bytes(), stream), "copy its bounds");
  return address;
}

// Where the data of each kernel starts, and whether the Sanitizer API has asked for it.
struct Slot {
  size_t index = 0;
  bool was_given = false;
};
using Slots = std::map<std::string_view, Slot>;

// Nodes that agree in their kernel and shape share their data.
std::vector<PatchData> data_of_launches(Context& context, CUstream stream, std::span<const PatchedLaunch> launches,
                                        Slots& slots) {
  std::map<std::string_view, std::map<uint32_t, const PatchedLaunch*>> by_kernel;
  for (const PatchedLaunch& patched : launches) {
    const device::LaunchShape& shape = patched.launch->shape;
    by_kernel[patched.launch->kernel].emplace(hash_shape(shape.grid, shape.block), &patched);
  }
  const host::Stack stack = host::Stack::capture();
  const uint64_t table = context.table_for(stream);
  std::vector<PatchData> data;
  for (const auto& [name, by_shape] : by_kernel) {
    slots[name].index = data.size();
    for (const auto& [hash, patched] : by_shape) {
      data.push_back(data_of_launch(context, *patched, table, stack));
      data.back().shape_hash = hash;
      data.back().index = static_cast<uint32_t>(data.size() - 1);
    }
  }
  for (PatchData& one : data) one.count = static_cast<uint32_t>(data.size());
  return data;
}

bool is_next_to(const check::Allocations& allocations, check::Sequence sequence, uint64_t address, uint64_t root) {
  if (const check::AllocationRef around = allocations.find(address, sequence); around && around->holds(address))
    return around->has_parts;
  const check::AllocationRef next = allocations.next_above(std::min(address, root));
  return root > address ? next && next->base == root : !next || next->base > address;
}

// For the padding after an allocation, the driver may give a range that starts with one of the program's.
bool is_memory_of_others(Context& context, uint64_t address) {
  if (has_driver_allocated(address)) return true;
  const Range range = context.learn_foreign(address, false);
  if (range.size_bytes == 0) return false;
  const check::Allocations& allocations = context.checker.state.allocations;
  const check::AllocationRef first = allocations.next_above(range.base - 1);
  return !first || first->released || first->memory != check::Memory::kDevice ||
         first->base - range.base >= range.size_bytes;
}

void count_patched_launch(std::string_view name) {
  static report::UncheckedCount& launches = report::unchecked(
      report::Omission::kMachineCode,
      "in machine code: races, tensor copies, mbarriers, and accesses that land in another live allocation or array",
      "only a kernel's PTX tells which pointer an address was computed from", {}, 0);
  launches.fetch_add(1, std::memory_order_relaxed);
  report::count_launch(name);
  expect_violations();
}

}  // namespace

std::shared_ptr<LoadedKernel> patch_kernel(Context& context, CUfunction function, const Signature& signature) try {
  if (report::settings().machine_code.empty()) return nullptr;
  const std::scoped_lock lock(patched_kernels().mutex);
  const auto [known, is_first] = patched_kernels().kernels.try_emplace({context.id, &signature});
  if (is_first ? !report::settings().checks_machine_code_of(signature.name) : !known->second) return nullptr;
  if (signature.name.empty()) throw Unchecked("the driver does not tell their names");
  if (signature.is_of_kernel)
    require_success(CUVET_DRIVER(cuKernelGetFunction)(&function, reinterpret_cast<CUkernel>(function)), "load it");
  CUmodule module = nullptr;
  require_success(CUVET_DRIVER(cuFuncGetModule)(&module, function), "name its module");
  patch_module(context.handle, context.id, module);
  if (is_first) known->second = load_patched(context, module, function, signature);
  return known->second;
} catch (const Unchecked& reason) {
  list_unpatched(signature.name, reason.what());
  return nullptr;
}

void settle_near_miss(Context& context, check::Sequence sequence, Notice& notice) {
  if (notice.root == 0) return;
  if (notice.kind == ViolationKind::kUnknownMemory && !is_memory_of_others(context, notice.address))
    notice.kind = ViolationKind::kBadAddress;
  if (!is_next_to(context.checker.state.allocations, sequence, notice.address, notice.root)) notice.root = 0;
}

int launch_patched(Context& context, CUstream stream, std::span<const PatchedLaunch> launches,
                   absl::FunctionRef<int()> forward) {
  if (launches.empty()) return forward();
  Slots slots;
  CUdeviceptr address = 0;
  std::string why_not = "NVIDIA's Sanitizer API did not announce its launch";
  try {
    address = send_data(context, stream, data_of_launches(context, stream, launches, slots));
  } catch (const Unchecked& reason) {
    why_not = reason.what();
    slots.clear();
  }
  const auto data_for = [&](std::string_view name) -> CUdeviceptr {
    const auto slot = slots.find(name);
    if (slot == slots.end()) return 0;
    slot->second.was_given = true;
    return address + slot->second.index * sizeof(PatchData);
  };
  int status = 0;
  with_patch_data(data_for, [&] { status = forward(); });
  if (status != 0) return status;
  for (const PatchedLaunch& patched : launches) {
    const auto slot = slots.find(patched.launch->kernel);
    if (slot != slots.end() && slot->second.was_given) {
      count_patched_launch(patched.launch->kernel);
    } else {
      list_unpatched(patched.launch->kernel, why_not);
      report::count_unchecked_launch(patched.launch->kernel);
    }
  }
  return 0;
}

}  // namespace cuvet::gpu
