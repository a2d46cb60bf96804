// The one interface through which the CPU device talks to the checker.
//
// The device is given a Monitor, which hands out an object for each launch of a kernel or a graph. Every method is
// pure, and a monitor states in its capabilities what it checks, so no check can be lost by leaving something
// out.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string_view>

#include "analysis/kernel.h"
#include "device/claim.h"
#include "device/hazard.h"
#include "device/launch_shape.h"
#include "device/permission.h"
#include "device/taint.h"
#include "device/violation.h"

namespace cuvet::device {

// The allocation, as the program asked for it, that holds an address.
struct Extent {
  enum class State : uint8_t {
    kNone,     // no allocation holds the address: a red zone, unallocated device memory or host memory
    kLive,     // as of the launch
    kFreed,    // before the launch
    kForeign,  // memory that the checker did not see allocated and does not judge
  };
  State state = State::kNone;
  uint64_t base = 0, size_bytes = 0;
  Claim claim = Claim::kBase;
  std::span<const DeniedRange> denied;  // those that meet it; they last as long as the launch
};

constexpr Accesses accesses_of(analysis::Access access) {
  if (access == analysis::Access::kNone) return 0;
  return access == analysis::Access::kLoad    ? kReadAccess
         : access == analysis::Access::kStore ? kWriteAccess
                                              : kAtomicAccess;
}

// Bytes of global memory that a launch has accessed, every one of them.
struct Touch {
  // If a launch has more than this many, neighbours with different sites may have been joined under one of them.
  static constexpr size_t kMostWithOwnSites = 256;

  uint64_t begin = 0, end = 0;
  uint32_t site = ptx::kNone;  // one that accessed them
  analysis::Access access = analysis::Access::kLoad;
};

// What a launch must record about one allocation in global memory.
struct MemoryFacts {
  // A bit for each byte, set once it has been written, which the launch keeps up. Null if all have been.
  uint64_t* written = nullptr;
  bool wants_touches = false;
  bool wants_samples = false;  // a few of them will do
  Taint* taints = nullptr;     // one for each byte, if a kernel has left any
};

// Where a kernel that was launched from the device stands among the other children of its parent.
struct ChildPlace {
  uint32_t parent = 0;    // 0 for the kernel that the host launched, else n for the nth of its descendants to begin
  uint32_t position = 0;  // how many launches the parent made before this one
  uint64_t stream = 0;    // any number that tells the parent's streams apart
  bool is_tail = false;
  // By stream: through events, it waits for the launches in that stream below this position.
  std::map<uint64_t, uint32_t> waited_for;
};

// One launch of a kernel. Called from any of the device's threads, at once.
class LaunchMonitor {
 public:
  virtual ~LaunchMonitor() = default;

  virtual Extent find(uint64_t address) const = 0;
  // Called when the grid has ended, once for each kind and site.
  virtual void report(const Violation& violation) = 0;
  // For a kernel that this one, or a descendant, launches from the device. It ends before this one is finished.
  virtual std::shared_ptr<LaunchMonitor> begin_child(const std::shared_ptr<const analysis::Kernel>& kernel,
                                                     const LaunchShape& shape, const ChildPlace& place) = 0;
  // Called last.
  virtual void finish() = 0;

  // If not, it runs as if the monitor checked only violations.
  virtual bool wants_hazards() const = 0;

  // The rest is called only if the monitor checks hazards and the launch wants them, and `start` first.
  virtual void start() = 0;
  // Of the allocation at `base`.
  virtual MemoryFacts facts(uint64_t base) = 0;
  // For a store of undefined bytes to the allocation at `base`. From now on the launch must keep up these bits.
  virtual TaintShadow begin_taints(uint64_t base) = 0;
  // Gives a name to a load of unwritten bytes whose value is stored, or returns 0.
  virtual OriginId add_origin(const Hazard& load) = 0;
  // Whether `facts` may ask for samples.
  virtual bool may_want_samples() const = 0;
  // Called when the grid has ended.
  virtual void report_hazard(const Hazard& hazard) = 0;
  // Called when the grid has ended, in any order and any number of times. Ranges may overlap, and some may be left out,
  // but none may be widened: they are compared with other streams' and with the host's.
  virtual void touched(std::span<const Touch> touches) = 0;
};

// One launch of a graph, while its nodes are queued by one thread.
class NodeMonitor {
 public:
  // Every pair of nodes is compared, so a larger graph is not.
  static constexpr size_t kMostNodes = 512;

  virtual ~NodeMonitor() = default;
  // Before each node, dependencies first, which are named by their positions in that order. A kernel is the next to
  // begin its launch. A copy or fill has a `name`, and some of the bytes that it touches.
  virtual void next_node(std::span<const uint32_t> dependencies, bool is_kernel, const char* name,
                         std::span<const Touch> touches) = 0;
};

class Monitor {
 public:
  // What it checks, and so what kernels must be compiled to tell it. This never changes.
  struct Capabilities {
    bool violations = false;  // the address of each access
    bool hazards = false;     // and also races, barriers, initialization and the order of work
  };

  virtual ~Monitor() = default;
  virtual Capabilities capabilities() const = 0;
  // Called on the program's thread, inside the call that launches the kernel or its graph. Null if the kernel is to run
  // unchecked.
  virtual std::shared_ptr<LaunchMonitor> begin_launch(const std::shared_ptr<const analysis::Kernel>& kernel,
                                                      const LaunchShape& shape, std::span<const std::byte> parameters,
                                                      void* stream) = 0;
  // Called inside the call that launches a graph. Null if the order of its nodes is not checked.
  virtual std::unique_ptr<NodeMonitor> begin_graph() = 0;
  // The device cannot do `what`. Reports it with its remedy, and ends the run with status 125.
  [[noreturn]] virtual void unsupported(std::string_view what, std::string_view remedy, std::string_view file,
                                        uint32_t line) = 0;
};

}  // namespace cuvet::device
