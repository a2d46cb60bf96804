// Instruments a kernel, loads the result, and launches that in the original's place.
#pragma once

#include <absl/functional/function_ref.h>

#include <map>
#include <set>
#include <span>

#include "gpu/launch/context.h"
#include "gpu/launch/omissions.h"
#include "gpu/launch/signature.h"
#include "gpu/rewrite/rewrite.h"
#include "report/settings.h"

namespace cuvet::analysis {
class Forecaster;
}

namespace cuvet::check {
class ForeseenLaunch;
}

namespace cuvet::gpu {

namespace races {
class Finder;
struct Recording;
}  // namespace races

struct LoadedKernel {
  std::shared_ptr<const analysis::Kernel> kernel;
  InstrumentedKernel code;  // without its text
  CUfunction original = nullptr, function = nullptr;
  CUdeviceptr records = 0;
  std::shared_ptr<analysis::Forecaster> forecaster;  // if the order of streams is checked
  unsigned long long context_id = 0;
  std::optional<device::Dim3> block;  // if it serves launches of this shape only
  // The original's, so that a launch which it would refuse is left to it.
  int max_block_threads = 0;
  std::atomic<int> max_dynamic_shared_bytes = 0;
  std::set<std::pair<uint32_t, uintptr_t>> reported;          // sites, with their launch's stack; used by collect.cpp
  std::set<std::pair<uint32_t, uintptr_t>> reported_hazards;  // the same; used by hazards.cpp
  std::map<analysis::Root, Notice> stores_to_shared;  // of undefined values, by array; used by unwritten/notices.cpp
  bool is_checked = true;
  // Of a kernel that has only machine code, and runs with patches (patch/patched.h).
  struct Patched {
    uint32_t static_shared_bytes = 0, stack_end = 0, frame_bytes = 0;
    Range code{};
  };
  std::optional<Patched> patched;
  // Under --checks all. The finder has the forms of this kernel that record accesses, and each of those has the survey.
  std::shared_ptr<races::Finder> race_finder;
  std::shared_ptr<const races::Survey> race_survey;
  mutable KernelOmissions omissions;

  // The last launch, if each of its pointers was the base of a live allocation. A loop mostly passes the same again.
  struct Recent {
    std::mutex mutex;
    check::Sequence sequence = check::kNever;
    std::vector<std::byte> bounds;
    bool needs_table = false;
    check::WrittenAllocations written;
    std::optional<uint64_t> shadows_made;  // by then, if it needed none
  } recent;
};

// What the loader needs to know of a kernel. It asks once for each context.
struct KernelSource {
  CUfunction original = nullptr;
  std::shared_ptr<const ptx::Module> module;
  std::string_view name;
  FunctionAddresses function_addresses;
};

struct InstrumentationOptions {
  bool for_graph = false;
  // If given, the code may be specialized for blocks of this shape, and may lower their occupancy a little.
  std::optional<device::Dim3> block;
  // The code may leave out the tests that these make needless, and then serves only launches for which that holds.
  uint32_t dynamic_shared_bytes = 0;
  bool trusts_tensor_maps = false;
  report::Checks checks = report::settings().checks;
};

// The instrumented forms of one kernel: for each context, for graphs, and for some kinds of launch.
class KernelCache {
 public:
  // Null if it has none; why has then been listed. `source` may throw Unchecked.
  std::shared_ptr<LoadedKernel> instrumented_for(Context& context, InstrumentationOptions options,
                                                 std::string_view name, absl::FunctionRef<KernelSource()> source);

  std::atomic<const Signature*> signature = nullptr;  // once it has been launched without checks

 private:
  struct Slot {
    unsigned long long context_id;
    bool for_graph;
    report::Checks checks;
    std::shared_ptr<LoadedKernel> instrumented;
    bool is_chosen_by_label;  // the kernel filters may decide otherwise for each label
  };
  std::mutex mutex_;
  std::vector<Slot> slots_;
};

// Of the module that holds `function`. Throws Unchecked.
FunctionAddresses read_function_addresses(const Context& context, const ptx::Module& module, CUfunction function,
                                          bool is_pristine);

// Counts a launch that the driver has taken.
void count_instrumented_launch(check::State& state, const LaunchRecord& launch);

// Whether the original would take a launch of this shape. Then so does the instrumented kernel.
bool admits(LoadedKernel& instrumented, const device::LaunchShape& shape);

// Whether the launch's tensor maps are what the instrumented kernel has trusted them to be.
bool admits_tensor_maps(Context& context, const LoadedKernel& instrumented, void** arguments, void** extra);

// The kernel's parameter block, from either of the driver's ways to give it. Returns false if it is not all there.
bool gather_parameters(const analysis::Kernel& kernel, void** arguments, void** extra, std::byte* block);

// A launch for the ordering model; null if its accesses cannot be foreseen, or the driver will refuse it.
std::shared_ptr<check::ForeseenLaunch> foresee_launch(LoadedKernel& instrumented, const device::LaunchShape& shape,
                                                      std::vector<std::byte> parameters);

RootBounds bounds_of_root(Context& context, uint64_t root, const check::LaunchMemory& memory);

// Writes all that abi.h lists after the header at `bounds`. Returns whether the launch needs a table.
bool write_bounds(Context& context, const LoadedKernel& instrumented, const std::byte* parameters, std::byte* bounds,
                  const check::LaunchMemory& memory);

// Returns false if the instrumented kernel was not launched. Throws Unchecked.
bool launch_instrumented(Context& context, const std::shared_ptr<LoadedKernel>& plain, const CUlaunchConfig& config,
                         void** arguments, void** extra);

}  // namespace cuvet::gpu
