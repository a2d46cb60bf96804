// The table of allocations: a B-tree under a readers' lock, behind a coarse map that turns host addresses away at once.
#include "check/state/allocations.h"

#include <absl/container/btree_map.h>
#include <absl/container/flat_hash_map.h>
#include <sys/mman.h>

#include <deque>
#include <mutex>
#include <new>
#include <shared_mutex>
#include "arch/memory.h"

#include "base/range_map.h"

namespace cuvet::check {
namespace {

constexpr size_t kReleasedAllocationsKept = 16384, kReplacedPartsKept = 16384;

// One byte for each 16 MiB of the address space tells which kinds of allocation have ever been there.
class RegionMap {
 public:
  static constexpr uint8_t kAllocated = 1;
  static constexpr uint8_t kRegistered = 2;

  RegionMap() {
    void* pages = mmap(nullptr, kRegions, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (pages == MAP_FAILED) throw std::bad_alloc();
    marks_ = static_cast<uint8_t*>(pages);
  }
  ~RegionMap() { munmap(marks_, kRegions); }
  RegionMap(const RegionMap&) = delete;
  RegionMap& operator=(const RegionMap&) = delete;

  uint8_t at(Address address) const {
    return std::atomic_ref(marks_[(address >> kShift) % kRegions]).load(std::memory_order_relaxed);
  }
  void mark(Address begin, Address end, uint8_t kind) {
    for (Address region = begin >> kShift; region <= end >> kShift; ++region)
      std::atomic_ref(marks_[region % kRegions]).fetch_or(kind, std::memory_order_relaxed);
  }

 private:
  static constexpr unsigned kShift = 24;
  static constexpr size_t kRegions = size_t{1} << (arch::kAddressBits - kShift);
  uint8_t* marks_;
};

// The table's own nodes go through the program's `free`, whose hook asks the table. It must not wait for itself.
thread_local bool t_holds_table = false;

template <class Lock>
class TableLock {
 public:
  explicit TableLock(std::shared_mutex& mutex) : lock_(mutex) { t_holds_table = true; }
  ~TableLock() { t_holds_table = false; }

 private:
  Lock lock_;
};
using ReadingTable = TableLock<std::shared_lock<std::shared_mutex>>;
using WritingTable = TableLock<std::unique_lock<std::shared_mutex>>;

Address reserved_end(const Allocation& allocation) { return allocation.end() + allocation.red_zone_bytes; }

// Allocations are const to all but their table.
Allocation& editable(const Allocation& allocation) { return const_cast<Allocation&>(allocation); }

using Siblings = absl::btree_map<Address, AllocationRef>;

}  // namespace

struct Allocations::Table {
  mutable std::shared_mutex mutex;
  Siblings outermost;
  absl::flat_hash_map<const Allocation*, std::unique_ptr<Siblings>> parts;  // by parent
  // Parts whose addresses were used again, each with the moment of that, oldest first.
  std::deque<std::pair<Sequence, AllocationRef>> replaced;
  std::deque<AllocationRef> released;
  RegionMap regions;

  Siblings* parts_of(const Allocation& allocation) const {
    if (!allocation.has_parts.load(std::memory_order_relaxed)) return nullptr;
    const auto found = parts.find(&allocation);
    return found == parts.end() ? nullptr : found->second.get();
  }

  // Null if the parent has left the table.
  Siblings* siblings_of(const Allocation& allocation) {
    return allocation.parent ? parts_of(*allocation.parent) : &outermost;
  }

  bool contains(const AllocationRef& allocation) {
    const Siblings* siblings = siblings_of(*allocation);
    if (!siblings) return false;
    const auto found = siblings->find(allocation->base);
    return found != siblings->end() && found->second == allocation;
  }

  // Parents come before their parts.
  template <class Visit>
  void for_each_part(const Allocation& parent, const Visit& visit) const {
    const Siblings* siblings = parts_of(parent);
    if (!siblings) return;
    for (const auto& [base, part] : *siblings) {
      visit(part);
      for_each_part(*part, visit);
    }
  }

  void erase_parts(const Allocation& parent) {
    const Siblings* siblings = parts_of(parent);
    if (!siblings) return;
    for (const auto& [base, part] : *siblings) erase_parts(*part);
    parts.erase(&parent);
  }

  void erase(const AllocationRef& allocation) {
    if (!contains(allocation)) return;
    erase_parts(*allocation);
    siblings_of(*allocation)->erase(allocation->base);
  }

  void remember_replaced(const AllocationRef& part, Sequence now) {
    const auto remember = [&](const AllocationRef& one) { replaced.emplace_back(now, one); };
    remember(part);
    for_each_part(*part, remember);
    while (replaced.size() > kReplacedPartsKept) replaced.pop_front();
  }

  Piece find(Address address, Sequence as_of) const {
    const auto found = base::at_or_before(outermost, address);
    if (found == outermost.end() || address >= reserved_end(*found->second)) return {};
    Piece piece = find_within(found->second, address);
    if (!found->second->has_parts.load(std::memory_order_relaxed)) return piece;
    // Parts that were there at the same time are nested, and the inner one is the newer.
    for (auto at = replaced.rbegin(); at != replaced.rend() && at->first > as_of; ++at) {
      const AllocationRef& part = at->second;
      const Sequence found_so_far = piece.allocation->allocated;
      if (part->holds(address) && part->allocated <= as_of && (found_so_far > as_of || found_so_far < part->allocated))
        piece = {part, part->base, part->end()};
    }
    return piece;
  }

  Piece find_within(const AllocationRef& allocation, Address address) const {
    Piece piece{allocation, allocation->base, allocation->end()};
    const Siblings* siblings = parts_of(*allocation);
    if (!siblings) return piece;
    const auto after = siblings->upper_bound(address);
    if (after != siblings->begin()) {
      const AllocationRef& part = std::prev(after)->second;
      if (part->holds(address)) return find_within(part, address);
      piece.begin = part->end();
    }
    if (after != siblings->end()) piece.end = after->first;
    return piece;
  }

  void append_pieces(const AllocationRef& allocation, std::vector<Piece>& pieces) const {
    Address gap = allocation->base;
    if (const Siblings* siblings = parts_of(*allocation))
      for (const auto& [base, part] : *siblings) {
        if (gap < base) pieces.push_back({allocation, gap, base});
        append_pieces(part, pieces);
        gap = part->end();
      }
    if (gap < reserved_end(*allocation)) pieces.push_back({allocation, gap, allocation->end()});
  }
};

Allocations::Allocations() : table_(std::make_unique<Table>()) {}
Allocations::~Allocations() = default;

bool Allocations::may_hold(Address address) const { return (table_->regions.at(address) & RegionMap::kAllocated) != 0; }

AllocationRef Allocations::find(Address address, Sequence as_of) const { return find_piece(address, as_of).allocation; }

Piece Allocations::find_piece(Address address, Sequence as_of) const {
  if (table_->regions.at(address) == 0 || t_holds_table) return {};
  const ReadingTable lock(table_->mutex);
  return table_->find(address, as_of);
}

AllocationRef Allocations::next_above(Address address) const {
  if (t_holds_table) return nullptr;
  const ReadingTable lock(table_->mutex);
  const auto found = table_->outermost.upper_bound(address);
  return found == table_->outermost.end() ? nullptr : found->second;
}

std::vector<AllocationRef> Allocations::live_allocations() const {
  const ReadingTable lock(table_->mutex);
  std::vector<AllocationRef> result;
  const auto take = [&](const AllocationRef& allocation) {
    if (allocation->live()) result.push_back(allocation);
  };
  for (const auto& [base, allocation] : table_->outermost) {
    take(allocation);
    table_->for_each_part(*allocation, take);
  }
  return result;
}

std::vector<AllocationRef> Allocations::live_parts(const Allocation& parent) const {
  if (!parent.has_parts) return {};
  const ReadingTable lock(table_->mutex);
  std::vector<AllocationRef> result;
  table_->for_each_part(parent, [&](const AllocationRef& part) {
    if (part->live()) result.push_back(part);
  });
  return result;
}

std::vector<AllocationRef> Allocations::live_outermost() const {
  const ReadingTable lock(table_->mutex);
  std::vector<AllocationRef> result;
  for (const auto& [base, allocation] : table_->outermost)
    if (allocation->live()) result.push_back(allocation);
  return result;
}

std::vector<Piece> Allocations::pieces() const {
  const ReadingTable lock(table_->mutex);
  std::vector<Piece> result;
  for (const auto& [base, allocation] : table_->outermost)
    if (!allocation->released) table_->append_pieces(allocation, result);
  return result;
}

AllocationRef Allocations::add(std::shared_ptr<Allocation> allocation) {
  const Address base = allocation->base, end = reserved_end(*allocation);
  if (!allocation->parent)
    table_->regions.mark(base, end,
                         allocation->memory == Memory::kRegistered ? RegionMap::kRegistered : RegionMap::kAllocated);
  const WritingTable lock(table_->mutex);
  if (const AllocationRef& parent = allocation->parent) {
    if (!parent->live() || !table_->contains(parent)) return nullptr;
    if (!table_->parts_of(*parent)) {
      editable(*parent).has_parts = has_had_parts_ = true;
      table_->parts[parent.get()] = std::make_unique<Siblings>();
    }
  } else {
    ++outermost_changes_;
  }
  allocation->allocated = ++sequence_;
  if (allocation->host_accessible()) has_had_host_memory_ = true;
  Siblings& siblings = *table_->siblings_of(*allocation);
  auto stale = siblings.lower_bound(base);
  if (stale != siblings.begin() && reserved_end(*std::prev(stale)->second) > base) --stale;
  while (stale != siblings.end() && (stale->first < end || stale->first == base)) {
    if (allocation->parent) table_->remember_replaced(stale->second, allocation->allocated);
    table_->erase_parts(*stale->second);
    // A pool mostly hands out just what it has taken back.
    if (stale->first == base && reserved_end(*stale->second) >= end) return stale->second = std::move(allocation);
    stale = siblings.erase(stale);
  }
  return siblings.emplace_hint(stale, base, std::move(allocation))->second;
}

void Allocations::set_holder(const Allocation& allocation, const host::Place& holder) {
  const WritingTable lock(table_->mutex);
  if (allocation.has_found_holder) return;
  editable(allocation).found_holder = holder;
  editable(allocation).has_found_holder.store(true, std::memory_order_release);
}

bool Allocations::mark_freed(const AllocationRef& allocation, const char* deallocator, host::Stack stack,
                             Stream stream) {
  const WritingTable lock(table_->mutex);
  if (!allocation->live()) return false;
  const Sequence now = ++sequence_;
  if (!allocation->parent) ++outermost_changes_;
  const auto mark = [&](const AllocationRef& one) {
    if (!one->live()) return;
    Allocation& freed = editable(*one);
    freed.deallocator = deallocator;
    freed.freed_at = stack;
    freed.free_stream = stream;
    freed.freed.store(now, std::memory_order_release);
  };
  mark(allocation);
  table_->for_each_part(*allocation, mark);
  return true;
}

void Allocations::mark_released(const AllocationRef& allocation) {
  const WritingTable lock(table_->mutex);
  editable(*allocation).released = true;
  table_->erase_parts(*allocation);
  ++sequence_;
  table_->released.push_back(allocation);
  if (table_->released.size() <= kReleasedAllocationsKept) return;
  table_->erase(table_->released.front());
  table_->released.pop_front();
}

void Allocations::remove(const AllocationRef& allocation) {
  const WritingTable lock(table_->mutex);
  table_->erase(allocation);
  ++sequence_;
}

}  // namespace cuvet::check
