#include "intercept/libs/objects.h"

#include <fmt/core.h>

#include <optional>
#include <string>

#include "check/calls/rules.h"
#include "intercept/root.h"

namespace cuvet::intercept {

void ObjectTable::create_any(const char* call, ObjectKey key, const void* variable, AnyFacts facts) {
  const host::Stack stack = host::Stack::capture();
  const host::Place place = variable ? host::place_at(check::address_of(variable)) : host::Place{};
  Record record{.known = {false, std::move(facts), call, stack}, .place = place, .created = stack};
  const std::scoped_lock lock(mutex_);
  records_.insert_or_assign(key.value, std::move(record));
}

KnownObject<void> ObjectTable::use_any(const char* call, ObjectKey key, bool destroys) {
  std::optional<Record> destroyed;
  {
    const std::scoped_lock lock(mutex_);
    if (const auto found = records_.find(key.value); found != records_.end()) {
      if (!found->second.destroyer) return found->second.known;
      destroyed = found->second;
    }
  }
  // On a GPU, code that found the library's functions in another way may have made it.
  if (!destroyed && key.value != 0 && !runs_on_cpu()) return {};
  destroyed ? report_destroyed(call, *destroyed, destroys) : report_unmade(call, key);
  return {.refused = true};
}

void ObjectTable::change_any(const char* filler, ObjectKey key, absl::FunctionRef<AnyFacts(const void*)> changed) {
  const host::Stack stack = filler ? host::Stack::capture() : host::Stack();
  const std::scoped_lock lock(mutex_);
  const auto found = records_.find(key.value);
  if (found == records_.end() || found->second.destroyer) return;
  KnownObject<void>& known = found->second.known;
  known.facts = changed(known.facts.get());
  if (!filler) return;
  known.filled_by = filler;
  known.filled_at = stack;
}

bool ObjectTable::destroy(const char* call, ObjectKey key) {
  constexpr size_t kMostDestroyedObjects = 4096;
  if (use_any(call, key, true).refused) return false;
  const host::Stack stack = host::Stack::capture();
  const std::scoped_lock lock(mutex_);
  const auto found = records_.find(key.value);
  if (found == records_.end()) return true;
  found->second.known = {};
  found->second.destroyer = call;
  found->second.destroyed = stack;
  destroyed_.push_back(key.value);
  if (destroyed_.size() <= kMostDestroyedObjects) return true;
  if (const auto oldest = records_.find(destroyed_.front());
      oldest != records_.end() && oldest != found && oldest->second.destroyer)
    records_.erase(oldest);
  destroyed_.pop_front();
  return true;
}

void ObjectTable::forget(ObjectKey key) {
  const std::scoped_lock lock(mutex_);
  records_.erase(key.value);
}

void ObjectTable::report_destroyed(const char* call, const Record& record, bool again) const {
  const report::Kind kind = again ? report::Kind::kDoubleFree : report::Kind::kUseAfterFree;
  const auto word = [&] {
    const std::string noun = fmt::format("{} {}", api::library(kind_.api).title, kind_.noun);
    const std::string name = record.place.name();
    const std::string subject =
        name.empty() ? fmt::format("a {} that", noun) : fmt::format("the {} `{}`, which", noun, name);
    return report::Finding{
        .message = fmt::format("{} is given {} has been destroyed", call, subject),
        .help = again ? fmt::format("destroy a {0} once; copies of it, in objects too, are the same {0}", kind_.noun)
                      : fmt::format("destroy the {} after its last use, or create a new one", kind_.noun),
        .notes = {{fmt::format("it was destroyed here, by {}", record.destroyer), record.destroyed.location()},
                  {"it was created here", record.created.location()}}};
  };
  check::raise({.kind = kind, .cause = report::site(kind, record.destroyed.id()), .word = word});
}

void ObjectTable::report_unmade(const char* call, ObjectKey key) const {
  const auto word = [&] {
    return report::Finding{
        .message = key.value != 0
                       ? fmt::format("{} is given a {} that did not come from {}", call, kind_.noun, kind_.creator)
                       : fmt::format("{} is given a null {}", call, kind_.noun),
        .help = fmt::format(
            "call {} first; a function that does so for its caller must take the {} by reference or by address",
            kind_.creator, kind_.noun)};
  };
  const report::Kind kind = report::Kind::kInvalidArgument;
  check::raise({.kind = kind, .cause = report::site(kind, kind_.api, key.value), .word = word});
}

}  // namespace cuvet::intercept
