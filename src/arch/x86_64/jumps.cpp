#include "arch/jumps.h"

#include <algorithm>
#include <cstring>
#include <initializer_list>

namespace cuvet::arch {
namespace {

// Returns the address of the next instruction.
template <class Operand>
uintptr_t write_instruction(uintptr_t at, std::initializer_list<unsigned char> opcode, Operand operand) {
  std::ranges::copy(opcode, reinterpret_cast<unsigned char*>(at));
  std::memcpy(reinterpret_cast<void*>(at + opcode.size()), &operand, sizeof operand);
  return at + opcode.size() + sizeof operand;
}

}  // namespace

bool may_call(std::string_view code, uintptr_t at, uintptr_t function) {
  for (const char opcode : {'\xe8', '\xe9'})
    for (size_t i = code.find(opcode); i != std::string_view::npos && i + kNearJumpBytes <= code.size();
         i = code.find(opcode, i + 1)) {
      int32_t distance = 0;
      std::memcpy(&distance, &code[i + 1], sizeof distance);
      if (at + i + kNearJumpBytes + distance == function) return true;
    }
  return false;
}

// movabs $to, %rax; jmp *%rax. Only a variadic function takes anything in %rax.
void write_far_jump(uintptr_t at, uintptr_t to) {
  write_instruction(write_instruction(at, {0x48, 0xb8}, to), {0xff}, uint8_t{0xe0});
}

void write_near_jump(uintptr_t at, uintptr_t to) {
  write_instruction(at, {0xe9}, static_cast<int32_t>(to - at - kNearJumpBytes));
}

// movabs $argument, %rdi, and a far jump.
void write_thunk(uintptr_t at, void (*function)(const char*), const char* argument) {
  write_far_jump(write_instruction(at, {0x48, 0xbf}, argument), reinterpret_cast<uintptr_t>(function));
}

// movb $value, %fs:offset, and a far jump.
void write_storing_thunk(uintptr_t at, const uint8_t* variable, uint8_t value, uintptr_t to) {
  const uintptr_t offset =
      reinterpret_cast<uintptr_t>(variable) - reinterpret_cast<uintptr_t>(__builtin_thread_pointer());
  at = write_instruction(at, {0x64, 0xc6, 0x04, 0x25}, static_cast<int32_t>(offset));
  write_far_jump(write_instruction(at, {}, value), to);
}

}  // namespace cuvet::arch
