// Turns libdw's unwind rules into offsets, and applies them.
#include "host/unwind.h"

#include <dwarf.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <span>
#include <utility>

#include "base/own_stack.h"
#include "host/call_scope.h"
#include "host/heap.h"
#include "host/mapping.h"
#include "host/module.h"
#include "host/process.h"
#include "host/walk_cache.h"
#include "host/word_map.h"

namespace cuvet::host {
namespace {

constinit WordMap<const Code> known_code;
[[gnu::tls_model("initial-exec")]] constinit thread_local const mcontext_t* fault_registers = nullptr;

struct BaseAndOffset {
  uint8_t base = kCfa;
  int64_t offset = 0;
  bool indirect = false;
};

// Compilers and libc use no rule but `register + offset`, dereferenced at most once.
std::optional<BaseAndOffset> reduce_rule(std::span<const Dwarf_Op> operations) {
  BaseAndOffset result;
  for (const Dwarf_Op& operation : operations) {
    if (result.indirect) return {};
    if (operation.atom >= DW_OP_breg0 && operation.atom < DW_OP_breg0 + arch::kRegisterCount)
      result = {static_cast<uint8_t>(operation.atom - DW_OP_breg0), static_cast<int64_t>(operation.number)};
    else if (operation.atom == DW_OP_bregx && operation.number < arch::kRegisterCount)
      result = {static_cast<uint8_t>(operation.number), static_cast<int64_t>(operation.number2)};
    else if (operation.atom == DW_OP_plus_uconst)
      result.offset += static_cast<int64_t>(operation.number);
    else if (operation.atom == DW_OP_deref)
      result.indirect = true;
    else if (operation.atom != DW_OP_call_frame_cfa)
      return {};
  }
  return result;
}

void read_rule(Dwarf_Frame* rule, Code& code) {
  Dwarf_Op* operations = nullptr;
  size_t count = 0;
  dwarf_frame_info(rule, nullptr, nullptr, &code.is_signal_return);
  if (dwarf_frame_cfa(rule, &operations, &count) != 0) return;
  const auto cfa = reduce_rule({operations, count});
  if (!cfa || cfa->base == kCfa) return;
  code.has_rule = true;
  code.cfa_base = cfa->base;
  code.cfa_offset = cfa->offset;
  code.cfa_is_indirect = cfa->indirect;
  for (uint8_t number = 0; number < arch::kRegisterCount; ++number) {
    Dwarf_Op storage[3];
    if (number == arch::kStackPointer || dwarf_frame_register(rule, number, storage, &operations, &count) != 0 ||
        count == 0)
      continue;
    if (const auto slot = reduce_rule({operations, count}); slot && !slot->indirect)
      code.saved[code.saved_count++] = {number, slot->base, static_cast<int32_t>(slot->offset)};
  }
}

// On entry to a function, as after a call through a wild pointer, only the return address has been pushed.
void assume_function_entry(Code& code) {
  code.has_rule = true;
  code.cfa_base = arch::kStackPointer;
  code.cfa_offset = arch::kEntryFrameBytes;
  code.saved[code.saved_count++] = {arch::kProgramCounter, kCfa, -arch::kEntryFrameBytes};
}

[[gnu::noinline]] const Code& learn_code(uintptr_t pc) {
  const ProcessLock lock;
  if (const Code* code = known_code.find(pc)) return *code;
  auto* code = new Code{.pc = pc, .module = Module::at(pc)};
  if (code->module) {
    code->is_cuvets = code->module->is_cuvets();
    base::run_on_own_stack([&] {
      Dwarf_Frame* rule = code->module->unwind_rule(pc);
      if (rule) read_rule(rule, *code);
      std::free(rule);
    });
  } else if (char byte = 0; fault_registers && !peek(pc, &byte, 1)) {
    assume_function_entry(*code);
  }
  known_code.insert(pc, code);
  return *code;
}

}  // namespace

const Code& code_at(uintptr_t pc) {
  const Code* code = known_code.find(pc);
  return code ? *code : learn_code(pc);
}

void forget_code() { known_code.clear(); }

namespace {

[[gnu::tls_model("initial-exec")]] constinit thread_local WalkCache this_threads_walks;

}  // namespace

void reuse_walks(bool reuse) {
  this_threads_walks.usable = reuse;
  this_threads_walks.has_frame = this_threads_walks.has_stack = false;
}

WalkCache* walk_cache() { return this_threads_walks.usable && !fault_registers ? &this_threads_walks : nullptr; }

void Frame::start() {
  WalkCache* const cache = walk_cache();
  if (cache && cache->has_frame) {
    std::memcpy(static_cast<void*>(this), cache->frame, sizeof *this);
    return;
  }
  known_ = arch::kPreservedRegisters;
  if (fault_registers) {
    arch::read_registers(*fault_registers, values_);
    known_ = (1 << arch::kRegisterCount) - 1;
  } else if (const StackExtent& stack = thread_stack(); stack.holds(sp())) {
    low_ = sp();
    high_ = stack.high;
  }
  enter(values_[arch::kProgramCounter]);
  if (code_->is_cuvets) ++*this;
  if (!cache) return;
  std::memcpy(cache->frame, this, sizeof *this);
  cache->has_frame = true;
}

void Frame::enter(uintptr_t pc) {
  code_ = &code_at(pc);
  values_[kCfa] = 0;
  known_ &= ~(1 << kCfa);
  if (!code_->has_rule || !(known_ >> code_->cfa_base & 1)) return;
  const uintptr_t address = values_[code_->cfa_base] + code_->cfa_offset;
  values_[kCfa] = code_->cfa_is_indirect ? load(address).value_or(0) : address;
  if (values_[kCfa]) known_ |= 1 << kCfa;
}

void Frame::step() {
  const Code& code = *std::exchange(code_, nullptr);
  // Only a signal and cuvet itself switch to a stack that may lie higher.
  if (!cfa() || (cfa() <= sp() && !code.is_signal_return && !code.is_cuvets)) return;
  const uint64_t bases[] = {values_[arch::kFramePointer], sp(), cfa()};
  known_ &= arch::kPreservedRegisters;
  for (const Code::Saved& saved : std::span(code.saved, code.saved_count)) {
    const uintptr_t slot = bases[saved.base == kCfa ? 2 : saved.base == arch::kStackPointer] + saved.offset;
    // The usual case avoids the optional, whose copy would stall the processor.
    if (on_stack(slot, sizeof(uint64_t))) [[likely]] {
      values_[saved.number] = word_at(slot);
      known_ |= 1 << saved.number;
      continue;
    }
    const auto word = load_elsewhere(slot);
    values_[saved.number] = word.value_or(0);
    known_ = word ? known_ | 1 << saved.number : known_ & ~(1 << saved.number);
  }
  values_[arch::kStackPointer] = cfa();
  if (known_ >> arch::kProgramCounter & 1 && values_[arch::kProgramCounter])
    enter(values_[arch::kProgramCounter] - (code.is_signal_return ? 0 : 1));
}

bool is_on_fiber() {
  const Code* outermost = nullptr;
  for (Frame frame; frame; ++frame) outermost = &frame.code();
  // A thread's first function has a rule which says that it has no caller.
  return !outermost || !outermost->has_rule ||
         std::ranges::count(std::span(outermost->saved, outermost->saved_count), arch::kProgramCounter,
                            &Code::Saved::number) != 0;
}

void Frame::operator++() {
  do step();
  while (code_ && code_->is_cuvets);
}

std::optional<uint64_t> Frame::load_elsewhere(uintptr_t address) {
  uint64_t word = 0;
  if (const auto allocation = fault_registers ? std::nullopt : find_heap_allocation(address);
      allocation && address + sizeof word <= allocation->end())
    return word_at(address);
  return peek(address, &word, sizeof word) ? std::optional(word) : std::nullopt;
}

bool is_handling_fault() { return fault_registers != nullptr; }

FaultScope::FaultScope(const mcontext_t& registers) : outer_(std::exchange(fault_registers, &registers)) {}
FaultScope::~FaultScope() { fault_registers = outer_; }

}  // namespace cuvet::host
