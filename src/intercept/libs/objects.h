// The lifetimes of what a library hands out: handles, plans, descriptors and communicators.
//
//   Objects<Plan>& plans() {
//     static auto& plans = *new Objects<Plan>({check::Api::kCufft, "plan", "cufftCreate"});
//     return plans;
//   }
//
// Each function that makes an object of a kind must record it, or the object may be taken for a destroyed one that had
// the same address.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/functional/function_ref.h>

#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <utility>

#include "check/operands/call.h"
#include "host/object.h"
#include "host/stack.h"

namespace cuvet::intercept {

struct ObjectKind {
  check::Api api;
  const char* noun;     // "plan"; it takes the article "a"
  const char* creator;  // the usual call that makes one
};

// A handle's value, whether the library makes it a pointer or a number.
struct ObjectKey {
  ObjectKey(const void* pointer) : value(check::address_of(pointer)) {}
  ObjectKey(int number) : value(static_cast<unsigned>(number)) {}
  uintptr_t value;
};

// An object as a call finds it.
template <class Facts>
struct KnownObject {
  // It has been destroyed or was never made. That has been reported, and the call is not to be forwarded.
  bool refused = false;
  // Null if it is refused, or was made out of sight on a GPU.
  std::shared_ptr<const Facts> facts;
  const char* filled_by = nullptr;
  host::Stack filled_at;

  // An operand that the object holds, so that a finding about it shows where the object was filled.
  check::Operand holding(check::Operand operand) const {
    operand.filled_by = filled_by;
    operand.filled_at = filled_at;
    return operand;
  }
};

// Objects without the type of their facts. Thread-safe.
class ObjectTable {
 public:
  explicit ObjectTable(const ObjectKind& kind) : kind_(kind) {}

  // Whether the call may go on to destroy the object; if not, that has been reported.
  bool destroy(const char* call, ObjectKey key);
  // For an object that is made by a call which is not checked.
  void forget(ObjectKey key);

 protected:
  using AnyFacts = std::shared_ptr<const void>;

  void create_any(const char* call, ObjectKey key, const void* variable, AnyFacts facts);
  KnownObject<void> use_any(const char* call, ObjectKey key, bool destroys = false);
  void change_any(const char* filler, ObjectKey key, absl::FunctionRef<AnyFacts(const void*)> changed);

 private:
  struct Record {
    KnownObject<void> known;
    host::Place place;
    host::Stack created, destroyed;
    const char* destroyer = nullptr;  // null while it is live
  };

  void report_destroyed(const char* call, const Record& record, bool again) const;
  void report_unmade(const char* call, ObjectKey key) const;

  const ObjectKind kind_;
  std::mutex mutex_;
  absl::flat_hash_map<uintptr_t, Record> records_;
  std::deque<uintptr_t> destroyed_;
};

template <class Facts>
class Objects : public ObjectTable {
 public:
  using ObjectTable::ObjectTable;

  // `variable` is where the call has stored the handle, and gives the object its name; it may be null.
  void create(const char* call, ObjectKey key, const void* variable, Facts facts = {}) {
    create_any(call, key, variable, std::make_shared<const Facts>(std::move(facts)));
  }

  KnownObject<Facts> use(const char* call, ObjectKey key) {
    const KnownObject<void> any = use_any(call, key);
    return {any.refused, std::static_pointer_cast<const Facts>(any.facts), any.filled_by, any.filled_at};
  }

  // Edits the facts of a live object, under a lock. Unless `filler` is null, the object counts as filled by that call.
  void change(const char* filler, ObjectKey key, absl::FunctionRef<void(Facts&)> edit) {
    change_any(filler, key, [&](const void* old) -> AnyFacts {
      auto facts = std::make_shared<Facts>(*static_cast<const Facts*>(old));
      edit(*facts);
      return facts;
    });
  }
};

}  // namespace cuvet::intercept
