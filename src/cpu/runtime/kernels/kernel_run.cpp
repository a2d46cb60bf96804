// Runs a kernel, and then the work that it queued from the device, and so on.
//
// A grid's children run after it has ended, each with all its own descendants before the next, and tail launches last.
// CUDA promises no more: a parent cannot wait for its children.
#include <bit>
#include <cstring>
#include <variant>

#include "cpu/program/child_launches.h"
#include "cpu/runtime/kernels/kernel_call.h"
#include "cpu/runtime/memory/memory.h"
#include "cpu/runtime/memory/transfer.h"
#include "device/monitor.h"

namespace cuvet::cpu::runtime {
namespace {

constexpr uint64_t kTailLaunchStream = 3, kFireAndForgetStream = 4;
// Each fire-and-forget launch has a stream of its own, numbered from here.
constexpr uint64_t kFirstUnnamedStream = uint64_t{1} << 62;

struct ChildWork {
  std::variant<std::shared_ptr<KernelCall>, Work> what;
  device::ChildPlace place;
};

cudaError_t status_from(absl::FunctionRef<void()> body) {
  try {
    body();
    return cudaSuccess;
  } catch (const Failure& failure) {
    return failure.status;
  }
}

// The bytes that an entry point stores through its first parameter.
template <class Output, class... Parameters>
std::vector<std::byte> output_of(cudaError_t (*entry)(Output*, Parameters...),
                                 std::type_identity_t<Parameters>... arguments) {
  Output output{};
  succeed(entry(&output, arguments...));
  const auto bytes = std::as_bytes(std::span(&output, 1));
  return {bytes.begin(), bytes.end()};
}

class Children final : public ChildLaunches {
 public:
  Children(const KernelCall& parent, uint32_t number) : parent_(parent), number_(number) {}
  ~Children() override {
    for (const uint64_t buffer : buffers_) memory().release(buffer);
  }

  uint64_t prepare_launch(uint32_t entry, const device::LaunchShape& shape, int& status) override {
    uint64_t buffer = 0;
    status = status_from([&] {
      const auto function = kernel_at(entry);
      auto call =
          std::make_shared<KernelCall>(KernelCall{function, shape, {}, {}, parent_.device, parent_.variable_addresses});
      require(status_from([&] { admit(*call); }) == cudaSuccess, cudaErrorInvalidConfiguration);
      const std::scoped_lock guard(lock_);
      buffer = new_buffer(function->kernel->parameter_bytes);
      prepared_[buffer] = std::move(call);
    });
    return buffer;
  }

  int launch(uint64_t arguments, uint64_t stream) override {
    std::unique_lock guard(lock_);
    auto prepared = prepared_.extract(arguments);
    guard.unlock();
    if (!prepared) return cudaErrorInvalidValue;
    const auto* data = static_cast<const std::byte*>(cuvet_cpu_data(pointer_to(arguments)));
    prepared.mapped()->parameters.assign(data, data + prepared.mapped()->function->kernel->parameter_bytes);
    queue({std::move(prepared.mapped())}, stream);
    return cudaSuccess;
  }

  void record_event(uint64_t event, uint64_t stream) override {
    const std::scoped_lock guard(lock_);
    (events_[event] = waits_[stream])[stream] = queued_count_;
  }

  void wait_for_event(uint64_t stream, uint64_t event) override {
    const std::scoped_lock guard(lock_);
    for (const auto& [other, position] : events_[event]) {
      uint32_t& known = waits_[stream][other];
      known = std::max(known, position);
    }
  }

  int copy(const DeviceCopy& what, uint64_t stream) override {
    auto parameters = std::bit_cast<cudaMemcpy3DParms>(what);
    parameters.kind = cudaMemcpyDeviceToDevice;
    return status_from([&] { queue({make_operation(from_parameters(parameters)).work}, stream); });
  }

  int fill(const PitchedMemory& to, int value, const BoxSize& size, uint64_t stream) override {
    const Fill bytes{pointer_to(to.address), to.pitch_bytes, to.rows, std::bit_cast<cudaExtent>(size),
                     static_cast<uint8_t>(value)};
    return status_from([&] { queue({make_operation(bytes).work}, stream); });
  }

  // The calling thread may be one of the program's, or belong to no device.
  int ask(DeviceQuery query, std::span<const uint64_t> arguments, std::vector<std::byte>& answer) override {
    const ThisThread before = std::exchange(this_thread(), {.device = parent_.device});
    const cudaError_t status = status_from([&] { answer = answer_to(query, arguments); });
    this_thread() = before;
    return status;
  }

  uint64_t text_of(int status, bool as_name) override {
    const char* text = (as_name ? cudaGetErrorName : cudaGetErrorString)(static_cast<cudaError_t>(status));
    const std::scoped_lock guard(lock_);
    uint64_t buffer = 0;
    status_from([&] {
      buffer = new_buffer(std::strlen(text) + 1);
      std::memcpy(cuvet_cpu_data(pointer_to(buffer)), text, std::strlen(text) + 1);
    });
    return buffer;
  }

  int exchange_last_error(const device::ThreadId& who, int status) override {
    const std::array key{who.block.x, who.block.y, who.block.z, who.thread.x, who.thread.y, who.thread.z};
    const std::scoped_lock guard(lock_);
    const auto previous = last_errors_.extract(key);
    if (status != cudaSuccess) last_errors_[key] = status;
    return previous ? previous.mapped() : cudaSuccess;
  }

  // Puts the work on a stack, so that the first to run is on top.
  void push_onto(std::vector<ChildWork>& stack) {
    std::move(tail_.rbegin(), tail_.rend(), std::back_inserter(stack));
    std::move(queued_.rbegin(), queued_.rend(), std::back_inserter(stack));
  }

 private:
  std::shared_ptr<Function> kernel_at(uint64_t entry) const {
    LoadedModule& module = parent_.function->module;
    const std::vector<ptx::Function>& functions = module.load()->functions;
    auto function = entry < functions.size() ? module.find_function(functions[entry].name) : nullptr;
    require(function != nullptr, cudaErrorInvalidDeviceFunction);
    return function;
  }

  std::vector<std::byte> answer_to(DeviceQuery query, std::span<const uint64_t> arguments) const {
    const auto number = [&](size_t index) { return static_cast<int>(arguments[index]); };
    switch (query) {
      case DeviceQuery::kDevice:
        return output_of(cudaGetDevice);
      case DeviceQuery::kDeviceCount:
        return output_of(cudaGetDeviceCount);
      case DeviceQuery::kAttribute:
        return output_of(cudaDeviceGetAttribute, static_cast<cudaDeviceAttr>(number(0)), number(1));
      case DeviceQuery::kLimit:
        return output_of(cudaDeviceGetLimit, static_cast<cudaLimit>(number(0)));
      case DeviceQuery::kCacheConfig:
        return output_of(cudaDeviceGetCacheConfig);
      case DeviceQuery::kSharedMemoryConfig:
        return output_of(cudaDeviceGetSharedMemConfig);
      case DeviceQuery::kRuntimeVersion:
        return output_of(cudaRuntimeGetVersion);
      case DeviceQuery::kKernelAttributes:
        return output_of(cudaFuncGetAttributes, handle_of(kernel_at(arguments[0])));
      default:
        return output_of(cudaOccupancyMaxActiveBlocksPerMultiprocessor, handle_of(kernel_at(arguments[0])), number(1),
                         arguments[2]);
    }
  }

  uint64_t new_buffer(uint64_t size_bytes) {
    return buffers_.emplace_back(memory().allocate(
        {.kind = AllocationKind::kHeap, .size_bytes = std::max<uint64_t>(size_bytes, 1), .device = parent_.device}));
  }

  void queue(ChildWork work, uint64_t stream) {
    const std::scoped_lock guard(lock_);
    work.place = {number_, queued_count_, stream == kFireAndForgetStream ? kFirstUnnamedStream + queued_count_ : stream,
                  stream == kTailLaunchStream};
    ++queued_count_;
    if (const auto waits = waits_.find(stream); waits != waits_.end()) work.place.waited_for = waits->second;
    (stream == kTailLaunchStream ? tail_ : queued_).push_back(std::move(work));
  }

  const KernelCall& parent_;
  const uint32_t number_;  // of the parent, as ChildPlace counts
  std::mutex lock_;
  uint32_t queued_count_ = 0;
  // What each stream and event waits for, in the form of ChildPlace::waited_for.
  std::map<uint64_t, std::map<uint64_t, uint32_t>> waits_, events_;
  std::vector<uint64_t> buffers_;
  std::map<uint64_t, std::shared_ptr<KernelCall>> prepared_;
  std::vector<ChildWork> queued_, tail_;
  std::map<std::array<uint32_t, 6>, int> last_errors_;
};

cudaError_t status_of(Outcome outcome) {
  switch (outcome) {
    case Outcome::kFinished:
      return cudaSuccess;
    case Outcome::kIllegalAddress:
      return cudaErrorIllegalAddress;
    case Outcome::kMisalignedAddress:
      return cudaErrorMisalignedAddress;
    case Outcome::kFailedAssertion:
      return cudaErrorAssert;
    case Outcome::kIllegalInstruction:
      return cudaErrorIllegalInstruction;
    case Outcome::kEndless:
      return cudaErrorLaunchTimeout;
    default:
      return cudaErrorLaunchFailure;
  }
}

// Returns the status that the device is to fail with.
cudaError_t run_grid(const KernelCall& call, uint32_t number, device::LaunchMonitor* monitor,
                     std::vector<ChildWork>& pending) {
  Gpu& device = device_at(call.device);
  if (device.failure() != cudaSuccess) return cudaSuccess;
  Children children(call, number);
  cudaError_t status = cudaSuccess;
  try {
    const ParentLaunch launch{
        {call.shape, call.parameters, call.variable_addresses, &device, monitor, call.options.cooperative,
         call.cluster.value_or(device::Dim3{}), call.cluster.has_value()},
        &children};
    Function& function = *call.function;
    const bool wants_hazards = monitor && monitor->wants_hazards();
    status = status_of((wants_hazards ? function.executable : function.executable_without_hazards()).run(launch));
  } catch (const Unsupported& error) {
    refuse_kernel(*call.function->kernel->module, error);
  } catch (const Failure& failure) {
    status = failure.status;
  }
  children.push_onto(pending);
  return status;
}

}  // namespace

void execute(const KernelCall& call, device::LaunchMonitor* monitor) {
  std::vector<ChildWork> pending;
  uint32_t descendants = 0;
  cudaError_t status = run_grid(call, descendants, monitor, pending);
  while (!pending.empty()) {
    const ChildWork next = std::move(pending.back());
    pending.pop_back();
    if (const Work* work = std::get_if<Work>(&next.what)) {
      (*work)();
      continue;
    }
    const KernelCall& child = *std::get<0>(next.what);
    const auto child_monitor =
        monitor ? monitor->begin_child(child.function->kernel, child.shape, next.place) : nullptr;
    if (status == cudaSuccess) status = run_grid(child, ++descendants, child_monitor.get(), pending);
    if (child_monitor) child_monitor->finish();
  }
  if (monitor) monitor->finish();
  // Only now, since a program that sees the status may exit before the findings are out.
  device_at(call.device).record_failure(status);
}

}  // namespace cuvet::cpu::runtime
