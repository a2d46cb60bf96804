// Tells a stack overflow from an access to device memory from any other crash.
//
// The stack pointer is looked at first: a huge frame jumps the guard page, and may land anywhere, even in device
// memory.
#include "intercept/libc/faults.h"

#include <dlfcn.h>
#include <gnu/libc-version.h>

#include <bit>
#include <csignal>

#include "arch/signal_context.h"
#include "base/old_libc.h"
#include "check/calls/checker.h"
#include "check/calls/statuses.h"
#include "check/host/crashes.h"
#include "check/order/wording.h"
#include "host/mapping.h"
#include "host/process.h"
#include "host/stack.h"
#include "host/unwind.h"
#include "intercept/entry.h"
#include "intercept/libc/host_misuse.h"
#include "intercept/root.h"

namespace cuvet::intercept {
namespace {

bool is_beyond_stack(const Fault& fault) {
  constexpr uintptr_t kProbeBytes = 64 << 10, kSlackBytes = 8 << 10;
  const uintptr_t sp = arch::stack_pointer(fault.registers);
  const host::StackExtent& stack = host::thread_stack();
  return !stack.holds(sp) || (fault.address < stack.low + kSlackBytes && fault.address + kProbeBytes >= sp);
}

bool is_memory_fault(const Fault& fault) { return fault.signal == SIGSEGV || fault.signal == SIGBUS; }

// Found as cuvet is loaded, since a signal handler may not take the loader's lock.
constinit base::LoadedModule libc_module;
[[gnu::constructor]] void find_libc() { libc_module = base::loaded_module_at(gnu_get_libc_version()); }

// libc looks at a string or a lock before it hands it to the kernel, so such a page must not be closed again. That does
// not go for memcpy and its kin, which the program calls itself, and which use no stack.
bool may_precede_system_call(const Fault& fault) {
  return libc_module.holds(arch::program_counter(fault.registers)) &&
         (arch::is_at_atomic_instruction(fault.registers) ||
          libc_module.holds(arch::leaf_return_address(fault.registers)));
}

}  // namespace

check::Resume resume_after_guard(const Fault& fault, bool by_program, bool can_step) {
  if (fault.signal != SIGSEGV || fault.code != SEGV_ACCERR || !existing_checker()) return check::Resume::kNotOurs;
  const host::FaultScope scope(fault.registers);
  // Only a write faults on a page that can be read.
  char byte = 0;
  const bool writes = fault.knows_direction() ? fault.writes() : host::peek(fault.address, &byte, 1);
  return existing_checker()->order->host_watch.on_fault(
      {.address = fault.address, .writes = writes, .on_device_thread = fault.on_device_thread}, by_program,
      can_step && !may_precede_system_call(fault));
}

void close_page_again(uintptr_t address) { existing_checker()->order->host_watch.end_step(address); }

bool unprotect_for_handler(uintptr_t address) {
  const OwnCode own;
  return existing_checker() && existing_checker()->order->host_watch.unprotect_for_handler(address);
}

void unprotect_all_for_handler() {
  const OwnCode own;
  if (existing_checker()) existing_checker()->order->host_watch.unprotect_all_for_handler();
}

bool explain_fault(const Fault& fault) {
  if (!is_memory_fault(fault)) return false;
  const host::FaultScope scope(fault.registers);
  if (is_beyond_stack(fault) && check::report_stack_overflow()) return true;
  return fault.code != SI_KERNEL && report_if_out_of_hosts_reach({.address = fault.address, .writes = fault.writes()});
}

void report_crash(const Fault& fault) {
  const host::FaultScope scope(fault.registers);
  check::report_crash({fault.signal, fault.code, fault.address, fault.writes(), fault.fetches()});
}

void explain_abort() {
  if (existing_checker()) check::report_late_call(existing_checker()->state, "aborted");
}

uintptr_t check_stack_pointer() {
  // The program may have raised its limit.
  host::measure_thread_stack_again();
  const uintptr_t low = host::thread_stack().low;
  if (reinterpret_cast<uintptr_t>(__builtin_frame_address(0)) >= low) return low;
  check::report_stack_overflow();
  return 0;
}

}  // namespace cuvet::intercept
