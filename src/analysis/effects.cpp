#include "analysis/effects.h"

#include <algorithm>
#include <string>

namespace cuvet::analysis {
namespace {

using ptx::Instruction;
using ptx::Operand;
using ptx::Space;

constexpr uint32_t kMatrixRowBytes = 16, kBarrierBytes = 8, kBulkAlignmentBytes = 16;

uint32_t first_address(const Instruction& instruction) {
  const auto found = std::ranges::find(instruction.operands, Operand::Kind::kAddress, &Operand::kind);
  return found == instruction.operands.end() ? ptx::kNone : found - instruction.operands.begin();
}

// cp.async and cp.async.bulk: [destination], [source], size.
std::vector<MemoryEffect> copy_effects(const Instruction& copy) {
  const std::vector<Operand>& operands = copy.operands;
  if (operands.size() < 3 || operands[0].kind != Operand::Kind::kAddress || operands[1].kind != Operand::Kind::kAddress)
    return {};
  MemoryEffect write{
      .operand = 0, .access = copy.has(ptx::Mod::kReduce) ? Access::kAtomic : Access::kStore, .space = copy.space};
  if (operands[2].kind == Operand::Kind::kInteger)
    write.size_bytes = operands[2].value;
  else
    write.size_operand = 2;
  write.alignment_bytes = copy.has(ptx::Mod::kBulk) ? kBulkAlignmentBytes : std::max(write.size_bytes, 1U);
  MemoryEffect read = write;
  read.operand = 1;
  read.access = Access::kLoad;
  read.space = copy.space == Space::kShared && copy.has(ptx::Mod::kGlobal) ? Space::kGlobal : Space::kShared;
  // The plain form may read fewer bytes than it writes, and fills the rest with zeros.
  const bool hint_only = operands.size() == 4 && copy.has(ptx::Mod::kL2CacheHint);
  if (!copy.has(ptx::Mod::kBulk) && operands.size() > 3 && !hint_only) {
    const bool constant = operands[3].kind == Operand::Kind::kInteger;
    read.size_bytes = constant ? operands[3].value : 0;
    read.size_operand = constant ? ptx::kNone : 3;
  }
  return {write, read};
}

bool reads_changing_register(const Instruction& instruction) {
  if (instruction.operands.size() != 2) return false;
  const Operand& source = instruction.operands[1];
  return ptx::is_clock(source.special) ||
         source.is(ptx::Special::kPerformanceCounter, ptx::Special::kSmid, ptx::Special::kWarpid);
}

}  // namespace

ptx::Memory memory_of(const Instruction& instruction) {
  if (instruction.opcode == ptx::Op::kSt && instruction.has(ptx::Mod::kBulk)) return ptx::Memory::kUnseenOnChip;
  if (instruction.opcode == ptx::Op::kCp && instruction.has(ptx::Mod::kTensor)) return ptx::Memory::kTensorMap;
  return instruction.info().memory;
}

bool has_unseen_accesses(const Instruction& instruction) {
  const ptx::Memory memory = memory_of(instruction);
  return memory == ptx::Memory::kUnseen || memory == ptx::Memory::kTensorMap;
}

bool is_polling_load(const Instruction& instruction) {
  return instruction.info().memory == ptx::Memory::kLoad &&
         (instruction.order != ptx::MemOrder::kNone || instruction.has_any(ptx::Mod::kCv, ptx::Mod::kCg));
}

std::vector<MemoryEffect> memory_effects(const Instruction& instruction) {
  const uint32_t operand = first_address(instruction);
  if (operand == ptx::kNone) return {};
  if (instruction.space == Space::kParam &&
      (instruction.opcode != ptx::Op::kLd || instruction.operands[operand].parts[0].kind != Operand::Kind::kReg))
    return {};
  const auto aligned = [&](Access access, uint32_t bytes) {
    return std::vector<MemoryEffect>{{operand, access, instruction.space, bytes, std::max(bytes, 1U)}};
  };
  const uint32_t bytes = instruction.vector_width * ptx::bits_of(instruction.type()) / 8;
  // This is only the multicast address. The memory behind it has other addresses too, so it counts as unseen.
  if (instruction.opcode == ptx::Op::kMultimem && bytes != 0)
    return aligned(operand != 0                      ? Access::kLoad
                   : instruction.has(ptx::Mod::kRed) ? Access::kAtomic
                                                     : Access::kStore,
                   bytes);
  switch (memory_of(instruction)) {
    case ptx::Memory::kLoad:
      return aligned(Access::kLoad, bytes);
    case ptx::Memory::kStore:
      return aligned(Access::kStore, bytes);
    case ptx::Memory::kAtomic:
      return aligned(Access::kAtomic, bytes);
    case ptx::Memory::kLoadRow:
      return aligned(Access::kLoad, kMatrixRowBytes);
    case ptx::Memory::kStoreRow:
      return aligned(Access::kStore, kMatrixRowBytes);
    case ptx::Memory::kFragment:
      return aligned(instruction.has(ptx::Mod::kStore) ? Access::kStore : Access::kLoad, 0);
    case ptx::Memory::kMbarrier:
      return aligned(instruction.has(ptx::Mod::kInit) ? Access::kStore : Access::kAtomic, kBarrierBytes);
    case ptx::Memory::kCopy:
      return instruction.has(ptx::Mod::kMbarrier) ? aligned(Access::kAtomic, kBarrierBytes) : copy_effects(instruction);
    default:
      return {};
  }
}

bool is_pure(const Instruction& instruction) {
  if (is_parameter_load(instruction)) return true;
  return instruction.info().has(ptx::kPure) && !instruction.has(ptx::Mod::kCc) && !instruction.operands.empty() &&
         !reads_changing_register(instruction);
}

bool is_collective(const Instruction& instruction) { return instruction.info().has(ptx::kCollective); }

bool ends_block(const Instruction& instruction) { return instruction.info().has(ptx::kEndsBasicBlock); }

bool allocates_stack(const ptx::Function& function) {
  return std::ranges::any_of(function.body,
                             [](const Instruction& instruction) { return instruction.opcode == ptx::Op::kAlloca; });
}

bool is_parameter_load(const Instruction& instruction) {
  return instruction.space == Space::kParam && instruction.opcode == ptx::Op::kLd && instruction.operands.size() == 2 &&
         instruction.operands[1].kind == Operand::Kind::kAddress &&
         instruction.operands[1].parts[0].kind == Operand::Kind::kVariable;
}

bool writes_first_operand(const Instruction& instruction) {
  if (instruction.operands.empty() || instruction.operands[0].kind == Operand::Kind::kAddress) return false;
  if (instruction.opcode == ptx::Op::kCall) return instruction.operands[0].kind == Operand::Kind::kList;
  if (instruction.category() == ptx::Category::kBarrier) return instruction.has(ptx::Mod::kRed);
  if (instruction.opcode == ptx::Op::kTcgen05) return instruction.has(ptx::Mod::kLd);
  return instruction.info().has(ptx::kResult);
}

CallParts parts_of_call(const Instruction& call) {
  CallParts parts;
  for (const Operand& operand : call.operands) {
    if (operand.kind == Operand::Kind::kList)
      (parts.callee ? parts.arguments : parts.results) = operand.parts;
    else if (!parts.callee)
      parts.callee = &operand;
  }
  return parts;
}

uint32_t direct_callee(const Instruction& instruction) {
  return instruction.opcode == ptx::Op::kCall ? parts_of_call(instruction).function() : ptx::kNone;
}

std::set<uint32_t> functions_with_address_taken(const ptx::Module& module) {
  std::set<uint32_t> taken;
  const auto note = [&](const ptx::Operand& operand) {
    if (operand.kind == ptx::Operand::Kind::kFunction && !module.functions[operand.index].is_kernel)
      taken.insert(operand.index);
  };
  for (const ptx::Variable& variable : module.variables)
    for (const ptx::Relocation& relocation : variable.relocations) note(relocation.target);
  for (const ptx::Function& function : module.functions)
    for (const ptx::Instruction& instruction : function.body)
      if (instruction.opcode != ptx::Op::kCall) ptx::walk_operands(instruction, note);
  return taken;
}

std::vector<uint32_t> AsyncOperands::with_sites() const {
  std::vector<uint32_t> operands{box, barrier};
  std::erase(operands, ptx::kNone);
  return operands;
}

AsyncOperands async_operands(const ptx::Instruction& instruction) {
  const bool is_tensor_copy =
      instruction.opcode == ptx::Op::kCp && instruction.has(ptx::Mod::kTensor) && !instruction.has(ptx::Mod::kPrefetch);
  const bool signals =
      instruction.is(ptx::Op::kCp, ptx::Op::kSt, ptx::Op::kRed) && instruction.has(ptx::Mod::kMbarrierCompleteTxBytes);
  AsyncOperands found;
  if (!is_tensor_copy && !signals) return found;
  for (uint32_t i = 0; i < instruction.operands.size(); i++) {
    const ptx::Operand& operand = instruction.operands[i];
    if (operand.kind != ptx::Operand::Kind::kAddress) continue;
    if (is_tensor_copy && i < 2) (operand.parts.size() > 1 ? found.tensor_map : found.box) = i;
    if (signals && i >= 2) found.barrier = i;
  }
  return found;
}

uint32_t site_of_async_operand(const ptx::Instruction& instruction, uint32_t operand) {
  const std::vector<uint32_t> operands = async_operands(instruction).with_sites();
  return instruction.site + std::max<size_t>(memory_effects(instruction).size(), 1) +
         (std::ranges::find(operands, operand) - operands.begin());
}

}  // namespace cuvet::analysis
