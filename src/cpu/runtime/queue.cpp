// Both sides of a queue spin briefly before they sleep: a wake-up costs more than a small kernel.
#include "cpu/runtime/queue.h"

#include <pthread.h>
#include <sched.h>

#include <csignal>
#include <system_error>
#include <thread>
#include "arch/processor.h"
#include "base/resources.h"
#include "cpu/runtime/entry.h"

namespace cuvet::cpu::runtime {
namespace {

using namespace std::chrono_literals;

constexpr auto kSpinTime = 30us;
constexpr auto kIdleLife = 2s;

constinit thread_local bool is_stream_worker = false;

bool spin_until(absl::FunctionRef<bool()> done) {
  if (done()) return true;
  const Clock::time_point deadline = Clock::now() + kSpinTime;
  do {
    for (int turn = 0; turn < 32; ++turn) {
      if (done()) return true;
      arch::spin_pause();
    }
    sched_yield();  // the other side may be waiting for this very core
  } while (Clock::now() < deadline);
  return done();
}

// While it lives, new threads are born deaf to the signals that are meant for the program.
class ProgramSignalsBlocked {
 public:
  ProgramSignalsBlocked() {
    sigset_t blocked;
    sigfillset(&blocked);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT, SIGPROF}) sigdelset(&blocked, fault);
    pthread_sigmask(SIG_BLOCK, &blocked, &previous_);
  }
  ~ProgramSignalsBlocked() { pthread_sigmask(SIG_SETMASK, &previous_, nullptr); }

 private:
  sigset_t previous_{};
};

}  // namespace

bool Fence::is_reached() const { return !queue || queue->has_reached(number); }

bool Fence::wait(Clock::time_point deadline) const { return !queue || queue->wait(number, deadline); }

void Queue::post(Work work, std::vector<Fence> after) {
  const std::scoped_lock guard(lock_);
  if (!has_worker_) start_worker();
  pending_.push_back({reserve(), std::move(after), std::move(work)});
  if (!has_pending_.exchange(true)) posted_.notify_one();
}

void Queue::run(uint64_t number, const std::vector<Fence>& after, absl::FunctionRef<void()> work) {
  wait(number - 1);
  for (const Fence& fence : after) fence.wait();
  ++running_tasks;
  work();
  --running_tasks;
  finished_number_ = number;
  if (number < least_awaited_) return;
  const std::scoped_lock guard(lock_);
  for (auto waiter = waiters_.begin(); waiter != waiters_.end() && waiter->first <= number; ++waiter)
    waiter->second->notify_one();
}

bool Queue::wait(uint64_t number, Clock::time_point deadline) {
  if (has_reached(number) || spin_until([&] { return has_reached(number); })) return true;
  std::unique_lock guard(lock_);
  const unsigned counted = !is_stream_worker && deadline == Clock::time_point::max() ? 1 : 0;
  waiting_program_threads += counted;
  std::condition_variable finished;
  const auto waiter = waiters_.emplace(number, &finished);
  least_awaited_ = waiters_.begin()->first;
  const auto is_reached = [&] { return has_reached(number); };
  // Built for an old glibc, wait_until converts its deadline to another clock, and the largest one overflows.
  if (deadline == Clock::time_point::max()) finished.wait(guard, is_reached);
  const bool reached = finished.wait_until(guard, deadline, is_reached);
  waiters_.erase(waiter);
  least_awaited_ = waiters_.empty() ? UINT64_MAX : waiters_.begin()->first;
  waiting_program_threads -= counted;
  return reached;
}

void Queue::start_worker() {
  const ProgramSignalsBlocked blocked;
  try {
    std::thread([self = shared_from_this()] { self->serve(); }).detach();
  } catch (const std::system_error&) {
    const base::Shortage shortage = base::explain_failed_thread();
    unsupported("the CPU device cannot start a thread for a stream: " + shortage.cause, shortage.remedy);
  }
  has_worker_ = true;
}

void Queue::serve() {
  pthread_setname_np(pthread_self(), "cuvet stream");
  is_stream_worker = true;
  std::vector<Task> tasks;
  while (take_tasks(tasks)) {
    for (Task& task : tasks) run(task.number, task.after, [&] { std::exchange(task.work, nullptr)(); });
    tasks.clear();
  }
}

bool Queue::take_tasks(std::vector<Task>& tasks) {
  spin_until([&] { return has_pending_.load(); });
  std::unique_lock guard(lock_, std::defer_lock);
  if (!spin_until([&] { return guard.owns_lock() || guard.try_lock(); })) guard.lock();
  has_worker_ = posted_.wait_for(guard, kIdleLife, [&] { return !pending_.empty(); });
  tasks.swap(pending_);
  has_pending_ = false;
  return has_worker_;
}

}  // namespace cuvet::cpu::runtime
