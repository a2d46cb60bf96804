// The handler of SIGSEGV, SIGBUS, SIGFPE and SIGILL, and the hooks that keep it in place.
//
// The program sees its own handlers in sigaction, and they run as they would have. A fault that one of them deals with
// is no finding, as garbage collectors fault on purpose; it becomes one when the handler gives up and raises the
// signal again, as gfortran's does.
//
// The handlers of all other signals are wrapped, since they may touch pages that cuvet has protected. SIGSEGV must then
// be unblocked, and the fault must be resolved without a lock, which the interrupted code may hold.
#include "intercept/libc/signals.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <fstream>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "arch/signal_context.h"
#include "arch/stack_switch.h"
#include "base/old_libc.h"
#include "host/process.h"
#include "intercept/launch/watcher.h"
#include "intercept/libc/faults.h"
#include "intercept/libc/next.h"
#include "intercept/root.h"
#include "report/exit_status.h"
#include "report/settings.h"

extern "C" [[gnu::weak, gnu::visibility("default")]] void __tsan_init();

namespace cuvet::intercept {
namespace {

using Action = struct sigaction;

constexpr int kFaultSignals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT};
constexpr size_t kSignalStackBytes = 1 << 20, kReportStackBytes = 8 << 20;
// A crash inside malloc can leave its lock held, and the report then never ends.
constexpr unsigned kReportSeconds = 60;

constinit std::atomic<bool> watching = false;
// A child of vfork shares this memory, but not the handlers.
constinit pid_t watched_process = 0;
constinit Action program_actions[NSIG] = {};

struct ThreadFaults {
  bool has_signal_stack = false;
  bool reporting = false;
  bool is_device_thread = false;  // the back end has started it
  uintptr_t handler_frame = 0;    // of the wrapper around the program's handler that is running, if any
  // The last fault that went to a handler of the program's, and whether it has been reported.
  std::optional<Fault> passed_on;
  bool explained = false;
  // The protected pages that have been unprotected for the one instruction that is being stepped.
  uintptr_t stepped_addresses[4] = {};
  size_t stepped_count = 0;
};
[[gnu::tls_model("initial-exec")]] constinit thread_local ThreadFaults thread_faults;

int real_sigaction(int signal, const Action* action, Action* old) {
  return next<int(int, const Action*, Action*), "sigaction">()(signal, action, old);
}

int real_sigmask(int how, const sigset_t* set, sigset_t* old) { return CUVET_NEXT(pthread_sigmask)(how, set, old); }

bool is_watched(int signal) {
  return watching && std::ranges::count(kFaultSignals, signal) > 0 && getpid() == watched_process;
}

void* map_stack(size_t size_bytes) {
  void* stack =
      mmap(nullptr, size_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
  return stack == MAP_FAILED ? nullptr : stack;
}

// The program may have set a signal stack that is too small for reading debug information.
template <class Work>
void run_reporting(Work work) {
  const OwnCode own;
  stack_t current{};
  sigaltstack(nullptr, &current);
  const auto free_bytes = static_cast<char*>(__builtin_frame_address(0)) - static_cast<char*>(current.ss_sp);
  const bool has_enough = current.ss_flags & SS_ONSTACK && static_cast<size_t>(free_bytes) > kSignalStackBytes / 2;
  void* stack = has_enough ? nullptr : map_stack(kReportStackBytes);
  thread_faults.reporting = true;
  if (!stack) work();
  if (stack)
    arch::call_on_stack([](void* argument) { (*static_cast<Work*>(argument))(); }, &work,
                        static_cast<char*>(stack) + kReportStackBytes);
  thread_faults.reporting = false;
  if (stack) munmap(stack, kReportStackBytes);
}

void restore_default(int signal) {
  Action action{};
  action.sa_handler = SIG_DFL;
  real_sigaction(signal, &action, nullptr);
}

void die_of(int signal) {
  restore_default(signal);
  raise(signal);  // delivered when the handler returns, in the context of the fault
}

void report_fatal_fault(const Fault& fault) {
  static constinit int fatal_signal = 0;
  fatal_signal = fault.signal;
  Action action{};
  action.sa_handler = [](int) {
    die_of(fatal_signal);
    _exit(report::kSignalStatusBase + fatal_signal);
  };
  real_sigaction(SIGALRM, &action, nullptr);
  if (report::settings().on_error != report::OnError::kDebug) alarm(kReportSeconds);
  run_reporting([&] { report_crash(fault); });
}

void call_handler(const Action& action, int signal, siginfo_t* info, void* context) {
  if (action.sa_flags & SA_SIGINFO)
    action.sa_sigaction(signal, info, context);
  else
    action.sa_handler(signal);
}

// The mask from before the signal comes back when this returns.
void run_wrapped_handler(int signal, siginfo_t* info, void* context) {
  sigset_t faults;
  sigemptyset(&faults);
  sigaddset(&faults, SIGSEGV);
  const uintptr_t outer =
      std::exchange(thread_faults.handler_frame, reinterpret_cast<uintptr_t>(__builtin_frame_address(0)));
  real_sigmask(SIG_UNBLOCK, &faults, nullptr);
  call_handler(program_actions[signal], signal, info, context);
  thread_faults.handler_frame = outer;
}

// A handler that has left by siglongjmp leaves its frame noted, so the stack pointer must be near it too.
bool is_in_wrapped_handler(const ucontext_t& context) {
  constexpr uintptr_t kDeepestHandlerBytes = 256 << 10;
  if (thread_faults.handler_frame - arch::stack_pointer(context.uc_mcontext) < kDeepestHandlerBytes) return true;
  thread_faults.handler_frame = 0;
  return false;
}

// ThreadSanitizer has wrappers of its own, and runs handlers only where that is safe.
bool wraps_handlers_of(int signal) {
  return watching && !__tsan_init && signal > 0 && signal < NSIG && getpid() == watched_process;
}

bool has_own_handler(const Action& action) {
  return action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN && action.sa_sigaction != run_wrapped_handler;
}

// As sigaction, for a signal that is no fault.
int set_wrapped_action(int signal, const Action* action, Action* old) {
  const Action previous = program_actions[signal];
  Action wrapped{};
  if (action && has_own_handler(*action)) {
    program_actions[signal] = wrapped = *action;
    wrapped.sa_sigaction = run_wrapped_handler;
    wrapped.sa_flags |= SA_SIGINFO;
    action = &wrapped;
  }
  const int status = real_sigaction(signal, action, old);
  if (status == 0 && old && old->sa_sigaction == run_wrapped_handler) {
    old->sa_sigaction = previous.sa_sigaction;
    old->sa_flags = (old->sa_flags & ~SA_SIGINFO) | (previous.sa_flags & SA_SIGINFO);
  }
  return status;
}

void wrap_installed_handler(int signal) {
  if (Action action{}; real_sigaction(signal, nullptr, &action) == 0 && has_own_handler(action))
    set_wrapped_action(signal, &action, nullptr);
}

// For libc's other ways to install a handler, each of which chooses its own flags.
sighandler_t install_and_wrap(sighandler_t (*install)(int, sighandler_t), int signal, sighandler_t handler) {
  if (!wraps_handlers_of(signal)) return install(signal, handler);
  Action old{};
  set_wrapped_action(signal, nullptr, &old);
  if (install(signal, handler) == SIG_ERR) return SIG_ERR;
  wrap_installed_handler(signal);
  return old.sa_handler;
}

void pass_to_program(int signal, siginfo_t* info, ucontext_t* context) {
  // The handler may run with SIGSEGV blocked.
  unprotect_all_for_handler();
  const Action action = program_actions[signal];
  if (action.sa_flags & SA_RESETHAND) program_actions[signal] = {};
  sigset_t mask;
  sigorset(&mask, &context->uc_sigmask, &action.sa_mask);
  if (!(action.sa_flags & SA_NODEFER)) sigaddset(&mask, signal);
  real_sigmask(SIG_SETMASK, &mask, nullptr);
  call_handler(action, signal, info, context);
}

// Whether a signal that was raised is the program's handler giving up on the fault that it was passed.
bool repeats_passed_fault(int signal, const ucontext_t& context) {
  const std::optional<Fault>& fault = thread_faults.passed_on;
  if (!fault || fault->signal != signal) return false;
  const bool same_place = arch::program_counter(context.uc_mcontext) == arch::program_counter(fault->registers);
  const uintptr_t sp = arch::stack_pointer(context.uc_mcontext);
  return same_place || sp - reinterpret_cast<uintptr_t>(context.uc_stack.ss_sp) < context.uc_stack.ss_size;
}

// A debugger would take the trap for itself.
bool is_traced() {
  std::string line;
  for (std::ifstream status("/proc/self/status"); std::getline(status, line);)
    if (line.starts_with("TracerPid:")) return std::atoi(line.c_str() + line.find(':') + 1) != 0;
  return false;
}

bool resumes_after_protection_fault(const Fault& fault, ucontext_t& context) {
  using Resume = check::Resume;
  const bool by_program = !Entry::inside();
  Resume resume = Resume::kNotOurs;
  run_reporting([&] {
    static const bool debugged = report::settings().on_error == report::OnError::kDebug || is_traced();
    const bool can_step = !debugged && !sigismember(&context.uc_sigmask, SIGTRAP) &&
                          thread_faults.stepped_count < std::size(thread_faults.stepped_addresses);
    resume = resume_after_guard(fault, by_program, can_step);
  });
  if (resume == Resume::kStep) {
    thread_faults.stepped_addresses[thread_faults.stepped_count++] = fault.address;
    arch::set_single_step(context.uc_mcontext, true);
  }
  return resume != Resume::kNotOurs;
}

void end_step(ucontext_t& context) {
  const OwnCode own;
  arch::set_single_step(context.uc_mcontext, false);
  while (thread_faults.stepped_count) close_page_again(thread_faults.stepped_addresses[--thread_faults.stepped_count]);
}

void handle_fault(int signal, siginfo_t* info, void* opaque) {
  auto* context = static_cast<ucontext_t*>(opaque);
  if (signal == SIGSEGV && info->si_code == SEGV_ACCERR && is_in_wrapped_handler(*context) &&
      unprotect_for_handler(reinterpret_cast<uintptr_t>(info->si_addr)))
    return;
  if (thread_faults.reporting) return die_of(signal);
  if (signal == SIGTRAP && thread_faults.stepped_count) return end_step(*context);
  const bool is_fault = info->si_code > 0 && signal != SIGTRAP && signal != SIGABRT;
  const Fault fault{signal, info->si_code, reinterpret_cast<uintptr_t>(info->si_addr), context->uc_mcontext,
                    thread_faults.is_device_thread || (__tsan_init && base::thread_id() != getpid())};
  if (is_fault && signal == SIGSEGV && resumes_after_protection_fault(fault, *context)) return;
  bool explained = false;
  if (is_fault) run_reporting([&] { explained = explain_fault(fault); });

  const auto handler = program_actions[signal].sa_handler;
  if (handler != SIG_DFL && handler != SIG_IGN) {
    if (is_fault) {
      thread_faults.passed_on = fault;
      thread_faults.explained = explained;
    }
    return pass_to_program(signal, info, context);
  }
  if (handler == SIG_IGN && !is_fault) return;
  if (is_fault && !explained) report_fatal_fault(fault);
  if (!is_fault && repeats_passed_fault(signal, *context) && !thread_faults.explained)
    report_fatal_fault(*thread_faults.passed_on);
  if (signal == SIGABRT) run_reporting([] { explain_abort(); });
  report_kernels_before_dying();
  die_of(signal);
}

void release_signal_stack(void* memory) {
  stack_t current{};
  sigaltstack(nullptr, &current);
  if (current.ss_sp == memory) {
    if (current.ss_flags & SS_ONSTACK) return;
    const stack_t none{.ss_flags = SS_DISABLE};
    sigaltstack(&none, nullptr);
  }
  munmap(memory, kSignalStackBytes);
}

struct ThreadStart {
  void* (*function)(void*);
  void* argument;
  bool is_device_thread;
};

void* start_watched_thread(void* opaque) {
  const ThreadStart start = *static_cast<ThreadStart*>(opaque);
  delete static_cast<ThreadStart*>(opaque);
  thread_faults.is_device_thread = start.is_device_thread;
  give_thread_signal_stack();
  return start.function(start.argument);
}

sighandler_t set_handler(int signal, sighandler_t handler, int flags) {
  Action action{}, old{};
  action.sa_handler = handler;
  action.sa_flags = flags;
  return sigaction(signal, &action, &old) == 0 ? old.sa_handler : SIG_ERR;
}

// A fault while its signal is blocked kills without any handler.
const sigset_t* keeping_faults(int how, const sigset_t* set, sigset_t& copy) {
  if (!set || how == SIG_UNBLOCK || !watching) return set;
  copy = *set;
  sigdelset(&copy, SIGSEGV);
  return &copy;
}

}  // namespace

void watch_for_faults() {
  static constinit std::once_flag installed;
  std::call_once(installed, [] {
    Action action{};
    action.sa_sigaction = handle_fault;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART;
    for (const int signal : kFaultSignals) real_sigaction(signal, &action, &program_actions[signal]);
    watched_process = getpid();
    pthread_atfork(nullptr, nullptr, [] { watched_process = getpid(); });
    watching = true;
    for (int signal = 1; signal < NSIG; ++signal)
      if (!is_watched(signal) && wraps_handlers_of(signal)) wrap_installed_handler(signal);
  });
}

void give_thread_signal_stack() {
  if (std::exchange(thread_faults.has_signal_stack, true)) return;
  host::thread_stack();  // cannot be measured from the signal stack
  stack_t stack{};
  if (sigaltstack(nullptr, &stack) != 0 || !(stack.ss_flags & SS_DISABLE)) return;
  stack = {.ss_sp = map_stack(kSignalStackBytes), .ss_flags = 0, .ss_size = kSignalStackBytes};
  if (!stack.ss_sp) return;
  static const pthread_key_t key = [] {
    pthread_key_t made{};
    pthread_key_create(&made, release_signal_stack);
    return made;
  }();
  pthread_setspecific(key, stack.ss_sp);
  sigaltstack(&stack, nullptr);
}

CUVET_EXPORT int sigaction(int signal, const Action* action, Action* old) noexcept {
  if (!is_watched(signal))
    return (wraps_handlers_of(signal) ? set_wrapped_action : real_sigaction)(signal, action, old);
  const Action previous = program_actions[signal];
  if (action) program_actions[signal] = *action;
  if (old) *old = previous;
  return 0;
}

CUVET_EXPORT sighandler_t signal(int signal, sighandler_t handler) noexcept {
  return is_watched(signal) ? set_handler(signal, handler, SA_RESTART)
                            : install_and_wrap(CUVET_NEXT(signal), signal, handler);
}

CUVET_EXPORT sighandler_t __sysv_signal(int signal, sighandler_t handler) noexcept {
  return is_watched(signal) ? set_handler(signal, handler, SA_RESETHAND | SA_NODEFER)
                            : install_and_wrap(CUVET_NEXT(__sysv_signal), signal, handler);
}

CUVET_EXPORT int pthread_sigmask(int how, const sigset_t* set, sigset_t* old) noexcept {
  sigset_t copy;
  return real_sigmask(how, keeping_faults(how, set, copy), old);
}

CUVET_EXPORT int sigprocmask(int how, const sigset_t* set, sigset_t* old) noexcept {
  sigset_t copy;
  return CUVET_NEXT(sigprocmask)(how, keeping_faults(how, set, copy), old);
}

CUVET_EXPORT int pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*function)(void*),
                                void* argument) noexcept {
  // ThreadSanitizer must be the first to run in a thread. That one gets its signal stack at its first CUDA call.
  auto* start = watching && !__tsan_init
                    ? new (std::nothrow)
                          ThreadStart{function, argument, Entry::inside() || thread_faults.is_device_thread}
                    : nullptr;
  if (!start) return CUVET_NEXT(pthread_create)(thread, attributes, function, argument);
  const int status = CUVET_NEXT(pthread_create)(thread, attributes, start_watched_thread, start);
  if (status != 0) delete start;
  return status;
}

}  // namespace cuvet::intercept
