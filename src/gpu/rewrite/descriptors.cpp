// Tests the matrices in shared memory that `wgmma` reads through descriptors.
//
// A descriptor holds a start, two strides and a swizzle mode, and the instruction gives the shape. From these follow
// the matrix's first and last 16 bytes, by the canonical layouts of the PTX manual. A swizzle only permutes the bytes
// of a row. Most descriptors are proved to be fine.
//
// ptxas stops overlapping these instructions if there is a branch between them. So a bad descriptor is swapped for a
// harmless one without a branch, and is reported after the last instruction of its chain.
#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "analysis/effects.h"
#include "analysis/linear.h"
#include "gpu/rewrite/descriptors.h"
#include "gpu/rewrite/proofs.h"

namespace cuvet::gpu {
namespace {

using analysis::immediate;
using analysis::kDescriptorFieldBits;
using analysis::kDescriptorUnitBits;
using ptx::Instruction;
using ptx::Operand;
using ptx::Type;

constexpr int64_t kFieldMask = (1 << kDescriptorFieldBits) - 1, kUnitBytes = 1 << kDescriptorUnitBits;
constexpr int kLeadingShift = 16, kStrideShift = 32, kModeShift = 62;
constexpr std::array<uint32_t, 4> kRowUnitsOfMode = {1, 8, 4, 2};

// The distance from a matrix's first unit to its last, as multiples of its two strides and of a unit.
struct MatrixExtent {
  uint32_t leading = 0, stride = 0, units = 0;
};

MatrixExtent extent_of(const DescribedMatrix& matrix, uint32_t mode) {
  constexpr uint32_t kCoreRows = 8;
  const uint32_t row_units = kRowUnitsOfMode[mode], cores = matrix.rows / kCoreRows;
  if (mode == 0) return {matrix.depth_units - 1, cores - 1, kCoreRows - 1};
  const uint32_t last_row = (kCoreRows - 1) * row_units;
  if (!matrix.is_transposed) return {0, cores - 1, last_row + std::min(matrix.depth_units, row_units) - 1};
  return {(cores - 1) / row_units, matrix.depth_units - 1, last_row + (cores - 1) % row_units};
}

class DescriptorGuards {
 public:
  explicit DescriptorGuards(CodeWriter& writer) : writer_(writer), function_(writer.function) {}

  void run() {
    const std::vector<std::vector<DescribedMatrix>> doubtful = find_doubtful();
    if (std::ranges::all_of(doubtful, &std::vector<DescribedMatrix>::empty)) return;
    const std::vector<bool> ends_chain = find_ends_of_chains();
    array_ = sole_shared_array(writer_.module.kernel, function_);
    size_t position = 0;
    analysis::rewrite_body(function_, [&](Instruction&& instruction, std::vector<Instruction>& body) {
      const size_t at = position++;
      writer_.write_to(body, instruction);
      for (const DescribedMatrix& matrix : doubtful[at]) test(instruction, matrix);
      body.push_back(std::move(instruction));
      if (ends_chain[at] && chain_) report_chain();
    });
    writer_.settle_labels();
  }

 private:
  struct Chain {
    Operand base, size_bytes;     // of the shared memory
    Operand first_unit, units;    // the same as a descriptor counts
    Operand bad_probe, bad_unit;  // of the last bad matrix; or kNoProbe
  };

  std::vector<std::vector<DescribedMatrix>> find_doubtful() {
    const analysis::DefUse def_use(function_);
    Proofs proofs(writer_, def_use);
    std::vector<std::vector<DescribedMatrix>> doubtful(function_.body.size());
    for (uint32_t position = 0; position < function_.body.size(); position++) {
      for (const DescribedMatrix& matrix : described_matrices(function_.body[position])) {
        const auto is_inside = [&](const analysis::ValueRange& range) {
          return range.base == analysis::ValueRange::Base::kOwnUnits &&
                 range.lowest >> kDescriptorFieldBits == range.highest >> kDescriptorFieldBits &&
                 proofs.holds(range.array, 0, end_of_matrix(matrix, range.highest));
        };
        if (!proofs.prove(function_.body[position].operands[matrix.operand], position, is_inside))
          doubtful[position].push_back(matrix);
      }
    }
    return doubtful;
  }

  // A chain is straight code of `wgmma` instructions with nothing but arithmetic between them.
  std::vector<bool> find_ends_of_chains() const {
    std::set<uint32_t> targets;
    for (const Instruction& instruction : function_.body)
      ptx::walk_operands(instruction, [&](const Operand& operand) {
        if (operand.kind == Operand::Kind::kLabel) targets.insert(function_.labels[operand.index].position);
      });
    std::vector<bool> ends(function_.body.size());
    bool goes_on = false;
    for (uint32_t position = function_.body.size(); position-- > 0;) {
      const Instruction& instruction = function_.body[position];
      ends[position] = instruction.is(ptx::Op::kWgmma) && !goes_on;
      goes_on = (instruction.is(ptx::Op::kWgmma) || (goes_on && analysis::is_pure(instruction))) &&
                !targets.contains(position);
    }
    return ends;
  }

  Operand word(std::string_view name, std::vector<Operand> sources) {
    return writer_.compute(Type::kB32, name, std::move(sources));
  }

  const ptx::Variable* array() const { return analysis::variable_of(writer_.module.kernel, function_, array_); }

  // A descriptor does not tell its array, so with several the bounds are those of all shared memory.
  Chain start_chain() {
    Chain chain{.bad_probe = word("mov.b32", {immediate(kNoProbe)}), .bad_unit = word("mov.b32", {immediate(0)})};
    if (array()) {
      const bool is_own = array_.kind == analysis::Root::Kind::kVariable;
      chain.base =
          word("mov.u32",
               {{.kind = is_own ? Operand::Kind::kVariable : Operand::Kind::kModuleVariable, .index = array_.index}});
      chain.size_bytes =
          word("mov.u32", {is_dynamic_shared(*array()) ? ptx::special_register("dynamic_smem_size")
                                                       : immediate(static_cast<int64_t>(array()->size_bytes))});
    } else {
      chain.base = word("mov.u32", {immediate(0)});
      chain.size_bytes = word(
          "add.u32", {word("mov.u32", {ptx::special_register("total_smem_size")}), immediate(kReservedSharedBytes)});
    }
    chain.first_unit = word("bfe.u32", {chain.base, immediate(kDescriptorUnitBits), immediate(kDescriptorFieldBits)});
    const Operand slack = word("and.b32", {chain.base, immediate(kUnitBytes - 1)});
    chain.units = word("shr.u32", {word("add.u32", {chain.size_bytes, slack}), immediate(kDescriptorUnitBits)});
    return chain;
  }

  Operand add_probe(const Instruction& product) {
    Probe probe{.mask = 1, .count = 1, .against = Probe::Against::kAllShared};
    if (array()) {
      probe.against = is_dynamic_shared(*array()) ? Probe::Against::kDynamicShared : Probe::Against::kObject;
      probe.object = array()->size_bytes;
    }
    const ProbedAccess access{.site = product.site, .size_bytes = kUnitBytes, .is_narrow = 1};
    return writer_.module.add_probe(probe, {&access, 1});
  }

  void test(Instruction& product, const DescribedMatrix& matrix) {
    if (!chain_) chain_ = start_chain();
    Operand& descriptor = product.operands[matrix.operand];
    const Operand low = analysis::add_register(function_, Type::kB32),
                  high = analysis::add_register(function_, Type::kB32);
    writer_.emit("mov.b64", {{.kind = Operand::Kind::kVector, .parts = {low, high}}, descriptor});
    const Operand mode_bits = word("shl.b32", {word("shr.u32", {high, immediate(kModeShift - 32)}), immediate(3)});
    const auto by_mode = [&](uint32_t MatrixExtent::* part) {
      uint32_t bytes = 0;
      for (uint32_t mode = 0; mode < kRowUnitsOfMode.size(); mode++) bytes |= extent_of(matrix, mode).*part << 8 * mode;
      return word("and.b32", {word("shr.u32", {immediate(bytes), mode_bits}), immediate(0xFF)});
    };
    // The higher fields do not disturb a sum that is cut to one field's width.
    Operand last = word("add.u32", {low, by_mode(&MatrixExtent::units)});
    last =
        word("mad.lo.u32", {word("shr.u32", {low, immediate(kLeadingShift)}), by_mode(&MatrixExtent::leading), last});
    last = word("mad.lo.u32", {high, by_mode(&MatrixExtent::stride), last});
    const auto from_start = [&](const Operand& unit) {
      return word("sub.u32", {word("and.b32", {unit, immediate(kFieldMask)}), chain_->first_unit});
    };
    const Operand worst = word("max.u32", {from_start(low), from_start(last)});
    Operand is_bad = writer_.compute(Type::kPred, "setp.ge.u32", {worst, chain_->units});
    if (product.guard) is_bad = writer_.compute(Type::kPred, "and.pred", {is_bad, *product.guard});
    chain_->bad_probe = word("selp.b32", {add_probe(product), chain_->bad_probe, is_bad});
    chain_->bad_unit = word("selp.b32", {worst, chain_->bad_unit, is_bad});
    descriptor = writer_.compute(
        Type::kB64, "selp.b64", {writer_.compute(Type::kB64, "cvt.u64.u32", {chain_->first_unit}), descriptor, is_bad});
  }

  void report_chain() {
    const Chain chain = *std::exchange(chain_, std::nullopt);
    const Operand done = analysis::add_label(function_);
    const auto widened = [&](const Operand& value) { return writer_.compute(Type::kB64, "cvt.u64.u32", {value}); };
    writer_.emit("bra", {done}, writer_.compute(Type::kPred, "setp.eq.b32", {chain.bad_probe, immediate(kNoProbe)}));
    const Operand address = word(
        "mad.lo.u32", {chain.bad_unit, immediate(kUnitBytes), word("and.b32", {chain.base, immediate(-kUnitBytes)})});
    writer_.call(Helper::kJudge,
                 {{chain.bad_probe, Type::kB32},
                  {widened(address), Type::kB64},
                  {widened(chain.base), Type::kB64},
                  {immediate(0), Type::kB32},
                  writer_.launch(),
                  {immediate(0), Type::kB64}},
                 sizeof(uint32_t));
    writer_.place(done);
  }

  CodeWriter& writer_;
  ptx::Function& function_;
  analysis::Root array_;
  std::optional<Chain> chain_;
};

}  // namespace

// d, a, b [, metadata, selector], scale of d [, scales of a and b [[, transpose a], transpose b]]
std::vector<DescribedMatrix> described_matrices(const Instruction& instruction) {
  constexpr uint32_t kDepthUnits = 2;  // of every type
  const std::vector<Operand>& operands = instruction.operands;
  if (!instruction.is(ptx::Op::kWgmma) || instruction.shape.n < 8 || operands.size() < 4) return {};
  const bool is_sparse = instruction.has(ptx::Mod::kSp), describes_a = operands[1].kind != Operand::Kind::kVector;
  const size_t first_flag = is_sparse ? 8 : 6;
  const auto is_set = [&](size_t flag) { return flag < operands.size() && operands[flag].value != 0; };
  std::vector<DescribedMatrix> matrices;
  if (describes_a) matrices.push_back({1, instruction.shape.m, kDepthUnits, is_set(first_flag)});
  matrices.push_back(
      {2, instruction.shape.n, is_sparse ? 2 * kDepthUnits : kDepthUnits, is_set(first_flag + describes_a)});
  return matrices;
}

int64_t end_of_matrix(const DescribedMatrix& matrix, uint64_t descriptor) {
  const MatrixExtent extent = extent_of(matrix, descriptor >> kModeShift);
  const auto field = [&](int shift) { return static_cast<int64_t>(descriptor >> shift) & kFieldMask; };
  return (field(0) + extent.leading * field(kLeadingShift) + extent.stride * field(kStrideShift) + extent.units + 1) *
         kUnitBytes;
}

void guard_descriptors(CodeWriter& writer) {
  if (std::ranges::count(writer.function.body, ptx::Op::kWgmma, &Instruction::opcode) != 0)
    DescriptorGuards(writer).run();
}

}  // namespace cuvet::gpu
