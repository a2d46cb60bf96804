// The part of the Tracker that finds out what kernels have left unwritten.
#include <algorithm>
#include <bit>
#include <iterator>
#include <utility>

#include "check/calls/rule_initialization.h"
#include "gpu/launch/collect.h"
#include "gpu/launch/context.h"
#include "gpu/launch/unwritten/tracker.h"
#include "gpu/rewrite/unwritten/abi.h"
#include "report/exemptions.h"

namespace cuvet::gpu::unwritten {
namespace {

using Result = Scanner::Result;

// To download less than this takes no longer than to launch a scan.
constexpr size_t kMostUnscannedBytes = 64 << 10;
// A loop may download the same padding again and again, so after these only every power of two is looked at.
constexpr uint64_t kAnswersWithoutLimit = 16;

bool may_look_again(uint64_t& count) {
  ++count;
  return count <= kAnswersWithoutLimit || std::has_single_bit(count);
}

check::Span span_of(const check::CallRead& read) {
  const check::Span hull = check::PlacedFootprint{*read.allocation, read.offset, read.footprint}.hull();
  return {std::min(hull.begin, read.allocation->size_bytes), std::min(hull.end, read.allocation->size_bytes)};
}

Result look_at(const Tracker::Question& question) {
  const Followed& followed = *question.followed;
  const std::vector<uint8_t> words = download(followed, *question.shadow, followed.words_of(question.span));
  if (words.empty()) return Result::kFailed;
  return std::ranges::any_of(words, [](uint8_t word) { return (word & kUnwrittenWord) != 0; }) ? Result::kUnwritten
                                                                                               : Result::kWritten;
}

}  // namespace

Tracker::Question Tracker::question_about(const std::shared_ptr<Followed>& followed, check::Span span) {
  return {.followed = followed,
          .shadow = followed->shadow,
          .context_id = followed->context->id,
          .span = span,
          .time = ++now_,
          .changes = followed->changes};
}

void Tracker::scan(ShadowMemory::Use& use, CUdeviceptr address, Question question) {
  question.scan =
      scanners_[question.context_id].start(use.stream(), address, question.followed->words_of(question.span));
  if (!question.scan) {
    if (question.read) report::count(report::Exemption::kAssumedWritten);
    return;
  }
  questions_.push_back(std::move(question));
  has_questions_ = true;
}

void Tracker::ask(check::CallRead read) {
  Context* const context = Context::existing();
  std::unique_lock lock(mutex_);
  const std::shared_ptr<Followed> followed = find(*read.allocation);
  if (!followed) return;
  if (followed->context != context) return report::count(report::Exemption::kAssumedWritten);
  const check::Span span = span_of(read);
  if (span.empty()) return;
  std::list<Question> ripe;
  {
    const OutsideCapture outside;
    ShadowMemory::Use use(context->shadows, static_cast<CUstream>(read.stream));
    const CUdeviceptr address = bring_up_to_date(use, *followed);
    if (address == 0) return;
    Question question = question_about(followed, span);
    question.read = std::move(read);
    if (followed->words_of(span).size() > kMostUnscannedBytes ||
        CUVET_DRIVER(cuStreamQuery)(use.stream()) != CUDA_SUCCESS)
      return scan(use, address, std::move(question));
    question.result = look_at(question);
    ripe.push_back(std::move(question));
  }
  lock.unlock();
  collect_violations();
  answer(std::move(ripe));
}

void Tracker::ask_after_graph(Context& context, ShadowMemory::Use& use) {
  if (!follows_any_) return;
  const std::scoped_lock lock(mutex_);
  for (const auto& [allocated, followed] : followed_) {
    if (followed->context != &context || followed->last_kernel_write < last_bound_) continue;
    for (check::CallRead& read : state_.initialization.repeated_reads(*followed->allocation)) {
      Question question = question_about(followed, span_of(read));
      question.read = std::move(read);
      if (const CUdeviceptr address = use.address_of(*followed->shadow)) scan(use, address, std::move(question));
    }
  }
}

std::list<Tracker::Question> Tracker::take_ripe_questions() {
  std::list<Question> ripe;
  if (!has_questions_.load(std::memory_order_relaxed)) return ripe;
  // Those of one stream ripen in their order, and a few that are stuck must not keep all others waiting.
  constexpr unsigned kMostPending = 4;
  const std::scoped_lock lock(mutex_);
  unsigned pending = 0;
  for (auto question = questions_.begin(); question != questions_.end() && pending < kMostPending;) {
    const Context& context = *question->followed->context;
    const bool is_gone = context.id != question->context_id || context.shadows.address_if_held(*question->shadow) == 0;
    question->result = is_gone ? Result::kFailed : scanners_[question->context_id].finish(*question->scan);
    const auto next = std::next(question);
    if (question->result == Result::kPending)
      pending++;
    else
      ripe.splice(ripe.end(), questions_, question);
    question = next;
  }
  has_questions_ = !questions_.empty();
  return ripe;
}

void Tracker::answer_one(Question& question) {
  Followed& followed = *question.followed;
  if (question.time < distrusted_until_) return;
  if (question.result == Result::kWritten) {
    if (question.span.size() == followed.allocation->size_bytes &&
        std::exchange(followed.last_known_unwritten, 0) < question.time)
      drop(followed);
    return;
  }
  if (question.result == Result::kUnwritten && followed.last_known_unwritten == 0)
    followed.last_known_unwritten = question.time;
  if (!question.read) return;
  const bool is_as_it_was = question.result == Result::kUnwritten && followed.changes == question.changes;
  const std::vector<uint8_t> shadow = is_as_it_was && may_look_again(followed.answers)
                                          ? download(followed, *question.shadow, {0, followed.shadow_bytes()})
                                          : std::vector<uint8_t>();
  if (shadow.empty()) return report::count(report::Exemption::kAssumedWritten);
  const check::WrittenBits written = bits_of(followed, shadow);
  if (written.bits && check::find_unwritten_bytes(written, *question.read))
    check::judge_answered_reads(state_, {&*question.read, 1});
}

void Tracker::answer(std::list<Question> questions) {
  if (questions.empty()) return;
  const std::scoped_lock lock(mutex_);
  for (Question& question : questions) answer_one(question);
}

std::optional<check::ShortLaunch> Tracker::short_launch_of(const check::Allocation& allocation) {
  const std::scoped_lock lock(mutex_);
  const std::shared_ptr<Followed> followed = find(allocation);
  if (!followed || !followed->filler) return std::nullopt;
  if (std::exchange(followed->short_launch_changes, followed->changes) != followed->changes &&
      may_look_again(followed->short_launch_reads))
    if (const auto shadow = download(*followed, *followed->shadow, {0, followed->shadow_bytes()}); !shadow.empty())
      followed->short_launch = bits_of(*followed, shadow).short_launch;
  return followed->short_launch;
}

}  // namespace cuvet::gpu::unwritten
