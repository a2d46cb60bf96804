// The entry points of streams, events and waiting, in the runtime and the driver.
#include "intercept/cuda/stream_calls.h"

#include "check/order/order.h"
#include "check/state/handles.h"
#include "gpu/launch/collect.h"
#include "report/exemptions.h"

namespace cuvet::intercept {
namespace {

using HandleKind = check::Handles::Kind;

static_assert(unsigned{cudaStreamNonBlocking} == CU_STREAM_NON_BLOCKING &&
              int{cudaErrorNotReady} == CUDA_ERROR_NOT_READY);

void record_handle(const CallSite& at, HandleKind kind, const void* handle, host::Place place) {
  check::BackEnd& back_end = at.checker.back_end;
  at.checker.state.handles.create(kind, handle, place, back_end.current_device(at.api),
                                  back_end.current_context(at.api));
}

template <class Forward>
int create_stream(const CallSite& at, cudaStream_t* stream, unsigned flags, Forward& forward) {
  return on_success(at, at.call(check::output("pStream", stream)), forward, [&] {
    const host::Place place = host::place_at(check::address_of(stream));
    record_handle(at, HandleKind::kStream, *stream, place);
    at.checker.order->streams.create(at.api, *stream, !(flags & cudaStreamNonBlocking), place);
  });
}

template <class Forward>
int create_event(const CallSite& at, cudaEvent_t* event, Forward& forward) {
  return on_success(at, at.call(check::output("event", event)), forward,
                    [&] { record_handle(at, HandleKind::kEvent, *event, host::place_at(check::address_of(event))); });
}

// It is forgotten first, since another thread may be given the same address at once.
template <class Forward>
int destroy_handle(const CallSite& at, HandleKind kind, void* handle, Forward& forward) {
  if (!at.checker.admit_handle(at.name, kind, handle, true)) return refuse_handle(at, false);
  at.checker.state.handles.destroy(handle, at.name);
  kind == HandleKind::kStream ? at.checker.order->streams.destroy(handle)
                              : at.checker.order->streams.destroy_event(handle);
  return with_handles(at, {}, forward, [] {});
}

// A query only asks whether the work is done.
enum class Waiting : uint8_t { kBlocks, kAsks };

bool is_kernel_failure(int status) {
  using namespace api::status;
  return status == kIllegalAddress || status == kLaunchTimeout || status == kAssert ||
         (status >= kHardwareStackError && status <= kLaunchFailure);
}

// A call that returns the failure of some kernel has seen the work end all the same.
template <class Forward, class After>
int wait_with(const CallSite& at, GivenHandles given, Waiting waiting, Forward& forward, After after) {
  if (!admits(at, given)) return refuse_handle(at, waiting == Waiting::kBlocks);
  const int status = forward();
  if (status == 0 || is_kernel_failure(status) ||
      (waiting == Waiting::kBlocks && report::exempt(report::Exemption::kFailedCallWaits)))
    after();
  at.conclude(status == cudaErrorNotReady ? 0 : status);
  return status;
}

template <class Forward>
int wait_for_stream(const CallSite& at, Waiting waiting, Forward& forward) {
  return wait_with(at, {at.stream}, waiting, forward,
                   [&] { at.checker.order->streams.host_waited_for_stream(at.api, at.stream); });
}

template <class Forward>
int wait_for_event(const CallSite& at, cudaEvent_t event, Waiting waiting, Forward& forward) {
  return wait_with(at, {.event = event}, waiting, forward,
                   [&] { at.checker.order->streams.host_waited_for_event(event); });
}

template <class Forward>
int wait_for_device(const CallSite& at, Forward& forward) {
  return wait_with(at, {}, Waiting::kBlocks, forward, [&] {
    at.checker.order->streams.host_waited_for_device(at.api);
    gpu::device_has_finished();
  });
}

template <class Forward>
int wait_for_context(const CallSite& at, CUcontext context, Forward& forward) {
  if (!context || context == at.checker.back_end.current_context(at.api)) return wait_for_device(at, forward);
  return wait_with(at, {}, Waiting::kBlocks, forward, [&] {
    if (CUdevice device = 0; CUVET_BACKEND(cuCtxGetDevice_v2)(&device, context) == CUDA_SUCCESS)
      at.checker.order->streams.host_waited_for_device(device);
    else
      at.checker.order->assume_failed_call_waited();
  });
}

// A time can be had only between events that have both happened.
template <class Forward>
int measure_between(const CallSite& at, float* milliseconds, cudaEvent_t start, cudaEvent_t end, Forward& forward) {
  if (!admits(at, {.event = start}) || !admits(at, {.event = end})) return refuse_handle(at, false);
  return on_success(at, at.call(check::output("ms", milliseconds, check::Element::kFloat)), forward, [&] {
    at.checker.order->streams.host_waited_for_event(start);
    at.checker.order->streams.host_waited_for_event(end);
  });
}

// The only flag of either call makes it a node of the graph that is being captured, which acts at each launch.
template <class Forward>
int record_event(const CallSite& at, cudaEvent_t event, unsigned flags, Forward& forward) {
  return with_handles(at, {at.stream, event}, forward, [&] {
    if (flags == 0 || !at.checker.back_end.is_capturing(at.stream))
      at.checker.order->streams.record_event(at.api, event, at.stream);
  });
}

template <class Forward>
int make_stream_wait(const CallSite& at, cudaEvent_t event, unsigned flags, Forward& forward) {
  return with_handles(at, {at.stream, event}, forward, [&] {
    if (flags == 0 || !at.checker.back_end.is_capturing(at.stream))
      at.checker.order->streams.wait_for_event(at.api, at.stream, event);
  });
}

}  // namespace

bool admits(const CallSite& at, GivenHandles given) {
  return at.checker.admit_handle(at.name, HandleKind::kStream, given.stream) &&
         at.checker.admit_handle(at.name, HandleKind::kEvent, given.event);
}

// Whatever the call should have ordered is not missed again.
int refuse_handle(const CallSite& at, bool orders_work) {
  if (orders_work) at.checker.order->assume_failed_call_waited();
  at.conclude(0);
  if (at.api == check::Api::kRuntime) at.checker.back_end.leave_invalid_value_error();
  return check::kInvalidHandleStatus;
}

}  // namespace cuvet::intercept

CUVET_PLAIN(cudaStreamCreate, (cudaStream_t * stream), (stream), create_stream(at, stream, 0, forward))
CUVET_PLAIN(cudaStreamCreateWithFlags, (cudaStream_t * stream, unsigned flags), (stream, flags),
            create_stream(at, stream, flags, forward))
CUVET_PLAIN(cudaStreamCreateWithPriority, (cudaStream_t * stream, unsigned flags, int priority),
            (stream, flags, priority), create_stream(at, stream, flags, forward))
CUVET_PLAIN(cuStreamCreate, (CUstream * stream, unsigned flags), (stream, flags),
            create_stream(at, stream, flags, forward))
CUVET_PLAIN(cuStreamCreateWithPriority, (CUstream * stream, unsigned flags, int priority), (stream, flags, priority),
            create_stream(at, stream, flags, forward))
CUVET_PLAIN(cudaStreamDestroy, (cudaStream_t stream), (stream),
            destroy_handle(at, HandleKind::kStream, stream, forward))
CUVET_PLAIN(cuStreamDestroy, (CUstream stream), (stream), destroy_handle(at, HandleKind::kStream, stream, forward))

CUVET_PLAIN(cudaEventCreate, (cudaEvent_t * event), (event), create_event(at, event, forward))
CUVET_PLAIN(cudaEventCreateWithFlags, (cudaEvent_t * event, unsigned flags), (event, flags),
            create_event(at, event, forward))
CUVET_PLAIN(cuEventCreate, (CUevent * event, unsigned flags), (event, flags), create_event(at, event, forward))
CUVET_PLAIN(cudaEventDestroy, (cudaEvent_t event), (event), destroy_handle(at, HandleKind::kEvent, event, forward))
CUVET_PLAIN(cuEventDestroy, (CUevent event), (event), destroy_handle(at, HandleKind::kEvent, event, forward))

CUVET_QUEUED(cudaEventRecord, (cudaEvent_t event, cudaStream_t stream), (event, stream),
             record_event(at, event, 0, forward))
CUVET_QUEUED(cudaEventRecordWithFlags, (cudaEvent_t event, cudaStream_t stream, unsigned flags), (event, stream, flags),
             record_event(at, event, flags, forward))
CUVET_QUEUED(cuEventRecord, (CUevent event, CUstream stream), (event, stream), record_event(at, event, 0, forward))
CUVET_QUEUED(cuEventRecordWithFlags, (CUevent event, CUstream stream, unsigned flags), (event, stream, flags),
             record_event(at, event, flags, forward))
CUVET_QUEUED(cudaStreamWaitEvent, (cudaStream_t stream, cudaEvent_t event, unsigned flags), (stream, event, flags),
             make_stream_wait(at, event, flags, forward))
CUVET_QUEUED(cuStreamWaitEvent, (CUstream stream, CUevent event, unsigned flags), (stream, event, flags),
             make_stream_wait(at, event, flags, forward))

CUVET_QUEUED(cudaStreamSynchronize, (cudaStream_t stream), (stream), wait_for_stream(at, Waiting::kBlocks, forward))
CUVET_QUEUED(cudaStreamQuery, (cudaStream_t stream), (stream), wait_for_stream(at, Waiting::kAsks, forward))
CUVET_QUEUED(cuStreamSynchronize, (CUstream stream), (stream), wait_for_stream(at, Waiting::kBlocks, forward))
CUVET_QUEUED(cuStreamQuery, (CUstream stream), (stream), wait_for_stream(at, Waiting::kAsks, forward))
CUVET_PLAIN(cudaEventSynchronize, (cudaEvent_t event), (event), wait_for_event(at, event, Waiting::kBlocks, forward))
CUVET_PLAIN(cudaEventQuery, (cudaEvent_t event), (event), wait_for_event(at, event, Waiting::kAsks, forward))
CUVET_PLAIN(cuEventSynchronize, (CUevent event), (event), wait_for_event(at, event, Waiting::kBlocks, forward))
CUVET_PLAIN(cuEventQuery, (CUevent event), (event), wait_for_event(at, event, Waiting::kAsks, forward))
CUVET_PLAIN(cudaDeviceSynchronize, (), (), wait_for_device(at, forward))
CUVET_EXPORT cudaError_t cudaThreadSynchronize();  // until CUDA 12
CUVET_PLAIN(cudaThreadSynchronize, (), (), wait_for_device(at, forward))
CUVET_PLAIN(cuCtxSynchronize, (), (), wait_for_device(at, forward))
CUVET_PLAIN(cuCtxSynchronize_v2, (CUcontext context), (context), wait_for_context(at, context, forward))
CUVET_PLAIN(cuPointerSetAttribute, (const void* value, CUpointer_attribute attribute, CUdeviceptr ptr),
            (value, attribute, ptr), with_handles(at, {}, forward, [&] {
              if (attribute == CU_POINTER_ATTRIBUTE_SYNC_MEMOPS)
                at.checker.order->set_synchronous(ptr, *static_cast<const unsigned char*>(value) != 0);
            }))
CUVET_PLAIN(cudaEventElapsedTime, (float* ms, cudaEvent_t start, cudaEvent_t end), (ms, start, end),
            measure_between(at, ms, start, end, forward))
CUVET_PLAIN(cuEventElapsedTime, (float* ms, CUevent start, CUevent end), (ms, start, end),
            measure_between(at, ms, start, end, forward))

// CUDA 12 has the other version of each.
CUVET_EXPORT cudaError_t cudaEventElapsedTime_v2(float* ms, cudaEvent_t start, cudaEvent_t end);
CUVET_ENTRY_POINT("cudaEventElapsedTime", cudaEventElapsedTime_v2, (float* ms, cudaEvent_t start, cudaEvent_t end),
                  (ms, start, end), , (nullptr), measure_between(at, ms, start, end, forward))
#pragma push_macro("cuEventElapsedTime")
#undef cuEventElapsedTime
CUVET_EXPORT CUresult cuEventElapsedTime(float* ms, CUevent start, CUevent end);
CUVET_PLAIN(cuEventElapsedTime, (float* ms, CUevent start, CUevent end), (ms, start, end),
            measure_between(at, ms, start, end, forward))
#pragma pop_macro("cuEventElapsedTime")
