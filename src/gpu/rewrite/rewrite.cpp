// Bounds checks for kernels that run on a GPU.
//
// The problem. A GPU faults only when an access leaves its mapped pages, so most overruns land silently in another
// allocation. Calling a checker at every access finds them, but a kernel is fast because many loads are in flight and
// many warps are resident, and a call at each access takes both away.
//
// The method. We rewrite the kernel's PTX and let the driver compile the result. src/instrument has already found the
// provenance of each address: its root, which is a parameter, a variable or a pointer loaded from memory. An access is
// held to the bounds of its root, so an index that lands in another live allocation is still caught. The host looks
// up the bounds of the pointer arguments at each launch and passes them in one more parameter. For `out[i] = in[i]`
// it goes further, and works out the interval of `i` that each array allows. The kernel then runs:
//
//     if (i is in both intervals) { out[i] = in[i]; }      // the fast path: the original instructions
//     else { mask = cuvet_judge(...); ... }                // the slow path, at the function's end
//
// One test covers all accesses whose addresses are known at the same point (stages.h, guards.cpp), and an access that
// is provably in bounds gets none (proofs.h). A test may fail for a good access but never passes a bad one: the
// slow path (device_checks.cu) decides, with a table of all allocations. It drops a bad store, gives zero for a bad
// load and posts a notice in host memory, so the context survives. Since a zero can make a loop endless, loops that
// depend on memory look at a deadline (loops.cpp). The instrumented kernel is a module of its own, so it is given
// the addresses of the original's variables and functions (symbols.h).
//
// Prior work. Bounds that follow a pointer's provenance are those of SoftBound (Nagarakatte et al., PLDI 2009).
// cuCatch (Tarek Ibn Ziad et al., PLDI 2023) applies them to CUDA inside NVIDIA's compiler, also finding base pointers
// statically. We work on the PTX that a binary already holds, so the program needs no rebuild.
//
// What it misses. Kernels without PTX; overruns within one allocation, struct or local
// frame; and the accesses that InstrumentedKernel::unchecked names. docs/limits.md has the full list.
#include "gpu/rewrite/rewrite.h"

#include <fmt/core.h>

#include <functional>
#include <set>
#include <string_view>
#include <utility>

#include "analysis/effects.h"
#include "gpu/rewrite/calls.h"
#include "gpu/rewrite/descriptors.h"
#include "gpu/rewrite/device_code.h"
#include "gpu/rewrite/races/pass.h"
#include "gpu/rewrite/unwritten/pass.h"
#include "ptx/module.h"

namespace cuvet::gpu {
namespace {

using ptx::Operand;

// Since PTX 8.1 a kernel may have more.
uint32_t max_parameter_bytes(const ptx::Module& module) { return module.version >= 81 ? 32764 : 4096; }

ptx::Variable added_array(const char* name, ptx::Space space, uint64_t size_bytes) {
  return {.name = name,
          .space = space,
          .linkage = ptx::Linkage::kVisible,
          .alignment_bytes = 16,
          .size_bytes = size_bytes,
          .is_array = true};
}

// In the order of InstrumentedModule::added_variable().
std::vector<ptx::Variable> added_variables(const InstrumentedModule& module) {
  std::vector<ptx::Variable> variables{
      added_array(kConstantsName, ptx::Space::kConstant,
                  sizeof(ModuleHeader) + 8 * module.instrumented.constants.size()),
      added_array(kRecordsName, ptx::Space::kGlobal, sizeof(SiteRecord) * (module.kernel.sites.size() + 1)),
      added_array("cuvet_deadline", ptx::Space::kGlobal, sizeof(Deadline)),
      added_array("cuvet_probes", ptx::Space::kGlobal, module.probes.size() + 8)};
  variables.back().type = ptx::Type::kB64;
  variables.back().initial = module.probes;
  return variables;
}

// Builds a module of just the functions and variables that the kernel leads to.
class Gatherer {
 public:
  Gatherer(const InstrumentedModule& instrumented, std::map<uint32_t, ptx::Function>& functions)
      : source_(*instrumented.kernel.module),
        helpers_(instrumented.helpers),
        rewritten_(functions),
        module_{.version = source_.version, .target = source_.target} {
    module_.variables = added_variables(instrumented);
    for (uint32_t i = 0; i < module_.variables.size(); i++) variables_[instrumented.added_variable(i).index] = i;
  }

  ptx::Module gather(uint32_t entry) {
    function_for(entry);
    for (size_t done = 0; done < module_.functions.size(); done++) {
      std::vector<ptx::Instruction> body = std::move(module_.functions[done].body);
      for (ptx::Instruction& instruction : body) {
        instruction.location = ptx::kNone;  // lines that differ would keep equal kernels apart in the driver's cache
        ptx::walk_operands(instruction, [&](Operand& operand) {
          if (operand.kind == Operand::Kind::kFunction) operand.index = function_for(operand.index);
          if (operand.kind == Operand::Kind::kModuleVariable) operand.index = variable_for(operand.index);
        });
      }
      module_.functions[done].body = std::move(body);
    }
    return std::move(module_);
  }

 private:
  uint32_t function_for(uint32_t index) {
    const auto [known, added] = functions_.try_emplace(index, module_.functions.size());
    if (!added) return known->second;
    if (index >= source_.functions.size())
      module_.functions.push_back(
          {.name = helpers_.at(index - source_.functions.size()), .linkage = ptx::Linkage::kExternal});
    else if (rewritten_.contains(index))
      module_.functions.push_back(std::move(rewritten_[index]));
    else
      module_.functions.push_back(source_.functions[index]);
    return known->second;
  }

  uint32_t variable_for(uint32_t index) {
    const auto [known, added] = variables_.try_emplace(index, module_.variables.size());
    if (!added) return known->second;
    ptx::Variable& copy = module_.variables.emplace_back(source_.variables[index]);
    if (copy.space == ptx::Space::kConstant) copy.space = ptx::Space::kGlobal;
    if (copy.linkage != ptx::Linkage::kExternal) copy.linkage = ptx::Linkage::kInternal;
    return known->second;
  }

  const ptx::Module& source_;
  const std::vector<std::string>& helpers_;
  std::map<uint32_t, ptx::Function>& rewritten_;
  ptx::Module module_;
  std::map<uint32_t, uint32_t> functions_, variables_;  // from the original's indices
};

// The module, and then the units of device code that it leads to.
std::vector<ptx::Module> with_device_code(ptx::Module module) {
  std::vector<ptx::Module> units;
  units.push_back(std::move(module));
  std::set<const ptx::Module*> taken;
  for (size_t done = 0; done < units.size(); done++)
    for (size_t i = 0; i < units[done].functions.size(); i++) {
      const ptx::Function& function = units[done].functions[i];
      const ptx::Module* unit = function.has_body ? nullptr : device_code_with(function.name);
      if (unit && taken.insert(unit).second) units.push_back(*unit);
    }
  return units;
}

bool is_heap_helper(std::string_view name) { return name == Helper::kMalloc || name == Helper::kFree; }

ptx::Module link_with_checks(ptx::Module module, bool uses_heap) {
  std::vector<ptx::Module> units = with_device_code(std::move(module));
  // A module that so much as mentions `malloc` makes the driver set up the device heap.
  for (ptx::Module& unit : units)
    for (ptx::Function& function : unit.functions)
      if (!uses_heap && is_heap_helper(function.name))
        function = {.name = "cuvet_unused_" + function.name, .has_body = true, .body = {analysis::make("ret", {})}};
  ptx::Module linked = ptx::link(std::move(units));
  for (ptx::Function& function : linked.functions)
    if (function.has_body) function.linkage = function.is_kernel ? ptx::Linkage::kVisible : ptx::Linkage::kInternal;
  return linked;
}

// A function whose address is taken is called by the standard convention.
void take_address_of_checks(ptx::Module& module, std::span<const std::string> helpers) {
  ptx::Variable addresses = added_array("cuvet_addresses", ptx::Space::kGlobal, 0);
  addresses.type = ptx::Type::kU64;
  for (const std::string& helper : helpers) {
    const Operand function{.kind = Operand::Kind::kFunction, .index = ptx::find_function(module, helper)};
    if (function.index == ptx::kNone || is_heap_helper(helper)) continue;
    addresses.relocations.push_back(
        {std::exchange(addresses.size_bytes, addresses.size_bytes + sizeof(uint64_t)), function});
  }
  if (addresses.size_bytes != 0) module.variables.push_back(std::move(addresses));
}

struct Pass {
  std::string_view name;
  bool tests_accesses;  // it is left out of a kernel that is not checked
  void (*run)(CodeWriter& writer, SharedSymbols& symbols);
};

constexpr Pass kPasses[] = {
    {"watch-loops", true, [](CodeWriter& writer, SharedSymbols&) { watch_loops(writer); }},
    {"rewrite-calls", false, rewrite_calls},
    {"watch-lifetimes", true, [](CodeWriter& writer, SharedSymbols&) { watch_lifetimes(writer); }},
    {"follow-unwritten", true, [](CodeWriter& writer, SharedSymbols&) { unwritten::follow_unwritten_bytes(writer); }},
    {"guard-cluster-accesses", true, [](CodeWriter& writer, SharedSymbols&) { guard_cluster_accesses(writer); }},
    {"guard-descriptors", true, [](CodeWriter& writer, SharedSymbols&) { guard_descriptors(writer); }},
    {"guard-accesses", true, [](CodeWriter& writer, SharedSymbols&) { guard_accesses(writer); }},
    {"check-member-masks", true, [](CodeWriter& writer, SharedSymbols&) { races::check_member_masks(writer); }},
    {"record-accesses", true, [](CodeWriter& writer, SharedSymbols&) { races::record_accesses(writer); }},
    {"share-symbols", false, [](CodeWriter& writer, SharedSymbols& symbols) { symbols.share(writer); }},
};

// All that a function can name while the passes run: the original's symbols, then those that the rewriter adds.
ptx::Module names_during_passes(const InstrumentedModule& instrumented) {
  const ptx::Module& source = *instrumented.kernel.module;
  ptx::Module names{.locations = source.locations};
  for (const ptx::Variable& variable : source.variables) names.variables.push_back({.name = variable.name});
  for (const ptx::Variable& variable : added_variables(instrumented)) names.variables.push_back(variable);
  for (const ptx::Function& function : source.functions) names.functions.push_back({.name = function.name});
  for (const std::string& name : instrumented.helpers) names.functions.push_back({.name = name});
  return names;
}

using CallGraph = std::map<uint32_t, std::set<uint32_t>>;

// Takes away the functions that no remaining one calls. What is left lies on a cycle, or below one.
bool has_cycle(const CallGraph& graph) {
  std::map<uint32_t, size_t> callers;
  for (const auto& [function, callees] : graph)
    for (const uint32_t callee : callees) callers[callee]++;
  std::vector<uint32_t> uncalled;
  for (const auto& [function, callees] : graph)
    if (!callers.contains(function)) uncalled.push_back(function);
  for (size_t i = 0; i < uncalled.size(); i++)
    for (const uint32_t callee : graph.at(uncalled[i]))
      if (--callers[callee] == 0) uncalled.push_back(callee);
  return uncalled.size() < graph.size();
}

void limit_registers(ptx::Function& entry, uint32_t registers) {
  if (registers == 0) return;
  using enum ptx::Directive::Kind;
  std::erase_if(entry.directives, [](const ptx::Directive& directive) {
    return directive.kind == kMaxRegisters || directive.kind == kMaxThreads || directive.kind == kMinBlocks;
  });
  entry.directives.push_back({kMaxRegisters, "maxnreg", {registers}});
}

}  // namespace

InstrumentedKernel rewrite(const analysis::Kernel& kernel, Original& original, const RewriteOptions& options,
                           const ptx::PassObserver& observer) {
  InstrumentedModule module{kernel, options};
  InstrumentedKernel& instrumented = module.instrumented;
  instrumented.needs_table = instrumented.uses_heap = inspect_calls(kernel);
  instrumented.bounds_offset = (kernel.parameter_bytes + 7) / 8 * 8;
  instrumented.bounds_bytes = sizeof(LaunchHeader) + kernel.pointer_parameters.size() * sizeof(RootBounds);
  const uint32_t needed =
      instrumented.bounds_offset + (options.bounds_in_memory ? sizeof(uint64_t) : instrumented.bounds_bytes);
  if (needed > max_parameter_bytes(*kernel.module))
    throw ptx::Error("its parameters leave no room for the bounds of its pointers");
  module.spare_parameter_bytes = max_parameter_bytes(*kernel.module) - needed;
  if (options.finds_hazards) unwritten::reserve_data(module);

  races::reserve_data(module);
  std::map<uint32_t, ptx::Function> functions = kernel.functions;
  SharedSymbols symbols(module, original);
  std::map<uint32_t, CodeWriter> writers;
  CallGraph callees;
  // Only what is called directly, once the calls through pointers have been made so.
  for (std::vector<uint32_t> pending{kernel.entry}; !pending.empty();) {
    const uint32_t index = pending.back();
    pending.pop_back();
    if (!functions.contains(index) || writers.contains(index)) continue;
    CodeWriter& writer = writers.try_emplace(index, module, functions[index]).first->second;
    for (const Pass& pass : kPasses) {
      if (pass.tests_accesses && !options.tests_accesses) continue;
      pass.run(writer, symbols);
      if (observer) observer(pass.name, names_during_passes(module), writer.function);
    }
    for (const ptx::Instruction& instruction : writer.function.body)
      if (const uint32_t callee = analysis::direct_callee(instruction); kernel.functions.contains(callee))
        callees[index].insert(callee);
    pending.insert(pending.end(), callees[index].begin(), callees[index].end());
  }
  instrumented.has_open_stack = has_cycle(callees) || std::ranges::any_of(kernel.functions, [](const auto& entry) {
                                  return analysis::allocates_stack(entry.second);
                                });
  instrumented.tensor_bounds_offset = module.tensor_bounds_offset(0);
  instrumented.bounds_bytes = module.interval_offset(instrumented.intervals.size());
  ptx::Function& entry = functions[kernel.entry];
  if (!options.bounds_in_memory) entry.variables[entry.parameters.back().index].size_bytes = instrumented.bounds_bytes;
  limit_registers(entry, options.max_registers);

  ptx::Module gathered = Gatherer(module, functions).gather(kernel.entry);
  races::add_constants(module, gathered);
  ptx::Module linked = link_with_checks(std::move(gathered), instrumented.uses_heap);
  races::hide_added_shared_memory(instrumented, linked);
  if (!options.standard_calls) std::erase_if(module.helpers, std::not_fn(races::needs_standard_call));
  take_address_of_checks(linked, module.helpers);
  if (options.hints_frequencies) linked.version = std::max(linked.version, 90U);
  linked.version = std::min(linked.version, options.newest_version);
  ptx::validate(linked);
  instrumented.ptx = ptx::print(linked);
  return std::move(instrumented);
}

}  // namespace cuvet::gpu
