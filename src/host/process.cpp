// The folder's lock, and the stacks of threads.
#include "host/process.h"
#include "base/old_libc.h"

#include <link.h>
#include <pthread.h>
#include <sys/auxv.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cerrno>
#include <span>

namespace cuvet::host {
namespace {

constinit pthread_mutex_t process_mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
[[gnu::tls_model("initial-exec")]] constinit thread_local StackExtent own_stack;

}  // namespace

ProcessLock::ProcessLock() : saved_errno_(errno) { pthread_mutex_lock(&process_mutex); }

ProcessLock::~ProcessLock() {
  pthread_mutex_unlock(&process_mutex);
  errno = saved_errno_;
}

void lock_before_fork() { pthread_mutex_lock(&process_mutex); }
void unlock_in_parent() { pthread_mutex_unlock(&process_mutex); }
// The child's thread has another id, so it does not own what the parent locked.
void unlock_in_child() { process_mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP; }

const StackExtent& thread_stack() {
  if (own_stack.high) return own_stack;
  const int saved_errno = errno;
  own_stack = {1, 1};
  if (pthread_attr_t attributes; pthread_getattr_np(pthread_self(), &attributes) == 0) {
    void* low = nullptr;
    size_t size_bytes = 0;
    pthread_attr_getstack(&attributes, &low, &size_bytes);
    pthread_attr_destroy(&attributes);
    own_stack = {reinterpret_cast<uintptr_t>(low), reinterpret_cast<uintptr_t>(low) + size_bytes, size_bytes};
  }
  // The main thread's limit also pays for the arguments and the environment.
  if (rlimit limit{};
      base::thread_id() == getpid() && getrlimit(RLIMIT_STACK, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
    own_stack.limit_bytes = limit.rlim_cur;
  errno = saved_errno;
  return own_stack;
}

bool is_in_program_image(uintptr_t address) {
  const uintptr_t table = getauxval(AT_PHDR);
  uintptr_t bias = 0;
  for (const ElfW(Phdr) & segment : std::span(reinterpret_cast<const ElfW(Phdr)*>(table), getauxval(AT_PHNUM))) {
    if (segment.p_type == PT_PHDR) bias = table - segment.p_vaddr;
    if (segment.p_type == PT_LOAD && address - (bias + segment.p_vaddr) < segment.p_memsz) return true;
  }
  return false;
}

void measure_thread_stack_again() {
  own_stack = {};
  thread_stack();
}

}  // namespace cuvet::host
