#include "cpu/sanitize/splitter.h"

namespace cuvet::cpu {

void AccessSplitter::prepare(LaunchShadow& launch) {
  launch_ = &launch;
  objects_.assign(launch.program.bounds_count, {});
}

ShadowObject AccessSplitter::object_at(const ResolvedAddress& resolved) const {
  const Bounds& bounds = resolved.bounds;
  ShadowObject object{uint64_t(bounds.low), uint64_t(bounds.high - bounds.low), bounds.root, bounds.offset};
  if (resolved.space == ptx::Space::kShared && static_cast<uint32_t>(bounds.low) >= kSharedStart)
    object.kind = ShadowObject::Kind::kShared;
  if (resolved.space == ptx::Space::kGlobal) object.region = launch_->region_of(object.low, object.size_bytes);
  if (object.region && !object.region->needs_nothing()) object.kind = ShadowObject::Kind::kGlobal;
  return object;
}

const ShadowObject* AccessSplitter::find_object(const WarpAccess& access, unsigned lane, uint64_t address) {
  const Operation& operation = access.operation;
  const uint64_t root = access.has_roots() ? access.slots[kRootSlot][lane] : 0;
  const std::optional<ResolvedAddress> resolved =
      resolve(access.warp, lane,
              {access.number, access.site(), operation.space, operation.root, root, address, operation.size_bytes(),
               operation.size_bytes(), true});
  if (resolved && resolved->is_restricted) return &(restricted_ = object_at(*resolved));
  return resolved ? &(objects_[operation.bounds] = object_at(*resolved)) : nullptr;
}

}  // namespace cuvet::cpu
