// Runs an address program for all the threads of a launch, a box at a time, the lowest threads first.
#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "analysis/forecast/forecast.h"

namespace cuvet::analysis {
namespace {

class AddressProgramRun {
 public:
  AddressProgramRun(const Kernel& kernel, const AddressProgram& program, const LaunchInputs& launch,
                    const VariableAddresses& variables, int64_t& steps_left)
      : kernel_(kernel),
        program_(program),
        launch_(launch),
        variables_(variables),
        steps_left_(steps_left),
        box_(program.register_count, waiting_),
        folders_(program.sites.size()) {
    const Dim3 &block = launch.block, &grid = launch.grid;
    uint32_t axis = 0;
    for (const uint32_t extent : {block.x, block.y, block.z, grid.x, grid.y, grid.z}) {
      box_.registers[AddressProgram::kThreadIndex + axis] = box_.add_axis(extent);
      box_.registers[AddressProgram::kBlockExtent + axis++] = BoxValue::of(extent);
    }
  }

  Forecast run() {
    while (steps_left_ > 0) {
      if (box_.next_step < program_.steps.size()) {
        take_step();
        continue;
      }
      if (waiting_.empty()) break;
      box_ = std::move(waiting_.back());
      waiting_.pop_back();
    }
    if (box_.next_step < program_.steps.size() || !waiting_.empty()) forecast_.is_complete = false;
    for (size_t number = 0; number < folders_.size(); ++number)
      if (!folders_[number].finish(program_.sites[number], kMostPatterns, forecast_.patterns))
        forecast_.is_complete = false;
    for (const Pattern& pattern : forecast_.patterns) {
      forecast_.begin = forecast_.end == 0 ? pattern.address : std::min(forecast_.begin, pattern.address);
      forecast_.end = std::max(forecast_.end, pattern.end());
    }
    return std::move(forecast_);
  }

 private:
  using Step = AddressProgram::Step;
  using Kind = Step::Kind;
  using Result = std::optional<BoxValue>;  // nothing if the box has been divided

  static constexpr size_t kMostPatterns = 512;
  static constexpr int64_t kStepsOfAccess = 4, kRegistersCopiedInStep = 4;
  static constexpr Exact kHighestAddress = Exact{1} << 60;

  // What the threads may do between a branch and its join.
  struct Detour {
    std::vector<uint32_t> written;
    bool has_access = false;
  };

  const BoxValue& value_of(uint32_t operand) const {
    return (operand & AddressProgram::kConstantBit) != 0 ? program_.constants[operand & ~AddressProgram::kConstantBit]
                                                         : box_.registers[operand];
  }

  void take_step() {
    const Step& step = program_.steps[box_.next_step];
    --steps_left_;
    if (step.kind == Kind::kJump) {
      box_.next_step = step.target;
    } else if (step.kind == Kind::kBranch) {
      branch(step);
    } else if (step.kind == Kind::kAccess ? access(step) : assign(step)) {
      ++box_.next_step;
    } else {
      steps_left_ -= program_.register_count / kRegistersCopiedInStep;
    }
  }

  const Detour& detour_of(uint32_t branch) {
    const auto [known, is_new] = detours_.try_emplace(branch);
    if (!is_new) return known->second;
    std::vector<bool> is_seen(program_.steps.size());
    for (std::vector<uint32_t> pending{branch}; !pending.empty(); --steps_left_) {
      const uint32_t position = pending.back();
      pending.pop_back();
      if (position == program_.steps[branch].join || position == is_seen.size() || is_seen[position]) continue;
      is_seen[position] = true;
      const Step& step = program_.steps[position];
      if (step.result != ptx::kNone) known->second.written.push_back(step.result);
      known->second.has_access |= step.kind == Kind::kAccess;
      if (step.kind == Kind::kJump || step.kind == Kind::kBranch) pending.push_back(step.target);
      if (step.kind != Kind::kJump) pending.push_back(position + 1);
    }
    return known->second;
  }

  void branch(const Step& step) {
    if (const BoxValue& condition = value_of(step.a); condition.is_constant()) {
      box_.next_step = condition.constant != 0 ? step.target : box_.next_step + 1;
      return;
    }
    const Detour& detour = detour_of(box_.next_step);
    for (const uint32_t written : detour.written) box_.registers[written] = {};
    steps_left_ -= std::ssize(detour.written) / kRegistersCopiedInStep;
    if (detour.has_access) forecast_.is_complete = false;
    box_.next_step = step.join;
  }

  bool access(const Step& step) {
    const BoxValue &address = value_of(step.a), &size = value_of(step.b);
    if (size.is_known && !box_.constant_of(size)) return false;
    if (size.is_known && size.constant == 0) return true;
    const uint32_t site = program_.sites[step.number];
    const ThreadBox::Range range = box_.range_of(address.is_known ? address : BoxValue());
    if (!address.is_known || !size.is_known || range.highest > kHighestAddress) {
      forecast_.is_complete = false;
      if (size.is_known && kernel_.sites[site].candidates.empty())
        forecast_.unplaced_site = std::min(forecast_.unplaced_site, site);
      return true;
    }
    std::array<Repeat, kBoxAxes> repeats;
    size_t count = 0;
    for (unsigned axis = 0; axis < kBoxAxes; ++axis)
      if (const Exact factor = address.factors[axis]; factor != 0)
        repeats[count++] = {box_.extent(axis), static_cast<uint64_t>(factor < 0 ? -factor : factor)};
    folders_[step.number].add(static_cast<uint64_t>(range.lowest), static_cast<uint64_t>(size.constant),
                              std::span(repeats).first(count));
    steps_left_ -= kStepsOfAccess;
    return true;
  }

  bool assign(const Step& step) {
    const Result result = compute(step);
    if (result) box_.registers[step.result] = *result;
    return result.has_value();
  }

  BoxValue input_of(const Step& step) const {
    if (step.kind == Kind::kVariable) {
      const auto found = variables_.find(step.number);
      return found == variables_.end() || found->second == 0 ? BoxValue() : BoxValue::of(found->second);
    }
    uint64_t word = 0;
    std::memcpy(&word, &launch_.parameters[step.number], step.bits / 8);
    return BoxValue::of(word);
  }

  static Result truth_of(std::optional<bool> holds) { return holds ? Result(BoxValue::of(*holds)) : std::nullopt; }

  static BoxValue compare_floats(const Step& step, const BoxValue& a, const BoxValue& b) {
    if (!a.is_constant() || !b.is_constant()) return {};
    const auto number_of = [&](const BoxValue& value) -> double {
      if (step.bits == 32) return std::bit_cast<float>(static_cast<uint32_t>(value.constant));
      return std::bit_cast<double>(static_cast<uint64_t>(value.constant));
    };
    return BoxValue::of(step.kind == Kind::kIsFloatLess ? number_of(a) < number_of(b) : number_of(a) == number_of(b));
  }

  Result multiply_exactly(const BoxValue& a, const BoxValue& b) {
    constexpr double kLargestProduct = 0x1p120;
    const auto largest = [&](const BoxValue& value) {
      const ThreadBox::Range range = box_.range_of(value);
      return static_cast<double>(std::max(-range.lowest, range.highest));
    };
    return largest(a) * largest(b) < kLargestProduct ? box_.product(a, b) : BoxValue();
  }

  // A shift by 64 bits or more leaves nothing of any register.
  Result shift(Kind kind, const BoxValue& a, const BoxValue& b) {
    const std::optional<Exact> amount = box_.constant_of(b);
    if (!amount) return std::nullopt;
    const Exact factor = Exact{1} << std::min<Exact>(*amount, 64);
    return kind == Kind::kShiftLeft ? add_multiple(BoxValue::of(0), a, factor) : box_.quotient(a, factor);
  }

  // Rounds towards zero.
  Result divide(const BoxValue& a, const BoxValue& b) {
    const std::optional<Exact> divisor = box_.constant_of(b);
    if (divisor == 0) return BoxValue();
    const std::optional<bool> is_negative = divisor ? box_.is_negative(a) : std::nullopt;
    if (!divisor || !is_negative) return std::nullopt;
    const Exact sign = *is_negative ? -1 : 1, divisor_sign = *divisor < 0 ? -1 : 1;
    const Result magnitude = box_.quotient(add_multiple(BoxValue::of(0), a, sign), *divisor * divisor_sign);
    return magnitude ? Result(add_multiple(BoxValue::of(0), *magnitude, sign * divisor_sign)) : std::nullopt;
  }

  Result compute(const Step& step) {
    const BoxValue &a = value_of(step.a), &b = value_of(step.b);
    const auto is_zero = [](const BoxValue& value) { return value.is_constant() && value.constant == 0; };
    if (step.kind == Kind::kCopy) return a;
    if (step.kind == Kind::kParameter || step.kind == Kind::kVariable) return input_of(step);
    if (step.kind == Kind::kSelect) {
      const BoxValue& condition = value_of(step.c);
      return !condition.is_constant() ? BoxValue() : condition.constant != 0 ? a : b;
    }
    if (step.kind == Kind::kAnd && (is_zero(a) || is_zero(b))) return BoxValue::of(0);
    if (!a.is_known || (!b.is_known && step.kind != Kind::kExtend)) return BoxValue();
    switch (step.kind) {
      case Kind::kAdd:
        return add_multiple(a, b, 1);
      case Kind::kSubtract:
        return add_multiple(a, b, -1);
      case Kind::kMultiply:
        return box_.product(a, b);
      case Kind::kExtend:
        return box_.extend(a, step.bits, step.is_signed);
      case Kind::kMultiplyExactly:
        return multiply_exactly(a, b);
      case Kind::kShiftLeft:
      case Kind::kShiftRight:
        return shift(step.kind, a, b);
      case Kind::kDivide:
        return divide(a, b);
      case Kind::kAnd:
        return box_.common_bits(a, b);
      case Kind::kIsLess:
        return truth_of(box_.is_negative(add_multiple(a, b, -1)));
      case Kind::kIsEqual:
        return truth_of(box_.is_zero(add_multiple(a, b, -1)));
      default:
        return compare_floats(step, a, b);
    }
  }

  const Kernel& kernel_;
  const AddressProgram& program_;
  const LaunchInputs& launch_;
  const VariableAddresses& variables_;
  int64_t& steps_left_;
  std::vector<ThreadBox> waiting_;
  ThreadBox box_;
  std::vector<PatternFolder> folders_;  // one for each of the program's sites
  std::map<uint32_t, Detour> detours_;  // by the branch's step
  Forecast forecast_;
};

}  // namespace

Forecast run_address_program(const Kernel& kernel, const AddressProgram& program, const LaunchInputs& launch,
                             const VariableAddresses& variables, int64_t& steps_left) {
  return AddressProgramRun(kernel, program, launch, variables, steps_left).run();
}

}  // namespace cuvet::analysis
