#include "intercept/libs/cusparse/index_cache.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <bit>
#include <mutex>
#include <tuple>
#include <utility>

#include "gpu/launch/index_scan.h"
#include "intercept/entry.h"
#include "intercept/launch/on_gpu.h"
#include "report/exemptions.h"

namespace cuvet::intercept {
namespace {

// To copy less than this costs no more than to launch a kernel.
constexpr size_t kLargeIndexBytes = 64 << 10;

struct CachedIndices {
  check::IndexArray array;
  std::optional<check::Revision> revision;
  std::shared_ptr<const IndexSummary> summary;
  uint32_t doubts = 0;  // the calls since which something may have written any memory
};

struct IndexCache {
  using Key = std::tuple<check::Sequence, check::Address, int64_t, int64_t>;

  std::mutex mutex;
  absl::flat_hash_map<Key, CachedIndices> entries;
};

// The first few and the last few are kept, since those show a buffer that was filled only in part.
void find_marked_runs(const check::LineMarks& marks, int64_t line_count, IndexSummary& summary) {
  constexpr size_t kMostRuns = 8;
  summary.has_all_runs = line_count <= check::kMostMarkedLines;
  for (size_t word = 0; word < marks.size(); ++word) {
    for (uint64_t bits = marks[word]; bits != 0;) {
      const int first = std::countr_zero(bits), length = std::countr_one(bits >> first);
      bits &= ~uint64_t{0} << (first + length);
      const check::Span run{word * 32 + first, word * 32 + first + length};
      if (!summary.runs.empty() && summary.runs.back().end == run.begin) {
        summary.runs.back().end = run.end;
        continue;
      }
      if (summary.runs.size() == kMostRuns) {
        summary.runs.erase(summary.runs.begin() + kMostRuns / 2);
        summary.has_all_runs = false;
      }
      summary.runs.push_back(run);
    }
  }
}

std::optional<check::LineMarks> mark_on_gpu(check::Checker& checker, const check::IndexArray& array,
                                            const check::Allocation& allocation, check::Stream stream) {
  if (!kernels_run_on_gpu() || array.size_bytes() < kLargeIndexBytes ||
      array.form == check::IndexArray::Form::kOpenOffsets)
    return std::nullopt;
  gpu::Context* context = current_gpu_context(checker, check::Api::kDriver);
  if (!context || allocation.memory == check::Memory::kRegistered || allocation.device != context->device)
    return std::nullopt;
  return gpu::mark_sound_indices(*context, array, static_cast<CUstream>(stream));
}

std::shared_ptr<const IndexSummary> read_summary(check::Checker& checker, const check::IndexArray& array,
                                                 const check::IndexUse& use, check::Stream stream) {
  const auto summary = std::make_shared<IndexSummary>();
  if (const std::optional<check::LineMarks> marks = mark_on_gpu(checker, array, *use.allocation, stream)) {
    find_marked_runs(*marks, array.line_count(), *summary);
    return summary;
  }
  std::optional<check::IndexContents> contents = check::read_indices(checker.back_end, array, stream);
  // Another stream may still be filling it. That is a mistake of order, which is reported as such.
  if (contents && contents->flaw && CUVET_BACKEND(cuCtxSynchronize)() == CUDA_SUCCESS)
    contents = check::read_indices(checker.back_end, array, stream);
  if (!contents) return nullptr;
  summary->last = contents->last;
  if (!contents->flaw) check::judge_first_offset(array, *contents, use);
  if (contents->flaw)
    summary->flawed = std::move(contents);
  else
    find_marked_runs(contents->marks, array.line_count(), *summary);
  return summary;
}

enum class Staleness : uint8_t { kNone, kPossible, kLikely };

Staleness staleness_of(const CachedIndices& cached, const std::optional<check::Revision>& now,
                       const check::Allocation& allocation) {
  if (!now || !cached.revision) return Staleness::kPossible;
  const check::Revision& then = *cached.revision;
  const bool fills_allocation = cached.array.size_bytes() > allocation.size_bytes / 2;
  if (now->by_calls != then.by_calls || (now->to_allocation != then.to_allocation && fills_allocation))
    return Staleness::kLikely;
  return now->to_allocation == then.to_allocation && now->anywhere == then.anywhere ? Staleness::kNone
                                                                                    : Staleness::kPossible;
}

// A large array that only may have changed is read ever more rarely.
bool is_due(CachedIndices& cached) {
  constexpr uint32_t kLongestPause = 256;
  ++cached.doubts;
  return cached.array.size_bytes() < kLargeIndexBytes || std::has_single_bit(cached.doubts) ||
         cached.doubts % kLongestPause == 0;
}

}  // namespace

std::shared_ptr<const IndexSummary> summarize_indices(check::Checker& checker, const check::IndexArray& array,
                                                      const check::IndexUse& use, check::Stream stream) {
  constexpr size_t kMostCachedArrays = 4096;
  static auto& cache = *new IndexCache;
  const check::Allocation& allocation = *use.allocation;
  const size_t offset = array.address - allocation.base;
  const std::optional<check::Revision> revision =
      checker.state.unseen_code
          ? std::nullopt
          : checker.state.initialization.revision_of(allocation, {offset, offset + array.size_bytes()});
  const IndexCache::Key key{allocation.allocated, array.address, array.count, array.high};
  uint32_t doubts = 0;
  bool is_wanted = true;
  {
    const std::scoped_lock lock(cache.mutex);
    if (const auto found = cache.entries.find(key); found != cache.entries.end() && found->second.array == array) {
      CachedIndices& cached = found->second;
      const Staleness staleness = staleness_of(cached, revision, allocation);
      if (staleness == Staleness::kNone) return cached.summary;
      if (staleness == Staleness::kPossible) {
        is_wanted = is_due(cached);
        doubts = cached.doubts;
      }
    }
  }
  if (!is_wanted || checker.back_end.is_capturing(stream)) {
    report::count(report::Exemption::kUnreadIndices);
    return nullptr;
  }
  std::shared_ptr<const IndexSummary> summary = read_summary(checker, array, use, stream);
  if (summary && !summary->flawed) check::judge_index_type(array, use);
  const std::scoped_lock lock(cache.mutex);
  if (cache.entries.size() >= kMostCachedArrays) cache.entries.clear();
  if (summary && !summary->flawed)
    cache.entries[key] = {array, revision, summary, doubts};
  else
    cache.entries.erase(key);
  return summary;
}

}  // namespace cuvet::intercept
