// Reads a module's PTX, and gives its variables their memory and their first values.
#include "cpu/runtime/kernels/module.h"

#include <dlfcn.h>
#include <elf.h>
#include <fmt/core.h>

#include <cstring>

#include "cpu/builtins/alloca.h"
#include "cpu/program/call_arguments.h"
#include "cpu/runtime/memory/memory.h"
#include "cpu/sched/coverage.h"
#include "instrument/prepare.h"
#include "ptx/cubin.h"
#include "ptx/image.h"
#include "ptx/module.h"
#include "report/settings.h"

namespace cuvet::cpu::runtime {
namespace {

constexpr int kEstimatedRegisters = 32;

bool is_machine_code(const void* image) { return std::strncmp(static_cast<const char*>(image), ELFMAG, SELFMAG) == 0; }

std::string describe_image(const void* image) {
  Dl_info found{};
  if (dladdr(image, &found) == 0 || !found.dli_fname) return "a module that the program loaded";
  return fmt::format("`{}`", found.dli_fname);
}

[[noreturn]] void refuse_without_ptx(const void* image) {
  unsupported(fmt::format("the device code of {} holds no PTX, and the CPU device cannot run machine code",
                          describe_image(image)),
              "build it with `-lineinfo`, which keeps the PTX inside the machine code, or with `-arch=sm_80`; "
              "in CMake, list an architecture without `-real`, as in `-DCMAKE_CUDA_ARCHITECTURES=80`");
}

// From the machine code that was made from the PTX that runs.
std::unordered_map<std::string, int> register_counts_in(const ptx::Image& image, uint32_t architecture) {
  for (const ptx::FatbinEntry& entry : image.own) {
    if (entry.kind == ptx::FatbinEntry::Kind::kMachineCode && entry.architecture == architecture) {
      return ptx::read_register_counts(ptx::unpack(entry));
    }
  }
  return {};
}

std::optional<device::Dim3> shape_directive(const ptx::Function& function, ptx::Directive::Kind kind) {
  for (const ptx::Directive& directive : function.directives) {
    const std::vector<uint32_t>& numbers = directive.numbers;
    if (directive.kind == kind && !numbers.empty())
      return device::Dim3{numbers[0], numbers.size() > 1 ? numbers[1] : 1, numbers.size() > 2 ? numbers[2] : 1};
  }
  return std::nullopt;
}

bool has_device_memory(const ptx::Variable& variable) {
  return variable.space == ptx::Space::kGlobal || variable.space == ptx::Space::kConstant;
}

uint64_t allocate_variable(const ptx::Variable& variable, int device) {
  const uint64_t slack = variable.alignment_bytes > kTextureAlignment ? variable.alignment_bytes : 0;
  const uint64_t base = memory().allocate({.kind = AllocationKind::kVariable,
                                           .size_bytes = std::max<uint64_t>(checked_sum(variable.size_bytes, slack), 1),
                                           .device = device,
                                           .managed = variable.managed});
  return slack == 0 ? base : round_up(base, slack);
}

}  // namespace

void refuse_kernel(const ptx::Module& module, const Unsupported& error) {
  constexpr std::string_view kRemedy = "run it with `--device gpu`, or build it for an older target such as sm_80";
  if (error.location >= module.locations.size()) unsupported(error.what(), kRemedy);
  // The outermost line is in the kernel's own source, and not in a header of the toolkit.
  const ptx::Location* location = &module.locations[error.location];
  for (size_t depth = 0; location->inlined_at < module.locations.size() && depth < module.locations.size(); ++depth) {
    location = &module.locations[location->inlined_at];
  }
  unsupported(error.what(), kRemedy, location->file < module.files.size() ? module.files[location->file] : "",
              location->line);
}

Executable& Function::executable_without_hazards() {
  if (settings().checks != Checks::kAll) return executable;
  std::call_once(made_plainer, [&] { plainer.emplace(kernel, Checks::kMemory); });
  return *plainer;  // NOLINT(bugprone-unchecked-optional-access)
}

Function::Function(LoadedModule& module, uint32_t entry)
    : module(module), kernel(instrument::prepare(module.load(), entry)), executable(kernel, settings().checks) {
  const ptx::Function& function = module.load()->functions[entry];
  for (const ptx::Operand& parameter : function.parameters) {
    parameter_sizes.push_back(function.variables[parameter.index].size_bytes);
  }
  using Kind = ptx::Directive::Kind;
  declared_cluster = shape_directive(function, Kind::kRequiredCluster);
  if (const auto most = shape_directive(function, Kind::kMaxClusterBlocks)) declared_max_cluster_blocks = most->x;
  needs_cluster = std::ranges::count(function.directives, Kind::kExplicitCluster, &ptx::Directive::kind) != 0;
  counts_clusters = std::ranges::count(function.directives, Kind::kBlocksAreClusters, &ptx::Directive::kind) != 0;
  required_block = shape_directive(function, Kind::kRequiredThreads);
  if (const auto most = required_block ? required_block : shape_directive(function, Kind::kMaxThreads)) {
    declared_max_threads = std::min(declared_max_threads, most->count());
  }
}

const Chip& Function::chip() const { return chip_for(module.architecture()); }

int Function::registers() const { return module.register_count(name()).value_or(kEstimatedRegisters); }

// Registers go to warps in units of 256, from each of a multiprocessor's four quarters.
int Function::max_threads_per_block() const {
  const uint64_t warps_in_quarter = kRegistersPerMultiprocessor / 4 / round_up(registers() * kWarpSize, 256);
  return static_cast<int>(std::min(declared_max_threads, warps_in_quarter * 4 * kWarpSize));
}

int Function::max_dynamic_shared_bytes(int device) const {
  return dynamic_shared_limit[device].value_or(kDefaultSharedBytes - executable.static_shared_bytes());
}

void refuse_at_limit(const ptx::LimitError& error) {
  unsupported(fmt::format("the program's device code cannot be read: {}", error.what()), "run it with `--device gpu`");
}

LoadedModule::~LoadedModule() {
  for (const auto& addresses : addresses_) {
    if (!addresses) continue;
    for (const uint64_t address : *addresses) {
      if (const std::optional<Allocation> allocation = memory().find(address)) memory().release(allocation->base);
    }
  }
}

const std::shared_ptr<const ptx::Module>& LoadedModule::load() {
  const std::scoped_lock guard(lock_);
  if (code_) return code_;
  try {
    read_image();
  } catch (const ptx::LimitError& error) {
    refuse_at_limit(error);
  } catch (const ptx::Error& error) {
    require(is_registered, is_machine_code(image_) ? cudaErrorInvalidKernelImage : cudaErrorInvalidPtx);
    unsupported(fmt::format("the device code of {} cannot be read: {}", describe_image(image_), error.what()),
                "rebuild it with a toolkit from CUDA 11.8 to 13, or run it with `--device gpu`");
  }
  for (uint32_t index = 0; index < code_->functions.size(); ++index) {
    const ptx::Function& function = code_->functions[index];
    if (function.is_kernel && function.has_body) kernels_.emplace(function.name, index);
  }
  for (uint32_t index = 0; index < code_->variables.size(); ++index) {
    if (has_device_memory(code_->variables[index])) variables_.emplace(code_->variables[index].name, index);
  }
  return code_;
}

std::optional<LoadedModule::Targets> LoadedModule::oldest_targets() const try {
  const ptx::Image image = ptx::read_image(image_);
  const std::optional<uint32_t> oldest_ptx = ptx::first_architecture(image, 0);
  if (!oldest_ptx) return std::nullopt;
  if (image.own.empty()) return Targets{*oldest_ptx, *oldest_ptx};
  return Targets{*oldest_ptx, std::ranges::min_element(image.own, {}, &ptx::FatbinEntry::architecture)->architecture};
} catch (const ptx::Error&) {
  return std::nullopt;  // load() says what is wrong
}

void LoadedModule::declare_lines_if_unused() try {
  if (!report::settings().coverage) return;
  const std::scoped_lock guard(lock_);
  if (code_) return;
  const ptx::Image image = ptx::read_image(image_);
  const std::optional<uint32_t> chosen = ptx::first_architecture(image, presented_chip().architecture);
  if (const std::optional<ptx::Module> loaded = chosen ? ptx::load(image, *chosen) : std::nullopt)
    declare_lines(*loaded);
} catch (const ptx::Error&) {  // NOLINT(bugprone-empty-catch): code that cannot be read has no lines to cover
}

void LoadedModule::read_image() {
  const ptx::Image image = ptx::read_image(image_);
  std::optional<uint32_t> chosen = ptx::first_architecture(image, presented_chip().architecture);
  if (!chosen) chosen = ptx::first_architecture(image, 0);  // code for one older chip alone, such as sm_90a
  std::optional<ptx::Module> loaded = chosen ? ptx::load(image, *chosen) : std::nullopt;
  if (!loaded) refuse_without_ptx(image_);
  if (report::settings().coverage) declare_lines(*loaded);
  auto code = std::make_shared<ptx::Module>(std::move(*loaded));
  pass_arguments_in_variables(*code);
  bracket_allocations(*code);
  architecture_ = code->architecture();
  register_counts_ = register_counts_in(image, architecture_);
  code_ = std::move(code);
}

std::shared_ptr<Function> LoadedModule::find_function(const std::string& name) {
  const std::scoped_lock guard(lock_);
  load();
  const auto entry = kernels_.find(name);
  if (entry == kernels_.end()) return nullptr;
  try {
    return {shared_from_this(), &functions_.try_emplace(entry->second, *this, entry->second).first->second};
  } catch (const Unsupported& error) {
    refuse_kernel(*code_, error);
  } catch (const ptx::Error& error) {
    unsupported(fmt::format("kernel `{}` cannot run on the CPU device: {}", name, error.what()),
                "run it with `--device gpu`");
  }
}

std::vector<std::string> LoadedModule::kernel_names() {
  std::vector<std::string> names;
  for (const ptx::Function& function : load()->functions) {
    if (function.is_kernel && function.has_body) names.push_back(function.name);
  }
  return names;
}

std::optional<Symbol> LoadedModule::find_variable(const std::string& name) {
  const std::span<const uint64_t> addresses = variable_addresses(this_thread().device);
  const auto found = variables_.find(name);
  if (found == variables_.end()) return std::nullopt;
  return Symbol{addresses[found->second], code_->variables[found->second].size_bytes};
}

std::optional<int> LoadedModule::register_count(const std::string& kernel) {
  const auto found = register_counts_.find(kernel);
  return found == register_counts_.end() ? std::nullopt : std::optional(found->second);
}

uint64_t LoadedModule::constant_bytes() {
  uint64_t total = 0;
  for (const ptx::Variable& variable : load()->variables) {
    if (variable.space != ptx::Space::kConstant) continue;
    total = round_up(total, std::max(variable.alignment_bytes, 1U)) + variable.size_bytes;
  }
  return total;
}

std::span<const uint64_t> LoadedModule::variable_addresses(int device) {
  const std::scoped_lock guard(lock_);
  if (!addresses_[device]) {
    const bool is_first_device = managed_addresses_.empty();
    addresses_[device] = place_variables(device);
    write_initial_values(*addresses_[device], is_first_device);
  }
  return *addresses_[device];
}

std::vector<uint64_t> LoadedModule::place_variables(int device) {
  const std::vector<ptx::Variable>& variables = load()->variables;
  std::vector<uint64_t> addresses(variables.size());
  for (uint32_t index = 0; index < variables.size(); ++index) {
    const ptx::Variable& variable = variables[index];
    if (!has_device_memory(variable)) continue;
    const auto shared = managed_addresses_.find(index);
    addresses[index] = shared == managed_addresses_.end() ? allocate_variable(variable, device) : shared->second;
    if (variable.managed) managed_addresses_[index] = addresses[index];
  }
  return addresses;
}

void LoadedModule::write_initial_values(const std::vector<uint64_t>& addresses, bool managed_too) const {
  for (uint32_t index = 0; index < addresses.size(); ++index) {
    const ptx::Variable& variable = code_->variables[index];
    if (addresses[index] == 0 || (variable.managed && !managed_too)) continue;
    auto* data = static_cast<uint8_t*>(cuvet_cpu_data(pointer_to(addresses[index])));
    std::memset(data, 0, variable.size_bytes);
    std::copy_n(variable.initial.data(), std::min<uint64_t>(variable.initial.size(), variable.size_bytes), data);
    for (const auto& [offset, target] : variable.relocations) {
      const uint64_t value = target.kind == ptx::Operand::Kind::kFunction ? function_address(target.index)
                                                                          : addresses[target.index] + target.value;
      if (offset + sizeof(value) <= variable.size_bytes) std::memcpy(data + offset, &value, sizeof(value));
    }
  }
}

void LoadedModule::restore_variables(int device) {
  const std::scoped_lock guard(lock_);
  if (addresses_[device]) write_initial_values(*addresses_[device], settings().device_count == 1);
  for (auto& [entry, function] : functions_) function.dynamic_shared_limit[device].reset();
}

}  // namespace cuvet::cpu::runtime
