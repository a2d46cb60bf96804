// The other calls of libc that pass the program's memory to the kernel, where a closed page would make them fail.
//
// What they touch is not judged. An allocation that any argument points into is unprotected from there on while the
// call lasts. It stays so if the call keeps the pointer, and all do after a call whose buffers lie further away. Every
// argument is an integer or a pointer, so one form serves them all.
#include <sys/syscall.h>

#include <array>
#include <cstdint>

#include "intercept/libc/host_misuse.h"
#include "intercept/libc/next.h"

namespace cuvet::intercept {
namespace {

using Argument = uintptr_t;
using Arguments = std::array<Argument, 7>;
using SystemFunction = Argument(Argument, Argument, Argument, Argument, Argument, Argument, Argument);

// Beyond a function's own come whatever the registers hold, which may well be a pointer that it is not given.
void open_arguments(const Arguments& arguments, size_t count, LentBuffers& buffers) {
  for (size_t i = 0; i < count; ++i) buffers.lend_from(arguments[i]);
}

void keep_arguments_open(const Arguments& arguments, size_t count, LentBuffers&) {
  for (size_t i = 0; i < count; ++i) keep_open_to_system(arguments[i]);
}

void open_everything(const Arguments&, size_t, LentBuffers&) { keep_all_open_to_system(); }

void open_for_number(const Arguments& arguments, size_t count, LentBuffers& buffers) {
  constexpr Argument kWithListsOfBuffers[] = {
      SYS_readv,   SYS_writev,   SYS_preadv,   SYS_pwritev,  SYS_preadv2,   SYS_pwritev2,       SYS_sendmsg,
      SYS_recvmsg, SYS_sendmmsg, SYS_recvmmsg, SYS_vmsplice, SYS_io_submit, SYS_io_uring_enter, SYS_io_uring_register};
  constexpr Argument kWithoutPointers[] = {SYS_gettid, SYS_getpid,     SYS_sched_yield, SYS_tgkill,
                                           SYS_close,  SYS_membarrier, SYS_exit,        SYS_exit_group};
  if (std::ranges::count(kWithoutPointers, arguments[0]) != 0) return;
  if (std::ranges::count(kWithListsOfBuffers, arguments[0]) != 0) return keep_all_open_to_system();
  open_arguments(arguments, arguments[0] == SYS_futex ? 2 : count, buffers);
}

}  // namespace

// The label gives it the function's name without meeting the function's declaration.
#define CUVET_SYSTEM_HOOK(name, count, open)                                                                       \
  CUVET_EXPORT SystemFunction cuvet_hook_##name __asm__(#name);                                                    \
  Argument cuvet_hook_##name(Argument a, Argument b, Argument c, Argument d, Argument e, Argument f, Argument g) { \
    LentBuffers buffers;                                                                                           \
    open({a, b, c, d, e, f, g}, count, buffers);                                                                   \
    return next<SystemFunction, #name>()(a, b, c, d, e, f, g);                                                     \
  }
// glibc has exported stat and its kin since 2.33, and before that __xstat, whose first argument is a version. Where it
// has no function of the name, the system call does the same.
#define CUVET_OR_SYSTEM_CALL(name, count, ...)                                                                     \
  CUVET_EXPORT SystemFunction cuvet_hook_##name __asm__(#name);                                                    \
  Argument cuvet_hook_##name(Argument a, Argument b, Argument c, Argument d, Argument e, Argument f, Argument g) { \
    LentBuffers buffers;                                                                                           \
    open_arguments({a, b, c, d, e, f, g}, count, buffers);                                                         \
    if (auto* function = next<SystemFunction, #name>()) return function(a, b, c, d, e, f, g);                      \
    return next<long(long, ...), "syscall">()(__VA_ARGS__);                                                        \
  }
#define CUVET_STAT(name, old_name, count, number)                 \
  CUVET_OR_SYSTEM_CALL(name, count, number, a, b, c, d)           \
  CUVET_OR_SYSTEM_CALL(name##64, count, number, a, b, c, d)       \
  CUVET_OR_SYSTEM_CALL(old_name, (count) + 1, number, b, c, d, e) \
  CUVET_OR_SYSTEM_CALL(old_name##64, (count) + 1, number, b, c, d, e)
// `count`: how many arguments there are, up to the last pointer.
#define CUVET_DIRECT(name, count) CUVET_SYSTEM_HOOK(name, count, open_arguments)
#define CUVET_KEPT(name, count) CUVET_SYSTEM_HOOK(name, count, keep_arguments_open)
#define CUVET_INDIRECT(name) CUVET_SYSTEM_HOOK(name, 0, open_everything)

// clang-format off
CUVET_DIRECT(__pread_chk, 2) CUVET_DIRECT(__pread64_chk, 2) CUVET_DIRECT(__recv_chk, 2) CUVET_DIRECT(__recvfrom_chk, 7)
CUVET_DIRECT(__fread_unlocked_chk, 1) CUVET_KEPT(setvbuf, 2) CUVET_KEPT(setbuf, 2) CUVET_KEPT(setbuffer, 2)
CUVET_DIRECT(getentropy, 1) CUVET_DIRECT(open, 1) CUVET_DIRECT(open64, 1) CUVET_DIRECT(openat, 2)
CUVET_DIRECT(openat64, 2) CUVET_DIRECT(__open_2, 1) CUVET_DIRECT(__open64_2, 1) CUVET_DIRECT(creat, 1)
CUVET_DIRECT(fopen, 1) CUVET_DIRECT(fopen64, 1) CUVET_DIRECT(access, 1) CUVET_DIRECT(mkdir, 1) CUVET_DIRECT(unlink, 1)
CUVET_DIRECT(rename, 2) CUVET_DIRECT(remove, 1) CUVET_DIRECT(chdir, 1) CUVET_DIRECT(getcwd, 1) CUVET_DIRECT(readlink, 2)
CUVET_STAT(stat, __xstat, 2, SYS_stat) CUVET_STAT(lstat, __lxstat, 2, SYS_lstat) CUVET_STAT(fstat, __fxstat, 2, SYS_fstat)
CUVET_STAT(fstatat, __fxstatat, 3, SYS_newfstatat) CUVET_OR_SYSTEM_CALL(getdents64, 2, SYS_getdents64, a, b, c)
CUVET_DIRECT(statx, 5) CUVET_DIRECT(statfs, 2) CUVET_DIRECT(fstatfs, 2) CUVET_DIRECT(ioctl, 3)
CUVET_DIRECT(fcntl, 3) CUVET_DIRECT(fcntl64, 3) CUVET_DIRECT(pipe, 1) CUVET_DIRECT(pipe2, 1) CUVET_DIRECT(poll, 1)
CUVET_DIRECT(ppoll, 4) CUVET_DIRECT(select, 5) CUVET_DIRECT(pselect, 6) CUVET_DIRECT(epoll_ctl, 4)
CUVET_DIRECT(epoll_wait, 2) CUVET_DIRECT(epoll_pwait, 5) CUVET_DIRECT(eventfd_read, 2) CUVET_DIRECT(socketpair, 4)
CUVET_DIRECT(bind, 2) CUVET_DIRECT(connect, 2) CUVET_DIRECT(accept, 3) CUVET_DIRECT(accept4, 3)
CUVET_DIRECT(getsockopt, 5) CUVET_DIRECT(setsockopt, 4) CUVET_DIRECT(getsockname, 3) CUVET_DIRECT(getpeername, 3)
CUVET_DIRECT(sendfile, 3) CUVET_DIRECT(sendfile64, 3) CUVET_DIRECT(splice, 4) CUVET_DIRECT(copy_file_range, 4)
CUVET_DIRECT(mq_send, 2) CUVET_DIRECT(mq_receive, 4) CUVET_DIRECT(mq_timedsend, 5) CUVET_DIRECT(mq_timedreceive, 5)
CUVET_DIRECT(msgsnd, 2) CUVET_DIRECT(msgrcv, 2) CUVET_DIRECT(semop, 2) CUVET_DIRECT(nanosleep, 2)
CUVET_DIRECT(clock_nanosleep, 4) CUVET_DIRECT(getrusage, 2) CUVET_DIRECT(getrlimit, 2) CUVET_DIRECT(times, 1)
CUVET_DIRECT(uname, 1) CUVET_DIRECT(sysinfo, 1) CUVET_DIRECT(sched_getaffinity, 3) CUVET_DIRECT(waitpid, 2)
CUVET_DIRECT(wait4, 4) CUVET_DIRECT(mlock, 1)

CUVET_INDIRECT(vmsplice) CUVET_INDIRECT(aio_read)
CUVET_INDIRECT(aio_read64) CUVET_INDIRECT(aio_write) CUVET_INDIRECT(aio_write64) CUVET_INDIRECT(lio_listio)
CUVET_INDIRECT(lio_listio64)

CUVET_SYSTEM_HOOK(syscall, 7, open_for_number)
// clang-format on

}  // namespace cuvet::intercept
