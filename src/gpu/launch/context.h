// What cuvet keeps in one CUDA context: the checks' state, the tables of allocations, and the launches that may still
// report.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "check/kernels/launch.h"
#include "gpu/launch/driver.h"
#include "gpu/launch/launch_log.h"
#include "gpu/launch/races/arenas.h"
#include "gpu/launch/red_zone_watch.h"
#include "gpu/launch/shadow_memory.h"
#include "gpu/rewrite/abi.h"

namespace cuvet::gpu {

struct LoadedKernel;
namespace unwritten {
struct Binding;
}  // namespace unwritten

// A launch, under the ticket that its notices carry.
struct LaunchRecord {
  uint32_t ticket = 0;
  std::shared_ptr<LoadedKernel> instrumented;
  device::LaunchShape shape;
  host::Stack stack;
  check::Sequence sequence = 0;
  bool reads_refused_copy = false;
  check::LaunchMemory memory;
  const char* label = nullptr;
  std::shared_ptr<const unwritten::Binding> binding;  // null if none of its allocations has unwritten bytes
};

// A copy of the table of allocations on the device. Each stream and each graph has its own, renewed in the order of its
// work, so a kernel sees the allocations as they were at its launch.
struct DeviceTable {
  CUdeviceptr address = 0;
  size_t capacity_bytes = 0;
  check::Sequence sequence = check::kNever;
  uint64_t foreign_version = 0;
  const void* heap_end = nullptr;
  check::RestrictionsRef restrictions;
};

// A library has pinned some of the host's memory, which kernels may therefore use.
void note_unseen_host_registration();

class Context {
 public:
  // The calling thread's, made on first use; null if the thread has none. Throws Unchecked.
  static Context* current(check::Checker& checker);
  // The same, but null if it has not been made. It may have been lost to a kernel's fault.
  static Context* existing();
  // Calls `visit` for each. It takes no lock, and they are never destroyed.
  template <class Visit>
  static void for_each(const Visit& visit) {
    for (Context* context = newest(); context; context = context->older_) visit(*context);
  }

  // Both wait for the copy, and for nothing else.
  void write(CUdeviceptr to, const void* from, size_t size_bytes) const;
  bool read(void* to, CUdeviceptr from, size_t size_bytes) const;

  // Whether it is its device's primary context, and still alive. Any other may have been destroyed.
  bool is_live_primary() const;
  // The fault that has made it unusable, or success. It does not wait.
  CUresult status() const;

  CUdeviceptr allocate(size_t size_bytes) const;
  void prepare_heap();
  // An instrumented kernel's frames are larger than the original's, which matters where their number is not known.
  void deepen_stack();
  // What the stack's limit would be without that, given what it is.
  size_t stack_limit_of_program(size_t actual_bytes);
  // The program has set the limit anew.
  void forget_deepened_stack();

  // The address of the table, brought up to date in `stream`; 0 if that would cost too much this time.
  uint64_t renew(DeviceTable& table, CUstream stream);
  uint64_t table_for(CUstream stream);
  // Memory that was allocated by calls that cuvet does not see. Returns it, or nothing if the driver does not know the
  // address.
  Range learn_foreign(uint64_t address, bool remember);

  // Gives the launch its ticket. One that is pinned stays until it is replaced or released.
  uint32_t add_launch(LaunchRecord launch);
  uint32_t pin_launch(LaunchRecord launch);
  void release_launch(uint32_t ticket);
  std::optional<LaunchRecord> find_launch(uint32_t ticket);

  check::Checker& checker;
  const CUcontext handle;
  std::atomic<unsigned long long> id = 0;  // changes when the device is reset
  CUdevice device = 0;
  unsigned architecture = 0;
  bool reaches_host = false;
  CUdeviceptr state = 0;
  Mailbox& mailbox;
  LaunchLog log;
  RedZoneWatch red_zones{*this};
  ShadowMemory shadows;
  races::Arenas race_arenas;
  std::atomic<bool> has_explained_fault = false;  // a finding says why it is, or soon will be, unusable

 private:
  Context(check::Checker& checker, CUcontext handle);
  static Context* newest();
  void open(unsigned long long new_id);
  std::vector<std::byte> build_table(const void* heap_end, const check::Restrictions* restrictions);

  Context* older_ = nullptr;
  bool is_primary_ = false;
  CUstream own_stream_ = nullptr;
  std::mutex mutex_;  // guards what follows
  bool has_heap_ = false;
  size_t stack_bytes_ = 0, program_stack_bytes_ = 0;  // after it was deepened, and before
  std::map<unsigned long long, DeviceTable> tables_;  // by stream id
  std::map<uint64_t, uint64_t> foreign_;              // sizes by base
  uint64_t foreign_version_ = 0;
  int64_t credit_ = 0;  // entries that may still be copied
  check::Sequence credited_ = 0;
  std::vector<LaunchRecord> launches_;
  std::map<uint32_t, LaunchRecord> pinned_;
  std::deque<uint32_t> released_;
  uint32_t next_ticket_ = 1, next_pinned_ticket_ = 0;
};

}  // namespace cuvet::gpu
