#include "intercept/launch/watcher.h"

#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <mutex>

#include "gpu/launch/collect.h"
#include "gpu/launch/driver.h"
#include "intercept/libc/next.h"
#include "intercept/root.h"

namespace cuvet::intercept {
namespace {

constexpr int kPollIntervalSeconds = 1, kExitTimeoutSeconds = 10;
constexpr int kPollsBeforeReporting = 4;  // by then a loop that a mistake made endless has been ended

struct Watcher {
  std::atomic<pid_t> process = 0;  // a child of fork has no such thread
  std::atomic<bool> is_dying = false;
  CUcontext last_context = nullptr;
  sem_t asked{}, answered{};
};
constinit Watcher watcher;

bool await(sem_t& semaphore, int seconds) {
  timespec deadline{};
  clock_gettime(CLOCK_REALTIME, &deadline);
  deadline.tv_sec += seconds;
  while (sem_timedwait(&semaphore, &deadline) != 0)
    if (errno != EINTR) return false;
  return true;
}

// The program's own thread gets the first chance, since it knows the names of more variables.
void* watch_mailboxes(void* /*unused*/) {
  const OwnCode own;
  for (int polls = 0; !await(watcher.asked, kPollIntervalSeconds);) {
    polls = gpu::has_notices() ? polls + 1 : 0;
    if (polls >= kPollsBeforeReporting) gpu::collect_violations();
  }
  gpu::collect_last_violations(watcher.last_context);
  sem_post(&watcher.answered);
  return nullptr;
}

void start_watcher() {
  sem_init(&watcher.asked, 0, 0);
  sem_init(&watcher.answered, 0, 0);
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);  // the program's signals are not for this thread
  pthread_t thread{};
  const bool started = pthread_create(&thread, nullptr, watch_mailboxes, nullptr) == 0;
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (!started) return;
  pthread_detach(thread);
  watcher.process = getpid();
  std::at_quick_exit(report_kernels_before_dying);
}

}  // namespace

void watch_gpu_kernels() {
  static constinit std::once_flag once;
  if (watcher.process.load(std::memory_order_relaxed) == 0) std::call_once(once, start_watcher);
}

void report_kernels_before_dying() {
  if (watcher.process != getpid() || Entry::inside() || watcher.is_dying.exchange(true)) return;
  CUVET_DRIVER(cuCtxGetCurrent)(&watcher.last_context);
  sem_post(&watcher.asked);
  await(watcher.answered, kExitTimeoutSeconds);
}

CUVET_EXPORT void _exit(int status) {
  report_kernels_before_dying();
  next<void(int), "_exit">()(status);
  __builtin_unreachable();
}

CUVET_EXPORT void _Exit(int status) noexcept { _exit(status); }

}  // namespace cuvet::intercept
