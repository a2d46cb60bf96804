#include "analysis/forecast/forecast.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "analysis/effects.h"

namespace cuvet::analysis {
namespace {

constexpr size_t kMostRecentForecasts = 256;

bool is_off_chip(ptx::Space space) {
  return space == ptx::Space::kGlobal || space == ptx::Space::kGeneric || space == ptx::Space::kConstant;
}

// Its launch's shape is not that of its threads, or a thread may end inside a call.
bool defies_forecasts(const Kernel& kernel) {
  const auto exits = [](const ptx::Instruction& instruction) { return instruction.is(ptx::Op::kExit); };
  return std::ranges::count(kernel.entry_function().directives, ptx::Directive::Kind::kBlocksAreClusters,
                            &ptx::Directive::kind) != 0 ||
         std::ranges::any_of(kernel.functions, [&](const auto& entry) {
           return entry.first != kernel.entry && std::ranges::any_of(entry.second.body, exits);
         });
}

bool uses_textures(const Kernel& kernel) {
  return std::ranges::any_of(kernel.functions, [](const auto& entry) {
    return std::ranges::any_of(entry.second.body, [](const ptx::Instruction& instruction) {
      return memory_of(instruction) == ptx::Memory::kHandle;
    });
  });
}

std::string inputs_read_by(const AddressProgram& program, const LaunchInputs& launch) {
  std::string inputs;
  for (const Dim3* extents : {&launch.grid, &launch.block})
    inputs.append(reinterpret_cast<const char*>(extents), sizeof(Dim3));
  for (const AddressProgram::Step& step : program.steps)
    if (step.kind == AddressProgram::Step::Kind::kParameter)
      inputs.append(reinterpret_cast<const char*>(&launch.parameters[step.number]), step.bits / 8);
  return inputs;
}

}  // namespace

Forecaster::Forecaster(std::shared_ptr<const Kernel> given,
                       const std::function<uint64_t(const ptx::Variable&)>& address_of)
    : kernel_(std::move(given)) {
  const Kernel& kernel = *kernel_;
  const bool defies = defies_forecasts(kernel);
  has_all_accesses_ = !defies && !kernel.reads_anywhere && !kernel.writes_anywhere &&
                      !kernel.summary.ordering.launches_children && !uses_textures(kernel);
  std::map<std::pair<Root, Access>, std::vector<uint32_t>> sites;
  for (uint32_t index = 0; index < kernel.sites.size() && !defies; ++index) {
    const Site& site = kernel.sites[index];
    if (site.access == Access::kNone || !is_off_chip(site.space)) continue;
    for (const Root& root : site.candidates.empty() ? std::span(&site.root, 1) : std::span(site.candidates)) {
      const bool is_variable =
          root.kind == Root::Kind::kModuleVariable && is_off_chip(kernel.module->variables[root.index].space);
      if (is_variable && !variables_.contains(root.index))
        variables_[root.index] = address_of(kernel.module->variables[root.index]);
      if (is_variable ? variables_[root.index] == 0 : root.kind != Root::Kind::kParameter) continue;
      if (site.function == kernel.entry)
        sites[{root, site.access}].push_back(index);
      else
        has_all_accesses_ = false;
    }
  }
  for (auto& [key, list] : sites) subjects_.push_back({key.first, key.second, std::move(list)});
}

uint64_t Forecaster::root_of(const Subject& subject, std::span<const std::byte> parameters) const {
  if (subject.root.kind == Root::Kind::kModuleVariable) return variables_.at(subject.root.index);
  uint64_t root = 0;
  std::memcpy(&root, parameters.data() + subject.root.index, sizeof root);
  return root;
}

std::shared_ptr<const Forecast> Forecaster::forecast(uint32_t subject, const LaunchInputs& launch,
                                                     int64_t& steps_left) {
  if (!dependence_) dependence_.emplace(kernel_->entry_function());
  const auto [known, is_new] = prepared_.try_emplace(subject);
  Prepared& prepared = known->second;
  if (is_new) prepared.program = make_address_program(*kernel_, *dependence_, subjects_[subject].sites);
  std::string inputs = inputs_read_by(prepared.program, launch);
  if (const auto recent = prepared.recent.find(inputs); recent != prepared.recent.end()) return recent->second;
  if (prepared.recent.size() == kMostRecentForecasts) prepared.recent.clear();
  return prepared.recent[std::move(inputs)] = std::make_shared<Forecast>(
             run_address_program(*kernel_, prepared.program, launch, variables_, steps_left));
}

}  // namespace cuvet::analysis
