// The live objects of one type, by the handle that the program holds, so that a stale handle is an error and no crash.
#pragma once

#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "cpu/runtime/entry.h"

namespace cuvet::cpu::runtime {

template <class Object, class Handle, cudaError_t kUnknownHandle = cudaErrorInvalidResourceHandle>
class Registry {
 public:
  // Never destroyed: the program's static destructors may still use it.
  static Registry& instance() {
    static auto& registry = *new Registry;
    return registry;
  }

  static Handle handle_of(const Object* object) { return reinterpret_cast<Handle>(const_cast<Object*>(object)); }

  Handle add(std::shared_ptr<Object> object) {
    const Handle handle = handle_of(object.get());
    const std::scoped_lock guard(lock_);
    objects_.emplace(handle, std::move(object));
    return handle;
  }

  std::shared_ptr<Object> try_find(const void* handle) {
    const std::scoped_lock guard(lock_);
    const auto found = objects_.find(handle);
    return found == objects_.end() ? nullptr : found->second;
  }

  std::shared_ptr<Object> find(const void* handle) {
    auto object = try_find(handle);
    require(object != nullptr, kUnknownHandle);
    return object;
  }

  // Returns null if it was not there.
  std::shared_ptr<Object> try_remove(const void* handle) {
    const std::scoped_lock guard(lock_);
    auto entry = objects_.extract(handle);
    return entry ? std::move(entry.mapped()) : nullptr;
  }

  std::shared_ptr<Object> remove(const void* handle) {
    auto object = try_remove(handle);
    require(object != nullptr, kUnknownHandle);
    return object;
  }

  std::vector<std::shared_ptr<Object>> all() {
    const std::scoped_lock guard(lock_);
    std::vector<std::shared_ptr<Object>> objects;
    objects.reserve(objects_.size());
    for (const auto& [handle, object] : objects_) objects.push_back(object);
    return objects;
  }

  void remove_on_device(int device) {
    const std::scoped_lock guard(lock_);
    std::erase_if(objects_, [&](const auto& entry) { return entry.second->device == device; });
  }

 private:
  std::mutex lock_;
  std::unordered_map<const void*, std::shared_ptr<Object>> objects_;
};

}  // namespace cuvet::cpu::runtime
