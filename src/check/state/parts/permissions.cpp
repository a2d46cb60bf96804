#include "check/state/parts/permissions.h"

#include <algorithm>
#include <cstdint>
#include <utility>

namespace cuvet::check {
namespace {

constexpr Span kAllAddresses{0, SIZE_MAX};

void overlay(Denials& below, const Denials& above) {
  above.for_each(kAllAddresses, [&](Span range, const Denial& denial) {
    if (denial.call) below.assign(range, denial);
  });
}

void deny_too(Denials& denials, Span range, const Denial& more) {
  std::vector<std::pair<Span, Denial>> runs;
  denials.for_each(range, [&](Span run, const Denial& denial) { runs.emplace_back(run, denial); });
  for (const auto& [run, denial] : runs)
    if ((more.denied & ~denial.denied) != 0)
      denials.assign(
          run, {static_cast<device::Accesses>(more.denied | denial.denied), more.call, more.stack, more.is_enforced});
}

}  // namespace

Restrictions::Restrictions(const Denials& denials) {
  denials.for_each(kAllAddresses, [&](Span range, const Denial& denial) {
    if (denial.denied == 0) return;
    ranges_.push_back({range.begin, range.end, denial.denied});
    denials_.push_back(denial);
  });
}

std::span<const device::DeniedRange> Restrictions::meeting(Span addresses) const {
  const auto first = std::ranges::upper_bound(ranges_, addresses.begin, {}, &device::DeniedRange::end);
  return {first, std::ranges::lower_bound(first, ranges_.end(), addresses.end, {}, &device::DeniedRange::begin)};
}

const Denial* Restrictions::find(Span addresses, device::Accesses accesses) const {
  for (const device::DeniedRange& range : meeting(addresses))
    if ((range.denied & accesses) != 0) return &denials_[&range - ranges_.data()];
  return nullptr;
}

struct Permissions::Bound {
  std::optional<Binding> binding;
  uint64_t version = 0;
  std::map<int, RestrictionsRef> combined;  // by device, as of that version
};

Permissions::Bound& Permissions::bound() {
  static thread_local Bound* const of_thread = new Bound;  // calls may come after the thread's destructors
  return *of_thread;
}

void Permissions::note_change() {
  ++version_;
  combined_.clear();
  are_used_.store(true, std::memory_order_release);
}

void Permissions::set(Source source, int device, Span addresses, const Denial& denial) {
  const std::scoped_lock lock(mutex_);
  layers_[{source, device}].assign(addresses, denial);
  note_change();
}

void Permissions::forget(Span addresses) {
  if (!are_used()) return;
  const std::scoped_lock lock(mutex_);
  for (auto& [key, layer] : layers_) {
    if (const Denial* all = layer.uniform(addresses); all && !all->call) continue;
    layer.assign(addresses, {});
    note_change();
  }
}

void Permissions::forget_declared(int device) {
  const std::scoped_lock lock(mutex_);
  if (layers_.erase({Source::kDeclared, device}) != 0) note_change();
}

void Permissions::bind(std::optional<Binding> binding) {
  bound() = {std::move(binding)};
  are_used_.store(true, std::memory_order_release);
}

RestrictionsRef Permissions::combine(int device, const Binding* binding) const {
  Denials all;
  for (const int scope : {kAllDevices, device})
    if (const auto layer = layers_.find({Source::kDeclared, scope}); layer != layers_.end())
      overlay(all, layer->second);
  if (binding) {
    deny_too(all, kAllAddresses, binding->elsewhere);
    overlay(all, binding->denials);
  }
  for (const int scope : {kAllDevices, device})
    if (const auto layer = layers_.find({Source::kMapping, scope}); layer != layers_.end())
      layer->second.for_each(kAllAddresses, [&](Span range, const Denial& denial) { deny_too(all, range, denial); });
  auto restrictions = std::make_shared<Restrictions>(all);
  return restrictions->all().empty() ? nullptr : restrictions;
}

RestrictionsRef Permissions::restrictions(int device) const {
  if (!are_used()) return nullptr;
  Bound& own = bound();
  const std::scoped_lock lock(mutex_);
  if (std::exchange(own.version, version_) != version_) own.combined.clear();
  const auto [found, is_new] = (own.binding ? own.combined : combined_).try_emplace(device);
  if (is_new) found->second = combine(device, own.binding ? &*own.binding : nullptr);
  return found->second;
}

}  // namespace cuvet::check
