#include "check/state/initialization.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <deque>
#include <iterator>
#include <map>
#include <mutex>

#include "host/mapping.h"
#include "report/exemptions.h"
#include "report/settings.h"

namespace cuvet::check {
namespace {

using Ticket = Initialization::Ticket;
constexpr Ticket kNoTicket = WrittenBits::kNoTicket;

// Neither a variable nor from a pool.
bool is_plain_managed(const Allocation& allocation) {
  return allocation.memory == Memory::kManaged && !allocation.symbol_name && !allocation.stream_ordered &&
         !allocation.parent;
}

// What the host writes there is not seen, so it is followed only until the host first touches it, which costs the
// host a fault for each page and the process a mapping.
bool is_worth_following_managed(const Allocation& allocation) {
  constexpr size_t kLargestBytes = 1 << 20;
  constexpr Sequence kLatest = 4096;
  return is_plain_managed(allocation) && allocation.size_bytes <= kLargestBytes && allocation.allocated <= kLatest;
}

// Of a graph's memory, only the allocations that a launch has made are followed.
bool is_unfollowed_graph_memory(const Allocation& allocation) {
  return allocation.graph_owned && (allocation.awaits_launch || allocation.parent);
}

bool has_content_ranges(const Allocation& allocation) {
  return allocation.memory == Memory::kDevice && !is_unfollowed_graph_memory(allocation);
}

bool host_may_have_written(const Allocation& allocation) {
  return allocation.memory == Memory::kManaged && !host::is_untouched(allocation.base, allocation.size_bytes);
}

struct InitializationRecord {
  ContentRanges ranges;
  uint64_t epoch = 0;  // of the table, when the ranges were last brought up to date
  bool abandoned = false, refuses_taints = false;
  std::unique_ptr<WrittenBits> bits;
  std::unique_ptr<CountedWrite> counted_write;
  std::vector<CallRead> repeated_reads;
  std::unique_ptr<Revisions> revisions;
  Ticket last_pending_copy = 0;  // into it
};

// A call's write, which was made while earlier launches were unfinished.
struct EarlyWrite {
  Ticket ticket;
  Sequence allocated;
  Span span;
};

// A copy within the device, whose source may have taints by the time that it runs. Without a source it is a call
// that destroys the contents of `to`.
struct PendingCopy {
  Ticket ticket;
  AllocationRef to, from;
  size_t to_offset, from_offset;
  Footprint to_footprint, from_footprint;
};

// Calls `visit(offset, taint)` for each unwritten byte of `span` that has one.
void for_each_taint(const ByteBits& bits, Span span, auto visit) {
  bits.for_each_gap(span, [&](Span gap) {
    for (size_t at = gap.begin; at < gap.end; ++at)
      if (bits.taints()[at].origin != 0) visit(at, bits.taints()[at]);
  });
}

// Calls `visit` with each run of the footprint, as offsets in the allocation.
void for_each_placed_run(const PlacedFootprint& bytes, auto visit) {
  bytes.footprint.for_each_run([&](Span run) {
    const Span placed = bytes.place(run);
    visit(Span{placed.begin, std::min(placed.end, bytes.allocation.size_bytes)});
    return placed.end < bytes.allocation.size_bytes;
  });
}

void find_taints(const ByteBits& bits, CallRead& read) {
  constexpr size_t kMostKinds = 16;
  for_each_placed_run({*read.allocation, read.offset, read.footprint}, [&](Span run) {
    for_each_taint(bits, run, [&](size_t at, device::Taint taint) {
      const auto is_same = [&](const auto& known) { return known.second == taint; };
      if (read.taints.size() < kMostKinds && std::ranges::none_of(read.taints, is_same))
        read.taints.emplace_back(at, taint);
    });
  });
}

struct UnfinishedLaunch {
  ShortLaunch what;
  WrittenAllocations targets;
  Ticket started = kNoTicket;
  std::vector<std::pair<Sequence, std::shared_ptr<ByteBits>>> held, tainted;

  bool may_write(const Allocation& allocation) const {
    return !targets ||
           std::ranges::any_of(*targets, [&](const AllocationRef& target) { return target.get() == &allocation; });
  }
};

}  // namespace

bool is_within_pitch_padding(const Allocation& allocation, Span gap) {
  return allocation.is_pitch_padding(gap.begin) &&
         gap.begin % allocation.pitch_bytes + gap.size() <= allocation.pitch_bytes;
}

bool find_unwritten_bytes(const WrittenBits& written, CallRead& read) {
  if (written.bits->taints()) find_taints(*written.bits, read);
  if (!read.wants_gaps && read.taints.empty()) return false;
  if (read.footprint.contiguous()) {
    for_each_placed_run({*read.allocation, read.offset, read.footprint}, [&](Span run) {
      read.gaps = Gaps(run);
      written.bits->for_each_gap(run, [&](Span gap) { read.gaps.add(gap); });
    });
    if (written.short_launch && written.short_launch->written_bytes == read.gaps.first().begin)
      read.writer = written.short_launch;
  }
  return read.gaps.count() != 0 || !read.taints.empty();
}

struct Initialization::Table {
  bool kernels_set_bits = false, follows_managed = false;

  std::mutex mutex;  // guards what follows
  // By the allocation's `allocated`. An allocation without one is unwritten.
  absl::flat_hash_map<Sequence, InitializationRecord> records;

  // To mark all ranges as written only raises these, and each record catches up when it is next used.
  uint64_t epoch = 0;
  Sequence newest_with_whole_ranges = 0, newest_with_unknown_writes = 0;
  bool has_revisions = false;

  Ticket clock = 0, last_end_anywhere = 0;
  std::map<Ticket, UnfinishedLaunch> launches;
  // These take effect for the bits once the launches before them have finished.
  std::deque<std::pair<Ticket, Sequence>> all_written, forgotten;
  Sequence newest_with_whole_bits = 0;
  Ticket last_all_written = 0, newest_started = 0;
  // A launch that makes bytes unwritten must not undo these. Those up to `last_dropped_write` did not fit.
  std::deque<EarlyWrite> early_writes;
  Ticket last_dropped_write = 0;
  std::deque<PendingCopy> pending_copies;
  // By the launch that each waits for; with the ticket at which it was asked.
  std::multimap<Ticket, std::pair<Ticket, CallRead>> questions;

  // What the nodes of graphs do to the memory that graphs allocate, by address, for each launch's new allocations.
  base::RangeMap<Span, bool> written_by_nodes;
  std::multimap<Address, CallRead> read_by_nodes;

  bool has_written_bits(const Allocation& allocation) const {
    constexpr size_t kAlignmentBytes = 128;  // the CPU device updates the bits of a whole line at once
    return kernels_set_bits && !is_unfollowed_graph_memory(allocation) && allocation.base % kAlignmentBytes == 0 &&
           (allocation.memory == Memory::kDevice || (follows_managed && is_worth_following_managed(allocation)));
  }

  InitializationRecord& record_of(const Allocation& allocation) {
    const auto [found, is_new] = records.try_emplace(allocation.allocated);
    InitializationRecord& record = found->second;
    if (is_new ? allocation.allocated <= newest_with_whole_ranges : record.epoch != epoch) record.ranges.write_whole();
    record.epoch = epoch;
    return record;
  }

  // Null if they are not followed.
  ContentRanges* ranges_of(const Allocation& allocation) {
    if (!has_content_ranges(allocation)) return nullptr;
    InitializationRecord& record = record_of(allocation);
    record.ranges.limit_size();
    return record.abandoned ? nullptr : &record.ranges;
  }

  WrittenBits& bits_of(const Allocation& allocation) {
    std::unique_ptr<WrittenBits>& bits = record_of(allocation).bits;
    if (!bits) {
      bits = std::make_unique<WrittenBits>();
      bits->size_bytes = allocation.size_bytes;
    }
    return *bits;
  }

  WrittenBits* existing_bits(Sequence allocated) {
    const auto found = records.find(allocated);
    return found == records.end() ? nullptr : found->second.bits.get();
  }

  void write_bits(const Allocation& allocation, Span span) {
    constexpr size_t kMostEarlyWrites = 1 << 16;
    if (!has_written_bits(allocation)) return;
    bits_of(allocation).add_call_write(++clock, span);
    if (launches.empty()) return;
    early_writes.push_back({clock, allocation.allocated, {span.begin, std::min(span.end, allocation.size_bytes)}});
    if (early_writes.size() <= kMostEarlyWrites) return;
    last_dropped_write = early_writes.front().ticket;
    early_writes.pop_front();
  }

  void stop_taints(const Allocation& allocation) {
    record_of(allocation).refuses_taints = true;
    if (has_written_bits(allocation)) bits_of(allocation).refuses_taints = true;
  }

  void write_by_node(const Allocation& allocation, Span span) {
    stop_taints(allocation);
    write_bits(allocation, span);
    if (ContentRanges* ranges = ranges_of(allocation))
      ranges->write({allocation, span.begin, bytes(span.size())}, kAnyContent);
  }

  void add_repeated_read(CallRead read) {
    constexpr size_t kMostReads = 16;
    std::vector<CallRead>& reads = record_of(*read.allocation).repeated_reads;
    const auto is_same = [&](const CallRead& known) {
      return known.offset == read.offset && known.footprint.hull() == read.footprint.hull();
    };
    if (std::ranges::any_of(reads, is_same)) return;
    if (reads.size() < kMostReads)
      reads.push_back(std::move(read));
    else
      stop_taints(*read.allocation);
  }

  void begin_in_graph(const AllocationRef& allocation) {
    const Span whole{allocation->base, allocation->end()};
    const auto first = read_by_nodes.lower_bound(whole.begin), end = read_by_nodes.lower_bound(whole.end);
    if (allocation->awaits_launch) {
      written_by_nodes.assign(whole, false);
      read_by_nodes.erase(first, end);
      return;
    }
    written_by_nodes.for_each(whole, [&](Span span, bool is_written) {
      if (is_written) write_by_node(*allocation, {span.begin - whole.begin, span.end - whole.begin});
    });
    for (auto known = first; known != end; ++known) {
      CallRead read = known->second;
      read.allocation = allocation;
      read.offset = known->first - whole.begin;
      add_repeated_read(std::move(read));
    }
  }

  void write_whole_ranges(const Allocation& allocation) {
    if (ContentRanges* ranges = ranges_of(allocation)) ranges->write_whole();
    if (Revisions* revisions = revisions_of(allocation)) revisions->note_possible_write();
  }

  // Null unless somebody has asked for a revision.
  Revisions* revisions_of(const Allocation& allocation) {
    const auto found = has_revisions ? records.find(allocation.allocated) : records.end();
    return found == records.end() ? nullptr : found->second.revisions.get();
  }

  void write_all_ranges(Sequence newest_allocation) {
    ++epoch;
    newest_with_whole_ranges = newest_allocation;
  }

  void write_ranges(const WrittenAllocations& targets, Sequence newest_allocation) {
    if (!targets) return write_all_ranges(newest_allocation);
    for (const AllocationRef& allocation : *targets) write_whole_ranges(*allocation);
  }

  // Null if the allocation is written whole as of `now`.
  WrittenBits* unwritten_bits(const Allocation& allocation, Ticket now) {
    const WrittenBits* known = existing_bits(allocation.allocated);
    const Ticket tainted = known ? known->last_tainted : 0;
    if ((allocation.allocated <= newest_with_whole_bits && tainted < last_all_written) ||
        (!allocation.live() && !known))
      return nullptr;
    for (const auto& [ticket, newest] : all_written)
      if (tainted < ticket && ticket < now && allocation.allocated <= newest) return nullptr;
    WrittenBits& bits = bits_of(allocation);
    if (bits.whole_from >= now && host_may_have_written(allocation)) bits.make_whole();
    return bits.catch_up(now) ? &bits : nullptr;
  }

  void prune() {
    const Ticket oldest = launches.empty() ? kNoTicket : launches.begin()->first;
    for (; !all_written.empty() && all_written.front().first < oldest; all_written.pop_front()) {
      newest_with_whole_bits = std::max(newest_with_whole_bits, all_written.front().second);
      last_all_written = std::max(last_all_written, all_written.front().first);
    }
    while (!early_writes.empty() && early_writes.front().ticket < oldest) early_writes.pop_front();
    for (; !forgotten.empty() && forgotten.front().first < oldest; forgotten.pop_front())
      records.erase(forgotten.front().second);
  }

  // Null if the allocation cannot take taints from the launch or copy with that ticket.
  WrittenBits* open_for_taints(const Allocation& allocation, Ticket now) {
    if (!has_written_bits(allocation) || allocation.memory != Memory::kDevice ||
        (!allocation.live() && !existing_bits(allocation.allocated)))
      return nullptr;
    WrittenBits& written = bits_of(allocation);
    if (written.refuses_taints || (!unwritten_bits(allocation, now) && !written.reopen()) ||
        !written.bits->add_taints())
      return nullptr;
    written.last_tainted = std::max(written.last_tainted, now);
    written.kernel_target = true;
    return &written;
  }

  void end_tainting(Sequence allocated, WrittenBits& written, Ticket now) {
    if (now < last_dropped_write) {
      report::count(report::Exemption::kWrittenRangeLimit);
      return written.make_whole();
    }
    std::vector<std::pair<Ticket, Span>> later;
    for (const EarlyWrite& write : early_writes)
      if (write.allocated == allocated && write.ticket > now) later.emplace_back(write.ticket, write.span);
    written.end_tainting(std::move(later));
  }

  bool has_taints(const Allocation& allocation) {
    const WrittenBits* written = existing_bits(allocation.allocated);
    return written && written->bits && written->bits->taints();
  }

  bool may_be_tainted(const Allocation& allocation) {
    if (!has_written_bits(allocation) || allocation.memory != Memory::kDevice) return false;
    return has_taints(allocation) || launch_awaited(allocation, kNoTicket) != 0;
  }

  void clear_bits(const PendingCopy& call) {
    WrittenBits* target = newest_started < call.ticket ? open_for_taints(*call.to, call.ticket) : nullptr;
    if (!target) return report::count(report::Exemption::kAssumedWritten);
    for_each_placed_run({*call.to, call.to_offset, call.to_footprint}, [&](Span run) {
      for (size_t at = run.begin; at < run.end;) {
        const bool is_whole_word = at % 64 == 0 && run.end - at >= 64;
        if (is_whole_word)
          std::atomic_ref(target->bits->words()[at / 64]).store(0, std::memory_order_relaxed);
        else
          target->bits->clear(at);
        at += is_whole_word ? 64 : 1;
      }
    });
    end_tainting(call.to->allocated, *target, call.ticket);
  }

  void destroy_contents(const AllocationRef& allocation, const PlacedFootprint& bytes) {
    PendingCopy pending{++clock, allocation, nullptr, bytes.offset, 0, bytes.footprint};
    if (launches.empty()) return clear_bits(pending);
    record_of(*allocation).last_pending_copy = pending.ticket;
    pending_copies.push_back(std::move(pending));
  }

  void carry_taints(const PendingCopy& copy) {
    if (!copy.from) return clear_bits(copy);
    const WrittenBits* source = has_taints(*copy.from) ? unwritten_bits(*copy.from, copy.ticket) : nullptr;
    if (!source) return;
    // By their positions among the bytes that are copied.
    std::vector<std::pair<size_t, device::Taint>> taints;
    size_t done = 0;
    for_each_placed_run({*copy.from, copy.from_offset, copy.from_footprint}, [&](Span run) {
      for_each_taint(*source->bits, run,
                     [&](size_t at, device::Taint taint) { taints.emplace_back(done + at - run.begin, taint); });
      done += run.size();
    });
    if (taints.empty()) return;
    // A later launch that has run already may have changed either end.
    WrittenBits* target = newest_started < copy.ticket ? open_for_taints(*copy.to, copy.ticket) : nullptr;
    if (!target) return report::count(report::Exemption::kAssumedWritten);
    auto next = taints.begin();
    done = 0;
    for_each_placed_run({*copy.to, copy.to_offset, copy.to_footprint}, [&](Span run) {
      for (; next != taints.end() && next->first < done + run.size(); ++next) {
        target->bits->taints()[run.begin + next->first - done] = next->second;
        target->bits->clear(run.begin + next->first - done);
      }
      done += run.size();
    });
    end_tainting(copy.to->allocated, *target, copy.ticket);
  }

  // The newest unfinished launch before `now` that must end before the allocation's bits are known; 0 if there is none.
  Ticket launch_awaited(const Allocation& allocation, Ticket now) {
    const auto record = records.find(allocation.allocated);
    const Ticket copy = record == records.end() ? 0 : record->second.last_pending_copy;
    for (auto at = std::make_reverse_iterator(launches.lower_bound(now)); at != launches.rend(); ++at)
      if (at->first < copy || at->second.may_write(allocation)) return at->first;
    return 0;
  }

  void answer(Ticket asked, CallRead read, std::vector<CallRead>& answers) {
    const WrittenBits* written = unwritten_bits(*read.allocation, asked);
    if (!written || written->last_tainted > asked) return;
    if (find_unwritten_bytes(*written, read)) answers.push_back(std::move(read));
  }

  void answer_or_queue(Ticket asked, CallRead read, std::vector<CallRead>& answers) {
    if (const Ticket awaited = launch_awaited(*read.allocation, asked))
      questions.emplace(awaited, std::pair(asked, std::move(read)));
    else
      answer(asked, std::move(read), answers);
  }

  // Of the copies and reads that have waited for the launch.
  void resume_after(Ticket launch, std::vector<CallRead>& answers) {
    const Ticket oldest = launches.empty() ? kNoTicket : launches.begin()->first;
    const auto carry_until = [&](Ticket end) {
      for (; !pending_copies.empty() && pending_copies.front().ticket < std::min(oldest, end);
           pending_copies.pop_front())
        carry_taints(pending_copies.front());
    };
    for (auto next = questions.lower_bound(launch); next != questions.end() && next->first == launch;) {
      auto [asked, read] = std::move(next->second);
      next = questions.erase(next);
      carry_until(asked);
      answer_or_queue(asked, std::move(read), answers);
    }
    carry_until(kNoTicket);
  }
};

Initialization::Initialization(const Allocations& allocations, const device::Capabilities& capabilities)
    : allocations_(allocations), table_(std::make_unique<Table>()) {
  table_->kernels_set_bits = capabilities.tracks_kernel_writes && report::settings().checks == report::Checks::kAll;
  table_->follows_managed = capabilities.can_protect_managed_memory;
}

Initialization::~Initialization() = default;

void Initialization::tell_device(const Allocation& allocation, Span span) {
  if (DeviceBits* const bits = device_bits_) bits->write(allocation, span);
}

void Initialization::begin(const Allocation& allocation) {
  if (allocation.parent) {
    tell_device(*allocation.parent);
    const std::scoped_lock lock(table_->mutex);
    table_->record_of(*allocation.parent).abandoned = true;
    table_->stop_taints(*allocation.parent);
    if (table_->has_written_bits(*allocation.parent)) table_->bits_of(*allocation.parent).make_whole();
  } else if (const AllocationRef own =
                 allocation.graph_owned ? outermost(allocations_.find(allocation.base)) : nullptr) {
    const std::scoped_lock lock(table_->mutex);
    table_->begin_in_graph(own);
  } else if (is_plain_managed(allocation) && table_->kernels_set_bits) {
    if (table_->has_written_bits(allocation))
      host::forget_touches(allocation.base, allocation.size_bytes);
    else
      report::count(report::Exemption::kManagedTrackingLimit);
  }
}

void Initialization::forget(const Allocation& allocation) {
  tell_device(allocation);
  const std::scoped_lock lock(table_->mutex);
  if (!table_->has_written_bits(allocation) || table_->launches.empty()) {
    table_->records.erase(allocation.allocated);
    return;
  }
  table_->bits_of(allocation);  // a launch that was submitted before the free may still ask for them
  table_->forgotten.emplace_back(++table_->clock, allocation.allocated);
}

void Initialization::write_parts(const Allocation& parent, Span span) {
  for (const AllocationRef& part : allocations_.live_parts(parent))
    if (part->base - parent.base < span.end && span.begin < part->end() - parent.base) {
      tell_device(*part);
      const std::scoped_lock lock(table_->mutex);
      table_->write_bits(*part, {0, part->size_bytes});
      table_->write_whole_ranges(*part);
    }
}

void Initialization::write(const PlacedFootprint& bytes, const Content& content) {
  const bool destroys = content.state == Content::State::kUnwritten && table_->has_written_bits(bytes.allocation);
  const AllocationRef destroyed = destroys ? allocations_.find(bytes.allocation.base) : nullptr;
  const Span hull = bytes.hull();
  write_parts(bytes.allocation, hull);
  tell_device(bytes.allocation, hull);
  const std::scoped_lock lock(table_->mutex);
  table_->write_bits(bytes.allocation, hull);
  if (ContentRanges* ranges = table_->ranges_of(bytes.allocation)) ranges->write(bytes, content);
  if (Revisions* revisions = table_->revisions_of(bytes.allocation))
    revisions->note_call_write(bytes.offset, bytes.footprint);
  if (destroyed.get() == &bytes.allocation) table_->destroy_contents(destroyed, bytes);
}

void Initialization::copy(const PlacedFootprint& to, const PlacedFootprint& from) {
  const Span hull = to.hull();
  write_parts(to.allocation, hull);
  if (device_bits_ && depends_on_kernels(from.allocation)) report::count(report::Exemption::kAssumedWritten);
  tell_device(to.allocation, hull);
  const AllocationRef to_ref = table_->kernels_set_bits ? allocations_.find(to.allocation.base) : nullptr;
  const AllocationRef from_ref = to_ref ? allocations_.find(from.allocation.base) : nullptr;
  const std::scoped_lock lock(table_->mutex);
  const ContentRanges* source = table_->ranges_of(from.allocation);
  ContentRanges::Pieces pieces = source ? source->read(from.hull()) : ContentRanges::Pieces();
  if (pieces.size() != 1 || pieces.front().second.state != Content::State::kUnwritten)
    table_->write_bits(to.allocation, hull);
  if (ContentRanges* ranges = table_->ranges_of(to.allocation)) ranges->write_copy(to, from, std::move(pieces));
  if (Revisions* revisions = table_->revisions_of(to.allocation)) revisions->note_call_write(to.offset, to.footprint);
  if (to_ref.get() != &to.allocation || from_ref.get() != &from.allocation || !table_->may_be_tainted(from.allocation))
    return;
  PendingCopy pending{++table_->clock, to_ref, from_ref, to.offset, from.offset, to.footprint, from.footprint};
  if (table_->launches.empty()) return table_->carry_taints(pending);
  table_->record_of(to.allocation).last_pending_copy = pending.ticket;
  table_->pending_copies.push_back(std::move(pending));
}

void Initialization::assume_written(const Allocation& allocation) {
  write_parts(allocation, {0, allocation.size_bytes});
  tell_device(allocation);
  const std::scoped_lock lock(table_->mutex);
  table_->write_bits(allocation, {0, allocation.size_bytes});
  table_->write_whole_ranges(allocation);
}

void Initialization::assume_written(const WrittenAllocations& allocations) {
  if (!allocations) return assume_all_written();
  for (const AllocationRef& allocation : *allocations) assume_written(*allocation);
}

void Initialization::assume_all_written() {
  report::count(report::Exemption::kAssumedWritten);
  if (DeviceBits* const bits = device_bits_) bits->write_all();
  const std::scoped_lock lock(table_->mutex);
  const Sequence newest = allocations_.now();
  table_->write_all_ranges(newest);
  table_->newest_with_unknown_writes = newest;
  auto& all_written = table_->all_written;
  // One entry serves for all that no launch comes between.
  if (!all_written.empty() && (table_->launches.empty() || table_->launches.rbegin()->first < all_written.back().first))
    all_written.pop_back();
  all_written.emplace_back(++table_->clock, newest);
  table_->prune();
}

void Initialization::write_at_any_time(const Allocation& allocation, Span span) {
  if (!allocation.graph_owned || allocation.parent) return stop_following(allocation);
  span.end = std::min(span.end, allocation.size_bytes);
  if (span.empty()) return;
  tell_device(allocation);
  const std::scoped_lock lock(table_->mutex);
  table_->written_by_nodes.assign({allocation.base + span.begin, allocation.base + span.end}, true);
  if (!allocation.awaits_launch) table_->write_by_node(allocation, span);
}

void Initialization::settle_graph_allocation(const Allocation& model) {
  const std::scoped_lock lock(table_->mutex);
  if (!model.awaits_launch || table_->newest_with_unknown_writes < model.allocated) return;
  report::count(report::Exemption::kGraphAllocationContents);
  table_->written_by_nodes.assign({model.base, model.end()}, true);
}

void Initialization::stop_following(const Allocation& allocation) {
  if (allocation.graph_owned && !allocation.parent) return write_at_any_time(allocation, {0, allocation.size_bytes});
  const std::vector<AllocationRef> parts = allocations_.live_parts(allocation);
  tell_device(allocation);
  for (const AllocationRef& part : parts) tell_device(*part);
  const std::scoped_lock lock(table_->mutex);
  const auto abandon = [&](const Allocation& one) {
    table_->write_bits(one, {0, one.size_bytes});
    table_->stop_taints(one);
    if (has_content_ranges(one)) table_->record_of(one).abandoned = true;
  };
  abandon(allocation);
  for (const AllocationRef& part : parts) abandon(*part);
}

void Initialization::set_counted_write(const Allocation& allocation, const std::optional<CountedWrite>& write) {
  if (!write && !has_counted_writes_.load(std::memory_order_relaxed)) return;
  const std::scoped_lock lock(table_->mutex);
  has_counted_writes_ = true;
  table_->record_of(allocation).counted_write = write ? std::make_unique<CountedWrite>(*write) : nullptr;
}

std::optional<ContentMatch> Initialization::find(const PlacedFootprint& bytes,
                                                 absl::FunctionRef<bool(const Content&, Span)> wanted) const {
  const std::scoped_lock lock(table_->mutex);
  const ContentRanges* ranges = table_->ranges_of(bytes.allocation);
  return ranges ? ranges->find(bytes, wanted) : std::nullopt;
}

std::optional<CountedWrite> Initialization::counted_write(const Allocation& allocation) const {
  const std::scoped_lock lock(table_->mutex);
  const auto found = table_->records.find(allocation.allocated);
  if (found == table_->records.end() || !found->second.counted_write) return std::nullopt;
  return *found->second.counted_write;
}

std::optional<Revision> Initialization::revision_of(const Allocation& allocation, Span span) const {
  const std::scoped_lock lock(table_->mutex);
  if (!table_->ranges_of(allocation)) return std::nullopt;
  std::unique_ptr<Revisions>& revisions = table_->record_of(allocation).revisions;
  if (!revisions) revisions = std::make_unique<Revisions>();
  table_->has_revisions = true;
  return revisions->look_at(span, table_->epoch);
}

bool Initialization::may_be_tainted(const Allocation& allocation) const {
  if (!table_->kernels_set_bits) return depends_on_kernels(allocation);
  const std::scoped_lock lock(table_->mutex);
  return table_->may_be_tainted(allocation);
}

bool Initialization::depends_on_kernels(const Allocation& allocation) const {
  if (DeviceBits* const bits = device_bits_) return bits->depends_on_kernels(allocation);
  if (!table_->has_written_bits(allocation) || allocation.memory == Memory::kManaged) return false;
  const std::scoped_lock lock(table_->mutex);
  const WrittenBits* bits = table_->existing_bits(allocation.allocated);
  return bits && bits->kernel_target && bits->whole_from == kNoTicket;
}

std::vector<CallRead> Initialization::ask(CallRead read) {
  constexpr size_t kMostQuestions = 1 << 16;
  if (DeviceBits* const bits = device_bits_) {
    bits->ask(std::move(read));
    return {};
  }
  const std::scoped_lock lock(table_->mutex);
  std::vector<CallRead> answers;
  if (table_->questions.size() < kMostQuestions)
    table_->answer_or_queue(++table_->clock, std::move(read), answers);
  else
    report::count(report::Exemption::kAssumedWritten);
  return answers;
}

void Initialization::ask_repeatedly(CallRead read) {
  const Allocation& allocation = *read.allocation;
  const std::scoped_lock lock(table_->mutex);
  if (allocation.graph_owned && !allocation.parent) table_->read_by_nodes.emplace(allocation.base + read.offset, read);
  if (has_content_ranges(allocation)) table_->add_repeated_read(std::move(read));
}

bool Initialization::refuses_taints(const Allocation& allocation) const {
  const std::scoped_lock lock(table_->mutex);
  return table_->record_of(allocation).refuses_taints;
}

std::vector<CallRead> Initialization::repeated_reads(const Allocation& allocation) const {
  const std::scoped_lock lock(table_->mutex);
  const auto found = table_->records.find(allocation.allocated);
  return found == table_->records.end() ? std::vector<CallRead>() : found->second.repeated_reads;
}

std::optional<std::vector<Span>> Initialization::unwritten_spans(const Allocation& allocation) const {
  const std::scoped_lock lock(table_->mutex);
  const ContentRanges* ranges = table_->ranges_of(allocation);
  if (!ranges) return std::nullopt;
  std::vector<Span> spans;
  for (const auto& [span, content] : ranges->read({0, allocation.size_bytes}))
    if (content.state == Content::State::kUnwritten && !is_within_pitch_padding(allocation, span))
      spans.push_back(span);
  return spans;
}

void Initialization::write_ranges(const WrittenAllocations& targets) {
  const std::scoped_lock lock(table_->mutex);
  table_->write_ranges(targets, allocations_.now());
}

Ticket Initialization::submit(ShortLaunch launch, WrittenAllocations targets) {
  const std::scoped_lock lock(table_->mutex);
  table_->write_ranges(targets, allocations_.now());
  if (targets) {
    std::erase_if(*targets,
                  [&](const AllocationRef& target) { return !table_->has_written_bits(*target) || !target->live(); });
    for (const AllocationRef& allocation : *targets) table_->bits_of(*allocation).kernel_target = true;
  }
  if (report::settings().checks != report::Checks::kAll) return 0;
  table_->launches[++table_->clock] = {std::move(launch), std::move(targets)};
  return table_->clock;
}

void Initialization::start(Ticket launch) {
  const std::scoped_lock lock(table_->mutex);
  table_->launches.at(launch).started = ++table_->clock;
  table_->newest_started = std::max(table_->newest_started, launch);
}

device::TaintShadow Initialization::bits_for(Ticket launch, const AllocationRef& allocation) {
  if (allocation->memory == Memory::kPinned || allocation->memory == Memory::kRegistered)
    report::count(report::Exemption::kUntrackedPinnedMemory);
  if (!table_->has_written_bits(*allocation)) return {};
  const std::scoped_lock lock(table_->mutex);
  const WrittenBits* written = table_->unwritten_bits(*allocation, launch);
  if (!written) return {};
  table_->launches.at(launch).held.emplace_back(allocation->allocated, written->bits);
  return {written->bits->words(), written->bits->taints()};
}

device::TaintShadow Initialization::begin_taints(Ticket launch, const AllocationRef& allocation) {
  const std::scoped_lock lock(table_->mutex);
  const WrittenBits* written = table_->open_for_taints(*allocation, launch);
  if (!written) return {};
  ++written->bits->tainting_launches;
  UnfinishedLaunch& running = table_->launches.at(launch);
  running.held.emplace_back(allocation->allocated, written->bits);
  running.tainted.emplace_back(allocation->allocated, written->bits);
  return {written->bits->words(), written->bits->taints()};
}

bool Initialization::has_concurrent_writer(Ticket launch, const Allocation& allocation, bool may_wait_for_host) const {
  if (launch == 0) return false;
  const std::scoped_lock lock(table_->mutex);
  const Ticket started = table_->launches.at(launch).started;
  const WrittenBits* bits = table_->existing_bits(allocation.allocated);
  if (!bits || table_->last_end_anywhere > started || bits->last_kernel_end > started ||
      (may_wait_for_host && bits->last_call_write > launch) || host_may_have_written(allocation))
    return true;
  return std::ranges::any_of(table_->launches, [&](const auto& other) {
    return other.first != launch && (other.first < launch || other.second.started != kNoTicket) &&
           other.second.may_write(allocation);
  });
}

std::optional<ShortLaunch> Initialization::short_launch_of(const Allocation& allocation) const {
  if (DeviceBits* const bits = device_bits_) return bits->short_launch_of(allocation);
  const std::scoped_lock lock(table_->mutex);
  const WrittenBits* bits = table_->existing_bits(allocation.allocated);
  return bits ? bits->short_launch : std::nullopt;
}

void Initialization::assume_written_by_kernels(Sequence newest_allocation) {
  report::count(report::Exemption::kAssumedWritten);
  const std::scoped_lock lock(table_->mutex);
  table_->newest_with_whole_bits = std::max(table_->newest_with_whole_bits, newest_allocation);
  table_->last_all_written = ++table_->clock;
}

std::vector<CallRead> Initialization::finish(Ticket ticket, bool failed, std::span<const device::OriginId> excused) {
  const std::scoped_lock lock(table_->mutex);
  const UnfinishedLaunch launch = std::move(table_->launches.extract(ticket).mapped());
  const Ticket now = ++table_->clock;
  for (const auto& [allocated, tainted_bits] : launch.tainted) {
    --tainted_bits->tainting_launches;
    tainted_bits->excuse(excused);
    if (WrittenBits* bits = table_->existing_bits(allocated); bits && bits->bits == tainted_bits)
      table_->end_tainting(allocated, *bits, ticket);
  }
  for (const auto& [allocated, held_bits] : launch.held) {
    WrittenBits* bits = table_->existing_bits(allocated);
    if (!bits || bits->bits != held_bits) continue;
    if (failed)
      bits->make_whole();
    else
      bits->end_launch(launch.what);
  }
  if (launch.targets) {
    for (const AllocationRef& allocation : *launch.targets)
      if (WrittenBits* bits = table_->existing_bits(allocation->allocated)) {
        bits->last_kernel_end = now;
        if (failed) bits->make_whole();
      }
  } else {
    table_->last_end_anywhere = now;
  }
  std::vector<CallRead> answers;
  for (const auto& [allocated, tainted_bits] : launch.tainted)
    if (const auto record = table_->records.find(allocated); record != table_->records.end())
      for (const CallRead& read : std::vector(record->second.repeated_reads)) table_->answer(ticket, read, answers);
  table_->resume_after(ticket, answers);
  table_->prune();
  return answers;
}

bool Initialization::is_new_to_host(const Allocation& allocation) const {
  if (allocation.memory != Memory::kManaged || !table_->has_written_bits(allocation)) return false;
  const std::scoped_lock lock(table_->mutex);
  const WrittenBits& bits = table_->bits_of(allocation);
  return bits.last_call_write == 0 && bits.whole_from == kNoTicket && !host_may_have_written(allocation);
}

}  // namespace cuvet::check
