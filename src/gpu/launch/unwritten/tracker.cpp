#include "gpu/launch/unwritten/tracker.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "check/state/bounds.h"
#include "gpu/launch/instrumented.h"
#include "gpu/rewrite/unwritten/abi.h"
#include "report/exemptions.h"
#include "report/unchecked.h"

namespace cuvet::gpu::unwritten {
namespace {

using check::AllocationRef;
using check::Span;

// Each costs a fill of the shadow.
constexpr size_t kMostSpans = 4096;
constexpr size_t kMostStoredOrigins = 16;

constinit std::atomic<Tracker*> the_tracker = nullptr;

uint64_t root_of(const Launch& launch, const analysis::PointerParameter& parameter) {
  uint64_t root = 0;
  std::memcpy(&root, launch.parameters.data() + parameter.offset, sizeof root);
  return root;
}

bool is_ordinary(const check::Bounds& bounds) {
  return bounds.allocation && bounds.allocation->live() && !bounds.allocation->has_parts;
}

}  // namespace

Tracker& Tracker::of(check::State& state) {
  static Tracker& tracker = *[&] {
    auto* const made = new Tracker(state);
    state.initialization.keep_bits_on_device(*made);
    the_tracker = made;
    return made;
  }();
  return tracker;
}

Tracker* Tracker::existing() { return the_tracker.load(std::memory_order_acquire); }

std::shared_ptr<Followed> Tracker::find(const check::Allocation& allocation) const {
  const auto found = followed_.find(allocation.allocated);
  return found == followed_.end() ? nullptr : found->second;
}

void Tracker::drop(Followed& followed) {
  if (!std::exchange(followed.shadow, nullptr)) return;
  followed.waiting = {};
  followed_.erase(check::Sequence{followed.allocation->allocated});
  follows_any_ = !followed_.empty();
}

void Tracker::give_up(const check::Allocation& allocation) {
  report::unchecked(
      report::Omission::kInitializationShadow, "uninitialized reads in some allocations",
      "the device had no memory to spare for their shadows, or several streams or contexts needed one at once");
  state_.initialization.assume_written(allocation);
}

void Tracker::write(const check::Allocation& allocation, Span span) {
  if (!follows_any_) return;
  const std::scoped_lock lock(mutex_);
  const std::shared_ptr<Followed> followed = find(allocation);
  span.end = std::min(span.end, allocation.size_bytes);
  if (!followed || span.empty()) return;
  followed->last_call_write = ++now_;
  std::vector<Span>& waiting = followed->waiting;
  if (!waiting.empty() && span.begin <= waiting.back().end && waiting.back().begin <= span.end)
    waiting.back() = {std::min(span.begin, waiting.back().begin), std::max(span.end, waiting.back().end)};
  else
    waiting.push_back(span);
  if (waiting.size() > kMostSpans) report::count(report::Exemption::kWrittenRangeLimit);
  if (waiting.size() > kMostSpans || waiting.back().size() == allocation.size_bytes) drop(*followed);
}

void Tracker::write_all() {
  if (!follows_any_) return;
  const std::scoped_lock lock(mutex_);
  for (const auto& [allocated, followed] : std::exchange(followed_, {})) {
    followed->last_call_write = ++now_;
    followed->shadow = nullptr;
  }
  follows_any_ = false;
}

void Tracker::distrust() {
  const std::scoped_lock lock(mutex_);
  distrusted_until_ = ++now_;
  state_.initialization.assume_all_written();
}

bool Tracker::depends_on_kernels(const check::Allocation& allocation) {
  if (!follows_any_) return false;
  const std::scoped_lock lock(mutex_);
  const std::shared_ptr<Followed> followed = find(allocation);
  return followed && followed->last_kernel_write != 0;
}

// A kernel that reads unwritten bytes may store them in an allocation that is written whole, which then needs a shadow
// too.
std::shared_ptr<Followed> Tracker::follow(Context& context, ShadowMemory::Use& use, const AllocationRef& allocation,
                                          bool even_if_written) {
  if (std::shared_ptr<Followed> known = find(*allocation)) return known;
  const std::optional<std::vector<Span>> gaps = state_.initialization.unwritten_spans(*allocation);
  if (!gaps || (gaps->empty() && !even_if_written)) return nullptr;
  if (gaps->size() > kMostSpans) {
    report::count(report::Exemption::kWrittenRangeLimit);
    return nullptr;
  }
  auto followed = std::make_shared<Followed>(Followed{.allocation = allocation, .context = &context});
  followed->shadow = use.make(followed->shadow_bytes(), gaps->empty() ? 0 : kUnwrittenWord);
  if (!followed->shadow || (!gaps->empty() && !fill_around(use, *followed, *gaps))) {
    give_up(*allocation);
    return nullptr;
  }
  followed->has_stale_taints = state_.initialization.refuses_taints(*allocation);
  followed->first_prefix_bytes = gaps->empty() ? allocation->size_bytes : gaps->front().begin;
  if (!gaps->empty()) followed->last_known_unwritten = ++now_;
  followed_[allocation->allocated] = followed;
  follows_any_ = true;
  shadows_made_++;
  return followed;
}

// A word that a call has written a part of counts as written. Returns 0 if the shadow has had to be given up.
CUdeviceptr Tracker::bring_up_to_date(ShadowMemory::Use& use, Followed& followed) {
  bool is_filled = true;
  for (const Span span : std::exchange(followed.waiting, {})) {
    const Span words = followed.words_of(span);
    is_filled = is_filled && use.fill(*followed.shadow, words.begin, words.size(), 0);
    followed.changes++;
    followed.has_stale_taints |= followed.last_kernel_write != 0 && !use.is_alone_with(*followed.shadow);
  }
  const CUdeviceptr address = is_filled ? use.address_of(*followed.shadow) : 0;
  if (address == 0) give_up(*followed.allocation);
  return address;
}

// Returns whether it has any.
bool Tracker::record_unseen_writes(const Launch& launch) {
  const LoadedKernel& loaded = *launch.record.instrumented;
  const Checks& checks = loaded.code.unwritten;
  if (checks.data_offset == ptx::kNone) {
    check::record_launch(state_, *loaded.kernel, launch.parameters);
    return true;
  }
  bool has_any = false;
  for (size_t i = 0; i < loaded.kernel->pointer_parameters.size(); i++) {
    const analysis::PointerParameter& parameter = loaded.kernel->pointer_parameters[i];
    const uint64_t root = root_of(launch, parameter);
    if (!parameter.written || root == 0 || (!checks.writes_unseen[i] && is_ordinary(check::bounds_for(state_, root))))
      continue;
    check::WrittenAllocations written(std::in_place);
    if (!check::add_written_through(state_, root, *written)) written.reset();
    state_.initialization.assume_written(written);
    has_any = true;
  }
  return has_any;
}

// Returns whether the kernel may read bytes that are known to be unwritten.
bool Tracker::follow_arguments(Context& context, ShadowMemory::Use& use, const Launch& launch) {
  const LaunchRecord& record = launch.record;
  const analysis::Kernel& kernel = *record.instrumented->kernel;
  const std::vector<analysis::PointerParameter>& pointers = kernel.pointer_parameters;
  absl::InlinedVector<check::Bounds, 8> bounds;
  bool reads_unwritten = false;
  for (const analysis::PointerParameter& parameter : pointers) {
    const check::Bounds& own = bounds.emplace_back(check::bounds_for(state_, root_of(launch, parameter)));
    if (!is_ordinary(own)) continue;
    if (parameter.read && own.allocation->memory == check::Memory::kManaged)
      report::count(report::Exemption::kGpuUnfollowedMemory);
    if (const std::shared_ptr<Followed> known = find(*own.allocation); known && known->context != &context)
      give_up(*own.allocation);
    const std::shared_ptr<Followed> followed = follow(context, use, own.allocation, false);
    reads_unwritten |= parameter.read && followed && followed->last_known_unwritten != 0;
  }
  for (size_t i = 0; reads_unwritten && i < pointers.size(); i++)
    if (pointers[i].written && is_ordinary(bounds[i])) follow(context, use, bounds[i].allocation, true);
  return reads_unwritten;
}

// Returns whether its accesses must be looked at.
bool Tracker::bind_one(ShadowMemory::Use& use, const Launch& launch, bool reads_unwritten) {
  LaunchRecord& record = launch.record;
  const std::vector<analysis::PointerParameter>& pointers = record.instrumented->kernel->pointer_parameters;
  Binding binding{++now_};
  LaunchData data{};
  std::byte* const place = launch.bounds + record.instrumented->code.unwritten.data_offset;
  for (size_t i = 0; i < pointers.size(); i++) {
    Root root{.size_bytes = UINT64_MAX};
    const check::Bounds own = check::bounds_for(state_, root_of(launch, pointers[i]));
    const std::shared_ptr<Followed> followed = is_ordinary(own) ? find(*own.allocation) : nullptr;
    if (is_ordinary(own)) root = {own.begin, own.end - own.begin};
    if (const CUdeviceptr address = followed ? bring_up_to_date(use, *followed) : 0) {
      root.shadowed_bytes = root.size_bytes;
      root.shadow = followed->shadow_of_zero(address);
      binding.stream = use.stream_id();
      binding.arguments.push_back(
          {followed, followed->last_kernel_write != 0 && !use.is_alone_with(*followed->shadow)});
      if (const uint64_t before = followed->launches++; before > 1 && std::has_single_bit(before))
        scan(use, address, question_about(followed, {0, root.size_bytes}));
      if (pointers[i].written) {
        followed->changes++;
        followed->last_kernel_write = binding.time;
        followed->writers_stream = binding.stream;
        followed->last_known_unwritten = reads_unwritten ? binding.time : 0;
        if (!pointers[i].read)
          followed->filler = check::ShortLaunch{record.instrumented->kernel, record.shape, record.stack};
      }
    }
    // Its stores must be watched if they can lead to another allocation's shadow.
    const uint64_t given = root_of(launch, pointers[i]);
    data.has_roots |=
        root.shadowed_bytes != 0 ||
        (pointers[i].written && is_ordinary(own) &&
         (own.holds_root(given) ? given == own.begin && own.before && find(*own.before) : !followed_.empty()));
    std::memcpy(place + sizeof data + i * sizeof root, &root, sizeof root);
  }
  std::memcpy(place, &data, sizeof data);
  record.binding = binding.arguments.empty() ? nullptr : std::make_shared<const Binding>(std::move(binding));
  return data.has_roots != 0;
}

// An allocation must have a shadow for every kernel that writes it, or for none.
std::optional<uint64_t> Tracker::bind(Context& context, ShadowMemory::Use& use, std::span<const Launch> launches) {
  const std::scoped_lock lock(mutex_);
  last_bound_ = ++now_;
  const auto has_data = [](const Launch& launch) {
    return launch.record.instrumented->code.unwritten.data_offset != ptx::kNone;
  };
  bool has_unseen_writes = false;
  for (const Launch& launch : launches) has_unseen_writes |= record_unseen_writes(launch);
  absl::InlinedVector<bool, 8> reads_unwritten;
  for (const Launch& launch : launches)
    reads_unwritten.push_back(has_data(launch) && follow_arguments(context, use, launch));
  if (has_unseen_writes && !followed_.empty())
    for (const Launch& launch : launches) record_unseen_writes(launch);
  bool has_roots = false;
  for (size_t i = 0; i < launches.size(); i++) {
    if (!has_data(launches[i])) continue;
    has_roots |= bind_one(use, launches[i], reads_unwritten[i]);
    state_.initialization.write_ranges(
        check::written_allocations(state_, *launches[i].record.instrumented->kernel, launches[i].parameters));
  }
  return has_roots ? std::nullopt : std::optional(shadows_made());
}

const Binding::Argument* Tracker::argument_at(const LaunchRecord& launch, uint64_t address) {
  if (!launch.binding) return nullptr;
  const auto found = std::ranges::find_if(launch.binding->arguments, [&](const Binding::Argument& argument) {
    return argument.followed->allocation->holds(address);
  });
  return found == launch.binding->arguments.end() ? nullptr : &*found;
}

bool Tracker::may_have_been_written(const LaunchRecord& launch, const Binding::Argument& argument) {
  const std::scoped_lock lock(mutex_);
  const Followed& followed = *argument.followed;
  const Binding& binding = *launch.binding;
  return binding.time < distrusted_until_ || argument.overlaps_writer ||
         (followed.last_kernel_write > binding.time && followed.writers_stream != binding.stream) ||
         (followed.last_call_write > binding.time && launch.instrumented->kernel->summary.polls_with_loads);
}

std::optional<Followed::Stored> Tracker::stored_at(const Followed& followed, uint64_t address) {
  const std::scoped_lock lock(mutex_);
  const Followed::Stored* stored = followed.stored_at(address - followed.allocation->base);
  return stored ? std::optional(*stored) : std::nullopt;
}

void Tracker::add_stored(Followed& followed, const Followed::Stored& stored) {
  const std::scoped_lock lock(mutex_);
  followed.last_known_unwritten = ++now_;
  std::erase_if(followed.stored, [&](const Followed::Stored& known) { return known.offset == stored.offset; });
  if (followed.stored.size() == kMostStoredOrigins) followed.stored.pop_back();
  followed.stored.insert(followed.stored.begin(), stored);
}

}  // namespace cuvet::gpu::unwritten
