// The accesses that the program has ruled out: with cuMemSetAccess, or through NVTX. Thread-safe.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "base/range_map.h"
#include "check/state/allocation.h"
#include "device/permission.h"

namespace cuvet::check {

// What one call has said of some addresses.
struct Denial {
  device::Accesses denied = 0;
  const char* call = nullptr;  // null where nothing has been said
  host::Stack stack;
  bool is_enforced = false;  // by the device, as a mapping's protection is; it then binds copies too

  bool operator==(const Denial&) const = default;
};

using Denials = base::RangeMap<Span, Denial>;

// All that is denied to one launch or call.
class Restrictions {
 public:
  explicit Restrictions(const Denials& denials);

  // By address. Each denies something.
  std::span<const device::DeniedRange> all() const { return ranges_; }
  std::span<const device::DeniedRange> meeting(Span addresses) const;
  // The first that rules out any of `accesses` at any of the addresses, or null.
  const Denial* find(Span addresses, device::Accesses accesses = device::kAnyAccess) const;

 private:
  std::vector<device::DeniedRange> ranges_;
  std::vector<Denial> denials_;  // one for each
};

using RestrictionsRef = std::shared_ptr<const Restrictions>;

class Permissions {
 public:
  static constexpr int kAllDevices = -1;
  // What is declared for one device overrules what is declared for all, and nothing overrules a mapping's protection.
  enum class Source : uint8_t { kDeclared, kMapping };

  void set(Source source, int device, Span addresses, const Denial& denial);
  // For memory that has been freed or unmapped.
  void forget(Span addresses);
  void forget_declared(int device);

  // What a thread may lay over the declarations, for the work that it submits.
  struct Binding {
    Denials denials;
    Denial elsewhere;  // added to what is declared, wherever `denials` says nothing
  };
  void bind(std::optional<Binding> binding);

  // Whether the program has ever ruled anything out.
  bool are_used() const { return are_used_.load(std::memory_order_acquire); }
  // For work that the calling thread submits now. Null if nothing is denied. Equal states give the same object.
  RestrictionsRef restrictions(int device) const;

 private:
  struct Bound;
  static Bound& bound();
  RestrictionsRef combine(int device, const Binding* binding) const;
  void note_change();

  std::atomic<bool> are_used_ = false;
  mutable std::mutex mutex_;  // guards what follows
  std::map<std::pair<Source, int>, Denials> layers_;
  uint64_t version_ = 0;
  mutable std::map<int, RestrictionsRef> combined_;  // by device
};

}  // namespace cuvet::check
