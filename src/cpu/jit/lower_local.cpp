// Local memory at an offset that all lanes share, which is one vector for each word.
#include "cpu/jit/lowering.h"

namespace cuvet::cpu {
namespace {

Value* local_row(Emitter& e, Value* offset) {
  Value* memory = e.constant_field(e.getPtrTy(), e.warp, offsetof(WarpContext, local));
  return e.CreateGEP(e.getInt8Ty(), memory, e.CreateMul(e.CreateZExt(offset, e.getInt64Ty()), e.getInt64(kLanes)));
}

Value* plus(Emitter& e, Value* offset, unsigned bytes) {
  return e.CreateAdd(offset, llvm::ConstantInt::get(offset->getType(), bytes));
}

Value* bits_into_word(Emitter& e, Value* offset) {
  return e.splat(e.CreateShl(e.CreateAnd(e.CreateTrunc(offset, e.getInt32Ty()), 3), 3));
}

}  // namespace

Value* load_local_word(Emitter& e, Value* offset) {
  return e.CreateAlignedLoad(e.lanes_of(e.getInt32Ty()), local_row(e, offset), llvm::Align(64));
}

void store_local_word(Emitter& e, Value* offset, Value* word) {
  e.CreateAlignedStore(e.CreateSelect(e.to_flags(e.active), word, load_local_word(e, offset)), local_row(e, offset),
                       llvm::Align(64));
}

Value* load_local(Emitter& e, Value* offset, unsigned bytes) {
  llvm::Type* type = e.lanes_of(e.getIntNTy(8 * bytes));
  if (bytes < 4)
    return e.CreateTrunc(e.CreateLShr(load_local_word(e, e.CreateAnd(offset, ~uint64_t{3})), bits_into_word(e, offset)),
                         type);
  Value* value = e.CreateZExt(load_local_word(e, offset), type);
  for (unsigned done = 4; done < bytes; done += 4)
    value = e.CreateOr(value, e.CreateShl(e.CreateZExt(load_local_word(e, plus(e, offset, done)), type), 8 * done));
  return value;
}

void store_local(Emitter& e, Value* offset, Value* value) {
  llvm::Type* words = e.lanes_of(e.getInt32Ty());
  const unsigned bits = value->getType()->getScalarSizeInBits();
  if (bits < 32) {
    Value *row = e.CreateAnd(offset, ~uint64_t{3}), *shift = bits_into_word(e, offset);
    Value* others =
        e.CreateAnd(load_local_word(e, row), e.CreateNot(e.CreateShl(e.splat(e.getInt32((1U << bits) - 1)), shift)));
    return store_local_word(e, row, e.CreateOr(others, e.CreateShl(e.CreateZExt(value, words), shift)));
  }
  for (unsigned done = 0; done < bits; done += 32)
    store_local_word(e, plus(e, offset, done / 8), e.CreateTrunc(e.CreateLShr(value, done), words));
}

}  // namespace cuvet::cpu
