// Puts work into streams. The legacy stream waits for every blocking stream of its device, and they wait for it.
#include "cpu/runtime/stream.h"

#include <pthread.h>
#include <unistd.h>

#include <cstdlib>

#include "base/old_libc.h"
#include "cpu/builtins/device_output.h"

namespace cuvet::cpu::runtime {
namespace {

// A program that never waits is held back here, as it is by a GPU's queue.
constexpr uint64_t kMostQueuedTasks = 16384;
// For how long an exiting program waits for kernels that it left running, which may never end.
constexpr std::chrono::seconds kExitTimeout{10};

struct DeviceStreams {
  std::shared_ptr<Stream> legacy;
  std::vector<std::shared_ptr<Stream>> others;  // destroyed ones stay until their work is done
  std::vector<std::shared_ptr<Stream>> ahead_of_legacy;
};

using PerThreadStreams = std::array<std::shared_ptr<Stream>, kMaxDevices>;

std::shared_ptr<Stream> make_stream(int device) {
  static std::atomic<uint64_t> last_id = 0;
  auto stream = std::make_shared<Stream>();
  stream->device = device;
  stream->id = ++last_id;
  return stream;
}

DeviceStreams& streams_of(int device) {
  static auto& all = *[] {
    auto* made = new std::array<DeviceStreams, kMaxDevices>;
    for (int index = 0; index < settings().device_count; ++index) (*made)[index].legacy = make_stream(index);
    return made;
  }();
  return all[device];
}

void add_to_device(const std::shared_ptr<Stream>& stream) {
  const std::scoped_lock guard(order_lock());
  auto& others = streams_of(stream->device).others;
  if (others.size() == others.capacity()) {
    std::erase_if(others, [](const auto& other) { return other->destroyed && other->queue->is_idle(); });
  }
  others.push_back(stream);
}

void end_per_thread_streams(void* value) {
  const std::unique_ptr<PerThreadStreams> streams(static_cast<PerThreadStreams*>(value));
  for (const auto& stream : *streams) {
    if (stream && !is_forked_child()) destroy_stream(*stream);
  }
}

// Kept under a key, since the main thread's thread_local objects die before its static destructors run.
std::shared_ptr<Stream> per_thread_stream(int device) {
  static const pthread_key_t key = [] {
    pthread_key_t made = 0;
    require(pthread_key_create(&made, end_per_thread_streams) == 0, cudaErrorOperatingSystem);
    return made;
  }();
  auto* streams = static_cast<PerThreadStreams*>(pthread_getspecific(key));
  if (!streams) pthread_setspecific(key, streams = new PerThreadStreams);
  std::shared_ptr<Stream>& stream = (*streams)[device];
  if (!stream || stream->destroyed) {
    stream = make_stream(device);
    stream->handle = cudaStreamPerThread;
    add_to_device(stream);
  }
  return stream;
}

void add_if_busy(std::vector<Fence>& fences, const Stream& stream) {
  if (!stream.queue->is_idle()) fences.push_back(stream.queue->end());
}

// Needs the order lock.
std::vector<Fence> implicit_fences(const Stream& stream) {
  std::vector<Fence> fences;
  const DeviceStreams& streams = streams_of(stream.device);
  if (stream.is_legacy()) {
    forbid_legacy_stream_during_capture(stream.device);
    for (const auto& other : streams.ahead_of_legacy) add_if_busy(fences, *other);
  } else if (stream.is_blocking()) {
    add_if_busy(fences, *streams.legacy);
  }
  return fences;
}

// To be called, with the order lock, when the stream gets work that waits for its implicit fences. The legacy stream's
// later work comes after those too, so its cost does not grow with the number of streams.
void note_work(Stream& stream) {
  auto& ahead = streams_of(stream.device).ahead_of_legacy;
  const auto drop = [&](auto is_behind) {
    std::erase_if(ahead, [&](const auto& other) { return !(other->is_ahead_of_legacy = !is_behind(*other)); });
  };
  if (stream.is_legacy()) return drop([](const Stream&) { return true; });
  if (!stream.is_blocking() || stream.is_ahead_of_legacy) return;
  if (ahead.size() == ahead.capacity()) drop([](const Stream& other) { return other.queue->is_idle(); });
  stream.is_ahead_of_legacy = true;
  ahead.push_back(stream.shared_from_this());
}

std::vector<Fence> device_fences(int device) {
  const std::scoped_lock guard(order_lock());
  std::vector<Fence> fences;
  add_if_busy(fences, *streams_of(device).legacy);
  for (const auto& stream : streams_of(device).others) add_if_busy(fences, *stream);
  return fences;
}

// So that kernels that nobody waited for still report, and do not run on while their libraries are torn down.
void finish_work_at_exit() {
  if (is_forked_child() || this_thread().in_callback) return;
  const Clock::time_point deadline = Clock::now() + kExitTimeout;
  for (int device = 0; device < settings().device_count; ++device) {
    for (const Fence& fence : device_fences(device)) fence.wait(deadline);
  }
  flush_device_output();
}

// Exit handlers run newest first, and the libraries that running work loads register their own. A thread that calls
// exit destroys this object before any of them runs, which makes ours the newest.
struct ExitWatch {
  ~ExitWatch() {
    if (base::thread_id() == getpid() || !ever_registered.exchange(true)) std::atexit(finish_work_at_exit);
  }
  static inline std::atomic<bool> ever_registered = false;  // spares a handler for each thread that merely ends
};

}  // namespace

std::mutex& order_lock() {
  static constinit std::mutex lock;
  return lock;
}

std::shared_ptr<Stream> create_stream(unsigned flags, int priority) {
  auto stream = make_stream(this_thread().device);
  stream->flags = flags;
  stream->priority = priority;
  stream->handle = Streams::instance().add(stream);
  add_to_device(stream);
  return stream;
}

void destroy_stream(Stream& stream) {
  const std::scoped_lock guard(order_lock());
  stream.destroyed = true;
}

std::shared_ptr<Stream> find_stream(cudaStream_t handle) {
  const ThisThread& thread = this_thread();
  if (handle == cudaStreamPerThread || (!handle && thread.per_thread_stream)) return per_thread_stream(thread.device);
  if (!handle || handle == cudaStreamLegacy) return streams_of(thread.device).legacy;
  return Streams::instance().find(handle);
}

Fence post(Stream& stream, Work work, const Fence& also_after) {
  static thread_local const ExitWatch watch;
  Queue& queue = *stream.queue;
  if (const uint64_t last = queue.last_number(); last > kMostQueuedTasks && last % 1024 == 0) {
    queue.wait(last - kMostQueuedTasks);
  }
  const std::scoped_lock guard(order_lock());
  std::vector<Fence> after = implicit_fences(stream);
  if (!also_after.is_reached()) after.push_back(also_after);
  queue.post(std::move(work), std::move(after));
  note_work(stream);
  return queue.end();
}

void run_in_order(Stream& stream, absl::FunctionRef<void()> work) {
  std::unique_lock guard(order_lock());
  const std::vector<Fence> after = implicit_fences(stream);
  const uint64_t number = stream.queue->reserve();
  note_work(stream);
  guard.unlock();
  stream.queue->run(number, after, work);
}

Fence post_brief(Stream& stream, Work work) {
  std::unique_lock guard(order_lock());
  const bool is_free = implicit_fences(stream).empty() && stream.queue->is_idle();
  const uint64_t number = is_free ? stream.queue->reserve() : 0;
  if (is_free) note_work(stream);
  guard.unlock();
  if (!is_free) return post(stream, std::move(work));
  stream.queue->run(number, {}, work);
  return {};
}

bool is_idle(Stream& stream) {
  const std::scoped_lock guard(order_lock());
  return (!stream.is_legacy() || implicit_fences(stream).empty()) && stream.queue->is_idle();
}

void keep_until(const Fence& fence, std::shared_ptr<const void> object) {
  const std::scoped_lock guard(order_lock());
  fence.queue->post([kept = std::move(object)] {}, {});
}

void synchronize(Stream& stream) {
  std::unique_lock guard(order_lock());
  std::vector<Fence> fences = stream.is_legacy() ? implicit_fences(stream) : std::vector<Fence>();
  const uint64_t last = stream.queue->last_number();
  guard.unlock();
  for (const Fence& fence : fences) fence.wait();
  stream.queue->wait(last);
  device_at(stream.device).use_results();
}

void wait_until_idle(int device) {
  for (const Fence& fence : device_fences(device)) fence.wait();
}

void synchronize(Gpu& device) {
  wait_until_idle(device.index);
  device.use_results();
}

void reset_streams(int device) {
  wait_until_idle(device);
  Streams::instance().remove_on_device(device);
  Events::instance().remove_on_device(device);
  const std::scoped_lock guard(order_lock());
  for (const auto& stream : std::exchange(streams_of(device).others, {})) stream->destroyed = true;
}

}  // namespace cuvet::cpu::runtime
