// The race detector's cold paths.
#include "cpu/sanitize/race/detector.h"

#include <algorithm>
#include <optional>

#include "analysis/race/verdicts.h"
#include "cpu/sanitize/race/rules.h"

namespace cuvet::cpu {
namespace {

analysis::Access access_of(AccessKind kind) {
  using enum analysis::Access;
  return is_read(kind) ? kLoad : is_update(kind) ? kAtomic : kStore;
}

uint32_t site_of(Mark mark) { return mark.site == Mark::kUnknownSite ? ptx::kNone : mark.site; }

Mark mark_of(const AsyncCopies::Copy& copy) {
  return {copy.site, static_cast<uint32_t>(AccessKind::kWrite), copy.warp, copy.lane, Mark::kOneLane};
}

}  // namespace

void RaceDetector::prepare(LaunchShadow& launch, size_t shared_lines) {
  launch_ = &launch;
  keeps_shared_records_ = launch.program.uses_clusters || launch.plan.copies_in_bulk;
  order_.prepare(launch.plan, launch.flags.get(), launch.program.uses_clusters);
  arena_.reset(launch);
  shared_lines_.assign(shared_lines, {});
  shared_uses_.resize(shared_lines);
  const bool copies = launch.plan.copies_asynchronously && shared_lines != 0;
  copies_.prepare(copies ? shared_lines : 0, copies ? launch.launch.shape.block.count() : 0);
}

void RaceDetector::start_block(uint32_t block) {
  const RacePlan& plan = launch_->plan;
  order_.start(block, plan.has_cluster_scope ? cluster_of(block) : 0,
               (launch_->launch.shape.block.count() + kLanes - 1) / kLanes);
  if (plan.copies_in_bulk) bulk_copies_.start_block(launch_->flags.get());
  for (size_t line = kSharedStart / kLineBytes; line < shared_lines_.size(); ++line)
    shared_lines_[line].tag = UINT32_MAX;
  copies_.start_block();
}

void RaceDetector::finish() {
  if (launch_->plan.stores_to_surfaces) exemptions_.apply(Exemption::kSurfaceRaces);
  if (arena_.has_dropped_record()) exemptions_.apply(Exemption::kRaceRecordLimit);
}

void RaceDetector::exchange_shared(RaceDetector& other) {
  shared_lines_.swap(other.shared_lines_);
  shared_uses_.swap(other.shared_uses_);
  copies_.exchange_shared(other.copies_);
  order_.exchange_flags(other.order_);
}

[[gnu::noinline]] void RaceDetector::compare_shared_read(const Piece& piece, Mark mark) {
  compare_read(piece, mark, AccessKind::kRead);
}

void RaceDetector::drop_records(Region& heap, uint64_t address, Bytes bytes) {
  Line* const whole = heap.existing_line_at(address);
  if (!whole) return;
  const OpenLine line(*whole, bytes, false, !launch_->alone, arena_);
  for (Record& record : line->records()) record.bytes &= ~bytes;
  line->drop_empty_records();
}

void RaceDetector::wait_for_copies(unsigned warp, uint32_t mask, int64_t groups_left) {
  copies_.wait(warp, mask, groups_left, [&](const AsyncCopies::Copy& copy) {
    Line& line = shared_line(copy.line);
    shared_uses_[copy.line].changed |= copy.bytes;
    for (Record& record : line.records()) record.bytes &= ~copy.bytes;
    line.drop_empty_records();
    line.add(record_now(copy.bytes, mark_of(copy)), arena_);
  });
}

void RaceDetector::check_idle_write(const Piece& piece, Mark mark) {
  // Its record serves only to count the exemption, which is done once for a block.
  if (exemptions_.has_applied(Exemption::kUnchangedExtreme) || piece.is_shared() ||
      !piece.object->region->keeps_records)
    return;
  Line* const whole = line_of(piece);
  if (!whole) return;
  const OpenLine line = open(*whole, piece);
  for (const Record& old : line->records())
    if ((old.bytes & piece.bytes) != 0) excuse(Exemption::kUnchangedExtreme, old, mark, piece.bytes);
  if (!exemptions_.has_applied(Exemption::kUnchangedExtreme)) add_among_peers(*line, record_now(piece.bytes, mark));
}

void RaceDetector::check_bulk_access(const Piece& piece, Mark mark, bool is_same) {
  if (!bulk_copies_.present) return;
  const BulkCopies::Copy copy = *bulk_copies_.present;
  const auto kind = static_cast<AccessKind>(mark.kind);
  if (!piece.is_shared() && !piece.object->region->keeps_records) return note_touch(piece, mark);
  if (piece.is_shared() && kind == AccessKind::kRead && !copies_.empty()) report_copy_in_flight(piece, mark);
  Line* const whole = line_of(piece);
  if (!whole) return;
  const OpenLine line = open(*whole, piece);
  for (const Record& old : line->records()) {
    const AccessKind theirs = old.kind();
    const Bytes common = old.bytes & piece.bytes;
    if (common == 0 || theirs == AccessKind::kIdleWrite || (is_read(kind) && is_read(theirs)) ||
        (is_update(kind) && is_strong(theirs)))
      continue;
    const Bytes racing = order_.is_plainly_before(old, mark) ? 0 : order_.unordered(old, mark, common);
    if (racing == 0) {
      if (copy.uses_async_proxy && !is_read(theirs) && !is_copier(old.block)) check_proxy_fence(piece, mark, old);
    } else if (!is_same || theirs != AccessKind::kWrite || !is_copier(old.block) ||
               !exemptions_.excuses(Exemption::kSameValueStores)) {
      report(device::Hazard::Kind::kRace, piece, mark, old, racing);
    }
  }
  const Record mine{piece.bytes, order_.now(), kind == AccessKind::kRead ? copy.reader : copy.writer, mark};
  if (kind != AccessKind::kWrite) return add_among_peers(*line, mine);
  for (Record& old : line->records()) old.bytes &= ~piece.bytes;
  line->drop_empty_records();
  Record* const last = line->count != 0 ? &line->records().back() : nullptr;
  if (last && last->mark == mark && last->time == mine.time && last->block == mine.block)
    last->bytes |= piece.bytes;
  else
    line->add(mine, arena_);
}

void RaceDetector::check_proxy_fence(const Piece& piece, Mark mine, const Record& old) {
  const uint32_t tag = piece.is_shared() ? kSharedProxyTag : kGlobalProxyTag;
  const unsigned unit = 1U << old.mark.shift;
  for (Bytes rest = old.bytes & piece.bytes; rest != 0;) {
    const unsigned offset = first_byte(rest);
    if (!order_.is_behind_proxy_fence(mine.warp, old, old.mark.lane_at(offset), tag))
      return report(device::Hazard::Kind::kNoProxyFence, piece, mine, old, rest);
    rest &= ~byte_range(offset / unit * unit, unit);
  }
}

void RaceDetector::compare_volatile_read(const Piece& piece, Mark mine, const Record& old) {
  using Kind = device::Hazard::Kind;
  const Watch& watch = launch_->plan.watch_at(site_of(mine));
  const Bytes racing = watch.hand_over.reads_payload ? order_.unordered(old, mine, old.bytes & piece.bytes) : 0;
  if (racing == 0) return;
  if (order_.lacks_only_a_release(mine.warp, old, old.mark.lane_at(first_byte(racing))))
    return report(Kind::kUnfencedPayload, piece, mine, old, racing);
  // The store that follows reports a lost update.
  if (watch.update != 0) return;
  if (piece.is_shared() && old.block == order_.block() && old.mark.warp == mine.warp)
    report(Kind::kLockstep, piece, mine, old, racing);
  else if (!exemptions_.excuses(Exemption::kVolatileAccess))
    report(Kind::kRace, piece, mine, old, racing);
}

void RaceDetector::compare_strong_write(const Piece& piece, Mark mine, const Record& old) {
  using Kind = device::Hazard::Kind;
  const Watch &earlier = launch_->plan.watch_at(site_of(old.mark)), &later = launch_->plan.watch_at(site_of(mine));
  const bool was_read = old.kind() == AccessKind::kVolatileRead;
  const bool matters = was_read ? earlier.hand_over.reads_payload && earlier.update == 0 &&
                                      !exemptions_.has_applied(Exemption::kVolatileAccess)
                                : earlier.update != 0 || later.update != 0;
  const Bytes racing = matters ? order_.unordered(old, mine, old.bytes & piece.bytes) : 0;
  if (racing != 0 && (!was_read || !exemptions_.excuses(Exemption::kVolatileAccess)))
    report(was_read ? Kind::kRace : Kind::kLostUpdate, piece, mine, old, racing);
}

// For atomics of different blocks.
void RaceDetector::compare_narrow_updates(const Piece& piece, Mark mine, const Record& old) {
  if (is_copier(old.block)) return;
  const Scope scope =
      std::min(launch_->plan.watch_at(site_of(old.mark)).scope, launch_->plan.watch_at(site_of(mine)).scope);
  if (scope == Scope::kCluster && cluster_of(old.block) == cluster_of(order_.block())) return;
  if (const Bytes racing = order_.unordered(old, mine, old.bytes & piece.bytes))
    report(scope == Scope::kCluster ? device::Hazard::Kind::kClusterScope : device::Hazard::Kind::kBlockScope, piece,
           mine, old, racing);
}

// The number of the cluster's first block.
uint32_t RaceDetector::cluster_of(uint32_t block) const {
  const device::Dim3 grid = launch_->launch.shape.grid, size = launch_->launch.cluster;
  const uint32_t x = block % grid.x, y = block / grid.x % grid.y, z = block / grid.x / grid.y;
  return x - x % size.x + grid.x * (y - y % size.y + grid.y * (z - z % size.z));
}

bool RaceDetector::is_excused_idiom(const Watch& one, const Watch& other) {
  const std::optional<Exemption> idiom = analysis::idiom_between(one, other);
  return idiom && exemptions_.excuses(*idiom);
}

void RaceDetector::report(device::Hazard::Kind kind, const Piece& piece, Mark mine, const Record& old, Bytes bytes) {
  using device::Hazard;
  using Copy = Hazard::Party::Copy;
  std::optional<Exemption> refused = exemptions_.take_refused();
  const bool by_copier = is_copier(old.block);
  const uint32_t block = by_copier ? launch_->flags->block_of_copier(old.block) : old.block;
  const Hazard::Reach reach = block != order_.block()      ? Hazard::Reach::kGrid
                              : old.mark.warp != mine.warp ? Hazard::Reach::kBlock
                                                           : Hazard::Reach::kWarp;
  if (by_copier && kind == Hazard::Kind::kRace) kind = Hazard::Kind::kCopyInFlight;
  if (!hazards_.is_first({kind, old.mark.site, mine.site, piece.object->id(), reach})) return;
  const Watch &earlier = launch_->plan.watch_at(site_of(old.mark)), &later = launch_->plan.watch_at(site_of(mine));
  if (is_excused_idiom(earlier, later)) return;
  if (!refused) refused = exemptions_.take_refused();
  if (kind == Hazard::Kind::kRace && !refused && analysis::is_race_on_one_value(earlier, later))
    kind = Hazard::Kind::kOneValue;

  const unsigned offset = first_byte(bytes), theirs = old.mark.lane_at(offset);
  const auto copy_at = [](const Watch& watch) { return watch.signal == Signal::kCopy ? Copy::kAsync : Copy::kNone; };
  const std::optional<BulkCopies::Copy>& copy = bulk_copies_.present;
  Hazard hazard = hazards_.hazard_at(kind, piece, offset);
  hazard.first = {site_of(old.mark), hazards_.thread_at(block, old.mark.warp * kLanes + theirs), access_of(old.kind()),
                  by_copier ? Copy::kBulk : copy_at(earlier)};
  hazard.second = {site_of(mine), hazards_.thread_at(order_.block(), mine.warp * kLanes + mine.lane_at(offset)),
                   access_of(static_cast<AccessKind>(mine.kind)),
                   !copy                  ? copy_at(later)
                   : copy->is_linear_load ? Copy::kLinearBulkLoad
                                          : Copy::kBulk};
  hazard.first.lacks_acquire = kind == Hazard::Kind::kRace && order_.was_in_unacquired_lock(mine.warp, old, theirs);
  hazard.second.lacks_acquire = kind == Hazard::Kind::kRace && order_.lacks_only_an_acquire(mine.warp, old, theirs);
  hazard.reach = reach;
  if (piece.is_shared() && reach != Hazard::Reach::kGrid && !order_.has_borrowed_flags())
    explain_pipeline(hazard, piece.shared_line(), offset, old.mark.warp * kLanes + theirs,
                     mine.warp * kLanes + mine.lane_at(offset));
  hazard.updates_one_element = earlier.update != 0 && earlier.update == later.update;
  hazard.unread_index =
      analysis::unread_index_between({hazard.first.who.block, hazard.first.who.thread},
                                     {hazard.second.who.block, hazard.second.who.thread}, launch_->plan);
  if (refused) hazard.refused_exemption = report::info(*refused).id;
  hazards_.record(hazard, piece.object->id());
}

void RaceDetector::explain_pipeline(device::Hazard& race, uint32_t line, unsigned offset, unsigned first_thread,
                                    unsigned second_thread) const {
  using device::Hazard;
  const auto copies = [](const Hazard::Party& party) { return party.copy == Hazard::Party::Copy::kAsync; };
  const auto reads = [](const Hazard::Party& party) { return party.access == analysis::Access::kLoad; };
  if (copies(race.first) && reads(race.second))
    copies_.explain_read(race, line, offset, second_thread, order_.last_barrier());
  else if (reads(race.first) && copies(race.second) && copies_.has_committed(first_thread))
    race.pipeline_gap = Hazard::PipelineGap::kBarrierBeforeCopy;
  if (copies(race.first) && first_thread == second_thread && race.pipeline_gap != Hazard::PipelineGap::kLongerWait)
    race.pipeline_gap = Hazard::PipelineGap::kWait;
}

void RaceDetector::report_copy_in_flight(const Piece& piece, Mark mine) {
  if (const AsyncCopies::Copy* copy = copies_.find(piece.shared_line(), piece.bytes))
    report(device::Hazard::Kind::kCopyInFlight, piece, mine, {copy->bytes, 0, order_.block(), mark_of(*copy)},
           copy->bytes & piece.bytes);
}

}  // namespace cuvet::cpu
