#include "intercept/loader/undescribed.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "api/rows.h"
#include "check/calls/checker.h"
#include "check/kernels/faults.h"
#include "check/order/order.h"
#include "gpu/launch/launch_log.h"
#include "host/mapping.h"
#include "intercept/entry.h"
#include "intercept/loader/nvidia_code.h"

namespace cuvet::intercept {
namespace {

struct FollowedRoutine {
  Reach reach = Reach::kDescribed;
  // The driver's function that is under way, unless its entry point has said what it does.
  const api::Function* unexplained = nullptr;
};

[[gnu::tls_model("initial-exec")]] constinit thread_local FollowedRoutine followed_routine;

// These touch no memory of the program's and make no order. A launch is recorded by its entry point.
constexpr const api::Function* kWithoutEffect[] = {
    &CUVET_ROW(cuCtxGetLimit),           &CUVET_ROW(cuFuncSetAttribute),     &CUVET_ROW(cuGetProcAddress),
    &CUVET_ROW(cuGetProcAddress_v2),     &CUVET_ROW(cuLaunchKernel),         &CUVET_ROW(cuMemAllocAsync),
    &CUVET_ROW(cuMemAllocFromPoolAsync), &CUVET_ROW(cuMemFreeAsync),         &CUVET_ROW(cuMemPoolCreate),
    &CUVET_ROW(cuMemPoolDestroy),        &CUVET_ROW(cuMemPoolGetAttribute),  &CUVET_ROW(cuMemPoolSetAttribute),
    &CUVET_ROW(cuPointerGetAttribute),   &CUVET_ROW(cuPointerGetAttributes), &CUVET_ROW(cuTensorMapEncodeIm2col),
    &CUVET_ROW(cuTensorMapEncodeTiled),  &CUVET_ROW(cuTexObjectCreate),      &CUVET_ROW(cuTexObjectDestroy)};

// These may order work, but write nothing.
constexpr const api::Function* kOnlyOrdering[] = {
    &CUVET_ROW(cuCtxSynchronize),    &CUVET_ROW(cuCtxSynchronize_v2),    &CUVET_ROW(cuEventQuery),
    &CUVET_ROW(cuEventRecord),       &CUVET_ROW(cuEventRecordWithFlags), &CUVET_ROW(cuEventSynchronize),
    &CUVET_ROW(cuMemFreeHost),       &CUVET_ROW(cuMemFree_v2),           &CUVET_ROW(cuStreamQuery),
    &CUVET_ROW(cuStreamSynchronize), &CUVET_ROW(cuStreamWaitEvent)};

// A pointer may have been moved before its array, as for indices that count from one, or for padding.
void assume_written_through(check::State& state, check::Address pointer) {
  constexpr size_t kLongestShiftBytes = 4096, kShiftIntoNeighbourBytes = 16;
  const check::AllocationRef allocation = state.allocations.find(pointer);
  const bool is_inside = allocation && allocation->live() && allocation->holds(pointer);
  if (is_inside) state.initialization.assume_written(*allocation);
  const check::AllocationRef next =
      is_inside ? state.allocations.find(pointer + kShiftIntoNeighbourBytes) : state.allocations.next_above(pointer);
  if (next && next != allocation && next->live() && next->base - pointer <= kLongestShiftBytes)
    state.initialization.assume_written(*next);
}

void record_uploaded_pointers(check::State& state, const LinearTransfer& transfer) {
  constexpr size_t kMostWords = 8192;
  const size_t count = transfer.size_bytes / sizeof(check::Address);
  std::vector<check::Address> words(std::min(count, kMostWords));
  if (!host::peek(check::address_of(transfer.from_host), words.data(), words.size() * sizeof(check::Address)))
    return state.initialization.assume_all_written();
  for (const check::Address word : words) {
    if (!state.allocations.may_hold(word) || !state.allocations.find(word)) continue;
    if (count > kMostWords) return state.initialization.assume_all_written();
    assume_written_through(state, word);
  }
}

// Work that touches nothing which is known. It still takes part in the order of the legacy stream.
void put_in_stream(check::Checker& checker, check::Stream stream, bool waits) {
  // A library's call is done when it returns, unless it is asynchronous.
  const check::Call call{.name = "a library's work",
                         .api = waits ? check::Api::kCudnn : check::Api::kDriver,
                         .stream = stream,
                         .uses_stream = true,
                         .asynchronous = !waits};
  checker.order->submit({call});
  checker.state.quarantine.note_work();
}

}  // namespace

void follow_routine(Reach reach) { followed_routine.reach = reach; }

Reach routine_reach() { return followed_routine.reach; }

void begin_driver_call(const api::Function* function) {
  if (!function || function->api != api::Api::kDriver || !concerns_program(*function) ||
      std::ranges::count(kWithoutEffect, function) != 0)
    return;
  if (std::ranges::count(kOnlyOrdering, function) != 0)
    checker().order->host_waited_for_all();
  else
    followed_routine.unexplained = function;
}

void end_driver_call(bool is_outermost) {
  if (const api::Function* function = std::exchange(followed_routine.unexplained, nullptr))
    record_unknown_work(checker(), function);
  if (is_outermost) followed_routine.reach = Reach::kDescribed;
}

void note_transfer(const LinearTransfer& transfer, check::Stream stream, bool is_asynchronous) {
  if (!followed_routine.unexplained || checker().back_end.is_capturing(stream)) return;
  followed_routine.unexplained = nullptr;
  check::State& state = checker().state;
  const check::AllocationRef target = state.allocations.find(transfer.to);
  if (target && target->live()) state.initialization.assume_written(*target);
  if (transfer.from_host) record_uploaded_pointers(state, transfer);
  gpu::note_unlogged_work();
  const bool is_to_device =
      target ? !target->host_accessible() : checker().back_end.owner_of(transfer.to) == check::BackEnd::Owner::kDevice;
  put_in_stream(checker(), stream, !is_asynchronous || !is_to_device);
}

void record_given_memory(check::Checker& checker, const check::UncheckedLaunch& launch, check::Stream stream) {
  if (launch.kernel.empty() || launch.has_more_pointers) checker.state.initialization.assume_all_written();
  for (const check::UncheckedLaunch::Pointer& pointer : launch.pointers)
    assume_written_through(checker.state, pointer.address);
  put_in_stream(checker, stream, false);
}

void record_unknown_work(check::Checker& checker, const api::Function* function) {
  checker.state.initialization.assume_all_written();
  checker.order->host_waited_for_all();
  gpu::note_unlogged_work();
  if (function) checker.order->note_call(function->symbol, function->order);
}

}  // namespace cuvet::intercept
