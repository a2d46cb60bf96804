// The root object and its life: made on first use, closed after the program's last destructor, never destroyed.
#include "intercept/root.h"

#include <dlfcn.h>
#include <pthread.h>
#include <unwind.h>

#include <cerrno>
#include <cstdlib>
#include <utility>

#include <fmt/core.h>
#include "check/calls/checker.h"
#include "check/calls/statuses.h"
#include "check/order/order.h"
#include "gpu/launch/collect.h"
#include "gpu/launch/patch/sanitizer.h"
#include "host/call_scope.h"
#include "host/process.h"
#include "host/unwritten.h"
#include "intercept/cuda/back_end.h"
#include "intercept/entry.h"
#include "intercept/libc/allocator_hooks.h"
#include "intercept/libc/faults.h"
#include "intercept/libc/signals.h"
#include "intercept/loader/modules.h"
#include "intercept/loader/nvidia_code.h"
#include "intercept/loader/undescribed.h"
#include "intercept/pools/pools.h"
#include "report/settings.h"

namespace cuvet::intercept {
namespace {

struct ThreadState {
  bool inside = false;
  bool prepared = false;
  bool checks = false;
  uintptr_t stack_low = 0;
};

[[gnu::tls_model("initial-exec")]] constinit thread_local ThreadState this_thread;
constinit std::atomic<check::Checker*> root_checker = nullptr;
// A forked child must not report its parent's allocations as leaks.
constinit bool inherited_allocations = false;

// No thread waits for another here, since that one may be waiting for the loader's lock.
void start_sanitizer_if_asked() {
  static constinit std::atomic<bool> has_begun = false;
  if (!runs_on_cpu() && !report::settings().machine_code.empty() && !has_begun.exchange(true))
    gpu::start_sanitizer(loaded_toolkit_library());
}

[[gnu::noinline]] void prepare_thread() {
  this_thread.prepared = true;
  this_thread.checks = report::settings().checks != report::Checks::kNone;
  if (!this_thread.checks) return;
  check::ManagedWatch::note_new_thread();
  start_sanitizer_if_asked();
  watch_for_faults();
  give_thread_signal_stack();
  this_thread.stack_low = host::thread_stack().low;
}

// The order whose lock this thread holds across a fork.
[[gnu::tls_model("initial-exec")]] constinit thread_local check::Order* order_in_fork = nullptr;

void before_fork() {
  order_in_fork = existing_checker() && !this_thread.inside ? existing_checker()->order.get() : nullptr;
  if (order_in_fork) order_in_fork->before_fork();
  host::lock_before_fork();
}

void after_fork_in_parent() {
  host::unlock_in_parent();
  if (order_in_fork) order_in_fork->after_fork(false);
}

void after_fork_in_child() {
  host::unlock_in_child();
  if (order_in_fork) order_in_fork->after_fork(true);
  inherited_allocations = existing_checker() && existing_checker()->state.allocations.now() > 0;
}

// What the program gave to exit, before the destructors that may call that again.
constinit int first_exit_status = 0;

check::Checker* make_checker() {
  on_exit([](int status, void*) { first_exit_status = status; }, nullptr);
  return new check::Checker(checkers_back_end());
}

void close_root(int status, void*) {
  const OwnCode own;
  if (existing_checker() && status != 0 && status != first_exit_status)
    check::report_late_call(existing_checker()->state, fmt::format("exited with status {}", status));
  if (!inherited_allocations) list_unannotated_pools();
  if (existing_checker() && !inherited_allocations) existing_checker()->finish(status);
}

[[gnu::constructor]] void on_load() {
  const OwnCode own;
  pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
  // The portable build has an unwinder of its own, which must have run once before it can serve the program's.
  _Unwind_Backtrace([](_Unwind_Context*, void*) { return _URC_END_OF_STACK; }, nullptr);
  follow_sanitizer_allocator();
  if (report::settings().checks == report::Checks::kAll) host::start_marking_unwritten();
  finish_startup();
}

// Other libraries' destructors are still to come, but a handler that is added now runs after them.
[[gnu::destructor]] void on_unload() { on_exit(close_root, nullptr); }

}  // namespace

check::Checker& checker() {
  static check::Checker* const made = root_checker = make_checker();
  return *made;
}

check::Checker* existing_checker() { return root_checker.load(std::memory_order_acquire); }

const char* own_file() {
  Dl_info info{};
  dladdr(reinterpret_cast<void*>(&own_file), &info);
  return info.dli_fname;
}

Entry::Entry(const api::Function* function, const void* caller)
    : outermost_(!std::exchange(this_thread.inside, true)), checked_(false) {
  if (!outermost_) {
    if (routine_reach() != Reach::kDescribed) begin_driver_call(function);
    return;
  }
  if (!this_thread.prepared) prepare_thread();
  if (check::Checker* checker = existing_checker()) checker->order->managed.open();
  host::reuse_walks(true);
  checked_ = this_thread.checks && !record_if_made_by_library(function, caller);
  // A huge frame can land in some other mapping without a fault.
  if (reinterpret_cast<uintptr_t>(__builtin_frame_address(0)) < this_thread.stack_low) [[unlikely]]
    this_thread.stack_low = check_stack_pointer();
}

Entry::~Entry() {
  if (routine_reach() != Reach::kDescribed) end_driver_call(outermost_);
  if (checked_) {
    gpu::collect_violations();
    if (check::Checker* checker = existing_checker()) checker->order->managed.close();
  }
  if (outermost_) {
    host::reuse_walks(false);
    calling_toolkit = 0;
  }
  this_thread.inside = !outermost_;
}

bool Entry::inside() { return this_thread.inside; }

ProgramScope::ProgramScope() : was_inside_(std::exchange(this_thread.inside, false)) { host::reuse_walks(false); }
ProgramScope::~ProgramScope() { this_thread.inside = was_inside_; }

OwnCode::OwnCode() : was_inside_(std::exchange(this_thread.inside, true)), saved_errno_(errno) {}

OwnCode::~OwnCode() {
  this_thread.inside = was_inside_;
  errno = saved_errno_;
}

}  // namespace cuvet::intercept
