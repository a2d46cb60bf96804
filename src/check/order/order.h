// The ordering model: finds missing synchronization among streams, and between a stream and the host.
//
// The problem. CUDA calls return before their work is done, and work in different streams may overlap. A program that
// lacks a wait often gives the right answer all the same, because the copy happened to finish first:
//
//   cudaMemcpyAsync(d_in, h_in, bytes, cudaMemcpyHostToDevice, upload);
//   scale<<<blocks, 256, 0, compute>>>(d_in);  // nothing makes `compute` wait for `upload`
//
// So timing proves nothing, and the model looks only at what the program has waited for.
//
// The method is that of a happens-before race detector, with streams in the place of threads. Happens-before is the
// partial order of Lamport's "Time, Clocks, and the Ordering of Events in a Distributed System" (1978), kept in vector
// clocks as in Mattern's "Virtual Time and Global States of Distributed Systems" (1989). Each stream and event has a
// clock, and so has the host. Each of CUDA's rules joins one clock into another: cudaStreamWaitEvent joins the event's
// into the stream's, cudaStreamSynchronize the stream's into the host's, and submitting work the host's into the
// stream's. A copy, library call, kernel or callback is a piece of Work, and takes its stream's clock when it is
// submitted. Two of them conflict if they share a byte, one writes it, and the later one's clock does not cover the
// earlier. That test needs only the earlier one's epoch, a single entry of its clock, as in Flanagan and Freund's
// "FastTrack: Efficient and Precise Dynamic Race Detection" (2009).
//
// Three things differ from a detector for threads.
// - Accesses are ranges, kept in a history for each allocation, and there is no shadow memory. A call's ranges follow
//   from its arguments. A kernel's are known only once it has run, so work is queued and checked in the order of its
//   submission, which gives the same findings in every run.
// - Host code is not instrumented. Pinned and managed pages that unfinished work uses are protected with mprotect, so
//   that an access which comes too early faults.
// - After a finding the model assumes the wait that was missing, so one mistake gives one report.
//
// What it misses. Where order cannot be followed it is assumed, which hides mistakes but never invents one. The host
// has a single clock, since locks and joins among its threads are not seen. Work that polls a flag is taken to come
// after all work that sets it (flags.h). On a GPU a kernel's accesses are foreseen, but for those that
// depend on data (foreseen.h). Histories and clocks are bounded.
// report/exemptions.def names the assumptions and bounds that can be counted.
//
// Everything here is thread-safe, and does nothing unless --checks is `all`.
#pragma once

#include <absl/container/flat_hash_set.h>

#include <string_view>

#include "check/order/graphs/graphs.h"
#include "check/order/host_watch.h"
#include "check/order/launches.h"
#include "check/order/pages/managed_watch.h"
#include "check/order/streams.h"
#include "check/order/timeline.h"

namespace cuvet::check {

struct Inspection;

class Order {
  Timeline timeline_;

 public:
  Order(State& state, BackEnd& back_end) : timeline_(state, back_end) {}

  StreamOrder streams{timeline_};
  GraphOrder graphs{timeline_};
  LaunchOrder launches{timeline_, graphs};
  HostWatch host_watch{timeline_, launches};
  ManagedWatch managed{timeline_};

  // Any call that has been made, since some wait, edit graphs or order work out of sight.
  void note_call(const char* name, api::OrderEffect effect);
  // A described call that has succeeded.
  void submit(const Inspection& inspection);
  // A transfer that the host starts outside all streams, as MPI's are. No wait for a stream or a device covers it. The
  // result is null if order is not checked.
  WorkRef submit_transfer(const Inspection& inspection);
  void host_waited_for(const Work& transfer);
  // A described call that has failed or was refused. The program may rely on the wait that it would have made.
  void note_failure(const Inspection& inspection);
  // The same for a wait whose subject is not known.
  void assume_failed_call_waited();
  // CU_POINTER_ATTRIBUTE_SYNC_MEMOPS has been set for the allocation at `address`.
  void set_synchronous(Address address, bool is_synchronous);
  // A stream-ordered allocation or free.
  void submit_lifetime(const char* name, Api api, Stream stream, const AllocationRef& allocation, bool frees);
  // A stream-ordered allocation is freed by a call that has no stream, and that waits for nothing.
  void free_at_once(const char* name, const AllocationRef& allocation);
  // An allocation is about to be given up in some other way.
  void forget(const Allocation& allocation);
  // A call has waited for all work, or may have.
  void host_waited_for_all();

  // `what` orders work in ways that are not followed: nothing more is checked.
  void give_up(std::string_view what);

  // The process is ending: checks the work that was held back for what might follow.
  void finish();

  // For pthread_atfork.
  void before_fork();
  void after_fork(bool in_child);

 private:
  // Whether the program has asked that a blocking call with these operands return only when it is done.
  bool always_waits(const Inspection& inspection);

  absl::flat_hash_set<Sequence> synchronous_allocations_;  // by their `allocated`
};

}  // namespace cuvet::check
