// Protects host pages with mprotect while unfinished work uses them, so that an access which comes too early faults.
//
// Pages are unprotected as soon as the host has waited, since a system call on a protected page fails with EFAULT
// instead of faulting. For the same reason a page is never protected if it also holds other data, as the first and last
// page of registered memory may.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/functional/function_ref.h>

#include <atomic>
#include <vector>

#include "check/order/pages/protected_pages.h"
#include "check/order/work.h"
#include "device/capabilities.h"

namespace cuvet::check {

class PageProtection {
 public:
  struct Range {
    WorkRef work;
    AllocationRef allocation;
    Address begin, end;  // whole pages
    bool denies_reads;   // and not only writes
    uint32_t slot;       // in the copy that needs no lock
    // Work of the same stream before `work`, whose ranges this one has taken in; oldest first.
    std::vector<WorkRef> earlier;
  };

  explicit PageProtection(const device::Capabilities& device) : protects_managed_(device.can_protect_managed_memory) {}

  // Pinned, registered and managed memory. Needs no lock.
  bool can_protect(const Allocation& allocation) const;
  static Address page_of(Address address);

  bool is_enabled() const { return enabled_; }
  // Unprotects everything for the rest of the run.
  void disable();

  // For work whose uses are known. Where the device cannot bear it, managed memory is left to ManagedWatch, which the
  // next four are for. The first of them needs no lock.
  void protect_uses(const WorkRef& work);
  bool has_managed_work() const { return has_managed_work_.load(std::memory_order_relaxed); }
  std::vector<WorkRef> take_managed_work();
  void protect_managed_uses(const WorkRef& work);
  void release_managed();
  // For a kernel that has yet to run.
  void protect_whole(const WorkRef& work, const AllocationRef& allocation);
  // Drops the ranges of the work that `finished` covers, and unprotects the pages that are in no other range.
  void release(const VectorClock& finished);
  void release(const Allocation& allocation);
  void release_all();

  // Lets the host in, though the ranges stay; and puts back the protection that they ask for.
  static void unprotect(Address begin, Address end, bool allow_writes = true);
  void reprotect(Address begin, Address end) const;
  // Takes one single step out of the budget, if any is left.
  bool take_step();

  // The pages of a buffer that the system has been given stay unprotected until it is taken back, or its allocation is
  // released.
  void lend(Span buffer);
  void take_back(Span buffer);
  // Returns false if it has been lent before.
  bool lend_until_released(const Allocation& allocation);

  const std::vector<Range>& ranges() const { return ranges_; }
  bool is_protected(Address page) const;
  // Whether any access of the host's to the allocation faults until this work has been waited for.
  bool watches_whole(const Work& work, const Allocation& allocation) const;

  // The CPU device unprotects registered memory by using it. The first needs no lock.
  bool take_new_registered_ranges() { return has_new_registered_.load() && has_new_registered_.exchange(false); }
  void reprotect_registered() const;

  // The rest needs no lock.
  const ProtectedPages& published() const { return published_; }
  // Pages that are still in use have been unprotected, so the host may have accessed them unseen.
  void note_missed_accesses() { has_missed_accesses_ = true; }
  bool take_missed_accesses() { return has_missed_accesses_.load() && has_missed_accesses_.exchange(false); }

 private:
  // A single step costs two signals and two mprotect calls, so there is a budget, which new work tops up a little.
  static constexpr int kMostSteps = 20'000, kStepsForEachRange = 4;

  // The pages that are the allocation's alone.
  Span own_pages(const Allocation& allocation);
  void protect_use(const WorkRef& work, const Use& use);
  void add(const WorkRef& work, const AllocationRef& allocation, Address begin, Address end, bool denies_reads);
  void make_room();
  void merge_ranges();
  void release_if(absl::FunctionRef<bool(const Range&)> is_over);
  void protect_unless_lent(Address begin, Address end, int protection) const;

  const bool protects_managed_;
  bool enabled_ = true;
  uint64_t added_ = 0;
  int steps_left_ = kMostSteps;
  std::vector<Range> ranges_;                             // oldest first
  std::vector<Span> lent_;                                // whole pages, rising
  absl::flat_hash_set<Sequence> lent_allocations_;        // by their `allocated`
  absl::flat_hash_map<Sequence, Span> registered_pages_;  // the same
  std::vector<WorkRef> managed_work_;
  ProtectedPages published_;
  std::atomic<bool> has_managed_work_ = false, has_new_registered_ = false, has_missed_accesses_ = false;
};

}  // namespace cuvet::check
