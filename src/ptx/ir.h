// PTX as data: the one form that the parser makes, the passes rewrite and both back ends read.
//
// It stays close to the text, so that an instruction that nobody here knows can still be printed back. Names are
// resolved to indices, and nested `{ }` scopes are flattened.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace cuvet::ptx {

inline constexpr uint32_t kNone = UINT32_MAX;

// clang-format off
enum class Type : uint8_t {
  none, pred, b8, b16, b32, b64, b128, u8, u16, u32, u64, s8, s16, s32, s64, f16, f16x2, bf16, bf16x2, tf32, f32, f64
};

constexpr unsigned bits_of(Type type) {
  using enum Type;
  switch (type) {
    case none: return 0;
    case pred: return 1;
    case b8: case u8: case s8: return 8;
    case b16: case u16: case s16: case f16: case bf16: return 16;
    case b64: case u64: case s64: case f64: return 64;
    case b128: return 128;
    default: return 32;
  }
}
// clang-format on
constexpr bool is_signed(Type type) { return type >= Type::s8 && type <= Type::s64; }
constexpr bool is_float(Type type) { return type >= Type::f16; }

enum class Space : uint8_t { generic, global, shared, local, constant, param };

struct Operand {
  enum class Kind : uint8_t {
    reg,              // Function::registers[index]; `name` holds a video selector such as "b0"
    special,          // `name` without its %: "tid.x", "laneid", "WARP_SZ"
    integer,          // `value`
    float32,          // `value` holds the bits of a 0f literal
    float64,          // `value` holds the bits of a 0d or decimal literal
    variable,         // the address of Function::variables[index], plus `value`
    module_variable,  // the address of Module::variables[index], plus `value`
    function,         // Module::functions[index]
    label,            // Function::labels[index]
    address,          // [parts[0] + value]; textures have further parts
    vector,           // {parts...}
    list,             // (parts...) of a call
    pair,             // parts[0]|parts[1]
    sink,             // _
    text,             // anything else, such as a call's prototype, in `name`
  };
  Kind kind = Kind::sink;
  bool negated = false;  // !predicate
  uint32_t index = kNone;
  int64_t value = 0;
  std::string name;
  std::vector<Operand> parts;
};

// A `.loc`.
struct Location {
  uint32_t file = 0, line = 0, column = 0;
  std::string function;         // the mangled name of the inlined function that holds this line
  uint32_t inlined_at = kNone;  // in Module::locations
};

// `call` has its operands as written: [list of results,] callee [, list of arguments [, prototype]].
// `brx.idx` has its index and a vector of labels.
struct Instruction {
  std::string opcode;                  // "ld"
  std::vector<std::string> modifiers;  // all of them as written, without dots: "global", "nc", "v2", "f32"
  std::vector<Type> types;             // the modifiers that are a Type, in order
  Space space = Space::generic;        // the first modifier that is a state space
  std::optional<Operand> guard;        // @p or @!p
  std::vector<Operand> operands;
  uint32_t location = kNone;  // in Module::locations
  uint32_t site = kNone;  // in instrument::Kernel::sites: the check of the first address operand; a second has site + 1
  uint32_t inlined_call = kNone;  // in instrument::Kernel::inlined_calls: the call that brought it here
  std::string pragma;             // the quoted text of a `.pragma` that precedes it

  bool has(std::string_view modifier) const { return std::ranges::find(modifiers, modifier) != modifiers.end(); }
  Type type() const { return types.empty() ? Type::none : types.front(); }
};

struct Register {
  std::string name;
  Type type = Type::none;
};

struct Label {
  std::string name;
  uint32_t position = kNone;  // the instruction of Function::body that follows it; may be the body's size
};

// Eight bytes of an initialiser that hold an address.
struct Relocation {
  uint64_t offset_bytes = 0;
  Operand target;  // a module_variable or a function; its `name` is "generic" for a generic address
};

enum class Linkage : uint8_t { internal, visible, weak, common, external };

// In a function: parameters, results, the `.param` variables of its calls, and `.local` and `.shared` arrays.
struct Variable {
  std::string name;
  Space space = Space::global;
  Linkage linkage = Linkage::internal;  // an external shared array is the dynamic shared memory
  Type type = Type::b8;
  uint32_t alignment_bytes = 1;
  uint64_t size_bytes = 0;
  bool is_array = false;
  bool managed = false;
  std::vector<uint8_t> initial;  // the first bytes; the rest are zero
  std::vector<Relocation> relocations;
  std::string
      attributes;  // of a pointer parameter, as written (".ptr .global .align 4"), or an opaque type (".texref")
};

struct Function {
  std::string name;
  Linkage linkage = Linkage::internal;
  bool is_kernel = false;
  bool has_body = false;
  std::vector<Operand> parameters, results;  // each a variable or a reg
  std::vector<std::string> directives;       // as written: ".maxntid 256, 1, 1"
  std::vector<Register> registers;
  std::vector<Variable> variables;
  std::vector<Label> labels;
  std::vector<Instruction> body;
};

struct Module {
  unsigned version = 0;  // 90 for PTX 9.0
  std::string target;    // "sm_75"
  bool debug = false;
  std::vector<std::string> files;  // by `.file` number
  std::vector<Location> locations;
  std::vector<Variable> variables;
  std::vector<Function> functions;
};

}  // namespace cuvet::ptx
