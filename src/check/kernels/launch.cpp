// Records launches, and answers the CPU device while it runs them.
#include "check/kernels/launch.h"

#include <fmt/core.h>

#include <bit>
#include <cstring>
#include <deque>
#include <mutex>

#include "check/calls/rule_initialization.h"
#include "check/explain/kernel_wording.h"
#include "check/kernels/arguments.h"
#include "check/kernels/declarations.h"
#include "check/kernels/hazards.h"
#include "check/kernels/launch_filter.h"
#include "check/kernels/library_hazards.h"
#include "check/kernels/races.h"
#include "check/order/order.h"
#include "check/state/bounds.h"
#include "report/exemptions.h"
#include "report/launch_label.h"
#include "report/owners.h"
#include "report/running_kernel.h"
#include "report/settings.h"
#include "report/unchecked.h"
#include "report/writer.h"

namespace cuvet::check {
namespace {

using device::Extent;
using device::Violation;

// With a single stream, the bytes that a kernel accesses matter only if the program creates another stream while it
// runs. That is rare, so for a larger allocation or launch they are only sampled.
constexpr size_t kAlwaysTouchedBytes = 16 << 10, kAlwaysTouchingThreads = 512;

class CpuLaunch final : public device::LaunchMonitor {
 public:
  CpuLaunch(Checker& checker, RaceGroups& races, KernelLaunch launch, std::span<const std::byte> parameters,
            Stream stream)
      : checker_(checker),
        races_(races),
        launch_(std::move(launch)),
        work_(checker.order->launches.add_kernel(stream, launch_.kernel, launch_.shape, parameters, launch_.stack)),
        has_streams_(std::bit_cast<uintptr_t>(stream) > 1 || checker.order->streams.any_created() ||
                     LaunchOrder::is_dependent_launch(*launch_.kernel) ||
                     launch_.kernel->summary.ordering.launches_children),
        touches_(work_ ? &accesses_.touches : nullptr) {
    ticket_ = checker.state.initialization.submit({launch_.kernel, launch_.shape, launch_.stack},
                                                  written_allocations(checker.state, *launch_.kernel, parameters));
  }
  // For one that has no place of its own in the order of work: a child, which is part of its parent's work in the
  // stream, or a launch that is checked for memory only.
  CpuLaunch(Checker& checker, RaceGroups& races, KernelLaunch launch, std::vector<device::Touch>* touches,
            bool wants_hazards)
      : checker_(checker),
        races_(races),
        launch_(std::move(launch)),
        has_streams_(true),
        wants_hazards_(wants_hazards),
        touches_(touches) {}
  // A launch that is dropped, as after a failure of the device, never finishes.
  ~CpuLaunch() override {
    leave_order();
    if (ticket_ != 0) checker_.state.initialization.finish(ticket_, true);
  }

  Extent find(uint64_t address) const override {
    return extent_at(checker_.state, address, launch_.sequence, launch_.memory);
  }

  void report(const Violation& violation) override {
    const std::scoped_lock lock(mutex_);
    violations_.push_back(violation);
    violations_.back().text = texts_.emplace_back(violation.text);
  }

  void touched(std::span<const device::Touch> touches) override {
    const std::scoped_lock lock(mutex_);
    if (touches_) touches_->insert(touches_->end(), touches.begin(), touches.end());
  }

  std::shared_ptr<LaunchMonitor> begin_child(const std::shared_ptr<const analysis::Kernel>& kernel,
                                             const device::LaunchShape& shape,
                                             const device::ChildPlace& place) override {
    // What children write is not followed.
    has_children_ = true;
    checker_.state.initialization.assume_written_by_kernels(checker_.state.allocations.now());
    report::count_launch(kernel->entry_function().name);
    return std::make_shared<CpuLaunch>(
        checker_, races_,
        KernelLaunch{.kernel = kernel,
                     .shape = shape,
                     .stack = launch_.stack,
                     .sequence = launch_.sequence,
                     .memory = launch_.memory},
        work_ ? &accesses_.descendants.emplace_back(ChildGrid{kernel, shape, place}).touches : nullptr, wants_hazards_);
  }

  bool wants_hazards() const override { return wants_hazards_; }

  void start() override {
    started_ = true;
    if (ticket_ != 0) checker_.state.initialization.start(ticket_);
  }

  device::MemoryFacts facts(uint64_t base) override {
    const AllocationRef allocation = checker_.state.allocations.find(base, launch_.sequence);
    if (!allocation || allocation->base != base) return {};
    if (ticket_ == 0) return {.wants_touches = touches_ != nullptr};
    const bool all = has_streams_ || allocation->host_accessible() ||
                     (allocation->size_bytes <= kAlwaysTouchedBytes &&
                      launch_.shape.grid.count() * launch_.shape.block.count() <= kAlwaysTouchingThreads);
    if (work_ && !all) is_sampled_ = true;
    const device::TaintShadow shadow = allocation->allocated <= launch_.sequence
                                           ? checker_.state.initialization.bits_for(ticket_, allocation)
                                           : device::TaintShadow();
    return {shadow.written, work_ && all, work_ && !all, shadow.taints};
  }

  device::TaintShadow begin_taints(uint64_t base) override {
    const AllocationRef allocation = checker_.state.allocations.find(base, launch_.sequence);
    if (!allocation || allocation->base != base || allocation->allocated > launch_.sequence || ticket_ == 0) return {};
    return checker_.state.initialization.begin_taints(ticket_, allocation);
  }

  device::OriginId add_origin(const device::Hazard& load) override {
    const device::OriginId id = keep_for_later(checker_.state, launch_, load);
    const std::scoped_lock lock(mutex_);
    if (id != 0 && std::ranges::count(stored_loads_, id, &StoredLoad::id) == 0) stored_loads_.push_back({id, load});
    return id;
  }

  bool may_want_samples() const override { return work_ && !has_streams_; }

  void report_hazard(const device::Hazard& hazard) override {
    if (!is_excused_in_library(launch_, hazard)) hazards_.push_back(hazard);
  }

  void finish() override {
    if (!violations_.empty()) report_violations(checker_, launch_, violations_);
    if (!hazards_.empty() || !stored_loads_.empty())
      excused_loads_ = report_hazards(checker_.state, races_, launch_, ticket_, hazards_, stored_loads_,
                                      !violations_.empty() || has_children_ || ticket_ == 0);
    if (started_) check_declarations(checker_.state, launch_, failed_sites());
    if (ticket_ != 0) leave_initialization(!started_ || !violations_.empty());
    leave_order();
    pending_.reset();
  }

 private:
  std::vector<uint32_t> failed_sites() const {
    std::vector<uint32_t> sites;
    sites.reserve(violations_.size() + 2 * hazards_.size());
    for (const Violation& violation : violations_) sites.push_back(violation.site);
    for (const device::Hazard& hazard : hazards_)
      if (hazard.is_race() || hazard.is_divergence())
        sites.insert(sites.end(), {hazard.first.site, hazard.second.site});
    return sites;
  }

  void leave_initialization(bool failed) {
    if (failed) checker_.state.initialization.assume_written_by_kernels(launch_.sequence);
    judge_answered_reads(checker_.state,
                         checker_.state.initialization.finish(std::exchange(ticket_, 0), failed, excused_loads_));
  }

  void leave_order() {
    accesses_.are_sampled = is_sampled_;
    if (work_) checker_.order->launches.finish_kernel(std::exchange(work_, nullptr), std::move(accesses_));
  }

  Checker& checker_;
  RaceGroups& races_;
  const KernelLaunch launch_;
  std::shared_ptr<Work> work_;
  const bool has_streams_ = false, wants_hazards_ = true;
  KernelAccesses accesses_;
  std::vector<device::Touch>* const touches_;  // a child's belong to the kernel that the host launched
  std::atomic<bool> has_children_ = false, is_sampled_ = false;
  Initialization::Ticket ticket_ = 0;
  bool started_ = false;
  std::optional<report::PendingLaunch> pending_{std::in_place};
  std::vector<device::Hazard> hazards_;
  std::vector<StoredLoad> stored_loads_;
  std::vector<device::OriginId> excused_loads_;
  std::mutex mutex_;
  std::vector<Violation> violations_;
  std::deque<std::string> texts_;
};

class CpuMonitor final : public device::Monitor {
 public:
  explicit CpuMonitor(Checker& (*checker)()) : checker_(checker) {}

  Capabilities capabilities() const override {
    const report::Checks checks = report::settings().checks;
    return {.violations = checks >= report::Checks::kMemory, .hazards = checks == report::Checks::kAll};
  }

  std::shared_ptr<device::LaunchMonitor> begin_launch(const std::shared_ptr<const analysis::Kernel>& kernel,
                                                      const device::LaunchShape& shape,
                                                      std::span<const std::byte> parameters, void* stream) override {
    Checker& checker = checker_();
    const std::string& name = kernel->entry_function().name;
    const bool is_selected = report::settings().checks_kernel(name);
    const report::Checks checks = is_selected ? count_toward_limits(name) : report::Checks::kNone;
    const auto record_unfollowed = [&] {
      record_launch(checker.state, *kernel, parameters);
      checker.order->launches.add_unseen_kernel(Api::kRuntime, stream, kernel);
    };
    if (checks == report::Checks::kNone) {
      record_unfollowed();
      if (!is_selected) list_unchecked_kernel(name, "the kernel filters leave it out");
      report::count_unchecked_launch(name);
      return nullptr;
    }
    report::count_launch(name);
    if (kernel->has_reached_inlining_limit) report::count(report::Exemption::kInliningLimit);
    KernelLaunch launch{kernel, shape, host::Stack::capture(), checker.state.allocations.now(),
                        checker.back_end.current_device(Api::kRuntime)};
    launch.memory = memory_of_launch(checker.state, launch.device, name, parameters);
    launch.label = report::launch_label;
    judge_arguments(checker.state, launch, parameters);
    if (checks == report::settings().checks)
      return std::make_shared<CpuLaunch>(checker, races_, std::move(launch), parameters, stream);
    record_unfollowed();
    return std::make_shared<CpuLaunch>(checker, races_, std::move(launch), nullptr, false);
  }

  std::unique_ptr<device::NodeMonitor> begin_graph() override { return checker_().order->graphs.nodes.begin_launch(); }

  void unsupported(std::string_view what, std::string_view remedy, std::string_view file, uint32_t line) override {
    const report::SourceLocation in_kernel{.file = std::string(file), .line = static_cast<int>(line)};
    report::unsupported(what, remedy, in_kernel.has_line() ? in_kernel : host::Stack::capture().location());
  }

 private:
  Checker& (*checker_)();
  RaceGroups races_;
};

}  // namespace

WrittenAllocations written_allocations(const State& state, const analysis::Kernel& kernel,
                                       std::span<const std::byte> parameters) {
  if (kernel.writes_anywhere) return std::nullopt;
  std::vector<AllocationRef> allocations;
  for (const analysis::PointerParameter& parameter : kernel.pointer_parameters) {
    if (!parameter.written) continue;
    Address root = 0;
    std::memcpy(&root, parameters.data() + parameter.offset, sizeof root);
    if (root != 0 && !add_written_through(state, root, allocations)) return std::nullopt;
  }
  return allocations;
}

void record_launch(State& state, const analysis::Kernel& kernel, std::span<const std::byte> parameters) {
  state.initialization.assume_written(written_allocations(state, kernel, parameters));
}

void list_unchecked_kernel(std::string_view name, std::string_view why) {
  if (report::settings().checks_machine_code_of(name)) return;  // it is listed if that fails too
  const report::Omission omission =
      report::settings().checks_kernel(name) ? report::Omission::kKernel : report::Omission::kFilteredKernel;
  if (omission == report::Omission::kKernel && why.find("-lineinfo") != why.npos &&
      host::Stack::capture().is_from_python_package())
    why = report::kMachineCodeOfPackage;
  report::unchecked(omission, fmt::format("kernel `{}`", function_name(name)), why,
                    [] { return host::Stack::capture().location(); });
}

device::Monitor& make_monitor(Checker& (*checker)()) { return *new CpuMonitor(checker); }

}  // namespace cuvet::check
