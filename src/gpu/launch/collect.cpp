#include "gpu/launch/collect.h"

#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <set>
#include <thread>
#include <utility>

#include "analysis/effects.h"
#include "check/order/order.h"
#include "gpu/launch/hazards.h"
#include "gpu/launch/instrumented.h"
#include "gpu/launch/patch/patched.h"
#include "gpu/launch/timing.h"
#include "gpu/launch/unwritten/tracker.h"
#include "gpu/rewrite/calls.h"
#include "gpu/rewrite/proofs.h"
#include "host/mapping.h"
#include "report/running_kernel.h"
#include "report/unchecked.h"
#include "report/writer.h"

namespace cuvet::gpu {
namespace {

using device::Violation;
using namespace std::chrono_literals;

// A running kernel's notices are gathered until none has come for this long, so that one finding counts all threads.
constexpr auto kQuietTime = 2ms;
constexpr int kMostQuietWaits = 250;
constexpr auto kExitTimeout = 5s;

struct PostedLaunch {
  LaunchRecord record;
  std::map<std::pair<uint32_t, ViolationKind>, Notice> notices;  // by site: that of the lowest thread
  std::vector<uint32_t> threads;                                 // by site
  std::vector<Notice> hazards;
};

const Notice* next_notice(Mailbox& mailbox) {
  const uint32_t taken = std::atomic_ref(mailbox.taken).load(std::memory_order_relaxed);
  Notice& notice = mailbox.notices[taken % Mailbox::kNotices];
  return std::atomic_ref(notice.stamp).load(std::memory_order_acquire) == taken + 1 ? &notice : nullptr;
}

// Of the variables that the site may be rooted in, the one of that size.
const ptx::Variable* variable_meant(const analysis::Kernel& kernel, const analysis::Site& site, uint64_t size_bytes) {
  const ptx::Variable* best = nullptr;
  const ptx::Function& function = kernel.functions.at(site.function);
  const analysis::Root only = function.body[site.instruction].is(ptx::Op::kWgmma)  ? sole_shared_array(kernel, function)
                              : site.mapped.kind != analysis::Root::Kind::kUnknown ? site.mapped
                                                                                   : site.root;
  for (const analysis::Root& root : site.candidates.empty() ? std::vector{only} : site.candidates) {
    const bool own = root.kind == analysis::Root::Kind::kVariable;
    if (!own && root.kind != analysis::Root::Kind::kModuleVariable) continue;
    const ptx::Variable& variable = (own ? function.variables : kernel.module->variables)[root.index];
    if (!best || variable.size_bytes == size_bytes) best = &variable;
  }
  return best;
}

Violation violation_of(const PostedLaunch& launch, const Notice& notice, std::deque<std::string>& texts) {
  const analysis::Kernel& kernel = *launch.record.instrumented->kernel;
  const device::LaunchShape& shape = launch.record.shape;
  Violation violation{
      .kind = notice.kind == ViolationKind::kUnknownMemory ? ViolationKind::kBadAddress : notice.kind,
      .site = notice.site,
      .who = thread_numbered(shape, notice.thread),
      .count = notice.count == 0 ? 1 : std::max(notice.count, launch.threads.empty() ? 0 : launch.threads[notice.site]),
      .address = notice.address,
      .size_bytes = notice.size_bytes,
      .root = notice.root};
  if (notice.kind == ViolationKind::kFailedAssertion)
    violation.text = texts.emplace_back(assertion_text(kernel, notice.site));
  if (notice.kind == ViolationKind::kHeapExhausted) violation.size_bytes = std::exchange(violation.address, 0);
  if (notice.kind == ViolationKind::kReturnedLocal) {
    violation.kind = ViolationKind::kBadAddress;
    violation.size_bytes = kernel.sites[notice.site].size_bytes;
    violation.space = ptx::Space::kLocal;
    violation.object_freed = true;
    if (notice.root < kernel.module->functions.size())
      violation.object_name = kernel.module->functions[notice.root].name;
    violation.root = 0;
  }
  if (notice.kind == ViolationKind::kAbsentBlock) violation.object_bytes = std::exchange(violation.root, 0);
  if (notice.object == Notice::Object::kNone) return violation;
  violation.object_base = notice.object_range.base;
  violation.object_bytes = notice.object_range.size_bytes;
  violation.object_freed = notice.object == Notice::Object::kFreedHeap;
  if (notice.object == Notice::Object::kAllShared) violation.space = ptx::Space::kShared;
  if (notice.object == Notice::Object::kStack) violation.space = ptx::Space::kLocal;
  if (const ptx::Variable* variable = notice.object == Notice::Object::kGiven
                                          ? variable_meant(kernel, kernel.sites[notice.site], violation.object_bytes)
                                          : nullptr) {
    violation.space = variable->space;
    violation.object_name = variable->name;
  }
  return violation;
}

bool ends_context(ViolationKind kind) {
  return kind == ViolationKind::kFailedAssertion || kind == ViolationKind::kTrap;
}

// One of them may have told of a store that no shadow shows.
void note_lost_hazards() {
  if (unwritten::Tracker* const tracker = unwritten::Tracker::existing()) tracker->distrust();
  report::unchecked(report::Omission::kGpuRaces, "some races, barriers and uninitialized reads",
                    "kernels posted them faster than cuvet could take them; --device cpu checks them");
}

class Collector {
 public:
  void collect(Context& context) {
    launches_.clear();
    take_notices(context);
    if (std::ranges::any_of(launches_, [](const auto& launch) { return has_news(launch.second); }))
      for (int waits = 0; waits < kMostQuietWaits && (take_notices(context) | count_threads(context)); waits++)
        std::this_thread::sleep_for(kQuietTime);
    if (std::ranges::any_of(launches_, [](const auto& launch) { return !launch.second.notices.empty(); }))
      unconfirmed_.erase(&context);
    uint32_t lost_ticket = std::atomic_ref(context.mailbox.lost_ticket).exchange(0);
    for (auto& [ticket, launch] : launches_) {
      if (ticket >= lost_ticket && std::exchange(lost_ticket, 0) != 0) note_lost_hazards();
      report(context, launch);
      if (!launch.hazards.empty())
        report_posted_hazards(context, launch.record, launch.hazards, !launch.notices.empty());
    }
    if (lost_ticket != 0) note_lost_hazards();
  }

  void report_unconfirmed() {
    if (report::has_reported_error()) unconfirmed_.clear();
    for (auto& [context, launch] : std::exchange(unconfirmed_, {})) {
      context->has_explained_fault = true;
      hand_over(*context, launch, true);
    }
  }

  // Patches let a bad access go ahead, so a launch from the same place may well fault.
  bool has_reported_patched(const host::Stack& stack) const { return patched_stacks_.contains(stack.id()); }

 private:
  bool take_notices(Context& context) {
    bool took = false;
    for (const Notice* notice = nullptr; (notice = next_notice(context.mailbox)); took = true) {
      const std::optional<LaunchRecord> record = context.find_launch(notice->ticket);
      if (record && notice->site == Notice::kOfHazard) {
        launches_.try_emplace(notice->ticket, PostedLaunch{*record}).first->second.hazards.push_back(*notice);
      } else if (record && notice->site < record->instrumented->kernel->sites.size() &&
                 notice->kind <= ViolationKind::kUnknownMemory) {
        PostedLaunch& launch = launches_.try_emplace(notice->ticket, PostedLaunch{*record}).first->second;
        Notice& known = launch.notices.try_emplace({notice->site, notice->kind}, *notice).first->second;
        const uint32_t count = std::max(known.count, notice->count);
        if (notice->thread < known.thread) known = *notice;
        known.count = count;
        if (ends_context(notice->kind)) context.has_explained_fault = true;
      }
      std::atomic_ref(context.mailbox.taken).fetch_add(1, std::memory_order_release);
    }
    return took;
  }

  static bool has_unreported_site(const PostedLaunch& launch) {
    return std::ranges::any_of(launch.notices, [&](const auto& entry) {
      return entry.second.kind != ViolationKind::kUnknownMemory &&
             !launch.record.instrumented->reported.contains({entry.second.site, launch.record.stack.id()});
    });
  }

  static bool has_news(const PostedLaunch& launch) {
    return has_unreported_site(launch) || has_unreported_hazard(launch.record, launch.hazards);
  }

  // Returns whether any count has changed.
  bool count_threads(const Context& context) {
    bool changed = false;
    for (auto& [ticket, launch] : launches_) {
      const LoadedKernel& instrumented = *launch.record.instrumented;
      std::vector<SiteRecord> records(instrumented.kernel->sites.size());
      const bool is_first =
          std::ranges::any_of(launch.notices, [](const auto& entry) { return entry.second.count != 0; });
      if (!is_first || instrumented.context_id != context.id ||
          !context.read(records.data(), instrumented.records, records.size() * sizeof(SiteRecord)))
        continue;
      std::vector<uint32_t> threads(records.size());
      std::ranges::transform(records, threads.begin(), &SiteRecord::threads);
      changed |= std::exchange(launch.threads, threads) != threads;
    }
    return changed;
  }

  void note_unrefused(Context& context, const LaunchRecord& record, std::span<const Violation> violations) {
    patched_stacks_.insert(record.stack.id());
    for (const Violation& violation : violations)
      if (const auto allocation =
              context.checker.state.allocations.find(violation.root ? violation.root : violation.address))
        context.checker.state.blame.record(*allocation, report::Kind::kKernelOutOfBounds);
  }

  void hand_over(Context& context, const PostedLaunch& launch, bool was_refused) {
    std::vector<Violation> violations;
    violations.reserve(launch.notices.size());
    std::deque<std::string> texts;
    for (const auto& [site, notice] : launch.notices) violations.push_back(violation_of(launch, notice, texts));
    const LaunchRecord& record = launch.record;
    if (unwritten::Tracker* const tracker = unwritten::Tracker::existing(); tracker && was_refused) tracker->distrust();
    if (record.instrumented->patched && was_refused) note_unrefused(context, record, violations);
    check::report_violations(context.checker,
                             {record.instrumented->kernel, record.shape, record.stack, record.sequence, -1,
                              record.reads_refused_copy, record.memory, record.label},
                             violations, was_refused);
  }

  // Memory that the driver knows is fine, and the host's is a finding. Any other is one only if the kernel faults.
  void classify_unknown_memory(Context& context, PostedLaunch& launch) {
    PostedLaunch on_host{launch.record}, unmapped{launch.record};
    std::erase_if(launch.notices, [&](const auto& entry) {
      const Notice& notice = entry.second;
      if (notice.kind != ViolationKind::kUnknownMemory) return false;
      char byte = 0;
      if (context.learn_foreign(notice.address, true).size_bytes == 0)
        (context.reaches_host && host::peek(notice.address, &byte, 1) ? on_host : unmapped).notices.insert(entry);
      return true;
    });
    if (!on_host.notices.empty()) hand_over(context, on_host, false);
    if (!unmapped.notices.empty()) unconfirmed_.insert_or_assign(&context, std::move(unmapped));
  }

  void report(Context& context, PostedLaunch& launch) {
    if (launch.record.instrumented->patched)
      for (auto& [key, notice] : launch.notices) settle_near_miss(context, launch.record.sequence, notice);
    classify_unknown_memory(context, launch);
    if (launch.notices.empty()) return;
    auto& reported = launch.record.instrumented->reported;
    const uintptr_t stack = launch.record.stack.id();
    // A repeated launch's notices may arrive in several batches. Only the batch with the finding's first site counts.
    const auto has_this_stack = [&](const auto& entry) { return entry.second == stack; };
    if (!has_unreported_site(launch) &&
        std::ranges::find_if(reported, has_this_stack)->first != launch.notices.begin()->second.site)
      return;
    for (const auto& [site, notice] : launch.notices) reported.emplace(notice.site, stack);
    hand_over(context, launch, true);
  }

  std::map<uint32_t, PostedLaunch> launches_;     // by ticket
  std::map<Context*, PostedLaunch> unconfirmed_;  // the latest launch that accessed memory of no known owner
  std::set<uintptr_t> patched_stacks_;
};

constinit std::recursive_mutex collector_mutex;

Collector& the_collector() {
  static auto& collector = *new Collector;
  return collector;
}

// Returns CUDA_ERROR_NOT_READY if it timed out.
CUresult poll_until_idle(const Context& context, std::chrono::seconds timeout) {
  CUevent event = nullptr;
  CUresult status = CUVET_DRIVER(cuEventCreate)(&event, CU_EVENT_DISABLE_TIMING);
  if (status == CUDA_SUCCESS) status = CUVET_DRIVER(cuCtxRecordEvent)(context.handle, event);
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  while (status == CUDA_SUCCESS && CUVET_DRIVER(cuEventQuery)(event) == CUDA_ERROR_NOT_READY &&
         std::chrono::steady_clock::now() < deadline)
    std::this_thread::sleep_for(100us);
  if (status == CUDA_SUCCESS) status = CUVET_DRIVER(cuEventQuery)(event);
  if (event) CUVET_DRIVER(cuEventDestroy)(event);
  return status;
}

// Returns false if it timed out.
bool wait_for_kernels(Context& context) {
  const CUresult status = poll_until_idle(context, kExitTimeout);
  const bool has_finished = status != CUDA_ERROR_NOT_READY;
  if (check::is_kernel_fault(status))
    collect_after_failure(status);
  else if (has_finished && &context == Context::existing())
    context.red_zones.verify_all();
  return has_finished;
}

// `confirms`: a kernel has touched an illegal address, so an access to memory of no known owner was a bad one.
void collect_notices(bool confirms) {
  // Notices that another thread has taken must be reported before this one returns, since it may end the process.
  static constinit std::atomic<bool> is_collecting = false;
  if (!has_notices() && !confirms && !is_collecting) return;
  const std::scoped_lock lock(collector_mutex);
  Collector& collector = the_collector();
  if (is_collecting.exchange(true)) return;
  Context::for_each([&](Context& context) { collector.collect(context); });
  if (confirms) collector.report_unconfirmed();
  is_collecting = false;
}

bool has_reported_access_of(const check::UncheckedLaunch& launch) {
  const std::scoped_lock lock(collector_mutex);
  return the_collector().has_reported_patched(launch.stack);
}

constinit std::atomic<const std::string*> failed_assertion = nullptr;  // the first that has not been reported
constinit std::atomic<bool> is_ending = false;

}  // namespace

bool has_notices() {
  bool found = false;
  Context::for_each([&](Context& context) {
    found |= next_notice(context.mailbox) != nullptr || std::atomic_ref(context.mailbox.lost_ticket).load() != 0;
  });
  return found;
}

void collect_violations() {
  unwritten::Tracker* const tracker = unwritten::Tracker::existing();
  if (!tracker) return collect_notices(false);
  auto questions = tracker->take_ripe_questions();
  collect_notices(false);
  tracker->answer(std::move(questions));
}

// cuBLAS has statuses of its own, so then the context is asked.
void collect_after_failure(int status) {
  Context* const context = Context::existing();
  if (context && !check::is_kernel_fault(status)) status = context->status();
  collect_notices(status == CUDA_ERROR_ILLEGAL_ADDRESS);
  if (!context || !check::is_kernel_fault(status)) return;
  // A program that gives up now has had no chance to clean up.
  context->checker.state.has_refused_a_call = true;
  // Other threads get the same status meanwhile, and must find it explained.
  static constinit std::mutex mutex;
  const std::scoped_lock lock(mutex);
  if (context->has_explained_fault.exchange(true)) return;
  const std::unique_ptr<const std::string> assertion(failed_assertion.exchange(nullptr));
  const std::vector<check::UncheckedLaunch> suspects = context->log.take_suspects();
  if (status != CUDA_ERROR_ASSERT && std::ranges::any_of(suspects, has_reported_access_of)) return;
  check::report_kernel_fault(context->checker, status, suspects, assertion ? *assertion : "");
}

void note_failed_assertion(std::string_view line) {
  if (failed_assertion) return;
  const std::string* none = nullptr;
  if (const auto* kept = new std::string(line); !failed_assertion.compare_exchange_strong(none, kept)) delete kept;
}

void expect_violations() {
  note_unlogged_work();
  if (!is_ending.load(std::memory_order_relaxed)) report::add_pending_launch();
}

void device_has_finished() {
  bool has_context = false;
  Context::for_each([&](const Context&) { has_context = true; });
  if (!has_context) return;
  collect_violations();
  if (Context* context = Context::existing()) {
    context->red_zones.verify_recent();
    context->shadows.trim();
  }
  collect_kernel_times();
  report::clear_pending_launches();
}

bool settle_managed_memory() {
  size_t contexts = 0;
  Context::for_each([&](const Context&) { ++contexts; });
  const Context* context = Context::existing();
  // Without concurrent access, the driver protects managed pages itself.
  int is_concurrent = 0;
  if (context)
    CUVET_DRIVER(cuDeviceGetAttribute)(&is_concurrent, CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS, context->device);
  return is_concurrent != 0 && contexts == 1 && poll_until_idle(*context, 1s) == CUDA_SUCCESS;
}

void collect_last_violations(CUcontext handle) {
  is_ending = true;
  Context::for_each([](Context& context) { context.checker.order->managed.open(); });
  bool finished = true;
  CUcontext current = nullptr;
  CUVET_DRIVER(cuCtxGetCurrent)(&current);
  // A context that may have been destroyed must not be touched. Launches that are pending then stay listed.
  Context::for_each([&](Context& context) {
    if (context.handle != handle && !context.is_live_primary())
      finished = false;
    else if (CUVET_DRIVER(cuCtxSetCurrent)(context.handle) == CUDA_SUCCESS)
      finished &= wait_for_kernels(context);
  });
  CUVET_DRIVER(cuCtxSetCurrent)(current);
  finished ? device_has_finished() : collect_violations();
}

void collect_before_reset() {
  if (Context* context = Context::existing(); context && context->log.last_number() != 0) wait_for_kernels(*context);
}

void collect_at_exit() {
  static const pid_t owner = getpid();
  std::atexit([] {
    if (getpid() != owner) return;
    CUcontext current = nullptr;
    CUVET_DRIVER(cuCtxGetCurrent)(&current);
    collect_last_violations(current);
  });
}

}  // namespace cuvet::gpu
