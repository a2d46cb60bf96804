// The tensor-core instructions: wmma, mma, ldmatrix, stmatrix and movmatrix.
//
// Each gathers the warp's fragments into plain matrices, works on those and spreads the result out again. PTX leaves
// the order and the rounding of a product's sum open; here the products are summed first and C is added last.
#include <charconv>
#include <cstring>

#include "cpu/exec/library_fragment.h"
#include "cpu/exec/library_operations.h"

namespace cuvet::cpu {
namespace {

using MatrixRole = Fragment::Role;
using ElementBits = std::array<uint64_t, Fragment::kMostElements>;
constexpr unsigned kMostAccumulators = 256;

// What an instruction's modifiers say.
struct MatrixForm {
  unsigned m = 0, n = 0, k = 0;
  std::array<MatrixElement, 4> elements{};
  unsigned element_count = 0;
  bool sparse = false;  // A is stored with half of each row left out

  explicit MatrixForm(const ptx::Instruction& instruction) {
    static constexpr std::string_view kNames[] = {"b1",  "s4",   "u4",   "s8",  "u8",  "e4m3", "e5m2",
                                                  "f16", "bf16", "tf32", "f32", "s32", "f64"};
    for (const std::string_view modifier : instruction.modifiers) {
      sparse |= modifier.starts_with("sp");
      const auto* name = std::ranges::find(kNames, modifier);
      if (name != std::end(kNames) && element_count < elements.size())
        elements[element_count++] = static_cast<MatrixElement>(name - kNames);
      if (modifier.size() < 6 || modifier[0] != 'm' || modifier[1] > '9') continue;
      const char *next = modifier.data(), *end = next + modifier.size();
      for (unsigned* extent : {&m, &n, &k})
        if (next < end) next = std::from_chars(next + 1, end, *extent).ptr;
    }
    // wmma on halves names only the types of D and C.
    if (element_count == 2) elements = {elements[0], MatrixElement::f16, MatrixElement::f16, elements[1]};
  }

  Fragment fragment(MatrixRole role, MatrixElement element, std::span<Lanes> registers = {}) const {
    const unsigned stored_k = sparse && role == MatrixRole::a ? k / 2 : k;
    return {role, element, role == MatrixRole::b ? n : m, role == MatrixRole::accumulator ? n : stored_k, registers};
  }
  bool is_by_quad_pairs() const { return m == 8 && k == 4 && elements[1] == MatrixElement::f16; }
};

constexpr MatrixRole kProductRoles[] = {MatrixRole::accumulator, MatrixRole::a, MatrixRole::b,
                                        MatrixRole::accumulator};  // D, A, B, C

size_t register_count(const ptx::Operand& operand) { return std::max<size_t>(1, operand.parts.size()); }

std::span<Lanes> registers_of(const LibraryCall& call, size_t operand) {
  size_t first = 0;
  for (size_t i = 0; i < operand; ++i) first += register_count(call.instruction.operands[i]);
  return call.operands.subspan(first, register_count(call.instruction.operands[operand]));
}

Fragment product_fragment(const LibraryCall& call, const MatrixForm& form, size_t operand) {
  return form.fragment(kProductRoles[operand], form.elements[operand], registers_of(call, operand));
}

template <class Number>
void read_fragment(const Fragment& fragment, Number* values) {
  ElementBits bits;
  fragment.unpack(bits.data());
  decode_elements(fragment.element, bits.data(), values, fragment.size());
}

// mma.sp keeps two units out of each chunk of four in a row of A, and its metadata gives each one's place in two bits.
// A unit has 16 bits, or 8 for narrower elements. The last operand selects the lanes of each four that hold metadata.
template <class Number>
void expand_sparse_rows(const LibraryCall& call, const MatrixForm& form, const Number* stored, Number* dense) {
  const unsigned bits = element_bits(form.elements[1]), unit_bits = bits >= 16 ? 16 : 8;
  const unsigned first_holder = call.operands.back()[0] * (form.k * bits / (16 * unit_bits));
  const Lanes& metadata = call.operands[call.operands.size() - 2];
  std::fill_n(dense, form.m * form.k, 0);
  for (unsigned row = 0; row < form.m; ++row) {
    for (unsigned i = 0; i < form.k / 2; ++i) {
      const unsigned unit = i * bits / unit_bits;
      const unsigned holder = unit_bits == 16 ? unit / 8 : unit / 16 * 2 + row / 8;
      const unsigned first_bit = unit_bits == 16 ? row / 8 * 16 + unit % 8 * 2 : unit % 16 * 2;
      const unsigned place = metadata[row % 8 * 4 + (first_holder + holder) % 4] >> first_bit & 3;
      dense[row * form.k + ((unit / 2 * 4 + place) * unit_bits + i * bits % unit_bits) / bits] = *stored++;
    }
  }
}

// Eight sums at a time, which the compiler keeps in vector registers. `b` is k by n.
template <class Number>
void accumulate_product(const MatrixForm& form, const Number* a, const Number* b, double* c, auto multiply) {
  for (unsigned row = 0; row < form.m; ++row) {
    for (unsigned first = 0; first < form.n; first += 8) {
      Number sums[8] = {};
      for (unsigned i = 0; i < form.k; ++i) {
        const Number factor = a[row * form.k + i], *line = b + i * form.n + first;
        for (size_t j = 0; j < 8; ++j) sums[j] += multiply(factor, line[j]);
      }
      for (unsigned j = 0; j < 8; ++j) c[row * form.n + first + j] += sums[j];
    }
  }
}

// A float holds the sums of integer products exactly, and a double holds them with C added.
template <class Number>
void multiply_matrices(const LibraryCall& call) {
  const MatrixForm form(call.instruction);
  std::array<Number, Fragment::kMostElements> a, b_columns, b;
  std::array<double, kMostAccumulators> c;
  read_fragment(product_fragment(call, form, 1), form.sparse ? b.data() : a.data());
  if (form.sparse) expand_sparse_rows(call, form, b.data(), a.data());
  read_fragment(product_fragment(call, form, 2), b_columns.data());
  read_fragment(product_fragment(call, form, 3), c.data());
  for (unsigned i = 0; i < form.k; ++i)
    for (unsigned j = 0; j < form.n; ++j) b[i * form.n + j] = b_columns[j * form.k + i];
  if (form.elements[1] == MatrixElement::b1 && call.instruction.has("xor")) {
    accumulate_product(form, a.data(), b.data(), c.data(), [](Number x, Number y) { return (x - y) * (x - y); });
  } else {
    accumulate_product(form, a.data(), b.data(), c.data(), [](Number x, Number y) { return x * y; });
  }
  const bool saturate = call.instruction.has("satfinite");
  std::array<uint64_t, kMostAccumulators> d;
  for (unsigned i = 0; i < form.m * form.n; ++i) d[i] = encode_element(form.elements[0], c[i], saturate);
  product_fragment(call, form, 0).pack(d.data());
}

// mma.m8n8k4 on halves is four separate products, each by lanes 4q to 4q + 3 and the four lanes 16 above them.
class QuadPairProduct {
 public:
  explicit QuadPairProduct(const LibraryCall& call) : call_(call), form_(call.instruction) {}

  void run() {
    const auto& modifiers = call_.instruction.modifiers;
    const auto layouts =
        std::ranges::find_if(modifiers, [](const auto& name) { return name == "row" || name == "col"; });
    const bool a_by_lines = layouts[0] == "row", b_by_lines = layouts[1] == "col";
    double sums[4][8][8];
    each_accumulator(3, [&](unsigned lane, unsigned slot, unsigned row, unsigned column) {
      double& sum = sums[lane / 4 % 4][row][column] = value(3, lane, slot);
      for (unsigned k = 0; k < 4; ++k)
        sum += factor(1, a_by_lines, lane, row, k) * factor(2, b_by_lines, lane, column, k);
    });
    const std::span<Lanes> d = registers_of(call_, 0);
    const unsigned per_register = 8 / d.size();
    for (Lanes& lanes : d) lanes.fill(0);
    each_accumulator(0, [&](unsigned lane, unsigned slot, unsigned row, unsigned column) {
      d[slot / per_register][lane] |= encode_element(form_.elements[0], sums[lane / 4 % 4][row][column], false)
                                      << (slot % per_register * 16);
    });
  }

 private:
  double value(size_t operand, unsigned lane, unsigned slot) const {
    const unsigned bits = element_bits(form_.elements[operand]), first = slot * bits;
    const uint64_t raw = registers_of(call_, operand)[first / 32][lane] >> (first % 32) & (UINT32_MAX >> (32 - bits));
    double decoded = 0;
    decode_elements(form_.elements[operand], &raw, &decoded, 1);
    return decoded;
  }

  double factor(size_t operand, bool by_lines, unsigned lane, unsigned line, unsigned k) const {
    const unsigned quad = (lane & 12) + line / 4 * 16;
    return by_lines ? value(operand, quad + line % 4, k) : value(operand, quad + k, line % 4);
  }

  template <class Visit>
  void each_accumulator(size_t operand, Visit visit) const {
    for (unsigned lane = 0; lane < kLanes; ++lane) {
      for (unsigned slot = 0; slot < 8; ++slot) {
        if (form_.elements[operand] == MatrixElement::f16) {
          visit(lane, slot, lane % 4 + lane / 16 * 4, slot);
        } else {
          visit(lane, slot, (lane & 1) + (slot & 2) + lane / 16 * 4, (slot & 5) + (lane & 2));
        }
      }
    }
  }

  const LibraryCall& call_;
  MatrixForm form_;
};

MatrixRole transferred_role(const ptx::Instruction& instruction) {
  return instruction.has("a") ? MatrixRole::a : instruction.has("b") ? MatrixRole::b : MatrixRole::accumulator;
}

// A fragment as wmma.load and wmma.store find it in memory: runs of elements, a stride apart.
struct StoredFragment {
  StoredFragment(const LibraryCall& call, size_t address_operand) {
    const MatrixForm form(call.instruction);
    const unsigned lane = std::countr_zero(call.mask);
    fragment =
        form.fragment(transferred_role(call.instruction), form.elements[0], registers_of(call, 1 - address_operand));
    by_lines = call.instruction.has(fragment.role == MatrixRole::b ? "col" : "row");
    runs = by_lines ? fragment.lines : fragment.line_length;
    run_length = fragment.size() / runs;
    bits = element_bits(fragment.element);
    address = registers_of(call, address_operand)[0][lane];
    const uint32_t stride = call.instruction.operands.size() > 2 ? call.operands.back()[lane] : run_length;
    stride_bytes = uint64_t{stride} * bits / 8;
  }

  unsigned index(unsigned run, unsigned i) const { return by_lines ? run * run_length + i : i * runs + run; }
  unsigned run_bytes() const { return run_length * bits / 8; }

  Fragment fragment{};
  bool by_lines;
  unsigned runs, run_length, bits;
  uint64_t address, stride_bytes;
};

using RunWords = std::array<uint64_t, 16>;  // the longest run: 32 floats

void load_fragment(const LibraryCall& call) {
  const StoredFragment stored(call, 1);
  const uint64_t mask = UINT64_MAX >> (64 - stored.bits);
  ElementBits elements;
  for (unsigned run = 0; run < stored.runs; ++run) {
    RunWords words;
    call.load(run, call.instruction.site, call.instruction.space, stored.address + run * stored.stride_bytes,
              words.data(), stored.run_bytes());
    for (unsigned i = 0; i < stored.run_length; ++i)
      elements[stored.index(run, i)] = words[i * stored.bits / 64] >> (i * stored.bits % 64) & mask;
  }
  stored.fragment.pack(elements.data());
}

void store_fragment(const LibraryCall& call) {
  const StoredFragment stored(call, 0);
  ElementBits elements;
  stored.fragment.unpack(elements.data());
  for (unsigned run = 0; run < stored.runs; ++run) {
    RunWords words{};
    for (unsigned i = 0; i < stored.run_length; ++i)
      words[i * stored.bits / 64] |= elements[stored.index(run, i)] << (i * stored.bits % 64);
    call.store(run, call.instruction.site, call.instruction.space, stored.address + run * stored.stride_bytes,
               words.data(), stored.run_bytes());
  }
}

// One register of an 8 by 8 matrix of halves: lane l holds elements 2l and 2l + 1.
Lanes transposed_halves(const Lanes& from) {
  const auto element = [&](unsigned row, unsigned column) {
    return from[row * 4 + column / 2] >> (column % 2 * 16) & 0xffff;
  };
  Lanes to;
  for (unsigned lane = 0; lane < kLanes; ++lane)
    to[lane] = element(lane % 4 * 2, lane / 4) | element(lane % 4 * 2 + 1, lane / 4) << 16;
  return to;
}

// In ldmatrix and stmatrix, lane l gives the address of row l % 8 of matrix l / 8.
using HalfRow = std::array<uint32_t, 4>;

bool is_aligned_row(const LibraryCall& call, unsigned lane, uint64_t address) {
  return check_alignment(call, lane, call.instruction.site, call.instruction.space, address, sizeof(HalfRow));
}

void load_half_matrices(const LibraryCall& call) {
  const std::span<Lanes> matrices = registers_of(call, 0);
  for (unsigned lane = 0; lane < matrices.size() * 8; ++lane) {
    HalfRow row{};
    if (const uint64_t address = call.operands.back()[lane]; is_aligned_row(call, lane, address))
      call.load(lane, call.instruction.site, call.instruction.space, address, row.data(), sizeof row);
    std::ranges::copy(row, &matrices[lane / 8][lane % 8 * 4]);
  }
  if (call.instruction.has("trans")) std::ranges::transform(matrices, matrices.begin(), transposed_halves);
}

void store_half_matrices(const LibraryCall& call) {
  const std::span<Lanes> matrices = registers_of(call, 1);
  if (call.instruction.has("trans")) std::ranges::transform(matrices, matrices.begin(), transposed_halves);
  for (unsigned lane = 0; lane < matrices.size() * 8; ++lane) {
    HalfRow row;
    std::copy_n(&matrices[lane / 8][lane % 8 * 4], row.size(), row.begin());
    if (const uint64_t address = call.operands[0][lane]; is_aligned_row(call, lane, address))
      call.store(lane, call.instruction.site, call.instruction.space, address, row.data(), sizeof row);
  }
}

using RunOperation = decltype(LibraryOperation::run);

RunOperation find_product(const ptx::Instruction& instruction) {
  const MatrixForm form(instruction);
  if (instruction.operands.size() != (form.sparse ? 6 : 4) || form.m * form.n > kMostAccumulators ||
      form.m * form.k > Fragment::kMostElements)
    return nullptr;
  if (form.is_by_quad_pairs()) return [](const LibraryCall& call) { QuadPairProduct(call).run(); };
  for (size_t i = 0; i < 4; ++i)
    if (!form.fragment(kProductRoles[i], form.elements[i]).is_well_formed(register_count(instruction.operands[i])))
      return nullptr;
  const bool has_newer_types =
      std::ranges::any_of(instruction.modifiers, [](const auto& name) { return name.starts_with("kind::"); });
  if (has_newer_types) return nullptr;
  return form.elements[0] == MatrixElement::f64 ? multiply_matrices<double> : multiply_matrices<float>;
}

RunOperation find_transfer(const ptx::Instruction& instruction) {
  const MatrixForm form(instruction);
  const bool loads = instruction.has("load");
  const Fragment fragment = form.fragment(transferred_role(instruction), form.elements[0]);
  if (instruction.operands.size() < 2 || !fragment.is_well_formed(register_count(instruction.operands[loads ? 0 : 1])))
    return nullptr;
  return loads ? load_fragment : store_fragment;
}

RunOperation find_matrix_function(const ptx::Instruction& instruction) {
  const std::string& opcode = instruction.opcode;
  if (opcode == "mma" || (opcode == "wmma" && instruction.has("mma"))) return find_product(instruction);
  if (opcode == "wmma") return find_transfer(instruction);
  if (!instruction.has("m8n8") || instruction.type() != ptx::Type::b16) return nullptr;
  if (opcode == "ldmatrix") return load_half_matrices;
  if (opcode == "stmatrix") return store_half_matrices;
  if (opcode != "movmatrix") return nullptr;
  return [](const LibraryCall& call) { call.operands[0] = transposed_halves(call.operands[1]); };
}

}  // namespace

LibraryOperation find_matrix_operation(const ptx::Instruction& instruction) {
  return {.run = find_matrix_function(instruction),
          .writes_first_operand = instruction.opcode != "stmatrix" && !instruction.has("store"),
          .waits = LibraryOperation::Waits::warp};
}

}  // namespace cuvet::cpu
