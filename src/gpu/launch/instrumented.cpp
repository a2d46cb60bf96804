#include "gpu/launch/instrumented.h"

#include <absl/container/inlined_vector.h>
#include <fmt/core.h>

#include <cstring>
#include <utility>

#include "base/own_stack.h"
#include "check/calls/lifetimes.h"
#include "check/explain/kernel_wording.h"
#include "check/kernels/arguments.h"
#include "check/kernels/declarations.h"
#include "check/kernels/textures.h"
#include "check/order/foreseen.h"
#include "check/state/bounds.h"
#include "device/null_page.h"
#include "gpu/launch/collect.h"
#include "gpu/launch/races/finder.h"
#include "gpu/launch/tensor_maps.h"
#include "gpu/launch/timing.h"
#include "gpu/launch/unwritten/tracker.h"
#include "host/mapping.h"
#include "instrument/prepare.h"
#include "ptx/module.h"
#include "report/exemptions.h"
#include "report/launch_label.h"
#include "report/settings.h"
#include "report/unchecked.h"
#include "report/writer.h"

namespace cuvet::gpu {
namespace {

constexpr int kFirstDriverWithFrequencies = 13000;
constexpr size_t kLargeKernelInstructions = 2000, kMostRecordingInstructions = 20000, kMostSpecializations = 2;
// The driver would take minutes to optimise a kernel with more calls.
constexpr size_t kMostOptimizedTests = 5000;

class LoadedOriginal final : public Original {
 public:
  LoadedOriginal(const Context& context, CUfunction function) : context_(context) {
    require_success(CUVET_DRIVER(cuFuncGetModule)(&module_, function), "name its module");
  }

  uint64_t address_of(const ptx::Variable& variable) override {
    CUdeviceptr address = 0;
    size_t size_bytes = 0;
    const CUresult status = CUVET_DRIVER(cuModuleGetGlobal)(&address, &size_bytes, module_, variable.name.c_str());
    return status == CUDA_SUCCESS && size_bytes == variable.size_bytes ? address : 0;
  }

  uint64_t read_word(uint64_t address) override {
    uint64_t word = 0;
    if (!context_.read(&word, address, sizeof word))
      throw Unchecked("the driver failed to read the addresses of its functions");
    return word;
  }

 private:
  const Context& context_;
  CUmodule module_ = nullptr;
};

int attribute_of(CUfunction function, CUfunction_attribute attribute) {
  int value = 0;
  require_success(CUVET_DRIVER(cuFuncGetAttribute)(&value, attribute, function), "describe it");
  return value;
}

constexpr int kRegistersOfScheduler = 512, kSchedulers = 4, kRegisterGrain = 8, kFewestRegisters = 32,
              kMostRegisters = 255;

int warps_of_scheduler(int registers) {
  return kRegistersOfScheduler /
         std::max((registers + kRegisterGrain - 1) / kRegisterGrain * kRegisterGrain, kFewestRegisters);
}

// The most registers with which as many warps fit as with these.
int fill_registers(int registers) {
  return std::min(kRegistersOfScheduler / warps_of_scheduler(registers) / kRegisterGrain * kRegisterGrain,
                  kMostRegisters);
}

// The tests need a few registers. Spills cost more than giving up a quarter of the resident blocks.
int registers_for_checks(int original, uint64_t block_threads) {
  const int raised = fill_registers(std::min(original + kRegisterGrain, kMostRegisters));
  const auto blocks = [&](int registers) {
    return kSchedulers * warps_of_scheduler(registers) / std::max<uint64_t>((block_threads + 31) / 32, 1);
  };
  return blocks(raised) > 0 && 4 * blocks(raised) >= 3 * blocks(original) ? raised : fill_registers(original);
}

// PTX 7.x came with CUDA 11.x, and so on. CUDA 12.6 brought no new version, so its successors lag by one.
unsigned newest_ptx_version(int driver_version) {
  const int major = driver_version / 1000, minor = driver_version % 1000 / 10;
  return 10 * (major - 4) + std::min(minor, 9) - (major == 12 && minor >= 6 ? 1 : 0);
}

// The driver keeps what it compiles in its own cache, under the text's hash.
CUmodule compile(const std::string& text, bool optimizes) {
  char log[512] = "";
  CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, CU_JIT_OPTIMIZATION_LEVEL};
  void* values[] = {log, reinterpret_cast<void*>(sizeof log - 1), nullptr};
  CUmodule module = nullptr;
  const CUresult status =
      CUVET_DRIVER(cuModuleLoadDataEx)(&module, text.c_str(), optimizes ? 2U : 3U, +options, +values);
  if (status != CUDA_SUCCESS && *log)
    throw Unchecked(fmt::format("the driver rejects its PTX: {}", std::string_view(log, std::strcspn(log, "\n"))));
  require_success(status, "compile its PTX");
  return module;
}

CUdeviceptr address_in(CUmodule module, const char* name) {
  CUdeviceptr address = 0;
  size_t size_bytes = 0;
  require_success(CUVET_DRIVER(cuModuleGetGlobal)(&address, &size_bytes, module, name), "load its checks");
  return address;
}

void mirror_attributes(LoadedKernel& instrumented) {
  instrumented.max_dynamic_shared_bytes =
      attribute_of(instrumented.original, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
  // Those that the kernel was compiled with cannot be set, and need not be.
  for (const CUfunction_attribute attribute :
       {CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
        CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH,
        CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH}) {
    int wanted = 0, given = 0;
    if (CUVET_DRIVER(cuFuncGetAttribute)(&wanted, attribute, instrumented.original) == CUDA_SUCCESS &&
        CUVET_DRIVER(cuFuncGetAttribute)(&given, attribute, instrumented.function) == CUDA_SUCCESS && wanted != given)
      CUVET_DRIVER(cuFuncSetAttribute)(instrumented.function, attribute, wanted);
  }
}

// A form of a kernel that records accesses for the race check.
struct RaceForm {
  std::shared_ptr<const races::Survey> survey;
  const races::Request* request = nullptr;
};

// The launches of the form have been admitted for the plain kernel.
void allow_most_shared_memory(const Context& context, LoadedKernel& form) {
  int most_bytes = 0;
  CUVET_DRIVER(cuDeviceGetAttribute)(&most_bytes, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN,
                                     context.device);
  require_success(
      CUVET_DRIVER(cuFuncSetAttribute)(form.function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                       most_bytes - attribute_of(form.function, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)),
      "give it more shared memory");
  form.max_dynamic_shared_bytes = INT_MAX;
}

std::shared_ptr<LoadedKernel> load_instrumented(Context& context, const KernelSource& source,
                                                const InstrumentationOptions& options, bool is_checked,
                                                const RaceForm& form = {}) {
  const OutsideCapture outside;
  auto loaded = std::make_shared<LoadedKernel>();
  loaded->original = source.original;
  loaded->context_id = context.id;
  loaded->is_checked = is_checked;
  loaded->race_survey = form.survey;
  loaded->kernel = form.survey ? form.survey->kernel
                               : instrument::prepare(source.module, ptx::find_function(*source.module, source.name));
  loaded->max_block_threads = attribute_of(source.original, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
  int driver_version = 0;
  CUVET_DRIVER(cuDriverGetVersion)(&driver_version);
  LoadedOriginal original(context, source.original);
  const int registers = attribute_of(source.original, CU_FUNC_ATTRIBUTE_NUM_REGS),
            at_same_occupancy = fill_registers(registers);
  const analysis::Summary& summary = loaded->kernel->summary;
  // Blocks that wait for each other may count on all being resident.
  const int allowed = options.block && !summary.may_poll() ? registers_for_checks(registers, options.block->count())
                                                           : at_same_occupancy;
  RewriteOptions rewriting{.function_addresses = source.function_addresses,
                           .tests_accesses = is_checked,
                           .finds_hazards = is_checked && options.checks == report::Checks::kAll,
                           .block = options.block,
                           .dynamic_shared_bytes = options.dynamic_shared_bytes,
                           .trusts_tensor_maps = options.trusts_tensor_maps,
                           .bounds_in_memory = options.for_graph,
                           .max_registers = static_cast<uint32_t>(allowed),
                           .standard_calls = summary.entry_instructions > kLargeKernelInstructions,
                           .newest_version = newest_ptx_version(driver_version),
                           .hints_frequencies = driver_version >= kFirstDriverWithFrequencies};
  if (form.survey) {
    rewriting.race_survey = form.survey.get();
    rewriting.races = form.request;
    rewriting.hints_frequencies = false;
  }
  const auto build = [&] {
    loaded->code = rewrite(*loaded->kernel, original, rewriting);
    return compile(std::exchange(loaded->code.ptx, {}), loaded->code.tests_out_of_line <= kMostOptimizedTests);
  };
  CUmodule module = nullptr;
  try {
    module = build();
  } catch (const Unchecked&) {
    if (std::exchange(rewriting.standard_calls, true)) throw;
    module = build();
  }
  require_success(CUVET_DRIVER(cuModuleGetFunction)(&loaded->function, module, std::string(source.name).c_str()),
                  "load its checks");
  if (loaded->code.misses_lifetimes) report::count(report::Exemption::kGpuLocalLifetimes);
  if (loaded->code.unwritten.misses_memory) report::count(report::Exemption::kGpuUnfollowedMemory);
  if (loaded->code.unwritten.lets_values_go) report::count(report::Exemption::kGpuFollowedValues);
  if (loaded->kernel->has_reached_inlining_limit) report::count(report::Exemption::kInliningLimit);
  if (loaded->code.relies_on_block || allowed != at_same_occupancy) loaded->block = options.block;
  loaded->records = address_in(module, kRecordsName);
  if (is_checked && options.checks == report::Checks::kAll && !form.survey)
    loaded->forecaster = std::make_shared<analysis::Forecaster>(
        loaded->kernel, [&](const ptx::Variable& variable) { return original.address_of(variable); });
  std::vector<uint64_t> constants{context.state};
  constants.insert(constants.end(), loaded->code.constants.begin(), loaded->code.constants.end());
  context.write(address_in(module, kConstantsName), constants.data(), constants.size() * sizeof(uint64_t));
  if (loaded->code.uses_heap) context.prepare_heap();
  mirror_attributes(*loaded);
  if (form.survey) {
    allow_most_shared_memory(context, *loaded);
  } else if (rewriting.finds_hazards) {
    // A form must serve every launch that this one does.
    const InstrumentationOptions fitted{options.for_graph, loaded->block, loaded->code.least_dynamic_shared_bytes,
                                        loaded->code.relies_on_tensor_maps};
    const auto load = [&context, source, fitted](const std::shared_ptr<const races::Survey>& survey,
                                                 const races::Request& request) {
      if (survey->kernel->summary.entry_instructions > kMostRecordingInstructions)
        throw Unchecked("it is so long that the driver would take minutes to compile it with records");
      KernelSource named = source;
      named.name = survey->kernel->entry_function().name;
      return load_instrumented(context, named, fitted, true, {survey, &request});
    };
    loaded->race_finder = std::make_shared<races::Finder>(*loaded, original, load);
  }
  return loaded;
}

// A failure in the other checks must not cost the kernel those of memory.
std::shared_ptr<LoadedKernel> load_checked(Context& context, const KernelSource& source,
                                           InstrumentationOptions options) {
  try {
    return load_instrumented(context, source, options, true);
  } catch (const std::runtime_error& reason) {
    if (std::exchange(options.checks, report::Checks::kMemory) != report::Checks::kAll) throw;
    std::shared_ptr<LoadedKernel> loaded = load_instrumented(context, source, options, true);
    report::unchecked(report::Omission::kGpuRaces,
                      fmt::format("races, barriers, ordering and uninitialized reads in kernel {}",
                                  check::kernel_words(*loaded->kernel)),
                      fmt::format("{}; --device cpu checks them", reason.what()));
    return loaded;
  }
}

// The original would not understand a synthetic function address, so a kernel that may meet one is rewritten even if it
// is not to be checked.
std::shared_ptr<LoadedKernel> make_instrumented(Context& context, const InstrumentationOptions& options,
                                                std::string_view name, absl::FunctionRef<KernelSource()> find_source) {
  const bool is_selected = report::settings().checks_kernel(name);
  const bool is_wanted = is_selected && options.checks != report::Checks::kNone;
  if (!is_selected) check::list_unchecked_kernel(name, "the kernel filters leave it out");
  KernelSource source;
  try {
    source = find_source();
    if (is_wanted) return load_checked(context, source, options);
  } catch (const std::runtime_error& reason) {
    if (is_wanted) check::list_unchecked_kernel(name, reason.what());
  }
  try {
    if (source.function_addresses.has_synthetic &&
        handles_function_addresses(*instrument::prepare(source.module, ptx::find_function(*source.module, name))))
      return load_instrumented(context, source, options, false);
  } catch (const std::runtime_error& reason) {
    report::unsupported(fmt::format("kernel `{}` shares function pointers with checked kernels, but {}",
                                    check::function_name(name), reason.what()),
                        "use --device cpu");
  }
  return nullptr;
}

bool serves(const LoadedKernel& instrumented, const InstrumentationOptions& options) {
  return (!instrumented.block || instrumented.block == options.block) &&
         instrumented.code.least_dynamic_shared_bytes <= options.dynamic_shared_bytes &&
         (!instrumented.code.relies_on_tensor_maps || options.trusts_tensor_maps);
}

bool repeats_recent_launch(const LoadedKernel& instrumented, const std::byte* parameters, check::Sequence sequence) {
  if (instrumented.recent.sequence != sequence) return false;
  const std::byte* root = instrumented.recent.bounds.data() + sizeof(LaunchHeader) + offsetof(RootBounds, root);
  for (const analysis::PointerParameter& parameter : instrumented.kernel->pointer_parameters)
    if (std::memcmp(parameters + parameter.offset, std::exchange(root, root + sizeof(RootBounds)), sizeof(uint64_t)) !=
        0)
      return false;
  return true;
}

// Writes the launch's bounds and records what it may write. Returns whether it needs a table.
bool prepare_launch(Context& context, LaunchRecord& record, std::byte* parameters, ShadowMemory::Use& shadows) {
  LoadedKernel& instrumented = *record.instrumented;
  const check::Sequence sequence = record.sequence;
  const check::LaunchMemory& memory = record.memory;
  std::byte* const bounds = parameters + instrumented.code.bounds_offset;
  LoadedKernel::Recent& recent = instrumented.recent;
  const std::scoped_lock lock(recent.mutex);
  if (!memory.restrictions && repeats_recent_launch(instrumented, parameters, sequence)) {
    std::memcpy(bounds, recent.bounds.data(), recent.bounds.size());
  } else {
    recent.shadows_made.reset();
    recent.needs_table = write_bounds(context, instrumented, parameters, bounds, memory);
    const std::span roots(reinterpret_cast<const RootBounds*>(bounds + sizeof(LaunchHeader)),
                          instrumented.kernel->pointer_parameters.size());
    const auto is_settled = [](const RootBounds& root) {
      return root.root < device::kNullPageBytes ||
             (root.meaning == RootBounds::Meaning::kExact && root.range.size_bytes != 0);
    };
    recent.sequence =
        std::ranges::all_of(roots, is_settled) && instrumented.code.tensor_maps.empty() && !memory.restrictions
            ? sequence
            : check::kNever;
    recent.bounds.assign(bounds, bounds + instrumented.code.bounds_bytes);
    recent.written = check::written_allocations(context.checker.state, *instrumented.kernel,
                                                {parameters, instrumented.kernel->parameter_bytes});
  }
  check::State& state = context.checker.state;
  if (instrumented.code.unwritten.data_offset == ptx::kNone ||
      recent.shadows_made == unwritten::Tracker::of(state).shadows_made()) {
    state.initialization.assume_written(recent.written);
  } else {
    const unwritten::Launch alone{record, {parameters, instrumented.kernel->parameter_bytes}, bounds};
    recent.shadows_made = unwritten::Tracker::of(state).bind(context, shadows, {&alone, 1});
  }
  return recent.needs_table;
}

TensorBounds bounds_of_known_tensor(Context& context, const KnownTensor& tensor, const check::LaunchMemory& memory) {
  TensorBounds bounds = tensor.bounds;
  bounds.root = bounds_of_root(context, bounds.root.root, memory);
  const Range& range = bounds.root.range;
  const uint64_t offset = bounds.root.root - range.base;
  bounds.needs_test = offset >= range.size_bytes || tensor.size_bytes > range.size_bytes - offset;
  return bounds;
}

TensorBounds bounds_of_tensor(Context& context, const analysis::Kernel& kernel, const TensorMapArgument& argument,
                              const std::byte* parameters, const check::LaunchMemory& memory) {
  using Cause = UncheckedAccess::Cause;
  const std::optional<KnownTensor> tensor = find_tensor_map(parameters + argument.offset);
  if (!tensor || !tensor->has_plain_boxes) {
    list_unchecked_access(kernel, {"cp.async.bulk.tensor", tensor ? Cause::kTensorMode : Cause::kUnseenTensorMap},
                          argument.location);
    if (tensor) report_oversized_tensor_maps();
    return {.box_bytes = TensorBounds::kSmallestBoxBytes};
  }
  return bounds_of_known_tensor(context, *tensor, memory);
}

bool is_cooperative(const CUlaunchConfig& config) {
  return std::ranges::any_of(std::span(config.attrs, config.numAttrs), [](const CUlaunchAttribute& attribute) {
    return attribute.id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE && attribute.value.cooperative != 0;
  });
}

// Null if the launch is not checked for races.
std::shared_ptr<const races::Recording> plan_races(Context& context, LoadedKernel& plain,
                                                   const device::LaunchShape& shape, const CUlaunchConfig& config,
                                                   void** arguments, void** extra) {
  if (!plain.race_finder) return nullptr;
  absl::InlinedVector<std::byte, 256> parameters(plain.kernel->parameter_bytes);
  if (!admits(plain, shape) || !gather_parameters(*plain.kernel, arguments, extra, parameters.data())) return nullptr;
  return plain.race_finder->recording_for(context, shape, parameters, is_cooperative(config));
}

// Launches the recording's form if it has one, and else `plain`.
bool launch_form(Context& context, const std::shared_ptr<LoadedKernel>& plain, const races::Recording* recording,
                 const device::LaunchShape& shape, const CUlaunchConfig& config, void** arguments, void** extra) {
  const analysis::Kernel& kernel = *plain->kernel;
  const std::shared_ptr<LoadedKernel>& instrumented = recording && recording->form ? recording->form : plain;
  absl::InlinedVector<uint64_t, 128> words((instrumented->code.bounds_offset + instrumented->code.bounds_bytes) /
                                           sizeof(uint64_t));
  auto* const parameters = reinterpret_cast<std::byte*>(words.data());
  std::byte* const bounds = parameters + instrumented->code.bounds_offset;
  if (!admits(*instrumented, shape) || !gather_parameters(kernel, arguments, extra, parameters)) return false;
  if (instrumented->code.has_open_stack) context.deepen_stack();

  const check::Sequence sequence = context.checker.state.allocations.now();
  check::State& state = context.checker.state;
  check::KernelLaunch launch{instrumented->kernel, shape, host::Stack::capture(), sequence, context.device};
  launch.memory = check::memory_of_launch(state, context.device);
  launch.label = report::launch_label;
  const std::span<const std::byte> given(parameters, kernel.parameter_bytes);
  if (instrumented->is_checked) {
    check::judge_arguments(state, launch, given);
    check::judge_devices_of_arguments(state, launch, given);
  }
  if (state.textures.any_outlived_memory(sequence)) check::judge_texture_arguments(state, launch, given);
  LaunchRecord record{
      0, instrumented, shape, launch.stack, sequence, launch.reads_refused_copy, launch.memory, launch.label};
  ShadowMemory::Use shadows(context.shadows, config.hStream);
  const bool needs_table = prepare_launch(context, record, parameters, shadows);
  LaunchHeader header{needs_table ? context.table_for(config.hStream) : 0, context.add_launch(record)};
  std::memcpy(bounds, &header, sizeof header);
  absl::InlinedVector<void*, 16> pointers;
  for (const uint32_t offset : kernel.parameter_offsets) pointers.push_back(parameters + offset);
  pointers.push_back(bounds);
  if (recording && recording->form) recording->bind(context, &shadows, bounds);
  CUlaunchConfig enlarged = config;
  enlarged.sharedMemBytes += instrumented->code.added_shared_bytes;
  TimedLaunch timed(kernel.entry_function().name, config.hStream);
  require_success(
      CUVET_DRIVER(cuLaunchKernelEx)(&enlarged, instrumented->function, pointers.data(), static_cast<void**>(nullptr)),
      "launch it with checks");
  timed.confirm();
  if (recording) recording->list_gaps(kernel);
  count_instrumented_launch(context.checker.state, record);
  return true;
}

}  // namespace

std::shared_ptr<LoadedKernel> KernelCache::instrumented_for(Context& context, InstrumentationOptions options,
                                                            std::string_view name,
                                                            absl::FunctionRef<KernelSource()> source) {
  const report::Settings& settings = report::settings();
  const bool is_chosen_by_label = report::launch_label &&
                                  (!settings.kernels.empty() || !settings.excluded_kernels.empty()) &&
                                  settings.checks_kernel(name);
  const std::scoped_lock lock(mutex_);
  size_t fitted = 0;
  for (const Slot& slot : slots_) {
    if (slot.context_id != context.id || slot.for_graph != options.for_graph || slot.checks != options.checks ||
        slot.is_chosen_by_label != is_chosen_by_label)
      continue;
    if (!slot.instrumented || serves(*slot.instrumented, options)) return slot.instrumented;
    fitted++;
  }
  if (fitted >= kMostSpecializations) options = {.for_graph = options.for_graph, .checks = options.checks};
  auto made = base::on_own_stack([&] { return make_instrumented(context, options, name, source); });
  return slots_.emplace_back(Slot{context.id, options.for_graph, options.checks, std::move(made), is_chosen_by_label})
      .instrumented;
}

FunctionAddresses read_function_addresses(const Context& context, const ptx::Module& module, CUfunction function,
                                          bool is_pristine) {
  const OutsideCapture outside;
  LoadedOriginal original(context, function);
  return find_function_addresses(module, original, is_pristine);
}

void count_instrumented_launch(check::State& state, const LaunchRecord& launch) {
  const LoadedKernel& instrumented = *launch.instrumented;
  if (!instrumented.is_checked) {
    note_unlogged_work();
    return report::count_unchecked_launch(instrumented.kernel->entry_function().name);
  }
  report::count_launch(instrumented.kernel->entry_function().name);
  check::check_declarations(state, {instrumented.kernel, launch.shape, launch.stack, launch.sequence});
  instrumented.omissions.count_launch(*instrumented.kernel, instrumented.code);
  expect_violations();
}

bool admits(LoadedKernel& instrumented, const device::LaunchShape& shape) {
  if (shape.dynamic_shared_bytes > static_cast<uint32_t>(instrumented.max_dynamic_shared_bytes))
    mirror_attributes(instrumented);
  return shape.block.count() <= static_cast<uint64_t>(instrumented.max_block_threads) &&
         shape.dynamic_shared_bytes <= static_cast<uint32_t>(instrumented.max_dynamic_shared_bytes);
}

bool admits_tensor_maps(Context& context, const LoadedKernel& instrumented, void** arguments, void** extra) {
  if (!instrumented.code.relies_on_tensor_maps) return true;
  absl::InlinedVector<std::byte, 1024> parameters(instrumented.kernel->parameter_bytes);
  if (!gather_parameters(*instrumented.kernel, arguments, extra, parameters.data())) return true;  // it is not launched
  const check::LaunchMemory memory = check::memory_of_launch(context.checker.state, context.device);
  return std::ranges::all_of(instrumented.code.tensor_maps, [&](const TensorMapArgument& argument) {
    if (argument.most_box_bytes == UINT32_MAX) return true;
    const std::optional<KnownTensor> tensor = find_tensor_map(parameters.data() + argument.offset);
    return tensor && tensor->has_plain_boxes && tensor->bounds.box_bytes <= argument.most_box_bytes &&
           !bounds_of_known_tensor(context, *tensor, memory).needs_test;
  });
}

bool gather_parameters(const analysis::Kernel& kernel, void** arguments, void** extra, std::byte* block) {
  const ptx::Function& entry = kernel.entry_function();
  if (arguments && !extra) {
    for (size_t i = 0; i < entry.parameters.size(); i++) {
      if (!arguments[i]) return false;
      std::memcpy(block + kernel.parameter_offsets[i], arguments[i],
                  entry.variables[entry.parameters[i].index].size_bytes);
    }
    return true;
  }
  const void* buffer = nullptr;
  size_t size_bytes = 0;
  for (; extra && extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER) buffer = extra[1];
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE && extra[1]) size_bytes = *static_cast<size_t*>(extra[1]);
  }
  if (arguments || !buffer || size_bytes < kernel.parameter_bytes) return kernel.parameter_bytes == 0;
  std::memcpy(block, buffer, kernel.parameter_bytes);
  return true;
}

RootBounds bounds_of_root(Context& context, uint64_t root, const check::LaunchMemory& memory) {
  using Meaning = RootBounds::Meaning;
  if (root < device::kNullPageBytes) return {{}, root, Meaning::kGuess};
  const check::State& state = context.checker.state;
  if (const check::Bounds bounds = check::bounds_for(state, root, check::kNow, memory);
      bounds.allocation &&
      (!bounds.allocation->released || check::find_current_allocation(state, context.checker.back_end, root))) {
    const check::Span reach = bounds.reach(root);
    return {{reach.begin, reach.size()}, root, bounds.holds_root(root) ? Meaning::kExact : Meaning::kGuess};
  }
  if (const Range foreign = context.learn_foreign(root, false); foreign.size_bytes != 0)
    return {foreign, root, Meaning::kGuess};
  char byte = 0;
  return {{}, root, host::peek(root, &byte, 1) ? Meaning::kHost : Meaning::kGuess};
}

std::shared_ptr<check::ForeseenLaunch> foresee_launch(LoadedKernel& instrumented, const device::LaunchShape& shape,
                                                      std::vector<std::byte> parameters) {
  constexpr uint32_t kMostBlocksAcross = 65535, kMostThreadsDeep = 64;
  const bool has_valid_shape = shape.grid.count() != 0 && shape.block.count() != 0 && shape.grid.x <= INT32_MAX &&
                               std::max(shape.grid.y, shape.grid.z) <= kMostBlocksAcross &&
                               shape.block.z <= kMostThreadsDeep;
  if (!instrumented.forecaster || !has_valid_shape || !admits(instrumented, shape)) return nullptr;
  return std::make_shared<check::ForeseenLaunch>(instrumented.forecaster, shape, std::move(parameters));
}

bool write_bounds(Context& context, const LoadedKernel& instrumented, const std::byte* parameters, std::byte* bounds,
                  const check::LaunchMemory& memory) {
  bool needs_table = instrumented.code.needs_table;
  auto* const roots = reinterpret_cast<RootBounds*>(bounds + sizeof(LaunchHeader));
  RootBounds* next = roots;
  for (const analysis::PointerParameter& parameter : instrumented.kernel->pointer_parameters) {
    uint64_t root = 0;
    std::memcpy(&root, parameters + parameter.offset, sizeof root);
    *next = bounds_of_root(context, root, memory);
    // Only the table tells one kind of access from another.
    const device::Accesses made = (parameter.read ? device::kReadAccess : 0) |
                                  (parameter.written ? device::kWriteAccess | device::kAtomicAccess : 0);
    if (const Range reach = next->range; memory.restrictions && reach.size_bytes != 0 &&
                                         memory.restrictions->find({reach.base, reach.base + reach.size_bytes}, made))
      *next = {{}, root, RootBounds::Meaning::kGuess};
    needs_table |= next++->meaning != RootBounds::Meaning::kExact;
  }
  auto* tensor = reinterpret_cast<TensorBounds*>(bounds + instrumented.code.tensor_bounds_offset);
  for (const TensorMapArgument& argument : instrumented.code.tensor_maps) {
    *tensor = bounds_of_tensor(context, *instrumented.kernel, argument, parameters, memory);
    needs_table |= tensor++->needs_test != 0;
  }
  auto* interval = reinterpret_cast<Interval*>(tensor);
  for (const IntervalPlan& plan : instrumented.code.intervals)
    *interval++ = work_out(plan, roots[plan.parameter].root, roots[plan.parameter].range);
  return needs_table;
}

bool launch_instrumented(Context& context, const std::shared_ptr<LoadedKernel>& plain, const CUlaunchConfig& config,
                         void** arguments, void** extra) {
  const device::LaunchShape shape{{config.gridDimX, config.gridDimY, config.gridDimZ},
                                  {config.blockDimX, config.blockDimY, config.blockDimZ},
                                  config.sharedMemBytes};
  const std::shared_ptr<const races::Recording> recording =
      plan_races(context, *plain, shape, config, arguments, extra);
  try {
    return launch_form(context, plain, recording.get(), shape, config, arguments, extra);
  } catch (const Unchecked& reason) {
    if (!recording || !recording->form) throw;
    if (!launch_form(context, plain, nullptr, shape, config, arguments, extra)) return false;
    races::list_race_gap(*plain->kernel, reason.what(), ptx::kNone);
    return true;
  }
}

}  // namespace cuvet::gpu
