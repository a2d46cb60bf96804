// Learns from PyTorch what its allocator does not tell: a new tensor's shape and type, and who waits for a backward
// pass.
//
// Every dense tensor is made by one of two functions of libtorch_cpu.so, which libtorch_cuda.so calls by name. Their
// names hold their parameters' types, so a version of PyTorch that has other ones does not come here at all.
#include <dlfcn.h>

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <iterator>
#include <span>
#include <string_view>

#include "host/python/frames.h"
#include "host/python/interpreter.h"
#include "host/python/tensors.h"
#include "intercept/entry.h"
#include "intercept/root.h"
#include "report/writer.h"

// at::detail::empty_generic(IntArrayRef, Allocator*, DispatchKeySet, ScalarType, std::optional<MemoryFormat>)
#define CUVET_EMPTY                                                                          \
  "_ZN2at6detail13empty_genericEN3c108ArrayRefIlEEPNS1_9AllocatorENS1_14DispatchKeySetENS1_" \
  "10ScalarTypeESt8optionalINS1_12MemoryFormatEE"
// at::detail::empty_strided_generic(IntArrayRef, IntArrayRef, Allocator*, DispatchKeySet, ScalarType)
#define CUVET_EMPTY_STRIDED \
  "_ZN2at6detail21empty_strided_genericEN3c108ArrayRefIlEES3_PNS1_9AllocatorENS1_14DispatchKeySetENS1_10ScalarTypeE"

namespace cuvet::intercept::torch {

// These are passed and returned as PyTorch's types are.
struct Integers {
  const int64_t* data;
  size_t count;
};

struct MemoryFormat {
  int8_t value;  // 0 is contiguous
  bool is_given;
};

// Its destructor makes the caller provide the room for it. It is never run here.
struct Tensor {
  ~Tensor() { implementation = nullptr; }
  void* implementation;
};

namespace {

struct ScalarType {
  std::string_view name;
  size_t size_bytes = 0;
};

// c10::ScalarType, whose numbers are part of PyTorch's stable interface. The gaps are quantized and raw types.
// clang-format off
constexpr ScalarType kScalarTypes[] = {
    {"uint8", 1}, {"int8", 1}, {"int16", 2}, {"int32", 4}, {"int64", 8}, {"float16", 2}, {"float32", 4}, {"float64", 8},
    {"complex32", 4}, {"complex64", 8}, {"complex128", 16}, {"bool", 1}, {}, {}, {}, {"bfloat16", 2}, {}, {}, {}, {}, {},
    {}, {}, {"float8_e5m2", 1}, {"float8_e4m3fn", 1}, {"float8_e5m2fnuz", 1}, {"float8_e4m3fnuz", 1}, {"uint16", 2},
    {"uint32", 4}, {"uint64", 8}};
// clang-format on

host::python::NewTensor::Layout layout_of(uint8_t type, Integers extents, Integers strides, bool has_other_order) {
  const ScalarType scalar = type < std::size(kScalarTypes) ? kScalarTypes[type] : ScalarType();
  return {
      scalar.name, scalar.size_bytes, {extents.data, extents.count}, {strides.data, strides.count}, has_other_order};
}

// Python loads PyTorch outside the global scope, where RTLD_NEXT does not look.
void* find_original(const char* name, const void* caller) {
  const OwnCode own;
  Dl_info module{};
  dladdr(caller, &module);
  for (const char* file : {"libtorch_cpu.so", module.dli_fname}) {
    void* const library = file ? dlopen(file, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
    if (void* const found = library ? dlsym(library, name) : nullptr) return found;
  }
  if (void* const found = dlsym(RTLD_NEXT, name)) return found;
  report::unsupported("PyTorch calls at::detail::empty_generic, but cuvet finds no library that has it");
}

using Method = void*(void* self, void* arguments, void* keywords);

// PyMethodDef, and the start of a PyCFunctionObject.
struct MethodDefinition {
  const char* name;
  Method* function;
};

struct BuiltinMethod {
  void* header[2];
  MethodDefinition* definition;
};

constinit Method* original_run_backward = nullptr;

void* run_backward(void* self, void* arguments, void* keywords) {
  const host::python::BackwardPass pass;
  return original_run_backward(self, arguments, keywords);
}

}  // namespace

[[gnu::visibility("default")]] Tensor make_empty(Integers extents, void* allocator, uint64_t keys, int8_t type,
                                                 MemoryFormat format) __asm__(CUVET_EMPTY);
[[gnu::visibility("default")]] Tensor make_empty_strided(Integers extents, Integers strides, void* allocator,
                                                         uint64_t keys, int8_t type) __asm__(CUVET_EMPTY_STRIDED);

Tensor make_empty(Integers extents, void* allocator, uint64_t keys, int8_t type, MemoryFormat format) {
  static auto* const original =
      reinterpret_cast<decltype(&make_empty)>(find_original(CUVET_EMPTY, __builtin_return_address(0)));
  const auto layout = layout_of(type, extents, {}, format.is_given && format.value != 0);
  const host::python::NewTensor tensor(layout);
  return original(extents, allocator, keys, type, format);
}

Tensor make_empty_strided(Integers extents, Integers strides, void* allocator, uint64_t keys, int8_t type) {
  static auto* const original =
      reinterpret_cast<decltype(&make_empty_strided)>(find_original(CUVET_EMPTY_STRIDED, __builtin_return_address(0)));
  const auto layout = layout_of(type, extents, strides, false);
  const host::python::NewTensor tensor(layout);
  return original(extents, strides, allocator, keys, type);
}

// `method` is the engine's bound `run_backward`, and the caller has the GIL. The C function behind it is replaced,
// since a wrapper in Python would be a frame in tracebacks, and one for torch.compile to trace.
CUVET_EXPORT bool cuvet_python_watch_backward(BuiltinMethod* method) {
  constexpr int kTakesKeywords = 3;  // METH_VARARGS | METH_KEYWORDS
  const OwnCode own;
  if (!host::python::reads_frames() || original_run_backward) return true;
  const auto flags_of = host::python::function<int(void*)>("PyCFunction_GetFlags");
  const auto function_of = host::python::function<Method*(void*)>("PyCFunction_GetFunction");
  if (!flags_of || !function_of || flags_of(method) != kTakesKeywords ||
      function_of(method) != method->definition->function)
    return false;
  original_run_backward = method->definition->function;
  method->definition->function = run_backward;
  return true;
}

}  // namespace cuvet::intercept::torch
