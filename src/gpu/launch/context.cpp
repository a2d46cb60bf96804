#include "gpu/launch/context.h"

#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <fstream>
#include <iterator>
#include <sstream>
#include <utility>

#include "check/state/bounds.h"
#include "gpu/launch/collect.h"
#include "host/process.h"
#include "report/unchecked.h"

namespace cuvet::gpu {
namespace {

// More launches than a driver lets wait at once.
constexpr uint32_t kRememberedLaunches = 1 << 14;
constexpr uint32_t kPinnedTicketBit = 1U << 31;
// Copying the table is paid for by launches and allocations, so that a run's cost stays linear in them.
constexpr int64_t kMostCredit = 1 << 22, kCreditOfLaunch = 1024, kCreditOfAllocation = 64;
constexpr size_t kMostHints = 2048, kMostForeignRanges = 4096, kMostStreamTables = 1024, kSmallestTableBytes = 4096;

constinit std::atomic<Context*> newest_context = nullptr;
constinit std::atomic<bool> has_unseen_host_registration = false;

// It stays mapped when its context ends, so that it can be looked at without a lock.
Mailbox& map_mailbox() {
  void* memory = mmap(nullptr, sizeof(Mailbox), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw Unchecked("there is no memory left for its reports");
  return *static_cast<Mailbox*>(memory);
}

int device_attribute(CUdevice_attribute attribute) {
  CUdevice device = 0;
  int value = 0;
  require_success(CUVET_DRIVER(cuCtxGetDevice)(&device), "name the device");
  require_success(CUVET_DRIVER(cuDeviceGetAttribute)(&value, attribute, device), "describe the device");
  return value;
}

bool has_active_primary(CUdevice device) {
  unsigned flags = 0;
  int is_active = 0;
  return CUVET_DRIVER(cuDevicePrimaryCtxGetState)(device, &flags, &is_active) == CUDA_SUCCESS && is_active != 0;
}

// The driver does not answer this once a kernel has faulted.
bool is_primary_of(CUdevice device, CUcontext context) {
  CUcontext primary = nullptr;
  if (!has_active_primary(device) || CUVET_DRIVER(cuDevicePrimaryCtxRetain)(&primary, device) != CUDA_SUCCESS)
    return false;
  CUVET_DRIVER(cuDevicePrimaryCtxRelease)(device);
  return primary == context;
}

// Field 47 of /proc/self/stat. Only the second, the command in parentheses, may hold blanks.
uint64_t find_heap_start() {
  std::ifstream file("/proc/self/stat");
  const std::string line(std::istreambuf_iterator<char>(file), {});
  std::istringstream fields(line.substr(line.rfind(')') + 1));
  std::string skipped;
  for (int field = 3; field < 47; field++) fields >> skipped;
  uint64_t start = 0;
  return fields >> start && start != 0 ? start : reinterpret_cast<uint64_t>(sbrk(0));
}

// The program's own variables lie just below its heap, unless it was started through the loader.
uint64_t find_own_memory_start() {
  constexpr uint64_t kMostGapBytes = uint64_t{1} << 32;
  const uint64_t heap_start = find_heap_start(), program_start = getauxval(AT_PHDR);
  return heap_start - program_start < kMostGapBytes ? program_start : heap_start;
}

TableEntry entry_for(const check::Bounds& bounds, const TableEntry& before) {
  // The checker does not know of foreign memory, whose end pointer this base may be.
  const bool follows_foreign =
      !bounds.before && before.base + before.size_bytes == bounds.begin && bounds.claim == device::Claim::kBase;
  return {bounds.begin,
          bounds.end - bounds.begin,
          static_cast<uint32_t>(std::min<size_t>(bounds.red_zone_bytes(), UINT32_MAX)),
          follows_foreign ? device::Claim::kNone : bounds.claim,
          !bounds.is_open(),
          bounds.allocation->has_parts};
}

// Where a reservation has no mapping, an access is refused, since it would fault.
void add_holes(std::vector<TableEntry>& entries, std::span<const check::Span> reservations) {
  const auto known = static_cast<ptrdiff_t>(entries.size());
  for (const check::Span reserved : reservations) {
    uint64_t hole = reserved.begin;
    const auto first = std::ranges::upper_bound(entries.begin(), entries.begin() + known, hole, {}, &TableEntry::base);
    for (ptrdiff_t next = first - entries.begin(); hole < reserved.end; ++next) {
      const TableEntry& before = entries[next - 1];
      hole = std::max(hole, before.base + before.size_bytes + before.red_zone_bytes);
      const uint64_t end = next < known ? std::min<uint64_t>(entries[next].base, reserved.end) : reserved.end;
      if (hole < end) entries.push_back({hole, end - hole, 0, device::Claim::kNone, true});
      hole = std::max(hole, end);
    }
  }
  std::ranges::inplace_merge(entries, entries.begin() + known, {}, &TableEntry::base);
}

}  // namespace

void note_unseen_host_registration() { has_unseen_host_registration = true; }

Context::Context(check::Checker& checker, CUcontext handle)
    : checker(checker), handle(handle), mailbox(map_mailbox()) {}

Context* Context::newest() { return newest_context.load(std::memory_order_acquire); }

Context* Context::current(check::Checker& checker) {
  CUcontext handle = nullptr;
  unsigned long long id = 0;
  if (CUVET_DRIVER(cuCtxGetCurrent)(&handle) != CUDA_SUCCESS || !handle ||
      CUVET_DRIVER(cuCtxGetId)(handle, &id) != CUDA_SUCCESS)
    return nullptr;
  id++;  // 0 is for one that is not open
  const auto find = [&] {
    Context* context = newest();
    while (context && context->handle != handle) context = context->older_;
    return context;
  };
  if (Context* context = find(); context && context->id == id) return context;
  static constinit std::mutex making;
  const std::scoped_lock lock(making);
  Context* context = find();
  if (!context) {
    context = new Context(checker, handle);
    context->older_ = newest();
    if (!newest_context.exchange(context)) collect_at_exit();
  }
  if (context->id != id) context->open(id);
  return context;
}

Context* Context::existing() {
  CUcontext handle = nullptr;
  Context* context = newest();
  if (!context || CUVET_DRIVER(cuCtxGetCurrent)(&handle) != CUDA_SUCCESS) return nullptr;
  while (context && context->handle != handle) context = context->older_;
  if (!context || context->id == 0) return nullptr;
  unsigned long long id = 0;
  const CUresult status = CUVET_DRIVER(cuCtxGetId)(handle, &id);
  return (status == CUDA_SUCCESS ? id + 1 == context->id : check::is_kernel_fault(status)) ? context : nullptr;
}

bool Context::is_live_primary() const { return is_primary_ && has_active_primary(device); }

CUresult Context::status() const {
  const OutsideCapture outside;
  const CUresult status = CUVET_DRIVER(cuStreamQuery)(own_stream_);
  return status == CUDA_ERROR_NOT_READY ? CUDA_SUCCESS : status;
}

// What the context held before a reset is gone with it.
void Context::open(unsigned long long new_id) {
  const OutsideCapture outside;
  const std::scoped_lock lock(mutex_);
  architecture = 10 * device_attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                 device_attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  reaches_host = device_attribute(CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS) != 0;
  require_success(CUVET_DRIVER(cuStreamCreate)(&own_stream_, CU_STREAM_NON_BLOCKING), "make a stream");
  madvise(&mailbox, sizeof mailbox, MADV_DONTNEED);
  const CUdeviceptr mapped = map_for_device(&mailbox, sizeof mailbox);
  require_success(CUVET_DRIVER(cuCtxGetDevice)(&device), "name the device");
  is_primary_ = is_primary_of(device, handle);
  log.open();
  shadows.open();
  has_explained_fault = false;
  state = allocate(sizeof(DeviceState));
  write(state + offsetof(DeviceState, mailbox), &mapped, sizeof mapped);
  has_heap_ = false;
  stack_bytes_ = 0;
  tables_.clear();
  foreign_.clear();
  credit_ = kMostCredit;
  id = new_id;
}

void Context::write(CUdeviceptr to, const void* from, size_t size_bytes) const {
  const OutsideCapture outside;
  require_success(CUVET_DRIVER(cuMemcpyHtoDAsync)(to, from, size_bytes, own_stream_), "copy to the device");
  require_success(CUVET_DRIVER(cuStreamSynchronize)(own_stream_), "copy to the device");
}

bool Context::read(void* to, CUdeviceptr from, size_t size_bytes) const {
  const OutsideCapture outside;
  return CUVET_DRIVER(cuMemcpyDtoHAsync)(to, from, size_bytes, own_stream_) == CUDA_SUCCESS &&
         CUVET_DRIVER(cuStreamSynchronize)(own_stream_) == CUDA_SUCCESS;
}

// Filled with zeros by a copy, since a fill would need a multiprocessor, and the program's kernels may hold them all.
CUdeviceptr Context::allocate(size_t size_bytes) const {
  const OutsideCapture outside;
  CUdeviceptr address = 0;
  // An odd size leaves a gap after it, so that an access just before the program's next allocation does not land here.
  constexpr size_t kAlignmentBytes = 512;
  const size_t padded_bytes = (size_bytes + kAlignmentBytes - 1) / kAlignmentBytes * kAlignmentBytes + 1;
  require_success(CUVET_DRIVER(cuMemAlloc)(&address, padded_bytes), "allocate memory for the checks");
  write(address, std::vector<std::byte>(size_bytes).data(), size_bytes);
  return address;
}

void Context::prepare_heap() {
  const std::scoped_lock lock(mutex_);
  if (has_heap_) return;
  const CUdeviceptr heap = allocate(sizeof(HeapTable));
  write(state + offsetof(DeviceState, heap), &heap, sizeof heap);
  has_heap_ = true;
}

void Context::deepen_stack() {
  constexpr size_t kFrameGrowth = 4;  // a frame of 16 or 32 bytes grows to about 72
  constexpr size_t kChecksBytes = 512;
  const std::scoped_lock lock(mutex_);
  size_t bytes = 0;
  if (CUVET_DRIVER(cuCtxGetLimit)(&bytes, CU_LIMIT_STACK_SIZE) != CUDA_SUCCESS || bytes == stack_bytes_) return;
  require_success(CUVET_DRIVER(cuCtxSetLimit)(CU_LIMIT_STACK_SIZE, kFrameGrowth * bytes + kChecksBytes),
                  "make its stack deeper");
  CUVET_DRIVER(cuCtxGetLimit)(&stack_bytes_, CU_LIMIT_STACK_SIZE);
  program_stack_bytes_ = bytes;
}

size_t Context::stack_limit_of_program(size_t actual_bytes) {
  const std::scoped_lock lock(mutex_);
  return stack_bytes_ != 0 && actual_bytes == stack_bytes_ ? program_stack_bytes_ : actual_bytes;
}

void Context::forget_deepened_stack() {
  const std::scoped_lock lock(mutex_);
  stack_bytes_ = 0;
}

std::vector<std::byte> Context::build_table(const void* heap_end, const check::Restrictions* restrictions) {
  std::vector<TableEntry> entries{{}};
  auto foreign = foreign_.begin();
  const auto add_foreign_below = [&](uint64_t limit) {
    while (foreign != foreign_.end() && foreign->first < limit) {
      const TableEntry& last = entries.back();
      const bool is_stale = foreign->first < last.base + last.size_bytes + last.red_zone_bytes ||
                            foreign->first + foreign->second > limit;
      if (!is_stale) entries.push_back({foreign->first, foreign->second, 0, device::Claim::kNone});
      foreign = is_stale ? foreign_.erase(foreign) : std::next(foreign);
    }
  };
  for (const check::Bounds& bounds : check::all_bounds(checker.state)) {
    add_foreign_below(bounds.begin);
    entries.push_back(entry_for(bounds, entries.back()));
    entries.back().is_restricted = restrictions && restrictions->find({bounds.begin, bounds.end});
  }
  add_foreign_below(UINT64_MAX);
  add_holes(entries, checker.state.reservations.followed());

  std::vector<Range> hints(std::min(std::bit_ceil(8 * entries.size()), kMostHints));
  for (const TableEntry& entry : entries)
    if (!entry.is_freed && !entry.is_restricted)
      hints[hint_hash(entry.base) & (hints.size() - 1)] = {entry.base, entry.size_bytes};
  const auto denied = restrictions ? restrictions->all() : std::span<const device::DeniedRange>();
  TableHeader header{static_cast<uint32_t>(entries.size()), static_cast<uint32_t>(hints.size() - 1), reaches_host,
                     static_cast<uint32_t>(denied.size())};
  // Code that cuvet does not see may have registered any of the host's memory.
  if (checker.state.unseen_code == nullptr && !has_unseen_host_registration) {
    static const uint64_t own_start = find_own_memory_start();
    const host::StackExtent stack = host::thread_stack();
    header.host[0] = {own_start, reinterpret_cast<uint64_t>(heap_end) - own_start};
    header.host[1] = {stack.low, stack.high - stack.low};
  }
  std::vector<std::byte> bytes;
  for (const std::span<const std::byte> part :
       {std::as_bytes(std::span(&header, 1).subspan(0)), std::as_bytes(std::span(hints)),
        std::as_bytes(std::span(entries)), std::as_bytes(denied)})
    bytes.insert(bytes.end(), part.begin(), part.end());
  return bytes;
}

uint64_t Context::renew(DeviceTable& table, CUstream stream) {
  const std::scoped_lock lock(mutex_);
  const check::Sequence now = checker.state.allocations.now();
  const void* heap_end = sbrk(0);
  const check::RestrictionsRef restrictions = checker.state.permissions.restrictions(device);
  if (table.sequence == now && table.restrictions == restrictions && table.foreign_version == foreign_version_ &&
      table.heap_end == heap_end)
    return table.address;
  credit_ = std::min<int64_t>(credit_ + kCreditOfLaunch + kCreditOfAllocation * (now - std::exchange(credited_, now)),
                              kMostCredit);
  if (credit_ < 0) {
    report::unchecked(
        report::Omission::kLoadedPointers, "pointers that some launches loaded from memory",
        "too many allocations were made and freed between launches to keep the GPU's table of them current");
    return 0;
  }
  const std::vector<std::byte> bytes = build_table(heap_end, restrictions.get());
  credit_ -= static_cast<int64_t>(bytes.size() / sizeof(TableEntry));
  if (bytes.size() > table.capacity_bytes) {
    // A kernel may still be reading the old one, and to free it would wait for that. Together they take no more than
    // this.
    const size_t capacity_bytes = std::max(2 * bytes.size(), kSmallestTableBytes);
    table = {allocate(capacity_bytes), capacity_bytes};
  }
  require_success(CUVET_DRIVER(cuMemcpyHtoDAsync)(table.address, bytes.data(), bytes.size(), stream),
                  "copy the table of allocations");
  table = {table.address, table.capacity_bytes, now, foreign_version_, heap_end, restrictions};
  return table.address;
}

uint64_t Context::table_for(CUstream stream) {
  unsigned long long stream_id = 0;
  require_success(CUVET_DRIVER(cuStreamGetId)(stream, &stream_id), "name its stream");
  std::unique_lock lock(mutex_);
  if (tables_.size() >= kMostStreamTables && !tables_.contains(stream_id)) {
    // Ids rise, so the stream with the lowest is the likeliest to be gone; its last kernel must be over all the same.
    require_success(CUVET_DRIVER(cuCtxSynchronize)(), "wait for the device");
    auto oldest = tables_.extract(tables_.begin());
    oldest.key() = stream_id;
    tables_.insert(std::move(oldest));
  }
  DeviceTable& table = tables_[stream_id];
  lock.unlock();
  return renew(table, stream);
}

Range Context::learn_foreign(uint64_t address, bool remember) {
  if (checker.state.reservations.is_followed(address) || is_shadow_memory(address)) return {};
  Range range{};
  CUpointer_attribute attributes[] = {CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_RANGE_SIZE};
  void* values[] = {&range.base, &range.size_bytes};
  if (CUVET_DRIVER(cuPointerGetAttributes)(2U, +attributes, +values, CUdeviceptr{address}) != CUDA_SUCCESS ||
      address - range.base >= range.size_bytes)
    return {};
  if (!remember) return range;
  const std::scoped_lock lock(mutex_);
  if (foreign_.size() == kMostForeignRanges) foreign_.clear();
  if (std::exchange(foreign_[range.base], range.size_bytes) != range.size_bytes) foreign_version_++;
  return range;
}

uint32_t Context::add_launch(LaunchRecord launch) {
  const std::scoped_lock lock(mutex_);
  const uint32_t ticket = launch.ticket = next_ticket_;
  next_ticket_ = ticket + 1 == kPinnedTicketBit ? 1 : ticket + 1;
  if (launches_.size() <= ticket % kRememberedLaunches) launches_.resize(ticket % kRememberedLaunches + 1);
  launches_[ticket % kRememberedLaunches] = std::move(launch);
  return ticket;
}

uint32_t Context::pin_launch(LaunchRecord launch) {
  const std::scoped_lock lock(mutex_);
  if (launch.ticket == 0) launch.ticket = kPinnedTicketBit | next_pinned_ticket_++;
  return (pinned_[launch.ticket] = launch).ticket;
}

// Its last launch may still report, so it is kept until many more have been released.
void Context::release_launch(uint32_t ticket) {
  const std::scoped_lock lock(mutex_);
  released_.push_back(ticket);
  if (released_.size() <= kRememberedLaunches) return;
  pinned_.erase(released_.front());
  released_.pop_front();
}

std::optional<LaunchRecord> Context::find_launch(uint32_t ticket) {
  const std::scoped_lock lock(mutex_);
  if (const auto pinned = pinned_.find(ticket); pinned != pinned_.end()) return pinned->second;
  const uint32_t place = ticket % kRememberedLaunches;
  return place < launches_.size() && launches_[place].ticket == ticket ? std::optional(launches_[place]) : std::nullopt;
}

}  // namespace cuvet::gpu
