// Which bytes of each allocation have been written, and with which floating-point type.
//
// Calls are judged when they are made, but a kernel runs later, so an allocation's record has two parts. Its ranges
// (content_ranges.h) follow the order of calls, and there a launch counts as writing all that it might. Its bits
// (init/written_bits.h) are exact: a kernel on the CPU device sets them as it runs, and a call's write is applied when
// a kernel that was launched after the call asks for them. A call that reads what kernels may have written is answered
// from the bits, once those kernels have finished. A kernel that stores what it got from unwritten bytes clears bits
// again, and leaves a device::Taint beside each; copies within the device carry those along. A GPU keeps the bits in
// its own memory (init/device_bits.h).
//
// Memory that the host or another process can write counts as written, except for small managed allocations that the
// host has not touched yet. So does an allocation that has parts, each of which has a record of its own. Thread-safe.
#pragma once

#include <absl/functional/function_ref.h>

#include <atomic>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "check/state/allocations.h"
#include "check/state/content_ranges.h"
#include "check/state/init/device_bits.h"
#include "check/state/init/gaps.h"
#include "check/state/init/revisions.h"
#include "check/state/init/written_bits.h"
#include "device/capabilities.h"

namespace cuvet::check {

// The allocations that a launch may write; nothing if it may write any.
using WrittenAllocations = std::optional<std::vector<AllocationRef>>;

// A copy or fill from an allocation's start that covered as many bytes as the allocation has elements, or as the rows
// of a pitched one have without their padding.
struct CountedWrite {
  const char* call = "";
  size_t size_bytes = 0;
  host::Stack stack;
  bool ignores_pitch = false;
};

// A call's read of a range that kernels may have written.
struct CallRead {
  AllocationRef allocation;
  size_t offset = 0;
  Footprint footprint;
  const char* call = "";
  const char* parameter = "";
  bool is_copy = false;
  bool wants_gaps = false;   // else only bytes with a taint are of interest
  size_t element_bytes = 0;  // as the program declares them; 0 if that is not known
  host::Stack stack;
  Stream stream = nullptr;

  // The answer: the unwritten ranges of a contiguous footprint, the launch that stopped just before the first, and the
  // first byte of each kind of taint.
  Gaps gaps;
  std::optional<ShortLaunch> writer;
  std::vector<std::pair<size_t, device::Taint>> taints;
};

bool is_within_pitch_padding(const Allocation& allocation, Span gap);

// Fills in the answer. Returns whether it has anything to be judged.
bool find_unwritten_bytes(const WrittenBits& written, CallRead& read);

class Initialization {
 public:
  using Ticket = WrittenBits::Ticket;

  Initialization(const Allocations& allocations, const device::Capabilities& capabilities);
  ~Initialization();

  // For an allocation or part that has just been made, and for one that has been freed.
  void begin(const Allocation& allocation);
  void forget(const Allocation& allocation);

  // What calls write.
  void write(const PlacedFootprint& bytes, const Content& content);
  void copy(const PlacedFootprint& to, const PlacedFootprint& from);
  // Something may have written any byte of the allocation, or of these allocations.
  void assume_written(const Allocation& allocation);
  void assume_written(const WrittenAllocations& allocations);
  // Something may have written any allocation that exists now, such as a call with no description.
  void assume_all_written();
  // Something may write the allocation at any time from now on, as a graph does.
  void stop_following(const Allocation& allocation);
  // The same for those bytes. Only what a graph allocates is still followed elsewhere, since each launch makes that
  // anew.
  void write_at_any_time(const Allocation& allocation, Span span);
  // For what a graph will allocate, when it is instantiated: work with no description may have been put in it.
  void settle_graph_allocation(const Allocation& model);
  // Keeps what will explain a read of the rest of the allocation, or with nothing drops it.
  void set_counted_write(const Allocation& allocation, const std::optional<CountedWrite>& write);

  // What calls read.
  std::optional<ContentMatch> find(const PlacedFootprint& bytes,
                                   absl::FunctionRef<bool(const Content&, Span)> wanted) const;
  std::optional<CountedWrite> counted_write(const Allocation& allocation) const;
  // To compare with an earlier one of the same bytes. Nothing if writes to them are not followed.
  std::optional<Revision> revision_of(const Allocation& allocation, Span span) const;
  // Whether a read of the allocation may meet a taint, once the kernels before it have run.
  bool may_be_tainted(const Allocation& allocation) const;
  // Whether only kernels that have run, or will, can tell if a read of the allocation is sound.
  bool depends_on_kernels(const Allocation& allocation) const;
  // Queues the read, and returns those that can be answered by now and have a gap.
  std::vector<CallRead> ask(CallRead read);
  // For a read that a graph may make at any time. It is answered after each launch that taints the allocation.
  void ask_repeatedly(CallRead read);

  // A launch on the CPU device, which sets bits itself. The ticket is 0 if initialization is not checked.
  Ticket submit(ShortLaunch launch, WrittenAllocations targets);
  void start(Ticket launch);
  // Null if the allocation is written whole or not followed. They stay valid until the launch has finished.
  device::TaintShadow bits_for(Ticket launch, const AllocationRef& allocation);
  // The same with taints, even if it is written whole. Null unless every read of it by the host is seen.
  device::TaintShadow begin_taints(Ticket launch, const AllocationRef& allocation);
  // Whether work that is not ordered with the launch could have written the allocation meanwhile.
  bool has_concurrent_writer(Ticket launch, const Allocation& allocation, bool may_wait_for_host) const;
  std::optional<ShortLaunch> short_launch_of(const Allocation& allocation) const;
  // Kernels have written out of sight. This holds for the launches that are already submitted too.
  void assume_written_by_kernels(Sequence newest_allocation);
  // A launch that `failed` is taken to have written all that it might have, and so are the bytes that it has
  // tainted with the `excused` origins. Returns the same as `ask`.
  std::vector<CallRead> finish(Ticket launch, bool failed, std::span<const device::OriginId> excused = {});

  // A device that keeps the bits itself. It is told of every write from now on, and must never be destroyed.
  void keep_bits_on_device(DeviceBits& bits) { device_bits_ = &bits; }
  // What its bits start from, by the ranges. Nothing if the allocation is not followed.
  std::optional<std::vector<Span>> unwritten_spans(const Allocation& allocation) const;
  bool refuses_taints(const Allocation& allocation) const;
  std::vector<CallRead> repeated_reads(const Allocation& allocation) const;
  // For a launch that sets bits there itself.
  void write_ranges(const WrittenAllocations& targets);

  // Whether it is managed memory that neither the host nor a call has touched. Reading it would end that.
  bool is_new_to_host(const Allocation& allocation) const;

 private:
  struct Table;
  // The ranges of a parent are not followed, so a write to it counts for the whole of each part that it meets.
  void write_parts(const Allocation& parent, Span span);
  void tell_device(const Allocation& allocation, Span span = {0, kHugeSize});

  const Allocations& allocations_;
  std::unique_ptr<Table> table_;
  std::atomic<DeviceBits*> device_bits_ = nullptr;
  std::atomic<bool> has_counted_writes_ = false;
};

}  // namespace cuvet::check
