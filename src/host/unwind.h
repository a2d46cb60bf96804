// Walks the calling thread's frames at a few nanoseconds each.
//
// libdw interprets a module's call frame information once for each instruction that is met; what it finds is reduced to
// a handful of offsets and kept. Limit: code must have unwind tables, so a walk ends at a JIT's frame.
#pragma once

#include <ucontext.h>

#include <atomic>
#include <cstdint>
#include <optional>
#include "arch/unwind_registers.h"

namespace cuvet::host {

class Module;
struct Layout;

// In the place of a register: the canonical frame address, which is the caller's stack pointer.
inline constexpr int kCfa = arch::kRegisterCount;

// What is known of one instruction.
struct Code {
  struct Saved {
    uint8_t number, base;
    int32_t offset;
  };

  uintptr_t pc = 0;
  Module* module = nullptr;
  bool is_cuvets = false;
  bool has_rule = false;
  bool is_signal_return = false;
  bool cfa_is_indirect = false;
  uint8_t cfa_base = 0, saved_count = 0;
  int64_t cfa_offset = 0;
  Saved saved[arch::kRegisterCount] = {};
  mutable std::atomic<const Layout*> layout{nullptr};
};

const Code& code_at(uintptr_t pc);
void forget_code();

class Frame {
 public:
  // The innermost frame outside cuvet: of this thread's present stack, or of the fault that it is handling.
  [[gnu::always_inline]] Frame() {
    arch::capture_registers(values_);
    start();
  }

  explicit operator bool() const { return code_ != nullptr; }
  // Goes to the next caller outside cuvet.
  void operator++();

  const Code& code() const { return *code_; }
  uintptr_t pc() const { return code_->pc; }
  uintptr_t sp() const { return values_[arch::kStackPointer]; }
  // 0 if the frame has no unwind rule.
  uintptr_t cfa() const { return values_[kCfa]; }

  // A register or kCfa. A call preserves only some registers.
  std::optional<uint64_t> value(unsigned number) const {
    return number <= kCfa && known_ >> number & 1 ? std::optional(values_[number]) : std::nullopt;
  }

  // Whether these bytes lie in the live part of the stack.
  bool on_stack(uintptr_t address, size_t size_bytes) const {
    return low_ <= address && address < high_ && size_bytes <= high_ - address;
  }
  // A word of memory that may not be there; outside the stack and the heap it costs a system call.
  std::optional<uint64_t> load(uintptr_t address) const {
    if (on_stack(address, sizeof(uint64_t))) return word_at(address);
    return load_elsewhere(address);
  }
  [[gnu::no_sanitize("address", "thread")]] static uint64_t word_at(uintptr_t address) {
    uint64_t word;
    __builtin_memcpy(&word, reinterpret_cast<const void*>(address), sizeof word);
    return word;
  }

 private:
  void start();
  void enter(uintptr_t pc);
  void step();
  static std::optional<uint64_t> load_elsewhere(uintptr_t address);

  uint64_t values_[kCfa + 1];
  uint32_t known_ = 0;
  const Code* code_ = nullptr;
  uintptr_t low_ = 0, high_ = 0;
};

// Whether the frames do not lead back to the start of the thread. A fiber's stack may lie anywhere, even inside the
// thread's. This walks every frame.
bool is_on_fiber();

bool is_handling_fault();

// While it lives, this thread's frames start at the interrupted instruction.
class FaultScope {
 public:
  explicit FaultScope(const mcontext_t& registers);
  ~FaultScope();
  FaultScope(const FaultScope&) = delete;
  FaultScope& operator=(const FaultScope&) = delete;

 private:
  const mcontext_t* outer_;
};

}  // namespace cuvet::host
