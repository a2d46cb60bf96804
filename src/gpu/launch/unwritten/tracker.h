// Keeps the shadows from which kernels on a GPU know which bytes of an allocation are unwritten.
//
// An allocation gets one when a kernel is first given it with some bytes unwritten, and loses it as soon as all are
// known to be written, or may have been by work that sets no shadow. So a program in its steady state has few or none.
// What calls write is put in the shadow before its next use. A call that reads what kernels have written is judged from
// the shadow, once they have finished. Thread-safe.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <atomic>
#include <cstddef>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "check/state/init/device_bits.h"
#include "check/state/state.h"
#include "gpu/launch/unwritten/followed.h"
#include "gpu/launch/unwritten/scanner.h"

namespace cuvet::gpu {
struct LaunchRecord;
}  // namespace cuvet::gpu

namespace cuvet::gpu::unwritten {

// A kernel that is about to be launched, by itself or in a graph.
struct Launch {
  LaunchRecord& record;  // it is given its Binding
  std::span<const std::byte> parameters;
  std::byte* bounds;  // where its LaunchData is written
};

class Tracker final : public check::DeviceBits {
 public:
  // Made on first use, and never destroyed.
  static Tracker& of(check::State& state);
  static Tracker* existing();

  // Records what the kernels may write, and gives them their shadows. Several may run in any order. If they need none,
  // it returns shadows_made(), and the same launches need none either for as long as that stays the same.
  std::optional<uint64_t> bind(Context& context, ShadowMemory::Use& use, std::span<const Launch> launches);
  uint64_t shadows_made() const { return shadows_made_; }

  // Judges what the copies of graphs may read of the results of a graph that has just been launched.
  void ask_after_graph(Context& context, ShadowMemory::Use& use);

  // Kernels have written where no shadow shows it, so no launch so far proves anything.
  void distrust();
  // The record of what the launch has accessed at `address`, if it was given a shadow there.
  static const Binding::Argument* argument_at(const LaunchRecord& launch, uint64_t address);
  // Whether other work may have written the bytes that the launch found unwritten.
  bool may_have_been_written(const LaunchRecord& launch, const Binding::Argument& argument);
  std::optional<Followed::Stored> stored_at(const Followed& followed, uint64_t address);
  void add_stored(Followed& followed, const Followed::Stored& stored);

  // What is asked of a shadow: whether a call has read unwritten bytes, or only whether it is still needed.
  struct Question {
    std::shared_ptr<Followed> followed;
    ShadowMemory::ShadowRef shadow;
    unsigned long long context_id = 0;
    std::optional<check::CallRead> read;
    check::Span span;
    Time time = 0;
    uint64_t changes = 0;
    std::optional<Scanner::Scan> scan;
    Scanner::Result result = Scanner::Result::kPending;
  };
  // The notices of the work before these must be collected before they are answered.
  std::list<Question> take_ripe_questions();
  void answer(std::list<Question> questions);

  void write(const check::Allocation& allocation, check::Span span) override;
  void write_all() override;
  bool depends_on_kernels(const check::Allocation& allocation) override;
  void ask(check::CallRead read) override;
  std::optional<check::ShortLaunch> short_launch_of(const check::Allocation& allocation) override;

 private:
  explicit Tracker(check::State& state) : state_(state) {}

  // All of these need `mutex_`.
  std::shared_ptr<Followed> find(const check::Allocation& allocation) const;
  void drop(Followed& followed);
  void give_up(const check::Allocation& allocation);
  std::shared_ptr<Followed> follow(Context& context, ShadowMemory::Use& use, const check::AllocationRef& allocation,
                                   bool even_if_written);
  CUdeviceptr bring_up_to_date(ShadowMemory::Use& use, Followed& followed);
  bool record_unseen_writes(const Launch& launch);
  bool follow_arguments(Context& context, ShadowMemory::Use& use, const Launch& launch);
  bool bind_one(ShadowMemory::Use& use, const Launch& launch, bool reads_unwritten);
  Question question_about(const std::shared_ptr<Followed>& followed, check::Span span);
  void scan(ShadowMemory::Use& use, CUdeviceptr address, Question question);
  void answer_one(Question& question);

  check::State& state_;
  std::atomic<bool> follows_any_ = false, has_questions_ = false;
  std::atomic<uint64_t> shadows_made_ = 0;
  std::recursive_mutex mutex_;  // guards what follows, and every Followed
  Time now_ = 0, distrusted_until_ = 0, last_bound_ = 0;
  absl::flat_hash_map<check::Sequence, std::shared_ptr<Followed>> followed_;
  std::map<unsigned long long, Scanner> scanners_;  // by context id
  std::list<Question> questions_;
};

}  // namespace cuvet::gpu::unwritten
