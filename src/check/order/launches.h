// Kernels and callbacks in the order of streams.
//
// The host can learn from a flag that a kernel has done its work. Where its access to that flag will fault, HostWatch
// follows it. Otherwise a kernel that stores to a flag in the host's reach, or waits on one, is taken to have been
// waited for.
#pragma once

#include <absl/container/flat_hash_set.h>

#include <deque>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "check/order/children.h"
#include "check/order/flags.h"
#include "check/order/graphs/graphs.h"
#include "check/order/timeline.h"

namespace cuvet::check {

// What the call that launches a kernel says about it, beyond what the device passes on.
struct LaunchAttributes {
  void** arguments = nullptr;
  bool overlaps_previous = false;  // programmatic stream serialization
  Event programmatic_event = nullptr;
  bool triggers_at_block_start = false;
  Event launch_completion_event = nullptr;
};

// What a kernel on the CPU device has accessed.
struct KernelAccesses {
  std::vector<device::Touch> touches;
  bool are_sampled = false;
  std::deque<ChildGrid> descendants;
};

// The kernels of an executable graph on a GPU.
struct GraphKernels {
  std::vector<std::pair<void*, std::shared_ptr<ForeseenLaunch>>> by_node;  // of those that can be foreseen
};

class LaunchOrder {
 public:
  using KernelRef = std::shared_ptr<const analysis::Kernel>;

  // Lives around a call that launches a kernel, and gives that kernel its attributes.
  class Scope {
   public:
    Scope(LaunchOrder& owner, Api api, Stream stream, const LaunchAttributes& attributes);
    Scope(const Scope&) = delete;
    ~Scope();

   private:
    LaunchOrder& owner_;
    const Api api_;
    const Stream stream_;
    const LaunchAttributes attributes_;
  };

  LaunchOrder(Timeline& timeline, GraphOrder& graphs) : timeline_(timeline), graphs_(graphs) {}

  // A kernel whose accesses will stay unknown; `kernel` is null without PTX.
  void add_unseen_kernel(Api api, Stream stream, const KernelRef& kernel);
  // A kernel on a GPU that is about to be launched, and not captured.
  void add_foreseen_kernel(Api api, Stream stream, const std::shared_ptr<ForeseenLaunch>& launch);
  // The same for a graph.
  void add_graph_kernels(Api api, Stream stream, void* executable, const GraphKernels& kernels);
  // A kernel on the CPU device. Null if order is not checked; otherwise `finish_kernel` must follow, from any thread.
  WorkRef add_kernel(Stream stream, const KernelRef& kernel, const device::LaunchShape& shape,
                     std::span<const std::byte> parameters, host::Stack stack);
  // Whether the kernel that this thread is launching takes part in a programmatic dependency, or is likely to.
  static bool is_dependent_launch(const analysis::Kernel& kernel);
  void finish_kernel(const WorkRef& work, KernelAccesses accesses);

  // A host function, before it is queued. Null if it is only captured, or order is not checked.
  WorkRef add_callback(Api api, Stream stream);
  void begin_callback(const WorkRef& work);
  void end_callback(const WorkRef& work);

  // Must follow a call that has put work in the stream. A device that opens the pages of registered memory by using
  // them is waited for, and the pages are protected again.
  void protect_registered_pages(Api api, Stream stream);

  // The rest is for HostWatch, and needs the lock.

  // Whether the work is queued behind a callback that is running, and so has not begun.
  bool is_behind_running_callback(const Work& work) const;
  // What may keep the work from finishing until the host goes on.
  enum class Blocked : uint8_t { kNo, kMaybe, kYes };
  Blocked is_blocked(const Work& work) const;
  // Work that was `kMaybe` has not finished in time.
  void note_blocked();
  // Pages were unprotected while a callback ran: the work behind it needs them protected again when it ends.
  void reprotect_after_callbacks(Span pages);

 private:
  void add_unseen(const StreamKey& key, const KernelRef& kernel, std::span<const std::byte> arguments);
  void add_foreseen(const StreamKey& key, const std::shared_ptr<ForeseenLaunch>& launch, host::Stack stack);
  void submit_kernel(StreamClocks::StreamState& stream, const WorkRef& work, std::span<const RootRoles> roots);
  void note_blocker(const WorkRef& work);
  void add_managed_variables(std::vector<AllocationRef>& allocations);
  void assume_unwatched_signal(const Work& work, std::span<const Use> uses);

  Timeline& timeline_;
  GraphOrder& graphs_;
  FlagUsers flag_users_;
  // The callbacks, and the kernels that wait on flags, that have not finished. Any of them may be waiting for the host.
  std::vector<WorkRef> blockers_;
  // The kernels that have been seen to, and whether one may that the kernel filters have left out.
  absl::flat_hash_set<const analysis::Kernel*> known_blockers_;
  bool has_unseen_blocker_ = false;
  std::vector<WorkRef> running_callbacks_;
  std::vector<Span> unprotected_for_callbacks_;
  std::vector<AllocationRef> managed_variables_;
  Sequence managed_variables_as_of_ = 0;
};

}  // namespace cuvet::check
