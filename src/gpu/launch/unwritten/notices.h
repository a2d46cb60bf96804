// Turns what a launch has posted about unwritten bytes into hazards, and keeps the origins of what it has stored.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "check/kernels/hazards.h"
#include "gpu/launch/context.h"

namespace cuvet::gpu::unwritten {

// The notices of one launch.
class PostedReads {
 public:
  PostedReads(check::State& state, const LaunchRecord& record, const check::KernelLaunch& launch)
      : state_(state), record_(record), launch_(launch) {}

  // Takes the notices of the kind kUninitialized, and adds the uses of undefined values to `hazards`.
  void take(std::span<const Notice> notices, std::vector<device::Hazard>& hazards);
  // These two are for what check::report_hazards takes and returns.
  std::span<const check::StoredLoad> stored_loads() const { return loads_; }
  void keep_stores(std::span<const device::OriginId> excused);

 private:
  struct Source {
    device::Hazard load;
    bool is_computed = false;
  };
  struct Store {
    Notice notice;
    device::OriginId origin = 0;
    bool is_computed = false;
  };

  std::optional<Source> source_of(HazardNotice posted, uint64_t thread) const;
  void take_event(const Notice& notice);
  void take_use(const Notice& notice, std::vector<device::Hazard>& hazards) const;
  void take_store(const Notice& notice, std::vector<device::Hazard>& hazards);

  check::State& state_;
  const LaunchRecord& record_;
  const check::KernelLaunch& launch_;
  std::vector<check::StoredLoad> loads_;
  std::vector<Store> stores_;
};

}  // namespace cuvet::gpu::unwritten
