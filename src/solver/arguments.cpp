#include "solver/arguments.h"

#include <algorithm>
#include <tuple>

namespace cuvet::solver {

cusolverStatus_t invoke_words(void* function, const Words& words) {
  return std::apply(
      [function](auto... word) { return reinterpret_cast<cusolverStatus_t (*)(decltype(word)...)>(function)(word...); },
      words);
}

const char* Arguments::name_of(Role role) const {
  const auto found = std::ranges::find(routine->parameters, role, &Parameter::role);
  return found == routine->parameters.end() ? nullptr : found->name;
}

int position_of(const Arguments& call, std::string_view name) {
  // The X forms number their parameters in three ways, and the IRSX forms count the handle too.
  const bool is_generic = call.has(Role::kParams);
  const bool counts_params = is_generic && (call.family() == Family::kSyev || call.family() == Family::kGesvdr);
  const bool skips_types = is_generic && !counts_params;
  int position = call.has(Role::kIrsInfos) ? 3 : counts_params ? 1 : 0;
  for (const Parameter& parameter : call.routine->parameters) {
    position += parameter.role > Role::kIrsInfos && (parameter.role != Role::kType || !skips_types);
    if (parameter.name == name) return position;
  }
  return 0;
}

Arguments decode(const Routine& routine, const Words& words) {
  Arguments call{&routine};
  call[Role::kBatch] = 1;
  call[Role::kRange] = CUSOLVER_EIG_RANGE_ALL;
  call[Slot::kA].type = static_cast<cudaDataType>(routine.type);
  for (size_t index = 0; index < routine.parameters.size(); ++index) {
    const Parameter& parameter = routine.parameters[index];
    const Word word = words[index];
    Array& array = call[parameter.slot];
    switch (parameter.role) {
      case Role::kPointer:
      case Role::kTable:
        array.name = parameter.name;
        array.pointer = reinterpret_cast<void*>(word);
        array.table = parameter.role == Role::kTable;
        if (parameter.type != blas::kNoType) array.type = static_cast<cudaDataType>(parameter.type);
        break;
      case Role::kLd:
        array.ld_name = parameter.name;
        array.ld = word;
        break;
      case Role::kStride:
        array.stride = word;
        break;
      case Role::kType:
        array.type = word >= 0 && word < blas::kNoType ? static_cast<cudaDataType>(word) : blas::kNoType;
        break;
      case Role::kSize:
        array.size_name = parameter.name;
        array.size = word;
        break;
      default:
        call[parameter.role] = word;
    }
  }
  for (const Slot slot : {Slot::kWork, Slot::kHostWork})
    if (call[slot].type == blas::kNoType) call[slot].type = CUDA_R_8I;
  call[Slot::kVl].type = call[Slot::kVu].type = call[Slot::kValues].type;
  return call;
}

Words encode(const Routine& routine, const Arguments& call) {
  const auto word_of = [&](const Parameter& parameter) -> Word {
    const Array& array = call[parameter.slot];
    switch (parameter.role) {
      case Role::kPointer:
      case Role::kTable:
        return reinterpret_cast<Word>(array.pointer);
      case Role::kLd:
        return array.ld;
      case Role::kStride:
        return array.stride;
      case Role::kType:
        return array.type;
      case Role::kSize:
        return array.size;
      default:
        return call[parameter.role];
    }
  };
  Words words{};
  std::ranges::transform(routine.parameters, words.begin(), word_of);
  return words;
}

void set_precision(Arguments& call, cusolverPrecType_t precision) {
  const cudaDataType type = precision == CUSOLVER_R_32F   ? CUDA_R_32F
                            : precision == CUSOLVER_R_64F ? CUDA_R_64F
                            : precision == CUSOLVER_C_32F ? CUDA_C_32F
                            : precision == CUSOLVER_C_64F ? CUDA_C_64F
                                                          : blas::kNoType;
  for (const Slot slot : {Slot::kA, Slot::kB, Slot::kX}) call[slot].type = type;
}

}  // namespace cuvet::solver
