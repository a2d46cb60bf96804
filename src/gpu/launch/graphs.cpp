#include "gpu/launch/graphs.h"

#include <cstring>
#include <set>
#include <utility>

#include "check/kernels/launch_filter.h"
#include "check/kernels/textures.h"
#include "check/state/bounds.h"
#include "gpu/launch/patch/patched.h"
#include "gpu/launch/races/finder.h"
#include "gpu/launch/unchecked.h"
#include "gpu/launch/unwritten/tracker.h"
#include "report/settings.h"
#include "report/writer.h"

namespace cuvet::gpu {
namespace {

constexpr size_t kChunkBytes = 16 << 10;

// Device memory for bounds, with the host's copy of it.
struct Chunk {
  CUdeviceptr address = 0;
  std::vector<std::byte> bytes;
  size_t used_bytes = 0;
};

struct GraphKernel {
  CUgraphNode node = nullptr;
  CUDA_KERNEL_NODE_PARAMS given{};  // without the arguments
  std::vector<std::byte> parameters;
  LaunchRecord launch;
  size_t chunk = 0, offset_bytes = 0;
  std::shared_ptr<check::ForeseenLaunch> foreseen;
  std::shared_ptr<const races::Recording> recording;  // null if it is not checked for races
  std::shared_ptr<LoadedKernel> plain;                // without the recording
  bool is_cooperative = false;
};

// A kernel that is not instrumented.
struct UncheckedNode {
  check::UncheckedLaunch launch;
  CUfunction function = nullptr;
  std::shared_ptr<LoadedKernel> patched;  // under --machine-code
};
using UncheckedNodes = std::map<CUgraphNode, UncheckedNode>;

struct Executable {
  Context* context = nullptr;
  unsigned long long context_id = 0;
  std::vector<Chunk> chunks;
  DeviceTable table;
  CUevent finished = nullptr;  // its last launch
  std::vector<GraphKernel> kernels;
  UncheckedNodes unchecked;
  std::optional<check::UncheckedLaunch> all_unchecked;  // these two are made from those at the next launch
  std::vector<PatchedLaunch> patched;
  check::Sequence sequence = check::kNever;  // that the bounds are for
  check::RestrictionsRef restrictions;
  std::optional<uint64_t> shadows_made;  // by then, if its kernels needed none
  host::Stack stack;
  bool has_conditional_node = false;
};

struct Executables {
  std::mutex mutex;
  std::map<CUgraphExec, Executable> live;
  std::map<CUgraphNode, std::vector<CUgraph>> conditional_bodies;
  std::vector<Executable> retired;  // their memory serves again once their last launch is over
};

Executables& executables() {
  static auto& all = *new Executables;
  return all;
}

void drop_kernels(Executable& executable, std::vector<GraphKernel>& kernels) {
  for (const GraphKernel& kernel : kernels)
    if (kernel.launch.ticket != 0) executable.context->release_launch(kernel.launch.ticket);
  kernels.clear();
}

Executable make_executable(Context& context) {
  const OutsideCapture outside;
  std::vector<Executable>& retired = executables().retired;
  std::erase_if(retired, [](const Executable& old) { return old.context_id != old.context->id; });
  for (auto old = retired.begin(); old != retired.end(); ++old) {
    if (old->context != &context || CUVET_DRIVER(cuEventQuery)(old->finished) != CUDA_SUCCESS) continue;
    Executable reused = std::move(*old);
    retired.erase(old);
    return reused;
  }
  Executable fresh{&context, context.id};
  require_success(CUVET_DRIVER(cuEventCreate)(&fresh.finished, CU_EVENT_DISABLE_TIMING), "make an event");
  return fresh;
}

void reserve_bounds(Executable& executable, GraphKernel& kernel) {
  const size_t size_bytes = kernel.launch.instrumented->code.bounds_bytes;
  std::vector<Chunk>& chunks = executable.chunks;
  const auto fits = [&](const Chunk& chunk) { return chunk.used_bytes + size_bytes <= chunk.bytes.size(); };
  kernel.chunk = std::ranges::find_if(chunks, fits) - chunks.begin();
  if (const size_t capacity = std::max(kChunkBytes, size_bytes); kernel.chunk == chunks.size())
    chunks.push_back({executable.context->allocate(capacity), std::vector<std::byte>(capacity)});
  kernel.offset_bytes = std::exchange(chunks[kernel.chunk].used_bytes, chunks[kernel.chunk].used_bytes + size_bytes);
  std::fill_n(chunks[kernel.chunk].bytes.data() + kernel.offset_bytes, size_bytes, std::byte{0});
}

bool is_cooperative_node(CUgraphNode node) {
  CUkernelNodeAttrValue value{};
  return CUVET_DRIVER(cuGraphKernelNodeGetAttribute)(node, CU_LAUNCH_ATTRIBUTE_COOPERATIVE, &value) == CUDA_SUCCESS &&
         value.cooperative != 0;
}

device::LaunchShape shape_of_node(const CUDA_KERNEL_NODE_PARAMS& given) {
  return {{given.gridDimX, given.gridDimY, given.gridDimZ},
          {given.blockDimX, given.blockDimY, given.blockDimZ},
          given.sharedMemBytes};
}

std::optional<GraphKernel> describe_node(Context& context, CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS& given,
                                         bool is_cooperative, InstrumentedFinder find) {
  GraphKernel kernel{node, given};
  kernel.is_cooperative = is_cooperative;
  kernel.launch.shape = shape_of_node(given);
  kernel.launch.instrumented = kernel.plain = find(given);
  if (!kernel.launch.instrumented || !admits(*kernel.launch.instrumented, kernel.launch.shape)) return std::nullopt;
  kernel.parameters.resize(kernel.launch.instrumented->kernel->parameter_bytes);
  if (!gather_parameters(*kernel.launch.instrumented->kernel, given.kernelParams, given.extra,
                         kernel.parameters.data()))
    return std::nullopt;
  kernel.foreseen = foresee_launch(*kernel.launch.instrumented, kernel.launch.shape, kernel.parameters);
  if (const std::shared_ptr<races::Finder> finder = kernel.launch.instrumented->race_finder) {
    kernel.recording = finder->recording_for(context, kernel.launch.shape, kernel.parameters, is_cooperative);
    if (kernel.recording->form) kernel.launch.instrumented = kernel.recording->form;
  }
  return kernel;
}

// Calls `set` with the node's parameters: for its instrumented kernel if `executable` is given, and else as they were.
template <class Set>
CUresult set_node(GraphKernel& kernel, const Executable* executable, const Set& set) {
  std::vector<void*> arguments;
  for (const uint32_t offset : kernel.launch.instrumented->kernel->parameter_offsets)
    arguments.push_back(kernel.parameters.data() + offset);
  CUDA_KERNEL_NODE_PARAMS parameters = kernel.given;
  CUdeviceptr bounds = executable ? executable->chunks[kernel.chunk].address + kernel.offset_bytes : 0;
  if (executable) {
    arguments.push_back(&bounds);
    parameters.func = kernel.launch.instrumented->function;
    parameters.kern = nullptr;
    parameters.sharedMemBytes += kernel.launch.instrumented->code.added_shared_bytes;
  }
  parameters.kernelParams = arguments.data();
  parameters.extra = nullptr;
  return set(parameters);
}

CUresult set_in_graph(GraphKernel& kernel, const Executable* executable) {
  return set_node(kernel, executable, [&](const CUDA_KERNEL_NODE_PARAMS& parameters) {
    return CUVET_DRIVER(cuGraphKernelNodeSetParams)(kernel.node, &parameters);
  });
}

void put_in_graph(Executable& executable, GraphKernel& kernel) {
  const auto put = [&] {
    if (kernel.launch.instrumented->code.has_open_stack) executable.context->deepen_stack();
    reserve_bounds(executable, kernel);
    require_success(set_in_graph(kernel, &executable), "put it in its graph with checks");
  };
  try {
    put();
  } catch (const Unchecked& reason) {
    if (kernel.launch.instrumented == kernel.plain) throw;
    kernel.launch.instrumented = kernel.plain;
    kernel.recording = nullptr;
    put();
    races::list_race_gap(*kernel.plain->kernel, reason.what(), ptx::kNone);
  }
}

void find_kernel_nodes(Executable& executable, CUgraph graph, std::vector<CUgraphNode>& kernels) {
  size_t count = 0;
  if (CUVET_DRIVER(cuGraphGetNodes)(graph, static_cast<CUgraphNode*>(nullptr), &count) != CUDA_SUCCESS || count == 0)
    return;
  std::vector<CUgraphNode> nodes(count);
  CUVET_DRIVER(cuGraphGetNodes)(graph, nodes.data(), &count);
  for (CUgraphNode node : nodes) {
    CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;
    CUgraph child = nullptr;
    CUVET_DRIVER(cuGraphNodeGetType)(node, &type);
    if (type == CU_GRAPH_NODE_TYPE_KERNEL) kernels.push_back(node);
    if (type == CU_GRAPH_NODE_TYPE_GRAPH && CUVET_DRIVER(cuGraphChildGraphNodeGetGraph)(node, &child) == CUDA_SUCCESS)
      find_kernel_nodes(executable, child, kernels);
    if (type != CU_GRAPH_NODE_TYPE_CONDITIONAL) continue;
    executable.has_conditional_node = true;
    const std::vector<CUgraph>& bodies = executables().conditional_bodies[node];
    if (bodies.empty())
      report::unchecked("the kernels in a conditional node of a graph", "it was made in a way that cuvet does not see");
    for (CUgraph body : bodies) find_kernel_nodes(executable, body, kernels);
  }
}

UncheckedNode describe_unchecked_node(const Context& context, const CUDA_KERNEL_NODE_PARAMS& given) {
  CUfunction function = given.func ? given.func : reinterpret_cast<CUfunction>(given.kern);
  const Signature& signature = signature_of(function);
  check::UncheckedLaunch launch{.kernel = signature.name, .shape = shape_of_node(given)};
  find_pointer_arguments(context.checker.state.allocations, signature, given.kernelParams, given.extra, launch);
  return {std::move(launch), function};
}

void patch_node(Context& context, UncheckedNode& node) {
  node.patched = patch_kernel(context, node.function, signature_of(node.function));
}

check::UncheckedLaunch join_unchecked_nodes(const UncheckedNodes& nodes) {
  constexpr size_t kMostPointers = 64;
  std::set<std::string_view> names;
  std::set<check::Address> addresses;
  check::UncheckedLaunch launch{.is_patched = true};
  for (const auto& [handle, node] : nodes) {
    names.insert(node.launch.kernel);
    launch.is_patched &= node.patched != nullptr;
    for (const check::UncheckedLaunch::Pointer& pointer : node.launch.pointers)
      if (addresses.size() < kMostPointers && addresses.insert(pointer.address).second)
        launch.pointers.push_back({pointer.address});
  }
  launch.graph_kernels = std::make_shared<std::vector<std::string_view>>(names.begin(), names.end());
  return launch;
}

// Returns the kernels that it left as they were.
UncheckedNodes instrument_nodes(Executable& executable, CUgraph graph, InstrumentedFinder find,
                                std::vector<GraphKernel>& kernels) {
  UncheckedNodes unchecked;
  std::vector<CUgraphNode> nodes;
  find_kernel_nodes(executable, graph, nodes);
  for (Chunk& chunk : executable.chunks) chunk.used_bytes = 0;
  for (CUgraphNode node : nodes) {
    CUDA_KERNEL_NODE_PARAMS given{};
    const bool is_described = CUVET_DRIVER(cuGraphKernelNodeGetParams)(node, &given) == CUDA_SUCCESS;
    unchecked[node] = is_described ? describe_unchecked_node(*executable.context, given) : UncheckedNode();
    if (!is_described) continue;
    std::optional<GraphKernel> kernel =
        describe_node(*executable.context, node, given, is_cooperative_node(node), find);
    if (!kernel) continue;
    try {
      put_in_graph(executable, *kernel);
      kernels.push_back(std::move(*kernel));
      unchecked.erase(node);
    } catch (const Unchecked& reason) {
      check::list_unchecked_kernel(kernel->launch.instrumented->kernel->entry_function().name, reason.what());
    }
  }
  for (auto& [handle, node] : unchecked) patch_node(*executable.context, node);
  return unchecked;
}

// A kernel may use its times in the race check's arenas only once, so it must run just once for each launch by the
// host.
bool runs_each_kernel_once(const Executable& executable, CUgraphExec handle, CUstream stream) {
  cuuint64_t flags = 0;
  CUVET_DRIVER(cuGraphExecGetFlags)(handle, &flags);
  return !executable.has_conditional_node && (flags & CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH) == 0 &&
         !is_being_captured(stream);
}

// Returns whether the bounds have changed.
bool bind_race_cells(Executable& executable, CUgraphExec handle, ShadowMemory::Use& shadows) {
  const auto needs_arena = [](const GraphKernel& kernel) {
    return kernel.recording && kernel.recording->needs_arena();
  };
  if (std::ranges::none_of(executable.kernels, needs_arena)) return false;
  const bool can_bind = runs_each_kernel_once(executable, handle, shadows.stream());
  // No arena can be cleared between two kernels of a graph, so all must share one round of its times.
  uint64_t times = 0;
  const auto takes_times = [&](const GraphKernel& kernel) {
    if (!can_bind || times + kernel.recording->times() > races::Arenas::kMostTimes) return false;
    times += kernel.recording->times();
    return true;
  };
  for (const GraphKernel& kernel : executable.kernels)
    if (needs_arena(kernel)) takes_times(kernel);
  if (times != 0) executable.context->race_arenas.expect(shadows, std::exchange(times, 0));
  bool has_changed = false;
  for (const GraphKernel& kernel : executable.kernels) {
    if (!needs_arena(kernel)) continue;
    const bool has_times = takes_times(kernel);
    has_changed |= kernel.recording->bind(*executable.context, has_times ? &shadows : nullptr,
                                          executable.chunks[kernel.chunk].bytes.data() + kernel.offset_bytes);
    if (!has_times)
      races::list_race_gap(*kernel.launch.instrumented->kernel,
                           can_bind ? "its graph has too many blocks in all" : "its graph may run it again by itself",
                           ptx::kNone);
  }
  return has_changed;
}

// Without a stream, for a graph that may be launched from the device, before the host has ever launched it.
void renew_bounds(Executable& executable, std::optional<CUstream> stream, const host::Stack& stack) {
  Context& context = *executable.context;
  const check::Sequence now = context.checker.state.allocations.now();
  if (stream) CUVET_DRIVER(cuStreamWaitEvent)(*stream, executable.finished, 0U);
  for (GraphKernel& kernel : executable.kernels) {
    std::byte* bounds = executable.chunks[kernel.chunk].bytes.data() + kernel.offset_bytes;
    if (!stream) std::fill_n(bounds, kernel.launch.instrumented->code.bounds_bytes, std::byte{0});
    kernel.launch.stack = stack;
    kernel.launch.sequence = now;
    kernel.launch.memory =
        check::memory_of_launch(context.checker.state, context.device,
                                kernel.launch.instrumented->kernel->entry_function().name, kernel.parameters);
    // A new ticket, so that a mistake which the last bounds already showed is posted again.
    if (kernel.launch.ticket != 0) context.release_launch(std::exchange(kernel.launch.ticket, 0));
    kernel.launch.ticket = context.pin_launch(kernel.launch);
    const bool needs_table =
        write_bounds(context, *kernel.launch.instrumented, kernel.parameters.data(), bounds, kernel.launch.memory);
    if (kernel.recording && kernel.recording->form && (!stream || !kernel.recording->needs_arena()))
      kernel.recording->bind(context, nullptr, bounds);
    const LaunchHeader header{needs_table && stream ? context.renew(executable.table, *stream) : 0,
                              kernel.launch.ticket};
    std::memcpy(bounds, &header, sizeof header);
  }
  for (const Chunk& chunk : executable.chunks) {
    if (chunk.used_bytes == 0) continue;
    if (!stream)
      context.write(chunk.address, chunk.bytes.data(), chunk.used_bytes);
    else
      require_success(CUVET_DRIVER(cuMemcpyHtoDAsync)(chunk.address, chunk.bytes.data(), chunk.used_bytes, *stream),
                      "copy its bounds");
  }
  executable.sequence = stream ? now : check::kNever;
  executable.restrictions = context.checker.state.permissions.restrictions(context.device);
  executable.stack = stack;
}

// A launch from the device would use the shadows that the host's last launch had.
bool can_have_shadows(CUgraphExec handle) {
  cuuint64_t flags = 0;
  CUVET_DRIVER(cuGraphExecGetFlags)(handle, &flags);
  return report::settings().checks == report::Checks::kAll && (flags & CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH) == 0;
}

// Returns whether they differ from those of the last launch.
bool bind_shadows(Executable& executable, ShadowMemory::Use& shadows, const host::Stack& stack) {
  check::State& state = executable.context->checker.state;
  unwritten::Tracker& tracker = unwritten::Tracker::of(state);
  if (executable.sequence == state.allocations.now() && executable.shadows_made == tracker.shadows_made()) {
    for (const GraphKernel& kernel : executable.kernels)
      check::record_launch(state, *kernel.launch.instrumented->kernel, kernel.parameters);
    return false;
  }
  std::vector<std::vector<std::byte>> before;
  before.reserve(executable.chunks.size());
  for (const Chunk& chunk : executable.chunks)
    before.emplace_back(chunk.bytes.data(), chunk.bytes.data() + chunk.used_bytes);
  std::vector<unwritten::Launch> launches;
  launches.reserve(executable.kernels.size());
  for (GraphKernel& kernel : executable.kernels) {
    kernel.launch.stack = stack;
    launches.push_back(
        {kernel.launch, kernel.parameters, executable.chunks[kernel.chunk].bytes.data() + kernel.offset_bytes});
  }
  executable.shadows_made = tracker.bind(*executable.context, shadows, launches);
  return !std::ranges::equal(before, executable.chunks, [](const std::vector<std::byte>& bytes, const Chunk& chunk) {
    return bytes.empty() || std::memcmp(bytes.data(), chunk.bytes.data(), bytes.size()) == 0;
  });
}

// One marker follows the whole graph, so a fault is traced to the launch but not to its node.
int launch_with_marker(Executable& executable, CUstream stream, absl::FunctionRef<int()> forward) {
  if (executable.unchecked.empty() || is_being_captured(stream)) return forward();
  if (!executable.all_unchecked) {
    executable.all_unchecked = join_unchecked_nodes(executable.unchecked);
    executable.patched.clear();
    for (const auto& [handle, node] : executable.unchecked)
      if (node.patched) executable.patched.push_back({node.patched, &node.launch});
  }
  Context& context = *executable.context;
  const int status = launch_unchecked(context, stream, *executable.all_unchecked,
                                      [&] { return launch_patched(context, stream, executable.patched, forward); });
  for (const auto& [handle, node] : executable.unchecked) {
    if (status == 0 && !node.patched) report::count_unchecked_launch(node.launch.kernel);
    check::count_unlimited_launch(node.launch.kernel);
  }
  return status;
}

void list_unchecked_graph(const Unchecked& reason) { report::unchecked("the kernels of a graph", reason.what()); }

}  // namespace

int with_instrumented_kernels_in_graph(Context& context, CUgraph graph, const CUgraphExec* handle, bool is_update,
                                       InstrumentedFinder find, absl::FunctionRef<int()> forward) {
  Executables& all = executables();
  const std::scoped_lock lock(all.mutex);
  const auto known = is_update ? all.live.find(*handle) : all.live.end();
  Executable executable;
  try {
    executable = known == all.live.end() ? make_executable(context) : std::move(all.live.extract(known).mapped());
  } catch (const Unchecked& reason) {
    list_unchecked_graph(reason);
    return forward();
  }
  if (!is_update) executable.has_conditional_node = false;
  executable.sequence = check::kNever;  // even a failed update clears the host's copy of the bounds
  std::vector<size_t> used_before(executable.chunks.size());
  std::ranges::transform(executable.chunks, used_before.begin(), &Chunk::used_bytes);
  std::vector<GraphKernel> kernels;
  UncheckedNodes unchecked = instrument_nodes(executable, graph, find, kernels);
  const int status = forward();
  for (GraphKernel& kernel : kernels) set_in_graph(kernel, nullptr);
  if (status == 0) {
    drop_kernels(executable, executable.kernels);
    executable.kernels = std::move(kernels);
    executable.unchecked = std::move(unchecked);
    executable.all_unchecked.reset();
  } else {
    for (size_t i = 0; i < used_before.size(); i++) executable.chunks[i].used_bytes = used_before[i];
  }
  try {
    if (status == 0 && !is_update) renew_bounds(executable, std::nullopt, host::Stack::capture());
  } catch (const Unchecked& reason) {
    list_unchecked_graph(reason);
  }
  if (status == 0 || is_update)
    all.live.insert_or_assign(*handle, std::move(executable));
  else
    all.retired.push_back(std::move(executable));
  return status;
}

void set_graph_kernel(CUgraphExec handle, CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS& parameters,
                      InstrumentedFinder find) try {
  Executables& all = executables();
  const std::scoped_lock lock(all.mutex);
  const auto known = all.live.find(handle);
  if (known == all.live.end()) return;
  Executable& executable = known->second;
  const auto old = std::ranges::find(executable.kernels, node, &GraphKernel::node);
  // After an update the program may name a node of the first graph, so it is not known which kernel it replaces.
  if (old == executable.kernels.end() && !executable.unchecked.contains(node))
    for (GraphKernel& other : executable.kernels) other.foreseen = nullptr;
  const auto position = old - executable.kernels.begin();
  const bool is_cooperative = old == executable.kernels.end() ? is_cooperative_node(node) : old->is_cooperative;
  std::optional<GraphKernel> kernel = describe_node(*executable.context, node, parameters, is_cooperative, find);
  if (kernel && old != executable.kernels.end() && old->launch.instrumented == kernel->launch.instrumented) {
    kernel->chunk = old->chunk;
    kernel->offset_bytes = old->offset_bytes;
  } else if (kernel) {
    reserve_bounds(executable, *kernel);
  }
  if (old != executable.kernels.end()) {
    if (old->launch.ticket != 0) executable.context->release_launch(old->launch.ticket);
    executable.kernels.erase(old);
  }
  executable.unchecked[node] = describe_unchecked_node(*executable.context, parameters);
  executable.all_unchecked.reset();
  executable.sequence = check::kNever;
  if (!kernel) return patch_node(*executable.context, executable.unchecked[node]);
  const auto set = [&](const CUDA_KERNEL_NODE_PARAMS& instrumented) {
    return CUVET_DRIVER(cuGraphExecKernelNodeSetParams)(handle, node, &instrumented);
  };
  require_success(set_node(*kernel, &executable, set), "put a kernel in it with checks");
  executable.kernels.insert(executable.kernels.begin() + position, std::move(*kernel));
  executable.unchecked.erase(node);
} catch (const Unchecked& reason) {
  list_unchecked_graph(reason);
}

void remember_conditional_bodies(CUgraphNode node, std::span<const CUgraph> bodies) {
  Executables& all = executables();
  const std::scoped_lock lock(all.mutex);
  all.conditional_bodies[node].assign(bodies.begin(), bodies.end());
}

check::GraphKernels foresee_graph(CUgraphExec handle) {
  Executables& all = executables();
  const std::scoped_lock lock(all.mutex);
  check::GraphKernels found;
  const auto known = all.live.find(handle);
  if (known == all.live.end() || known->second.context_id != known->second.context->id) return found;
  for (const GraphKernel& kernel : known->second.kernels)
    if (kernel.foreseen) found.by_node.emplace_back(kernel.node, kernel.foreseen);
  return found;
}

int launch_graph(check::State& state, CUgraphExec handle, CUstream stream, absl::FunctionRef<int()> forward) {
  Executables& all = executables();
  const std::scoped_lock lock(all.mutex);
  const auto known = all.live.find(handle);
  if (known == all.live.end() || !known->second.unchecked.empty()) state.initialization.assume_all_written();
  if (known == all.live.end() || known->second.context_id != known->second.context->id) {
    note_unlogged_work();
    return forward();
  }
  Executable& executable = known->second;
  if (executable.kernels.empty()) return launch_with_marker(executable, stream, forward);
  const host::Stack stack = host::Stack::capture();
  if (const check::Sequence now = state.allocations.now(); state.textures.any_outlived_memory(now))
    for (const GraphKernel& kernel : executable.kernels)
      check::judge_texture_arguments(state, {kernel.launch.instrumented->kernel, kernel.launch.shape, stack, now},
                                     kernel.parameters);
  ShadowMemory::Use shadows(executable.context->shadows, stream);
  const bool has_shadows = can_have_shadows(handle);
  try {
    if (bind_race_cells(executable, handle, shadows)) executable.sequence = check::kNever;
    if (has_shadows && bind_shadows(executable, shadows, stack)) executable.sequence = check::kNever;
    if (executable.sequence != state.allocations.now() || executable.stack != stack ||
        executable.restrictions != state.permissions.restrictions(executable.context->device))
      renew_bounds(executable, stream, stack);
  } catch (const Unchecked& reason) {
    list_unchecked_graph(reason);
  }
  const int status = launch_with_marker(executable, stream, forward);
  if (status != 0) return status;
  CUVET_DRIVER(cuEventRecord)(executable.finished, stream);
  for (const GraphKernel& kernel : executable.kernels) {
    if (!has_shadows) check::record_launch(state, *kernel.launch.instrumented->kernel, kernel.parameters);
    count_instrumented_launch(state, kernel.launch);
    if (kernel.recording) kernel.recording->list_gaps(*kernel.launch.instrumented->kernel);
    check::count_unlimited_launch(kernel.launch.instrumented->kernel->entry_function().name);
  }
  if (has_shadows) unwritten::Tracker::of(state).ask_after_graph(*executable.context, shadows);
  return 0;
}

void forget_graph(CUgraphExec handle) {
  Executables& all = executables();
  const std::scoped_lock lock(all.mutex);
  auto known = all.live.extract(handle);
  if (!known) return;
  drop_kernels(known.mapped(), known.mapped().kernels);
  all.retired.push_back(std::move(known.mapped()));
}

}  // namespace cuvet::gpu
