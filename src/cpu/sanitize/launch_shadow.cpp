#include "cpu/sanitize/launch_shadow.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <ranges>

#include "analysis/race/verdicts.h"
#include "base/resources.h"
#include "cpu/memory/device_heap.h"
#include "cpu/sanitize/race/cells.h"
#include "report/exemptions.h"

namespace cuvet::cpu {
namespace {

using device::Hazard;
using device::Touch;

// Huge pages of shadow memory. Some are kept between launches, since fresh ones must be zeroed by the system.
class Slabs {
 public:
  static constexpr size_t kBytes = 2 << 20, kKept = 128;

  std::byte* take() {
    const std::scoped_lock lock(mutex_);
    if (!idle_.empty()) {
      std::byte* const slab = idle_.back();
      idle_.pop_back();
      return slab;
    }
    if ((mapped_ + 1) * kBytes > limit_bytes_) return nullptr;
    void* const space = mmap(nullptr, 2 * kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (space == MAP_FAILED) return nullptr;
    const size_t before = -std::bit_cast<uintptr_t>(space) % kBytes;
    std::byte* const slab = static_cast<std::byte*>(space) + before;
    if (before != 0) munmap(space, before);
    munmap(slab + kBytes, kBytes - before);
    if (mapped_++ != 0) madvise(slab, kBytes, MADV_HUGEPAGE);  // most programs touch little of the first
    return slab;
  }

  void give(std::span<std::byte* const> slabs) {
    const std::scoped_lock lock(mutex_);
    for (std::byte* slab : slabs | std::views::reverse) {
      if (idle_.size() < kKept) {
        idle_.push_back(slab);
        continue;
      }
      munmap(slab, kBytes);
      --mapped_;
    }
  }

 private:
  static size_t choose_limit() {
    if (const char* mebibytes = std::getenv("CUVET_SHADOW_MIB")) return std::strtoull(mebibytes, nullptr, 10) << 20;
    const uint64_t physical_bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    return std::min({physical_bytes, base::address_space_left(), base::data_space_left()}) / 3;
  }

  std::mutex mutex_;
  std::vector<std::byte*> idle_;
  size_t mapped_ = 0;
  const size_t limit_bytes_ = choose_limit();
};

Slabs& shadow_slabs() {
  static Slabs& slabs = *new Slabs;
  return slabs;
}

// Returns what `slot` points at, after trying to put `fresh` there.
template <class T>
T* install(T*& slot, T* fresh) {
  T* present = nullptr;
  return !fresh || std::atomic_ref(slot).compare_exchange_strong(present, fresh) ? fresh : present;
}

constexpr size_t kMostTouches = 1 << 20;

// Joins the bytes of rising lines into ranges. Once there are many, neighbours with different sites are joined too.
class TouchList {
 public:
  TouchList(std::vector<Touch>& touches, analysis::Access access) : touches_(touches), access_(access) {}

  void add(uint64_t line_address, Bytes bytes, uint32_t site) {
    constexpr size_t kManyTouches = 256;
    if (site == Mark::kUnknownSite) site = ptx::kNone;
    while (bytes != 0) {
      const unsigned first = first_byte(bytes), count = std::min(first_byte(~(bytes >> first)), kLineBytes - first);
      const uint64_t begin = line_address + first;
      bytes &= ~byte_range(first, count);
      if (last_ < touches_.size() && touches_[last_].end == begin &&
          (touches_[last_].site == site || touches_.size() > kManyTouches)) {
        touches_[last_].end += count;
      } else if (touches_.size() < kMostTouches) {
        last_ = touches_.size();
        touches_.push_back({begin, begin + count, site, access_});
      }
    }
  }

 private:
  std::vector<Touch>& touches_;
  const analysis::Access access_;
  size_t last_ = SIZE_MAX;
};

void list_line(Line& line, uint64_t address, std::array<TouchList, 3>& lists) {
  const std::span<const Record> records = line.records();
  Bytes listed[3] = {};
  for (size_t i = 0; i < records.size(); ++i) {
    const auto list_of = [](AccessKind kind) {
      return is_read(kind) || kind == AccessKind::kIdleWrite ? 0 : is_strong(kind) ? 2 : 1;
    };
    const int list = list_of(records[i].kind());
    // A volatile load may be waiting for the host or for another kernel.
    if ((records[i].bytes & ~listed[list]) == 0 || records[i].kind() == AccessKind::kVolatileRead) continue;
    Bytes bytes = 0;
    for (const Record& record : records.subspan(i))
      if (list_of(record.kind()) == list && record.mark.site == records[i].mark.site) bytes |= record.bytes;
    lists[list].add(address, bytes & ~listed[list], records[i].mark.site);
    listed[list] |= bytes;
  }
}

// A bit for each byte of a heap, all set except those that running launches have allocated.
uint64_t* written_bits_of_heap(const Mapping& heap) {
  static std::mutex mutex;
  static auto& heaps = *new std::map<std::pair<uint64_t, uint64_t>, std::vector<uint64_t>>;
  const std::scoped_lock lock(mutex);
  return heaps.try_emplace({heap.base, heap.size_bytes}, heap.size_bytes / 64 + 2, UINT64_MAX).first->second.data();
}

auto threads_of(const Hazard& hazard) {
  const auto rank = [](const device::ThreadId& id) {
    return std::tuple(id.block.z, id.block.y, id.block.x, id.thread.z, id.thread.y, id.thread.x);
  };
  const auto one = rank(hazard.first.who), other = rank(hazard.second.who);
  return std::tuple(std::max(one, other), std::min(one, other), hazard.address);
}

}  // namespace

Region::Region(uint64_t first, uint64_t bytes, device::MemoryFacts known, Use use)
    : base(first),
      size_bytes(bytes),
      facts(known),
      keeps_records(use <= Use::kHeap),
      is_heap(use == Use::kHeap),
      has_only_atomics(use == Use::kOnlyAtomics),
      directories_(needs_nothing() ? 0 : (bytes / kPageBytes + 2) / kDirectoryPages + 1) {}

std::pair<uint64_t, uint64_t> Region::lines_of_page(uint64_t page) const {
  return {page == 0 ? base % kPageBytes / kLineBytes : 0,
          page == last_page() ? (base + size_bytes) % kPageBytes / kLineBytes + 1 : kPageBytes / kLineBytes};
}

// A small allocation gets no more of a directory or of a page than it needs.
Line* Region::add_line(uint64_t address, ShadowArena& arena) {
  const uint64_t page = address / kPageBytes - base / kPageBytes;
  const auto zeroed = [&](size_t bytes) {
    void* const memory = arena.take(align_up(bytes, sizeof(Line)));
    return memory ? std::memset(memory, 0, bytes) : nullptr;
  };
  Line**& directory = directories_[page / kDirectoryPages];
  Line** pages = std::atomic_ref(directory).load();
  if (!pages)
    pages = install(directory, static_cast<Line**>(zeroed(std::min(kDirectoryPages, last_page() + 1) * sizeof(Line*))));
  if (!pages) return nullptr;
  const auto [first, end] = lines_of_page(page);
  auto* const fresh = static_cast<Line*>(zeroed((end - first) * sizeof(Line)));
  Line* const lines = install(pages[page % kDirectoryPages], fresh ? fresh - first : nullptr);
  return lines ? lines + address % kPageBytes / kLineBytes : nullptr;
}

bool Region::is_touched_whole() {
  constexpr uint64_t kLargestBytes = 64 << 10;
  if (size_bytes > kLargestBytes || is_touched_whole_.load(std::memory_order_relaxed))
    return size_bytes <= kLargestBytes;
  // From the end, which is the last to be reached.
  for (uint64_t end = base + size_bytes; end > base;) {
    const uint64_t at = std::max(base, (end - 1) / kLineBytes * kLineBytes);
    const volatile Line* const line = existing_line_at(at);
    if (!line || (byte_range(at % kLineBytes, end - at) & ~line->read) != 0) return false;
    end = at;
  }
  return is_touched_whole_ = true;
}

void Region::list_touches(std::vector<Touch>& touches, ShadowArena& arena) const {
  using enum analysis::Access;
  std::array lists{TouchList(touches, kLoad), TouchList(touches, kStore), TouchList(touches, kAtomic)};
  for (uint64_t page = 0; page <= last_page(); ++page) {
    Line* const* const pages = directories_[page / kDirectoryPages];
    if (!pages) page += kDirectoryPages - 1;
    Line* const lines = pages ? pages[page % kDirectoryPages] : nullptr;
    for (auto [i, end] = lines_of_page(page); lines && i < end; ++i) {
      const uint64_t address = (base / kPageBytes + page) * kPageBytes + i * kLineBytes;
      if (!keeps_records) {
        lists[has_only_atomics ? 2 : 0].add(address, lines[i].read, lines[i].tag);
      } else if (lines[i].layout.form == Line::Form::kPacked) {
        copy_cells(lines[i], ~Bytes{0}, arena.scratch(), arena);
        list_line(arena.scratch(), address, lists);
        arena.scratch().clear(arena);
      } else {
        list_line(lines[i], address, lists);
      }
    }
  }
}

LaunchShadow::LaunchShadow(const Program& source, const Launch& request, bool on_one_thread)
    : program(source),
      plan(*source.shadow_plan),
      launch(request),
      watching(plan.flagged.size(), 1),
      is_private(plan.flagged.size()),
      flags(plan.has_flags ? std::make_unique<ReleasedClocks>() : nullptr),
      alone(on_one_thread),
      monitor_(request.monitor),
      writes_anywhere_(source.kernel->writes_anywhere) {
  using State = device::Extent::State;
  if (!monitor_) return;
  monitor_->start();
  prove_shared();
  // A pointer outside every allocation has been shifted, and the base of a part may be meant as its neighbour's end.
  const auto may_stray = [](uint64_t root, const device::Extent& extent) {
    return extent.state != State::kLive || (root == extent.base && extent.claim == device::Claim::kWholeOrEnd);
  };
  for (const analysis::PointerParameter& parameter : program.kernel->pointer_parameters)
    if (const uint64_t root = parameter_at(parameter.offset); root != 0 && may_stray(root, monitor_->find(root))) {
      has_stray_pointers_ = true;
      writes_anywhere_ |= parameter.written;
    }
  takes_samples = monitor_->may_want_samples();
  for (size_t flag = 1; flag < watching.size(); ++flag) {
    const uint64_t root = address_of(program.operations[plan.flagged[flag]].root);
    if (root == 0) continue;
    const device::Extent extent = monitor_->find(root);
    if (const Region* region = may_stray(root, extent) ? nullptr : region_of(extent.base, extent.size_bytes))
      watching[flag] = !region->needs_nothing();
  }
}

LaunchShadow::~LaunchShadow() { shadow_slabs().give(slabs_); }

uint64_t LaunchShadow::parameter_at(uint32_t offset) const {
  uint64_t value = 0;
  std::memcpy(&value, launch.parameters.data() + offset, sizeof value);
  return value;
}

uint64_t LaunchShadow::address_of(const analysis::Root& root) const {
  using Kind = analysis::Root::Kind;
  if (root.kind == Kind::kParameter) return parameter_at(root.index);
  const bool is_global =
      root.kind == Kind::kModuleVariable && program.module().variables[root.index].space != ptx::Space::kShared;
  return is_global ? launch.variable_addresses[root.index] : 0;
}

const analysis::AffineLaunch* LaunchShadow::addresses() {
  constexpr uint64_t kLeastThreadsForProof = 2048;
  if (launch.shape.grid.count() * launch.shape.block.count() < kLeastThreadsForProof) return nullptr;
  if (!addresses_) addresses_.emplace(plan.addresses, launch.shape.grid, launch.shape.block, launch.parameters);
  return &*addresses_;
}

void LaunchShadow::prove_shared() {
  if (plan.shared_groups.empty() || !addresses()) return;
  for (size_t flag = 1; flag < is_private.size(); ++flag)
    is_private[flag] = plan.watches[plan.flagged[flag]].may_be_private;
  for (const std::vector<uint32_t>& group : plan.shared_groups)
    if (!addresses()->are_private(group))
      for (const uint32_t number : group) is_private[plan.watches[number].flag] = 0;
}

Region::Use LaunchShadow::use_of(uint64_t base, uint64_t size_bytes, bool wants_touches) {
  using enum Region::Use;
  const analysis::ObjectUse use =
      analysis::use_of_object(plan, [&](const analysis::Root& root) { return address_of(root) - base < size_bytes; });
  if (!use.written && !writes_anywhere_) return kNoConflict;
  if (writes_anywhere_ || has_stray_pointers_ || program.kernel->reads_anywhere) return kMayRace;
  if (use.only_atomics && (!use.peeks || !wants_touches)) return kOnlyAtomics;
  // Without records, only one kind of touch can be kept.
  const bool is_proven =
      !wants_touches && !use.has_variable && addresses() && addresses()->are_private(base, size_bytes);
  return is_proven ? kNoConflict : kMayRace;
}

Region* LaunchShadow::note_heap_allocation(uint64_t base, uint64_t size_bytes) {
  Region* const region = region_of(base, size_bytes);
  const std::scoped_lock lock(mutex_);
  heap_low_ = std::min(heap_low_, base);
  heap_high_ = std::max(heap_high_, base + size_bytes);
  return region;
}

Region* LaunchShadow::region_of(uint64_t base, uint64_t size_bytes) {
  if (!monitor_) return nullptr;
  const DeviceHeap* heap = launch.device->existing_heap();
  const bool in_heap = heap && base - heap->memory().base < heap->memory().size_bytes;
  const std::scoped_lock lock(mutex_);
  auto found = regions_.find(in_heap ? heap->memory().base : base);
  if (found == regions_.end() && in_heap) {
    const Mapping& whole = heap->memory();
    const device::MemoryFacts facts{written_bits_of_heap(whole)};
    found = regions_.try_emplace(whole.base, whole.base, whole.size_bytes, facts, Region::Use::kHeap).first;
  } else if (found == regions_.end()) {
    const device::MemoryFacts facts = monitor_->facts(base);
    found = regions_.try_emplace(base, base, size_bytes, facts, use_of(base, size_bytes, facts.wants_touches)).first;
  }
  return found->second.size_bytes >= size_bytes ? &found->second : nullptr;
}

bool LaunchShadow::begin_taints(Region& region) {
  if (region.takes_taints || region.refuses_taints || region.is_heap) return region.takes_taints;
  const std::scoped_lock lock(mutex_);
  if (region.takes_taints) return true;
  const device::TaintShadow shadow = monitor_->begin_taints(region.base);
  if (!shadow.taints) {
    region.refuses_taints = true;
    return false;
  }
  // Other cores read these without the lock. Either value serves them until they notice the count.
  std::atomic_ref(region.facts.taints).store(shadow.taints);
  if (std::atomic_ref(region.facts.written).exchange(shadow.written) != shadow.written) ++reopened_regions;
  region.takes_taints = true;
  return true;
}

std::byte* LaunchShadow::take_chunk() {
  if (exhausted_) return nullptr;
  const std::scoped_lock lock(mutex_);
  if (slabs_.empty() || slab_used_bytes_ == Slabs::kBytes) {
    std::byte* const slab = shadow_slabs().take();
    if (!slab) {
      exhausted_ = true;
      return nullptr;
    }
    slabs_.push_back(slab);
    slab_used_bytes_ = 0;
  }
  return slabs_.back() + std::exchange(slab_used_bytes_, slab_used_bytes_ + kChunkBytes);
}

void LaunchShadow::record(const Hazard& hazard, uint64_t object) {
  const std::scoped_lock lock(mutex_);
  const auto [low, high] = std::minmax(hazard.first.site, hazard.second.site);
  const auto [entry, added] = hazards_.try_emplace({hazard.kind, low, high, object, hazard.reach}, hazard);
  if (!added && threads_of(hazard) < threads_of(entry->second)) entry->second = hazard;
}

void LaunchShadow::finish() {
  if (!monitor_) return;
  for (const auto& [key, hazard] : hazards_) monitor_->report_hazard(hazard);
  if (exhausted_) monitor_->report_hazard({.kind = Hazard::Kind::kOutOfShadow});
  if (program.reads_textures) report::count(report::Exemption::kTextureReads);
  std::vector<Touch> touches = std::move(samples_);
  ShadowArena arena;
  arena.reset(*this);
  for (const auto& [base, region] : regions_) {
    if (region.facts.wants_touches) region.list_touches(touches, arena);
    uint64_t written = UINT64_MAX;
    for (uint64_t at = heap_low_ & ~uint64_t{63}; region.is_heap && at < heap_high_; at += 64)
      written &= std::atomic_ref(*region.written_at(at)).exchange(UINT64_MAX, std::memory_order_relaxed);
    if (written != UINT64_MAX) report::count(report::Exemption::kUnwrittenHeapBytes);
  }
  if (touches.size() >= kMostTouches) report::count(report::Exemption::kAccessRangeLimit);
  if (!touches.empty()) monitor_->touched(touches);
}

}  // namespace cuvet::cpu
