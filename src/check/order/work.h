// One piece of work in a stream, with its vector clock and the memory that it uses.
#pragma once

#include <absl/container/inlined_vector.h>
#include <absl/functional/function_ref.h>

#include <memory>
#include <optional>
#include <vector>

#include "check/order/vector_clock.h"
#include "check/state/allocation.h"
#include "device/monitor.h"

namespace cuvet::analysis {
struct Forecast;
}

namespace cuvet::check {

class ForeseenLaunch;

// What a piece of work does with one allocation.
struct Use {
  enum class Kind : uint8_t { kRead, kWrite, kAtomic, kAllocate, kFree };

  AllocationRef allocation;
  Kind kind = Kind::kRead;
  // From its first byte to past its last. A foreseen use has the whole allocation until its bytes are known in full.
  mutable Address begin = 0, end = 0;
  // A call's bytes are `footprint` at `address`. A kernel's are `touches`, sorted and disjoint, or on a GPU the
  // forecast for one `subject` of its `launch`, whose pointer is `address`.
  Address address = 0;
  Footprint footprint;
  std::vector<device::Touch> touches;
  std::shared_ptr<ForeseenLaunch> launch;
  uint32_t subject = 0;
  std::shared_ptr<const analysis::Kernel> kernel;  // that the sites are in
  analysis::Roles roles = 0;                       // of all the sites that may have made such a use
  bool has_exact_sites = true;                     // each touch was made by its own site throughout
  bool is_childs = false;                          // of a kernel that was launched from the device
  bool reported = false;                           // as a use by a node of a graph

  static Use of(AllocationRef allocation, Kind kind, Address address, const Footprint& footprint);
  static Kind kind_of(analysis::Access access);

  bool writes() const { return kind != Kind::kRead; }
  bool is_calls() const { return touches.empty() && !launch; }
  // Of a foreseen use. The first call works it out.
  const analysis::Forecast& forecast() const;
  // Whether it has bytes that are not known.
  bool is_partly_known() const;
  // The site of a foreseen access that is surely somewhere in the allocation, though its address is not known; or
  // kNone.
  uint32_t unplaced_site() const;
  // Whether that is all that says it uses the byte.
  bool is_unplaced_at(Address byte) const;
  // One of its bytes in [from, to), or near one where the footprint has gaps.
  std::optional<Address> first_in(Address from, Address to) const;
  uint32_t site_at(Address byte) const;
  // Whether the bytes of a touch with this site may have been accessed in one of the `wanted` roles.
  bool may_have_role(uint32_t site, analysis::Roles wanted) const;
  // Whether they have certainly been accessed by a site with none of them.
  bool lacks_role(uint32_t site, analysis::Roles unwanted) const;
};

// A byte that both use, among those touches of `listed` whose site `counts`.
std::optional<Address> find_overlap(const Use& listed, const Use& other, absl::FunctionRef<bool(uint32_t)> counts);
// A byte that both use in ways that do not commute.
std::optional<Address> find_conflict(const Use& a, const Use& b);
// Whether whatever conflicts with the older use of an allocation conflicts with the newer too.
bool supersedes(const Use& newer, const Use& older);

// Sorts a kernel's touches into one use for each allocation and kind. `find` gives the allocation at an address, or
// null.
std::vector<Use> uses_of_touches(std::vector<device::Touch> touches,
                                 const std::shared_ptr<const analysis::Kernel>& kernel,
                                 absl::FunctionRef<AllocationRef(Address)> find);

// A stream in the words of a report.
struct StreamName {
  enum class Kind : uint8_t { kLegacy, kPerThread, kBlocking, kNonBlocking, kNone };
  Kind kind = Kind::kLegacy;
  host::Place place;
};

struct Work {
  const char* name = "";  // of the call
  std::shared_ptr<const analysis::Kernel> kernel;
  host::Stack stack;
  device::LaunchShape shape;
  StreamName stream;
  Epoch epoch;
  VectorClock clock;  // covers what happens before it, and itself
  Sequence sequence = kNow;
  uint64_t number = 0;             // rises in the order of submission
  host::Stack stream_changed_at;   // as in Call
  bool looks_synchronous = false;  // the call has no Async in its name, but returns early
  absl::InlinedVector<Use, 2> uses;
  bool uses_known = true;           // a kernel's are not until it has run
  bool only_in_graph = false;       // it is compared with the other nodes, and with nothing else
  bool is_sampled = false;          // a kernel's uses of device memory are only a few of those that it made
  bool signals_host = false;        // it may store to a flag that the host can read
  bool is_foreseen = false;         // it is a kernel on a GPU that has uses
  bool is_on_gpu = false;           // it is a kernel there with accesses that are in no use
  bool has_host_arguments = false;  // that kernel is given pinned or managed memory
  // Of a kernel that has yet to finish: what was protected for it, if anything had to be.
  std::optional<std::vector<AllocationRef>> watched;
  std::vector<std::byte> parameters;  // of a kernel that has yet to finish, if its sites have roles
};

using WorkRef = std::shared_ptr<Work>;

}  // namespace cuvet::check
