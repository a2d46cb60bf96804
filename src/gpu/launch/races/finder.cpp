#include "gpu/launch/races/finder.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <stdexcept>

#include "base/own_stack.h"
#include "check/explain/kernel_wording.h"
#include "gpu/launch/instrumented.h"
#include "gpu/launch/races/needs.h"
#include "report/unchecked.h"

namespace cuvet::gpu::races {
namespace {

constexpr size_t kMostForms = 6;
constexpr uint64_t kMostBlocks = uint64_t{1} << 29;

uint64_t rounded_up(uint64_t value, uint64_t grain) { return (value + grain - 1) / grain * grain; }

uint64_t limit_of_device(CUdevice_attribute attribute) {
  CUdevice device = 0;
  int value = 0;
  CUVET_DRIVER(cuCtxGetDevice)(&device);
  CUVET_DRIVER(cuDeviceGetAttribute)(&value, attribute, device);
  return value;
}

// An arena is cleared when its times are used up, which should take many launches.
uint32_t interval_bits_for(const Survey& survey, uint64_t blocks) {
  constexpr int kFewest = 2, kEnough = 10, kMost = 16, kTimeBits = 31, kUsualTimeBits = 27;
  if (!survey.synchronization.has_barriers) return kFewest;
  const int block_bits = static_cast<int>(std::bit_width(blocks - 1));
  return std::min(std::clamp(kUsualTimeBits - block_bits, kEnough, kMost), kTimeBits - block_bits);
}

// The cells take no more than twice the bytes that they stand for, unless those are few. Memory that the kernel reaches
// through loaded pointers is not known, so that is guessed from its threads.
uint64_t pages_for(Context& context, const Needs& needs, unsigned shift, uint64_t threads) {
  constexpr uint64_t kFewBytes = 256 << 20, kMostGuessedBytes = 1 << 30, kBytesOfThread = 64 << 10, kWordShift = 2;
  uint64_t bytes = 0, objects = needs.ranges.size();
  for (const Range& range : needs.ranges) bytes += range.size_bytes;
  if (needs.writes_anywhere) {
    uint64_t live_bytes = 0;
    for (const check::AllocationRef& allocation : context.checker.state.allocations.live_allocations()) {
      live_bytes += allocation->size_bytes;
      objects += objects < threads;
    }
    bytes = std::max(bytes, std::min({live_bytes, kMostGuessedBytes, threads * kBytesOfThread}));
    objects = std::min(objects, kFewBytes / sizeof(uint64_t) >> kPageShift);
  }
  const uint64_t cells = std::min(bytes >> shift, std::max(bytes >> kWordShift, kFewBytes / sizeof(uint64_t)));
  return (cells >> kPageShift) + 2 * objects + 1;
}

void describe_global_memory(const Needs& needs, LaunchData& data) {
  const std::vector<Range> everything{{0, UINT64_MAX}};
  for (const Range& range : needs.writes_anywhere ? everything : needs.ranges) {
    if (data.range_count < LaunchData::kMostRanges) {
      data.ranges[data.range_count++] = range;
      continue;
    }
    Range& last = data.ranges[data.range_count - 1];
    last.size_bytes = std::max(last.size_bytes, range.base + range.size_bytes - last.base);
  }
}

// The first access that is taken for ordered after some other, only because a flag might order it.
uint32_t first_site_behind_flag(const Survey& survey, const Needs& needs) {
  uint32_t site = ptx::kNone;
  bool has_release = false;
  for (size_t i = survey.candidates.size(); i-- > 0;) {
    const Recorder& recorder = survey.candidates[i].recorder;
    if (!survey.candidates[i].is_access() || (!needs.in_shared[i] && !needs.in_global[i])) continue;
    has_release |= (recorder.traits & Recorder::kPrecedesRelease) != 0;
    if (recorder.traits & (needs.in_global[i] ? Recorder::kFollowsWait : Recorder::kFollowsWaitInInterval))
      site = recorder.site;
  }
  return has_release ? site : ptx::kNone;
}

bool records_all_of(const Request& request, const Request& part) {
  for (size_t i = 0; i < part.recorded.size(); i++)
    if (part.recorded[i] && !request.recorded[i]) return false;
  return true;
}

}  // namespace

bool Recording::bind(Context& context, ShadowMemory::Use* shadows, std::byte* bounds) const {
  LaunchData bound = data;
  if (shadows && pages != 0) bound.global = context.race_arenas.take_pages(*shadows, pages, times());
  if (shadows && block_slots != 0)
    bound.shared = context.race_arenas.take_blocks(*shadows, block_slots, bytes_of_block, times());
  if (bound.global.address == 0) bound.range_count = 0;
  std::byte* const place = bounds + form->code.race_data_offset;
  const bool differs = std::memcmp(place, &bound, sizeof bound) != 0;
  std::memcpy(place, &bound, sizeof bound);
  if (shadows && ((pages != 0 && bound.global.address == 0) || (block_slots != 0 && bound.shared.address == 0)))
    list_lack_of_memory(*form->kernel);
  return differs;
}

void Recording::list_gaps(const analysis::Kernel& kernel) const {
  for (const auto& [why, site] : gaps) list_race_gap(kernel, why, site);
}

void list_race_gap(const analysis::Kernel& kernel, std::string_view why, uint32_t site) {
  report::unchecked(report::Omission::kGpuRaces, fmt::format("some races in kernel {}", check::kernel_words(kernel)),
                    fmt::format("{}; --device cpu checks them", why),
                    [&] { return check::device_location(kernel, site); });
}

void list_lack_of_memory(const analysis::Kernel& kernel) {
  report::unchecked(report::Omission::kRaceShadow, fmt::format("races in kernel {}", check::kernel_words(kernel)),
                    "their shadow does not fit in the GPU's memory; run a smaller problem");
}

Finder::Finder(const LoadedKernel& plain, Original& original, Loader load)
    : shared_survey_(std::make_shared<Survey>(plain.kernel)),
      load_(std::move(load)),
      original_(plain.original),
      multiprocessors_(limit_of_device(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)),
      shared_of_block_(limit_of_device(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)),
      shared_of_multiprocessor_(limit_of_device(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR)) {
  int static_bytes = 0;
  CUVET_DRIVER(cuFuncGetAttribute)(&static_bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, original_);
  static_shared_bytes_ = static_bytes;
  for (const analysis::RootUse& use : survey_.plan.roots) {
    if (use.root.kind != analysis::Root::Kind::kModuleVariable) continue;
    const ptx::Variable& variable = plain.kernel->module->variables[use.root.index];
    if (const uint64_t address = original.address_of(variable)) variables_[use.root] = {address, variable.size_bytes};
  }
}

std::shared_ptr<const Recording> Finder::recording_for(Context& context, const device::LaunchShape& shape,
                                                       std::span<const std::byte> parameters, bool must_be_resident) {
  const std::scoped_lock lock(mutex_);
  const check::Sequence sequence = context.checker.state.allocations.now();
  if (recent_.sequence != sequence || recent_.must_be_resident != must_be_resident ||
      recent_.shape.grid != shape.grid || recent_.shape.block != shape.block ||
      recent_.shape.dynamic_shared_bytes != shape.dynamic_shared_bytes ||
      !std::ranges::equal(recent_.parameters, parameters))
    recent_ = {shape,
               {parameters.begin(), parameters.end()},
               sequence,
               must_be_resident,
               std::make_shared<Recording>(plan_launch(context, shape, parameters, must_be_resident))};
  return recent_.recording;
}

Recording Finder::plan_launch(Context& context, const device::LaunchShape& shape, std::span<const std::byte> parameters,
                              bool must_be_resident) {
  Recording recording{.blocks = shape.grid.count()};
  const uint64_t threads = recording.blocks * shape.block.count();
  if (threads == 0) return recording;
  if (threads > 1) recording.gaps.assign(survey_.gaps.begin(), survey_.gaps.end());
  const Needs needs = find_needs(context, survey_, variables_, shape, parameters,
                                 static_shared_bytes_ + shape.dynamic_shared_bytes != 0);
  Request request{needs.in_global};
  for (size_t i = 0; i < request.recorded.size(); i++)
    if (needs.in_shared[i]) request.recorded[i] = true;
  if (std::ranges::count(request.recorded, true) == 0) return recording;
  // A form that is loaded now could be given the very address, and the use after free would go unseen.
  if (needs.is_given_released_memory) {
    recording.gaps.emplace_back("it is given memory that has been freed", ptx::kNone);
    return recording;
  }
  if (recording.blocks > kMostBlocks) {
    recording.gaps.emplace_back("its grid has too many blocks", ptx::kNone);
    return recording;
  }
  recording.data.interval_bits = interval_bits_for(survey_, recording.blocks);
  if (std::ranges::count(needs.in_shared, true) != 0) place_shared_cells(shape, must_be_resident, request, recording);
  if (std::ranges::count(request.recorded, true) == 0) return {.gaps = recording.gaps};

  const Form& form = form_for(request);
  if (!form.loaded) return {.gaps = {{form.failure, ptx::kNone}}};
  recording.form = form.loaded;
  if (request.on_chip_bytes != 0) {
    recording.data.shared_bytes = request.on_chip_bytes;
    recording.block_slots = 0;
  }
  recording.bytes_of_block =
      ((recording.data.shared_bytes >> shared_shift_of(survey_, request)) + kMeetingCells) * sizeof(uint64_t);
  if (std::ranges::count(needs.in_global, true) != 0) {
    unsigned shift = UINT_MAX;
    for (size_t i = 0; i < request.recorded.size(); i++)
      if (request.recorded[i] && survey_.candidates[i].in_global)
        shift = std::min<unsigned>(shift, survey_.candidates[i].recorder.size_shift);
    recording.pages = pages_for(context, needs, shift, threads);
    describe_global_memory(needs, recording.data);
  }
  if (const uint32_t site = first_site_behind_flag(survey_, needs); site != ptx::kNone)
    recording.gaps.emplace_back("its fences, flags, locks or named barriers may order them", site);
  return recording;
}

// On the chip they are many times faster, but leave room for fewer blocks. Blocks that wait for each other may count on
// as many being resident as would be.
void Finder::place_shared_cells(const device::LaunchShape& shape, bool must_be_resident, Request& request,
                                Recording& recording) const {
  constexpr uint64_t kSlotsOfResidentBlock = 4, kSizesInOctave = 8;
  const uint64_t used_bytes = static_shared_bytes_ + shape.dynamic_shared_bytes, blocks = recording.blocks;
  int resident = 0;
  CUVET_DRIVER(cuOccupancyMaxActiveBlocksPerMultiprocessor)(&resident, original_, static_cast<int>(shape.block.count()),
                                                            size_t{shape.dynamic_shared_bytes});
  const uint64_t all_resident = std::max(resident, 1) * multiprocessors_;

  bool has_accesses = false;
  for (size_t i = 0; i < request.recorded.size(); i++) {
    const Candidate& candidate = survey_.candidates[i];
    has_accesses |= request.recorded[i] && candidate.in_shared;
    if (request.recorded[i] && candidate.recorder.role == Role::kAsyncCopy)
      request.copying_threads = shape.block.count();
  }
  // Sizes that are close share a form.
  const uint64_t grain = shape.dynamic_shared_bytes == 0 ? 0 : std::bit_floor(used_bytes) / kSizesInOctave;
  request.on_chip_bytes = recording.data.shared_bytes =
      (has_accesses ? rounded_up(used_bytes, std::max<uint64_t>(grain, kCellAlignmentBytes)) : 0) + kCellAlignmentBytes;
  const uint64_t all_bytes = rounded_up(used_bytes + added_shared_bytes(survey_, request), 2 * kCellAlignmentBytes);
  const uint64_t fitting = shared_of_multiprocessor_ / (all_bytes + kReservedSharedBytes);
  // Any atomic counts as a poll, so a kernel with no other sign of waiting need only keep its whole grid resident.
  const analysis::Summary& summary = survey_.kernel->summary;
  const bool keeps_grid = must_be_resident || (summary.may_poll() && blocks <= all_resident);
  const bool keeps_occupancy = summary.polls_with_loads || (summary.may_poll() && summary.may_hand_over());
  if (all_bytes <= shared_of_block_ && (!keeps_grid || blocks <= fitting * multiprocessors_) &&
      (!keeps_occupancy || fitting >= std::min<uint64_t>(std::max(resident, 1), blocks)))
    return;

  request.on_chip_bytes = request.copying_threads = 0;
  recording.block_slots = std::min(blocks, kSlotsOfResidentBlock * all_resident);
  bool has_copies = false, has_meetings = false;
  for (size_t i = 0; i < request.recorded.size(); i++) {
    if (request.recorded[i] && !survey_.candidates[i].is_access() && !std::exchange(has_meetings, true))
      recording.gaps.emplace_back("its shared memory leaves no room to compare where the lanes of a warp wait",
                                  survey_.candidates[i].recorder.site);
    if (!request.recorded[i] || !survey_.candidates[i].is_copy()) continue;
    if (!std::exchange(has_copies, true))
      recording.gaps.emplace_back("its shared memory leaves no room to follow its asynchronous copies",
                                  survey_.candidates[i].recorder.site);
    request.recorded[i] = false;
  }
}

// A kernel that has had many forms gets one that records all that they do, unless its cells would then not fit.
const Finder::Form& Finder::form_for(Request& request) {
  if (const auto known = std::ranges::find(forms_, request, &Form::request); known != forms_.end()) return *known;
  if (forms_.size() >= kMostForms) {
    Request joined = request;
    for (const Form& form : forms_) {
      Request alike = request;
      alike.recorded = form.request.recorded;
      if (alike != form.request || shared_shift_of(survey_, alike) < shared_shift_of(survey_, request)) continue;
      if (form.loaded && records_all_of(form.request, request)) {
        request = form.request;
        return form;
      }
      for (size_t i = 0; i < joined.recorded.size(); i++)
        if (form.request.recorded[i]) joined.recorded[i] = true;
    }
    request = joined;
    if (const auto known = std::ranges::find(forms_, request, &Form::request); known != forms_.end()) return *known;
  }
  Form& form = forms_.emplace_back(Form{request});
  try {
    form.loaded = base::on_own_stack([&] { return load_(shared_survey_, request); });
  } catch (const std::runtime_error& reason) {
    form.failure = reason.what();
  }
  return form;
}

}  // namespace cuvet::gpu::races
