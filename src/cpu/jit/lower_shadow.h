// Adds the checks of races, barriers and initialization to a function: calls of hooks, and a Poison beside each
// register that may come from a load.
#pragma once

#include "cpu/exec/shadow_plan.h"
#include "cpu/jit/register_file.h"

namespace cuvet::cpu {

class ShadowLowering {
 public:
  // Does nothing below Checks::all.
  ShadowLowering(Emitter& emitter, RegisterFile& registers);

  // Before the instruction's guard is applied.
  void lower_guard();
  // `plain` lowers the instruction itself; a store's hook takes its place.
  void lower(llvm::function_ref<void()> plain);
  // Of a branch's condition.
  void lower_condition(const ptx::Operand& condition);

 private:
  void find_suspects();
  bool carries_poison(uint32_t instruction) const;

  // Null for what cannot be poison.
  Value* poison_of(const ptx::Operand& operand);
  Value* either(Value* a, Value* b);
  Value* only_in(Value* poison, Value* lanes);
  void set_poison(const ptx::Operand& operand, Value* poison);
  void use(Value* poison, Value* lanes);
  Value* call_hook(Hook hook, Value* a, Value* b);
  Value* call_hook_if(Value* condition, llvm::function_ref<Value*()> call);
  Value* call_access_hook(Hook hook, const Address& address);
  Value* poison_field(unsigned element);

  Value* computed_poison();
  Value* logical_poison();
  void lower_access(llvm::function_ref<void()> plain);
  void lower_store(const Address& address);
  void lower_warp_primitive(llvm::function_ref<void()> plain);

  Emitter& e_;
  RegisterFile& registers_;
  const ShadowPlan* plan_;
  std::vector<Value*> poisons_;  // by register: its variable, or null
};

}  // namespace cuvet::cpu
